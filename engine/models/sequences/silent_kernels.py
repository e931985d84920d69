"""The recursions of a hidden Markov model that has silent states, edge by edge.

A table has a row for each number of steps emitted so far, from none to all, and a column for each node. A run of silent
states can make one node's mass underflow beside another's, and logarithms at every edge are slow. So sums are of *wide*
numbers: a part between 1 / _BASE and 1, times _BASE to the power of a whole level. Zero has a level of -inf.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import index, inlined, kernel
from bayesloom.engine.numerics.lanes import DOUBLES

_BASE = 2.0**128
_LOG_BASE = math.log(_BASE)
_PART, _LEVEL = 0, 1
# A node that paths visit with less probability than this is not traced further back.
_NEGLIGIBLE = 1e-40


class StateGraph(NamedTuple):
    """Its nodes are the emitting states, the start, the silent states with each after its sources, and the end."""

    n_emitting: int
    # Where each node's incoming edges start, and where the last node's end.
    firsts: Ints
    sources: Ints
    log_weights: Floats
    # The same weights as wide numbers, shaped (n_edges, 2).
    weights: Floats


def to_wide_floats(weights: Floats) -> Floats:
    levels = np.ceil(np.log(weights) / _LOG_BASE)
    return np.column_stack([np.ldexp(weights, -128 * levels.astype(np.int32)), levels])


@inlined
def _term(graph: StateGraph, edge: int, row: Floats, level: float) -> float:
    """What an edge carries, at a level no lower than its own. Three levels down, it is lost in rounding."""
    source = graph.sources[edge]
    depth = level - row[source, _LEVEL] - graph.weights[edge, _LEVEL]
    scale = 1.0 if depth == 0 else 1 / _BASE if depth == 1 else 1 / _BASE**2 if depth == 2 else 0.0
    return float(row[source, _PART] * (graph.weights[edge, _PART] * scale))


@inlined
def _arrival(graph: StateGraph, node: int, row: Floats) -> tuple[float, float]:
    """The mass that comes into a node from one row of the table, as a sum and its level."""
    total, level = 0.0, -math.inf
    for edge in range(graph.firsts[node], graph.firsts[node + 1]):
        level = max(level, row[graph.sources[edge], _LEVEL] + graph.weights[edge, _LEVEL])
    for edge in range(graph.firsts[node], graph.firsts[node + 1]):
        total += _term(graph, edge, row, level)
    return total, level


@inlined
def _store(row: Floats, node: int, part: float, level: float) -> None:
    while 0 < part < 1 / _BASE:
        part, level = part * _BASE, level - 1
    if part > 1:
        part, level = part / _BASE, level + 1
    row[node, _PART], row[node, _LEVEL] = part, level


@inlined
def _widen_emissions(logs: Floats, emissions: Floats) -> None:
    for state in range(len(logs)):
        level = np.ceil(logs[state] / _LOG_BASE)
        rest = logs[state] - level * _LOG_BASE
        emissions[_PART, state], emissions[_LEVEL, state] = rest if -2 * _LOG_BASE < rest < 1 else 0.0, level
    for block in range(0, len(logs), DOUBLES):
        lanes.store(emissions, block, lanes.exp(lanes.load(emissions, block)))


@inlined
def _fill_table(graph: StateGraph, logs: Floats, table: Floats, emissions: Floats, keeps_arrivals: bool) -> float:
    """For one sequence, whose log-probability is returned. `emissions` is room for one step's."""
    start, end = graph.n_emitting, table.shape[1] - 1
    for node in range(start + 1):
        _store(table[0], node, 1.0 if node == start else 0.0, 0.0 if node == start else -math.inf)
    for step in range(len(logs) + 1):
        row = table[step]
        if step:
            before = table[step - 1]
            _widen_emissions(logs[step - 1], emissions)
            for state in range(start):
                total, level = _arrival(graph, state, before)
                _store(row, state, total * emissions[_PART, state], level + emissions[_LEVEL, state])
                if keeps_arrivals:
                    logs[step - 1, state] = math.log(total) + level * _LOG_BASE
            _store(row, start, 0.0, -math.inf)
        for node in range(start + 1, end + (step == len(logs))):
            total, level = _arrival(graph, node, row)
            _store(row, node, total, level)
    return float(math.log(table[len(logs), end, _PART]) + table[len(logs), end, _LEVEL] * _LOG_BASE)


