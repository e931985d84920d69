"""A synthetic table is shaped like the real one, and gives none of its people away."""

import io
import pickle
import uuid

import numpy as np
import pandas as pd
import pytest
from shells import notebook

import bayesloom
from bayesloom.widgets.workbench import explore

N = 600
SECRETS = ["Rarely", "ann", "allergic", "Secret", "Elite"]


@pytest.fixture(scope="module")
def real():
    rng = np.random.default_rng(0)
    is_married, age = rng.random(N) < 0.6, rng.integers(20, 80, N)
    town = rng.choice(["Leeds", "York", "Hull"], N).astype(object)
    town[:12] = [f"Rarely {number // 2}" for number in range(12)]
    ward = rng.choice([101, 205, 340], N)
    ward[20] = 777
    grade = rng.choice(["low", "high"], N).astype(object)
    grade[30] = "Elite"
    admitted = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 365, N), "D")
    return pd.DataFrame(
        {
            "record_id": rng.permutation(N) + 5000,
            "token": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(N)],
            "email": pd.Series([f"ann{number}@example.org" for number in range(N)]).mask(age > 65),
            "patient_name": [f"ann {number}" for number in rng.integers(0, 40, N)],
            "notes": [f"The patient in bed {number} is allergic to most of what we have" for number in range(N)],
            "faith": rng.choice(["Secret a", "Secret b"], N),
            "salary": rng.normal(3e4, 5e3, N),
            "town": pd.Categorical(town),
            "ward": ward,
            "grade": pd.Categorical(grade, ["low", "high", "Elite"], ordered=True),
            "is_married": is_married,
            "age": age.astype("int16"),
            "spouse_age": pd.Series(age + rng.integers(-4, 5, N), dtype="Int64").where(is_married),
            "admitted": admitted,
            "left": admitted + pd.to_timedelta(rng.geometric(0.3, N) - 1, "D"),
            "empty": np.nan,
        }
    )


@pytest.fixture(scope="module")
def made(real):
    return bayesloom.synthesize(real, 2000, stattypes={"faith": "ignore", "salary": "ignore"}, random_state=0)


@pytest.fixture(scope="module")
def db(real):
    with bayesloom.connect(seed=0) as connection:
        connection.import_frame("t", real)
        connection.execute("CREATE POPULATION p FOR t (IGNORE faith, salary; GUESS (*))")
        yield connection


@pytest.fixture(scope="module", params=["python", "bql"])
def table(request, made, db):
    return made.table if request.param == "python" else db.execute("SYNTHESIZE FROM p LIMIT 2000")


def test_it_has_the_same_columns_and_dtypes(real, table):
    assert len(table) == 2000
    assert table.dtypes.map(str).to_dict() == real.dtypes.map(str).to_dict()
    assert list(table) == list(real)
    assert table["admitted"].between(real["admitted"].min(), real["admitted"].max()).all()


def test_blanks_fall_where_and_as_often_as_they_really_do(real, table):
    # Two thousand draws, and the fifth that is held out, each err by 0.01.
    rates = [rows.drop(columns="salary").isna().mean().to_dict() for rows in (table, real)]
    assert rates[0] == pytest.approx(rates[1], abs=0.04)
    assert (table["spouse_age"].isna() != table["is_married"]).all()
    assert np.mean(table["email"].isna() == (table["age"] > 65)) > 0.9


def test_nothing_that_could_identify_anyone_is_copied(real, table):
    # Pickled, so that the dtypes' categories are searched too.
    assert [
        secret for secret in SECRETS if secret.encode() in pickle.dumps(table.select_dtypes(exclude="number"))
    ] == []
    assert table["salary"].isna().all()
    assert set(table["ward"]) == {101, 205, 340}
    assert set(table["town"]) == {"Leeds", "York", "Hull", "(other)"}
    for key in ("record_id", "token", "email"):
        assert table[key].dropna().is_unique
        assert not table[key].dropna().isin(real[key]).any()
    assert table["token"].map(uuid.UUID).is_unique
    assert 35 <= table["patient_name"].nunique() <= 40


