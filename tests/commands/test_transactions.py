import pandas as pd
import pytest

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
        "SELECT g::INTEGER FROM t",
        "SELECT nothing FROM t",
        "SELEC 1",
        "INSERT INTO t (n) VALUES (-1)",
        "CREATE OR REPLACE TABLE t AS SELECT error('no')",
        "ALTER POPULATION p DROP VARIABLE x, ADD VARIABLE nothing",
        "ESTIMATE g::INTEGER, PREDICTIVE PROBABILITY OF x FROM p",
        "BEGIN",
    ],
)
def test_a_failed_statement_leaves_the_transaction_as_it_was(fitted, mistake):
    fitted(f"BEGIN TRANSACTION; {WORK}", FRAME)
    inside = fitted.everything()
    fitted.refuses(mistake, ".")
    fitted.refuses(mistake, ".")
    fitted("COMMIT")
    assert fitted.everything() == inside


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
