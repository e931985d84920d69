"""The layout of a bayesloom file, and the checks that come before opening one. docs/limits.md describes it."""

import os
from pathlib import Path
from typing import Any

import duckdb

from bayesloom.engine.errors import Error
from bayesloom.engine.store.mending import mend_torn_blocks

FORMAT_VERSION = 1

_CATALOG = {
    "format": "version INTEGER",
    "tables": "name TEXT, last_rowid BIGINT, origin TEXT",
    "populations": "id INTEGER, name TEXT, table_name TEXT, implicit BOOLEAN, revision INTEGER, last_key INTEGER",
    "variables": "population_id INTEGER, key INTEGER, colno INTEGER, name TEXT, stattype TEXT, description BLOB",
    "generators": "id INTEGER, population_id INTEGER, name TEXT, family TEXT, implicit BOOLEAN, settings TEXT",
    "models": """generator_id INTEGER, number INTEGER, iterations BIGINT, stopped BOOLEAN, revision INTEGER,
        arrays BLOB""",
}
_LAYOUT = f"""
CREATE SCHEMA bayesloom_rows;
CREATE SCHEMA bayesloom_catalog;
{"".join(f"CREATE TABLE bayesloom_catalog.{name} ({columns});" for name, columns in _CATALOG.items())}
INSERT INTO bayesloom_catalog.format VALUES ({FORMAT_VERSION});

CREATE VIEW bayesdb_population AS SELECT id, name, table_name AS tabname, implicit FROM bayesloom_catalog.populations;
CREATE VIEW bayesdb_variable AS
    SELECT population_id, name, colno, stattype FROM bayesloom_catalog.variables ORDER BY population_id, colno;
CREATE VIEW bayesdb_generator AS
    SELECT id, name, population_id, family AS backend, implicit FROM bayesloom_catalog.generators;
CREATE VIEW bayesdb_generator_model AS
    SELECT generator_id, number AS modelno, iterations FROM bayesloom_catalog.models ORDER BY generator_id, number;
"""
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "storage_compatibility_version": "v1.4.0",
}


def open_database(path: Path | None) -> duckdb.DuckDBPyConnection:
    """Connect to a file of ours, making it if need be. Any other file is refused, and left as it was."""
    try:
        if path is None:
            return _connect(":memory:").execute(_LAYOUT)
        if path.exists() and (path.is_dir() or path.stat().st_size):
            _check(path)
        else:
            _create(path)
        return _connect(path)
    except OSError as error:
        raise Error(f"Cannot open {str(path)!r}: {error.strerror}.") from None
    except duckdb.Error as error:
        if "lock" in str(error).lower().split() or "another process" in str(error):
            raise Error(
                f"{str(path)!r} is open in another notebook or program. Close it there, or work on a copy."
            ) from None
        raise Error(f"Cannot open {str(path)!r}: {error}") from None


def _connect(path: Path | str, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(path, read_only, _SETTINGS)
    # A file gives the same answers wherever it is opened, and DuckDB's own bar would print from workers.
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar_print = false; SET enable_progress_bar = true")
    return connection


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _create(path: Path) -> None:
    """Build the file beside its place and then move it in, so that a kill never leaves half of one."""
    if not path.parent.is_dir():
        raise Error(f"Cannot create {str(path)!r}: there is no folder {str(path.parent)!r}.")
    draft = path.with_name(f".{path.name}.{os.getpid()}.new")
    try:
        with _connect(draft) as connection:
            connection.execute(f"BEGIN; {_LAYOUT} COMMIT; CHECKPOINT")
        # The log of a deleted file must not be replayed on this one.
        _log_of(path).unlink(missing_ok=True)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
        _log_of(draft).unlink(missing_ok=True)


def _check(path: Path) -> None:
    foreign = Error(
        f"{str(path)!r} is not a bayesloom database, and was left as it is. To read data from a file, "
        "open a new database and run CREATE TABLE t FROM 'file'."
    )
    with path.open("rb") as file:
        if file.read(12)[8:] != b"DUCK":
            raise foreign
    # Only a process that did not close the file leaves its log behind.
    if _log_of(path).exists():
        mend_torn_blocks(path, lambda: _connect(path, read_only=True))
    with _connect(path, read_only=True) as connection:
        # Only true tables are read: a view or a macro in their place would run the file's own SQL.
        listed = connection.execute("SELECT schema_name, table_name FROM system.main.duckdb_tables()").fetchall()
        tables = {name for schema, name in listed if schema == "bayesloom_catalog"}
        found = "format" in tables and connection.execute("FROM bayesloom_catalog.format").fetchone()
    if found and isinstance(found[0], int) and found[0] > FORMAT_VERSION:
        raise Error(
            f"{str(path)!r} was written by a newer bayesloom (format {found[0]}; this one reads up to "
            f"{FORMAT_VERSION}). Upgrade bayesloom to open it."
        )
    if not found or found[0] != FORMAT_VERSION or not tables >= _CATALOG.keys():
        raise foreign
