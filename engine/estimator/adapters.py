"""CrossCat in scikit-learn's four roles. Each takes text and blanks as they come."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, OneToOneFeatureMixin, OutlierMixin, RegressorMixin, TransformerMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.estimator.crosscat import CrossCat
from bayesloom.engine.estimator.settings import CrossCatSettings, errors_as_invalid_input
from bayesloom.engine.estimator.tables import as_table
from bayesloom.engine.frames import Frame, as_frame, as_pandas, filled_in_kind
from bayesloom.engine.inference.schema import filled
from bayesloom.engine.models.data.checks import InvalidInput
from bayesloom.engine.variables.values import as_numbers

# The name of y among the columns of X.
TARGET = "(target)"


class _Adapter(CrossCatSettings):
    model_: CrossCat

    @errors_as_invalid_input()
    def _table(self, X: Any, reset: bool = False) -> pd.DataFrame:
        """Read X as a DataFrame. Columns go by position, as everywhere in scikit-learn, which checks their names."""
        if not reset:
            check_is_fitted(self, "model_")
        table = as_frame(as_table(X))
        validate_data(self, table, reset=reset, skip_check_array=True)
        if reset:
            self._columns = table.columns
        return table.set_axis(self._columns, axis=1)

    def _fit(self, table: pd.DataFrame, sample_weight: Any, groups: Any, stattype: str | None = None) -> Self:
        """Fit `model_` to a table. With a `stattype`, the table has the target among its columns."""
        model = CrossCat(**{name: getattr(self, name) for name in CrossCat().get_params()})
        if stattype is not None:
            model._check_settings()
            model.stattypes = {**(self.stattypes or {}), TARGET: stattype}
        by_position = [each.to_numpy() if isinstance(each, pd.Series) else each for each in (sample_weight, groups)]
        self.model_ = model.fit(table, sample_weight=by_position[0], groups=by_position[1])
        return self

    def _features(self, X: Any) -> pd.DataFrame:
        """Read X and add a blank target, so that there is a modelled column even where all others were set aside."""
        return self._table(X).assign(**{TARGET: np.nan})


def _read_targets(y: Any, n_rows: int) -> "pd.Series[Any]":
    if y is None:
        raise InvalidInput("This estimator requires y to be passed, but the target y is None.")
    y = as_pandas(y)
    values = pd.Series(column_or_1d(np.array(y, object) if isinstance(y, list | pd.Series) else y, warn=True))
    if len(values) != n_rows:
        raise InvalidInput(f"y has {len(values):,} values, but X has {n_rows:,} rows.")
    if values.isna().all():
        raise InvalidInput("Input y contains NaN alone, or nothing, so there is nothing to learn from.")
    return values.infer_objects()


class CrossCatImputer(OneToOneFeatureMixin, TransformerMixin, _Adapter):  # type: ignore[misc]
    """Fills each blank with its label's mode or its number's median, given the rest of its row.

    For statistics of the filled table, use `model_.imputations` instead.

    Parameters
    ----------
    n_models, stattypes, max_seconds, random_state, n_jobs, informative_blanks, client, refine, find_rules, progress
        As for `CrossCat`.

    Attributes
    ----------
    model_ : CrossCat
        The fitted model.
    """

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, groups: Any = None) -> Self:
        """Model the columns of X.

        Parameters
        ----------
        X : DataFrame, Arrow table or array
            The features, which may have text and blanks.
        y : ignored
            Accepted because scikit-learn passes it.
        sample_weight, groups : column name or array of shape (n_rows,), optional
            As for `CrossCat.fit`.

        Returns
        -------
        CrossCatImputer
            This estimator.
        """
        self._fit(table := self._table(X, reset=True), sample_weight, groups)
        # The next step of a pipeline may refuse any blank, even one that does not apply or was not modelled.
        self._commonest = [_commonest_value(column) for _, column in table.items()]
        return self

    def transform(self, X: Any) -> Frame:
        """Fill the blanks. Those that the model leaves get their column's commonest value, if it had any.

        Parameters
        ----------
        X : DataFrame, Arrow table or array
            The features, which may have text and blanks.

        Returns
        -------
        DataFrame, Arrow table or array
            A copy of X, of the same kind.
        """
        table = self._table(X)
        with errors_as_invalid_input():
            result = self.model_._impute_table(table, 0.0)
        for place, usual in enumerate(self._commonest):
            if usual is not None and (column := result.iloc[:, place]).hasnans:
                blanks = np.flatnonzero(column.isna())
                result.isetitem(place, filled(column, blanks, usual.repeat(len(blanks))).array)
        return filled_in_kind(result, as_table(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _commonest_value(column: "pd.Series[Any]") -> "pd.Series[Any] | None":
    """Find a column's commonest value, as a column of one cell so that it keeps its dtype; None if it has none."""
    present = column.dropna()
    codes = pd.factorize(present.astype(str))[0]
    return present.iloc[[int(np.argmax(codes == np.bincount(codes).argmax()))]] if len(present) else None


