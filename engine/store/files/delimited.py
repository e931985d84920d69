"""Reading delimited text. Arrow splits the rows that are regular, and Python's csv module the rest."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bayesloom.engine.errors import Ambiguous, Error
from bayesloom.engine.limits import MAX_COLUMNS, require_at_most
from bayesloom.engine.store.files.column_types import Dialect, has_repeats, type_columns
from bayesloom.engine.store.files.decoding import line_at
from bayesloom.engine.store.files.footers import find_footer, footer_size
from bayesloom.engine.store.files.formulas import remove_guards
from bayesloom.engine.store.files.headers import Header, find_header, name_columns, sample_size
from bayesloom.engine.store.files.options import FileOptions
from bayesloom.engine.store.files.rows import Row
from bayesloom.engine.store.frames import Imported

# On a tie the first wins: a comma is the likeliest of them to be part of a cell.
_DELIMITERS = "\t;|,"
# ASCII's own separator, which no one types, stands for none in a file of one column.
_NO_DELIMITER = "\x1f"
_BATCH_ROWS = 10_000


class _TextLayout(NamedTuple):
    delimiter: str
    # The first rows, and where in the content each of them starts.
    rows: list[Row]
    starts: list[int]
    header: Header

    @property
    def width(self) -> int:
        return max(
            (len(self.rows[place]) for place in self.header.positions), default=len(next(filter(any, self.rows)))
        )


class _RaggedRow(NamedTuple):
    """A row with too few or too many cells."""

    position: int
    offset: int
    n_cells: int


def read_delimited(content: bytes, file: Path, options: FileOptions) -> Imported:
    # One cell may be as long as the file.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(content), 2**31 - 1)))
    # Excel's way to state the delimiter. An empty line in its place keeps the lines' numbers.
    if hint := re.match(rb'"?sep=([!-~\t])"?(?=[\r\n])', content):
        content, options = content[hint.end() :], replace(options, delimiter=options.delimiter or hint[1].decode())
    layout = _find_layout(content, file, options)
    delimiter, header, width = layout.delimiter, layout.header, layout.width
    start = layout.starts[header.end]
    end = _end_of_filled_lines(content, start, delimiter)
    if options.ragged:
        width = max([width, *(len(row) for row, _ in _iterate_rows(content[start:end], delimiter))])
    require_at_most(width, MAX_COLUMNS, f"{file.name!r} has {{}} columns", "Leave some out.")

    columns, ragged = _split_into_columns(content, start, end, layout, width, options)
    n_rows = len(columns[0])
    last = [column[max(n_rows - footer_size(options), 0) :].cast(pa.string()).to_pylist() for column in columns]
    last_rows = [[cell.strip() for cell in row] for row in zip(*last, strict=True)]
    n_left_out, notes = find_footer(last_rows, columns.__getitem__, options)
    if ragged and ragged.position < n_rows - n_left_out and not options.ragged:
        raise _ragged_row_error(content, ragged, n_rows - ragged.position, width, options)
    if any(map(any, last_rows[len(last_rows) - n_left_out :])):
        # A column of repeats has a dictionary of its cells, which would keep those of the footer.
        columns = [column[: n_rows - n_left_out].cast(pa.string()) for column in columns]

    if delimiter == _NO_DELIMITER:
        # Whatever wrote a comma without quotes around it would have parted cells with semicolons.
        delimiter = "," if b'"' in content else ";"
    labels = name_columns([layout.rows[position] for position in header.positions], width)
    if options.guard_formulas:
        labels, columns, guard_notes = remove_guards(content, labels, columns)
        notes = [*notes, *guard_notes]
    imported = type_columns(labels, columns, Dialect(delimiter), options)
    return imported._replace(notes=[*header.notes, *notes, *imported.notes])


def _find_layout(content: bytes, file: Path, options: FileOptions) -> _TextLayout:
    """Of the delimiters that split the header, the one that gives the most rows a common width."""
    size, first = min(sample_size(options), len(content)), max([1, *(options.header or [])]) - 1

    def sample(delimiter: str) -> tuple[str, list[Row], list[int]]:
        rows = list(itertools.islice(_iterate_rows(content, delimiter), size))
        return delimiter, [[cell.strip() for cell in row] for row, _ in rows], [0, *(end for _, end in rows)]

    def count_even(rows: Sequence[Row]) -> int:
        return max(Counter(len(row) for row in rows[first:] if len(row) > 1).values(), default=0)

    samples = sorted(map(sample, options.delimiter or _DELIMITERS), key=lambda sample: -count_even(sample[1]))
    if not any(map(any, samples[0][1])):
        raise Error(f"{file.name!r} is empty, or starts with over {size} empty lines; HEADER = n skips those.")
    for delimiter, rows, starts in samples:
        if options.delimiter or count_even(rows):
            layout = _TextLayout(delimiter, rows, starts, find_header(rows, options))
            if options.delimiter or layout.width > 1:
                return layout
    delimiter, rows, starts = sample(_NO_DELIMITER)
    return _TextLayout(delimiter, rows, starts, find_header(rows, options))


def _iterate_rows(content: bytes, delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Each row, and where in the content it ends."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in re.finditer(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", content):
            end = line.end()
            yield line[0].decode()

    for row in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
        yield row, end


def _lines_from_last(content: bytes, start: int, end: int) -> Iterator[tuple[bytes, int]]:
    """Each line between two offsets, without its ending, and where it starts."""
    while end > start:
        after_newline = max(content.rfind(b"\n", start, end) + 1, start)
        line_start = max(content.rfind(b"\r", after_newline, end) + 1, after_newline)
        yield content[line_start:end], line_start
        end = line_start - 1


def _end_of_filled_lines(content: bytes, start: int, delimiter: str) -> int:
    """Spreadsheets may save thousands of empty rows, which would hide the footer."""
    lines = _lines_from_last(content, start, len(content))
    return next((at + len(line) for line, at in lines if line.strip(f" \t{delimiter}".encode())), start)


def _split_into_columns(
    content: bytes, start: int, end: int, layout: _TextLayout, width: int, options: FileOptions
) -> tuple[list[Any], _RaggedRow | None]:
    """Columns of text, in which a ragged row is padded or cut; and the first such row."""
    delimiter, regular_end = layout.delimiter, end
    # Notes at the end have fewer cells than the table, and Arrow would give up on the whole for them.
    for line, at in itertools.islice(_lines_from_last(content, start, end), 2 * footer_size(options)):
        if line.count(b'"') % 2:
            break
        if line and len(next(_iterate_rows(line, delimiter))[0]) != width:
            regular_end = at
    columns = _split_with_arrow(content, start, regular_end, delimiter, width, layout.rows)
    if columns is None:
        return _split_with_csv_module(content, start, end, delimiter, width)
    if regular_end == end:
        return columns, None
    rest, ragged = _split_with_csv_module(content, regular_end, end, delimiter, width)
    return (
        [pa.chunked_array(part.chunks + more.cast(part.type).chunks) for part, more in zip(columns, rest, strict=True)],
        ragged and ragged._replace(position=ragged.position + len(columns[0])),
    )


def _split_with_arrow(
    content: bytes, start: int, end: int, delimiter: str, width: int, sample: Sequence[Row]
) -> list[Any] | None:
    """Arrow's reader, for the rows that it takes just as `_split_with_csv_module` would; otherwise None."""
    is_quoted = content.find(b'"', start, end) >= 0
    if is_quoted and _has_odd_quotes(np.frombuffer(content, np.uint8)[start:end], delimiter):
        return None
    # Cells that repeat are kept once, as they are read.
    full_rows = [row for row in sample if len(row) == width]
    repeats = [has_repeats([row[place] for row in full_rows]) for place in range(width)]
    types = {
        str(place): pa.dictionary(pa.int32(), pa.string()) if so else pa.string() for place, so in enumerate(repeats)
    }
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content)[start:end],
            pyarrow.csv.ReadOptions(column_names=list(types), block_size=2**21),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False, newlines_in_values=is_quoted),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=types),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns)


