import numpy as np
import pandas as pd
import pytest
from store_support import Session

MERGE = "MERGE INTO s USING (VALUES (20, 'z'), (5, 'd')) AS n(k, v) ON s.k = n.k"


@pytest.fixture
def small(db):
    db("CREATE TABLE s (k INTEGER PRIMARY KEY, v TEXT); INSERT INTO s VALUES (10, 'a'), (20, 'b'), (30, 'c')")
    return db


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("INSERT INTO s (v, k) VALUES ('d', 5)", "1 10 a, 2 20 b, 3 30 c, 4 5 d"),
        ("INSERT INTO s BY NAME SELECT 'd' AS v, 5 AS k", "1 10 a, 2 20 b, 3 30 c, 4 5 d"),
        (
            "INSERT INTO s (SELECT rowid, v FROM s WHERE rowid > 1 ORDER BY v DESC)",
            "1 10 a, 2 20 b, 3 30 c, 4 3 c, 5 2 b",
        ),
        ("WITH new AS (SELECT 5, 'd') INSERT INTO s FROM new", "1 10 a, 2 20 b, 3 30 c, 4 5 d"),
        ("INSERT OR REPLACE INTO s VALUES (20, 'z'), (5, 'd')", "1 10 a, 2 20 z, 3 30 c, 4 5 d"),
        ("INSERT OR IGNORE INTO s VALUES (20, 'z'), (5, 'd')", "1 10 a, 2 20 b, 3 30 c, 4 5 d"),
        ("INSERT INTO s VALUES (20, 'z') ON CONFLICT DO UPDATE SET v = s.v || excluded.v", "1 10 a, 2 20 bz, 3 30 c"),
        ("UPDATE s SET v = 'z' WHERE oid = 2", "1 10 a, 2 20 z, 3 30 c"),
        ("UPDATE s SET k = 11 WHERE s.rowid = 1", "1 11 a, 2 20 b, 3 30 c"),
        ("UPDATE s AS o SET v = t.g FROM t WHERE t.rowid = o.rowid + 1", "1 10 b, 2 20 a, 3 30 b"),
        (
            "DELETE FROM s WHERE rowid IN (SELECT max(rowid) FROM s); INSERT INTO s VALUES (5, 'd')",
            "1 10 a, 2 20 b, 4 5 d",
        ),
        ("TRUNCATE s; INSERT INTO s VALUES (5, 'd')", "4 5 d"),
        (
            f"{MERGE} WHEN MATCHED THEN UPDATE SET v = n.v WHEN NOT MATCHED THEN INSERT VALUES (n.k, n.v)",
            "1 10 a, 2 20 z, 3 30 c, 4 5 d",
        ),
        (
            f"{MERGE} WHEN MATCHED THEN UPDATE BY NAME WHEN NOT MATCHED THEN INSERT BY NAME",
            "1 10 a, 2 20 z, 3 30 c, 4 5 d",
        ),
    ],
)
def test_each_form_keeps_rowids_and_their_order(small, text, expected):
    assert small(text) is None
    assert ", ".join(small.column("SELECT concat_ws(' ', rowid, k, v) FROM s")) == expected


def test_parameters_frames_and_files(small, tmp_path):
    small("INSERT INTO s VALUES (?, ?)", [1, "'); DROP TABLE s; --"])
    small("INSERT INTO s SELECT * FROM frame", {"frame": pd.DataFrame({"k": [2], "v": ["e"]})})
    small(f"COPY s TO '{tmp_path}/s.csv'; DELETE FROM s; COPY s FROM '{tmp_path}/s.csv'")
    assert small.column("SELECT v FROM s") == ["a", "b", "c", "'); DROP TABLE s; --", "e"]
    assert small.column("SELECT rowid FROM s") == [6, 7, 8, 9, 10]
    small.refuses("DELETE FROM frame", "is a DataFrame", {"frame": pd.DataFrame()})


