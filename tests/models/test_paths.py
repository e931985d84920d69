"""Silent states, known states and expected transitions, against a list of every path."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import bayesloom as bl


def random_model(seed, has_ends=True, silent=(0, 3, 4)):
    """Six states, whose silent ones lead to each other only backwards."""
    rng = np.random.default_rng(seed)
    moves = rng.random((6, 7)) * (rng.random((6, 7)) < 0.7) + 0.1 * (np.arange(7) == 1)
    moves[np.ix_(silent, silent)] = np.tril(moves[np.ix_(silent, silent)], -1)
    moves[:, -1] = (moves[:, -1] + 0.1) * has_ends
    moves /= moves.sum(1, keepdims=True)
    parts = {f"s{n}": None if n in silent else bl.Normal(rng.normal(), 1) for n in range(6)}
    return bl.HiddenMarkovModel(parts, moves[:, :-1], rng.dirichlet(np.ones(6)), moves[:, -1] if has_ends else None)


def every_path(model, x, priors=None):
    """Each path as a list of places in `states`, and its joint probability."""
    parts = {model.states.index(name): (k, model.distributions[k]) for k, name in enumerate(model.names)}
    factors = {state: np.nan_to_num(stats.norm(d.mean, d.std).pdf(x), nan=1) for state, (_, d) in parts.items()}
    pending, found = [([], 0, 1.0)], []
    while pending:
        path, step, mass = pending.pop()
        if step == len(x) and path and (model.has_ends or path[-1] in parts):
            found.append((path, mass * (model.ends[path[-1]] if model.has_ends else 1)))
        for state, chance in enumerate(model.transitions[path[-1]] if path else model.starts):
            if chance and state not in parts:
                pending.append(([*path, state], step, mass * chance))
            elif chance and step < len(x):
                prior = 1 if priors is None else priors[step, parts[state][0]]
                pending.append(([*path, state], step + 1, mass * chance * factors[state][step] * prior))
    return [path for path, _ in found], np.array([mass for _, mass in found])


def expectations(model, paths, shares):
    moves, starts, ends, posterior = np.zeros((6, 6)), np.zeros(6), np.zeros(6), 0
    emitting = [model.states.index(name) for name in model.names]
    for path, share in zip(paths, shares, strict=True):
        np.add.at(moves, (path[:-1], path[1:]), share) if len(path) > 1 else None
        starts[path[0]] += share
        ends[path[-1]] += share
        posterior += share * (np.array([state for state in path if state in emitting])[:, None] == emitting)
    return moves, starts, ends, posterior


X = [0.3, np.nan, -1.0]
MODELS = [(0, True, (0, 3, 4)), (1, True, (5,)), (2, False, (0, 3, 4)), (3, True, ()), (4, False, ())]


@pytest.mark.parametrize("given", ["nothing", "priors", "labels"])
@pytest.mark.parametrize("arguments", MODELS)
def test_every_query_matches_the_list_of_paths(arguments, given):
    model = random_model(*arguments)
    priors, known = np.ones((3, len(model.names))), {}
    if given == "priors":
        known["priors"] = priors = np.random.default_rng(0).random(priors.shape)
    elif given == "labels":
        known["labels"], priors[1] = [None, "s1", -1], np.array(model.names) == "s1"
    paths, masses = every_path(model, X, priors)
    moves, starts, ends, posterior = expectations(model, paths, masses / masses.sum())
    total = np.log(masses.sum())
    assert model.log_probability(X, **known) == pytest.approx(total)
    assert_allclose(model.predict_proba(X, **known), posterior, atol=1e-12)
    assert_allclose(np.exp(model.predict_log_proba(X, **known)), posterior, atol=1e-12)
    assert_allclose(np.exp(model.forward(X, **known) + model.backward(X, **known) - total), posterior, atol=1e-12)
    found = model.forward_backward(X, **known)
    found = found._replace(log_posteriors=np.exp(found.log_posteriors))
    for ours, theirs in zip(found, (moves, posterior, starts, ends, total), strict=True):
        assert_allclose(ours, theirs, atol=1e-12)
    score, path = model.viterbi(X, **known)
    assert score == pytest.approx(np.log(masses.max()))
    assert path.tolist() == [model.states[state] for state in paths[masses.argmax()]]
    assert model.predict(X, **known).tolist() == [state for state in path if state in model.names]


@pytest.mark.filterwarnings("ignore::bayesloom.ModelWarning")
@pytest.mark.parametrize("algorithm", ["baum-welch", "viterbi"])
@pytest.mark.parametrize("arguments", MODELS)
def test_one_update_counts_the_paths(arguments, algorithm):
    model, sequences, weights = random_model(*arguments), [X, [1.0, 2.0], [0.5]], [2, 1, 0.5]
    moves, starts, ends = 0, 0, 0
    for x, weight in zip(sequences, weights, strict=True):
        paths, masses = every_path(model, x)
        shares = np.arange(len(paths)) == masses.argmax() if algorithm == "viterbi" else masses / masses.sum()
        own = expectations(model, paths, weight * shares)
        moves, starts, ends = moves + own[0], starts + own[1], ends + own[2] * model.has_ends
    model.fit(sequences, weights, max_iter=1, algorithm=algorithm)
    visits = moves.sum(1) + ends
    assert_allclose(model.starts, starts / 3.5, atol=1e-12)
    assert_allclose(model.transitions * visits[:, None], moves, atol=1e-12)


def test_each_sequence_has_its_own_expectations():
    model, sequences = random_model(3, silent=()), [X, [0.1, 0.2], [2.0]]
    for place, x in enumerate(sequences):
        for together, alone in zip(model.forward_backward(sequences), model.forward_backward(x), strict=True):
            assert_allclose(together[place], alone)


def test_several_sequences_are_answered_one_by_one():
    model, sequences = random_model(0), [X, [], [0.1, 0.2], []]
    expected = [np.log(every_path(model, x)[1].sum()) for x in sequences]
    assert_allclose(model.log_probability(sequences), expected)
    assert_allclose(model.log_probability(sequences * 5000)[-4:], expected)
    assert_allclose(model.forward_backward(sequences).transitions[2], model.forward_backward([0.1, 0.2]).transitions)
    assert_array_equal(model.viterbi(sequences)[1][2], model.viterbi([0.1, 0.2])[1])
    assert_allclose(model.backward(sequences)[0], model.backward(X))
    block = np.random.default_rng(0).normal(size=(4, 3, 1))
    assert model.forward_backward(block).log_posteriors.shape == model.predict_proba(block).shape == (4, 3, 3)
    assert_array_equal(model.viterbi(block)[1][3], model.viterbi(block[3])[1])


def test_samples_have_the_models_lengths_and_train_it():
    model = random_model(0)
    sequences = model.sample(4000, random_state=0)
    expected = [every_path(model, [np.nan] * length)[1].sum() for length in range(4)]
    # Four standard errors.
    assert_allclose(np.bincount([len(each) for each in sequences])[:4] / 4000, expected, atol=0.03)
    assert (np.diff(model.fit(sequences, max_iter=5, tol=None).history) > 0).all()
    loaded = bl.Model.from_json(model.to_json())
    assert (loaded.states, loaded.names) == (model.states, ["s1", "s2", "s5"])
    assert_array_equal(loaded.log_probability(sequences), model.log_probability(sequences))
    assert {len(each) for each in random_model(2, has_ends=False).sample(20, 5, random_state=0)} == {5}


def profile(consensus, skip=0.05):
    """A match, an insert and a silent delete state for each letter."""
    model, anything = bl.HiddenMarkovModel(), bl.Categorical(dict.fromkeys("ACGT", 0.25))
    before = [model.start]
    for place, letter in enumerate(consensus):
        match, insert, delete = (f"{kind}{place}" for kind in "MID")
        model.add_state(match, bl.Categorical({each: 0.97 if each == letter else 0.01 for each in "ACGT"}))
        model.add_state(insert, anything).add_state(delete)
        for state in before:
            model.add_edge(state, match, 0.9 + 0.05 * (state is model.start) + 0.05 - skip).add_edge(
                state, delete, skip
            )
        before = [match, insert, delete]
        for state in before:
            model.add_edge(state, insert, 0.05)
    for state in before:
        model.add_edge(state, model.end, 0.95)
    return model


def test_a_profile_aligns():
    paths = profile("GATTACA").viterbi(["GATTACA", "GTTACA", "GATTGACA"])[1]
    assert [" ".join(path) for path in paths] == [
        "M0 M1 M2 M3 M4 M5 M6",
        "M0 D1 M2 M3 M4 M5 M6",
        "M0 M1 M2 M3 I3 M4 M5 M6",
    ]


def test_a_long_run_of_deletions_does_not_underflow():
    model = profile("A" * 60, skip=1e-9)
    # Nothing is emitted, or the one letter comes from any match state, or from any insert state.
    nothing = 60 * np.log(1e-9) + np.log(0.95)
    matches = np.log(0.97 / 1e-9) + np.log([1 - 1e-9] + [0.95 - 1e-9] * 59)
    one = nothing + special.logsumexp([*matches, np.log(60 * 0.05 * 0.25)])
    assert_allclose(model.log_probability([[], ["A"]]), [nothing, one])
    assert model.predict_proba("A").sum() == pytest.approx(1)


def test_a_model_built_piece_by_piece_is_the_one_built_at_once():
    whole, model = random_model(0), bl.HiddenMarkovModel()
    for name in whole.states:
        model.add_state(name, dict(zip(whole.names, whole.distributions, strict=True)).get(name))
    for source, target, probability in whole.edges().to_numpy():
        model.add_edge(source, target, probability)
    for name, start, end in zip(whole.states, whole.starts, whole.ends, strict=True):
        model.add_edge(model.start, name, start).add_edge(name, model.end, end)
    assert model.to_json() == whole.to_json()


def test_states_may_be_added_without_parameters_or_edges():
    x = np.repeat([0.0, 9, 0], 30) + np.random.default_rng(0).normal(size=90)
    model = bl.HiddenMarkovModel().add_state("a", bl.Normal).add_state("b", bl.Normal).fit(x, random_state=0)
    assert sorted(part.mean for part in model.distributions) == pytest.approx([0, 9], abs=0.5)
    model.add_state("c", bl.Normal(50, 1)).add_edge("c", "c", 1).add_edge(model.start, "c", 1)
    with pytest.raises(bl.Error, match="from the start must sum to 1"):
        model.predict([50])
    assert model.add_edge(model.start, "a", 0).add_edge(model.start, "b", 0).predict([50]).tolist() == ["c"]


@pytest.mark.parametrize(("options", "edges", "emissions"), [({"edge_inertia": 1}, 1, 0), ({"inertia": 0.5}, 0.5, 0.5)])
def test_edges_and_emissions_have_their_own_inertia(options, edges, emissions):
    old, sequences = random_model(0), random_model(0).sample(50, random_state=0)
    new, mixed = (random_model(0).fit(sequences, max_iter=1, **each) for each in ({}, options))
    for name in "starts", "transitions", "ends":
        assert_allclose(getattr(mixed, name), edges * getattr(old, name) + (1 - edges) * getattr(new, name))
    means = [model.distributions[0].mean for model in (old, new, mixed)]
    assert means[2] == pytest.approx(emissions * means[0] + (1 - emissions) * means[1])


def pieces():
    return bl.HiddenMarkovModel().add_state("a", bl.Normal(0, 1)).add_state("d")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pieces().add_edge("a", "b", 1), "no state named 'b'"),
        (lambda: pieces().add_edge("a", "d", 2), "between 0 and 1"),
        (lambda: pieces().add_state("a"), "already a state"),
        (lambda: pieces().add_state("b", bl.Normal([0, 0], 1)), "has 2 columns"),
        (
            lambda: pieces().add_edge("a", "a", 1).add_edge("d", "a", 0.5).predict([0]),
            "not 0.5. See the edges from 'd'",
        ),
        (lambda: pieces().add_edge("a", "a", 1).add_edge("d", "d", 1).predict([0]), "cycle, such as 'd' to 'd'"),
        (lambda: pieces().fit([0, 1]), "needs its edges"),
        (lambda: bl.HiddenMarkovModel().add_state("d").fit([0, 1]), "Every state is silent"),
        (lambda: random_model(0).predict_proba(X, labels=["s0", None, None]), "holds 's0'"),
        (lambda: random_model(0).predict_proba(X, labels=["s1"]), "a state for each step"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(bl.Error, match=message):
        call()


@pytest.mark.parametrize("spread", [1, 30, 1e4])
def test_a_silent_detour_changes_nothing_however_small_the_masses(spread):
    rng = np.random.default_rng(0)
    moves = rng.dirichlet(np.ones(4), 4) * np.exp(-300 * rng.random((4, 4)) * (1 - np.eye(4)))
    moves /= moves.sum(1, keepdims=True)
    parts, x = [bl.Normal(spread * n, 1e-3 if n else 1) for n in range(4)], spread * rng.uniform(0, 3, 300)
    # Each state leaves through a silent one of its own.
    detour = np.block([[np.zeros((4, 4)), np.eye(4)], [moves, np.zeros((4, 4))]])
    silent = bl.HiddenMarkovModel([*parts, *[None] * 4], detour, [0.25] * 4 + [0] * 4)
    plain = bl.HiddenMarkovModel(parts, moves)
    assert silent.log_probability(x) == pytest.approx(plain.log_probability(x), rel=1e-12)
    assert_allclose(silent.predict_proba(x), plain.predict_proba(x), atol=1e-9)
    assert_allclose(silent.backward(x), plain.backward(x), rtol=1e-10, atol=1e-9)
