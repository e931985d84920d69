"""How strongly columns are related: every pair as a heatmap, and the direct relations as arcs."""

from collections.abc import Collection

import altair as alt
import numpy as np
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.base import BLUE, INK, ORANGE, LayerChart, heading, marks, plot_command, tip
from bayesloom.widgets.charts.heatmap import Emphasis, as_pairs, draw_matrix, ordered_matrix
from bayesloom.widgets.text import count

# Strength reads as |r| does, so its square is nearer to how much is told. This one gets the middle colour.
_MIDDLE = 0.7
# With more names than these, those that have no arc are not drawn.
_MOST_IDLE_NAMES = 30
_MOST_ARCS_A_NAME, _ARC_POINTS, _ROW_HEIGHT = 1.5, 21, 15


@plot_command("strength")
def strength_chart(frame: pd.DataFrame, title: str = "", *, size: int = 640) -> LayerChart:
    """Draw a clustered heatmap of how strongly columns are related.

    Parameters
    ----------
    frame : DataFrame
        The result of `CrossCat.strength`, or pairs that end in their STRENGTH. A further, last column named `rows`
        goes into the tooltips.
    title : str, optional
        Shown above the chart.
    size : int, default 640
        The most that a side may measure, in pixels.

    Returns
    -------
    LayerChart
        An Altair chart, which keeps the table as its `frame`.
    """
    return strength_heatmap(frame, title, size)


def strength_heatmap(
    frame: pd.DataFrame, title: str, size: int, found: Collection[str] = (), remark: str = ""
) -> LayerChart:
    """Draw `strength_chart`, with a subtitle, and with the names that a search has `found` standing out."""
    has_counts = frame.shape[1] > 3 and frame.columns[-1] == "rows" and not frame.index.equals(frame.columns)
    pairs = as_pairs(frame.iloc[:, :-1] if has_counts else frame)
    emphasis = Emphasis(found, remark, frame.iloc[:, -1] if has_counts else None, _MIDDLE)
    return draw_matrix(pairs, title, size, True, emphasis).with_frame(frame)


@plot_command("direct")
def direct_chart(frame: pd.DataFrame, title: str = "Direct relations") -> LayerChart:
    """Draw the columns in a line, with an arc for each of the strongest direct relations.

    Of more than 30 columns, those that get no arc are left out.

    Parameters
    ----------
    frame : DataFrame
        The result of `CrossCat.strength(direct=True)`, or pairs that end in their DIRECT STRENGTH.
    title : str, optional
        Shown above the chart.

    Returns
    -------
    LayerChart
        An Altair chart, which keeps the table as its `frame`.
    """
    return direct_map(frame, title)


def direct_map(frame: pd.DataFrame, title: str, found: Collection[str] = (), remark: str = "") -> LayerChart:
    """Draw `direct_chart`, with a subtitle, and with the names that a search has `found` standing out."""
    matrix, names, others = ordered_matrix(as_pairs(frame), True)
    if not names.equals(others):
        raise Error("A map needs the same names on both sides, as FROM PAIRWISE VARIABLES gives.")
    first, second = np.nonzero(np.triu(np.nan_to_num(matrix), 1))
    strongest = np.argsort(-matrix[first, second], kind="stable")[: int(_MOST_ARCS_A_NAME * len(names)) + 2]
    if len(strongest) < len(first):
        remark = base.join_remarks(remark, f"the strongest {len(strongest)} of {len(first):,} relations")
    first, second = first[strongest], second[strongest]
    if len(names) > _MOST_IDLE_NAMES and len(first):
        is_kept = np.isin(range(len(names)), [first, second]) | names.isin(found)
        first, second = (np.cumsum(is_kept)[own] - 1 for own in (first, second))
        if n_left_out := int(np.sum(~is_kept)):
            remark = base.join_remarks(remark, f"not shown: {count(n_left_out, 'column')} with no arc")
        matrix, names = matrix[is_kept][:, is_kept], names[is_kept]
    first, second = first.repeat(_ARC_POINTS), second.repeat(_ARC_POINTS)
    angles = np.tile(np.linspace(0, np.pi, _ARC_POINTS), len(strongest))
    reach = (second - first) / max((second - first).max(initial=1), 1)
    arcs = pd.DataFrame(
        {
            "arc": np.arange(len(first)) // _ARC_POINTS,
            "angle": angles,
            "x": reach**0.7 * np.sin(angles),
            "y": (first + second) / 2 - (second - first) / 2 * np.cos(angles),
            "row": names[first],
            "column": names[second],
            "value": matrix[first, second],
        }
    )
    nodes = pd.DataFrame(
        {"name": [*map(base.safe_text, names)], "x": 0.0, "y": range(len(names)), "found": names.isin(found)}
    )
    x = alt.X("x:Q", axis=None, scale={"domain": [0, 1.02], "nice": False})
    y = alt.Y("y:Q", axis=None, scale={"domain": [len(names) - 0.5, -0.5], "nice": False, "zero": False})
    legend = {"orient": "top", "titleOrient": "left", "values": [0.2, 0.5, 0.9], "symbolStrokeColor": BLUE}
    width = alt.StrokeWidth("value:Q", title="strength", scale={"domain": [0, 1], "range": [0.5, 6]}, legend=legend)
    tips = [tip("row:N", "column"), tip("column:N", "with"), tip("value:Q", "direct strength", ".2f")]
    ink = {"expr": f"datum.found ? '{ORANGE}' : {INK}"}
    layers = [
        marks(arcs, "line", color=BLUE, opacity=0.6, interpolate="catmull-rom", aria=False).encode(
            x, y, width, detail="arc:N", order="angle:Q", tooltip=tips
        ),
        marks(nodes, "circle", size=36, opacity=1, color=ink).encode(x, y),
        marks(nodes, "text", align="right", dx=-8, limit=210, color=ink).encode(x, y, text="name:N", tooltip="name:N"),
    ]
    remark = remark[:1].upper() + remark[1:] if len(arcs) else "No pair is clearly related once the others are known"
    height = max(_ROW_HEIGHT, min(34, 400 // len(names))) * len(names)
    return LayerChart(
        layer=layers, width=200, height=height, view={"stroke": None}, title=heading(title, remark, 430)
    ).with_frame(frame)
