"""Placing a column along an axis: its type, scale and bins."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

import altair as alt
import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.widgets.charts.base import safe_text

LogBase = Annotated[float, "the base of a logarithmic axis"]
# The title of a list of names stands above it, where it can be read without turning the head.
TITLE_ON_TOP: dict[str, Any] = {"titleAngle": 0, "titleAlign": "right", "titleX": -7, "titleY": -3, "titleLimit": 170}


class Axes(TypedDict, total=False):
    xmin: float
    xmax: float
    ymin: float
    ymax: float
    xlabel: str
    ylabel: str
    xlog: LogBase
    ylog: LogBase


def is_time(column: "pd.Series[Any]") -> bool:
    return bool(types.is_datetime64_any_dtype(column))


def is_number(column: "pd.Series[Any]") -> bool:
    return types.is_numeric_dtype(column) and not types.is_bool_dtype(column)


def is_continuous(column: "pd.Series[Any]") -> bool:
    return is_number(column) or is_time(column)


def is_skewed(column: "pd.Series[Any]") -> bool:
    """Whether the column is positive, and a linear axis would squeeze half of it into a corner."""
    if not is_number(column) or not len(known := as_floats(column.dropna())):
        return False
    return bool(known.min() > 0 and known.max() > 30 * np.median(known))


def field_type(column: "pd.Series[Any]") -> str:
    """Vega-Lite's letter for the column's type."""
    return "T" if is_time(column) else "Q" if is_number(column) else "N"


def axis_channel(field: str, column: "pd.Series[Any]", title: str | None, axes: Any, **axis: Any) -> dict[str, Any]:
    """The arguments of the X or Y channel for the field "x" or "y". `axes` holds the user's `Axes`."""
    scale: dict[str, Any] = {}
    if isinstance(column.dtype, pd.CategoricalDtype):
        scale["domain"] = list(column.cat.categories)
    if is_number(column):
        scale["zero"] = False
        axis["format"] = _number_format(float(column.abs().max()))
    if f"{field}log" in axes:
        scale |= {"type": "log", "base": axes[f"{field}log"], "nice": False, "padding": 8}
        axis["grid"] = False
    for end, name in (("min", "domainMin"), ("max", "domainMax")):
        if field + end in axes:
            scale |= {name: axes[field + end], "nice": False}
    title = safe_text(axes[f"{field}label"]) if f"{field}label" in axes else title
    return {"shorthand": f"{field}:{field_type(column)}", "title": title, "scale": scale, "axis": axis}


def named_rows(names: Sequence[Any], label_limit: int, title: str | None = None, **axis: Any) -> alt.Y:
    """A y axis of names, for data whose field `place` numbers the rows. Two rows may have one name."""
    texts = json.dumps([safe_text(name) for name in names])
    labels = {"labelExpr": f"{texts}[datum.value]", "labelLimit": label_limit, "ticks": False, "labelPadding": 5}
    return alt.Y("place:O", title=title, axis=labels | axis)


def _number_format(largest: float) -> str:
    # Below ten thousand there is no comma, since the number may be a year.
    for limit, pattern in ((1e-4, "~g"), (1e4, "~f"), (1e6, ",~f")):
        if largest <= limit:
            return pattern
    return "~s"


def bin_edges(numbers: Floats, most: int = 40) -> Floats:
    """Equal bins; whole numbers get bins of a whole width, so that no bar holds more of them than its neighbour."""
    low, high = numbers.min(), numbers.max()
    n_bins = int(np.clip(np.sqrt(len(numbers)) * 1.3, 5, most))
    if low == high or (np.array_equal(numbers, numbers.round()) and high - low < 1e6):
        width = max(np.ceil((high - low + 1) / (most if high - low < most else n_bins)), np.spacing(abs(high)) * 4)
        return np.asarray(low - 0.5 + width * np.arange((high - low) // width + 2))
    return np.unique(np.linspace(low, high, n_bins + 1))


def as_numbers(column: "pd.Series[Any]", title: str) -> Floats:
    """NaN for a blank."""
    try:
        return column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        raise Error(f"This chart needs numbers in column {title!r}.") from None


def as_floats(column: "pd.Series[Any]", title: str = "") -> Floats:
    """Numbers as they are, and times as seconds on their own clock."""
    if is_time(column):
        column = (column.dt.tz_localize(None) - pd.Timestamp(0)).dt.total_seconds()
    return as_numbers(column, title)


def from_floats(numbers: Floats, like: "pd.Series[Any]") -> Any:
    return pd.to_datetime((numbers * 1e3).astype(np.int64), unit="ms") if is_time(like) else numbers
