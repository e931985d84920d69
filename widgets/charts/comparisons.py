"""Small multiples: several columns, or several sources of rows, side by side."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.base import BLUE, GREY, ORANGE, ConcatChart, heading, labels, plain, take, tip, values
from bayesloom.widgets.charts.basic import as_floats, bin_edges, from_floats, kind, position

_MOST_IN_PAIRPLOT = 8


def pair_chart(frame: pd.DataFrame, title: str = "", *, columns: int = 2) -> ConcatChart:
    """x, y and a source: one plot of the pair for each source, on shared axes."""
    data, titles = take(frame, "x", "y", "source")
    if not base.is_continuous(data["x"]) and base.is_continuous(data["y"]):
        # Labels read best down the side.
        data, titles = data.rename(columns={"x": "y", "y": "x"}), {"x": titles["y"], "y": titles["x"]}
    data = _with_labels(data, ["x", "y"])
    plots = [
        _pair(rows, titles, hue, _is_coarse(data)).properties(title=_caption(source), width=250, height=200)
        for (source, rows), hue in zip(data.groupby("source", sort=False), base.PALETTE, strict=False)
    ]
    chart = ConcatChart(concat=plots, columns=columns, title=heading(title, limit=360 * columns))
    return chart.resolve_scale(x="shared", y="shared", size="shared").of(frame)


def pairplot(frame: pd.DataFrame, title: str = "") -> ConcatChart:
    """Every pair of columns, with each column's own distribution on the diagonal."""
    if not 1 <= frame.shape[1] <= _MOST_IN_PAIRPLOT:
        raise Error(f"A pair plot takes 1 to {_MOST_IN_PAIRPLOT} columns, not {frame.shape[1]}.")
    data, titles = take(frame, *map(str, range(frame.shape[1])))
    data, remark = base.thin(data, 2 * base.MOST_MARKS // len(titles) ** 2)
    data, side = _with_labels(data, list(titles), most=8), int(np.clip(640 / len(titles), 90, 200))
    plots = []
    for y in titles:
        for x in titles:
            if x == y:
                plot = _distributions(data[x], pd.Series("", data.index), upright=True).encode(color=alt.value(BLUE))
            else:
                pair = pd.DataFrame({"x": data[x], "y": data[y]})
                plot = _pair(pair, {"x": titles[x], "y": titles[y]}, BLUE, _is_coarse(pair), side)
            plot.encoding.x["title"], plot.encoding.y["title"] = titles[x], titles[y]
            if y != list(titles)[-1]:
                plot.encoding.x["axis"] = {"labels": False, "title": None}
            if x != "0":
                plot.encoding.y["axis"] = {"labels": False, "title": None}
            plots.append(plot.properties(width=side, height=side))
    chart = ConcatChart(concat=plots, columns=len(titles), spacing=8, title=heading(title, remark))
    return chart.resolve_scale(size="independent").of(frame)


def shift_chart(frame: pd.DataFrame, title: str = "", *, columns: int = 3) -> ConcatChart:
    """Each column's distribution for each source. The last column names the source; the first met is the baseline."""
    if frame.shape[1] < 2 or frame.empty:
        raise Error("This chart needs rows with at least one column to draw, and then their source.")
    codes, names = pd.factorize(frame.iloc[:, -1].map(str).to_numpy())
    sources = pd.Series(pd.Categorical.from_codes(codes, pd.Index(names)), frame.index, name="source")
    hue = base.color(sources, None, [GREY, *base.PALETTE] if len(names) > 1 else [BLUE])
    hue["legend"] = {"orient": "top", "symbolOpacity": 1} if len(names) > 1 else None
    plots = [
        _distributions(column, sources).encode(hue).properties(title=_caption(name), width=165, height=125)
        for name, column in frame.iloc[:, :-1].items()
        if column.notna().any()
    ]
    return ConcatChart(concat=plots, columns=columns, spacing=16, title=heading(title)).of(frame)


def interval_chart(frame: pd.DataFrame, title: str = "") -> base.LayerChart:
    """A name, an estimate, and the low and high ends of its interval; drawn in order of the estimates."""
    data, titles = take(frame, "name", "y", "low", "high")
    data, remark = base.thin(data, 200)
    data = data.sort_values("y").assign(name=data["name"].map(str))
    tips = [tip(f"{field}:{kind(data[field])}", titles[field]) for field in titles]
    axis = {"labels": len(data) <= 40, "ticks": False, "labelAngle": -30 if len(data) <= 8 else -90}
    rows = alt.Chart(values(data)).encode(alt.X("name:N", sort=None, title=titles["name"], axis=axis), tooltip=tips)
    y = position("y", data["y"], titles["y"], {})
    low: Any = y | {"shorthand": f"low:{kind(data['y'])}"}
    layers = [
        rows.mark_rule(color=BLUE, opacity=0.5, strokeWidth=2).encode(alt.Y(**low), y2=alt.Y2(field="high")),
        rows.mark_circle(color=ORANGE, opacity=1, size=60 if len(data) <= 40 else 16).encode(alt.Y(**y)),
    ]
    width = int(np.clip(50 * len(data), 260, 420))
    return base.LayerChart(layer=layers, title=heading(title, remark), width=width, height=260).of(frame)


def shift(column: "pd.Series[Any]", is_chosen: Any) -> float:
    """The total variation distance between the chosen rows' values and the others', in coarse bins."""
    if base.is_continuous(column):
        numbers = as_floats(column)
        known = numbers[~np.isnan(numbers)]
        cuts = np.unique(np.quantile(known, np.linspace(0, 1, 9)[1:-1])) if len(known) else known
        codes: Any = np.searchsorted(cuts, numbers)
    else:
        codes = labels(column).cat.codes.to_numpy()
    chosen, others = (np.bincount(codes[rows], minlength=9) / max(rows.sum(), 1) for rows in (is_chosen, ~is_chosen))
    return float(np.abs(chosen - others).sum() / 2)


def _caption(text: object) -> dict[str, Any]:
    return {"text": plain(text), "fontSize": 12, "limit": 230, "offset": 6, "frame": "group"}


def _with_labels(data: pd.DataFrame, fields: Sequence[str], most: int = 12) -> pd.DataFrame:
    return data.assign(**{field: labels(data[field], most) for field in fields if not base.is_continuous(data[field])})


def _is_coarse(data: pd.DataFrame) -> bool:
    """Whether points would hide each other, because both columns have few values."""
    return all(kind(data[field]) == "N" or data[field].nunique() <= min(25, len(data) / 4) for field in "xy")


def _pair(data: pd.DataFrame, titles: dict[str, str], hue: str, is_coarse: bool, room: int = 200) -> Any:
    """Points, scattered across the band of a label; or, for two coarse columns, circles as large as their share."""
    x, y = (position(field, data[field], titles[field], {}, labelLimit=90, titleLimit=room + 40) for field in "xy")
    if kind(data["x"]) == "N":
        x["axis"]["labelAngle"] = -35
    tips = [tip(f"{field}:{kind(data[field])}", titles[field]) for field in "xy"]
    plot = alt.Chart().encode(alt.X(**x), alt.Y(**y))
    if is_coarse:
        shares = data.groupby(["x", "y"], observed=True).size().div(len(data)).rename("share").reset_index()
        widest = min(room / max(data[field].nunique() for field in "xy"), 40)
        size = alt.Size("share:Q", legend=None, scale={"range": [0, widest**2]})
        plot = plot.mark_circle(color=hue, opacity=0.85).encode(size, tooltip=[*tips, tip("share:Q", "share", ".1%")])
        return plot.properties(data=values(shares))
    points = base.thin(data[["x", "y"]], 1500)[0]
    for field in (field for field in "xy" if kind(data[field]) == "N"):
        points = points.assign(jitter=np.random.default_rng(0).random(len(points)).round(2))
        plot = plot.encode(**{f"{field}Offset": {"field": "jitter", "type": "quantitative", "scale": _JITTER}})
    return plot.mark_circle(color=hue, size=22, opacity=0.5).encode(tooltip=tips).properties(data=values(points))


_JITTER = {"domain": [-0.25, 1.25]}


def _distributions(column: "pd.Series[Any]", sources: "pd.Series[Any]", upright: bool = False) -> Any:
    """Each source's share of rows by value."""
    share: Any = {"shorthand": "share:Q", "title": None, "axis": {"format": ".0%", "tickCount": 3}, "stack": None}
    if not base.is_continuous(column):
        names = column if upright else labels(column, 7)
        shares = names.groupby(sources, observed=True).value_counts(normalize=True, sort=False)
        bars = shares.rename_axis(["source", "x"]).rename("share").reset_index()
        name = position("x", names, None, {}, labelLimit=105)
        plot = alt.Chart(values(bars)).mark_bar(cornerRadiusEnd=2)
        plot = plot.encode(tooltip=[tip("x:N", "value"), tip("share:Q", "share", ".1%")])
        if upright:
            return plot.encode(alt.X(**name), alt.Y(**share))
        return plot.encode(alt.Y(**name), alt.X(**share), alt.YOffset("source:N", sort=None))
    numbers = as_floats(column)
    is_known = np.isfinite(numbers)
    # A few far values would squeeze all the others into one bar.
    low, high = np.quantile(numbers[is_known], [0, 1] if upright else [0.005, 0.995], method="nearest")
    edges = bin_edges(numbers[is_known].clip(low, high), 24)
    ends = from_floats(edges, column)
    bars = pd.concat(
        pd.DataFrame(
            {"x": ends[:-1], "end": ends[1:], "share": np.histogram(rows, edges)[0] / len(rows), "source": source}
        )
        for source, rows in pd.Series(numbers).groupby(sources.to_numpy(), sort=False)
    )
    tips = [tip(f"x:{kind(column)}", "from"), tip(f"end:{kind(column)}", "to"), tip("share:Q", "share", ".1%")]
    x = alt.X(**position("x", bars["x"], None, {}, grid=False, tickCount=4))
    plot = alt.Chart(values(bars)).mark_rect(opacity=0.65, x2Offset=-0.5)
    return plot.encode(x, alt.Y(**share), x2=alt.X2(field="end"), y2=alt.datum(0), tooltip=tips)
