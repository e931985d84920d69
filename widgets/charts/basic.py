"""The everyday charts. Each takes its columns by position, and leaves out rows with a blank."""

from typing import Any, TypedDict, Unpack

import altair as alt
import numpy as np
import pandas as pd
from pandas.api import types
from scipy import ndimage

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.base import BLUE, Chart, LayerChart, heading, labels, take, tip, values

_SIZE: dict[str, Any] = {"width": 460, "height": 300}
_MOST_BARS = 100


class Axes(TypedDict, total=False):
    """`xlog` and `ylog` are the base of a logarithmic axis."""

    xmin: float
    xmax: float
    ymin: float
    ymax: float
    xlabel: str
    ylabel: str
    xlog: float
    ylog: float


def scatter(frame: pd.DataFrame, title: str = "", **axes: Unpack[Axes]) -> Chart:
    """x, y, and perhaps a label to colour by. A large table is sampled."""
    data, titles = take(frame, "x", "y", optional="label")
    data, remark = base.thin(_positive(data, axes))
    chart = Chart(title=heading(title, remark), **_SIZE).mark_circle(clip=True, **_dots(len(data)))
    for field, channel in (("x", alt.X), ("y", alt.Y)):
        if not base.is_continuous(data[field]):
            data = data.assign(**{field: labels(data[field], 30)})
        chart = chart.encode(channel(**position(field, data[field], titles[field], axes)))
    if "label" in data:
        data = data.assign(label=labels(data["label"]))
        chart = chart.encode(base.color(data["label"], titles["label"]))
    tips = [tip(f"{field}:{kind(data[field])}", titles[field]) for field in titles]
    return chart.encode(tooltip=tips).properties(data=values(data)).of(frame)


def histogram(frame: pd.DataFrame, title: str = "", *, normed: bool = False, **axes: Unpack[Axes]) -> Chart:
    """A number or a time, and perhaps a label. With `normed`, each label's bars have an area of one."""
    data, titles = take(frame, "x", optional="label")
    data, warped = _warp(_positive(data, axes), titles["x"], axes)
    edges = bin_edges(warped)
    ends = _unwarp(edges, data["x"], axes)
    parts = []
    for label, members in _groups(data):
        heights = np.histogram(warped[members], edges)[0].astype(float)
        heights /= members.sum() * np.diff(np.asarray(ends, float) if "xlog" in axes else edges) if normed else 1
        parts.append(pd.DataFrame({"x": ends[:-1], "end": ends[1:], "y": heights, "label": label})[heights > 0])
    bars, amount = pd.concat(parts), "density" if normed else "rows"
    floor = float(axes.get("ymin", bars["y"].min() / 2)) if "ylog" in axes else 0
    chart = (
        Chart(values(bars), title=heading(title), **_SIZE)
        .mark_rect(clip=True, color=BLUE, opacity=0.6 if "label" in data else 0.9, x2Offset=-0.5)
        .encode(
            alt.X(**position("x", bars["x"], titles["x"], axes, grid=False)),
            alt.Y(**position("y", bars["y"], amount, axes)),
            x2=alt.X2(field="end"),
            y2=alt.datum(floor),
            tooltip=[tip(f"x:{kind(bars['x'])}", "from"), tip(f"end:{kind(bars['x'])}", "to"), tip("y:Q", amount)],
        )
    )
    return (chart.encode(base.color(data["label"], titles["label"])) if "label" in data else chart).of(frame)


