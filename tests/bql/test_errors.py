"""A mistake is named, and a caret points at it. In each statement here, ^ marks that place."""

import pytest

import bayesloom


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ('SELECT ^"huors" FROM t', "There is no column named 'huors'. Did you mean 'hours'?"),
        ("SELECT rowid, *, ^huors FROM t", "Did you mean 'hours'?"),
        ("ESTIMATE ENTROPY OF job, ^huors FROM p", "Did you mean 'hours'?"),
        ("ESTIMATE ENTROPY OF job FROM p WHERE ^huors > 1", "Did you mean 'hours'?"),
        ("SELECT 'é', 1 FROM\n^nowhere", "nowhere does not exist"),
        ("SELECT 1 FROM t WHERE a = ^= = 1", "Syntax error"),
        ("SELECT 1 IN (^'a' 'b')", "Syntax error"),
        ("SELECT ^CAST(name AS INT) FROM t", "Could not convert"),
        ("SELECT ^(1", "never closed"),
        ("SELECT 1^)", "closes nothing"),
        ("SELECT ^'a", "never closed"),
        ("SELECT ^:x", "No value is bound to :x."),
        ("SELECT ^PREDICTIVE PROBABILITY OF pay FROM t", "use ESTIMATE or INFER"),
        ("^.nulify t ''", "Did you mean '.nullify'"),
        ("SIMULATE pay FROM p ^job = 'chef' LIMIT 3", "Expected GIVEN or LIMIT, but found job."),
        ("SIMULATE pay FROM p^", "Expected GIVEN or LIMIT"),
        ("SIMULATE pay FROM p LIMIT ^-1", "whole number"),
        ("SIMULATE pay FROM p GIVEN job = ^'chfe' LIMIT 3", "'job' has no label 'chfe'. Did you mean 'chef'?"),
        ("SIMULATE pay FROM p GIVEN ^job IN ('cook', 'chfe') LIMIT 3", "Did you mean 'chef'?"),
        ("SIMULATE pay FROM p GIVEN job = ^chef LIMIT 3", "single quotes"),
        ("SIMULATE pay FROM p GIVEN hours = ^'many' LIMIT 3", "'hours' is a number, and 'many' is not."),
        ("SIMULATE pay FROM p GIVEN hours = 1, ^hours = 2 LIMIT 3", "given twice"),
        ("SIMULATE pay FROM p ^GIVEN hours > 2, hours < 1 LIMIT 3", "impossible"),
        ("SIMULATE ^name FROM p LIMIT 3", "does not model 'name'"),
        ("SIMULATE ^pya FROM p LIMIT 3", "Did you mean 'Pay'"),
        ("ESTIMATE 1 BY ^q", "no population named 'q'"),
        ("ESTIMATE 1 BY p MODELED BY ^h", "no generator named 'h'"),
        ("ESTIMATE 1 BY p USING MODELS ^2-4", "no model 4"),
        ("ESTIMATE ^PREDICTIVE PROBABILITY OF pay BY p", "belongs in a query FROM a population"),
        ("ESTIMATE ^CORRELATION WITH pay BY p", "write CORRELATION OF a WITH b"),
        ("ESTIMATE ^CORRELATION OF job WITH pay FROM VARIABLES OF p", "write CORRELATION WITH a"),
        ("ESTIMATE ^SIMILARITY IN THE CONTEXT OF pay FROM p", "TO (condition)"),
        ("ESTIMATE SIMILARITY TO ^(pay < 0) FROM p", "No row of 't' meets this condition."),
        ("ESTIMATE ^SIMILARITY TO (rowid = 1) FROM (FROM t) BY p", "rows that the models were fitted to"),
        ("ESTIMATE ^PROBABILITY DENSITY OF pay = 1 GIVEN (pay = 2) BY p", "both a target and a condition"),
        ("ESTIMATE ^MUTUAL INFORMATION OF (pay, job) WITH job BY p", "no variable in common"),
        ("ESTIMATE ^PREDICT pay WITH CONFIDENCE 0 FROM p", "INFER EXPLICIT"),
        ("ESTIMATE site, ^SURPRISAL OF pay FROM p GROUP BY site", '"SURPRISAL OF pay" must appear in the GROUP BY'),
        ("INFER * FROM ^(SELECT 1 AS z) BY p", "None of these columns is a variable"),
        ("REGRESS ^job GIVEN (pay) BY p", "Only a number"),
        ("SELECT (ESTIMATE PROBABILITY DENSITY OF pay = ^t.job BY p) FROM t", "'Pay' is a number"),
        ("SELECT (ESTIMATE SIMILARITY OF (oid = 1) TO (oid = ^o.oid) BY p) FROM t AS o", "use FROM PAIRWISE"),
        ("^CREATE VIEW v AS SIMULATE pay FROM p LIMIT 1", "CREATE TABLE ... AS"),
        ("ESTIMATE DEPENDENCE ^PROBABILTY FROM PAIRWISE VARIABLES OF p", "Did you mean PROBABILITY?"),
        ("ESTIMATE DEPENDENCE PROBABILITY FROM ^pairwse VARIABLES OF p", "Did you mean PAIRWISE?"),
        ("ESTIMATE ^DEPENDANCE PROBABILTY FROM PAIRWISE VARIABLES OF p", "Did you mean DEPENDENCE?"),
        ("^ANALYSE g", "ANALYSE is not a keyword. Did you mean ANALYZE?"),
        ("^ANALYSE t", "Did you mean ANALYZE?"),
        ("SELECT * ^FORM t", "Did you mean FROM?"),
        ("CREATE TABLE u ^FORM 'u.csv'", "Did you mean FROM?"),
        ("SELECT 1 AS a ^INTERSEKT SELECT 2", "meant to be INTERSECT?"),
        ("SELECT ^lot, colum FROM t", "There is no column named 'lot'"),
        ("ESTIMATE ^shard FROM p", "There is no column named 'shard'"),
        ("SELECT * FROM t WHERE job IS NOT ^NUL", "Did you mean NULL?"),
        ("SELECT coalesce(job, ^nul) FROM t", "Did you mean NULL?"),
        ("SELECT ^stat FROM t", "There is no column named 'stat'"),
        ("SELECT pay vale, hours AS limt, ^nope FROM t ord WHERE ord.pay > pow(2, 2)", "no column named 'nope'"),
        ("CREATE TABLE tmp AS SELECT ^nope FROM t", "no column named 'nope'"),
        ("INSERT INTO t\nSELECT ^nope FROM t", "no column named 'nope'"),
        ("SELECT 1 UNION ALL\nSELECT ^nope FROM t", "no column named 'nope'"),
        ("WITH u AS (FROM t)\nESTIMATE ^nope FROM p", "no column named 'nope'"),
        ("INITIALIZE 4 MODELS IF NOT EXISTS FOR g^\nANALYZE g", "Put a semicolon here: ANALYZE starts"),
        ("ANALYZE g WAIT^\nESTIMATE 1 BY p", "semicolon"),
        ("CREATE GENERATOR h FOR p^ INITIALIZE 2 MODELS FOR h", "semicolon"),
        ("SELECT * FROM t^\nESTIMATE ENTROPY OF job BY p", "semicolon"),
        ("SELECT 1^\nSELECT 2", "semicolon"),
        ("SIMULATE pay FROM p LIMIT 3^\n-- And again.\nSIMULATE job FROM p LIMIT 3", "semicolon"),
        ("ESTIMATE pay FROM p WHERE pay > 1^\nESTIMATE CORRELATION FROM PAIRWISE VARIABLES OF p", "semicolon"),
        ("DROP TABLE IF EXISTS u^\nCREATE TABLE u AS SELECT 1", "semicolon"),
        ("CREATE TABLE u FROM 'u.csv'^\nCREATE POPULATION FOR u", "semicolon"),
        ('SELECT * FROM t WHERE job = ^"chef"', "Text goes in single quotes: 'chef'."),
        ('ESTIMATE pay FROM p WHERE job IN (^"chef", "cook")', "single quotes: 'chef'."),
        ('SIMULATE pay FROM p GIVEN job = ^"chef" LIMIT 3', "single quotes: 'chef'."),
        ('UPDATE t SET job = ^"chef"', "single quotes: 'chef'."),
        ("SELECT ^column FROM (GUESS SCHEMA FOR t)", 'double quotes: "column"'),
    ],
)
def test_a_mistake_is_named_and_pointed_at(db, statement, message):
    with pytest.raises(bayesloom.Error) as caught:
        db.execute(statement.replace("^", ""))
    assert message in caught.value.message
    assert caught.value.offset == statement.index("^")
    assert "bayesloom" not in str(caught.value)


