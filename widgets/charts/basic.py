"""The everyday charts. Each takes its columns by position, and leaves out rows with a blank."""

import itertools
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
    axis_channel,
    bin_edges,
    field_type,
    from_floats,
    is_continuous,
    is_skewed,
    is_time,
    named_rows,
)
from bayesloom.widgets.charts.base import (
    BLUE,
    ORANGE,
    OTHER,
    Chart,
    LayerChart,
    as_labels,
    heading,
    marks,
    plot_command,
    take_columns,
    tip,
)
from bayesloom.widgets.text import count

_SIZE: dict[str, Any] = {"width": 460, "height": 300}
_MOST_BARS, _MOST_BINS = 100, 80


@plot_command("scatter")
@plot_command("interactive_scatter", zoom=True)
def scatter(frame: pd.DataFrame, title: str = "", *, zoom: bool = False, **axes: Unpack[Axes]) -> Chart:
    """Draw a point for each row. Of more than 5,000 rows, a fixed random sample is drawn.

    Parameters
    ----------
    frame : DataFrame
        By position: x, y, and optionally a label or number to colour by. Rows with a blank are left out.
    title : str, optional
        Shown above the chart.
    zoom : bool, default False
        Let the mouse pan and zoom.
    **axes
        `xmin`, `xmax`, `ymin` and `ymax` cut an axis; `xlabel` and `ylabel` name it; `xlog` and `ylog` make it
        logarithmic, to the base that they give.

    Returns
    -------
    Chart
        An Altair chart, which keeps the table as its `frame`.
    """
    whole, titles = take_columns(frame, "x", "y", optional="label")
    data, thinned = base.sample_rows(placed := _drop_nonpositive(whole, axes))
    remark = base.join_remarks(thinned, _nonpositive_remark(len(whole) - len(placed)))
    channels: list[Any] = []
    for field, channel in (("x", alt.X), ("y", alt.Y)):
        if not is_continuous(data[field]):
            data = data.assign(**{field: as_labels(data[field], 30)})
        place = axis_channel(field, data[field], titles[field], axes)
        if is_continuous(data[field]):
            place["scale"] = {"nice": False, "padding": 10} | place["scale"]
        channels.append(channel(**place))
    if "label" in data and base.is_many_valued(data["label"]):
        channels.append(alt.Color(f"label:{field_type(data['label'])}", title=titles["label"], scale=base.SHADES))
    elif "label" in data:
        data = data.assign(label=as_labels(data["label"]))
        channels.append(base.color_by_label(data["label"], titles["label"]))
    size, opacity = (36, 0.75) if len(data) < 500 else (22, 0.6) if len(data) < 2000 else (14, 0.4)
    chart = marks(data, "circle", clip=True, color=BLUE, size=size, opacity=opacity)
    chart = chart.encode(
        *channels, tooltip=[tip(f"{field}:{field_type(data[field])}", titles[field]) for field in titles]
    )
    chart = chart.sized(**_SIZE, title=heading(title, remark)).with_frame(frame)
    return chart.interactive() if zoom else chart


@plot_command("histogram_numerical")
def histogram(frame: pd.DataFrame, title: str = "", *, normed: bool = False, **axes: Unpack[Axes]) -> Chart:
    """Draw the histogram of a column of numbers or times.

    Parameters
    ----------
    frame : DataFrame
        By position: the values, and optionally a label, each of which gets its own bars.
        Rows with a blank are left out.
    title : str, optional
        Shown above the chart.
    normed : bool, default False
        Draw each label's density in place of its counts.
    **axes
        `xmin`, `xmax`, `ymin` and `ymax` cut an axis; `xlabel` and `ylabel` name it; `xlog` and `ylog` make it
        logarithmic, to the base that they give.

    Returns
    -------
    Chart
        An Altair chart, which keeps the table as its `frame`.
    """
    spread = _AxisValues(frame, axes)
    groups = _label_masks(spread.data)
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
        ends = {field: spread.to_data_units(edges[:-1] + share * np.diff(edges)) for field, share in across.items()}
        parts.append(pd.DataFrame({**ends, "y": heights, "label": label})[heights > 0])
    bars, amount = pd.concat(parts), "density" if normed else "rows"
    floor = float(axes.get("ymin", bars["y"].min() / 2)) if "ylog" in axes else 0
    chart = (
        marks(bars, "rect", clip=True, color=BLUE, opacity=0.9, x2Offset=-0.5 * (len(groups) == 1))
        .sized(**_SIZE, title=heading(title, spread.remark))
        .encode(
            alt.X(**axis_channel("x", bars["x"], spread.titles["x"], axes, grid=False)),
            alt.Y(**axis_channel("y", bars["y"], amount, axes)),
            x2=alt.X2(field="end"),
            y2=alt.Y2Datum(floor),
            tooltip=[
                tip(f"low:{field_type(bars['x'])}", "from"),
                tip(f"high:{field_type(bars['x'])}", "to"),
                tip("y:Q", amount),
            ],
        )
    )
    return (chart if spread.hue is None else chart.encode(spread.hue)).with_frame(frame)


