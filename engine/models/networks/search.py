"""A user's choices for learning a structure, from the columns' names to the searches of `search_algorithms.py`."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Bools
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import TrainingBatch
from bayesloom.engine.models.networks import search_algorithms
from bayesloom.engine.models.networks.scores import EdgeScorer

Edge = tuple[Hashable, Hashable]
# The structure is searched on at most this many cells of the table.
MOST_SEARCHED_CELLS = 1 << 26


class StructureSearch:
    """A search for a network's edges, with its constraints. `BayesianNetwork` documents the arguments."""

    def __init__(
        self,
        algorithm: str = "greedy",
        max_parents: int | None = None,
        include_edges: Iterable[Edge] = (),
        exclude_edges: Iterable[Edge] = (),
        constraint_graph: Any = None,
        root: Hashable | None = None,
        penalty: float | None = None,
    ) -> None:
        if algorithm == "exact-dp":
            raise Error("exact-dp is pomegranate's spelling. Here, use algorithm='exact'.")
        self._algorithm = checks.one_of("algorithm", algorithm, search_algorithms.SEARCHES)
        self._max_parents = None if max_parents is None else checks.whole_number("max_parents", max_parents, 0)
        self._include, self._exclude, self._root = list(include_edges), list(exclude_edges), root
        # A NetworkX graph lists its edges under that name.
        self._graph = None if constraint_graph is None else list(getattr(constraint_graph, "edges", constraint_graph))
        self._penalty = None if penalty is None else checks.positive_number("penalty", penalty, or_zero=True)
        if root is not None and algorithm != "chow-liu":
            raise Error("Only a tree has a root. Add algorithm='chow-liu'.")

    def run(
        self,
        batch: TrainingBatch,
        names: Sequence[Hashable],
        sizes: list[int],
        check: Callable[[], object] = lambda: None,
    ) -> dict[Edge, float]:
        """Each edge found, with its mutual information given the child's other parents.

        `sizes` and `check` are as in `EdgeScorer`.
        """
        constraints = self._constraints(names, np.array(sizes) > 0)
        scorer = EdgeScorer(batch.data, batch.weights, sizes, self._penalty, check)
        parents = [
            np.flatnonzero(own).tolist() for own in search_algorithms.SEARCHES[self._algorithm](scorer, constraints).T
        ]
        return {
            (names[parent], names[child]): max(scorer.parent_gain(child, frozenset(own), parent)[1], 0.0)
            for child, own in enumerate(parents)
            for parent in own
        }

    def _constraints(self, names: Sequence[Hashable], is_label: Bools) -> search_algorithms.EdgeConstraints:
        required = edge_matrix(self._include, names, "include_edges")
        if self._include:
            checked_order(required, names, is_label, "include_edges")
        allowed = ~edge_matrix(self._exclude, names, "exclude_edges")
        if self._graph is not None:
            allowed &= edge_matrix(_between_groups(self._graph, names), names, "constraint_graph")
        limit = len(names) if self._max_parents is None else self._max_parents
        if (required & ~allowed).any() or required.sum(0).max() > limit:
            raise Error("include_edges conflicts with exclude_edges, with constraint_graph, or with max_parents.")
        if self._root is None:
            return search_algorithms.EdgeConstraints(required, allowed, limit)
        if self._root not in names:
            raise unknown("column for root", self._root, names)
        if required[:, root := names.index(self._root)].any():
            raise Error(f"The root can have no parent, but include_edges gives {self._root!r} one.")
        if is_label.any() and not is_label[root]:
            raise Error(f"Labels cannot depend on a number, so the root must hold labels, and {self._root!r} does not.")
        return search_algorithms.EdgeConstraints(required, allowed, limit, root)


def _pairs(pairs: Iterable[Any], argument: str) -> list[Any]:
    for pair in (listed := list(pairs)):
        if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise Error(f"{argument} must list (parent, child) pairs, but holds {pair!r}.")
    return listed


def _between_groups(graph: Iterable[Any], names: Sequence[Hashable]) -> list[Edge]:
    def members(group: Any) -> Iterable[Hashable]:
        return group if isinstance(group, Iterable) and not isinstance(group, str) and not is_name(group) else [group]

    def is_name(group: Any) -> bool:
        return isinstance(group, tuple) and group in names

    pairs = _pairs(graph, "constraint_graph")
    return [(parent, child) for above, below in pairs for parent in members(above) for child in members(below)]


def edge_matrix(pairs: Iterable[Any], names: Sequence[Hashable], argument: str) -> Bools:
    """Turn pairs of names into a matrix that is indexed [parent, child]."""
    places, edges = {name: column for column, name in enumerate(names)}, np.zeros((len(names),) * 2, bool)
    for parent, child in _pairs(pairs, argument):
        for name in (name for name in (parent, child) if not isinstance(name, Hashable) or name not in places):
            raise unknown(f"column for {argument}", name, places)
        edges[places[parent], places[child]] = True
    return edges


def checked_order(edges: Bools, names: Sequence[Hashable], is_label: Bools, argument: str) -> list[int]:
    """The columns, with parents before children."""
    if (is_wrong := edges & ~is_label[:, None] & is_label).any():
        parent, child = (names[column] for column in np.argwhere(is_wrong)[0])
        raise Error(f"In {argument}, the labels of {child!r} depend on the number {parent!r}. Reverse that edge.")
    if (order := search_algorithms.topological_order(edges)) is None:
        raise Error(f"The edges in {argument} form a cycle.")
    return order
