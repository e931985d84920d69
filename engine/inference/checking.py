"""Where the models and the data differ by more than chance: a posterior predictive check.

Two kinds of rate are compared. One is a GROUP BY: of one column's value, overall or in a group of another column.
The other is how often, in such a group, a number lies above the models' draw for it from the rest of its row. That
shows an effect that only appears once the other columns are allowed for.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import special

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.inference.densities import rows_at_once, simulate
from bayesloom.engine.limits import require_at_most
from bayesloom.engine.numerics.ranking import descending_order
from bayesloom.engine.protocol import Dataset, Ensemble
from bayesloom.engine.running.progress import parts_of, slices, steps
from bayesloom.engine.variables.variable import BLANK, Variable

MOST_CHECKED_COLUMNS = 1000
ABOVE_ITS_DRAW = "above the models' draw"
_MOST_ROWS, _MOST_CELLS, _MOST_DRAWN_CELLS, _MOST_PREDICTED_CELLS = 100_000, 5_000_000, 1_000_000, 100_000
_MOST_LABELS, _FEWEST_ROWS, _MOST_RANKED = 30, 20, 40
# A difference is listed if it is this large, and if chance would give any such in only this share of tables.
_LEAST_DIFFERENCE, _FALSE_ALARM = 0.05, 0.01
_COLUMNS = ["given", "group", "name", "value", "n_rows", "data", "model", "z"]

# Panels ask again whenever they are drawn.
_recent: "WeakKeyDictionary[Ensemble, pd.DataFrame]" = WeakKeyDictionary()


class RowGroups(NamedTuple):
    """The groups of all variables, side by side, after one that holds every row."""

    owners: Ints
    # Each group's values lie above the first of these and up to the second.
    lows: Floats
    highs: Floats

    def members(self, rows: Floats) -> Bools:
        """Whether each row is in each group, shaped (n_rows, n_groups)."""
        values = rows[:, self.owners]
        return np.asarray(((values > self.lows) | (self.highs == BLANK)) & (values <= self.highs) | (self.owners < 0))


class _Differences(NamedTuple):
    """The data's and the models' rates, and the z-score of their difference, for each group and each outcome in it."""

    n_rows: Floats
    data: Floats
    model: Floats
    z: Floats


def check(ensemble: Ensemble, dataset: Dataset, rng: np.random.Generator) -> pd.DataFrame:
    """Compare the models with the data, listing the worst difference of each kind for each pair of variables.

    The clearest is first. Among the `n_rows` rows whose variable `given` is in `group`, the variable `name` has `value`
    at the rate `data`, where the models give `model`. That is `z` standard errors off. `given` is None for all rows.
    """
    advice = "Check a population of fewer."
    require_at_most(len(dataset.variables), MOST_CHECKED_COLUMNS, "There are {} variables to check", advice)
    if ensemble not in _recent:
        _recent[ensemble] = _check(ensemble, dataset, rng)
    return _recent[ensemble].copy()


def _check(ensemble: Ensemble, dataset: Dataset, rng: np.random.Generator) -> pd.DataFrame:
    variables, n_variables = dataset.variables, len(dataset.variables)
    size = min(len(dataset.rowids), _MOST_ROWS, _MOST_CELLS // n_variables)
    sample = dataset.take(rng.choice(len(dataset.rowids), size, replace=False))
    rows = np.array([sample.column(j) for j in range(n_variables)]).T
    weights = np.ones(size) if sample.weights is None else sample.weights
    groups, numbers = find_groups(variables, rows), [j for j, v in enumerate(variables) if _is_on_a_line(v)]
    numbers = numbers[:: len(numbers) // _MOST_RANKED + 1]
    outcomes = [_describe_group(variables[j], *ends) if j >= 0 else None for j, *ends in zip(*groups, strict=True)]
    rates = _compare_rates(ensemble, groups, rows, weights, rng)
    ranks = _compare_ranks(ensemble, groups, rows, weights, numbers, rng)
    kinds: list[tuple[_Differences, Ints, Sequence[str | None]]] = [
        (rates, groups.owners, outcomes),
        (ranks, np.array(numbers, np.intp), [ABOVE_ITS_DRAW for _ in numbers]),
    ]
    names = [*(variable.name for variable in variables), None]
    found = [
        (names[groups.owners[group]], outcomes[group], names[targets[outcome]], values[outcome], *figures)
        for differences, targets, values in kinds
        for group, outcome, figures in _clearest_by_pair(differences, groups.owners, targets)
    ]
    types = dict.fromkeys(_COLUMNS[:4], "string") | {"n_rows": "int64"} | dict.fromkeys(_COLUMNS[5:], "float64")
    table = pd.DataFrame(found, columns=_COLUMNS).astype(types)
    return table.sort_values("z", ascending=False, kind="stable", ignore_index=True)


def _is_on_a_line(variable: Variable) -> bool:
    return variable.labels is None and variable.support is not None and not variable.support.wraps


def find_groups(variables: Sequence[Variable], rows: Floats) -> RowGroups:
    """Group rows by each variable in turn: by a label's commonest values, or a number's quintiles.

    The groups are intervals that cover the whole line, so that rows drawn from a model can be put in them too.
    """
    found = [(-1, 0.0, 0.0)]
    for position, (variable, values) in enumerate(zip(variables, rows.T, strict=True)):
        if (values == BLANK).any():
            found.append((position, BLANK, BLANK))
        if not len(values := values[np.isfinite(values)]):
            continue
        if variable.labels is None:
            edges = np.unique(np.quantile(values, [0.2, 0.4, 0.6, 0.8], method="lower"))
            edges = edges[edges < values.max()].tolist()
            found += [
                (position, low, high) for low, high in zip([-np.inf, *edges], [*edges, np.inf], strict=True) if edges
            ]
        else:
            counts = np.bincount(values.astype(np.intp))[: len(variable.labels)]
            common = descending_order(counts)[:_MOST_LABELS]
            found += [(position, code - 0.5, code) for code in common[counts[common] > 0].tolist()]
    owners, lows, highs = zip(*found, strict=True)
    return RowGroups(np.array(owners), np.array(lows), np.array(highs, np.float64))


def _describe_group(variable: Variable, low: float, high: float) -> str:
    if high == BLANK:
        return "blank"
    if variable.labels is not None:
        return str(variable.labels[int(high)])
    ends = variable.decode(np.array([end for end in (low, high) if np.isfinite(end)]))
    texts = [f"{end:.6g}" if isinstance(end, float) else str(end).removesuffix(" 00:00:00") for end in ends]
    words = ["over"] * bool(np.isfinite(low)) + ["up to"] * bool(np.isfinite(high))
    return ", ".join(f"{word} {text}" for word, text in zip(words, texts, strict=True))


def group_rates(groups: RowGroups, rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For each group and outcome: its rate among the rows that have that variable, and their effective number."""
    together, (totals, squares) = np.zeros((len(groups.owners),) * 2), np.zeros((2, len(groups.owners), rows.shape[1]))
    for part in parts_of(len(rows), rows_at_once(len(groups.owners))):
        members, has_value = groups.members(rows[part]).astype(np.float32), (~np.isnan(rows[part])).astype(np.float32)
        weighted = members.T * weights[part].astype(np.float32)
        together += weighted @ members
        totals += weighted @ has_value
        squares += weighted @ (has_value * weights[part, None].astype(np.float32))
    counts = (totals**2 / np.maximum(squares, 1e-30))[:, groups.owners]
    return np.clip(together / np.maximum(totals[:, groups.owners], 1e-30), 0, 1), counts


