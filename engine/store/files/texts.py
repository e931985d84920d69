"""Reading delimited text. Libraries unpack it, decode it and split it into cells."""

import csv
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import pyarrow as pa
import pyarrow.csv

from bayesloom.engine.errors import Error
from bayesloom.engine.limits import MAX_COLUMNS, require_at_most
from bayesloom.engine.store.files.cells import is_number
from bayesloom.engine.store.files.grids import SAMPLE_ROWS, Grid, as_columns, header_of, require_room, tidied
from bayesloom.engine.store.files.margins import Row, count_filled
from bayesloom.engine.store.files.options import FileOptions

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
# On a tie the first wins: a comma is the likeliest of them to be part of a cell.
_DELIMITERS = "\t;|,"
_BLOCK = 2**24
# Bytes of memory for each byte of a file, while it is held as bytes, text, cells and typed columns.
_SWELL = 7


def _open_zipped(file: Path) -> IO[bytes]:
    """The one table in an archive, which may also hold a read-me, and what macOS adds."""
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX/)", name)]
        names = [name for name in names if name.lower().endswith((".csv", ".tsv"))] or names
        if len(names) != 1:
            listed = ", ".join(map(repr, names[:8])) or "nothing"
            raise Error(f"{file.name!r} must hold one table, but holds {listed}. Unpack it, and import one file.")
        try:
            return archive.open(names[0])
        except RuntimeError:
            raise Error(f"{file.name!r} has a password or an unusual packing. Unpack it first.") from None


def _unpack(file: Path) -> bytes:
    size, suffix, blocks = file.stat().st_size, file.suffix.lower(), list[bytes]()
    require_room(size * _SWELL, file)
    with _open_zipped(file) if suffix == ".zip" else pa.input_stream(str(file), _COMPRESSIONS.get(suffix)) as stream:
        # A compressed file's true size shows only as it is read.
        while block := stream.read(max(_BLOCK, size)):
            blocks.append(block)
            require_room(sum(map(len, blocks)) * (_SWELL - 1), file)
    return b"".join(blocks)


def _decode(file: Path, options: FileOptions) -> tuple[str, list[str]]:
    """The text, and what the user should be told."""
    encodings = [options.encoding] if options.encoding else ["utf_8", "utf_16", "cp1252"]
    # Any candidate that decodes will do, however odd the text looks. Nearly all bytes are cp1252, so it comes last.
    matches = charset_normalizer.from_bytes(_unpack(file), cp_isolation=encodings, threshold=100)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or (text := str(match))[:4096].count("\0") > min(len(text), 4096) / 20:
        raise Error(
            f"{file.name!r} is not text in {options.encoding or 'UTF-8, UTF-16 or cp1252'}. If it is text, name its "
            "encoding, as in (ENCODING = 'cp1250'); if not, give it the ending of its kind, such as .xlsx or .gz."
        )
    is_guess = match.encoding == "cp1252" and not options.encoding
    note = "It is not valid UTF-8, so it was read as cp1252. If its accents look wrong, mend it or name its ENCODING."
    # Fixed-width exports pad cells with NULs.
    return tidied(text.replace("\0", "")), [note] if is_guess else []


def read_text(file: Path, options: FileOptions) -> Grid:
    text, encoding_notes = _decode(file, options)
    # One cell may be as long as the file.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    n_rows = SAMPLE_ROWS + min(options.header or 0, len(text))
    samples = {mark: list(itertools.islice(_rows(text, mark), n_rows)) for mark in options.delimiter or _DELIMITERS}
    delimiter = options.delimiter or _find_delimiter({mark: [row for row, _ in rows] for mark, rows in samples.items()})
    rows, ends = [row for row, _ in samples[delimiter]], [0, *(end for _, end in samples[delimiter])]
    start, notes = header_of(rows, options, file)
    width, body_start = len(rows[max(start, 0)]), ends[start + 1]
    require_at_most(width, MAX_COLUMNS, f"{file.name!r} has {{}} columns", "Leave some out.")
    columns = _split_quickly(text, body_start, delimiter, width, rows)
    columns = columns or _split(text, body_start, delimiter, width, file)
    return Grid(rows[start] if start >= 0 else [], columns, encoding_notes + notes, delimiter)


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
            batches.append(as_columns(batch, width))
            batch = []
        row_start = start + end
    batches.append(as_columns(batch, width))
    return [pa.chunked_array([part.chunk(0) for part in parts]) for parts in zip(*batches, strict=True)]
