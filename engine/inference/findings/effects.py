"""How one column moves with another: by a GROUP BY of the data, and by the models."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.inference.conditions import as_rows
from bayesloom.engine.inference.densities import simulate
from bayesloom.engine.inference.findings.words import format_value
from bayesloom.engine.numerics.ranking import descending_ranks
from bayesloom.engine.protocol import Dataset, Density
from bayesloom.engine.running.progress import steps
from bayesloom.engine.variables.values import from_seconds, zone_of
from bayesloom.engine.variables.variable import Variable

MEAN = "mean"
# The columns of an effect that hold the target's mean or rate.
FIGURES = ["data", "low", "high", "model"]
_MOST_GROUPS, _MOST_OUTCOMES, _ROWS_A_GROUP = 12, 5, 25
# The models are asked at this many of each group's values. A mean takes this many draws at each.
_VALUES_A_GROUP, _DRAWS_A_VALUE = 25, 40
_Z = 1.96


class Grouping(NamedTuple):
    """Some values, each put in one of a few named groups."""

    # Each value's group, or -1 for a label that is in none.
    codes: Ints
    names: list[str]


def group_values(variable: Variable, values: Floats, most: int) -> Grouping:
    """Group values by their commonest labels, or into runs of numbers with about as many rows each. None is blank.

    A run is named by the values that it holds, and a value that many rows share does not crowd out the other runs.
    """
    distinct, repeats, counts = np.unique(values, return_inverse=True, return_counts=True)
    if variable.support is None:
        ranks = descending_ranks(counts)
        names = [format_value(variable, label) for label in distinct[np.argsort(ranks)[:most]]]
        return Grouping(np.where(ranks < most, ranks, -1)[repeats], names)
    # After a value that many rows have, such as 0, the rest of the rows are shared among the rest of the runs.
    starts, totals = [0], np.append(0, counts.cumsum())
    while len(starts) < most:
        wanted = totals[starts[-1]] + max((totals[-1] - totals[starts[-1]]) / (most - len(starts) + 1), 1)
        if (start := max(int(np.abs(totals - wanted).argmin()), starts[-1] + 1)) >= len(distinct):
            break
        starts.append(start)
    ends = np.column_stack([distinct[starts], distinct[np.append(starts[1:], len(distinct)).astype(np.intp) - 1]])
    names = [
        " to ".join(dict.fromkeys(format_value(variable, end) for end in own))
        for own in _rounded_outward(variable, ends)
    ]
    return Grouping(np.searchsorted(starts, repeats, "right") - 1, names)


def _rounded_outward(variable: Variable, ends: Floats) -> Floats:
    """Runs' ends, rounded outward to as few digits as take in no value of another run."""
    support = variable.support
    if variable.stattype not in ("numerical", "magnitude") or support is None or support.has_only_multiples_of(1):
        return ends
    for n_digits in (4, 6, 8):
        contexts = Context(n_digits, ROUND_FLOOR), Context(n_digits, ROUND_CEILING)
        sides = zip(contexts, ends.T.tolist(), strict=True)
        wide = np.array([[float(context.create_decimal(repr(end))) for end in side] for context, side in sides]).T
        if (wide[:-1, 1] < ends[1:, 0]).all() and (wide[1:, 0] > ends[:-1, 1]).all():
            return np.where(ends[:, :1] == ends[:, 1:], ends, wide)
    return ends


