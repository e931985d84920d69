"""What makes a mixture, a classifier or k-means an estimator that scikit-learn can clone, tune and check."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.reading import RawTable
from bayesloom.engine.models.mixtures.composite import CompositeModel
from bayesloom.engine.models.not_fitted import NotFitted
from bayesloom.engine.models.training.loop import OPTION_NAMES, TrainingOptions


class CompositeEstimator(CompositeModel, BaseEstimator):  # type: ignore[misc]
    """Keeps scikit-learn's conventions, although training changes attributes that are also arguments."""

    # Its diagram would hide the parameters that `repr` shows.
    _repr_html_ = _repr_mimebundle_ = None

    def __repr__(self) -> str:
        return super().__repr__() if self.is_fitted else BaseEstimator.__repr__(self)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the constructor's arguments as they were given, even those whose attributes training has replaced.

        Parameters
        ----------
        deep : bool, default True
            Whether to include the arguments of those that are themselves estimators.

        Returns
        -------
        dict
            By name, with the training options.
        """
        unfitted = copy.copy(self)
        unfitted._restore_arguments()
        return dict(BaseEstimator.get_params(unfitted, deep))

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments.

        Parameters
        ----------
        **params
            New values, by name. A change to the training options alone keeps what has been learned.

        Returns
        -------
        Model
            This model.
        """
        known = self.get_params(deep=False)
        for name in (name for name in params if name.partition("__")[0] not in known):
            raise checks.InvalidInput(unknown("parameter", name, known).message)
        with self._roll_back_on_failure():
            if not (keeps_fit := params.keys() <= set(OPTION_NAMES)):
                self._restore_arguments()
                self._given = {name: params.get(name, value) for name, value in self._given.items()}
            super().set_params(**params)
            try:
                TrainingOptions.merge(self._training_options)
                if not keeps_fit:
                    self._build_from_arguments()
            except Error as error:
                raise checks.InvalidInput(error.message) from None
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

    def _check_table(self, table: RawTable, is_training: bool) -> None:
        """Refuse an array in scikit-learn's own words, which its users know."""
        if not isinstance(table, np.ndarray):
            return
        if table.dtype.kind == "c" or (is_training and not table.shape[1]):
            try:
                check_array(table)
            except ValueError as error:
                raise checks.InvalidInput(str(error)) from None
        if self.width not in (None, table.shape[1]):
            name = type(self).__name__
            raise checks.InvalidInput(
                f"X has {table.shape[1]} features, but {name} is expecting {self.width} features as input."
            )

    @property
    def n_features_in_(self) -> int | None:
        """scikit-learn's name for `width`."""
        self.require_fitted()
        return self.width

    @property
    def feature_names_in_(self) -> Any:
        """scikit-learn's name for `columns`, if all are text."""
        if not self.columns or not all(isinstance(name, str) for name in self.columns):
            raise AttributeError("The model was not fitted to columns that are all named by text.")
        return np.array(self.columns, object)

    @property
    def n_iter_(self) -> int:
        """How many updates the last fit made. A closed form takes one."""
        self.require_fitted()
        return max(len(self.history), 1)
