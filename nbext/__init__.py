"""Ask a messy table what it implies. In a notebook, start with `%load_ext bayesloom`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from bayesloom.engine.connection import Connection as Connection
    from bayesloom.engine.connection import connect as connect
    from bayesloom.engine.errors import Error as Error
    from bayesloom.engine.estimator import CrossCat as CrossCat
    from bayesloom.engine.models.checks import ModelWarning as ModelWarning
    from bayesloom.engine.models.distributions.base import Distribution as Distribution
    from bayesloom.engine.models.distributions.exponential_family import Bernoulli as Bernoulli
    from bayesloom.engine.models.distributions.exponential_family import Beta as Beta
    from bayesloom.engine.models.distributions.exponential_family import Dirichlet as Dirichlet
    from bayesloom.engine.models.distributions.exponential_family import Exponential as Exponential
    from bayesloom.engine.models.distributions.exponential_family import Gamma as Gamma
    from bayesloom.engine.models.distributions.exponential_family import Poisson as Poisson
    from bayesloom.engine.models.distributions.independent import IndependentComponents as IndependentComponents
    from bayesloom.engine.models.distributions.multivariate import MultivariateNormal as MultivariateNormal
    from bayesloom.engine.models.distributions.normal import LogNormal as LogNormal
    from bayesloom.engine.models.distributions.normal import Normal as Normal
    from bayesloom.engine.models.distributions.shapes import KernelDensity as KernelDensity
    from bayesloom.engine.models.distributions.shapes import StudentT as StudentT
    from bayesloom.engine.models.distributions.shapes import Uniform as Uniform
    from bayesloom.engine.models.distributions.tables import Categorical as Categorical
    from bayesloom.engine.models.distributions.tables import ConditionalCategorical as ConditionalCategorical
    from bayesloom.engine.models.distributions.tables import JointCategorical as JointCategorical
    from bayesloom.engine.models.kmeans import KMeans as KMeans
    from bayesloom.engine.models.mixture import BayesClassifier as BayesClassifier
    from bayesloom.engine.models.mixture import GeneralMixtureModel as GeneralMixtureModel
    from bayesloom.engine.models.mixture import NaiveBayes as NaiveBayes
    from bayesloom.engine.models.model import Model as Model
    from bayesloom.engine.models.networks.factor_graph import FactorGraph as FactorGraph
    from bayesloom.engine.models.networks.network import BayesianNetwork as BayesianNetwork
    from bayesloom.engine.models.networks.numeric import LinearGaussian as LinearGaussian
    from bayesloom.engine.models.sequences.hmm import HiddenMarkovModel as HiddenMarkovModel
    from bayesloom.engine.models.sequences.markov_chain import MarkovChain as MarkovChain
    from bayesloom.widgets.charts.graphs import network_chart as network_chart
    from bayesloom.widgets.charts.graphs import state_path_chart as state_path_chart
    from bayesloom.widgets.charts.graphs import transition_chart as transition_chart
    from bayesloom.widgets.charts.heatmap import heatmap as heatmap
    from bayesloom.widgets.export import save_chart as save_chart
    from bayesloom.widgets.workbench import explore as explore

# Each name is imported when it is first used, so that importing the package costs nothing.
_HOMES = {
    "Connection": "engine.connection",
    "connect": "engine.connection",
    "Error": "engine.errors",
    "CrossCat": "engine.estimator",
    "ModelWarning": "engine.models.checks",
    "Distribution": "engine.models.distributions.base",
    "Bernoulli": "engine.models.distributions.exponential_family",
    "Beta": "engine.models.distributions.exponential_family",
    "Dirichlet": "engine.models.distributions.exponential_family",
    "Exponential": "engine.models.distributions.exponential_family",
    "Gamma": "engine.models.distributions.exponential_family",
    "Poisson": "engine.models.distributions.exponential_family",
    "IndependentComponents": "engine.models.distributions.independent",
    "MultivariateNormal": "engine.models.distributions.multivariate",
    "LogNormal": "engine.models.distributions.normal",
    "Normal": "engine.models.distributions.normal",
    "KernelDensity": "engine.models.distributions.shapes",
    "StudentT": "engine.models.distributions.shapes",
    "Uniform": "engine.models.distributions.shapes",
    "Categorical": "engine.models.distributions.tables",
    "ConditionalCategorical": "engine.models.distributions.tables",
    "JointCategorical": "engine.models.distributions.tables",
    "KMeans": "engine.models.kmeans",
    "BayesClassifier": "engine.models.mixture",
    "GeneralMixtureModel": "engine.models.mixture",
    "NaiveBayes": "engine.models.mixture",
    "Model": "engine.models.model",
    "FactorGraph": "engine.models.networks.factor_graph",
    "BayesianNetwork": "engine.models.networks.network",
    "LinearGaussian": "engine.models.networks.numeric",
    "HiddenMarkovModel": "engine.models.sequences.hmm",
    "MarkovChain": "engine.models.sequences.markov_chain",
    "network_chart": "widgets.charts.graphs",
    "state_path_chart": "widgets.charts.graphs",
    "transition_chart": "widgets.charts.graphs",
    "heatmap": "widgets.charts.heatmap",
    "save_chart": "widgets.export",
    "explore": "widgets.workbench",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesloom' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bayesloom.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "load_ipython_extension"]


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Called by `%load_ext bayesloom`."""
    from bayesloom.magics.bql import register

    register(shell)
