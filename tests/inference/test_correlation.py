import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesloom

SCHEMA = "x, y, far, flat, none NUMERICAL; g, h, many, each NOMINAL"


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    z = rng.integers(0, 3, 200)
    frame = pd.DataFrame(
        {
            "x": z + rng.normal(size=200),
            "y": -0.3 * z + rng.normal(size=200),
            "far": 1e12 + z + rng.normal(size=200),
            "g": np.array(["a", "b", "c"])[z],
            "h": np.where(rng.random(200) < 0.3 + 0.1 * z, "yes", "no"),
            "many": [f"k{k}" for k in rng.integers(0, 150, 200)],
        }
    )
    frame = frame.mask(rng.random(frame.shape) < 0.15)
    # `flat` varies, but not on the rows that have x.
    return frame.assign(flat=np.where(frame.x.isna(), 7.0, 0.1), none=np.nan, each=[f"r{row}" for row in range(200)])


@pytest.fixture(scope="module")
def measured(frame):
    with bayesloom.connect() as db:
        db.import_frame("t", frame)
        db.execute(f"CREATE POPULATION p FOR t ({SCHEMA})")
        pairs = db.execute("ESTIMATE CORRELATION AS r, CORRELATION PVALUE AS p FROM PAIRWISE VARIABLES OF p")
    return lambda a, b: pairs.set_index(["name0", "name1"]).loc[(a, b), ["r", "p"]].tolist()


@pytest.mark.parametrize(("a", "b"), [("x", "y"), ("far", "x")])
def test_two_numbers_give_pearson_s_r_squared(frame, measured, a, b):
    rows = frame[[a, b]].dropna()
    expected = stats.pearsonr(rows[a] - rows[a].iloc[0], rows[b])
    assert measured(a, b) == measured(b, a) == pytest.approx([expected.statistic**2, expected.pvalue])


@pytest.mark.parametrize(("a", "b"), [("g", "h"), ("many", "g")])
def test_two_labels_give_cramer_s_v(frame, measured, a, b):
    table = pd.crosstab(frame[a], frame[b])
    expected = [stats.contingency.association(table), stats.chi2_contingency(table, correction=False).pvalue]
    assert measured(a, b) == measured(b, a) == pytest.approx(expected)


@pytest.mark.parametrize(("label", "number"), [("g", "x"), ("h", "y"), ("many", "x")])
def test_a_label_and_a_number_give_the_anova(frame, measured, label, number):
    rows = frame[[label, number]].dropna()
    groups = rows.groupby(label)[number]
    expected = [groups.transform("mean").var() / rows[number].var(), stats.f_oneway(*(g for _, g in groups)).pvalue]
    assert measured(label, number) == measured(number, label) == pytest.approx(expected)


def test_many_rows_are_measured_in_parts_with_the_same_result(frame):
    few = frame[["x", "y", "far", "g", "h"]]
    model = bayesloom.CrossCat(n_models=1, max_seconds=0.2)
    expected = model.fit(few).correlation()
    pd.testing.assert_frame_equal(model.fit(pd.concat([few] * 200)).correlation(), expected)


@pytest.mark.parametrize(("a", "b"), [("x", "flat"), ("x", "none"), ("g", "none"), ("each", "x")])
def test_an_undefined_correlation_is_null(measured, a, b):
    assert np.isnan(measured(a, b)).all()
