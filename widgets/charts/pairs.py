"""One column against another, in small multiples."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.axes import axis_channel, field_type, is_continuous, is_skewed
from bayesloom.widgets.charts.base import (
    BLUE,
    Chart,
    ConcatChart,
    as_labels,
    caption,
    heading,
    marks,
    plot_command,
    take_columns,
    tip,
)
from bayesloom.widgets.charts.basic import histogram

_MOST_IN_PAIRPLOT = 8
_PAIR_WIDTH, _PAIR_HEIGHT = 210, 160
_JITTER: dict[str, Any] = {"field": "jitter", "type": "quantitative", "scale": {"domain": [-0.25, 1.25]}}
_UNLABELLED = {"labels": False, "ticks": False, "title": None}


def pair_chart(frame: pd.DataFrame, title: str = "", *, columns: int = 2) -> ConcatChart:
    """Draw one column against another, with a plot for each source of rows on shared axes.

    A skewed positive number gets a logarithmic axis.

    Parameters
    ----------
    frame : DataFrame
        By position: x, y and the source. Rows with a blank are left out. A source's colour follows its place among
        the column's categories, or else among the values that it holds.
    title : str, optional
        Shown above the chart.
    columns : int, default 2
        How many plots stand side by side.

    Returns
    -------
    ConcatChart
        An Altair chart, which keeps the table as its `frame`.
    """
    data, titles = take_columns(frame, "x", "y", "source")
    if not is_continuous(data["x"]) and is_continuous(data["y"]):
        # Labels read best down the side.
        data, titles = data.rename(columns={"x": "y", "y": "x"}), {"x": titles["y"], "y": titles["x"]}
    data = _with_labels(data, ["x", "y"])
    axes, is_coarse = {f"{field}log": 10 for field in "xy" if is_skewed(data[field])}, _is_coarse(data)
    is_listed = isinstance(data["source"].dtype, pd.CategoricalDtype)
    sources = data["source"].cat.categories if is_listed else data["source"].unique()
    plots = [
        _pair_plot(rows, titles, hue, is_coarse, axes, _PAIR_HEIGHT).sized(
            _PAIR_WIDTH, _PAIR_HEIGHT, title=caption(source)
        )
        for source, hue in zip(sources, base.PALETTE, strict=False)
        if len(rows := data[data["source"] == source])
    ]
    shared = {"scale": dict.fromkeys(["x", "y", "size"], "shared")}
    return ConcatChart(
        concat=plots, columns=columns, resolve=shared, title=heading(title, "", 360 * columns)
    ).with_frame(frame)


@plot_command("interactive_pairplot")
def pairplot(frame: pd.DataFrame, title: str = "") -> ConcatChart:
    """Draw every pair of columns, with each column's own distribution on the diagonal. A large table is sampled.

    Parameters
    ----------
    frame : DataFrame
        One to eight columns. Rows with a blank are left out.
    title : str, optional
        Shown above the chart.

    Returns
    -------
    ConcatChart
        An Altair chart, which keeps the table as its `frame`.
    """
    if not 1 <= frame.shape[1] <= _MOST_IN_PAIRPLOT:
        raise Error(f"A pair plot takes 1 to {_MOST_IN_PAIRPLOT} columns, not {frame.shape[1]}.")
    data, titles = take_columns(frame, *map(str, range(frame.shape[1])))
    data, remark = base.sample_rows(data, 2 * base.MOST_MARKS // len(titles) ** 2)
    fields, side = list(titles), int(np.clip(640 / len(titles), 90, 200))
    data = _with_labels(data, fields, most=8)
    plots = []
    for y in fields:
        for x in fields:
            pair = pd.DataFrame({"x": data[x], "y": data[y]})
            names = {"x": titles[x], "y": titles[y]}
            plot = (
                _marginal_plot(pair["x"], titles[x])
                if x == y
                else _pair_plot(pair, names, BLUE, _is_coarse(pair), {}, side)
            )
            if y != fields[-1]:
                plot.encoding.x["axis"] = _UNLABELLED
            # The first row starts with a histogram, whose heights are not its values, so its axis is at the far end.
            if x == y or x != (fields[-1] if y == fields[0] else fields[0]):
                plot.encoding.y["axis"] = _UNLABELLED
            elif y == fields[0]:
                plot.encoding.y["axis"]["orient"] = "right"
            plots.append(plot.sized(side, side))
    apart = {"scale": dict.fromkeys(["size", "xOffset", "yOffset"], "independent")}
    grid = ConcatChart(concat=plots, columns=len(fields), spacing=8, resolve=apart, title=heading(title, remark))
    return grid.with_frame(frame)


def _with_labels(data: pd.DataFrame, fields: Sequence[str], most: int = 12) -> pd.DataFrame:
    return data.assign(**{field: as_labels(data[field], most) for field in fields if not is_continuous(data[field])})


def _is_coarse(data: pd.DataFrame) -> bool:
    """Whether points would hide each other, because both columns have few values."""
    return all(field_type(data[field]) == "N" or data[field].nunique() <= min(25, len(data) / 4) for field in "xy")


def _channel(field: str, column: "pd.Series[Any]", title: str, axes: Any, room: int) -> dict[str, Any]:
    channel = axis_channel(field, column, title, axes, labelLimit=110, titleLimit=room + 40)
    if is_continuous(column):
        channel["scale"] |= {"nice": False, "padding": 10}
    elif field == "x":
        channel["axis"]["labelAngle"] = -35
    return channel


def _marginal_plot(column: "pd.Series[Any]", title: str) -> Chart:
    x = alt.X(**_channel("x", column, title, {}, 200))
    if is_continuous(column):
        return histogram(column.to_frame(title)).encode(x)
    bars = column.value_counts(sort=False).rename("y").reset_index()
    return marks(bars, "bar", color=BLUE).encode(x, alt.Y("y:Q"), tooltip=[tip("x:N", title), tip("y:Q", "rows")])


def _pair_plot(data: pd.DataFrame, titles: dict[str, str], hue: str, is_coarse: bool, axes: Any, room: int) -> Chart:
    """Points, scattered across the band of a label; or, for two coarse columns, circles as large as their share."""
    x, y = (_channel(field, data[field], titles[field], axes, room) for field in "xy")
    tips = [tip(f"{field}:{field_type(data[field])}", titles[field]) for field in "xy"]
    if is_coarse:
        shares = data.groupby(["x", "y"], observed=True).size().div(len(data)).rename("share").reset_index()
        widest = min(room / max(data[field].nunique() for field in "xy"), 40)
        for channel in (x, y):
            channel["scale"] |= {"padding": widest / 2 + 2} if "padding" in channel["scale"] else {}
        size = alt.Size("share:Q", legend=None, scale={"range": [0, widest**2]})
        circles = marks(shares, "circle", color=hue, opacity=0.85)
        return circles.encode(alt.X(**x), alt.Y(**y), size, tooltip=[*tips, tip("share:Q", "share", ".1%")])
    points = base.sample_rows(data[["x", "y"]], 1500)[0]
    offsets = [
        offset(**_JITTER)
        for field, offset in (("x", alt.XOffset), ("y", alt.YOffset))
        if field_type(data[field]) == "N"
    ]
    if offsets:
        points = points.assign(jitter=np.random.default_rng(0).random(len(points)).round(2))
    dots = marks(points, "circle", color=hue, size=22, opacity=0.6)
    return dots.encode(alt.X(**x), alt.Y(**y), *offsets, tooltip=tips)
