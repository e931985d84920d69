"""Finding the header of a grid. It is the first line, unless the table proves that line to be a title."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from bayesloom.engine.errors import Ambiguous, Error
from bayesloom.engine.store.files.column_types import is_missing
from bayesloom.engine.store.files.numbers import is_number, is_unit
from bayesloom.engine.store.files.options import FileOptions
from bayesloom.engine.store.files.rows import Row, cell_at, figure_columns, filled_cells, is_figure, quote_rows

_SAMPLE_ROWS = 200
# More lines than this, with nothing to mark them as a title, may well be data.
_MOST_TITLE_LINES = 5
_YEAR = re.compile(r"(19|20)\d\d")


class Header(NamedTuple):
    # The positions of the rows that name the columns; none if the file has no header.
    positions: Sequence[int]
    # The position of the first row of data.
    end: int
    notes: list[str]


def sample_size(options: FileOptions) -> int:
    """How many of a grid's first rows `find_header` needs."""
    return _SAMPLE_ROWS + max(options.header or [0])


def find_header(rows: Sequence[Row], options: FileOptions, spanning: Collection[int] = ()) -> Header:
    """`spanning` holds the positions of the rows in which a merged cell lies over a group of columns."""
    if options.header is not None:
        if (last := max(options.header, default=0)) > len(rows):
            raise Error(f"HEADER is {last}, but the file has only {len(rows)} lines.")
        if options.header and not any(rows[line - 1] for line in options.header):
            raise Error(f"HEADER is {last}, but that line is empty. HEADER = 0 says that there is no header.")
        return Header([line - 1 for line in options.header], last, [])
    position = _skip_titles(rows)
    _refuse_numbers(rows[position], position + 1)
    positions, notes = _header_rows(rows, position, spanning), []
    if title := quote_rows(rows[: positions[0]]):
        notes.append(f"Left out above the header, which is line {positions[0] + 1}: {title}. HEADER = n picks another.")
    if len(positions) > 1:
        notes.append(f"The columns' names were joined from lines {positions[0] + 1} and {positions[1] + 1}.")
    end = positions[-1] + 1
    first, below = rows[end] if end < len(rows) else [], rows[end + 1 :]
    if _holds_units(first, below):
        note = f"Left out as units: {quote_rows([first])}. HEADER = [{end}, {end + 1}] puts them in the names."
        return Header(positions, end + 1, [*notes, note])
    if len(filled_cells(first)) > 1 and _is_header_over_figures(first, below):
        lines = [place + 1 for place in (*positions, end)]
        notes.append(f"Line {end + 1} was kept as data. If it belongs to the header, add (HEADER = {lines}).")
    return Header(positions, end, notes)


def name_columns(tiers: Sequence[Row], width: int) -> list[str]:
    """A name for each column from the header's rows, as in Sales_Q1; empty where they give none."""
    columns = [[" ".join(cell.split()) if "\n" in cell else cell for cell in tier] for tier in tiers]
    parts = [[cell_at(tier, place) for tier in columns] for place in range(width)]
    uses = Counter(own[-1] for own in parts if own)
    # A group's name is written once, over its first column. It is carried on where a name needs it to be unique.
    for before, own in itertools.pairwise(parts):
        if own and own[-1] and uses[own[-1]] > 1:
            n_blank = own.index(filled_cells(own)[0])
            own[:n_blank] = before[:n_blank]
    return ["_".join(dict.fromkeys(filled_cells(own))) for own in parts]


def _skip_titles(rows: Sequence[Row]) -> int:
    """The position of the last line that is proved to be the header of all below it, or else of the first line."""
    first = next(position for position, row in enumerate(rows) if any(row))
    doubtful = None
    for position in reversed(_wider_lines(rows, first)):
        if (verdict := _classify_line(rows, position)) == "header":
            return position
        doubtful = position if verdict == "either" else doubtful
    if doubtful is not None:
        raise Ambiguous(
            f"The header may be line {first + 1}, {quote_rows([rows[first]])}, or line {doubtful + 1}, "
            f"{quote_rows([rows[doubtful]])}.",
            f"Add (HEADER = {first + 1}) to keep every line, or (HEADER = {doubtful + 1}) to leave out those above it.",
            {f"Line {line}": f"HEADER = {line}" for line in (first + 1, doubtful + 1)},
        )
    return first


def _classify_line(rows: Sequence[Row], position: int) -> Literal["header", "data", "either"]:
    """What a line that is wider than those above it is."""
    row, above, below = rows[position], [*filter(any, rows[:position])], [*filter(any, rows[position + 1 :])]
    # The lines above that could be a header or data themselves.
    rivals = [line for line in above if not _is_remark(line)]
    is_set_apart = not any(rows[position - 1]) or all(line[0].startswith("# ") for line in above)
    is_padded = all(len(line) == len(row) for line in above)

    # Cells typed beside one row do not widen the table.
    reach = max((len(filled_cells(line)) for line in rivals), default=1)
    if not below or 3 * sum(len(filled_cells(line)) > reach for line in below) < len(below) + len(rivals) - 1:
        return "data"
    # A line that names every column of figures is a header, whatever else it leaves unnamed.
    figures = figure_columns(below)
    if not is_set_apart and any(all(cell_at(line, place) for place in figures) for line in rivals):
        return "data"
    if _is_header_over_figures(row, below):
        return "either" if _may_be_data(rivals) else "header"

    # With no words over figures only the layout can tell, for the cells of a lone column may all hold a comma.
    is_wide_block = is_padded and len(filled_cells(row)) > 2
    if (is_set_apart or is_wide_block) and not _looks_like_data(row, below):
        return "either" if _may_be_data(rivals) or len(above) > _MOST_TITLE_LINES else "header"
    if rivals or is_set_apart:
        return "data" if rivals else "either"
    is_even = 4 * sum(len(line) == len(row) for line in below) > 3 * len(below)
    is_data = (
        _has_recurring_cell(row, below)
        or all(map(is_number, filled_cells(row)))
        or (is_padded and len(row) == 2 and figures)
    )
    return "either" if is_even and not is_data else "data"


