"""Telling a table from what people put around it: a title above, units under the header, totals and notes below."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from bayesloom.engine.errors import Error
from bayesloom.engine.store.files.cells import is_missing, is_number

Row = Sequence[str]

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)
_MOST_MARGIN_ROWS = 12


def count_filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def find_header(rows: Sequence[Row], line: int | None) -> tuple[int, list[str]]:
    """The header's position among the first rows, or -1 for none, and a note if text above it is passed over."""
    if line is not None:
        if line > len(rows):
            raise Error(f"HEADER is {line}, but the file has only {len(rows)} lines.")
        return line - 1, []
    filled = [position for position, row in enumerate(rows) if count_filled(row)]
    start = next(position for position in filled if not _is_title(rows[position:]))
    cells = [cell.strip() for cell in rows[start] if cell.strip()]
    # Years, or the 0, 1, 2 that pandas writes, can be names.
    is_counting = all(map(str.isdecimal, cells)) and sorted(set(cells), key=lambda cell: (len(cell), cell)) == cells
    if all(map(is_number, cells)) and not is_counting:
        raise Error(
            f"Line {start + 1} holds only numbers, so the file seems to have no header. "
            f"Add (HEADER = 0) if it has none, or (HEADER = {start + 1}) if these are the columns' names."
        )
    note = f"The header is line {start + 1}, and the text above it was left out; HEADER = n picks another line."
    return start, [note] if start > filled[0] else []


def _is_title(rows: Sequence[Row]) -> bool:
    """Whether the first row is too bare to be the header of the others."""
    counts = [count_filled(row) for row in rows]
    row, *below = [row for row, count in zip(rows, counts, strict=True) if count]
    count, fullest = counts[0], max(counts)
    if count == fullest:
        return False
    [(width, _)] = Counter(map(len, below)).most_common(1)
    first_column = min(next(place for place, cell in enumerate(other) if cell.strip()) for other in (row, *below))
    # pandas and R leave the column of row labels unnamed.
    if len(row) == width and count == fullest - 1 and not row[first_column].strip():
        return False
    if count == 1:
        # Above two columns of data, "a," is a header that lacks a name.
        return not (len(row) == width and fullest == 2 and any(map(is_number, below[0])))
    is_set_apart = 0 in counts[: counts.index(fullest)] and count < fullest - 1
    return count <= 3 and (len(row) < width - 1 or is_set_apart or count <= fullest / 3)


def trim(columns: list[Any]) -> tuple[list[Any], list[str]]:
    """The columns without a row of units at the top, or totals and notes at the bottom, and what was left out."""
    top = _rows(columns, 0)
    start = int(len(top) > 2 and _holds_units(top))
    bottom = _rows(columns, max(len(columns[0]) - _MOST_MARGIN_ROWS, start))
    end = _end_of_data(bottom)
    left_out = [row for row in (*top[:start], *bottom[end:]) if count_filled(row)]
    if left_out:
        # A column of repeats has a dictionary of its cells, which would keep those of the margins.
        columns = [column.cast("string") for column in columns]
    quoted = "; ".join(repr(" ".join(cell.strip() for cell in row if cell.strip())[:50]) for row in left_out)
    notes = [f"Left out as units, totals or notes: {quoted}. HEADER = n keeps every row below line n."]
    return [column[start : len(column) - len(bottom) + end] for column in columns], notes if left_out else []


def _rows(columns: Sequence[Any], start: int) -> list[Row]:
    return list(zip(*(column[start : start + _MOST_MARGIN_ROWS].to_pylist() for column in columns), strict=True))


def _holds_units(rows: Sequence[Row]) -> bool:
    """The first row has words over some columns of numbers, and nothing else."""
    pairs = [
        (unit.strip(), [cell for cell in cells if not is_missing(cell.strip())])
        for unit, *cells in zip(*rows, strict=True)
    ]
    filled = [(unit, cells) for unit, cells in pairs if unit]
    return len(filled) >= 2 and all(
        not is_number(unit) and not is_missing(unit) and cells and all(map(is_number, cells)) for unit, cells in filled
    )


def _end_of_data(rows: Sequence[Row]) -> int:
    counts = [count_filled(row) for row in rows]
    end = len(rows)
    # Notes are lone cells of text, parted from a wider table by an empty row.
    for position in range(len(rows) - 1, 0, -1):
        if counts[position] > 1 or any(map(is_number, rows[position])):
            break
        if not counts[position] and max(counts[:position]) > 1:
            end = position
    while end and not counts[end - 1]:
        end -= 1
    is_total = [bool(_TOTAL.fullmatch(next((cell.strip() for cell in row if cell.strip()), ""))) for row in rows[:end]]
    return end - (end > 2 and is_total[-1] and not any(is_total[:-1]) and _holds_sums(rows[end - 1]))


def _holds_sums(row: Row) -> bool:
    """A row of totals has its label and numbers, and nothing else."""
    others = [cell for cell in row if cell.strip()][1:]
    return bool(others) and all(map(is_number, others))
