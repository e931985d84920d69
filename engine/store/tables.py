"""The user's tables.

DuckDB renumbers its own rowids, so each table is kept in the schema `bayesloom_rows` with a column
of ours. The name that the user gave is a view without that column, so `*` never shows it.
"""

from typing import Any

import pandas as pd

from bayesloom.engine.arrays import Ints
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.store.database import Database, quote

ROWID = "_rowid_"


def stored(name: str) -> str:
    return f"bayesloom_rows.{quote(name)}"


class Tables:
    def __init__(self, database: Database) -> None:
        self._database = database

    def names(self) -> list[str]:
        return [
            name
            for (name,) in self._database.rows(
                "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'bayesloom_rows'"
            )
        ]

    def find(self, name: str) -> str | None:
        return next((known for known in self.names() if known.lower() == name.lower()), None)

    def require(self, name: str, offset: int | None = None) -> str:
        """The table's name as it was first spelt."""
        if (found := self.find(name)) is None:
            raise unknown("table", name, self.names(), offset)
        return found

    def stored(self, name: str) -> str:
        return stored(name)

    def columns(self, name: str) -> dict[str, str]:
        return {column: sql_type for column, sql_type, *_ in self._database.rows(f"DESCRIBE {quote(name)}")}

    def create(self, name: str, query: str, parameters: Any = ()) -> None:
        if self.find(name):
            raise Error(f"There is already a table named {name!r}. Drop it, or choose another name.")
        with self._database.transaction():
            self._database.rows(
                f"CREATE TABLE {stored(name)} AS SELECT *, row_number() OVER () AS {ROWID} FROM ({query})",
                parameters,
            )
            self._database.rows(f"CREATE VIEW {quote(name)} AS SELECT * EXCLUDE ({ROWID}) FROM {stored(name)}")

    def create_from(self, name: str, frame: Any) -> None:
        """Copy in a DataFrame or an Arrow table."""
        with self._database.lock:
            self._database.sql.register("bayesloom_import", frame)
            try:
                self.create(name, "FROM bayesloom_import")
            finally:
                self._database.sql.unregister("bayesloom_import")

    def read(self, name: str) -> tuple[pd.DataFrame, Ints]:
        """The table's rows in order, and their rowids."""
        with self._database.lock:
            frame = self._database.sql.execute(f"FROM {stored(name)} ORDER BY {ROWID}").df()
        return frame, frame.pop(ROWID).to_numpy()