def test_the_tables_rules_hold(table, made):
    assert (table["left"] >= table["admitted"]).all()
    assert table["spouse_age"][~table["is_married"]].isna().all()
    assert made.report.set_index("measure")["value"]["rules kept"] == 1


def test_a_common_label_keeps_its_partner_though_rare_ones_are_pooled():
    rng = np.random.default_rng(0)
    city = np.where(rng.random(N) < 0.8, rng.integers(0, 12, N), rng.integers(12, 200, N))
    frame = pd.DataFrame({"city": [f"city {code}" for code in city], "land": [f"land {code % 4}" for code in city]})
    table = bayesloom.synthesize(frame, 5000, report=False, random_state=0).table
    assert (table[table["city"] != "(other)"].groupby("city")["land"].nunique() == 1).all()
    assert table[table["city"] == "(other)"]["land"].nunique() == 4


def test_what_only_looks_harmless_is_withheld_too():
    rng = np.random.default_rng(0)
    remarks = [f"We wrote to them again about the late payment {number}" for number in rng.geometric(0.05, 200)]
    frame = pd.DataFrame(
        {"x": rng.normal(size=200), "remark": remarks, "phone": rng.integers(10**9, size=20).repeat(10)}
    )
    frame["prize"] = [250_000.0, 1_000_000.0] + [np.nan] * 198
    table = bayesloom.synthesize(frame, 1000, report=False, random_state=0).table
    assert set(table["remark"]) == {"(withheld)"}
    assert not table["phone"].isin(frame["phone"]).any()
    assert table["phone"].nunique() == 20
    assert not table["prize"].between(2e5, 2e6).any()


def test_blanks_beside_a_rule_keep_their_own_rate():
    rng = np.random.default_rng(0)
    is_married = rng.random(1000) < 0.5
    spouse_age = pd.Series(rng.normal(50, 9, 1000)).where(is_married & (rng.random(1000) > 0.1))
    frame = pd.DataFrame({"is_married": is_married, "spouse_age": spouse_age})
    table = bayesloom.synthesize(frame, 5000, report=False, random_state=0).table
    rates = [rows["spouse_age"].isna().groupby(rows["is_married"]).mean() for rows in (table, frame)]
    # Holding out a fifth moves the rate by 0.007, as do the draws.
    assert rates[0].tolist() == [1, pytest.approx(rates[1][True], abs=0.03)]


@pytest.mark.parametrize("door", ["python", "bql"])
def test_a_weighted_table_describes_its_population_and_keeps_its_total(door):
    is_a = np.arange(2000) < 1000
    x = np.random.default_rng(0).normal(3.0 * is_a)
    frame = pd.DataFrame({"g": np.where(is_a, "a", "b"), "x": x, "w": np.where(is_a, 9.0, 1.0)})
    if door == "python":
        shared = bayesloom.synthesize(frame, 4000, sample_weight="w", random_state=0)
        table, report = shared.table, shared.report
    else:
        with bayesloom.connect(seed=0) as db:
            db.import_frame("t", frame)
            table = db.execute("CREATE POPULATION p FOR t WEIGHTED BY w; SYNTHESIZE FROM p LIMIT 4000")
            report = db.execute("SYNTHESIZE REPORT FROM p")
    # Four standard errors of the draws. Unweighted, these would be 0.5 and 1.5.
    assert (table["g"] == "a").mean() == pytest.approx(0.9, abs=0.02)
    assert table["x"].mean() == pytest.approx(np.average(x, weights=frame["w"]), abs=0.1)
    assert set(table["w"]) == {frame["w"].sum() / 4000}
    # Beside unweighted held-out rows it would be 0.7.
    assert report.set_index("measure")["value"]["detection"] < 0.58


