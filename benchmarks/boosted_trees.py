"""The peer for predicting cells and for finding mistakes: scikit-learn's boosted trees, one model for each column."""

import numpy as np
import pandas as pd
from measures import MOST_LABELS, log_loss
from real_tables import encode, is_numerical, label_mask
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

SETTINGS = {"max_iter": 300, "l2_regularization": 5.0, "early_stopping": True, "random_state": 0}
# Early stopping sets aside a tenth of each label's rows.
FEWEST_LABEL_ROWS = 10


# On one thread, their CPU seconds hold no waiting.
@threadpool_limits.wrap(limits=1, user_api="openmp")
def predict_column(train: pd.DataFrame, test: pd.DataFrame, name: str) -> np.ndarray:
    """Fit trees to one column. Returns each test row's predicted number, or the probability of its true label."""
    target, features = train[name], train.drop(columns=name)
    inputs, test_inputs = encode(features, features), encode(test, features)
    settings = {**SETTINGS, "categorical_features": label_mask(features)}
    if is_numerical(target):
        return HistGradientBoostingRegressor("absolute_error", **settings).fit(inputs, target).predict(test_inputs)
    is_learnt = target.groupby(target).transform("size").to_numpy() >= FEWEST_LABEL_ROWS
    classifier = HistGradientBoostingClassifier(**settings).fit(inputs[is_learnt], target[is_learnt])
    places = pd.Index(classifier.classes_).get_indexer(test[name])
    return np.where(places < 0, 0, classifier.predict_proba(test_inputs)[np.arange(len(test)), places])


def _surprise(train: pd.DataFrame, judged: pd.DataFrame, name: str) -> np.ndarray:
    if not is_numerical(train[name]):
        return log_loss(predict_column(train, judged, name))
    residuals = abs(judged[name].to_numpy() - predict_column(train, judged, name))
    # The log loss under a heavy-tailed law of the residuals, which puts numbers on the labels' scale.
    return 2 * np.log1p(residuals / max(residuals.mean(), np.finfo(float).tiny))


def suspect_scores(table: pd.DataFrame) -> np.ndarray:
    """How surprising each cell is. Even rows are judged by trees fitted to the odd ones, and the other way round."""
    scores, even, odd = np.zeros(table.shape), slice(0, None, 2), slice(1, None, 2)
    for position, (name, column) in enumerate(table.items()):
        if is_numerical(column) or column.nunique() <= MOST_LABELS:
            scores[even, position] = _surprise(table.iloc[odd], table.iloc[even], name)
            scores[odd, position] = _surprise(table.iloc[even], table.iloc[odd], name)
    return scores
