"""Draws and fills are values that the column could hold, and an open-ended number keeps its tails."""

import numpy as np
import pandas as pd
import pytest

import bayesloom
from bayesloom.engine.store.blobs import variable_from_bytes, variable_to_bytes
from bayesloom.engine.variables.schema import describe_columns
from bayesloom.engine.variables.stattypes import describe
from bayesloom.engine.variables.values import as_numbers

N = 600


def is_multiple(values, step, origin=0.0):
    return np.isclose((values - origin) / step, np.round((values - origin) / step), rtol=0, atol=1e-4)


def parsed(values, layout):
    return pd.to_datetime(values.astype("int64").astype(str), format=layout, errors="coerce")


def columns(rng):
    """Each column, and a test of whether it could hold a value."""

    def among(options):
        return pd.Series(options).sample(N, replace=True, random_state=rng).reset_index(drop=True)

    def normal(mean, deviation, step):
        return pd.Series(np.round(rng.normal(mean, deviation, N) / step) * step)

    days, minutes = pd.date_range("2019-01-01", "2022-12-31"), pd.date_range("2021-03-01", "2021-06-01", freq="15min")
    office = minutes[(minutes.hour >= 9) & (minutes.hour < 17) & (minutes.day_of_week < 5)]
    return {
        "stars": (normal(3.8, 1, 0.5).clip(0.5, 5), lambda x: x.isin(np.arange(1, 11) / 2)),
        "fives": (normal(0, 200, 5).astype(int), lambda x: x % 5 == 0),
        "nickels": (normal(9, 2, 0.05), lambda x: is_multiple(x, 0.05)),
        "tenths": (normal(20, 5, 0.1).astype("float32"), lambda x: is_multiple(x.astype(float), 0.1)),
        "thirds": (normal(10, 3, 1 / 3), lambda x: is_multiple(x, 1 / 3)),
        "scaled": ((normal(0, 3, 1) - 0.123) / np.pi, lambda x: is_multiple(x, 1 / np.pi, -0.123 / np.pi)),
        "price": (normal(50, 10, 1) - 0.01, lambda x: is_multiple(x, 1, 0.99)),
        "tag": (normal(50, 10, 1) + among([0, 0.95, 0.99]), lambda x: (x * 100).round().mod(100).isin([0, 95, 99])),
        "agree": (among([1, 2, 2, 3, 3, 3, 4, 4, 4, 5]), lambda x: x.between(1, 5)),
        "lean": (among(range(-3, 4)), lambda x: x.between(-3, 3)),
        "age": (among(range(18, 66)), lambda x: x.between(18, 65)),
        "dom": (among(days.day), lambda x: x.between(1, 31)),
        "debt": (-pd.Series(rng.lognormal(3, 1.5, N)), lambda x: x <= 0),
        "cosine": (pd.Series(rng.uniform(-1, 1, N)), lambda x: x.between(-1, 1)),
        "capped": (pd.Series(rng.normal(50, 20, N)).clip(upper=73.5), lambda x: x <= 73.5),
        "stamp": (among(days.strftime("%Y%m%d").astype(int)), lambda x: parsed(x, "%Y%m%d").notna()),
        "period": (among(days.strftime("%Y%m").astype(int)), lambda x: parsed(x, "%Y%m").notna()),
        "clock": (among(minutes.hour * 100 + minutes.minute), lambda x: (x % 100).isin([0, 15, 30, 45]) & (x < 2400)),
        "midnight": (among(days.tz_localize("America/New_York")), lambda x: x == x.dt.normalize()),
        "closing": (among(days[days.is_month_end]), lambda x: x.dt.is_month_end),
        "season": (among(days[days.is_quarter_start]), lambda x: x.dt.is_quarter_start),
        "monday": (among(days[days.day_of_week == 0]), lambda x: x.dt.day_of_week == 0),
        "trading": (among(days[days.day_of_week < 5]), lambda x: x.dt.day_of_week < 5),
        "meeting": (
            among(office.tz_localize("Europe/Berlin")),
            lambda x: x.dt.hour.between(9, 16) & (x.dt.day_of_week < 5) & (x.dt.minute % 15 == 0),
        ),
        "slot": (pd.to_timedelta(normal(300, 60, 15), "min"), lambda x: x.dt.total_seconds() % 900 == 0),
        "wind_dir": (among(range(10, 361, 10)), lambda x: x.isin(range(10, 361, 10))),
    }


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    made = columns(rng)
    frame = pd.DataFrame({name: column for name, (column, _) in made.items()})
    return frame.mask(rng.random(frame.shape) < 0.05), {name: could_hold for name, (_, could_hold) in made.items()}


def faults(frame, tests):
    return {
        name: frame[name][~np.asarray(ok)].tolist()[:3] for name in frame if not np.all(ok := tests[name](frame[name]))
    }


