"""Rows, as what a query ranges over: a table's, a DataFrame's or another query's. A key is a rowid."""

import itertools
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.bql.items import Item, Items, TableItem, names_in, tokens_of, words_of
from bayesloom.engine.bql.population import QueryPopulation
from bayesloom.engine.bql.rowids import free_rowid_names
from bayesloom.engine.bql.sources.base import Answers, QueryContext, QuerySource, append_answers, as_arrow
from bayesloom.engine.errors import Error
from bayesloom.engine.frames import as_series
from bayesloom.engine.inference.conditions import Cells, encode
from bayesloom.engine.running.progress import slices
from bayesloom.engine.store.quoting import literal, quote
from bayesloom.engine.store.tables import ROWID
from bayesloom.engine.variables.variable import Variable

_CELLS_AT_ONCE = 1 << 22
_CHANGED = "The table changed while this query ran. Run it again."


class RowSource(QuerySource):
    """The rows of the population's table, whose encoded columns the workspace keeps."""

    context = QueryContext.ROW

    def __init__(self, population: QueryPopulation, alias: str | None = None, table: str | None = None) -> None:
        super().__init__(population)
        self._table_name = table or population.table
        self.alias = alias or self._table_name
        # The models were fitted to these rows, and so know their clusters.
        self.is_own = self._table_name == population.table
        self._name_columns(population.workspace.tables.columns(self._table_name))
        population.compiler.execution.tables_read.append(self._table_name)

    def _name_columns(self, names: Collection[str]) -> None:
        """A variable that the rows lack becomes a hidden column of blanks."""
        present, variables = {name.lower() for name in names}, self.population.variables
        self._lacking = [variable.name for variable in variables if variable.name.lower() not in present]
        if len(self._lacking) == len(variables):
            raise Error(f"None of these columns is a variable of {self.population.name!r}.")
        self._names = {name.lower(): name for name in (*names, *self._lacking)}
        self.key_names = free_rowid_names(self._names)
        self.hidden = [*self._lacking, ROWID, *self.key_names]
        self.columns = [*names, *self.hidden]

    def _with_rowid_names(self, *relation: Item) -> Items:
        return [f"(SELECT *{''.join(f', {ROWID} AS {name}' for name in self.key_names)} FROM", *relation, ")"]

    @property
    def rowids(self) -> Ints:
        return self.population.dataset.rowids

    def _column(self, variable: int) -> Floats:
        return self.population.dataset.column(variable)

    def _places(self, keys: Ints) -> Ints:
        places = np.searchsorted(self.rowids, keys)
        if len(keys) and (places[-1] == len(self.rowids) or (self.rowids[places] != keys).any()):
            raise Error(_CHANGED)
        return places

    def cells(self, keys: Ints, variables: Sequence[int]) -> Cells:
        places = slice(None) if len(keys) == len(self.rowids) else self._places(keys)
        return {j: self._column(j)[places] for j in variables}

    def keys(self, where: Items, limit: int | None) -> Ints:
        if not where:
            return self.rowids[:limit]
        return self._fetch_keys(self._with_rowid_names(*self._stored(self._columns_read_by(where))), where, limit)

    def relation(self, keys: Ints, answers: Answers, readers: Items) -> Items:
        if columns := self._columns_read_by(readers):
            return self._with_rowid_names(*self._join_answers(columns, keys, answers))
        return self._with_rowid_names(TableItem(pa.table({ROWID: keys, **answers})))

    def all_entries(self) -> Items:
        return self._with_rowid_names(*self._stored(list(self._names.values())))

    def _columns_read_by(self, readers: Items) -> list[str]:
        """The columns that some SQL may read. DuckDB takes time over each one that is in scope."""
        words, names = words_of(tokens_of(readers)), names_in(readers)
        is_starred = any(word == "*" and words[place - 2 : place] != ["COUNT", "("] for place, word in enumerate(words))
        reads_all = is_starred or "COLUMNS" in words or self.alias.lower() in names
        return [name for lower, name in self._names.items() if reads_all or lower in names]

    def _stored(self, columns: Sequence[str]) -> Items:
        stored = self.population.workspace.tables.stored(self._table_name)
        return [f"(SELECT {', '.join([*map(self._select_column, columns), ROWID])} FROM {stored})"]

    def _select_column(self, column: str) -> str:
        return quote(column)

    def _join_answers(self, columns: Sequence[str], keys: Ints, answers: Answers) -> Items:
        return self._join_by_rowid(columns, len(keys), TableItem(pa.table({ROWID: keys, **answers})))

    def _join_by_rowid(self, columns: Sequence[str], n_keys: int, answers: Item) -> Items:
        """A table is stored in rowid order, so the answers for all its rows need no search and no sort."""
        table = self._stored(columns)
        if n_keys < self.population.workspace.tables.count(self._table_name):
            return ["(SELECT * FROM", *table, "JOIN", answers, f"USING ({ROWID}) ORDER BY {ROWID})"]
        is_aligned = f"CASE WHEN l.{ROWID} = r.{ROWID} THEN true ELSE error({literal(_CHANGED)}) END"
        head = f"(SELECT l.*, r.* EXCLUDE ({ROWID}) FROM"
        return [head, *table, "AS l POSITIONAL JOIN", answers, f"AS r WHERE {is_aligned})"]


