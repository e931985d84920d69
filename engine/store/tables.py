"""The user's tables.

DuckDB renumbers its own rowids, so each table is kept under a hidden name with a rowid column of
ours. The name that the user gave is a view without that column, so `*` never shows it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.limits import MAX_COLUMNS, require_at_most, require_memory
from bayesloom.engine.store.database import Database, Parameters
from bayesloom.engine.store.frames import FrameOrigin, Imported, to_arrow
from bayesloom.engine.store.opening import atomic_new_file, copy_database, explain_file_errors
from bayesloom.engine.store.quoting import quote

ROWID = "_bayesloom_rowid"
# The cache's topic for which tables there are and their columns; (ROWS, name) is that for one table's cells.
TABLES, ROWS = "tables", "rows"

# About what a cell takes in memory.
CELL_BYTES = 12

_ROW_GROUP = 122_880
# Temporary tables cannot have a schema of their own.
_TEMPORARY = "bayesloom_rows:"


def name_taken(kind: str, name: str, offset: int | None = None) -> Error:
    return Error(
        f"There is already a {kind} named {name!r}. To make it anew, say CREATE OR REPLACE {kind.upper()}; "
        f"to keep it, CREATE {kind.upper()} IF NOT EXISTS.",
        offset,
    )


class Scan(NamedTuple):
    """A query that streams a file's rows, with their ROWID."""

    query: str
    n_rows: int
    n_columns: int


class _StoredTable(NamedTuple):
    name: str
    temporary: bool

    @property
    def hidden_name(self) -> str:
        return _TEMPORARY * self.temporary + self.name

    @property
    def stored(self) -> str:
        return ("temp.main." if self.temporary else "bayesloom_rows.") + quote(self.hidden_name)

    @property
    def create(self) -> str:
        return "CREATE TEMP" if self.temporary else "CREATE"


