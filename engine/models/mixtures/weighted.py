"""What mixtures, classifiers and k-means share: components with weights, trained by EM."""

from typing import Any, ClassVar, Self

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.conditionals import ConditionalPeaks, mix_conditionals
from bayesloom.engine.models.core.drawing import draw_from_rows, draw_from_vector
from bayesloom.engine.models.core.likelihoods import add_priors, log, log_likelihood, normalize, require_possible
from bayesloom.engine.models.core.stack import stack_models
from bayesloom.engine.models.core.summaries import Summary, TrainingTally, add_summaries
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import EncodedData, TrainingBatch, TrainingInputs, as_floats, join_batches
from bayesloom.engine.models.mixtures.scikit_learn import CompositeEstimator
from bayesloom.engine.notes import warn


class WeightedMixture(CompositeEstimator):
    """Components with weights, as a scikit-learn estimator."""

    parameter_names: tuple[str, ...] = ("weights",)
    _learned_arguments: ClassVar[tuple[str, ...]] = ("distributions", "weights", "names")
    weights: Any

    def _set_weights(self, weights: Any) -> None:
        count = len(self.distributions)
        if weights is not None and not count:
            raise Error("weights can be given only with a list of distributions; otherwise they are learned.")
        if weights is not None:
            self.weights = checks.probability_array("weights", weights, (count,))
        else:
            is_whole = count and all(part.is_fitted for part in self.distributions)
            self.weights = np.full(count, 1 / count) if is_whole else None

    # On encoded data

    def _joint_log_densities(self, data: EncodedData, priors: Floats | None = None) -> Floats:
        """The log of each component's weight times its prior and its density, padded as in `Stack`."""
        scores = stack_models(self.distributions).scores(data, log(self.weights))
        add_priors(scores, priors)
        return scores

    def posterior(self, data: EncodedData, priors: Floats | None = None) -> Floats:
        """Compute each component's probability for encoded data. `predict_proba` does so for users' data.

        Parameters
        ----------
        data : numpy.ndarray of shape (n_rows, width)
            Encoded rows, with NaN for a blank; or for a model of sequences, encoded sequences.
        priors : array of shape (n_rows, n_components), optional
            What else is known of each row, on any scale. It multiplies the model's own weights.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_components)
            In the order of `names`.
        """
        require_possible(normalize(shares := self._joint_log_densities(data, priors)))
        return shares[:, : len(self.names)]

    def _log_posterior(self, data: EncodedData, priors: Floats | None = None) -> Floats:
        scores = self._joint_log_densities(data, priors)
        require_possible(totals := normalize(scores.copy()))
        return scores[:, : len(self.names)] - totals[:, None]

    def _most_probable(self, data: EncodedData, priors: Floats | None = None) -> Ints:
        scores, best = self._joint_log_densities(data, priors), np.empty(len(data), np.intp)
        if not kernels.find_best(scores, len(self.names), best):
            require_possible(scores.max(1))
        return best

    def log_density(self, data: EncodedData, priors: Floats | None = None) -> Floats:
        """Compute the log-density of encoded data, with blank cells summed out.

        Parameters
        ----------
        data : numpy.ndarray of shape (n_rows, width)
            Encoded rows, with NaN for a blank; or for a model of sequences, encoded sequences.
        priors : array of shape (n_rows, n_components), optional
            What else is known of each row, on any scale. It multiplies the model's own weights.

        Returns
        -------
        numpy.ndarray
            One value for each row or sequence, in nats.
        """
        return normalize(self._joint_log_densities(data, priors))

    def _encode_inputs(self, inputs: TrainingInputs) -> TrainingBatch:
        data, weights, _, _ = super()._encode_inputs(TrainingInputs(inputs.X, inputs.weights))
        labels = None if inputs.labels is None else self._encode_names(inputs.labels)
        if labels is not None and len(labels) != len(data):
            raise checks.InvalidInput(f"{self._labels_argument} has length {len(labels)}, but X has {len(data)}.")
        return TrainingBatch(data, weights, labels, self._encode_priors(inputs.priors, len(data)))

    def _initialize(self, batch: TrainingBatch, rng: np.random.Generator) -> None:
        masses = self._initialize_components(batch, rng)
        if self.weights is None:
            self.weights = masses / masses.sum()

    def _tally(self, batch: TrainingBatch, scored: bool) -> TrainingTally:
        members, (data, weights, labels, priors) = stack_models(self.distributions), batch
        is_labelled, score = labels is not None and labels.min() >= 0, np.nan
        if scored or not is_labelled:
            shares = members.scores(data, log(self.weights))
            add_priors(shares, priors)
            if labels is not None:
                shares[(labels[:, None] >= 0) & (labels[:, None] != np.arange(members.stride))] = -np.inf
            score = log_likelihood(normalize(shares, weights), batch)
        if labels is None or not is_labelled:
            summary = np.einsum("ij->j", shares)[: len(self.names)], members.statistics(data, shares)
            return TrainingTally(summary, score, weights.sum(), True)
        summary = np.bincount(labels, weights, len(self.names)), members.labelled_statistics(data, labels, weights)
        return TrainingTally(summary, score, weights.sum(), any(part._has_latents(data) for part in self.parts))

    def statistics(self, data: EncodedData, weights: Floats) -> Summary:
        return self._tally(TrainingBatch(data, weights), scored=False).summary

    def _has_latents(self, data: EncodedData) -> bool:
        return True

    def update(self, summary: Summary) -> None:
        masses = add_summaries(np.zeros(len(self.names)), summary[0])
        if masses.any():
            stack_models(self.distributions).update(summary[1])
            self.weights = masses / masses.sum()

    def draw(self, n: int, rng: np.random.Generator) -> EncodedData:
        if not self.takes_sequences:
            return self._draw_given_row(np.full((1, self.width or 1), np.nan), n, rng)
        counts = rng.multinomial(n, self.weights).tolist()
        drawn = (part.draw(count, rng) for part, count in zip(self.distributions, counts, strict=True))
        return join_batches([TrainingBatch(part, np.ones(len(part))) for part in drawn]).data[rng.permutation(n)]

    def _draw_given_row(self, row: Floats, n: int, rng: np.random.Generator) -> Floats:
        shares = self.weights if np.isnan(row).all() else self.posterior(as_floats(row))[0]
        chosen = draw_from_vector(shares, rng, n)
        if n and chosen.min() == chosen.max():
            return self.distributions[int(chosen[0])]._draw_given_row(row, n, rng)
        return stack_models(self.distributions).draw_given_row(row, chosen, rng)

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        chosen, filled = draw_from_rows(self.posterior(rows), rng), np.empty_like(rows)
        for component in np.flatnonzero(np.bincount(chosen)):
            own = np.flatnonzero(chosen == component)
            filled[own] = self.distributions[component].fill(as_floats(rows.take(own, axis=0)), rng)
        return filled

    def conditional(self, rows: Floats, column: int) -> Floats | ConditionalPeaks:
        return mix_conditionals(self.posterior(rows), [part.conditional(rows, column) for part in self.distributions])

    def _count_own_parameters(self) -> int:
        return len(self.names) - 1

    def _fit_warnings(self) -> list[str]:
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
        """Train the model: afresh if it was made from a pattern, and otherwise from its present parameters.

        Parameters
        ----------
        X : DataFrame, array, list, or an iterable of batches
            Rows, or for a model of sequences, one sequence or several. A memory map or a Dask collection is read in
            parts.
        y : ignored
            Accepted because scikit-learn passes it.
        weights, sample_weight : array of shape (n_rows,), optional
            How many copies each row counts for. scikit-learn's tools use the second name.
        labels : array of shape (n_rows,), optional
            Each row's component, or a blank or -1 where it is unknown.
        priors : array of shape (n_rows, n_components), optional
            What else is known of each row, on any scale. It multiplies the model's own weights.
        **options
            Training options, such as `max_iter` and `tol`; `Model.fit` lists them.

        Returns
        -------
        Model
            This model.
        """
        if y is not None and self._could_be_weights(y):
            warn(
                "The second argument of fit is y, which this model ignores. Pass weights= by name.", checks.ModelWarning
            )
        return self._fit_inputs(TrainingInputs(X, either_weights(weights, sample_weight), labels, priors), options)

    def _could_be_weights(self, y: Any) -> bool:
        """Say whether the ignored `y` looks meant as weights.

        Classes are seldom floats, and scikit-learn's tools are seldom given a model that is built by hand.
        """
        return not self._restarts or (np.asarray(y).dtype.kind == "f" and np.min(y, initial=0) >= 0)

    def fit_predict(self, X: Any, y: Any = None, **keywords: Any) -> Any:
        """Train the model, and predict for the same rows.

        Parameters
        ----------
        X : DataFrame, array or list
            Rows, or for a model of sequences, one sequence or several.
        y : array of shape (n_rows,), optional
            Each row's class, which only a classifier uses.
        **keywords
            As for `fit`.

        Returns
        -------
        numpy.ndarray of shape (n_rows,)
            As `predict` gives it.
        """
        return self.fit(X, y, **keywords).predict(X, priors=keywords.get("priors"))

    def _evaluate_with_priors(self, function: Any, X: Any, priors: Any, unseen: str = "error") -> Any:
        data = self.encode(X, unseen)
        return self.evaluate(function, data, self._encode_priors(priors, len(data)))

    def log_probability(self, X: Any, priors: Any = None) -> Any:
        """Compute the log-density of each row or sequence, with its blanks summed out.

        Parameters
        ----------
        X : DataFrame, array or list
            Rows, or for a model of sequences, one sequence or several.
        priors : array of shape (n_rows, n_components), optional
            What else is known of each row, on any scale. It multiplies the model's own weights.

        Returns
        -------
        numpy.ndarray or float
            In nats. A lone value or sequence gives a float.
        """
        return self._scalar_if_single(X, self._evaluate_with_priors(self.log_density, X, priors, "score"))

    def predict_proba(self, X: Any, priors: Any = None) -> Floats:
        """Compute each component's probability for each row or sequence.

        Parameters
        ----------
        X : DataFrame, array or list
            Rows, or for a model of sequences, one sequence or several.
        priors : array of shape (n_rows, n_components), optional
            What else is known of each row, on any scale. It multiplies the model's own weights.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_components)
            In the order of `names`.
        """
        return np.ascontiguousarray(self._evaluate_with_priors(self.posterior, X, priors))

    def predict_log_proba(self, X: Any, priors: Any = None) -> Floats:
        """Compute the logarithm of `predict_proba`, without its underflow.

        Parameters
        ----------
        X : DataFrame, array or list
            Rows, or for a model of sequences, one sequence or several.
        priors : array of shape (n_rows, n_components), optional
            What else is known of each row, on any scale. It multiplies the model's own weights.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_components)
            In the order of `names`.
        """
        return np.asarray(self._evaluate_with_priors(self._log_posterior, X, priors))

    def predict(self, X: Any, priors: Any = None) -> Any:
        """Predict the most probable component, or class, of each row or sequence.

        Parameters
        ----------
        X : DataFrame, array or list
            Rows, or for a model of sequences, one sequence or several.
        priors : array of shape (n_rows, n_components), optional
            What else is known of each row, on any scale. It multiplies the model's own weights.

        Returns
        -------
        numpy.ndarray of shape (n_rows,)
            One of `names` for each.
        """
        return self._names_of(self._evaluate_with_priors(self._most_probable, X, priors))

    def score_samples(self, X: Any) -> Any:
        """Compute `log_probability`, under scikit-learn's name for it.

        Parameters
        ----------
        X : DataFrame, array or list
            Rows, or for a model of sequences, one sequence or several.

        Returns
        -------
        numpy.ndarray or float
            In nats.
        """
        return self.log_probability(X)


def either_weights(weights: Any, sample_weight: Any) -> Any:
    if weights is not None and sample_weight is not None:
        raise Error("sample_weight is scikit-learn's name for weights. Give only one of them.")
    return sample_weight if weights is None else weights


def weighted_mean(values: Floats | Bools, weights: Floats) -> float:
    if not (is_counted := weights > 0).any():
        raise Error("There is nothing to score: no row has both a weight and, for a classifier, a label.")
    return float(np.average(values[is_counted], weights=weights[is_counted]))
