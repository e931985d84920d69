"""The classes that `bayesloom` exports. Importing one also lets `Model.load` find it by name."""

import importlib
import typing

from bayesloom.engine.models.data.checks import ModelWarning as ModelWarning
from bayesloom.engine.models.data.pomegranate_hints import refuse_class
from bayesloom.engine.models.distributions.base import Distribution as Distribution
from bayesloom.engine.models.distributions.categorical import Categorical as Categorical
from bayesloom.engine.models.distributions.dirichlet import Dirichlet as Dirichlet
from bayesloom.engine.models.distributions.exponential_family import Bernoulli as Bernoulli
from bayesloom.engine.models.distributions.exponential_family import Beta as Beta
from bayesloom.engine.models.distributions.exponential_family import Exponential as Exponential
from bayesloom.engine.models.distributions.exponential_family import Gamma as Gamma
from bayesloom.engine.models.distributions.exponential_family import HalfNormal as HalfNormal
from bayesloom.engine.models.distributions.exponential_family import Poisson as Poisson
from bayesloom.engine.models.distributions.independent import IndependentComponents as IndependentComponents
from bayesloom.engine.models.distributions.inflated import PointMass as PointMass
from bayesloom.engine.models.distributions.inflated import ZeroInflated as ZeroInflated
from bayesloom.engine.models.distributions.kernel_density import KernelDensity as KernelDensity
from bayesloom.engine.models.distributions.linear_gaussian import LinearGaussian as LinearGaussian
from bayesloom.engine.models.distributions.multivariate import MultivariateNormal as MultivariateNormal
from bayesloom.engine.models.distributions.normal import LogNormal as LogNormal
from bayesloom.engine.models.distributions.normal import Normal as Normal
from bayesloom.engine.models.distributions.student_t import StudentT as StudentT
from bayesloom.engine.models.distributions.tables import ConditionalCategorical as ConditionalCategorical
from bayesloom.engine.models.distributions.tables import JointCategorical as JointCategorical
from bayesloom.engine.models.distributions.uniform import Uniform as Uniform
from bayesloom.engine.models.model import Model as Model
from bayesloom.engine.models.networks.factor_graph import FactorGraph as FactorGraph
from bayesloom.engine.models.networks.network import BayesianNetwork as BayesianNetwork
from bayesloom.engine.models.sequences.hmm import HiddenMarkovModel as HiddenMarkovModel
from bayesloom.engine.models.sequences.markov_chain import MarkovChain as MarkovChain

if typing.TYPE_CHECKING:
    from bayesloom.engine.models.mixtures.classifiers import BayesClassifier as BayesClassifier
    from bayesloom.engine.models.mixtures.classifiers import NaiveBayes as NaiveBayes
    from bayesloom.engine.models.mixtures.kmeans import KMeans as KMeans
    from bayesloom.engine.models.mixtures.mixture import GeneralMixtureModel as GeneralMixtureModel

# These import scikit-learn, which takes a second or so. The other classes do not wait for it.
_ESTIMATORS = {
    "BayesClassifier": "classifiers",
    "NaiveBayes": "classifiers",
    "KMeans": "kmeans",
    "GeneralMixtureModel": "mixture",
}


def __getattr__(name: str) -> object:
    if name in _ESTIMATORS:
        return getattr(importlib.import_module(f"{__package__}.mixtures.{_ESTIMATORS[name]}"), name)
    refuse_class(name)
    raise AttributeError(f"module 'bayesloom' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *_ESTIMATORS]
