"""What tells most about one column, and how."""

from collections.abc import Sequence
from typing import Any

import ipywidgets

from bayesloom.engine.errors import Error
from bayesloom.engine.inference.findings.effects import MEAN
from bayesloom.engine.store.quoting import quote
from bayesloom.widgets.charts.findings import drivers_chart, effects_chart, most_moved_outcome
from bayesloom.widgets.controls import Choice, box, named, set_visible
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.study import Study, listed
from bayesloom.widgets.views import ChartView

_EFFECTS_SHOWN = 4
_MOST_CLASSES = 5


def likely_outcome(study: Study) -> str:
    """Tables tend to keep their outcome last or first, and it is often a label with few classes."""
    variables = list(study.variables.values())
    ends = (own for own in (variables[-1], variables[0]) if own.labels is not None and len(own.labels) <= _MOST_CLASSES)
    return next(ends, variables[-1]).name


def drivers_query(study: Study, column: str) -> str:
    return f"LIST DRIVERS OF {quote(column)} BY {quote(study.population.name)}"


class DriversPanel(Panel):
    place = 33
    title = "Drivers"
    blurb = "What each other column tells about one: alone, and beyond all the rest. This is not causation."
    hint = "Click a bar to see its effect."

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.column, self.outcome = Choice(), Choice()
        self._drivers = self.view(ChartView("drivers"), self._on_pick)
        self._effects = self.view(ChartView("effects"))
        self._outcome_field, self._target = self.field("Rate of", self.outcome), None
        controls = box(self.field("Column", self.column), self._outcome_field, classes="bl-controls")
        return [controls, box(self._drivers, self._effects, classes="bl-row")]

    def draw(self) -> None:
        study, is_first = self.study, self.column.value is None
        self.column.offer(named(study.variables))
        if is_first:
            self.column.value = likely_outcome(study)
        if len(study.variables) < 2:
            raise Error("Drivers are other columns, and only one is modelled.")
        table = self.ask(drivers_query(study, self.column.value))
        self._drivers.show(drivers_chart(table, f"What tells about {self.column.value}"))
        self._telling = table["name"][table["alone"] + table["beyond"] > 0].tolist()
        self.show_effects(self._telling[:_EFFECTS_SHOWN])

    def show_effects(self, drivers: Sequence[str]) -> None:
        """Draw how the column moves with each of these, in the data and by the models."""
        target = self.column.value
        if not drivers:
            set_visible(self._outcome_field, False)
            self.note(f"No other column clearly tells anything about {target}.")
            return self._effects.show(None)
        table = self.ask(f"LIST EFFECTS OF ({listed(drivers)}) ON {quote(target)} BY {self.study.modelled}")
        self.outcome.offer(named(table["outcome"].unique()))
        if target != self._target:
            self._target, self.outcome.value = target, most_moved_outcome(table)
        set_visible(self._outcome_field, len(self.outcome.options) > 1)
        outcome = self.outcome.value
        title = f"The mean of {target}" if outcome == MEAN else f"How often {target} is {outcome}"
        return self._effects.show(effects_chart(table, title, outcome=outcome, columns=2))

    def _on_pick(self, datum: dict[str, Any], **_: Any) -> None:
        if "name" in datum:
            self.show_effects(list(dict.fromkeys([datum["name"], *self._telling]))[:_EFFECTS_SHOWN])
