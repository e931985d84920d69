"""The report's measures, on rows whose faults are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bayesloom.engine.synthesis.report import build_report
from bayesloom.engine.variables.stattypes import describe

N = 1000
VARIABLES = [describe(name, "numerical", pd.Series([-0.123456789, 1]), 0) for name in "xy"]
VARIABLES.append(describe("group", "nominal", pd.Series([0, 1]), 2))


def rows(seed):
    rng = np.random.default_rng(seed)
    x, group = rng.normal(size=N), rng.integers(0, 2, N)
    return np.column_stack([x, x + 2 * group + rng.normal(size=N), group])


def figures(drawn):
    return build_report(VARIABLES, [], rows(0), rows(1), drawn).set_index("measure")


def test_rows_from_the_same_source_are_ideal():
    found = figures(rows(2)).dropna()
    # Three standard errors.
    assert (abs(found["value"] - found["ideal"]) <= 1.5 * found["margin"] + 0.02).all()


def test_copies_are_caught_though_no_classifier_can_tell():
    found = figures(rows(0))["value"]
    assert (found["copies"], found["nearness"]) == (1, 1)
    assert found["detection"] < 0.55


def test_shuffled_columns_lose_their_effects():
    found = figures(np.random.default_rng(0).permuted(rows(2), axis=0))["value"]
    assert found["effects kept"] < 0.1
    # Chance would give 0.5, with a margin of 0.03.
    assert found["detection"] > 0.65


def test_detection_nears_the_best_that_any_classifier_could_do():
    # A shift of one deviation in y given the rest. Trees on two thousand rows fall a little short of it.
    assert figures(rows(2) + np.array([0, 1, 0]))["value"]["detection"] == pytest.approx(
        stats.norm.cdf(0.5**0.5), abs=0.06
    )
