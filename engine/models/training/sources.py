"""Where training data comes from: memory, a memory map, or any iterable of batches."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.summaries import EMPTY_TALLY, TrainingTally
from bayesloom.engine.models.core.trainable import Trainable
from bayesloom.engine.models.data.batches import (
    Sequences,
    TrainingBatch,
    TrainingInputs,
    join_batches,
    rows_of,
    split_into_chunks,
)
from bayesloom.engine.models.training.loop import TrainingOptions
from bayesloom.engine.running.threads import in_threads


def tally_batch(model: Trainable, batch: TrainingBatch, scored: bool) -> TrainingTally:
    """Summarize a batch, chunk by chunk in threads."""

    def tally(chunk: slice) -> TrainingTally:
        # What an infinite value does to the sums is reported by the model that they reach.
        with np.errstate(invalid="ignore"):
            return model._tally(batch.take(chunk), scored)

    if not len(batch.data):
        return EMPTY_TALLY
    chunks = split_into_chunks(batch.data, model._chunk_size(scored))
    return tally(chunks[0]) if len(chunks) == 1 else reduce(TrainingTally.plus, in_threads(tally, chunks))


def subsample(batch: TrainingBatch, size: int, rng: np.random.Generator) -> TrainingBatch:
    """Observations of positive weight, about `size` rows or steps in all, with some of every label."""
    data, n_rows = batch.data, len(batch.data)
    count = -(-size * n_rows // max(len(rows_of(data)), 1))
    if n_rows <= count:
        return batch.take(slice(None) if (batch.weights > 0).all() else np.flatnonzero(batch.weights))
    # Listing the rows that have weight takes memory, which a memory map's fit should not need.
    eligible: Any = n_rows if batch.weights.all() else np.flatnonzero(batch.weights)
    chosen = [rng.choice(eligible, min(count, int(np.count_nonzero(batch.weights))), replace=False, shuffle=False)]
    if batch.labels is not None:
        labels = np.where(batch.weights > 0, batch.labels, -1)
        # A start is made from the labelled rows alone, so where they are few it needs them all.
        are_few = np.count_nonzero(labels >= 0) <= count
        chosen += [np.flatnonzero(labels >= 0)] if are_few else _rows_of_rare_labels(labels, chosen[0])
    if isinstance(data, Sequences) and data.states is not None:
        chosen += [
            np.searchsorted(data.bounds, steps, side="right") - 1 for steps in _rows_of_rare_labels(data.states, [])
        ]
    return batch.take(np.unique(np.concatenate(chosen)))


def _rows_of_rare_labels(labels: Ints, chosen: Any) -> list[Ints]:
    """The first places of each label that the chosen ones have few of."""
    counts = np.bincount(labels[chosen] + 1, minlength=labels.max() + 2)[1:]
    return [np.flatnonzero(labels == label)[:50] for label in np.flatnonzero(counts < 20)]


class InMemorySource:
    """Training data in arrays, which may be memory maps."""

    def __init__(self, batch: TrainingBatch, options: TrainingOptions, reread: bool = True) -> None:
        # Converting once is quicker than at every pass, but takes a copy of the whole.
        convert = reread and not options.batch_size and not isinstance(rows_of(batch.data), np.memmap)
        self.batch = batch.take(slice(None)) if convert else batch
        self._options = options

    def sample(self, size: int, rng: np.random.Generator) -> TrainingBatch:
        return subsample(self.batch, size, rng)

    def tallies(self, model: Trainable, scored: bool) -> Iterator[TrainingTally]:
        if (size := self._options.batch_size) is None:
            yield tally_batch(model, self.batch, scored)
        else:
            for start in range(0, len(self.batch.data), size):
                yield tally_batch(model, self.batch.take(slice(start, start + size)), scored)


class StreamSource:
    """Batches from an iterable, or from a function that returns one for each pass."""

    def __init__(self, model: Trainable, batches: Any, options: TrainingOptions) -> None:
        self._model, self._options = model, options
        self._is_single_use, self._is_exhausted = isinstance(batches, Iterator), False
        if self._is_single_use:
            if model.is_iterative and options.max_iter > 1 and not options.batches_per_epoch:
                raise self._exhausted_error()
            first = next(batches, None)
            batches = chain([first], batches)
        else:
            first = next(iter(batches() if callable(batches) else batches), None)
        if first is None:
            raise Error("There is nothing to learn from: X yields no batches.")
        self._batches, self._first = batches, self._read(first)

    @staticmethod
    def _exhausted_error() -> Error:
        return Error(
            "X is an iterator, which can be read only once, but this fit needs several passes. "
            "Pass a list, or a function that returns a fresh iterator, or set batches_per_epoch."
        )

    def _read(self, item: Any) -> TrainingBatch:
        fields = dict(zip(self._model._batch_fields, item if isinstance(item, tuple) else (item,), strict=False))
        return self._model._encode_inputs(
            TrainingInputs(**{"labels" if name == "y" else name: part for name, part in fields.items()})
        )

    def _read_batches(self) -> Iterator[TrainingBatch]:
        if self._is_exhausted and not self._options.batches_per_epoch:
            raise self._exhausted_error()
        self._is_exhausted = self._is_single_use
        return map(self._read, self._batches() if callable(self._batches) else self._batches)

    def sample(self, size: int, rng: np.random.Generator) -> TrainingBatch:
        if self._is_single_use or not self._model.is_iterative:
            return subsample(self._first, size, rng)
        # Batches are often sorted, so a fair start needs a pass over them all.
        kept: list[TrainingBatch] = []
        for count, batch in enumerate(self._read_batches(), 1):
            share = max(size // count, 20)
            kept.append(subsample(batch, share, rng))
            if count & (count - 1) == 0:
                kept = [subsample(part, share, rng) for part in kept]
        return join_batches(kept)

    def tallies(self, model: Trainable, scored: bool) -> Iterator[TrainingTally]:
        for batch in self._read_batches():
            model._add_new_components(batch, np.random.default_rng(0))
            yield from InMemorySource(batch, self._options, reread=False).tallies(model, scored)
