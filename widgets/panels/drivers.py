"""What tells most about one column, and how."""

from collections.abc import Sequence
from typing import Any

import ipywidgets

from bayesloom.engine.errors import Error
from bayesloom.engine.facade import quote
from bayesloom.engine.inference.findings.effects import MEAN
from bayesloom.widgets.charts.findings import drivers_chart, effects_chart, most_moved_outcome
from bayesloom.widgets.controls import Choice, as_options, box, set_visible
from bayesloom.widgets.exploration import Exploration, quote_list
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.views import ChartView

_EFFECTS_SHOWN = 4
_MOST_CLASSES = 5


def likely_outcome(exploration: Exploration) -> str:
    """Guess the column of most interest. Tables tend to keep it last or first, and it often has few classes."""
    variables = list(exploration.variables.values())
    ends = (own for own in (variables[-1], variables[0]) if own.labels is not None and len(own.labels) <= _MOST_CLASSES)
    return next(ends, variables[-1]).name


def drivers_query(exploration: Exploration, column: str) -> str:
    return f"LIST DRIVERS OF {quote(column)} BY {exploration.quoted_population}"


class DriversPanel(Panel):
    """Shows what each other column tells about one, and how that one moves with them.

    Attributes
    ----------
    column : widget
        The column to explain.
    outcome : widget
        If that is a column of labels, the one whose rate is drawn.
    """

    place = 33
    title = "Drivers"
    blurb = "What each other column tells about one: alone, and beyond all the rest. This is not causation."
    hint = "Click a bar to see its effect."

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.column, self.outcome = Choice(), Choice()
        self._drivers = self.add_view(ChartView("drivers"), self._on_pick)
        self._effects = self.add_view(ChartView("effects"))
        self._outcome_field, self._target = self.make_field("Rate of", self.outcome), None
        controls = box(self.make_field("Column", self.column), self._outcome_field, classes="bl-controls")
        return [controls, box(self._drivers, self._effects, classes="bl-row")]

    def draw(self) -> None:
        exploration, is_first = self.exploration, self.column.value is None
        self.column.offer(as_options(exploration.variables))
        if is_first:
            self.column.value = likely_outcome(exploration)
        if len(exploration.variables) < 2:
            raise Error("Drivers are other columns, and only one is modelled.")
        table = self.ask(drivers_query(exploration, self.column.value))
        self._drivers.show(drivers_chart(table, f"What tells about {self.column.value}"))
        self._informative = table["name"][table["alone"] + table["beyond"] > 0].tolist()
        self.show_effects(self._informative[:_EFFECTS_SHOWN])

    def show_effects(self, drivers: Sequence[str]) -> None:
        """Draw how the column moves with each of some others, in the data and by the models.

        Parameters
        ----------
        drivers : list of str
            Their names.
        """
        target = self.column.value
        if not drivers:
            set_visible(self._outcome_field, False)
            self.add_note(f"No other column clearly tells anything about {target}.")
            return self._effects.show(None)
        table = self.ask(
            f"LIST EFFECTS OF ({quote_list(drivers)}) ON {quote(target)} BY {self.exploration.model_source}"
        )
        self.outcome.offer(as_options(table["outcome"].unique()))
        if target != self._target:
            self._target, self.outcome.value = target, most_moved_outcome(table)
        set_visible(self._outcome_field, len(self.outcome.options) > 1)
        outcome = self.outcome.value
        title = f"The mean of {target}" if outcome == MEAN else f"How often {target} is {outcome}"
        return self._effects.show(effects_chart(table, title, outcome=outcome, columns=2))

    def _on_pick(self, datum: dict[str, Any], **_: Any) -> None:
        if "name" in datum:
            self.show_effects(list(dict.fromkeys([datum["name"], *self._informative]))[:_EFFECTS_SHOWN])
