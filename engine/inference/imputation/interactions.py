"""A number's distribution where it takes part in an interaction, which a model of few rows learns only in part.

If y has a slope on x that depends on z, then x given y and z has a mean and a variance that no regression of x fits.
They follow from the regression of y by Bayes' rule, as in Bartlett et al.'s (2015) compatible imputation.
"""

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints, Singles
from bayesloom.engine.inference.imputation.least_squares import (
    draw_coefficients,
    draw_multipliers,
    fitted,
    gram_of,
    penalty,
)
from bayesloom.engine.inference.imputation.terms import Terms

# An outcome is sought in this many rows.
_SEARCHED_ROWS = 6000
# An interaction must pass the usual penalty by this much, since it changes how the whole variable is drawn.
_MARGIN = 4.0
# As an outcome, the number takes the place of the constant among the terms.
_ITSELF = 0
_SIDES = np.array([[-1], [1]])


def implied_range(
    own: Floats, terms: Terms, is_known: Bools, groups: Ints | None, rng: np.random.Generator
) -> Floats | None:
    """Each row's mean less and plus one deviation, shaped (2, n_rows); None if the number is in no interaction.

    `own` is the number in standard units, with its blanks filled. `is_known` covers the rows to be learnt from.
    """
    searched = np.flatnonzero(is_known)[:: 1 + is_known.sum() // _SEARCHED_ROWS]
    if (outcome := _find_outcome(own[searched], terms.take(searched))) is None:
        return None
    if outcome == _ITSELF:
        return _as_outcome(own, terms, np.flatnonzero(is_known), groups, rng)
    return _as_predictor(own, terms, outcome, len(is_known), groups, rng)


def _as_outcome(own: Floats, terms: Terms, known: Ints, groups: Ints | None, rng: np.random.Generator) -> Floats:
    design = terms.take(known).values
    multipliers = draw_multipliers(len(known), terms.n_main, None if groups is None else groups[known], rng)
    means = fitted(draw_coefficients(gram_of(design), design, own[known], terms.n_main, multipliers), terms.values)
    return np.asarray(means + _SIDES * (own - means)[known].std())


def _as_predictor(
    own: Floats, terms: Terms, outcome: int, n_rows: int, groups: Ints | None, rng: np.random.Generator
) -> Floats:
    """The first `n_rows` are learnt from, filled ones too, since those that are known may be chosen by the outcome."""
    first, second = terms.pairs
    others = np.delete(terms.values[: terms.n_main], outcome, 0)
    modifiers = others[: terms.n_paired]
    products = terms.values[terms.n_main :][(first != outcome) & (second != outcome)]
    design = np.vstack([others, modifiers * own, products], dtype=np.float32)
    gram, multipliers = gram_of(design[:, :n_rows]), draw_multipliers(n_rows, terms.n_main, groups, rng)

    def regress(values: Floats | Singles, n_terms: int, n_kept: int) -> tuple[Floats, Floats]:
        responses = values[:n_rows].astype(np.float64)
        drawn = draw_coefficients(gram[:n_terms, :n_terms], design[:n_terms, :n_rows], responses, n_kept, multipliers)
        return drawn, values - fitted(drawn, design)

    coefficients, errors = regress(terms.values[outcome], len(design), len(others) + 1)
    slopes = fitted(coefficients[len(others) :][: len(modifiers)], modifiers)
    _, departures = regress(own, len(others), len(others))
    noise, spread = errors[:n_rows].var() + 1e-12, departures[:n_rows].var() + 1e-12
    precisions = 1 / spread + slopes**2 / noise
    means = ((own - departures) / spread + slopes * (errors + slopes * own) / noise) / precisions
    return np.asarray(means + _SIDES / np.sqrt(precisions))


def _find_outcome(own: Floats, terms: Terms) -> int | None:
    """The outcome of the clearest interaction among the number and two terms, if there is one.

    Whichever of the three is the outcome, the models start from one Gaussian. So the greatest gain is the likeliest.
    """
    if (n_paired := terms.n_paired) < 2:
        return None
    paired, n_linear = terms.values[1 : 1 + n_paired], terms.n_main + 1
    main, products = np.split(terms.values, [terms.n_main])
    gram = gram_of(np.vstack([main, own, paired * own, products], dtype=np.float32))
    inverse = np.linalg.inv(gram[:n_linear, :n_linear])
    slopes = inverse @ gram[:n_linear, n_linear:]
    unexplained = gram.diagonal()[n_linear:] - (slopes * gram[:n_linear, n_linear:]).sum(0)
    # The chi-square of each product, in the regression of each linear term on the others.
    gains = len(own) * np.log1p(slopes**2 / np.outer(inverse.diagonal(), np.maximum(unexplained, 1e-6)))
    first, second = terms.pairs
    forward = np.where(np.eye(n_paired, dtype=bool), 0, gains[1 : 1 + n_paired, :n_paired])
    best = np.append(gains[-1, n_paired:][first != second].max(), forward.max(1))
    return int(best.argmax()) if best.max() > penalty(forward.size) + _MARGIN else None