@pytest.mark.parametrize(
    "statement",
    ["SELECT ^Year.Built FROM t", "SIMULATE x FROM p GIVEN ^year.built > 1 LIMIT 1", "ESTIMATE 1, ^lot area FROM p"],
)
def test_a_name_that_needs_quotes_is_recognised(blank_db, statement):
    blank_db.execute("""CREATE TABLE t AS SELECT i AS x, i AS "Year.Built", i AS "lot area" FROM range(9) AS r(i);
        CREATE POPULATION p FOR t (x, "Year.Built", "lot area" NUMERICAL)""")
    with pytest.raises(bayesloom.Error, match="in double quotes") as caught:
        blank_db.execute(statement.replace("^", ""))
    assert caught.value.offset == statement.index("^")


def test_plain_sql_takes_no_bql(db):
    with pytest.raises(bayesloom.Error, match="plain SQL"):
        list(db.run("SELECT * FROM (SIMULATE pay FROM p LIMIT 1)", plain_sql=True))


def test_too_many_parameters_are_refused(db):
    with pytest.raises(bayesloom.Error, match="2 values were given for 1 parameter"):
        db.execute("SELECT ?", [1, 2])


def test_a_failed_query_leaves_a_transaction_as_it_was(blank_db):
    blank_db.execute("BEGIN; CREATE TABLE t AS SELECT 1 AS a")
    with pytest.raises(bayesloom.Error):
        blank_db.execute("SELECT b FROM t")
    assert blank_db.execute("COMMIT; FROM t").a.tolist() == [1]


@pytest.mark.parametrize("depth", [90, 5000])
def test_deep_brackets_end_in_a_result_or_an_error(db, depth):
    query = "SELECT * FROM (" * depth + "ESTIMATE " + "(" * 5 + "ENTROPY OF site" + ")" * 5 + " BY p" + ")" * depth
    if depth < 100:
        assert db.execute(query).shape == (1, 1)
    else:
        with pytest.raises(bayesloom.Error, match="nested only"):
            db.execute(query)
