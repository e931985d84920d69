"""Mixtures, and the classifiers that are mixtures whose rows carry their component's name."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models import checks
from bayesloom.engine.models.composite import Composite
from bayesloom.engine.models.conditionals import Peaks, mix
from bayesloom.engine.models.data import Batch, Data, as_floats, join, label_array
from bayesloom.engine.models.distributions.base import Columnwise
from bayesloom.engine.models.distributions.independent import IndependentComponents, build, instance
from bayesloom.engine.models.distributions.multivariate import MultivariateNormal
from bayesloom.engine.models.distributions.normal import Normal
from bayesloom.engine.models.model import Model, log_likelihood, require_possible
from bayesloom.engine.models.stack import draw_indices, log, normalize, stack
from bayesloom.engine.models.summaries import Summary, add
from bayesloom.engine.models.training import Tally


class Mixture(Composite):
    parameter_names: ClassVar[tuple[str, ...]] = ("weights",)
    estimator_type: ClassVar[str] = "density_estimator"
    weights: Any

    def set_weights(self, name: str, weights: Any) -> None:
        count = len(self.distributions)
        if weights is not None and not count:
            raise Error(f"{name} can be given only with a list of distributions; otherwise they are learned.")
        if weights is None and count and all(part.is_fitted for part in self.distributions):
            weights = np.full(count, 1 / count)
        self.weights = None if weights is None else checks.probabilities(name, weights, (count,))

    def scores(self, data: Data) -> Floats:
        """The log of each component's weight times its density, padded as in `Stack`."""
        return stack(self.distributions).scores(data, log(self.weights))

    def posterior(self, data: Data) -> Floats:
        require_possible(normalize(shares := self.scores(data)))
        return shares[:, : len(self.names)]

    def log_density(self, data: Data) -> Floats:
        return normalize(self.scores(data))

    def read(self, X: Any, weights: Any, labels: Any) -> Batch:
        batch = super().read(X, weights, None)
        if labels is None:
            return batch
        name = "y" if self.estimator_type == "classifier" else "labels"
        codes = self.encode_names(labels, name)
        if len(codes) != len(batch.data):
            raise Error(f"{name} has length {len(codes)}, but X has {len(batch.data)}.")
        return batch._replace(labels=codes)

    def start(self, batch: Batch, rng: np.random.Generator) -> None:
        masses = self.start_components(*batch, rng)
        if self.weights is None:
            self.weights = masses / masses.sum()

    def tally(self, batch: Batch, scored: bool) -> Tally:
        members, (data, weights, labels) = stack(self.distributions), batch
        is_labelled, score = labels is not None and labels.min() >= 0, np.nan
        if scored or not is_labelled:
            shares = members.scores(data, log(self.weights))
            if labels is not None:
                shares[(labels[:, None] >= 0) & (labels[:, None] != np.arange(members.stride))] = -np.inf
            score = log_likelihood(normalize(shares, weights), batch)
        if labels is None or not is_labelled:
            summary = np.einsum("ij->j", shares)[: len(self.names)], members.statistics(data, shares)
            return Tally(summary, score, weights.sum(), True)
        summary = np.bincount(labels, weights, len(self.names)), members.labelled_statistics(data, labels, weights)
        return Tally(summary, score, weights.sum(), any(part.has_latents(data) for part in self.parts))

    def statistics(self, data: Data, weights: Floats) -> Summary:
        return self.tally(Batch(data, weights), scored=False).summary

    def has_latents(self, data: Data) -> bool:
        return True

    def update(self, summary: Summary) -> None:
        masses = add(np.zeros(len(self.names)), summary[0])
        if masses.any():
            stack(self.distributions).update(summary[1])
            self.weights = masses / masses.sum()

    def draw(self, n: int, rng: np.random.Generator) -> Data:
        chosen = rng.choice(len(self.names), n, p=self.weights)
        counts = np.bincount(chosen, minlength=len(self.names))
        drawn = [part.draw(count, rng) for part, count in zip(self.distributions, counts.tolist(), strict=True)]
        shaped = [np.reshape(part, (-1, self.width or 1)) if not self.takes_sequences else part for part in drawn]
        return join([Batch(part, np.ones(len(part))) for part in shaped]).data[rng.permutation(n)]

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        chosen, filled = draw_indices(self.posterior(rows), rng), rows.copy()
        for component in np.unique(chosen):
            own = np.flatnonzero(chosen == component)
            filled[own] = self.distributions[component].fill(as_floats(rows[own]), rng)
        return filled

    def conditional(self, rows: Floats, column: int) -> Floats | Peaks:
        return mix(self.posterior(rows), [part.conditional(rows, column) for part in self.distributions])

    def n_own_parameters(self) -> int:
        return len(self.names) - 1

    def remarks(self) -> list[str]:
        unused = [name for name, weight in zip(self.names, self.weights, strict=True) if weight < 1e-12]
        return [f"No row belongs to the components {unused}. They keep their parameters."] if unused else []

    def predict_proba(self, X: Any) -> Floats:
        """Each component's probability for each observation, in the order of `names`."""
        return np.ascontiguousarray(self.evaluate(self.posterior, self.encode(X, "error")))

    def predict_log_proba(self, X: Any) -> Floats:
        def log_posterior(data: Data) -> Floats:
            scores = self.scores(data)
            require_possible(totals := normalize(scores.copy()))
            return scores[:, : len(self.names)] - totals[:, None]

        return np.asarray(self.evaluate(log_posterior, self.encode(X, "error")))

    def most_probable(self, data: Data) -> Ints:
        scores = self.scores(data)
        best = scores.argmax(1)
        require_possible(scores[np.arange(len(best)), best])
        return np.asarray(best)

    def predict(self, X: Any) -> Any:
        """The name of each observation's most probable component."""
        return self.named(self.evaluate(self.most_probable, self.encode(X, "error")))

    def score_samples(self, X: Any) -> Any:
        return self.log_probability(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density."""
        return float(np.average(self.log_probability(X), weights=sample_weight))

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        *,
        labels: Any = None,
        sample_weight: Any = None,
        **options: Any,
    ) -> Self:
        """Train on X. `y` is a classifier's labels; other models ignore it, as scikit-learn's do, and take `labels`."""
        return self.fit_to(X, sample_weight if weights is None else weights, self._labels(y, labels), options)

    def summarize(  # type: ignore[override]
        self, X: Any, y: Any = None, weights: Any = None, *, labels: Any = None, **options: Any
    ) -> Self:
        return self.summarize_from(X, weights, self._labels(y, labels), options)

    def _labels(self, y: Any, labels: Any) -> Any:
        return y if labels is None and self.estimator_type == "classifier" else labels

    def fit_predict(self, X: Any, y: Any = None, **keywords: Any) -> Any:
        return self.fit(X, y, **keywords).predict(X)

    @property
    def n_features_in_(self) -> int | None:
        return self.width

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        is_classifier = self.estimator_type == "classifier"
        return Tags(
            self.estimator_type,
            TargetTags(required=is_classifier),
            classifier_tags=ClassifierTags() if is_classifier else None,
            input_tags=InputTags(allow_nan=True, categorical=True, string=True),
        )


class GeneralMixtureModel(Mixture):
    """A weighted mixture of any models.

    `distributions` lists the components, or is a class or model to copy `n_components` times. That
    may be "auto", or several sizes, to choose by BIC. Other keywords are training options.
    """

    is_iterative = True

    def __init__(
        self,
        distributions: Any = MultivariateNormal,
        weights: Any = None,
        *,
        n_components: Any = None,
        names: Any = None,
        **options: Any,
    ) -> None:
        self.configure(options, distributions=distributions, weights=weights, n_components=n_components, names=names)
        is_pattern = n_components is not None or not isinstance(distributions, list | tuple | Mapping)
        self.set_components(distributions, n_components, names, is_pattern)
        self.set_weights("weights", weights)

    @classmethod
    def from_samples(
        cls, distributions: Any, n_components: Any, X: Any, weights: Any = None, *, labels: Any = None, **options: Any
    ) -> Self:
        """Start from k-means and train. A list of `n_components` distributions gives the components themselves."""
        if isinstance(distributions, list | tuple) and len(distributions) == n_components:
            model = cls([instance(each).copy() for each in distributions], **options)
        else:
            model = cls(distributions, n_components="auto" if n_components is None else n_components, **options)
        model.restarts = False
        return model.fit_to(X, weights, labels, {})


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
        """The share of rows whose label is predicted."""
        return float(np.average(self.predict(X) == np.asarray(y, object).ravel(), weights=sample_weight))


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


def _is_naive(model: Model) -> bool:
    is_diagonal = isinstance(model, MultivariateNormal) and not model.is_full
    return model.width == 1 or is_diagonal or isinstance(model, Columnwise | IndependentComponents)
