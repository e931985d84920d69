"""Overrides on top of models whose answers are known, against closed forms and enumeration."""

import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from bayesloom.engine.overrides.ensemble import with_overrides
from bayesloom.engine.overrides.fitting import Override, fit_overrides
from bayesloom.engine.overrides.noise import learn_noise
from bayesloom.engine.protocol import Dataset, Ensemble, is_within
from bayesloom.engine.variables.support import Support
from bayesloom.engine.variables.variable import Variable

NAN, INF = np.nan, np.inf


def condition(mean, covariance, row):
    """A Gaussian given a row's cells. Those have no variance left."""
    known = ~np.isnan(row)
    gain = covariance[:, known] @ np.linalg.inv(covariance[np.ix_(known, known)])
    return mean + gain @ (row[known] - mean[known]), covariance - gain @ covariance[known]


def log_gaussian(mean, covariance, row):
    known = ~np.isnan(row)
    return (
        stats.multivariate_normal.logpdf(row[known], mean[known], covariance[np.ix_(known, known)])
        if known.any()
        else 0
    )


class Gaussian(Ensemble):
    """It takes rows that all have the same blanks, and an event of one interval."""

    def __init__(self, covariance):
        self.covariance = covariance

    def _given(self, rows):
        known = ~np.isnan(rows[0])
        gain = self.covariance[:, known] @ np.linalg.inv(self.covariance[np.ix_(known, known)])
        return rows[:, known] @ gain.T, self.covariance - gain @ self.covariance[known]

    def log_probability(self, rows, event=None):
        known, logs = ~np.isnan(rows[0]), np.zeros(len(rows))
        if known.any():
            logs += stats.multivariate_normal.logpdf(rows[:, known], cov=self.covariance[np.ix_(known, known)])
        for j, [(low, high)] in (event or {}).items():
            marginals = None if known[j] else self.predict_numbers(rows, j)
            logs += 0 if known[j] else np.log(marginals.cdf(high) - marginals.cdf(low))
        return logs

    def predict_numbers(self, rows, target):
        means, covariance = self._given(rows)
        normal = stats.norm(means[:, target], np.sqrt(covariance[target, target]))
        return SimpleNamespace(cdf=normal.cdf, quantile=normal.ppf)

    def sample(self, n_rows, rng, given=None, event=None, targets=None):
        rows = np.array(np.broadcast_to(given, (n_rows, given.shape[1])))
        for j in [j for j in dict.fromkeys([*(event or {}), *targets]) if np.isnan(rows[0, j])]:
            marginals, [(low, high)] = self.predict_numbers(rows, j), (event or {}).get(j, [(-INF, INF)])
            rows[:, j] = marginals.quantile(rng.uniform(marginals.cdf(low), marginals.cdf(high)))
        return rows[:, targets]


def linear_world(deviation):
    """z, a and b are correlated; y = 2a - b and w = y + a, each with noise. The models blur y and w."""
    rng, names = np.random.default_rng(0), "zabyw"
    loadings = np.array([[1, 0, 0], [0.6, 0.8, 0], [0.3, 0.4, 0.8], [0.9, 1.2, -0.8], [1.5, 2, -0.8]])
    table = rng.normal(size=(2000, 3)) @ loadings.T
    table[:, 3:] += deviation * rng.normal(size=(2000, 2)).cumsum(1)
    variables = [Variable(name, "numerical", np.dtype(float), support=Support()) for name in names]
    overrides = [Override(4, [3, 1], "sum", np.add, {}), Override(3, [1, 2], "law", lambda a, b: 2 * a - b, {})]
    fitted = fit_overrides(overrides, Dataset(variables, lambda j: table[:, j], np.arange(2000)))
    # The truth takes the noise as it was learnt, so that only the inference is under test.
    (y_centre, _, [y_deviation], _), (w_centre, _, [w_deviation], _) = (fitted.conditionals[j].noise for j in (3, 4))
    noise = np.array([[0, 0], [0, 0], [0, 0], [y_deviation, 0], [y_deviation, w_deviation]])
    mean, covariance = np.array([0, 0, 0, y_centre, y_centre + w_centre]), loadings @ loadings.T + noise @ noise.T
    model = with_overrides(Gaussian(loadings @ loadings.T + np.diag([0, 0, 0, 0.3, 0.5])), fitted)
    return SimpleNamespace(model=model, mean=mean, covariance=covariance)


