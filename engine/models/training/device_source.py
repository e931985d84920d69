"""Training on a GPU. Rows stay on the device; only parameters, and one number for each row and component, travel."""

import importlib
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.device_rows import DeviceRows
from bayesloom.engine.models.core.summaries import TrainingTally
from bayesloom.engine.models.core.trainable import Trainable
from bayesloom.engine.models.data.batches import Sequences, TrainingBatch, require_finite, rows_of, split_into_chunks
from bayesloom.engine.models.training.loop import TrainingOptions
from bayesloom.engine.models.training.sources import subsample

# Each product makes a temporary of this many cells.
_CELLS_AT_ONCE = 1 << 25


def import_cupy() -> Any:
    try:
        module = importlib.import_module("cupy")
    except ImportError:
        raise Error('device="cuda" needs CuPy. Install it with: pip install "bayesloom[gpu]"') from None
    if not module.cuda.is_available():
        raise Error('device="cuda" needs a GPU, and CuPy finds none. Leave out device to train on the CPU.')
    return module


class DeviceSource:
    """Training data that was copied once into the arrays of `library`, which is CuPy or behaves like it."""

    def __init__(self, model: Trainable, batch: TrainingBatch, options: TrainingOptions, library: Any) -> None:
        if not all(part._runs_on_gpu for part in model._row_distributions()):
            raise Error('device="cuda" trains only MultivariateNormals of full covariance, alone or as components.')
        self._host, self._batches = batch, []
        for start in range(0, len(batch.data), size := options.batch_size or len(batch.data) or 1):
            whole = batch.take(slice(start, start + size))
            parts = [whole.take(chunk) for chunk in split_into_chunks(whole.data, _CELLS_AT_ONCE // (model.width or 1))]
            self._batches.append([part._replace(data=_move_to_device(part.data, library)) for part in parts])

    def sample(self, size: int, rng: np.random.Generator) -> TrainingBatch:
        return subsample(self._host, size, rng)

    def tallies(self, model: Trainable, scored: bool) -> Iterator[TrainingTally]:
        for parts in self._batches:
            yield reduce(TrainingTally.plus, (model._tally(part, scored) for part in parts))


def _move_to_device(data: Any, library: Any) -> Any:
    require_finite(data)
    if np.isnan(rows_of(data)).any():
        raise Error('device="cuda" cannot train on blanks. Drop those rows of X, or leave out device.')
    rows: Any = DeviceRows(library.asarray(rows_of(data)), library)
    return replace(data, rows=rows) if isinstance(data, Sequences) else rows
