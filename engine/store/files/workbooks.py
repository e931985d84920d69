"""Reading a sheet of an Excel or OpenDocument workbook."""

import datetime
import warnings
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.store.files.grids import SAMPLE_ROWS, Grid, as_columns, header_of, require_room, tidied
from bayesloom.engine.store.files.options import FileOptions


def read_workbook(file: Path, options: FileOptions) -> Grid:
    # A workbook is zipped, and its cells become Python objects.
    require_room(file.stat().st_size * 60, file)
    book = CalamineWorkbook.from_path(file)
    names, wanted = book.sheet_names, options.sheet
    if isinstance(wanted, int) and 1 <= wanted <= len(names):
        wanted = names[wanted - 1]
    if wanted is not None and wanted not in names:
        raise unknown("sheet", wanted, names)
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheet = None
    for name in visible if wanted is None else [str(wanted)]:
        # Newer versions of the reader warn of an option that older ones lack.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            candidate = book.get_sheet_by_name(name)
        sheet = candidate if sheet is None or not sheet.height else sheet
        # A sheet of notes may come before the data.
        if candidate.height > 1 and candidate.width > 1:
            sheet = candidate
            break
    if sheet is None or not sheet.height:
        raise Error(f"{file.name!r} is empty.")
    require_room(sheet.total_height * sheet.total_width * 150, file)
    rows = [[_as_text(cell, options) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    start, notes = header_of(rows[: SAMPLE_ROWS + (options.header or 0)], options, file)
    if wanted is None and len(visible) > 1:
        notes.append(f"Of its {len(visible)} sheets, {sheet.name!r} was read; SHEET = 'name' picks another.")
    return Grid(rows[start] if start >= 0 else [], as_columns(rows[start + 1 :], len(rows[0])), notes)


def _as_text(cell: Any, options: FileOptions) -> str:
    """A workbook's cells go through the same typing as a text file's, since people type numbers as text too."""
    if isinstance(cell, float):
        return (
            str(int(cell))
            if cell.is_integer() and abs(cell) < 1e15
            else repr(cell).replace(".", options.decimal or ".")
        )
    return cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else tidied(str(cell))
