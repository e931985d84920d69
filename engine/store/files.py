"""Reading a file as people save it. Libraries decode it and split it into text cells; cells.py types them."""

import csv
import datetime
import glob
import itertools
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from bayesloom.engine.errors import Error, suggest, unknown
from bayesloom.engine.limits import MAX_COLUMNS, require_at_most, require_memory
from bayesloom.engine.store.cells import is_number, type_columns
from bayesloom.engine.store.database import literal, quote
from bayesloom.engine.store.frames import Imported, column_names
from bayesloom.engine.store.margins import Row, count_filled, find_header, trim
from bayesloom.engine.store.options import FileOptions
from bayesloom.engine.store.tables import ROWID, Scan

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# On a tie the first wins: a comma is the likeliest of them to be part of a cell.
_DELIMITERS = "\t;|,"
_SAMPLE_ROWS = 200
_BLOCK = 2**24
# Bytes of memory for each byte of a file, while it is held as bytes, text, cells and typed columns.
_SWELL = 7
_ADVICE = "Import a part of it, or save it as Parquet."


class _Cells(NamedTuple):
    # Empty if the file has no header.
    header: Row
    columns: list[Any]
    notes: list[str]
    delimiter: str = ","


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
        cells = (_read_workbook if file.suffix.lower() in _WORKBOOKS else _read_text)(file, options)
        columns, left_out = trim(cells.columns) if options.header is None else (cells.columns, [])
        table, notes = type_columns(cells.header, columns, cells.delimiter, options)
    except (OSError, ValueError, csv.Error, pa.ArrowException, CalamineError) as error:
        raise Error(f"Cannot read {path!r}: {error}") from None
    return Imported(table, notes=cells.notes + left_out + notes)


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


