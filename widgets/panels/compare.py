"""Which generator predicts unseen rows best."""

import threading
from collections.abc import Sequence

import ipywidgets
import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.store.quoting import quote
from bayesloom.widgets.charts import interval_chart
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.session import Listener, listening
from bayesloom.widgets.text import paragraph
from bayesloom.widgets.views import ChartView, TableView, box, button, set_visible

# The families that need no settings.
_FAMILIES = [("Mixture", "mixture"), ("Bayesian network", "bayes_net"), ("CrossCat", "crosscat")]


class ComparePanel(Panel):
    place = 90
    title = "Compare"
    blurb = "Each generator is refitted on four fifths of the rows, and scored on the rest. Higher is better."
    needs_models = False

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.family = ipywidgets.Dropdown(options=_FAMILIES)
        self._compare = button("Compare", self.action(self.compare), primary=True, icon="play")
        self._stop = button("Stop", self.study.connection.interrupt, icon="stop")
        self._status = ipywidgets.HTML()
        self._table = self.view(TableView("comparison"))
        self._chart = self.view(ChartView("comparison"))
        self._worker: threading.Thread | None = None
        self._outcome: pd.DataFrame | Error | None = None
        self._compared: list[str] = []
        add = button("Add", self.action(lambda: self.add(self.family.value)), icon="plus")
        controls = [
            self.field("Another kind of model", self.family, False),
            add,
            self._compare,
            self._stop,
            self._status,
        ]
        return [box(*controls, classes="bl-controls"), box(self._table, self._chart, classes="bl-row")]

    def add(self, family: str) -> None:
        population = self.study.population.name
        name = quote(f"{population}_{family}")
        self.run(f"CREATE GENERATOR IF NOT EXISTS {name} FOR {quote(population)} USING {family}")

    def compare(self) -> None:
        """Start the comparison. Refitting can take minutes, so it goes on in the background; `wait` waits for it."""
        self._compared, self._outcome = [generator.name for generator in self.study.generators], None
        self._worker = threading.Thread(target=self._work, name="bayesloom-compare", daemon=True)
        self._worker.start()
        self.draw()

    def wait(self) -> None:
        if (worker := self._worker) is not None:
            worker.join()

    def draw(self) -> None:
        generators = self.study.generators
        self._compare.disabled = self._worker is not None or not generators
        set_visible(self._stop, self._worker is not None)
        if self._worker is None and [generator.name for generator in generators] != self._compared:
            self._outcome = None
        if self._worker or self._outcome is not None:
            self.record(self._statement())
        if isinstance(self._outcome, Error):
            raise self._outcome
        if (scores := self._outcome) is None:
            listing = pd.DataFrame(
                [(known.name, known.family) for known in generators], columns=["generator", "family"]
            )
            self._table.show(listing if generators else None, "To be compared")
            return self._chart.show(None)
        self._table.show(scores, "Best first")
        reach = 2 * scores["standard_error"]
        bars = scores[["generator", "log_density"]].assign(
            low=scores["log_density"] - reach, high=scores["log_density"] + reach
        )
        return self._chart.show(interval_chart(bars, "Score on unseen rows, with two standard errors"))

    def _statement(self) -> str:
        return f"COMPARE GENERATORS FOR {quote(self.study.population.name)}"

    def _work(self) -> None:
        def show(fraction: float) -> None:
            self._status.value = paragraph(f"Comparing: {fraction:.0%}" if fraction < 1 else "", "blurb")

        show(0)
        try:
            with listening(self.study.connection, Listener(on_progress=show)):
                self._outcome = self.study.connection.execute(self._statement())
        except Error as error:
            self._outcome = error
        finally:
            with self.study.lock:
                show(1)
                self._worker = None
                self.redraw()
