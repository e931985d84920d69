"""Finding the damage in a file, without writing to it.

DuckDB checks a block only when it reads it, so by itself it would go on writing to a file that is damaged elsewhere.
"""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

from bayesloom.engine.errors import Error
from bayesloom.engine.store.quoting import quote

# A DuckDB file is three headers and then blocks. Each begins with a checksum of the rest of it.
_HEADER_BYTES, _BLOCK_BYTES = 4096, 2**18
_FIRST_BLOCK = 3 * _HEADER_BYTES
_CHECKSUM_START, _CHECKSUM_FACTOR = 5381, np.uint64(0xBF58476D1CE4E5B9)


class TableName(NamedTuple):
    schema: str
    name: str

    @property
    def sql(self) -> str:
        return f"{quote(self.schema)}.{quote(self.name)}"


def corruption_error(path: Path, detail: object) -> Error:
    return Error(
        f"Cannot open {str(path)!r}: it is damaged, and was left as it is. To copy what can be read into a new file, "
        f"and learn what is in doubt, run:\n    bayesloom.recover({str(path)!r})\n{detail}"
    )


def is_corruption(error: BaseException) -> bool:
    """Whether DuckDB found that the bytes of a database or its log are not what it wrote."""
    signs = ("Corrupt database file", "Corrupt WAL file", "Could not read enough bytes")
    return isinstance(error, duckdb.Error) and any(sign in str(error) for sign in signs)


def wrong_checksums(path: Path) -> dict[int, int]:
    """For each header or block that fails its checksum, by its offset: the checksum that would suit its bytes.

    A block that is not in use may fail, and does no harm.
    """
    size, wrong = path.stat().st_size, {}
    with path.open("rb") as file:
        for offset in [*range(0, _FIRST_BLOCK, _HEADER_BYTES), *range(_FIRST_BLOCK, size, _BLOCK_BYTES)]:
            n_bytes = _HEADER_BYTES if offset < _FIRST_BLOCK else _BLOCK_BYTES
            words = np.frombuffer(file.read(n_bytes).ljust(n_bytes, b"\0"), "<u8")
            checksum = _CHECKSUM_START ^ int(np.bitwise_xor.reduce(words[1:] * _CHECKSUM_FACTOR))
            if checksum != int(words[0]):
                wrong[offset] = checksum
    return wrong


def expected_size(connection: duckdb.DuckDBPyConnection) -> int:
    """How many bytes the file should have."""
    [(n_blocks,)] = connection.execute("SELECT total_blocks FROM system.main.pragma_database_size()").fetchall()
    return _offset_of(n_blocks)


def missing_blocks(path: Path, size: int) -> range:
    """The offsets of the blocks that a file which should have `size` bytes lacks, in whole or in part."""
    return range(_offset_of((path.stat().st_size - _FIRST_BLOCK) // _BLOCK_BYTES), size, _BLOCK_BYTES)


def list_tables(connection: duckdb.DuckDBPyConnection) -> list[TableName]:
    listed = connection.execute("SELECT schema_name, table_name FROM system.main.duckdb_tables()").fetchall()
    return [TableName(*names) for names in listed]


def holds_metadata(connection: duckdb.DuckDBPyConnection, offsets: Collection[int]) -> bool:
    """Whether any of these blocks is a header or metadata.

    Metadata says where each table's values are, and itself holds those of a column that does not vary.
    """
    blocks = connection.execute("SELECT block_id FROM system.main.pragma_metadata_info()").fetchall()
    return any(offset < _FIRST_BLOCK for offset in offsets) or any(_offset_of(block) in offsets for [block] in blocks)


def columns_in_blocks(connection: duckdb.DuckDBPyConnection, offsets: Collection[int]) -> dict[TableName, set[str]]:
    """The columns that have values in these blocks."""
    query = "SELECT column_name, block_id, additional_block_ids FROM system.main.pragma_storage_info(?)"
    found = defaultdict(set)
    for table in list_tables(connection):
        for column, block, more in connection.execute(query, [table.sql]).fetchall():
            if block is not None and any(_offset_of(each) in offsets for each in [block, *(more or ())]):
                found[table].add(column)
    return dict(found)


def _offset_of(block: int) -> int:
    return _FIRST_BLOCK + block * _BLOCK_BYTES
