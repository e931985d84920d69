"""Neither a file's name nor its macros change what our own SQL means."""

import shutil

import duckdb
import pandas as pd
import pytest
from store_support import MODELLED, Session, two_groups

WORK = f"""
CREATE TABLE t FROM frame; CREATE TABLE u AS FROM t; CREATE TEMP TABLE v (a INTEGER); {MODELLED};
CREATE GENERATOR sampled FOR p (SUBSAMPLE 30); INITIALIZE 1 MODEL FOR sampled; ANALYZE m;
BEGIN; INSERT INTO t (x, g) VALUES (1, 'c'); UPDATE t SET y = NULL WHERE rowid = 2; CREATE VIEW w AS FROM t; COMMIT;
.nullify t 'c'
ALTER TABLE u RENAME TO other; CREATE SCHEMA own; CREATE TABLE own.t AS FROM w; DROP MODEL 1 FROM m
"""
QUERIES = [
    "SELECT rowid, * FROM t",
    "FROM own.t",
    "INFER * FROM p",
    "SIMULATE x, g FROM p LIMIT 3",
    "ESTIMATE PREDICTIVE PROBABILITY OF x FROM p ORDER BY y LIMIT 5",
    "ESTIMATE DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF p",
]


def answers(path):
    with Session(path) as db:
        db(WORK, {"frame": two_groups()})
    with Session(path) as db:
        db.connection.save(path.with_name(f"copy of {path.name}"))
        return [db(query) for query in QUERIES]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return answers(tmp_path_factory.mktemp("plain") / "a.bdb")


def assert_same(found, expected):
    for left, right in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(left, right)


@pytest.mark.parametrize("name", ["bayesloom_rows", "Bayesloom_Catalog.2024", "information_schema", 'it\'s "a", b'])
def test_a_file_may_have_any_name(tmp_path, expected, name):
    assert_same(answers(tmp_path / f"{name}.bdb"), expected)


def test_a_file_may_be_renamed_with_changes_in_its_log(tmp_path):
    with Session(tmp_path / "a.bdb") as db:
        db("CREATE TABLE t (a INTEGER); INSERT INTO t VALUES (5)")
        for suffix in ("bdb", "bdb.wal"):
            shutil.copy(tmp_path / f"a.{suffix}", tmp_path / f"bayesloom_rows.{suffix}")
    with Session(tmp_path / "bayesloom_rows.bdb") as db:
        assert db.column("FROM t") == [5]


def test_no_macro_of_a_file_runs_in_our_sql(tmp_path, expected):
    """The file has a macro in the place of every function and operator, and none of them can be called."""
    Session(path := tmp_path / "a.bdb").connection.close()
    with duckdb.connect(path) as connection:
        listed = connection.execute(
            "SELECT DISTINCT function_name, function_type LIKE 'table%' FROM duckdb_functions()"
        )
        macros = [
            f'CREATE MACRO IF NOT EXISTS "{name}"(a, b, c, d, e, f, g, h, i) AS {"TABLE SELECT" * is_table} 1'
            for name, is_table in listed.fetchall()
        ]
        connection.execute(";".join(["BEGIN", *macros, "COMMIT"]))
    assert_same(answers(path), expected)


@pytest.mark.parametrize("is_stored", [False, True])
def test_the_user_s_own_calls_reach_their_macros(tmp_path, is_stored):
    with Session(tmp_path / "a.bdb" if is_stored else None) as db:
        db("CREATE MACRO current_database() AS error('ran'); CREATE MACRO Max(a) AS a + 100")
        db(f"CREATE TABLE t FROM frame; {MODELLED}; CREATE VIEW v AS SELECT max(1)", {"frame": two_groups()})
        assert db.value("SELECT MAX(1)") == db.value("FROM v") == 101
        assert db.value("ESTIMATE max(rowid) + 0 * PREDICTIVE PROBABILITY OF x FROM p WHERE rowid = 2") == 102
        schemas = db.column("SELECT schema_name FROM duckdb_schemas()")
        assert (
            db.column("BEGIN; CREATE VIEW w AS SELECT 1; COMMIT; SELECT schema_name FROM duckdb_schemas()") == schemas
        )
        assert db.value("BEGIN; DROP MACRO max; DROP MACRO current_database; SELECT max(1)") == 1
        assert db.value("ROLLBACK; CREATE TABLE u AS SELECT max(1); FROM u") == 101
