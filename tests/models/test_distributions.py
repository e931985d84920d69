"""Each distribution against SciPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesloom as bl

# Ours, SciPy's, and SciPy's maximum-likelihood fit in the order of our parameters.
CASES = {
    "normal": (bl.Normal(3, 2), stats.norm(3, 2), stats.norm.fit),
    "lognormal": (bl.LogNormal(1, 0.5), stats.lognorm(0.5, scale=np.e), lambda x: stats.norm.fit(np.log(x))),
    "exponential": (bl.Exponential(4), stats.expon(scale=0.25), lambda x: [1 / stats.expon.fit(x, floc=0)[1]]),
    "halfnormal": (bl.HalfNormal(2), stats.halfnorm(scale=2), lambda x: stats.halfnorm.fit(x, floc=0)[1:]),
    "gamma": (
        bl.Gamma(2.5, 4),
        stats.gamma(2.5, scale=0.25),
        lambda x: np.array(stats.gamma.fit(x, floc=0))[[0, 2]] ** [1, -1],
    ),
    "beta": (bl.Beta(0.7, 3), stats.beta(0.7, 3), lambda x: stats.beta.fit(x, floc=0, fscale=1)[:2]),
    "uniform": (bl.Uniform(-1, 3), stats.uniform(-1, 4), lambda x: [x.min(), x.max()]),
    "student": (bl.StudentT(4, 1, 2), stats.t(4, 1, 2), stats.t.fit),
    "poisson": (bl.Poisson(3.5), stats.poisson(3.5), lambda x: [x.mean()]),
    "bernoulli": (bl.Bernoulli(0.3), stats.bernoulli(0.3), lambda x: [x.mean()]),
}
COVARIANCE = np.array([[2.0, 0.8, -0.5], [0.8, 1.0, 0.2], [-0.5, 0.2, 1.5]])
MEAN = np.array([1.0, -2.0, 0.5])


@pytest.mark.parametrize("name", CASES)
def test_density_fit_and_draws_match_scipy(name):
    ours, theirs, fit = CASES[name]
    points = np.array([-2, 0.25, 0.5, 1, 2, 7.0, 0])
    expected = getattr(theirs, "logpdf", getattr(theirs, "logpmf", None))(points)
    assert_allclose(ours.log_probability(points), expected, atol=1e-12)
    assert ours.log_probability(np.nan) == pytest.approx(0, abs=1e-12)

    x = theirs.rvs(2000, random_state=0)
    fitted = type(ours).from_samples(x)
    # SciPy fits a t by a simplex search, which stops sooner than EM does.
    tolerance = 2e-3 if name == "student" else 1e-7
    assert_allclose([getattr(fitted, each) for each in fitted.parameter_names], fit(x), rtol=tolerance)
    assert stats.ks_2samp(ours.sample(2000, random_state=1), x).pvalue > 1e-3
    assert_allclose(type(ours).from_json(fitted.to_json()).log_probability(x), fitted.log_probability(x), rtol=0)


@pytest.mark.parametrize("name", CASES)
def test_weights_blanks_and_batches_leave_a_fit_unchanged(name):
    kind, x = type(CASES[name][0]), CASES[name][1].rvs(300, random_state=0).astype(float)
    weights = np.random.default_rng(0).integers(0, 4, len(x))
    expected = kind.from_samples(x.repeat(weights)).log_probability(x)
    gappy = kind.from_samples(np.append(x, np.nan), np.append(weights, 5), batch_size=70)
    assert_allclose(gappy.log_probability(x), expected, rtol=1e-3 if name == "student" else 1e-9)


@pytest.mark.parametrize("width", [1, 3, 17, 40])
def test_multivariate_normal_matches_scipy(width):
    rng = np.random.default_rng(width)
    x = rng.normal(size=(501, width)) @ (np.eye(width) + rng.normal(size=(width, width)) / 20) + 5
    fitted = bl.MultivariateNormal.from_samples(x)
    assert_allclose(fitted.covariance, np.atleast_2d(np.cov(x.T, bias=True)), atol=1e-12)
    assert_allclose(fitted.log_probability(x), stats.multivariate_normal(x.mean(0), fitted.covariance).logpdf(x))
    for kind, variance in ("diagonal", x.var(0)), ("spherical", x.var(0).mean()):
        fitted = bl.MultivariateNormal.from_samples(x, covariance_type=kind)
        assert_allclose(fitted.log_probability(x), stats.norm(x.mean(0), np.sqrt(variance)).logpdf(x).sum(1))


def test_blanks_of_a_multivariate_normal_are_integrated_out():
    rows = np.array([[0.3, np.nan, 1.0], [np.nan, np.nan, 2.0], [np.nan] * 3])
    outer = stats.multivariate_normal(MEAN[[0, 2]], COVARIANCE[np.ix_([0, 2], [0, 2])])
    expected = [outer.logpdf([0.3, 1.0]), stats.norm(0.5, 1.5**0.5).logpdf(2), 0]
    assert_allclose(bl.MultivariateNormal(MEAN, COVARIANCE).log_probability(rows), expected, atol=1e-12)


def test_correlated_normals_are_recovered_and_imputed_through_blanks():
    rng = np.random.default_rng(0)
    x = rng.multivariate_normal(MEAN, COVARIANCE, 20_000)
    x[rng.random(x.shape) < 0.3] = np.nan
    fitted = bl.MultivariateNormal.from_samples(x)
    # Standard errors are about 0.02.
    assert_allclose(fitted.covariance, COVARIANCE, atol=0.07)
    expected = fitted.mean[1:] + fitted.covariance[0, 1:] / fitted.covariance[0, 0] * (3 - fitted.mean[0])
    assert_allclose(fitted.impute([[3, np.nan, np.nan]])[0], [3, *expected])


def test_a_huge_mean_does_not_swamp_the_variance():
    noise = np.random.default_rng(0).normal(size=(50_000, 2))
    assert_allclose(bl.Normal.from_samples(noise + 1e9, batch_size=999).std, noise.std(0), rtol=1e-6)
    fitted = bl.MultivariateNormal.from_samples(noise + 1e9, batch_size=999)
    assert_allclose(fitted.covariance, np.cov(noise.T, bias=True), atol=1e-5)


def test_dirichlet_matches_scipy_and_its_marginals_are_betas():
    alpha = [2.0, 0.8, 5.0]
    x = stats.dirichlet(alpha).rvs(5000, random_state=0)
    assert_allclose(bl.Dirichlet(alpha).log_probability(x), stats.dirichlet(alpha).logpdf(x.T))
    assert_allclose(bl.Dirichlet(alpha).log_probability([0.3, np.nan, np.nan]), stats.beta(2, 5.8).logpdf(0.3))
    fitted = bl.Dirichlet.from_samples(x)
    assert_allclose(fitted.alpha, alpha, rtol=0.06)
    assert fitted.log_probability(x).sum() >= stats.dirichlet(alpha).logpdf(x.T).sum()
    assert_allclose(fitted.sample(10, random_state=0).sum(1), 1)


def test_zero_inflation_of_a_count_and_of_an_amount():
    truth = bl.ZeroInflated(bl.Poisson(2), 0.3)
    assert_allclose(truth.probability([0, 3, np.nan]), [0.3 + 0.7 * np.exp(-2), 0.7 * stats.poisson(2).pmf(3), 1])
    x = truth.sample(5000, random_state=0)
    fitted = bl.ZeroInflated.from_samples(x, tol=1e-14)
    # The maximum matches the mean and the share of zeros.
    assert_allclose([fitted.impute([np.nan])[0], fitted.probability(0)], [x.mean(), (x == 0).mean()], rtol=1e-5)
    assert_allclose([fitted.p, fitted.distribution.rate], [0.3, 2], rtol=0.07)

    paid = bl.Model.from_json(bl.ZeroInflated(bl.Gamma).fit([0, 0, 0, 1.5, 2.5, np.nan]).to_json())
    assert paid.probability(0) == pytest.approx(0.6)
    assert paid.distribution.shape / paid.distribution.rate == pytest.approx(2)
    classes = np.repeat([0, 1], 5000)
    both = bl.NaiveBayes.from_samples(bl.ZeroInflated, np.column_stack([np.append(x, 3 * x)] * 2), classes)
    assert both.predict([[9, 6], [1, 2]]).tolist() == [1, 0]


def test_a_blank_column_is_named():
    with pytest.warns(bl.ModelWarning, match=r"columns \['b'\] of X are all blank"):
        bl.Normal.from_samples(pd.DataFrame({"a": [1.0, 2.0], "b": np.nan}))


def test_kernel_densities():
    x, grid = np.random.default_rng(0).normal(size=200), np.linspace(-6, 6, 6001)
    assert_allclose(bl.KernelDensity.from_samples(x).probability(grid), stats.gaussian_kde(x)(grid), atol=1e-12)
    for kernel in "uniform", "triangle":
        density = bl.KernelDensity(x, 0.5, kernel)
        assert density.probability(grid).sum() * 0.002 == pytest.approx(1, abs=2e-3)
        assert np.abs(density.sample(500, random_state=0)[:, None] - x).min(1).max() <= 0.5


def test_tables():
    pairs = [("a", 1), ("a", 1), ("a", 2), ("b", 2)]
    joint, conditional = bl.JointCategorical.from_samples(pairs), bl.ConditionalCategorical.from_samples(pairs)
    assert_allclose(joint.probability([("a", 1), ("a", None), (None, 2)]), [0.5, 0.75, 0.5])
    assert_allclose(conditional.probability([("a", 1), ("b", 2), ("b", None)]), [2 / 3, 1, 1])
    assert set(joint.sample(50, given={0: "b"}, random_state=0)[:, 1]) == {2}
    smoothed = bl.Categorical.from_samples(list("aab"), pseudocount=1)
    assert dict(zip(smoothed.labels, smoothed.probabilities, strict=True)) == {"a": 0.6, "b": 0.4}


def test_independent_components_take_mixed_columns_by_name():
    frame = pd.DataFrame({"colour": list("rrgb"), "size": [1.0, 2, 3, 6], "visits": [0, 1, 1, 2]})
    model = bl.IndependentComponents({"visits": bl.Poisson, "colour": bl.Categorical, "size": bl.Normal}).fit(frame)
    expected = np.log([0.5, 0.5, 0.25, 0.25]) + stats.poisson(1).logpmf(frame.visits)
    assert_allclose(model.log_probability(frame), expected + stats.norm(3, 3.5**0.5).logpdf(frame["size"]))
    assert set(model.sample(20, random_state=0).columns) == set(frame)


def test_summaries_accumulate_and_meet_new_labels():
    model = bl.Categorical().summarize(["b", "b"]).summarize(["a", "b"]).from_summaries()
    assert model.probability("a") == pytest.approx(0.25)
    assert bl.Normal(0, 1).fit([8, 12], inertia=0.25).mean == 7.5
    assert bl.Normal(0, 1).freeze().fit([8, 12]).mean == 0
    assert bl.Normal(0, 1).freeze().thaw().fit([8, 12]).mean == 10


def test_weights_count():
    assert bl.Normal.from_samples([0, 10], weights=[9, 1]).mean == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bl.Normal.from_samples([0, 10], weights=[9, 1, 1]), "weights has length 3, but X has 2"),
        (lambda: bl.Normal.from_samples([0, 10], weights=[1, -1]), "weights must not be negative"),
        (lambda: bl.Normal.from_samples([0, 10], weights=[0, 0]), "weights are zero"),
        (lambda: bl.Normal.from_samples([]), "X is empty"),
        (lambda: bl.Normal.from_samples([0, np.inf]), "X holds an infinite"),
        (lambda: bl.Normal(0, 1).fit([0, np.inf]), "X holds an infinite"),
        (lambda: bl.Normal.from_samples(["a"]), "holds 'a', which is not a number"),
        (lambda: bl.Normal.from_samples([1, 2], min_std=[1, 2, 3]), "min_std must be a number, or one for each"),
        (lambda: bl.Normal(0, 1).save("no/such/folder/model.json"), "Cannot write"),
        (lambda: bl.Normal(0, -1), "std must be positive"),
        (lambda: bl.Normal().log_probability(1), "no parameters yet"),
        (lambda: bl.Normal([0, 0], 1).log_probability(np.zeros((4, 3))), "X has 3 columns"),
        (lambda: bl.Normal.from_samples([1, 2], max_iters=3), "Did you mean 'max_iter'"),
        (lambda: bl.Poisson.from_samples([1, 2.5]), "X holds 2.5, outside the support"),
        (lambda: bl.LogNormal.from_samples([1, 0]), "X holds 0, outside the support"),
        (lambda: bl.Beta.from_samples([0.5, 1.5]), "X holds 1.5"),
        (lambda: bl.Dirichlet.from_samples([[0.5, 0.6]]), "outside the support"),
        (lambda: bl.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "covariance must be positive definite"),
        (lambda: bl.Categorical({"a": 0.2, "b": 0.3}), "probabilities must sum to 1"),
        (lambda: bl.Model.from_json('{"format": 1, "model": {"class": "connect"}}'), "class connect"),
        (lambda: bl.Model.from_json("[1"), "not a saved model"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(bl.Error, match=message):
        call()


def test_a_categorical_of_several_columns_counts_each():
    frame = pd.DataFrame({"colour": [*"rrgb", None], "size": [1, 2, 2, 2, 1]})
    model = bl.Categorical(pseudocount=1).fit(frame)
    expected = np.array([3, 3, 2, 2, 7]) / 7 * np.array([3, 4, 4, 4, 3]) / 7
    assert_allclose(bl.Model.from_json(model.to_json()).probability(frame), expected)
    assert (model.labels, model.n_parameters) == ([["b", "g", "r"], [1, 2]], 3)
    assert model.impute(frame).colour[4] == "r"
    drawn = model.sample(4000, given={"size": 1}, random_state=0)
    assert_allclose(drawn.colour.value_counts(normalize=True)[[*"bgr"]], np.array([2, 2, 3]) / 7, atol=0.03)
    assert bl.Categorical([[0.2, 0.8], [0.5, 0.5]]).probability([1, 0]) == pytest.approx(0.4)
    assert bl.Categorical([{"a": 1}, {"x": 0.1, "y": 0.9}]).probability(["a", "y"]) == pytest.approx(0.9)


def test_categoricals_of_several_columns_are_trained_in_place_as_components():
    rng = np.random.default_rng(0)
    X, y, parts = (
        rng.integers([2, 3, 4], size=(200, 3)),
        rng.integers(2, size=200),
        [bl.Categorical(), bl.Categorical()],
    )
    model = bl.BayesClassifier(parts).fit(X, y)
    assert_allclose(parts[1].probabilities[2], np.bincount(X[y == 1, 2]) / y.sum())
    assert_allclose(model.predict_proba(X), bl.NaiveBayes(bl.Categorical).fit(X, y).predict_proba(X))
    # As states of a chain, they still take a matrix for one sequence in each row.
    assert bl.HiddenMarkovModel([bl.Categorical(), bl.Categorical()]).fit(X, max_iter=1).width == 1


@pytest.mark.parametrize("inner", [bl.Poisson([2, 5]), bl.Gamma([2, 3], 1)])
def test_zero_inflation_of_several_columns_is_that_of_each(inner):
    X = bl.ZeroInflated(inner, [0.3, 0.6]).sample(3000, random_state=0)
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    model = bl.Model.from_json(bl.ZeroInflated(type(inner)).fit(X, tol=1e-14).to_json())
    alone = bl.IndependentComponents([bl.ZeroInflated(type(inner)).fit(column, tol=1e-14) for column in X.T])
    assert_allclose(model.log_probability(X), alone.log_probability(X), atol=1e-5)
    assert_allclose(model.impute(X), alone.impute(X), atol=1e-5)
    assert_allclose(model.p, [0.3, 0.6], atol=0.04)
    drawn = model.sample(3000, given={0: 0}, random_state=0)
    assert (drawn[:, 1] == 0).mean() == pytest.approx(model.probability([np.nan, 0])[0], abs=0.04)


def test_a_point_mass_beside_a_count_is_zero_inflation():
    assert_allclose(bl.PointMass([1, 2]).probability([[1, 2], [1, np.nan], [1, 3]]), [1, 1, 0])
    x = bl.ZeroInflated(bl.Poisson(2), 0.3).sample(2000, random_state=0)
    mixture = bl.GeneralMixtureModel([bl.PointMass(0), bl.Poisson]).fit(x, tol=1e-14, max_iter=1000, random_state=0)
    loaded, expected = bl.Model.from_json(mixture.to_json()), bl.ZeroInflated.from_samples(x, tol=1e-14)
    assert_allclose(loaded.log_probability(x), expected.log_probability(x), atol=1e-5)
    assert (loaded.n_parameters, set(loaded.distributions[0].sample(5))) == (2, {0})


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_point_mass_takes_its_value_from_a_density_in_any_units(unit):
    x = np.maximum(np.random.default_rng(0).normal(size=500), 0) * unit
    mixture = bl.GeneralMixtureModel([bl.PointMass(0), bl.Exponential]).fit(np.append(x, np.nan), tol=1e-12)
    assert mixture.weights[0] == pytest.approx((x == 0).mean())
    assert 1 / mixture.distributions[1].rate == pytest.approx(x[x > 0].mean())


def test_zero_inflation_reports_its_true_likelihood():
    X, weights = np.array([[0, 2], [0, 0], [np.nan, 1], [3, np.nan]]), np.array([1, 2, 3, 4.0])
    model = bl.ZeroInflated(bl.Poisson([2, 5]), [0.3, 0.6])
    expected = np.average(model.log_probability(X), weights=weights)
    assert model.fit(X, weights, max_iter=1).history == pytest.approx([expected])
