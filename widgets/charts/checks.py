"""Where the models and the data differ."""

from typing import Any

import altair as alt
import pandas as pd

from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.base import BLUE, GREY, INK, ORANGE, LayerChart, heading, marks, plot_command, tip

_FIELDS = ["given", "group", "name", "value", "n_rows", "data", "model"]
_WIDTH, _ROW_HEIGHT = 340, 34


@plot_command("check")
def check_chart(
    frame: pd.DataFrame, title: str = "Where the models and the data differ", *, rows: int = 12
) -> LayerChart:
    """Draw where the models and the data differ: each outcome's rate in the data, beside its rate by the models.

    Parameters
    ----------
    frame : DataFrame
        The result of `CrossCat.check` or `CHECK MODELS`.
    title : str, optional
        Shown above the chart.
    rows : int, default 12
        How many of its first rows to draw.

    Returns
    -------
    LayerChart
        An Altair chart, which keeps the table as its `frame`.
    """
    shown = base.take_named_columns(frame, "CHECK MODELS", *_FIELDS)[:rows]
    if frame.empty:
        verdict = marks(pd.DataFrame({"text": ["Nowhere, beyond chance"]}), "text", color={"expr": INK}, fontSize=13)
        return LayerChart(
            layer=[verdict.encode(text="text:N")], width=_WIDTH, height=_ROW_HEIGHT, title=heading(title)
        ).with_frame(frame)
    where = ("where " + shown["given"] + " is " + shown["group"]).fillna("in all rows")
    data = shown[_FIELDS[4:]].assign(
        place=range(len(shown)), outcome=shown["name"] + " is " + shown["value"], where=where
    )
    place = alt.Y("place:O", axis=None)
    rate: dict[str, Any] = {
        "title": "share of the group's rows",
        "scale": {"domain": [0, 1]},
        "axis": {"format": ".0%", "tickCount": 5},
    }
    tips = [tip("outcome:N", "outcome"), tip("where:N", "group"), tip("n_rows:Q", "rows")]
    tips += [tip("data:Q", "data", ".1%"), tip("model:Q", "models", ".1%")]
    points = pd.concat(
        [data.assign(source="data", rate=data["data"]), data.assign(source="models", rate=data["model"])]
    )
    colors = base.color_by_label(points["source"].astype("category"), None, [BLUE, ORANGE])
    caption = {"align": "right", "x": -10, "limit": 340, "color": {"expr": INK}}
    layers = [
        marks(data, "rule", color=GREY, strokeWidth=2).encode(alt.X("data:Q", **rate), alt.X2("model:Q"), place),
        marks(points, "circle", size=90, opacity=1).encode(alt.X("rate:Q", **rate), place, colors, tooltip=tips),
        marks(data, "text", dy=-6, **caption).encode(place, text="outcome:N", tooltip=tips),
        marks(data, "text", dy=7, opacity=0.65, **caption).encode(place, text="where:N", tooltip=tips),
    ]
    subtitle = f"The clearest {len(shown)} of {len(frame):,}" if len(frame) > len(shown) else "The clearest first"
    return LayerChart(
        layer=layers, width=_WIDTH, height=_ROW_HEIGHT * len(shown), title=heading(title, subtitle)
    ).with_frame(frame)
