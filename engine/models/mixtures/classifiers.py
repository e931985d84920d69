"""Classifiers: mixtures whose rows carry their component's name."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logsumexp
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from bayesloom.engine.models.core.likelihoods import log
from bayesloom.engine.models.core.stack import stack_models
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import TrainingBatch, TrainingInputs
from bayesloom.engine.models.data.decoding import label_array
from bayesloom.engine.models.data.encoding import encode_labels, sort_if_comparable
from bayesloom.engine.models.data.reading import label_vector
from bayesloom.engine.models.distributions.independent import (
    IndependentComponents,
    as_model,
    build_from_pattern,
    is_columnwise,
)
from bayesloom.engine.models.distributions.multivariate import MultivariateNormal
from bayesloom.engine.models.distributions.normal import Normal
from bayesloom.engine.models.mixtures.weighted import WeightedMixture, either_weights, weighted_mean
from bayesloom.engine.models.training.loop import TrainingOptions, TrainingSource
from bayesloom.engine.notes import warn

_LOOKS_UNLABELLED = (
    "-1 in y was taken for a class, but it looks like a mark for rows that have no label. "
    "If it is, make those blank, or make the model with unlabelled=-1."
)
_SCORED_AS_WRONG = (
    "-1 in y is no class of the model, so its rows count as wrong. "
    "If they have no label, make them blank, or make the model with unlabelled=-1."
)


class BayesClassifier(ClassifierMixin, WeightedMixture):  # type: ignore[misc]
    """A classifier with any model for each class. It is a scikit-learn estimator.

    Rows whose label is blank are shared among the classes by EM.

    Parameters
    ----------
    distributions : class, Model, list or mapping, default MultivariateNormal
        A pattern to copy, or a model for each class.
    weights : array of shape (n_classes,), optional
        The listed classes' shares; by default even, or learned.
    names : list, optional
        The listed classes' labels. Training sorts them, with their distributions and weights.
    unlabelled : hashable, optional
        A value of y, such as -1, that means the same as a blank.
    **options
        Training options, such as `max_iter` and `tol`; `Model.fit` lists them.

    Attributes
    ----------
    distributions : list of Model
        Each class's model, in the order of `names` and `weights`.
    """

    _batch_fields: ClassVar = ("X", "y", "weights", "priors")
    _labels_argument = "y"
    unlabelled: Any
    _warns_of_minus_one = False

    def __init__(
        self,
        distributions: Any = MultivariateNormal,
        weights: Any = None,
        *,
        names: Any = None,
        unlabelled: Any = None,
        **options: Any,
    ) -> None:
        self._store_arguments(options, distributions=distributions, weights=weights, names=names, unlabelled=unlabelled)

    def _build_from_arguments(self) -> None:
        is_pattern = not isinstance(self.distributions, list | tuple | Mapping)
        self._set_components(self.distributions, None, self.names, is_pattern)
        self._set_weights(self.weights)

    def _constructor_arguments(self) -> dict[str, Any]:
        return super()._constructor_arguments() | {"unlabelled": self.unlabelled}

    @classmethod
    def from_samples(
        cls, distributions: Any, X: Any, y: Any = None, weights: Any = None, *, priors: Any = None, **options: Any
    ) -> Self:
        """Make a classifier and train it.

        Parameters
        ----------
        distributions : class, Model, list or mapping
            As for the constructor.
        X : DataFrame, array, list, or an iterable of batches
            Rows, or for a model of sequences, one sequence or several. A memory map or a Dask collection is read in
            parts.
        y : array of shape (n_rows,)
            Any hashable labels, with blanks for the rows that have none. Batches carry their own.
        weights : array, optional
            How many copies each row or sequence counts for.
        priors : array of shape (n_rows, n_classes), optional
            What each class's probability for each unlabelled row is multiplied by.
        **options
            The constructor's other arguments, and training options.

        Returns
        -------
        BayesClassifier
            A new, fitted one of this class.
        """
        return cls(distributions, **options)._fit_without_restarts(TrainingInputs(X, weights, y, priors))

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        *,
        weights: Any = None,
        sample_weight: Any = None,
        priors: Any = None,
        **options: Any,
    ) -> Self:
        """Train the classifier: afresh if it was made from a pattern, and otherwise from its present parameters.

        Parameters
        ----------
        X : DataFrame, array, list, or an iterable of batches
            Rows, or for a model of sequences, one sequence or several. A memory map or a Dask collection is read in
            parts.
        y : array of shape (n_rows,)
            Any hashable labels, with blanks for the rows that have none. Batches carry their own.
        weights, sample_weight : array of shape (n_rows,), optional
            How many copies each row counts for. scikit-learn's tools use the second name.
        priors : array of shape (n_rows, n_classes), optional
            What each class's probability for each unlabelled row is multiplied by.
        **options
            Training options, such as `max_iter` and `tol`; `Model.fit` lists them.

        Returns
        -------
        BayesClassifier
            This model.
        """
        return self._fit_inputs(TrainingInputs(X, either_weights(weights, sample_weight), y, priors), options)

    def summarize(self, X: Any, y: Any = None, weights: Any = None, *, priors: Any = None, **options: Any) -> Self:  # type: ignore[override]
        """Add some data's sufficient statistics to `summaries`, for `from_summaries` to update the model from.

        Parameters
        ----------
        X : DataFrame, array, list, or an iterable of batches
            Rows, or for a model of sequences, one sequence or several. A memory map or a Dask collection is read in
            parts.
        y : array of shape (n_rows,)
            Any hashable labels, with blanks for the rows that have none. Batches carry their own.
        weights : array, optional
            How many copies each row or sequence counts for.
        priors : array of shape (n_rows, n_classes), optional
            What each class's probability for each unlabelled row is multiplied by.
        **options
            Training options, such as `max_iter` and `tol`; `Model.fit` lists them.

        Returns
        -------
        BayesClassifier
            This model.
        """
        return self._summarize_inputs(TrainingInputs(X, weights, y, priors), options)

    def from_summaries(self, inertia: float = 0.0) -> Self:
        super().from_summaries(inertia)
        self._sort_classes()
        return self

    @property
    def classes_(self) -> Any:
        """The labels, as an array in the order of the columns of `predict_proba`."""
        self.require_fitted()
        return label_array(self.names)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measure the accuracy on the rows that have a label.

        Parameters
        ----------
        X : DataFrame, array or list
            Rows, or for a model of sequences, one sequence or several.
        y : array of shape (n_rows,)
            The true labels.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight in the score.

        Returns
        -------
        float
            From 0 to 1.
        """
        best, found = (
            self.evaluate(self._most_probable, self.encode(X, "error")),
            [*self.names, *self._unlabelled_markers()],
        )
        n_known = len(found)
        codes = encode_labels(label_vector(y, "y"), found, "y", "learn")
        if -1 in found[n_known:]:
            warn(_SCORED_AS_WRONG, checks.ModelWarning)
        if len(codes) != len(best):
            raise checks.InvalidInput(f"y has length {len(codes)}, but X has {len(best)}.")
        is_labelled = (codes < len(self.names)) | (codes >= n_known)
        return weighted_mean(codes == best, is_labelled * checks.weights_for("sample_weight", sample_weight, len(best)))

    # Training

    @property
    def is_iterative(self) -> bool:
        return self.width is not None and any(part.is_iterative for part in self._row_distributions())

    def _can_add_components(self) -> bool:
        return self._pattern is not None

    def _order_new_names(self, labels: list[Any]) -> list[Any]:
        return sort_if_comparable(labels)

    def _unlabelled_markers(self) -> Sequence[Any]:
        """List `unlabelled` and its text, which NumPy turns a number into when it stands among text."""
        return () if self.unlabelled is None else tuple(dict.fromkeys([self.unlabelled, str(self.unlabelled)]))

    def _encode_inputs(self, inputs: TrainingInputs) -> TrainingBatch:
        if inputs.labels is None and not self.is_fitted and (inputs.priors is None or not self.names):
            raise checks.InvalidInput("A classifier requires y to be passed, but the target y is None.")
        if getattr(inputs.labels, "shape", ())[1:] == (1,):
            warn("A column-vector y was passed when a 1d array was expected. Flatten it.", DataConversionWarning)
        batch = super()._encode_inputs(inputs)
        if not len(batch.data) and not self.names:
            raise checks.InvalidInput(checks.NOTHING_TO_LEARN)
        if not self.names:
            raise checks.InvalidInput(
                "Input y contains NaN alone: it has no labels. To find classes, use GeneralMixtureModel."
            )
        if measures := [name for name in self.names if isinstance(name, float) and not name.is_integer()]:
            if np.isinf(measures).any():
                raise checks.InvalidInput("Input y contains infinity, which cannot be a class.")
            if len(measures) > max(len(batch.data) / 2, 10):
                raise checks.InvalidInput(
                    "Unknown label type: y is continuous, but a classifier needs classes. Bin it first."
                )
        return batch

    def _add_new_components(self, batch: TrainingBatch, rng: np.random.Generator) -> None:
        for code in range(len(self.distributions) or len(self.names), len(self.names)):
            part, own = self._prototype.copy(), np.flatnonzero((batch.labels == code) & (batch.weights > 0))
            part.set_column_labels(self.column_labels())
            part._initialize(TrainingBatch(*batch.take(own if len(own) else slice(None))[:2]), rng)
            self.distributions, self.weights = [*self.distributions, part], np.append(self.weights, 1e-9)

    def _initial_sample_size(self) -> int:
        return super()._initial_sample_size() if self.is_iterative else 2000

    def _train_on(self, source: TrainingSource, options: TrainingOptions, rng: np.random.Generator) -> None:
        super()._train_on(source, options, rng)
        self._warns_of_minus_one = self._is_minus_one_a_mark(source, rng)
        self._sort_classes()

    def _sort_classes(self) -> None:
        """Sort the classes, since scikit-learn's metrics take the columns of `predict_proba` to be in that order."""
        if (
            self.summaries is None
            and self.weights is not None
            and (names := sort_if_comparable(self.names)) != self.names
        ):
            order = [self.names.index(name) for name in names]
            self.distributions = [self.distributions[place] for place in order]
            self.names, self.weights = names, self.weights[order]

    def _is_minus_one_a_mark(self, source: TrainingSource, rng: np.random.Generator) -> bool:
        """Say whether the class -1 looks like a mark for rows that have no label.

        It does if it stands among text, or if the other classes together explain its rows as well as its own model.
        """
        code = next((place for place, name in enumerate(self.names) if name in (-1, "-1")), None)
        if code is None or len(self.names) < 3 or self.unlabelled is not None:
            return False
        if all(
            isinstance(name, str) and not name.lstrip("-").isdigit() for name in self.names if name not in (-1, "-1")
        ):
            return True
        sample = source.sample(4096, rng)
        if sample.labels is None or not len(own := np.flatnonzero(sample.labels == code)):
            return False
        scores = stack_models(self.distributions).scores(sample.take(own).data)[:, : len(self.names)]
        shares = np.where(np.arange(len(self.names)) == code, 0, self.weights)
        gains = scores[:, code] - logsumexp(scores + log(shares / shares.sum()), axis=1)
        # By chance alone its own model gains about half a nat for each parameter, and the others' lose as much.
        n_least = max(np.bincount(sample.labels + 1)[1:].min(), 1)
        return bool(np.mean(gains) < min(2 * self.distributions[code].n_parameters / n_least, 0.25))

    def _fit_warnings(self) -> list[str]:
        return super()._fit_warnings() + [_LOOKS_UNLABELLED] * self._warns_of_minus_one


