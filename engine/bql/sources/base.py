"""What every source provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.bql.items import Items
from bayesloom.engine.bql.population import QueryPopulation
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWID

BYTES_A_PAIR = 120

# Arrow arrays by column name, with one value for each key.
Answers = Mapping[str, Any]


class QueryContext(Enum):
    """What a model expression can take for granted. Each value ends the phrase "In a query ..."."""

    CONSTANT = "BY a population"
    ROW = "FROM a population"
    VARIABLE = "FROM VARIABLES"
    VARIABLE_PAIR = "FROM PAIRWISE VARIABLES"
    ROW_PAIR = "FROM PAIRWISE rows"


class QuerySource(ABC):
    """What a query ranges over. Each of its entries is known by a key, such as a rowid."""

    context: QueryContext
    # The name that qualifies its columns.
    alias: str
    # All that a query may mention; of those, `*` leaves out the hidden ones.
    columns: Sequence[str]
    hidden: Sequence[str] = ()
    # The columns that come before those that the query lists.
    leading: Sequence[str] = ()
    # The columns that hold an entry's key.
    key_names: Sequence[str] = ()

    def __init__(self, population: QueryPopulation) -> None:
        self.population = population

    @abstractmethod
    def keys(self, where: Items, limit: int | None) -> Ints:
        """The keys of the first entries that a compiled WHERE clause keeps, in order. The clause may be empty."""

    @abstractmethod
    def relation(self, keys: Ints, answers: Answers, readers: Items) -> Items:
        """The entries in order, each with its answers, and with at least the columns that `readers` mention."""

    def answer_entries(self, keys: Ints, ask: Callable[[Ints], Answers], readers: Items) -> Items:
        """Ask for the entries' answers, and return their `relation`."""
        return self.relation(keys, ask(keys), readers)

    def all_entries(self) -> Items | None:
        """All the entries, if they can be had without listing their keys."""
        return None

    def _fetch_keys(self, relation: Items, where: Items, limit: int | None) -> Ints:
        ending = "" if limit is None else f"LIMIT {limit}"
        query = [f"SELECT {ROWID} FROM", *relation, f"AS {quote(self.alias)}", *where, ending]
        # A subquery in the condition can shuffle the rows, and then the first few are not the first.
        if limit is not None and where:
            query.insert(-1, f"ORDER BY {ROWID}")
        return np.sort(self.population.compiler.fetch(query)[0].to_numpy())


def append_answers(table: pa.Table, places: Ints, answers: Answers) -> pa.Table:
    """Some of a table's rows, with a column for each of the answers."""
    chosen = table if len(places) == len(table) else table.take(places)
    return pa.table([*chosen.columns, *answers.values()], [*chosen.column_names, *answers])


def as_arrow(values: "Floats | pd.Series[Any]") -> Any:
    """Values as an Arrow array, with NULL for NaN."""
    array = pa.array(values, from_pandas=True)
    if pa.types.is_dictionary(array.type):
        return array.cast(array.type.value_type)
    return array.cast(pa.string()) if pa.types.is_null(array.type) else array
