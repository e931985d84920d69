"""Columns from the Python objects that the readers of workbooks and JSON give."""

import datetime
import json
from collections.abc import Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bayesloom.engine.store.files.column_types import is_missing, normalize_text
from bayesloom.engine.store.files.options import FileOptions

# Up to here a float holds every whole number.
_EXACT = 2**53


def as_text(cell: Any, decimal: str | None = None) -> str:
    """The cell as a text file with this decimal mark would spell it."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < _EXACT else repr(cell).replace(".", decimal or ".")
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False)
    return "" if cell is None else cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def as_duration(cell: Any) -> Any:
    """A time of day as the time since midnight. Any other cell stays as it is."""
    midnight = datetime.datetime.min
    return midnight.combine(midnight, cell) - midnight if isinstance(cell, datetime.time) else cell


def as_column(name: str, cells: Sequence[Any], options: FileOptions) -> Any:
    """In the one type that the cells have, missing ones aside; or else as text, for `type_columns` to judge."""
    kinds = set(map(type, cells)) - {NoneType}
    if kinds - {str} and normalize_text(name).lower() not in map(str.lower, options.text):
        values = cells
        if str in kinds or options.missing:
            values = [None if _is_missing(cell, options) else cell for cell in cells]
        # Arrow refuses a number that it cannot hold exactly, and lists of unlike things.
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            if (array := _as_typed_array(values)) is not None:
                return pa.chunked_array([array])
    spelt = [cell if isinstance(cell, str) else as_text(cell, options.decimal) for cell in cells]
    return pa.chunked_array([spelt], pa.string())


def _is_missing(cell: Any, options: FileOptions) -> bool:
    return (isinstance(cell, str) or bool(options.missing)) and is_missing(as_text(cell), options.missing)


def _as_typed_array(cells: Sequence[Any]) -> Any:
    """The cells as an Arrow array; None if they have no one type."""
    kinds = set(map(type, cells)) - {NoneType}
    if float in kinds and kinds <= {int, float}:
        return whole_if_exact(pa.array(cells, pa.float64(), from_pandas=True))
    if kinds == {datetime.date, datetime.datetime}:
        # A moment at midnight arrives as a date.
        midnight = datetime.time()
        return pa.array([datetime.datetime.combine(c, midnight) if type(c) is datetime.date else c for c in cells])
    if kinds == {datetime.time, datetime.timedelta}:
        return pa.array(list(map(as_duration, cells)))
    if kinds == {list}:
        lists = pa.array(cells)
        item = lists.type.value_type
        return None if pa.types.is_nested(item) or pa.types.is_null(item) else lists
    is_typed = len(kinds) == 1 and kinds <= {int, bool, datetime.date, datetime.datetime, datetime.timedelta}
    return pa.array(cells) if is_typed else None


def whole_if_exact(numbers: Any) -> Any:
    """Cast floats to integers if that loses nothing. Workbooks and statistics packages store whole numbers so."""
    is_whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), float(_EXACT)))
    return numbers.cast(pa.int64()) if pc.all(is_whole).as_py() else numbers


def widen_floats(numbers: Any) -> Any:
    """From 32 bits to 64 by way of text, so that 5.1 does not become 5.099999904632568."""
    return numbers.cast(pa.string()).cast(pa.float64())
