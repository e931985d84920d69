"""Writing a table for a spreadsheet, as a workbook or as CSV. Text stays text."""

import datetime
import io
import math
from decimal import Decimal
from typing import Any

import pandas as pd
import pyarrow as pa
import xlsxwriter
from pandas.api import types

from bayesloom.engine.arrays import Bools
from bayesloom.engine.errors import Error
from bayesloom.engine.frames import as_series
from bayesloom.engine.limits import require_at_most, require_memory
from bayesloom.engine.running.progress import steps
from bayesloom.engine.store.files.formulas import FormulaGuard
from bayesloom.engine.store.files.objects import widen_floats

_MAX_ROWS = 2**20 - 1
_MAX_COLUMNS = 2**14
_MAX_CELL_LENGTH = 2**15 - 1
_CELL_BYTES = 300
_TINT = "#FFE9B3"
_ADVICE = "Save it as CSV or Parquet."
# Excel keeps this many digits of a number.
_DIGITS = 15
# It counts days from here, and its calendar is right only within this span.
_DAY_ZERO = datetime.datetime(1899, 12, 30)
_CALENDAR = (datetime.datetime(1900, 3, 1), datetime.datetime.max)
_DAY = datetime.timedelta(days=1)


def guarded_csv(frame: pd.DataFrame) -> tuple[bytes, str]:
    """CSV that a spreadsheet opens as UTF-8, and in which it runs no text; and a remark if a cell was changed."""
    guard = FormulaGuard()
    columns = [
        column
        if types.is_numeric_dtype(column) or types.is_datetime64_any_dtype(column)
        else pd.Series(guard.protect_objects(column.tolist()), column.index, object)
        for _, column in frame.items()
    ]
    table = pd.concat(columns, axis=1).set_axis(guard.protect_objects(list(frame.columns)), axis=1)
    return table.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"), guard.remark


def workbook_bytes(table: Any, sheet_name: str = "Sheet1", marked: Bools | None = None) -> bytes:
    """An Arrow table as one sheet, with the columns' names in its first row. The `marked` cells are tinted."""
    require_at_most(table.num_rows, _MAX_ROWS, "The sheet would have {} rows", _ADVICE)
    require_at_most(table.num_columns, _MAX_COLUMNS, "The sheet would have {} columns", _ADVICE)
    require_memory(table.num_rows * table.num_columns * _CELL_BYTES, "The workbook", _ADVICE)
    content = io.BytesIO()
    book = xlsxwriter.Workbook(content, {"in_memory": True})
    try:
        sheet = book.add_worksheet(sheet_name)
    except xlsxwriter.exceptions.InvalidWorksheetName as error:
        raise Error(str(error)) from None
    sheet.freeze_panes(1, 0)
    bold = book.add_format({"bold": True})
    for place, (name, column) in enumerate(steps(list(zip(table.column_names, table.columns, strict=True)))):
        cells, number_format = _as_cells(column)
        styles = [book.add_format({"num_format": number_format} | tint) for tint in ({}, {"bg_color": _TINT})]
        marks = [False] * len(cells) if marked is None else marked[:, place].tolist()
        # A number or a date that does not fit its column shows as ####.
        sheet.set_column(place, place, min(max(len(name), len(number_format), _DIGITS) + 1, 40))
        _write(sheet, 0, place, name, bold)
        for row, (cell, is_marked) in enumerate(zip(cells, marks, strict=True), 1):
            _write(sheet, row, place, cell, styles[is_marked])
    book.close()
    return content.getvalue()


def _as_cells(column: Any) -> tuple[list[Any], str]:
    """Numbers, truth values, texts or None, and their format. A column that Excel could not hold is text."""
    kind = column.type
    if pa.types.is_boolean(kind) or pa.types.is_floating(kind):
        return (widen_floats(column) if kind == pa.float32() else column).to_pylist(), "General"
    if pa.types.is_duration(kind) or pa.types.is_interval(kind):
        return (as_series(column).dt.total_seconds() / _DAY.total_seconds()).tolist(), "[h]:mm:ss"
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        # A time with a zone is given in UTC.
        moments = as_series(column.cast(pa.timestamp("us"), safe=False) if pa.types.is_timestamp(kind) else column)
        if moments.dropna().between(*_CALENDAR).all():
            days = (moments - _DAY_ZERO) / _DAY
            return days.tolist(), "yyyy-mm-dd hh:mm:ss" if (days % 1).any() else "yyyy-mm-dd"
        column = column.cast(pa.string())
    cells = column.to_pylist()
    if (pa.types.is_integer(kind) or pa.types.is_decimal(kind)) and all(map(_fits, filter(None, cells))):
        return cells, "0" if pa.types.is_integer(kind) else "General"
    return [None if cell is None else str(cell) for cell in cells], "@"


def _fits(number: int | Decimal) -> bool:
    return abs(number) < 10**_DIGITS and (isinstance(number, int) or Decimal(f"{number:.{_DIGITS}g}") == number)


def _write(sheet: Any, row: int, place: int, cell: Any, style: Any) -> None:
    if isinstance(cell, str):
        require_at_most(len(cell), _MAX_CELL_LENGTH, "A cell has {} characters", _ADVICE)
        if cell.startswith("<r>"):
            # XlsxWriter would take this for its own markup, unless it comes in pieces.
            sheet.write_rich_string(row, place, cell[:1], cell[1:2], cell[2:], style)
        else:
            sheet.write_string(row, place, cell, style)
    elif isinstance(cell, bool):
        sheet.write_boolean(row, place, cell, style)
    elif cell is not None and math.isinf(cell):
        sheet.write_string(row, place, str(cell), style)
    elif cell is not None and not math.isnan(cell):
        sheet.write_number(row, place, cell, style)
