"""A call in pomegranate's style is refused, with the name of ours."""

import numpy as np
import pytest

import bayesloom as bl

X = np.arange(20.0)


@pytest.mark.parametrize(
    ("call", "ours"),
    [
        (lambda: bl.NormalDistribution, "use Normal"),
        (lambda: bl.DenseHMM, "use HiddenMarkovModel"),
        (lambda: bl.DiracDelta, "use PointMass"),
        (lambda: bl.State, "add_state"),
        (lambda: bl.HiddenMarkovModel().bake(), "needs no baking"),
        (lambda: bl.HiddenMarkovModel().add_transition, "use add_edge"),
        (lambda: bl.HiddenMarkovModel("casino"), "takes no name"),
        (lambda: bl.HiddenMarkovModel(edges=[[1]]), "use transitions"),
        (lambda: bl.HiddenMarkovModel.from_matrix, r"HiddenMarkovModel\(distributions"),
        (lambda: bl.HiddenMarkovModel.from_samples(bl.Normal, n_components=2, X=X), "use n_states"),
        (lambda: bl.HiddenMarkovModel().fit(X, distribution_inertia=0.5), "edge_inertia"),
        (lambda: bl.BayesianNetwork.from_structure, "parents="),
        (lambda: bl.BayesianNetwork(structure=[()]), "use parents"),
        (lambda: bl.BayesianNetwork.from_samples(X, state_names=["a"]), "columns of a DataFrame"),
        (lambda: bl.BayesianNetwork.from_samples(X).sample(evidences=[{}]), "use given"),
        (lambda: bl.GeneralMixtureModel([bl.Normal(0, 1)], priors=[1]), "use weights"),
        (lambda: bl.GeneralMixtureModel(verbose=True), "use progress"),
        (lambda: bl.GeneralMixtureModel().fit(X, max_iterations=3), "use max_iter"),
        (lambda: bl.KMeans(k=3), "use n_clusters"),
        (lambda: bl.Normal().fit(X, sample_weight=X), "use weights"),
        (lambda: bl.Normal(0, 1).plot(), "distribution_chart"),
        (lambda: bl.Normal(0, 1).covs, "root of a variance"),
        (lambda: bl.Normal(means=[0], covs=[4]), "use mean"),
        (lambda: bl.Normal([0.0], [4.0], covariance_type="diag"), "take a std"),
        (lambda: bl.Normal([0.0], [4.0], "diag"), "square root"),
        (lambda: bl.Normal([0.0], [[4.0]]), "MultivariateNormal"),
        (lambda: bl.Exponential(scales=[2.0]), "1 / scale"),
        (lambda: bl.Exponential([2.0]), "1 / scale"),
        (lambda: bl.ConditionalCategorical([[[0.5, 0.5], [0.1, 0.9]]]), "list of one"),
        (lambda: bl.ConditionalCategorical([["a", "b", 1.0]], [bl.Categorical({"a": 1})]), "give the network edges"),
    ],
)
def test_the_error_names_our_spelling(call, ours):
    with pytest.raises(bl.Error, match=ours):
        call()


def test_their_names_are_simply_absent_to_code_that_asks():
    assert not hasattr(bl, "DenseHMM")
    assert not hasattr(bl.Normal(), "bake")
    assert not hasattr(bl.Normal, "from_yaml")
    assert bl.Exponential(rate=[2.0]).rate == 2
    with pytest.raises(AttributeError, match="no attribute 'nonsense'"):
        bl.Normal().nonsense  # noqa: B018