class CrossCatClassifier(ClassifierMixin, _Adapter):  # type: ignore[misc]
    """Predicts a label from a joint model of it and the features.

    A row whose label is blank still teaches the model about the features.

    Parameters
    ----------
    n_models, stattypes, max_seconds, random_state, n_jobs, informative_blanks, client, refine, find_rules, progress
        As for `CrossCat`.

    Attributes
    ----------
    classes_ : numpy.ndarray
        The labels, sorted.
    model_ : CrossCat
        The fitted model, in which the column "(target)" holds each label's position in `classes_`.
    """

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None) -> Self:
        """Model X and y together.

        Parameters
        ----------
        X : DataFrame, Arrow table or array
            The features, which may have text and blanks.
        y : array of shape (n_rows,)
            Labels, or blanks.
        sample_weight, groups : column name or array of shape (n_rows,), optional
            As for `CrossCat.fit`.

        Returns
        -------
        CrossCatClassifier
            This estimator.
        """
        table = self._table(X, reset=True)
        labels = _read_targets(y, len(table))
        present, codes = np.asarray(labels.dropna().infer_objects()), np.full(len(labels), np.nan)
        check_classification_targets(present)
        self.classes_, codes[labels.notna()] = np.unique(present, return_inverse=True)
        return self._fit(table.assign(**{TARGET: codes}), sample_weight, groups, "nominal")

    @errors_as_invalid_input()
    def predict_proba(self, X: Any) -> Floats:
        """Compute each class's probability.

        Parameters
        ----------
        X : DataFrame, Arrow table or array
            The features, which may have text and blanks.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        table = self._features(X)
        chances = self.model_.predict_proba(table, TARGET)
        return np.asarray(chances[np.arange(len(self.classes_), dtype=np.float64)])

    def predict(self, X: Any) -> Any:
        """Predict each row's likeliest class.

        Parameters
        ----------
        X : DataFrame, Arrow table or array
            The features, which may have text and blanks.

        Returns
        -------
        numpy.ndarray of shape (n_rows,)
            One of `classes_` for each row.
        """
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy on the rows that have a label.

        Parameters
        ----------
        X : DataFrame, Arrow table or array
            The features, which may have text and blanks.
        y : array of shape (n_rows,)
            The true values. Rows where it is blank are left out.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight in the score.

        Returns
        -------
        float
            From 0 to 1.
        """
        return _score_known(accuracy_score, self.predict(X), y, sample_weight)


