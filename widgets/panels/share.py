"""A synthetic table to share in place of the real one."""

from collections.abc import Sequence

import ipywidgets
import pandas as pd

from bayesloom.engine.store.quoting import quote
from bayesloom.engine.synthesis.synthesizer import RARE_BELOW
from bayesloom.widgets.charts import shift_chart
from bayesloom.widgets.charts.base import AnyChart
from bayesloom.widgets.controls import box, button, set_visible
from bayesloom.widgets.panels.background import Background
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.views import ChartView, TableView

_MOST_ROWS, _MOST_CHARTED = 10_000_000, 6


class SharePanel(Panel):
    place = 95
    title = "Share"
    blurb = (
        "Made-up rows that are shaped like the table's, with fresh keys and without its rare labels, "
        "and a report on rows that their model never saw. This is no formal guarantee of privacy."
    )
    needs_models = False

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.n_rows = ipywidgets.BoundedIntText(min(self.study.n_rows, _MOST_ROWS), min=1, max=_MOST_ROWS)
        self.rare_below = ipywidgets.BoundedIntText(RARE_BELOW, min=1, max=_MOST_ROWS)
        self._report = self.view(TableView("synthetic_report"))
        self._table = self.view(TableView("synthetic"))
        self._chart = self.view(ChartView("synthetic"))
        self._work, self._made_of = Background(self, "Synthesizing"), self.study.population
        self._make = button("Synthesize", self.action(self.synthesize), primary=True, icon="play")
        self._save = self.save_buttons("Save the synthetic table", self._save_as)
        controls = [self.field("Rows", self.n_rows, False), self.field("A label is rare below", self.rare_below, False)]
        return [
            box(*controls, self._make, self._save, *self._work.controls, classes="bl-controls"),
            self._report,
            self._chart,
            self._table,
        ]

    @property
    def synthetic(self) -> pd.DataFrame | None:
        """The table that was last made."""
        return self._work.results[0] if self._work.results else None

    def synthesize(self) -> None:
        """Start making the table. That fits a model, so it goes on in the background; `wait` waits for it."""
        source = f"FROM {quote(self.study.population.name)}"
        source += f" RARE BELOW {self.rare_below.value}" * (self.rare_below.value != RARE_BELOW)
        self._made_of = self.study.population
        self._work.start(f"SYNTHESIZE {source} LIMIT {self.n_rows.value}", f"SYNTHESIZE REPORT {source}")
        self.draw()

    def wait(self) -> None:
        self._work.wait()

    def draw(self) -> None:
        # A column that has since been ignored must not be saved from an older table.
        if not self._work.is_running and self._made_of != self.study.population:
            self._work.forget()
        self._make.disabled = self._work.is_running
        set_visible(self._save, self.synthetic is not None)
        table, report = self._work.tell() or (None, None)
        self._report.show(report, "On held-out rows")
        self._table.show(table, "Synthetic rows", most=10)
        self._chart.show(None if table is None else self._beside_real(table))

    def _beside_real(self, table: pd.DataFrame) -> AnyChart:
        names = list(self.study.variables)[:_MOST_CHARTED]
        sources = {"real": self.study.sample[names], "synthetic": table[names][: len(self.study.sample)]}
        rows = self.study.for_drawing(pd.concat(sources.values(), ignore_index=True))
        rows.insert(len(names), "", [source for source, part in sources.items() for _ in range(len(part))])
        return shift_chart(rows, "The first modelled columns, real and synthetic")

    def _save_as(self, extension: str) -> None:
        self.draw()
        if self.synthetic is not None:
            self.offer(f"{self.study.population.table}_synthetic", self.synthetic, extension)
