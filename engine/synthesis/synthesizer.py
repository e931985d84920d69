"""A model of a table that is fitted to be shared from, with some rows held out to judge it on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.limits import require_memory
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.rules.choices import RuleChoices, RuleSearch
from bayesloom.engine.synthesis.columns import ColumnPlan, TablePlan
from bayesloom.engine.synthesis.models import (
    MOST_FITTED,
    FitSettings,
    RowModel,
    UnitModel,
    blur_values,
    one_row_of_each,
    time_spans,
    unit_levels,
    with_helpers,
)
from bayesloom.engine.synthesis.report import build_report, report_lines
from bayesloom.engine.synthesis.units import Units

RARE_BELOW = 5
CAVEAT = "This is no formal guarantee of privacy."
_FEWEST_ROWS, _MOST_HELD_OUT = 20, 4_000
_BYTES_A_CELL = 48


@dataclass(frozen=True, eq=False)
class Synthetic:
    """A synthetic table, with a report on how like the real one it is. `bayesloom.synthesize` returns one.

    Printing it gives the report and the changes in sentences. The table is no formal guarantee of privacy.

    Attributes
    ----------
    table : DataFrame
        The made-up rows, with the real table's columns. It is a table of the library that the real one is from.
    report : pandas.DataFrame or None
        One row for each `measure`, taken on real rows that the model was not fitted to: "detection",
        "effects kept", "rules kept", "nearness" and "copies"; and "unit copies", where people or the like have several
        rows and some fixed columns. Each has its `value`, which is NaN if there is too little to judge by; a `margin`
        of two standard errors; the `ideal` value; and its `meaning` in words.
        None if `synthesize` was called with ``report=False``.
    changes : pandas.Series
        By column, how those that are not drawn in full differ from the real ones, as in "fresh keys".
    """

    table: pd.DataFrame
    report: pd.DataFrame | None
    changes: "pd.Series[str]"

    def __repr__(self) -> str:
        size = f"A synthetic table of {len(self.table):,} rows and {self.table.shape[1]:,} columns, in `.table`."
        findings = [] if self.report is None else report_lines(self.report)
        changes = [f"  {name}: {remark}" for name, remark in self.changes.items()]
        return "\n".join(
            [size, *findings, *["Changed so as not to identify anyone:"] * bool(changes), *changes, CAVEAT]
        )


class Synthesizer:
    """Fits a model to what a plan may show of a table, and draws synthetic tables from it.

    Where units have several rows, what is fixed in each is drawn first, once for each made-up unit.
    """

    def __init__(
        self,
        plan: TablePlan,
        choose_rules: Callable[[RuleSearch], RuleChoices],
        seed: int,
        n_threads: int,
        seconds: float | None = None,
    ) -> None:
        modelled = {j: column for j, column in enumerate(plan.columns) if column.variable is not None}
        self._columns = [column._replace(values=None, is_personal=None) for column in plan.columns]
        self._variables = [column.variable for column in modelled.values() if column.variable is not None]
        cells = [column.values for column in modelled.values() if column.values is not None]
        if not cells:
            raise Error("Every column is ignored or has only rare labels, so there is nothing to synthesize.")
        if (n_rows := len(cells[0])) < _FEWEST_ROWS:
            raise Error(f"The table is too short to hide its rows in. That takes at least {_FEWEST_ROWS}.")
        self._seed, rng = seed, np.random.default_rng(seed)
        table = Dataset(self._variables, cells.__getitem__, np.arange(1, n_rows + 1), plan.sampling.weights)
        self._units, self._fixed, levels = _choose_drawn_units(plan, list(modelled), table, rng)
        table = replace(table, groups=self._units.of_row if self._units else plan.sampling.groups)

        # A pool mixes labels, so it would seem to break a rule such as that a city fixes its country.
        pools = [column.pool for column in modelled.values()]
        findings = RuleSearch(replace(table, column=lambda j: np.where(cells[j] == pools[j], np.nan, cells[j])))
        self._rules = findings.rules_in_force(choose_rules(findings))

        held_out, fitted = _split_rows(n_rows, self._units, rng)
        self._fitted = _rows_to_compare(table.take(fitted[:MOST_FITTED]), bool(self._units), rng)[0]
        rows, n_representative = _rows_to_compare(table.take(held_out), bool(self._units), rng)
        self._held_out = rows[:n_representative]

        blurred = [
            blur_values(variable, values, column.is_personal, plan.rare_below, rng)
            for variable, values, column in zip(self._variables, cells, modelled.values(), strict=True)
        ]
        training = with_helpers(replace(table, column=blurred.__getitem__), "numerical", levels)
        # Two models share a time limit.
        settings = FitSettings(seed, n_threads, seconds / 2 if seconds and self._units else seconds)
        spans, self._unit_model = time_spans(table), None
        self._row_model = RowModel(training.take(fitted[:MOST_FITTED]), self._rules, spans, settings)
        if self._units:
            per_unit = [*self._fixed, *range(len(cells), len(training.variables))]
            self._unit_model = UnitModel(training.take(fitted), per_unit, self._rules, spans, settings, rng)

    @property
    def changes(self) -> dict[int, str]:
        """A remark on each column that differs from the real one, by its position."""
        return {position: column.remark for position, column in enumerate(self._columns) if column.remark}

    @cached_property
    def report(self) -> pd.DataFrame:
        """The measures of `build_report`, on the rows that were held out of the fit."""
        rng, n_rows = np.random.default_rng([self._seed, 1]), max(2 * len(self._held_out), 1000)
        # Like the real rows that they are compared with, these are each of a different unit.
        given = self._unit_model.draw_units(n_rows, rng)[0] if self._unit_model else {}
        drawn = self._row_model.draw(n_rows, given, rng)[:, : len(self._variables)]
        return build_report(self._variables, self._rules, self._fitted, self._held_out, drawn, self._fixed)

    def table(self, n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
        """Draw a synthetic table, whose columns are labelled by position."""
        given, unit_of_row = self._unit_model.draw_rows(n_rows, rng) if self._unit_model else ({}, None)
        drawn, nothing = iter(self._row_model.draw(n_rows, given, rng).T), np.full(n_rows, np.nan)
        # Keys of one kind of unit, such as a number and a name, go together.
        numbering = {self._units: unit_of_row}

        def write(column: ColumnPlan) -> "pd.Series[Any]":
            values = nothing if column.variable is None else next(drawn)
            if (units := column.key_of) is not None:
                if units not in numbering:
                    numbering[units] = _deal_out_units(units, n_rows, rng)
                values = np.where(values == 1, -1, np.asarray(numbering[units]))
            return column.write(values, rng).reset_index(drop=True)

        return pd.DataFrame(dict(enumerate(map(write, self._columns))), copy=False)


def _choose_drawn_units(
    plan: TablePlan, positions: list[int], table: Dataset, rng: np.random.Generator
) -> tuple[Units | None, list[int], list[Floats]]:
    """The units to draw before their rows, if they have anything to draw: their fixed variables, and their levels.

    `positions` are those of the variables' columns in the plan.
    """
    units = plan.all_units[0] if plan.all_units else None
    if units is None or not units.are_drawn_whole:
        return None, [], []
    fixed = [place for place, position in enumerate(positions) if position in units.fixed]
    levels = unit_levels(table, units.of_row, fixed, rng)
    return units if fixed or levels else None, fixed, levels


def _split_rows(n_rows: int, units: Units | None, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The rows to hold out and those to fit, each in a random order. Units are held out whole."""
    order, n_held_out = rng.permutation(n_rows), min(n_rows // 5, _MOST_HELD_OUT)
    if units is None:
        return order[:n_held_out], order[n_held_out:]
    ranks, n_units_held_out = rng.permutation(units.n_units)[units.of_row], min(units.n_units // 5, _MOST_HELD_OUT)
    is_held_out = ranks[order] < n_units_held_out
    return order[is_held_out], order[~is_held_out]


def _rows_to_compare(dataset: Dataset, is_by_unit: bool, rng: np.random.Generator) -> tuple[Floats, int]:
    """Real rows for the report, one of each unit if `is_by_unit`; and how many of the first represent the population.

    With weights those are a rejection sample, and the other rows follow in the order of how nearly they were kept.
    """
    dataset = one_row_of_each(dataset, rng)[0] if is_by_unit else dataset
    rows = np.array([dataset.column(j) for j in range(len(dataset.variables))]).T
    if dataset.weights is None:
        return rows, len(rows)
    with np.errstate(divide="ignore", invalid="ignore"):
        luck = rng.random(len(rows)) * dataset.weights.max(initial=0) / dataset.weights
    return rows[np.argsort(luck)], int(np.sum(luck < 1))


def _deal_out_units(units: Units, n_rows: int, rng: np.random.Generator) -> Ints:
    """A unit for each of `n_rows` made-up rows, at random and in the real proportions. Real loners stay alone."""
    dealt = np.resize(rng.permutation(units.of_row), n_rows)
    is_loner = np.bincount(units.of_row)[dealt] == 1
    return pd.factorize(np.where(is_loner, -1 - np.arange(n_rows), dealt))[0]


def require_room(n_rows: int, n_columns: int) -> None:
    """Raise an error if a table of this size would not fit in memory. Ask before the fit, to refuse quickly."""
    require_memory(n_rows * n_columns * _BYTES_A_CELL, f"Synthesizing {n_rows:,} rows", "Ask for fewer.")
