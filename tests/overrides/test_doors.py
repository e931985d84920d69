"""Overrides through BQL and `CrossCat`, on real models."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import LinearSVC

import bayesloom

LAW = "OVERRIDE GENERATIVE MODEL FOR seconds GIVEN length, place USING pendulum"


def pendulum(length, place, earth=9.81):
    return 2 * np.pi * np.sqrt(length / np.where(place == "Moon", 1.62, earth))


@pytest.fixture(scope="module")
def swings():
    """The period is known to 0.2%, and that of row 7 is 5% too long."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"length": rng.uniform(0.2, 2, 400).round(3), "place": rng.choice(["Earth", "Moon"], 400)})
    frame["seconds"] = (pendulum(frame.length, frame.place) * rng.normal(1, 0.002, 400)).round(3)
    frame.loc[7, "seconds"] = round(frame.seconds[7] * 1.05, 3)
    frame["cost"] = 3 * frame.length + 2 * (frame.place == "Moon") + rng.normal(0, 0.3, 400)
    frame["size"] = np.where(frame.length + rng.logistic(0, 0.1, 400) > 1, "long", "short")
    return frame


@pytest.fixture(scope="module")
def saved(swings, tmp_path_factory):
    with bayesloom.connect(path := tmp_path_factory.mktemp("overrides") / "swings.bdb") as db:
        db.import_frame("t", swings)
        db.execute(
            f"""CREATE POPULATION p FOR t; ALTER POPULATION p DROP RULES;
            CREATE GENERATOR g FOR p ({LAW}); INITIALIZE 2 MODELS FOR g; ANALYZE g""",
            {"pendulum": pendulum},
        )
    return path.read_bytes()


@pytest.fixture
def reopened(saved, tmp_path):
    (tmp_path / "copy.bdb").write_bytes(saved)
    with bayesloom.connect(tmp_path / "copy.bdb") as db:
        yield db


@pytest.fixture
def db(reopened):
    reopened.register("Pendulum", pendulum)
    return reopened


@pytest.fixture(scope="module")
def pickled(swings):
    return pickle.dumps(bayesloom.CrossCat(2, random_state=0, find_rules=False).fit(swings))


@pytest.fixture
def model(pickled):
    return pickle.loads(pickled)


def test_a_law_is_followed_forwards_and_backwards(db):
    drawn = db.execute("SIMULATE length, place, seconds FROM p LIMIT 2000")
    errors = drawn.seconds / pendulum(drawn.length, drawn.place) - 1
    # The standard error of the learnt spread is 6%.
    assert stats.iqr(errors, scale="normal") == pytest.approx(0.002, rel=0.2)
    assert (drawn.seconds == drawn.seconds.round(3)).all()
    lengths = db.execute("SIMULATE length, place FROM p GIVEN seconds = 2.5 LIMIT 2000").groupby("place").length
    exact = np.array([9.81, 1.62]) * (2.5 / 2 / np.pi) ** 2
    # A median would lie on the grid of millimetres, half a step of which is all of this tolerance on the Moon.
    np.testing.assert_allclose(lengths.mean(), exact, rtol=0.002)
    # Lengths are uniform, so each place is as likely as the stretch of lengths that fits it: 9.81 to 1.62. The models
    # know the density of lengths at one point only roughly.
    chance = db.execute("ESTIMATE PROBABILITY OF (place = 'Earth') GIVEN (seconds = 2.5) BY p").iloc[0, 0]
    assert chance == pytest.approx(9.81 / 11.43, abs=0.08)
    assert lengths.size()["Earth"] / 2000 == pytest.approx(chance, abs=0.04)


def test_blanks_are_filled_and_a_slip_is_found(db, swings):
    holes = swings.drop(index=7).assign(length=np.nan)
    filled = db.execute("INFER length FROM holes BY p", {"holes": holes}).length.to_numpy()
    # A period known to 0.2% gives the length to 0.4%.
    assert np.abs(filled / swings.length.drop(index=7) - 1).max() < 4 * 0.004
    worst = db.execute("ESTIMATE rowid, SURPRISAL OF seconds AS s FROM p ORDER BY s DESC LIMIT 1")
    assert worst.rowid[0] == 8


def test_a_law_reaches_beyond_the_data(model):
    model.override("seconds", ["length", "place"], pendulum)
    found = model.predict(pd.DataFrame({"length": [10.0], "place": ["Moon"]}), "seconds")
    assert found.value[0] == pytest.approx(2 * np.pi * np.sqrt(10 / 1.62), rel=0.001)


