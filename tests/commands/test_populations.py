import numpy as np
import pandas as pd
import pytest
from store_support import two_groups


def stattypes(db, population="p"):
    return {name: variable.stattype for name, variable in db.variables(population).items()}


@pytest.mark.parametrize(
    "schema",
    [
        "(x NUMERICAL; Y numerical; g NOMINAL; IGNORE n, spare)",
        "WITH SCHEMA {SET STATTYPES OF x, y TO NUMERICAL; SET STATTYPE OF g TO NOMINAL; IGNORE n; IGNORE spare;}",
        'WITH SCHEMA (GUESS STATTYPES FOR (*); MODEL "g" AS categorical; IGNORE n, spare;)',
        "(GUESS x, y; GUESS STATTYPE OF g; n, spare IGNORE)",
    ],
)
def test_spellings_of_a_schema(db, schema):
    db(f'CREATE POPULATION "population" FOR t {schema}')
    assert stattypes(db, "population") == {"x": "numerical", "y": "numerical", "g": "nominal"}


def test_keywords_as_names(db):
    db('CREATE TABLE schema AS SELECT g AS model, x AS "set", y AS guess, n AS ignore FROM t')
    db(
        "CREATE POPULATION population FOR schema (model NOMINAL; SET STATTYPES OF set, "
        "guess TO NUMERICAL; IGNORE ignore)"
    )
    assert list(stattypes(db, "population")) == ["model", "set", "guess"]


def test_guess_schema_counts_null_as_a_value(db):
    db("CREATE TABLE u AS SELECT nullif(g, 'a') AS g, x, 'row ' || rowid AS name FROM t")
    guessed = db("GUESS SCHEMA FOR u")
    assert list(guessed) == ["column", "stattype", "num_distinct", "reason"]
    assert guessed.iloc[:, :3].values.tolist() == [["g", "ignore", 2], ["x", "numerical", 60], ["name", "ignore", 60]]
    pd.testing.assert_frame_equal(db("GUESS SCHEMA FOR frame", {"frame": db("FROM u")}), guessed)
    db("CREATE POPULATION p FOR u")
    assert "g (it has only one value); name (" in db.notes[-1]


def test_stattypes_with_arguments(db):
    db(
        "CREATE POPULATION p FOR t (x NUMERICALRANGED(-10, 20); n CYCLIC(24); g ORDINAL(:order); GUESS (*))",
        {"order": list("bza")},
    )
    variables = db.variables()
    assert variables["x"].support[:2] == (-10, 20)
    assert variables["n"].support[:4] == (0, 24, 1, True)
    assert list(variables["g"].labels) == ["b", "z", "a"]
    db.refuses("INSERT INTO t (x) VALUES (21)", "not between -10 and 20")
    db.refuses("INSERT INTO t (g) VALUES ('c')", "does not list")


def test_a_dataframe_is_copied_again_until_its_table_is_edited(db):
    db("CREATE POPULATION p FOR frame (GUESS (*))", {"frame": two_groups(20)})
    db("CREATE OR REPLACE POPULATION p FOR frame (GUESS (*))", {"frame": two_groups(30)})
    assert db.value("SELECT count(*) FROM frame") == 30
    db("DELETE FROM frame WHERE rowid = 1; CREATE OR REPLACE POPULATION p FOR frame", {"frame": two_groups(40)})
    assert db.value("SELECT count(*) FROM frame") == 29
    db.refuses("CREATE POPULATION q FOR other (z NOMINAL)", "no column", {"other": two_groups()})


def test_informative_blanks_stay_blank_where_they_belong(db):
    db("UPDATE t SET y = NULL WHERE g = 'a'; CREATE POPULATION p FOR t (GUESS (*); INFORMATIVE BLANKS IN y)")
    db("CREATE GENERATOR m FOR p; INITIALIZE 2 MODELS FOR m")
    assert db("SIMULATE y FROM p GIVEN g = 'a' LIMIT 500").y.isna().mean() > 0.85
    assert db("SIMULATE y FROM p GIVEN g = 'b' LIMIT 500").y.isna().mean() < 0.15
    db("ALTER POPULATION p SET BLANKS IN y TO MISSING, DROP RULES")
    assert db("SIMULATE y FROM p LIMIT 100").y.notna().all()


def test_blanks_that_follow_another_column_are_pointed_out(db):
    db("UPDATE t SET y = NULL WHERE g = 'a'; UPDATE t SET x = NULL WHERE rowid <= 30; CREATE POPULATION p FOR t")
    assert db.notes == ["Rules that answers will keep: y is blank where g = 'a'. See LIST RULES OF p."]


