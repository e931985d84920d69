"""Networks, transitions and state paths."""

import graphlib

import altair as alt
import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.base import BLUE, GREY, LayerChart, heading, labels, take, tip, values
from bayesloom.widgets.charts.basic import kind, position
from bayesloom.widgets.charts.heatmap import heatmap

_COLUMN_ROOM, _ROW_ROOM, _NODE_RADIUS = 120, 74, 9


def network_chart(frame: pd.DataFrame, title: str = "") -> LayerChart:
    """A parent and a child for each edge; a blank parent adds the child alone. Parents stand above their children."""
    if frame.shape[1] < 2 or frame.empty:
        raise Error("A network chart needs rows that start with a parent and a child.")
    pairs = frame.iloc[:, :2].set_axis(["parent", "child"], axis=1).map(str, na_action="ignore")
    edges = pairs.dropna()
    parents: dict[str, list[str]] = {name: [] for name in pairs.melt()["value"].dropna()}
    for parent, child in edges.itertuples(index=False):
        parents[child].append(parent)
    nodes = _lay_out(parents)
    starts, ends = (nodes.loc[edges[end], ["x", "y"]].to_numpy() for end in ("parent", "child"))
    heading_to = (ends - starts) / np.linalg.norm(ends - starts, axis=1, keepdims=True)
    ends = ends - heading_to * (_NODE_RADIUS + 5)
    angles = np.degrees(np.arctan2(heading_to[:, 0], -heading_to[:, 1]))
    lines = edges.assign(x0=starts[:, 0], y0=starts[:, 1], x=ends[:, 0], y=ends[:, 1], angle=angles)

    place = [alt.X("x:Q", scale=None, axis=None), alt.Y("y:Q", scale=None, axis=None)]
    arrows = alt.Chart(values(lines)).encode(*place, tooltip=[tip("parent:N", "parent"), tip("child:N", "child")])
    dots = alt.Chart(values(nodes.reset_index(names="name"))).encode(*place, tooltip=tip("name:N", "variable"))
    layers = [
        arrows.mark_rule(color=GREY, opacity=0.7).encode(x2=alt.X2(field="x0"), y2=alt.Y2(field="y0")),
        arrows.mark_point(shape="triangle", filled=True, color=GREY, size=70, opacity=1).encode(
            alt.Angle("angle:Q", scale=None)
        ),
        dots.mark_circle(color=BLUE, opacity=1, size=4 * _NODE_RADIUS**2),
        dots.mark_text(align="left", dx=12, fontSize=11, limit=_COLUMN_ROOM - 26, color=base.INK).encode(text="name:N"),
    ]
    size = {"width": nodes["x"].max() + _COLUMN_ROOM, "height": nodes["y"].max() + 20}
    return LayerChart(layer=layers, title=heading(title), **size).of(frame)


def _lay_out(parents: dict[str, list[str]]) -> pd.DataFrame:
    """Each node's x and y in pixels: one row below its lowest parent, and in the order of its parents' places."""
    depths: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(parents).static_order():
            depths[name] = 1 + max((depths[parent] for parent in parents[name]), default=-1)
    except graphlib.CycleError as error:
        raise Error(f"A network cannot have a cycle, such as {' to '.join(error.args[1])}.") from None
    # A node with no parent moves down to just above its children, which shortens its edges.
    for name in [name for name in parents if not parents[name]]:
        depths[name] = min((depths[child] for child in parents if name in parents[child]), default=1) - 1
    rows = [[name for name in depths if depths[name] == depth] for depth in range(max(depths.values()) + 1)]
    neighbours = {name: parents[name] + [child for child in parents if name in parents[child]] for name in parents}
    places: dict[str, float] = {}
    for row in [*rows, *rows[::-1], *rows]:
        row.sort(key=lambda name: float(np.mean([places[other] for other in neighbours[name] if other in places] or 0)))
        # Alternate rows are shifted, so that an edge which skips a row does not run through a node.
        places |= {name: place - len(row) / 2 + 0.25 * (depths[name] % 2) for place, name in enumerate(row)}
    x = pd.Series(places)
    return pd.DataFrame({"x": 20 + (x - x.min()) * _COLUMN_ROOM, "y": 20.0 + pd.Series(depths) * _ROW_ROOM})


def transition_chart(
    frame: pd.DataFrame, title: str = "Transitions, from each row's state to each column's"
) -> LayerChart:
    """A state, the next state and its probability, with states in the order given."""
    return heatmap(frame, title, cluster=False)


def state_path_chart(frame: pd.DataFrame, title: str = "") -> LayerChart:
    """A step and its state, and perhaps the value observed there to draw over the states."""
    data, titles = take(frame, "x", "state", optional="y")
    data = data.sort_values("x", kind="stable").assign(state=labels(data["state"]))
    # One band for each stay in a state, however many steps it has.
    stays = data[data["state"] != data["state"].shift()][["x", "state"]][: base.MOST_MARKS]
    last = data["x"].iloc[-1] + (data["x"].diff().median() if len(data) > 1 else 0 * (data["x"] - data["x"]).iloc[0])
    stays = stays.assign(end=stays["x"].shift(-1, fill_value=last))
    x = position("x", data["x"], titles["x"], {}, grid=False)
    x["scale"]["nice"] = False
    tips = [
        tip("state:N", titles["state"]),
        tip(f"x:{kind(data['x'])}", "from"),
        tip(f"end:{kind(data['x'])}", "until"),
    ]
    bands = alt.Chart(values(stays)).mark_rect(opacity=0.35 if "y" in data else 0.9)
    layers = [
        bands.encode(alt.X(**x), base.color(data["state"], titles["state"]), x2=alt.X2(field="end"), tooltip=tips)
    ]
    if "y" in data:
        line = alt.Chart(values(base.thin(data)[0][["x", "y"]])).mark_line(color="#5d6772", strokeWidth=1.2)
        layers.append(line.encode(alt.X(**x), alt.Y(**position("y", data["y"], titles["y"], {}))))
    return LayerChart(layer=layers, title=heading(title), width=680, height=200 if "y" in data else 50).of(frame)