@kernel
def forward(
    graph: StateGraph,
    logs: Floats,
    bounds: Ints,
    table: Floats,
    totals: Floats,
    emissions: Floats,
    keeps_arrivals: bool,
) -> None:
    """Write each sequence's total. If asked, turn `logs` into log P(earlier steps, state)."""
    for sequence in range(len(totals)):
        own = logs[bounds[sequence] : bounds[sequence + 1]]
        totals[sequence] = _fill_table(graph, own, table, emissions, keeps_arrivals)


@inlined
def _share_out(graph: StateGraph, node: int, mass: float, row: Floats, into: Floats, flows: Floats) -> None:
    """Pass a node's posterior mass back along its edges, in proportion to what came by each."""
    total, level = _arrival(graph, node, row)
    for edge in range(graph.firsts[node], graph.firsts[node + 1]):
        flow = mass * (_term(graph, edge, row, level) / total)
        into[graph.sources[edge]] += flow
        flows[edge] += flow


@kernel
def expect(
    graph: StateGraph,
    logs: Floats,
    bounds: Ints,
    table: Floats,
    totals: Floats,
    emissions: Floats,
    weights: Floats,
    masses: Floats,
    all_flows: Floats,
) -> None:
    """Turn `logs` into each state's posterior times the sequence's weight, and add up each edge's use.

    `all_flows` has a row for each sequence, or one for all. `masses` is room for two rows of posteriors.
    """
    start, end = graph.n_emitting, table.shape[1] - 1
    for sequence in range(len(totals)):
        own, least = logs[bounds[sequence] : bounds[sequence + 1]], _NEGLIGIBLE * weights[sequence]
        totals[sequence], flows = _fill_table(graph, own, table, emissions, False), all_flows[sequence % len(all_flows)]
        for node in range(end + 1):
            masses[len(own) % 2, node] = weights[sequence] if node == end and totals[sequence] > -math.inf else 0.0
        for step in range(len(own), -1, -1):
            now, before = masses[step % 2], masses[1 - step % 2]
            for node in range(end, start, -1):
                if now[node] > least:
                    _share_out(graph, node, now[node], table[step], now, flows)
            for node in range(end + 1):
                before[node] = 0.0
            for state in range(own.shape[1] if step else 0):
                own[step - 1, state] = mass = now[state] if state < start else 0.0
                if mass > least:
                    _share_out(graph, state, mass, table[step - 1], before, flows)


@inlined
def _best_edge(graph: StateGraph, node: int, row: Floats) -> tuple[int, float]:
    chosen, best = 0, -math.inf
    for edge in range(graph.firsts[node], graph.firsts[node + 1]):
        value = row[graph.sources[edge]] + graph.log_weights[edge]
        chosen, best = index(edge) if value > best else chosen, max(best, value)
    return chosen, best


@inlined
def _fill_best(graph: StateGraph, logs: Floats, table: Floats) -> float:
    """The same table for the best path alone, which needs no sums, and so holds logarithms."""
    start, end = graph.n_emitting, table.shape[1] - 1
    for step in range(len(logs) + 1):
        row = table[step]
        for state in range(start):
            row[state] = _best_edge(graph, state, table[step - 1])[1] + logs[step - 1, state] if step else -math.inf
        row[start] = -math.inf if step else 0.0
        for node in range(start + 1, end + (step == len(logs))):
            row[node] = _best_edge(graph, node, row)[1]
    return float(table[len(logs), end])


@kernel
def viterbi(
    graph: StateGraph, logs: Floats, bounds: Ints, table: Floats, totals: Floats, nodes: Ints, ends: Ints
) -> None:
    """Write the most probable paths end to end in `nodes`, and where each stops. An impossible sequence has none."""
    start, count = graph.n_emitting, 0
    for sequence in range(len(totals)):
        own, first = logs[bounds[sequence] : bounds[sequence + 1]], count
        totals[sequence] = _fill_best(graph, own, table)
        node, step = table.shape[1] - 1, len(own)
        while totals[sequence] > -math.inf:
            step -= node < start
            node = index(graph.sources[_best_edge(graph, node, table[step])[0]])
            if node == start:
                break
            nodes[count], count = node, count + 1
        for offset in range((count - first) // 2):
            low, high = first + offset, count - 1 - offset
            nodes[low], nodes[high] = nodes[high], nodes[low]
        ends[sequence] = count
