"""Imputation for a linear regression, in which a number's blanks are drawn on the regression's own scale.

Least squares hangs on the tails, where models differ most, and a model of a skewed number biases it even when the
model fits well (von Hippel, 2013). A linear imputation keeps the means and covariances, which are all that it reads.
"""

from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.inference.imputation.chains import Imputer
from bayesloom.engine.inference.imputation.least_squares import draw_coefficients, draw_multipliers, fitted, gram_of
from bayesloom.engine.inference.imputation.terms import terms_of
from bayesloom.engine.protocol import Dataset, Density, Ensemble

_MOST_CLASSES = 200


class LinearImputer(Imputer):
    """The models start each chain, say which cells apply, and draw the labels. A number's fills are not rounded."""

    def __init__(self, ensemble: Ensemble, dataset: Dataset, variables: Sequence[int]) -> None:
        super().__init__(ensemble, dataset, variables)
        self._regression_terms = [
            term._replace(farthest=np.inf)
            for j in variables
            for term in terms_of(j, dataset.column(j), dataset.variables[j].labels, _MOST_CLASSES)
        ]

    def _split_targets(self, blank_shares: Floats) -> list[list[int]]:
        """All at once: a linear regression cannot leave a variable out of some of its rows."""
        return [self._targets]

    def _draw_labels(
        self, model: Density, rows: Floats, target: int, known: Ints, blanks: Ints, rng: np.random.Generator
    ) -> Floats:
        """A model can be given only values that their columns could hold."""
        rows = rows.copy(order="F")
        for j, places in self.blanks.items():
            if (support := self._dataset.variables[j].support) is not None:
                places = places[np.isfinite(rows[places, j])]
                rows[places, j] = support.snap(rows[places, j])
        return super()._draw_labels(model, rows, target, known, blanks, rng)

    def _draw_numbers(
        self, model: Density, rows: Floats, target: int, known: Ints, blanks: Ints, rng: np.random.Generator
    ) -> Floats:
        """Regress on the regression's other variables, and on any other terms that explain more than chance."""
        if (standard := next((term for term in self._regression_terms if term.variable == target), None)) is None:
            return np.full(len(blanks), rows[known[0], target])
        kept = [term.of(rows[:, term.variable]) for term in self._regression_terms if term.variable != target]
        constant, others = np.split(self._predictors.at(target, rows).values, [1])
        design, n_kept = np.vstack([constant, *kept, others], dtype=np.float32), 1 + len(kept)

        weights = np.ones(len(known)) if self._dataset.weights is None else self._dataset.weights[known]
        if not weights.any():
            return np.asarray(rows[blanks, target])
        roots, outcomes = np.sqrt(weights / weights.mean()), standard.of(rows[known, target])
        scaled = design[:, known] * roots.astype(np.float32)
        multipliers = draw_multipliers(len(known), n_kept, self._groups_of(known), rng)
        coefficients = draw_coefficients(gram_of(scaled), scaled, outcomes * roots, n_kept, multipliers)
        # Those about drawn coefficients make up for what fitting took from their variance.
        residuals = outcomes - fitted(coefficients, design[:, known])
        residuals -= np.average(residuals, weights=weights)
        noise = rng.choice(residuals, len(blanks), p=weights / weights.sum())
        return np.asarray(standard.centre + standard.scale * (fitted(coefficients, design[:, blanks]) + noise))
