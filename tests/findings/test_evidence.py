"""The evidence beside an answer, and the overview."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesloom
from bayesloom.engine.inference.comparison import rank


def test_matching_rows_are_those_that_pandas_finds(fit, connect, penguins):
    model, bills = fit(penguins), penguins["bill_length_mm"]
    reach = (bills.quantile(0.75) - bills.quantile(0.25)) / 1.349 / 4
    expected = ((bills - 40).abs() <= reach) & (penguins["sex"] == "male") & (penguins["body_mass_g"] >= 4000)
    assert 0 < expected.sum() < 60
    assert model.matches({"bill_length_mm": 40, "sex": "male", "body_mass_g": slice(4000, None)}).tolist() == [
        *expected
    ]
    assert not model.matches({"bill_length_mm": 500}).any()
    query = "ESTIMATE rowid FROM p WHERE ROW MATCHES (bill_length_mm = 40, sex = 'male', body_mass_g >= 4000)"
    assert connect(penguins).execute(query)["rowid"].tolist() == (np.flatnonzero(expected) + 1).tolist()


def test_distance_is_zero_for_a_twin_and_about_one_at_random(fit, connect):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)) * [1, 100, 1e4], columns=[*"abc"])
    frame.iloc[1] = frame.iloc[0]
    distances, standard = fit(frame).distance(0), ((frame - frame.mean()) / frame.std()).clip(-3, 3)
    assert distances[1] == 0
    # The two standard deviations differ by their degrees of freedom.
    np.testing.assert_allclose(distances, np.sqrt(((standard - standard.iloc[0]) ** 2).mean(axis=1) / 2), atol=0.02)
    np.testing.assert_allclose(
        connect(frame).execute("ESTIMATE ROW DISTANCE TO (rowid = 1) FROM p").iloc[:, 0], distances
    )


def test_a_winner_is_named_from_paired_differences():
    shared, noise, other = np.random.default_rng(0).normal(size=(3, 400)) * [[10], [0.2], [0.2]]
    scores = [shared + noise - 0.06, shared, np.empty(0)]
    table = rank(scores)
    assert table["verdict"].tolist() == ["behind", "best", pd.NA]
    assert table["behind"][0] / table["behind_error"][0] == pytest.approx(stats.ttest_rel(shared, scores[0]).statistic)
    assert table["behind"][0] < table["standard_error"][0] / 4
    assert rank([shared, shared + other - other.mean() - 0.005])["verdict"].tolist() == ["tied", "tied"]


def test_the_overview_of_penguins_is_true(connect, penguins):
    db = connect(penguins, n_models=2)
    found = db.execute("LIST FINDINGS OF p").groupby("topic", sort=False)["sentence"].agg(list)
    assert found.index.tolist() == ["relations", "rules", "segments", "suspects", "blanks", "trust"]
    pattern = r"(\w+) averages (\S+) where (\w+) is (\w+), and (\S+) where it is (\w+) "
    name, high, driver, top, low, bottom = re.match(pattern, found["relations"][0]).groups()
    means = penguins.groupby(driver)[name].mean()
    assert [float(high), float(low)] == pytest.approx([means[top], means[bottom]], rel=0.005)
    assert found["segments"][1].startswith(f"{(penguins['species'] == 'Adelie').mean():.0%} of rows: species is Adelie")
    assert found["blanks"][0].startswith(f"{penguins.isna().sum().sum()} cells are blank")
    assert set(db.execute("LIST FINDINGS OF p ABOUT rules, blanks")["topic"]) == {"rules", "blanks"}
    with pytest.raises(bayesloom.Error, match="blanks"):
        db.execute("LIST FINDINGS OF p ABOUT blank")


def test_the_overview_names_the_order_that_ties_at_many_values(fit):
    rng = np.random.default_rng(0)
    rich, invited = rng.integers(1, 40, 400) * (rng.random(400) < 0.2), rng.integers(5, 60, 400)
    frame = pd.DataFrame({"rich": rich, "per_million": (rich * rng.uniform(0.1, 0.9, 400)).round(2)})
    frame = frame.assign(invited=1000 + invited, came=1000 + invited - rng.poisson(2, 400))
    # The first order ties in more rows, but only at zero.
    sentences = fit(frame).overview("rules")["sentence"]
    assert [sentence.partition(",")[0] for sentence in sentences] == ["invited >= came", "rich >= per_million"]


def test_the_overview_calls_a_row_by_its_label(fit, penguins):
    dirty = penguins.rename(index="bird {}".format)
    dirty.loc["bird 60", "body_mass_g"] /= 1000
    assert "In row bird 60, body_mass_g" in " ".join(fit(dirty[::-1]).overview("suspects")["sentence"])


def test_effects_allow_for_groups_and_weights():
    rng = np.random.default_rng(0)
    means, unit = rng.normal(size=40), np.arange(800) // 20
    frame = pd.DataFrame(
        {"unit": unit, "y": means[unit] + rng.normal(0, 0.05, 800), "arm": np.array([*"abc"])[unit % 3]}
    )
    model = bayesloom.CrossCat(1, random_state=0).fit(frame, groups="unit", sample_weight=1.0 * (unit % 3 < 2))
    found = model.effects("y", "arm").set_index("group").sort_index()
    errors = frame.groupby(["arm", "unit"])["y"].mean().groupby("arm").sem()
    np.testing.assert_allclose(found["high"] - found["data"], 1.96 * errors[["a", "b"]], rtol=0.02)


def test_noise_has_no_findings(fit):
    sentences = fit(pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)))).overview(["relations", "suspects"])
    assert [sentence.split()[0] for sentence in sentences["sentence"]] == ["No", "No"]


def test_every_kind_of_column_has_findings(fit):
    rng, n = np.random.default_rng(0), 200
    x = rng.normal(size=n)
    columns = {
        ("a", 1): x,
        "when": pd.Timestamp("2021-01-01", tz="Europe/Paris") + pd.to_timedelta((30 * x).round(), "D"),
        "wait": pd.to_timedelta(np.exp(x).round(2), "h"),
        "hour": (3 * x).round() % 24,
        "grade": pd.Categorical.from_codes(np.digitize(x, [-1, 0, 1]), [*"DCBA"], ordered=True),
        "flag": x > 1,
        "told": np.where(x > 0.5, np.nan, x.round(1)),
        "huge": x * 1e200,
        "empty": np.full(n, np.nan),
    }
    frame = pd.DataFrame(columns, index=[f"r{row}" for row in range(n)])
    model = fit(frame, stattypes={"hour": "cyclic(24)", "empty": "numerical"}, informative_blanks=["told"])
    assert (model.strength().loc["when"].drop("empty") > 0.6).all()
    assert len(model.overview()) >= 8
    assert model.segments(4)["segment"].nunique() == 4
    assert model.oddness().notna().equals(frame.notna())
    for name in list(frame)[:-1]:
        assert model.drivers(name)["alone"].iloc[0] > 0.1
        assert model.effects(name)["model"].notna().all()
