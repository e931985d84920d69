"""The layout of a bayesloom file, and the checks that come before opening one. docs/limits.md describes it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from bayesloom.engine.errors import Error
from bayesloom.engine.store import corruption
from bayesloom.engine.store.quoting import literal, quote

FORMAT_VERSION = 3

_CATALOG = {
    "format": "version INTEGER",
    "tables": "name TEXT, last_rowid BIGINT, origin TEXT",
    "populations": """id INTEGER, name TEXT, table_name TEXT, implicit BOOLEAN, revision INTEGER, last_key INTEGER,
        weights TEXT, groups TEXT, set_aside TEXT[]""",
    "variables": "population_id INTEGER, key INTEGER, colno INTEGER, name TEXT, stattype TEXT, description BLOB",
    "generators": "id INTEGER, population_id INTEGER, name TEXT, family TEXT, implicit BOOLEAN, settings TEXT",
    "models": """generator_id INTEGER, number INTEGER, iterations BIGINT, stopped BOOLEAN, revision INTEGER,
        arrays BLOB""",
    "refinements": "generator_id INTEGER, revision INTEGER, effort DOUBLE, arrays BLOB",
    "rules": "population_id INTEGER, choices TEXT",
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
# What brings a file of each earlier format to the next. Stored models are read as they are.
_MIGRATIONS = {
    1: f"""ALTER TABLE bayesloom_catalog.populations ADD COLUMN weights TEXT;
    ALTER TABLE bayesloom_catalog.populations ADD COLUMN groups TEXT;
    CREATE TABLE bayesloom_catalog.refinements ({_CATALOG["refinements"]});
    CREATE TABLE bayesloom_catalog.rules ({_CATALOG["rules"]});
    INSERT INTO bayesloom_catalog.rules SELECT id, '{{"waits": true}}' FROM bayesloom_catalog.populations""",
    2: "ALTER TABLE bayesloom_catalog.populations ADD COLUMN set_aside TEXT[] DEFAULT []",
}
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "storage_compatibility_version": "v1.4.0",
    # A query is compiled by trying parts of it, and a name that does not bind there must not end a transaction.
    "default_transaction_invalidation_policy": "SYNTACTIC_ERRORS_DO_NOT_INVALIDATE",
}
IN_MEMORY = (None, "", ":memory:")
_SCHEMAS = ("bayesloom_rows", "bayesloom_catalog", "information_schema", "pg_catalog")


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"A database's path must be text; this is a {type(path).__name__}.")
    if path in IN_MEMORY:
        raise Error("Name a file, such as 'work.bdb'.")
    return Path(path).expanduser().resolve()


def wal_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def is_vacant(path: Path) -> bool:
    """Whether nothing would be lost by putting a file there."""
    return not path.exists() or (path.is_file() and not path.stat().st_size)


def open_database(path: Path | None) -> duckdb.DuckDBPyConnection:
    """Connect to a file of ours, making it if need be. Any other file, or a damaged one, is left as it was."""
    if path is None:
        return connect_duckdb(":memory:").execute(_LAYOUT)
    with explain_file_errors("open", path):
        if is_vacant(path):
            with atomic_new_file(path) as draft, connect_duckdb(draft) as connection:
                connection.execute(f"BEGIN; {_LAYOUT} COMMIT; CHECKPOINT")
            return connect_duckdb(path)
        version, connection = _check_file(path), connect_duckdb(path)
        for earlier in range(version, FORMAT_VERSION):
            connection.execute(
                f"BEGIN; {_MIGRATIONS[earlier]}; UPDATE bayesloom_catalog.format SET version = {earlier + 1}; COMMIT"
            )
        return connection


@contextmanager
def explain_file_errors(verb: str, path: Path) -> Iterator[None]:
    """Turn the system's and DuckDB's errors about a file into ones that say what to do."""
    try:
        yield
    except OSError as error:
        raise Error(f"Cannot {verb} {str(path)!r}: {error.strerror}.") from None
    except duckdb.Error as error:
        if "lock" in str(error).lower().split() or "another process" in str(error):
            raise Error(
                f"{str(path)!r} is open in another notebook or program. Close it there, or work on a copy."
            ) from None
        if verb == "open" and corruption.is_corruption(error):
            raise corruption.corruption_error(path, error) from None
        raise Error(f"Cannot {verb} {str(path)!r}: {error}") from None


def database_name(connection: duckdb.DuckDBPyConnection) -> str:
    """What SQL calls the database."""
    return str(connection.execute("SELECT system.main.current_database()").fetchall()[0][0])


def connect_duckdb(path: Path | str, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(path, read_only, _SETTINGS)
    # A file gives the same answers wherever it is opened, and DuckDB's own bar would print from workers.
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar_print = false; SET enable_progress_bar = true")
    # DuckDB names a database after its file, and cannot tell that from a schema of the same name.
    if (name := database_name(connection)).lower() in _SCHEMAS:
        connection.execute(f"ALTER DATABASE {name} SET ALIAS TO {name}_db; USE {name}_db")
    return connection


@contextmanager
def atomic_new_file(path: Path) -> Iterator[Path]:
    """Give a path to build a file at. It is then moved into its place, so that a kill never leaves half of one."""

    def require_room() -> None:
        if not path.parent.is_dir():
            raise Error(f"Cannot create {str(path)!r}: there is no folder {str(path.parent)!r}.")
        if not is_vacant(path):
            raise Error(f"Cannot create {str(path)!r}: it exists, and is never overwritten. Choose another name.")

    require_room()
    draft = path.with_name(f".{path.name}.{os.getpid()}.new")
    try:
        yield draft
        require_room()
        # The log of a deleted file must not be replayed on this one.
        wal_path(path).unlink(missing_ok=True)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
        wal_path(draft).unlink(missing_ok=True)


def copy_database(connection: duckdb.DuckDBPyConnection, path: Path, then: str = "") -> None:
    """Write all of the connection's database to a new file. The SQL of `then` knows that as bayesloom_copy."""
    source = quote(database_name(connection))
    connection.execute(f"ATTACH {literal(str(path))} AS bayesloom_copy (TYPE duckdb)")
    try:
        connection.execute(f"COPY FROM DATABASE {source} TO bayesloom_copy; {then}; CHECKPOINT bayesloom_copy")
    finally:
        connection.execute("DETACH bayesloom_copy")


