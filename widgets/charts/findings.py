"""Drivers, effects, segments and suspects."""

import json
from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.inference.findings.effects import MEAN
from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.base import (
    BLUE,
    INK,
    ORANGE,
    Chart,
    ConcatChart,
    LayerChart,
    caption,
    command,
    heading,
    marks,
    tip,
)
from bayesloom.widgets.text import cell_text

_PALE_BLUE = "#9cc3ec"
_LEGEND: Any = {"orient": "top", "symbolOpacity": 1, "offset": 6}


def _fields(frame: pd.DataFrame, source: str, *names: str) -> pd.DataFrame:
    """The Python methods keep the first of these in their index."""
    if names[0] not in frame and names[0] in ("name", "segment"):
        frame = frame.assign(**{names[0]: frame.index.to_flat_index()})
    if missing := [name for name in names if name not in frame]:
        raise Error(f"This chart takes the result of {source}, and there is no column {missing[0]!r}.")
    if frame.empty:
        raise Error("There is nothing to draw: the list is empty.")
    return frame[list(names)].reset_index(drop=True)


def _rows_named(names: Sequence[Any], limit: int, **axis: Any) -> alt.Y:
    """Rows are placed by number, since two may have one name."""
    texts = json.dumps([base.plain(name) for name in names])
    axis |= {"labelExpr": f"{texts}[datum.value]", "labelLimit": limit, "ticks": False, "labelPadding": 5}
    return alt.Y("place:O", title=None, axis=axis)


def _by_source(domain: Sequence[str], colors: Sequence[str]) -> alt.Color:
    return alt.Color("source:N", title=None, scale={"domain": domain, "range": colors}, legend=_LEGEND)


@command("drivers")
def drivers_chart(frame: pd.DataFrame, title: str = "", *, rows: int = 12) -> Chart:
    """The first `rows` of `CrossCat.drivers` or `LIST DRIVERS`: what each tells alone, and beyond the rest."""
    shown = _fields(frame, "LIST DRIVERS", "name", "alone", "beyond")[:rows]
    shown = shown.assign(name=shown["name"].map(str), place=range(len(shown)))
    sources = {"alone": "alone", "beyond": "beyond all the rest"}
    bars = pd.concat([shown.assign(source=source, nats=shown[field]) for field, source in sources.items()])
    remark = f"The first {len(shown)} of {len(frame):,} columns" if len(frame) > len(shown) else ""
    chart = marks(bars, "bar", cornerRadiusEnd=2).encode(
        alt.X("nats:Q", title="nats a row", axis={"tickCount": 4}),
        _rows_named(shown["name"].tolist(), 150),
        alt.YOffset("source:N", sort=None),
        _by_source(list(sources.values()), [_PALE_BLUE, BLUE]),
        tooltip=[tip("name:N", "column"), tip("alone:Q", "alone", ".3~r"), tip("beyond:Q", "beyond the rest", ".3~r")],
    )
    return chart.sized(190, 26 * len(shown), title=heading(title, remark, 360)).of(frame)


@command("effects")
def effects_chart(frame: pd.DataFrame, title: str = "", *, outcome: str = "", columns: int = 3) -> ConcatChart:
    """The result of `CrossCat.effects` or `LIST EFFECTS`, with a plot for each driver.

    Of a label's outcomes, it draws the one that is named, or else the one that the first driver moves most.
    """
    data = _fields(frame, "LIST EFFECTS", "name", "outcome", "group", "rows", "data", "low", "high", "model")
    outcome = outcome or most_moved_outcome(data)
    if (data := data[data["outcome"] == outcome]).empty:
        raise Error(f"There is no outcome {outcome!r}.")
    is_rate = outcome != MEAN
    figure = ".1%" if is_rate else ",.4~r"
    # A small group's interval would squeeze all the others.
    ends = data[["data", "model"]].to_numpy(np.float64)
    low, high = np.nanmin(ends), np.nanmax(ends)
    room = 0.12 * (high - low) or 0.01
    domain = [max(low - room, 0), min(high + room, 1)] if is_rate else [low - room, high + room]
    x: dict[str, Any] = {"title": None, "scale": {"domain": domain, "clamp": True, "zero": False, "nice": False}}
    x["axis"] = {"tickCount": 3} | ({"format": "~%"} if is_rate else {})
    tips = [tip("group:N", "group"), tip("rows:Q", "rows"), tip("data:Q", "data", figure)]
    tips.append(tip("model:Q", "models", figure))
    hue = _by_source(["data, with a 95% interval", "models"], [BLUE, ORANGE])

    def plot(name: Any, own: pd.DataFrame) -> LayerChart:
        own, y = own.assign(place=range(len(own))), _rows_named(own["group"].tolist(), 100, grid=True, gridOpacity=0.5)
        layers = [
            marks(own, "rule", color=BLUE, opacity=0.6, strokeWidth=2).encode(alt.X("low:Q", **x), alt.X2("high:Q"), y),
            marks(own.assign(source="data, with a 95% interval"), "circle", size=55, opacity=1).encode(
                alt.X("data:Q", **x), y, hue, tooltip=tips
            ),
            marks(own.assign(source="models"), "tick", thickness=2.5, size=12, opacity=1).encode(
                alt.X("model:Q", **x), y, hue, tooltip=tips
            ),
        ]
        return LayerChart(layer=layers, width=140, height=max(14 * len(own), 42), title=caption(name))

    plots = [plot(name, own) for name, own in data.groupby("name", sort=False)]
    title = title or ("The mean" if outcome == MEAN else f"The rate of {outcome}")
    return ConcatChart(concat=plots, columns=columns, spacing=16, title=heading(title, "", 250 * columns)).of(frame)


