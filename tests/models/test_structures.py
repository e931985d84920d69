"""Building networks piece by piece, constraining their search, and writing them for other programs."""

import gzip
from itertools import pairwise, permutations, product

import numpy as np
import pandas as pd
import pyagrum
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.metrics import mutual_info_score

import bayesloom as bl

STEP = bl.ConditionalCategorical([[0.85, 0.15], [0.2, 0.8]])
PARENTS = {"b": ["a"], "c": ["a"], "d": ["c"]}
ROWS = bl.BayesianNetwork({"a": bl.Categorical([0.5, 0.5])} | dict.fromkeys(PARENTS, STEP), PARENTS).sample(
    2000, random_state=0
)


def edges(network):
    return {(parent, child) for child, parents in network.parents.items() for parent in parents}


@pytest.mark.parametrize("doors", ["ABC", (0, 1, 2)])
def test_three_doors_piece_by_piece_and_row_by_row(doors):
    cases = [[guest, prize, opened] for guest, prize, opened in product(doors, repeat=3)]
    rows = [[*case, (case[2] not in case[:2]) / (3 - len(set(case[:2])))] for case in cases]
    network, even = bl.BayesianNetwork(), dict.fromkeys(doors, 1 / 3)
    network.add_node("guest", bl.Categorical(even)).add_node("prize", bl.Categorical(even))
    network.add_node("opened", bl.ConditionalCategorical(rows))
    with pytest.raises(bl.Error, match="'opened' does not match its parents"):
        network.predict_proba()
    network.add_edge("guest", "opened").add_edge("prize", "opened")
    graph = bl.FactorGraph().add_factor(["guest", "prize", "opened"], rows).add_factor("prize", even)
    for model in network, bl.Model.from_json(network.to_json()), graph:
        assert_allclose(model.predict_proba({"guest": doors[0], "opened": doors[1]})["prize"], [1 / 3, 0, 2 / 3])


def test_rows_are_told_from_a_matrix():
    assert bl.ConditionalCategorical([[0, 0, 1], [0, 1, 0]]).shape == (2, 3)
    assert bl.JointCategorical([[0, 0, 0.5], [1, 1, 0.5]]).probability([[1, 1]]) == 0.5
    assert bl.Categorical([["a", 0.25], ["b", 0.75]]).probability("b") == 0.75
    with pytest.raises(bl.Error, match="two rows for"):
        bl.JointCategorical([["a", "b", 0.5], ["a", "b", 0.5]])


def test_a_given_structure_is_fitted_by_counting():
    pieces = bl.BayesianNetwork().add_node("a").add_node("b").add_node("c", bl.Categorical([0.9, 0.1]).freeze())
    pieces.add_node("d").add_edge("a", "d").add_edge("b", "d").fit(ROWS[list("dcba")])
    listed = bl.BayesianNetwork.from_samples(ROWS, parents=((), (), (), (0, 1)))
    for network in pieces, listed:
        assert_allclose(network.distributions["d"].probabilities[..., 1].ravel(), ROWS.groupby(["a", "b"]).d.mean())
    assert pieces.probability({"c": 1}) == pytest.approx(0.1)
    assert pieces.add_node("e", STEP).add_edge("c", "e").probability({"e": 1}) == pytest.approx(0.9 * 0.15 + 0.1 * 0.8)


def test_exact_search_finds_the_best_network_that_a_constraint_graph_allows():
    graph = [("d", ("a", "b", "c")), (("b", "c"), ("b", "c")), (["b", "c"], "a")]
    allowed = [("d", "a"), ("d", "b"), ("d", "c"), ("b", "c"), ("c", "b"), ("b", "a"), ("c", "a")]
    scores = []
    for chosen in product((False, True), repeat=7):
        if not (chosen[3] and chosen[4]):
            parents = {n: [p for (p, c), on in zip(allowed, chosen, strict=True) if on and c == n] for n in ROWS}
            scores.append(bl.BayesianNetwork.from_samples(ROWS, parents=parents).bic(ROWS))
    exact = bl.BayesianNetwork.from_samples(ROWS, algorithm="exact", constraint_graph=graph)
    assert exact.bic(ROWS) == pytest.approx(min(scores))
    for algorithm in "greedy", "chow-liu":
        assert edges(bl.BayesianNetwork.from_samples(ROWS, algorithm=algorithm, constraint_graph=graph)) < set(allowed)


def test_layers_let_exact_search_take_many_columns():
    rng = np.random.default_rng(0)
    X = np.cumsum(np.hstack([rng.random((3000, 1, 5)) < 0.5, rng.random((3000, 7, 5)) < 0.1]), axis=1) % 2
    layers = np.arange(40).reshape(8, 5).tolist()
    graph = pairwise(layers)
    network = bl.BayesianNetwork.from_samples(X.reshape(3000, 40), algorithm="exact", constraint_graph=graph)
    assert edges(network) == {(column, column + 5) for column in range(35)}


