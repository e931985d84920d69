"""Any DataFrame as columns that DuckDB can hold, and the way back to the DataFrame's own dtypes and labels."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from bayesloom.engine.errors import Error
from bayesloom.engine.frames import Frame, as_frame
from bayesloom.engine.limits import MAX_COLUMNS, require_at_most
from bayesloom.engine.store.quoting import literal
from bayesloom.engine.variables.dtypes import dtype_from_json, dtype_to_json, label_from_json, label_to_json, plain

# DuckDB hands these back unchanged.
_KEPT_DTYPES = {"float64", "float32", "int64", "bool", "str", "datetime64[us]"}
_CONVERSION_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)


@dataclass(frozen=True)
class FrameOrigin:
    """What a table's SQL types do not say about the DataFrame that it came from. All is by column name."""

    # For each column, any of: its "label", its "dtype", the "values" that some of its texts stand for, and for
    # objects the kind of its "cells" and whether its blanks are "none" or NaN.
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)
    index: list[str] = field(default_factory=list)
    # CREATE POPULATION made the table from the DataFrame of its name, and nothing has changed it since.
    is_mirror: bool = False

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def without(self, name: str) -> Self:
        columns = {other: notes for other, notes in self.columns.items() if other != name}
        return replace(self, columns=columns, index=[other for other in self.index if other != name])

    def renamed(self, old: str, new: str) -> Self:
        notes = {key: value for key, value in self.columns.get(old, {}).items() if key != "label"}
        index = [new if name == old else name for name in self.index]
        return replace(self, columns={**self.without(old).columns, new: notes}, index=index)

    def restore_column(self, name: str, column: "pd.Series[Any]") -> "pd.Series[Any]":
        """The column in its first dtype, or as it is if that would change a value."""
        notes = self.columns.get(name, {})
        if "values" in notes:
            meanings = {text: label_from_json(value) for text, value in notes["values"].items()}
            values = [meanings.get(cell, cell) if isinstance(cell, str) else cell for cell in column]
            column = pd.Series(values, column.index, object, column.name)
        if "cells" in notes:
            return _as_objects(column, notes["cells"], None if notes["none"] else np.nan)
        try:
            return _cast(column, dtype_from_json(notes["dtype"])) if "dtype" in notes else column
        except _CONVERSION_ERRORS:
            return column

    def restore_values(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy(deep=False)
        for position, name in enumerate(frame.columns):
            if name in self.columns:
                frame.isetitem(position, self.restore_column(name, frame.iloc[:, position]))  # type: ignore[arg-type]
        return frame

    def restore_axes(self, frame: pd.DataFrame, all_names: Sequence[str]) -> pd.DataFrame:
        """Give a result its column labels back, and its index if it has every one of the table's columns."""
        if self.index and frame.columns.is_unique and set(all_names) <= set(frame.columns):
            frame = frame.set_index(self.index).rename_axis([self._label(name) for name in self.index])
        labels = [name if name in self.index else self._label(name) for name in frame.columns]
        return frame if labels == list(frame.columns) else frame.set_axis(pd.Index(labels), axis=1)

    def _label(self, name: str) -> Any:
        label = self.columns.get(name, {}).get("label", name)
        return tuple(label) if isinstance(label, list) else label


def _as_objects(column: "pd.Series[Any]", kind: str, blank: Any) -> "pd.Series[Any]":
    cells = column.astype(object)
    if kind == "date" and types.is_datetime64_dtype(column) and column.dt.normalize().equals(column):
        cells = column.dt.date
    elif kind == "decimal" and types.is_float_dtype(column):
        cells = cells.map(lambda number: Decimal(repr(number)), na_action="ignore")
    elif kind == "bytes":
        cells = cells.map(lambda cell: bytes(cell) if isinstance(cell, bytearray) else cell)
    return pd.Series(np.where(column.isna(), blank, cells.astype(object)), column.index, object, column.name)


def _cast(column: "pd.Series[Any]", dtype: Any) -> "pd.Series[Any]":
    if isinstance(dtype, pd.CategoricalDtype):
        is_known = column.isin(dtype.categories) | column.isna()
        return column.astype(object).astype(dtype) if is_known.all() else column
    if isinstance(dtype, pd.PeriodDtype):
        return column.dt.to_period(dtype.freq) if types.is_datetime64_dtype(column) else column
    if isinstance(dtype, pd.SparseDtype):
        return column.astype(dtype) if column.dtype == dtype.subtype else column
    if dtype == np.float16:
        return column.astype(dtype) if column.dtype == np.float32 else column
    # An expression may borrow a column's name, as in `year(day) AS day`, and must keep its own kind.
    if _kind(column.dtype) != _kind(dtype) and not types.is_object_dtype(column.dtype):
        return column
    with np.errstate(all="ignore"):
        cast = column.astype(dtype)
    is_same = cast.isna().equals(column.isna()) and (cast.dropna().astype(column.dtype) == column.dropna()).all()
    return cast if is_same else column


def _kind(dtype: Any) -> str:
    """Text, a number (Arrow's decimals have kind O), or NumPy's letter for anything else."""
    return "text" if types.is_string_dtype(dtype) else "number" if dtype.kind in "iufO" else str(dtype.kind)


class Imported(NamedTuple):
    """An Arrow table that is ready to be stored, from a DataFrame or a file."""

    table: Any
    origin: FrameOrigin = FrameOrigin()
    # The SQL type of each column that needs another than Arrow's.
    sql_types: Mapping[str, str] = {}
    # What the user should be told.
    notes: Sequence[str] = ()


def to_arrow(frame: Frame) -> Imported:
    """Convert a DataFrame for DuckDB. An index becomes leading columns, unless it is only unnamed row numbers."""
    frame = as_frame(frame)
    names = column_names(list(frame.columns))
    columns = {name: (label, column) for name, (label, column) in zip(names, frame.items(), strict=True)}
    index: dict[str, tuple[Any, pd.Series[Any]]] = {}
    if frame.index.name is not None or not (types.is_integer_dtype(frame.index.dtype) or frame.index.empty):
        for level, label in enumerate(frame.index.names):
            name = (
                _label_text(label) if label is not None else "index" if frame.index.nlevels == 1 else f"level_{level}"
            )
            while name.lower() in {taken.lower() for taken in (*columns, *index)}:
                name += "_"
            index[name] = (label, pd.Series(frame.index.get_level_values(level)))

    arrays, notes = {}, {}
    for name, (label, column) in (index | columns).items():
        arrays[name], noted = _to_array(column)
        if label != name and _is_json(label := plain(label)):
            noted["label"] = label
        if noted or name in index:
            notes[name] = noted
    return Imported(pa.table(arrays), FrameOrigin(notes, list(index)), enum_types(arrays))


def enum_types(arrays: Mapping[str, Any]) -> dict[str, str]:
    """The SQL type of each dictionary among these columns, which keeps the order of its labels."""
    return {
        name: f"ENUM({', '.join(map(literal, array.dictionary.to_pylist()))})"
        for name, array in arrays.items()
        if pa.types.is_dictionary(array.type)
    }


def column_names(labels: Sequence[Any]) -> list[str]:
    """Labels as SQL names. A blank one is named after its place."""
    if not labels:
        raise Error("The table has no columns.")
    require_at_most(len(labels), MAX_COLUMNS, "The table has {} columns", "Leave some out.")
    names = [_label_text(label) or f"column_{place}" for place, label in enumerate(labels, 1)]
    seen: dict[str, str] = {}
    for name in names:
        if (first := seen.get(name.lower())) is not None:
            clash = repr(name) if first == name else f"{first!r} or {name!r}, and names ignore case"
            raise Error(f"More than one column is named {clash}. Rename one.")
        seen[name.lower()] = name
    return names


def _label_text(label: Any) -> str:
    parts = label if isinstance(label, tuple) else [label]
    return _encodable("_".join(text for part in parts if (text := str(part)))).replace("\0", "")


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _is_json(value: Any) -> bool:
    return all(map(_is_json, value)) if isinstance(value, list) else isinstance(value, str | int | float | None)


def _to_array(column: "pd.Series[Any]") -> tuple[Any, dict[str, Any]]:
    """The column for DuckDB, and what it takes to undo that."""
    dtype, notes = column.dtype, dict[str, Any]()
    if types.is_object_dtype(dtype):
        blanks = column[column.isna()]
        notes = {"cells": types.infer_dtype(column.dropna()), "none": blanks.empty or blanks.iloc[0] is None}
    elif str(dtype) not in _KEPT_DTYPES and (described := dtype_to_json(dtype)):
        notes["dtype"] = described
    if isinstance(dtype, pd.CategoricalDtype):
        categories, inner = _to_array(pd.Series(dtype.categories))
        categories = pa.chunked_array(categories).combine_chunks() if hasattr(categories, "chunks") else categories
        codes = pa.array(column.cat.codes.to_numpy(), mask=column.isna().to_numpy())
        is_enum = dtype.ordered and len(categories) and categories.type in (pa.string(), pa.large_string())
        array = pa.DictionaryArray.from_arrays(codes, categories) if is_enum else categories.take(codes)
        return array, ({"values": inner["values"]} if "values" in inner else {}) | notes
    if isinstance(dtype, pd.SparseDtype):
        return _to_array(pd.Series(np.asarray(column)))[0], notes
    if isinstance(dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if (array := _to_typed_array(column)) is not None:
        return array, notes
    return _as_text(column, notes)


def _to_typed_array(column: "pd.Series[Any]") -> Any:
    """The column as an Arrow array; None if the cells have no one type that DuckDB knows."""
    if types.is_object_dtype(column.dtype):
        cells = column.dropna()
        is_nested = len(cells) and isinstance(cells.iloc[0], list | dict | np.ndarray)
        if types.infer_dtype(cells) in ("mixed", "mixed-integer") and not is_nested:
            return None
        column = column.where(column.notna(), None)
    try:
        array = pa.array(column, from_pandas=True)
    except _CONVERSION_ERRORS:
        return None
    return storable(array)


def storable(array: Any) -> Any:
    """An Arrow column in a type that DuckDB holds and hands back; None if there is no such type."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return array.cast(kind.value_type)
    if pa.types.is_null(kind):
        return array.cast(pa.string())
    if pa.types.is_timestamp(kind) and kind.tz:
        # DuckDB hands nanoseconds back without their zone.
        return array.cast(pa.timestamp("us", kind.tz), safe=False)
    if pa.types.is_float16(kind):
        return array.cast(pa.float32())
    is_foreign = isinstance(kind, pa.BaseExtensionType) or (pa.types.is_struct(kind) and not kind.num_fields)
    return None if is_foreign or pa.types.is_decimal256(kind) else array


def _as_text(column: "pd.Series[Any]", notes: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Cells of mixed types become text. The number 7 beside the text '7' is kept apart, as '7 (int)'."""
    cells = [None if blank else plain(cell) for cell, blank in zip(column, column.isna(), strict=True)]
    taken = {cell for cell in cells if isinstance(cell, str)}
    texts: list[str | None] = []
    for cell in cells:
        text = None if cell is None else _encodable(str(cell))
        if text is not None and not isinstance(cell, str):
            text += f" ({type(cell).__name__})" * (text in taken)
            if (described := label_to_json(cell)) is not None:
                notes.setdefault("values", {})[text] = described
        texts.append(text)
    return pa.array(texts, pa.string()), notes
