import pandas as pd
import pytest
from store_support import Session, two_groups


def test_rowids_follow_the_order_of_the_query(db):
    db("CREATE TABLE u AS SELECT x FROM t ORDER BY x DESC")
    assert db.column("SELECT x FROM u ORDER BY rowid") == sorted(two_groups().x, reverse=True)
    assert db.column("SELECT rowid FROM u") == list(range(1, 61))
    assert list(db("SELECT * FROM u")) == ["x"]


def test_a_table_from_column_definitions_keeps_its_constraints(db):
    db("CREATE TABLE u (k INTEGER PRIMARY KEY, v TEXT DEFAULT 'none', CHECK (k > 0),)")
    db("INSERT INTO u (k) VALUES (5), (3); INSERT INTO u VALUES (4, 'four')")
    assert db("SELECT rowid, * FROM u").values.tolist() == [[1, 5, "none"], [2, 3, "none"], [3, 4, "four"]]
    db.refuses("INSERT INTO u VALUES (6, 'ok'), (5, 'twice')", "Duplicate key")
    db.refuses("INSERT INTO u VALUES (-1, '')", "CHECK")
    db("CREATE TABLE w (k INTEGER REFERENCES u (k)); INSERT INTO w VALUES (5)")
    db.refuses("INSERT INTO w VALUES (77)", "foreign key")
    db("CREATE OR REPLACE TABLE w (k INTEGER REFERENCES u (k)); DROP TABLE w; DROP TABLE u")


def test_other_sources(db, tmp_path):
    frame = pd.DataFrame({"a": [1, 2]})
    frame.to_csv(tmp_path / "f.csv", index=False)
    db("CREATE TABLE u FROM frame; CREATE TABLE v FROM :frame", {"frame": frame})
    db("CREATE TABLE w FROM ?", [tmp_path / "f.csv"])
    db("CREATE TABLE main.z (a) AS VALUES (1), (2)")
    for name in "uvwz":
        assert db.column(f"SELECT a FROM {name}") == [1, 2]
    db("CREATE TABLE guessed AS GUESS SCHEMA FOR t")
    assert db.column('SELECT "column" FROM guessed') == list(two_groups())


def test_a_temporary_table_is_gone_on_reopening(tmp_path):
    with Session(tmp_path / "a.bdb") as db:
        db("CREATE TEMP TABLE u AS SELECT 7 AS a; INSERT INTO u VALUES (8); ALTER TABLE u RENAME TO v")
        assert db("SELECT rowid, a FROM v").values.tolist() == [[1, 7], [2, 8]]
        db.refuses("CREATE POPULATION FOR v (a COUNTS)", "TEMP")
    with Session(tmp_path / "a.bdb") as db:
        assert db.workspace.tables.names() == []
        db("CREATE TABLE v (a INTEGER); INSERT INTO v VALUES (1)")
        assert db.value("SELECT rowid FROM v") == 1


def test_renaming_keeps_the_models(fitted):
    before = fitted.value("ESTIMATE PROBABILITY DENSITY OF x = 8 GIVEN (g = 'b') BY p")
    fitted(
        'ALTER TABLE t RENAME TO "new t"; ALTER TABLE "new t" RENAME x TO "x 2"; '
        'ALTER TABLE "new t" RENAME COLUMN g TO G'
    )
    assert fitted.value("""ESTIMATE PROBABILITY DENSITY OF "x 2" = 8 GIVEN (g = 'b') BY p""") == before
    assert list(fitted.variables()) == ["x 2", "y", "G", "n"]


def test_implicit_objects_follow_their_table(db):
    db("CREATE POPULATION FOR t (GUESS (*)); CREATE GENERATOR FOR t; ALTER TABLE t RENAME TO u")
    assert db.value("SELECT name FROM bayesdb_population") == db.value("SELECT name FROM bayesdb_generator") == "u"
    db.refuses("ALTER POPULATION u RENAME TO q", "Rename the table")
    db.refuses("ALTER GENERATOR u RENAME TO q", "population's name")
    db.refuses("CREATE POPULATION q FOR u (GUESS (*))", "only one")
    db.refuses("CREATE GENERATOR h FOR u", "only one")


