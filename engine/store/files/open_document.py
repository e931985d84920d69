"""What Calamine leaves out of an OpenDocument sheet: which cells are merged, and which times are durations."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

_TABLE, _STYLE, _NUMBER = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "style", "datastyle")
)
# More than any spreadsheet has. A column's count of repeats is not trusted beyond it.
_MOST_COLUMNS = 2**14


class CellRange(NamedTuple):
    """The first and last row and column of a block of cells."""

    top: int
    left: int
    bottom: int
    right: int


def parse_duration(cell: Any) -> Any:
    """A duration of a day or more, which Calamine leaves in its ISO 8601 form. Any other cell stays as it is."""
    if not (isinstance(cell, str) and (parts := re.fullmatch(r"(-?)PT(\d{1,9})H(\d\d)M(\d\d(?:\.\d+)?)S", cell))):
        return cell
    span = datetime.timedelta(hours=int(parts[2]), minutes=int(parts[3]), seconds=float(parts[4]))
    return -span if parts[1] else span


def read_formatting(file: Path, sheet_name: str) -> tuple[list[CellRange], list[CellRange]]:
    """The sheet's merged cells, and those whose format is one of elapsed time, such as [h]:mm."""
    with zipfile.ZipFile(file) as archive:
        content = archive.read("content.xml")
    merged, elapsed = list[CellRange](), list[CellRange]()
    if b"-spanned=" not in content and b"truncate-on-overflow=" not in content:
        return merged, elapsed
    elapsed_formats, elapsed_styles, column_styles, top = set(), set(), list[str | None](), 0
    for element in _styles_and_rows(content, sheet_name):
        if element.get(f"{_NUMBER}truncate-on-overflow") == "false":
            elapsed_formats.add(element.get(f"{_STYLE}name"))
        elif element.get(f"{_STYLE}data-style-name") in elapsed_formats:
            elapsed_styles.add(element.get(f"{_STYLE}name"))
        elif element.tag == f"{_TABLE}table-column":
            n_columns = min(_count(element, "columns-repeated"), _MOST_COLUMNS)
            column_styles += [element.get(f"{_TABLE}default-cell-style-name")] * n_columns
        elif element.tag == f"{_TABLE}table-row":
            left, n_rows = 0, _count(element, "rows-repeated")
            for cell in element:
                height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
                if height * width > 1:
                    merged.append(CellRange(top, left, top + height - 1, left + width - 1))
                n_columns = _count(cell, "columns-repeated")
                column_style = column_styles[left] if left < len(column_styles) else None
                if cell.get(f"{_TABLE}style-name", column_style) in elapsed_styles:
                    elapsed.append(CellRange(top, left, top + n_rows - 1, left + n_columns - 1))
                left += n_columns
            top += n_rows
    return merged, elapsed


def _styles_and_rows(content: bytes, sheet_name: str) -> Iterator[ElementTree.Element]:
    """The elements that come before any sheet, and those of one sheet, each as it ends. Rows are then emptied."""
    name = None
    for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            name = element.get(f"{_TABLE}name")
        elif event == "end":
            if name in (None, sheet_name):
                yield element
            if element.tag == f"{_TABLE}table-row":
                element.clear()


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
