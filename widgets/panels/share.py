"""A synthetic table to share in place of the real one."""

from collections.abc import Sequence

import ipywidgets
import pandas as pd

from bayesloom.engine.synthesis.synthesizer import RARE_BELOW
from bayesloom.widgets.charts import shift_chart
from bayesloom.widgets.charts.base import AnyChart
from bayesloom.widgets.controls import box, button, set_visible
from bayesloom.widgets.panels.background import BackgroundQueries
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.views import ChartView, TableView

_MOST_ROWS, _MOST_CHARTED = 10_000_000, 6


class SharePanel(Panel):
    """Makes a synthetic table to share in place of the real one, with a report on it as the panel's `frame`.

    Attributes
    ----------
    n_rows : widget
        How many rows to make.
    rare_below : widget
        A label that fewer rows, or people, than this have is kept out of the synthetic table.
    synthetic : DataFrame or None
        The table that was last made.
    """

    place = 95
    title = "Share"
    blurb = (
        "Made-up rows that are shaped like the table's, with fresh keys and without its rare labels, "
        "and a report on rows that their model never saw. This is no formal guarantee of privacy."
    )
    needs_models = False

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.n_rows = ipywidgets.BoundedIntText(min(self.exploration.n_rows, _MOST_ROWS), min=1, max=_MOST_ROWS)
        self.rare_below = ipywidgets.BoundedIntText(RARE_BELOW, min=1, max=_MOST_ROWS)
        self._report = self.add_view(TableView("synthetic_report"))
        self._table = self.add_view(TableView("synthetic"))
        self._chart = self.add_view(ChartView("synthetic"))
        self._background, self._made_of = BackgroundQueries(self, "Synthesizing"), self.exploration.population
        self._make = button("Synthesize", self.as_click_handler(self.synthesize), primary=True, icon="play")
        self._save = self.make_save_buttons("Save the synthetic table", self._save_as)
        controls = [
            self.make_field("Rows", self.n_rows, False),
            self.make_field("A label is rare below", self.rare_below, False),
        ]
        return [
            box(*controls, self._make, self._save, self._background.progress, classes="bl-controls"),
            self._report,
            self._chart,
            self._table,
        ]

    @property
    def synthetic(self) -> pd.DataFrame | None:
        """The table that was last made; None until there is one, and once the population has changed."""
        return self._background.results[0] if self._background.results else None

    def synthesize(self) -> None:
        """Start making the table. That fits a model, so it goes on in the background; `wait` waits for it."""
        source = f"FROM {self.exploration.quoted_population}"
        source += f" RARE BELOW {self.rare_below.value}" * (self.rare_below.value != RARE_BELOW)
        self._made_of = self.exploration.population
        self._background.start_afresh(f"SYNTHESIZE {source} LIMIT {self.n_rows.value}", f"SYNTHESIZE REPORT {source}")
        self.draw()

    def wait(self) -> None:
        """Block until the table and its report are made."""
        self._background.wait()

    def draw(self) -> None:
        # A column that has since been ignored must not be saved from an older table.
        if not self._background.is_running and self._made_of != self.exploration.population:
            self._background.forget()
        self._make.disabled = self._background.is_running
        set_visible(self._save, self.synthetic is not None)
        self._background.report_to_panel()
        table, report = self._background.results or (None, None)
        self._report.show(report, "On held-out rows")
        self._table.show(table, "Synthetic rows", most=10)
        self._chart.show(None if table is None else self._beside_real(table))

    def _beside_real(self, table: pd.DataFrame) -> AnyChart:
        names = list(self.exploration.variables)[:_MOST_CHARTED]
        sources = {"real": self.exploration.sample[names], "synthetic": table[names][: len(self.exploration.sample)]}
        rows = self.exploration.with_chart_dtypes(pd.concat(sources.values(), ignore_index=True))
        rows.insert(len(names), "", [source for source, part in sources.items() for _ in range(len(part))])
        return shift_chart(rows, "The first modelled columns, real and synthetic")

    def _save_as(self, extension: str) -> None:
        self.draw()
        if self.synthetic is not None:
            self.offer_download(f"{self.exploration.population.table}_synthetic", self.synthetic, extension)
