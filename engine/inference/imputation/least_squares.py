"""Regressions on many terms, of which the data choose a few, and the noise that makes their coefficients draws."""

import numpy as np

from bayesloom.engine.arrays import Floats, Ints, Singles

# The prior precision of each coefficient. It matters only where the data say nothing.
_RIDGE = 1.0
_MOST_CHOSEN, _ROWS_A_CHOICE = 8, 30


def gram_of(terms: Singles, curvatures: Floats | None = None) -> Floats:
    """Of (n_terms, n_rows), with the prior."""
    scaled = terms if curvatures is None else terms * np.sqrt(np.abs(curvatures), dtype=np.float32)
    gram = (scaled @ scaled.T).astype(np.float64)
    # Single precision leaves rounding in proportion to the sums, which must not pass for information.
    return gram + np.diag(_RIDGE + 1e-5 * gram.diagonal())


def fitted(coefficients: Floats, terms: Singles) -> Floats:
    return np.asarray(coefficients.astype(np.float32) @ terms[: len(coefficients)], np.float64)


def penalty(n_choices: int) -> float:
    """The chi-square that a term must reach: Akaike's, and more where there are many to choose among."""
    return 2 * max(float(np.log(n_choices)), 1)


def solve(gram: Floats, terms: Singles, responses: Floats, n_kept: int, variance: float | None = None) -> Floats:
    """Coefficients for the first `n_kept` terms.

    With the `variance` of a residual, forward selection adds those other terms that explain more than chance.
    """
    products = (terms[: n_kept if variance is None else None] @ responses.astype(np.float32)).astype(np.float64)
    chosen = list(range(n_kept))
    if variance is not None and (n_open := len(gram) - n_kept):
        whole = np.column_stack([gram, products])
        explained = gram[n_kept:, :n_kept] @ np.linalg.solve(gram[:n_kept, :n_kept], whole[:n_kept, n_kept:])
        left = whole[n_kept:, n_kept:] - explained
        for _ in range(min(_MOST_CHOSEN, len(responses) // _ROWS_A_CHOICE)):
            gains = left[:, -1] ** 2 / np.maximum(left.diagonal(), _RIDGE)
            if gains[best := int(gains.argmax())] <= variance * penalty(n_open):
                break
            chosen.append(n_kept + best)
            left = left - np.outer(left[:, best], left[best] / left[best, best])
    coefficients = np.zeros(len(products))
    coefficients[chosen] = np.linalg.solve(gram[np.ix_(chosen, chosen)], products[chosen])
    return coefficients


def draw_multipliers(n_rows: int, n_fitted: int, groups: Ints | None, rng: np.random.Generator) -> Floats:
    """For the residuals of `n_fitted` coefficients, as in the wild bootstrap. The rows of a group share theirs."""
    noise = rng.standard_normal(n_rows) if groups is None else rng.standard_normal(groups.max() + 1)[groups]
    return np.asarray(1 + noise / np.sqrt(max(1 - n_fitted / n_rows, 0.25)))


def draw_coefficients(gram: Floats, terms: Singles, responses: Floats, n_kept: int, multipliers: Floats) -> Floats:
    """As `solve` would give for another sample of rows."""
    first = solve(gram, terms, responses, n_kept)
    residuals = responses - fitted(first, terms)
    coefficients = solve(gram, terms, residuals * multipliers, n_kept, float(residuals.var()))
    coefficients[:n_kept] += first
    return coefficients
