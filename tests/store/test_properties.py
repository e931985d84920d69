"""Generated DataFrames and files go through import, fit, query, save and reopen."""

import csv
import datetime
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from store_support import Session

seeded = settings(
    max_examples=20, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

NUMBERS = st.floats(-1e12, 1e12, allow_subnormal=False)
WHOLE = st.integers(-(2**40), 2**40)
DAYS = st.dates(datetime.date(1800, 1, 1), datetime.date(2200, 1, 1))
KINDS = [
    (NUMBERS, "float64"),
    (st.sampled_from([0.0, 0.0, 3e-150, 1.5]), "Float64"),
    (WHOLE, "Int64"),
    (st.integers(0, 255), "UInt8"),
    (st.booleans(), "boolean"),
    (st.text(max_size=4), "string"),
    (st.sampled_from("abc"), pd.CategoricalDtype(list("cabd"), ordered=True)),
    (st.sampled_from([7, "7", "07", 2.5]), object),
    (DAYS, "datetime64[ns]"),
    (st.timedeltas(datetime.timedelta(-999), datetime.timedelta(999)), "timedelta64[us]"),
]
WORDS = st.text("bcxyzéü ,;'\"\n", min_size=1, max_size=6).map(lambda word: f"w{word}w")


@st.composite
def frames(draw, kinds, names):
    n_rows, columns = draw(st.integers(1, 25)), {}
    for name in draw(st.lists(names, min_size=2, max_size=4, unique_by=str.lower)):
        values, dtype = draw(st.sampled_from(kinds))
        # No row or column is wholly blank.
        later = st.none() | values if columns else values
        columns[name] = pd.Series([draw(values), *(draw(later) for _ in range(n_rows - 1))], dtype=dtype)
    return pd.DataFrame(columns)


def answers(db):
    return [db("INFER * FROM p"), db("SIMULATE t.(ESTIMATE * FROM VARIABLES OF p) FROM p LIMIT 5")]


def fit_and_reopen(path, creation, params):
    with Session(path) as db:
        db(f"{creation}; CREATE POPULATION p FOR t; CREATE GENERATOR FOR p; INITIALIZE 1 MODEL FOR p", params)
        before = answers(db)
    with Session(path) as db:
        for first, again in zip(before, answers(db), strict=True):
            pd.testing.assert_frame_equal(first, again)
        assert before[1].notna().all(axis=None)
        assert np.isfinite(db("ESTIMATE LOG PREDICTIVE PROBABILITY OF * FROM p").dropna()).all(axis=None)
        return db("SELECT * FROM t")


@seeded
@given(frames(KINDS, st.text(st.characters(categories=["L", "N", "P", "Zs"]), min_size=1, max_size=5)))
def test_a_dataframe(frame):
    with tempfile.TemporaryDirectory() as folder:
        stored = fit_and_reopen(Path(folder, "a.bdb"), "CREATE TABLE t FROM frame", {"frame": frame})
    pd.testing.assert_frame_equal(stored, frame)


@seeded
@given(
    frames(
        [(NUMBERS.map(lambda x: round(x) + 0.25), "float64"), (WHOLE, "Int64"), (WORDS, object), (DAYS, object)],
        WORDS.filter(lambda word: "\n" not in word),
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "A title\r\n\r\n"]),
)
def test_a_file(frame, marks, encoding, quoting, title):
    text = frame.to_csv(index=False, sep=marks[0], decimal=marks[1], quoting=quoting, lineterminator="\r\n")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "f.csv").write_bytes((title + text).encode(encoding))
        stored = fit_and_reopen(Path(folder, "a.bdb"), "CREATE TABLE t FROM ?", [f"{folder}/f.csv"])
    assert list(stored) == list(frame)
    for name, column in frame.items():
        assert stored[name].isna().equals(column.isna())
        expected = [pd.Timestamp(cell) if isinstance(cell, datetime.date) else cell for cell in column.dropna()]
        assert stored[name].dropna().tolist() == expected
