"""Choosing the source that suits what the user passed as X."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bayesloom.engine.errors import Error
from bayesloom.engine.frames import is_frame
from bayesloom.engine.models.core.trainable import Trainable
from bayesloom.engine.models.data.batches import TrainingInputs
from bayesloom.engine.models.training import device_source
from bayesloom.engine.models.training.loop import TrainingOptions, TrainingSource
from bayesloom.engine.models.training.sources import InMemorySource, StreamSource


def choose_source(model: Trainable, inputs: TrainingInputs, options: TrainingOptions) -> TrainingSource:
    X = inputs.X
    if options.device == "cuda":
        library = device_source.import_cupy()
        if hasattr(X, "__dask_graph__") or _is_stream(X, model.takes_sequences):
            raise Error('device="cuda" keeps X on the GPU, so X must be an array or a DataFrame.')
        return device_source.DeviceSource(model, model._encode_inputs(inputs), options, library)
    if hasattr(X, "__dask_graph__"):
        from bayesloom.engine.models.training.dask_source import DaskSource  # Dask is optional.

        return DaskSource(model, inputs, options)
    if not _is_stream(X, model.takes_sequences):
        if options.batches_per_epoch and not options.batch_size:
            raise Error("batches_per_epoch needs a batch_size, or an iterable of batches for X.")
        model._add_new_components(batch := model._encode_inputs(inputs), np.random.default_rng(0))
        return InMemorySource(batch, options, reread=model.is_iterative)
    if any(part is not None for part in inputs[1:]):
        raise Error(
            f"When X is an iterable of batches, each carries the rest: yield ({', '.join(model._batch_fields)})."
        )
    return StreamSource(model, X, options)


def _is_stream(X: Any, takes_sequences: bool) -> bool:
    if isinstance(X, list) and X:
        first = X[0][0] if isinstance(X[0], tuple) and X[0] else X[0]
        return bool((2 if is_frame(first) else getattr(first, "ndim", 0)) == (3 if takes_sequences else 2))
    is_table = isinstance(X, list | tuple | range | str | Mapping) or hasattr(X, "shape") or hasattr(X, "__array__")
    return not is_table and (callable(X) or isinstance(X, Iterable))