def _wider_lines(rows: Sequence[Row], first: int) -> list[int]:
    """The lines that have more cells than any above them, or that an empty line parts from mere remarks."""
    positions, most, are_remarks = [], len(filled_cells(rows[first])), _is_remark(rows[first])
    for position, row in enumerate(rows[first + 1 :], first + 1):
        count, is_remark = len(filled_cells(row)), _is_remark(row)
        if count > most or (are_remarks and not is_remark and not any(rows[position - 1])):
            positions.append(position)
        most, are_remarks = max(most, count), are_remarks and is_remark
    return positions


def _is_remark(row: Row) -> bool:
    """An empty line, a lone cell, or a pair such as `Source:`, `ONS`."""
    cells = filled_cells(row)
    if len(cells) == 2:
        return cells[0].startswith("#") or (cells[0].endswith(":") and not cells[1].endswith(":"))
    # pandas and R leave the columns of row labels unnamed, so a header may have only its last cell.
    return not cells or (len(cells) == 1 and (len(row) == 1 or not row[-1]))


def _may_be_data(lines: Sequence[Row]) -> bool:
    holds_figures = any(is_figure(cell) for line in lines for cell in line)
    return len(lines) > (1 if holds_figures else _MOST_TITLE_LINES)


def _is_header_over_figures(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row has words or years over columns of figures, and no figure or missing cell over any."""
    if any(is_figure(cell) and not _YEAR.fullmatch(cell) for cell in row):
        return False
    cells = {place: cell for place in figure_columns(below) if (cell := cell_at(row, place))}
    years = [place for place, cell in cells.items() if _YEAR.fullmatch(cell)]
    if any(map(is_missing, cells.values())) or (years and not _are_years_names(row, years, below)):
        return False
    return bool(years) or any(character.isalpha() for cell in cells.values() for character in cell)


def _are_years_names(row: Row, places: Sequence[int], below: Sequence[Row]) -> bool:
    """A lone 2020 may be an amount, and one above 2021 is surely data."""
    is_data = any(all(_YEAR.fullmatch(cell_at(line, place)) for line in below[:3]) for place in places)
    return len({row[place] for place in places}) > 1 and not is_data


def _looks_like_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row looks like data."""
    return any(map(is_figure, row)) or _has_recurring_cell(row, below)


def _has_recurring_cell(row: Row, below: Sequence[Row]) -> bool:
    """Whether one of its cells comes again in the same column, as a name would not."""
    return any(cell and cell == cell_at(line, place) for line in below for place, cell in enumerate(row))


def _refuse_numbers(row: Row, line: int) -> None:
    cells = filled_cells(row)
    # Years, or the 0, 1, 2 that pandas writes, can be names.
    is_counting = all(map(str.isdecimal, cells)) and sorted(set(cells), key=lambda cell: (len(cell), cell)) == cells
    if all(map(is_number, cells)) and not is_counting:
        raise Ambiguous(
            f"Line {line} holds only numbers, so the file seems to have no header.",
            f"Add (HEADER = 0) if it has none, or (HEADER = {line}) if these are the columns' names.",
            {"It has none": "HEADER = 0", "These are the columns' names": f"HEADER = {line}"},
        )


def _header_rows(rows: Sequence[Row], position: int, spanning: Collection[int]) -> list[int]:
    """A header has a second row only where one row cannot name the columns by itself."""
    row, above = rows[position], rows[position - 1] if position else []
    has_twins = len(set(filled_cells(row))) < len(filled_cells(row))
    is_completed = any(cell and not cell_at(row, place) for place, cell in enumerate(above))
    if position - 1 in spanning or ((has_twins or is_completed) and not _is_remark(above)):
        return [position - 1, position]
    under, below = rows[position + 1] if position + 1 < len(rows) else [], rows[position + 2 :]
    start = row.index(filled_cells(row)[0])
    if not has_twins and not any(cell and not cell_at(row, place) for place, cell in enumerate(under[start:], start)):
        return [position]
    if position in spanning and any(under) and not cell_at(under, start) and not _looks_like_data(under, below):
        return [position, position + 1]
    # A row of data would have its own words under a column of words that is named already.
    figures = figure_columns(below)
    has_words = any(cell and cell_at(row, place) for place, cell in enumerate(under) if place not in figures)
    return (
        [position, position + 1]
        if (has_twins or not has_words) and _is_header_over_figures(under, below)
        else [position]
    )


def _holds_units(row: Row, below: Sequence[Row]) -> bool:
    """Nothing but units of measure, each over a column of figures."""
    places = [place for place, cell in enumerate(row) if cell]
    return bool(places) and all(is_unit(row[place]) for place in places) and set(places) <= set(figure_columns(below))
