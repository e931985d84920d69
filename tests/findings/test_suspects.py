"""Planted mistakes are found, named and mended; true oddities are left alone."""

import numpy as np
import pandas as pd
import pytest
from ordinary_penguins import without_odd_bills
from scipy import stats


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(0)
    town = rng.choice(["Aberdeen", "Brighton", "Cardiff", "Dundee"], 1200)
    height = rng.normal(170, 9, 1200).round()
    net = rng.gamma(4, 20, 1200).round(2)
    columns = {"town": town, "is_north": np.isin(town, ["Aberdeen", "Dundee"]), "height": height}
    columns |= {"span": (height + rng.normal(0, 2, 1200)).round(), "net": net, "tip": rng.integers(0, 15, 1200) * 1.0}
    return pd.DataFrame(columns).assign(total=lambda rows: (rows["net"] + rows["tip"]).round(2))


def test_penguins_weighed_in_kilograms_lead_the_list(fit, penguins):
    rows, dirty = [5, 60, 170, 200, 300], without_odd_bills(penguins)
    dirty.loc[rows, "body_mass_g"] /= 1000
    top = fit(dirty).suspects(dirty).head(6)
    assert sorted(top["row"][:5]) == rows
    assert top["expected"][:5].tolist() == penguins["body_mass_g"][top["row"][:5]].tolist()
    assert set(top["slip"][:5]) == {"another unit: 1,000 times too small"}
    assert top["probability"][4] > 0.99 > 0.5 > top["probability"][5]


def test_each_kind_of_slip_is_named(fit, orders):
    dirty, truth = orders.copy(), orders.loc
    planted = {
        (10, "town"): (truth[10, "town"][:-1], "near spelling"),
        (20, "town"): (truth[20, "town"].upper() + " ", "near spelling"),
        (30, "height"): (truth[30, "height"] * 10, "decimal point"),
        (40, "span"): (round(truth[40, "span"] / 2.54, 2), "inches for centimetres"),
        (50, "total"): (truth[50, "total"] + 300, "breaks a rule: total = net + tip"),
        (60, "span"): (-999, "a code for a blank"),
        (70, "height"): (-truth[70, "height"], "wrong sign"),
    }
    for cell, (value, _) in planted.items():
        dirty.loc[cell] = value
    found = fit(dirty).suspects().set_index(["row", "column"])
    assert set(found.index[found["probability"] > 0.5]) == set(planted)
    for cell, (value, slip) in planted.items():
        assert found.loc[cell, "value"] == value
        assert slip in found.loc[cell, "slip"]
        assert pd.isna(found.loc[cell, "expected"]) if value == -999 else found.loc[cell, "expected"] == truth[cell]


def test_a_value_that_is_wrong_only_for_its_row_is_found(fit, orders):
    dirty, row = orders.copy(), orders["height"].idxmax()
    dirty.loc[row, "span"] = 160
    model = fit(dirty)
    top = model.suspects().head(2)
    # Nothing says which of the two is wrong.
    assert set(top["row"]) == {row}
    assert 0.5 < top["probability"].sum() <= 1.05
    assert model.oddness().sum(axis=1).idxmax() == row


def test_a_dirty_column_gets_its_own_rate_of_mistakes(fit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 1)) + 0.15 * rng.normal(size=(1500, 4)), columns=[*"abcd"])
    assert fit(frame).suspects()["probability"].max() < 0.5
    frame.loc[:149, "a"] = frame["a"].to_numpy()[-150:]
    found = fit(frame).suspects().set_index(["column", "row"])["probability"]
    # Bayes' rule, with the distributions that the cells were drawn from.
    precision = 1 + 3 / 0.15**2
    centres, spread = frame[[*"bcd"]].sum(axis=1) / 0.15**2 / precision, np.hypot(0.15, precision**-0.5)
    swapped, true = 0.1 * stats.norm.pdf(frame["a"], 0, 1.01), 0.9 * stats.norm.pdf(frame["a"], centres, spread)
    is_clear = swapped / (swapped + true) > 0.95
    given = found["a"].reindex(frame.index, fill_value=0)
    # The estimate is cautious, and the other cells of a row take some of the blame.
    assert given[is_clear].mean() > 0.55
    assert given[150:].mean() < 0.03


def test_the_ranking_is_free_of_units(fit, orders):
    dirty = orders[["height", "span", "net"]].copy()
    dirty.loc[3, "span"] += 25
    in_other_units = dirty.assign(net=dirty["net"] * 1e6, span=dirty["span"] * 1000)
    first, second = (fit(frame).oddness() for frame in (dirty, in_other_units))
    assert first.sum(axis=1).idxmax() == second.sum(axis=1).idxmax() == 3
    np.testing.assert_allclose(first.mean(), second.mean(), atol=0.03)


def test_a_far_group_that_no_slip_explains_is_left_alone(fit, orders):
    frame = orders.assign(months=np.where(orders.index % 40 == 0, 6, np.random.default_rng(1).integers(45, 75, 1200)))
    model = fit(frame)
    assert model.suspects()["probability"].max() < 0.5
    assert model.suspects(frame[:1]).query("probability > 0.5").empty


def test_rare_codes_and_natural_zeros_are_left_alone(fit):
    rng = np.random.default_rng(0)
    shares = 0.55 ** np.arange(14)
    codes = rng.choice([str(code) for code in range(1, 15)], 6000, p=shares / shares.sum())
    growth = np.append(rng.lognormal(1, 0.8, 5990), [0, 0, *-rng.random(8)])
    frame = pd.DataFrame({"code": codes, "growth": growth, "other": rng.normal(size=6000)})
    assert fit(frame).suspects()["probability"].max() < 0.5


def test_a_short_code_that_recurs_is_no_misspelling(fit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"asked": rng.choice(["lv", "all", "v"], 2000, p=[0.85, 0.14, 0.01]), "x": rng.random(2000)})
    assert not (fit(frame).suspects(frame)["probability"] > 0.5).any()


def test_new_rows_are_judged_with_their_own_spellings(fit, connect, orders):
    new = orders[:3].set_axis([*"abc"]).drop(columns="tip")
    new.loc["b", "town"] += "e"
    found = fit(orders).suspects(new)
    assert found.iloc[0][["row", "value", "expected"]].tolist() == ["b", new.loc["b", "town"], orders.loc[1, "town"]]
    assert fit(orders).suspects(new.assign(town="???")).query("probability > 0.3")["row"].nunique() == 3
    db = connect(orders)
    db.import_frame("new", new.reset_index(drop=True))
    listed = db.execute("LIST SUSPECTS OF p ON new WHERE probability > 0.5")
    assert listed[["row", "column", "expected"]].to_numpy().tolist() == [[2, "town", orders.loc[1, "town"]]]


def test_bql_follows_a_correction(connect, orders):
    dirty = orders.copy()
    dirty.loc[7, "height"] /= 100
    db = connect(dirty)
    [(row, column, expected)] = db.execute("LIST SUSPECTS OF p LIMIT 1")[["row", "column", "expected"]].to_numpy()
    assert (row, column, float(expected)) == (8, "height", orders.loc[7, "height"])
    assert db.execute("ESTIMATE rowid FROM p ORDER BY ODDNESS DESC LIMIT 1").iloc[0, 0] == 8
    db.execute(f"UPDATE t SET height = '{expected}' WHERE rowid = 8")
    assert db.execute("LIST SUSPECTS OF p WHERE probability > 0.5").empty
