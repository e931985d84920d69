"""Networks against enumeration, closed forms and pyAgrum."""

from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pyagrum
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesloom as bl
from bayesloom.engine.models.networks import inference

PUBLISHED = sorted((Path(__file__).parents[3] / "shared/data/networks").glob("*.bif"))
COPY = bl.ConditionalCategorical(np.eye(2))


def random_network(count, seed, most_parents=3):
    rng = np.random.default_rng(seed)
    sizes, tables, parents = rng.integers(2, 4, count), {}, {}
    for node in range(count):
        chosen = rng.permutation(node)[: rng.integers(1, most_parents + 1)]
        parents[f"n{node}"] = [f"n{parent}" for parent in chosen]
        tables[f"n{node}"] = bl.ConditionalCategorical(rng.dirichlet(np.ones(sizes[node]) / 2, tuple(sizes[chosen])))
    return bl.BayesianNetwork(tables, parents)


def enumerated(network):
    tables = network.distributions
    rows = pd.DataFrame(product(*(table.axes[-1] for table in tables.values())), columns=list(tables))
    cells = [tables[n].probabilities[tuple(rows[[*network.parents[n], n]].to_numpy().T)] for n in tables]
    return rows, np.prod(cells, axis=0)


def skeleton(network):
    return {frozenset(edge) for edge in network.edges()[["parent", "child"]].to_numpy()}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("as_graph", [False, True])
def test_queries_match_enumeration(seed, as_graph):
    network = random_network(7, seed)
    rows, masses = enumerated(network)
    model, evidence = network.to_factor_graph() if as_graph else network, {"n6": 1, "n2": 0}
    assert_allclose(model.probability(rows), masses)
    masses = masses * ((rows.n6 == 1) & (rows.n2 == 0))
    assert model.probability(evidence) == pytest.approx(masses.sum())
    drawn = model.sample(4000, given=evidence, random_state=0)
    for name, posterior in model.predict_proba(evidence).items():
        expected = np.bincount(rows[name], masses) / masses.sum()
        assert_allclose(posterior, expected, atol=1e-12)
        assert_allclose(np.bincount(drawn[name], minlength=len(expected)) / 4000, expected, atol=0.035)
    assert model.predict(evidence).to_dict() == rows.loc[masses.argmax()].to_dict()


@pytest.mark.parametrize("path", [None, *PUBLISHED], ids=lambda path: path.stem if path else "random")
def test_bif_files_and_marginals_agree_with_pyagrum(path, tmp_path):
    network = bl.BayesianNetwork.from_bif(path) if path else random_network(25, 0)
    network.to_bif(tmp_path / "out.bif")
    network = bl.BayesianNetwork.from_bif(tmp_path / "out.bif")
    if path and path.stem == "child":
        # pyAgrum cannot read labels such as <5, so it gets the same tables with numbered labels.
        tables = {name: bl.ConditionalCategorical(table.probabilities) for name, table in network.distributions.items()}
        (network := bl.BayesianNetwork(tables, network.parents)).to_bif(tmp_path / "out.bif")
    engine = pyagrum.LazyPropagation(
        pyagrum.loadBN(str(tmp_path / "out.bif" if not path or path.stem == "child" else path))
    )
    rows = network.sample(5, random_state=0)
    rows = rows.astype(object).mask(np.random.default_rng(0).random(rows.shape) < 0.7)
    posteriors = network.predict_proba(rows)
    for index, row in rows.iterrows():
        engine.setEvidence({name: str(label) for name, label in row.dropna().items()})
        for name in rows:
            # pyAgrum reads the tables as singles.
            assert_allclose(posteriors[name].loc[index], engine.posterior(name).toarray(), atol=1e-5)


