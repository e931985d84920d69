"""A matrix of pairwise values, ordered so that related names sit together."""

import altair as alt
import numpy as np
import pandas as pd
from scipy.cluster import hierarchy


def heatmap(frame: pd.DataFrame, title: str = "") -> alt.Chart:
    """Draw the last three columns as row, column and value."""
    # Fixed field names: Vega-Lite reads a dot or a bracket in one as a path.
    cells = frame.iloc[:, -3:].set_axis(["row", "column", "value"], axis=1).dropna()
    matrix = cells.pivot_table("value", "row", "column").fillna(0)
    order = [str(name) for name in matrix.index[_clustered(matrix.to_numpy())]]
    side = int(np.clip(18 * len(order), 240, 720))
    chart: alt.Chart = (
        alt.Chart({"values": cells.to_dict("records")}, title=title, width=side, height=side)
        .mark_rect()
        .encode(
            alt.X("column:N", sort=order, title=None),
            alt.Y("row:N", sort=order, title=None),
            alt.Color("value:Q", scale=alt.Scale(scheme="greens"), title=None),
            tooltip=["row:N", "column:N", "value:Q"],
        )
    )
    return chart


def _clustered(matrix: np.ndarray) -> np.ndarray:
    if len(matrix) < 3:
        return np.arange(len(matrix))
    return np.asarray(hierarchy.leaves_list(hierarchy.linkage(matrix, "average", optimal_ordering=True)))
