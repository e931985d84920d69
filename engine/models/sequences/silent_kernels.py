"""The recursions of a hidden Markov model that has silent states, edge by edge and on logarithms.

A table has a row for each number of steps emitted so far, from none to all, and a column for each node.
"""

import math
from typing import NamedTuple

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.numerics.compiled import index, inlined, kernel

# A node that paths visit with less probability than this is not traced further back.
_NEGLIGIBLE = 1e-40
# A term this far below the largest, in nats, is lost in rounding.
_LOST = -37.0


class Graph(NamedTuple):
    """Its nodes are the emitting states, the start, the silent states with each after its sources, and the end."""

    n_emitting: int
    # Where each node's incoming edges start, and where the last node's end.
    firsts: Ints
    sources: Ints
    log_weights: Floats


@inlined
def _best_edge(graph: Graph, node: int, row: Floats) -> tuple[int, float]:
    chosen, best = 0, -math.inf
    for edge in range(graph.firsts[node], graph.firsts[node + 1]):
        value = row[graph.sources[edge]] + graph.log_weights[edge]
        chosen, best = index(edge) if value > best else chosen, max(best, value)
    return chosen, best


@inlined
def _arrival(graph: Graph, node: int, row: Floats, maximize: bool) -> float:
    """The log of the mass that comes into a node from one row of the table, or of the greatest part of it."""
    chosen, best = _best_edge(graph, node, row)
    if maximize or best == -math.inf:
        return best
    others = 0.0
    for edge in range(graph.firsts[node], graph.firsts[node + 1]):
        gap = row[graph.sources[edge]] + graph.log_weights[edge] - best
        if edge != chosen and gap > _LOST:
            others += math.exp(gap)
    return best + math.log(1 + others) if others else best


@inlined
def _fill_table(graph: Graph, logs: Floats, table: Floats, maximize: bool) -> float:
    """For one sequence, whose total is returned. Each log emission is replaced by the state's arrival at that step."""
    start, end = graph.n_emitting, table.shape[1] - 1
    for step in range(len(logs) + 1):
        row = table[step]
        for state in range(start):
            row[state] = -math.inf
            if step:
                arrival = _arrival(graph, state, table[step - 1], maximize)
                row[state], logs[step - 1, state] = arrival + logs[step - 1, state], arrival
        row[start] = -math.inf if step else 0.0
        for node in range(start + 1, end + (step == len(logs))):
            row[node] = _arrival(graph, node, row, maximize)
    return float(table[len(logs), end])


@kernel
def forward(graph: Graph, logs: Floats, bounds: Ints, table: Floats, totals: Floats) -> None:
    """Write each sequence's total, and turn `logs` into log P(earlier steps, state)."""
    for sequence in range(len(totals)):
        totals[sequence] = _fill_table(graph, logs[bounds[sequence] : bounds[sequence + 1]], table, False)


@inlined
def _share_out(graph: Graph, node: int, mass: float, arrival: float, row: Floats, into: Floats, flows: Floats) -> None:
    """Pass a node's posterior mass back along its edges, in proportion to what came by each."""
    for edge in range(graph.firsts[node], graph.firsts[node + 1]):
        flow = mass * math.exp(max(row[graph.sources[edge]] + graph.log_weights[edge] - arrival, -700.0))
        if flow > 1e-300:
            into[graph.sources[edge]] += flow
            flows[edge] += flow


@kernel
def expect(
    graph: Graph,
    logs: Floats,
    bounds: Ints,
    weights: Floats,
    table: Floats,
    masses: Floats,
    totals: Floats,
    flows: Floats,
) -> None:
    """Turn `logs` into each state's posterior times the sequence's weight, and add each edge's use to `flows`.

    `masses` is room for two rows of posteriors.
    """
    start, end = graph.n_emitting, table.shape[1] - 1
    for sequence in range(len(totals)):
        own, least = logs[bounds[sequence] : bounds[sequence + 1]], _NEGLIGIBLE * weights[sequence]
        totals[sequence] = _fill_table(graph, own, table, False)
        for node in range(end + 1):
            masses[len(own) % 2, node] = weights[sequence] if node == end and totals[sequence] > -math.inf else 0.0
        for step in range(len(own), -1, -1):
            now, before = masses[step % 2], masses[1 - step % 2]
            for node in range(end, start, -1):
                if now[node] > least:
                    _share_out(graph, node, now[node], table[step, node], table[step], now, flows)
            for node in range(end + 1):
                before[node] = 0.0
            for state in range(own.shape[1] if step else 0):
                mass = now[state] if state < start else 0.0
                if mass > least:
                    _share_out(graph, state, mass, own[step - 1, state], table[step - 1], before, flows)
                own[step - 1, state] = mass


@kernel
def viterbi(graph: Graph, logs: Floats, bounds: Ints, table: Floats, totals: Floats, nodes: Ints, ends: Ints) -> None:
    """Write the most probable paths end to end in `nodes`, and where each stops. An impossible sequence has none."""
    start, count = graph.n_emitting, 0
    for sequence in range(len(totals)):
        own, first = logs[bounds[sequence] : bounds[sequence + 1]], count
        totals[sequence] = _fill_table(graph, own, table, True)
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
