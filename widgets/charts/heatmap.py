"""A matrix of pairwise values, ordered so that related names sit together."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

import altair as alt
import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial import distance

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.axes import as_numbers, is_number
from bayesloom.widgets.charts.base import Chart, LayerChart, heading, marks, plot_command, tip

MOST_NAMES = 2_000
# Optimal leaf ordering takes cubic time.
_MOST_OPTIMALLY_ORDERED = 150
# The least room for a label, in pixels.
_LABEL_ROOM = 9


class Emphasis(NamedTuple):
    """What a heatmap may add to its cells."""

    # The names that stand out.
    found: Collection[str] = ()
    remark: str = ""
    # For each pair, the rows that its value rests on.
    counts: "pd.Series[Any] | None" = None
    # The share of the way from the least value to the greatest that gets the middle colour.
    middle: float = 0.5


@plot_command("heatmap", "clustermap", "interactive_heatmap")
def heatmap(frame: pd.DataFrame, title: str = "", *, size: int = 640, cluster: bool = True) -> LayerChart:
    """Draw pairwise values as a heatmap, of up to 2,000 names a side.

    Parameters
    ----------
    frame : DataFrame
        Rows whose last three columns are row, column and value; or a matrix, such as `model.dependence()` or a
        crosstab. A blank value leaves its cell empty, and a repeated cell is averaged.
    title : str, optional
        Shown above the chart.
    size : int, default 640
        The most that a side may measure, in pixels.
    cluster : bool, default True
        Put rows, and columns, that are alike side by side. If False, they keep the order in which they are met.

    Returns
    -------
    LayerChart
        An Altair chart, which keeps the table as its `frame`.
    """
    return draw_matrix(as_pairs(frame), title, size, cluster, Emphasis()).with_frame(frame)


def side_for_labels(n_names: int, least: int) -> int:
    """A heatmap's size in pixels: `least`, or more if every name can then have its label."""
    return max(least, _LABEL_ROOM * n_names) if n_names < 100 else least


def as_pairs(frame: pd.DataFrame) -> pd.DataFrame:
    """Just a row, a column and a value for each cell."""
    pairs = _melt_matrix(frame) if _is_matrix(frame) else frame
    if pairs.shape[1] < 3 or pairs.empty:
        raise Error("A heatmap needs rows that end in three columns: row, column and value.")
    return pairs.iloc[:, -3:]


def ordered_matrix(pairs: pd.DataFrame, cluster: bool) -> tuple[Floats, Any, Any]:
    """The matrix, and the names of its rows and columns. With `cluster`, those that are alike stand together."""
    amounts = as_numbers(pairs.iloc[:, 2], base.safe_text(pairs.columns[2]))
    matrix, rows, columns = _pivot(pairs.iloc[:, 0], pairs.iloc[:, 1], amounts)
    if not cluster:
        return matrix, rows, columns
    row_order = _cluster_order(matrix)
    column_order = row_order if rows.equals(columns) else _cluster_order(matrix.T)
    return matrix[row_order][:, column_order], rows[row_order], columns[column_order]


