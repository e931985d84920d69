"""A whole analysis as one HTML page."""

import html
from collections.abc import Sequence

import pandas as pd

from bayesloom.widgets.export import chart_html, page
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.views import ChartView, TableView, static


def report_html(title: str, summary: str, panels: Sequence[Panel]) -> str:
    """Each panel's charts, tables and BQL, as they stand."""
    sections = "".join(_section(panel) for panel in panels if not panel.is_empty)
    body = f"<main><h1>{html.escape(title)}</h1><p>{html.escape(summary)}</p>{sections}</main>"
    return page(title, body, static("report.css"))


def _section(panel: Panel) -> str:
    figures = "".join(_chart(view) if isinstance(view, ChartView) else _table(view) for view in panel.views)
    if not figures or not panel.bql:
        return ""
    bql = f"<details><summary>The BQL behind this</summary><pre>{html.escape(panel.bql)}</pre></details>"
    return f'<h2>{panel.title}</h2><p>{html.escape(panel.blurb)}</p><div class="figures">{figures}</div>{bql}'


def _chart(view: ChartView) -> str:
    return "" if view.chart is None else chart_html(view.chart)


def _table(view: TableView) -> str:
    if view.frame is None:
        return ""
    columns = [column for column in view.table["columns"] if column["kind"] != "spark"]
    rows = zip(*(column["cells"] for column in columns), strict=True)
    shown = pd.DataFrame(list(rows), columns=[column["title"] for column in columns])
    caption = html.escape(", ".join(filter(None, [view.table["caption"], view.table["remark"]])))
    return f'<div class="table"><h3>{caption}</h3>{shown.to_html(index=False, border=0)}</div>'
