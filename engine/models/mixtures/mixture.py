"""Weighted mixtures of any models."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin

from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import TrainingInputs
from bayesloom.engine.models.distributions.independent import as_model
from bayesloom.engine.models.distributions.multivariate import MultivariateNormal
from bayesloom.engine.models.mixtures.weighted import WeightedMixture, weighted_mean


class GeneralMixtureModel(DensityMixin, WeightedMixture):  # type: ignore[misc]
    """A weighted mixture of any models, trained by EM. It is a scikit-learn estimator.

    Parameters
    ----------
    distributions : list, mapping, class or Model, default MultivariateNormal
        The components, perhaps by name, or a pattern to copy `n_components` times.
    weights : array of shape (n_components,), optional
        The listed components' shares; by default even, or learned.
    n_components : int, several of them, or "auto", optional
        For a pattern. Several sizes, or none, are chosen among by BIC.
    names : list, optional
        What `predict` calls the components. By default 0, 1, ...
    **options
        Training options, such as `max_iter` and `tol`; `Model.fit` lists them.

    Attributes
    ----------
    distributions : list of Model
        The components, in the order of `names` and `weights`.
    comparison : pandas.DataFrame or None
        After a size was chosen: each `size`, its `log_likelihood`, `n_parameters`, `bic` and `aic`, and if `chosen`.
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
        self._store_arguments(
            options, distributions=distributions, weights=weights, n_components=n_components, names=names
        )

    def _build_from_arguments(self) -> None:
        is_pattern = self.n_components is not None or not isinstance(self.distributions, list | tuple | Mapping)
        self._set_components(self.distributions, self.n_components, self.names, is_pattern)
        self._set_weights(self.weights)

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
        """Make a mixture, start it from k-means, and train it.

        Parameters
        ----------
        distributions : class, Model or list
            A pattern to copy. A list of `n_components` of them gives one for each component, and another list one for
            each column.
        n_components : int, several of them, or "auto"
            Several sizes are chosen among by BIC.
        X : DataFrame, array, list, or an iterable of batches
            Rows, or for a model of sequences, one sequence or several. A memory map or a Dask collection is read in
            parts.
        weights : array, optional
            How many copies each row or sequence counts for.
        labels : array of shape (n_rows,), optional
            Each row's component, or a blank or -1 where it is unknown.
        priors : array of shape (n_rows, n_components), optional
            What else is known of each row, on any scale. It multiplies the model's own weights.
        **options
            Training options, such as `max_iter` and `tol`; `Model.fit` lists them.

        Returns
        -------
        GeneralMixtureModel
            A new, fitted one.
        """
        if isinstance(distributions, list | tuple) and len(distributions) == n_components:
            model = cls([as_model(each).copy() for each in distributions], **options)
        else:
            model = cls(distributions, n_components="auto" if n_components is None else n_components, **options)
        return model._fit_without_restarts(TrainingInputs(X, weights, labels, priors))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measure how well the model fits some data, for scikit-learn's model selection.

        Parameters
        ----------
        X : DataFrame, array or list
            Rows, or for a model of sequences, one sequence or several.
        y : ignored
            Accepted because scikit-learn passes it.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight in the mean.

        Returns
        -------
        float
            The mean of `log_probability`.
        """
        scores = np.atleast_1d(self.log_probability(X))
        return weighted_mean(scores, checks.weights_for("sample_weight", sample_weight, len(scores)))