def most_moved_outcome(effects: pd.DataFrame) -> str:
    """The one whose odds the first driver moves most, by the rows' mean."""
    first = effects[effects["name"] == effects["name"].iloc[0]]

    def movement(own: pd.DataFrame) -> float:
        usual = np.average(own["data"], weights=own["rows"])
        return float(np.average((own["data"] - usual) ** 2, weights=own["rows"]) / max(abs(usual), 1e-9))

    return str(max(first.groupby("outcome", sort=False), key=lambda pair: movement(pair[1]))[0])


@command("segments")
def segments_chart(frame: pd.DataFrame, title: str = "") -> LayerChart:
    """The result of `CrossCat.describe_segments` or `LIST SEGMENTS`: each one's share, and its description."""
    data = _fields(frame, "LIST SEGMENTS", "segment", "rows", "share", "description")
    data = data.assign(place=range(len(data)), lines=data["description"].str.replace("); ", ")\n").map(_lines))
    n_lines = int(data["lines"].map(len).max())
    y = _rows_named([f"Segment {segment}" for segment in data["segment"]], 100)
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
    return LayerChart(layer=layers, width=140, height=height, title=heading(title or "Segments", remark)).of(frame)


def _lines(text: str) -> list[str]:
    return text.split("\n")


@command("suspects")
def suspects_chart(frame: pd.DataFrame, title: str = "Likeliest mistakes", *, rows: int = 15) -> LayerChart:
    """The first `rows` of `CrossCat.suspects` or `LIST SUSPECTS`."""
    shown = _fields(frame, "LIST SUSPECTS", "row", "column", "value", "expected", "probability", "slip")[:rows]
    changes = zip(shown["value"].map(value_text), shown["expected"].map(value_text), strict=True)
    data = pd.DataFrame(
        {
            "place": range(len(shown)),
            "probability": shown["probability"],
            "change": [f"{value} → {expected or '(blank)'}" for value, expected in changes],
            "slip": shown["slip"].fillna("none that is known"),
        }
    )
    y = _rows_named([f"{column}, row {row}" for row, column in zip(shown["row"], shown["column"], strict=True)], 220)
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
    return LayerChart(layer=layers, width=140, height=20 * len(shown), title=heading(title, remark)).of(frame)


def value_text(value: Any) -> str:
    """BQL lists the values of several columns as text, in which a number may have a long or an empty fraction."""
    if isinstance(value, str) and "." in value:
        try:
            if repr(number := float(value)) == value:
                return f"{number:.8g}" if abs(number) < 1e8 else cell_text(number)
        except ValueError:
            pass
    return f"{value:.8g}" if isinstance(value, float) and abs(value) < 1e8 else cell_text(value)


def small_bars(frame: pd.DataFrame, is_share: bool) -> LayerChart:
    """A few names and amounts, small enough to stand beside a sentence."""
    data = pd.DataFrame({"place": range(len(frame)), "name": frame.iloc[:, 0].map(str), "amount": frame.iloc[:, 1]})
    y = _rows_named(data["name"].tolist(), 105, domain=False, minExtent=110)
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
    return LayerChart(layer=layers, width=95, height=15 * len(data), view={"stroke": None}, padding=0, title=title).of(
        frame
    )
