"""Short lists, as what a query ranges over: variables, their pairs, one row of constants, or a report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from bayesloom.engine.arrays import Ints
from bayesloom.engine.bql.items import Items, TableItem
from bayesloom.engine.bql.population import QueryPopulation
from bayesloom.engine.bql.sources.base import BYTES_A_PAIR, Answers, QueryContext, QuerySource, append_answers
from bayesloom.engine.limits import require_memory
from bayesloom.engine.store.tables import ROWID


class ListSource(QuerySource):
    """Entries that are few enough to be written out. A key is a place in the list."""

    def __init__(
        self,
        population: QueryPopulation,
        context: QueryContext,
        fields: Mapping[str, Any],
        operands: Sequence[Ints] = (),
    ) -> None:
        """`operands` gives each entry's variable, or its two variables."""
        super().__init__(population)
        self.context, self.alias, self.operands = context, population.name, operands
        self.columns, self.hidden = [*fields, ROWID], [ROWID]
        self._places = np.arange(len(next(iter(fields.values()), [0])))
        self._table = pa.table({**fields, ROWID: self._places})

    def keys(self, where: Items, limit: int | None) -> Ints:
        return self._fetch_keys(self.all_entries(), where, limit) if where else self._places[:limit]

    def relation(self, keys: Ints, answers: Answers, readers: Items) -> Items:
        return self._relation(append_answers(self._table, keys, answers))

    def all_entries(self) -> Items:
        return self._relation(self._table)

    def _relation(self, table: pa.Table) -> Items:
        """Variables' names ignore case here too."""
        names = [f"{name} COLLATE NOCASE AS {name}" for name in ("name", "name0", "name1") if name in self.columns]
        return [f"(SELECT * REPLACE ({', '.join(names)}) FROM", TableItem(table), ")"] if names else [TableItem(table)]


def constant_row(population: QueryPopulation) -> ListSource:
    """One row with no columns."""
    return ListSource(population, QueryContext.CONSTANT, {})


def variable_list(population: QueryPopulation) -> ListSource:
    """What FROM VARIABLES ranges over."""
    numbers = {name: number for number, name in enumerate(population.columns)}
    fields = {
        "name": [variable.name for variable in population.variables],
        "stattype": [variable.stattype for variable in population.variables],
        "colno": [numbers[variable.name] for variable in population.variables],
    }
    source = ListSource(population, QueryContext.VARIABLE, fields, [np.arange(len(population.variables))])
    source.hidden = ["stattype", "colno", ROWID]
    return source


def variable_pairs(population: QueryPopulation, chosen: Sequence[int]) -> ListSource:
    """What FROM PAIRWISE VARIABLES ranges over: every ordered pair of the chosen variables."""
    advice = "Choose some with FOR a, b, ..."
    require_memory(
        len(chosen) ** 2 * BYTES_A_PAIR, f"Every pair of {len(chosen):,} variables", advice, population.offset
    )
    names = pa.array([variable.name for variable in population.variables])
    left, right = np.repeat(chosen, len(chosen)), np.tile(chosen, len(chosen))
    fields = {
        "population_id": np.full(len(left), population.record.id),
        "name0": names.take(left),
        "name1": names.take(right),
    }
    source = ListSource(population, QueryContext.VARIABLE_PAIR, fields, [left, right])
    source.leading = list(fields)
    return source