def _read_workbook(file: Path, options: FileOptions) -> _Cells:
    # A workbook is zipped, and its cells become Python objects.
    require_memory(file.stat().st_size * 60, f"Reading {file.name!r}", _ADVICE)
    book = CalamineWorkbook.from_path(file)
    names, wanted = book.sheet_names, options.sheet
    if isinstance(wanted, int) and 1 <= wanted <= len(names):
        wanted = names[wanted - 1]
    if wanted is not None and wanted not in names:
        raise unknown("sheet", wanted, names)
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheet = None
    for name in visible if wanted is None else [str(wanted)]:
        # Newer versions of the reader warn of an option that older ones lack.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            candidate = book.get_sheet_by_name(name)
        sheet = candidate if sheet is None or not sheet.height else sheet
        # A sheet of notes may come before the data.
        if candidate.height > 1 and candidate.width > 1:
            sheet = candidate
            break
    if sheet is None or not sheet.height:
        raise Error(f"{file.name!r} is empty.")
    require_memory(sheet.total_height * sheet.total_width * 150, f"Reading {file.name!r}", _ADVICE)
    rows = [[_as_text(cell, options) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    start, notes = _find_header(rows[: _SAMPLE_ROWS + (options.header or 0)], options, file)
    if wanted is None and len(visible) > 1:
        notes.append(f"Of its {len(visible)} sheets, {sheet.name!r} was read; SHEET = 'name' picks another.")
    return _Cells(rows[start] if start >= 0 else [], _as_columns(rows[start + 1 :], len(rows[0])), notes)


def _find_header(rows: Sequence[Row], options: FileOptions, file: Path) -> tuple[int, list[str]]:
    if not any(map(count_filled, rows)):
        raise Error(f"{file.name!r} is empty.")
    return find_header(rows, options.header)


def _as_text(cell: Any, options: FileOptions) -> str:
    """A workbook's cells go through the same typing as a text file's, since people type numbers as text too."""
    if isinstance(cell, float):
        return (
            str(int(cell))
            if cell.is_integer() and abs(cell) < 1e15
            else repr(cell).replace(".", options.decimal or ".")
        )
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else _tidied(str(cell))


def _tidied(text: str) -> str:
    """Labels that look the same must be the same, however their accents and spaces were typed."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def _as_columns(rows: Sequence[Row], width: int) -> list[Any]:
    return [pa.chunked_array([[row[position] for row in rows]], pa.string()) for position in range(width)]


def _decode(file: Path, options: FileOptions) -> str:
    blocks: list[bytes] = []
    with pa.input_stream(str(file), compression="gzip" if file.suffix.lower() == ".gz" else "detect") as stream:
        require_memory(file.stat().st_size * _SWELL, f"Reading {file.name!r}", _ADVICE)
        # A compressed file's true size shows only as it is read.
        while block := stream.read(max(_BLOCK, file.stat().st_size)):
            blocks.append(block)
            require_memory(sum(map(len, blocks)) * (_SWELL - 1), f"Reading {file.name!r}", _ADVICE)
    encodings = [options.encoding] if options.encoding else ["utf_8", "utf_16", "cp1252"]
    # Any candidate that decodes will do, however odd the text looks. Nearly all bytes are cp1252, so it comes last.
    matches = charset_normalizer.from_bytes(b"".join(blocks), cp_isolation=encodings, threshold=100)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or (text := str(match))[:4096].count("\0") > min(len(text), 4096) / 20:
        raise Error(
            f"{file.name!r} is not text in {options.encoding or 'UTF-8, UTF-16 or cp1252'}. If it is text, name its "
            "encoding, as in (ENCODING = 'cp1250'); if not, give it the ending of its kind, such as .xlsx or .gz."
        )
    # Fixed-width exports pad cells with NULs.
    return _tidied(text.replace("\0", ""))


def _read_text(file: Path, options: FileOptions) -> _Cells:
    text = _decode(file, options)
    # One cell may be as long as the file.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    n_rows = _SAMPLE_ROWS + min(options.header or 0, len(text))
    samples = {mark: list(itertools.islice(_rows(text, mark), n_rows)) for mark in options.delimiter or _DELIMITERS}
    delimiter = options.delimiter or _find_delimiter({mark: [row for row, _ in rows] for mark, rows in samples.items()})
    rows, ends = [row for row, _ in samples[delimiter]], [0, *(end for _, end in samples[delimiter])]
    start, notes = _find_header(rows, options, file)
    width, body_start = len(rows[max(start, 0)]), ends[start + 1]
    require_at_most(width, MAX_COLUMNS, f"{file.name!r} has {{}} columns", "Leave some out.")
    columns = _split_quickly(text, body_start, delimiter, width, rows)
    columns = columns or _split(text, body_start, delimiter, width, file)
    return _Cells(rows[start] if start >= 0 else [], columns, notes, delimiter)


def _rows(text: str, delimiter: str) -> Iterator[tuple[Row, int]]:
    """Each row, and where in the text it ends."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text):
            end = line.end()
            yield line[0]

    for row in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
        yield row, end


def _find_delimiter(samples: dict[str, list[Row]]) -> str:
    """The one that gives the most rows a common width."""
    n_even = {}
    for mark, rows in samples.items():
        widths = Counter(len(row) for row in rows if count_filled(row))
        if widths and (commonest := max(widths, key=lambda width: (widths[width], width))) > 1:
            n_even[mark] = widths[commonest]
    first, *rest = [row for row in samples[";"] if count_filled(row)] or [[""]]
    # In a lone column of numbers, the commas are decimal.
    if n_even.keys() <= {","} and "," not in first[0] and all(is_number(row[0]) for row in rest):
        return ";"
    return max(n_even, key=lambda mark: n_even[mark]) if n_even else ","


def _split_quickly(text: str, start: int, delimiter: str, width: int, sample: Sequence[Row]) -> list[Any] | None:
    """Arrow's reader, for the files that it takes just as `_split` would; otherwise None."""
    is_quoted = text.find('"', start) >= 0
    padded = (f'{delimiter} "', '\n "', '  "')
    if is_quoted and (text.count('"', start) % 2 or any(padding in text for padding in padded)):
        return None
    # Cells that repeat are kept once, as they are read.
    repeats = [2 * len({row[place] for row in sample if len(row) == width}) < len(sample) for place in range(width)]
    types = {
        str(place): pa.dictionary(pa.int32(), pa.string()) if so else pa.string() for place, so in enumerate(repeats)
    }
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode())[len(text[:start].encode()) :],
            pyarrow.csv.ReadOptions(column_names=list(types), block_size=2**22),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False, newlines_in_values=is_quoted),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=types),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns)


def _split(text: str, start: int, delimiter: str, width: int, file: Path) -> list[Any]:
    """Slower, but it passes over padding and blank rows of any width, and knows the line of a ragged one."""
    batches: list[list[Any]] = []
    batch: list[Row] = []
    row_start = start
    # Should a quote never close, this last line ends up inside it.
    for row, end in _rows(f"{text[start:]}\n\0", delimiter):
        if row == ["\0"]:
            break
        is_open = bool(row) and row[-1].endswith("\0")
        if is_open or (count_filled(row) and (len(row) < width or count_filled(row[width:]))):
            line = len(re.findall(r"\r\n?|\n", text[:row_start])) + 1
            fault = (
                "opens a quote that never closes"
                if is_open
                else f"has {len(row)} cell{'s' * (len(row) > 1)}, not {width}"
            )
            excerpt = text[row_start : row_start + 60].splitlines()[0]
            raise Error(f"Line {line} of {file.name!r} {fault}: {excerpt!r}. Mend or remove that line.")
        batch.append(row if len(row) >= width else [""] * width)
        if len(batch) == 10_000:
            batches.append(_as_columns(batch, width))
            batch = []
        row_start = start + end
    batches.append(_as_columns(batch, width))
    return [pa.chunked_array([part.chunk(0) for part in parts]) for parts in zip(*batches, strict=True)]
