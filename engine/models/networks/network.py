"""Bayesian networks over labels and numbers."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.models.core import saving
from bayesloom.engine.models.core.conditionals import Peaks
from bayesloom.engine.models.core.encoded import log_likelihood
from bayesloom.engine.models.core.stack import moments
from bayesloom.engine.models.core.summaries import Summary, Tally
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Batch, as_floats
from bayesloom.engine.models.data.encoding import Labels, holds_labels
from bayesloom.engine.models.data.reading import as_table
from bayesloom.engine.models.distributions.independent import instance
from bayesloom.engine.models.distributions.tables import ConditionalCategorical, Table, count_cells
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.networks import bif, structure
from bayesloom.engine.models.networks.factor_graph import FactorGraph
from bayesloom.engine.models.networks.graphical import Graphical
from bayesloom.engine.models.networks.inference import Factor
from bayesloom.engine.models.networks.joint import Joint
from bayesloom.engine.models.networks.numeric import Cases, LinearGaussian, Node
from bayesloom.engine.models.networks.scores import Scorer

# Whole numbers with no more distinct values than this are labels, unless `numerical` says otherwise.
_MOST_CODES = 10
# The structure is searched on at most this many cells of the table.
_MOST_SEARCHED = 1 << 26


class BayesianNetwork(Graphical):
    """A distribution for each node given its parents.

    `distributions` maps each name to a Categorical, to a ConditionalCategorical over its parents and
    then itself, or for a number to a distribution, or to a mapping from its label parents' labels to
    one. With numeric parents, those are LinearGaussians. `parents` maps names to lists of names.
    Without `distributions` they are learned, and without `parents` the edges are too.
    """

    def __init__(
        self,
        distributions: Mapping[Hashable, Any] | None = None,
        parents: Mapping[Hashable, Sequence[Hashable]] | None = None,
        *,
        algorithm: str = "greedy",
        max_parents: int | None = None,
        include_edges: Iterable[tuple[Hashable, Hashable]] = (),
        exclude_edges: Iterable[tuple[Hashable, Hashable]] = (),
        penalty: float | None = None,
        pseudocount: float = 0.0,
        min_std: Any = 0.0,
        numerical: Iterable[Hashable] | None = None,
        strengths: Mapping[tuple[Hashable, Hashable], float] | None = None,
    ) -> None:
        self._search = structure.SEARCHES[checks.choice("algorithm", algorithm, structure.SEARCHES)]
        self._max_parents = None if max_parents is None else checks.whole("max_parents", max_parents, 0)
        self._include, self._exclude = list(include_edges), list(exclude_edges)
        self._penalty = None if penalty is None else checks.amount("penalty", penalty, or_zero=True)
        self._pseudocount = checks.amount("pseudocount", pseudocount, or_zero=True)
        self._min_std = checks.positive("min_std", min_std, or_zero=True)
        self._numerical = None if numerical is None else list(numerical)
        self._given_parents = parents
        # Called often while searching for edges; a background fit raises from it to stop.
        self.check: Callable[[], object] = _carry_on
        # Each learned edge's mutual information given the child's other parents.
        self.strengths = dict(strengths or {})
        self.distributions: dict[Hashable, Any] = {}
        self._labels: Labels = []
        self._scopes: list[list[int]] = []
        if distributions is not None:
            if not isinstance(distributions, Mapping) or not distributions:
                raise Error("distributions must map each node's name to its distribution.")
            self.columns, self.width = list(distributions), len(distributions)
            self._build({name: _as_node(node) for name, node in distributions.items()}, parents or {})

    @classmethod
    def from_samples(cls, X: Any, weights: Any = None, **keywords: Any) -> Self:
        """Learn the edges by "greedy", "chow-liu" or "exact" search, and then the distributions."""
        return cls.from_keywords(X, weights, keywords)

    @classmethod
    def from_bif(cls, path: str | os.PathLike[str]) -> Self:
        return cls(*bif.parse(saving.read_text(path)))

    def to_bif(self, path: str | os.PathLike[str]) -> None:
        if self.joint().nodes:
            raise Error("BIF holds only labels, and this network has numeric nodes. Use save instead.")
        saving.write_text(path, bif.write(self.distributions, self.parents))

    def to_factor_graph(self) -> FactorGraph:
        if self.joint().nodes:
            raise Error("A factor graph holds only labels, and this network has numeric nodes.")
        graph = FactorGraph([((*self.parents[name], name), table) for name, table in self.distributions.items()])
        graph.columns = self.names
        return graph

    def arguments(self) -> dict[str, Any]:
        return {"distributions": self.distributions, "parents": self.parents, "strengths": self.strengths}

    # Structure

    def _matrix(self, pairs: Iterable[Any], argument: str) -> Bools:
        places, edges = {name: column for column, name in enumerate(self.names)}, np.zeros((len(self.names),) * 2, bool)
        for pair in pairs:
            if isinstance(pair, str) or len(pair) != 2:
                raise Error(f"{argument} must list (parent, child) pairs, but holds {pair!r}.")
            for name in (name for name in pair if name not in places):
                raise unknown(f"column for {argument}", name, places)
            edges[places[pair[0]], places[pair[1]]] = True
        return edges

    def _edges_of(self, parents: Any) -> Bools:
        if not isinstance(parents, Mapping) or not all(map(types.is_list_like, parents.values())):
            raise Error("parents must map each child's name to a list of names.")
        for name in (name for name in parents if name not in self.names):
            raise unknown("column for parents", name, self.names)
        return self._matrix([(parent, child) for child in parents for parent in parents[child]], "parents")

    def _checked(self, edges: Bools, is_label: Any, argument: str) -> list[int]:
        if len(wrong := np.argwhere(edges & ~is_label[:, None] & is_label)):
            parent, child = (self.names[column] for column in wrong[0])
            raise Error(f"In {argument}, the labels of {child!r} depend on the number {parent!r}. Reverse that edge.")
        if (order := structure.topological_order(edges)) is None:
            raise Error(f"The edges in {argument} form a cycle.")
        return order

    def _build(self, nodes: dict[Hashable, Any], parents: Mapping[Hashable, Sequence[Hashable]]) -> None:
        edges = self._edges_of(parents)
        is_label = np.array([isinstance(node, Table) for node in nodes.values()])
        self._order = self._checked(edges, is_label, "parents")
        self.distributions, self.parents = nodes, {name: list(parents.get(name, ())) for name in nodes}
        places = {name: column for column, name in enumerate(nodes)}
        self._families = [[places[parent] for parent in self.parents[name]] for name in nodes]
        self._scopes = [
            [each for each in (*own, column) if is_label[each]] for column, own in enumerate(self._families)
        ]
        for (name, node), family in zip(nodes.items(), self._families, strict=True):
            n_labels = int(is_label[family].sum()) + isinstance(node, Table)
            if isinstance(node, Table):
                node.allocate([True] * n_labels)
            widths = {part.width for part in node.parts} - {None, int((~is_label[family]).sum()) + 1}
            if len(node.axes) != n_labels or widths or getattr(node, "axis", -1) is None:
                raise Error(f"The distribution of {name!r} does not match its parents, {self.parents[name]}.")
        for part, columns in self.scoped():
            for column, axis in zip(columns, getattr(part, "axes", ()), strict=True):
                if set(axis) != set(own := nodes[self.names[column]].axes[-1]) and axis and own:
                    raise Error(f"{self.names[column]!r} has the labels {own}, but a child's distribution has {axis}.")

    def _find_parents(self, batch: Batch, sizes: list[int]) -> dict[Hashable, list[Hashable]]:
        required, names = self._matrix(self._include, "include_edges"), self.names
        self._checked(required, np.array(sizes) > 0, "include_edges")
        allowed = ~self._matrix(self._exclude, "exclude_edges")
        limit = len(sizes) if self._max_parents is None else self._max_parents
        if (required & ~allowed).any() or required.sum(0).max() > limit:
            raise Error("include_edges conflicts with exclude_edges, or with max_parents.")
        scorer = Scorer(batch.data, batch.weights, sizes, self._penalty, self.check)
        edges = self._search(scorer, structure.Constraints(required, allowed, limit))
        parents = [np.flatnonzero(column).tolist() for column in edges.T]
        self.strengths = {
            (names[parent], names[child]): max(scorer.worth(child, frozenset(own), parent)[1], 0.0)
            for child, own in enumerate(parents)
            for parent in own
        }
        return {name: [names[parent] for parent in own] for name, own in zip(names, parents, strict=True)}

    def edges(self) -> pd.DataFrame:
        """`parent, child, strength`: nats of mutual information given the other parents, if the edge was learned."""
        self.require_fitted()
        pairs = [(parent, child) for child, parents in self.parents.items() for parent in parents]
        records = [(*pair, self.strengths.get(pair, np.nan)) for pair in pairs]
        return pd.DataFrame(records, columns=["parent", "child", "strength"])

    # Labels

    def encode(self, X: Any, unseen: str = "score", partial: bool = False) -> Any:
        if unseen == "learn" and self.width is None and self._numerical is None:
            table = pd.DataFrame(as_table(X, None), copy=False)
            numbers = (name for name, is_label in zip(table, holds_labels(table), strict=True) if not is_label)
            self._numerical = [name for name in numbers if not _holds_codes(table[name])]
        return super().encode(X, unseen, partial)

    def allocate(self, is_label: Sequence[bool]) -> None:
        if self.width is None:
            self.width = len(is_label)
            checks.floors(self._min_std, self.width)
            if self._numerical is not None:
                for name in (name for name in self._numerical if name not in self.names):
                    raise unknown("column for numerical", name, self.names)
                is_label = [name not in self._numerical for name in self.names]
            self._labels = [[] if kind else None for kind in is_label]

    def scoped(self) -> Sequence[tuple[Model, Sequence[int]]]:
        return list(zip(self.distributions.values(), self._scopes, strict=True))

    def column_labels(self) -> Labels:
        if not self.distributions:
            return [None if labels is None else list(labels) for labels in self._labels]
        return [list(node.axes[-1]) if isinstance(node, Table) else None for node in self.distributions.values()]

    def adopt(self, labels: Labels) -> None:
        self._labels = labels
        super().adopt(labels)

    @property
    def is_fitted(self) -> bool:
        return bool(self.distributions) and super().is_fitted

    # Training

    def start_size(self) -> int:
        return _MOST_SEARCHED // (self.width or 1)

    def start(self, batch: Batch, rng: np.random.Generator) -> None:
        if not self.distributions:
            self._make_nodes(batch)
        has_blanks = np.isnan(batch.data).any()
        for table, columns in self.scoped():
            if isinstance(table, Table) and not table.is_fitted:
                # Only EM needs a good start; without blanks, the first update is the last.
                rows, weights, _ = batch if has_blanks else batch.take(slice(0))
                Table.update(table, count_cells(rows, weights, table.shape, columns) + 0.5)
        for node in self.joint().nodes:
            node.start(batch, rng)

    def _make_nodes(self, batch: Batch) -> None:
        labels = dict(zip(self.names, self._labels, strict=True))
        for name in (name for name, known in labels.items() if known == []):
            raise Error(f"Column {name!r} of X is all blank, so it has no labels to learn.")
        parents = self._given_parents
        if parents is None:
            parents = self._find_parents(batch, [len(known or ()) for known in self._labels])
        self._edges_of(parents)
        # The floor of a case must be in proportion to the whole column, not to the case's own rows.
        floors = np.maximum(self._min_std, np.sqrt(moments(batch.data, batch.weights).variance_floor()))
        nodes: dict[Hashable, Any] = {}
        for (name, own), floor in zip(labels.items(), floors, strict=True):
            axes = [known for parent in parents.get(name, ()) if (known := labels[parent]) is not None]
            if own is None:
                nodes[name] = Cases({key: LinearGaussian(min_std=floor) for key in product(*axes)})
            else:
                nodes[name] = ConditionalCategorical(labels=[*axes, own], pseudocount=self._pseudocount)
        self._build(nodes, parents)

    def joint(self) -> Joint:
        if not self.distributions:
            self.require_fitted()
        scoped, tables, nodes = self.scoped(), [], []
        for column in self._order:
            part, scope = scoped[column]
            if isinstance(part, Table):
                tables.append(Factor(tuple(scope), part.probabilities))
            elif isinstance(part, Cases):
                numbers = tuple(parent for parent in self._families[column] if parent not in scope)
                nodes.append(Node(column, tuple(scope), numbers, part))
        return Joint(tables, nodes)

    def has_latents(self, data: Floats) -> bool:
        return self.is_iterative or bool(np.isnan(data[:, list(self.joint().sizes)]).any())

    def tally(self, batch: Batch, scored: bool) -> Tally:
        is_provisional = self.has_latents(batch.data)
        summary, logs = self.joint().summarize(batch, scored)
        return Tally(summary, log_likelihood(logs, batch) if scored else np.nan, batch.weights.sum(), is_provisional)

    def statistics(self, data: Floats, weights: Floats) -> Summary:
        return self.joint().summarize(Batch(data, weights), scored=False)[0]

    def update(self, summary: Summary) -> None:
        joint, nodes = self.joint(), list(self.distributions.values())
        for (scope, _), counts in zip(joint.tables, summary[0], strict=True):
            if not nodes[scope[-1]].frozen:
                Table.update(nodes[scope[-1]], counts)
        for node, statistics in zip(joint.nodes, summary[1], strict=True):
            node.update(statistics)

    # Queries

    @property
    def is_exact(self) -> bool:
        """Whether queries are answered exactly, and not by loopy belief propagation."""
        self.adopt(self.column_labels())
        return self.joint().cost < np.inf

    def log_density(self, data: Floats) -> Floats:
        return self.joint().log_density(data)

    def label_marginals(self, rows: Floats) -> Floats:
        joint = self.joint()
        return joint.marginals(rows, sorted(joint.sizes))

    def conditional(self, rows: Floats, column: int) -> Floats | Peaks:
        joint = self.joint()
        return joint.marginals(rows, [column]) if column in joint.sizes else joint.number(rows, column)

    def most_probable(self, rows: Floats) -> Floats:
        return self.expected(as_floats(self.joint().most_probable_labels(rows)))

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        return self.joint().fill(rows, rng)


def _carry_on() -> None:
    pass


def _as_node(node: Any) -> Model:
    if isinstance(node, Mapping):
        return Cases(node)
    return model if isinstance(model := instance(node), Table | Cases) else Cases({(): model})


def _holds_codes(column: "pd.Series[Any]") -> bool:
    values = pd.Series(column.unique()).dropna().astype(float)
    return 0 < len(values) <= _MOST_CODES and bool((values % 1 == 0).all())
