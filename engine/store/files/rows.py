"""Rows of text cells, and what `headers` and `footers` both ask about them."""

from collections.abc import Sequence

from bayesloom.engine.store.files.column_types import is_missing
from bayesloom.engine.store.files.dates import is_date
from bayesloom.engine.store.files.numbers import is_number

# Its cells are trimmed.
Row = Sequence[str]

_ROWS_JUDGED = 30


def filled_cells(row: Row) -> list[str]:
    return [cell for cell in row if cell]


def cell_at(row: Row, place: int) -> str:
    return row[place] if place < len(row) else ""


def is_figure(cell: str) -> bool:
    """A number, a date or a truth value, as opposed to words."""
    return is_number(cell) or is_date(cell) or cell.lower() in ("true", "false")


def figure_columns(rows: Sequence[Row]) -> list[int]:
    """The places of the columns that hold mostly figures in the first of these rows."""
    rows, places = rows[:_ROWS_JUDGED], []
    for place in range(max(map(len, rows), default=0)):
        cells = [cell for row in rows if not is_missing(cell := cell_at(row, place))]
        if 2 * sum(map(is_figure, cells)) > len(cells):
            places.append(place)
    return places


def quote_rows(rows: Sequence[Row]) -> str:
    """The start of the first few rows, for a note."""
    texts = [repr(" ".join(filled_cells(row))[:50]) for row in rows if any(row)]
    return "; ".join(texts[:4]) + (f"; and {len(texts) - 4} more" if len(texts) > 4 else "")