def test_linear_regression_is_least_squares(db, swings):
    db.execute("ALTER GENERATOR g OVERRIDE MODEL FOR cost GIVEN (length, place) USING linear_regression")
    design = np.column_stack([np.ones(400), swings.length, swings.place == "Moon"])
    coefficients, [squares], *_ = np.linalg.lstsq(design, swings.cost, rcond=None)
    exact = stats.norm(coefficients @ [1, 1.5, 1], np.sqrt(squares / 397))
    query = "ESTIMATE PROBABILITY DENSITY OF cost = 6.7 GIVEN (length = 1.5, place = 'Moon', size = 'short') BY p"
    # The noise is that of five folds, which is about 1% wider.
    assert db.execute(query).iloc[0, 0] == pytest.approx(exact.pdf(6.7), rel=0.02)
    assert db.execute("LIST OVERRIDES OF g WHERE name = 'cost'").iloc[0].tolist() == [
        "cost",
        "length, place",
        "linear_regression",
        400,
        pytest.approx(stats.norm.ppf(0.75) * 0.3, rel=0.15),
    ]


def test_an_override_follows_the_rows_weights():
    rng = np.random.default_rng(0)
    frame, weights = pd.DataFrame({"x": rng.uniform(0, 1, 300)}), np.tile([9.0, 1.0], 150)
    frame["y"] = frame.x * np.tile([1, -1], 150) + rng.normal(0, 0.3, 300)
    model = bayesloom.CrossCat(1, random_state=0).fit(frame, sample_weight=weights)
    found = model.override("y", "x", "linear_regression").predict(pd.DataFrame({"x": [0.1, 0.9]}), "y").value
    slope = np.polyfit(frame.x, frame.y, 1, w=np.sqrt(weights))[0]
    assert found.diff()[1] / 0.8 == pytest.approx(slope, abs=1e-6)


@pytest.mark.parametrize("using", ["random_forest", LogisticRegression(C=100), LinearSVC])
def test_a_classifier_gives_labels(model, using):
    model.override("size", "length", using)
    # The true chances are 0.98 and 0.02. One with no chances of its own is right in about 92% of rows.
    assert model.probability({"size": "long"}, {"length": 1.6}) > 0.88
    assert model.probability({"size": "long"}, {"length": 0.4}) < 0.12
    assert model.sample(1000, {"size": "short"}, ["length"]).length.lt(1.2).mean() > 0.9


@pytest.mark.parametrize("using", ["random_forest", make_pipeline(PolynomialFeatures(4), Ridge(1e-6))])
def test_a_regressor_gives_intervals_that_cover_new_rows(model, using):
    rng = np.random.default_rng(1)
    new = pd.DataFrame({"length": rng.uniform(0.2, 2, 1000).round(3), "place": rng.choice(["Earth", "Moon"], 1000)})
    cost = 3 * new.length + 2 * (new.place == "Moon") + rng.normal(0, 0.3, 1000)
    found = model.override("cost", ["length", "place"], using).predict(new, "cost", interval=0.9)
    # The standard error is 0.018, from both tables.
    assert cost.between(found.low, found.high).mean() == pytest.approx(0.9, abs=0.05)
    assert (found.high - found.low).mean() < 1.25 * 2 * 1.645 * 0.3


def test_inputs_meet_both_the_law_and_the_rules():
    rng = np.random.default_rng(0)
    sides = pd.DataFrame(np.sort(rng.normal(10, 2, (400, 2)), axis=1), columns=["short", "long"])
    sides["span"] = np.hypot(sides.short, sides.long) + rng.normal(0, 0.01, 400)
    model = bayesloom.CrossCat(2, random_state=0, refine=False).fit(sides).override("span", ["short", "long"], np.hypot)
    drawn = model.sample(1000, {"span": 14})
    assert (drawn.short <= drawn.long).all()
    # That is five deviations of the noise.
    assert (np.hypot(drawn.short, drawn.long) - 14).abs().quantile(0.99) < 0.05


def test_a_function_may_take_and_give_dates():
    rng = np.random.default_rng(0)
    stays = pd.DataFrame({"start": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=100), "D")})
    stays["weeks"] = rng.integers(1, 30, 100)
    stays["end"] = stays.start + pd.to_timedelta(7 * stays.weeks, "D")
    model = bayesloom.CrossCat(1, random_state=0, refine=False, find_rules=False).fit(stays)
    model.override("end", ["start", "weeks"], lambda start, weeks: start + pd.to_timedelta(7 * weeks, "D"))
    for column in stays:
        assert model.predict(stays, column).value.tolist() == stays[column].tolist()


def test_a_file_keeps_a_name_and_says_what_to_register(saved, reopened):
    assert b"np.sqrt" not in saved
    assert b"test_doors" not in saved
    with pytest.raises(bayesloom.Error, match=r"register\('pendulum'"):
        reopened.execute("SIMULATE seconds FROM p LIMIT 1", {"pendulum": pendulum})
    assert len(reopened.execute("ESTIMATE DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF p")) == 25
    reopened.execute(f"CREATE GENERATOR IF NOT EXISTS g FOR p ({LAW})", {"pendulum": pendulum})
    assert len(reopened.execute("SIMULATE seconds FROM p LIMIT 1")) == 1


