"""The models that synthetic rows are drawn from: one of rows, and one of the units that have several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.families import DEFAULT_FAMILY, FAMILIES, require_following
from bayesloom.engine.inference import comparison
from bayesloom.engine.inference.densities import simulate
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.rules.ensemble import with_rules
from bayesloom.engine.rules.kinds import Inapplicable, Rule
from bayesloom.engine.variables.bounds import holds_years_or_dates
from bayesloom.engine.variables.design import intraclass_correlation
from bayesloom.engine.variables.stattypes import describe
from bayesloom.engine.variables.variable import BLANK, Variable

MOST_FITTED = 200_000
# Each network needs one, and more would add little to the draws.
_N_MODELS = 4
_MOST_REDRAWS = 10
# A number has a level in each unit if its intraclass correlation is this high, and so many standard errors above 0.
_LEAST_LIKENESS, _LIKENESS_ERRORS, _MOST_LEVELS = 0.1, 4, 8
# On a scale from 0 to 1. It keeps a unit's rows from sharing an exact level, by which a model could know the unit.
_LEVEL_NOISE = 0.02

# By a variable's position, its first and last moments.
Spans = Mapping[int, tuple[float, float]]


class FitSettings(NamedTuple):
    seed: int
    n_threads: int
    seconds: float | None


class RowModel:
    """A model of encoded rows, whose draws keep some rules and stay within the spans of its times."""

    def __init__(self, dataset: Dataset, rules: Sequence[Rule], spans: Spans, settings: FitSettings) -> None:
        self._variables, self._spans = dataset.variables, spans
        family, dataset = FAMILIES[DEFAULT_FAMILY], _without_ruled_blanks(dataset, rules)
        require_following(family, {}, replace(dataset, groups=None))
        models = family.load(*comparison.fit(family, dataset, {}, _N_MODELS, *settings))
        self._ensemble = with_rules(models, rules, dataset.variables)
        self._blanks = [BLANK if variable.informative_blanks else np.nan for variable in dataset.variables]

    def draw(self, n_rows: int, given: Mapping[int, Floats], rng: np.random.Generator) -> Floats:
        """Draw rows, shaped (n_rows, n_variables), around the `given` cells of each.

        Those with a time outside the real table's span, where the model runs on, are redrawn.
        """
        everything = range(len(self._variables))
        rows, places = np.empty((len(everything), n_rows)).T, np.arange(n_rows)
        given = {j: np.where(values == BLANK, self._blanks[j], values) for j, values in given.items()}
        for _ in range(_MOST_REDRAWS if n_rows else 0):
            own = {j: values[places] for j, values in given.items()}
            rows[places] = drawn = simulate(self._ensemble, len(everything), len(places), everything, own, {}, rng).T
            is_outside_span = np.zeros(len(places), bool)
            for j, (first, last) in self._spans.items():
                is_outside_span |= np.isfinite(drawn[:, j]) & ((drawn[:, j] < first) | (drawn[:, j] > last))
            if not len(places := places[is_outside_span]):
                break
        for j, values in given.items():
            rows[:, j] = values
        for column, variable in zip(rows.T, self._variables, strict=True):
            column[np.isnan(column) & variable.informative_blanks] = BLANK
        return rows


def _without_ruled_blanks(dataset: Dataset, rules: Sequence[Rule]) -> Dataset:
    """The dataset in which a blank that a rule accounts for is a gap, and only the other blanks are values.

    A rule blanks its cells anyway. A model that learnt those blanks too would let some stray to where the rule does
    not hold, and give a married person no spouse.
    """
    variables, columns = list(dataset.variables), dict[int, Floats]()
    for rule in (rule for rule in rules if isinstance(rule, Inapplicable)):
        values = columns.get(position := rule.members[0], dataset.column(position))
        columns[position] = np.where(rule.holds_at(dataset.column(rule.cause)) & (values == BLANK), np.nan, values)
        variables[position] = replace(variables[position], informative_blanks=bool((columns[position] == BLANK).any()))
    return replace(dataset, variables=variables, column=lambda j: columns[j] if j in columns else dataset.column(j))


class UnitModel:
    """A model of units' `fixed` variables and of their numbers of rows. It sees each unit once, as one row."""

    def __init__(
        self,
        dataset: Dataset,
        fixed: Sequence[int],
        rules: Sequence[Rule],
        spans: Spans,
        settings: FitSettings,
        rng: np.random.Generator,
    ) -> None:
        units, sizes = one_row_of_each(dataset, rng)
        self._fixed, self._size_range, self._mean_size = fixed, (sizes.min(), sizes.max()), sizes.mean()
        variables, columns = [dataset.variables[j] for j in fixed], [units.column(j) for j in fixed]
        units = replace(units, variables=variables, column=columns.__getitem__)
        # Sicker patients are seen more often, so the size is modelled with the rest.
        units = with_helpers(units, "counts", [sizes.astype(np.float64)] if np.ptp(sizes) else [])
        places = {j: place for place, j in enumerate(fixed)}
        own_rules = [
            replace(rule, members=tuple(places[j] for j in rule.members))
            for rule in rules
            if places.keys() >= set(rule.members)
        ]
        own_spans = {places[j]: span for j, span in spans.items() if j in places}
        self._model = RowModel(units.take(np.arange(min(len(sizes), MOST_FITTED))), own_rules, own_spans, settings)

    def draw_units(self, n_units: int, rng: np.random.Generator) -> tuple[dict[int, Floats], Ints]:
        """Draw units: their fixed cells, by variable, and their numbers of rows."""
        drawn = self._model.draw(n_units, {}, rng)
        # Where all units are of one size, the clip alone gives it.
        sizes = np.nan_to_num(drawn[:, -1]).clip(*self._size_range).astype(np.intp)
        return dict(zip(self._fixed, drawn.T, strict=False)), sizes

    def draw_rows(self, n_rows: int, rng: np.random.Generator) -> tuple[dict[int, Floats], Ints]:
        """Draw enough units to fill `n_rows` rows. Returns each row's fixed cells, by variable, and its unit."""
        n_units = int(1.2 * n_rows / self._mean_size) + 10
        while (drawn := self.draw_units(n_units, rng))[1].sum() < n_rows:
            n_units *= 2
        cells, sizes = drawn
        unit_of_row = np.searchsorted(sizes.cumsum(), np.arange(n_rows), side="right")
        return {j: values[unit_of_row] for j, values in cells.items()}, unit_of_row


