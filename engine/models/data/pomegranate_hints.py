"""pomegranate's spellings. None works here, and each is refused with the name of ours."""

import functools
import inspect
from abc import ABCMeta
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from bayesloom.engine.errors import Error, unknown

Method = TypeVar("Method", bound=Callable[..., Any])


def _by_name(advice: Mapping[str, str]) -> dict[str, str]:
    return {name: ours for names, ours in advice.items() for name in names.split()}


_SAME_WITHOUT_SUFFIX = ("Normal", "LogNormal", "Exponential", "Poisson", "Gamma", "Beta", "Bernoulli", "Uniform")
CLASSES = _by_name(
    {
        **{f"{name}Distribution": name for name in (*_SAME_WITHOUT_SUFFIX, "Dirichlet", "IndependentComponents")},
        "MultivariateGaussianDistribution": "MultivariateNormal",
        "DiscreteDistribution": "Categorical",
        "ConditionalProbabilityTable": "ConditionalCategorical",
        "JointProbabilityTable": "JointCategorical",
        "GaussianKernelDensity UniformKernelDensity TriangleKernelDensity": "KernelDensity(points, kernel=...)",
        "DiracDelta": "PointMass(value)",
        "Kmeans": "KMeans",
        "DenseHMM SparseHMM": "HiddenMarkovModel",
        "MarkovNetwork": "FactorGraph",
        "State": "model.add_state(name, distribution)",
        "Node": "network.add_node(name, distribution)",
        "NeuralNetworkWrapper": "a subclass of Distribution",
    }
)
_ATTRIBUTES = _by_name(
    {
        "bake": "the model as it is, since it needs no baking",
        "add_state add_states add_node add_nodes add_distribution add_distributions add_marginal": (
            "add_state(name, distribution) in a hidden Markov model, add_node(name, distribution) in a network, "
            "or add_factor(names, table) in a factor graph"
        ),
        "add_transition add_transitions add_edges": "add_edge, or in a factor graph add_factor",
        "add_model concatenate": "add_state and add_edge, joining the parts by a silent state",
        "from_matrix": "HiddenMarkovModel(distributions, transitions, starts, ends)",
        "from_structure": "from_samples(X, parents=...), or FactorGraph.from_samples(scopes, X)",
        "dense_transition_matrix": "transitions, starts and ends",
        "maximum_a_posteriori": 'predict(X, algorithm="map")',
        "marginal": "marginals()",
        "structure": "parents, or in a factor graph scopes",
        "plot": "bayesloom.distribution_chart(model, X), or network_chart or transition_chart of edges()",
        "unfreeze thaw_distributions": "thaw()",
        "freeze_distributions": "freeze() on each of the distributions",
        "to_dict to_yaml": "to_json()",
        "from_dict from_yaml": "from_json(text)",
        "cuda": 'fit(X, device="cuda")',
        "parameters": "the constructor's names, such as mean and std",
        "state_count node_count": "len(names)",
        "edge_count": "len(edges())",
        "centroids": "centres",
        "d": "width",
    }
)
# These name both an argument and an attribute.
_PARAMETERS = _by_name(
    {
        "means mu": "mean, or for StudentT loc",
        "covs sigma": "std or scale, which is the root of a variance, or MultivariateNormal's covariance",
        "scales": "rate, which is 1 / scale",
        "lambdas rates": "rate",
        "shapes": "shape",
        "dofs": "df",
        "mins maxs": "low and high",
        "probs": "probabilities, or for Bernoulli p",
    }
)
_KEYWORDS = _by_name(
    {
        "max_iterations": "max_iter",
        "min_iterations": "max_iter with tol=None",
        "stop_threshold": "tol, which is a change in the mean log-likelihood and not in the total",
        "verbose": "progress=True",
        "callbacks": "progress=function",
        "return_history": "model.history after the fit",
        "sample_weight": "weights",
        "priors": "weights for the components' shares, or p for ZeroInflated. A prior for each row or step goes to the "
        "fit or predict methods of a mixture, classifier or hidden Markov model",
        "distribution_inertia": "inertia, with edge_inertia for the edges",
        "transition_pseudocount": "pseudocount",
        "emission_pseudocount pseudocount": "Categorical(pseudocount=...) as the distribution",
        "inertia": "fit(X, inertia=...)",
        "frozen": "freeze()",
        "covariance_type": "MultivariateNormal for a covariance. The others take a std or a scale for each column",
        "min_cov": "min_std",
        "n_categories keys": "labels",
        "distribution": "distributions",
        "n_components": "n_states for a hidden Markov model",
        "k": "n_clusters",
        "centroids": "init",
        "init": "KMeans(init=...). Other models start from k-means++, or from the distributions that you give",
        "state_names": "names, or for a network the columns of a DataFrame",
        "end_state": "ends=True",
        "sample_length": "sample(n, length)",
        "return_sample_paths": "sample(path=True)",
        "edges": "transitions for a hidden Markov model, or parents for a network",
        "structure": "parents",
        "include_parents exclude_parents": "include_edges and exclude_edges",
        "evidences": "given",
        "sequences": "X",
        "name check_data check_input multiple_check_input reduce_dataset low_memory use_pseudocount": (
            "the same call without it"
        ),
    }
)


