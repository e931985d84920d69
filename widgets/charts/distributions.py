"""Several columns' distributions, each for several sources of rows."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Ints
from bayesloom.engine.errors import Error
from bayesloom.widgets.charts import base
from bayesloom.widgets.charts.axes import (
    as_floats,
    axis_channel,
    bin_edges,
    field_type,
    from_floats,
    is_continuous,
    is_skewed,
)
from bayesloom.widgets.charts.base import BLUE, GREY, OTHER, ConcatChart, as_labels, caption, heading, marks, tip

_SHARE: dict[str, Any] = {"title": None, "axis": {"format": ".0%", "tickCount": 3}, "stack": None}


def shift_chart(frame: pd.DataFrame, title: str = "", *, columns: int = 3) -> ConcatChart:
    """Draw how each column's distribution differs between sources of rows, such as real and simulated.

    Parameters
    ----------
    frame : DataFrame
        The columns to draw, and last a column that names each row's source. The first source met is the baseline.
    title : str, optional
        Shown above the chart.
    columns : int, default 3
        How many plots stand side by side.

    Returns
    -------
    ConcatChart
        An Altair chart, which keeps the table as its `frame`.
    """
    if frame.shape[1] < 2 or frame.empty:
        raise Error("This chart needs rows with at least one column to draw, and then their source.")
    codes, distinct = pd.factorize(frame.iloc[:, -1], use_na_sentinel=False)
    sources = pd.Categorical.from_codes(codes, pd.Index([*map(str, distinct)], dtype=object))
    hue = base.color_by_label(
        pd.Series(sources, name="source"), None, [GREY, *base.PALETTE] if len(distinct) > 1 else [BLUE]
    )
    hue["legend"] = {"orient": "top", "symbolOpacity": 1} if len(distinct) > 1 else None
    drawn = ((name, base.with_dates_parsed(column)) for name, column in frame.iloc[:, :-1].items())
    plots = [
        (_numbers_plot if is_continuous(column) else _labels_plot)(column, sources)
        .encode(hue)
        .sized(170, 130, title=caption(name))
        for name, column in drawn
        if column.notna().any()
    ]
    apart = {"scale": {"yOffset": "independent"}}
    return ConcatChart(
        concat=plots, columns=columns, spacing=20, resolve=apart, title=heading(title, "", 240 * columns)
    ).with_frame(frame)


def total_variation(column: "pd.Series[Any]", is_chosen: Any) -> float:
    """The total variation distance between the chosen rows' values and the others', in eight bins."""
    if is_continuous(column):
        numbers = as_floats(column)
        known = np.sort(numbers[~np.isnan(numbers)])
        codes = np.searchsorted(known[len(known) * np.arange(1, 8) // 8] if len(known) else known, numbers)
    else:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
        codes = ranks.clip(max=7)[codes]
    others, chosen = _shares(codes, 8, is_chosen.astype(np.intp), 2)
    return float(np.abs(chosen - others).sum() / 2)


def _shares(bins: Ints, n_bins: int, sources: Ints, n_sources: int) -> Any:
    """Each source's share of rows in each bin, shaped (n_sources, n_bins). A row whose bin is out of range has none."""
    is_inside = (bins >= 0) & (bins < n_bins)
    counts = np.bincount((sources * np.intp(n_bins) + bins)[is_inside], minlength=n_sources * n_bins)
    return counts.reshape(n_sources, n_bins) / np.bincount(sources, minlength=n_sources).clip(1)[:, None]


def _labels_plot(column: "pd.Series[Any]", sources: Any) -> base.Chart:
    grouped = as_labels(column, 7).cat
    names, n_sources = np.array(grouped.categories, object), len(sources.categories)
    shares = _shares(grouped.codes.to_numpy(), len(names), sources.codes.astype(np.intp), n_sources)
    bars = {"x": np.tile(names, n_sources), "share": shares.ravel(), "source": sources.categories.repeat(len(names))}
    order = np.lexsort((-shares[-1], names == OTHER)) if base.has_no_order(column) else np.arange(len(names))
    axis = {"labelLimit": 105, "ticks": False, "labelPadding": 5}
    return marks(pd.DataFrame(bars), "bar", cornerRadiusEnd=2).encode(
        alt.Y("x:N", title=None, scale={"domain": list(names[order])}, axis=axis),
        alt.X("share:Q", **_SHARE),
        alt.YOffset("source:N", sort=None),
        tooltip=[tip("x:N", "value"), tip("share:Q", "share", ".1%")],
    )


def _numbers_plot(column: "pd.Series[Any]", sources: Any) -> base.Chart:
    """A histogram in which the baseline's bars fill their bins, and the other sources' stand in front."""
    is_log, n_sources = is_skewed(column), len(sources.categories)
    numbers = np.log(as_floats(column)) if is_log else as_floats(column)
    known = numbers[np.isfinite(numbers)]
    # A few far values would squeeze all the others into one bar.
    edges = bin_edges(known.clip(*np.quantile(known, [0.005, 0.995], method="nearest")), 16)
    bins = np.searchsorted(edges[:-1], numbers, side="right") - 1
    shares = _shares(np.where(numbers <= edges[-1], bins, -1), len(edges) - 1, sources.codes.astype(np.intp), n_sources)

    def across_bins(fractions: Any) -> Any:
        places = (edges[:-1] + np.outer(fractions, np.diff(edges))).ravel()
        return np.exp(places) if is_log else from_floats(places, column)

    front = np.linspace(0.25, 0.75, n_sources)
    bars = pd.DataFrame(
        {
            "x": across_bins([0.03, *front[:-1]]),
            "end": across_bins([0.97, *front[1:]]),
            "low": across_bins(np.zeros(n_sources)),
            "high": across_bins(np.ones(n_sources)),
            "share": shares.ravel(),
            "source": sources.categories.repeat(len(edges) - 1),
        }
    )
    x = axis_channel("x", bars["x"], None, {"xlog": 10} if is_log else {}, grid=False, tickCount=3)
    x["scale"]["nice"] = False
    faint = {"condition": {"test": {"field": "source", "equal": sources.categories[0]}, "value": 0.55}}
    return marks(bars, "rect").encode(
        alt.X(**x),
        alt.Y("share:Q", **_SHARE),
        alt.X2(field="end"),
        alt.Y2Datum(0),
        alt.OpacityValue(1, **(faint if n_sources > 1 else {})),
        tooltip=[
            tip(f"low:{field_type(column)}", "from"),
            tip(f"high:{field_type(column)}", "to"),
            tip("share:Q", "share", ".1%"),
        ],
    )
