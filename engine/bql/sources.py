"""What a query ranges over: rows, pairs of rows, or a short list of things such as variables.

A source finds the keys of the entries that a condition keeps, before any model is asked about them.
Later it lays the models' answers beside those entries, as a relation for the rest of the query.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.bql.rowids import free_spellings
from bayesloom.engine.bql.subject import Subject
from bayesloom.engine.bql.syntax import Data, Item, Items, names_in, spellings, tokens_of
from bayesloom.engine.errors import Error
from bayesloom.engine.inference.conditions import Cells, encode
from bayesloom.engine.limits import require_memory
from bayesloom.engine.store.database import quote
from bayesloom.engine.store.frames import as_series
from bayesloom.engine.store.tables import ROWID
from bayesloom.engine.variables.variable import Variable

MAX_PAIRS = 100_000_000
_BYTES_A_PAIR = 120

# Arrow arrays by column name, with one value for each key.
Answers = Mapping[str, Any]


class Context(Enum):
    """What a model expression can take for granted. Each value ends the phrase "In a query ..."."""

    CONSTANT = "BY a population"
    ROW = "FROM a population"
    VARIABLE = "FROM VARIABLES"
    VARIABLE_PAIR = "FROM PAIRWISE VARIABLES"
    ROW_PAIR = "FROM PAIRWISE rows"


class Source(ABC):
    context: Context
    # The name that qualifies its columns.
    alias: str
    # All that a query may mention; of those, `*` leaves out the hidden ones.
    columns: Sequence[str]
    hidden: Sequence[str] = ()
    # The columns that come before those that the query lists.
    leading: Sequence[str] = ()

    def __init__(self, subject: Subject) -> None:
        self.subject = subject

    @abstractmethod
    def keys(self, where: Items, limit: int | None) -> Ints:
        """Of the first entries that a compiled WHERE clause keeps, in order. The clause may be empty."""

    @abstractmethod
    def relation(self, keys: Ints, answers: Answers, readers: Items) -> Items:
        """The entries in order, each with its answers, and with at least the columns that `readers` mention."""

    def whole(self) -> Items | None:
        """All the entries, if they can be had without listing their keys."""
        return None

    def _fetch_keys(self, relation: Items, where: Items, limit: int | None) -> Ints:
        ending = "" if limit is None else f"LIMIT {limit}"
        query = [f"SELECT {ROWID} FROM", *relation, f"AS {quote(self.alias)}", *where, ending]
        # A subquery in the condition can shuffle the rows, and then the first few are not the first.
        if limit is not None and where:
            query.insert(-1, f"ORDER BY {ROWID}")
        return np.sort(self.subject.compiler.fetch(query)[0].to_numpy())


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
        return self._relation(_beside(self._table, keys, answers))

    def whole(self) -> Items:
        return self._relation(self._table)

    def _relation(self, table: pa.Table) -> Items:
        """Variables' names ignore case here too."""
        names = [f"{name} COLLATE NOCASE AS {name}" for name in ("name", "name0", "name1") if name in self.columns]
        return [f"(SELECT * REPLACE ({', '.join(names)}) FROM", Data(table), ")"] if names else [Data(table)]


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
    require_memory(len(chosen) ** 2 * _BYTES_A_PAIR, f"Every pair of {len(chosen):,} variables", advice, subject.offset)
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


