"""Mending a file whose process was killed in the middle of one write.

At a checkpoint DuckDB rewrites its blocks of metadata in place, changing only their unused parts. A kill can cut
that write short. All that is in use is then still there, but the block's checksum is wrong, and DuckDB refuses the
whole file.
"""

import re
from collections.abc import Callable
from pathlib import Path

import duckdb

from bayesloom.engine.store.quoting import quote

_MISMATCH = re.compile(r"computed checksum (\d+) does not match stored checksum (\d+) in block at location (\d+)")
_HEADER_BYTES = 3 * 4096


def mend_torn_blocks(path: Path, connect: Callable[[], duckdb.DuckDBPyConnection]) -> None:
    """Correct the checksums of metadata. If any other damage shows, the file is left as it was.

    `connect` opens the file to read.
    """
    originals: dict[int, int] = {}
    is_mended = False
    try:
        while True:
            try:
                with connect() as connection:
                    is_mended = originals.keys() <= _read_metadata(connection)
                return
            except duckdb.Error as error:
                if not (found := _MISMATCH.search(str(error))) or int(found[3]) in originals:
                    return
                computed, stored, location = map(int, found.groups())
                originals[location] = stored
                _write_checksum(path, location, computed)
    finally:
        for location, stored in () if is_mended else originals.items():
            _write_checksum(path, location, stored)


def _read_metadata(connection: duckdb.DuckDBPyConnection) -> set[int]:
    """Read all of it, since a table's is otherwise left until it is used. Returns where its blocks lie."""
    tables = "SELECT schema_name, table_name FROM system.main.duckdb_tables()"
    for names in connection.execute(tables).fetchall():
        table = ".".join(map(quote, names))
        connection.execute("SELECT count(*) FROM system.main.pragma_storage_info(?)", [table]).fetchall()
    offsets = "SELECT block_id * block_size FROM system.main.pragma_metadata_info(), system.main.pragma_database_size()"
    return {_HEADER_BYTES + offset for [offset] in connection.execute(offsets).fetchall()}


def _write_checksum(path: Path, location: int, checksum: int) -> None:
    with path.open("r+b") as file:
        file.seek(location)
        file.write(checksum.to_bytes(8, "little"))
