"""A few wild values leave the answers about other cells as they were, and real far values are still learnt."""

import numpy as np
import pandas as pd
import pytest

import bayesloom
from bayesloom.engine.encoding.gaps import ANY_VALUE, range_before_gap
from bayesloom.engine.variables.support import Support

NOISE = 0.5
# The mean absolute error of the best prediction of `total`.
LEAST_ERROR = NOISE * np.sqrt(2 / np.pi)


def parts(n_rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(100, 10, (n_rows, 3)), columns=["a", "b", "c"])
    return frame.assign(total=frame.a + 0.7 * frame.b - 0.4 * frame.c + rng.normal(0, NOISE, n_rows)).round(2)


def fit(frame):
    return bayesloom.CrossCat(2, random_state=0, find_rules=False).fit(frame)


def error_of(model, rows):
    return (model.predict(rows, "total").value - rows.total).abs().mean()


def spoilt(n_cells, spoil):
    frame, rng = parts(1000, 0), np.random.default_rng(1)
    for name in frame:
        rows = rng.choice(len(frame), n_cells, replace=False)
        frame.loc[rows, name] = spoil(frame.loc[rows, name])
    return frame


@pytest.mark.parametrize("n_cells", [1, 15])
@pytest.mark.parametrize("factor", [10, 1000])
def test_slipped_decimal_points_do_not_spoil_other_rows(n_cells, factor):
    model = fit(spoilt(n_cells, lambda cells: cells * factor))
    assert error_of(model, parts(500, 2)) < 1.5 * LEAST_ERROR


def test_a_wild_cell_is_not_carried_into_its_own_row():
    frame = spoilt(1, lambda cells: cells * 1000)
    [fill] = fit(frame).predict(frame[frame.a > 1000], "total").value
    assert 80 < fill < 180


@pytest.mark.parametrize("code", [9999, -999])
def test_a_code_does_not_spoil_other_rows_and_is_drawn_as_often_as_it_occurs(code):
    model = fit(spoilt(60, lambda cells: code))
    assert error_of(model, parts(500, 2)) < 1.5 * LEAST_ERROR
    drawn = model.sample(10_000, random_state=0).a
    assert (drawn == code).mean() == pytest.approx(0.06, abs=0.02)
    assert drawn[drawn != code].between(40, 160).mean() > 0.999


@pytest.mark.parametrize("factor", [10, -1000])
def test_common_wild_values_are_drawn_as_often_as_they_occur(factor):
    frame = spoilt(30, lambda cells: cells * factor)
    drawn = fit(frame).sample(10_000, random_state=0).a
    assert 1 - drawn.between(40, 160).mean() == pytest.approx(0.03, abs=0.012)
    assert drawn[~drawn.between(40, 160)].median() == pytest.approx(100 * factor, rel=0.1)


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("code", [0, 99999999])
def test_a_code_among_dates_in_digits_is_not_drawn_as_a_far_date(code, refine):
    rng = np.random.default_rng(0)
    days = rng.integers(0, 2000, 1000)
    stamps = (pd.Timestamp(2015, 1, 1) + pd.to_timedelta(days, "D")).strftime("%Y%m%d").astype(int)
    frame = pd.DataFrame({"stamp": np.where(np.arange(1000) < 50, code, stamps), "y": rng.normal(days, 20)})
    drawn = bayesloom.CrossCat(2, random_state=0, refine=refine).fit(frame).sample(3000, random_state=0)
    assert drawn.stamp.between(20120101, 20240101).all()


def test_far_values_that_other_columns_account_for_stay_on_the_line():
    frame = parts(1000, 0)
    frame.loc[:19, ["a", "total"]] += np.linspace(300, 500, 20)[:, None].round(2)
    assert error_of(fit(frame), frame[:20]) < 5


@pytest.mark.parametrize("draw", ["standard_normal", "standard_cauchy", "lognormal", "standard_exponential"])
def test_a_tail_is_seldom_taken_for_a_gap(draw):
    samples = getattr(np.random.default_rng(0), draw)(size=(300, 1000))
    assert np.mean([range_before_gap(values, Support(), 50) != ANY_VALUE for values in samples]) <= 0.02
