"""The hyperpriors: discrete, over grids that depend only on the size of the table.

The grids stop short of the concentrations at which clusters would all look alike. So a column pays
for being in a view that tells nothing about it, and does better on its own.
"""

from functools import lru_cache

import numpy as np
from scipy.special import gammaln

from bayesloom.engine.arrays import Floats, Ints

# The prior probability that a column is related to nothing.
ALONE = 0.75
# A variable's hyperparameters are a row of (symbol concentration, kappa, nu, nu * variance).
STARTING_HYPERS = np.array([2.0, 0.25, 4.0, 0.8])
# A prior flat in the logarithm would let a view that explains nothing drift to hundreds of tiny
# clusters, which any column can join at no cost.
CONCENTRATIONS = np.geomspace(0.2, 2000, 48)
LOG_CONCENTRATION_PRIOR = np.log(CONCENTRATIONS / (1 + CONCENTRATIONS) ** 3)

_STEPS = np.linspace(0, 1, 16)
_DEGREES_OF_FREEDOM = (2.0, 6.0, 24.0, 128.0)


def most_prior_rows(n_rows: int, is_alone: bool) -> float:
    """The most rows that a prior may count for. Only a column on its own may simply follow its own frequencies."""
    return n_rows * 8.0 if is_alone else n_rows / 32


def symbol_grids(strongest: float, n_symbols: Ints) -> Floats:
    """Dirichlet concentrations, shaped (n_columns, 16)."""
    weakest = 0.1
    return np.asarray(weakest * (np.maximum(strongest, 2.0 * n_symbols + 2)[:, None] / weakest) ** _STEPS)


@lru_cache(maxsize=256)
def point_grid(strongest: float) -> Floats:
    """Rows of kappa, nu and nu * variance, shaped (3, 64).

    Points have unit variance, so the variance within clusters fixes that between them, and with it kappa.
    """
    kappa = np.tile(np.geomspace(1e-4, max(strongest, 4), 16), len(_DEGREES_OF_FREEDOM))
    nu = np.repeat(_DEGREES_OF_FREEDOM, 16)
    return np.array([kappa, nu, nu * kappa / (1 + kappa)])


def predictive_gaussians(moments: Floats, hypers: Floats) -> tuple[Floats, Floats]:
    """The mean and deviation of the posterior predictive Student t; the leading axes broadcast."""
    (count, total, squares), (_, kappa, nu, scatter) = np.moveaxis(moments, -1, 0), np.moveaxis(hypers, -1, 0)
    means = total / (kappa + count)
    scatter = scatter + np.maximum(squares - total * means, 0)
    return means, np.sqrt(scatter * (1 + 1 / (kappa + count)) / (nu + np.maximum(count - 2, 0)))


def draw_concentration(n_items: int, n_groups: int, rng: np.random.Generator) -> float:
    """Draw a Chinese restaurant's concentration given its partition; with no items, from the prior."""
    grid = CONCENTRATIONS
    log_likelihoods = n_groups * np.log(grid) + gammaln(grid) - gammaln(grid + n_items)
    return float(grid[draw_index(LOG_CONCENTRATION_PRIOR + log_likelihoods, rng)])


def draw_partition(n_items: int, concentration: float, rng: np.random.Generator) -> Ints:
    """Draw from the Chinese restaurant process, by letting each item copy a random earlier one."""
    items = np.arange(n_items)
    picks = (rng.random(n_items) * (items + concentration)).astype(np.intp)
    founders = np.minimum(picks, items)
    while not np.array_equal(further := founders[founders], founders):
        founders = further
    return np.take(np.cumsum(founders == items, dtype=np.int32) - 1, founders)


def draw_index(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """Draw along the last axis in proportion to exp(log_weights)."""
    return np.asarray((log_weights + rng.gumbel(size=log_weights.shape)).argmax(-1))
