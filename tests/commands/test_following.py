"""A query answers for the table as it is, however it has been edited since the fit."""

import numpy as np
import pandas as pd
import pytest
from store_support import Session

import bayesloom

N = 600


def planted(n_rows=N):
    """g and a follow one grouping, and h and c another; v is a curve of u; odd is the exclusive or of two coins."""
    rng = np.random.default_rng(0)
    g, h, u, (left, right) = (
        rng.integers(0, 3, n_rows),
        rng.integers(0, 2, n_rows),
        rng.normal(size=n_rows),
        rng.integers(0, 2, (2, n_rows)),
    )
    columns = {
        "g": np.array(["x", "y", "z"])[g],
        "a": 7 + 3 * g + rng.normal(size=n_rows),
        "h": np.array(["p", "q"])[h],
        "c": 4 * h + rng.normal(size=n_rows),
        "u": u,
        "v": np.sin(2 * u) + 0.2 * rng.normal(size=n_rows),
        "left_coin": left,
        "right_coin": right,
        "odd": left ^ right,
        "noise": rng.normal(size=n_rows),
    }
    return pd.DataFrame(columns).round(2)


def fit(frame, schema="GUESS (*)", using="crosscat", path=None):
    db = Session(path)
    db(f"CREATE TABLE t FROM frame; CREATE POPULATION p FOR t ({schema})", {"frame": frame})
    db(f"CREATE GENERATOR m FOR p USING {using}; INITIALIZE 3 MODELS FOR m; ANALYZE m")
    return db


def views(db):
    return [db.model(number)["view_of"] for number in range(3)]


def partners(db, name):
    """The variables that share its view in most models."""
    db("SIMULATE a FROM p LIMIT 1")
    names = np.array(list(db.variables()))
    is_together = np.mean([view_of == view_of[names == name] for view_of in views(db)], axis=0) > 0.5
    return set(names[is_together]) - {name}


@pytest.mark.parametrize("using", ["crosscat", "mixture(3)", "bayes_net"])
@pytest.mark.parametrize(
    "edit", [".nullify t -999999", "UPDATE t SET a = NULL WHERE a < 0", "DELETE FROM t WHERE a = -999999"]
)
def test_a_code_for_missing_is_forgotten_once_it_is_gone(using, edit):
    frame = planted()
    frame.loc[::20, "a"] = -999999
    with fit(frame, using=using) as db:
        db(edit)
        drawn = db("SIMULATE a FROM p LIMIT 4000").a
        # The standard error of the mean is 0.04, and the models add as much again.
        assert drawn.mean() == pytest.approx(db.value("SELECT avg(a) FROM t"), abs=0.3)
        assert drawn.min() >= 0
        assert db.iterations() == [1, 1, 1]


@pytest.mark.parametrize("using", ["crosscat", "naive_bayes(g)"])
@pytest.mark.parametrize("stattype", ["NOMINAL", "ORDINAL", "UNBOUNDED_NOMINAL"])
@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE t SET g = upper(g)",
        "UPDATE t SET (noise, g) = (0.5, 'w') WHERE g = 'x'",
        "DELETE FROM t WHERE g = 'y'",
        ".nullify t y",
        "ALTER TABLE t ALTER g TYPE TEXT USING g || '!'",
    ],
)
def test_a_label_that_has_gone_is_never_drawn(using, stattype, edit):
    with fit(planted(), f"g {stattype}; GUESS (*)", using) as db:
        db(edit)
        assert set(db.column("SIMULATE g FROM p LIMIT 20000")) == set(db.column("SELECT g FROM t WHERE g IS NOT NULL"))
        rows = db("INFER EXPLICIT g, PREDICT g AS guess FROM p WHERE g IS NOT NULL")
        # Groups three deviations apart are told apart 91% of the time.
        assert (rows.g == rows.guess).mean() > 0.85


def test_a_label_of_the_dtype_goes_with_its_last_row_but_one_that_never_had_any_stays():
    frame = planted()
    frame["g"], frame["h"] = pd.Categorical(frame.g, ["x", "y", "z", "top"], ordered=True), frame.h == "p"
    with fit(frame) as db:
        for edit in ("DELETE FROM t WHERE g = 'y' OR NOT h", "UPDATE t SET a = 9 WHERE rowid < 9"):
            drawn = db(f"{edit}; SIMULATE g, h FROM p LIMIT 20000")
            assert drawn.h.all()
            assert "y" not in set(drawn.g)
            assert db.value("ESTIMATE PROBABILITY OF (g < 'top') BY p") > 0.95
        drawn = db("UPDATE t SET g = 'y', h = false WHERE g = 'x'; SIMULATE g, h FROM p LIMIT 2000")
        assert (drawn.g == "y").mean() == pytest.approx(0.5, abs=0.1)
        assert (drawn.h == (drawn.g == "z")).mean() > 0.95


