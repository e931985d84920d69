"""A file as columns of text cells, and what the readers that make one share."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from bayesloom.engine.errors import Error
from bayesloom.engine.limits import require_memory
from bayesloom.engine.store.files.margins import Row, count_filled, find_header
from bayesloom.engine.store.files.options import FileOptions

# How many rows are looked at to find the header and the delimiter.
SAMPLE_ROWS = 200


class Grid(NamedTuple):
    # Empty if the file has no header.
    header: Row
    columns: list[Any]
    notes: list[str]
    delimiter: str = ","


def header_of(rows: Sequence[Row], options: FileOptions, file: Path) -> tuple[int, list[str]]:
    if not any(map(count_filled, rows)):
        raise Error(f"{file.name!r} is empty.")
    return find_header(rows, options.header)


def tidied(text: str) -> str:
    """Labels that look the same must be the same, however their accents and spaces were typed."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def as_columns(rows: Sequence[Row], width: int) -> list[Any]:
    return [pa.chunked_array([[row[position] for row in rows]], pa.string()) for position in range(width)]


def require_room(n_bytes: float, file: Path) -> None:
    require_memory(n_bytes, f"Reading {file.name!r}", "Import a part of it, or save it as Parquet.")
