"""Reading Parquet and Arrow files, which keep their own columns and types."""

import glob
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet

from bayesloom.engine.errors import Error
from bayesloom.engine.store.files.decoding import require_room
from bayesloom.engine.store.frames import Imported, column_names, enum_types, storable
from bayesloom.engine.store.quoting import literal, quote
from bayesloom.engine.store.tables import ROWID, Scan


def scan_parquet(file: Path) -> Scan:
    """DuckDB streams the file into the table, so it need not fit in memory."""
    with pyarrow.parquet.ParquetFile(file) as reader:
        schema, n_rows = reader.schema_arrow, reader.metadata.num_rows
    columns = [f"#{place + 1} AS {quote(name)}" for place, name in _data_columns(schema).items()]
    # The reader's own row number lets it work in parallel, unless a column hides it.
    rowid = "row_number() OVER ()" if "file_row_number" in map(str.lower, schema.names) else "file_row_number + 1"
    source = f"read_parquet({literal(glob.escape(str(file.resolve())))}, hive_partitioning = false)"
    return Scan(f"SELECT {', '.join(columns)}, {rowid} AS {ROWID} FROM {source}", n_rows, len(columns))


def read_arrow(file: Path) -> Imported:
    """Feather of either version, or an Arrow stream."""
    # Feather is compressed by default.
    require_room(file.stat().st_size * 4, file)
    with pa.OSFile(str(file)) as source:
        is_stream = source.read(4) == b"\xff\xff\xff\xff"
        source.seek(0)
        table = pa.ipc.open_stream(source).read_all() if is_stream else pyarrow.feather.read_table(source)
    # Arrow trusts a file's offsets, and DuckDB would follow damaged ones out of the buffer.
    table.validate(full=True)
    arrays = {name: _storable(name, table.column(place)) for place, name in _data_columns(table.schema).items()}
    return Imported(pa.table(arrays), sql_types=enum_types(arrays))


def _data_columns(schema: Any) -> dict[int, str]:
    """Each column's name by its place. pandas saves the row numbers of a filtered frame as one more column."""
    return {
        place: name
        for place, name in enumerate(column_names(schema.names))
        if not (name == "__index_level_0__" and pa.types.is_integer(schema.types[place]))
    }


def _storable(name: str, column: Any) -> Any:
    kind = column.type
    if pa.types.is_dictionary(kind) and kind.ordered and kind.value_type in (pa.string(), pa.large_string()):
        labelled = column.unify_dictionaries().combine_chunks()
        return labelled if len(labelled.dictionary) else labelled.cast(pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
    if (array := storable(column)) is None:
        raise Error(f"Column {name!r} has the type {kind}, which a table cannot hold. Save the file without it.")
    return array
