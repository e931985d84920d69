"""Any library's table as a pandas DataFrame, which is what the engine works on, and the way back."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesloom.engine.errors import Error

# A pandas or Polars DataFrame, or any table with Arrow's stream interface. The classes take a NumPy array too.
Frame = Any


def is_frame(value: object) -> bool:
    """Whether a value is a table of pandas, Polars or another library with Arrow's stream interface.

    Only the type is looked at, so that any of a notebook's variables can be asked about.
    """
    kind = type(value)
    return isinstance(value, pd.DataFrame) or (hasattr(kind, "__arrow_c_stream__") and hasattr(kind, "columns"))


def as_pandas(value: Any) -> Any:
    """Another library's table or column as a DataFrame or a Series. Anything else is returned as it is."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return value
    if is_frame(value):
        table = _as_arrow(value)
        columns = {place: as_series(column, is_enum=False) for place, column in enumerate(table.columns)}
        return pd.DataFrame(columns, copy=False).set_axis(table.column_names, axis=1)
    if hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__"):
        column = pa.chunked_array(value.to_arrow() if hasattr(value, "to_arrow") else value)
        return as_series(column, is_enum=False).rename(getattr(value, "name", None) or None)
    return value


def as_frame(value: Frame) -> pd.DataFrame:
    """Like `as_pandas`, for what must be a table. An array's columns are named by their positions."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        return pd.DataFrame(value)
    if isinstance(value, np.ndarray):
        if value.ndim != 2:
            raise Error(f"An array must have rows and columns, but its shape is {value.shape}.")
        return pd.DataFrame(value).infer_objects()
    if not is_frame(value):
        advice = " Call its collect() first." if hasattr(value, "collect") else ""
        raise Error(f"Expected a DataFrame or an Arrow table, but got a {type(value).__name__}.{advice}")
    frame: pd.DataFrame = as_pandas(value)
    return frame


def without_rows(frame: Frame) -> Frame:
    """An empty copy of a table. It keeps the library, columns and types, which is all that `in_kind` needs."""
    if isinstance(frame, pd.DataFrame):
        return frame.iloc[:0].copy()
    if isinstance(frame, np.ndarray):
        return frame[:0].copy()
    return _from_arrow(_as_arrow(frame).take(pa.array([], pa.int64())), frame)


def in_kind(result: pd.DataFrame, like: Frame) -> Frame:
    """Convert a pandas result to the library of the table `like`, dropping the index. For an array it stays pandas."""
    if isinstance(like, pd.DataFrame) or not is_frame(like):
        return result
    return _from_arrow(pa.table([_to_arrow_column(column) for _, column in result.items()], _names(result)), like)


def rows_in_kind(rows: pd.DataFrame, like: Frame) -> Frame:
    """Convert rows of the columns of `like` to its library, with each column's own type where that can hold them."""
    if isinstance(like, np.ndarray):
        if like.dtype.names:
            return rows.to_records(index=False)
        return rows.to_numpy(like.dtype if like.dtype.kind in "fO" else None)
    if isinstance(like, pd.DataFrame) or not is_frame(like):
        return rows
    return _from_arrow(_to_arrow_with_types(rows, _as_arrow(like).schema), like)


def filled_in_kind(filled: pd.DataFrame, original: Frame) -> Frame:
    """Like `rows_in_kind`, for a copy with blanks filled. Other cells are the original's, since pandas rounds some."""
    if isinstance(original, pd.DataFrame) or not is_frame(original):
        return rows_in_kind(filled, original)
    known = _as_arrow(original)
    table = _to_arrow_with_types(filled, known.schema)
    for place, (field, column) in enumerate(zip(known.schema, known.columns, strict=True)):
        is_blank = pc.is_null(column, nan_is_null=True)
        if pc.sum(is_blank, min_count=0).as_py() == table.column(place).null_count:
            table = table.set_column(place, field, column)
        elif pa.types.is_decimal(field.type) and table.field(place).type == field.type:
            table = table.set_column(place, field, pc.if_else(is_blank, table.column(place), column))
    return _from_arrow(table, original)


def _to_arrow_with_types(rows: pd.DataFrame, schema: Any) -> Any:
    """The rows as an Arrow table, with each column cast to its type in the schema where that is possible."""
    known, fields, columns = {field.name: field for field in schema}, [], []
    for name, (_, values) in zip(_names(rows), rows.items(), strict=True):
        column = _to_arrow_column(values)
        field = pa.field(name, column.type)
        if name in known and not pa.types.is_null(known[name].type):
            with suppress(pa.ArrowException):
                column, field = column.cast(known[name].type), known[name]
        fields.append(field)
        columns.append(column)
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _names(frame: pd.DataFrame) -> list[str]:
    return [str(label) for label in frame.columns]


def _to_arrow_column(values: "pd.Series[Any]") -> Any:
    """A Series as an Arrow array. Cells of mixed types can share an Arrow column only as text, so they become that."""
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException:
        return pa.array(values.astype("string"), from_pandas=True)


def _as_arrow(frame: Frame) -> Any:
    # narwhals is imported only for such a table, so that loading the extension stays quick.
    import narwhals

    wrapped = narwhals.from_native(frame, eager_only=True, pass_through=True)
    if not isinstance(wrapped, narwhals.DataFrame):
        return pa.table(frame)
    table = wrapped.to_arrow()
    # Polars 1 does not tell Arrow that an Enum's labels are in order.
    for place, (field, dtype) in enumerate(zip(table.schema, wrapped.schema.dtypes(), strict=True)):
        if dtype == narwhals.Enum and not field.type.ordered:
            ordered = pa.dictionary(field.type.index_type, field.type.value_type, ordered=True)
            table = table.set_column(place, field.with_type(ordered), table.column(place).cast(ordered))
    return table


def _from_arrow(table: Any, like: Frame) -> Frame:
    """An Arrow table as one of the library of `like`. If narwhals does not know that library, it stays Arrow."""
    import narwhals

    wrapped = narwhals.from_native(like, eager_only=True, pass_through=True)
    if not isinstance(wrapped, narwhals.DataFrame):
        return table
    return narwhals.from_arrow(table, backend=wrapped.implementation).to_native()


def as_series(array: Any, is_enum: bool = True) -> "pd.Series[Any]":
    """An Arrow column in the dtype that variables work with.

    DuckDB gives only an ENUM as a dictionary, and does not mark its labels as ordered.
    """
    kind = array.type
    if pa.types.is_decimal(kind):
        # Arrow's own cast gives 0.30000000000000004 for 0.3.
        array = array.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_date(kind):
        try:
            array = array.cast(pa.timestamp("us"))
        except pa.ArrowInvalid:
            raise Error("A column holds a date that pandas cannot, such as 'infinity'. Blank that value.") from None
    elif pa.types.is_interval(kind):
        spans = [
            cell and (cell.months * 30 + cell.days) * 86_400_000_000 + cell.nanoseconds // 1000
            for cell in array.to_pylist()
        ]
        array = pa.array(spans, pa.duration("us"))
    elif isinstance(kind, pa.BaseExtensionType):
        array = pa.array([None if cell is None else str(cell) for cell in array.to_pylist()], pa.string())
    elif array.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        nullable = pd.array(np.empty(0, kind.to_pandas_dtype())).dtype
        return pd.Series(array.to_pandas(types_mapper={kind: nullable}.get))
    column: pd.Series[Any] = array.to_pandas()
    return column.cat.as_ordered() if is_enum and pa.types.is_dictionary(kind) else column
