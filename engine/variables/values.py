"""Reading a column of any pandas dtype as floats or as labels, and writing floats back in that dtype."""

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


def is_datetime(dtype: Any) -> bool:
    return getattr(dtype, "kind", "") == "M" or isinstance(dtype, pd.PeriodDtype)


def is_duration(dtype: Any) -> bool:
    return getattr(dtype, "kind", "") == "m"


def zone_of(dtype: Any) -> Any:
    """A dtype's time zone, or None."""
    return getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)


def precision_of(dtype: Any) -> float:
    """The relative error that storage, or a little arithmetic, leaves in a number."""
    kind = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    return 0.0 if getattr(kind, "kind", "O") in "iuMm" else 1.2e-7 if str(kind) == "float32" else 1e-13


def holds_times(column: "pd.Series[Any]") -> bool:
    return is_datetime(column.dtype) or _inferred(column) in ("date", "datetime")


def holds_numbers(column: "pd.Series[Any]") -> bool:
    """Whether a column holds numbers or durations. True and false do not count, and nor do a categorical's labels."""
    if types.is_bool_dtype(column.dtype) or types.is_complex_dtype(column.dtype):
        return False
    return types.is_numeric_dtype(column.dtype) or is_duration(column.dtype) or _inferred(column) in _NUMBERS


def _inferred(column: "pd.Series[Any]") -> str:
    return types.infer_dtype(column.dropna()) if column.dtype == object else ""


def codes_and_values(column: Any, name: object) -> tuple[Ints, Any]:
    """For a Series or an array: each cell's position among the distinct values, or -1 for a blank, and those values."""
    if isinstance(column, pd.Series):
        # pandas 2.2 warns of its own wrapper of a NumPy array. Times need theirs, or their values would be bare ticks.
        is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind not in "Mm"
        column = column.to_numpy() if is_plain else column.array
    try:
        # Without a hint, pandas makes a hash table as long as the column.
        return pd.factorize(column, size_hint=64)
    except (TypeError, NotImplementedError):
        raise Error(f"Column {name!r} holds lists or the like, which cannot be labels. Ignore it.") from None


def factorize(column: "pd.Series[Any]", name: str) -> tuple[Ints, "pd.Index[Any]"]:
    """Like `codes_and_values`, with the values as an index of objects."""
    codes, distinct = codes_and_values(column, name)
    return codes, pd.Index(np.asarray(distinct.astype(object)), dtype=object)


def distinct_labels(column: "pd.Series[Any]", name: str) -> "pd.Index[Any]":
    return factorize(column, name)[1]


def is_constant(column: "pd.Series[Any]") -> bool:
    """Whether it has one value, blanks aside, and that could be a label."""
    try:
        return len(distinct_labels(column, "")) == 1
    except Error:
        return False


def as_numbers(column: "pd.Series[Any]", name: object, advice: str = "Model it as nominal") -> Floats:
    """Read a column as floats, with times in seconds and NaN for blanks. `advice` is for text among them."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if is_duration(column.dtype):
        return _seconds(pd.to_timedelta(column if isinstance(column.dtype, np.dtype) else column.astype(object)))
    if holds_times(column):
        moments = column if isinstance(column.dtype, np.dtype | pd.DatetimeTZDtype) else column.astype(object)
        return _seconds(pd.to_datetime(moments.where(column.notna(), None), utc=True).dt.tz_localize(None))
    if not types.is_numeric_dtype(column.dtype) or types.is_complex_dtype(column.dtype):
        cells = column.astype(object)
        numbers = pd.to_numeric(cells.map(str, na_action="ignore"), errors="coerce")
        if len(text := cells[numbers.isna() & cells.notna()]):
            raise Error(
                f"Column {name!r} holds {text.iloc[0]!r}, which is not a number. {advice}, or blank that value first."
            )
        # Python's own conversion is exact, and that of pandas is not.
        return np.array(cells.where(cells.notna(), np.nan), dtype=np.float64)
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def _seconds(column: "pd.Series[Any]") -> Floats:
    ticks = column.to_numpy()
    per_second = np.timedelta64(1, "s") / np.timedelta64(1, np.datetime_data(ticks.dtype)[0])  # type: ignore[call-overload]
    return np.where(np.isnat(ticks), np.nan, ticks.view(np.int64) / per_second)


def _microseconds(seconds: Floats) -> Ints:
    not_a_time = np.iinfo(np.int64).min
    return np.where(np.isnan(seconds), not_a_time, np.round(seconds * 1e6)).astype(np.int64)


def from_seconds(seconds: Floats, dtype: Any, are_dates: bool) -> "pd.Series[Any]":
    """Moments from seconds since 1970, kept within what the dtype can hold."""
    low, high = (-9.2e9, 9.2e9) if "ns" in str(dtype) else (-6.2e10 // 86_400 * 86_400, 2.5e11 // 86_400 * 86_400)
    moments = pd.Series(_microseconds(np.clip(seconds, low, high)).view("datetime64[us]"))
    if isinstance(dtype, pd.PeriodDtype):
        return pd.Series(moments.dt.to_period(dtype.freq))
    if dtype == np.dtype(object) or "date32" in str(dtype) or "date64" in str(dtype):
        cells = (moments.dt.date if are_dates else moments).astype(object)
        return pd.Series(cells.where(moments.notna(), None), dtype=dtype)
    source = getattr(dtype, "pyarrow_dtype", dtype)
    if (unit := getattr(source, "unit", None)) in ("s", "ms"):
        moments = moments.dt.as_unit(unit)
    if zone := zone_of(dtype):
        moments = moments.dt.tz_localize("UTC").dt.tz_convert(zone)
    return pd.Series(moments.astype(dtype))


def from_numbers(numbers: Floats, dtype: Any, are_whole: bool) -> "pd.Series[Any]":
    """Floats as a column of this dtype, kept within what it can hold. Durations are given in seconds."""
    if is_duration(dtype):
        spans = pd.Series(_microseconds(np.clip(numbers, -9.2e9, 9.2e9)).view("timedelta64[us]"))
        unit = getattr(getattr(dtype, "pyarrow_dtype", None), "unit", "us")
        return pd.Series(spans.dt.as_unit(unit), dtype=dtype)
    column = pd.Series(numbers)
    if types.is_integer_dtype(dtype):
        limits = np.iinfo(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
        whole = np.clip(np.round(numbers), float(limits.min), np.nextafter(float(limits.max) + 1, 0) // 1)
        return pd.Series(pd.Series(whole).astype(nullable(dtype) if np.isnan(numbers).any() else dtype))
    if types.is_float_dtype(dtype):
        return pd.Series(numbers, dtype=dtype)
    if (scale := getattr(getattr(dtype, "pyarrow_dtype", None), "scale", None)) is not None:
        most = 10.0 ** (dtype.pyarrow_dtype.precision - scale) * (1 - 1e-15) - 10.0**-scale
        return pd.Series(
            [None if np.isnan(x) else Decimal(f"{x:.{scale}f}") for x in numbers.clip(-most, most)], dtype=dtype
        )
    if dtype == np.dtype(object):
        return pd.Series([int(x) if are_whole and np.isfinite(x) else x for x in numbers.tolist()], dtype=object)
    return column


def nullable(dtype: Any) -> Any:
    """The dtype, or its pandas counterpart if it cannot hold blanks."""
    if isinstance(dtype, np.dtype) and dtype.kind in "iub":
        return pd.array(np.empty(0, dtype)).dtype
    return dtype