def test_the_first_query_after_an_edit_already_knows_what_has_gone(tmp_path):
    with fit(planted(), path=tmp_path / "a.bdb") as db:
        db("DELETE FROM t WHERE g = 'x'")
    with Session(tmp_path / "a.bdb") as db:
        with pytest.raises(bayesloom.Error, match="no label 'x'"):
            db("SIMULATE a FROM p GIVEN g = 'x' LIMIT 1")
        assert db("SIMULATE a FROM p GIVEN g = 'z' LIMIT 500").a.mean() == pytest.approx(13, abs=0.5)


def test_new_rows_count_at_once():
    with fit(planted()) as db:
        db("INSERT INTO t (g, a) SELECT 'new', 30 + range / 100 FROM range(150)")
        assert db.value("ESTIMATE PROBABILITY DENSITY OF g = 'new' BY p") == pytest.approx(0.2, abs=0.03)
        assert db("SIMULATE a FROM p GIVEN g = 'new' LIMIT 500").a.median() == pytest.approx(30.75, abs=0.5)


@pytest.mark.parametrize(
    ("name", "expected"), [("a", {"g"}), ("v", {"u"}), ("odd", {"left_coin", "right_coin"}), ("noise", set())]
)
@pytest.mark.parametrize("how", ["rewritten", "retyped"])
def test_a_changed_column_finds_the_partners_that_were_planted(name, expected, how):
    frame = planted()
    # At first the column follows another group.
    with fit(
        frame.assign(
            **{name: (frame.h == "p").map({True: "1", False: "0"}) if how == "retyped" else (frame.h == "p") + 0.0}
        )
    ) as db:
        assert "h" in partners(db, name)
        retype = f"ALTER TABLE t ALTER {name} TYPE DOUBLE;" * (how == "retyped")
        db(
            f"{retype} UPDATE t SET {name} = s.{name} FROM s WHERE s.r = t.rowid",
            {"s": frame.assign(r=frame.index + 1)},
        )
        if name != "odd":
            db(f"ALTER POPULATION p SET STATTYPE OF {name} TO NUMERICAL")
        assert partners(db, name) == expected


def test_numbers_that_were_read_as_text_find_their_partner():
    frame = planted()
    frame["v"] = frame.v.astype(str).mask(frame.index % 50 == 0, "-")
    with fit(frame, "v NOMINAL; GUESS (*)") as db:
        db(".nullify t '-'; ALTER POPULATION p SET STATTYPE OF v TO NUMERICAL")
        assert partners(db, "v") == {"u"}
        rows = db("INFER EXPLICIT v, PREDICT v AS guess FROM p WHERE v IS NOT NULL")
        # The noise has a deviation of 0.2, and v itself one of 0.7.
        assert (rows.v - rows.guess).std() < 0.3


def test_a_retyped_total_finds_all_of_its_parts():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 4)), columns=["a", "b", "c", "noise"])
    frame["total"] = frame.a + frame.b + frame.c + 0.2 * rng.normal(size=3000)
    with fit(frame.round(2), "total NOMINAL; GUESS (*)") as db:
        db("ALTER POPULATION p SET STATTYPE OF total TO NUMERICAL")
        assert partners(db, "total") == {"a", "b", "c"}


def test_a_small_edit_moves_only_the_rows_near_it():
    with fit(planted(3000)) as db:
        before = db.model()
        db("UPDATE t SET g = 'z', a = 13 WHERE rowid = (SELECT min(rowid) FROM t WHERE g = 'x')")
        db("SIMULATE a FROM p LIMIT 1")
        after = db.model()
        assert np.array_equal(before["view_of"], after["view_of"])
        assert not np.array_equal(before["clusters"], after["clusters"])
        for old, new in zip(before["clusters"][:, 64:], after["clusters"][:, 64:], strict=True):
            assert np.array_equal(pd.factorize(old)[0], pd.factorize(new)[0])


@pytest.mark.parametrize(
    "edit", ["UPDATE t SET noise = a WHERE g = 'x'", "DELETE FROM t WHERE a > 99", "UPDATE t SET a = 1 WHERE false"]
)
def test_an_edit_that_no_model_can_see_costs_nothing(edit):
    with fit(planted(), "IGNORE noise; GUESS (*)") as db:
        revision = db.workspace.catalog.population("p").revision
        db(edit)
        assert db.workspace.catalog.population("p").revision == revision


def test_what_was_ensured_outlasts_any_edit():
    with fit(planted()) as db:
        db("ALTER GENERATOR m ENSURE (g, a) INDEPENDENT, ENSURE (u, noise) DEPENDENT")
        db("UPDATE t SET a = 100 * a, g = upper(g), u = exp(u), noise = 50 * c, c = -9 * c, v = 7 * v")
        db("INSERT INTO t SELECT t.* FROM t, range(4)")
        assert "g" not in partners(db, "a")
        assert "u" in partners(db, "noise")


def test_an_edit_during_an_analysis_is_not_missed():
    with fit(planted()) as db:
        job = db.connection.start("ANALYZE m FOR 1 HOUR")
        db("UPDATE t SET a = a + 1000")
        job.cancel()
        assert db("SIMULATE a FROM p LIMIT 500").a.mean() == pytest.approx(1010, abs=1)
