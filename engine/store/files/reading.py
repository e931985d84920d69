"""From a path to a table, by whichever reader its ending calls for."""

import csv
import glob
import itertools
import zipfile
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError

from bayesloom.engine.errors import Error, suggest
from bayesloom.engine.store.files.cells import type_columns
from bayesloom.engine.store.files.margins import trim
from bayesloom.engine.store.files.options import FileOptions
from bayesloom.engine.store.files.texts import read_text
from bayesloom.engine.store.files.workbooks import read_workbook
from bayesloom.engine.store.frames import Imported, column_names
from bayesloom.engine.store.quoting import literal, quote
from bayesloom.engine.store.tables import ROWID, Scan

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
    CalamineError,
)


def read_file(path: str, options: FileOptions) -> Imported | Scan:
    file = Path(path).expanduser()
    try:
        if not file.is_file():
            neighbours = [other.name for other in itertools.islice(file.parent.glob(f"*{file.suffix}"), 1000)]
            raise Error(f"There is no file {path!r} (looking from {Path.cwd()}).{suggest(file.name, neighbours)}")
        if file.suffix.lower() in (".parquet", ".pq"):
            if options != FileOptions():
                raise Error("A Parquet file keeps its own columns and types, so it takes no options.")
            return _scan_parquet(file)
        grid = (read_workbook if file.suffix.lower() in _WORKBOOKS else read_text)(file, options)
        columns, left_out = trim(grid.columns) if options.header is None else (grid.columns, [])
        table, notes = type_columns(grid.header, columns, grid.delimiter, options)
    except _READ_ERRORS as error:
        raise Error(f"Cannot read {path!r}: {error}") from None
    return Imported(table, notes=grid.notes + left_out + notes)


def _scan_parquet(file: Path) -> Scan:
    """DuckDB streams the file into the table, so it need not fit in memory."""
    with pyarrow.parquet.ParquetFile(file) as reader:
        fields, n_rows = list(reader.schema_arrow), reader.metadata.num_rows
    names = column_names([field.name for field in fields])
    columns = [
        f"#{place} AS {quote(name)}"
        for place, (name, field) in enumerate(zip(names, fields, strict=True), 1)
        # pandas saves the row numbers of a filtered frame under this name.
        if not (name == "__index_level_0__" and pa.types.is_integer(field.type))
    ]
    # The reader's own row number lets it work in parallel, unless a column hides it.
    rowid = "row_number() OVER ()" if "file_row_number" in map(str.lower, names) else "file_row_number + 1"
    source = f"read_parquet({literal(glob.escape(str(file.resolve())))}, hive_partitioning = false)"
    return Scan(f"SELECT {', '.join(columns)}, {rowid} AS {ROWID} FROM {source}", n_rows, len(columns))
