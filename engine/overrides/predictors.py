"""What an override says USING: a built-in model, a scikit-learn estimator, or a function.

scikit-learn is imported only by the functions that fit, since it takes a second to load.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.variables.values import is_duration
from bayesloom.engine.variables.variable import Variable

BUILT_IN = ("linear_regression", "ordinary_least_squares", "random_forest")
_FOLDS = 5
# An estimator gets a column for each of an input's commonest labels.
_MOST_LABELS = 64

# From the inputs' encoded columns: a number for each row, or each label's chance, shaped (n_rows, n_labels).
Predict = Callable[[Sequence[Floats]], Floats]


class Examples(NamedTuple):
    """The rows that have the target and all of the inputs, encoded."""

    target: Variable
    inputs: Sequence[Variable]
    values: Floats
    columns: Sequence[Floats]
    weights: Floats | None


def is_usable(predictor: Any) -> bool:
    """Whether an object can be an override's predictor: a function, or an estimator with `fit` and `predict`."""
    return callable(predictor) or _is_estimator(predictor)


def _is_estimator(predictor: Any) -> bool:
    return hasattr(predictor, "fit") and hasattr(predictor, "predict")


def fit_predictor(name: str, using: Any, arguments: Mapping[str, Any], examples: Examples) -> tuple[Predict, Floats]:
    """Fit a predictor. Returns its function, and its predictions for the examples, each made without that example."""
    with _errors_named_for(name):
        if isinstance(using, str) or _is_estimator(using):
            predict, held_out = _fit_estimator(_new_estimator(using, arguments, examples.target), examples)
        else:
            predict = _function_predictor(using, arguments, examples.inputs, examples.target)
            held_out = predict(examples.columns)

    def guarded(columns: Sequence[Floats]) -> Floats:
        with _errors_named_for(name):
            return predict(columns)

    return guarded, held_out


@contextmanager
def _errors_named_for(name: str) -> Iterator[None]:
    """Turn a predictor's exception into an `Error` that names it.

    The integration tries values that no row has, so arithmetic on them must not warn.
    """
    try:
        with np.errstate(all="ignore"):
            yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        advice = " It is given whole columns, so use NumPy's functions." * (
            "Series" in str(error) or "series" in str(error)
        )
        raise Error(f"{name} failed with {type(error).__name__}: {str(error).rstrip('.')}.{advice}") from error


def _function_predictor(
    function: Callable[..., Any], arguments: Mapping[str, Any], inputs: Sequence[Variable], target: Variable
) -> Predict:
    """A predictor that calls a user's function with a Series for each input, and encodes its result."""

    def as_typed(variable: Variable, column: Floats) -> "pd.Series[Any]":
        # Whole numbers are passed as floats, since their powers would overflow unnoticed.
        is_number = variable.labels is None and not (variable.is_time or is_duration(variable.dtype))
        return pd.Series(column, name=variable.name, copy=True) if is_number else variable.decode(column)

    def predict(columns: Sequence[Floats]) -> Floats:
        result = function(*map(as_typed, inputs, columns), **arguments)
        if np.shape(result) != columns[0].shape:
            raise ValueError(
                f"it gave shape {np.shape(result)} for {len(columns[0])} rows, and must give a value for each"
            )
        codes = target.encode(pd.Series(result))
        if target.labels is None:
            return codes
        if (is_unseen := codes == len(target.labels)).any():
            raise unknown(f"label of {target.name!r}", pd.Series(result)[is_unseen].iloc[0], target.labels)
        return _one_hot(codes, np.arange(len(target.labels)))

    return predict


def _one_hot(codes: Floats, listed: Any) -> Floats:
    return np.asarray(codes[:, None] == listed, np.float64)