def draw_matrix(pairs: pd.DataFrame, title: str, size: int, cluster: bool, emphasis: Emphasis) -> LayerChart:
    """Draw a heatmap from the result of `as_pairs`: a mark for each cell, or one image if there are too many."""
    titles, (matrix, rows, columns) = [base.safe_text(name) for name in pairs.columns], ordered_matrix(pairs, cluster)
    counts = None
    if emphasis.counts is not None:
        counts, *names = _pivot(pairs.iloc[:, 0], pairs.iloc[:, 1], emphasis.counts.to_numpy(np.float64))
        counts = counts[np.ix_(names[0].get_indexer_for(rows), names[1].get_indexer_for(columns))]
    step = min(38, size / max(matrix.shape))
    width, height = max(step * len(columns), 38), max(step * len(rows), 38)
    # If only some names can be labelled, those get room to breathe.
    stride = 1 if step >= _LABEL_ROOM else int(np.ceil(2 * _LABEL_ROOM / step))
    # A panel may narrow the chart. Beside other plots the scale has another name, and so no width by this one.
    font_size = {"expr": f"min(11, (bandwidth('y') || {step}) * {stride})"}
    axis = {"labelFontSize": font_size, "domain": False, "ticks": False, "labelPadding": 5}
    # Cutting labels by length, not by measuring them, makes a PNG several times faster.
    axis |= {"labelLimit": 0, "labelExpr": "truncate(datum.label, 28)"}
    if emphasis.found:
        is_found = f"indexof({json.dumps(list(emphasis.found))}, datum.value) >= 0"
        axis["labelColor"] = {"expr": f"{is_found} ? '{base.PALETTE[5]}' : {base.INK}"}
        axis["labelFontWeight"] = {"expr": f"{is_found} ? 'bold' : 'normal'"}
    x_axis = axis | {"values": list(columns[::stride]), "labelAngle": 0 if 6 * columns.str.len().max() < step else -90}
    x = alt.X("column:N", title=None, scale={"domain": list(columns)}, axis=x_axis)
    y = alt.Y("row:N", title=None, scale={"domain": list(rows)}, axis=axis | {"values": list(rows[::stride])})
    low, high = _extent(matrix)
    legend = {"orient": "top", "titleOrient": "left", "offset": 6, "gradientLength": 90, "gradientThickness": 8}
    legend["tickCount"] = 3
    stops = [low, low + emphasis.middle * (high - low), high]
    fill = alt.Fill("value:Q", title=titles[2], scale=base.ramp_scale(low, high) | {"domain": stops}, legend=legend)

    if matrix.size <= base.MOST_MARKS:
        layers = _cell_marks(matrix, counts, rows, columns, titles, x, y, fill, gap=0.06 if step > 12 else 0)
    else:
        pixels = base.image_layer(base.ramp_pixels(np.interp(matrix, stops, [0, 0.5, 1])))
        layers = [pixels, *_hover_marks(matrix, counts, rows, columns, titles, x, y, fill)]
    remark = f"One name in {stride} is labelled; point at a row to see its own" if stride > 1 else emphasis.remark
    return LayerChart(layer=layers, title=heading(title, remark), width=width, height=height)


def pairs_in(result: pd.DataFrame) -> pd.DataFrame | None:
    """A matrix's cells, or a result's first number for pairs of variables or rows. None for any other table."""
    if _is_matrix(result):
        return _melt_matrix(result)
    names = list(result.columns)
    for pair in (["name0", "name1"], ["rowid0", "rowid1"]):
        start = names.index(pair[0]) if pair[0] in names else len(names)
        amounts = [place for place in range(start + 2, len(names)) if is_number(result.iloc[:, place])]
        if names[start : start + 2] == pair and amounts:
            return result.iloc[:, [start, start + 1, amounts[0]]]
    return None


def _is_matrix(frame: pd.DataFrame) -> bool:
    """Whether it is all numbers, under columns that are named like its rows or are the values of a pivot."""
    is_square = len(frame) == frame.shape[1] and set(frame.index) == set(frame.columns)
    is_pivot = frame.columns.name is not None and frame.index.name is not None
    return (is_square or is_pivot) and all(map(pd.api.types.is_numeric_dtype, frame.dtypes))


def _melt_matrix(matrix: pd.DataFrame) -> pd.DataFrame:
    rows, columns = matrix.index.to_numpy(), matrix.columns.to_numpy()
    cells = [rows.repeat(len(columns)), np.tile(columns, len(rows)), matrix.to_numpy(float, na_value=np.nan).ravel()]
    titles = [matrix.index.name or "row", matrix.columns.name or "column", "value"]
    return pd.DataFrame(dict(enumerate(cells))).set_axis(titles, axis=1)