class RenamedAttribute(Error, AttributeError):
    """The error for one of pomegranate's names. `hasattr` takes it for any other missing attribute."""


def _hint(theirs: str, ours: str) -> str:
    return f"{theirs} is pomegranate's spelling. Here, use {ours}."


def refuse_class(name: str) -> None:
    if name in CLASSES:
        raise RenamedAttribute(_hint(name, CLASSES[name]))


def refuse_attribute(name: str) -> None:
    if ours := _ATTRIBUTES.get(name) or _PARAMETERS.get(name):
        raise RenamedAttribute(_hint(name, ours))


def unknown_keyword(name: str, known: Iterable[str]) -> Error:
    if name in ("unlabelled", "edge_inertia"):
        return Error(f"{name}= does not go here. Give it to the constructor of the model that takes it.")
    ours = _KEYWORDS.get(name) or _PARAMETERS.get(name)
    return Error(_hint(f"{name}=", ours)) if ours else unknown("option", name, known)


class HintingMeta(ABCMeta):
    """Refuses the names that are looked up on a class, such as `from_structure`."""

    def __getattr__(cls, name: str) -> Any:
        refuse_attribute(name)
        return type.__getattribute__(cls, name)


def with_hints(method: Method) -> Method:
    """Wrap a method, so that a call in pomegranate's style gets an error that names ours."""
    check = _POSITIONAL_CHECKS.get(method.__qualname__)

    @functools.wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if check:
            check(arguments[1:])
        try:
            return method(*arguments, **keywords)
        except TypeError as error:
            # A traceback that ends here means that the arguments did not fit the signature.
            if error.__traceback__ and not error.__traceback__.tb_next:
                declared = inspect.signature(method).parameters
                takes_options = any(each.kind is each.VAR_KEYWORD for each in declared.values())
                for name in keywords:
                    if name not in declared and (name in _KEYWORDS or not takes_options):
                        raise unknown_keyword(name, list(declared)[1:]) from None
            raise

    return cast(Method, call)


def _is_tensor(value: Any) -> bool:
    return type(value).__module__.startswith("torch")


def _check_rate(arguments: Sequence[Any]) -> None:
    """Refuse what looks like pomegranate 1.x's scales. It needs a list even for one column, and here nobody does."""
    if arguments and (_is_tensor(first := arguments[0]) or (isinstance(first, list | tuple) and len(first) == 1)):
        raise Error(
            "Exponential takes a rate, where pomegranate 1.x takes scales. Say which you mean: rate=..., with "
            "1 / scale for a scale."
        )


def _check_spread(arguments: Sequence[Any]) -> None:
    """Refuse what looks like pomegranate 1.x's covariance matrix, or its variances and then their type."""
    is_matrix = (isinstance(each, list | np.ndarray) and len(each) and np.ndim(each[0]) for each in arguments)
    if any(isinstance(each, str) or _is_tensor(each) for each in arguments) or any(is_matrix):
        raise Error(
            "The parameters must be numbers, or vectors of one length, with a std or a scale where pomegranate 1.x "
            "takes variances. Take their square root, or for a covariance use MultivariateNormal."
        )


def _check_unnamed(arguments: Sequence[Any]) -> None:
    if arguments and isinstance(arguments[0], str):
        raise Error(f"A model takes no name, as it does in pomegranate. Leave out {arguments[0]!r}.")


_POSITIONAL_CHECKS = {
    "Exponential.__init__": _check_rate,
    **{f"{name}.__init__": _check_spread for name in ("Normal", "HalfNormal", "StudentT")},
    **{f"{name}.__init__": _check_unnamed for name in ("HiddenMarkovModel", "BayesianNetwork", "FactorGraph")},
}
