"""A model of a table that is fitted to be shared from, with some rows held out to judge it on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.families import DEFAULT_FAMILY, FAMILIES
from bayesloom.engine.inference import comparison
from bayesloom.engine.inference.densities import simulate
from bayesloom.engine.limits import require_memory
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.rules.ensemble import keeping
from bayesloom.engine.rules.standing import Choices, Findings
from bayesloom.engine.synthesis.columns import ColumnPlan
from bayesloom.engine.synthesis.report import build_report, report_lines
from bayesloom.engine.variables.bounds import holds_years_or_dates
from bayesloom.engine.variables.variable import Variable

RARE_BELOW = 5
CAVEAT = "This is no formal guarantee of privacy."
_FEWEST_ROWS, _MOST_HELD_OUT, _MOST_FITTED = 20, 4_000, 200_000
# Each network needs one, and more would add little to the draws.
_N_MODELS = 4
_MOST_REDRAWS, _BYTES_A_CELL = 10, 48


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
        "effects kept", "rules kept", "nearness" and "copies". Each has its `value`, which is NaN if there is too
        little to judge by; a `margin` of two standard errors; the `ideal` value; and its `meaning` in words.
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
    """Fits a model to what may be shown of a table's `columns`, and draws synthetic tables from it."""

    def __init__(
        self,
        columns: Sequence[ColumnPlan],
        choose_rules: Callable[[Findings], Choices],
        seed: int,
        n_threads: int,
        seconds: float | None = None,
    ) -> None:
        modelled = [(c.variable, c.values, c.pool) for c in columns if c.variable is not None and c.values is not None]
        if not modelled:
            raise Error("Every column is ignored or has only rare labels, so there is nothing to synthesize.")
        self._variables, cells, pools = zip(*modelled, strict=True)
        self._columns, self._seed = [column._replace(values=None) for column in columns], seed
        if (n_rows := len(cells[0])) < _FEWEST_ROWS:
            raise Error(f"The table is too short to hide its rows in. That takes at least {_FEWEST_ROWS}.")
        self._spans = {
            j: (seen.min(), seen.max())
            for j, (variable, values) in enumerate(zip(self._variables, cells, strict=True))
            if len(seen := values[np.isfinite(values)]) and _is_time(variable, seen)
        }
        # A pool mixes labels, so it would seem to break a rule such as that a city fixes its country.
        whole = self._dataset(lambda j: np.where(cells[j] == pools[j], np.nan, cells[j]), n_rows)
        self._rules = (findings := Findings(whole)).standing(choose_rules(findings))

        n_held_out = min(n_rows // 5, _MOST_HELD_OUT)
        chosen = np.random.default_rng(seed).permutation(n_rows)[: n_held_out + _MOST_FITTED]
        self._held_out, self._fitted = np.split(np.array([values[chosen] for values in cells]).T, [n_held_out])
        family, fitted = FAMILIES[DEFAULT_FAMILY], self._dataset(lambda j: self._fitted[:, j], len(self._fitted))
        models = family.load(*comparison.fit(family, fitted, {}, _N_MODELS, seed, n_threads, seconds))
        self._ensemble = keeping(models, self._rules, self._variables)

    def _dataset(self, column: Callable[[int], Floats], n_rows: int) -> Dataset:
        return Dataset(self._variables, column, np.arange(1, n_rows + 1))

    @property
    def changes(self) -> dict[int, str]:
        """A remark on each column that differs from the real one, by its position."""
        return {position: column.remark for position, column in enumerate(self._columns) if column.remark}

    @cached_property
    def report(self) -> pd.DataFrame:
        """The measures of `build_report`, on the rows that were held out of the fit."""
        rng = np.random.default_rng([self._seed, 1])
        drawn = self._draw(max(2 * len(self._held_out), 1000), rng)
        return build_report(self._variables, self._rules, self._fitted, self._held_out, drawn)

    def table(self, n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
        """Draw a synthetic table, whose columns are labelled by position."""
        drawn, nothing = iter(self._draw(n_rows, rng).T), np.full(n_rows, np.nan)
        columns = [column.write(nothing if column.variable is None else next(drawn), rng) for column in self._columns]
        return pd.DataFrame({j: column.reset_index(drop=True) for j, column in enumerate(columns)}, copy=False)

    def _draw(self, n_rows: int, rng: np.random.Generator) -> Floats:
        """Draw encoded rows. Those with a time outside the real table's span, where the model runs on, are redrawn."""
        everything = range(len(self._variables))
        rows, places = np.empty((len(everything), n_rows)).T, np.arange(n_rows)
        for _ in range(_MOST_REDRAWS):
            rows[places] = drawn = simulate(self._ensemble, len(everything), len(places), everything, {}, {}, rng).T
            is_outside_span = np.zeros(len(places), bool)
            for j, (first, last) in self._spans.items():
                is_outside_span |= np.isfinite(drawn[:, j]) & ((drawn[:, j] < first) | (drawn[:, j] > last))
            if not len(places := places[is_outside_span]):
                break
        return rows


def require_room(n_rows: int, n_columns: int) -> None:
    """Raise an error if a table of this size would not fit in memory. Ask before the fit, to refuse quickly."""
    require_memory(n_rows * n_columns * _BYTES_A_CELL, f"Synthesizing {n_rows:,} rows", "Ask for fewer.")


def _is_time(variable: Variable, values: Floats) -> bool:
    return variable.stattype == "datetime" or (
        variable.support is not None and holds_years_or_dates(variable.support, values)
    )
