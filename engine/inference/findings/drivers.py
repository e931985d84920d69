"""Feature importance: what each column tells about another, alone and beyond all the rest.

Both are gains in log-density on held-out rows, so a column that the models only fitted noise to gains nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.inference.findings.folds import Folds
from bayesloom.engine.inference.findings.strength import Strength, as_correlation
from bayesloom.engine.numerics.ranking import descending_order
from bayesloom.engine.running.progress import in_steps, parts_of, steps

# Rows are scored until there are this many predictions in all, within these counts.
_MOST_FOR_A_TARGET, _MOST_FOR_A_MAP, _FEWEST_ROWS, _MOST_ROWS = 200_000, 4_000_000, 1000, 10_000
_ROWS_AT_ONCE = 1024
# One outlier counts for no more nats than this.
_MOST_NATS = 6.0
# A driver's gain counts only if it is this many standard errors above 0. A map takes the second off each pair's.
_LEAST_Z, _MAP_DISCOUNT = 2.0, 1.5


class _Gains(NamedTuple):
    """Gains in log-density, in nats, over the rows that have both cells. Each field is (n_others, n_targets)."""

    mean: Floats
    error: Floats
    # Of the rows that have the target, the share that have the other cell too.
    coverage: Floats


def drivers(folds: Folds, target: int, pairs: Strength) -> pd.DataFrame:
    """Each other variable's `name`, and the nats that it tells `alone` and `beyond` the rest; indexed by position.

    A row in which it is blank gains nothing. The most telling, by the sum of the two, come first. `pairs` has each
    variable with the target, and gives the column `strength`.
    """
    n_variables = len(folds.variables)
    others = np.delete(np.arange(n_variables), target)

    def clear_gains(is_alone: bool) -> Floats:
        gains = _held_out_gains(folds, others.tolist(), [target], _MOST_FOR_A_TARGET // n_variables, is_alone)
        return np.where(gains.mean > _LEAST_Z * gains.error, gains.mean * gains.coverage, 0)[:, 0]

    alone, beyond = [clear_gains(is_alone) for is_alone in steps([True, False])]
    # Each estimate falls short of the truth. That from the two columns' own table sees fainter relations.
    alone = np.maximum(alone, (pairs.information * pairs.n_rows / max(pairs.n_rows[target], 1))[others])
    names = pd.Series([folds.variables[j].name for j in others.tolist()], others, "string")
    table = pd.DataFrame({"name": names, "alone": alone, "beyond": beyond, "strength": pairs.strength[others]})
    return table.iloc[descending_order(alone + beyond)]


def direct_strength(folds: Folds, chosen: Sequence[int]) -> Floats:
    """For each pair of these variables, from 0 to 1: the relation that remains when all the others are known.

    It reads as a partial correlation does.
    """
    gains = _held_out_gains(folds, chosen, chosen, _MOST_FOR_A_MAP // len(chosen) ** 2, False)
    # The two directions estimate one quantity, from the same rows.
    mean, error = ((part + part.T) / 2 for part in (gains.mean, gains.error))
    matrix = as_correlation(np.maximum(mean - _MAP_DISCOUNT * error, 0))
    np.fill_diagonal(matrix, 1.0)
    return matrix


def _held_out_gains(folds: Folds, others: Sequence[int], targets: Sequence[int], n_rows: int, is_alone: bool) -> _Gains:
    """What each of the `others` adds to the log-density of each target, on about `n_rows` held-out rows.

    With `is_alone` the model knows nothing else. Otherwise it knows all else, as in leave-one-covariate-out importance.
    """
    places = np.flatnonzero(~np.isnan(folds.rows[:, targets]).all(1))[: np.clip(n_rows, _FEWEST_ROWS, _MOST_ROWS)]
    # First the baseline, and then the same with each of the others changed.
    shown = (np.array([-1, *others])[:, None] == np.arange(folds.rows.shape[1])) == is_alone
    pieces = [
        (model, own[part])
        for fold, model in enumerate(folds.models)
        if len(own := places[folds.fold_of[places] == fold])
        for part in parts_of(len(own), _ROWS_AT_ONCE)
    ]

    def add_up(piece: int) -> Floats:
        model, own = pieces[piece]
        rows, weights = folds.rows[own], np.ones(len(own)) if folds.weights is None else folds.weights[own]
        given, has_target = model.given(rows), ~np.isnan(rows[:, targets])

        def log_densities(is_shown: Bools, is_asked: Bools) -> Floats:
            given.show_only(is_shown)
            logs = np.zeros(is_asked.shape)
            for place, target in enumerate(targets):
                asked = np.flatnonzero(is_asked[:, place])
                logs[asked, place] = given.log_density(target, asked, rows[asked, target])
            return logs

        baseline, sums = log_densities(shown[0], has_target), np.zeros((6, len(others), len(targets)))
        for place, other in enumerate(others):
            has_both = has_target & ~np.isnan(rows[:, [other]])
            gains = np.nan_to_num(log_densities(shown[1 + place], has_both) - baseline) * (1 if is_alone else -1)
            gains = gains.clip(-_MOST_NATS, _MOST_NATS) * has_both
            sums[:3, place] = weights @ np.array([has_target, has_both, gains])
            sums[3:, place] = weights**2 @ np.array([has_both, gains, gains**2])
        return sums

    sums = sum(in_steps(add_up, range(len(pieces))), np.zeros((6, len(others), len(targets))))
    with_target, with_both = np.maximum(sums[:2], 1e-12)
    mean = sums[2] / with_both
    # A row's worth of doubt is added, or two rows that happened to agree would be sure.
    scatter = np.maximum(sums[5] - 2 * mean * sums[4] + mean**2 * sums[3], 0) + (sums[3] / with_both) ** 2
    return _Gains(mean, np.sqrt(scatter) / with_both, with_both / with_target)
