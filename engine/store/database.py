"""The DuckDB connection, its transactions, and the layout of a bayesloom file."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb

from bayesloom.engine.errors import Error

FORMAT_VERSION = 1

_LAYOUT = f"""
CREATE SCHEMA bayesloom_rows;
CREATE SCHEMA bayesloom_catalog;
CREATE TABLE bayesloom_catalog.format AS SELECT {FORMAT_VERSION} AS version;
CREATE SEQUENCE bayesloom_catalog.ids;
CREATE TABLE bayesloom_catalog.populations (id INTEGER, name TEXT, table_name TEXT, implicit BOOLEAN);
CREATE TABLE bayesloom_catalog.variables (
    population_id INTEGER, colno INTEGER, name TEXT, stattype TEXT, description BLOB);
CREATE TABLE bayesloom_catalog.generators (
    id INTEGER, population_id INTEGER, name TEXT, family TEXT, options TEXT, implicit BOOLEAN);
CREATE TABLE bayesloom_catalog.models (
    generator_id INTEGER, number INTEGER, iterations INTEGER, stopped BOOLEAN, arrays BLOB);

CREATE VIEW bayesdb_population AS SELECT id, name, table_name AS tabname, implicit FROM bayesloom_catalog.populations;
CREATE VIEW bayesdb_variable AS SELECT population_id, name, colno, stattype FROM bayesloom_catalog.variables;
CREATE VIEW bayesdb_generator AS
    SELECT id, name, population_id, family AS backend, implicit FROM bayesloom_catalog.generators;
CREATE VIEW bayesdb_generator_model AS SELECT generator_id, number AS modelno, iterations FROM bayesloom_catalog.models;
"""
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "storage_compatibility_version": "v1.4.0",
}


def quote(name: str) -> str:
    """A name as a SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


class Database:
    """One connection, which statements and workers take turns on."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        try:
            self.sql = duckdb.connect(":memory:" if path is None else os.fspath(path), config=_SETTINGS)
        except duckdb.Error as error:
            raise Error(f"Cannot open {path}: {error}") from None
        self.lock = threading.RLock()
        self._in_transaction = False
        if not self.rows("SELECT 1 FROM duckdb_schemas() WHERE schema_name = 'bayesloom_catalog'"):
            with self.transaction():
                self.sql.execute(_LAYOUT)

    def rows(self, query: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self.lock:
            return self.sql.execute(query, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Everything inside happens, or nothing does."""
        with self.lock:
            if self._in_transaction:
                yield
                return
            self.sql.begin()
            self._in_transaction = True
            try:
                yield
                self.sql.commit()
            except BaseException:
                self.sql.rollback()
                raise
            finally:
                self._in_transaction = False

    def close(self) -> None:
        with self.lock:
            self.sql.close()
