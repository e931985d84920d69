"""A table as a model sees it: views side by side, with each view's rows grouped by cluster."""

import json
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from PIL import ImageColor

from bayesloom.engine.arrays import Floats
from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.axes import is_continuous
from bayesloom.widgets.charts.base import GREY, ORANGE, Chart, LayerChart, heading, marks, tip
from bayesloom.widgets.text import abridged_list

MOST_ROWS = 400
_MOST_LABELLED_ROWS = 80
# The room on the left of each view, for the labels of rows or else the numbers of clusters.
_ROW_LABEL_ROOM, _NUMBER_ROOM = 100, 26
# Where columns are too narrow for each to have its name, names stand this many pixels apart.
_LABEL_ROOM = 14
_BLANK = (*ImageColor.getrgb(ORANGE), 80)
_OUTLINE = {"domain": [0, 0.04], "range": [0.1, 1.5], "clamp": True}


def cluster_chart(
    table: pd.DataFrame,
    views: pd.DataFrame,
    clusters: pd.DataFrame,
    title: str = "",
    *,
    row_labels: "pd.Series[Any] | None" = None,
    width: int = 860,
    height: int | None = None,
    xticklabelsize: float = 10,
    yticklabelsize: float = 9,
) -> LayerChart:
    """Draw a table as CrossCat divides it: its views side by side, and in each view the rows grouped by cluster.

    Cells are shaded by their rank within their column. Of more than 400 rows, a fixed random sample is drawn.

    Parameters
    ----------
    table : DataFrame
        The data, indexed by rowid.
    views : DataFrame
        The `name` and `view` of each column to draw.
    clusters : DataFrame
        For each `view` and `rowid`, the `cluster`.
    title : str, optional
        Shown above the chart.
    row_labels : Series, optional
        A name for each rowid. They are shown if no more than 80 rows are drawn.
    width : int, default 860
        The width to aim for, in pixels.
    height : int, optional
        In pixels. By default 400, or what the rows' labels need.
    xticklabelsize, yticklabelsize : float
        The font sizes of the columns' names, and of the rows' or clusters' labels.

    Returns
    -------
    LayerChart
        An Altair chart. Its `frame` is the drawn part of `clusters`, with each row's `axis_channel` from the top.
    """
    table, remark = base.sample_rows(table, MOST_ROWS)
    drawn = clusters[clusters["rowid"].isin(table.index)].sort_values(["view", "cluster", "rowid"])
    drawn = drawn.assign(position=drawn.groupby("view").cumcount()).reset_index(drop=True)
    n_rows = int(drawn["position"].max()) + 1
    is_labelled = row_labels is not None and n_rows <= _MOST_LABELLED_ROWS
    height = height or (max(11 * n_rows, 120) if is_labelled else 400)
    gap = _ROW_LABEL_ROOM if is_labelled else _NUMBER_ROOM
    step = int(np.clip((width - gap * views["view"].nunique()) / len(views), 9 if len(views) <= 120 else 3, 44))

    blocks, names, bands, left = [], [], [], gap
    for view, members in views.groupby("view"):
        rows, right = drawn[drawn["view"] == view], left + step * len(members)
        shares = np.column_stack([_ranks(table[name]) for name in members["name"]])
        shares = shares[table.index.get_indexer(pd.Index(rows["rowid"]))]
        blocks.append(
            (left, np.where(np.isnan(shares)[..., None], _BLANK, base.ramp_pixels(shares)).repeat(step, axis=1))
        )
        names.append(pd.DataFrame({"name": members["name"].map(str), "x": np.arange(left + step / 2, right, step)}))
        band = rows.groupby("cluster")["position"].agg(top="min", size="size").reset_index()
        bands.append(band.assign(view=view, left=left, right=right, columns=abridged_list(list(members["name"]), 6)))
        left = right + gap
    width = left - gap
    pixels = np.zeros((n_rows, width, 4), np.uint8)
    for start, block in blocks:
        pixels[: len(block), start : start + block.shape[1]] = block

    outlines = pd.concat(bands, ignore_index=True)
    outlines = outlines.assign(bottom=outlines["top"] + outlines["size"], share=outlines["size"] / n_rows)
    stride = 1 if step >= 9 else -(-_LABEL_ROOM // step)
    named = pd.concat(view_names[::stride] for view_names in names)
    if stride > 1:
        remark = base.join_remarks(remark, f"One column in {stride} is labelled")
    layers = [
        base.image_layer(pixels),
        _legend(),
        _outlines(outlines, named, width, n_rows, xticklabelsize),
    ]
    if row_labels is not None and is_labelled:
        texts = drawn.merge(outlines[["view", "left"]].drop_duplicates())
        texts = texts.assign(label=row_labels[texts["rowid"]].map(str).to_numpy(), middle=texts["position"] + 0.5)
    else:
        texts = outlines[outlines["share"] * height >= yticklabelsize]
        texts = texts.assign(label=texts["cluster"].map(str), middle=(texts["top"] + texts["bottom"]) / 2)
    style = {"color": {"expr": base.INK}, "align": "right", "dx": -4, "fontSize": yticklabelsize, "limit": gap - 8}
    layers.append(
        marks(texts[["left", "middle", "label"]], "text", **style).encode(x="left:Q", y="middle:Q", text="label:N")
    )
    return LayerChart(layer=layers, title=heading(title, remark), width=width, height=height).with_frame(drawn)


def _ranks(column: "pd.Series[Any]") -> Floats:
    """From 0 to 1: numbers and pairs of labels in their own order, other labels from commonest to rarest."""
    codes, distinct = pd.factorize(column, sort=True)
    counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
    if is_continuous(column) or len(distinct) <= 2:
        ranks = counts.cumsum() - counts / 2
    else:
        ranks = np.log1p(np.argsort(np.argsort(-counts, kind="stable")))
    if len(ranks):
        ranks = (ranks - ranks.min()) / (np.ptp(ranks) or 1)
    return np.append(ranks, np.nan)[codes]


def _legend() -> Chart:
    keys, colors = ["low, or a common label", "high, or a rare label", "blank"], base.ramp_scale(0, 1)["range"]
    scale = {"domain": keys, "range": [colors[0], colors[-1], f"{ORANGE}{_BLANK[-1]:x}"]}
    legend = {"orient": "top", "title": None, "symbolType": "square", "symbolOpacity": 1, "symbolStrokeColor": GREY}
    fill = alt.Fill("key:N", scale=scale, legend=legend | {"symbolStrokeWidth": 0.5, "offset": 8})
    return marks(pd.DataFrame(), "point").encode(fill)


def _outlines(bands: pd.DataFrame, names: pd.DataFrame, width: int, n_rows: int, font_size: float) -> Chart:
    """A box around each cluster, to point at, click or brush. The parameter `picked`, [view, cluster], marks one."""
    axis: dict[str, Any] = {
        "values": names["x"].tolist(),
        "labelAngle": -55 if np.diff(names["x"]).min(initial=99) >= 20 else -90,
        "labelAlign": "right",
        "labelBaseline": "middle",
    }
    axis |= {"labelFontSize": font_size, "labelOverlap": False, "labelFlush": False, "labelLimit": 160}
    axis |= {"grid": False, "domain": False, "title": None, "tickCount": width}
    axis["labelExpr"] = f"{json.dumps(list(names['name']))}[indexof({names['x'].tolist()}, datum.value)]"
    is_picked = "datum.view == picked[0] && datum.cluster == picked[1]"
    brush = alt.selection_interval("brush", encodings=["y"], mark={"fill": ORANGE, "fillOpacity": 0.15})
    return (
        marks(bands, "rect", fill="transparent", cursor="pointer")
        .encode(
            alt.X("left:Q", scale={"domain": [0, width], "nice": False}, axis=axis),
            alt.Y("top:Q", scale={"domain": [0, n_rows], "nice": False, "reverse": True}, axis=None),
            x2=alt.X2(field="right"),
            y2=alt.Y2(field="bottom"),
            stroke=alt.StrokeValue("#6f7a87", condition={"test": is_picked, "value": "#d55e00"}),
            # Thin outlines for small clusters, whose cells would otherwise vanish under them.
            strokeWidth=alt.StrokeWidth(
                "share:Q", scale=_OUTLINE, legend=None, condition={"test": is_picked, "value": 3}
            ),
            tooltip=[tip("cluster:N", "cluster"), tip("share:Q", "share of rows", ".0%"), tip("columns:N", "view of")],
        )
        .add_params(alt.param("picked", value=[-1, -1]), brush)
    )