def density(
    frame: pd.DataFrame, title: str = "", *, shade: bool = True, rug: bool = False, **axes: Unpack[Axes]
) -> LayerChart:
    """A smoothed distribution of a number, perhaps for each label."""
    data, titles = take(frame, "x", optional="label")
    data, warped = _warp(_positive(data, axes), titles["x"], axes)
    margin = max(0.08 * (np.ptp(warped) or 1), 512 * np.spacing(np.abs(warped).max()))
    edges = np.linspace(warped.min() - margin, warped.max() + margin, 257)
    middles = _unwarp((edges[1:] + edges[:-1]) / 2, data["x"], axes)
    curves = pd.concat(
        pd.DataFrame({"x": middles, "y": _smooth(warped[members], edges), "label": label})
        for label, members in _groups(data)
    )
    x = alt.X(**position("x", curves["x"], titles["x"], axes))
    hue = base.color(data["label"], titles["label"]) if "label" in data else alt.ColorValue(BLUE)
    curve = alt.Chart(values(_positive(curves, axes))).encode(
        x,
        alt.Y(**position("y", curves["y"], "density", axes), stack=None),
        hue,
        tooltip=[tip(f"x:{kind(curves['x'])}", titles["x"]), tip("y:Q", "density", ".3~g")],
    )
    layers = [curve.mark_line(clip=True), *([curve.mark_area(clip=True, opacity=0.2)] if shade else [])]
    if rug:
        ticks = alt.Chart(values(base.thin(data, 1000)[0])).mark_tick(clip=True, opacity=0.5, size=10, thickness=1)
        layers.append(ticks.encode(x, hue, y=alt.value(_SIZE["height"] - 5)))
    return LayerChart(layer=layers, title=heading(title), **_SIZE).of(frame)


def count_chart(frame: pd.DataFrame, title: str = "", *, normed: bool = False) -> Chart:
    """How often each value occurs, perhaps for each label. With `normed`, as a share of that label's rows."""
    data, titles = take(frame, "name", optional="label")
    names, amount = labels(data["name"], 30), "share" if normed else "rows"
    if "label" in data:
        data["label"] = labels(data["label"])
    bars = pd.concat(
        names[members].value_counts(normalize=normed, sort=False).rename("amount").reset_index().assign(label=label)
        for label, members in _groups(data)
    ).set_axis(["name", "amount", "label"], axis=1)
    if types.is_string_dtype(data["name"]) and not isinstance(data["name"].dtype, pd.CategoricalDtype):
        bars = bars.sort_values("amount", ascending=False, kind="stable")
    chart = _bars(bars, titles["name"], amount, horizontal=True).properties(title=heading(title))
    if "label" in data:
        chart = chart.encode(base.color(data["label"], titles["label"]), yOffset="label:N")
    return chart.of(frame)


def bar_chart(frame: pd.DataFrame, title: str = "", *, horizontal: bool = False) -> Chart:
    """A name and a height, in the frame's order."""
    data, titles = take(frame, "name", "amount")
    bars = pd.DataFrame({"name": data["name"].map(str), "amount": base.numbers(data["amount"], titles["amount"])})
    remark = f"The first {_MOST_BARS} of {len(bars):,} rows" if len(bars) > _MOST_BARS else ""
    chart = _bars(bars[:_MOST_BARS], titles["name"], titles["amount"], horizontal)
    return chart.properties(title=heading(title, remark)).of(frame)


def _bars(bars: pd.DataFrame, name_title: str, amount_title: str, horizontal: bool) -> Chart:
    names: dict[str, Any] = {"title": name_title, "scale": {"domain": list(bars["name"].unique())}}
    length = int(np.clip(len(bars) * (20 if horizontal else 32), 90, max(640, 12 * bars["name"].nunique())))
    chart = Chart(values(bars)).mark_bar(color=BLUE, cornerRadiusEnd=2)
    chart = chart.encode(tooltip=[tip("name:N", name_title), tip("amount:Q", amount_title)])
    if horizontal:
        chart = chart.encode(alt.Y("name:N", **names), alt.X("amount:Q", title=amount_title))
        return chart.properties(width=_SIZE["width"], height=length)
    chart = chart.encode(alt.X("name:N", axis={"labelAngle": -45}, **names), alt.Y("amount:Q", title=amount_title))
    return chart.properties(width=length, height=_SIZE["height"])


def _dots(n_points: int) -> dict[str, Any]:
    """Smaller and fainter, the more there are."""
    return {"color": BLUE, "size": 36 if n_points < 500 else 16, "opacity": 0.7 if n_points < 500 else 0.4}


def kind(column: "pd.Series[Any]") -> str:
    return "T" if base.is_time(column) else "Q" if base.is_number(column) else "N"