@pytest.fixture(scope="module", params=[0.5, 0.002], ids=["loose", "sharp"])
def world(request):
    return linear_world(request.param)


# Each row, and the tolerance in deviations or nats. One blank input is integrated, so only interpolation errs. Further
# ones are drawn, 4,096 times, of which some hundreds count.
ROWS = [
    ([0.3, 1.0, -0.5, NAN, NAN], 1e-3),
    ([0.3, 1.0, NAN, NAN, NAN], 0.02),
    ([0.3, NAN, -0.5, 1.7, NAN], 0.02),
    ([NAN, NAN, -0.5, 5.0, NAN], 0.02),
    ([NAN, 1.0, 0.4, NAN, 2.6], 0.02),
    ([NAN, NAN, NAN, 2.5, NAN], 0.1),
    ([-1.0, NAN, NAN, NAN, NAN], 0.1),
]


@pytest.mark.parametrize(("row", "tolerance"), ROWS)
def test_densities_are_those_of_the_joint_gaussian(world, row, tolerance):
    rows = np.array([row])
    assert world.model.log_probability(rows)[0] == pytest.approx(
        log_gaussian(world.mean, world.covariance, rows[0]), abs=tolerance
    )


@pytest.mark.parametrize(("row", "tolerance"), ROWS)
def test_predictions_go_either_way(world, row, tolerance):
    means, covariance = condition(world.mean, world.covariance, np.array(row))
    for target in np.flatnonzero(np.isnan(row)).tolist():
        marginals, deviation = world.model.predict_numbers(np.array([row]), target), np.sqrt(covariance[target, target])
        for level in (0.05, 0.5, 0.9):
            exact = stats.norm.ppf(level, means[target], deviation)
            assert marginals.quantile(level)[0] == pytest.approx(exact, abs=2 * tolerance * deviation)
            assert marginals.cdf(np.array([exact]))[0] == pytest.approx(level, abs=tolerance)


@pytest.mark.parametrize(("row", "tolerance"), ROWS)
def test_draws_go_either_way(world, row, tolerance):
    means, covariance = condition(world.mean, world.covariance, np.array(row))
    drawn, blank = world.model.sample(20_000, np.random.default_rng(1), np.array([row])), np.isnan(row)
    assert (drawn[:, ~blank] == np.array(row)[~blank]).all()
    deviations = np.sqrt(np.diag(covariance)[blank])
    standardized = (drawn[:, blank] - means[blank]) / deviations
    # The draws' own standard errors are 0.01 at most.
    np.testing.assert_allclose(standardized.mean(0), 0, atol=0.03 + tolerance)
    correlations = covariance[np.ix_(blank, blank)] / np.outer(deviations, deviations)
    np.testing.assert_allclose(np.cov(standardized.T), correlations.squeeze(), atol=0.04 + tolerance)


def test_a_chain_is_followed_back_through_a_blank():
    world, row = linear_world(0.5), np.array([NAN, 0.5, NAN, NAN, 2.0])
    means, covariance = condition(world.mean, world.covariance, row)
    drawn = world.model.sample(20_000, np.random.default_rng(1), row[None])
    # b is drawn 4,096 times, of which most count.
    np.testing.assert_allclose(drawn.mean(0), means, atol=0.04)
    np.testing.assert_allclose(np.cov(drawn.T), covariance, atol=0.04)
    exact = log_gaussian(world.mean, world.covariance, row)
    assert world.model.log_probability(row[None])[0] == pytest.approx(exact, abs=0.04)


def test_many_rows_each_get_their_own_answer(world):
    rows = np.random.default_rng(2).multivariate_normal(world.mean, world.covariance, 5000)
    rows[:, [1, 4]] = NAN
    exact = np.array([condition(world.mean, world.covariance, row)[0][1] for row in rows])
    deviation = np.sqrt(condition(world.mean, world.covariance, rows[0])[1][1, 1])
    # These integrals are coarser than a single row's.
    np.testing.assert_allclose(world.model.predict_numbers(rows, 1).quantile(0.5), exact, atol=0.05 * deviation)
    drawn = world.model.sample(len(rows), np.random.default_rng(3), rows, None, [1])[:, 0]
    assert stats.kstest((drawn - exact) / deviation, "norm").pvalue > 0.001


