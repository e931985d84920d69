"""A whole analysis as one HTML page."""

import html
from collections.abc import Sequence

from bayesloom.widgets.controls import read_static
from bayesloom.widgets.export import chart_html, html_page
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.panels.overview import OverviewPanel
from bayesloom.widgets.views import ChartView


def report_html(title: str, summary: str, notes: Sequence[str], panels: Sequence[Panel]) -> str:
    """A page with the import's `notes`, and each panel's settings, notes, charts, tables and BQL, as they stand."""
    sections = "".join(_section(panel) for panel in panels if panel.error or not panel.is_empty)
    body = f"<main><h1>{html.escape(title)}</h1><p>{html.escape(summary)}</p>{_notes(notes)}{sections}</main>"
    return html_page(title, body, read_static("report.css"))


def _section(panel: Panel) -> str:
    if panel.error:
        return f"<h2>{panel.title}</h2>{_notes([panel.error])}"
    figures = "".join(_chart(view) if isinstance(view, ChartView) else view.as_html() for view in panel.views)
    if isinstance(panel, OverviewPanel):
        figures = "".join(
            f'<div class="finding"><h3>{heading}</h3>{sentences}{_chart(view)}</div>'
            for heading, sentences, view in panel.sections()
        )
    if not (figures or panel.notes) or not panel.bql:
        return ""
    bql = f"<details><summary>The BQL behind this</summary><pre>{html.escape(panel.bql)}</pre></details>"
    settings = " · ".join(f"{label}: {text}" for label, text in panel.settings.items())
    lead = "".join(f"<p>{html.escape(text)}</p>" for text in (panel.blurb, settings) if text)
    return f'<h2>{panel.title}</h2>{lead}{_notes(panel.notes)}<div class="figures">{figures}</div>{bql}'


def _notes(notes: Sequence[str]) -> str:
    return "".join(f'<p class="note">{html.escape(note)}</p>' for note in dict.fromkeys(notes))


def _chart(view: ChartView) -> str:
    return "" if view.chart is None else chart_html(view.chart)
