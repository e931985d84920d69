"""Inference over a chain in which some states emit nothing."""

import graphlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.data.batches import as_floats
from bayesloom.engine.models.sequences import silent_kernels
from bayesloom.engine.models.sequences.silent_kernels import StateGraph, to_wide_floats
from bayesloom.engine.models.sequences.trellis import EdgeCounts, StatePaths, draw_paths


class SilentTrellis:
    """Answers as a `Trellis` does. Edges and paths cover all states; emissions and posteriors, those that emit."""

    def __init__(
        self, starts: Floats, transitions: Floats, ends: Floats | None, emitting: Ints, names: Sequence[Any]
    ) -> None:
        count, self._emitting, self._has_ends = len(starts), emitting, ends is not None
        # The start and the end follow the states. Without ends, a path stops at its last emission.
        self._matrix = np.zeros((count + 2, count + 2))
        self._matrix[:count, :count], self._matrix[count, :count] = transitions, starts
        self._matrix[:count, -1] = np.isin(np.arange(count), emitting) if ends is None else ends
        self._silent = np.array([count, *_sort_silent_states(transitions, emitting, names), count + 1])
        self._states = np.concatenate([emitting, self._silent])
        self._graph = _make_graph(self._matrix, emitting, self._silent)

    @cached_property
    def _reversed(self) -> StateGraph:
        return _make_graph(self._matrix.T, self._emitting, self._silent[::-1])

    def _make_scratch(self, bounds: Ints, *depth: int) -> tuple[Floats, Floats]:
        """Allocate the longest sequence's table, and each sequence's total."""
        return np.empty((np.diff(bounds).max(initial=0) + 1, len(self._states), *depth)), np.empty(len(bounds) - 1)

    def _forward(self, graph: StateGraph, logs: Floats, bounds: Ints, keeps_arrivals: bool) -> Floats:
        table, totals = self._make_scratch(bounds, 2)
        silent_kernels.forward(graph, logs, bounds, table, totals, np.empty((2, logs.shape[1])), keeps_arrivals)
        return totals

    def totals(self, logs: Floats, bounds: Ints) -> Floats:
        return self._forward(self._graph, logs, bounds, keeps_arrivals=False)

    def log_forward(self, logs: Floats, bounds: Ints) -> Floats:
        self._forward(self._graph, arrivals := logs.copy(), bounds, keeps_arrivals=True)
        return (arrivals + logs)[:, : len(self._emitting)]

    def log_backward(self, logs: Floats, bounds: Ints) -> Floats:
        self._forward(self._reversed, arrivals := logs[::-1].copy(), len(logs) - bounds[::-1], keeps_arrivals=True)
        return arrivals[::-1, : len(self._emitting)]

    def expectations(self, logs: Floats, bounds: Ints, weights: Floats | None) -> tuple[Floats, EdgeCounts, Floats]:
        graph, (table, totals), count = self._graph, self._make_scratch(bounds, 2), len(self._states) - 2
        shares, n_sums = (np.ones(len(totals)), len(totals)) if weights is None else (weights, 1)
        emissions, masses = np.empty((2, logs.shape[1])), np.empty((2, count + 2))
        flows, uses = np.zeros((n_sums, len(graph.sources))), np.zeros((n_sums, *self._matrix.shape))
        silent_kernels.expect(graph, logs, bounds, table, totals, emissions, as_floats(shares), masses, flows)
        uses[:, self._states[graph.sources], self._states.repeat(np.diff(graph.firsts).astype(np.intp))] = flows
        own = uses if weights is None else uses[0]
        return logs, EdgeCounts(own[..., count, :count], own[..., :count, :count], own[..., :count, -1]), totals

    def best_paths(self, logs: Floats, bounds: Ints) -> StatePaths:
        (table, totals), path_bounds = self._make_scratch(bounds), np.zeros(len(bounds), np.intp)
        # A path could pass every silent state between one step and the next.
        nodes = np.empty((len(logs) + len(totals)) * len(self._silent), np.int32)
        silent_kernels.viterbi(self._graph, logs, bounds, table, totals, nodes, path_bounds[1:])
        nodes = nodes[: path_bounds[-1]]
        return StatePaths(nodes[nodes < len(self._emitting)].astype(np.intp), self._states[nodes], path_bounds, totals)

    def draw_paths(self, n: int, length: int | None, rng: np.random.Generator) -> list[Ints]:
        """The emitting states of random paths, found by summing over the ways through the silent ones."""
        start, *silent, end = self._silent.tolist()
        reach = self._matrix[:, [*self._emitting, end]]
        for state in reversed(silent):
            sources = np.flatnonzero(self._matrix[:, state])
            reach[sources] += self._matrix[sources, state, None] * reach[state]
        reach[:, -1] *= self._has_ends
        return draw_paths(reach[[*self._emitting, start]], n, length, rng)


def _sort_silent_states(transitions: Floats, emitting: Ints, names: Sequence[Any]) -> list[int]:
    """The silent states, each after those that lead to it."""
    silent = np.setdiff1d(np.arange(len(transitions)), emitting)
    sources = {state: silent[transitions[silent, state] > 0].tolist() for state in silent.tolist()}
    try:
        return list(graphlib.TopologicalSorter(sources).static_order())
    except graphlib.CycleError as error:
        cycle = " to ".join(repr(names[state]) for state in error.args[1])
        raise Error(f"Silent states cannot form a cycle, such as {cycle}. Let one of them emit.") from None


def _make_graph(matrix: Floats, emitting: Ints, silent: Ints) -> StateGraph:
    states = np.concatenate([emitting, silent])
    nodes, (sources, targets) = np.argsort(states), np.nonzero(matrix)
    order = np.argsort(nodes[targets], kind="stable")
    sources, targets = sources[order], targets[order]
    firsts = np.searchsorted(nodes[targets], np.arange(len(states) + 1)).astype(np.uint32)
    weights = matrix[sources, targets]
    return StateGraph(len(emitting), firsts, nodes[sources].astype(np.uint32), np.log(weights), to_wide_floats(weights))