def _pivot(rows: "pd.Series[Any]", columns: "pd.Series[Any]", amounts: Floats) -> tuple[Floats, Any, Any]:
    """The matrix, and the names of its rows and columns. A repeated cell is averaged."""
    i, row_names = pd.factorize(rows, use_na_sentinel=False)
    j, column_names = pd.factorize(columns, use_na_sentinel=False)
    shape = len(row_names), len(column_names)
    if max(shape) > MOST_NAMES:
        raise Error(f"A heatmap holds up to {MOST_NAMES:,} names a side, not {max(shape):,}. Narrow it with WHERE.")
    if shape[0] == shape[1] and column_names.isin(row_names).all():
        j, column_names = row_names.get_indexer(column_names)[j], row_names
    known = np.isfinite(amounts)
    cells, n_cells = (i * shape[1] + j)[known], shape[0] * shape[1]
    with np.errstate(invalid="ignore"):
        means = np.bincount(cells, amounts[known], n_cells) / np.bincount(cells, minlength=n_cells)
    return (
        means.reshape(shape),
        pd.Index([*map(str, row_names)], dtype=object),
        pd.Index([*map(str, column_names)], dtype=object),
    )


def _extent(matrix: Floats) -> tuple[float, float]:
    low, high = float(np.nanmin(matrix, initial=0)), float(np.nanmax(matrix, initial=0))
    return low, high if high > low else low + 1


def _cluster_order(matrix: Floats) -> Ints:
    if len(matrix) < 3:
        return np.arange(len(matrix))
    low, high = _extent(matrix)
    filled = np.nan_to_num((matrix - low) / (high - low))
    # Distances by one matrix product: pdist takes seconds on a thousand names.
    products = filled @ filled.T
    squared = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
    distances = np.sqrt(distance.squareform(squared, checks=False).clip(0))
    tree = hierarchy.linkage(distances, "average", optimal_ordering=len(matrix) <= _MOST_OPTIMALLY_ORDERED)
    order = np.asarray(hierarchy.leaves_list(tree))
    # The eye starts at the top, so the fuller half goes there.
    weights = filled.sum(1)[order]
    return order if weights @ np.linspace(1, -1, len(order)) >= 0 else order[::-1]


def _cell_marks(
    matrix: Floats, counts: Floats | None, rows: Any, columns: Any, titles: list[str], *channels: Any, gap: float
) -> list[Chart]:
    i, j = np.nonzero(~np.isnan(matrix))
    cells = pd.DataFrame({"row": rows[i], "column": columns[j], "value": matrix[i, j]})
    picked = alt.selection_point("cell", fields=["row", "column"], empty=False, toggle=False)
    tips = [tip("row:N", titles[0]), tip("column:N", titles[1]), tip("value:Q", titles[2], ".3~g")]
    if counts is not None:
        cells["rows"] = counts[i, j]
        tips.append(tip("rows:Q", "rows with both"))
    band = {"band": 1 - gap}
    outline = alt.StrokeValue(None, condition={"param": picked.name, "empty": False, "value": base.ORANGE})
    squares = marks(cells, "rect", aria=False, strokeWidth=2, width=band, height=band)
    return [squares.encode(*channels, outline, tooltip=tips).add_params(picked)]


def _hover_marks(
    matrix: Floats, counts: Floats | None, rows: Any, columns: Any, titles: list[str], x: Any, y: Any, fill: Any
) -> list[Chart]:
    """Unseen marks that give a picture its axes, legend and tooltips."""
    others = np.where(np.isnan(matrix) | (rows.to_numpy()[:, None] == columns.to_numpy()), -np.inf, matrix)

    def words(i: int, j: int) -> str:
        return f"{columns[j]} ({matrix[i, j]:.2g}" + (")" if counts is None else f", in {counts[i, j]:,.0f} rows)")

    strongest = [
        "; ".join(words(i, j) for j in np.argsort(-amounts)[:3] if amounts[j] > -np.inf)
        for i, amounts in enumerate(others)
    ]
    return [
        marks(pd.DataFrame({"column": columns[:1], "value": 0}), "rect", fillOpacity=0).encode(x, fill),
        marks(pd.DataFrame({"row": rows, "strongest": strongest}), "rect", fill="transparent", aria=False).encode(
            y, tooltip=[tip("row:N", titles[0]), tip("strongest:N", "highest with")]
        ),
    ]
