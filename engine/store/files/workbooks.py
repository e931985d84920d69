"""Reading a sheet of an Excel or OpenDocument workbook."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from bayesloom.engine.errors import Ambiguous, Error, unknown
from bayesloom.engine.store.files.column_types import Dialect, type_columns
from bayesloom.engine.store.files.decoding import require_room
from bayesloom.engine.store.files.footers import find_footer, footer_size
from bayesloom.engine.store.files.headers import find_header, name_columns, sample_size
from bayesloom.engine.store.files.objects import as_column, as_duration, as_text
from bayesloom.engine.store.files.open_document import CellRange, parse_duration, read_formatting
from bayesloom.engine.store.files.options import FileOptions
from bayesloom.engine.store.files.rows import Row, figure_columns
from bayesloom.engine.store.frames import Imported
from bayesloom.engine.store.quoting import literal

_DIALECT = Dialect(stores=("numbers", "dates", "truth values"))
# A sheet of names with values that is shorter than this describes the data beside it.
_MOST_NOTES = 20

Grid = list[list[Any]]


def read_workbook(file: Path, options: FileOptions) -> Imported:
    # A workbook is zipped, and its cells become Python objects.
    require_room(file.stat().st_size * 60, file)
    with CalamineWorkbook.from_path(file) as book:
        sheet, notes = _choose_sheet(book, file, options.sheet)
        cells, merged = _read_cells(sheet, file)
    while cells and _is_empty(cells[-1]):
        cells.pop()
    if not any(map(any, first_rows := _as_rows(cells[: sample_size(options)]))):
        raise Error(f"Sheet {sheet.name!r} is empty, or its table starts far down; HEADER = n gives the line.")

    merged = [span for span in merged if _has_value(span, cells) and not _is_banner(span, cells, sheet)]
    header = find_header(first_rows, options, {span.top for span in merged if span.right > span.left})
    body = cells[header.end :]
    # Before merged cells are filled in, so that each counts once towards a total.
    n_left_out, footer_notes = find_footer(
        _as_rows(body[-footer_size(options) :]), lambda place: pa.array([as_text(row[place]) for row in body]), options
    )
    for span in merged:
        # One name over several columns could not tell them apart, and a name is no value for the rows below it.
        if span.top >= header.end or len(header.positions) > 1:
            _fill_merged_range(cells if span.top >= header.end else cells[: header.end], span)

    labels = name_columns(_as_rows([cells[position] for position in header.positions]), len(cells[0]))
    rows = [row for row in body[: len(body) - n_left_out] if not _is_empty(row)]
    columns = [
        as_column(label or f"column_{place + 1}", [row[place] for row in rows], options)
        for place, label in enumerate(labels)
    ]
    imported = type_columns(labels, columns, _DIALECT, options)
    return imported._replace(notes=[*notes, *header.notes, *footer_notes, *imported.notes])


def _read_grid(sheet: CalamineSheet, file: Path, n_rows: int | None = None) -> Grid:
    require_room((sheet.total_height + 1) * (sheet.total_width + 1) * 150, file)
    cells: Grid = sheet.to_python(skip_empty_area=n_rows is not None, nrows=n_rows, empty_as_none=True)
    return [list(map(parse_duration, row)) for row in cells] if _is_open_document(file) else cells


def _as_rows(cells: Grid) -> list[Row]:
    return [[as_text(cell) for cell in row] for row in cells]


def _is_empty(row: Sequence[Any]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in row)


def _choose_sheet(book: CalamineWorkbook, file: Path, wanted: str | int | None) -> tuple[CalamineSheet, list[str]]:
    def load(name: str) -> CalamineSheet:
        return book.get_sheet_by_name(name, load_merged_cells=not _is_open_document(file))

    names = book.sheet_names
    if wanted is not None:
        name = names[wanted - 1] if isinstance(wanted, int) and 1 <= wanted <= len(names) else wanted
        if name not in names:
            raise unknown("sheet", name, names)
        return load(str(name)), []
    visible = _visible_sheets(book)
    sheet = _sheet_of_data(map(load, visible), file)
    note = f"Of its {len(visible)} sheets, {sheet.name!r} was read; SHEET = 'name' picks another."
    return sheet, [note] if len(visible) > 1 else []


def sheet_heights(file: Path) -> dict[str, int]:
    """How many lines each visible sheet has, if there are several to choose from."""
    require_room(file.stat().st_size * 60, file)
    with CalamineWorkbook.from_path(file) as book:
        names = _visible_sheets(book)
        return {name: book.get_sheet_by_name(name, load_merged_cells=False).height for name in names if len(names) > 1}


def _visible_sheets(book: CalamineWorkbook) -> list[str]:
    return [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]


def _sheet_of_data(sheets: Iterator[CalamineSheet], file: Path) -> CalamineSheet:
    """Notes and code books may come first. They are words, or names with values, and smaller than the data."""
    seen: list[CalamineSheet] = []
    with_figures: list[CalamineSheet] = []
    for sheet in filter(lambda sheet: sheet.height, sheets):
        seen.append(sheet)
        if sheet.width > 1 and figure_columns(_as_rows(_read_grid(sheet, file, 100)[1:][-30:])):
            with_figures.append(sheet)
            if sheet.width > 2:
                break
    if not seen:
        raise Error(f"{file.name!r} is empty.")
    tables = [sheet for sheet in seen if sheet.width > 1] or seen
    first, largest = (with_figures or tables)[0], max(tables, key=_count_cells)
    is_wider = largest.width > first.width and largest.height >= first.height
    if not is_wider and (_count_cells(largest) < 2 * _count_cells(first) or largest in with_figures):
        return first
    if not with_figures or (largest in with_figures and first.height < min(largest.height, _MOST_NOTES)):
        return largest
    listed = " or ".join(f"{sheet.name!r} ({sheet.height:,} by {sheet.width:,})" for sheet in (first, largest))
    ways = {sheet.name: f"SHEET = {literal(sheet.name)}" for sheet in (first, largest)}
    raise Ambiguous(f"The data may be in sheet {listed}.", "After the file's name, add (SHEET = 'name').", ways)


def _count_cells(sheet: CalamineSheet) -> int:
    return sheet.height * sheet.width


def _is_open_document(file: Path) -> bool:
    return file.suffix.lower() == ".ods"


def _read_cells(sheet: CalamineSheet, file: Path) -> tuple[Grid, list[CellRange]]:
    """All of a sheet's cells, and those that are merged."""
    cells = _read_grid(sheet, file)
    if not _is_open_document(file):
        return cells, [CellRange(*first, *last) for first, last in sheet.merged_cell_ranges]
    merged, elapsed = read_formatting(file, sheet.name)
    for span in elapsed:
        for row in cells[span.top : span.bottom + 1]:
            row[span.left : span.right + 1] = map(as_duration, row[span.left : span.right + 1])
    return cells, merged


def _has_value(span: CellRange, cells: Grid) -> bool:
    return span.top < len(cells) and not _is_empty(cells[span.top][span.left : span.left + 1])


def _is_banner(span: CellRange, cells: Grid, sheet: CalamineSheet) -> bool:
    """A title, a heading or a note that is stretched across from the first column. It is no value for the others."""
    is_alone = _is_empty(cells[span.top][span.left + 1 :])
    return span.right > span.left and is_alone and span.left <= (sheet.start or (0, 0))[1]


def _fill_merged_range(cells: Grid, span: CellRange) -> None:
    """Give a merged cell's value to every cell that it covers."""
    for row in cells[span.top : span.bottom + 1]:
        for place in range(span.left, min(span.right + 1, len(row))):
            row[place] = cells[span.top][span.left]