@pytest.mark.parametrize("family", ["crosscat(refine = false)", "crosscat", "mixture", "bayes_net", "kmeans"])
def test_draws_and_fills_are_values_that_the_column_could_hold(table, family):
    frame, tests = table
    with bayesloom.connect(seed=0) as db:
        db.import_frame("t", frame)
        db.execute(f"CREATE POPULATION p FOR t (GUESS (*)); CREATE GENERATOR g FOR p USING {family}")
        db.execute("INITIALIZE 1 MODELS FOR g; ANALYZE g")
        assert faults(db.execute("SIMULATE * FROM p LIMIT 3000"), tests) == {}
        assert faults(db.execute("INFER * FROM p"), tests) == {}


@pytest.mark.parametrize("refine", [False, True])
def test_probabilities_ranges_and_intervals_follow_the_calendar(table, refine):
    frame, tests = table[0][["stamp", "trading", "stars", "debt"]], table[1]
    model = bayesloom.CrossCat(n_models=1, refine=refine, random_state=0).fit(frame)
    assert model.probability({"stamp": slice(20201232, 20210100)}) == pytest.approx(0, abs=1e-9)
    # A year is a quarter of the days; the sample's own share errs by 0.02.
    assert model.probability({"stamp": slice(20200101, 20201231)}) == pytest.approx(0.25, abs=0.06)
    assert model.probability({"stars": list(np.arange(1, 11) / 2)}) == pytest.approx(1, abs=1e-4)
    every_day = pd.DataFrame({"stamp": pd.date_range("2012", "2030").strftime("%Y%m%d").astype(int)})
    assert np.exp(model.log_probability(every_day)).sum() == pytest.approx(1, abs=0.01)
    drawn = model.sample(500, given={"stamp": slice(20201230, 20210102)})
    assert set(drawn["stamp"]) == {20201230, 20201231, 20210101, 20210102}
    for name in ("stamp", "trading"):
        ends = model.predict(frame[:50], name, interval=0.8)
        assert tests[name](pd.concat([ends["low"], ends["high"]])).all()


def test_a_support_holds_its_data_and_outlives_storage(table):
    for name, column in table[0].items():
        variable = describe(name, "datetime" if column.dtype.kind == "M" else "numerical", column, 0)
        values = variable.encode(column.dropna())
        np.testing.assert_array_equal(variable.support.snap(values), values, name)
        assert variable_from_bytes(name, variable.stattype, 0, variable_to_bytes(variable)).support == variable.support


STRAYS = {
    "stars": 3.27,
    "fives": 12,
    "thirds": 10.1,
    "price": 50.5,
    "stamp": 99999999,
    "period": 0,
    "clock": 9999,
    "closing": pd.Timestamp("2020-06-15"),
    "monday": pd.Timestamp("2020-06-15 13:45"),
    "trading": pd.Timestamp("2020-06-13"),
}


@pytest.mark.parametrize("family", ["crosscat(refine = false)", "crosscat", "mixture"])
def test_a_stray_value_hides_no_grid_or_calendar(table, family):
    frame, tests = table[0][list(STRAYS)].copy(), table[1]
    for row, (name, stray) in enumerate(STRAYS.items()):
        frame.loc[row, name] = stray
    frame.loc[100:110, "stamp"] = 99999999
    with bayesloom.connect(seed=0) as db:
        db.import_frame("t", frame)
        db.execute(f"CREATE POPULATION p FOR t (GUESS (*)); CREATE GENERATOR g FOR p USING {family}")
        db.execute("INITIALIZE 1 MODELS FOR g; ANALYZE g")
        assert faults(db.execute("SIMULATE * FROM p LIMIT 3000"), tests) == {}
        assert db.execute("INFER stars FROM p WHERE rowid = 1").iloc[0, 0] == 3.27


@pytest.mark.parametrize(
    ("stattype", "values", "step"),
    [
        ("numerical", [*range(20, 70, 5)] * 50 + [18] * 8, 1),
        ("numerical", [0] * 5000 + [2, 4, 6, 8] * 5 + [1], 1),
        ("magnitude", [*np.arange(1, 11) / 2] * 50 + [0.1], 0.1),
    ],
)
def test_a_value_that_recurs_or_that_the_grid_could_not_reach_is_no_stray(stattype, values, step):
    assert describe("a", stattype, pd.Series(values), 0).support.step == step


@pytest.mark.parametrize("n_rows", [30, 300, 5000])
def test_open_ended_numbers_get_no_stop_no_coarser_step_and_no_calendar(n_rows):
    rng, n_wrong = np.random.default_rng(0), 0
    for _ in range(25):
        scale = rng.uniform(1, 30)
        wholes = [rng.poisson(scale, n_rows), rng.geometric(1 / (1 + scale), n_rows), rng.lognormal(5, 1, n_rows) // 1]
        for values in [*wholes, rng.normal(0, scale, n_rows).round(), rng.normal(9, scale, n_rows)]:
            support = describe("a", "numerical", pd.Series(values), 0).support
            n_wrong += support.ends[1] < np.inf or support.step not in (0, 1) or support.calendar is not None
    assert n_wrong <= 1


@pytest.mark.parametrize("decimals", [0, 1, 12])
def test_a_line_is_carried_past_the_values_seen(decimals):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, 1500)
    y = (1.8 * x + 32 + rng.normal(size=len(x))).round(decimals)
    is_top = y > np.quantile(y, 0.8)
    frame = pd.DataFrame({"x": x, "y": np.where(is_top, np.nan, y)})
    assert describe_columns(["x", "y"], lambda j: frame.iloc[:, j], {})[0][1].support.ends[1] == np.inf
    ends = bayesloom.CrossCat(n_models=2, random_state=0).fit(frame).predict(frame[is_top], "y", interval=0.9)
    # Three hundred rows leave an error of 0.02, and the fitted slope as much again.
    assert np.mean((ends["low"] <= y[is_top]) & (y[is_top] <= ends["high"])) > 0.8