def _new_estimator(using: Any, arguments: Mapping[str, Any], target: Variable) -> Any:
    """A new estimator, with a fixed seed so that it is the same each time that it is fitted."""
    from sklearn.base import clone, is_classifier

    has_labels = target.labels is not None
    if using == "random_forest":
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        # BayesDB had to be told the number of labels, as k.
        arguments = {key: value for key, value in arguments.items() if key != "k"}
        estimator = (RandomForestClassifier if has_labels else RandomForestRegressor)(
            min_samples_leaf=3, oob_score=True
        )
    elif isinstance(using, str):
        from sklearn.linear_model import LinearRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        # Beside a column of large numbers, least squares would take the others for rounding error.
        estimator = make_pipeline(StandardScaler(), LinearRegression())
    else:
        estimator = using() if isinstance(using, type) else clone(using)
    if is_classifier(estimator) != has_labels:
        needs = "has labels, so it needs a classifier" if has_labels else "is a number, so it needs a regressor"
        raise Error(f"{target.name!r} {needs}. random_forest can be either.")
    settings = estimator.get_params()
    chosen = {key: 0 for key, value in settings.items() if key.endswith("random_state") and value is None}
    spellings = {key.lower(): key for key in settings}
    for key, value in arguments.items():
        if key.lower() not in spellings:
            raise unknown("argument", key, settings)
        chosen[spellings[key.lower()]] = value
    return estimator.set_params(**chosen)


def _fit_estimator(estimator: Any, examples: Examples) -> tuple[Predict, Floats]:
    """Fit a scikit-learn estimator. Its held-out predictions are out of bag, or else cross-validated."""
    from sklearn.base import clone

    target, n_rows, as_features = examples.target, len(examples.values), _feature_maker(examples)
    features = as_features(examples.columns)
    values = examples.values if target.labels is None else examples.values.astype(np.intp)
    last_step = f"{estimator.steps[-1][0]}__" if hasattr(estimator, "steps") else ""

    def fitted_to(rows: Any) -> Any:
        weighting = {} if examples.weights is None else {f"{last_step}sample_weight": examples.weights[rows]}
        return clone(estimator).fit(features[rows], values[rows], **weighting)

    def by_label(model: Any, chances: Floats) -> Floats:
        return chances @ _one_hot(model.classes_, np.arange(len(target.labels if target.labels is not None else ())))

    def answers(model: Any, table: pd.DataFrame) -> Floats:
        if target.labels is None:
            return np.asarray(model.predict(table), np.float64).ravel()
        if hasattr(model, "predict_proba"):
            return by_label(model, model.predict_proba(table))
        return _one_hot(model.predict(table), np.arange(len(target.labels)))

    whole = fitted_to(np.full(n_rows, True))
    if hasattr(whole, "oob_prediction_"):
        held_out = whole.oob_prediction_
    elif hasattr(whole, "oob_decision_function_"):
        held_out = by_label(whole, whole.oob_decision_function_)
    else:
        folds, held_out = np.random.default_rng(0).permutation(n_rows) % _FOLDS, answers(whole, features).copy()
        for fold in range(_FOLDS):
            held_out[folds == fold] = answers(fitted_to(folds != fold), features[folds == fold])
    return lambda columns: answers(whole, as_features(columns)), held_out


def _feature_maker(examples: Examples) -> Callable[[Sequence[Floats]], pd.DataFrame]:
    """The function that one-hot encodes inputs. Numbers keep their names, and labels are named `column=label`."""
    names, common = list[str](), list[Any]()
    for variable, column in zip(examples.inputs, examples.columns, strict=True):
        if variable.labels is None:
            names.append(variable.name)
            common.append(None)
        else:
            common.append(codes := pd.Series(column).value_counts().index[:_MOST_LABELS].to_numpy(np.intp))
            names += [f"{variable.name}={label}" for label in variable.labels[codes]]

    def as_features(columns: Sequence[Floats]) -> pd.DataFrame:
        parts = [
            column if codes is None else _one_hot(column, codes) for column, codes in zip(columns, common, strict=True)
        ]
        return pd.DataFrame(np.column_stack(parts), columns=names, copy=False)

    return as_features
