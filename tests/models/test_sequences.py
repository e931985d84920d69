"""Hidden Markov models against enumeration and hmmlearn, and Markov chains against counting."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats

import bayesloom as bl

STICKY = np.array([[0.9, 0.05, 0.05], [0.05, 0.9, 0.05], [0.05, 0.05, 0.9]])


def regimes(means=(0, 5, 10), names=None):
    return bl.HiddenMarkovModel([bl.Normal(mean, 1) for mean in means], STICKY, names=names)


def enumerate_paths(model, x):
    """Every path with its joint log-probability."""
    paths = np.array(list(product(range(len(model.names)), repeat=len(x))))
    emissions = np.nan_to_num([stats.norm(part.mean, part.std).logpdf(x) for part in model.distributions])
    with np.errstate(divide="ignore"):
        logs = np.log(model.starts[paths[:, 0]]) + np.log(model.transitions[paths[:, :-1], paths[:, 1:]]).sum(1)
        logs += 0 if model.ends is None else np.log(model.ends[paths[:, -1]])
    return paths, logs + emissions[paths, np.arange(len(x))].sum(1)


LEFT_TO_RIGHT = sparse.csr_array([[0.6, 0.4, 0], [0, 0.7, 0.3], [0, 0, 0.5]])


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (regimes((0, 1, 2)), [0.1, 1.9, np.nan, 1.2, -0.4, 2.2]),
        (regimes((0, 1, 2)), [0.3]),
        (
            bl.HiddenMarkovModel([bl.Normal(m, 1) for m in (0, 1, 2)], LEFT_TO_RIGHT, [1, 0, 0], [0, 0, 0.5]),
            [0, 2, 1, 0, 2],
        ),
        # The best path falls thousands of nats behind before it wins, which scaled arithmetic cannot follow.
        (
            bl.HiddenMarkovModel([bl.Normal(m, 1) for m in (0, 99, 50)], LEFT_TO_RIGHT, [1, 0, 0], [0, 0, 0.5]),
            [0, 99, 0, 0, 0, 99, 50],
        ),
        # Every move is possible, barely, and most emissions underflow.
        (
            bl.HiddenMarkovModel([bl.Normal(m, 1) for m in (0, 30, 60)], np.eye(3) + 1e-100, [0, 0.5, 0.5]),
            [0, 60, 0, 15, 45, 60, 0],
        ),
    ],
)
def test_inference_and_one_update_match_enumeration(model, x):
    paths, logs = enumerate_paths(model, x)
    total, shares = special.logsumexp(logs), special.softmax(logs)
    assert model.log_probability(x) == pytest.approx(total)
    posterior = np.einsum("p,pts->ts", shares, paths[:, :, None] == np.arange(3))
    assert_allclose(model.predict_proba(x), posterior, atol=1e-10)
    assert_allclose(np.exp(model.predict_log_proba(x)), posterior, atol=1e-10)
    assert_allclose(np.exp(model.forward(x) + model.backward(x) - total), posterior, atol=1e-10)
    assert_array_equal(model.predict(x, "map"), posterior.argmax(1))
    score, path = model.viterbi(x)
    assert score == pytest.approx(logs.max())
    assert_array_equal(path, paths[logs.argmax()])
    moves = np.zeros((3, 3))
    np.add.at(moves, (paths[:, :-1], paths[:, 1:]), shares[:, None])
    assert_allclose(model.copy().summarize([x], [2.0]).summaries[1], 2 * moves, atol=1e-10)


@pytest.mark.parametrize(("count", "kind"), [(3, "full"), (10, "diag")])
def test_baum_welch_follows_hmmlearn_from_the_same_start(count, kind):
    rng = np.random.default_rng(0)
    sequences = [rng.normal(size=(length, 2)).cumsum(0) / 5 for length in (150, 1, 400, 77)]
    means, transitions = rng.normal(size=(count, 2)), rng.dirichlet(np.ones(count), count)
    unit = np.eye(2) if kind == "full" else np.ones(2)
    theirs = hmm.GaussianHMM(count, kind, n_iter=4, tol=-np.inf, init_params="", covars_prior=0, covars_weight=0)
    theirs.startprob_, theirs.transmat_ = np.full(count, 1 / count), transitions
    theirs.means_, theirs.covars_ = means, np.array([unit] * count)
    X, lengths = np.concatenate(sequences), list(map(len, sequences))
    theirs.fit(X, lengths)
    ours = bl.HiddenMarkovModel([bl.MultivariateNormal(mean, unit) for mean in means], transitions)
    ours.fit(sequences, max_iter=4, tol=None)
    assert_allclose(ours.transitions, theirs.transmat_, atol=1e-9)
    assert ours.log_probability(sequences).sum() == pytest.approx(theirs.score(X, lengths))
    assert_array_equal(np.concatenate(ours.predict(sequences)), theirs.predict(X, lengths))
    assert_allclose(np.concatenate(ours.predict_proba(sequences)), theirs.predict_proba(X, lengths), atol=1e-9)


def test_one_long_sequence_follows_hmmlearn_on_any_number_of_threads():
    x = regimes((0, 1, 2)).sample(1, 40_000, random_state=0)[0][:, None]
    theirs = hmm.GaussianHMM(3, n_iter=1, init_params="", covars_prior=0, covars_weight=0)
    theirs.startprob_, theirs.transmat_ = np.full(3, 1 / 3), STICKY
    theirs.means_, theirs.covars_ = np.array([[0.0], [2.0], [4.0]]), np.ones((3, 1))
    one, three = (regimes((0, 2, 4)).fit(x, max_iter=1, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert one.to_json() == three.to_json()
    assert_allclose(one.transitions, theirs.fit(x).transmat_, atol=1e-8)
    assert one.log_probability(x) == pytest.approx(theirs.score(x))


def test_transitions_that_are_edited_in_place_take_effect():
    model, x = regimes(), [0, 5]
    before = model.probability(x)
    model.transitions[0] = [0.45, 0.5, 0.05]
    assert model.probability(x) == pytest.approx(10 * before, rel=1e-3)


@pytest.mark.parametrize("algorithm", ["baum-welch", "viterbi"])
def test_three_regimes_are_found_without_being_told(algorithm):
    sequences = regimes().sample(10, 200, random_state=0)
    model = bl.HiddenMarkovModel.from_samples(bl.Normal, "auto", sequences, algorithm=algorithm, random_state=0)
    assert model.comparison.query("chosen")["size"].tolist() == [3]
    assert model.n_parameters == 6 + 6 + 2
    assert_allclose(sorted(part.mean for part in model.distributions), [0, 5, 10], atol=0.15)
    assert_allclose(model.transitions, STICKY, atol=0.04)


@pytest.mark.parametrize("share", [0.1, 1.0])
def test_labels_are_honoured_and_name_the_states(share):
    sequences, paths = regimes(names=["low", "mid", "high"]).sample(5, 200, path=True, random_state=0)
    rng = np.random.default_rng(1)
    labels = [np.where(rng.random(200) < share, path, -1) for path in paths]
    model = bl.HiddenMarkovModel.from_samples(bl.Normal, 3, sequences, labels=labels)
    assert np.mean(np.array(model.predict(sequences)) == paths) > 0.98
    if share == 1:
        steps, states = np.concatenate(sequences), np.concatenate(paths)
        assert_allclose([part.mean for part in model.distributions], [steps[states == n].mean() for n in model.names])


def test_end_states_set_the_lengths():
    emissions = {"a": bl.Categorical({"x": 0.9, "y": 0.1}), "b": bl.Categorical({"z": 0.8, "y": 0.2})}
    model = bl.HiddenMarkovModel(emissions, {("a", "a"): 0.75, ("a", "b"): 0.25, ("b", "b"): 0.5}, {"a": 1}, {"b": 0.5})
    sequences = model.sample(3000, random_state=0)
    assert np.mean([len(each) for each in sequences]) == pytest.approx(4 + 2, abs=0.2)
    assert model.probability("xz") == pytest.approx(0.9 * 0.25 * 0.8 * 0.5)
    loaded = bl.Model.from_json(model.fit(sequences).to_json())
    assert_allclose(loaded.ends, [0, 0.5], atol=0.03)
    assert loaded.transitions[1, 0] == 0
    assert loaded.edges()[["source", "target"]].to_numpy().tolist() == [["a", "a"], ["a", "b"], ["b", "b"]]


@pytest.mark.filterwarnings("ignore::bayesloom.ModelWarning")
@pytest.mark.parametrize(("count", "x"), [(3, [0.0] * 100 + [1.0] * 100), (5, [4.0] * 40 + [9.0])])
def test_ties_leave_the_likelihood_finite_and_rising(count, x):
    model = bl.HiddenMarkovModel.from_samples(bl.Normal, count, [x], random_state=0, tol=None, max_iter=20)
    assert np.isfinite(model.history).all()
    assert (np.diff(model.history) > -1e-9).all()
    assert_allclose(model.transitions.sum(1), 1)


def test_unused_states_are_reported():
    with pytest.warns(bl.ModelWarning, match=r"states \[2\] are never visited"):
        model = regimes((0, 5, 1e3)).fit(regimes((0, 5, 5)).sample(2, 100, random_state=0))
    assert_allclose(model.transitions.sum(1), 1)


def test_models_nest():
    peaks = [bl.GeneralMixtureModel([bl.Normal(-gap, 0.5), bl.Normal(gap, 0.5)]) for gap in (1, 4)]
    sticky, jumpy = (bl.HiddenMarkovModel(peaks, [[p, 1 - p], [1 - p, p]]) for p in (0.9, 0.2))
    sequences, y = sticky.sample(20, 60, random_state=0) + jumpy.sample(20, 60, random_state=1), ["s"] * 20 + ["j"] * 20
    start = bl.HiddenMarkovModel([bl.GeneralMixtureModel([bl.Normal(-g, 1), bl.Normal(g, 1)]) for g in (0.5, 3)])
    classifier = bl.BayesClassifier.from_samples(start, sequences, y)
    assert classifier.score(sequences, y) == 1
    assert classifier.distributions[1].distributions[1].distributions[1].mean == pytest.approx(4, abs=0.1)
    pattern = bl.HiddenMarkovModel(bl.Normal, n_states=3)
    assert bl.BayesClassifier.from_samples(pattern, sequences, y, random_state=0).score(sequences, y) > 0.9
    groups = bl.GeneralMixtureModel.from_samples(pattern, 2, sequences, random_state=0, n_init=2).predict(sequences)
    assert abs(groups[:20].mean() - groups[20:].mean()) > 0.8


def test_a_pattern_takes_its_states_from_the_edges():
    x = regimes((0, 5, 5)).sample(3, 50, random_state=0)
    model = bl.HiddenMarkovModel(bl.Normal, {("on", "on"): 0.5, ("on", "off"): 0.5, ("off", "off"): 1}).fit(x)
    assert model.names == ["on", "off"]
    assert model.transitions[1].tolist() == [0, 1]
    assert bl.HiddenMarkovModel(bl.Normal, starts=[1, 0]).fit(x).starts.tolist() == [1, 0]


def test_a_series_of_lists_is_several_sequences():
    grouped = pd.Series([0.0, 1, 5]).groupby([3, 3, 4]).apply(list)
    assert_array_equal(regimes().log_probability(grouped), regimes().log_probability([[0, 1], [5]]))


def test_tied_states_share_one_distribution():
    shared = bl.Normal(0, 1)
    model = bl.HiddenMarkovModel([shared, shared], [[0.5, 0.5], [0.1, 0.9]]).fit([1.0, 2, 6])
    loaded = bl.Model.from_json(model.to_json())
    assert shared.mean == pytest.approx(3)
    assert loaded.distributions[0] is loaded.distributions[1]


def test_frames_paths_and_imputation():
    frame = pd.DataFrame({"level": [0.1, 0, np.nan, -0.1, 10, 10.2]})
    assert regimes().state_path(frame).state.tolist() == [0, 0, 0, 0, 2, 2]
    assert regimes().impute(frame.level.to_numpy())[2] == pytest.approx(0.05**2 * 15 / (0.81 + 0.005), abs=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bl.HiddenMarkovModel([bl.Normal(0, 1)] * 2, STICKY), "transitions must have shape"),
        (lambda: bl.HiddenMarkovModel([bl.Normal(0, 1)] * 3, STICKY * 2), "transitions must sum to 1"),
        (lambda: bl.HiddenMarkovModel(bl.Normal, STICKY, n_states=2), "n_states is 2, but"),
        (lambda: bl.HiddenMarkovModel().fit([pd.DataFrame({"a": [1], k: [2]}) for k in "bc"]), "the same columns"),
        (lambda: regimes().sample(), "needs a length"),
        (lambda: regimes().fit([[1, 2], []]), "Sequence 1 of X is empty"),
        (lambda: regimes().fit([[1, 2]], labels=[[0]]), "labels must hold a state for each step"),
        (lambda: bl.HiddenMarkovModel.from_samples(bl.Normal, 2, np.zeros((50, 2))), "one sequence or many"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(bl.Error, match=message):
        call()


def test_a_markov_chain_counts():
    chain = bl.MarkovChain.from_samples(["abab", "abb", "b"], k=2)
    assert chain.probability(["ab", "b"]).shape == (2,)
    assert bl.MarkovChain.from_samples(["sun", "rain", "sun", "sun"]).labels == ["rain", "sun"]
    assert chain.probability("abab") == pytest.approx(2 / 3 * 1 * 1 / 2 * 1)
    assert_allclose(chain.predict_proba("bab"), [0.5, 0.5])
    assert chain.predict("a") == "b"
    assert bl.MarkovChain.from_json(chain.to_json()).probability("abb") == chain.probability("abb")


@pytest.mark.parametrize("k", [0, 1, 3])
def test_a_markov_chain_sums_out_blanks_and_samples_its_own_law(k):
    chain = bl.MarkovChain.from_samples(
        np.random.default_rng(0).choice(3, (20, 40), p=[0.6, 0.3, 0.1]), k, pseudocount=1
    )
    filled = [[a, 1, 0, b, 2] for a, b in product(range(3), repeat=2)]
    assert chain.probability([None, 1, 0, np.nan, 2]) == pytest.approx(chain.probability(filled).sum())
    ahead = [chain.probability([1, None, label]) / chain.probability([1]) for label in range(3)]
    assert_allclose(chain.predict_proba([1, None]), ahead)
    drawn = np.array(chain.sample(4000, 5, random_state=0))
    assert (drawn[:, 4] == 0).mean() == pytest.approx(chain.probability([None] * 4 + [0]), abs=0.03)