@plot_command("density")
def density(
    frame: pd.DataFrame, title: str = "", *, shade: bool = True, rug: bool = False, **axes: Unpack[Axes]
) -> LayerChart:
    """Draw a Gaussian kernel density estimate of a column of numbers or times.

    Parameters
    ----------
    frame : DataFrame
        By position: the values, and optionally a label, each of which gets its own curve.
        Rows with a blank are left out.
    title : str, optional
        Shown above the chart.
    shade : bool, default True
        Fill the area under each curve.
    rug : bool, default False
        Mark up to 1,000 of the values along the axis.
    **axes
        `xmin`, `xmax`, `ymin` and `ymax` cut an axis; `xlabel` and `ylabel` name it; `xlog` and `ylog` make it
        logarithmic, to the base that they give.

    Returns
    -------
    LayerChart
        An Altair chart, which keeps the table as its `frame`.
    """
    spread = _AxisValues(frame, axes)
    data, titles, shown = spread.data, spread.titles, spread.shown
    margin = max(0.08 * (np.ptp(shown) or 1), 512 * np.spacing(np.abs(shown).max()))
    edges = np.linspace(shown.min() - margin, shown.max() + margin, 257)
    middles = spread.to_data_units((edges[1:] + edges[:-1]) / 2)
    curves = pd.concat(
        pd.DataFrame({"x": middles, "y": _kernel_density(spread.numbers[members], edges), "label": label})
        for label, members in _label_masks(data)
    )
    x = alt.X(**axis_channel("x", curves["x"], titles["x"], axes))
    hue = spread.hue or alt.ColorValue(BLUE)
    x["scale"]["nice"] = False
    y = alt.Y(**axis_channel("y", curves["y"], "density", axes), stack=None)
    tips = [tip(f"x:{field_type(curves['x'])}", titles["x"]), tip("y:Q", "density", ".3~g")]
    line = marks(_drop_nonpositive(curves, axes), "line", clip=True).encode(x, y, hue, tooltip=tips)
    layers = [line, *([line.mark_area(clip=True, opacity=0.2)] if shade else [])]
    if rug:
        ticks = marks(base.sample_rows(data, 1000)[0], "tick", clip=True, opacity=0.5, size=10, thickness=1)
        layers.append(ticks.encode(x, hue, alt.YValue(_SIZE["height"] - 5)))
    return LayerChart(layer=layers, title=heading(title, spread.remark), **_SIZE).with_frame(frame)


@plot_command("histogram_nominal")
def count_chart(frame: pd.DataFrame, title: str = "", *, normed: bool = False) -> Chart:
    """Draw a bar for how often each value occurs. Of more than 30 values, the rarest share one bar.

    Parameters
    ----------
    frame : DataFrame
        By position: the values, and optionally a label, each of which gets its own bars.
        Rows with a blank are left out.
    title : str, optional
        Shown above the chart.
    normed : bool, default False
        Draw shares of each label's rows in place of counts.

    Returns
    -------
    Chart
        An Altair chart, which keeps the table as its `frame`.
    """
    data, titles = take_columns(frame, "name", optional="label")
    names, amount = as_labels(data["name"], 30), "share" if normed else "rows"
    if "label" in data:
        data["label"] = base.as_groups(data["label"])
    bars = pd.concat(
        names[members].value_counts(normalize=normed, sort=False).rename("amount").reset_index().assign(label=label)
        for label, members in _label_masks(data)
    ).set_axis(["name", "amount", "label"], axis=1)
    if base.has_no_order(data["name"]):
        bars = bars.iloc[np.lexsort((-bars["amount"], bars["name"] == OTHER))]
    chart = _bar_plot(bars, titles["name"], amount, True, heading(title))
    if "label" in data:
        chart = chart.encode(base.color_by_label(data["label"], titles["label"]), yOffset="label:N")
    return chart.with_frame(frame)


