"""Finding where a grid's data ends. A last row is left out only if it is marked as a note, or adds up."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bayesloom.engine.store.files.column_types import is_missing
from bayesloom.engine.store.files.numbers import is_number, parse_valid_numbers
from bayesloom.engine.store.files.options import FileOptions
from bayesloom.engine.store.files.rows import Row, figure_columns, filled_cells, quote_rows

_MOST_FOOTER_ROWS = 50
_NOTE = re.compile(r"(?i)(data )?(sources?|(foot)?notes?|n\.?b\.?|quellen?|fuentes?|fonte|bron|notas?) ?:")
# These mark a note only as a lone cell under an empty row.
_FOOTNOTE = re.compile(
    r"(?i)[*†‡©]|# |(foot)?notes$|sources$|copyright |(exported|generated|downloaded|last updated)(:| on | at | by )"
)
_SUMMARY = re.compile(r"(?i)\b((sub)?total(s|e|es)?|totaal|sum|summe|(ins)?gesamt|mean|average)\b")


def footer_size(options: FileOptions) -> int:
    """How many of a grid's last rows `find_footer` needs."""
    return _MOST_FOOTER_ROWS + (options.footer or 0)


def find_footer(rows: Sequence[Row], column: Callable[[int], Any], options: FileOptions) -> tuple[int, list[str]]:
    """How many of these last rows are no data, and what the user should be told.

    `column` gives all the cells below the header at one place, as Arrow text.
    """
    if options.footer is not None:
        return min(options.footer, len(rows)), []
    # In a lone column of words, anything may be data.
    if not any(len(filled_cells(row)) > 1 for row in rows) and not figure_columns(rows):
        return 0, []
    end = len(rows)
    if options.header is None:
        end = _start_of_notes(rows)
        end = _start_of_totals(rows[:end], lambda place, start: column(place)[: start - len(rows)])
    notes = []
    if left_out := quote_rows(rows[end:]):
        notes.append(f"Left out as totals or notes: {left_out}. FOOTER = 0 keeps every row.")
    if kept := quote_rows(rows[(start := _start_of_doubtful_rows(rows[:end])) : end]):
        notes.append(f"Kept as data: {kept}. If that is a total or a note, add (FOOTER = {len(rows) - start}).")
    return len(rows) - end, notes


def _start_of_notes(rows: Sequence[Row]) -> int:
    """Notes are the lone cells from one that says that it is a note, or that is a sentence under figures."""
    start = len(rows)
    for position in range(len(rows) - 1, 0, -1):
        if not (cells := filled_cells(rows[position])):
            continue
        is_lone, is_set_apart = len(cells) == 1, not any(rows[position - 1])
        if _NOTE.match(cells[0]) and (is_set_apart or is_lone):
            start = position
        elif not is_lone or is_number(cells[0]):
            break
        elif is_set_apart and (_FOOTNOTE.match(cells[0]) or _is_sentence_under_figures(rows[: position + 1])):
            start = position
    return start


def _is_sentence_under_figures(rows: Sequence[Row]) -> bool:
    [text] = filled_cells(rows[-1])
    return len(text.split()) > 2 and rows[-1].index(text) in figure_columns(rows[:-1])


def _is_labelled_summary(row: Row) -> bool:
    label, *others = filled_cells(row) or [""]
    return bool(_SUMMARY.search(label)) and any(map(is_number, others))


def _start_of_totals(rows: Sequence[Row], cells_above: Callable[[int, int], Any]) -> int:
    """The first of the last rows that are labelled as totals, and whose every figure follows from the rows above."""
    block = []
    for position in range(len(rows) - 1, 0, -1):
        if _is_labelled_summary(rows[position]):
            block.append(position)
        elif any(rows[position]):
            break
    # The first of them may be data, such as a company named Total.
    for start in reversed(block):
        verdicts = []
        for row in rows[start:]:
            if places := [place for place, cell in enumerate(row) if cell]:
                label, *others = places
                # Where other rows have the same label, this one is of their kind.
                is_new = not pc.any(pc.equal(cells_above(label, start).cast(pa.string()), row[label])).as_py()
                figures = [place for place in others if not is_missing(row[place]) and row[place] != "-"]
                verdicts += [is_new and _sum_or_mean(row[place], cells_above(place, start)) for place in figures]
        if all(verdicts) and "sum" in verdicts:
            return start
    return len(rows)


def _sum_or_mean(cell: str, cells: Any) -> str | None:
    """Which of the two the cell is, to its last digit, under either decimal mark."""
    for mark in ".,":
        stated, numbers = parse_valid_numbers(pa.array([cell]), mark), parse_valid_numbers(cells, mark)
        if len(stated) and len(numbers) > 1:
            decimals = re.search(rf"[{mark}](\d+)", cell)
            rounding = 0.5 * 10.0 ** -len(decimals[1] if decimals else "")
            for name, figure in (("sum", pc.sum(numbers)), ("mean", pc.mean(numbers))):
                if math.isclose(stated[0].as_py(), figure.as_py(), rel_tol=1e-12, abs_tol=rounding):
                    return name
    return None


def _start_of_doubtful_rows(rows: Sequence[Row]) -> int:
    """Where the last rows begin to look like a total or like notes, though nothing proves it."""
    start = len(rows)
    for position in range(len(rows) - 1, 0, -1):
        if _is_labelled_summary(rows[position]):
            return position
        if len(filled_cells(rows[position])) > 1:
            break
        if any(rows[position]) and not any(rows[position - 1]):
            start = position
    return start