def test_bql_keeps_a_constant_column_unless_it_was_ignored_by_name(real, tmp_path):
    frame = real[["age"]][:60].assign(study="PAL", wave=3, clinic="Secret", doctor="Secret")
    with bayesloom.connect(tmp_path / "t.bdb") as db:
        db.import_frame("t", frame)
        db.execute("CREATE POPULATION p FOR t (IGNORE clinic; GUESS (*))")
        db.execute("ALTER POPULATION p SET STATTYPE OF doctor TO IGNORE; ALTER TABLE t RENAME COLUMN wave TO round")
    with bayesloom.connect(tmp_path / "t.bdb") as db:
        table = db.execute("SYNTHESIZE FROM p").drop(columns="age").drop_duplicates()
    assert table.to_dict("records") == [{"study": "PAL", "round": 3, "clinic": "(withheld)", "doctor": "(withheld)"}]


def test_a_rule_that_is_given_is_kept():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.sort(rng.normal(size=(40, 2))), columns=["low", "high"])
    table = bayesloom.synthesize(frame, 2000, rules=["low <= high"], find_rules=False, random_state=0).table
    assert (table["low"] <= table["high"]).all()


def test_the_result_says_what_it_changed_and_promises_nothing(made):
    assert made.changes["town"] == "6 rare labels shown as (other)"
    assert "age" not in made.changes
    assert "no formal guarantee of privacy" in repr(made)
    assert not any(secret in repr(made) for secret in SECRETS[:1] + SECRETS[2:])


def test_bql_stores_a_table_and_reports_on_it(db):
    db.execute("CREATE OR REPLACE TABLE shared AS SYNTHESIZE FROM p")
    assert db.execute("SELECT count(*) AS n FROM shared")["n"][0] == N
    assert "Elite" not in db.execute("SELECT typeof(grade) AS kind FROM shared")["kind"][0]
    report = db.execute("SYNTHESIZE REPORT FROM p WHERE measure = 'nearness'")
    assert report["value"][0] == pytest.approx(0.5, abs=1.5 * report["margin"][0])
    assert db.execute("SYNTHESIZE FROM p LIMIT 0").shape == (0, 16)


def test_the_threshold_can_be_lowered_and_a_seed_repeats_the_table(real):
    frame = real[["town", "age"]].assign(year=2021)
    first, second = (bayesloom.synthesize(frame, 3000, rare_below=2, report=False, random_state=1) for _ in range(2))
    pd.testing.assert_frame_equal(first.table, second.table)
    assert first.table["town"].str.startswith("Rarely").any()
    assert set(first.table["year"]) == {2021}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": -1}, "n must be a whole number"),
        ({"n": 10**15}, "Ask for fewer"),
        ({"rare_below": 0}, "rare_below must be"),
        ({"stattypes": {"nope": "ignore"}}, "nope"),
        ({"frame": pd.DataFrame({"x": np.arange(10) / 3})}, "at least 20"),
        ({"frame": pd.DataFrame({"who": [f"p{number}" for number in range(50)]})}, "nothing to synthesize"),
    ],
)
def test_mistakes_are_explained(real, arguments, message):
    with pytest.raises(bayesloom.Error, match=message):
        bayesloom.synthesize(**{"frame": real[["age"]][:40]} | arguments)


def test_the_panel_makes_a_table_to_save(real):
    with notebook() as nb:
        nb.variables.update(people=real[["email", "town", "age"]], explore=explore)
        panel = (bench := nb.run("explore(people)"))["Share"]
        panel.n_rows.value = 50
        panel.synthesize()
        panel.wait()
        assert not panel.error
        assert "detection" in set(panel.frame["measure"])
        saved = pd.read_csv(io.BytesIO(panel.views[1].file("csv").content))
        assert saved.shape == (50, 3)
        assert len(nb.run(f"%%bql\n{panel.bql}")) == len(panel.frame)
        nb.run("%bql ALTER POPULATION people DROP VARIABLE town")
        assert bench["Share"].synthetic is None
        bench.close()