def test_bif_dialects_and_faults(tmp_path):
    text = """network "x" { property a = b; } // A comment.
    variable "a b" { type discrete[2] { "<5" "5 or more" }; property position = (1, 2); }
    variable c { type discrete [ 2 ] { y, n }; } /* Another. */
    probability ( "a b" ) { table 0.2 0.8; }
    probability ( c | "a b" ) { table 0.9, 0.3, 0.1, 0.7; }"""
    (path := tmp_path / "a.bif").write_text(text, encoding="utf-8-sig")
    bl.BayesianNetwork.from_bif(path).to_bif(path)
    assert bl.BayesianNetwork.from_bif(path).probability({"c": "y"}) == pytest.approx(0.2 * 0.9 + 0.8 * 0.3)
    for old, new, message in (
        ("0.3,", "0.5,", "must sum to 1"),
        ("( c |", "( d |", "'d' needs"),
        ("0.7; }", "", "braces"),
    ):
        path.write_text(text.replace(old, new))
        with pytest.raises(bl.Error, match=message):
            bl.BayesianNetwork.from_bif(path)


def test_an_undirected_loop_is_exact():
    same = bl.ConditionalCategorical({(b, c, b == c): 1 for b, c in product((0, 1), repeat=2)})
    tables = {"A": bl.Categorical([0.5, 0.5]), "B": COPY, "C": COPY, "D": same}
    network = bl.BayesianNetwork(tables, {"B": ["A"], "C": ["A"], "D": ["B", "C"]})
    assert network.is_exact
    assert network.predict_proba()["D"][True] == 1
    with pytest.raises(bl.Error, match="probability zero"):
        network.predict_proba({"B": 0, "C": 1})
    with pytest.raises(bl.Error, match="'B' holds 2"):
        network.predict_proba({"B": 2})
    assert np.isfinite(network.log_probability({"B": 2}))


def test_evidence_travels_the_length_of_a_chain():
    tables = {0: bl.Categorical([0.5, 0.5])} | dict.fromkeys(range(1, 60), COPY)
    assert bl.BayesianNetwork(tables, {n: [n - 1] for n in range(1, 60)}).predict_proba({59: 1})[0][1] == 1


def test_prediction_never_builds_the_joint():
    step = bl.ConditionalCategorical(np.roll(np.eye(4), 1, axis=1) * 0.6 + 0.1)
    tables = {0: bl.Categorical([0.25] * 4)} | dict.fromkeys(range(1, 30), step)
    network = bl.BayesianNetwork(tables, {n: [n - 1] for n in range(1, 30)})
    assert network.predict({0: 0}).tolist() == [n % 4 for n in range(30)]


def test_thousands_of_children_do_not_underflow():
    noisy = bl.ConditionalCategorical([[0.99, 0.01], [0.02, 0.98]])
    network = bl.BayesianNetwork(
        {0: bl.Categorical([0.5, 0.5])} | dict.fromkeys(range(1, 601), noisy), {n: [0] for n in range(1, 601)}
    )
    expected = np.logaddexp(300 * np.log(0.99 * 0.01), 300 * np.log(0.02 * 0.98)) + np.log(0.5)
    assert network.log_probability({n: n % 2 for n in range(1, 601)}) == pytest.approx(expected)


def test_loopy_propagation_is_announced_and_is_exact_on_a_tree(monkeypatch):
    network, evidence = random_network(8, 0, most_parents=1), {"n7": 1, "n5": 0}
    exact, score = network.marginals(evidence), network.log_probability(evidence)
    monkeypatch.setattr(inference, "compile_tree", lambda *_: None)
    with pytest.warns(bl.ModelWarning, match="approximate"):
        assert_allclose(network.marginals(evidence).probability, exact.probability, atol=1e-6)
    with pytest.warns(bl.ModelWarning, match="approximate"):
        assert network.log_probability(evidence) == pytest.approx(score)


def test_a_dense_graph_falls_back_to_loopy_propagation():
    graph = bl.FactorGraph([(pair, [[1.02, 1], [1, 1.02]]) for pair in combinations(range(30), 2)])
    assert not graph.is_exact
    # By symmetry, the mass depends only on how many of the other 29 agree with the first.
    agree = np.arange(30)
    masses = stats.binom(29, 0.5).pmf(agree) * 1.02 ** (agree * (agree + 1) / 2 + (29 - agree) * (28 - agree) / 2)
    with pytest.warns(bl.ModelWarning, match="approximate"):
        assert graph.predict_proba({0: 1})[5][1] == pytest.approx(masses @ agree / 29 / masses.sum(), abs=1e-3)


