"""Charts and tables as files."""

import html
import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import altair as alt
import pandas as pd
import vl_convert
from pandas.api import types

from bayesloom.engine.errors import Error, suggest
from bayesloom.engine.store.frames import to_arrow
from bayesloom.widgets.painter import VEGA_LITE
from bayesloom.widgets.render import vega_lite


def save_chart(chart: alt.TopLevelMixin, path: str | os.PathLike[str]) -> None:
    """Write a chart as the path's extension says: .png, .svg, .pdf, .html, .json (Vega-Lite) or .csv (its data)."""
    write_file(path, chart_bytes(chart, Path(path).suffix.removeprefix(".").lower()))


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    try:
        Path(path).write_bytes(content)
    except OSError as error:
        raise Error(f"Cannot write {os.fspath(path)}: {error.strerror}.") from None


def chart_bytes(chart: alt.TopLevelMixin, extension: str) -> bytes:
    if extension not in FORMATS:
        raise Error(f"A chart cannot be saved as {extension!r}.{suggest(extension, FORMATS)}")
    return FORMATS[extension](chart)


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """CSV that a spreadsheet opens as UTF-8, and in which text that looks like a formula stays text."""
    columns = [column if types.is_numeric_dtype(column) else column.map(_defuse) for _, column in frame.items()]
    defused = pd.concat(columns, axis=1).set_axis([_defuse(name) for name in frame.columns], axis=1)
    return defused.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")


def xlsx_bytes(frame: pd.DataFrame) -> bytes:
    """A workbook, in which text stays text."""
    # The writer is imported late, so that loading the extension stays quick.
    from bayesloom.engine.store.files.writing import workbook_bytes

    # A result's names may clash, as a table's cannot.
    numbered = frame.reset_index(drop=True).set_axis(range(frame.shape[1]), axis=1)
    return workbook_bytes(to_arrow(numbered).table.rename_columns([str(name) for name in frame.columns]))


def _defuse(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


@cache
def vega_script() -> str:
    """JavaScript that defines `bayesloomEmbed`, which is vega-embed with Vega and Vega-Lite inside."""
    # Bundling holds the GIL for over a second, which would freeze the kernel and every fit in it.
    bundle = f"vl_convert.javascript_bundle('globalThis.bayesloomEmbed = vegaEmbed;', vl_version='{VEGA_LITE}')"
    program = f"import sys, vl_convert; sys.stdout.buffer.write({bundle}.encode())"
    return subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, check=True).stdout.decode()


def chart_html(chart: alt.TopLevelMixin) -> str:
    """A fragment that draws the chart, for `page`."""
    # Escaping < keeps a name like </script> from ending the element.
    spec = json.dumps(vega_lite(chart)).replace("<", "\\u003c")
    return f'<div class="chart"><script type="application/json">{spec}</script></div>'


def page(title: str, body: str, style: str = "") -> str:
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


def _data(chart: alt.TopLevelMixin) -> bytes:
    frame = getattr(chart, "frame", chart.data)
    if not isinstance(frame, pd.DataFrame):
        raise Error("This chart has no one table of data. Save each of its parts as CSV.")
    return csv_bytes(frame)


FORMATS: dict[str, Callable[[alt.TopLevelMixin], bytes]] = {
    "png": lambda chart: vl_convert.vegalite_to_png(vega_lite(chart), vl_version=VEGA_LITE, scale=2),
    "svg": lambda chart: vl_convert.vegalite_to_svg(vega_lite(chart), vl_version=VEGA_LITE).encode(),
    "pdf": lambda chart: vl_convert.vegalite_to_pdf(vega_lite(chart), vl_version=VEGA_LITE),
    "html": lambda chart: page("Chart", chart_html(chart)).encode(),
    "json": lambda chart: json.dumps(vega_lite(chart)).encode(),
    "csv": _data,
}