def unit_levels(dataset: Dataset, of_row: Ints, fixed: Sequence[int], rng: np.random.Generator) -> list[Floats]:
    """For the numbers that run high in some units and low in others: in each row, its unit's mean rank, from 0 to 1.

    Drawn like fixed variables, these make a made-up patient's measurements as alike as a real one's.
    """
    if not (n_repeats := len(of_row) - len(np.unique(of_row))):
        return []
    found = []
    for j, variable in enumerate(dataset.variables):
        if j not in fixed and variable.support is not None:
            ranks = pd.Series(dataset.column(j)).replace(BLANK, np.nan).rank(pct=True)
            alike = intraclass_correlation(np.asarray(ranks, np.float64), of_row, is_ordered=True)
            if alike >= max(_LEAST_LIKENESS, _LIKENESS_ERRORS / np.sqrt(n_repeats)):
                found.append((alike, ranks.groupby(of_row).transform("mean").to_numpy()))
    found.sort(key=lambda each: -each[0])
    return [rng.normal(means, _LEVEL_NOISE) for _, means in found[:_MOST_LEVELS]]


def with_helpers(dataset: Dataset, stattype: str, helpers: Sequence[Floats]) -> Dataset:
    """The dataset with more variables at its end, which help the model and are no columns of the table."""
    n_variables, first_key = len(dataset.variables), max(variable.key for variable in dataset.variables) + 1
    added = [describe("helper", stattype, pd.Series(values), key) for key, values in enumerate(helpers, first_key)]
    return replace(
        dataset,
        variables=[*dataset.variables, *added],
        column=lambda j: dataset.column(j) if j < n_variables else helpers[j - n_variables],
    )


def one_row_of_each(dataset: Dataset, rng: np.random.Generator) -> tuple[Dataset, Ints]:
    """A random row of each group, in a random order and with the group's mean weight; and the groups' sizes."""
    assert dataset.groups is not None
    shuffled = rng.permutation(len(dataset.groups))
    _, firsts, groups, sizes = np.unique(dataset.groups[shuffled], True, True, True)
    order = rng.permutation(len(sizes))
    weights = None if dataset.weights is None else (np.bincount(groups, dataset.weights[shuffled]) / sizes)[order]
    return replace(dataset.take(shuffled[firsts[order]]), weights=weights, groups=None), sizes[order]


def blur_values(
    variable: Variable, values: Floats, is_blurred: Bools | None, width: int, rng: np.random.Generator
) -> Floats:
    """Scatter some rows' numbers, each by itself, over the stretch that the nearest `width` distinct values cover.

    A value that one person repeats is then no likelier than those around it, and no model can learn it.
    """
    if is_blurred is None or not is_blurred.any():
        return values
    assert variable.support is not None
    distinct, blurred = np.unique(values[np.isfinite(values)]), values.copy()
    ranks = np.searchsorted(distinct, values[is_blurred]) + rng.uniform(-width / 2, width / 2, is_blurred.sum())
    # Folded back at the ends, where they would otherwise pile up on the least and the greatest value.
    last = max(len(distinct) - 1, 1)
    ranks = last - np.abs(last - ranks % (2 * last))
    blurred[is_blurred] = variable.support.snap(np.interp(ranks, np.arange(len(distinct)), distinct))
    return blurred


def time_spans(dataset: Dataset) -> Spans:
    """The span of each variable that holds dates, times or years."""
    spans = {}
    for j, variable in enumerate(dataset.variables):
        values = dataset.column(j)
        if variable.support is None or not len(seen := values[np.isfinite(values)]):
            continue
        if variable.stattype == "datetime" or holds_years_or_dates(variable.support, seen):
            spans[j] = seen.min(), seen.max()
    return spans
