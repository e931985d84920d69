"""The user's tables.

DuckDB renumbers its own rowids, so each table is kept under a hidden name with a rowid column of
ours. The name that the user gave is a view without that column, so `*` never shows it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.limits import MAX_COLUMNS, require_at_most, require_memory
from bayesloom.engine.store.database import Database, Parameters, Write, quote
from bayesloom.engine.store.frames import Imported, Origin, as_series, to_arrow

ROWID = "_bayesloom_rowid"
# The cache's topic for which tables there are and their columns; (ROWS, name) is that for one table's cells.
TABLES, ROWS = "tables", "rows"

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


class _Table(NamedTuple):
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
    """Names ignore case, and a temporary table cannot share one with a stored table."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._is_flat = ContextVar("is_flat", default=False)

    def _all(self) -> dict[str, _Table]:
        def read() -> dict[str, _Table]:
            listed = self._database.rows(
                """SELECT table_name, temporary FROM system.main.duckdb_tables()
                WHERE (schema_name = 'bayesloom_rows' AND database_name = current_database())
                OR (temporary AND starts_with(table_name, ?))""",
                [_TEMPORARY],
            )
            tables = [_Table(name.removeprefix(_TEMPORARY * temporary), temporary) for name, temporary in listed]
            return {table.name.lower(): table for table in sorted(tables)}

        return self._database.cached(TABLES, [TABLES], read)

    def _table(self, name: str, offset: int | None = None) -> _Table:
        if (table := self._all().get(name.lower())) is None:
            raise unknown("table", name, self.names(), offset)
        return table

    def names(self) -> list[str]:
        return [table.name for table in self._all().values()]

    def find(self, name: str) -> str | None:
        table = self._all().get(name.lower())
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
        return bool(self._database.rows(query, [index]))

    def columns(self, name: str) -> dict[str, str]:
        """Each column's SQL type, in order."""

        def read() -> dict[str, str]:
            described = self._database.rows(f"DESCRIBE {self.stored(name)}")
            return {column: sql_type for column, sql_type, *_ in described if column != ROWID}

        return self._database.cached(("columns", name.lower()), [TABLES], read)

    def column(self, table: str, name: str, offset: int | None = None) -> str:
        """The column's name as the table spells it."""
        spellings = self._database.cached(
            ("spellings", table.lower()), [TABLES], lambda: {column.lower(): column for column in self.columns(table)}
        )
        if name.lower() not in spellings:
            raise unknown("column", name, spellings.values(), offset)
        return spellings[name.lower()]

    def count(self, name: str) -> int:
        def read() -> int:
            return int(self._database.rows(f"SELECT count(*) FROM {self.stored(name)}")[0][0])

        return self._database.cached(("count", name.lower()), [TABLES, (ROWS, name.lower())], read)

    def origin(self, name: str) -> Origin:
        def read() -> Origin:
            found = self._database.rows("SELECT origin FROM bayesloom_catalog.tables WHERE name = ?", [name.lower()])
            return Origin.from_json(found[0][0]) if found else Origin()

        return self._database.cached(("origin", name.lower()), [TABLES], read)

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
    def flat(self) -> Iterator[None]:
        """In this thread, let results keep the tables' own column names, and get no index."""
        token = self._is_flat.set(True)
        try:
            yield
        finally:
            self._is_flat.reset(token)

    def read(self, name: str, columns: Sequence[str], where: str = "true") -> Any:
        """Some columns and ROWID as an Arrow table, in rowid order."""
        selection = f"FROM {self.stored(name)} WHERE {where}"
        with self._database.guard():
            n_rows = self.count(name) if where == "true" else self._database.rows(f"SELECT count(*) {selection}")[0][0]
            require_memory(n_rows * len(columns) * 12, f"Reading table {name!r}", "Use fewer rows or columns.")
            with self._database.frugal(self.count(name) * len(self.columns(name)), len(columns)):
                return self._database.arrow(f"SELECT {', '.join(map(quote, [*columns, ROWID]))} {selection}")

    def freeze(self, name: str) -> Callable[[str], Any] | None:
        """A way to read each column later as it is now, with no copy; None for rows that are not yet committed."""
        if self.is_temporary(name) or self._database.in_transaction:
            return None
        database, stored, n_cells = self._database, self.stored(name), self.count(name) * len(self.columns(name))
        cursor = database.sql.cursor()
        # A transaction's view of the database is fixed by its first read.
        cursor.execute(
            f"SET TimeZone = 'UTC'; SET enable_progress_bar = false; BEGIN; FROM {stored} LIMIT 1"
        ).fetchall()

        def read(column: str) -> Any:
            with database.frugal(n_cells):
                return cursor.sql(f"SELECT {quote(column)} FROM {stored}").to_arrow_table().column(0)

        return read

    def count_blanks(self, name: str) -> int:
        counts = ", ".join(f"count({quote(column)})" for column in self.columns(name))
        return sum(self.count(name) - n for n in self._database.rows(f"SELECT {counts} FROM {self.stored(name)}")[0])

    def series(self, name: str, column: str) -> "pd.Series[Any]":
        return as_series(self.read(name, [column]).column(0))

    def forget_origin(self, name: str, columns: Sequence[str]) -> None:
        """These columns no longer have the types that they were imported with."""
        if columns:
            self._note(name, self.last_rowid(name), reduce(Origin.without, columns, self.origin(name)))

    def require_free(self, name: str, offset: int | None = None) -> None:
        if not isinstance(name, str) or not name or "\0" in name:
            raise Error("A table needs a name.", offset)
        if self.find(name):
            raise name_taken("table", name, offset)

    def creation(self, name: str, temporary: bool) -> str:
        """The start of the statement that `create` takes."""
        table = _Table(name, temporary)
        return f"{table.create} TABLE {table.stored}"

    def create(
        self, name: str, temporary: bool, sql: str, parameters: Parameters = (), origin: Origin | None = None
    ) -> None:
        """Run `sql`, which starts with `creation` and makes a table that has a ROWID."""
        table = _Table(name, temporary)
        with self._database.transaction():
            self.require_free(name)
            self._database.write(sql, parameters, about=[TABLES], redo=lambda: self._copy(table))
            require_at_most(len(self.columns(name)), MAX_COLUMNS, "The table has {} columns", "Leave some out.")
            self._show(table)
            self._note(name, self.count(name), origin or Origin())

    def create_from(self, name: str, source: pd.DataFrame | Imported | Scan, temporary: bool = False) -> None:
        """Copy in a DataFrame, or what was read from a file."""
        self.require_free(name)
        if isinstance(source, Scan):
            # A file holds the rows on disk.
            n_cells = source.n_rows * source.n_columns
            n_bytes = n_cells * 12 * (temporary or self._database.path is None)
            require_memory(n_bytes, f"Table {name!r}", "Open a database file, and import it into that.")
            with self._database.frugal(n_cells, source.n_columns):
                return self.create(name, temporary, f"{self.creation(name, temporary)} AS {source.query}")
        cells, origin, sql_types, _ = source if isinstance(source, Imported) else to_arrow(source)
        if ROWID in (column.lower() for column in cells.column_names):
            raise Error(f"The column name {ROWID!r} is reserved. Rename that column.")
        require_memory(cells.nbytes, f"Table {name!r}", "Import fewer rows or columns.")
        columns = [
            f"{quote(column)}::{sql_types[column]} AS {quote(column)}" if column in sql_types else quote(column)
            for column in cells.column_names
        ]
        # With their rowids in place, and cut to the size of DuckDB's row groups, rows are stored in parallel.
        numbered = cells.append_column(ROWID, pa.array(np.arange(1, cells.num_rows + 1, dtype=np.int64)))
        numbered = pa.Table.from_batches(numbered.to_batches(_ROW_GROUP), numbered.schema)
        query = f"SELECT {', '.join(columns)}, {ROWID} FROM bayesloom_import"
        with self._database.registered(bayesloom_import=numbered):
            return self.create(name, temporary, f"{self.creation(name, temporary)} AS {query}", origin=origin)

    def _show(self, table: _Table) -> None:
        self._database.write(
            f"{table.create} VIEW {quote(table.name)} AS SELECT * EXCLUDE ({ROWID}) FROM {table.stored}", about=[TABLES]
        )

    def _hide(self, table: _Table) -> None:
        self._database.write(f"DROP VIEW IF EXISTS {quote(table.name)}", about=[TABLES])
        self._database.write("DELETE FROM bayesloom_catalog.tables WHERE name = ?", [table.name.lower()], about=[])

    def _note(self, name: str, last_rowid: int, origin: Origin) -> None:
        # A temporary table of this name may have left its entry behind.
        self._database.write("DELETE FROM bayesloom_catalog.tables WHERE name = ?", [name.lower()], about=[])
        self._database.write(
            "INSERT INTO bayesloom_catalog.tables VALUES (?, ?, ?)",
            [name.lower(), last_rowid, origin.to_json()],
            about=[TABLES],
        )

    def last_rowid(self, name: str) -> int:
        """The highest rowid ever given: a deleted row's is not used again, since models remember it."""
        query = "SELECT last_rowid FROM bayesloom_catalog.tables WHERE name = ?"
        return int(self._database.rows(query, [name.lower()])[0][0])

    def _copy(self, table: _Table) -> list[Write]:
        """Changes that give the table its present rows."""
        columns = self.columns(table.name)
        # Arrow has no exact kin of a few types, which all read back exactly from text.
        as_text = [
            f"{quote(column)}::VARCHAR AS {quote(column)}"
            for column, sql_type in columns.items()
            if sql_type in ("HUGEINT", "UHUGEINT", "BIT", "BIGNUM", "TIME WITH TIME ZONE")
        ]
        require_memory(self.count(table.name) * len(columns) * 12, "This change, inside BEGIN,", "COMMIT first.")
        [(definition,)] = self._database.rows(
            """SELECT sql FROM system.main.duckdb_tables()
            WHERE table_name = ? AND temporary = ? AND (temporary OR schema_name = 'bayesloom_rows')""",
            [table.hidden_name, table.temporary],
        )
        replacements = f"REPLACE ({', '.join(as_text)})" if as_text else ""
        rows = self._database.arrow(f"SELECT * {replacements} FROM {table.stored}")
        return [
            Write(definition.replace("TABLE", "TABLE IF NOT EXISTS", 1)),
            Write(f"DELETE FROM {table.stored}"),
            Write(f"INSERT INTO {table.stored} FROM bayesloom_copy", frames={"bayesloom_copy": rows}),
        ]

    def edit(self, name: str, sql: str, parameters: Parameters = (), repeatable: bool = True) -> pd.DataFrame:
        """Run an INSERT, UPDATE or DELETE on the stored table, and give rowids to the rows that it adds."""
        table, database, about = self._table(name), self._database, [(ROWS, name.lower())]
        with database.transaction():
            result = database.write(
                sql, parameters, about=about, redo=None if repeatable else lambda: self._copy(table)
            )
            numbered = database.write(
                f"""UPDATE {table.stored} AS old SET {ROWID} = ? + new.place FROM (
                    SELECT rowid AS address, row_number() OVER (ORDER BY rowid) AS place
                    FROM (SELECT rowid FROM {table.stored} WHERE {ROWID} IS NULL)
                ) AS new WHERE old.rowid = new.address""",
                [self.last_rowid(name)],
                about=about,
            )
            if n_new := int(numbered["Count"][0]):
                database.write(
                    "UPDATE bayesloom_catalog.tables SET last_rowid = last_rowid + ? WHERE name = ?",
                    [n_new, name.lower()],
                    about=[],
                )
            if (origin := self.origin(name)).is_mirror:
                self._note(name, self.last_rowid(name), replace(origin, is_mirror=False))
            self._keep_in_order(table)
        return result

    def _keep_in_order(self, table: _Table) -> None:
        """DuckDB moves a row to the end when it updates a key or a list, but a scan must go by rowid."""
        query = f"SELECT bool_or(fall) FROM (SELECT {ROWID} < lag({ROWID}) OVER () AS fall FROM {table.stored})"
        if self._database.rows(query)[0][0]:
            self._database.write(
                f"""CREATE TEMP TABLE bayesloom_sorted AS FROM {table.stored} ORDER BY {ROWID};
                DELETE FROM {table.stored};
                INSERT INTO {table.stored} FROM bayesloom_sorted;
                DROP TABLE bayesloom_sorted""",
                about=[(ROWS, table.name.lower())],
            )

    def alter(self, name: str, sql: str, origin: Origin | None = None) -> None:
        """Run an ALTER TABLE on the stored table. `origin` replaces the table's."""
        table = self._table(name)
        with self._database.transaction():
            last_rowid, origin = self.last_rowid(name), replace(origin or self.origin(name), is_mirror=False)
            self._hide(table)
            self._database.write(sql, about=[TABLES])
            if not self.columns(name):
                raise Error(f"Table {table.name!r} must keep at least one column.")
            self._show(table)
            self._note(name, last_rowid, origin)

    def rename(self, name: str, new_name: str, offset: int | None = None) -> None:
        old = self._table(name)
        new = old._replace(name=new_name)
        with self._database.transaction():
            if name.lower() != new_name.lower():
                self.require_free(new_name, offset)
            last_rowid, origin = self.last_rowid(name), self.origin(name)
            self._hide(old)
            self._database.write(f"ALTER TABLE {old.stored} RENAME TO {quote(new.hidden_name)}", about=[TABLES])
            self._show(new)
            self._note(new_name, last_rowid, origin)

    def drop(self, name: str) -> None:
        table = self._table(name)
        with self._database.transaction():
            self._hide(table)
            self._database.write(f"DROP TABLE {table.stored}", about=[TABLES])
