"""Classifiers: mixtures whose rows carry their component's name."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.encoded import Encoded
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Batch
from bayesloom.engine.models.data.encoding import encode_labels, label_array
from bayesloom.engine.models.data.reading import label_vector
from bayesloom.engine.models.distributions.base import Columnwise
from bayesloom.engine.models.distributions.independent import IndependentComponents, build, instance
from bayesloom.engine.models.distributions.multivariate import MultivariateNormal
from bayesloom.engine.models.distributions.normal import Normal
from bayesloom.engine.models.mixtures.composite import UNLABELLED
from bayesloom.engine.models.mixtures.mixture import Mixture, weighted_mean


class BayesClassifier(Mixture):
    """Any model for each class: a class or model to copy, or a list or mapping with one for each.

    Rows labelled -1 or blank are unlabelled, and are shared among the classes by EM.
    """

    estimator_type: ClassVar = "classifier"
    batch_fields: ClassVar = ("X", "y", "weights")

    def __init__(
        self, distributions: Any = MultivariateNormal, weights: Any = None, *, names: Any = None, **options: Any
    ) -> None:
        self.configure(options, distributions=distributions, weights=weights, names=names)
        is_listed = isinstance(distributions, list | tuple | Mapping)
        self.set_components(distributions, None, names, not is_listed or self._is_by_column(distributions))
        self.set_weights("weights", weights)

    def _is_by_column(self, distributions: Any) -> bool:
        return False

    @classmethod
    def from_samples(cls, distributions: Any, X: Any, y: Any = None, weights: Any = None, **options: Any) -> Self:
        model = cls(distributions, **options)
        model.restarts = False
        return model.fit_to(X, weights, y, {})

    def fit(self, X: Any, y: Any = None, weights: Any = None, *, sample_weight: Any = None, **options: Any) -> Self:  # type: ignore[override]
        """Train on X, given each row's class."""
        return self.fit_to(X, sample_weight if weights is None else weights, y, options)

    def summarize(self, X: Any, y: Any = None, weights: Any = None, **options: Any) -> Self:  # type: ignore[override]
        return self.summarize_from(X, weights, y, options)

    @property
    def classes_(self) -> Any:
        return label_array(self.names)

    @property
    def is_iterative(self) -> bool:
        return self.width is not None and any(part.is_iterative for part in self.examples())

    def can_grow(self) -> bool:
        return self._pattern is not None

    def read(self, X: Any, weights: Any, labels: Any) -> Batch:
        if labels is None and not self.is_fitted:
            raise Error("A classifier needs y: a label for each row of X, with -1 for those that have none.")
        batch = super().read(X, weights, labels)
        if not self.names:
            raise Error("y has no labels. To find classes without any, use GeneralMixtureModel.")
        return batch

    def start(self, batch: Batch, rng: np.random.Generator) -> None:
        if len(self.names) == 1 and batch.labels is not None and (batch.labels < 0).any():
            raise Error("y has only one class, since -1 marks an unlabelled row. If -1 is a class, rename it.")
        super().start(batch, rng)

    def admit(self, batch: Batch, rng: np.random.Generator) -> None:
        for code in range(len(self.distributions) or len(self.names), len(self.names)):
            part, own = self._prototype.copy(), np.flatnonzero((batch.labels == code) & (batch.weights > 0))
            part.adopt(self.column_labels())
            part.start(batch.take(own if len(own) else slice(None))._replace(labels=None), rng)
            self.distributions, self.weights = [*self.distributions, part], np.append(self.weights, 1e-9)

    def start_size(self) -> int:
        return super().start_size() if self.is_iterative else 500

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of the labelled rows whose label is predicted."""
        best, found = self.evaluate(self.most_probable, self.encode(X, "error")), [*self.names, *UNLABELLED]
        codes = encode_labels(label_vector(y, "y"), found, "y", "score")
        if len(codes) != len(best):
            raise Error(f"y has length {len(codes)}, but X has {len(best)}.")
        is_labelled = (codes < len(self.names)) | (codes == len(found))
        return weighted_mean(codes == best, is_labelled * checks.weights_for("sample_weight", sample_weight, len(best)))


class NaiveBayes(BayesClassifier):
    """A classifier whose columns are independent within each class.

    A list of distributions without parameters gives one for each column; so does a mapping from their names.
    """

    def __init__(self, distributions: Any = Normal, weights: Any = None, *, names: Any = None, **options: Any) -> None:
        is_by_name = isinstance(distributions, Mapping) and self._is_by_column(distributions)
        super().__init__(
            IndependentComponents(distributions) if is_by_name else distributions, weights, names=names, **options
        )
        self._given["distributions"] = distributions

    def _is_by_column(self, distributions: Any) -> bool:
        listed = distributions.values() if isinstance(distributions, Mapping) else distributions
        return not any(instance(each).is_fitted for each in listed)

    def allocate(self, is_label: Sequence[bool]) -> None:
        super().allocate(is_label)
        if self._pattern is not None and not all(map(_is_naive, self._prototype.walk())):
            self._prototype = IndependentComponents([build(self._pattern, [kind]) for kind in is_label])


def _is_naive(model: Encoded) -> bool:
    is_diagonal = isinstance(model, MultivariateNormal) and not model.is_full
    return model.width == 1 or is_diagonal or isinstance(model, Columnwise | IndependentComponents)
