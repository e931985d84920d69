"""Which generator predicts unseen rows best."""

from collections.abc import Sequence

import ipywidgets
import numpy as np
import pandas as pd

from bayesloom.engine.facade import quote
from bayesloom.widgets.charts import interval_chart
from bayesloom.widgets.controls import Choice, Prompt, as_options, box, button, set_visible
from bayesloom.widgets.panels.background import BackgroundQueries
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.text import count, series
from bayesloom.widgets.views import ChartView, TableView

# The families that need no settings.
_FAMILIES = [("Mixture", "mixture"), ("Bayesian network", "bayes_net"), ("CrossCat", "crosscat")]


class ComparePanel(Panel):
    """Scores the population's generators on held-out rows.

    Attributes
    ----------
    family : widget
        What the Add button adds: "mixture", "bayes_net" or "crosscat".
    generator : widget
        The name of the generator that the Remove button drops.
    """

    place = 90
    title = "Compare"
    blurb = "Each generator is refitted on four fifths of the rows, and scored on the rest. Higher is better."
    needs_models = False

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.family = Choice(_FAMILIES)
        self._compare = button("Compare", self.as_click_handler(self.compare), primary=True, icon="play")
        self._background = BackgroundQueries(self, "Comparing")
        self._table = self.add_view(TableView("comparison"))
        self._chart = self.add_view(ChartView("comparison"))
        self._compared: object = None
        self.generator, self._prompt = Choice(), Prompt()
        remove = button("Remove", self.as_click_handler(self._press_remove), icon="minus")
        self._removal = box(self.make_field("Generator", self.generator, False), remove, classes="bl-controls")
        add = button("Add", self.as_click_handler(lambda: self.add(self.family.value)), icon="plus")
        controls = [
            self.make_field("Another kind of model", self.family, False),
            add,
            self._removal,
            self._compare,
            self._background.progress,
        ]
        return [box(*controls, classes="bl-controls"), self._prompt, box(self._table, self._chart, classes="bl-row")]

    def add(self, family: str) -> None:
        """Add a generator with default settings, named after the population and the family, unless it is there.

        Parameters
        ----------
        family : str
            As it is written after USING, such as "mixture".
        """
        population = self.exploration.population.name
        name = quote(f"{population}_{family}")
        self.run_statements(f"CREATE GENERATOR IF NOT EXISTS {name} FOR {quote(population)} USING {family}")

    def remove(self, generator: str) -> None:
        """Drop a generator with its models, without asking.

        Parameters
        ----------
        generator : str
            Its name.
        """
        self.run_statements(f"DROP GENERATOR {quote(generator)}")

    def compare(self) -> None:
        """Start the comparison. Refitting can take minutes, so it goes on in the background; `wait` waits for it."""
        self._compared = self._subject
        self._background.start_afresh(f"COMPARE GENERATORS FOR {self.exploration.quoted_population}")
        self.draw()

    def wait(self) -> None:
        """Block until the comparison has ended, and `frame` holds its scores."""
        self._background.wait()

    def draw(self) -> None:
        generators = self.exploration.generators
        self._compare.disabled = self._background.is_running or not generators
        self.generator.offer(as_options(known.name for known in reversed(generators)))
        set_visible(self._removal, bool(generators) and not self._background.is_running)
        if not self._background.is_running and self._subject != self._compared:
            self._background.forget()
        self._background.report_to_panel()
        if not (results := self._background.results):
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
        """What is being compared. Scores hold only for these rows, columns and generators."""
        return self.exploration.population, self.exploration.generators

    def _press_remove(self) -> None:
        name = self.generator.value
        if n_models := len(self.exploration.database.models(name).initialized):
            asked = f"Remove {name}, and discard its {count(n_models, 'model')}?"
            self._prompt.confirm(asked, "Discard", self.as_click_handler(lambda: self.remove(name)))
        else:
            self.remove(name)


def _verdict(scores: pd.DataFrame) -> str:
    level = scores["generator"][scores["verdict"].isin(["best", "tied"])].tolist()
    if scores["verdict"].count() < 2:
        return "There is nothing to compare it with"
    return f"{level[0]} wins" if len(level) == 1 else f"A tie between {series(level)}"
