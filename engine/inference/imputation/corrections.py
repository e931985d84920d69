"""Drawing a correction to a model's distribution of one variable, from how it errs on the cells that are known.

A fitted model drops weak effects, is biased where blanks depend on other cells, and is only one guess at the truth.
So its errors are regressed on the other cells, and the coefficients are drawn from their sampling distribution.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats, Singles
from bayesloom.engine.inference.imputation.least_squares import draw_coefficients, fitted, gram_of, solve
from bayesloom.engine.inference.imputation.terms import Terms

# One of Newton's steps moves a log-odds or a log-variance no further than this.
_LONGEST_STEP = 2.0
# A level nearer than this to 0 or 1 is that of a mistake in the data, or is past the precision of a model's cdf.
_TAIL = 1e-5
# Values that each hold more of the distribution than this hide where in that range their rows lie.
_COARSE, _EM_STEPS = 0.1, 4
# A guide may trail the model by this many nats a row, since the model was fitted to the rows that judge it.
_FLATTERY = 0.03


class Correction(NamedTuple):
    """Of one variable: the terms in the rows where it is known and where it is blank."""

    known: Terms
    blank: Terms
    # For the known rows' residuals.
    multipliers: Floats

    def draw_levels(self, ends: Floats, guides: tuple[Floats, Floats] | None, rng: np.random.Generator) -> Floats:
        """For each blank, the level at which to read its number off the model's quantiles.

        `ends` has the model's cdf just before each known value, and at it. Under a true model their normal scores
        would be standard in every row. The correction gives them a mean and a variance that depend on the row.
        `guides` has, for the known rows and the blank ones, the cdf at the ends of a range that was implied for each.
        """
        known, blank, n_kept = self.known.values, self.blank.values, self.known.n_main
        gram = gram_of(known)
        scores, deviation = _fit_scores(gram, self.known, ends, rng)
        centres, scales = np.zeros(1), np.ones(1)
        if guides is not None:
            (known_centres, known_scales), guided = map(_centres_and_scales, guides)
            standard = (scores - known_centres) / known_scales
            if np.log(_deviation(standard) / deviation) + np.log(known_scales).mean() < _FLATTERY:
                # The guide has drawn a coefficient for each main term already.
                scores, (centres, scales), n_kept = standard, guided, 1

        shifts = draw_coefficients(gram, known, scores, n_kept, self.multipliers)
        residuals = scores - fitted(shifts, known)
        excess = (residuals / (deviation := _deviation(residuals))) ** 2 - 1
        stretches = solve(gram, known, excess * self.multipliers, 1, float(excess.var()))
        # The constant alone sets the mean variance.
        level = np.clip(np.mean(excess * self.multipliers), -1, 1) - np.log(np.exp(_step(stretches, known)).mean())
        noise = deviation * np.exp((level + _step(stretches, blank)) / 2) * rng.standard_normal(blank.shape[1])
        drawn = centres + scales * (fitted(shifts, blank) + noise)
        return np.asarray(np.clip(special.ndtr(drawn), _TAIL, 1 - _TAIL))

    def draw_factors(self, chances: Floats, outcomes: Floats) -> Floats:
        """For each of some labels and each blank, what to multiply the model's probability by.

        `chances` has the model's probabilities of those labels in the known rows, and `outcomes` has 1 where a row
        has the label; both are (n_labels, n_rows). This is a multinomial regression, with the model as its offset.
        """
        rest, n_main = np.maximum(1 - chances.sum(0), 1e-12), self.known.n_main
        logits = np.zeros((len(chances), self.blank.values.shape[1]))
        for terms, multipliers in ((self.known.values[:n_main], 1.0), (self.known.values, self.multipliers)):
            moves = np.zeros(chances.shape)
            for label, (chance, outcome) in enumerate(zip(chances, outcomes, strict=True)):
                # Each label takes its own step. With this curvature they add up to Newton's step for all of them.
                others = max(1 - chance.mean(), 1e-3)
                gram = gram_of(terms, chance * (1 - chance) / others)
                coefficients = solve(gram, terms, (outcome - chance) * multipliers, n_main, others)
                moves[label] = _step(coefficients, terms)
                logits[label] += _step(coefficients, self.blank.values)
            chances = chances * np.exp(moves)
            total = chances.sum(0) + rest
            chances, rest = chances / total, rest / total
        return np.asarray(np.exp(logits))


def _fit_scores(gram: Floats, terms: Terms, ends: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
    """A normal score between each row's ends, and their deviation about a regression on the main terms."""
    bounds, means, deviation = _normal_scores(ends), np.zeros(1), 1.0
    for _ in range(_EM_STEPS if np.mean(ends[1] - ends[0]) > _COARSE else 1):
        low, high = special.ndtr((bounds - means) / deviation)
        scores = np.clip(means + deviation * _normal_scores(low + rng.random(len(low)) * (high - low)), *bounds)
        means = fitted(solve(gram, terms.values, scores, terms.n_main), terms.values)
        deviation = _deviation(scores - means)
    return scores, deviation


def _centres_and_scales(levels: Floats) -> tuple[Floats, Floats]:
    low, high = _normal_scores(levels)
    return (low + high) / 2, np.maximum((high - low) / 2, 0.05)


def _normal_scores(levels: Floats) -> Floats:
    return np.asarray(special.ndtri(np.clip(levels, _TAIL, 1 - _TAIL)))


def _deviation(residuals: Floats) -> float:
    """As if one more row had followed the model, so that a few rows cannot make it 0."""
    return float(np.sqrt((residuals @ residuals + 1) / (len(residuals) + 1)))


def _step(coefficients: Floats, terms: Singles) -> Floats:
    return np.clip(fitted(coefficients, terms), -_LONGEST_STEP, _LONGEST_STEP)
