"""The everyday charts. Each takes its columns by position, and leaves out rows with a blank."""

import itertools
import json
from typing import Any, Unpack

import altair as alt
import numpy as np
import pandas as pd
from scipy import ndimage

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.axes import (
    TITLE_ON_TOP,
    Axes,
    as_floats,
    as_numbers,
    bin_edges,
    from_floats,
    is_continuous,
    is_skewed,
    is_time,
    kind,
    position,
)
from bayesloom.widgets.charts.base import (
    BLUE,
    ORANGE,
    OTHER,
    Chart,
    LayerChart,
    command,
    heading,
    labels,
    marks,
    take,
    tip,
)
from bayesloom.widgets.text import count

_SIZE: dict[str, Any] = {"width": 460, "height": 300}
_MOST_BARS, _MOST_BINS = 100, 80


@command("scatter")
@command("interactive_scatter", zoom=True)
def scatter(frame: pd.DataFrame, title: str = "", *, zoom: bool = False, **axes: Unpack[Axes]) -> Chart:
    """x, y, and perhaps a label to colour by. A large table is sampled. With `zoom`, the mouse pans and zooms."""
    whole, titles = take(frame, "x", "y", optional="label")
    data, thinned = base.thin(placed := _positive(whole, axes))
    remark = "; ".join(filter(None, [thinned, _unplaced(len(whole) - len(placed))]))
    channels: list[Any] = []
    for field, channel in (("x", alt.X), ("y", alt.Y)):
        if not is_continuous(data[field]):
            data = data.assign(**{field: labels(data[field], 30)})
        place = position(field, data[field], titles[field], axes)
        if is_continuous(data[field]):
            place["scale"] = {"nice": False, "padding": 10} | place["scale"]
        channels.append(channel(**place))
    if "label" in data and base.is_amount(data["label"]):
        channels.append(alt.Color(f"label:{kind(data['label'])}", title=titles["label"], scale=base.SHADES))
    elif "label" in data:
        data = data.assign(label=labels(data["label"]))
        channels.append(base.color(data["label"], titles["label"]))
    size, opacity = (36, 0.75) if len(data) < 500 else (22, 0.6) if len(data) < 2000 else (14, 0.4)
    chart = marks(data, "circle", clip=True, color=BLUE, size=size, opacity=opacity)
    chart = chart.encode(*channels, tooltip=[tip(f"{field}:{kind(data[field])}", titles[field]) for field in titles])
    chart = chart.sized(**_SIZE, title=heading(title, remark)).of(frame)
    return chart.interactive() if zoom else chart


