"""A widget as plain HTML, to stand for it where it cannot run: after reopening, and under nbconvert."""

import base64
import html
import json
from functools import lru_cache

import ipywidgets

from bayesloom.widgets import png_renderer
from bayesloom.widgets.controls import is_visible
from bayesloom.widgets.views import ChartView, TableView

_MOST_ROWS = 30


def image_html(name: str, png: bytes) -> str:
    return f'<img alt="{html.escape(name)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def to_static_html(widget: ipywidgets.Widget) -> str:
    """HTML of the words, tables and charts that a widget shows, without its controls."""
    if not is_visible(widget) or "bl-controls" in widget._dom_classes:
        return ""
    if isinstance(widget, ChartView):
        return widget.spec and image_html(widget.name, _render_png(widget.spec))
    if isinstance(widget, TableView):
        return widget.as_html(_MOST_ROWS)
    if isinstance(widget, ipywidgets.HTML):
        return str(widget.value)
    return "".join(map(to_static_html, getattr(widget, "children", ())))


@lru_cache(maxsize=8)
def _render_png(spec: str) -> bytes:
    return png_renderer.render(json.loads(spec))