@pytest.mark.parametrize("refine", [False, True])
def test_a_given_value_between_those_of_the_grid_is_taken_as_it_is(refine):
    rng = np.random.default_rng(0)
    dose = 10 * rng.integers(1, 41, 800)
    frame = pd.DataFrame({"dose": dose, "effect": 2 * dose + rng.normal(0, 30, len(dose))})
    model = bayesloom.CrossCat(n_models=2, refine=refine, random_state=0).fit(frame)
    effects = model.predict(pd.DataFrame({"dose": [200, 204, 210]}), "effect")["value"]
    assert effects[0] < effects[1] < effects[2]


def test_a_scale_ends_where_it_seems_to_unless_its_blanks_are_the_values_beyond():
    rng = np.random.default_rng(0)
    y = pd.Series(rng.integers(20, 90, 2000))
    columns = [y + rng.normal(size=len(y)), y.mask(y > 76), y.mask(rng.random(len(y)) < 0.2)]
    _, cut, holed = describe_columns(["x", "cut", "holed"], columns.__getitem__, {})[0]
    assert (cut.support.ends[1], holed.support.ends) == (np.inf, (20, 89))


def test_a_new_value_off_the_grid_or_past_a_stop_widens_the_support():
    with bayesloom.connect(seed=0) as db:
        db.import_frame("t", pd.DataFrame({"score": [10, 20, 30, 40, 50] * 20, "x": np.arange(100) % 7 / 2}))
        db.execute("CREATE POPULATION p FOR t (score NUMERICAL; x NUMERICAL); CREATE GENERATOR g FOR p")
        db.execute("INITIALIZE 1 MODELS FOR g; INSERT INTO t SELECT 65, 1 FROM range(30); ANALYZE g")
        assert 65 in set(db.execute("SIMULATE score FROM p LIMIT 200")["score"])


@pytest.mark.parametrize("family", ["crosscat(refine = false)", "crosscat", "mixture"])
def test_round_values_are_as_common_as_in_the_data(family):
    rng = np.random.default_rng(0)

    def heaped(values, unit, share, step):
        return np.where(rng.random(N) < share, np.round(values / unit) * unit, np.round(values / step) * step)

    units = {"income": 1000, "debt": 100, "kilos": 1, "seconds": 3600}
    frame = pd.DataFrame(
        {
            "income": heaped(rng.lognormal(10.5, 0.6, N), 1000, 0.7, 1),
            "debt": heaped(-rng.lognormal(8, 0.6, N), 100, 0.4, 0.01),
            "kilos": heaped(rng.normal(700, 200, N), 1, 0.9, 0.1),
            "seconds": pd.to_datetime(heaped(rng.normal(1.6e9, 1e6, N), 3600, 0.5, 1), unit="s"),
        }
    )
    with bayesloom.connect(seed=0) as db:
        db.import_frame("t", frame)
        db.execute(f"CREATE POPULATION p FOR t (GUESS (*)); CREATE GENERATOR g FOR p USING {family}")
        db.execute("INITIALIZE 1 MODELS FOR g; ANALYZE g")
        drawn = db.execute("SIMULATE * FROM p LIMIT 4000")
    for name, unit in units.items():
        real, made = (is_multiple(as_numbers(rows[name], name), unit).mean() for rows in (frame, drawn))
        # The draws err by 0.01, and the smallest values are too near zero to be heaped.
        assert made == pytest.approx(real, abs=0.06), name


def test_a_heaped_density_still_sums_to_one():
    rng = np.random.default_rng(0)
    values = rng.normal(1000, 200, N)
    frame = pd.DataFrame(
        {"x": np.select([values % 1 < 0.3, values % 1 < 0.7], [values // 50 * 50, values // 10 * 10], values // 1)}
    )
    model = bayesloom.CrossCat(1, refine=False, random_state=0).fit(frame)
    masses = np.exp(model.log_probability(pd.DataFrame({"x": np.arange(3000)})))
    assert masses.sum() == pytest.approx(1, abs=0.002)
    assert masses[::10].sum() == pytest.approx(np.mean(frame["x"] % 10 == 0), abs=0.03)
    assert model.probability({"x": slice(995, 1010)}) == pytest.approx(masses[995:1011].sum(), rel=0.01)