def test_surprisal_is_that_of_each_cell_given_the_rest(world):
    rows = np.random.default_rng(4).multivariate_normal(world.mean, world.covariance, 20)
    rows[:, 4] = NAN
    whole = np.array([log_gaussian(world.mean, world.covariance, row) for row in rows])
    for target, surprisals in enumerate(world.model.surprisals(rows, range(4)).T):
        rests = [log_gaussian(world.mean, world.covariance, np.where(np.arange(5) == target, NAN, row)) for row in rows]
        np.testing.assert_allclose(surprisals, rests - whole, atol=0.02)


def test_ranges_are_conditions_and_events_on_either_side(world):
    given, nothing = np.array([[NAN, NAN, 0.5, NAN, NAN]]), np.full((1, 5), NAN)
    on_a, on_y = {1: np.array([[0.2, INF]])}, {3: np.array([[-1.0, 1.0]])}
    means, covariance = condition(world.mean, world.covariance, given[0])
    a = stats.norm(means[1], np.sqrt(covariance[1, 1]))

    def chance_of_y(value):
        mean, left = condition(world.mean, world.covariance, np.array([NAN, value, 0.5, NAN, NAN]))
        return np.diff(stats.norm.cdf([-1, 1], mean[3], np.sqrt(left[3, 3])))[0]

    both = integrate.quad(lambda value: a.pdf(value) * chance_of_y(value), 0.2, 6, points=[0.75])[0]
    y_alone = np.diff(stats.norm.cdf([-1, 1], means[3], np.sqrt(covariance[3, 3])))[0]
    assert np.exp(world.model.log_conditional(nothing, on_y, given, on_a))[0] == pytest.approx(
        both / a.sf(0.2), abs=0.002
    )
    assert np.exp(world.model.log_conditional(nothing, on_a, given, on_y))[0] == pytest.approx(
        both / y_alone, abs=0.002
    )
    drawn = world.model.sample(20_000, np.random.default_rng(5), given, on_y)
    assert is_within(drawn[:, 3], on_y[3]).all()
    # Three standard errors.
    assert (drawn[:, 1] > 0.2).mean() == pytest.approx(both / y_alone, abs=0.011)


class Table(Ensemble):
    """Any joint over a few values, as a list of rows with their chances."""

    def __init__(self, rows, chances):
        self.rows, self.chances = rows, chances

    def matching(self, rows, event=None):
        is_met = np.all([is_within(self.rows[:, j], region) for j, region in (event or {}).items()], axis=0)
        distinct, repeats = np.unique(np.nan_to_num(rows, nan=-1), axis=0, return_inverse=True)
        is_match = ((distinct[:, None] == self.rows) | (distinct[:, None] < 0)).all(2)
        return (is_match * is_met * self.chances)[repeats.ravel()]

    def log_probability(self, rows, event=None):
        with np.errstate(divide="ignore"):
            return np.log(self.matching(rows, event).sum(1))

    def predict_labels(self, rows, target):
        chances = self.matching(rows) @ (self.rows[:, [target]] == np.unique(self.rows[:, target]))
        return chances / chances.sum(1, keepdims=True)

    def predict_numbers(self, rows, target):
        chances, values = self.predict_labels(rows, target).cumsum(1), np.unique(self.rows[:, target])
        return SimpleNamespace(
            cdf=lambda at: (chances * (values <= at[:, None])).max(1),
            quantile=lambda level: values[(chances < np.reshape(level, (-1, 1))).sum(1)],
        )

    def sample(self, n_rows, rng, given=None, event=None, targets=None):
        totals = self.matching(given, event).cumsum(1)
        return self.rows[(totals < rng.random((n_rows, 1)) * totals[:, -1:]).sum(1)][:, targets]


