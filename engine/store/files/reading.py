"""From a path to a table, by whichever reader its ending calls for."""

import csv
import itertools
import os
import re
import zipfile
import zlib
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pyarrow as pa
from python_calamine import CalamineError

from bayesloom.engine.errors import Error, suggest
from bayesloom.engine.store.files import labelled
from bayesloom.engine.store.files.columnar import read_arrow, scan_parquet
from bayesloom.engine.store.files.decoding import COMPRESSIONS, JSON_ENDINGS, read_as_utf8
from bayesloom.engine.store.files.delimited import read_delimited
from bayesloom.engine.store.files.json_records import read_json
from bayesloom.engine.store.files.options import FileOptions
from bayesloom.engine.store.files.workbooks import read_workbook, sheet_heights
from bayesloom.engine.store.frames import Imported
from bayesloom.engine.store.tables import Scan

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_ARROW = (".feather", ".arrow", ".arrows", ".ipc")
_READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
    CalamineError,
    ParseError,
)


def read_file(path: str, options: FileOptions) -> Imported | Scan:
    file = Path(path).expanduser()
    try:
        if not file.is_file():
            neighbours = [other.name for other in itertools.islice(file.parent.glob(f"*{file.suffix}"), 1000)]
            raise Error(f"There is no file {path!r} (looking from {Path.cwd()}).{suggest(file.name, neighbours)}")
        return _read(file, options)
    except _READ_ERRORS as error:
        is_empty = os.path.isfile(file) and not file.stat().st_size
        raise Error(f"Cannot read {path!r}: {'it is empty.' if is_empty else error}") from None


def is_data_file(file: Path) -> bool:
    """Whether its ending is one that tables usually have. A file with any other is read as delimited text."""
    text = (".csv", ".tsv", ".tab", ".txt", ".dat", ".zip", *JSON_ENDINGS, *COMPRESSIONS)
    return file.suffix.lower() in (*text, *_WORKBOOKS, *_PARQUET, *_ARROW, *labelled.READERS)


def sheets_of(file: Path) -> dict[str, int]:
    """The lines in each sheet of a workbook that has several. Nothing for a file that `read_file` will refuse."""
    try:
        return sheet_heights(file.expanduser()) if file.suffix.lower() in _WORKBOOKS else {}
    except _READ_ERRORS:
        return {}


def _read(file: Path, options: FileOptions) -> Imported | Scan:
    ending = file.suffix.lower()
    if ending in (*_PARQUET, *_ARROW):
        options.allow_only("A Parquet or Arrow file")
        return scan_parquet(file) if ending in _PARQUET else read_arrow(file)
    if ending in labelled.READERS:
        options.allow_only("A Stata, SPSS or SAS file", "encoding", "labels")
        return labelled.read_labelled(file, options)
    if ending in _WORKBOOKS:
        return read_workbook(file, options)
    content, notes = read_as_utf8(file, options)
    inner_ending = Path(file.stem).suffix.lower() if ending in COMPRESSIONS else ending
    # Under any other name, an object's first key gives JSON away.
    if inner_ending in JSON_ENDINGS or (re.match(rb'\s*(\[\s*)?\{\s*"[^"]*"\s*:', content) and not options.delimiter):
        options.allow_only("A JSON file", "encoding", "dates", "years_from", "decimal", "missing", "text", "convert")
        imported = read_json(content.decode(), file, options)
    else:
        imported = read_delimited(content, file, options)
    return imported._replace(notes=[*notes, *imported.notes])