def test_a_factor_graph_learns_the_marginals_of_its_scopes():
    rows = random_network(3, 1).sample(2000, random_state=0)
    graph = bl.FactorGraph.from_samples([("n0", "n1"), ("n1", "n2"), ("n0", "n2")], rows, tol=1e-12)
    assert graph.probability({"n0": 0, "n2": 1}) == pytest.approx(((rows.n0 == 0) & (rows.n2 == 1)).mean(), abs=1e-5)
    assert bl.Model.from_json(graph.to_json()).probability({"n1": 0}) == graph.probability({"n1": 0})


def test_exact_search_finds_the_best_of_all_networks():
    rows = random_network(3, 3).sample(300, random_state=0)
    scores = []
    for directions in product((0, 1, -1), repeat=3):
        parents = {name: [] for name in rows}
        for pair, direction in zip(combinations(rows, 2), directions, strict=True):
            if direction:
                parents[pair[::direction][1]].append(pair[::direction][0])
        if directions not in ((1, -1, 1), (-1, 1, -1)):
            scores.append(bl.BayesianNetwork.from_samples(rows, parents=parents).bic(rows))
    assert bl.BayesianNetwork.from_samples(rows, algorithm="exact").bic(rows) == pytest.approx(min(scores))


@pytest.mark.parametrize("algorithm", ["chow-liu", "greedy", "exact"])
def test_searches_recover_a_tree_and_obey_constraints(algorithm):
    step = bl.ConditionalCategorical([[0.85, 0.15], [0.2, 0.8]])
    parents = {"b": ["a"], "c": ["a"], "d": ["c"], "e": ["c"]}
    truth = bl.BayesianNetwork({"a": bl.Categorical([0.5, 0.5])} | dict.fromkeys(parents, step), parents)
    rows = truth.sample(3000, random_state=0)
    assert skeleton(bl.BayesianNetwork.from_samples(rows, algorithm=algorithm)) == skeleton(truth)
    limits = {"include_edges": [("e", "b")], "exclude_edges": [("a", "c"), ("c", "a")], "max_parents": 1}
    network = bl.BayesianNetwork.from_samples(rows, algorithm=algorithm, **limits)
    assert network.parents["b"] == ["e"]
    assert {"a", "c"} not in skeleton(network)
    assert max(map(len, network.parents.values())) == 1


def test_em_fills_in_for_blanks():
    truth = random_network(5, 2, most_parents=2)
    rows = truth.sample(8000, random_state=0)
    gappy = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3)
    network = bl.BayesianNetwork.from_samples(gappy, parents=truth.parents)
    assert (np.diff(network.history) > 0).all()
    assert network.log_probability(gappy).mean() > truth.log_probability(gappy).mean()


def test_a_declared_label_without_rows_gets_a_uniform_row():
    rows = pd.DataFrame({"p": pd.Categorical(list("aabb"), list("abc")), "q": list("xyxx")})
    network = bl.BayesianNetwork.from_samples(rows, parents={"q": ["p"]})
    assert_allclose(network.predict_proba({"p": "c"})["q"], [0.5, 0.5])


def test_a_mixed_network_is_learned_and_answers_without_binning():
    rng = np.random.default_rng(0)
    g = rng.choice(["u", "v"], 5000, p=[0.3, 0.7])
    x = rng.normal(2.0 * (g == "v"), 1)
    rows = pd.DataFrame({"y": 3 * x + 1 + rng.normal(0, 2, 5000), "g": g, "x": x, "noise": rng.normal(size=5000)})
    for algorithm in "chow-liu", "exact", "greedy":
        network = bl.BayesianNetwork.from_samples(rows, algorithm=algorithm)
        assert {edge for edge in skeleton(network) if algorithm != "chow-liu" or "noise" not in edge} == {
            frozenset("gx"),
            frozenset("xy"),
        }
    masses = np.array([0.3, 0.7]) * stats.norm([1, 7], 13**0.5).pdf(3)
    assert_allclose(network.predict_proba({"y": 3.0})["g"], masses / masses.sum(), atol=0.02)
    assert_allclose(bl.Model.from_json(network.to_json()).log_probability(rows), network.log_probability(rows), rtol=0)


