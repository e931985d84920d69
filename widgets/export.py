"""Charts and tables as files."""

import html
import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import altair as alt
import pandas as pd
import vl_convert

from bayesloom.engine.arrays import Bools
from bayesloom.engine.errors import Error, suggest
from bayesloom.engine.facade import to_csv, to_parquet, to_xlsx
from bayesloom.engine.notes import warn
from bayesloom.widgets.charts.heatmap import heatmap, pairs_in
from bayesloom.widgets.png_renderer import VEGA_LITE
from bayesloom.widgets.render import vega_lite

# The usual one first.
TABLE_FORMATS = ["xlsx", "parquet", "csv"]


class ExportedFile(NamedTuple):
    content: bytes
    # What whoever saves it should know.
    remark: str = ""


def save_chart(chart: alt.TopLevelMixin | pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a chart to a file, in the format that the path's extension names.

    Parameters
    ----------
    chart : Altair chart or DataFrame
        A pairwise result, or a matrix, is saved as its heatmap.
    path : str or path
        Ends in .png, .svg, .pdf, .html (a page that needs no network), .json (Vega-Lite 5) or .csv (the chart's
        data). A file that is there is overwritten.

    Warns
    -----
    BayesloomWarning
        If text in a CSV was given an apostrophe, so that a spreadsheet does not run it as a formula.
    """
    if isinstance(chart, pd.DataFrame) and (pairs := pairs_in(chart)) is not None:
        chart = heatmap(pairs)
    if not isinstance(chart, alt.TopLevelMixin):
        raise Error(
            f"Give a chart or a pairwise result, not this {type(chart).__name__}. bayesloom.charts draws tables."
        )
    saved = chart_file(chart, Path(path).suffix.removeprefix(".").lower())
    write_file(path, saved.content)
    if saved.remark:
        warn(saved.remark)


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    try:
        Path(path).expanduser().write_bytes(content)
    except OSError as error:
        raise Error(f"Cannot write {os.fspath(path)}: {error.strerror}.") from None


def chart_file(chart: alt.TopLevelMixin, extension: str) -> ExportedFile:
    """A chart in one of `CHART_FORMATS`."""
    if extension not in CHART_FORMATS:
        raise Error(f"A chart cannot be saved as {extension!r}.{suggest(extension, CHART_FORMATS)}")
    return _chart_data_file(chart) if extension == "csv" else ExportedFile(_CHART_WRITERS[extension](chart))


def table_file(frame: pd.DataFrame, extension: str, marked: Bools | None = None) -> ExportedFile:
    """A table in one of `TABLE_FORMATS`. In a workbook, the `marked` cells are tinted."""
    if extension == "csv":
        return ExportedFile(*to_csv(frame))
    return ExportedFile(to_xlsx(frame, marked) if extension == "xlsx" else to_parquet(frame))


@cache
def vega_script() -> str:
    """JavaScript that defines `bayesloomEmbed`, which is vega-embed with Vega and Vega-Lite inside."""
    # Bundling holds the GIL for over a second, which would freeze the kernel and every fit in it.
    bundle = f"vl_convert.javascript_bundle('globalThis.bayesloomEmbed = vegaEmbed;', vl_version='{VEGA_LITE}')"
    program = f"import sys, vl_convert; sys.stdout.buffer.write({bundle}.encode())"
    return subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, check=True).stdout.decode()


def chart_html(chart: alt.TopLevelMixin) -> str:
    """A fragment that draws the chart, for `html_page`."""
    # Escaping < keeps a name like </script> from ending the element.
    spec = json.dumps(vega_lite(chart)).replace("<", "\\u003c")
    return f'<div class="chart"><script type="application/json">{spec}</script></div>'


def html_page(title: str, body: str, style: str = "") -> str:
    """A self-contained document around some HTML."""
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{html.escape(title)}</title><style>{style}</style></head>
<body>{body}
<script type="module">{vega_script()}</script>
<script type="module">
for (const chart of document.querySelectorAll(".chart"))
  bayesloomEmbed(chart, JSON.parse(chart.textContent), {{ actions: false }});
</script></body></html>"""


def _chart_data_file(chart: alt.TopLevelMixin) -> ExportedFile:
    frame = getattr(chart, "frame", chart.data)
    if not isinstance(frame, pd.DataFrame):
        raise Error("This chart has no one table of data. Save each of its parts as CSV.")
    return ExportedFile(*to_csv(frame))


_CHART_WRITERS: dict[str, Callable[[alt.TopLevelMixin], bytes]] = {
    "png": lambda chart: vl_convert.vegalite_to_png(vega_lite(chart), vl_version=VEGA_LITE, scale=2),
    "svg": lambda chart: vl_convert.vegalite_to_svg(vega_lite(chart), vl_version=VEGA_LITE).encode(),
    "pdf": lambda chart: vl_convert.vegalite_to_pdf(vega_lite(chart), vl_version=VEGA_LITE),
    "html": lambda chart: html_page("Chart", chart_html(chart)).encode(),
    "json": lambda chart: json.dumps(vega_lite(chart)).encode(),
}
CHART_FORMATS = [*_CHART_WRITERS, "csv"]
