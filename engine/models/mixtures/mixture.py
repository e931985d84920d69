"""Weighted mixtures of any models."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.conditionals import Peaks, mix
from bayesloom.engine.models.core.stack import (
    add_priors,
    draw_indices,
    draw_many,
    log,
    log_likelihood,
    normalize,
    require_possible,
    stack,
)
from bayesloom.engine.models.core.summaries import Summary, Tally, add
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Batch, Data, Inputs, as_floats, join
from bayesloom.engine.models.data.reading import RawTable
from bayesloom.engine.models.distributions.independent import instance
from bayesloom.engine.models.distributions.multivariate import MultivariateNormal
from bayesloom.engine.models.mixtures.composite import Composite
from bayesloom.engine.models.training.loop import OPTION_NAMES, Options
from bayesloom.engine.notes import warn


class NotFitted(Error, NotFittedError):  # type: ignore[misc]
    """Both bayesloom's error and scikit-learn's."""


class Mixture(Composite, BaseEstimator):  # type: ignore[misc]
    """Components with weights, as a scikit-learn estimator."""

    parameter_names: tuple[str, ...] = ("weights",)
    learned_arguments: ClassVar[tuple[str, ...]] = ("distributions", "weights", "names")
    weights: Any

    def set_weights(self, weights: Any) -> None:
        count = len(self.distributions)
        if weights is not None and not count:
            raise Error("weights can be given only with a list of distributions; otherwise they are learned.")
        if weights is not None:
            self.weights = checks.probabilities("weights", weights, (count,))
        else:
            is_whole = count and all(part.is_fitted for part in self.distributions)
            self.weights = np.full(count, 1 / count) if is_whole else None

    # On encoded data

    def scores(self, data: Data, priors: Floats | None = None) -> Floats:
        """The log of each component's weight times its prior and its density, padded as in `Stack`."""
        scores = stack(self.distributions).scores(data, log(self.weights))
        add_priors(scores, priors)
        return scores

    def posterior(self, data: Data, priors: Floats | None = None) -> Floats:
        require_possible(normalize(shares := self.scores(data, priors)))
        return shares[:, : len(self.names)]

    def log_posterior(self, data: Data, priors: Floats | None = None) -> Floats:
        scores = self.scores(data, priors)
        require_possible(totals := normalize(scores.copy()))
        return scores[:, : len(self.names)] - totals[:, None]

    def most_probable(self, data: Data, priors: Floats | None = None) -> Ints:
        scores, best = self.scores(data, priors), np.empty(len(data), np.intp)
        if not kernels.find_best(scores, len(self.names), best):
            require_possible(scores.max(1))
        return best

    def log_density(self, data: Data, priors: Floats | None = None) -> Floats:
        return normalize(self.scores(data, priors))

    def read(self, inputs: Inputs) -> Batch:
        data, weights, _, _ = super().read(Inputs(inputs.X, inputs.weights))
        labels = None if inputs.labels is None else self.encode_names(inputs.labels)
        if labels is not None and len(labels) != len(data):
            raise checks.Invalid(f"{self.labels_name} has length {len(labels)}, but X has {len(data)}.")
        return Batch(data, weights, labels, self.encode_priors(inputs.priors, len(data)))

    def initialize(self, batch: Batch, rng: np.random.Generator) -> None:
        masses = self.start_components(batch, rng)
        if self.weights is None:
            self.weights = masses / masses.sum()

    def tally(self, batch: Batch, scored: bool) -> Tally:
        members, (data, weights, labels, priors) = stack(self.distributions), batch
        is_labelled, score = labels is not None and labels.min() >= 0, np.nan
        if scored or not is_labelled:
            shares = members.scores(data, log(self.weights))
            add_priors(shares, priors)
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
        chosen = draw_many(shares, rng, n)
        if n and chosen.min() == chosen.max():
            return self.distributions[int(chosen[0])].draw_given(row, n, rng)
        return stack(self.distributions).draw_given(row, chosen, rng)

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

    # Users' data

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        *,
        weights: Any = None,
        sample_weight: Any = None,
        labels: Any = None,
        priors: Any = None,
        **options: Any,
    ) -> Self:
        """Train on X: afresh if the model was made from a pattern, and otherwise from its present parameters.

        Parameters
        ----------
        X : table, sequences, or an iterable of batches
        y : ignored
            scikit-learn's tools pass it.
        weights, sample_weight : array, optional
            How many copies each row counts for. scikit-learn's tools use the second name.
        labels : array, optional
            Each row's component, or a blank or -1 where it is unknown.
        priors : array of shape (n_rows, n_components), optional
            What each component's probability for each row is multiplied by.
        **options
            Training options, such as `max_iter` and `tol`.

        Returns
        -------
        Mixture
            This model.
        """
        if y is not None and self.could_be_weights(y):
            warn(
                "The second argument of fit is y, which this model ignores. Pass weights= by name.", checks.ModelWarning
            )
        return self.fit_to(Inputs(X, either_weights(weights, sample_weight), labels, priors), options)

    def could_be_weights(self, y: Any) -> bool:
        """Classes are seldom floats, and scikit-learn's tools are seldom given a model that is built by hand."""
        return not self._restarts or (np.asarray(y).dtype.kind == "f" and np.min(y, initial=0) >= 0)

    def fit_predict(self, X: Any, y: Any = None, **keywords: Any) -> Any:
        return self.fit(X, y, **keywords).predict(X, priors=keywords.get("priors"))

    def _per_row(self, function: Any, X: Any, priors: Any, unseen: str = "error") -> Any:
        data = self.encode(X, unseen)
        return self.evaluate(function, data, self.encode_priors(priors, len(data)))

    def log_probability(self, X: Any, priors: Any = None) -> Any:
        """The log-density of each observation, with each component's term multiplied by its entry of `priors`."""
        return self.one_or_all(X, self._per_row(self.log_density, X, priors, "score"))

    def predict_proba(self, X: Any, priors: Any = None) -> Floats:
        """Each component's probability for each observation.

        Parameters
        ----------
        X : table or sequences
        priors : array of shape (n_rows, n_components), optional
            What else is known of each row. It multiplies the model's own weights.

        Returns
        -------
        array of shape (n_rows, n_components)
            In the order of `names`.
        """
        return np.ascontiguousarray(self._per_row(self.posterior, X, priors))

    def predict_log_proba(self, X: Any, priors: Any = None) -> Floats:
        return np.asarray(self._per_row(self.log_posterior, X, priors))

    def predict(self, X: Any, priors: Any = None) -> Any:
        """The name of each observation's most probable component."""
        return self.named(self._per_row(self.most_probable, X, priors))

    def score_samples(self, X: Any) -> Any:
        return self.log_probability(X)

    # scikit-learn's conventions

    # Its diagram would hide the parameters that `repr` shows.
    _repr_html_ = _repr_mimebundle_ = None

    def __repr__(self) -> str:
        return super().__repr__() if self.is_fitted else BaseEstimator.__repr__(self)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments as they were given, though training has since replaced those of `learned_arguments`."""
        unfitted = copy.copy(self)
        unfitted.forget()
        return dict(BaseEstimator.get_params(unfitted, deep))

    def set_params(self, **params: Any) -> Self:
        """A change to the training options alone keeps what has been learned."""
        known = self.get_params(deep=False)
        for name in (name for name in params if name.partition("__")[0] not in known):
            raise checks.Invalid(unknown("parameter", name, known).message)
        with self.undone_on_failure():
            if not (keeps_fit := params.keys() <= set(OPTION_NAMES)):
                self.forget()
                self._given = {name: params.get(name, value) for name, value in self._given.items()}
            super().set_params(**params)
            try:
                Options.of(self.options)
                if not keeps_fit:
                    self.set_up()
            except Error as error:
                raise checks.Invalid(error.message) from None
        return self

    def __sklearn_clone__(self) -> Self:
        """Components are copied whole, so that those that were given parameters, or were tied, stay so."""
        twin: Self = super().__sklearn_clone__()
        return twin.set_params(**copy.deepcopy(self._given))

    def __sklearn_is_fitted__(self) -> bool:
        return self.is_fitted

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def require_fitted(self) -> None:
        if not self.is_fitted:
            raise NotFitted(f"This {type(self).__name__} has no parameters yet. Call fit first, or use from_samples.")

    def check_table(self, table: RawTable, is_training: bool) -> None:
        """Arrays are refused in scikit-learn's own words, which its users know."""
        if not isinstance(table, np.ndarray):
            return
        if table.dtype.kind == "c" or (is_training and not table.shape[1]):
            try:
                check_array(table)
            except ValueError as error:
                raise checks.Invalid(str(error)) from None
        if self.width not in (None, table.shape[1]):
            name = type(self).__name__
            raise checks.Invalid(
                f"X has {table.shape[1]} features, but {name} is expecting {self.width} features as input."
            )

    @property
    def n_features_in_(self) -> int | None:
        self.require_fitted()
        return self.width

    @property
    def feature_names_in_(self) -> Any:
        if not self.columns or not all(isinstance(name, str) for name in self.columns):
            raise AttributeError("The model was not fitted to columns that are all named by text.")
        return np.array(self.columns, object)

    @property
    def n_iter_(self) -> int:
        """A closed form takes one update, which is not scored."""
        self.require_fitted()
        return max(len(self.history), 1)