def _has_odd_quotes(characters: Any, delimiter: str) -> bool:
    """Whether a quote may never close, or opens a cell after padding, which Arrow would take for part of the cell."""
    quotes = np.flatnonzero(characters == ord('"'))
    padded = quotes[::2][characters[quotes[::2] - 1] == ord(" ")]
    opens_cell = (padded == 1) | np.isin(characters[padded - 2], list(f" \r\n{delimiter}".encode()))
    return bool(len(quotes) % 2 or opens_cell.any())


def _split_with_csv_module(
    content: bytes, start: int, end: int, delimiter: str, width: int
) -> tuple[list[Any], _RaggedRow | None]:
    """It passes over padding and blank rows of any width, and knows where a ragged row is."""
    ragged = None

    def even_rows() -> Iterator[Row]:
        nonlocal ragged
        offset = start
        # Should a quote never close, this last line ends up inside it.
        for position, (row, row_end) in enumerate(_iterate_rows(content[start:end] + b"\n\0", delimiter)):
            if row == ["\0"]:
                return
            if row and row[-1].endswith("\0"):
                raise Error(f"{_cite_line(content, offset)} opens a quote that never closes. Mend or remove that line.")
            if len(row) != width:
                if not ragged and "".join(row if len(row) < width else row[width:]).strip():
                    ragged = _RaggedRow(position, offset, len(row))
                row = (row + [""] * width)[:width]
            yield row
            offset = start + row_end

    rows, chunks = even_rows(), [list[Any]() for _ in range(width)]
    while batch := list(itertools.islice(rows, _BATCH_ROWS)):
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    return [pa.chunked_array(column, pa.string()) for column in chunks], ragged


def _cite_line(content: bytes, offset: int) -> str:
    excerpt = content[offset : offset + 60].splitlines()[0].decode(errors="ignore")
    return f"Line {line_at(content, offset)} ({excerpt!r})"


def _ragged_row_error(content: bytes, ragged: _RaggedRow, n_rows_left: int, width: int, options: FileOptions) -> Error:
    advice = "Mend that line, or add (RAGGED = TRUE) to keep such rows and fill them out with blanks."
    ways = {"Keep such rows, and fill them out with blanks": "RAGGED = TRUE"}
    if n_rows_left <= footer_size(options):
        ways["The table ends above it"] = f"FOOTER = {n_rows_left}"
        advice += f" If the table ends above it, add (FOOTER = {n_rows_left})."
    cells = f"{ragged.n_cells} cell{'s' * (ragged.n_cells > 1)}"
    return Ambiguous(f"{_cite_line(content, ragged.offset)} has {cells}, not {width}.", advice, ways)