def test_columns_come_and_go_around_variables(db):
    db(
        "CREATE POPULATION p FOR t (IGNORE x; GUESS (*)); ALTER TABLE t DROP COLUMN x; "
        "ALTER TABLE t ADD z INT DEFAULT 1"
    )
    db("INSERT INTO t VALUES (0.5, 'a', 1, 0.5, 2)")
    assert list(db("SELECT * FROM t")) == ["y", "g", "n", "spare", "z"]
    assert db.column("SELECT colno FROM bayesdb_variable") == [0, 1, 2, 3]
    db.refuses("ALTER TABLE t DROP COLUMN y", "DROP VARIABLE y")


def test_a_new_type_relearns_the_variable(fitted):
    fitted("ALTER TABLE t ALTER g TYPE BOOLEAN USING g = 'b'")
    assert set(fitted.column("SIMULATE g FROM p LIMIT 50")) == {False, True}
    assert fitted.value("ESTIMATE PROBABILITY DENSITY OF g = true GIVEN (x = 8) BY p") > 0.9
    fitted.refuses("ALTER TABLE t ALTER x TYPE TEXT USING 'word'", "not a number")


def test_dropping(modelled):
    modelled.refuses("DROP TABLE t", "Population 'p' uses")
    modelled("DROP TABLE IF EXISTS nothing; DROP TABLE t CASCADE")
    assert modelled.workspace.tables.names() == modelled.workspace.catalog.generators() == []


def test_tables_in_the_users_own_schema_are_left_to_duckdb(db):
    db("CREATE SCHEMA s; CREATE TABLE s.t (a INT); INSERT INTO s.t VALUES (1); ALTER TABLE s.t RENAME a TO b")
    assert db.column("SELECT b FROM s.t") == [1]
    db("DROP TABLE s.t")
    assert db.value("SELECT count(*) FROM t") == 60


def test_an_index_goes_on_the_stored_table(db):
    db("CREATE UNIQUE INDEX i ON t (x)")
    db.refuses("INSERT INTO t SELECT * FROM t LIMIT 1", "Duplicate key")
    db("DROP INDEX i; INSERT INTO t SELECT * FROM t LIMIT 1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CREATE TABLE u", "FROM or AS, but nothing follows"),
        ("CREATE TABLE u AS", "Expected a query"),
        ("CREATE TABLE u ()", "at least one column"),
        ('CREATE TABLE "" AS SELECT 1', "needs a name"),
        ("CREATE TABLE u FROM 'absent.csv'", "no file 'absent.csv'"),
        ("CREATE TABLE u FROM absent", "no DataFrame named"),
        ("CREATE TABLE u FROM 'f.csv' (DATE = 'DMY')", "Did you mean 'DATES'"),
        ("CREATE TABLE u AS SELECT 1 AS _bayesloom_rowid", "reserved"),
        ("CREATE OR REPLACE TABLE IF NOT EXISTS t AS SELECT 1", "not both"),
        ("CREATE TABLE bayesdb_variable AS SELECT 1", "already"),
        ("ALTER TABLE tt RENAME TO u", "Did you mean 't'"),
        ("ALTER TABLE t RENAME x TO Y", "another column"),
        ("ALTER TABLE t RENAME xx TO z", "Did you mean 'x'"),
        ("ALTER TABLE t DROP _bayesloom_rowid", "reserved"),
        ("DROP TABLE u", "no table named 'u'"),
        ("DROP VIEW t", "is a table"),
        ("CREATE OR REPLACE VIEW t AS SELECT 1", "is a table"),
    ],
)
def test_mistakes(db, text, message):
    db.refuses(text, message)
