"""Suppose something of some columns, and see the others move."""

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
import traitlets

from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.variables.variable import Variable
from bayesloom.widgets.charts.distributions import shift_chart, total_variation
from bayesloom.widgets.controls import Choice, box, button, close_all, named
from bayesloom.widgets.panels.base import Panel
from bayesloom.widgets.study import listed
from bayesloom.widgets.suppositions import condition, ends_of, parse, spelled
from bayesloom.widgets.text import cell_text, count, paragraph
from bayesloom.widgets.views import ChartView

_DRAWS = 2000
_MOST_SHOWN = 8
_MOST_LABELS = 500
_FEW_ROWS = 10


class WhatIfPanel(Panel):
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
        self._editors: dict[str, _Condition] = {}
        self._chart = self.view(ChartView("what_if"))
        self.observe(lambda _: self.redraw(), "given")
        controls = [self.field("Suppose", self._adder, False), self.field("Show first", self.watched)]
        return [box(*controls, classes="bl-controls"), self._conditions, self._chart]

    def draw(self) -> None:
        study, variables = self.study, self.study.variables
        free = [name for name in variables if name not in self.given]
        self._adder.offer([("Add a column…", None), *named(free)])
        watched = self.watched.offer([("What moves most", None), *named(free)])
        self._show_conditions()
        if absent := [name for name in self.given if name not in variables]:
            raise unknown("modelled column", absent[0], variables)
        if not free:
            raise Error("Every column is supposed, so none is left to move. Remove a condition.")
        simulate = f"SIMULATE * FROM {study.modelled}"
        sources = {"Any row": self.ask(f"{simulate} LIMIT {_DRAWS}")}
        conditions = ", ".join(condition(name, value) for name, value in self.given.items())
        if self.given:
            sources["Supposing this"] = self.ask(f"{simulate} GIVEN {conditions} LIMIT {_DRAWS}")
        simulated, is_supposed = study.for_drawing(pd.concat(sources.values())), np.arange(2 * _DRAWS) >= _DRAWS
        moves = {name: total_variation(simulated[name], is_supposed) if self.given else 0 for name in free}
        names = sorted(free, key=lambda name: (name != watched, -moves[name]))[:_MOST_SHOWN]
        if self.given:
            sources |= self._real_rows(conditions, names)
        shown = study.for_drawing(pd.concat([rows[names] for rows in sources.values()], ignore_index=True))
        source = np.repeat(list(sources), [len(rows) for rows in sources.values()])
        shown.insert(shown.shape[1], "source", source, allow_duplicates=True)
        supposed = " and ".join(f"{name} is {spelled(value)}" for name, value in self.given.items())
        title = f"What moves most if {supposed}" if self.given else "What the models expect"
        self._chart.show(shift_chart(shown, title, columns=4))

    def _real_rows(self, conditions: str, names: Sequence[str]) -> dict[str, pd.DataFrame]:
        """Those that meet the conditions, under their name in the legend. A note says if there are few or none."""
        study = self.study
        matching = f"FROM {quote(study.population.name)} WHERE ROW MATCHES ({conditions})"
        if not (n_rows := self.ask(f"ESTIMATE count(*) {matching}").to_numpy().item()):
            self.note(f"No real row is near this, so the models can only guess.{self._ranges_missed()}")
            return {}
        if n_rows < _FEW_ROWS:
            self.note(f"Only {count(n_rows, 'real row')} {'are' if n_rows > 1 else 'is'} near this.")
        rows = self.ask(f"ESTIMATE {listed(names)} {matching} ORDER BY hash({study.rowid}) LIMIT {_DRAWS}")
        return {f"{count(n_rows, 'real row')} like this": rows}

    def _ranges_missed(self) -> str:
        """The range of each number that no row matches even by itself."""
        study, told = self.study, ""
        for name, supposed in self.given.items():
            if study.variables[name].labels is None:
                column = quote(name)
                ends = study.ask(f"SELECT min({column}), max({column}) FROM {study.table}").iloc[0].tolist()
                query = f"ESTIMATE count(*) FROM {quote(study.population.name)} WHERE ROW MATCHES "
                if not study.ask(f"{query}({condition(name, supposed)})").to_numpy().item():
                    told += f" In the table, {name} runs from {cell_text(ends[0])} to {cell_text(ends[1])}."
        return told

    def suppose(self, name: str | None) -> None:
        """Add a condition on a column: its commonest label, or the top quarter of its values."""
        if name is None:
            return
        variable, steps = self.study.variables[name], self._steps(name)
        is_label = variable.labels is not None
        self.given = self.given | {name: steps[0] if is_label else (steps[len(steps) * 3 // 4], steps[-1])}

    def _steps(self, name: str) -> list[Any]:
        """Labels from the commonest down, or numbers at even steps through the sorted data."""
        study = self.study
        column = study.sample[name].dropna()
        if column.nunique() < 2:
            column = study.ask(f"SELECT {quote(name)} FROM {study.table} WHERE {quote(name)} IS NOT NULL")[name]
        if (labels := study.variables[name].labels) is not None:
            return list(dict.fromkeys([*column.value_counts().index, *labels]))[:_MOST_LABELS]
        ordered = column.sort_values()
        steps = list(ordered.iloc[np.linspace(0, len(ordered) - 1, 41).astype(int)].drop_duplicates())
        rounded = [float(f"{step:.4g}") if isinstance(step, float) else step for step in steps]
        return rounded if len(set(rounded)) == len(steps) else steps

    def _show_conditions(self) -> None:
        variables = self.study.variables
        for name in [name for name in self._editors if name not in self.given]:
            close_all(self._editors.pop(name))
        for name, value in self.given.items():
            if name not in self._editors and name in variables:
                self._editors[name] = _Condition(variables[name], self._steps(name), self._set, self.action)
            if name in self._editors:
                self._editors[name].show(value)
        self._conditions.children = list(self._editors.values())

    def _set(self, name: str, value: Any) -> None:
        self.given = {known: old for known, old in (self.given | {name: value}).items() if old is not None}


class _Condition(ipywidgets.Box):  # type: ignore[misc]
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
                action(lambda: parsed.append(parse(text, variable)))()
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
            ends = ends_of(value, steps[0], steps[-1])
            self._controls[1].value = spelled(value)
            if not any(isinstance(end, str) for end in ends):
                self._controls[0].index = sorted(min(sum(step < end for step in steps), len(steps) - 1) for end in ends)
        elif not isinstance(value, tuple) and value in steps:
            self._controls[0].value = value
        self._is_showing = False
