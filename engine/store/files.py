"""Reading a file as people save it. Libraries decode it and split it into text cells; cells.py types them."""

import csv
import datetime
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import python_calamine

from bayesloom.engine.errors import Error, suggest, unknown
from bayesloom.engine.limits import MAX_COLUMNS, require_at_most, require_memory
from bayesloom.engine.store.cells import is_number, type_columns
from bayesloom.engine.store.frames import Imported, column_names
from bayesloom.engine.store.options import FileOptions

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# On a tie the first wins: a comma is the likeliest of them to be part of a cell.
_DELIMITERS = "\t;|,"
_SAMPLE_ROWS = 200
_BLOCK = 32 * 2**20
# Bytes of memory for each byte of a file, while it is held as bytes, text, cells and typed columns.
_SWELL = 7
_ADVICE = "Import a part of it, or save it as Parquet."

Row = Sequence[str]


class _Cells(NamedTuple):
    # Empty if the file has no header.
    header: Row
    columns: list[Any]
    notes: list[str]
    delimiter: str = ","


def read_file(path: str, options: FileOptions) -> Imported:
    file = Path(path).expanduser()
    try:
        if not file.is_file():
            neighbours = [other.name for other in itertools.islice(file.parent.glob(f"*{file.suffix}"), 1000)]
            raise Error(f"There is no file {path!r} (looking from {Path.cwd()}).{suggest(file.name, neighbours)}")
        if file.suffix.lower() in (".parquet", ".pq"):
            table, notes = _read_parquet(file), list[str]()
        else:
            cells = (_read_workbook if file.suffix.lower() in _WORKBOOKS else _read_text)(file, options)
            table, notes = type_columns(cells.header, cells.columns, cells.delimiter, options)
            notes = cells.notes + notes
    except (OSError, ValueError, csv.Error, pa.ArrowException, python_calamine.CalamineError) as error:
        raise Error(f"Cannot read {path!r}: {error}") from None
    n_missing = sum(column.null_count for column in table.columns)
    summary = f"Read {table.num_rows:,} rows of {table.num_columns:,} columns, with {n_missing:,} missing cells."
    return Imported(table, notes=[summary, *notes])


def _read_parquet(file: Path) -> Any:
    with pyarrow.parquet.ParquetFile(file) as reader:
        require_memory(
            reader.metadata.num_rows * reader.metadata.num_columns * 16,
            f"Reading {file.name!r}",
            "Import a part of it.",
        )
        table = reader.read()
    # pandas saves the row numbers of a filtered frame under this name.
    is_row_number = [field.name == "__index_level_0__" and pa.types.is_integer(field.type) for field in table.schema]
    table = table.select([position for position, is_so in enumerate(is_row_number) if not is_so])
    return table.rename_columns(column_names(table.column_names))


