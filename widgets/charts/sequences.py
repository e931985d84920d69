"""How states follow one another."""

import altair as alt
import numpy as np
import pandas as pd

from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.axes import TITLE_ON_TOP, axis_channel, field_type, is_continuous
from bayesloom.widgets.charts.base import GREY, LayerChart, as_labels, heading, marks, plot_command, take_columns, tip
from bayesloom.widgets.charts.heatmap import heatmap

_MOST_STATES_WITH_FIGURES = 14


@plot_command("transitions")
def transition_chart(frame: pd.DataFrame, title: str = "") -> LayerChart:
    """Draw a heatmap of the probability that each state follows each other, with the states in the order given.

    Parameters
    ----------
    frame : DataFrame
        By position: a state, the next state and its probability, as from `model.edges()`.
    title : str, optional
        Shown above the chart.

    Returns
    -------
    LayerChart
        An Altair chart, which keeps the table as its `frame`.
    """
    chart = heatmap(frame, title, cluster=False)
    cells = chart.layer[-1]
    if frame.iloc[:, -3].nunique() > _MOST_STATES_WITH_FIGURES:
        return chart
    x, y = cells.encoding.x, cells.encoding.y
    x["title"], y["title"], y["axis"] = "to", "from", y["axis"] | TITLE_ON_TOP
    figures = alt.Chart().mark_text(color={"expr": f"datum.value > 0.6 ? 'white' : {base.INK}"}, fontSize=11)
    return chart.add_layers(figures.encode(x, y, alt.Text("value:Q", format=".2f")))


@plot_command("state_path")
def state_path_chart(frame: pd.DataFrame, title: str = "") -> LayerChart:
    """Draw the states of one sequence as coloured bands.

    Parameters
    ----------
    frame : DataFrame
        By position: a step, its state, and optionally the value observed there, which is drawn over the bands.
        Rows with a blank are left out.
    title : str, optional
        Shown above the chart.

    Returns
    -------
    LayerChart
        An Altair chart, which keeps the table as its `frame`.
    """
    data, titles = take_columns(frame, "x", "state", optional="y")
    if not is_continuous(data["x"]):
        data["x"] = np.arange(len(data))
    data = data.sort_values("x", kind="stable").assign(state=as_labels(data["state"]))
    # One band for each stay in a state, however many steps it has.
    is_arrival = data["state"] != data["state"].shift()
    data = data[is_arrival.cumsum() <= base.MOST_MARKS]
    remark = f"The first {len(data):,} of {len(is_arrival):,} steps" if len(data) < len(is_arrival) else ""
    stays = data.loc[is_arrival[data.index], ["x", "state"]]
    last = data["x"].iloc[-1] + data["x"].diff().median() if len(data) > 1 else data["x"].iloc[-1]
    stays = stays.assign(end=[*stays["x"].iloc[1:], last])

    x, hue = (
        axis_channel("x", data["x"], titles["x"], {}, grid=False),
        base.color_by_label(data["state"], titles["state"]),
    )
    x["scale"]["nice"] = False
    step = field_type(data["x"])
    tips = [tip("state:N", titles["state"]), tip(f"x:{step}", "from"), tip(f"end:{step}", "until")]
    bands = marks(stays, "rect", opacity=0.16 if "y" in data else 0.9)
    layers = [bands.encode(alt.X(**x), alt.X2(field="end"), hue, tooltip=tips)]
    if "y" in data:
        points, at = base.sample_rows(data)[0], [alt.X(**x), alt.Y(**axis_channel("y", data["y"], titles["y"], {}))]
        layers.append(marks(points[["x", "y"]], "line", color=GREY, strokeWidth=0.8).encode(*at))
        layers.append(marks(points, "circle", size=14, opacity=1).encode(*at, hue))
    height = 200 if "y" in data else 50
    return LayerChart(layer=layers, title=heading(title, remark), width=680, height=height).with_frame(frame)
