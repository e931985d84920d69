"""Inference over a chain of hidden states, given each step's log emissions."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.likelihoods import log
from bayesloom.engine.models.data.batches import as_floats
from bayesloom.engine.models.data.decoding import label_array
from bayesloom.engine.models.sequences import kernels
from bayesloom.engine.models.sequences.kernels import TransitionBlocks
from bayesloom.engine.numerics.lanes import DOUBLES, aligned_zeros, round_up

_LONGEST_WALK = 10_000_000


class ForwardPass(NamedTuple):
    """The result of a forward pass."""

    # A multiple of P(steps so far, state) at each step, and its logarithms if the pass needed them.
    filtered: Floats
    logs: Floats
    # Each sequence's log-probability.
    totals: Floats


class EdgeCounts(NamedTuple):
    """How often each edge is taken."""

    starts: Floats
    transitions: Floats
    ends: Floats


class StatePaths(NamedTuple):
    """A path for each of several sequences, laid end to end."""

    # The state that emits each step, counted among those that emit.
    steps: Ints
    # Every state visited, silent ones too, and the bounds of each sequence's among them.
    states: Ints
    bounds: Ints
    # Each one's joint log-probability with its sequence.
    totals: Floats

    def counts(self, weights: Floats, size: int) -> EdgeCounts:
        lasts, onward = self.bounds[1:] - 1, weights.repeat(np.diff(self.bounds))
        onward[lasts] = 0
        moves = np.bincount(self.states * size + np.roll(self.states, -1), onward, size**2).reshape(size, size)
        starts, ends = (np.bincount(self.states[steps], weights, size) for steps in (self.bounds[:-1], lasts))
        return EdgeCounts(*(np.asarray(each, np.float64) for each in (starts, moves, ends)))


def _to_blocks(matrix: Floats) -> TransitionBlocks:
    padded = np.zeros((len(matrix), round_up(len(matrix), DOUBLES)))
    padded[:, : len(matrix)] = matrix
    by_block = padded.reshape(len(matrix), -1, DOUBLES).transpose(1, 0, 2)
    blocks, sources = np.nonzero(by_block.any(2))
    weights, starts = by_block[blocks, sources], np.searchsorted(blocks, np.arange(len(by_block) + 1))
    return TransitionBlocks(starts, sources.astype(np.uint32), weights, log(weights), np.where(padded.any(0), 0.0, 1.0))


class Trellis:
    """The forward, backward and Viterbi algorithms for one set of edges.

    The log emissions that they take are padded with -inf to whole lanes, and are overwritten.
    """

    def __init__(self, starts: Floats, transitions: Floats, ends: Floats | None = None) -> None:
        self.starts, self.transitions, self.ends = starts, transitions, ends
        self.count, self.stride = len(starts), round_up(len(starts), DOUBLES)
        self._matrix = _to_blocks(transitions)
        self._log_starts, self._log_ends = np.full((2, self.stride), -np.inf)
        self._log_starts[: self.count], self._log_ends[: self.count] = log(starts), 0 if ends is None else log(ends)

    @cached_property
    def reversed(self) -> "Trellis":
        ends = np.ones(self.count) if self.ends is None else self.ends
        return Trellis(ends, self.transitions.T, self.starts)

    @cached_property
    def _can_scale(self) -> bool:
        return bool(self.transitions.min() >= kernels.LEAST_SCALED)

    def _forward_in_logs(self, logs: Floats, bounds: Ints, log_ends: Floats) -> tuple[Floats, Floats]:
        filtered, offsets = np.empty(logs.shape), np.empty(len(logs))
        kernels.forward(logs, bounds, self._log_starts, log_ends, self._matrix, filtered, np.empty(DOUBLES), offsets)
        return filtered, offsets

    def forward(self, logs: Floats, bounds: Ints) -> ForwardPass:
        if self._can_scale:
            totals = np.empty(len(bounds) - 1)
            kernels.forward_scaled(logs, bounds, self._log_starts, self._log_ends, self._matrix, totals)
            return ForwardPass(logs, logs, totals)
        (filtered, offsets), last = self._forward_in_logs(logs, bounds, self._log_ends), bounds[1:] - 1
        return ForwardPass(filtered, logs, offsets[last] + log(filtered[last].sum(1)))

    def totals(self, logs: Floats, bounds: Ints) -> Floats:
        """Each sequence's log-probability."""
        return self.forward(logs, bounds).totals

    def expectations(self, logs: Floats, bounds: Ints, weights: Floats | None) -> tuple[Floats, EdgeCounts, Floats]:
        """Each step's weighted posteriors, padded like the emissions; the edges' expected use; and the totals.

        Without weights the counts are not added up, and have a first axis for the sequences.
        """
        passed = self.forward(logs, bounds)
        moves = self.smooth(passed, bounds, weights)
        starts, ends = (passed.filtered[steps, : self.count] for steps in (bounds[:-1], bounds[1:] - 1))
        counts = (
            EdgeCounts(starts, moves, ends) if weights is None else EdgeCounts(starts.sum(0), moves[0], ends.sum(0))
        )
        return passed.filtered, counts, passed.totals

    def smooth(self, passed: ForwardPass, bounds: Ints, weights: Floats | None) -> Floats:
        """Turn `passed.filtered` into weighted posteriors, and return the expected transitions of all or of each."""
        matrix, reverse, n_sums = self._matrix, self.reversed._matrix, len(bounds) - 1 if weights is None else 1
        flows, counts = aligned_zeros((2, n_sums, *matrix.weights.shape), np.float64)
        gains, weights = aligned_zeros((1, self.stride), np.float64), np.ones(n_sums) if weights is None else weights
        kernels.smooth(passed.logs, bounds, as_floats(weights), matrix, reverse, passed.filtered, gains, flows, counts)
        expected = np.zeros((n_sums, self.count, self.stride // DOUBLES, DOUBLES))
        expected[:, matrix.sources, self._block_of_entry] = flows * matrix.weights + counts
        return expected.reshape(n_sums, self.count, -1)[:, :, : self.count]

    @cached_property
    def _block_of_entry(self) -> Ints:
        return np.repeat(np.arange(self.stride // DOUBLES), np.diff(self._matrix.starts))

    def log_forward(self, logs: Floats, bounds: Ints) -> Floats:
        """log P(steps up to each, state), without the end."""
        offsets = self._forward_in_logs(logs, bounds, np.zeros(self.stride))[1][:, None]
        return np.where(offsets > -1e290, logs[:, : self.count] + offsets, -np.inf)

    def log_backward(self, logs: Floats, bounds: Ints) -> Floats:
        """log P(later steps and the end | state)."""
        # The forward pass of the reversed chain also counts each step's own emission, so shift it by a step.
        onward = self.reversed.log_forward(logs[::-1].copy(), len(logs) - bounds[::-1])[::-1]
        result = np.full((len(logs), self.count), -np.inf)
        for source, row in enumerate(self.transitions):
            if len(targets := np.flatnonzero(row)):
                result[:-1, source] = np.logaddexp.reduce(onward[1:, targets] + np.log(row[targets]), axis=1)
        result[bounds[1:] - 1] = self._log_ends[: self.count]
        return result

    def best_paths(self, logs: Floats, bounds: Ints) -> StatePaths:
        path, totals = np.empty(len(logs), np.intp), np.empty(len(bounds) - 1)
        kernels.viterbi(logs, bounds, self._log_starts, self._log_ends, self._matrix, path, totals)
        return StatePaths(path, path, bounds, totals)

    def draw_paths(self, n: int, length: int | None, rng: np.random.Generator) -> list[Ints]:
        ends = np.zeros(self.count) if self.ends is None else self.ends
        return draw_paths(np.column_stack([np.vstack([self.transitions, self.starts]), [*ends, 0]]), n, length, rng)


def draw_paths(moves: Floats, n: int, length: int | None, rng: np.random.Generator) -> list[Ints]:
    """Paths that run until they end, or are cut at `length`. The last row is the start, and the last column the end."""
    if length is None and not moves[:, -1].any():
        raise Error("The model has no end state, so sample needs a length.")
    cumulative, paths = np.ascontiguousarray(moves.cumsum(1)), list[Ints]()
    for _ in range(n):
        path, room = np.empty(0, np.intp), length or 64
        while room:
            more = np.empty(room, np.intp)
            taken = kernels.walk(cumulative, rng.random(room), path[-1] if len(path) else len(moves) - 1, more)
            path = np.concatenate([path, more[:taken]])
            room = 0 if length or taken < room else 2 * room
            if length is None and len(path) > _LONGEST_WALK:
                raise Error(f"A sequence ran past {_LONGEST_WALK:,} steps without ending. Give sample a length.")
        paths.append(path)
    return paths


def edge_frame(matrix: Floats, sources: list[Any], targets: list[Any]) -> pd.DataFrame:
    rows, columns = np.nonzero(matrix > 1e-9)
    ends = {"source": label_array(sources)[rows], "target": label_array(targets)[columns]}
    return pd.DataFrame({**ends, "probability": matrix[rows, columns]})
