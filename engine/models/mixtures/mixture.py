"""Weighted mixtures of any models."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.conditionals import Peaks, mix
from bayesloom.engine.models.core.encoded import log_likelihood, require_possible
from bayesloom.engine.models.core.stack import draw_indices, log, normalize, stack
from bayesloom.engine.models.core.summaries import Summary, Tally, add
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Batch, Data, as_floats, bounds_of, join
from bayesloom.engine.models.distributions.independent import instance
from bayesloom.engine.models.distributions.multivariate import MultivariateNormal
from bayesloom.engine.models.mixtures.composite import Composite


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
        if not self.takes_sequences:
            return self.draw_given(np.full((1, self.width or 1), np.nan), n, rng)
        counts = rng.multinomial(n, self.weights).tolist()
        drawn = (part.draw(count, rng) for part, count in zip(self.distributions, counts, strict=True))
        return join([Batch(part, np.ones(len(part))) for part in drawn]).data[rng.permutation(n)]

    def draw_given(self, row: Floats, n: int, rng: np.random.Generator) -> Floats:
        shares = self.weights if np.isnan(row).all() else self.posterior(as_floats(row))[0]
        counts: list[int] = rng.multinomial(n, shares / shares.sum()).tolist()
        if n in counts:
            return self.distributions[counts.index(n)].draw_given(row, n, rng)
        drawn = np.empty((n, row.shape[1]))
        for part, (start, end) in zip(self.distributions, pairwise(bounds_of(counts).tolist()), strict=True):
            if end > start:
                drawn[start:end] = part.draw_given(row, end - start, rng)
        return drawn.take(rng.permutation(n), axis=0)

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        chosen, filled = draw_indices(self.posterior(rows), rng), np.empty_like(rows)
        for component in np.flatnonzero(np.bincount(chosen)):
            own = np.flatnonzero(chosen == component)
            filled[own] = self.distributions[component].fill(as_floats(rows.take(own, axis=0)), rng)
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
        scores, best = self.scores(data), np.empty(len(data), np.intp)
        if not kernels.find_best(scores, len(self.names), best):
            require_possible(scores.max(1))
        return best

    def predict(self, X: Any) -> Any:
        """The name of each observation's most probable component."""
        return self.named(self.evaluate(self.most_probable, self.encode(X, "error")))

    def score_samples(self, X: Any) -> Any:
        return self.log_probability(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density."""
        scores = np.atleast_1d(self.log_probability(X))
        return weighted_mean(scores, checks.weights_for("sample_weight", sample_weight, len(scores)))

    def fit(  # type: ignore[override]
        self,
        X: Any,
        weights_or_y: Any = None,
        *,
        weights: Any = None,
        labels: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        **options: Any,
    ) -> Self:
        """Train on X. The second argument is the rows' weights, unless scikit-learn passes its `y`, which is unused."""
        weights = sample_weight if weights is None else weights
        return self.fit_to(X, self.positional_weights(weights_or_y) if weights is None else weights, labels, options)

    def fit_predict(self, X: Any, *arguments: Any, **keywords: Any) -> Any:
        return self.fit(X, *arguments, **keywords).predict(X)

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


def weighted_mean(values: Floats | Bools, weights: Floats) -> float:
    if not (is_counted := weights > 0).any():
        raise Error("There is nothing to score: no row has both a weight and, for a classifier, a label.")
    return float(np.average(values[is_counted], weights=weights[is_counted]))
