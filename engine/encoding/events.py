"""Probabilities of ranges and sets, and draws within them, for a model that predicts one variable at a time.

It is sequential importance sampling, as in the GHK simulator. Each of an event's variables is drawn in turn within its
region, and the *path* is weighted by the regions' probabilities.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.encoding.predictive import Predictive
from bayesloom.engine.errors import Impossible
from bayesloom.engine.pool import draw_members, log_mean
from bayesloom.engine.protocol import Event, is_within

# A variable's distribution in each row, given the row's other cells.
Predict = Callable[[Floats, int], Predictive]

# Ranges are integrated over this many paths in all, and at least the fewest for each row.
_PATHS, _FEWEST_PATHS = 1 << 10, 32
_PATHS_AT_ONCE = 1 << 13
# Draws are resampled from this many paths for each, as far as the most.
_PATHS_A_DRAW, _MOST_PATHS = 4, 1 << 17


class _WeightedPaths(NamedTuple):
    rows: Floats
    log_weights: Floats


def _draw_paths(predict: Predict, rows: Floats, event: Event, uniforms: Floats) -> _WeightedPaths:
    """Draw the event's variables in their regions, where the rows lack them. `uniforms` is (n_rows, len(event))."""
    rows, log_weights = rows.copy(), np.zeros(len(rows))
    # Single values come first, since they leave nothing to chance.
    order = sorted(event, key=lambda j: (_has_several_values(event[j]), j))
    for position, picks in zip(order, uniforms.T, strict=True):
        region, values = event[position], rows[:, position]
        log_weights[~np.isnan(values) & ~is_within(values, region)] = -np.inf
        open_rows = np.flatnonzero(np.isnan(values) & (log_weights > -np.inf))
        for start in range(0, len(open_rows), _PATHS_AT_ONCE):
            part = open_rows[start : start + _PATHS_AT_ONCE]
            chances, values[part] = predict(rows[part], position).draw_in_region(region, picks[part])
            log_weights[part] += chances
    return _WeightedPaths(rows, log_weights)


def _has_several_values(region: Floats) -> bool:
    return len(np.unique(region)) > 1


def log_expectation(
    predict: Predict, rows: Floats, event: Event, log_then: Callable[[Floats, Ints], Floats] | None = None
) -> Floats:
    """For each row, the log-probability of the event given its cells.

    With `log_then`, it is that of the event and then of something more, whose log-probability that gives from paths
    and the places of the rows that they came from.
    """
    # The last variable's chance needs no draw of it.
    n_open = sum(map(_has_several_values, event.values())) - (log_then is None)
    count = max(_PATHS >> max(len(rows) - 1, 0).bit_length(), _FEWEST_PATHS) if n_open > 0 else 1
    uniforms = _quasi_random(count, len(event), sum(not _has_several_values(region) for region in event.values()))
    totals = []
    for part in np.array_split(np.arange(len(rows)), len(rows) * count // _PATHS_AT_ONCE + 1):
        paths, log_weights = _draw_paths(predict, rows[part].repeat(count, 0), event, np.tile(uniforms, (len(part), 1)))
        if log_then is not None and (is_possible := log_weights > -np.inf).any():
            log_weights[is_possible] += log_then(paths[is_possible], part.repeat(count)[is_possible])
        totals.append(log_mean(log_weights.reshape(-1, count), np.full(count, 1 / count)))
    return np.concatenate(totals)


def _quasi_random(count: int, n_dimensions: int, first: int) -> Floats:
    """Quasi-random uniforms, shaped (count, n_dimensions). Those of dimension `first` are evenly spaced."""
    # Powers of the generalised golden ratio (Roberts, 2018).
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (max(n_dimensions - first - 1, 1) + 1))
    slopes = ratio ** -np.arange(-first, n_dimensions - first, dtype=np.float64)
    slopes[first : first + 1] = 1 / count
    return np.asarray((np.arange(count) + 0.5)[:, None] * slopes % 1)


def draw_event(predict: Predict, given: Floats, n_rows: int, event: Event, rng: np.random.Generator) -> Floats:
    """Draw rows whose variables meet the event, by importance resampling. `given` has one row, or one for each draw."""
    if sum(map(_has_several_values, event.values())) <= 1:
        rows = given.repeat(n_rows // len(given), 0)
        rows, log_weights = _draw_paths(predict, rows, event, rng.random((n_rows, len(event))))
        if np.isneginf(log_weights).any():
            raise Impossible
        return rows
    count = _FEWEST_PATHS if len(given) > 1 else int(np.clip(_PATHS_A_DRAW * n_rows, 4 * _PATHS, _MOST_PATHS))
    drawn = []
    for part in np.array_split(given, len(given) * _FEWEST_PATHS // _PATHS_AT_ONCE + 1):
        uniforms = rng.random((len(part) * count, len(event)))
        rows, log_weights = _draw_paths(predict, part.repeat(count, 0), event, uniforms)
        picks = draw_members(log_weights.reshape(-1, count), np.ones(count), n_rows * len(part) // len(given), rng)
        drawn.append(rows[np.arange(len(part)) * count + picks])
    rows = np.concatenate(drawn)
    # A sweep of Gibbs makes the paths that were picked twice differ.
    for position in event:
        rows[:, position] = given[:, position]
        rows = _draw_paths(predict, rows, {position: event[position]}, rng.random((n_rows, 1))).rows
    return rows