class StoredRowSource(RowSource):
    """A table that is read and answered a part at a time: one too large to keep encoded, or not the population's."""

    def __init__(self, population: QueryPopulation, alias: str | None, table: str) -> None:
        super().__init__(population, alias, table)
        # A column of blanks has no type of its own worth keeping. These get that of the population's column.
        self._blank_types = {}
        types = population.workspace.tables.columns(table)
        for variable in population.variables:
            name, sql_type = self._names[variable.name.lower()], population.columns[variable.name]
            if name in self._lacking or (types[name] != sql_type and population.workspace.tables.is_blank(table, name)):
                self._blank_types[name] = sql_type

    def _select_column(self, column: str) -> str:
        return (f"NULL::{self._blank_types[column]} AS " if column in self._blank_types else "") + quote(column)

    @cached_property
    def rowids(self) -> Ints:
        return self._fetch_keys(self._stored([]), [], None)

    def cells(self, keys: Ints, variables: Sequence[int]) -> Cells:
        if not variables:
            return {}
        described = {j: self.population.variables[j] for j in variables}
        names = {j: self._names[variable.name.lower()] for j, variable in described.items()}
        if len(keys) and keys[-1] - keys[0] == len(keys) - 1:
            rows: Items = [*self._stored([*names.values()]), f"WHERE {ROWID} BETWEEN {keys[0]} AND {keys[-1]}"]
        else:
            rows = self._join_answers([*names.values()], keys, {})
        if len(table := self.population.compiler.fetch(["FROM", *rows])) != len(keys):
            raise Error(_CHANGED)
        return {
            j: np.full(len(keys), np.nan) if name in self._lacking else _encoded(described[j], table[name])
            for j, name in names.items()
        }

    def answer_entries(self, keys: Ints, ask: Callable[[Ints], Answers], readers: Items) -> Items:
        """Many answers wait in a file, from which DuckDB streams them."""
        if len(keys) <= (size := max(_CELLS_AT_ONCE // len(self.population.variables), 1)):
            return super().answer_entries(keys, ask, readers)
        path = self.population.compiler.execution.scratch_file()
        parts = (pa.table({ROWID: keys[part], **ask(keys[part])}) for part in slices(len(keys), size))
        first = next(parts)
        with pq.ParquetWriter(path, first.schema, use_dictionary=False, write_statistics=False) as writer:
            for part in itertools.chain([first], parts):
                writer.write_table(part.cast(first.schema))
        answers = f"read_parquet({literal(path)})"
        return self._with_rowid_names(
            *(
                self._join_by_rowid(columns, len(keys), answers)
                if (columns := self._columns_read_by(readers))
                else [answers]
            )
        )


class ArrowRowSource(RowSource):
    """Rows that are in memory: a DataFrame's, a query's, or simulated ones."""

    def __init__(self, population: QueryPopulation, alias: str, table: pa.Table) -> None:
        QuerySource.__init__(self, population)
        self.alias, self.is_own, self._rowids = alias, False, np.arange(1, len(table) + 1)
        self._name_columns(table.column_names)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        for variable in population.variables:
            name = self._names[variable.name.lower()]
            if name not in columns or columns[name].null_count == len(table):
                columns[name] = pa.nulls(len(table), as_arrow(variable.decode(np.empty(0))).type)
        self._table, self._encoded = pa.table({**columns, ROWID: self._rowids}), dict[int, Floats]()

    @property
    def rowids(self) -> Ints:
        return self._rowids

    def _column(self, variable: int) -> Floats:
        if variable not in self._encoded:
            described = self.population.variables[variable]
            if described.name in self._lacking:
                return np.full(len(self._rowids), np.nan)
            self._encoded[variable] = _encoded(described, self._table[self._names[described.name.lower()]])
        return self._encoded[variable]

    def _stored(self, columns: Sequence[str]) -> Items:
        return [TableItem(self._table.select([*columns, ROWID]))]

    def _join_answers(self, columns: Sequence[str], keys: Ints, answers: Answers) -> Items:
        return [TableItem(append_answers(self._table.select([*columns, ROWID]), self._places(keys), answers))]


def table_rows(population: QueryPopulation, alias: str | None = None, table: str | None = None) -> RowSource:
    """The rows of a stored table, by default the population's."""
    if table in (None, population.table) and not population.is_large:
        return RowSource(population, alias)
    return StoredRowSource(population, alias, table or population.table)


def _encoded(variable: Variable, column: pa.ChunkedArray) -> Floats:
    """Where text is all known labels, Arrow finds them several times faster than pandas does."""
    is_text = column.type in (pa.string(), pa.large_string())
    if is_text and variable.labels is not None and variable.labels.inferred_type == "string":
        codes = pc.index_in(column, pa.array(variable.labels.to_numpy(), column.type))
        if codes.null_count == (0 if variable.informative_blanks else column.null_count):
            return np.asarray(codes.to_numpy(), np.float64)
    return encode(variable, as_series(column))
