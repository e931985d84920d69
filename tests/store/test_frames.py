"""Any DataFrame goes in, comes out the same, and can be modelled."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from store_support import Session, two_groups

import bayesloom

N = 40
STEPS = np.arange(N) * 7 % 13
DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(STEPS, unit="D"))


def holed(values, dtype):
    return pd.Series([None if place % 9 == 4 else value for place, value in enumerate(values)], dtype=dtype)


def cycled(*values):
    return [values[place % len(values)] for place in range(N)]


COLUMNS = {
    "int8": pd.Series(STEPS, dtype="int8"),
    "uint64": pd.Series(STEPS, dtype="uint64"),
    "Int64": holed(STEPS, "Int64"),
    "Int64 without blanks": pd.Series(STEPS, dtype="Int64"),
    "Float64": holed(STEPS / 4, "Float64"),
    "float32": holed(STEPS / 3, "float32"),
    "float16": pd.Series(STEPS / 4, dtype="float16"),
    "bool": pd.Series(STEPS > 5),
    "boolean": holed(STEPS > 5, "boolean"),
    "object truth values": holed(cycled(True, False), object),
    "string": holed(cycled("7", "07", "None", ""), "string"),
    "object text": holed(cycled("a", "b'c"), object),
    "object integers": holed(STEPS.tolist(), object),
    "mixed labels": pd.Series(cycled("7", "07", 7, 2.5), dtype=object),
    "category": holed(cycled("red", "green"), pd.CategoricalDtype(["red", "unused", "green"])),
    "ordered": holed(cycled("low", "it's high"), pd.CategoricalDtype(["low", "mid", "it's high"], ordered=True)),
    "category of numbers": holed(cycled(1, 2, 4, 8), pd.CategoricalDtype([8, 4, 2, 1])),
    "cut": pd.Series(pd.cut(STEPS, 3)),
    "intervals": pd.Series(pd.arrays.IntervalArray.from_arrays(STEPS % 3, STEPS % 3 + 1)),
    "nanoseconds": holed(DAYS, "datetime64[ns]"),
    "seconds": holed(DAYS + pd.Timedelta(seconds=61), "datetime64[s]"),
    "zoned": DAYS.dt.tz_localize("America/New_York").dt.as_unit("ns"),
    "periods": DAYS.dt.to_period("D"),
    "dates": holed(DAYS.dt.date, object),
    "times": holed(cycled(datetime.time(9), datetime.time(17, 30)), object),
    "durations": holed(pd.to_timedelta(STEPS * 90, unit="s"), "timedelta64[ns]"),
    "decimals": holed([Decimal(int(step)) / 10 for step in STEPS], object),
    "bytes": holed(cycled(b"a", b"\xff"), object),
    "sparse": pd.Series(pd.arrays.SparseArray(STEPS * 1.5, fill_value=0.0)),
    "arrow integers": holed(STEPS, "int32[pyarrow]"),
    "arrow floats": holed(STEPS / 4, "double[pyarrow]"),
    "arrow truth values": holed(cycled(True, False), "bool[pyarrow]"),
    "arrow text": holed(cycled("a", "b"), pd.ArrowDtype(pa.string())),
    "arrow dates": holed(DAYS.dt.date, "date32[day][pyarrow]"),
    "arrow moments": holed(DAYS, "timestamp[ms][pyarrow]"),
    "arrow zoned": DAYS.dt.tz_localize("Europe/Paris").astype(pd.ArrowDtype(pa.timestamp("us", "Europe/Paris"))),
    "arrow durations": holed(pd.to_timedelta(STEPS, unit="s"), "duration[s][pyarrow]"),
    "arrow decimals": holed([Decimal(int(step)) / 10 for step in STEPS], pd.ArrowDtype(pa.decimal128(5, 1))),
}
SET_ASIDE = {
    "constant": pd.Series([3.5] * N),
    "blank": pd.Series([None] * N, dtype=object),
    "lists": pd.Series([[1, 2], [3]] * (N // 2)),
    "huge": pd.Series([2**70 + step for step in range(N)], dtype=object),
}


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(COLUMNS | SET_ASIDE)


@pytest.fixture(scope="module")
def reopened(frame, tmp_path_factory):
    path, untouched = tmp_path_factory.mktemp("frames") / "a.bdb", frame.copy(deep=True)
    with Session(path) as db:
        db("CREATE POPULATION p FOR t; CREATE GENERATOR FOR p; INITIALIZE 1 MODEL FOR p; ANALYZE p", {"t": frame})
    pd.testing.assert_frame_equal(frame, untouched)
    with Session(path) as db:
        yield db


@pytest.fixture(scope="module")
def results(frame, reopened):
    model = bayesloom.CrossCat(n_models=1, random_state=0).fit(frame)
    everything = ", ".join(f'"{name}"' for name in reopened.variables())
    return {
        "selected": reopened("SELECT * FROM t"),
        "drawn": [reopened(f"SIMULATE {everything} FROM p LIMIT 30"), model.sample(30)],
        "filled": [reopened("INFER * FROM p"), model.impute(frame)],
    }


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_comes_back_as_it_went_in(results, name):
    pd.testing.assert_series_equal(results["selected"][name], COLUMNS[name], check_names=False)


@pytest.mark.parametrize("door", [0, 1], ids=["BQL", "CrossCat"])
@pytest.mark.parametrize("name", COLUMNS)
def test_answers_have_the_columns_dtype_and_kind_of_value(results, name, door):
    column = COLUMNS[name]
    drawn, filled = results["drawn"][door][name], results["filled"][door][name]
    assert drawn.dtype == filled.dtype == column.dtype
    assert drawn.notna().all()
    assert filled.notna().all()
    assert filled[column.notna()].tolist() == column.dropna().tolist()
    # A variable does not record that its objects were Decimals; a table does.
    assert set(map(type, drawn)) <= ({float} if (name, door) == ("decimals", 1) else set(map(type, column)))
    if column.nunique() < 5:
        assert set(drawn) <= set(column.dropna()) | set(getattr(column.dtype, "categories", ()))


def test_columns_that_cannot_be_modelled_are_kept_and_set_aside(reopened, results):
    assert list(reopened.variables()) == list(COLUMNS)
    assert results["selected"]["huge"].tolist() == SET_ASIDE["huge"].tolist()
    assert list(results["selected"]["lists"][0]) == [1, 2]


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"r{place // 2}" for place in range(20)]),
        pd.RangeIndex(20, name="x"),
        pd.date_range("2020-01-01", periods=20, name="day"),
        pd.MultiIndex.from_product([["a", "b"], range(10)], names=["letter", None]),
    ],
)
def test_an_index_is_kept_but_not_modelled(index):
    frame = two_groups(20).set_axis(index)
    with Session() as db:
        db("CREATE POPULATION p FOR t (x, y, spare NUMERICAL; g NOMINAL; n COUNTS)", {"t": frame})
        pd.testing.assert_frame_equal(db("SELECT * FROM t"), frame, check_freq=False, check_index_type=False)


@pytest.mark.parametrize(
    "names",
    [
        [10, 2.5, 30],
        ["rowid", "_rowid_", "oid"],
        ["select", "a.b", 'q"uote'],
        ["größe (µm)", "価格", "🙂"],
        ["", " ", "?"],
    ],
)
def test_any_column_name(names):
    frame = two_groups(20)[["x", "y", "g"]].set_axis(names, axis=1)
    with Session() as db:
        db("CREATE POPULATION p FOR t; CREATE GENERATOR FOR p; INITIALIZE 1 MODEL FOR p", {"t": frame})
        pd.testing.assert_frame_equal(db("INFER * FROM p"), frame)


@pytest.mark.parametrize("shape", [(1, 3), (2, 3), (10, 300)])
def test_extreme_shapes(shape):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=shape)).add_prefix("c")
    with Session() as db:
        db("CREATE POPULATION p FOR t; CREATE GENERATOR FOR p; INITIALIZE 1 MODEL FOR p", {"t": frame})
        assert np.isfinite(db.column("ESTIMATE LOG PREDICTIVE PROBABILITY OF c0 FROM p")).all()


def test_what_is_ambiguous_is_refused_by_name():
    with Session() as db:
        db.refuses("CREATE TABLE u FROM t", "named 'x'", {"t": pd.DataFrame([[1, 2]], columns=["x", "x"])})
        db.refuses("CREATE TABLE u FROM t", "'x' or 'X'", {"t": pd.DataFrame([[1, 2]], columns=["x", "X"])})
        db.refuses("CREATE POPULATION FOR t", "'far'.*not finite", {"t": pd.DataFrame({"far": [0.5, np.inf]})})
        db.refuses("CREATE TABLE u FROM t", "no columns", {"t": pd.DataFrame()})


def test_a_computed_column_is_not_forced_into_the_old_dtype(reopened):
    result = reopened('SELECT avg(int8) AS int8, count(*) AS "category", 300 AS "Int64", 5 AS "boolean" FROM t')
    assert result.values.tolist() == [[STEPS.mean(), N, 300, 5]]


def test_an_expression_named_like_a_column_keeps_its_own_kind():
    days = pd.to_datetime(["2020-03-01", None]).as_unit("ns")
    with bayesloom.connect() as db:
        db.import_frame("t", pd.DataFrame({"day": days, "seen": pd.array([True, None])}))
        result = db.execute("SELECT max(year(day)) AS day, count(seen) AS seen FROM t")
    assert [repr(value) for value in result.astype(object).iloc[0]] == ["2020", "1"]
