"""Suppose something of some columns, and see the others move."""

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
import traitlets

from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.facade import quote
from bayesloom.engine.variables.variable import Variable
from bayesloom.widgets.charts.distributions import shift_chart, total_variation
from bayesloom.widgets.conditions import condition_bql, condition_text, parse_condition, range_of
from bayesloom.widgets.controls import Choice, as_options, box, button, close_all
from bayesloom.widgets.exploration import quote_list
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.text import cell_text, count, paragraph
from bayesloom.widgets.views import ChartView

_DRAWS = 2000
_MOST_SHOWN = 8
_MOST_LABELS = 500
_FEW_ROWS = 10


class WhatIfPanel(Panel):
    """Shows how the other columns move when values or ranges are supposed for some.

    Attributes
    ----------
    given : dict
        Maps a column to a value, or to a (low, high) range. Assign a new dict to change it.
    watched : widget
        The column to draw first, or None for the one that moves most.
    """

    place = 50
    title = "What if"
    blurb = (
        "Suppose values or ranges for some columns, and see what else such a row tends to have. This is not causation."
    )

    given = traitlets.Dict(help="Maps a column to a value, or to a (low, high) range.")

    def build(self) -> Sequence[ipywidgets.Widget]:
        self.watched = Choice()
        self._adder = Choice()
        self._adder.observe(lambda change: self.suppose(change.new), "value")
        self._conditions = box(classes="bl-stack")
        self._editors: dict[str, _ConditionEditor] = {}
        self._chart = self.add_view(ChartView("what_if"))
        self.observe(lambda _: self.redraw(), "given")
        controls = [self.make_field("Suppose", self._adder, False), self.make_field("Show first", self.watched)]
        return [box(*controls, classes="bl-controls"), self._conditions, self._chart]

    def draw(self) -> None:
        exploration, variables = self.exploration, self.exploration.variables
        free = [name for name in variables if name not in self.given]
        self._adder.offer([("Add a column…", None), *as_options(free)])
        watched = self.watched.offer([("What moves most", None), *as_options(free)])
        self._show_conditions()
        if absent := [name for name in self.given if name not in variables]:
            raise unknown("modelled column", absent[0], variables)
        if not free:
            raise Error("Every column is supposed, so none is left to move. Remove a condition.")
        simulate = f"SIMULATE * FROM {exploration.model_source}"
        sources = {"Any row": self.ask(f"{simulate} LIMIT {_DRAWS}")}
        conditions = ", ".join(condition_bql(name, value) for name, value in self.given.items())
        if self.given:
            sources["Supposing this"] = self.ask(f"{simulate} GIVEN {conditions} LIMIT {_DRAWS}")
        simulated, is_supposed = (
            exploration.with_chart_dtypes(pd.concat(sources.values())),
            np.arange(2 * _DRAWS) >= _DRAWS,
        )
        moves = {name: total_variation(simulated[name], is_supposed) if self.given else 0 for name in free}
        names = sorted(free, key=lambda name: (name != watched, -moves[name]))[:_MOST_SHOWN]
        if self.given:
            sources |= self._real_rows(conditions, names)
        shown = exploration.with_chart_dtypes(pd.concat([rows[names] for rows in sources.values()], ignore_index=True))
        source = np.repeat(list(sources), [len(rows) for rows in sources.values()])
        shown.insert(shown.shape[1], "source", source, allow_duplicates=True)
        supposed = " and ".join(f"{name} is {condition_text(value)}" for name, value in self.given.items())
        title = f"What moves most if {supposed}" if self.given else "What the models expect"
        self._chart.show(shift_chart(shown, title, columns=4))

    def _real_rows(self, conditions: str, names: Sequence[str]) -> dict[str, pd.DataFrame]:
        """The rows that meet the conditions, under their name in the legend. A note says if there are few or none."""
        exploration = self.exploration
        matching = f"FROM {exploration.quoted_population} WHERE ROW MATCHES ({conditions})"
        if not (n_rows := self.ask(f"ESTIMATE count(*) {matching}").to_numpy().item()):
            self.add_note(f"No real row is near this, so the models can only guess.{self._describe_missed_ranges()}")
            return {}
        if n_rows < _FEW_ROWS:
            self.add_note(f"Only {count(n_rows, 'real row')} {'are' if n_rows > 1 else 'is'} near this.")
        rows = self.ask(f"ESTIMATE {quote_list(names)} {matching} ORDER BY hash({exploration.rowid}) LIMIT {_DRAWS}")
        return {f"{count(n_rows, 'real row')} like this": rows}

    def _describe_missed_ranges(self) -> str:
        """The range of each number that no row matches even by itself."""
        exploration, ranges = self.exploration, ""
        for name, supposed in self.given.items():
            if exploration.variables[name].labels is None:
                column = quote(name)
                ends = (
                    exploration.cached_query(f"SELECT min({column}), max({column}) FROM {exploration.table}")
                    .iloc[0]
                    .tolist()
                )
                query = f"ESTIMATE count(*) FROM {exploration.quoted_population} WHERE ROW MATCHES "
                if not exploration.cached_query(f"{query}({condition_bql(name, supposed)})").to_numpy().item():
                    ranges += f" In the table, {name} runs from {cell_text(ends[0])} to {cell_text(ends[1])}."
        return ranges

    def suppose(self, name: str | None) -> None:
        """Add a condition on a column to `given`: its commonest label, or the top quarter of its values.

        Parameters
        ----------
        name : str or None
            A modelled column. None adds nothing.
        """
        if name is None:
            return
        variable, steps = self.exploration.variables[name], self._offered_values(name)
        is_label = variable.labels is not None
        self.given = self.given | {name: steps[0] if is_label else (steps[len(steps) * 3 // 4], steps[-1])}

    def _offered_values(self, name: str) -> list[Any]:
        """Labels from the commonest down, or numbers at even steps through the sorted data."""
        exploration = self.exploration
        column = exploration.sample[name].dropna()
        if column.nunique() < 2:
            column = exploration.cached_query(
                f"SELECT {quote(name)} FROM {exploration.table} WHERE {quote(name)} IS NOT NULL"
            )[name]
        if (labels := exploration.variables[name].labels) is not None:
            return list(dict.fromkeys([*column.value_counts().index, *labels]))[:_MOST_LABELS]
        ordered = column.sort_values()
        steps = list(ordered.iloc[np.linspace(0, len(ordered) - 1, 41).astype(int)].drop_duplicates())
        rounded = [float(f"{step:.4g}") if isinstance(step, float) else step for step in steps]
        return rounded if len(set(rounded)) == len(steps) else steps

    def _show_conditions(self) -> None:
        variables = self.exploration.variables
        for name in [name for name in self._editors if name not in self.given]:
            close_all(self._editors.pop(name))
        for name, value in self.given.items():
            if name not in self._editors and name in variables:
                self._editors[name] = _ConditionEditor(
                    variables[name], self._offered_values(name), self._set_condition, self.as_click_handler
                )
            if name in self._editors:
                self._editors[name].show(value)
        self._conditions.children = list(self._editors.values())

    def _set_condition(self, name: str, value: Any) -> None:
        self.given = {known: old for known, old in (self.given | {name: value}).items() if old is not None}


class _ConditionEditor(ipywidgets.Box):  # type: ignore[misc]
    """One supposition: a label to choose, or a number or range to slide or type."""

    def __init__(
        self, variable: Variable, steps: list[Any], on_change: Callable[[str, Any], None], action: Any
    ) -> None:
        self._variable, self._is_showing = variable, False
        options = [(cell_text(step), step) for step in steps]

        def report(value: Any) -> None:
            if not self._is_showing:
                on_change(variable.name, value)

        def read(text: str) -> None:
            parsed: list[Any] = []
            if not self._is_showing:
                action(lambda: parsed.append(parse_condition(text, variable)))()
            for value in parsed:
                report(value)

        self._controls: list[Any]
        if variable.labels is not None:
            self._controls = [Choice(options)]
        else:
            slider = ipywidgets.SelectionRangeSlider(options=options, readout=False, continuous_update=False)
            self._controls = [slider, ipywidgets.Text(continuous_update=False, placeholder="5, 3 to 8, or > 50")]
            self._controls[1].observe(lambda change: read(change.new), "value")
        self._controls[0].observe(lambda change: report(change.new), "value")
        label = ipywidgets.HTML(paragraph(variable.name, "name"))
        remove = button("Remove", lambda: report(None))
        super().__init__([box(label, *self._controls, remove, classes="bl-condition")])

    def show(self, value: Any) -> None:
        self._is_showing, steps = True, [step for _, step in self._controls[0].options]
        if self._variable.labels is None:
            ends = range_of(value, steps[0], steps[-1])
            self._controls[1].value = condition_text(value)
            if not any(isinstance(end, str) for end in ends):
                self._controls[0].index = sorted(min(sum(step < end for step in steps), len(steps) - 1) for end in ends)
        elif not isinstance(value, tuple) and value in steps:
            self._controls[0].value = value
        self._is_showing = False
