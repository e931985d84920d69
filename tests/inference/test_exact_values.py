"""What goes in comes back unchanged, and nothing is made up for a column that holds nothing."""

import numpy as np
import pandas as pd
import pytest
from store_support import Session

import bayesloom

EPOCH = 1_700_000_000_123_456_789
STATTYPES = {"k": "counts", "tiny": "numerical", "ns": "numerical", "moment": "datetime", "blank": "numerical"}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    ticks = EPOCH + rng.integers(0, 10**15, 80)
    columns = {"k": rng.integers(0, 30, 80), "tiny": rng.integers(0, 30, 80).astype("int8"), "ns": ticks}
    return pd.DataFrame(columns).assign(moment=pd.to_datetime(ticks), blank=np.nan, x=rng.normal(size=80))


@pytest.fixture(scope="module")
def model(frame):
    return bayesloom.CrossCat(2, stattypes=STATTYPES, random_state=0).fit(frame)


@pytest.fixture
def db(frame):
    with Session() as session:
        schema = "".join(f"{name} {stattype}; " for name, stattype in STATTYPES.items())
        session(f"CREATE POPULATION p FOR t ({schema} GUESS (*))", {"t": frame})
        session("CREATE GENERATOR m FOR p; INITIALIZE 2 MODELS FOR m")
        yield session


@pytest.mark.parametrize(
    ("name", "value"), [("k", 2.5), ("tiny", 1000), ("ns", EPOCH), ("moment", pd.Timestamp(EPOCH)), ("blank", 0.25)]
)
def test_a_given_value_comes_back_as_it_was_given(model, db, name, value):
    assert model.sample(2, {name: value})[name].tolist() == [value] * 2
    assert db.column(f"SIMULATE {name}, x + 1 FROM p GIVEN {name} = ? LIMIT 2", [value]) == [value] * 2
    assert db(f"SIMULATE * FROM p GIVEN {name} = ? LIMIT 2", [value])[name].tolist() == [value] * 2


def test_a_value_that_its_column_can_hold_keeps_the_dtype(model, db, frame):
    drawn = model.sample(2, {"k": 2.0, "tiny": 3, "ns": str(EPOCH), "moment": "2023-11-15"})
    assert drawn.dtypes.equals(frame.dtypes)
    assert db.column("SELECT (SIMULATE ns FROM p GIVEN ns = t.ns LIMIT 1) FROM t") == frame.ns.tolist()


def test_a_blank_variable_stays_blank_until_it_has_values(model, db, frame):
    assert model.sample(5).blank.isna().all()
    predicted = model.predict(frame, "blank", interval=0.9)
    assert predicted.drop(columns="confidence").isna().all(axis=None)
    assert (predicted.confidence == 0).all()
    assert db("INFER blank FROM p").blank.isna().all()
    assert db("INFER EXPLICIT PREDICT blank CONFIDENCE sure FROM p").sure.max() == 0
    db("UPDATE t SET blank = 5 + x / 10 WHERE rowid > 1; UPDATE t SET k = NULL")
    [(blank, k)] = db("INFER blank, k FROM p WHERE rowid = 1").itertuples(index=False)
    assert blank == pytest.approx(5, abs=0.4)
    assert pd.isna(k)


def test_impute_names_the_columns_that_it_left_blank(model, frame):
    holed = frame.assign(x=frame.x.mask(frame.index < 3), remark=None)
    with pytest.warns(
        bayesloom.BayesloomWarning, match=r"'blank' \(80; it was blank.*'remark' \(80; not modelled"
    ) as heard:
        assert model.impute(holed).x.notna().all()
    assert "'x'" not in str(heard[0].message)
    with pytest.warns(bayesloom.BayesloomWarning, match=r"'x' \(3; too unsure\)"):
        model.impute(holed, confidence=0.99)


@pytest.mark.parametrize("confidence", [80, 1.5, -0.1])
def test_a_confidence_is_a_probability(model, db, frame, confidence):
    for query in ("INFER x WITH CONFIDENCE ? FROM p", "INFER EXPLICIT 1 + PREDICT x WITH CONFIDENCE ? FROM p"):
        with pytest.raises(bayesloom.Error, match="from 0 to 1"):
            db(query, [confidence])
    with pytest.raises(bayesloom.Error, match="from 0 to 1"):
        model.impute(frame, confidence)
