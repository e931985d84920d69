"""Encoded rows and sequences, and taking them apart and together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.models.data.checks import InvalidInput

# Rows shaped (n, n_columns), or `Sequences`. Either has a length, and takes a slice or an array of positions.
EncodedData = Any


@dataclass(frozen=True)
class Sequences:
    """Sequences laid end to end."""

    rows: Floats
    # Where each sequence starts in `rows`, and where the last ends.
    bounds: Ints
    # Each step's state, or -1 where it is unknown.
    states: Ints | None = None
    # What each state's probability at each step is multiplied by.
    priors: Floats | None = None

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def lengths(self) -> Ints:
        return self.bounds[1:] - self.bounds[:-1]

    def __getitem__(self, which: Any) -> "Sequences":
        if isinstance(which, slice) and which == slice(0, len(self)):
            return self
        starts, lengths = self.bounds[:-1][which], self.lengths[which]
        bounds = bounds_from_lengths(lengths)
        if isinstance(which, slice) and len(starts):
            steps: Any = slice(starts[0], starts[0] + bounds[-1])
        else:
            steps = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)
        return Sequences(
            self.rows[steps], bounds, _take_optional(self.states, steps), _take_optional(self.priors, steps)
        )

    def split(self, per_step: Any) -> list[Any]:
        return [per_step[start:end] for start, end in pairwise(self.bounds.tolist())]


def _take_optional(values: Any, which: Any) -> Any:
    return None if values is None else values[which]


def _concatenate_optional(parts: Sequence[Any]) -> Any:
    return None if any(part is None for part in parts) else np.concatenate(parts)


def bounds_from_lengths(lengths: Any) -> Ints:
    """Where each of several runs starts when they are laid end to end, and where the last ends."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    bounds[1:] = lengths
    return bounds.cumsum()


def rows_of(data: EncodedData) -> Floats:
    return data.rows if isinstance(data, Sequences) else data


class TrainingInputs(NamedTuple):
    """Training data, as the user gave it."""

    X: Any
    weights: Any = None
    labels: Any = None
    priors: Any = None


class TrainingBatch(NamedTuple):
    """Encoded training data."""

    data: EncodedData
    weights: Floats
    # Each observation's component, or -1 where it is unknown.
    labels: Ints | None = None
    # What each component's probability for each observation is multiplied by.
    priors: Floats | None = None

    def take(self, which: Any) -> "TrainingBatch":
        """Some observations. Only now are they read from a memory map, or converted from another dtype."""
        data, weights = as_floats(self.data[which]), np.ascontiguousarray(self.weights[which])
        return TrainingBatch(data, weights, _take_optional(self.labels, which), _take_optional(self.priors, which))


def join_batches(batches: Sequence[TrainingBatch]) -> TrainingBatch:
    parts, weights, labels, priors = zip(*batches, strict=True)
    data: EncodedData = np.concatenate([rows_of(part) for part in parts])
    if isinstance(parts[0], Sequences):
        bounds = bounds_from_lengths(np.concatenate([part.lengths for part in parts]))
        data = Sequences(
            data,
            bounds,
            _concatenate_optional([p.states for p in parts]),
            _concatenate_optional([p.priors for p in parts]),
        )
    return TrainingBatch(data, np.concatenate(weights), _concatenate_optional(labels), _concatenate_optional(priors))


def as_floats(data: EncodedData) -> EncodedData:
    """Convert to contiguous doubles, always marked read-only so that each kernel is compiled once."""
    if isinstance(data, Sequences):
        return Sequences(as_floats(data.rows), data.bounds, data.states, data.priors)
    rows = np.ascontiguousarray(data, np.float64).view()
    rows.setflags(write=False)
    return rows


def require_finite(data: EncodedData) -> None:
    if np.isinf(rows_of(data)).any():
        raise InvalidInput("X holds an infinite value. Replace it, with NaN if it is unknown.")


def sort_patterns(flags: Bools) -> tuple[Ints, Ints]:
    """An order of a matrix's rows that brings equal ones together, and the bounds of each run in it."""
    packed = np.zeros((len(flags), -(-flags.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1)
    words = packed.view(np.uint64)
    ranked = words[order := np.lexsort(words.T)]
    starts = np.flatnonzero((ranked[1:] != ranked[:-1]).any(1)) + 1
    return order, np.concatenate([[0], starts, [len(flags)]])[: len(flags) + 1]


def group_equal_rows(flags: Bools) -> list[tuple[Bools, Ints]]:
    """Each distinct row of a matrix, with the positions where it stands."""
    if len(flags) and (flags == flags[0]).all():
        return [(flags[0], np.arange(len(flags)))]
    order, bounds = sort_patterns(flags)
    return [(flags[order[start]], order[start:end]) for start, end in pairwise(bounds)]


def split_into_chunks(data: EncodedData, size: int) -> list[slice]:
    """Split data into an even number of slices of about `size` rows or steps each, or one if there are few.

    They do not depend on the number of threads, so neither do results.
    """
    if (n_rows := len(rows_of(data))) <= size:
        return [slice(0, len(data))]
    count = 2 * -(-n_rows // (2 * size))
    edges = np.arange(count + 1) * n_rows // count
    if isinstance(data, Sequences):
        edges = np.unique([*np.searchsorted(data.bounds, edges[:-1]), len(data)])
    return [slice(start, end) for start, end in pairwise(edges.tolist())]


def blank_columns(rows: Floats) -> list[int]:
    suspects = np.flatnonzero(np.isnan(rows[:64]).all(0)).tolist()
    return [column for column in suspects if np.isnan(np.fmin.reduce(rows[:, column]))]