def test_an_added_variable_joins_the_models_without_more_iterations(db):
    db(
        "CREATE POPULATION p FOR t (IGNORE y; GUESS (*)); CREATE GENERATOR m FOR p; "
        "INITIALIZE 2 MODELS FOR m; ANALYZE m"
    )
    db("ALTER POPULATION p ADD VARIABLE y, DROP VARIABLE spare, RENAME TO q")
    assert list(stattypes(db, "q")) == ["x", "y", "g", "n"]
    assert db("SIMULATE y FROM q GIVEN g = 'b' LIMIT 500").y.median() == pytest.approx(-8, abs=1)
    assert db.iterations() == [1, 1]


def test_a_new_stattype_is_relearnt(fitted):
    fitted(
        "ALTER POPULATION p SET STATTYPES OF n TO NOMINAL, SET STATTYPE OF y TO IGNORE, "
        "SET STATTYPE OF spare TO numerical"
    )
    assert stattypes(fitted) == {"x": "numerical", "g": "nominal", "n": "nominal", "spare": "numerical"}
    assert set(fitted.column("SIMULATE n FROM p LIMIT 2000")) <= set(two_groups().n)


def test_a_change_made_during_an_analysis_is_caught_up_with(modelled):
    job = modelled.connection.start("ANALYZE m FOR 100 ITERATIONS")
    modelled("ALTER POPULATION p ADD VARIABLE spare")
    assert np.isfinite(modelled("SIMULATE spare FROM p LIMIT 5").spare).all()
    assert job.progress.status == "done"


def test_dropping_and_replacing(modelled):
    modelled.refuses("DROP POPULATION p", "Generator 'm' uses")
    modelled("CREATE POPULATION IF NOT EXISTS p FOR t (GUESS (*))")
    assert len(modelled.iterations()) == 2
    modelled("CREATE OR REPLACE POPULATION p FOR t (GUESS (*)); DROP POPULATION p; DROP POPULATION IF EXISTS p")
    assert modelled("FROM bayesdb_variable").empty
    assert modelled.iterations() == []


@pytest.mark.parametrize(
    ("text", "message", "culprit"),
    [
        ("CREATE POPULATION q FOR t (x NUMERICAL)", "leaves out 'y', 'g', 'n', 'spare'", "(x"),
        ("CREATE POPULATION q FOR t (x NUMERICAL; IGNORE X; GUESS (*))", "named twice", "X;"),
        ("CREATE POPULATION q FOR t (GUESS (*); g NUMERICAL)", "holds 'a', which is not a number", "g N"),
        ("CREATE POPULATION q FOR t (x COUNTS; GUESS (*))", "not a count", "x C"),
        ("CREATE POPULATION q FOR t (n BOOLEAN; GUESS (*))", "cannot be boolean", "n B"),
        ("CREATE POPULATION q FOR t (x DATETIME; GUESS (*))", "other than dates", "x D"),
        ("CREATE POPULATION q FOR t (x numeric; GUESS (*))", "Did you mean 'numerical'", "numeric;"),
        ("CREATE POPULATION q FOR t (x CYCLIC(0); GUESS (*))", "range that rises", "x C"),
        ("CREATE POPULATION q FOR t (n COUNTS(3); GUESS (*))", "nothing in brackets", "n C"),
        ("CREATE POPULATION q FOR t (g NOMINAL(1); GUESS (*))", "holds text", "g N"),
        ("CREATE POPULATION q FOR t (n NOMINAL(1.5); GUESS (*))", "so not 1.5", "n N"),
        ("CREATE POPULATION q FOR t (n NOMINAL(true); GUESS (*))", "so not True", "n N"),
        ('ALTER POPULATION p RENAME TO ""', "needs a name", '""'),
        ("CREATE POPULATION q FOR t (IGNORE x; INFORMATIVE BLANKS IN x; GUESS (*))", "is ignored", "x; G"),
        ("CREATE POPULATION P FOR t (GUESS (*))", "CREATE OR REPLACE POPULATION", "P FOR"),
        ("CREATE POPULATION q FOR empty (GUESS (*))", "'empty' is empty", "empty"),
        ("ALTER POPULATION p ADD VARIABLE x", "variable already", "x"),
        ("ALTER POPULATION p ADD VARIABLE blank numerical", "blank in every row", "blank"),
        ("ALTER POPULATION p RENAME TO q, SET STATTYPE OF g TO COUNTS", "not a number", "g TO"),
        ("ALTER POPULATION p SET STATTYPE OF x, y, g, n TO IGNORE", "at least one", "p SET"),
    ],
)
def test_mistakes_point_at_their_cause(modelled, text, message, culprit):
    modelled("CREATE TABLE empty (a INTEGER); ALTER TABLE t ADD blank DOUBLE")
    assert text[modelled.refuses(text, message).offset :].startswith(culprit)


def test_an_infinite_date_is_refused(db):
    db("CREATE TABLE u AS SELECT x, if(rowid = 1, 'infinity', '2020-01-01')::DATE AS until FROM t")
    db.refuses("CREATE POPULATION FOR u", "date.*'infinity'")
