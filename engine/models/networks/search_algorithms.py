"""Searching for a network's edges."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from bayesloom.engine.arrays import Bools
from bayesloom.engine.errors import Error
from bayesloom.engine.models.networks.score_kernels import best_move, descendants
from bayesloom.engine.models.networks.scores import EdgeScorer, Parents

MOST_EXACT = 20
# The most moves that the greedy search makes without a new best before it stops.
_PATIENCE = 40
_MOST_TOUCHES = 6


class EdgeConstraints(NamedTuple):
    """Which edges a search must and may use. The matrices are indexed [parent, child]."""

    required: Bools
    allowed: Bools
    max_parents: int
    # Where a tree starts.
    root: int | None = None


def _parents(edges: Bools, child: int) -> Parents:
    return frozenset(edges[:, child].nonzero()[0].tolist())


def topological_order(edges: Bools) -> list[int] | None:
    """Parents before children, or None if there is a cycle."""
    waiting, order = edges.sum(0).tolist(), np.flatnonzero(~edges.any(0)).tolist()
    for node in order:
        for child in edges[node].nonzero()[0].tolist():
            waiting[child] -= 1
            order += [] if waiting[child] else [child]
    return order if len(order) == len(edges) else None


def chow_liu_tree(scorer: EdgeScorer, constraints: EdgeConstraints) -> Bools:
    """The spanning tree of most mutual information, grown from its root; labels come before numbers."""
    count, edges = len(scorer.sizes), constraints.required.copy()
    strengths = np.column_stack([scorer.information(child, frozenset()) for child in range(count)])
    strengths = np.where(constraints.allowed & (constraints.max_parents > 0), strengths, -np.inf)
    is_joined = np.zeros(count, bool)
    while not is_joined.all():
        is_open = ~is_joined & ~edges.any(0)
        is_next = is_open & (scorer.sizes > 0) if (is_open & (scorer.sizes > 0)).any() else is_open
        offers = np.where(is_joined[:, None] & is_next, strengths, -np.inf)
        parent, child = np.unravel_index(offers.argmax(), offers.shape)
        if offers[parent, child] > -np.inf:
            edges[parent, child] = True
        else:
            child = is_next.argmax() if is_joined.any() or constraints.root is None else np.intp(constraints.root)
        is_joined[child] = True
        # A node with required parents joins when they all have.
        while (is_ready := ~is_joined & edges.any(0) & ~edges[~is_joined].any(0)).any():
            is_joined |= is_ready
    return edges


def greedy_search(scorer: EdgeScorer, constraints: EdgeConstraints) -> Bools:
    """Hill climbing by adding, removing and reversing edges, which goes on past a peak without retracing its steps."""
    count, edges = len(scorer.sizes), constraints.required.copy()
    # What toggling each edge would gain.
    toggles, bars = np.empty((count, count)), np.where(constraints.allowed, 0, -np.inf)

    def rescore(child: int) -> None:
        parents = _parents(edges, child)
        has_room = len(parents) < constraints.max_parents
        toggles[:, child] = scorer.gains(child, parents) + bars[:, child] if has_room else -np.inf
        for parent in parents:
            loss = scorer.parent_gain(child, parents, parent)[0]
            toggles[parent, child] = -np.inf if constraints.required[parent, child] else -loss if loss > -np.inf else 0

    for child in range(count):
        rescore(child)
    best, best_score, score, n_stale = edges.copy(), 0.0, 0.0, 0
    patience = min(count // 2 + 2, _PATIENCE)
    # The move at which each pair of nodes may be touched again.
    resting_until = np.zeros((count, count))
    # With blanks, edges are judged on different rows, and a round of moves can seem to gain. So each pair is limited.
    n_touches = Counter[frozenset[int]]()
    waiting, order = np.empty((2, count), np.intp)
    for move in itertools.count():
        reach, has_detour = np.zeros((2, count, count), bool)
        descendants(edges, waiting, order, reach, has_detour)
        record = best_score + 1e-6 - score
        gain, is_reversal, parent, child = best_move(edges, toggles, reach, has_detour, resting_until, move, record)
        if n_stale >= patience or gain == -np.inf:
            break
        score += gain
        edges[parent, child] ^= True
        edges[child, parent] = is_reversal
        n_touches[pair := frozenset((parent, child))] += 1
        resting_until[parent, child] = resting_until[child, parent] = (
            move + patience if n_touches[pair] < _MOST_TOUCHES else np.inf
        )
        for node in (child, parent)[: 1 + is_reversal]:
            rescore(node)
        n_stale += 1
        if score > best_score + 1e-6:
            best, best_score, n_stale = edges.copy(), score, 0
    return best


def _candidate_parent_sets(
    scorer: EdgeScorer, constraints: EdgeConstraints, child: int
) -> Iterator[tuple[Parents, float]]:
    """Each possible set of parents with its score, leaving out those that no data could pay for."""
    required = _parents(constraints.required, child)
    free = sorted(_parents(constraints.allowed, child) - required)
    pending = [(required, 0.0, 0)]
    while pending:
        parents, score, first = pending.pop()
        yield parents, score
        if len(parents) < constraints.max_parents and first < len(free):
            gains = scorer.gains(child, parents)
            for position, parent in enumerate(free[first:], first):
                if gains[parent] > -np.inf:
                    pending.append((parents | {parent}, score + gains[parent], position + 1))


def exact_search(scorer: EdgeScorer, constraints: EdgeConstraints) -> Bools:
    """The best network. Only nodes that could lie on a cycle together need be searched together."""
    possible = constraints.allowed & ~np.eye(len(scorer.sizes), dtype=bool)
    groups = connected_components(possible, connection="strong")[1]
    if (largest := np.bincount(groups).max()) > MOST_EXACT:
        raise Error(
            f"Exact search takes at most {MOST_EXACT} columns that could all be each other's ancestors, and X has "
            f"{largest}. Use algorithm='greedy', or a constraint_graph of smaller groups."
        )
    n_candidates = int(possible.sum(0).max())
    if sum(math.comb(n_candidates, size) for size in range(constraints.max_parents + 1)) > 1 << MOST_EXACT:
        raise Error(f"Exact search cannot try every set of {n_candidates} possible parents. Lower max_parents.")
    edges = np.zeros(possible.shape, bool)
    for group in range(groups.max() + 1):
        for child, parents in _best_parents(scorer, constraints, np.flatnonzero(groups == group).tolist()):
            edges[list(parents), child] = True
    return edges


def _best_parents(scorer: EdgeScorer, constraints: EdgeConstraints, nodes: list[int]) -> Iterator[tuple[int, Parents]]:
    """Find each node's parents by dynamic programming over sets of these nodes, each a mask of bits.

    Other nodes are free to be parents.
    """
    count, bits = len(nodes), {node: 1 << place for place, node in enumerate(nodes)}
    families, best_within = [], []
    for child in nodes:
        # For each set of these nodes, the best score with just those among the parents, and all the parents.
        own: dict[int, tuple[float, Parents]] = {}
        for parents, score in _candidate_parent_sets(scorer, constraints, child):
            if (mask := sum(bits.get(parent, 0) for parent in parents)) not in own or score > own[mask][0]:
                own[mask] = score, parents
        families.append(own)
        scores = np.full(1 << count, -np.inf)
        scores[list(own)] = [score for score, _ in own.values()]
        for node in range(count):
            halves = scores.reshape(-1, 2, 1 << node)
            np.maximum(halves[:, 1], halves[:, 0], out=halves[:, 1])
        best_within.append(scores)
    sets = np.arange(1 << count)
    members = sum((sets >> node) & 1 for node in range(count))
    totals, last = np.where(sets == 0, 0.0, -np.inf), np.zeros(1 << count, np.int8)
    for size in range(count):
        layer = np.flatnonzero(members == size)
        for child in range(count):
            before = layer[layer & (1 << child) == 0]
            offers = totals[before] + best_within[child][before]
            is_better = offers > totals[before | 1 << child]
            after = before[is_better] | 1 << child
            totals[after], last[after] = offers[is_better], child
    rest = (1 << count) - 1
    while rest:
        child = int(last[rest])
        rest ^= 1 << child
        options = (family for mask, family in families[child].items() if mask & ~rest == 0)
        yield nodes[child], max(options, key=lambda family: family[0])[1]


SEARCHES = {"greedy": greedy_search, "chow-liu": chow_liu_tree, "exact": exact_search}