@plot_command("bar", "interactive_bar")
@plot_command("barh", horizontal=True)
def bar_chart(frame: pd.DataFrame, title: str = "", *, horizontal: bool = False) -> Chart:
    """Draw a bar for each of the first 100 rows, in their order. A name that is repeated gets a bar each time.

    Parameters
    ----------
    frame : DataFrame
        By position: a name and a height. Rows with a blank are left out.
    title : str, optional
        Shown above the chart.
    horizontal : bool, default False
        Lay the bars on their sides.

    Returns
    -------
    Chart
        An Altair chart, which keeps the table as its `frame`.
    """
    data, titles = take_columns(frame, "name", "amount")
    names: list[str] = []
    for name in map(str, data["name"][:_MOST_BARS]):
        numbered = (name if turn == 1 else f"{name} ({turn})" for turn in itertools.count(1))
        names.append(next(free for free in numbered if free not in names))
    bars = pd.DataFrame({"name": names, "amount": as_numbers(data["amount"], titles["amount"])[:_MOST_BARS]})
    remark = f"The first {_MOST_BARS} of {len(data):,} rows" if len(data) > _MOST_BARS else ""
    return _bar_plot(bars, titles["name"], titles["amount"], horizontal, heading(title, remark)).with_frame(frame)


def interval_chart(frame: pd.DataFrame, title: str = "") -> LayerChart:
    """Draw estimates with their intervals, from the highest down. Of more than 200, a fixed random sample is drawn.

    Parameters
    ----------
    frame : DataFrame
        By position: a name, an estimate, and the low and high ends of its interval.
        Rows with a blank are left out.
    title : str, optional
        Shown above the chart.

    Returns
    -------
    LayerChart
        An Altair chart, which keeps the table as its `frame`.
    """
    data, titles = take_columns(frame, "name", "x", "low", "high")
    data = data.assign(**{end: base.with_dates_parsed(data[end], 0) for end in ("x", "low", "high")})
    data, remark = base.sample_rows(data, 200)
    data = data.assign(name=data["name"].map(str)).sort_values("x", ascending=False).assign(place=range(len(data)))
    is_few = len(data) <= 25
    y = named_rows(list(data["name"]), 130, titles["name"] if is_few else None, labels=is_few, **TITLE_ON_TOP)
    x = axis_channel("x", data["x"], titles["x"], {"xlog": 10} if is_skewed(data["low"]) else {})
    low: Any = x | {"shorthand": f"low:{field_type(data['x'])}"}
    tips = [tip(f"{field}:{field_type(data[field])}", titles[field]) for field in titles]
    layers = [
        marks(data, "rule", color=BLUE, opacity=0.6, strokeWidth=2 if is_few else 1.5).encode(
            alt.X(**low), alt.X2(field="high"), y, tooltip=tips
        ),
        marks(data, "circle", color=ORANGE, opacity=1, size=60 if is_few else 14).encode(alt.X(**x), y, tooltip=tips),
    ]
    height = int(np.clip(26 * len(data), 60, 330))
    return LayerChart(layer=layers, title=heading(title, remark), width=300, height=height).with_frame(frame)


def _bar_plot(bars: pd.DataFrame, name_title: str, amount_title: str, horizontal: bool, title: dict[str, Any]) -> Chart:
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


def _drop_nonpositive(data: pd.DataFrame, axes: Any) -> pd.DataFrame:
    """The rows that have a place on the logarithmic axes."""
    for field in ("x", "y"):
        if f"{field}log" in axes and field in data:
            if not axes[f"{field}log"] > 1:
                raise Error(f"{field}log is the base of the logarithm, such as 10.")
            if (data := data[as_numbers(data[field], field) > 0]).empty:
                raise Error(f"A logarithmic {field} axis needs positive values.")
    return data


def _nonpositive_remark(n_rows: int) -> str:
    return f"{count(n_rows, 'row')} at or below 0 left off the logarithmic axis" if n_rows else ""


class _AxisValues:
    """A column of numbers or times, perhaps with labels, as it lies along an x axis that may be cut or logarithmic."""

    def __init__(self, frame: pd.DataFrame, axes: Any) -> None:
        whole, self.titles = take_columns(frame, "x", optional="label")
        data, self._is_log = _drop_nonpositive(whole, axes), "xlog" in axes
        self.data = data.assign(label=base.as_groups(data["label"])) if "label" in data else data
        self.hue = base.color_by_label(self.data["label"], self.titles["label"]) if "label" in data else None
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
        self.remark = base.join_remarks(_nonpositive_remark(len(whole) - len(data)), beyond)

    def to_data_units(self, numbers: Floats) -> Any:
        return np.exp(numbers) if self._is_log else from_floats(numbers, self.data["x"])


def _label_masks(data: pd.DataFrame) -> list[tuple[str, Any]]:
    if "label" not in data:
        return [("", np.ones(len(data), bool))]
    return [(label, (data["label"] == label).to_numpy()) for label in data["label"].cat.categories]


def _kernel_density(numbers: Floats, edges: Floats) -> Floats:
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
