"""Training on Dask arrays and DataFrames: each partition is summarized where it lies, and only summaries travel."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import dask
import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.summaries import EMPTY_TALLY, TrainingTally
from bayesloom.engine.models.core.trainable import Trainable
from bayesloom.engine.models.data.batches import TrainingBatch, TrainingInputs
from bayesloom.engine.models.data.encoding import holds_labels
from bayesloom.engine.models.data.reading import as_table
from bayesloom.engine.models.training.loop import TrainingOptions
from bayesloom.engine.models.training.sources import subsample, tally_batch
from bayesloom.engine.running.threads import limited_to

# How many summaries one task adds.
_FAN_IN = 8
_MOST_CODES = 1000


def _align_partitions(collection: Any, like: Any, name: str) -> list[Any]:
    """A collection's partitions of whole rows, lined up with those of X."""
    if not hasattr(collection, "__dask_graph__"):
        raise Error(f"X is a Dask collection, so {name} must be one too, partitioned in the same way.")
    if hasattr(collection, "chunks"):
        rows = like.chunks[0] if hasattr(like, "chunks") and not np.isnan(like.shape[0]) else collection.chunks[0]
        if len(collection.shape) and collection.shape[0] != sum(rows) and not np.isnan(sum(rows)):
            raise Error(f"{name} has length {collection.shape[0]}, but X has {sum(rows)}.")
        return list(collection.rechunk((rows, *[-1] * (collection.ndim - 1))).to_delayed().ravel())
    return list(collection.to_delayed())


def _sample_partition(model: Trainable, size: int, seed: int, *parts: Any) -> list[Any]:
    """Some of a partition's rows as they are: a random sample, and one row with each label that it has."""
    X, _, labels, _ = parts
    chosen = [np.random.default_rng(seed).choice(len(X), min(size, len(X)), replace=False)]
    if labels is not None and np.ndim(labels) == 1:
        chosen.append(pd.Series(np.asarray(labels)).groupby(np.asarray(labels), sort=False).head(20).index.to_numpy())
    if np.ndim(X) <= 2:
        table = pd.DataFrame(as_table(X, model.width))
        for (_, column), is_label in zip(table.items(), holds_labels(table), strict=True):
            # Numbers may be labels too, if there are few of them.
            if is_label or column[: 2 * _MOST_CODES].nunique() <= _MOST_CODES:
                chosen.append(np.flatnonzero(~column.duplicated())[: None if is_label else _MOST_CODES])
    rows = np.unique(np.concatenate(chosen))
    return [None if part is None else part.take(rows, axis=0) for part in parts]


def _tally_partition(model: Trainable, scored: bool, *parts: Any) -> TrainingTally:
    if not len(parts[0]):
        return EMPTY_TALLY
    # Reading may teach a model labels, and tasks in one process share theirs.
    own = model.copy()
    batch = own._encode_inputs(TrainingInputs(*parts))
    if own.column_labels() != model.column_labels():
        raise Error(f"A column of X holds over {_MOST_CODES:,} numbers as labels in one partition. Make it a category.")
    with limited_to(1):
        return tally_batch(own, batch, scored)


def _add_tallies(*tallies: TrainingTally) -> TrainingTally:
    return reduce(TrainingTally.plus, tallies)


class DaskSource:
    """Training data in Dask partitions, summarized on the current client, or else on Dask's local scheduler."""

    def __init__(self, model: Trainable, inputs: TrainingInputs, options: TrainingOptions) -> None:
        named = dict(zip(("X", "weights", "y", "priors"), inputs, strict=True))
        columns = {name: _align_partitions(part, inputs.X, name) for name, part in named.items() if part is not None}
        for name in (name for name, pieces in columns.items() if len(pieces) != len(columns["X"])):
            raise Error(f"{name} has {len(columns[name])} partitions, but X has {len(columns['X'])}.")
        self._parts = [
            [columns[name][i] if name in columns else None for name in named] for i in range(len(columns["X"]))
        ]
        self._is_minibatched = options.batches_per_epoch is not None
        # Every worker must code labels alike, so one pass gathers them all, along with rows to start from.
        size = max(20_000 // len(self._parts), 50)
        surveys = dask.compute(
            *(dask.delayed(_sample_partition)(model, size, i, *part) for i, part in enumerate(self._parts))
        )
        fields = ([part for part in field if part is not None] for field in zip(*surveys, strict=True))
        self._sample = model._encode_inputs(TrainingInputs(*map(_concatenate, fields)))
        model._add_new_components(self._sample, np.random.default_rng(0))

    def sample(self, size: int, rng: np.random.Generator) -> TrainingBatch:
        return subsample(self._sample, size, rng)

    def tallies(self, model: Trainable, scored: bool) -> Iterator[TrainingTally]:
        for parts in [[part] for part in self._parts] if self._is_minibatched else [self._parts]:
            sent = dask.delayed(model._copy_for_worker(), traverse=False)
            tasks = [dask.delayed(_tally_partition)(sent, scored, *part) for part in parts]
            while len(tasks) > 1:
                tasks = [dask.delayed(_add_tallies)(*tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)]
            yield tasks[0].compute()


def _concatenate(parts: list[Any]) -> Any:
    if not parts:
        return None
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pd.concat(parts)
