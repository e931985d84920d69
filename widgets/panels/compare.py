"""Which generator predicts unseen rows best."""

from collections.abc import Sequence

import ipywidgets
import numpy as np
import pandas as pd

from bayesloom.engine.store.quoting import quote
from bayesloom.widgets.charts import interval_chart
from bayesloom.widgets.controls import Choice, Question, box, button, named, set_visible
from bayesloom.widgets.panels.background import Background
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.text import count, series
from bayesloom.widgets.views import ChartView, TableView

# The families that need no settings.
_FAMILIES = [("Mixture", "mixture"), ("Bayesian network", "bayes_net"), ("CrossCat", "crosscat")]


class ComparePanel(Panel):
    place = 90
    title = "Compare"
    blurb = "Each generator is refitted on four fifths of the rows, and scored on the rest. Higher is better."
    needs_models = False

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.family = Choice(_FAMILIES)
        self._compare = button("Compare", self.action(self.compare), primary=True, icon="play")
        self._work = Background(self, "Comparing")
        self._table = self.view(TableView("comparison"))
        self._chart = self.view(ChartView("comparison"))
        self._compared: object = None
        self.generator, self._question = Choice(), Question()
        remove = button("Remove", self.action(self._press_remove), icon="minus")
        self._removal = box(self.field("Generator", self.generator, False), remove, classes="bl-controls")
        add = button("Add", self.action(lambda: self.add(self.family.value)), icon="plus")
        controls = [
            self.field("Another kind of model", self.family, False),
            add,
            self._removal,
            self._compare,
            *self._work.controls,
        ]
        return [box(*controls, classes="bl-controls"), self._question, box(self._table, self._chart, classes="bl-row")]

    def add(self, family: str) -> None:
        population = self.study.population.name
        name = quote(f"{population}_{family}")
        self.run(f"CREATE GENERATOR IF NOT EXISTS {name} FOR {quote(population)} USING {family}")

    def remove(self, generator: str) -> None:
        """Drop a generator, with its models."""
        self.run(f"DROP GENERATOR {quote(generator)}")

    def compare(self) -> None:
        """Start the comparison. Refitting can take minutes, so it goes on in the background; `wait` waits for it."""
        self._compared = self._subject
        self._work.start(f"COMPARE GENERATORS FOR {quote(self.study.population.name)}")
        self.draw()

    def wait(self) -> None:
        self._work.wait()

    def draw(self) -> None:
        generators = self.study.generators
        self._compare.disabled = self._work.is_running or not generators
        self.generator.offer(named(known.name for known in reversed(generators)))
        set_visible(self._removal, bool(generators) and not self._work.is_running)
        if not self._work.is_running and self._subject != self._compared:
            self._work.forget()
        if not (results := self._work.tell()):
            listing = pd.DataFrame(
                [(known.name, known.family) for known in generators], columns=["generator", "family"]
            )
            self._table.show(listing if generators else None, "To be compared")
            return self._chart.show(None)
        [scores] = results
        self._table.show(scores, _verdict(scores))
        reach, gaps = 2 * scores["behind_error"], 0 - scores["behind"]
        bars = pd.DataFrame({"generator": scores["generator"], "nats a row, against the best": gaps})
        bars = bars.assign(low=gaps - reach, high=gaps + reach).replace([np.inf, -np.inf], np.nan).dropna()
        title = "Row by row differences, with two standard errors"
        return self._chart.show(interval_chart(bars, title) if len(bars) > 1 else None)

    @property
    def _subject(self) -> object:
        """Scores hold only for these rows, columns and generators."""
        return self.study.population, self.study.generators

    def _press_remove(self) -> None:
        catalog, name = self.study.catalog, self.generator.value
        if n_models := len(catalog.models(catalog.generator(name))):
            asked = f"Remove {name}, and discard its {count(n_models, 'model')}?"
            self._question.confirm(asked, "Discard", self.action(lambda: self.remove(name)))
        else:
            self.remove(name)


def _verdict(scores: pd.DataFrame) -> str:
    level = scores["generator"][scores["verdict"].isin(["best", "tied"])].tolist()
    if scores["verdict"].count() < 2:
        return "There is nothing to compare it with"
    return f"{level[0]} wins" if len(level) == 1 else f"A tie between {series(level)}"
