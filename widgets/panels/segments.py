"""A few groups of rows, and what sets each apart."""

from collections.abc import Sequence
from typing import Any

import ipywidgets
import traitlets

from bayesloom.widgets.charts.findings import segments_chart
from bayesloom.widgets.controls import Choice, as_options, box, button, set_visible
from bayesloom.widgets.exploration import quote_list
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.text import abridged_list, count
from bayesloom.widgets.views import ChartView, TableView

_COUNTS = range(2, 13)


class SegmentsPanel(Panel):
    """Divides the rows into a few groups, and tells what sets each apart. It needs no models.

    Attributes
    ----------
    n_segments : widget
        From 2 to 12, or None for the clearest few.
    columns : list of str
        The columns to group the rows by; empty for all. Assign a new list to change it.
    """

    place = 36
    title = "Segments"
    blurb = "A few groups of rows that are alike. With one more segment, one of them is split in two."
    hint = "Click one to select its rows."
    needs_models = False

    columns = traitlets.List(traitlets.Unicode(), help="Those to group the rows by; empty for all.")

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.n_segments = Choice([("The clearest few", None), *((str(number), number) for number in _COUNTS)])
        self._adder = Choice()
        self._adder.observe(lambda change: self._add(change.new), "value")
        self.observe(lambda _: self.redraw(), "columns")
        self._reset = button("Use all columns", lambda: setattr(self, "columns", []))
        clusters = button("CrossCat's own clusters", lambda: self.host.show("Clusters"))
        set_visible(clusters, self.host is not self)
        self._chart = self.add_view(ChartView("segments"), self._on_pick)
        self._rows = self.add_view(TableView("selection"))
        controls = [
            self.make_field("How many", self.n_segments),
            self.make_field("By", self._adder, False),
            self._reset,
            clusters,
        ]
        return [box(*controls, classes="bl-controls"), self._chart, self._rows]

    @property
    def _segment_clauses(self) -> str:
        context = f" IN THE CONTEXT OF ({quote_list(self.columns)})" if self.columns else ""
        return context + (f" USING {self.n_segments.value} SEGMENTS" if self.n_segments.value else "")

    def draw(self) -> None:
        free = as_options(name for name in self.exploration.variables if name not in self.columns)
        self._adder.offer([("Add a column…" if self.columns else "All columns", None), *free])
        set_visible(self._reset, bool(self.columns))
        table = self.ask(f"LIST SEGMENTS OF {self.exploration.quoted_population}{self._segment_clauses}")
        by = abridged_list(self.columns, 4) if self.columns else "all columns"
        self._chart.show(segments_chart(table, f"{count(len(table), 'segment')}, by {by}"))
        self._rows.show(None)

    def select_segment(self, segment: int) -> None:
        """Make a segment's rows the selection.

        Parameters
        ----------
        segment : int
            Its number, as in the panel's `frame`.
        """
        condition = f"SEGMENT NUMBER{self._segment_clauses} = {int(segment)}"
        self.select_rows(f"FROM {self.exploration.quoted_population} WHERE {condition}", self._rows)

    def _add(self, name: str | None) -> None:
        if name is not None:
            self.columns = [*self.columns, name]

    def _on_pick(self, datum: dict[str, Any], **_: Any) -> None:
        if "segment" in datum:
            self.select_segment(datum["segment"])