def position(field: str, column: "pd.Series[Any]", title: str | None, axes: Any, **axis: Any) -> dict[str, Any]:
    """The arguments of the X or Y channel for the field "x" or "y"."""
    scale: dict[str, Any] = {"zero": False} if base.is_number(column) else {}
    if isinstance(column.dtype, pd.CategoricalDtype):
        scale["domain"] = list(column.cat.categories)
    if base.is_number(column):
        # Below ten thousand there is no comma, since the number may be a year.
        axis["format"] = ["~g", "~f", ",~f", "~s"][np.searchsorted([1e-4, 1e4, 1e6], float(column.abs().max()))]
    if f"{field}log" in axes:
        scale |= {"type": "log", "base": axes[f"{field}log"], "nice": False, "padding": 8}
    for end, name in (("min", "domainMin"), ("max", "domainMax")):
        if field + end in axes:
            scale |= {name: axes[field + end], "nice": False}
    title = base.plain(axes[f"{field}label"]) if f"{field}label" in axes else title
    return {"shorthand": f"{field}:{kind(column)}", "title": title, "scale": scale, "axis": axis}


def bin_edges(numbers: Floats, most: int = 40) -> Floats:
    """Equal bins; whole numbers get bins of a whole width, so that no bar holds more of them than its neighbour."""
    low, high = numbers.min(), numbers.max()
    n_bins = int(np.clip(np.sqrt(len(numbers)) * 1.3, 5, most))
    if low == high or (np.array_equal(numbers, numbers.round()) and high - low < 1e6):
        width = max(np.ceil((high - low + 1) / (most if high - low < most else n_bins)), np.spacing(abs(high)) * 4)
        return np.asarray(low - 0.5 + width * np.arange((high - low) // width + 2))
    return np.unique(np.linspace(low, high, n_bins + 1))


def as_floats(column: "pd.Series[Any]", title: str = "") -> Floats:
    """Numbers as they are, and times as seconds on their own clock."""
    if base.is_time(column):
        column = (column.dt.tz_localize(None) - pd.Timestamp(0)).dt.total_seconds()
    return base.numbers(column, title)


def from_floats(numbers: Floats, like: "pd.Series[Any]") -> Any:
    return pd.to_datetime((numbers * 1e3).astype(np.int64), unit="ms") if base.is_time(like) else numbers


def _positive(data: pd.DataFrame, axes: Any) -> pd.DataFrame:
    """The rows that have a place on the logarithmic axes."""
    for field in ("x", "y"):
        if f"{field}log" in axes and field in data:
            if not axes[f"{field}log"] > 1:
                raise Error(f"{field}log is the base of the logarithm, such as 10.")
            if (data := data[base.numbers(data[field], field) > 0]).empty:
                raise Error(f"A logarithmic {field} axis needs positive values.")
    return data


def _warp(data: pd.DataFrame, title: str, axes: Any) -> tuple[pd.DataFrame, Floats]:
    """The data with its labels made ready, and x as the axis spaces it."""
    numbers = as_floats(data["x"], title)
    labelled = data.assign(label=labels(data["label"])) if "label" in data else data
    return labelled, np.log(numbers) if "xlog" in axes else numbers


def _unwarp(numbers: Floats, like: "pd.Series[Any]", axes: Any) -> Any:
    return np.exp(numbers) if "xlog" in axes else from_floats(numbers, like)


def _groups(data: pd.DataFrame) -> list[tuple[str, Any]]:
    if "label" not in data:
        return [("", np.ones(len(data), bool))]
    return [(label, (data["label"] == label).to_numpy()) for label in data["label"].cat.categories]


def _smooth(numbers: Floats, edges: Floats) -> Floats:
    """A Gaussian kernel density by Silverman's rule, on a grid, so that a million rows cost one pass."""
    spread = min(numbers.std(), np.subtract(*np.percentile(numbers, [75, 25])) / 1.34 or np.inf)
    bandwidth = max(0.9 * spread * len(numbers) ** -0.2 / (edges[1] - edges[0]), 1)
    heights = np.histogram(numbers, edges, density=True)[0]
    return np.asarray(ndimage.gaussian_filter1d(heights, bandwidth, mode="constant"))