@pytest.fixture(scope="module")
def shop():
    """A colour, a count and a town; and whether an order is big, which an override works out from the first two."""
    rng, labels = np.random.default_rng(0), [["red", "blue"], None, ["x", "y", "z"], ["no", "yes"]]
    variables = [
        Variable(name, "nominal", np.dtype(object), pd.Index(listed))
        if listed
        else Variable(name, "counts", np.dtype(int), support=Support(0, 40, 1))
        for name, listed in zip(["colour", "count", "town", "big"], labels, strict=True)
    ]
    rows = np.array(list(itertools.product(range(2), range(41), range(3), range(2))), float)
    models = Table(rows, rng.dirichlet(np.ones(len(rows))))

    def is_big(colour, count):
        return np.where(count > np.where(colour == "red", 10, 30), "yes", "no")

    table = models.sample(500, rng, np.full((1, 4), NAN), None, range(4))
    table[:, 3] = (table[:, 1] > 10 + 20 * table[:, 0]) ^ (rng.random(500) < 0.1)
    fitted = fit_overrides(
        [Override(3, [0, 1], "is_big", is_big, {})], Dataset(variables, lambda j: table[:, j], np.arange(500))
    )
    slip_rate, frequencies = fitted.conditionals[3].slip_rate, fitted.conditionals[3].frequencies
    law = (1 - slip_rate) * (rows[:, 3] == (rows[:, 1] > 10 + 20 * rows[:, 0])) + slip_rate * frequencies[
        rows[:, 3].astype(int)
    ]
    others = np.exp(models.log_probability(np.where(np.arange(4) == 3, NAN, rows)))
    return SimpleNamespace(model=with_overrides(models, fitted), exact=Table(rows, others * law), slip_rate=slip_rate)


def test_labels_and_counts_agree_with_enumeration(shop):
    # A tenth of the labels were flipped, which is as if a fifth were drawn afresh. The standard error is 0.027.
    assert shop.slip_rate == pytest.approx(0.2, abs=0.06)
    for row in itertools.product([NAN, 1], [NAN, 20], [NAN, 2], [NAN, 0, 1]):
        rows = np.array([row], float)
        # With both inputs blank, the colour is drawn 4,096 times. Otherwise everything is summed.
        tolerance = 0.03 if np.isnan(row[:2]).all() else 1e-9 if np.isnan(row[0]) else 0.004
        assert shop.model.log_probability(rows) == pytest.approx(shop.exact.log_probability(rows), abs=tolerance)
        for target in [j for j in (0, 2, 3) if np.isnan(row[j])]:
            found, exact = (model.predict_labels(rows, target) for model in (shop.model, shop.exact))
            np.testing.assert_allclose(found, exact, atol=tolerance)
        for count in (0.0, 10.0, 30.5, 39.0) if np.isnan(row[1]) else ():
            found, exact = (model.predict_numbers(rows, 1).cdf(np.array([count])) for model in (shop.model, shop.exact))
            assert found == pytest.approx(exact, abs=tolerance)


def test_draws_of_labels_and_counts_agree_with_enumeration(shop):
    given, event = np.array([[0, NAN, NAN, NAN]]), {3: np.array([[0.0, 0.0]]), 1: np.array([[3.0, 8.0], [15.0, 25.0]])}
    drawn = shop.model.sample(20_000, np.random.default_rng(1), given, event)
    [chances] = shop.exact.matching(given, event)
    counts = (drawn[:, None] == shop.exact.rows[chances > 0]).all(2).sum(0)
    assert counts.sum() == len(drawn)
    assert stats.chisquare(counts, chances[chances > 0] / chances.sum() * len(drawn)).pvalue > 0.001


def test_noise_is_learnt_as_an_amount_or_a_share_with_its_slips():
    rng, ones = np.random.default_rng(0), np.ones(4000)
    predicted = rng.lognormal(5, 1, 4000)
    added = learn_noise(predicted + rng.normal(3, 0.5, 4000), predicted, ones, 0.0)
    # Each tolerance is three standard errors.
    assert not added.is_relative
    assert (added.centre, *added.deviations) == pytest.approx((3, 0.5), abs=0.024)
    errors = rng.normal(0, np.where(rng.random(4000) < 0.05, 0.2, 0.001))
    shared = learn_noise(predicted * (1 + errors), predicted, ones, 0.0)
    assert shared.is_relative
    assert shared.deviations == pytest.approx([0.001, 0.2], rel=0.15)
    assert shared.weights == pytest.approx([0.95, 0.05], abs=0.011)
    rounded = learn_noise((predicted + rng.normal(0, 0.5, 4000)).round(), predicted, ones, 1.0)
    assert rounded.deviations == pytest.approx([0.5], abs=0.023)
