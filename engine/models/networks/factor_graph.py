"""Factor graphs over labels."""

import inspect
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.likelihoods import require_possible
from bayesloom.engine.models.core.summaries import Summary, ratio
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import TrainingBatch, TrainingInputs
from bayesloom.engine.models.data.encoding import ColumnLabels
from bayesloom.engine.models.distributions.tables import (
    UNSEEN_PROBABILITY,
    JointCategorical,
    ProbabilityTable,
    is_matrix,
    lists_rows,
    mapping_from_rows,
    table_from_mapping,
)
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.networks.graphical import GraphicalModel, set_aside_unseen
from bayesloom.engine.models.networks.inference import Factor, FactorQuery
from bayesloom.engine.models.networks.search import MOST_SEARCHED_CELLS, StructureSearch


class FactorGraph(GraphicalModel):
    """A distribution over labels in proportion to a product of tables, also called a Markov network.

    Parameters
    ----------
    factors : list of pairs, or a mapping, optional
        Some variables' names, and a table over them: a distribution over labels, a mapping from tuples of labels,
        a list of rows, or an array, on any scale. `add_factor` adds more.

    Attributes
    ----------
    factors : list of pairs
        Each factor's names, and its `JointCategorical`.
    """

    is_iterative = True
    # How to find the factors at the first fit, and their pseudocount.
    _search: tuple[StructureSearch, float] | None = None

    def __init__(self, factors: Any = ()) -> None:
        self.factors: list[tuple[tuple[Hashable, ...], ProbabilityTable]] = []
        self._labels: ColumnLabels = []
        for pair in factors.items() if isinstance(factors, Mapping) else factors:
            if not isinstance(pair, list | tuple) or len(pair) != 2:
                raise Error("factors must list pairs: some variables' names, and a table over them.")
            self.add_factor(*pair)

    def add_factor(self, names: Any, table: Any) -> Self:
        """Multiply the graph by one more table.

        Parameters
        ----------
        names : hashable, or a list of them
            The table's variables. New names become variables of the graph.
        table : distribution, mapping, list of rows, or array
            As in the constructor, with an axis for each name.

        Returns
        -------
        FactorGraph
            This graph.
        """
        scope = tuple(names) if isinstance(names, tuple | list) else (names,)
        table = _as_table(table, len(scope))
        table._init_columns([True] * len(scope))
        if table.width != len(set(scope)) or table.width != len(scope):
            raise Error(f"In factors, the table over {scope} must have one axis for each of them.")
        self.factors, self.columns = [*self.factors, (scope, table)], list(dict.fromkeys([*self.names, *scope]))
        self.width = len(self.columns)
        return self

    @classmethod
    def from_samples(cls, scopes: Any = None, X: Any = None, weights: Any = None, **keywords: Any) -> Self:
        """Learn a table over each group of columns, by iterative proportional fitting.

        Given X alone, as `from_samples(X)`, it learns the groups too.

        Parameters
        ----------
        scopes : list of lists of names, optional
            The groups.
        X : DataFrame, array or list
            The rows. Every column is taken for labels.
        weights : array of shape (n_rows,), optional
            How many copies each row counts for.
        **keywords
            `pseudocount`, training options, and to learn the groups, the arguments of `BayesianNetwork` for its search.
            The groups are that network's families, so a tree has a factor for each edge.

        Returns
        -------
        FactorGraph
            A new, fitted one.
        """
        pseudocount = checks.positive_number("pseudocount", keywords.pop("pseudocount", 0.0), or_zero=True)
        if scopes is not None and X is not None:
            graph = cls([(scope, JointCategorical(pseudocount=pseudocount)) for scope in scopes])
            return graph._fit_inputs(TrainingInputs(X, weights), keywords)
        graph, names = cls(), inspect.signature(StructureSearch).parameters
        graph._search = StructureSearch(**{name: keywords.pop(name) for name in names if name in keywords}), pseudocount
        return graph._fit_inputs(TrainingInputs(scopes if X is None else X, weights), keywords)

    @property
    def scopes(self) -> list[tuple[Hashable, ...]]:
        """The names that each factor covers."""
        return [names for names, _ in self.factors]

    @property
    def is_fitted(self) -> bool:
        return bool(self.factors) and super().is_fitted

    def _init_columns(self, is_label: Sequence[bool]) -> None:
        if self.width is None:
            self.width, self._labels = len(is_label), [[] for _ in is_label]

    def column_labels(self) -> ColumnLabels:
        return super().column_labels() if self.factors else [list(own or ()) for own in self._labels]

    def set_column_labels(self, labels: ColumnLabels) -> None:
        self._labels = labels
        super().set_column_labels(labels)

    def _scoped_parts(self) -> Sequence[tuple[Model, Sequence[int]]]:
        places = {name: column for column, name in enumerate(self.names)}
        return [(table, [places[name] for name in names]) for names, table in self.factors]

    def _query(self) -> FactorQuery:
        tables = zip(self._scoped_parts(), self.factors, strict=True)
        factors = [Factor(tuple(columns), table.probabilities) for (_, columns), (_, table) in tables]
        sizes = {column: size for scope, table in factors for column, size in zip(scope, table.shape, strict=True)}
        return FactorQuery(sizes, factors)

    @property
    def is_exact(self) -> bool:
        """Whether queries are answered exactly, and not by loopy belief propagation."""
        self.set_column_labels(self.column_labels())
        return self._query().cost < np.inf

    def _blank_row(self) -> Floats:
        return np.full((1, len(self.names)), np.nan)

    def log_density(self, data: Floats) -> Floats:
        query = self._query()
        rows, charges = set_aside_unseen(data, query.sizes)
        log_masses = query.posterior(np.vstack([self._blank_row(), rows])).log_masses
        require_possible(log_masses[:1], "factors")
        return np.asarray(log_masses[1:] - log_masses[0] + charges)

    def _posteriors(self, rows: Floats, columns: Sequence[int]) -> Floats:
        log_masses, marginals = self._query().posterior(rows, [(column,) for column in columns])
        require_possible(log_masses)
        return np.hstack(marginals)

    def _label_marginals(self, rows: Floats) -> Floats:
        return self._posteriors(rows, range(len(self.names)))

    def conditional(self, rows: Floats, column: int) -> Floats:
        return self._posteriors(rows, [column])

    def _most_probable(self, rows: Floats) -> Floats:
        require_possible(self.log_density(rows))
        return self._query().complete(rows, None)

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        return self._query().complete(rows, rng)

    def _initial_sample_size(self) -> int:
        return super()._initial_sample_size() if self.factors else MOST_SEARCHED_CELLS // (self.width or 1)

    def _initialize(self, batch: TrainingBatch, rng: np.random.Generator) -> None:
        if not self.factors:
            self._find_factors(batch)
        for _, table in self.factors:
            if not table.is_fitted:
                ProbabilityTable.update(table, np.ones(table.shape))

    def _find_factors(self, batch: TrainingBatch) -> None:
        """Each node of the best Bayesian network makes a group with its parents, unless another holds them all."""
        (search, pseudocount), labels = (
            self._search or (StructureSearch(), 0.0),
            dict(zip(self.names, self._labels, strict=True)),
        )
        for name in (name for name, own in labels.items() if not own):
            raise Error(f"Column {name!r} of X is all blank, so it has no labels to learn.")
        families = {name: [name] for name in labels}
        for parent, child in search.run(batch, self.names, [len(own or ()) for own in self._labels]):
            families[child].insert(-1, parent)
        for family in families.values():
            if not any(set(family) < set(other) for other in families.values()):
                table = JointCategorical(labels=[labels[name] for name in family], pseudocount=pseudocount)
                self.factors = [*self.factors, (tuple(family), table)]

    def statistics(self, data: Floats, weights: Floats) -> Summary:
        query = self._query()
        return query.posterior(data, [factor.scope for factor in query.fixed], weights).marginals

    def update(self, summary: Summary) -> None:
        # A sweep of iterative proportional fitting: each table in turn is scaled to match the data's marginal.
        for position, ((_, table), counts) in enumerate(zip(self.factors, summary, strict=True)):
            if not table.frozen:
                query = self._query()
                own = query.posterior(self._blank_row(), [factor.scope for factor in query.fixed]).marginals[position]
                wanted = counts + table.pseudocount + UNSEEN_PROBABILITY * counts.sum()
                scaled = table.probabilities * ratio(wanted, own).reshape(table.shape)
                table.probabilities = scaled / scaled.sum()


def _as_table(table: Any, n_axes: int) -> ProbabilityTable:
    """Read a factor in any of its forms. A conditional table is rescaled like any other: a factor has no direction."""
    if isinstance(table, JointCategorical):
        return table
    labels = None
    if isinstance(table, ProbabilityTable):
        if not table._is_conditional:
            raise Error("A Categorical of several columns is no factor. Give one for each column.")
        table, labels = table.probabilities, table.axes
    elif isinstance(table, Mapping):
        table, labels = table_from_mapping(table)
    elif lists_rows(table) and (n_axes != 2 or not is_matrix(table)):
        table, labels = table_from_mapping(mapping_from_rows(table))
    masses = checks.positive_array("factors", table, or_zero=True)
    return JointCategorical(ratio(masses, masses.sum()), labels)
