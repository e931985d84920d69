import pandas as pd
import pytest

import bayesloom

WORK = """
CREATE TABLE u AS SELECT random() AS r, now() AS at, 2::HUGEINT ** 3 AS h, uuid() AS id FROM range(5);
CREATE TEMP TABLE v FROM frame;
CREATE VIEW w AS SELECT 1;
INSERT INTO t (x, g) VALUES (1, 'new');
UPDATE t SET spare = random();
ALTER TABLE t RENAME spare TO other;
DELETE FROM t WHERE rowid = 2;
ALTER POPULATION p ADD VARIABLE other;
ANALYZE m FOR 2 ITERATIONS;
DROP MODEL 0 FROM m
"""
FRAME = {"frame": pd.DataFrame({"a": pd.Categorical(["x", "y"], ordered=True)})}


def test_rollback_undoes_tables_populations_and_models(fitted):
    before, density = fitted.everything(), fitted.value("ESTIMATE PROBABILITY DENSITY OF x = 0 BY p")
    fitted(f"BEGIN; {WORK}", FRAME)
    assert fitted.value("ESTIMATE PROBABILITY DENSITY OF x = 0 BY p") != density
    fitted("ROLLBACK")
    assert fitted.everything() == before
    assert fitted.value("ESTIMATE PROBABILITY DENSITY OF x = 0 BY p") == density


@pytest.mark.parametrize(
    "mistake",
    [
        "SELECT nothing FROM t",
        "SELEC 1",
        "INSERT INTO t (nothing) VALUES (1)",
        "ALTER POPULATION p DROP VARIABLE x, ADD VARIABLE nothing",
        "BEGIN",
    ],
)
def test_a_statement_that_never_ran_leaves_the_transaction_as_it_was(fitted, mistake):
    fitted(f"BEGIN TRANSACTION; {WORK}", FRAME)
    inside = fitted.everything()
    fitted.refuses(mistake, ".")
    fitted.refuses(mistake, ".")
    fitted("COMMIT")
    assert fitted.everything() == inside


@pytest.mark.parametrize(
    "mistake",
    [
        "SELECT g::INTEGER FROM t",
        "INSERT INTO t (n) VALUES (-1)",
        "CREATE OR REPLACE TABLE t AS SELECT error('no')",
        "ESTIMATE g::INTEGER, PREDICTIVE PROBABILITY OF x FROM p",
    ],
)
def test_a_statement_that_fails_as_it_runs_aborts_the_transaction(fitted, mistake):
    before = fitted.everything()
    fitted(f"BEGIN; {WORK}", FRAME)
    for text in (mistake, "SELECT 1", "DELETE FROM t", "SIMULATE x FROM p LIMIT 1"):
        with pytest.raises(bayesloom.Error, match=r"aborted.*ROLLBACK"):
            fitted(text)
    fitted("ROLLBACK")
    assert fitted.everything() == before


@pytest.mark.parametrize("then", ["SELECT 1", "ROLLBACK", "BEGIN; COMMIT"])
def test_values_that_were_seen_are_never_swapped_for_others(db, then):
    db("CREATE TABLE u (n INTEGER, id UUID DEFAULT uuid(), r DOUBLE DEFAULT random(), made TIMESTAMP DEFAULT now())")
    db("BEGIN; INSERT INTO u (n) VALUES (1)")
    with pytest.raises(bayesloom.Error, match="convert"):
        db("SELECT g::INTEGER FROM t")
    with pytest.raises(bayesloom.Error, match="Nothing was saved"):
        db("COMMIT")
    db(then)
    assert db("FROM u").empty


def test_an_analysis_saves_nothing_once_its_transaction_is_aborted(fitted):
    job = fitted.connection.start("BEGIN; ANALYZE m FOR 1 HOUR CHECKPOINT 1 ITERATION")
    with pytest.raises(bayesloom.Error, match="aborted"):
        fitted("SELECT g::INTEGER FROM t")
    job.join()
    assert len(fitted("ROLLBACK; SIMULATE x FROM p LIMIT 1")) == 1
    assert fitted.iterations() == [1, 1]


def test_a_stray_end_is_an_error(db):
    db.refuses("COMMIT", "No transaction")
    db.refuses("ROLLBACK", "No transaction")


def test_rollback_stops_the_analysis_inside_it(fitted):
    job = fitted.connection.start("BEGIN; ANALYZE m FOR 1 HOUR CHECKPOINT 1 ITERATION")
    fitted("ROLLBACK")
    assert job.done
    assert fitted.iterations() == [1, 1]


def test_rollback_spares_an_analysis_that_began_before(modelled):
    modelled.connection.start("ANALYZE m FOR 30 ITERATIONS")
    modelled("BEGIN; ROLLBACK")
    assert modelled.iterations() == [30, 30]