def _read_workbook(file: Path, options: FileOptions) -> _Cells:
    # A workbook is zipped, and its cells become Python objects.
    require_memory(file.stat().st_size * 60, f"Reading {file.name!r}", _ADVICE)
    book = python_calamine.CalamineWorkbook.from_path(file)
    names, wanted = book.sheet_names, options.sheet
    if isinstance(wanted, int) and 1 <= wanted <= len(names):
        wanted = names[wanted - 1]
    if wanted is not None and wanted not in names:
        raise unknown("sheet", wanted, names)
    visible = [
        sheet.name for sheet in book.sheets_metadata if sheet.visible == python_calamine.SheetVisibleEnum.Visible
    ]
    for name in visible if wanted is None else [wanted]:
        sheet = book.get_sheet_by_name(name)
        require_memory(sheet.height * sheet.width * 150, f"Reading {file.name!r}", _ADVICE)
        rows = [[_as_text(cell, options) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
        if any(map(_count_filled, rows)):
            start, notes = _find_header(rows[: _SAMPLE_ROWS + (options.header or 0)], options)
            if wanted is None and len(visible) > 1:
                notes.append(f"Of its {len(visible)} sheets, {name!r} was read; SHEET = 'name' picks another.")
            body = rows[start + 1 :]
            return _Cells(rows[start] if start >= 0 else [], _as_columns(body, len(rows[0])), notes)
    raise Error(f"{file.name!r} is empty.")


def _as_text(cell: Any, options: FileOptions) -> str:
    """A workbook's cells go through the same typing as a text file's, since people type numbers as text too."""
    if isinstance(cell, float):
        return (
            str(int(cell))
            if cell.is_integer() and abs(cell) < 1e15
            else repr(cell).replace(".", options.decimal or ".")
        )
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else str(cell)


def _as_columns(rows: Sequence[Row], width: int) -> list[Any]:
    return [pa.chunked_array([[row[position] for row in rows]], pa.string()) for position in range(width)]


def _decode(file: Path, options: FileOptions) -> str:
    blocks: list[bytes] = []
    with pa.input_stream(str(file), compression="gzip" if file.suffix.lower() == ".gz" else "detect") as stream:
        require_memory(file.stat().st_size * _SWELL, f"Reading {file.name!r}", _ADVICE)
        # A compressed file's true size shows only as it is read.
        while block := stream.read(_BLOCK):
            blocks.append(block)
            require_memory(sum(map(len, blocks)) * (_SWELL - 1), f"Reading {file.name!r}", _ADVICE)
    encodings = [options.encoding] if options.encoding else ["utf_8", "utf_16", "cp1252"]
    # With so few candidates, any that decodes will do, however odd the text looks.
    match = charset_normalizer.from_bytes(b"".join(blocks), cp_isolation=encodings, threshold=100).best()
    if match is None or "\0" in (text := str(match)):
        raise Error(
            f"{file.name!r} is not text in {options.encoding or 'UTF-8, UTF-16 or cp1252'}. If it is text, name its "
            "encoding, as in (ENCODING = 'cp1250'); if not, give it the ending of its kind, such as .xlsx or .gz."
        )
    return text


def _read_text(file: Path, options: FileOptions) -> _Cells:
    text = _decode(file, options)
    # One cell may be as long as the file.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    n_rows = _SAMPLE_ROWS + min(options.header or 0, len(text))
    samples = {mark: list(itertools.islice(_rows(text, mark), n_rows)) for mark in options.delimiter or _DELIMITERS}
    delimiter = options.delimiter or _find_delimiter({mark: [row for row, _ in rows] for mark, rows in samples.items()})
    rows, ends = [row for row, _ in samples[delimiter]], [0, *(end for _, end in samples[delimiter])]
    if not any(map(_count_filled, rows)):
        raise Error(f"{file.name!r} is empty.")
    start, notes = _find_header(rows, options)
    width, body_start = len(rows[max(start, 0)]), ends[start + 1]
    require_at_most(width, MAX_COLUMNS, f"{file.name!r} has {{}} columns", "Leave some out.")
    columns = _split_quickly(text[body_start:], delimiter, width) or _split(text, body_start, delimiter, width, file)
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
        widths = Counter(len(row) for row in rows if _count_filled(row))
        if widths and (commonest := max(widths, key=lambda width: (widths[width], width))) > 1:
            n_even[mark] = widths[commonest]
    first, *rest = [row for row in samples[";"] if _count_filled(row)] or [[""]]
    # In a lone column of numbers, the commas are decimal.
    if n_even.keys() <= {","} and "," not in first[0] and all(is_number(row[0]) for row in rest):
        return ";"
    return max(n_even, key=lambda mark: n_even[mark]) if n_even else ","


def _count_filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def _find_header(rows: Sequence[Row], options: FileOptions) -> tuple[int, list[str]]:
    """The header's position among the first rows, or -1 for none, and a note if text above it is passed over."""
    if options.header is not None:
        if options.header > len(rows):
            raise Error(f"HEADER is {options.header}, but the file has only {len(rows)} lines.")
        return options.header - 1, []
    filled = [_count_filled(row) for row in rows]
    start = next(
        position for position in range(len(rows)) if filled[position] and not _is_title(rows, filled, position)
    )
    cells = [cell.strip() for cell in rows[start] if cell.strip()]
    is_counting = all(map(str.isdecimal, cells)) and sorted(set(cells), key=lambda cell: (len(cell), cell)) == cells
    if all(map(is_number, cells)) and not is_counting:
        raise Error(
            f"Line {start + 1} holds only numbers, so the file seems to have no header. "
            f"Add (HEADER = 0) if it has none, or (HEADER = {start + 1}) if these are the columns' names."
        )
    skipped = (
        f"The header was taken from line {start + 1}, and the text above it left out; HEADER = n picks another line."
    )
    return start, [skipped] if any(filled[:start]) else []


def _is_title(rows: Sequence[Row], filled: Sequence[int], position: int) -> bool:
    """Whether a row is too bare to be the header of the rows below it."""
    row, count, fullest = rows[position], filled[position], max(filled[position:])
    width = Counter(len(other) for other, n in zip(rows[position:], filled[position:], strict=True) if n).most_common(
        1
    )[0][0]
    if count == fullest or (len(row) == width and count == fullest - 1 and _has_unnamed_first(rows, position)):
        return False
    below = next(other for other, n in zip(rows[position + 1 :], filled[position + 1 :], strict=True) if n)
    if count == 1:
        # Above two columns of data, "a," is a header that lacks a name.
        return not (len(row) == width and fullest == 2 and any(map(is_number, below)))
    is_set_apart = 0 in filled[position : position + 10] and not all(filled[position : filled.index(fullest, position)])
    return count <= 3 and (len(row) < width - 1 or (is_set_apart and count < fullest - 1) or count <= fullest / 3)


def _has_unnamed_first(rows: Sequence[Row], position: int) -> bool:
    """As when pandas or R writes the row labels."""
    first = min(
        next(place for place, cell in enumerate(row) if cell.strip()) for row in rows[position:] if _count_filled(row)
    )
    return not rows[position][first].strip()


def _split_quickly(body: str, delimiter: str, width: int) -> list[Any] | None:
    """Arrow's reader, for the files that it takes just as `_split` would; otherwise None."""
    is_quoted = '"' in body
    if is_quoted and (
        body.count('"') % 2 or f'{delimiter} "' in body or '  "' in body or body.startswith(' "') or '\n "' in body
    ):
        return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**22),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=is_quoted),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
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
        if is_open or (_count_filled(row) and (len(row) < width or _count_filled(row[width:]))):
            line = len(re.findall(r"\r\n?|\n", text[:row_start])) + 1
            fault = (
                "opens a quote that never closes" if is_open else f"has {len(row)} cells, where {width} are expected"
            )
            excerpt = text[row_start : row_start + 60].splitlines()[0]
            raise Error(f"Line {line} of {file.name!r} {fault}: {excerpt!r}. Mend or remove that line.")
        if len(row) >= width:
            batch.append(row)
        if len(batch) == 10_000:
            batches.append(_as_columns(batch, width))
            batch = []
        row_start = start + end
    batches.append(_as_columns(batch, width))
    return [pa.chunked_array([part.chunk(0) for part in parts]) for parts in zip(*batches, strict=True)]