class Tables:
    """The database's tables. Names ignore case, and a temporary table cannot share one with a stored table."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._is_flat = ContextVar("is_flat", default=False)

    def _by_name(self) -> dict[str, _StoredTable]:
        def read() -> dict[str, _StoredTable]:
            listed = self.database.rows(
                """SELECT table_name, temporary FROM system.main.duckdb_tables()
                WHERE (schema_name = 'bayesloom_rows' AND database_name = current_database())
                OR (temporary AND starts_with(table_name, ?))""",
                [_TEMPORARY],
            )
            tables = [_StoredTable(name.removeprefix(_TEMPORARY * temporary), temporary) for name, temporary in listed]
            return {table.name.lower(): table for table in sorted(tables)}

        return self.database.cached(TABLES, [TABLES], read)

    def _table(self, name: str, offset: int | None = None) -> _StoredTable:
        if (table := self._by_name().get(name.lower())) is None:
            raise unknown("table", name, self.names(), offset)
        return table

    def names(self) -> list[str]:
        return [table.name for table in self._by_name().values()]

    def find(self, name: str) -> str | None:
        table = self._by_name().get(name.lower())
        return table.name if table else None

    def require(self, name: str, offset: int | None = None) -> str:
        """The table's name as it was first spelt."""
        return self._table(name, offset).name

    def stored(self, name: str) -> str:
        """SQL for the table with its rowids."""
        return self._table(name).stored

    def is_temporary(self, name: str) -> bool:
        return self._table(name).temporary

    def has_index(self, index: str) -> bool:
        """Whether a stored table has an index of this name."""
        query = (
            "FROM system.main.duckdb_indexes() WHERE schema_name = 'bayesloom_rows' AND lower(index_name) = lower(?)"
        )
        return bool(self.database.rows(query, [index]))

    def columns(self, name: str) -> dict[str, str]:
        """Each column's SQL type, in order."""

        def read() -> dict[str, str]:
            described = self.database.rows(f"DESCRIBE {self.stored(name)}")
            return {column: sql_type for column, sql_type, *_ in described if column != ROWID}

        return self.database.cached(("columns", name.lower()), [TABLES], read)

    def column(self, table: str, name: str, offset: int | None = None) -> str:
        """The column's name as the table spells it."""
        spellings = self.database.cached(
            ("spellings", table.lower()), [TABLES], lambda: {column.lower(): column for column in self.columns(table)}
        )
        if name.lower() not in spellings:
            raise unknown("column", name, spellings.values(), offset)
        return spellings[name.lower()]

    def count(self, name: str) -> int:
        def read() -> int:
            return int(self.database.rows(f"SELECT count(*) FROM {self.stored(name)}")[0][0])

        return self.database.cached(("count", name.lower()), [TABLES, (ROWS, name.lower())], read)

    def origin(self, name: str) -> FrameOrigin:
        def read() -> FrameOrigin:
            found = self.database.rows("SELECT origin FROM bayesloom_catalog.tables WHERE name = ?", [name.lower()])
            return FrameOrigin.from_json(found[0][0]) if found else FrameOrigin()

        return self.database.cached(("origin", name.lower()), [TABLES], read)

    def restore(self, result: pd.DataFrame, names: Sequence[str], frames: Sequence[Imported] = ()) -> pd.DataFrame:
        """Give a result's columns the dtypes and labels of `frames`, and of the DataFrames behind these tables."""
        origins = [(frame.origin, frame.table.column_names) for frame in frames]
        origins += [(self.origin(name), list(self.columns(name))) for name in dict.fromkeys(names) if self.find(name)]
        for origin, columns in origins:
            if origin.columns:
                result = origin.restore_values(result)
                result = result if self._is_flat.get() else origin.restore_axes(result, columns)
        return result

    @contextmanager
    def without_index(self) -> Iterator[None]:
        """In this thread, let results keep the tables' own column names, and get no index."""
        token = self._is_flat.set(True)
        try:
            yield
        finally:
            self._is_flat.reset(token)

    def is_blank(self, name: str, column: str) -> bool:
        return not self.database.rows(f"SELECT 1 FROM {self.stored(name)} WHERE {quote(column)} IS NOT NULL LIMIT 1")

    def count_blanks(self, name: str) -> int:
        counts = ", ".join(f"count({quote(column)})" for column in self.columns(name))
        return sum(self.count(name) - n for n in self.database.rows(f"SELECT {counts} FROM {self.stored(name)}")[0])

    def fingerprint(self, name: str) -> object:
        """A value that is the same for tables with the same columns, and the same rows under the same rowids."""
        query = f"SELECT count(*), sum(hash(whole_row)) FROM {self.stored(name)} AS whole_row"
        return self.columns(name), self.database.rows(query)

    def are_equal(self, name: str, other: str) -> bool:
        """Whether two tables have the same columns, and the same rows under the same rowids."""
        outlines = [
            (list(self.columns(table).items()), self.count(table), self.last_rowid(table), self.is_temporary(table))
            for table in (name, other)
        ]
        tests = [f"l.{column} IS DISTINCT FROM r.{column}" for column in map(quote, [*self.columns(name), ROWID])]
        both = f"{self.stored(name)} AS l POSITIONAL JOIN {self.stored(other)} AS r"
        query = f"SELECT 1 FROM {both} WHERE {' OR '.join(tests)} LIMIT 1"
        return outlines[0] == outlines[1] and self.database.frame(query).empty

    def forget_origin(self, name: str, columns: Sequence[str]) -> None:
        """Forget the pandas dtypes of columns that no longer have the types that they were imported with."""
        if columns:
            self._write_entry(name, self.last_rowid(name), reduce(FrameOrigin.without, columns, self.origin(name)))

    def require_free(self, name: str, offset: int | None = None) -> None:
        if not isinstance(name, str) or not name or "\0" in name:
            raise Error("A table needs a name.", offset)
        if self.find(name):
            raise name_taken("table", name, offset)

    def create(
        self,
        name: str,
        temporary: bool,
        definition: str,
        parameters: Parameters = (),
        origin: FrameOrigin | None = None,
    ) -> None:
        """Make a table. `definition` is the SQL that follows its name in CREATE TABLE, and must give it a ROWID."""
        table = _StoredTable(name, temporary)
        with self.database.transaction():
            self.require_free(name)
            sql = f"{table.create} TABLE {table.stored} {definition}"
            self.database.write(sql, parameters, about=[TABLES])
            require_at_most(len(self.columns(name)), MAX_COLUMNS, "The table has {} columns", "Leave some out.")
            self._create_view(table)
            self._write_entry(name, self.count(name), origin or FrameOrigin())

    def create_from(self, name: str, source: pd.DataFrame | Imported | Scan, temporary: bool = False) -> None:
        """Copy in a DataFrame, or what was read from a file."""
        self.require_free(name)
        if isinstance(source, Scan):
            self._create_from_scan(name, temporary, source)
        else:
            self._create_from_arrow(name, temporary, source if isinstance(source, Imported) else to_arrow(source))
        self.database.flush()

    def _create_from_scan(self, name: str, temporary: bool, scan: Scan) -> None:
        n_cells = scan.n_rows * scan.n_columns
        if temporary or self.database.path is None:
            require_memory(n_cells * CELL_BYTES, f"Table {name!r}", "Open a database file, and import it into that.")
        with self.database.capped_memory(n_cells, scan.n_columns):
            self.create(name, temporary, f"AS {scan.query}")

    def _create_from_arrow(self, name: str, temporary: bool, imported: Imported) -> None:
        cells, origin, sql_types, _ = imported
        if ROWID in (column.lower() for column in cells.column_names):
            raise Error(f"The column name {ROWID!r} is reserved. Rename that column.")
        require_memory(cells.nbytes, f"Table {name!r}", "Import fewer rows or columns.")
        columns = [
            f"{quote(column)}::{sql_types[column]} AS {quote(column)}" if column in sql_types else quote(column)
            for column in cells.column_names
        ]
        rowids = pa.table({ROWID: np.arange(1, len(cells) + 1, dtype=np.int64)})
        # Storing in parallel, DuckDB writes twice whatever falls short of a row group. The join keeps it from that.
        if len(cells) < 2 * _ROW_GROUP:
            source = "bayesloom_cells POSITIONAL JOIN bayesloom_rowids"
        else:
            source, cells = "bayesloom_cells", cells.append_column(ROWID, rowids[ROWID])
            cells = pa.Table.from_batches(cells.to_batches(_ROW_GROUP), cells.schema)
        with self.database.registered(bayesloom_cells=cells, bayesloom_rowids=rowids):
            self.create(name, temporary, f"AS SELECT {', '.join(columns)}, {ROWID} FROM {source}", origin=origin)

    def _create_view(self, table: _StoredTable) -> None:
        view = ("" if table.temporary else f"{quote(self.database.name)}.main.") + quote(table.name)
        self.database.record(
            f"{table.create} VIEW {view} AS SELECT * EXCLUDE ({ROWID}) FROM {table.stored}", about=[TABLES]
        )

    def _drop_view(self, table: _StoredTable) -> None:
        self.database.record(f"DROP VIEW IF EXISTS {quote(table.name)}", about=[TABLES])
        self.database.record("DELETE FROM bayesloom_catalog.tables WHERE name = ?", [table.name.lower()])

    def _write_entry(self, name: str, last_rowid: int, origin: FrameOrigin) -> None:
        # A temporary table of this name may have left its entry behind.
        self.database.record("DELETE FROM bayesloom_catalog.tables WHERE name = ?", [name.lower()])
        self.database.record(
            "INSERT INTO bayesloom_catalog.tables VALUES (?, ?, ?)",
            [name.lower(), last_rowid, origin.to_json()],
            about=[TABLES],
        )

    def last_rowid(self, name: str) -> int:
        """The highest rowid ever given: a deleted row's is not used again, since models remember it."""
        query = "SELECT last_rowid FROM bayesloom_catalog.tables WHERE name = ?"
        return int(self.database.rows(query, [name.lower()])[0][0])

    def edit(self, name: str, sql: str, parameters: Parameters = (), *, updates: bool = True) -> pd.DataFrame:
        """Run an INSERT, UPDATE or DELETE on the stored table. One that `updates` may change cells of the old rows."""
        table = self._table(name)
        with self.database.transaction():
            result = self.database.write(sql, parameters, about=[(ROWS, name.lower())])
            self._number_new_rows(table)
            if (origin := self.origin(name)).is_mirror:
                self._write_entry(name, self.last_rowid(name), replace(origin, is_mirror=False))
            if updates:
                self._keep_in_order(table)
        return result

    def _number_new_rows(self, table: _StoredTable) -> None:
        new_rows, name = f"FROM {table.stored} WHERE {ROWID} IS NULL", table.name.lower()
        [(n_new,)] = self.database.rows(f"SELECT count(*) {new_rows}")
        if n_new:
            self.database.write(
                f"""UPDATE {table.stored} AS old SET {ROWID} = ? + new.place FROM (
                    SELECT rowid AS address, row_number() OVER (ORDER BY rowid) AS place {new_rows}
                ) AS new WHERE old.rowid = new.address""",
                [self.last_rowid(name)],
                about=[(ROWS, name)],
            )
            self.database.record(
                "UPDATE bayesloom_catalog.tables SET last_rowid = last_rowid + ? WHERE name = ?", [n_new, name]
            )

    def _keep_in_order(self, table: _StoredTable) -> None:
        """Sort the stored rows by rowid if need be. DuckDB moves a row to the end when it updates a key or a list."""
        query = f"SELECT bool_or(fall) FROM (SELECT {ROWID} < lag({ROWID}) OVER () AS fall FROM {table.stored})"
        if self.database.rows(query)[0][0]:
            self.database.write(
                f"""CREATE TEMP TABLE bayesloom_sorted AS FROM {table.stored} ORDER BY {ROWID};
                DELETE FROM {table.stored};
                INSERT INTO {table.stored} FROM bayesloom_sorted;
                DROP TABLE bayesloom_sorted""",
                about=[(ROWS, table.name.lower())],
            )

    def alter(self, name: str, sql: str, origin: FrameOrigin | None = None) -> None:
        """Run an ALTER TABLE on the stored table. `origin` replaces the table's."""
        table = self._table(name)
        with self.database.transaction():
            last_rowid, origin = self.last_rowid(name), replace(origin or self.origin(name), is_mirror=False)
            self._drop_view(table)
            self.database.write(sql, about=[TABLES])
            if not self.columns(name):
                raise Error(f"Table {table.name!r} must keep at least one column.")
            self._create_view(table)
            self._write_entry(name, last_rowid, origin)

    def rename(self, name: str, new_name: str, offset: int | None = None) -> None:
        old = self._table(name)
        new = old._replace(name=new_name)
        with self.database.transaction():
            if name.lower() != new_name.lower():
                self.require_free(new_name, offset)
            last_rowid, origin = self.last_rowid(name), self.origin(name)
            self._drop_view(old)
            self.database.record(f"ALTER TABLE {old.stored} RENAME TO {quote(new.hidden_name)}", about=[TABLES])
            self._create_view(new)
            self._write_entry(new_name, last_rowid, origin)

    def drop(self, name: str) -> None:
        table = self._table(name)
        with self.database.transaction():
            self._drop_view(table)
            self.database.record(f"DROP TABLE {table.stored}", about=[TABLES])

    def save(self, path: Path) -> None:
        """Copy the whole database to a new file. TEMP tables, which may have models, become stored ones there."""
        with self.database.guard(), explain_file_errors("save to", path), atomic_new_file(path) as draft:
            statements = []
            for table in (table for table in self._by_name().values() if table.temporary):
                stored = table._replace(temporary=False).stored
                statements += [
                    f"CREATE TABLE bayesloom_copy.{stored} AS FROM {table.stored}",
                    f"CREATE VIEW bayesloom_copy.main.{quote(table.name)} AS SELECT * EXCLUDE ({ROWID}) FROM {stored}",
                ]
            self.database.macros.restore_search_path()
            copy_database(self.database.sql, draft, then=";".join(statements))
