"""The mixtures, classifiers and k-means as scikit-learn's estimators."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, naive_bayes
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesloom as bl

BLOBS, TRUTH = datasets.make_blobs(900, centers=[[0, 0], [8, 0], [0, 8]], random_state=0)
ONE_VOCABULARY = "What is learned has the names that it has in every other model: distributions, weights, history."
A_VECTOR = "A vector is one column, or one row, as it is for every other model."
EXPECTED_FAILURES = {
    "check_dont_overwrite_parameters": ONE_VOCABULARY,
    "check_do_not_raise_errors_in_init_or_set_params": "A model that is built by hand answers without a fit.",
    "check_dtype_object": "A dict in a cell is refused with an error that names the column, not NumPy's TypeError.",
    "check_sample_weight_equivalence_on_sparse_data": "Sparse input is refused. Only scikit-learn 1.6.0 tries it.",
    "check_fit1d": A_VECTOR,
    "check_fit2d_predict1d": A_VECTOR,
}


def expected_failures(estimator):
    failures = dict(EXPECTED_FAILURES)
    if isinstance(estimator, bl.KMeans):
        failures["check_no_attributes_set_in_init"] = ONE_VOCABULARY
    if isinstance(estimator, bl.KMeans | bl.GeneralMixtureModel):
        failures["check_sample_weight_equivalence_on_dense_data"] = "The start draws rows at random, as theirs does."
    return failures


@pytest.mark.filterwarnings("ignore::bayesloom.ModelWarning", "ignore:.*occurred during set_params")
@parametrize_with_checks(
    [bl.GeneralMixtureModel(n_components=2), bl.BayesClassifier(), bl.NaiveBayes(), bl.KMeans(3)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [bl.NaiveBayes(), bl.BayesClassifier({"yes": bl.Normal, "no": bl.Normal})])
def test_classes_are_sorted_however_they_were_declared(model):
    X = BLOBS + np.random.default_rng(0).normal(0, 3, BLOBS.shape)
    y = pd.Series(pd.Categorical(np.where(TRUTH == 1, "yes", "no"), ["yes", "no"]))
    theirs = naive_bayes.GaussianNB(var_smoothing=0)
    assert_allclose(*(cross_val_score(each, X, y, scoring="roc_auc") for each in (model, theirs)))
    assert model.fit(X, y).classes_.tolist() == ["no", "yes"]
    assert_allclose(model.predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-9)


def test_classes_that_come_late_are_sorted_too():
    batches = [(BLOBS[label == TRUTH], TRUTH[label == TRUTH]) for label in (2, 0, 1)]
    by_hand = bl.NaiveBayes()
    for batch in batches:
        by_hand.summarize(*batch)
    expected = naive_bayes.GaussianNB(var_smoothing=0).fit(BLOBS, TRUTH).predict_proba(BLOBS)
    for model in bl.NaiveBayes().fit(batches), by_hand.from_summaries():
        assert_allclose(model.predict_proba(BLOBS), expected, atol=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("y", [TRUTH - 1, np.where(TRUTH, 1, -1)])
def test_minus_one_is_a_class(y):
    X = BLOBS + np.random.default_rng(0).normal(0, 4, BLOBS.shape)
    ours, theirs = bl.NaiveBayes().fit(X, y), naive_bayes.GaussianNB().fit(X, y)
    assert_array_equal(ours.classes_, theirs.classes_)
    assert ours.score(X, y) == theirs.score(X, y) < 0.9


@pytest.mark.parametrize("labels", [TRUTH, TRUTH.clip(max=1), np.array(list("abc"))[TRUTH]])
def test_minus_one_is_unlabelled_when_asked_and_is_queried_when_it_looks_so(labels):
    is_hidden = np.random.default_rng(0).random(len(labels)) < 0.3
    marked = np.where(is_hidden, np.array(-1).astype(labels.dtype if labels.dtype.kind == "i" else str), labels)
    with pytest.warns(bl.ModelWarning, match="unlabelled=-1"):
        bl.NaiveBayes().fit(BLOBS, marked)
    asked = bl.NaiveBayes(unlabelled=-1, random_state=0).fit(BLOBS, marked)
    blank = bl.NaiveBayes(random_state=0).fit(BLOBS, np.where(is_hidden, None, labels))
    assert_array_equal(asked.predict_proba(BLOBS), blank.predict_proba(BLOBS))
    known = np.mean((asked.predict(BLOBS) == labels)[~is_hidden])
    assert bl.Model.from_json(asked.to_json()).score(BLOBS, marked) == known


def test_scoring_against_a_minus_one_that_is_no_class_says_so():
    with pytest.warns(bl.ModelWarning, match="count as wrong"):
        assert bl.NaiveBayes().fit(BLOBS, TRUTH).score(BLOBS[:2], [TRUTH[0], -1]) == 0.5


@pytest.mark.filterwarnings("ignore:The second argument")
@pytest.mark.parametrize(
    "make",
    [
        lambda: bl.GeneralMixtureModel([bl.Normal(0, 1)]),
        lambda: bl.GeneralMixtureModel(bl.Normal, n_components=1),
        lambda: bl.KMeans(1),
    ],
)
def test_y_is_never_taken_for_weights(make):
    X, second = np.array([[0.0], [10.0], [0.0], [10.0]]), np.array([9.0, 1.0, 9.0, 1.0])
    unweighted = make().fit(X, second), make_pipeline(make()).fit(X, second)[0]
    weighted = (
        make().fit(X, weights=second),
        make().summarize(X, second).from_summaries(),
        Pipeline([("model", make())]).fit(X, [0, 1, 1, 1], model__sample_weight=second)[0],
    )
    assert [model.distributions[0].mean for model in (*unweighted, *weighted)] == pytest.approx([5, 5, 1, 1, 1])


def test_weights_in_the_place_of_y_are_pointed_out():
    weights = np.random.default_rng(0).random(len(BLOBS))
    for model in bl.GeneralMixtureModel(n_components=3), bl.KMeans(init=BLOBS[:3]):
        with pytest.warns(bl.ModelWarning, match="Pass weights= by name"):
            model.fit(BLOBS, weights)
    with warnings.catch_warnings(action="error"):
        bl.GeneralMixtureModel(n_components=3).fit(BLOBS, TRUTH)
        make_pipeline(bl.KMeans(3), LinearRegression()).fit(BLOBS, weights)
    with pytest.raises(TypeError, match="positional"):
        bl.NaiveBayes().fit(BLOBS, TRUTH, weights)


@pytest.mark.parametrize(
    "last", [bl.NaiveBayes(), bl.KMeans(3, random_state=0, n_init=2), bl.GeneralMixtureModel(random_state=0)]
)
def test_a_pipeline_is_fitted_afresh_each_time(last):
    pipeline = make_pipeline(StandardScaler(), bl.KMeans(4, random_state=0), last)
    expected = clone(pipeline).fit(BLOBS, TRUTH).predict(BLOBS)
    assert_array_equal(pipeline.fit(BLOBS[:99, :1], TRUTH[:99] + 5).fit(BLOBS, TRUTH).predict(BLOBS), expected)


def test_parameters_are_attributes_and_nest():
    model = bl.KMeans(2, max_iter=7).fit(BLOBS)
    assert (model.n_clusters, model.max_iter, model.get_params()["names"]) == (2, 7, None)
    model.n_clusters = 3
    assert len(model.fit(BLOBS).centres) == 3
    with pytest.raises(ValueError, match="n_clusters must be"):
        model.set_params(n_clusters=0)
    assert (model.n_clusters, len(model.centres)) == (3, 3)

    corners = np.random.default_rng(0).choice([-3.0, 3.0], (300, 2))
    X, xor = corners + np.random.default_rng(1).normal(size=(300, 2)), corners.prod(1) > 0
    nested = bl.BayesClassifier(bl.GeneralMixtureModel(bl.Normal, n_components=1), random_state=0)
    assert GridSearchCV(nested, {"distributions__n_components": [1, 2]}, cv=2).fit(X, xor).best_index_ == 1


def test_a_clone_keeps_the_components_that_it_was_given():
    inner, tied = bl.GeneralMixtureModel.from_samples(bl.Normal, 2, BLOBS).freeze(), bl.Normal([0, 0], 1)
    model = bl.GeneralMixtureModel([inner, tied, tied])
    twin = clone(model)
    assert twin.to_json() == model.to_json()
    assert twin.distributions[1] is twin.distributions[2] is not tied


def test_names_output_and_routing_come_from_scikit_learn():
    frame = pd.DataFrame(BLOBS, columns=["a", "b"])
    model = bl.KMeans(2, random_state=0).set_output(transform="pandas")
    assert clone(model).fit(frame).fit_transform(frame).columns.tolist() == ["kmeans0", "kmeans1"]
    assert model.fit(frame).feature_names_in_.tolist() == ["a", "b"]
    weights = np.where(TRUTH == 0, 8.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = bl.NaiveBayes().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        fits = cross_validate(routed, BLOBS, TRUTH, params={"sample_weight": weights}, return_estimator=True)
    assert_allclose(fits["estimator"][0].weights, [0.8, 0.1, 0.1])


def test_an_unfitted_model_raises_both_libraries_error():
    for kind in NotFittedError, bl.Error:
        with pytest.raises(kind, match="no parameters yet"):
            bl.NaiveBayes().predict(BLOBS)
    assert repr(bl.KMeans(3, max_iter=5)) == "KMeans(max_iter=5, n_clusters=3)"
    assert "predict" in dir(bl.KMeans(3))


def test_the_first_heatmap_does_not_wait_for_scikit_learn():
    script = """
import sys, pandas as pd, bayesloom as bl
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.user_ns["t"] = pd.DataFrame({"a": list("xy") * 20, "b": [row % 2 + row / 97 for row in range(40)]})
shell.run_line_magic("load_ext", "bayesloom")
shell.run_cell_magic("bql", "", "CREATE TABLE t FROM t; CREATE POPULATION p FOR t (GUESS (*))")
shell.run_cell_magic("bql", "", "CREATE GENERATOR m FOR p; INITIALIZE 1 MODEL FOR m; ANALYZE m WAIT")
bl.heatmap(shell.run_line_magic("bql", "ESTIMATE DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF p"))
bl.HiddenMarkovModel([bl.Normal(0, 1)]).predict([1, 2])
assert "sklearn" not in sys.modules
assert type(bl.Model.from_json(sys.argv[1])).__name__ == "KMeans"
"""
    subprocess.run([sys.executable, "-c", script, bl.KMeans(init=BLOBS[:2]).to_json()], check=True, capture_output=True)
