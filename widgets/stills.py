"""What stands for a widget where it cannot run: after reopening, and under nbconvert."""

import base64
import html
import json
from functools import lru_cache

import ipywidgets

from bayesloom.widgets import painter
from bayesloom.widgets.controls import is_visible
from bayesloom.widgets.views import ChartView, TableView

_MOST_ROWS = 30


def image(name: str, png: bytes) -> str:
    return f'<img alt="{html.escape(name)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def still_of(widget: ipywidgets.Widget) -> str:
    """HTML of the words, tables and charts that a widget shows, without its controls."""
    if not is_visible(widget) or "bl-controls" in widget._dom_classes:
        return ""
    if isinstance(widget, ChartView):
        return widget.spec and image(widget.name, _painted(widget.spec))
    if isinstance(widget, TableView):
        return widget.as_html(_MOST_ROWS)
    if isinstance(widget, ipywidgets.HTML):
        return str(widget.value)
    return "".join(map(still_of, getattr(widget, "children", ())))


@lru_cache(maxsize=8)
def _painted(spec: str) -> bytes:
    return painter.png(json.loads(spec))
