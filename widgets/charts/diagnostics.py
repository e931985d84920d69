"""Whether an analysis has settled."""

from typing import Any

import altair as alt
import pandas as pd

from bayesloom.engine.inference.diagnostics import Diagnostics
from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.base import BLUE, OWN_LEGENDS, Chart, ConcatChart, heading, marks, take_columns, tip
from bayesloom.widgets.charts.heatmap import heatmap

_MOST_POINTS = 3000
_MODEL_AXIS: dict[str, Any] = {"labelAngle": 0, "labelOverlap": True, "labelSeparation": 4, "ticks": False}


def trace_chart(frame: pd.DataFrame, title: str = "Score of each model") -> Chart:
    """Draw a line for each model, of its score as the analysis went on.

    Parameters
    ----------
    frame : DataFrame
        By position: the model, how far it had come, and its score; as in the `traces` of `Connection.diagnostics`.
    title : str, optional
        Shown above the chart.

    Returns
    -------
    Chart
        An Altair chart, which keeps the table as its `frame`.
    """
    data, titles = take_columns(frame, "model", "x", "score")
    # Counting from each line's end keeps its latest point.
    stride = -(-len(data) // _MOST_POINTS)
    data = data[data.groupby("model").cumcount(ascending=False) % stride == 0]
    # The first scores, from a handful of rows, would flatten the rest. Every line's later part stays in view.
    is_late = data["x"] >= data.groupby("model")["x"].transform("median")
    floor = float(min(data["score"].quantile(0.05), data["score"][is_late].min()))
    # A fit that was short of time leaves one score, which makes no line.
    dots = {"color": BLUE} if data["model"].value_counts().min() == 1 else False
    return (
        marks(
            data,
            "line",
            color=BLUE,
            strokeWidth=1.5,
            point=dots,
            opacity=max(0.4, data["model"].nunique() ** -0.15),
            clip=True,
        )
        .encode(
            alt.X("x:Q", title=titles["x"]),
            alt.Y(
                "score:Q", title="log-density of a row (nats)", scale={"zero": False, "domainMin": floor, "padding": 6}
            ),
            detail="model:N",
            tooltip=[tip("model:N", "model"), tip("score:Q", "score", ".4~g")],
        )
        .sized(270, 220, title=heading(title, "Higher is better, and level is settled"))
        .with_frame(frame)
    )


def structure_chart(frame: pd.DataFrame) -> ConcatChart:
    """Draw each model's number of views, and of clusters.

    Parameters
    ----------
    frame : DataFrame
        With the columns `model`, `n_views` and `n_clusters`, as in the `models` of `Connection.diagnostics`.

    Returns
    -------
    ConcatChart
        An Altair chart, which keeps the table as its `frame`.
    """
    plots = [
        marks(frame[["model", f"n_{name}"]], "bar", color=hue, cornerRadiusEnd=2)
        .encode(
            alt.X("model:O", title="model" if name == "clusters" else None, axis=_MODEL_AXIS),
            alt.Y(f"n_{name}:Q", title=name, axis={"tickCount": min(3, int(frame[f"n_{name}"].max())), "format": "d"}),
            tooltip=[tip("model:O", "model"), tip(f"n_{name}:Q", name)],
        )
        .sized(270, 92)
        for name, hue in zip(("views", "clusters"), base.PALETTE, strict=False)
    ]
    title = heading("Views and clusters", "A view is a group of columns")
    return ConcatChart(concat=plots, columns=1, title=title).with_frame(frame)


def agreement_chart(frame: pd.DataFrame) -> base.LayerChart:
    """Draw a heatmap of how far each two models agree on which columns belong together.

    Parameters
    ----------
    frame : DataFrame
        By position: a model, another model, and their agreement; as in the `agreement` of `Connection.diagnostics`.

    Returns
    -------
    LayerChart
        An Altair chart, which keeps the table as its `frame`.
    """
    chart = heatmap(frame.set_axis(["model", "other model", "agreement"], axis=1), size=220, cluster=False)
    # Above, it would lift the title out of line with those beside it.
    chart.layer[0].encoding.fill["legend"]["orient"] = "bottom"
    return chart.properties(title=heading("How the models agree", "On which columns go together")).with_frame(frame)


def diagnostics_chart(diagnostics: Diagnostics, *, columns: int = 2) -> ConcatChart:
    """Draw whether an analysis has settled: `trace_chart`, `structure_chart` and `agreement_chart` together.

    Parameters
    ----------
    diagnostics : Diagnostics
        The result of `Connection.diagnostics`.
    columns : int, default 2
        How many plots stand side by side.

    Returns
    -------
    ConcatChart
        An Altair chart. Its `frame` is `diagnostics.models`.
    """
    plots: list[base.AnyChart] = [trace_chart(diagnostics.traces), structure_chart(diagnostics.models)]
    plots.append(agreement_chart(diagnostics.agreement))
    return ConcatChart(concat=plots, columns=columns, spacing=30, resolve=OWN_LEGENDS).with_frame(diagnostics.models)
