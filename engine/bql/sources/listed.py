"""Short lists, as what a query ranges over: variables, their pairs, one row of constants, or a report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from bayesloom.engine.arrays import Ints
from bayesloom.engine.bql.sources.base import BYTES_A_PAIR, Answers, Context, Source, beside
from bayesloom.engine.bql.subject import Subject
from bayesloom.engine.bql.syntax import Data, Items
from bayesloom.engine.limits import require_memory
from bayesloom.engine.store.tables import ROWID


class Listed(Source):
    """Entries that are few enough to be written out. A key is a place in the list."""

    def __init__(
        self, subject: Subject, context: Context, fields: Mapping[str, Any], operands: Sequence[Ints] = ()
    ) -> None:
        """`operands` gives each entry's variable, or its two variables."""
        super().__init__(subject)
        self.context, self.alias, self.operands = context, subject.population.name, operands
        self.columns, self.hidden = [*fields, ROWID], [ROWID]
        self._places = np.arange(len(next(iter(fields.values()), [0])))
        self._table = pa.table({**fields, ROWID: self._places})

    def keys(self, where: Items, limit: int | None) -> Ints:
        return self._fetch_keys(self.whole(), where, limit) if where else self._places[:limit]

    def relation(self, keys: Ints, answers: Answers, readers: Items) -> Items:
        return self._relation(beside(self._table, keys, answers))

    def whole(self) -> Items:
        return self._relation(self._table)

    def _relation(self, table: pa.Table) -> Items:
        """Variables' names ignore case here too."""
        names = [f"{name} COLLATE NOCASE AS {name}" for name in ("name", "name0", "name1") if name in self.columns]
        return [f"(SELECT * REPLACE ({', '.join(names)}) FROM", Data(table), ")"] if names else [Data(table)]


def constants(subject: Subject) -> Listed:
    """One row with no columns."""
    return Listed(subject, Context.CONSTANT, {})


def variables(subject: Subject) -> Listed:
    numbers = {name: number for number, name in enumerate(subject.columns)}
    fields = {
        "name": [variable.name for variable in subject.variables],
        "stattype": [variable.stattype for variable in subject.variables],
        "colno": [numbers[variable.name] for variable in subject.variables],
    }
    source = Listed(subject, Context.VARIABLE, fields, [np.arange(len(subject.variables))])
    source.hidden = ["stattype", "colno", ROWID]
    return source


def variable_pairs(subject: Subject, chosen: Sequence[int]) -> Listed:
    advice = "Choose some with FOR a, b, ..."
    require_memory(len(chosen) ** 2 * BYTES_A_PAIR, f"Every pair of {len(chosen):,} variables", advice, subject.offset)
    names = pa.array([variable.name for variable in subject.variables])
    left, right = np.repeat(chosen, len(chosen)), np.tile(chosen, len(chosen))
    fields = {
        "population_id": np.full(len(left), subject.population.id),
        "name0": names.take(left),
        "name1": names.take(right),
    }
    source = Listed(subject, Context.VARIABLE_PAIR, fields, [left, right])
    source.leading = list(fields)
    return source