class NaiveBayes(BayesClassifier):
    """A classifier whose columns are independent within each class. It is a scikit-learn estimator.

    Parameters
    ----------
    distributions : class, Model, list or mapping, default Normal
        A pattern to copy for each class and column. A list or mapping of distributions without parameters gives one for
        each column, and of those with parameters, one for each class.
    weights : array of shape (n_classes,), optional
        The listed classes' shares; by default even, or learned.
    names : list, optional
        The listed classes' labels. Training sorts them, with their distributions and weights.
    unlabelled : hashable, optional
        A value of y, such as -1, that means the same as a blank.
    **options
        Training options, such as `max_iter` and `tol`; `Model.fit` lists them.

    Attributes
    ----------
    distributions : list of Model
        Each class's model, in the order of `names` and `weights`.
    """

    def __init__(
        self,
        distributions: Any = Normal,
        weights: Any = None,
        *,
        names: Any = None,
        unlabelled: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(distributions, weights, names=names, unlabelled=unlabelled, **options)

    def _build_from_arguments(self) -> None:
        given: Any = self.distributions
        listed = given.values() if isinstance(given, Mapping) else given
        if isinstance(given, list | tuple | Mapping) and not any(as_model(each).is_fitted for each in listed):
            pattern = IndependentComponents(given) if isinstance(given, Mapping) else given
            self._set_components(pattern, None, self.names, is_pattern=True)
            self._set_weights(self.weights)
        else:
            super()._build_from_arguments()

    def _init_columns(self, is_label: Sequence[bool]) -> None:
        super()._init_columns(is_label)
        if self._pattern is not None and not is_columnwise(self._prototype):
            self._prototype = IndependentComponents([build_from_pattern(self._pattern, [kind]) for kind in is_label])
