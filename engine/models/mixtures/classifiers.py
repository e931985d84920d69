"""Classifiers: mixtures whose rows carry their component's name."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logsumexp
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from bayesloom.engine.models.core.stack import log, stack
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Batch, Inputs
from bayesloom.engine.models.data.decoding import label_array
from bayesloom.engine.models.data.encoding import encode_labels, in_order
from bayesloom.engine.models.data.reading import label_vector
from bayesloom.engine.models.distributions.independent import IndependentComponents, build, instance, is_columnwise
from bayesloom.engine.models.distributions.multivariate import MultivariateNormal
from bayesloom.engine.models.distributions.normal import Normal
from bayesloom.engine.models.mixtures.mixture import Mixture, either_weights, weighted_mean
from bayesloom.engine.models.training.loop import Options, Source
from bayesloom.engine.notes import warn

_LOOKS_UNLABELLED = (
    "-1 in y was taken for a class, but it looks like a mark for rows that have no label. "
    "If it is, make those blank, or make the model with unlabelled=-1."
)
_SCORED_AS_WRONG = (
    "-1 in y is no class of the model, so its rows count as wrong. "
    "If they have no label, make them blank, or make the model with unlabelled=-1."
)


class BayesClassifier(ClassifierMixin, Mixture):  # type: ignore[misc]
    """Any model for each class. Rows whose label is blank are shared among the classes by EM.

    Parameters
    ----------
    distributions : class, Model, list or mapping
        A pattern to copy, or a model for each class.
    weights : array, optional
        The listed classes' shares; by default even, or learned.
    names : list, optional
        The listed classes' labels. Training sorts them, with their distributions and weights.
    unlabelled : optional
        A value of y, such as -1, that means the same as a blank.
    **options
        Training options, such as `max_iter` and `tol`.
    """

    batch_fields: ClassVar = ("X", "y", "weights", "priors")
    labels_name = "y"
    unlabelled: Any
    _doubts_minus_one = False

    def __init__(
        self,
        distributions: Any = MultivariateNormal,
        weights: Any = None,
        *,
        names: Any = None,
        unlabelled: Any = None,
        **options: Any,
    ) -> None:
        self.configure(options, distributions=distributions, weights=weights, names=names, unlabelled=unlabelled)

    def set_up(self) -> None:
        is_pattern = not isinstance(self.distributions, list | tuple | Mapping)
        self.set_components(self.distributions, None, self.names, is_pattern)
        self.set_weights(self.weights)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"unlabelled": self.unlabelled}

    @classmethod
    def from_samples(
        cls, distributions: Any, X: Any, y: Any = None, weights: Any = None, *, priors: Any = None, **options: Any
    ) -> Self:
        return cls(distributions, **options).fit_once(Inputs(X, weights, y, priors))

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
        """Train on X, given each row's class.

        Parameters
        ----------
        X : table, sequences, or an iterable of batches
        y : array
            Any hashable labels, with blanks for the rows that have none.
        weights, sample_weight : array, optional
            How many copies each row counts for. scikit-learn's tools use the second name.
        priors : array of shape (n_rows, n_classes), optional
            What each class's probability for each unlabelled row is multiplied by.
        **options
            Training options, such as `max_iter` and `tol`.

        Returns
        -------
        BayesClassifier
            This model.
        """
        return self.fit_to(Inputs(X, either_weights(weights, sample_weight), y, priors), options)

    def summarize(self, X: Any, y: Any = None, weights: Any = None, *, priors: Any = None, **options: Any) -> Self:  # type: ignore[override]
        return self.summarize_from(Inputs(X, weights, y, priors), options)

    def from_summaries(self, inertia: float = 0.0) -> Self:
        super().from_summaries(inertia)
        self._sort_classes()
        return self

    @property
    def classes_(self) -> Any:
        self.require_fitted()
        return label_array(self.names)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of the labelled rows whose label is predicted."""
        best, found = self.evaluate(self.most_probable, self.encode(X, "error")), [*self.names, *self.blank_labels()]
        n_known = len(found)
        codes = encode_labels(label_vector(y, "y"), found, "y", "learn")
        if -1 in found[n_known:]:
            warn(_SCORED_AS_WRONG, checks.ModelWarning)
        if len(codes) != len(best):
            raise checks.Invalid(f"y has length {len(codes)}, but X has {len(best)}.")
        is_labelled = (codes < len(self.names)) | (codes >= n_known)
        return weighted_mean(codes == best, is_labelled * checks.weights_for("sample_weight", sample_weight, len(best)))

    # Training

    @property
    def is_iterative(self) -> bool:
        return self.width is not None and any(part.is_iterative for part in self.examples())

    def can_grow(self) -> bool:
        return self._pattern is not None

    def in_order(self, labels: list[Any]) -> list[Any]:
        return in_order(labels)

    def blank_labels(self) -> Sequence[Any]:
        """NumPy turns a number into text when it stands among text."""
        return () if self.unlabelled is None else tuple(dict.fromkeys([self.unlabelled, str(self.unlabelled)]))

    def read(self, inputs: Inputs) -> Batch:
        if inputs.labels is None and not self.is_fitted and (inputs.priors is None or not self.names):
            raise checks.Invalid("A classifier requires y to be passed, but the target y is None.")
        if getattr(inputs.labels, "shape", ())[1:] == (1,):
            warn("A column-vector y was passed when a 1d array was expected. Flatten it.", DataConversionWarning)
        batch = super().read(inputs)
        if not len(batch.data) and not self.names:
            raise checks.Invalid(checks.NOTHING_TO_LEARN)
        if not self.names:
            raise checks.Invalid(
                "Input y contains NaN alone: it has no labels. To find classes, use GeneralMixtureModel."
            )
        if measures := [name for name in self.names if isinstance(name, float) and not name.is_integer()]:
            if np.isinf(measures).any():
                raise checks.Invalid("Input y contains infinity, which cannot be a class.")
            if len(measures) > max(len(batch.data) / 2, 10):
                raise checks.Invalid(
                    "Unknown label type: y is continuous, but a classifier needs classes. Bin it first."
                )
        return batch

    def admit(self, batch: Batch, rng: np.random.Generator) -> None:
        for code in range(len(self.distributions) or len(self.names), len(self.names)):
            part, own = self._prototype.copy(), np.flatnonzero((batch.labels == code) & (batch.weights > 0))
            part.adopt(self.column_labels())
            part.initialize(Batch(*batch.take(own if len(own) else slice(None))[:2]), rng)
            self.distributions, self.weights = [*self.distributions, part], np.append(self.weights, 1e-9)

    def start_size(self) -> int:
        return super().start_size() if self.is_iterative else 2000

    def learn(self, source: Source, options: Options, rng: np.random.Generator) -> None:
        super().learn(source, options, rng)
        self._doubts_minus_one = self._is_minus_one_a_mark(source, rng)
        self._sort_classes()

    def _sort_classes(self) -> None:
        """scikit-learn's metrics take the columns of `predict_proba` to be in sorted order."""
        if self.summaries is None and self.weights is not None and (names := in_order(self.names)) != self.names:
            order = [self.names.index(name) for name in names]
            self.distributions = [self.distributions[place] for place in order]
            self.names, self.weights = names, self.weights[order]

    def _is_minus_one_a_mark(self, source: Source, rng: np.random.Generator) -> bool:
        """It stands among text, or the other classes together explain its rows as well as its own model does."""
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
        scores = stack(self.distributions).scores(sample.take(own).data)[:, : len(self.names)]
        shares = np.where(np.arange(len(self.names)) == code, 0, self.weights)
        gains = scores[:, code] - logsumexp(scores + log(shares / shares.sum()), axis=1)
        # By chance alone its own model gains about half a nat for each parameter, and the others' lose as much.
        n_least = max(np.bincount(sample.labels + 1)[1:].min(), 1)
        return bool(np.mean(gains) < min(2 * self.distributions[code].n_parameters / n_least, 0.25))

    def remarks(self) -> list[str]:
        return super().remarks() + [_LOOKS_UNLABELLED] * self._doubts_minus_one


class NaiveBayes(BayesClassifier):
    """A classifier whose columns are independent within each class.

    It takes the arguments of `BayesClassifier`. A list of distributions without parameters gives one for each column;
    so does a mapping from their names.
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

    def set_up(self) -> None:
        given: Any = self.distributions
        listed = given.values() if isinstance(given, Mapping) else given
        if isinstance(given, list | tuple | Mapping) and not any(instance(each).is_fitted for each in listed):
            pattern = IndependentComponents(given) if isinstance(given, Mapping) else given
            self.set_components(pattern, None, self.names, is_pattern=True)
            self.set_weights(self.weights)
        else:
            super().set_up()

    def allocate(self, is_label: Sequence[bool]) -> None:
        super().allocate(is_label)
        if self._pattern is not None and not is_columnwise(self._prototype):
            self._prototype = IndependentComponents([build(self._pattern, [kind]) for kind in is_label])
