"""What is known of each row or step, in proportion: against Bayes' rule."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayesloom as bl

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(3, size=600)
X = RNG.normal(2.0 * TRUTH, 1)
PRIORS = RNG.dirichlet(np.ones(3), 600) * (RNG.random((600, 3)) < [0.8, 1, 1])
MEANS, WEIGHTS = [-1, 1, 3], [0.2, 0.3, 0.5]
JOINT = stats.norm(MEANS).pdf(X[:, None]) * WEIGHTS * PRIORS


def make(kind=bl.GeneralMixtureModel):
    return kind([bl.Normal(mean, 1) for mean in MEANS], WEIGHTS, names=list("abc"))


@pytest.mark.parametrize("kind", [bl.GeneralMixtureModel, bl.BayesClassifier])
def test_priors_multiply_the_weights(kind):
    model, posterior = make(kind), JOINT / JOINT.sum(1, keepdims=True)
    assert_allclose(model.predict_proba(X, priors=PRIORS), posterior, atol=1e-12)
    assert_allclose(np.exp(model.predict_log_proba(X, priors=PRIORS)), posterior, atol=1e-12)
    assert_allclose(model.log_probability(X, priors=PRIORS), np.log(JOINT.sum(1)))
    by_name = pd.DataFrame(PRIORS, columns=list("abc"))[list("cab")]
    assert_array_equal(model.predict(X, priors=by_name), np.array(list("abc"))[posterior.argmax(1)])
    model.fit(X, priors=PRIORS, max_iter=1)
    assert_allclose(model.weights, posterior.mean(0))
    assert_allclose([part.mean for part in model.distributions], X @ posterior / posterior.sum(0))


def test_priors_follow_their_rows_through_chunks_batches_and_partitions():
    rows, priors = np.tile(X, 100)[:, None], np.tile(PRIORS, (100, 1))
    assert_allclose(make().predict_proba(rows, priors)[-600:], make().predict_proba(X, PRIORS))
    expected = make().fit(X, priors=PRIORS, max_iter=2).weights
    batches = [(rows[part], None, None, priors[part]) for part in (slice(1000), slice(1000, None))]
    for fitted in (
        make().fit(rows, priors=priors, max_iter=2, batch_size=7000),
        make().fit(batches, max_iter=2),
        make().fit(da.from_array(rows, 25_000), priors=da.from_array(priors), max_iter=2, n_jobs=1),
    ):
        assert_allclose(fitted.weights, expected)


def test_certain_priors_are_labels():
    is_known = np.arange(600) < 60
    priors = np.where(is_known[:, None], np.eye(3)[TRUTH], 1)
    with_labels = bl.GeneralMixtureModel([bl.Normal(mean, 1) for mean in MEANS], WEIGHTS)
    with_labels.fit(X, labels=np.where(is_known, TRUTH, -1))
    assert_allclose(make().fit(X, priors=priors).predict_proba(X), with_labels.predict_proba(X))


def test_priors_set_the_size_and_the_order_of_a_new_model():
    hints = 0.2 + 0.4 * np.eye(3)[2 - TRUTH]
    mixture = bl.GeneralMixtureModel(bl.Normal).fit(X, priors=hints)
    chain = bl.HiddenMarkovModel.from_samples(bl.Normal, None, X, priors=hints)
    classifier = bl.NaiveBayes(names=list("abc")).fit(X, priors=hints)
    for model in mixture, chain, classifier:
        # Three standard errors of a mean of 200 rows.
        assert_allclose([part.mean for part in model.distributions], [4, 2, 0], atol=0.25)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make().predict(X, priors=PRIORS[:, :2]), r"shape \(600, 3\)"),
        (lambda: make().predict(X[:1], priors=[[0, 0, 0]]), "Row 0 of priors is all zeros"),
        (lambda: make().fit(X[:1], priors=[[1, -1, 1]]), "priors must not be negative"),
        (lambda: bl.KMeans(3).fit(X, priors=PRIORS), "takes no priors"),
        (lambda: bl.Normal().fit(X, priors=PRIORS), "takes no priors"),
        (lambda: bl.HiddenMarkovModel(n_states=3).fit(X, priors=PRIORS[:9]), "a row for each step"),
    ],
)
def test_bad_priors_are_named(call, message):
    with pytest.raises(bl.Error, match=message):
        call()