class GeneralMixtureModel(DensityMixin, Mixture):  # type: ignore[misc]
    """A weighted mixture of any models.

    Parameters
    ----------
    distributions : list, mapping, class or Model
        The components, perhaps by name, or a pattern to copy `n_components` times.
    weights : array, optional
        The listed components' shares; by default even, or learned.
    n_components : int, several of them, or "auto", optional
        Several sizes, or none, are chosen among by BIC.
    names : list, optional
        What `predict` calls the components.
    **options
        Training options, such as `max_iter` and `tol`.
    """

    is_iterative = True
    n_components: Any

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

    def set_up(self) -> None:
        is_pattern = self.n_components is not None or not isinstance(self.distributions, list | tuple | Mapping)
        self.set_components(self.distributions, self.n_components, self.names, is_pattern)
        self.set_weights(self.weights)

    @classmethod
    def from_samples(
        cls,
        distributions: Any,
        n_components: Any,
        X: Any,
        weights: Any = None,
        *,
        labels: Any = None,
        priors: Any = None,
        **options: Any,
    ) -> Self:
        """Start from k-means and train. A list of `n_components` distributions gives the components themselves."""
        if isinstance(distributions, list | tuple) and len(distributions) == n_components:
            model = cls([instance(each).copy() for each in distributions], **options)
        else:
            model = cls(distributions, n_components="auto" if n_components is None else n_components, **options)
        return model.fit_once(Inputs(X, weights, labels, priors))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density."""
        scores = np.atleast_1d(self.log_probability(X))
        return weighted_mean(scores, checks.weights_for("sample_weight", sample_weight, len(scores)))


def either_weights(weights: Any, sample_weight: Any) -> Any:
    if weights is not None and sample_weight is not None:
        raise Error("sample_weight is scikit-learn's name for weights. Give only one of them.")
    return sample_weight if weights is None else weights


def weighted_mean(values: Floats | Bools, weights: Floats) -> float:
    if not (is_counted := weights > 0).any():
        raise Error("There is nothing to score: no row has both a weight and, for a classifier, a label.")
    return float(np.average(values[is_counted], weights=weights[is_counted]))
