"""Tables that plain CrossCat gets wrong."""

import numpy as np
import pandas as pd


def chain_of_labels(n_rows, seed=0):
    """Each label copies the one before it half of the time, and the last shifts a number. No few clusters hold that."""
    rng = np.random.default_rng(seed)
    codes = [rng.integers(4, size=n_rows)]
    for _ in range(7):
        codes.append(np.where(rng.random(n_rows) < 0.5, codes[-1], rng.integers(4, size=n_rows)))
    columns = {f"c{j}": np.array(list("abcd"))[own] for j, own in enumerate(codes)}
    return pd.DataFrame(columns).assign(amount=0.5 * codes[-1] + rng.normal(size=n_rows))


def trial(seed, n_rows=500):
    """A treatment adds half a unit to y, beside five correlated covariates and unit noise."""
    rng = np.random.default_rng(seed)
    covariates, is_treated = (
        rng.multivariate_normal(np.zeros(5), 0.5 + 0.5 * np.eye(5), n_rows),
        rng.random(n_rows) < 0.5,
    )
    y = 0.5 * is_treated + 0.3 * covariates.sum(1) + rng.normal(size=n_rows)
    return pd.DataFrame(covariates, columns=list("abcde")).assign(arm=np.where(is_treated, "treated", "control"), y=y)
