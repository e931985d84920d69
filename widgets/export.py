"""Charts as files, and as output that a notebook draws with no network."""

import os
from typing import Any

import altair as alt
import vl_convert


def save_chart(chart: alt.Chart, path: str | os.PathLike[str]) -> None:
    """Write a chart in the format that the path's extension names."""
    chart.save(os.fspath(path), inline=os.fspath(path).endswith(".html"))


def mime_bundle(chart: alt.Chart) -> dict[str, Any]:
    """JupyterLab draws the Vega-Lite; nbconvert and other viewers show the PNG."""
    spec = chart.to_dict(validate=False)
    return {"application/vnd.vegalite.v5+json": spec, "image/png": vl_convert.vegalite_to_png(spec)}
