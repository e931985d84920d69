"""Numbers that are correlated within clusters."""

import numpy as np
import pandas as pd
import pytest
from crosscat_support import Table
from scipy import stats

COVARIANCE = np.array([[1, 0.95, 0.6], [0.95, 1, 0.75], [0.6, 0.75, 1]])
TRUTH = stats.multivariate_normal(cov=COVARIANCE)
N_DRAWS = 200_000
NOTHING = np.full((1, 3), np.nan)


@pytest.fixture(scope="module")
def ensemble():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(TRUTH.rvs(1500, rng), columns=list("abc"))
    table = Table(frame.mask(rng.random(frame.shape) < 0.15))
    models = [table.fit(seed) for seed in range(2)]
    assert all((model["link_of"] == 0).all() for model in models)
    return table.load(*models)


def test_a_gaussian_is_fitted_nearly_as_well_as_by_itself(ensemble):
    rows = TRUTH.rvs(5000, np.random.default_rng(1))
    assert ensemble.log_probability(rows).mean() > TRUTH.logpdf(rows).mean() - 0.1


def test_prediction_follows_the_regression(ensemble):
    rows = TRUTH.rvs(500, np.random.default_rng(1))
    slopes = np.linalg.solve(COVARIANCE[np.ix_([0, 2], [0, 2])], COVARIANCE[1, [0, 2]])
    deviation = np.sqrt(1 - slopes @ COVARIANCE[1, [0, 2]])
    assert np.std(ensemble.predict_numbers(rows, 1).quantile(0.5) - rows[:, [0, 2]] @ slopes) < deviation / 3


def test_integrating_a_number_out_gives_the_marginal(ensemble):
    grid = np.linspace(-8, 8, 4001)
    joint = np.exp(ensemble.log_probability(np.column_stack([np.full(4001, 0.4), grid, np.full(4001, -0.3)])))
    marginal = np.exp(ensemble.log_probability(np.array([[0.4, np.nan, -0.3]])))
    assert joint.sum() * (grid[1] - grid[0]) == pytest.approx(marginal[0], rel=1e-6)


@pytest.mark.parametrize("given", [NOTHING, np.array([[np.nan, np.nan, 0.5]])])
@pytest.mark.parametrize(
    "event", [{0: [[0.5, np.inf]]}, {0: [[0.5, np.inf]], 1: [[-np.inf, 0.6]]}, {0: [[-2, -1], [0, 1]], 1: [[-1, 0.3]]}]
)
def test_ranges_agree_with_rejection_sampling(ensemble, given, event):
    event, rng = {variable: np.array(region, float) for variable, region in event.items()}, np.random.default_rng(2)
    drawn = ensemble.sample(N_DRAWS, rng, given)
    is_inside = [((drawn[:, v] >= ends[:, :1]) & (drawn[:, v] <= ends[:, 1:])).any(0) for v, ends in event.items()]
    kept = drawn[np.all(is_inside, axis=0)]
    [mass] = np.exp(ensemble.log_probability(given, event) - ensemble.log_probability(given))
    assert mass == pytest.approx(len(kept) / N_DRAWS, abs=4 * np.sqrt(mass / N_DRAWS))
    within = ensemble.sample(4000, rng, given, event)
    assert all(stats.ks_2samp(within[:, v], kept[:, v]).pvalue > 1e-4 for v in range(3))


def test_pairwise_information_is_that_of_the_densities(ensemble):
    model = ensemble.models[0]
    rows = model.sample(2000, np.random.default_rng(3))
    score = lambda *kept: model.log_probability(np.where(np.isin(range(3), kept), rows, np.nan)).mean()  # noqa: E731
    expected = [[score(a, b) - score(a) - score(b) for b in range(3)] for a in range(3)]
    np.testing.assert_allclose(model.pairwise_information(rows, range(3)), expected, atol=1e-9)
    assert expected[0][1] == pytest.approx(-0.5 * np.log(1 - 0.95**2), abs=0.1)


def test_masses_of_a_rounded_number_in_a_covariance_block_sum_to_one():
    rng = np.random.default_rng(0)
    whole = np.round(rng.normal(0, 12, 1000))
    table = Table(pd.DataFrame({"whole": whole, "twice": 2 * whole + rng.normal(0, 0.5, 1000)}))
    ensemble, values = table.ensemble(), np.arange(-200.0, 200)
    for twice in (-20.3, 0.9, 7.1):
        joint = ensemble.log_probability(np.column_stack([values, np.full(400, twice)]))
        assert np.exp(joint - ensemble.log_probability(np.array([[np.nan, twice]]))).sum() == pytest.approx(1, abs=0.01)


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    values = (
        rng.normal(size=(200, 1)) + np.repeat(rng.normal(size=(200, 20)), 3, axis=1) + 0.2 * rng.normal(size=(200, 60))
    )
    table = Table(pd.DataFrame(values).rename(columns=str))
    return table.rows, table.ensemble()


def test_cells_common_to_all_rows_are_weighed_as_if_for_each(wide):
    rows, ensemble = wide
    varied = np.where(np.isin(range(60), [0, 1, 7, 30]), rows[:5], rows[0])
    one_by_one = [ensemble.log_probability(row[None])[0] for row in varied]
    np.testing.assert_allclose(ensemble.log_probability(varied), one_by_one, rtol=1e-9)


def test_a_remembered_row_is_predicted_as_a_fresh_one_is(wide):
    rows, ensemble = wide
    fresh, holed = ensemble.predict_numbers(rows[:20], 4).quantile(0.5), np.where(np.arange(60) == 4, np.nan, rows[:20])
    for _ in range(2):
        np.testing.assert_allclose(ensemble.predict_numbers(holed, 4).quantile(0.5), fresh, atol=1e-6)
    assert np.isfinite(ensemble.models[0].pairwise_information(rows, range(60))).all()
