"""Strength, drivers and effects, against closed forms, planted graphs and pandas."""

import itertools

import numpy as np
import pandas as pd
import pytest

import bayesloom


def chain_and_fork(n, seed=0):
    """x -> y -> z, and x -> size, x -> side; none of the links is a line."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    y = np.sin(2 * x) + 0.3 * rng.normal(size=n)
    others = {"z": y**2 + 0.2 * rng.normal(size=n), "size": np.abs(x) + 0.3 * rng.normal(size=n)}
    side = np.where(np.tanh(2 * x) + 0.5 * rng.normal(size=n) > 0, "left", "right")
    return pd.DataFrame({"x": x, "y": y, **others, "side": side, "noise": rng.normal(size=n)})


@pytest.mark.parametrize("r", [0.3, 0.6, -0.9])
def test_strength_is_the_size_of_a_normal_correlation(fit, r):
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    y = r * x + np.sqrt(1 - r**2) * noise
    # It is taken on ranks, and pays a little for its few rows.
    assert fit(pd.DataFrame({"x": x, "y": np.exp(y)})).strength().loc["x", "y"] == pytest.approx(abs(r), abs=0.035)


def test_strength_sees_any_shape_and_type(fit):
    rng = np.random.default_rng(1)
    x, noise = rng.uniform(-2, 2, (2, 2000))
    columns = {"x": x, "bowl": x**2, "wave": np.sin(5 * x), "half": np.where(x > 0, "a", "b"), "noise": noise}
    frame = pd.DataFrame(columns).assign(twin=lambda rows: rows["half"].str.upper(), die=rng.choice([*"abcdef"], 2000))
    strength = fit(frame).strength()
    assert (strength.loc["x", ["bowl", "wave", "half"]] > 0.9).all()
    assert strength.loc["half", "twin"] > 0.99
    assert (strength.loc[["noise", "die"], ["x", "bowl", "wave", "half"]] < 0.05).all(axis=None)
    assert strength.equals(strength.T)
    assert (np.diag(strength) == 1).all()


def test_strength_is_discounted_where_few_rows_have_both(connect):
    x = np.random.default_rng(0).normal(size=300)
    frame = pd.DataFrame({"x": x, "other": np.roll(x, 1)})
    for n_rows in (3, 12, 100):
        frame[f"has_{n_rows}"] = np.where(np.arange(300) < n_rows, 3 * x, np.nan)
    db = connect(frame)
    db.execute("ALTER POPULATION p SET STATTYPES OF has_12, has_100 TO NUMERICAL")
    if "has_3" not in db.execute("ESTIMATE name FROM VARIABLES OF p")["name"].tolist():
        db.execute("ALTER POPULATION p ADD VARIABLE has_3 NUMERICAL")
    found = db.execute("ESTIMATE name, STRENGTH WITH x AS s, SHARED ROWS WITH x AS n FROM VARIABLES OF p")
    found = found.set_index("name").loc[["has_3", "has_12", "has_100"]]
    assert found["n"].tolist() == [3, 12, 100]
    assert 0 == found["s"].iloc[0] < found["s"].iloc[1] < 0.95 < found["s"].iloc[2]


def test_many_short_columns_of_noise_show_almost_no_strength(fit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 60))).mask(rng.random((120, 60)) < 0.6)
    strength = fit(frame).strength().to_numpy()[np.triu_indices(60, 1)]
    assert np.mean(strength > 0) < 0.01


def test_weights_give_the_strength_of_the_weighted_population():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 4000))
    is_tied = np.arange(4000) < 2000
    frame = pd.DataFrame({"x": x, "y": np.where(is_tied, 0.8 * x + 0.6 * noise, noise)})
    model = bayesloom.CrossCat(1, random_state=0).fit(frame, sample_weight=np.where(is_tied, 1, 1e-3))
    assert model.strength().loc["x", "y"] == pytest.approx(0.8, abs=0.03)


def test_direct_relations_are_told_from_indirect_ones(fit):
    model = fit(chain_and_fork(1500))
    direct, plain = model.strength(direct=True), model.strength()
    edges = [{"x", "y"}, {"y", "z"}, {"x", "size"}, {"x", "side"}]
    for pair in itertools.combinations(direct, 2):
        assert direct.loc[pair] > 0.5 if set(pair) in edges else direct.loc[pair] < 0.2
    assert min(plain.loc["x", "z"], plain.loc["y", "side"]) > 0.4

    drivers = model.drivers("z")
    assert drivers.index[:2].tolist() == ["y", "x"]
    assert drivers.loc["x", "alone"] > 0.1
    assert drivers["beyond"].drop("y").max() < 0.04 < 0.6 < drivers.loc["y", "beyond"]


def test_drivers_match_the_information_of_a_linear_model(fit):
    a, b, noise, other = np.random.default_rng(0).normal(size=(4, 4000))
    drivers = fit(pd.DataFrame({"y": 2 * a + b + noise, "a": a, "b": b, "other": other})).drivers("y")
    # y has variance 6, of which a explains 4 and b explains 1. A mean over 4,000 rows is off by about 0.015.
    exact = pd.DataFrame({"alone": np.log([6 / 2, 6 / 5, 1]), "beyond": np.log([5, 2, 1])}, ["a", "b", "other"]) / 2
    np.testing.assert_allclose(drivers.loc[exact.index, exact.columns], exact, atol=0.05)


def test_a_column_that_matters_only_with_another_is_found(fit):
    a, b, flips = np.random.default_rng(0).random((3, 2000)) < [[0.5], [0.5], [0.1]]
    drivers = fit(pd.DataFrame({"y": a ^ b ^ flips, "a": a, "b": b})).drivers("y")
    assert drivers["alone"].max() < 0.01
    # The entropy of a coin, less that of the flips.
    np.testing.assert_allclose(drivers["beyond"], np.log(2) + 0.1 * np.log(0.1) + 0.9 * np.log(0.9), atol=0.05)


def test_effects_set_a_group_by_beside_the_model(penguins):
    model = bayesloom.CrossCat(4, random_state=0).fit(penguins)
    means = model.effects("body_mass_g", "species").set_index("group")
    grouped = penguins.groupby("species")["body_mass_g"].agg(["mean", "count", "sem"]).loc[means.index]
    np.testing.assert_allclose(means[["data", "rows"]], grouped[["mean", "count"]])
    np.testing.assert_allclose(means["high"] - means["data"], 1.96 * grouped["sem"])
    # Four standard errors.
    np.testing.assert_allclose(means["model"], means["data"], atol=180)

    rates = model.effects("sex", "body_mass_g")
    known = penguins.dropna(subset=["sex", "body_mass_g"])
    assert rates["rows"].sum() == len(known)
    for outcome, group, data in rates[["outcome", "group", "data"]].itertuples(index=False):
        ends = [float(end) for end in group.split(" to ")]
        assert data == pytest.approx((known["sex"][known["body_mass_g"].between(ends[0], ends[-1])] == outcome).mean())
    assert np.corrcoef(rates["data"], rates["model"])[0, 1] > 0.7


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_the_effect_on_a_date_is_in_dates(zone, connect):
    rng = np.random.default_rng(0)
    is_late = rng.random(400) < 0.5
    days = pd.to_timedelta(rng.integers(0, 100, 400) + 300 * is_late, "D")
    frame = pd.DataFrame({"wave": np.where(is_late, "b", "a"), "seen": pd.Timestamp("2021-01-01", tz=zone) + days})
    by_python = bayesloom.CrossCat(2, random_state=0).fit(frame).effects("seen")
    by_bql = connect(frame, n_models=2).execute("LIST EFFECTS OF wave ON seen BY p")
    for effects in (by_python.set_index("group"), by_bql.set_index("group")):
        means = frame.groupby("wave")["seen"].mean().reindex(effects.index)
        assert (effects["data"] - means).abs().max() < pd.Timedelta(seconds=1)
        assert (effects["model"] - means).abs().max() < pd.Timedelta(days=15)
        assert ((effects["low"] < means) & (means < effects["high"])).all()


def test_bql_gives_what_python_does(fit, connect):
    frame = chain_and_fork(400)
    db, model = connect(frame, n_models=1), fit(frame)
    pairs = db.execute("ESTIMATE STRENGTH AS s, DIRECT STRENGTH AS d FROM PAIRWISE VARIABLES OF p")
    np.testing.assert_allclose(pairs["s"], model.strength().to_numpy().ravel())
    assert pairs.query("name0 == 'x' and name1 == 'z'")["d"].item() < 0.3
    assert db.execute("ESTIMATE STRENGTH OF x WITH y BY p").iloc[0, 0] == model.strength().loc["x", "y"]
    assert db.execute("LIST DRIVERS OF z BY p LIMIT 1")["name"].tolist() == ["y"]
    listed = db.execute("LIST EFFECTS OF (x, side) ON y BY p")
    np.testing.assert_allclose(listed["data"], model.effects("y", ["x", "side"])["data"])


def test_a_column_may_be_named_like_a_finding(connect):
    db = connect(pd.DataFrame({"strength": np.arange(30) / 7, "oddness": np.arange(30) % 4 / 3}))
    assert db.execute("ESTIMATE strength, oddness FROM p WHERE strength > 4").shape == (1, 2)


def test_too_few_rows_are_refused(fit):
    with pytest.raises(bayesloom.Error, match="at least 20 rows"):
        fit(chain_and_fork(12)).drivers("y")
