import numpy as np
import pytest
from scipy import stats

from bayesloom.engine.numerics.normal_mixtures import NormalMixtures


@pytest.mark.parametrize("n_components", [1, 5, 24])
@pytest.mark.parametrize("level", [1e-4, 0.05, 0.5, 0.999])
def test_quantiles_and_masses_agree_with_scipy(n_components, level):
    rng, shape = np.random.default_rng(0), (300, n_components)
    weights = 0.8 * rng.dirichlet(np.full(n_components, 0.2), 300)
    means, deviations = rng.normal(50, 10, shape), np.exp(rng.normal(0, 3, shape))
    mixtures = NormalMixtures(weights, means, deviations)
    points = mixtures.quantile(np.full(300, 0.8 * level))
    masses = (weights * stats.norm.cdf(points[:, None], means, deviations)).sum(1)
    # The cdf's formula and the search for a quantile may each be 1e-7 off.
    assert masses == pytest.approx(0.8 * level, abs=2e-7)
    assert mixtures.cdf(points) == pytest.approx(masses, abs=1e-7)
