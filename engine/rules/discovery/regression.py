"""Searching for a few columns that give another exactly, by forward selection with trimmed least squares.

Blanks and a few wrong cells do not upset it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats

_MOST_TERMS = 14
# A fit must have this many rows more than it has terms.
_SPARE_ROWS = 10
# The share of rows that may be set aside as slips, and the least share of what is left that a term must explain.
_TRIMMED, _LEAST_GAIN = 0.05, 0.03
# In standard deviations of the target. A residual below this is lost in the squares.
_EXACT = 1e-7
_LEAST_T = 5


class TrimmedFit(NamedTuple):
    """A linear regression on some columns, with its coefficients' standard errors."""

    terms: list[int]
    weights: Floats
    errors: Floats
    # The residuals' standard deviation in the rows that were kept.
    deviation: float
    is_kept: Bools


def standardized(table: Floats) -> tuple[Floats, Floats]:
    """The columns on one scale, with outliers blanked, and each one's unit. A nearly constant one is all blank."""
    result, units = np.full_like(table, np.nan), np.ones(table.shape[1])
    for j, column in enumerate(table.T):
        if len(values := column[np.isfinite(column)]) > _SPARE_ROWS:
            low, middle, high = np.quantile(values, [0.03, 0.5, 0.97])
            if high > low:
                units[j] = (high - low) / 4
                result[:, j] = np.where(np.abs(column - middle) <= 3 * (high - low), column - middle, np.nan) / units[j]
    return result, units


def exact_fits(table: Floats, target: int, is_exact: Callable[[TrimmedFit], bool]) -> Iterator[tuple[TrimmedFit, bool]]:
    """The exact fits that are met as columns are added, without needless terms, and whether each is the last.

    A tax that is a rounded share of a price is met before the total, less the price, that gives it better still.
    """
    is_present = ~np.isnan(table)
    present, filled = is_present.astype(np.float64), np.where(is_present, table, 0)
    fits = [TrimmedFit([], np.empty(0), np.empty(0), 1.0, is_present[:, target])]
    while len(fits) <= _MOST_TERMS and fits[-1].deviation > _EXACT:
        if (term := _next_term(filled, present, target, fits[-1])) is None:
            break
        fits.append(_trimmed_fit(table, target, [*fits[-1].terms, term]))
    for place, fit in enumerate(fits[1:], 1):
        if is_exact(fit):
            while fit.terms and (sizes := np.abs(fit.weights) / fit.errors).min() < _LEAST_T:
                fit = _trimmed_fit(table, target, np.delete(fit.terms, sizes.argmin()).tolist())
            if fit.terms:
                yield fit, place == len(fits) - 1


@np.errstate(all="ignore")
def _next_term(filled: Floats, present: Floats, target: int, fit: TrimmedFit) -> int | None:
    """The column with the best partial correlation with the target, in the rows that have it; None if none helps."""
    basis = np.column_stack([np.ones(len(filled)), filled[:, [*fit.terms, target]]]) * fit.is_kept[:, None]
    size, n_columns = basis.shape[1], filled.shape[1]
    products = np.empty((size + 1, size + 1, n_columns))
    products[:-1, :-1] = ((basis[:, :, None] * basis[:, None]).reshape(len(basis), -1).T @ present).reshape(
        size, size, -1
    )
    products[:-1, -1] = products[-1, :-1] = basis.T @ filled
    products[-1, -1] = basis[:, 0] @ filled**2
    n_rows = products[0, 0].copy()
    for _ in range(size - 1):
        products = products[1:, 1:] - products[1:, :1] * (products[:1, 1:] / np.maximum(products[0, 0], 1e-12))
    explained = np.minimum(products[0, 1] ** 2 / (products[0, 0] * products[1, 1]), 1 - 1e-12)
    is_able = (n_rows >= size + _SPARE_ROWS) & (products[1, 1] > _EXACT**2 * n_rows) & (explained > _LEAST_GAIN)
    gains = np.where(is_able, (size - n_rows) * np.log1p(-explained), 0)
    gains[[*fit.terms, target]] = 0
    return int(gains.argmax()) if gains.max() > 2 * np.log(n_columns) + 4 else None


def _trimmed_fit(table: Floats, target: int, terms: list[int]) -> TrimmedFit:
    """Regress the target on the terms by least squares, setting aside the few rows that lie far off."""
    is_kept = np.asarray(~np.isnan(table[:, [*terms, target]]).any(1))
    rows = np.flatnonzero(is_kept)
    design, values = np.column_stack([np.ones(len(rows)), table[:, terms][rows]]), table[rows, target]
    is_near = np.ones(len(rows), bool)
    for _ in range(4):
        is_used, used = is_near, design[is_near]
        inverse = np.linalg.inv(used.T @ used + 1e-12 * np.eye(len(terms) + 1))
        weights = inverse @ (used.T @ values[is_used])
        misses = np.abs(values - design @ weights)
        ranked = np.sort(misses)
        # Rounding makes many misses nearly equal. A cut among those would keep the ones that suit the fit's own error.
        is_near = misses <= max(5 * ranked[len(rows) // 2], 1.5 * ranked[-int(_TRIMMED * len(rows)) - 2], _EXACT)
        if np.array_equal(is_near, is_used):
            break
    is_kept[rows] = is_used
    deviation = float(np.sqrt((misses[is_used] ** 2).sum() / max(len(used) - len(weights), 1)))
    errors = max(deviation, _EXACT / 10) * np.sqrt(np.abs(np.diag(inverse)))
    return TrimmedFit(terms, weights[1:], errors[1:], deviation, is_kept)