class CrossCatRegressor(RegressorMixin, _Adapter):  # type: ignore[misc]
    """Predicts a number's mean from a joint model of it and the features.

    A row whose target is blank still teaches the model about the features.

    Parameters
    ----------
    n_models, stattypes, max_seconds, random_state, n_jobs, informative_blanks, client, refine, find_rules, progress
        As for `CrossCat`.

    Attributes
    ----------
    model_ : CrossCat
        The fitted model, in which y is the column "(target)". Its `predict` gives medians and intervals.
    """

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None) -> Self:
        """Model X and y together.

        Parameters
        ----------
        X : DataFrame, Arrow table or array
            The features, which may have text and blanks.
        y : array of shape (n_rows,)
            Numbers, or blanks.
        sample_weight, groups : column name or array of shape (n_rows,), optional
            As for `CrossCat.fit`.

        Returns
        -------
        CrossCatRegressor
            This estimator.
        """
        table = self._table(X, reset=True)
        with errors_as_invalid_input():
            numbers = as_numbers(_read_targets(y, len(table)), "y")
        return self._fit(table.assign(**{TARGET: numbers}), sample_weight, groups, "numerical")

    @errors_as_invalid_input()
    def predict(self, X: Any) -> Floats:
        """Predict the mean of each row's predictive distribution, which has the least squared error.

        Parameters
        ----------
        X : DataFrame, Arrow table or array
            The features, which may have text and blanks.

        Returns
        -------
        numpy.ndarray of shape (n_rows,)
            The predicted means.
        """
        table = self._features(X)
        return self.model_._predict_mean(table, TARGET)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure R squared on the rows that have a target.

        Parameters
        ----------
        X : DataFrame, Arrow table or array
            The features, which may have text and blanks.
        y : array of shape (n_rows,)
            The true values. Rows where it is blank are left out.
        sample_weight : array of shape (n_rows,), optional
            Each row's weight in the score.

        Returns
        -------
        float
            At most 1, which is a perfect fit.
        """
        return _score_known(r2_score, self.predict(X), y, sample_weight)


def _score_known(metric: Any, predicted: Any, y: Any, sample_weight: Any) -> float:
    targets = _read_targets(y, len(predicted))
    is_known = targets.notna().to_numpy()
    weights = None if sample_weight is None else np.asarray(sample_weight)[is_known]
    return float(metric(np.asarray(targets[is_known].infer_objects()), predicted[is_known], sample_weight=weights))


class CrossCatOutlierDetector(OutlierMixin, _Adapter):  # type: ignore[misc]
    """Finds rows that the joint model finds improbable.

    A row's score is its log-density. Each blank counts as a typical cell of its column, so that having fewer cells
    makes a row neither more nor less odd.

    Parameters
    ----------
    n_models, stattypes, max_seconds, random_state, n_jobs, informative_blanks, client, refine, find_rules, progress
        As for `CrossCat`.
    contamination : float, default 0.05
        The share of the fitted rows that are to be called outliers, above 0 and at most 0.5.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an outlier.
    model_ : CrossCat
        The fitted model.
    """

    offset_: float
    # The median surprisal of each modelled column.
    _typical: Floats

    def __init__(
        self,
        n_models: int = 16,
        stattypes: Mapping[Any, str] | None = None,
        max_seconds: float | None = None,
        random_state: int | np.random.Generator | None = None,
        n_jobs: int | None = None,
        informative_blanks: Collection[Any] = (),
        client: Any = None,
        refine: bool = True,
        find_rules: bool = True,
        progress: bool = False,
        contamination: float = 0.05,
    ) -> None:
        super().__init__(
            n_models,
            stattypes,
            max_seconds,
            random_state,
            n_jobs,
            informative_blanks,
            client,
            refine,
            find_rules,
            progress,
        )
        self.contamination = contamination

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, groups: Any = None) -> Self:
        """Model the columns of X, and set the threshold.

        Parameters
        ----------
        X : DataFrame, Arrow table or array
            The features, which may have text and blanks.
        y : ignored
            Accepted because scikit-learn passes it.
        sample_weight, groups : column name or array of shape (n_rows,), optional
            As for `CrossCat.fit`.

        Returns
        -------
        CrossCatOutlierDetector
            This estimator.
        """
        if not isinstance(self.contamination, Real) or not 0 < float(self.contamination) <= 0.5:
            raise InvalidInput(f"contamination must be a share above 0, and at most 0.5; it is {self.contamination!r}.")
        self._fit(table := self._table(X, reset=True), sample_weight, groups)
        self._typical = self.model_.surprisal(table).median().fillna(0).to_numpy()
        self.offset_ = float(np.quantile(self.score_samples(X), self.contamination))
        return self

    @errors_as_invalid_input()
    def score_samples(self, X: Any) -> Floats:
        """Score how usual each row is.

        Parameters
        ----------
        X : DataFrame, Arrow table or array
            The features, which may have text and blanks.

        Returns
        -------
        numpy.ndarray of shape (n_rows,)
            In nats. The lower, the odder.
        """
        table = self._table(X)
        is_blank = np.isnan(np.column_stack(list(self.model_._schema.cells(table).values())))
        return np.asarray(self.model_.log_probability(table) - is_blank @ self._typical)

    def decision_function(self, X: Any) -> Floats:
        """Compute `score_samples` less `offset_`.

        Parameters
        ----------
        X : DataFrame, Arrow table or array
            The features, which may have text and blanks.

        Returns
        -------
        numpy.ndarray of shape (n_rows,)
            Negative for an outlier.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Ints:
        """Say whether each row is an outlier.

        Parameters
        ----------
        X : DataFrame, Arrow table or array
            The features, which may have text and blanks.

        Returns
        -------
        numpy.ndarray of shape (n_rows,)
            -1 for an outlier, and otherwise 1.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)