@command("histogram_numerical")
def histogram(frame: pd.DataFrame, title: str = "", *, normed: bool = False, **axes: Unpack[Axes]) -> Chart:
    """A number or a time, and perhaps a label. With `normed`, each label's density adds up to one."""
    spread = _Spread(frame, axes)
    groups = _groups(spread.data)
    edges = bin_edges(spread.shown, max(_MOST_BINS // len(groups), 12) if len(groups) > 2 else _MOST_BINS // 2)
    widths = np.diff(np.exp(edges) if "xlog" in axes else edges)
    parts = []
    for place, (label, members) in enumerate(groups):
        heights = np.histogram(spread.numbers[members & spread.is_shown], edges)[0].astype(float)
        heights /= members.sum() * widths if normed else 1
        # The labels' bars stand side by side in each bin, so that none hides another.
        inset = 0.08 if len(groups) > 1 else 0
        start, end = inset + (1 - 2 * inset) * np.array([place, place + 1]) / len(groups)
        across = {"x": start, "end": end, "low": 0, "high": 1}
        ends = {field: spread.unwarp(edges[:-1] + share * np.diff(edges)) for field, share in across.items()}
        parts.append(pd.DataFrame({**ends, "y": heights, "label": label})[heights > 0])
    bars, amount = pd.concat(parts), "density" if normed else "rows"
    floor = float(axes.get("ymin", bars["y"].min() / 2)) if "ylog" in axes else 0
    chart = (
        marks(bars, "rect", clip=True, color=BLUE, opacity=0.9, x2Offset=-0.5 * (len(groups) == 1))
        .sized(**_SIZE, title=heading(title, spread.remark))
        .encode(
            alt.X(**position("x", bars["x"], spread.titles["x"], axes, grid=False)),
            alt.Y(**position("y", bars["y"], amount, axes)),
            x2=alt.X2(field="end"),
            y2=alt.Y2Datum(floor),
            tooltip=[tip(f"low:{kind(bars['x'])}", "from"), tip(f"high:{kind(bars['x'])}", "to"), tip("y:Q", amount)],
        )
    )
    return (chart if spread.hue is None else chart.encode(spread.hue)).of(frame)


@command("density")
def density(
    frame: pd.DataFrame, title: str = "", *, shade: bool = True, rug: bool = False, **axes: Unpack[Axes]
) -> LayerChart:
    """A smoothed distribution of a number, perhaps for each label."""
    spread = _Spread(frame, axes)
    data, titles, shown = spread.data, spread.titles, spread.shown
    margin = max(0.08 * (np.ptp(shown) or 1), 512 * np.spacing(np.abs(shown).max()))
    edges = np.linspace(shown.min() - margin, shown.max() + margin, 257)
    middles = spread.unwarp((edges[1:] + edges[:-1]) / 2)
    curves = pd.concat(
        pd.DataFrame({"x": middles, "y": _smooth(spread.numbers[members], edges), "label": label})
        for label, members in _groups(data)
    )
    x = alt.X(**position("x", curves["x"], titles["x"], axes))
    hue = spread.hue or alt.ColorValue(BLUE)
    x["scale"]["nice"] = False
    y = alt.Y(**position("y", curves["y"], "density", axes), stack=None)
    tips = [tip(f"x:{kind(curves['x'])}", titles["x"]), tip("y:Q", "density", ".3~g")]
    line = marks(_positive(curves, axes), "line", clip=True).encode(x, y, hue, tooltip=tips)
    layers = [line, *([line.mark_area(clip=True, opacity=0.2)] if shade else [])]
    if rug:
        ticks = marks(base.thin(data, 1000)[0], "tick", clip=True, opacity=0.5, size=10, thickness=1)
        layers.append(ticks.encode(x, hue, alt.YValue(_SIZE["height"] - 5)))
    return LayerChart(layer=layers, title=heading(title, spread.remark), **_SIZE).of(frame)


@command("histogram_nominal")
def count_chart(frame: pd.DataFrame, title: str = "", *, normed: bool = False) -> Chart:
    """How often each value occurs, perhaps for each label. With `normed`, as a share of that label's rows."""
    data, titles = take(frame, "name", optional="label")
    names, amount = labels(data["name"], 30), "share" if normed else "rows"
    if "label" in data:
        data["label"] = base.groups(data["label"])
    bars = pd.concat(
        names[members].value_counts(normalize=normed, sort=False).rename("amount").reset_index().assign(label=label)
        for label, members in _groups(data)
    ).set_axis(["name", "amount", "label"], axis=1)
    if base.has_no_order(data["name"]):
        bars = bars.iloc[np.lexsort((-bars["amount"], bars["name"] == OTHER))]
    chart = _bars(bars, titles["name"], amount, True, heading(title))
    if "label" in data:
        chart = chart.encode(base.color(data["label"], titles["label"]), yOffset="label:N")
    return chart.of(frame)


@command("bar", "interactive_bar")
@command("barh", horizontal=True)
def bar_chart(frame: pd.DataFrame, title: str = "", *, horizontal: bool = False) -> Chart:
    """A name and a height, in the frame's order. A name that is repeated gets a bar each time."""
    data, titles = take(frame, "name", "amount")
    names: list[str] = []
    for name in map(str, data["name"][:_MOST_BARS]):
        numbered = (name if turn == 1 else f"{name} ({turn})" for turn in itertools.count(1))
        names.append(next(free for free in numbered if free not in names))
    bars = pd.DataFrame({"name": names, "amount": as_numbers(data["amount"], titles["amount"])[:_MOST_BARS]})
    remark = f"The first {_MOST_BARS} of {len(data):,} rows" if len(data) > _MOST_BARS else ""
    return _bars(bars, titles["name"], titles["amount"], horizontal, heading(title, remark)).of(frame)


def interval_chart(frame: pd.DataFrame, title: str = "") -> LayerChart:
    """A name, an estimate, and the low and high ends of its interval; drawn from the highest estimate down."""
    data, titles = take(frame, "name", "x", "low", "high")
    data, remark = base.thin(data, 200)
    data = data.assign(name=data["name"].map(str)).sort_values("x", ascending=False).assign(place=range(len(data)))
    is_few = len(data) <= 25
    # Rows are placed by number, since two may have one name.
    axis = {"labelExpr": f"{json.dumps(list(data['name']))}[datum.value]", "labelLimit": 130} if is_few else {}
    y = alt.Y(
        "place:O",
        title=titles["name"] if is_few else None,
        axis=axis | {"labels": is_few, "ticks": False} | TITLE_ON_TOP,
    )
    x = position("x", data["x"], titles["x"], {"xlog": 10} if is_skewed(data["low"]) else {})
    low: Any = x | {"shorthand": f"low:{kind(data['x'])}"}
    tips = [tip(f"{field}:{kind(data[field])}", titles[field]) for field in titles]
    layers = [
        marks(data, "rule", color=BLUE, opacity=0.6, strokeWidth=2 if is_few else 1.5).encode(
            alt.X(**low), alt.X2(field="high"), y, tooltip=tips
        ),
        marks(data, "circle", color=ORANGE, opacity=1, size=60 if is_few else 14).encode(alt.X(**x), y, tooltip=tips),
    ]
    height = int(np.clip(26 * len(data), 60, 330))
    return LayerChart(layer=layers, title=heading(title, remark), width=300, height=height).of(frame)


def _bars(bars: pd.DataFrame, name_title: str, amount_title: str, horizontal: bool, title: dict[str, Any]) -> Chart:
    domain = list(bars["name"].unique())
    names: dict[str, Any] = {"title": name_title, "scale": {"domain": domain}}
    wanted = max(20 * len(bars), 50) if horizontal else 150 + 30 * len(bars)
    length = min(wanted, max(640, 12 * len(domain)))
    chart = marks(bars, "bar", color=BLUE, cornerRadiusEnd=2)
    tips = [tip("name:N", name_title), tip("amount:Q", amount_title)]
    if horizontal:
        y = alt.Y("name:N", axis=TITLE_ON_TOP, **names)
        return chart.encode(y, alt.X("amount:Q", title=amount_title), tooltip=tips).sized(
            _SIZE["width"], length, title=title
        )
    labels_fit = 6 * max(map(len, domain)) < length / len(domain)
    x = alt.X("name:N", axis={"labelAngle": 0 if labels_fit else -45}, **names)
    return chart.encode(x, alt.Y("amount:Q", title=amount_title), tooltip=tips).sized(
        length, _SIZE["height"], title=title
    )


def _positive(data: pd.DataFrame, axes: Any) -> pd.DataFrame:
    """The rows that have a place on the logarithmic axes."""
    for field in ("x", "y"):
        if f"{field}log" in axes and field in data:
            if not axes[f"{field}log"] > 1:
                raise Error(f"{field}log is the base of the logarithm, such as 10.")
            if (data := data[as_numbers(data[field], field) > 0]).empty:
                raise Error(f"A logarithmic {field} axis needs positive values.")
    return data


def _unplaced(n_rows: int) -> str:
    return f"{count(n_rows, 'row')} at or below 0 left off the logarithmic axis" if n_rows else ""


class _Spread:
    """A column of numbers or times, perhaps with labels, as it lies along an x axis that may be cut or logarithmic."""

    def __init__(self, frame: pd.DataFrame, axes: Any) -> None:
        whole, self.titles = take(frame, "x", optional="label")
        data, self._is_log = _positive(whole, axes), "xlog" in axes
        self.data = data.assign(label=base.groups(data["label"])) if "label" in data else data
        self.hue = base.color(self.data["label"], self.titles["label"]) if "label" in data else None
        numbers = as_floats(data["x"], self.titles["x"])
        # A time axis is cut in milliseconds.
        unit = 1000 if is_time(data["x"]) else 1
        self.is_shown = (unit * numbers >= axes.get("xmin", -np.inf)) & (unit * numbers <= axes.get("xmax", np.inf))
        if not self.is_shown.any():
            raise Error(f"No value of {self.titles['x']!r} lies between xmin and xmax.")
        # As the axis spaces them.
        self.numbers: Floats = np.log(numbers) if self._is_log else numbers
        self.shown = self.numbers[self.is_shown]
        n_beyond = len(data) - len(self.shown)
        beyond = f"{count(n_beyond, 'row')} beyond the axis" if n_beyond else ""
        self.remark = "; ".join(filter(None, [_unplaced(len(whole) - len(data)), beyond]))

    def unwarp(self, numbers: Floats) -> Any:
        return np.exp(numbers) if self._is_log else from_floats(numbers, self.data["x"])


def _groups(data: pd.DataFrame) -> list[tuple[str, Any]]:
    if "label" not in data:
        return [("", np.ones(len(data), bool))]
    return [(label, (data["label"] == label).to_numpy()) for label in data["label"].cat.categories]


def _smooth(numbers: Floats, edges: Floats) -> Floats:
    """A Gaussian kernel density by Silverman's rule, on a grid, so that a million rows cost one pass."""
    near = numbers[(numbers >= edges[0]) & (numbers <= edges[-1])]
    if not len(near):
        return np.zeros(len(edges) - 1)
    spread, step = min(near.std(), np.subtract(*np.percentile(near, [75, 25])) / 1.34 or np.inf), edges[1] - edges[0]
    bandwidth = max(0.9 * spread * len(near) ** -0.2 / step, 1)
    # Rows just past a cut axis count too, or the curve would sag at its ends.
    reach = int(4 * bandwidth) + 1
    counts = np.histogram(numbers, edges[0] + step * np.arange(-reach, len(edges) + reach))[0]
    heights = ndimage.gaussian_filter1d(counts / (len(numbers) * step), bandwidth, mode="constant")
    return np.asarray(heights[reach:-reach])
