"""Bayesian networks over labels and numbers."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.models.core import saving
from bayesloom.engine.models.core.conditionals import ConditionalPeaks
from bayesloom.engine.models.core.likelihoods import log_likelihood
from bayesloom.engine.models.core.moments import moments
from bayesloom.engine.models.core.summaries import Summary, TrainingTally
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import TrainingBatch, as_floats
from bayesloom.engine.models.data.encoding import ColumnLabels, holds_labels
from bayesloom.engine.models.data.reading import RawTable
from bayesloom.engine.models.distributions.independent import as_model
from bayesloom.engine.models.distributions.linear_gaussian import LinearGaussian
from bayesloom.engine.models.distributions.tables import ConditionalCategorical, ProbabilityTable, count_cells
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.networks import bif
from bayesloom.engine.models.networks.factor_graph import FactorGraph
from bayesloom.engine.models.networks.graphical import GraphicalModel
from bayesloom.engine.models.networks.inference import Factor
from bayesloom.engine.models.networks.joint import NetworkJoint
from bayesloom.engine.models.networks.numeric import Cases, NumericNode
from bayesloom.engine.models.networks.search import (
    MOST_SEARCHED_CELLS,
    Edge,
    StructureSearch,
    checked_order,
    edge_matrix,
)
from bayesloom.engine.variables.values import codes_and_values, holds_numbers, is_duration

# Whole numbers with no more distinct values than this are labels, unless `numerical` says otherwise.
_MOST_CODES = 10


class GraphLayout(NamedTuple):
    """What follows from the edges, by column."""

    # Parents before children.
    order: list[int]
    parents: list[list[int]]
    # The columns of the label axes of each node's distribution.
    scopes: list[list[int]]


class BayesianNetwork(GraphicalModel):
    """A distribution for each node given its parents. It can also be built with `add_node` and `add_edge`.

    Labels depend on labels only. A number is normal about a linear function of its numeric parents, with a function
    for each combination of its label parents.

    Parameters
    ----------
    distributions : mapping, optional
        For each name: a `Categorical`; a `ConditionalCategorical` over its parents and then itself; or for a number, a
        distribution, or a mapping from its label parents' labels to one. With numeric parents, each of those is a
        `LinearGaussian`. By default they are learned.
    parents : mapping, or a list for each column, optional
        Each node's parents. Without them or `distributions`, the edges are learned, as the next arguments say.
    algorithm : {"greedy", "chow-liu", "exact"}, default "greedy"
        Search by hill climbing, for the best tree, or for the best network of up to 20 columns.
    max_parents : int, optional
        The most parents that a node may have.
    include_edges, exclude_edges : list of (parent, child), optional
        Edges that must be there, and edges that must not.
    constraint_graph : list of (parents, children), or a NetworkX graph, optional
        Pairs of groups of columns. An edge must lead from the first group of some pair to its second.
    root : hashable, optional
        The column at the top of Chow and Liu's tree.
    penalty : float, optional
        The nats that a parameter costs; by default as in BIC.
    pseudocount : float, default 0
        Added to each cell of a learned table.
    min_std : float or array of shape (width,), default 0
        A floor for the standard deviation of each learned numeric node.
    numerical : list, optional
        The columns that hold numbers; by default, all numeric ones but whole numbers with at most 10 values.
    strengths : mapping, optional
        What `edges` reports for each (parent, child).

    Attributes
    ----------
    distributions, parents : dict
        Each node's distribution, and the list of its parents, by its name.
    """

    def __init__(
        self,
        distributions: Mapping[Hashable, Any] | None = None,
        parents: Any = None,
        *,
        algorithm: str = "greedy",
        max_parents: int | None = None,
        include_edges: Iterable[Edge] = (),
        exclude_edges: Iterable[Edge] = (),
        constraint_graph: Any = None,
        root: Hashable | None = None,
        penalty: float | None = None,
        pseudocount: float = 0.0,
        min_std: Any = 0.0,
        numerical: Iterable[Hashable] | None = None,
        strengths: Mapping[Edge, float] | None = None,
    ) -> None:
        self._search = StructureSearch(
            algorithm, max_parents, include_edges, exclude_edges, constraint_graph, root, penalty
        )
        self._pseudocount = checks.positive_number("pseudocount", pseudocount, or_zero=True)
        self._min_std = checks.positive_array("min_std", min_std, or_zero=True)
        self._numerical = None if numerical is None else list(numerical)
        # Called often while searching for edges; a background fit raises from it to stop.
        self._check_for_stop: Callable[[], object] = _never_stop
        # Each learned edge's mutual information given the child's other parents.
        self.strengths = dict(strengths or {})
        # The nodes that were given, with None for any to be learned. Once none is, they are `distributions`.
        self._nodes: dict[Hashable, Any] = {}
        self.distributions: dict[Hashable, Any] = {}
        self.parents: Any = parents
        self._labels: ColumnLabels = []
        if distributions is not None:
            if not isinstance(distributions, Mapping) or not distributions:
                raise Error("distributions must map each node's name to its distribution.")
            self.columns = list(distributions)
            self.parents = self._by_child({} if parents is None else parents)
            self._set_nodes({name: _as_node(node) for name, node in distributions.items()})
            self._scoped_parts()  # Refuses tables that do not match the edges now.

    @classmethod
    def from_samples(cls, X: Any, weights: Any = None, **keywords: Any) -> Self:
        """Make a network, search for its edges unless `parents` gives them, and learn its distributions.

        Parameters
        ----------
        X : DataFrame, array, list, or an iterable of batches
            The rows.
        weights : array of shape (n_rows,), optional
            How many copies each row counts for.
        **keywords
            The constructor's arguments, and training options.

        Returns
        -------
        BayesianNetwork
            A new, fitted one.
        """
        return cls._fit_from_keywords(X, weights, keywords)

    @classmethod
    def from_bif(cls, path: str | os.PathLike[str]) -> Self:
        """Read a network of labels from a file in the Bayesian Interchange Format.

        Parameters
        ----------
        path : str or path
            The file, which is compressed if its name ends in ".gz".

        Returns
        -------
        BayesianNetwork
            A new one, whose names and labels are text.
        """
        return cls(*bif.parse(saving.read_text(path)))

    def to_bif(self, path: str | os.PathLike[str]) -> None:
        """Write a network of labels to a file in the Bayesian Interchange Format.

        Parameters
        ----------
        path : str or path
            The file, which is compressed if its name ends in ".gz". One that exists is replaced.
        """
        if self._make_joint().nodes:
            raise Error("BIF holds only labels, and this network has numeric nodes. Use save instead.")
        saving.write_text(path, bif.write(self.distributions, self.parents))

    def to_factor_graph(self) -> FactorGraph:
        """Convert a network of labels to a factor graph of the same distribution.

        Returns
        -------
        FactorGraph
            With a factor over each node and its parents.
        """
        if self._make_joint().nodes:
            raise Error("A factor graph holds only labels, and this network has numeric nodes.")
        graph = FactorGraph([((*self.parents[name], name), table) for name, table in self.distributions.items()])
        graph.columns = self.names
        return graph

    def _constructor_arguments(self) -> dict[str, Any]:
        self._scoped_parts()  # A network that is half built would not load.
        return {"distributions": self.distributions, "parents": self.parents, "strengths": self.strengths}

    # Structure

    def add_node(self, name: Hashable, distribution: Any = None) -> Self:
        """Add a node, with no edges yet.

        Parameters
        ----------
        name : hashable
            The node's column.
        distribution : Model, class or mapping, optional
            As in the constructor. Without one, `fit` learns it.

        Returns
        -------
        BayesianNetwork
            This network.
        """
        if isinstance(name, Model | type):
            raise Error("add_node takes the node's name, and then its distribution.")
        if name in self._nodes:
            raise Error(f"There is already a node named {name!r}.")
        nodes = self._nodes | {name: _as_node(distribution)}
        self.columns, self.parents = list(nodes), {each: [] for each in nodes} | dict(self.parents or {})
        self._set_nodes(nodes)
        return self

    def add_edge(self, parent: Hashable, child: Hashable) -> Self:
        """Add a parent. A table's axes follow the order in which its node's parents were added.

        Parameters
        ----------
        parent, child : hashable
            The names of two nodes.

        Returns
        -------
        BayesianNetwork
            This network.
        """
        for name in (name for name in (parent, child) if name not in self._nodes):
            raise unknown("node", name, self._nodes)
        if parent in self.parents[child]:
            raise Error(f"There is already an edge from {parent!r} to {child!r}.")
        self.parents = self.parents | {child: [*self.parents[child], parent]}
        self._set_nodes(self._nodes)
        return self

    def _set_nodes(self, nodes: dict[Hashable, Any]) -> None:
        is_whole = all(node is not None for node in nodes.values())
        self._nodes, self.distributions, self.width = nodes, nodes if is_whole else {}, len(nodes) if is_whole else None
        vars(self).pop("_layout", None)

    def _by_child(self, parents: Any) -> dict[Hashable, list[Hashable]]:
        """Read `parents` as a mapping. A list has an entry for each column, and may give a parent by its position."""
        names = self.names
        if isinstance(parents, list | tuple) and len(parents) == len(names) and all(map(types.is_list_like, parents)):
            known = dict(enumerate(names)) | {name: name for name in names}
            parents = {name: [known.get(each, each) for each in own] for name, own in zip(names, parents, strict=True)}
        if not isinstance(parents, Mapping) or not all(map(types.is_list_like, parents.values())):
            raise Error("parents must map each child's name to a list of names, or hold a list for each column.")
        for name in (name for child, own in parents.items() for name in (child, *own) if name not in names):
            raise unknown("column for parents", name, names)
        return {name: list(parents.get(name, ())) for name in names}

    @cached_property
    def _layout(self) -> GraphLayout:
        """What follows from the edges. Making it checks the nodes against them, so it waits until it is needed."""
        names, nodes = self.names, self.distributions
        is_label = [isinstance(node, ProbabilityTable) for node in nodes.values()]
        edges = edge_matrix([(parent, child) for child in names for parent in self.parents[child]], names, "parents")
        order = checked_order(edges, names, np.array(is_label), "parents")
        places = {name: column for column, name in enumerate(names)}
        parents = [[places[parent] for parent in self.parents[name]] for name in names]
        scopes = [[each for each in (*own, column) if is_label[each]] for column, own in enumerate(parents)]
        for (name, node), family, scope in zip(nodes.items(), parents, scopes, strict=True):
            if isinstance(node, ProbabilityTable):
                node._init_columns([True] * len(scope))
            widths = {part.width for part in node.parts} - {None, sum(not is_label[each] for each in family) + 1}
            if (
                len(node.axes) != len(scope)
                or widths
                or (isinstance(node, ProbabilityTable) and not node._is_conditional)
            ):
                raise Error(f"The distribution of {name!r} does not match its parents, {self.parents[name]}.")
        for node, scope in zip(nodes.values(), scopes, strict=True):
            for column, axis in zip(scope, node.axes, strict=True):
                if set(axis) != set(own := nodes[names[column]].axes[-1]) and axis and own:
                    raise Error(f"{names[column]!r} has the labels {own}, but a child's distribution has {axis}.")
        return GraphLayout(order, parents, scopes)

    def edges(self) -> pd.DataFrame:
        """List the edges, as `network_chart` takes them.

        Returns
        -------
        pandas.DataFrame
            Each `parent` and `child`, and the edge's `strength`: their mutual information given the child's other
            parents, in nats. It is NaN unless the edge was learned, or is in `strengths`.
        """
        self.require_fitted()
        pairs = [(parent, child) for child, parents in self.parents.items() for parent in parents]
        records = [(*pair, self.strengths.get(pair, np.nan)) for pair in pairs]
        return pd.DataFrame(records, columns=["parent", "child", "strength"])

    # Labels

    def _check_table(self, table: RawTable, is_training: bool) -> None:
        """Decide from the first table which columns of whole numbers are codes for labels."""
        if is_training and self.width is None and self._numerical is None:
            is_array = isinstance(table, np.ndarray)
            names = (self.columns or range(table.shape[1])) if is_array else table.columns.tolist()
            self._numerical = [
                name
                for position, (name, is_label) in enumerate(zip(names, holds_labels(table), strict=False))
                if not is_label
                and name in (self.columns or names)
                and not _holds_codes(table[:, position] if is_array else table[name])
            ]

    def _init_columns(self, is_label: Sequence[bool]) -> None:
        if self.width is not None:
            return
        self.width = len(is_label)
        checks.require_min_std_shape(self._min_std, self.width)
        if self._numerical is not None:
            for name in (name for name in self._numerical if name not in self.names):
                raise unknown("column for numerical", name, self.names)
            is_label = [name not in self._numerical for name in self.names]
        self._labels = [[] if kind else None for kind in is_label]
        for column, node in enumerate(self._nodes.values()):
            if node is not None:
                self._labels[column] = list((node.axes or [[]])[-1]) if isinstance(node, ProbabilityTable) else None

    def _scoped_parts(self) -> Sequence[tuple[Model, Sequence[int]]]:
        return list(zip(self.distributions.values(), self._layout.scopes, strict=True)) if self.distributions else []

    @property
    def parts(self) -> Sequence[Model]:
        return list(self.distributions.values())

    def column_labels(self) -> ColumnLabels:
        if not self.distributions:
            return [None if labels is None else list(labels) for labels in self._labels]
        return [list(node.axes[-1]) if isinstance(node, ProbabilityTable) else None for node, _ in self._scoped_parts()]

    def set_column_labels(self, labels: ColumnLabels) -> None:
        self._labels = labels
        super().set_column_labels(labels)

    @property
    def is_fitted(self) -> bool:
        return bool(self.distributions) and super().is_fitted

    # Training

    def _initial_sample_size(self) -> int:
        return MOST_SEARCHED_CELLS // (self.width or 1)

    def _initialize(self, batch: TrainingBatch, rng: np.random.Generator) -> None:
        if not self.distributions:
            self._make_nodes(batch)
        has_blanks = np.isnan(batch.data).any()
        for table, columns in self._scoped_parts():
            if isinstance(table, ProbabilityTable) and not table.is_fitted:
                # Only EM needs a good start; without blanks, the first update is the last.
                if has_blanks or 0 in table.shape:
                    ProbabilityTable.update(table, count_cells(batch.data, batch.weights, table.shape, columns) + 0.5)
                else:
                    table.probabilities = np.full(table.shape, 1 / table.shape[-1])
        for node in self._make_joint().nodes:
            node.initialize(batch, rng)

    def _make_nodes(self, batch: TrainingBatch) -> None:
        labels = dict(zip(self.names, self._labels, strict=True))
        for name in (name for name, known in labels.items() if known == []):
            raise Error(f"Column {name!r} of X is all blank, so it has no labels to learn.")
        if self.parents is None:
            self.strengths = self._search.run(
                batch, self.names, [len(own or ()) for own in self._labels], self._check_for_stop
            )
            self.parents = {name: [] for name in labels}
            for parent, child in self.strengths:
                self.parents[child].append(parent)
        self.parents = parents = self._by_child(self.parents)
        # The floor of a case must be in proportion to the whole column, not to the case's own rows.
        variances = moments(batch.data, batch.weights).variance_floor() if None in self._labels else [0] * len(labels)
        floors = np.maximum(self._min_std, np.sqrt(variances))
        nodes: dict[Hashable, Any] = {}
        for (name, own), floor in zip(labels.items(), floors, strict=True):
            axes = [known for parent in parents[name] if (known := labels[parent]) is not None]
            if self._nodes.get(name) is not None:
                nodes[name] = self._nodes[name]
            elif own is None:
                nodes[name] = Cases({key: LinearGaussian(min_std=floor) for key in product(*axes)})
            else:
                nodes[name] = ConditionalCategorical(labels=[*axes, own], pseudocount=self._pseudocount)
        self._set_nodes(nodes)
        self.set_column_labels(self._labels)

    def _make_joint(self) -> NetworkJoint:
        if not self.distributions:
            self.require_fitted()
        scoped, tables, nodes = self._scoped_parts(), [], []
        for column in self._layout.order:
            part, scope = scoped[column]
            if isinstance(part, ProbabilityTable):
                tables.append(Factor(tuple(scope), part.probabilities))
            elif isinstance(part, Cases):
                numbers = tuple(parent for parent in self._layout.parents[column] if parent not in scope)
                nodes.append(NumericNode(column, tuple(scope), numbers, part))
        return NetworkJoint(tables, nodes)

    def _has_latents(self, data: Floats) -> bool:
        return self.is_iterative or bool(np.isnan(data[:, list(self._make_joint().sizes)]).any())

    def _tally(self, batch: TrainingBatch, scored: bool) -> TrainingTally:
        is_provisional = self._has_latents(batch.data)
        summary, logs = self._make_joint().summarize(batch, scored)
        return TrainingTally(
            summary, log_likelihood(logs, batch) if scored else np.nan, batch.weights.sum(), is_provisional
        )

    def statistics(self, data: Floats, weights: Floats) -> Summary:
        return self._make_joint().summarize(TrainingBatch(data, weights), scored=False)[0]

    def update(self, summary: Summary) -> None:
        joint, nodes = self._make_joint(), list(self.distributions.values())
        for (scope, _), counts in zip(joint.tables, summary[0], strict=True):
            if not nodes[scope[-1]].frozen:
                ProbabilityTable.update(nodes[scope[-1]], counts)
        for node, statistics in zip(joint.nodes, summary[1], strict=True):
            node.update(statistics)

    # Queries

    @property
    def is_exact(self) -> bool:
        """Whether queries are answered exactly, and not by loopy belief propagation."""
        self.set_column_labels(self.column_labels())
        return self._make_joint().cost < np.inf

    def log_density(self, data: Floats) -> Floats:
        return self._make_joint().log_density(data)

    def _label_marginals(self, rows: Floats) -> Floats:
        joint = self._make_joint()
        return joint.marginals(rows, sorted(joint.sizes))

    def conditional(self, rows: Floats, column: int) -> Floats | ConditionalPeaks:
        joint = self._make_joint()
        return joint.marginals(rows, [column]) if column in joint.sizes else joint.number_conditional(rows, column)

    def _most_probable(self, rows: Floats) -> Floats:
        return self._fill_expected(as_floats(self._make_joint().most_probable_labels(rows)))

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        return self._make_joint().fill(rows, rng)


def _never_stop() -> None:
    pass


def _as_node(node: Any) -> Model | None:
    if node is None:
        return None
    if isinstance(node, Mapping):
        return Cases(node)
    return model if isinstance(model := as_model(node), ProbabilityTable | Cases) else Cases({(): model})


def _holds_codes(column: Any) -> bool:
    if is_duration(column.dtype) or not (column.dtype.kind in "fiu" or holds_numbers(pd.Series(column))):
        return False
    values = np.asarray(codes_and_values(column, "")[1], np.float64)
    return 0 < len(values) <= _MOST_CODES and bool((values % 1 == 0).all())
