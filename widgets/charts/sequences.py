"""How states follow one another."""

import altair as alt
import numpy as np
import pandas as pd

from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.axes import TITLE_ON_TOP, is_continuous, kind, position
from bayesloom.widgets.charts.base import GREY, LayerChart, command, heading, labels, marks, take, tip
from bayesloom.widgets.charts.heatmap import heatmap

_MOST_STATES_WITH_FIGURES = 14


@command("transitions")
def transition_chart(frame: pd.DataFrame, title: str = "") -> LayerChart:
    """A state, the next state and its probability, with states in the order given."""
    chart = heatmap(frame, title, cluster=False)
    cells = chart.layer[-1]
    if frame.iloc[:, -3].nunique() > _MOST_STATES_WITH_FIGURES:
        return chart
    x, y = cells.encoding.x, cells.encoding.y
    x["title"], y["title"], y["axis"] = "to", "from", y["axis"] | TITLE_ON_TOP
    figures = alt.Chart().mark_text(color={"expr": f"datum.value > 0.6 ? 'white' : {base.INK}"}, fontSize=11)
    return chart.add_layers(figures.encode(x, y, alt.Text("value:Q", format=".2f")))


@command("state_path")
def state_path_chart(frame: pd.DataFrame, title: str = "") -> LayerChart:
    """A step and its state, and perhaps the value observed there to draw over the states."""
    data, titles = take(frame, "x", "state", optional="y")
    if not is_continuous(data["x"]):
        data["x"] = np.arange(len(data))
    data = data.sort_values("x", kind="stable").assign(state=labels(data["state"]))
    # One band for each stay in a state, however many steps it has.
    is_arrival = data["state"] != data["state"].shift()
    data = data[is_arrival.cumsum() <= base.MOST_MARKS]
    remark = f"The first {len(data):,} of {len(is_arrival):,} steps" if len(data) < len(is_arrival) else ""
    stays = data.loc[is_arrival[data.index], ["x", "state"]]
    last = data["x"].iloc[-1] + data["x"].diff().median() if len(data) > 1 else data["x"].iloc[-1]
    stays = stays.assign(end=[*stays["x"].iloc[1:], last])

    x, hue = position("x", data["x"], titles["x"], {}, grid=False), base.color(data["state"], titles["state"])
    x["scale"]["nice"] = False
    step = kind(data["x"])
    tips = [tip("state:N", titles["state"]), tip(f"x:{step}", "from"), tip(f"end:{step}", "until")]
    bands = marks(stays, "rect", opacity=0.16 if "y" in data else 0.9)
    layers = [bands.encode(alt.X(**x), alt.X2(field="end"), hue, tooltip=tips)]
    if "y" in data:
        points, at = base.thin(data)[0], [alt.X(**x), alt.Y(**position("y", data["y"], titles["y"], {}))]
        layers.append(marks(points[["x", "y"]], "line", color=GREY, strokeWidth=0.8).encode(*at))
        layers.append(marks(points, "circle", size=14, opacity=1).encode(*at, hue))
    height = 200 if "y" in data else 50
    return LayerChart(layer=layers, title=heading(title, remark), width=680, height=height).of(frame)