def best_tree():
    information = [[mutual_info_score(ROWS[a], ROWS[b]) * (a != b) for a in ROWS] for b in ROWS]
    ends = minimum_spanning_tree(-np.array(information)).nonzero()
    return {frozenset(ROWS.columns[list(pair)]) for pair in zip(*ends, strict=True)}


@pytest.mark.parametrize("root", "abcd")
def test_a_tree_hangs_from_its_root(root):
    tree = bl.BayesianNetwork.from_samples(ROWS, algorithm="chow-liu", root=root)
    assert set(map(frozenset, edges(tree))) == best_tree()
    assert {name: len(parents) for name, parents in tree.parents.items()} == {name: name != root for name in ROWS}


@pytest.mark.parametrize("algorithm", ["chow-liu", "greedy", "exact"])
def test_a_markov_network_learns_its_structure(algorithm):
    graph = bl.FactorGraph.from_samples(ROWS, algorithm=algorithm, tol=1e-12)
    assert set(map(frozenset, graph.scopes)) == best_tree()

    def share(*names):
        return ROWS.groupby(list(names)).transform("size") / len(ROWS)

    # A tree's likeliest joint is its edges' frequencies over those of the nodes that they share.
    expected = share("a", "b") * share("a", "c") * share("c", "d") / share("a") / share("c")
    assert_allclose(bl.Model.from_json(graph.to_json()).probability(ROWS), expected, rtol=1e-6)


def test_a_markov_network_joins_the_causes_of_one_effect():
    a, b, c = (np.random.default_rng(0).random((3, 3000)) < 0.3).astype(int)
    graph = bl.FactorGraph.from_samples(np.column_stack([a, b, a | b, c]))
    assert set(map(frozenset, graph.scopes)) == {frozenset({0, 1, 2}), frozenset({3})}


def test_bif_files_may_be_compressed_and_hold_any_names(tmp_path):
    labels = ["<5", "5 or more", "_5", 'the "é"; {}', "table", "1.5", "-1", "1e5", "", "%41"]
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.choice(labels, 300) for name in ["body mass", "body_mass", "type", "2020"]})
    parents = {"body_mass": ["body mass"], "2020": ["type", "body_mass"]}
    network = bl.BayesianNetwork.from_samples(rows, parents=parents, pseudocount=1)
    network.to_bif(tmp_path / "a.bif.gz")
    loaded = bl.BayesianNetwork.from_bif(tmp_path / "a.bif.gz")
    assert loaded.parents == network.parents
    assert_allclose(loaded.log_probability(rows), network.log_probability(rows))
    (tmp_path / "a.bif").write_bytes(gzip.decompress((tmp_path / "a.bif.gz").read_bytes()))
    theirs = pyagrum.LazyPropagation(pyagrum.loadBN(str(tmp_path / "a.bif")))
    # pyAgrum reads the tables as singles.
    assert_allclose(theirs.posterior("_2020").toarray(), network.predict_proba()["2020"], atol=1e-6)
    for damaged in (tmp_path / "a.bif.gz").read_bytes()[:-20], b"network x {}":
        (tmp_path / "b.bif.gz").write_bytes(damaged)
        with pytest.raises(bl.Error, match="Cannot read"):
            bl.BayesianNetwork.from_bif(tmp_path / "b.bif.gz")


def cyclic():
    network = bl.BayesianNetwork().add_node("a", STEP).add_node("b", STEP)
    for pair in permutations("ab"):
        network.add_edge(*pair)
    return network


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cyclic().sample(), "form a cycle"),
        (lambda: cyclic().to_json(), "form a cycle"),
        (lambda: cyclic().add_edge("a", "b"), "already an edge"),
        (lambda: cyclic().add_edge("a", "c"), "no node named 'c'"),
        (lambda: cyclic().add_node("a"), "already a node"),
        (lambda: bl.BayesianNetwork().add_node("a").add_node("z").fit(ROWS), "no column 'z'"),
        (lambda: bl.BayesianNetwork.from_samples(ROWS, root="a"), "Only a tree has a root"),
        (lambda: bl.BayesianNetwork.from_samples(ROWS, algorithm="chow-liu", root="z"), "no column for root"),
        (
            lambda: bl.BayesianNetwork.from_samples(ROWS, algorithm="chow-liu", root="a", numerical="a"),
            "must hold labels",
        ),
        (lambda: bl.BayesianNetwork.from_samples(ROWS, constraint_graph=[("a", ["z"])]), "for constraint_graph"),
        (lambda: bl.BayesianNetwork.from_samples(ROWS, constraint_graph=[], include_edges=[("a", "b")]), "conflicts"),
        (lambda: bl.BayesianNetwork({"a": STEP, "b": bl.Categorical([[1, 0], [0, 1]])}, {"b": ["a"]}), "not match"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(bl.Error, match=message):
        call()
