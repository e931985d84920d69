"""The fidelity and privacy of synthetic rows, measured against real rows that the model never saw. All are encoded."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from threadpoolctl import threadpool_limits

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.inference.checking import find_groups, group_rates
from bayesloom.engine.numerics.ranking import descending_ranks
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.running.progress import slices, steps
from bayesloom.engine.variables.variable import Variable

_MEANINGS = {
    "detection": "The AUC with which boosted trees tell synthetic rows from held-out ones",
    "effects kept": "The share of the held-out rows' clear GROUP BY effects that come out the same",
    "rules kept": "The share of synthetic rows that break none of the table's rules",
    "nearness": "The share of synthetic rows that lie nearer to a fitted row than to a held-out one",
    "copies": "The share of synthetic rows that equal a fitted row. It should be no more than that of held-out rows",
    "unit copies": (
        "The share of made-up people, or other units, whose fixed columns all equal a fitted one's. "
        "It should be no more than that of held-out units"
    ),
}
_FOLDS, _FEWEST_TO_DETECT, _MOST_CATEGORIES = 3, 15, 250
# An effect is a rate, in a group of this many rows, that is this far from the overall one, and so many errors.
_GROUP_ROWS, _EFFECT, _EFFECT_ERRORS = 20, 0.1, 4
# It is lost if the synthetic rate is off by this much, and by this many standard errors.
_LOSS, _LOSS_ERRORS = 0.05, 3
_MOST_COMPARED_COLUMNS, _MOST_PROBES, _MOST_NEIGHBOURS = 400, 1000, 2000


class Measure(NamedTuple):
    """One measure's result. It is NaN where there is too little to judge by."""

    value: float
    # Two standard errors.
    margin: float
    ideal: float


def build_report(
    variables: Sequence[Variable],
    rules: Sequence[Rule],
    fitted: Floats,
    held_out: Floats,
    drawn: Floats,
    fixed: Sequence[int] = (),
) -> pd.DataFrame:
    """The report on `drawn` rows, with a row for each measure.

    If some variables are `fixed` within units, each row must be of a different unit.
    """
    measures = {
        "detection": lambda: detection(variables, held_out, drawn),
        "effects kept": lambda: effects_kept(variables, held_out, drawn),
        "rules kept": lambda: rules_kept(rules, drawn),
        "nearness": lambda: nearness(variables, fitted, held_out, drawn),
        "copies": lambda: copies(fitted, held_out, drawn),
    }
    if fixed:
        measures["unit copies"] = lambda: copies(fitted[:, fixed], held_out[:, fixed], drawn[:, fixed])
    rows = [(name, *measures[name](), _MEANINGS[name]) for name in steps(list(measures))]
    return pd.DataFrame(rows, columns=["measure", *Measure._fields, "meaning"])


def report_lines(report: pd.DataFrame) -> list[str]:
    """A report as lines of text."""

    def line(measure: str, value: float, margin: float, ideal: float, meaning: str) -> str:
        figure = "nothing to judge by" if np.isnan(value) else f"{value:.2f} ± {margin:.2f}, ideally {ideal:.2f}"
        return f"  {measure}: {figure}. {meaning}."

    return ["On rows that its model was not fitted to:", *(line(*row) for row in report.itertuples(index=False))]


def _share(is_so: Floats | Bools, ideal: float, n_trials: float | None = None) -> Measure:
    """The share of some trials that succeeded, with its margin."""
    if not len(is_so):
        return Measure(np.nan, np.nan, ideal)
    return Measure(float(is_so.mean()), float(2 * is_so.std() / np.sqrt(n_trials or len(is_so))), ideal)


def detection(variables: Sequence[Variable], real: Floats, drawn: Floats) -> Measure:
    """A classifier two-sample test: the cross-validated AUC with which boosted trees tell real rows from drawn ones."""
    if len(real) < _FEWEST_TO_DETECT:
        return Measure(np.nan, np.nan, 0.5)
    # It takes a second to import, and nothing else needs it.
    from sklearn.ensemble import HistGradientBoostingClassifier

    drawn = drawn[: max(len(real), min(4 * len(real), 1000))]
    rows, is_real = np.vstack([real, drawn]), np.arange(len(real) + len(drawn)) < len(real)
    is_label = [variable.support is None for variable in variables]
    # Ranks suit trees as well as values do, and leave no blank, infinity or huge number to trip them.
    features = np.column_stack(
        [_by_frequency(column) if is_so else _ranks(column) for column, is_so in zip(rows.T, is_label, strict=True)]
    )
    folds, scores = np.arange(len(rows)) % _FOLDS, []
    trees = HistGradientBoostingClassifier(
        categorical_features=is_label,
        max_iter=200 if len(real) >= 500 else 40,
        min_samples_leaf=20 if len(real) >= 500 else 5,
        early_stopping=len(real) >= 500,
        random_state=0,
    )
    for fold in steps(range(_FOLDS)):
        # On so few rows, its threads cost more than they save.
        with threadpool_limits(1, "openmp"):
            odds = trees.fit(features[folds != fold], is_real[folds != fold]).decision_function(features[folds == fold])
        sides = odds[is_real[folds == fold]], odds[~is_real[folds == fold]]
        scores.append(scipy.stats.mannwhitneyu(*sides, method="asymptotic").statistic / len(sides[0]) / len(sides[1]))
    return Measure(float(np.mean(scores)), 2 * np.sqrt((1 / len(real) + 1 / len(drawn)) / 12), 0.5)


