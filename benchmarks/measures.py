"""How true a model is to a table, judged only by the rows that it simulates and the cells that it predicts.

Nothing here uses bayesloom, so that it and its peers meet one judge.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from real_tables import encode, is_numerical, label_mask, shuffle_rows
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

# From a column's name to a number for each test row: its prediction, or the probability given to its true label.
Predictor = Callable[[str], np.ndarray]

MOST_LABELS = 30
FEWEST_GROUP_ROWS = 200
# Each is a difference between rates, and a number of standard errors. Both must be passed.
CLEAR_EFFECT, CLEAR_MISS = (0.1, 4), (0.05, 3)
N_ROWS_FOR_NEARNESS = 1000
LEAST_PROBABILITY = 1e-4
# A label that nearly every row has leaves too little loss to take a share of.
MOST_MODAL_SHARE = 0.98


def _group_codes(table: pd.DataFrame, real: pd.DataFrame) -> np.ndarray:
    """Each cell's group in a GROUP BY: its label, or the fifth of the real column that its number lies in."""
    codes = encode(table, real, MOST_LABELS)
    for position in np.flatnonzero(~label_mask(real)):
        cuts = real.iloc[:, position].quantile(np.arange(1, 5) / 5, interpolation="lower").unique()
        codes[:, position] = np.digitize(codes[:, position], cuts, right=True)
    return codes


def _exceeds(difference: np.ndarray, variance: np.ndarray, bar: tuple[float, int]) -> np.ndarray:
    least_difference, n_standard_errors = bar
    return (abs(difference) > least_difference) & (abs(difference) > n_standard_errors * np.sqrt(variance))


def share_of_effects_wrong(real: pd.DataFrame, simulated: pd.DataFrame) -> float:
    """Of the clear effects in the real table, the share that the simulated one clearly misses. 0 is best.

    An effect is the rate of one column's group within a large group of another, where it is far from the overall rate.
    """
    real_codes = _group_codes(real, real)
    groups = OneHotEncoder(handle_unknown="ignore").fit(real_codes)
    column_of_group = np.repeat(np.arange(real.shape[1]), [len(each) for each in groups.categories_])

    def rates_within_groups(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rate of group j among the rows of group i, and a column of the groups' sizes."""
        members = groups.transform(codes)
        together = (members.T @ members).toarray()
        sizes = np.maximum(together.diagonal(), 1)[:, None]
        return together / sizes, sizes

    rates, sizes = rates_within_groups(real_codes)
    simulated_rates, simulated_sizes = rates_within_groups(_group_codes(simulated, real))
    overall = sizes.T / len(real)
    is_effect = _exceeds(rates - overall, overall * (1 - overall) / sizes, CLEAR_EFFECT)
    is_effect &= (sizes >= FEWEST_GROUP_ROWS) & (column_of_group[:, None] != column_of_group)
    is_missed = _exceeds(rates - simulated_rates, rates * (1 - rates) * (1 / sizes + 1 / simulated_sizes), CLEAR_MISS)
    return float(is_missed[is_effect].mean())


# On a busy machine, the trees' threads would spend many times their work in spinning.
@threadpool_limits.wrap(limits=1, user_api="openmp")
def detection_auc(train: pd.DataFrame, test: pd.DataFrame, simulated: pd.DataFrame) -> float:
    """How well boosted trees tell the test rows from as many simulated ones, over three folds. 0.5 is best."""
    parts = [encode(test, train), encode(simulated.head(len(test)), train)]
    is_real = np.repeat([True, False], [len(part) for part in parts])
    trees = HistGradientBoostingClassifier(
        max_iter=200, early_stopping=True, categorical_features=label_mask(train), random_state=0
    )
    folds = PredefinedSplit(np.arange(len(is_real)) % 3)
    scores = cross_val_score(trees, np.concatenate(parts), is_real, cv=folds, scoring="roc_auc", error_score="raise")
    return float(scores.mean())


def share_nearer_to_train(train: pd.DataFrame, test: pd.DataFrame, simulated: pd.DataFrame) -> float:
    """The share of simulated rows that are nearer to a fitted row than to a test row, among equally many of each.

    Above 0.5 is copying. A column adds at most 1 to a distance: for another label, or a standard deviation or more.
    """
    units = np.where(label_mask(train), 1, encode(train, train).std(axis=0))
    queries = encode(simulated.head(N_ROWS_FOR_NEARNESS), train) / units

    def distances_to_nearest(table: pd.DataFrame) -> np.ndarray:
        candidates = encode(table, train) / units
        return np.array([abs(candidates - query).clip(max=1).sum(axis=1).min() for query in queries])

    to_train, to_test = distances_to_nearest(train.head(len(test))), distances_to_nearest(test)
    return float(np.mean(to_train < to_test) + np.mean(to_train == to_test) / 2)


def judge_simulation(train: pd.DataFrame, test: pd.DataFrame, simulated: pd.DataFrame) -> dict[str, float]:
    # Two measures take only the first rows, and a program may have sorted them.
    simulated = shuffle_rows(simulated)
    return {
        "Wrong": share_of_effects_wrong(train, simulated),
        "Detect": detection_auc(train, test, simulated),
        "Near": share_nearer_to_train(train, test, simulated),
    }


def log_loss(probabilities: np.ndarray) -> np.ndarray:
    return -np.log(np.clip(probabilities, LEAST_PROBABILITY, None))


def prediction_skill(train: pd.DataFrame, test: pd.DataFrame, predict: Predictor) -> float:
    """The share of a blind guess's loss that a predictor saves, averaged over columns. 1 is best.

    For a number the loss is absolute and the blind guess is the median. For a label they are the log loss and the
    labels' frequencies; columns with very many labels, or almost only one, are passed over.
    """

    def relative_loss(name: str) -> float:
        if is_numerical(train[name]):
            truth = test[name].to_numpy(float)
            return abs(truth - predict(name)).sum() / abs(truth - train[name].median()).sum()
        frequencies = train[name].value_counts(normalize=True)
        if len(frequencies) > MOST_LABELS or frequencies.max() >= MOST_MODAL_SHARE:
            return np.nan
        return log_loss(predict(name)).sum() / log_loss(frequencies.reindex(test[name], fill_value=0).to_numpy()).sum()

    return float(1 - np.nanmean([relative_loss(name) for name in train]))
