"""A chart and a table as widgets, each with buttons that save it."""

import html
import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import anywidget
import ipywidgets
import pandas as pd
import traitlets
from IPython.core.getipython import get_ipython

from bayesloom.engine.errors import Error
from bayesloom.engine.running.daemons import Daemon
from bayesloom.widgets.charts.axes import is_number
from bayesloom.widgets.charts.base import AnyChart
from bayesloom.widgets.controls import StyledWidget, read_static
from bayesloom.widgets.export import CHART_FORMATS, TABLE_FORMATS, ExportedFile, chart_file, table_file, vega_script
from bayesloom.widgets.render import vega_lite
from bayesloom.widgets.session import has_widgets
from bayesloom.widgets.text import column_texts, percent


class _Vega(anywidget.AnyWidget):
    """Carries Vega to the browser once, for all charts, each of which refers to it."""

    _esm = read_static("vega.js")
    script = traitlets.Unicode().tag(sync=True)
    _shared: "_Vega | None" = None
    _lock = threading.Lock()

    @classmethod
    def shared(cls) -> "_Vega":
        """The one carrier. Its script follows in a moment, from a thread."""
        with cls._lock:
            if cls._shared is None or cls._shared.comm is None:
                cls._shared = cls()
                Daemon("vega", cls._shared._fill).start()
            return cls._shared

    def _fill(self) -> None:
        self.script = vega_script()


def preload_vega() -> None:
    """Start sending Vega to the browser. Bundling it takes over a second, for which the first chart would wait."""
    _Vega.shared()


class _SavableView(StyledWidget):
    """A widget with a button for each format in which it can be saved."""

    formats = traitlets.List(traitlets.Unicode()).tag(sync=True)

    def __init__(self, name: str, **traits: Any) -> None:
        super().__init__(**traits)
        self.name = name
        self._handlers: dict[str, Callable[..., None]] = {"download": self._download}
        self.on_msg(lambda _, message, buffers: self._handle(buffers, **message))

    def on(self, event: str, handler: Callable[..., None]) -> None:
        """Call `handler` with the fields of each such event from the browser."""
        self._handlers[event] = handler

    def offer(self, file_name: str, content: bytes, remark: str = "") -> None:
        """Have the browser download a file, and show a remark beside the buttons that save."""
        self.send({"file": re.sub(r"[^\w.-]+", "_", file_name), "remark": remark}, [content])

    def file(self, extension: str) -> ExportedFile:
        raise NotImplementedError

    def _download(self, extension: str) -> None:
        try:
            self.offer(f"{self.name}.{extension}", *self.file(extension))
        except Error as error:
            self.send({"remark": error.message})

    def _handle(self, buffers: Sequence[Any], event: str, **fields: Any) -> None:
        if event in self._handlers:
            self._handlers[event](*buffers, **fields)


class ChartView(_SavableView):
    """A chart. Its events are "pick", with the datum, x, y and brush under the pointer, and "picture", with a PNG."""

    _esm = read_static("view.js", "chart.js")
    # As text, which ipywidgets does not have to walk through.
    spec = traitlets.Unicode().tag(sync=True)
    # Values for the chart's parameters, which change it without redrawing it.
    params = traitlets.Dict().tag(sync=True)
    vega = traitlets.Instance(_Vega, allow_none=True).tag(sync=True, **ipywidgets.widget_serialization)
    wants_picture = traitlets.Bool(False).tag(sync=True)

    def __init__(self, name: str) -> None:
        super().__init__(name, formats=CHART_FORMATS)
        self.chart: AnyChart | None = None

    def show(self, chart: AnyChart | None) -> None:
        if chart is not None and has_widgets(get_ipython()):
            self.vega = _Vega.shared()
        self.params = {}
        self.chart, self.spec = chart, "" if chart is None else json.dumps(vega_lite(chart), separators=(",", ":"))

    def file(self, extension: str) -> ExportedFile:
        assert self.chart is not None
        return chart_file(self.chart, extension)


class TableView(_SavableView):
    """A table. Its events are "pick", with a row's position, and "edit", with that and the value chosen in it."""

    _esm = read_static("view.js", "table.js")
    table = traitlets.Dict().tag(sync=True)
    picked = traitlets.Int(None, allow_none=True).tag(sync=True)

    def __init__(self, name: str, formats: Sequence[str] = TABLE_FORMATS) -> None:
        super().__init__(name, formats=list(formats))
        self.frame: pd.DataFrame | None = None
        self._whole: Callable[[], pd.DataFrame] | None = None

    def show(
        self,
        frame: pd.DataFrame | None,
        caption: str = "",
        *,
        most: int = 100,
        picked: int | None = None,
        meters: Sequence[str] = (),
        bars: Sequence[str] = (),
        choices: Mapping[str, Sequence[str]] | None = None,
        sparks: tuple[str, Sequence[Sequence[float]]] | None = None,
        whole: Callable[[], pd.DataFrame] | None = None,
    ) -> None:
        """Show a frame's first rows, with the one at `picked` marked.

        `meters` are columns of shares and `bars` of amounts; `choices` are columns to edit; `sparks` is an added
        column. If the frame is only the start of a table, `whole` gives all of it, to be saved.
        """
        self.frame, self._whole = frame, whole
        if frame is None:
            self.table = {}
            return
        columns: list[dict[str, Any]] = []
        for name, column in frame[:most].items():
            described = {
                "title": str(name),
                "kind": "number" if is_number(column) else "text",
                "cells": column_texts(column),
            }
            if name in meters:
                shares = column.fillna(0).tolist()
                described |= {"kind": "meter", "cells": [*map(percent, shares)], "shares": shares}
            elif name in bars:
                shares = (column.clip(0) / max(column.max(), 1)).fillna(1).tolist()
                described |= {"kind": "meter", "cells": [f"{amount:z.1f}" for amount in column], "shares": shares}
            elif choices and name in choices:
                described |= {"kind": "choice", "options": list(choices[str(name)])}
            columns.append(described)
        if sparks:
            columns.insert(1, {"title": sparks[0], "kind": "spark", "cells": list(sparks[1][:most])})
        remark = (
            f"first {len(frame[:most]):,}"
            if whole
            else f"first {most:,} of {len(frame):,}"
            if len(frame) > most
            else ""
        )
        with self.hold_sync():
            self.table = {
                "caption": caption,
                "remark": remark,
                "columns": columns,
                "pickable": "pick" in self._handlers,
            }
            self.picked = picked

    def as_html(self, most: int | None = None) -> str:
        """The caption and rows on show, or the first so many, as plain HTML."""
        if self.frame is None:
            return ""
        columns = [column for column in self.table["columns"] if column["kind"] != "spark"]
        rows = zip(*(column["cells"] for column in columns), strict=True)
        shown = pd.DataFrame(list(rows), columns=[column["title"] for column in columns])
        caption = html.escape(", ".join(filter(None, [self.table["caption"], self.table["remark"]])))
        table = shown.to_html(index=False, border=0, max_rows=most)
        return f'<div class="table tex2jax_ignore mathjax_ignore"><h3>{caption}</h3>{table}</div>'

    def restore(self) -> None:
        """Undo in the browser an edit that was refused."""
        table, self.table = self.table, {}
        self.table = table

    def file(self, extension: str) -> ExportedFile:
        assert self.frame is not None
        return table_file(self._whole() if self._whole else self.frame, extension)
