"""Copying what can be read of a damaged file into a new one."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import duckdb

from bayesloom.engine.errors import Error
from bayesloom.engine.notes import warn
from bayesloom.engine.store import corruption
from bayesloom.engine.store.corruption import TableName
from bayesloom.engine.store.frames import FrameOrigin
from bayesloom.engine.store.opening import (
    as_path,
    atomic_new_file,
    connect_duckdb,
    copy_database,
    explain_file_errors,
    require_duckdb_file,
    wal_path,
)
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWID

_TRIAL = "import duckdb, sys; duckdb.connect(sys.argv[1], True).execute(sys.argv[2]).fetchall()"
# Each of these tables of the catalog means nothing without those before it.
_MODELLING = ("populations", "variables", "generators", "models", "refinements", "rules")


def recover(path: str | os.PathLike[str], to: str | os.PathLike[str] | None = None) -> Path:
    """Copy what can be read of a damaged database into a new file. The original is only read.

    Parameters
    ----------
    path : str or path
        The damaged file.
    to : str or path, optional
        The new file, which must not exist. By default work.bdb is copied to work.recovered.bdb.

    Returns
    -------
    pathlib.Path
        The new file.

    Warns
    -----
    BayesloomWarning
        Always: it names all that is lost or may be wrong, or says that no table is damaged.
    """
    source = as_path(path)
    target = source.with_name(f"{source.stem}.recovered{source.suffix}") if to is None else as_path(to)
    with explain_file_errors("recover", source), atomic_new_file(target) as draft:
        require_duckdb_file(source)
        with tempfile.TemporaryDirectory(prefix=".bayesloom-", dir=target.parent) as folder:
            findings = _salvage(source, Path(folder, source.name), draft)
    warn(" ".join([f"Recovered {str(source)!r} into {str(target)!r}.", *(findings or ["No table is damaged."])]))
    return target


def _salvage(source: Path, scratch: Path, draft: Path) -> list[str]:
    """Make DuckDB accept a scratch copy, and fill the draft from that. Returns what the user must be told."""
    shutil.copyfile(source, scratch)
    offsets = _rewrite_checksums(scratch)
    if not _runs_without_crash(scratch, "SELECT 1"):
        raise Error(f"Nothing can be recovered from {str(source)!r}: its list of tables cannot be read.")
    with connect_duckdb(scratch, read_only=True) as connection:
        size = corruption.expected_size(connection)
    os.truncate(scratch, max(size, scratch.stat().st_size))
    offsets |= _rewrite_checksums(scratch)

    findings = []
    if wal_path(source).exists():
        shutil.copyfile(wal_path(source), wal_path(scratch))
        if not _runs_without_crash(scratch, "SELECT 1"):
            wal_path(scratch).unlink()
            findings.append(f"Lost: the latest changes, since {wal_path(source).name!r} cannot be read.")

    with connect_duckdb(scratch, read_only=True) as connection:
        tables, is_all_in_doubt = corruption.list_tables(connection), corruption.holds_metadata(connection, offsets)
        doubtful = {} if is_all_in_doubt else corruption.columns_in_blocks(connection, offsets)
        damaged = [table for table in (tables if is_all_in_doubt else doubtful) if not _can_copy(scratch, table, "*")]
        rescues = {table: _rescue_columns(connection, scratch, table, doubtful.get(table)) for table in damaged}
    with connect_duckdb(scratch) as connection:
        connection.execute("PRAGMA disable_checkpoint_on_shutdown")
        lost = _empty_tables(connection, [table for table in damaged if not rescues[table]])
        for table in (table for table in damaged if table not in lost):
            connection.execute(
                f"CREATE OR REPLACE TABLE {table.sql} AS SELECT {_select_replacing(rescues[table])} FROM {table.sql}"
            )
        copy_database(connection, draft)

    if lost:
        findings.append(f"Lost: {'; '.join(map(_describe, lost))}.")
    if blanked := [_describe(table, columns) for table, columns in rescues.items() if columns]:
        findings.append(f"Blank wherever they could not be read: {'; '.join(blanked)}.")
    if is_all_in_doubt:
        names = ", ".join(_describe(table) for table in tables if table.schema != "bayesloom_catalog")
        findings.append(
            "The damage is in the part that describes every table, so the copy cannot vouch for the models, nor for "
            f"{names or 'any table'}. A kill during a save leaves such damage with all values intact."
        )
    if kept := [_describe(table, columns) for table, columns in doubtful.items() if table not in lost]:
        findings.append(f"Values may be wrong, so the copy cannot vouch for: {'; '.join(kept)}.")
    return findings


def _rewrite_checksums(scratch: Path) -> set[int]:
    wrong = corruption.wrong_checksums(scratch)
    with scratch.open("r+b") as file:
        for offset, checksum in wrong.items():
            file.seek(offset)
            file.write(checksum.to_bytes(8, "little"))
    return set(wrong)


def _runs_without_crash(scratch: Path, query: str) -> bool:
    """Whether the query runs. It gets a process of its own, since bytes that no checksum guards can crash DuckDB."""
    return not subprocess.run([sys.executable, "-c", _TRIAL, scratch, query], capture_output=True).returncode


def _can_copy(scratch: Path, table: TableName, columns: str) -> bool:
    return _runs_without_crash(scratch, f"CREATE TEMP TABLE trial AS SELECT {columns} FROM {table.sql}")


def _rescue_columns(
    connection: duckdb.DuckDBPyConnection, scratch: Path, table: TableName, suspects: Collection[str] | None
) -> dict[str, str]:
    """For each column that keeps a table from being read, the SQL for what is left of it. Empty if that is no help."""
    if not suspects or table.schema == "bayesloom_catalog":
        return {}
    rescues = {}
    for column, sql_type, *_ in connection.execute(f"DESCRIBE {table.sql}").fetchall():
        if column in suspects and not _can_copy(scratch, table, quote(column)):
            sound_texts = f"try(system.main.decode(system.main.encode({quote(column)})))"
            keeps_some = sql_type == "VARCHAR" and _can_copy(scratch, table, sound_texts)
            rescues[column] = sound_texts if keeps_some else f"NULL::{sql_type}"
    return rescues if rescues and ROWID not in rescues and _can_copy(scratch, table, _select_replacing(rescues)) else {}


def _select_replacing(replacements: Mapping[str, str]) -> str:
    return f"* REPLACE ({', '.join(f'{sql} AS {quote(column)}' for column, sql in replacements.items())})"


def _empty_tables(connection: duckdb.DuckDBPyConnection, lost: Collection[TableName]) -> list[TableName]:
    """Leave these tables with no rows, and the catalog sound. Returns all that were emptied."""
    listed = set(corruption.list_tables(connection))
    modelling = [table for name in _MODELLING if (table := TableName("bayesloom_catalog", name)) in listed]
    first = next((place for place, table in enumerate(modelling) if table in lost), len(modelling))
    emptied = list(dict.fromkeys([*lost, *modelling[first:]]))
    for table in emptied:
        connection.execute(f"CREATE OR REPLACE TABLE {table.sql} AS FROM {table.sql} WHERE false")
    if TableName("bayesloom_catalog", "tables") in lost:
        for table in (table for table in corruption.list_tables(connection) if table.schema == "bayesloom_rows"):
            entry = f"SELECT ?, coalesce(system.main.max({ROWID}), 0), ? FROM {table.sql}"
            connection.execute(
                f"INSERT INTO bayesloom_catalog.tables {entry}", [table.name.lower(), FrameOrigin().to_json()]
            )
    return emptied


def _describe(table: TableName, columns: Iterable[str] = ()) -> str:
    if table.schema == "bayesloom_catalog":
        return "the tables' pandas dtypes" if table.name == "tables" else f"the {table.name}"
    name = table.name if table.schema == "bayesloom_rows" else ".".join(table)
    listed = ", ".join(sorted("rowid" if column == ROWID else column for column in columns))
    return f"table {name!r}" + (f" ({listed})" if listed else "")
