"""Tables with known regressions and blanks in them, for the study of multiple imputation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special

N_ROWS, BLANK_SHARE = 500, 0.3


def trial(rng, n):
    covariates = np.sqrt(0.5) * (rng.normal(size=(n, 1)) + rng.normal(size=(n, 5)))
    table = pd.DataFrame(covariates, columns=["z", "a", "b", "c", "d"]).assign(x=1.0 * rng.integers(2, size=n))
    return table.assign(y=0.5 * table.x + 0.3 * covariates.sum(1) + rng.normal(size=n))


def _pair(rng, n):
    z = rng.normal(size=n)
    return pd.DataFrame({"z": z, "x": 0.4 * z + np.sqrt(0.84) * rng.normal(size=n)})


def weak_slope(rng, n):
    table = _pair(rng, n)
    return table.assign(y=0.15 * table.x + 0.5 * table.z + rng.normal(size=n))


def strong_slope(rng, n):
    table = _pair(rng, n)
    return table.assign(y=table.x + 0.5 * table.z + 0.5 * rng.normal(size=n))


def logistic(rng, n):
    table = _pair(rng, n)
    return table.assign(y=1.0 * (rng.random(n) < special.expit(-0.5 + 0.8 * table.x + 0.5 * table.z)))


def interaction(rng, n):
    table = _pair(rng, n)
    return table.assign(y=0.5 * (table.x + table.z + table.x * table.z) + rng.normal(size=n))


class Case(NamedTuple):
    make: Callable[[np.random.Generator, int], pd.DataFrame]
    # The term that is judged in a regression of y on the other columns, and its true coefficient.
    term: str
    truth: float


CASES = {
    "Trial": Case(trial, "x", 0.5),
    "Weak slope": Case(weak_slope, "x", 0.15),
    "Strong slope": Case(strong_slope, "x", 1.0),
    "Logistic": Case(logistic, "x", 0.8),
    "Interaction": Case(interaction, "x:z", 0.5),
}
MECHANISMS = ("MCAR", "MAR")


def replicate(case, mechanism, number):
    """A full table, and the same with blanks in two columns: the outcome, and `x` or in the trial a covariate.

    At random, the outcome is blank more often where `z` is high, and the predictor where a known outcome is high.
    """
    rng = np.random.default_rng([list(CASES).index(case), MECHANISMS.index(mechanism), number])
    full = CASES[case].make(rng, N_ROWS)
    holed, strength = full.copy(), float(mechanism == "MAR")

    def blanks(cause):
        scores = strength * ((cause - cause.mean()) / cause.std()).fillna(0).to_numpy()
        shift = optimize.brentq(lambda shift: special.expit(shift + scores).mean() - BLANK_SHARE, -10, 10)
        return rng.random(N_ROWS) < special.expit(shift + scores)

    holed.loc[blanks(full.z), "y"] = np.nan
    holed.loc[blanks(holed.y), "a" if case == "Trial" else "x"] = np.nan
    return full, holed