def _ranks(column: Floats) -> Floats:
    return np.unique(column, return_inverse=True)[1].astype(np.float64)


def _by_frequency(column: Floats) -> Floats:
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.minimum(descending_ranks(counts), _MOST_CATEGORIES)[codes].astype(np.float64)


def effects_kept(variables: Sequence[Variable], real: Floats, drawn: Floats) -> Measure:
    """Of the clear differences between a group's rate and the overall one, the share that drawn rows reproduce."""
    real, drawn = real[:, :_MOST_COMPARED_COLUMNS], drawn[:, :_MOST_COMPARED_COLUMNS]
    groups = find_groups(variables[:_MOST_COMPARED_COLUMNS], real)
    (rate, n_real), (drawn_rate, n_drawn) = (group_rates(groups, rows, np.ones(len(rows))) for rows in (real, drawn))
    # The first group holds every row.
    overall, n_real, n_drawn = rate[0], np.maximum(n_real, 1), np.maximum(n_drawn, 1)
    is_effect = np.abs(rate - overall) > np.maximum(_EFFECT, _EFFECT_ERRORS * np.sqrt(overall * (1 - overall) / n_real))
    is_effect &= (n_real >= _GROUP_ROWS) & (groups.owners[:, None] != groups.owners) & (groups.owners >= 0)
    pooled = (rate * n_real + drawn_rate * n_drawn) / (n_real + n_drawn)
    errors = np.sqrt(np.maximum(pooled * (1 - pooled), 0) * (1 / n_real + 1 / n_drawn))
    is_kept = np.abs(rate - drawn_rate) <= np.maximum(_LOSS, _LOSS_ERRORS * errors)
    return _share(is_kept[is_effect], 1.0)


def rules_kept(rules: Sequence[Rule], drawn: Floats) -> Measure:
    """The share of drawn rows that break no rule."""
    return _share(~np.any([rule.breaks(drawn) for rule in rules], axis=0) if rules else np.empty(0), 1.0)


def nearness(variables: Sequence[Variable], fitted: Floats, held_out: Floats, drawn: Floats) -> Measure:
    """Distance to the closest record: the share of drawn rows that are nearer to a fitted row than to a held-out one.

    As many fitted rows as held-out ones are searched. A tie counts as half.
    """
    size, probes = min(len(held_out), len(fitted), _MOST_NEIGHBOURS), drawn[:_MOST_PROBES]
    if not size:
        return Measure(np.nan, np.nan, 0.5)
    # Columns differ by their deviations, up to 1. So do any two labels, and a blank and a value.
    rows = np.vstack([fitted[:size], held_out[:size], probes])
    for column, variable in zip(rows.T, variables, strict=True):
        if len(seen := column[np.isfinite(column)]) and variable.support is not None and np.ptp(seen):
            column[:] = (column - seen.min()) / np.ptp(seen) / np.std((seen - seen.min()) / np.ptp(seen))
    real, made = np.split(np.where(np.isfinite(rows), rows, -2).astype(np.float32), [2 * size])
    nearest, columns = [], np.ascontiguousarray(real.T)
    for part in slices(len(probes), 32):
        gaps = sum(
            np.minimum(np.abs(own[:, None] - other), 1) for own, other in zip(made[part].T, columns, strict=True)
        )
        nearest.append(np.reshape(gaps, (-1, 2, size)).min(2))
    to_fitted, to_held_out = np.concatenate(nearest).T
    # Which real rows fell on which side is chance too.
    return _share((1 + np.sign(to_held_out - to_fitted)) / 2, 0.5, 1 / (1 / len(probes) + 0.75 / size))


def copies(fitted: Floats, held_out: Floats, drawn: Floats) -> Measure:
    """The share of drawn rows that equal a fitted row. The ideal is that share of the held-out rows."""
    known, *others = (
        pd.util.hash_pandas_object(pd.DataFrame(rows + 0.0), index=False) for rows in (fitted, held_out, drawn)
    )
    real_repeats, repeats = (rows.isin(known).to_numpy() for rows in others)
    return _share(repeats, float(real_repeats.mean()) if len(held_out) else np.nan)