def _compare_rates(
    ensemble: Ensemble, groups: RowGroups, rows: Floats, weights: Floats, rng: np.random.Generator
) -> _Differences:
    """Compare each group's rates in the data with those in draws from the models, by a G-test."""
    n_variables, everything = rows.shape[1], range(rows.shape[1])
    n_draws = min(max(4 * len(rows), 4000), _MOST_DRAWN_CELLS // n_variables)
    drawn = simulate(ensemble, n_variables, n_draws, everything, {}, {}, rng).T
    model, n_drawn = group_rates(groups, drawn, np.ones(n_draws))

    def against_model(table: Floats) -> _Differences:
        data, n_rows = group_rates(groups, table, weights)
        pooled = np.clip((data * n_rows + model * n_drawn) / np.maximum(n_rows + n_drawn, 1e-9), 1e-12, 1 - 1e-12)
        sides = (n_rows, data), (n_drawn, model)
        deviance = sum(2 * n * (special.rel_entr(p, pooled) + special.rel_entr(1 - p, 1 - pooled)) for n, p in sides)
        return _Differences(n_rows, data, model, np.sqrt(np.maximum(deviance, 0)))

    return _compare_also_filled(against_model, ensemble, rows, rng)


def _compare_also_filled(
    compare: Callable[[Floats], _Differences], ensemble: Ensemble, rows: Floats, rng: np.random.Generator
) -> _Differences:
    """Compare the rows as they are and with their blanks drawn, and keep the smaller z-score.

    Rows that have a cell may be unlike those that lack it, which is no fault of the models.
    """
    differences, holed, n_variables = compare(rows), np.flatnonzero(np.isnan(rows).any(1)), rows.shape[1]
    if not len(holed) or not _is_clear(differences).any():
        return differences
    filled, given = rows.copy(), dict(enumerate(rows[holed].T))
    filled[holed] = simulate(ensemble, n_variables, len(holed), range(n_variables), given, {}, rng).T
    return differences._replace(z=np.minimum(differences.z, compare(filled).z))


def _compare_ranks(
    ensemble: Ensemble,
    groups: RowGroups,
    rows: Floats,
    weights: Floats,
    numbers: Sequence[int],
    rng: np.random.Generator,
) -> _Differences:
    """Compare each number's mean probability integral transform, in each group, with the half that it should be."""
    size = _MOST_PREDICTED_CELLS // max(len(numbers), 1)
    is_seen, weights = np.isfinite(rows[:size]), weights[:size]

    def against_model(table: Floats, weights: Floats = weights) -> _Differences:
        ranks = np.zeros((len(table), len(numbers)))
        for own, number in steps(list(zip(ranks.T, numbers, strict=True))):
            seen = np.flatnonzero(is_seen[:, number])
            for part in (seen[part] for part in slices(len(seen), 2048) if len(seen)):
                marginals, values = ensemble.predict_numbers(table[part], number), table[part, number]
                # A tie counts as half.
                own[part] = (marginals.cdf(values) + marginals.cdf(np.nextafter(values, -np.inf))) / 2
        # Where a rule says that the number does not apply, it has no rank.
        weighted, has_rank = groups.members(table).T * weights, is_seen[:, numbers] & ~np.isnan(ranks)
        totals = np.maximum(weighted @ has_rank, 1e-30)
        data = weighted @ np.nan_to_num(ranks) / totals
        n_rows = totals**2 / np.maximum(weighted * weights @ has_rank, 1e-30)
        # A rank is uniform if the models are right, and so has a variance of a twelfth.
        return _Differences(n_rows, data, np.full_like(data, 0.5), np.abs(data - 0.5) * np.sqrt(12 * n_rows))

    differences, is_whole = _compare_also_filled(against_model, ensemble, rows[:size], rng), is_seen.all(1)
    if is_whole.all() or is_whole.mean() < 0.5 or not _is_clear(differences).any():
        return differences
    # A rank beside the models' own draws shows only how they agree with themselves, so whole rows must show it too.
    return differences._replace(z=np.minimum(differences.z, against_model(rows[:size], weights * is_whole).z))


def _is_clear(differences: _Differences) -> Bools:
    """Whether each difference is large, and significant after Bonferroni's correction."""
    is_tested = differences.n_rows >= _FEWEST_ROWS - 1e-3
    threshold = -special.ndtri(_FALSE_ALARM / 4 / max(is_tested.sum(), 1))
    gaps = differences.data - differences.model
    is_large = np.abs(gaps) >= _LEAST_DIFFERENCE
    # A group is not listed for merely sharing a difference that all rows have.
    is_large[1:] &= ~is_large[0] | (np.abs(gaps[1:] - gaps[0]) >= _LEAST_DIFFERENCE)
    return np.asarray(is_tested & is_large & (differences.z > threshold))


def _clearest_by_pair(differences: _Differences, owners: Ints, targets: Ints) -> Iterator[tuple[int, int, list[float]]]:
    """For each pair of variables that has a clear difference: the clearest one's group, outcome and figures."""
    groups, outcomes = np.nonzero(_is_clear(differences) & (owners[:, None] != targets) & (targets >= 0))
    order = descending_order(differences.z[groups, outcomes])
    pairs = np.sort([owners[groups[order]], targets[outcomes[order]]], axis=0)
    for place in order[np.unique(pairs, axis=1, return_index=True)[1]]:
        n_rows, *rest = (float(part[groups[place], outcomes[place]]) for part in differences)
        yield int(groups[place]), int(outcomes[place]), [round(n_rows), *rest]


def summarize(differences: pd.DataFrame) -> str | None:
    """A remark on what `check` found, if anything."""
    if differences.empty:
        return None
    worst, count = differences.iloc[0], len(differences)
    where = "Over all rows" if pd.isna(worst["given"]) else f"Where {worst['given']} is {worst['group']}"
    return (
        f"The models and the data differ beyond chance in {count:,} place{'s' * (count > 1)}. {where}, {worst['name']} "
        f"is {worst['value']} in {worst['data']:.0%} of rows, and the models give {worst['model']:.0%}. "
        "CHECK MODELS, or check() in Python, lists them all."
    )
