"""Reading a file into typed columns. A library splits it into text cells; the typing is ours."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from bayesloom.engine.errors import Error

_MISSING = pa.array(["", "?", "NA", "N/A", "NaN", "NULL"])


def read_file(path: str) -> pa.Table:
    if not Path(path).is_file():
        raise Error(f"There is no file {path!r} (looking from {Path.cwd()}).")
    try:
        names = csv.open_csv(path).schema.names
        cells = csv.read_csv(path, convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())))
    except pa.ArrowInvalid as error:
        raise Error(f"Cannot read {path!r}: {error}") from None
    return pa.table([_typed(column) for column in cells.columns], names=names)


def _typed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.if_else(pc.is_in(cells, _MISSING), None, cells)
    if not pc.any(pc.match_substring_regex(pc.unique(cells), r"^0\d")).as_py():
        for number in (pa.int64(), pa.float64()):
            try:
                return cells.cast(number)
            except pa.ArrowInvalid:
                continue
    return cells
