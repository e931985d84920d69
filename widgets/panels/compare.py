"""Which generator predicts unseen rows best."""

from collections.abc import Sequence

import ipywidgets
import pandas as pd

from bayesloom.engine.store.quoting import quote
from bayesloom.widgets.charts import interval_chart
from bayesloom.widgets.panels.background import Background
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.views import ChartView, TableView, box, button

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
        self._work = Background(self, "Comparing")
        self._table = self.view(TableView("comparison"))
        self._chart = self.view(ChartView("comparison"))
        self._compared: list[str] = []
        add = button("Add", self.action(lambda: self.add(self.family.value)), icon="plus")
        controls = [
            self.field("Another kind of model", self.family, False),
            add,
            self._compare,
            *self._work.controls,
        ]
        return [box(*controls, classes="bl-controls"), box(self._table, self._chart, classes="bl-row")]

    def add(self, family: str) -> None:
        population = self.study.population.name
        name = quote(f"{population}_{family}")
        self.run(f"CREATE GENERATOR IF NOT EXISTS {name} FOR {quote(population)} USING {family}")

    def compare(self) -> None:
        """Start the comparison. Refitting can take minutes, so it goes on in the background; `wait` waits for it."""
        self._compared = [generator.name for generator in self.study.generators]
        self._work.start(f"COMPARE GENERATORS FOR {quote(self.study.population.name)}")
        self.draw()

    def wait(self) -> None:
        self._work.wait()

    def draw(self) -> None:
        generators = self.study.generators
        self._compare.disabled = self._work.is_running or not generators
        if not self._work.is_running and [generator.name for generator in generators] != self._compared:
            self._work.forget()
        if not (results := self._work.tell()):
            listing = pd.DataFrame(
                [(known.name, known.family) for known in generators], columns=["generator", "family"]
            )
            self._table.show(listing if generators else None, "To be compared")
            return self._chart.show(None)
        [scores] = results
        self._table.show(scores, "Best first")
        reach = 2 * scores["standard_error"]
        bars = scores[["generator", "log_density"]].assign(
            low=scores["log_density"] - reach, high=scores["log_density"] + reach
        )
        return self._chart.show(interval_chart(bars, "Score on unseen rows, with two standard errors"))