def test_returning(small):
    assert small("INSERT INTO s VALUES (5, 'd') RETURNING *").to_dict("list") == {"k": [5], "v": ["d"]}
    assert small("DELETE FROM s WHERE k = 20 RETURNING rowid, v").to_dict("list") == {"rowid": [2], "v": ["b"]}
    assert list(small("UPDATE s SET v = 'e' RETURNING rowid, *")) == ["rowid", "k", "v"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("UPDATE s SET v = 'a', rowid = 9", "cannot be changed"),
        ("UPDATE s SET (v, rowid) = ('a', 9)", "cannot be changed"),
        (f"{MERGE} WHEN NOT MATCHED THEN INSERT (rowid, k) VALUES (1, n.k)", "cannot be changed"),
        (f"{MERGE} WHEN NOT MATCHED THEN INSERT", "BY NAME"),
        (f"{MERGE} WHEN MATCHED THEN UPDATE SET *", "BY NAME"),
    ],
)
def test_a_rowid_cannot_be_set(small, text, message):
    small.refuses(text, message)


def test_rowids_survive_the_compaction_of_a_large_file(tmp_path):
    with Session(tmp_path / "a.bdb") as db:
        db("CREATE TABLE t AS SELECT range + 1 AS n FROM range(250000); DELETE FROM t WHERE n % 10 > 0; CHECKPOINT")
        db("INSERT INTO t SELECT range + 250001 FROM range(250000)")
    with Session(tmp_path / "a.bdb") as db:
        assert db("SELECT count(*), count(*) FILTER (rowid = n) FROM t").values.tolist() == [[275_000, 275_000]]


def test_a_new_label_joins_its_variable_at_once(fitted):
    fitted("UPDATE t SET g = 'Added' WHERE rowid = 1")
    assert list(fitted.variables()["g"].labels) == ["a", "b", "Added"]


def test_a_chosen_stattype_guards_its_column(fitted):
    fitted.refuses("UPDATE t SET n = -1 WHERE rowid = 3", "not a count")
    fitted.refuses("INSERT INTO t (x) VALUES ('inf')", "not finite")


def test_a_guessed_stattype_gives_way(db):
    db("CREATE TABLE u AS SELECT n::DOUBLE AS n_visits FROM t; CREATE POPULATION p FOR u (GUESS (*))")
    assert db.variables()["n_visits"].stattype == "counts"
    db("CREATE GENERATOR m FOR p; INITIALIZE 1 MODEL FOR m; ANALYZE m; INSERT INTO u VALUES (-2.5)")
    assert db.variables()["n_visits"].stattype == "numerical"
    assert np.isfinite(db.value("ESTIMATE LOG PROBABILITY DENSITY OF n_visits = -2.5 BY p"))


def test_a_label_in_the_middle_of_an_order_makes_models_relearn_it(db):
    db("CREATE TABLE u AS SELECT x, if(g = 'a', 'low', 'high') AS level FROM t")
    db("CREATE POPULATION p FOR u (x NUMERICAL; level ORDINAL); CREATE GENERATOR m FOR p; INITIALIZE 2 MODELS FOR m")
    db("ANALYZE m; INSERT INTO u VALUES (4, 'medium')")
    assert list(db.variables()["level"].labels) == ["low", "medium", "high"]
    assert db.value("ESTIMATE PROBABILITY DENSITY OF level = 'high' BY p") == pytest.approx(0.5, abs=0.1)


def test_blanks_can_be_filled_from_the_models(fitted):
    fitted("UPDATE t SET g = NULL WHERE rowid <= 4")
    fitted(
        "UPDATE t SET g = f.g FROM (INFER EXPLICIT rowid AS r, PREDICT g FROM p) AS f "
        "WHERE f.r = t.rowid AND t.g IS NULL"
    )
    fitted("INSERT INTO t (x, g) SIMULATE x, g FROM p LIMIT 3")
    assert fitted.column("SELECT g FROM t WHERE rowid <= 4") == ["a", "b", "a", "b"]
    assert fitted.value("SELECT count(g) FROM t") == 63