class GroupBy:
    """A target's mean, or the rates of its values, in each group of a driver. It is over the rows that have both."""

    def __init__(self, dataset: Dataset, target: int, driver: int, most_groups: int = _MOST_GROUPS) -> None:
        variables, self._target, self._driver = dataset.variables, target, driver
        if target == driver:
            raise Error(f"An effect is that of another column than {variables[target].name!r}.")
        outcomes, causes = dataset.column(target), dataset.column(driver)
        has_both: Bools = np.isfinite(outcomes) & np.isfinite(causes)
        has_both &= True if dataset.weights is None else dataset.weights > 0
        self._units = None if dataset.groups is None else pd.factorize(dataset.groups[has_both])[0]
        if not has_both.any():
            raise Error(f"No row has both {variables[target].name!r} and {variables[driver].name!r}.")
        self._variables, self._causes, outcomes = variables, causes[has_both], outcomes[has_both]
        self._weights = np.ones(len(outcomes)) if dataset.weights is None else dataset.weights[has_both]
        if variables[driver].support is not None:
            most_groups = int(np.clip(len(outcomes) // _ROWS_A_GROUP, min(4, most_groups), most_groups))
        self._groups = group_values(variables[driver], self._causes, most_groups)

        # A number on a circle has no mean.
        support = variables[target].support
        self._has_mean = variables[target].labels is None and not (support and support.wraps)
        self._outcome_names, self._responses = [MEAN], outcomes[None]
        if not self._has_mean:
            self._outcomes, self._classes = outcomes, group_values(variables[target], outcomes, _MOST_OUTCOMES)
            # Of two values, the rate of one says it all.
            self._shown = np.arange(len(self._classes.names))[int(len(np.unique(outcomes)) == 2) :]
            self._outcome_names = [self._classes.names[code] for code in self._shown]
            self._responses = 1.0 * (self._shown[:, None] == self._classes.codes)

    def table(self) -> pd.DataFrame:
        """For each `outcome` and `group`: its `rows`; the `data`'s figure, with a 95% interval from `low` to `high`."""
        codes, weights, n_groups = self._groups.codes + 1, self._weights, len(self._groups.names)

        def total(values: Floats) -> Floats:
            return np.bincount(codes, values, n_groups + 1)[1:].astype(np.float64)

        tables, sizes = [], np.maximum(total(weights), 1e-300)
        n_independent = np.maximum(sizes**2 / np.maximum(total(weights**2), 1e-300), 1)
        for outcome, responses in zip(self._outcome_names, self._responses, strict=True):
            data = total(weights * responses) / sizes
            # Scaled first, since the squares of very large numbers do not fit a float.
            scale = (np.abs(responses).max() if self._has_mean else 0) or 1.0
            residuals = (responses - np.append(0, data)[codes]) / scale
            variances, n_effective = total(weights * residuals**2) / sizes, n_independent
            if self._units is not None:
                # Rows that were sampled together err together.
                by_unit = pd.Series(weights * residuals).groupby([codes, self._units]).sum()
                errors = by_unit.pow(2).groupby(level=0).sum().loc[1:].to_numpy(np.float64) / sizes**2
                n_effective = np.clip(variances / np.maximum(errors, 1e-300), 1, n_independent)
            if self._has_mean:
                centres = data
                reach = _Z * scale * np.sqrt(variances / np.where(n_effective > 1, n_effective - 1, np.nan))
            else:
                # Wilson's interval.
                centres = (n_effective * data + _Z**2 / 2) / (n_effective + _Z**2)
                reach = _Z * np.sqrt(n_effective * variances + _Z**2 / 4) / (n_effective + _Z**2)
            figures = {"rows": total(np.ones(len(codes))).astype(np.int64), "data": data}
            figures |= {"low": centres - reach, "high": centres + reach}
            tables.append(pd.DataFrame({"outcome": outcome, "group": self._groups.names} | figures))
        return pd.concat(tables, ignore_index=True).astype({"outcome": "string", "group": "string"})

    def modelled(self, density: Density, rng: np.random.Generator) -> Floats:
        """The same figures as the table's `data`, by models that are given the driver alone."""
        levels, causes = (np.arange(_VALUES_A_GROUP) + 0.5) / _VALUES_A_GROUP, []
        for group in range(len(self._groups.names)):
            own = np.flatnonzero(self._groups.codes == group)
            own = own[np.argsort(self._causes[own], kind="stable")]
            totals = self._weights[own].cumsum()
            causes.append(self._causes[own[np.searchsorted(totals, levels * totals[-1])]])
        n_variables, given = len(self._variables), {self._driver: np.concatenate(causes)}
        if self._variables[self._target].labels is not None:
            chances = density.predict_labels(as_rows(given, n_variables), self._target)
            members = (np.unique(self._outcomes[self._classes.codes == code]).astype(np.intp) for code in self._shown)
            responses = np.array([chances[:, own].sum(1) for own in members]) / np.maximum(chances.sum(1), 1e-300)
        else:
            given = {self._driver: given[self._driver].repeat(_DRAWS_A_VALUE)}
            responses = simulate(density, n_variables, len(given[self._driver]), [self._target], given, {}, rng)
            if not self._has_mean:
                lows = [
                    self._outcomes[self._classes.codes == code].min() for code in range(1, len(self._classes.names))
                ]
                responses = 1.0 * (self._shown[:, None] == np.searchsorted(lows, responses[0], "right"))
        by_group = np.ma.masked_invalid(responses).reshape(len(responses), len(causes), -1)
        return np.asarray(by_group.mean(2).filled(np.nan)).ravel()


def effects(
    density: Density, dataset: Dataset, target: int, drivers: Sequence[int] | None, rng: np.random.Generator
) -> pd.DataFrame:
    """The table of `GroupBy` for each driver, by its `name`, with the `model`'s figure beside the data's.

    By default the drivers are all the variables that share a row with the target.
    """
    if drivers is None:
        has_target = np.isfinite(dataset.column(target))
        others = (j for j in range(len(dataset.variables)) if j != target)
        drivers = [j for j in others if np.isfinite(dataset.column(j)[has_target]).any()]
    if not drivers:
        raise Error(f"No other column shares a row with {dataset.variables[target].name!r}.")
    tables = []
    for driver in steps(drivers):
        grouped = GroupBy(dataset, target, driver)
        tables.append(table := grouped.table().assign(model=grouped.modelled(density, rng)))
        table.insert(0, "name", pd.Series(dataset.variables[driver].name, table.index, "string"))
    table = pd.concat(tables, ignore_index=True)
    if (variable := dataset.variables[target]).is_time and (table["outcome"] == MEAN).all():
        for figure in FIGURES:
            table[figure] = _as_timestamps(table[figure].to_numpy(np.float64), variable)
    return table


def _as_timestamps(seconds: Floats, variable: Variable) -> "pd.Series[Any]":
    """Means of a variable's times, in its zone. They keep their time of day, even if it holds only dates."""
    zone = zone_of(variable.dtype)
    return from_seconds(seconds, pd.DatetimeTZDtype("us", zone) if zone else np.dtype("datetime64[us]"), False)
