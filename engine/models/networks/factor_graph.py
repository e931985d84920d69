"""Factor graphs over labels."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.encoded import require_possible
from bayesloom.engine.models.core.summaries import Summary, ratio
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Batch
from bayesloom.engine.models.distributions.tables import UNSEEN, JointCategorical, Table, table_from_mapping
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.networks.graphical import Graphical, set_aside_unseen
from bayesloom.engine.models.networks.inference import Factor, Query


class FactorGraph(Graphical):
    """A distribution in proportion to a product of tables.

    `factors` lists pairs of some variables' names and a table over them, or maps the one to the other.
    A table is a distribution over labels, a mapping from tuples of labels, or an array, on any scale.
    """

    is_iterative = True

    def __init__(self, factors: Any) -> None:
        pairs = list(factors.items() if isinstance(factors, Mapping) else factors)
        if not pairs:
            raise Error("factors must hold at least one table.")
        self.factors = [(tuple(n) if isinstance(n, tuple | list) else (n,), _as_table(table)) for n, table in pairs]
        for names, table in self.factors:
            table.allocate([True] * len(names))
            if table.width != len(set(names)) or table.width != len(names):
                raise Error(f"In factors, the table over {names} must have one axis for each of them.")
        self.columns = list(dict.fromkeys(name for names, _ in self.factors for name in names))
        self.width = len(self.columns)

    @classmethod
    def from_samples(cls, scopes: Sequence[Sequence[Hashable]], X: Any, weights: Any = None, **options: Any) -> Self:
        """Learn a table over each group of columns."""
        return cls([(scope, JointCategorical()) for scope in scopes]).fit_to(X, weights, None, options)

    def scoped(self) -> Sequence[tuple[Model, Sequence[int]]]:
        places = {name: column for column, name in enumerate(self.names)}
        return [(table, [places[name] for name in names]) for names, table in self.factors]

    def _query(self) -> Query:
        tables = zip(self.scoped(), self.factors, strict=True)
        factors = [Factor(tuple(columns), table.probabilities) for (_, columns), (_, table) in tables]
        sizes = {column: size for scope, table in factors for column, size in zip(scope, table.shape, strict=True)}
        return Query(sizes, factors)

    @property
    def is_exact(self) -> bool:
        """Whether queries are answered exactly, and not by loopy belief propagation."""
        self.adopt(self.column_labels())
        return self._query().cost < np.inf

    def _nothing(self) -> Floats:
        return np.full((1, len(self.names)), np.nan)

    def log_density(self, data: Floats) -> Floats:
        query = self._query()
        rows, charges = set_aside_unseen(data, query.sizes)
        log_masses = query.posterior(np.vstack([self._nothing(), rows])).log_masses
        require_possible(log_masses[:1], "factors")
        return np.asarray(log_masses[1:] - log_masses[0] + charges)

    def _posteriors(self, rows: Floats, columns: Sequence[int]) -> Floats:
        log_masses, marginals = self._query().posterior(rows, [(column,) for column in columns])
        require_possible(log_masses)
        return np.hstack(marginals)

    def label_marginals(self, rows: Floats) -> Floats:
        return self._posteriors(rows, range(len(self.names)))

    def conditional(self, rows: Floats, column: int) -> Floats:
        return self._posteriors(rows, [column])

    def most_probable(self, rows: Floats) -> Floats:
        require_possible(self.log_density(rows))
        return self._query().complete(rows, None)

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        return self._query().complete(rows, rng)

    def start(self, batch: Batch, rng: np.random.Generator) -> None:
        for _, table in self.factors:
            if not table.is_fitted:
                Table.update(table, np.ones(table.shape))

    def statistics(self, data: Floats, weights: Floats) -> Summary:
        query = self._query()
        return query.posterior(data, [factor.scope for factor in query.fixed], weights).marginals

    def update(self, summary: Summary) -> None:
        """A sweep of iterative proportional fitting: each table in turn is scaled to match the data's marginal."""
        for position, ((_, table), counts) in enumerate(zip(self.factors, summary, strict=True)):
            if not table.frozen:
                query = self._query()
                own = query.posterior(self._nothing(), [factor.scope for factor in query.fixed]).marginals[position]
                wanted = counts + table.pseudocount + UNSEEN * counts.sum()
                scaled = table.probabilities * ratio(wanted, own).reshape(table.shape)
                table.probabilities = scaled / scaled.sum()


def _as_table(table: Any) -> Table:
    """Conditional tables are rescaled like any other, since a factor has no direction."""
    if isinstance(table, JointCategorical):
        return table
    labels = None
    if isinstance(table, Table):
        table, labels = table.probabilities, table.axes
    elif isinstance(table, Mapping):
        table, labels = table_from_mapping(table)
    masses = checks.positive("factors", table, or_zero=True)
    return JointCategorical(ratio(masses, masses.sum()), labels)