class Rows(Source):
    """The rows of the population's table. A key is a rowid."""

    context = Context.ROW

    def __init__(self, subject: Subject, alias: str | None = None) -> None:
        super().__init__(subject)
        self.alias = alias or subject.population.table
        self._name_columns(list(subject.columns))
        subject.compiler.statement.tables_read.append(subject.population.table)

    def _name_columns(self, names: Sequence[str]) -> None:
        self._names, self._spellings = {name.lower(): name for name in names}, free_spellings(names)
        self.hidden = [ROWID, *self._spellings]
        self.columns = [*names, *self.hidden]

    def _spelt(self, *relation: Item) -> Items:
        return [f"(SELECT *{''.join(f', {ROWID} AS {name}' for name in self._spellings)} FROM", *relation, ")"]

    @property
    def rowids(self) -> Ints:
        return self.subject.dataset.rowids

    def _column(self, variable: int) -> Floats:
        return self.subject.dataset.column(variable)

    def _places(self, keys: Ints) -> Ints:
        places = np.searchsorted(self.rowids, keys)
        if len(keys) and (places[-1] == len(self.rowids) or (self.rowids[places] != keys).any()):
            raise Error(f"Table {self.alias!r} changed while this query ran. Run it again.")
        return places

    def cells(self, keys: Ints, variables: Sequence[int]) -> Cells:
        places = slice(None) if len(keys) == len(self.rowids) else self._places(keys)
        return {j: self._column(j)[places] for j in variables}

    def keys(self, where: Items, limit: int | None) -> Ints:
        if not where:
            return self.rowids[:limit]
        return self._fetch_keys(self._spelt(*self._stored(self._read_by(where))), where, limit)

    def relation(self, keys: Ints, answers: Answers, readers: Items) -> Items:
        if columns := self._read_by(readers):
            return self._spelt(*self._answered(columns, keys, answers))
        return self._spelt(Data(pa.table({ROWID: keys, **answers})))

    def whole(self) -> Items:
        return self._spelt(*self._stored(list(self._names.values())))

    def _read_by(self, readers: Items) -> list[str]:
        """The columns that some SQL may read. DuckDB takes time over each one that is in scope."""
        words, names = spellings(tokens_of(readers)), names_in(readers)
        is_starred = any(word == "*" and words[place - 2 : place] != ["COUNT", "("] for place, word in enumerate(words))
        reads_all = is_starred or "COLUMNS" in words or self.alias.lower() in names
        return [name for lower, name in self._names.items() if reads_all or lower in names]

    def _stored(self, columns: Sequence[str]) -> Items:
        stored = self.subject.workspace.tables.stored(self.subject.population.table)
        return [f"(SELECT {', '.join(map(quote, [*columns, ROWID]))} FROM {stored})"]

    def _answered(self, columns: Sequence[str], keys: Ints, answers: Answers) -> Items:
        answered = Data(pa.table({ROWID: keys, **answers}))
        return ["(SELECT * FROM", *self._stored(columns), "JOIN", answered, f"USING ({ROWID}) ORDER BY {ROWID})"]


class OtherRows(Rows):
    """Rows that the models have never seen. A variable that they lack is blank in all of them."""

    def __init__(self, subject: Subject, alias: str, table: pa.Table, rowids: Ints | None = None) -> None:
        Source.__init__(self, subject)
        self.alias, self._rowids = alias, np.arange(1, len(table) + 1) if rowids is None else rowids
        columns = dict(zip(table.column_names, table.columns, strict=True))
        present = {name.lower(): name for name in columns}
        self._lacking = [variable.name for variable in subject.variables if variable.name.lower() not in present]
        if len(self._lacking) == len(subject.variables):
            raise Error(f"None of these columns is a variable of {subject.population.name!r}.")
        for variable in subject.variables:
            name = present.get(variable.name.lower(), variable.name)
            if name not in columns or columns[name].null_count == len(table):
                # A column of blanks has no type of its own worth keeping.
                columns[name] = pa.nulls(len(table), as_arrow(variable.decode(np.empty(0))).type)
        self._table, self._encoded = pa.table({**columns, ROWID: self._rowids}), dict[int, Floats]()
        self._name_columns(list(columns))
        self.hidden = [*self.hidden, *self._lacking]

    @property
    def rowids(self) -> Ints:
        return self._rowids

    def _column(self, variable: int) -> Floats:
        if variable not in self._encoded:
            described = self.subject.variables[variable]
            if described.name in self._lacking:
                return np.full(len(self._rowids), np.nan)
            self._encoded[variable] = _encoded(described, self._table[self._names[described.name.lower()]])
        return self._encoded[variable]

    def _stored(self, columns: Sequence[str]) -> Items:
        return [Data(self._table.select([*columns, ROWID]))]

    def _answered(self, columns: Sequence[str], keys: Ints, answers: Answers) -> Items:
        return [Data(_beside(self._table.select([*columns, ROWID]), self._places(keys), answers))]


