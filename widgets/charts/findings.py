"""Drivers, effects, segments and suspects."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.inference.findings.effects import FIGURES, MEAN
from bayesloom.widgets.charts.axes import as_floats, from_floats, is_time, named_rows
from bayesloom.widgets.charts.base import (
    BLUE,
    INK,
    ORANGE,
    Chart,
    ConcatChart,
    LayerChart,
    caption,
    heading,
    marks,
    plot_command,
    take_named_columns,
    tip,
)
from bayesloom.widgets.text import exact_text

_PALE_BLUE = "#9cc3ec"
_LEGEND: Any = {"orient": "top", "symbolOpacity": 1, "offset": 6}


def _take_findings(frame: pd.DataFrame, statement: str, *names: str) -> pd.DataFrame:
    """The named columns of a list of findings. The Python methods keep a name or a segment in their index."""
    if names[0] not in frame and names[0] in ("name", "segment"):
        frame = frame.assign(**{names[0]: frame.index.to_flat_index()})
    if (findings := take_named_columns(frame, statement, *names)).empty:
        raise Error("There is nothing to draw: the list is empty.")
    return findings


def _color_by_source(domain: Sequence[str], colors: Sequence[str]) -> alt.Color:
    return alt.Color("source:N", title=None, scale={"domain": domain, "range": colors}, legend=_LEGEND)


@plot_command("drivers")
def drivers_chart(frame: pd.DataFrame, title: str = "", *, rows: int = 12) -> Chart:
    """Draw what each column tells about a target: alone, and beyond all the rest.

    Parameters
    ----------
    frame : DataFrame
        The result of `CrossCat.drivers` or `LIST DRIVERS`.
    title : str, optional
        Shown above the chart.
    rows : int, default 12
        How many of its first rows to draw.

    Returns
    -------
    Chart
        An Altair chart, which keeps the table as its `frame`.
    """
    shown = _take_findings(frame, "LIST DRIVERS", "name", "alone", "beyond")[:rows]
    shown = shown.assign(name=shown["name"].map(str), place=range(len(shown)))
    sources = {"alone": "alone", "beyond": "beyond all the rest"}
    bars = pd.concat([shown.assign(source=source, nats=shown[field]) for field, source in sources.items()])
    remark = f"The first {len(shown)} of {len(frame):,} columns" if len(frame) > len(shown) else ""
    chart = marks(bars, "bar", cornerRadiusEnd=2).encode(
        alt.X("nats:Q", title="nats a row", axis={"tickCount": 4}),
        named_rows(shown["name"].tolist(), 150),
        alt.YOffset("source:N", sort=None),
        _color_by_source(list(sources.values()), [_PALE_BLUE, BLUE]),
        tooltip=[tip("name:N", "column"), tip("alone:Q", "alone", ".3~r"), tip("beyond:Q", "beyond the rest", ".3~r")],
    )
    return chart.sized(190, 26 * len(shown), title=heading(title, remark, 360)).with_frame(frame)


@plot_command("effects")
def effects_chart(frame: pd.DataFrame, title: str = "", *, outcome: str = "", columns: int = 3) -> ConcatChart:
    """Draw how a target moves with each driver, in the data and by the models, with a plot for each driver.

    Parameters
    ----------
    frame : DataFrame
        The result of `CrossCat.effects` or `LIST EFFECTS`.
    title : str, optional
        Shown above the chart.
    outcome : str, optional
        Which of the target's labels to draw the rate of. By default the one that the first driver moves most.
    columns : int, default 3
        How many plots stand side by side.

    Returns
    -------
    ConcatChart
        An Altair chart, which keeps the table as its `frame`.
    """
    data = _take_findings(frame, "LIST EFFECTS", "name", "outcome", "group", "rows", *FIGURES)
    outcome = outcome or most_moved_outcome(data)
    if (data := data[data["outcome"] == outcome]).empty:
        raise Error(f"There is no outcome {outcome!r}.")
    is_rate = outcome != MEAN
    # A small group's interval would squeeze all the others.
    ends = np.concatenate([as_floats(data["data"]), as_floats(data["model"])])
    low, high = np.nanmin(ends), np.nanmax(ends)
    room = 0.12 * (high - low) or 0.01
    domain = [max(low - room, 0), min(high + room, 1)] if is_rate else [low - room, high + room]
    kind, figure = "Q", ".1%" if is_rate else ",.4~r"
    if is_time(data["data"]):
        kind, figure = "T", "%Y-%m-%d %H:%M"
        domain = [end.isoformat() for end in from_floats(np.array(domain), data["data"])]
    x: dict[str, Any] = {"title": None, "scale": {"domain": domain, "clamp": True, "zero": False, "nice": False}}
    x["axis"] = {"tickCount": 3} | ({"format": "~%"} if is_rate else {})
    tips = [tip("group:N", "group"), tip("rows:Q", "rows")]
    tips += [tip(f"data:{kind}", "data", figure), tip(f"model:{kind}", "models", figure)]
    hue = _color_by_source(["data, with a 95% interval", "models"], [BLUE, ORANGE])

    def plot(name: Any, own: pd.DataFrame) -> LayerChart:
        own, y = own.assign(place=range(len(own))), named_rows(own["group"].tolist(), 100, grid=True, gridOpacity=0.5)
        layers = [
            marks(own, "rule", color=BLUE, opacity=0.6, strokeWidth=2).encode(
                alt.X(f"low:{kind}", **x), alt.X2(f"high:{kind}"), y
            ),
            marks(own.assign(source="data, with a 95% interval"), "circle", size=55, opacity=1).encode(
                alt.X(f"data:{kind}", **x), y, hue, tooltip=tips
            ),
            marks(own.assign(source="models"), "tick", thickness=2.5, size=12, opacity=1).encode(
                alt.X(f"model:{kind}", **x), y, hue, tooltip=tips
            ),
        ]
        return LayerChart(layer=layers, width=140, height=max(14 * len(own), 42), title=caption(name))

    plots = [plot(name, own) for name, own in data.groupby("name", sort=False)]
    title = title or ("The mean" if outcome == MEAN else f"The rate of {outcome}")
    return ConcatChart(concat=plots, columns=columns, spacing=16, title=heading(title, "", 250 * columns)).with_frame(
        frame
    )


def most_moved_outcome(effects: pd.DataFrame) -> str:
    """The outcome whose rate the first driver moves most, relative to its usual rate."""
    first = effects[effects["name"] == effects["name"].iloc[0]]

    def movement(own: pd.DataFrame) -> float:
        figures = as_floats(own["data"])
        usual = np.average(figures, weights=own["rows"])
        return float(np.average((figures - usual) ** 2, weights=own["rows"]) / max(abs(usual), 1e-9))

    return str(max(first.groupby("outcome", sort=False), key=lambda pair: movement(pair[1]))[0])


@plot_command("segments")
def segments_chart(frame: pd.DataFrame, title: str = "") -> LayerChart:
    """Draw each segment's share of the rows, beside its description.

    Parameters
    ----------
    frame : DataFrame
        The result of `CrossCat.describe_segments` or `LIST SEGMENTS`.
    title : str, optional
        Shown above the chart.

    Returns
    -------
    LayerChart
        An Altair chart, which keeps the table as its `frame`.
    """
    data = _take_findings(frame, "LIST SEGMENTS", "segment", "rows", "share", "description")
    data = data.assign(place=range(len(data)), lines=data["description"].str.replace("); ", ")\n").str.split("\n"))
    n_lines = int(data["lines"].map(len).max())
    y = named_rows([f"Segment {segment}" for segment in data["segment"]], 100)
    tips = [tip("rows:Q", "rows"), tip("share:Q", "share", ".1%"), tip("description:N", "what sets it apart")]
    words = {
        "align": "left",
        "baseline": "middle",
        "limit": 560,
        "color": {"expr": INK},
        "lineHeight": 15,
        "fontSize": 12,
    }
    layers = [
        marks(data, "bar", color=BLUE, cornerRadiusEnd=2, size=20).encode(
            alt.X("share:Q", title="share of the rows", axis={"format": ".0%", "tickCount": 3}), y, tooltip=tips
        ),
        marks(data, "text", x=152, dy={"expr": "-7.5 * (length(datum.lines) - 1)"}, **words).encode(
            y, text="lines:N", tooltip=tips
        ),
    ]
    remark = "In brackets: the share of the segment that this holds for, and that of the other rows"
    height = (15 * n_lines + 14) * len(data)
    return LayerChart(layer=layers, width=140, height=height, title=heading(title or "Segments", remark)).with_frame(
        frame
    )


@plot_command("suspects")
def suspects_chart(frame: pd.DataFrame, title: str = "Likeliest mistakes", *, rows: int = 15) -> LayerChart:
    """Draw each suspect cell's chance of being a mistake, beside its value and the value expected.

    Parameters
    ----------
    frame : DataFrame
        The result of `CrossCat.suspects` or `LIST SUSPECTS`.
    title : str, optional
        Shown above the chart.
    rows : int, default 15
        How many of its first rows to draw.

    Returns
    -------
    LayerChart
        An Altair chart, which keeps the table as its `frame`.
    """
    shown = _take_findings(frame, "LIST SUSPECTS", "row", "column", "value", "expected", "probability", "slip")[:rows]
    changes = zip(shown["value"].map(exact_text), shown["expected"].map(exact_text), strict=True)
    data = pd.DataFrame(
        {
            "place": range(len(shown)),
            "probability": shown["probability"],
            "change": [f"{value} → {expected or '(blank)'}" for value, expected in changes],
            "slip": shown["slip"].fillna("none that is known"),
        }
    )
    y = named_rows([f"{column}, row {row}" for row, column in zip(shown["row"], shown["column"], strict=True)], 220)
    x = alt.X(
        "probability:Q", title="chance of a mistake", scale={"domain": [0, 1]}, axis={"format": ".0%", "tickCount": 2}
    )
    tips = [tip("change:N", "value → expected"), tip("probability:Q", "chance", ".1%"), tip("slip:N", "slip")]
    layers = [
        marks(data, "bar", color=BLUE, cornerRadiusEnd=2).encode(x, y, tooltip=tips),
        marks(data, "text", x=150, align="left", limit=260, color={"expr": INK}).encode(
            y, text="change:N", tooltip=tips
        ),
    ]
    remark = f"The first {len(shown)} of {len(frame):,}" if len(frame) > len(shown) else ""
    return LayerChart(layer=layers, width=140, height=20 * len(shown), title=heading(title, remark)).with_frame(frame)


def small_bar_chart(frame: pd.DataFrame, is_share: bool) -> LayerChart:
    """A few names and amounts, small enough to stand beside a sentence."""
    data = pd.DataFrame({"place": range(len(frame)), "name": frame.iloc[:, 0].map(str), "amount": frame.iloc[:, 1]})
    y = named_rows(data["name"].tolist(), 105, domain=False, minExtent=110)
    figure = ".0%" if is_share else ",d" if pd.api.types.is_integer_dtype(data["amount"]) else ".2f"
    x = alt.X("amount:Q", axis=None, scale={"domain": [0, 1.45 * float(data["amount"].max() or 1)], "nice": False})
    tips = [tip("name:N", str(frame.columns[0])), tip("amount:Q", str(frame.columns[1]), figure)]
    layers = [
        marks(data, "bar", color=BLUE, cornerRadiusEnd=2).encode(x, y, tooltip=tips),
        marks(data, "text", align="left", dx=3, fontSize=10, color={"expr": INK}).encode(
            x, y, text=alt.Text("amount:Q", format=figure)
        ),
    ]
    title = {
        "text": str(frame.columns[1]).capitalize(),
        "fontSize": 10,
        "fontWeight": "normal",
        "anchor": "end",
        "offset": 2,
    }
    return LayerChart(
        layer=layers, width=95, height=15 * len(data), view={"stroke": None}, padding=0, title=title
    ).with_frame(frame)
