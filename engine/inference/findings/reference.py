"""What rows look like when they form no groups, so that segments can be judged against that."""

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.variables.support import Support

# A valley has at most this share of the rows of the lower peak beside it, and is so many standard errors short of it.
_N_BINS, _VALLEY_DEPTH, _VALLEY_ERRORS = 10, 0.5, 3.5


def without_groups(rows: Floats, is_ordered: Bools, rng: np.random.Generator) -> Floats:
    """The same cells, dealt out again within each column, so that the rows form one cloud. Blanks stay in place.

    The ordered columns keep their correlations, by a Gaussian copula, and the others become independent.
    """
    scores = np.zeros(rows.shape)
    for own, values in zip(scores.T, rows.T, strict=True):
        _, repeats, counts = np.unique(values[~np.isnan(values)], return_inverse=True, return_counts=True)
        own[~np.isnan(values)] = special.ndtri((counts.cumsum() - counts / 2) / counts.sum())[repeats]
    keys = rng.standard_normal(rows.shape)
    # Orthogonal noise gives exactly the correlations that were seen, so chance plays less part in a comparison.
    noise, factor = np.linalg.qr((keys - keys.mean(0))[:, is_ordered])[0], np.linalg.qr(scores[:, is_ordered], "r")
    keys[:, is_ordered] = noise @ factor
    dealt = rows.copy()
    for values, own in zip(dealt.T, keys.T, strict=True):
        places = np.flatnonzero(~np.isnan(values))
        values[places[np.argsort(own[places])]] = np.sort(values[places])
    return dealt


def has_valley(values: Floats, support: Support, rng: np.random.Generator) -> bool:
    """Whether a number's histogram has two peaks with a clear valley between them."""
    values = values[np.isfinite(values)]
    if support.wraps or len(values) < _N_BINS:
        return False
    # The gaps of a grid or a calendar are no valleys.
    values, step = (support.calendar.counts(values), 1.0) if support.calendar else (values, support.step)
    values = values + step * rng.uniform(-0.5, 0.5, len(values))
    low, high = np.quantile(values, [0.02, 0.98])
    counts = np.diff(np.searchsorted(np.sort(values), np.linspace(low, high, _N_BINS + 1)))
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool(np.any((counts <= _VALLEY_DEPTH * peaks) & (peaks - counts > _VALLEY_ERRORS * np.sqrt(peaks + counts))))
