"""Commands are read before a script runs, by a cursor that can say what it wanted."""

import pytest
from store_support import MODELLED, Session, two_groups

import bayesloom
from bayesloom.engine.bql.parser import expand_phrases
from bayesloom.engine.bql.tokens import tokenize
from bayesloom.engine.bql.vocabulary import what_may_follow


def test_a_phrase_stands_for_each_way_to_write_it():
    assert set(expand_phrases("GUESS [STATTYPE/STATTYPES OF] a/b")) == {
        f"GUESS {middle}{last}" for middle in ("", "STATTYPE OF ", "STATTYPES OF ") for last in "ab"
    }


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("INITIALIZE 4 MODELS ^g", "Expected IF NOT EXISTS or FOR, but found g."),
        ("INITIALIZE 4 MODELS IF NOT ^FOR g", "Expected EXISTS, but found FOR."),
        ("ANALYZE g FOR 3^", "HOUR or HOURS, but nothing follows."),
        ("ANALYZE g (SKIP a ^b)", "Expected a comma, a semicolon or ), but found b."),
        ("CREATE POPULATION p FOR t (a^)", "Expected a comma or a stattype, but found )."),
        ("CREATE POPULATION p FOR t (SET STATTYPES OF a ^NOMINAL)", "Expected a comma or TO, but found NOMINAL."),
        ("CREATE GENERATOR g FOR p USING hmm(states = ^)", "Expected a value, but found )."),
        ("CREATE GENERATOR g FOR p USING hmm(a = 1, ^A = 2)", "A is given twice."),
        ("CREATE GENERATOR g FOR p USING crosscat (SET CATEGORY MODEL FOR a ^normal)", "Expected TO or USING"),
        ("ALTER GENERATOR g ENSURE ROWS 1 IN SINGLETON CLUSTER^", "Expected WITHIN, but nothing follows."),
        ("CREATE TABLE u ^SELECT 1", "Expected (, FROM or AS, but found SELECT."),
        ("DROP TABLE u ^now", "Expected CASCADE, RESTRICT or the end of the statement, but found now."),
        ("DROP MODELS ^1-0 FROM g", "The range 1-0 holds no models."),
    ],
)
def test_a_slip_in_a_later_command_is_found_before_anything_runs(blank_db, command, message):
    script = f"CREATE TABLE first AS SELECT 1 AS a; {command}"
    with pytest.raises(bayesloom.Error) as caught:
        blank_db.execute(script.replace("^", ""))
    assert message in caught.value.message
    assert caught.value.offset == script.index("^")
    assert "first" not in set(blank_db.execute("SHOW TABLES").name)


def test_any_number_of_columns_may_be_named_like_keywords():
    with Session() as db:
        db.connection.import_frame("t", two_groups().set_axis(["model", "set", "ignore", "guess", "row"], axis=1))
        db("CREATE POPULATION for FOR t (model, row NUMERICAL; set NUMERICAL; IGNORE guess; GUESS ignore)")
        stattypes = {name: variable.stattype for name, variable in db.variables("for").items()}
    assert stattypes == {"model": "numerical", "set": "numerical", "ignore": "nominal", "row": "numerical"}


def test_brackets_after_a_family_hold_its_arguments_or_else_clauses():
    with Session() as db:
        db.connection.import_frame("t", two_groups())
        db(f"{MODELLED}; CREATE GENERATOR a FOR p USING crosscat (refine = false)")
        db("CREATE GENERATOR b FOR p USING crosscat (SUBSAMPLE (9))")
        a, b = (db.workspace.catalog.generator(name).settings for name in "ab")
    assert (a.options, a.subsample, b.options, b.subsample) == ({"refine": False}, None, {}, 9)


@pytest.mark.parametrize(
    ("typed", "keywords", "kinds"),
    [
        ("DROP POPULATION", {"IF"}, ["population"]),
        ("ANALYZE g FOR 2 ITERATIONS", {"OR", "CHECKPOINT", "WAIT"}, []),
        ("ANALYZE g (QUIET; SUBPROBLEMS (ROW CLUSTERING,", {"ROW", "VARIABLE"}, []),
        ("ANALYZE g (SKIP", set(), ["column"]),
        ("ALTER POPULATION p SET", {"STATTYPE", "STATTYPES", "BLANKS", "WEIGHTS", "GROUPS"}, []),
        ("CREATE POPULATION p FOR t {a, b", set(), ["stattype"]),
        ("INITIALIZE g g", set(), []),
    ],
)
def test_what_may_follow_in_a_command_is_what_its_reader_asks_for(typed, keywords, kinds):
    assert what_may_follow(list(tokenize(typed))) == (keywords, kinds)


def test_the_sql_in_a_command_is_completed_as_a_query():
    assert "SIMULATE" in what_may_follow(list(tokenize("CREATE TABLE u AS"))).keywords
    assert what_may_follow(list(tokenize("DELETE FROM t WHERE"))).kinds == ["column"]