def _foreign_file_error(path: Path) -> Error:
    return Error(
        f"{str(path)!r} is not a bayesloom database, and was left as it is. To read data from a file, "
        "open a new database and run CREATE TABLE t FROM 'file'."
    )


def require_duckdb_file(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(12)[8:] != b"DUCK":
            raise _foreign_file_error(path)


def _check_file(path: Path) -> int:
    """Refuse a file that is foreign, damaged or too new, without writing to it. Returns the version of its format."""
    require_duckdb_file(path)
    wrong = corruption.wrong_checksums(path)
    with connect_duckdb(path, read_only=True) as connection:
        # Only true tables are read: a view or a macro in their place would run the file's own SQL.
        tables = {name for schema, name in corruption.list_tables(connection) if schema == "bayesloom_catalog"}
        suspects = {*wrong, *corruption.missing_blocks(path, corruption.expected_size(connection))}
        if (
            tables
            and suspects
            and (corruption.holds_metadata(connection, suspects) or corruption.columns_in_blocks(connection, suspects))
        ):
            raise corruption.corruption_error(
                path, "Corrupt database file: a block that is in use is missing, or fails its checksum."
            )
        found = "format" in tables and connection.execute("FROM bayesloom_catalog.format").fetchone()
    if found and isinstance(found[0], int) and found[0] > FORMAT_VERSION:
        raise Error(
            f"{str(path)!r} was written by a newer bayesloom (format {found[0]}; this one reads up to "
            f"{FORMAT_VERSION}). Upgrade bayesloom to open it."
        )
    if not found or found[0] not in (*_MIGRATIONS, FORMAT_VERSION):
        raise _foreign_file_error(path)
    if not tables >= _CATALOG.keys() - ({"refinements", "rules"} if found[0] == 1 else set()):
        raise _foreign_file_error(path)
    return int(found[0])
