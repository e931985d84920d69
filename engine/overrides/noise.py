"""The noise around an override's predictions of a number, learnt from their errors on the table."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats
from bayesloom.engine.numerics.bisection import bisect_cdf

_MOST_PEAKS = 4
_ITERATIONS = 60
# A law that holds exactly is taken to hold to this share of its column's spread, or of its rounding step.
_SHARPEST, _SHARPEST_ROUNDED = 1e-5, 0.02
# No Gaussian reaches farther, in floating point.
_REACH = 9.0


class Noise(NamedTuple):
    """A scale mixture of Gaussians. A narrow one takes the rows that keep a law, and wide ones those that miss it."""

    centre: float
    weights: Floats
    deviations: Floats
    # The error is a share of the prediction, and not an amount.
    is_relative: bool

    def scales(self, predicted: Floats) -> Floats:
        """The unit of each prediction's error."""
        return np.maximum(np.abs(predicted), 1e-300) if self.is_relative else np.ones_like(predicted)

    def _standardized(self, errors: Floats) -> Floats:
        return (errors[..., None] - self.centre) / self.deviations

    def cdf(self, errors: Floats) -> Floats:
        return np.asarray(special.ndtr(self._standardized(errors)) @ self.weights)

    def density(self, errors: Floats) -> Floats:
        heights = self.weights / (self.deviations * np.sqrt(2 * np.pi))
        return np.asarray(np.exp(-(self._standardized(errors) ** 2) / 2) @ heights)

    def outlier_density(self, errors: Floats) -> Floats:
        """The density of a Cauchy distribution as wide as the widest Gaussian."""
        width = self.deviations.max()
        return np.asarray(1 / (np.pi * width * (1 + ((errors - self.centre) / width) ** 2)))

    def quantile(self, levels: Floats) -> Floats:
        reach = np.full(levels.shape, _REACH * self.deviations.max())
        return bisect_cdf(self.cdf, levels, self.centre - reach, self.centre + reach)[1]

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.normal(self.centre, rng.choice(self.deviations, n, p=self.weights), n)


def learn_noise(values: Floats, predicted: Floats, weights: Floats, step: float) -> Noise:
    """Fit the noise, choosing additive or relative errors and the number of Gaussians by BIC.

    `weights` have a mean of 1. `step` is what the values were rounded to, or 0.
    """
    least = step / np.sqrt(12) or _SHARPEST * (values.std() or np.abs(values).max() or 1.0)
    candidates = []
    for is_relative in (False, True) if (predicted > 0).all() and (values > 0).all() else (False,):
        scales = predicted if is_relative else np.ones(len(values))
        errors, unit = (values - predicted) / scales, float(np.median(scales))
        for n_peaks in range(1, _MOST_PEAKS + 1):
            noise, log_likelihood = _fit_scale_mixture(errors, weights, n_peaks, least / unit)
            # Draws are rounded again, so the variance that rounding added is taken out.
            variances = np.maximum(
                noise.deviations**2 - (step / unit) ** 2 / 12, (_SHARPEST_ROUNDED * step / unit) ** 2
            )
            score = log_likelihood - weights @ np.log(scales) - n_peaks * np.log(len(values))
            candidates.append((score, noise._replace(deviations=np.sqrt(variances), is_relative=is_relative)))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _fit_scale_mixture(errors: Floats, weights: Floats, n_peaks: int, least: float) -> tuple[Noise, float]:
    """Fit a scale mixture of Gaussians by EM. Also gives its log-likelihood, less a constant."""
    centre = float(np.median(errors))
    sizes = np.maximum(np.abs(errors - centre), least)
    deviations, shares = np.geomspace(np.median(sizes), sizes.max(), n_peaks), np.full(n_peaks, 1 / n_peaks)
    for _ in range(_ITERATIONS if n_peaks > 1 else 2):
        logs = np.log(shares / deviations)[:, None] - ((errors - centre) / deviations[:, None]) ** 2 / 2
        chances = np.exp(logs - (best := logs.max(0)))
        members = chances * (weights / chances.sum(0)) + 1e-300
        centre = float(np.average(errors, weights=(deviations.min() / deviations) ** 2 @ members))
        deviations = np.maximum(np.sqrt(members @ (errors - centre) ** 2 / members.sum(1)), least)
        shares = members.sum(1) / members.sum()
    return Noise(centre, shares, deviations, False), float(weights @ (best + np.log(chances.sum(0))))