class RowPairs(Source):
    """Ordered pairs of the table's rows. A key is two rowids."""

    context = Context.ROW_PAIR
    leading = ("rowid0", "rowid1")
    columns = (*leading, "r0", "r1")

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self.alias = subject.population.name
        self._rowids = subject.dataset.rowids

    def _side(self, side: int) -> list[Item]:
        return ["(SELECT *,", f"{ROWID} AS rowid{side} FROM", *Rows(self.subject).whole(), f") AS r{side}"]

    def keys(self, where: Items, limit: int | None) -> Ints:
        n_rows = len(self._rowids)
        if not where:
            self._require_room(n_pairs := min(n_rows**2, n_rows**2 if limit is None else limit))
            return self._rowids.take(np.column_stack(np.divmod(np.arange(n_pairs), max(n_rows, 1))))
        if limit is None or not n_rows:
            return self._matching(where, "")
        # Sorting every pair to find the first few would take for ever, so look ever further down the table.
        reach = max(1_000_000 // n_rows, 1)
        while True:
            last = self._rowids[min(reach, n_rows) - 1]
            keys = self._matching([*where, f"AND rowid0 <= {last}"], f"LIMIT {limit}")
            if len(keys) == limit or reach >= n_rows:
                return keys
            reach *= 4

    def _matching(self, where: Items, limit: str) -> Ints:
        fetch, pairs = self.subject.compiler.fetch, ["FROM", *self._side(0), ",", *self._side(1), *where]
        if len(self._rowids) ** 2 > 1_000_000:
            counted = ["SELECT count(*) FROM (SELECT 1 FROM (SELECT 1", *pairs, limit, f") LIMIT {MAX_PAIRS + 1})"]
            self._require_room(fetch(counted)[0][0].as_py(), is_exact=False)
        found = fetch(["SELECT rowid0, rowid1", *pairs, "ORDER BY rowid0, rowid1", limit])
        return np.column_stack([column.to_numpy() for column in found.columns])

    def _require_room(self, n_pairs: int, is_exact: bool = True) -> None:
        advice = "Narrow it with a LIMIT, or with a WHERE on rowid0, rowid1, r0.column or r1.column."
        if n_pairs > MAX_PAIRS:
            size = f"{n_pairs:,}" if is_exact else f"too many of the {len(self._rowids) ** 2:,}"
            raise Error(
                f"This asks for {size} pairs of rows, and the limit is {MAX_PAIRS:,}. {advice}", self.subject.offset
            )
        require_memory(n_pairs * _BYTES_A_PAIR, f"A result of {n_pairs:,} pairs", advice, self.subject.offset)

    def relation(self, keys: Ints, answers: Answers, readers: Items) -> Items:
        pairs = Data(pa.table({"rowid0": keys[:, 0], "rowid1": keys[:, 1], **answers}))
        if names_in(readers).isdisjoint(("r0", "r1")):
            return [pairs]
        sides = [
            item
            for side in (0, 1)
            for item in (
                "JOIN (SELECT",
                f"{ROWID} AS rowid{side}, whole AS r{side} FROM",
                *Rows(self.subject).whole(),
                f"AS whole) USING (rowid{side})",
            )
        ]
        return ["(SELECT * FROM", pairs, *sides, "ORDER BY rowid0, rowid1)"]


def _encoded(variable: Variable, column: pa.ChunkedArray) -> Floats:
    """Where text is all known labels, Arrow finds them several times faster than pandas does."""
    is_text = column.type in (pa.string(), pa.large_string())
    if is_text and variable.labels is not None and variable.labels.inferred_type == "string":
        codes = pc.index_in(column, pa.array(variable.labels.to_numpy(), column.type))
        if codes.null_count == (0 if variable.informative_blanks else column.null_count):
            return np.asarray(codes.to_numpy(), np.float64)
    return encode(variable, as_series(column))


def _beside(table: pa.Table, places: Ints, answers: Answers) -> pa.Table:
    chosen = table if len(places) == len(table) else table.take(places)
    return pa.table([*chosen.columns, *answers.values()], [*chosen.column_names, *answers])


def as_arrow(values: "Floats | pd.Series[Any]") -> Any:
    """NaN becomes NULL."""
    array = pa.array(values, from_pandas=True)
    if pa.types.is_dictionary(array.type):
        return array.cast(array.type.value_type)
    return array.cast(pa.string()) if pa.types.is_null(array.type) else array