def test_a_forest_answers_the_same_when_its_file_is_reopened(db, tmp_path):
    db.execute(
        "ALTER GENERATOR g OVERRIDE MODEL FOR seconds GIVEN length, place USING random_forest(n_estimators = 30)"
    )
    query = "INFER EXPLICIT PREDICT seconds INTERVAL 0.5 FROM p LIMIT 20"
    db.save(tmp_path / "forest.bdb")
    with bayesloom.connect(tmp_path / "forest.bdb", seed=5) as other:
        pd.testing.assert_frame_equal(other.execute(query), db.execute(query))


def test_an_override_follows_edits_renamings_and_a_new_function(db):
    def centre():
        return db.execute("SIMULATE median(period) FROM p GIVEN length = 1, place = 'Earth' LIMIT 200").iloc[0, 0]

    db.execute("ALTER TABLE t RENAME seconds TO period")
    assert centre() == pytest.approx(2.006, abs=0.003)
    db.execute("UPDATE t SET period = period * 2")
    assert centre() == pytest.approx(4.012, abs=0.006)
    db.register("pendulum", lambda length, place: 0 * length)
    assert abs(centre() - 4.012) > 0.5
    db.execute("ALTER POPULATION p DROP VARIABLE place")
    with pytest.raises(bayesloom.Error, match="DROP OVERRIDE FOR"):
        db.execute("SIMULATE period FROM p LIMIT 1")
    assert db.execute("ALTER GENERATOR g DROP OVERRIDE FOR period; LIST OVERRIDES OF g").empty


def test_generators_of_any_family_are_compared_with_their_overrides(db):
    db.execute("CREATE GENERATOR plain FOR p USING mixture(2)")
    db.execute(f"CREATE GENERATOR lawful FOR p USING mixture(2) ({LAW})")
    scores = db.execute("COMPARE GENERATORS plain, lawful FOR p").set_index("generator").log_density
    assert scores["lawful"] > scores["plain"] + 1


def test_a_model_is_pickled_with_its_overrides_and_can_drop_them(model, swings):
    before = model.log_probability(swings[:5])
    after = model.override("seconds", ["length", "place"], pendulum, earth=9.8).log_probability(swings[:5])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).log_probability(swings[:5]), after)
    np.testing.assert_array_equal(model.drop_override("seconds").log_probability(swings[:5]), before)
    assert (after != before).all()


def test_a_label_that_was_never_seen_counts_as_a_blank_input(model):
    model.override("seconds", ["length", "place"], pendulum)
    found = model.predict(pd.DataFrame({"length": [1.0], "place": ["Mars"]}), "seconds", interval=0.9)
    assert [found.low[0], found.high[0]] == pytest.approx([2.006, 4.937], rel=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("FOR cost GIVEN length USING random_forrest", "Did you mean 'random_forest'"),
        ("FOR cost GIVEN length USING random_forest(n_estimator = 3)", "Did you mean 'n_estimators'"),
        ("FOR cost GIVEN length USING random_forest(3)", "needs its name"),
        ("FOR size GIVEN length USING linear_regression", "needs a classifier"),
        ("FOR cost GIVEN cost USING linear_regression", "given itself"),
        ("FOR length GIVEN seconds USING linear_regression", "circle"),
        ("FOR cost USING linear_regression", "GIVEN"),
        ("FOR cost, size GIVEN length USING random_forest", "of its own"),
        ("FOR cost GIVEN length USING one_at_a_time", "whole columns"),
        ("FOR cost GIVEN length USING total", "a value for each"),
        ("FOR cost GIVEN length USING nothing", "only 0 get a number"),
        ("FOR cost GIVEN length USING pendulum", "missing 1 required"),
        ("FOR size GIVEN place USING same", "no label of 'size' named"),
        ("FOR cost GIVEN length AND EXPOSE z NOMINAL, e NUMERICAL USING venturescript(sp = f)", "Python function"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(db, change, message):
    functions = {"one_at_a_time": math.sqrt, "total": np.sum, "nothing": lambda x: np.log(-x), "same": lambda x: x}
    with pytest.raises(bayesloom.Error, match=message):
        db.execute(f"ALTER GENERATOR g OVERRIDE MODEL {change}", functions)
    with pytest.raises(bayesloom.Error, match=message):
        db.execute(f"CREATE GENERATOR h FOR p ({LAW}; OVERRIDE MODEL {change})", functions)
    assert db.execute("LIST OVERRIDES OF g").name.tolist() == ["seconds"]
    assert db.execute("FROM bayesdb_generator").name.tolist() == ["g"]


def test_a_connection_does_not_import_scikit_learn():
    script = "import sys, bayesloom; bayesloom.connect(); assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