def test_a_mixed_network_is_a_mixture_of_multivariate_normals():
    network = bl.BayesianNetwork(
        {
            "g": bl.Categorical({"u": 0.3, "v": 0.7}),
            "x": {"u": bl.Normal(0, 1), "v": bl.Normal(2, 0.5)},
            "y": bl.LinearGaussian(1, [3], 2),
            "z": {"u": bl.LinearGaussian(0, [1, -1], 1), "v": bl.LinearGaussian(4, [0, 1], 1)},
        },
        {"x": ["g"], "y": ["x"], "z": ["g", "x", "y"]},
    )
    parts = []
    for label, slopes, intercepts, stds in ("u", [1, -1], [0, 1, 0], [1, 2, 1]), ("v", [0, 1], [2, 1, 4], [0.5, 2, 1]):
        solve = np.linalg.inv(np.eye(3) - [[0, 0, 0], [3, 0, 0], [*slopes, 0]])
        normal = bl.MultivariateNormal(solve @ intercepts, solve @ np.diag(stds) ** 2 @ solve.T)
        parts.append(bl.IndependentComponents([bl.Categorical({label: 1}), normal]))
    mixture = bl.GeneralMixtureModel(parts, [0.3, 0.7])
    rows = network.sample(200, random_state=0)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.4)
    assert_allclose(network.log_probability(rows), mixture.log_probability(rows), atol=1e-9)
    assert_allclose(network.impute(rows)[list("xyz")], mixture.impute(rows)[list("xyz")], atol=1e-9)
    ours, theirs = (
        network.sample(3000, given={"y": 4.0}, random_state=0),
        mixture.sample(3000, given={2: 4.0}, random_state=0),
    )
    assert stats.ks_2samp(ours.z - ours.x, (theirs[:, 3] - theirs[:, 1]).astype(float)).pvalue > 0.01


def test_any_distribution_can_be_a_leaf():
    nodes = {"g": bl.Categorical({"u": 0.5, "v": 0.5}), "n": {"u": bl.Poisson(1), "v": bl.Poisson(4)}}
    network = bl.BayesianNetwork(nodes, {"n": ["g"]})
    masses = stats.poisson([1, 4]).pmf(2)
    assert_allclose(network.predict_proba({"n": 2})["g"], masses / masses.sum())
    assert network.predict({"g": "v"})["n"] == 4
    assert network.fit(pd.DataFrame({"g": list("uuvv"), "n": [0, 1, 5, 7]})).predict({"g": "v"})["n"] == 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bl.BayesianNetwork({"a": COPY, "b": COPY}, {"a": ["b"], "b": ["a"]}), "form a cycle"),
        (lambda: bl.BayesianNetwork({"a": COPY}), "'a' does not match its parents"),
        (lambda: bl.BayesianNetwork({"a": bl.Normal(0, 1), "b": COPY}, {"b": ["a"]}), "depend on the number 'a'"),
        (lambda: random_network(3, 0).predict_proba({"n9": 0}), "no column named 'n9'"),
        (lambda: bl.BayesianNetwork.from_samples(np.eye(30), algorithm="exact"), "at most 20 columns"),
        (lambda: bl.BayesianNetwork.from_samples(np.eye(3), maxparents=1), "Did you mean 'max_parents'"),
        (lambda: bl.BayesianNetwork.from_samples(np.eye(3), parents=[(), (0,)]), "parents must map"),
        (lambda: bl.BayesianNetwork.from_samples(np.eye(3), parents={5: []}), "no column for parents"),
        (lambda: bl.BayesianNetwork.from_samples(np.eye(3), include_edges=[(0, 5)]), "include_edges"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(bl.Error, match=message):
        call()
