"""MissForest (Stekhoven and Bühlmann, 2012): a random forest per column, refitted until the fills stop settling."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor


def missforest(frame: pd.DataFrame, seed: int = 0, most_rounds: int = 6) -> pd.DataFrame:
    """Float columns are numbers and the others labels. The settings are the R package's defaults."""
    is_number = np.array([dtype.kind == "f" for dtype in frame.dtypes])
    labels = {name: pd.Categorical(frame[name]) for name in frame.columns[~is_number]}
    values = np.column_stack([labels[name].codes if name in labels else frame[name] for name in frame]).astype(float)
    blank = frame.isna().to_numpy()
    for column, number in enumerate(is_number):
        seen = values[~blank[:, column], column]
        values[blank[:, column], column] = seen.mean() if number else np.bincount(seen.astype(int)).argmax()

    last_changes = np.full(2, np.inf)
    for _ in range(most_rounds):
        before = values.copy()
        for column in np.argsort(blank.sum(0), kind="stable"):
            if (rows := blank[:, column]).any():
                kind, leaf = (RandomForestRegressor, 5) if is_number[column] else (RandomForestClassifier, 1)
                forest = kind(100, max_features="sqrt", min_samples_split=leaf + 1, random_state=seed)
                others = np.delete(values, column, axis=1)
                values[rows, column] = forest.fit(others[~rows], values[~rows, column]).predict(others[rows])
        changes = np.array([((values - before)[:, is_number] ** 2).sum(), (values != before)[:, ~is_number].sum()])
        if (changes >= last_changes).all():
            values = before
            break
        last_changes = changes
    filled = pd.DataFrame(values, frame.index, frame.columns)
    return filled.assign(**{name: known.categories[filled[name].astype(int)] for name, known in labels.items()})
