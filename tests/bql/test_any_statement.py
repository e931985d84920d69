"""Whatever is typed ends in a result or in a bayesloom.Error that speaks of the user's own text."""

import random
import re

import pandas as pd
import pytest

import bayesloom

GRAMMAR = {
    "query": [
        "ESTIMATE <constants> BY <population>",
        "ESTIMATE <distinct> <row_columns> FROM <rows> <row_tail>",
        "ESTIMATE <distinct> <row_columns> FROM <rows> <row_tail>",
        "ESTIMATE name, <of_variable> <alias> FROM VARIABLES OF <population> <variable_tail>",
        "ESTIMATE <of_pair> <alias> FROM PAIRWISE VARIABLES OF p <for> <models> <pair_tail>",
        "ESTIMATE SIMILARITY <context> <alias> FROM PAIRWISE <population> <row_pair_tail>",
        "INFER <plain_columns> <confidence> <samples> FROM <rows> <row_tail>",
        "INFER EXPLICIT rowid, <prediction>, <of_row> FROM <rows> <row_tail>",
        "SIMULATE <plain_columns> FROM <population> <bare_given> LIMIT <count>",
        "SIMULATE <variable> IS NULL, <of_row> FROM <population> <bare_given> LIMIT <count> ACCURACY 2",
        "SIMULATE <information> OF <side> WITH <side> <samples> FROM MODELS OF <population>",
        "REGRESS <variable> GIVEN <side> <samples> BY <population>",
        "EXPLAIN PREDICTION OF <variable> FOR (<row_test>) BY <population>",
        "COMPARE GENERATORS FOR p ON <other>",
        "SELECT * FROM (<query>) LIMIT <count>",
        "WITH w AS (<query>) SELECT count(*) FROM w",
        "SELECT rowid, (ESTIMATE PROBABILITY DENSITY OF <variable> = t.<variable> BY p) FROM t LIMIT 2",
        "SELECT s.* FROM few, (SIMULATE <plain_columns> FROM p GIVEN <variable> = few.job, <condition> LIMIT 2) AS s",
        "SELECT t.(<names>), oid FROM t WHERE EXISTS (<query>)",
        "<query> UNION ALL <query>",
    ],
    "population": ["p <models>"],
    "models": ["", "", "", "MODELED BY g", "USING MODEL 1", "MODELLED BY g USING MODELS 0, 2-3"],
    "rows": ["<population>", "<population>", "<other> BY <population>"],
    "other": ["few", "none", "t", "(SELECT pay, job FROM t LIMIT 5)", "(SIMULATE * FROM p LIMIT 3)"],
    "variable": ["pay", "hours", "job", '"site"', "grade", "hired", "noise"],
    "side": ["<variable>", "<variable>", "(<variable>, <variable>)", "(*)"],
    "value": ["40", "-2.5", "1e308", "0", "NULL", "'chef'", "'north'", "'2021-02-03'", "TRUE", ":odd", "(3 * 2)"],
    "fact": ["pay = 50", "job = 'cook'", "grade = 2", "hired = DATE '2021-01-01'", "<variable> = <value>"],
    "range": [
        "pay > 40",
        "hours BETWEEN 20 AND 30",
        "job IN ('chef', 'cook')",
        "site <> 'north'",
        "<value> < <variable> <= <value>",
        "grade NOT IN :some",
        "job IN (SELECT job FROM t WHERE <row_test>)",
        "<variable> <= <value>",
        "<variable> NOT BETWEEN <value> AND <value>",
        "<variable> IS NOT NULL",
    ],
    "condition": ["<fact>", "<fact>", "<range>", "<range>", "rowid = <count>", "<variable>", "<variable> > <variable>"],
    "given": ["", "", "GIVEN (<condition>)", "GIVEN (<condition>, <condition>)"],
    "bare_given": ["", "GIVEN <condition>", "GIVEN <condition> AND <condition>"],
    "event": ["<range>", "<fact>", "<event> AND <range>", "NOT (<event> OR <fact>)"],
    "samples": ["", "USING <count> SAMPLES", "USING 20 SAMPLES"],
    "count": ["0", "1", "3", "7", ":count"],
    "context": ["IN THE CONTEXT OF <variable>", "IN THE CONTEXT OF <variable>", "IN THE CONTEXT OF *", ""],
    "information": ["MUTUAL INFORMATION"],
    "measure": ["DEPENDENCE PROBABILITY", "CORRELATION", "CORRELATION PVALUE"],
    "others": ["EXISTING ROWS (<row_test>)", "HYPOTHETICAL ROWS WITH VALUES ((<fact>), (<fact>, <fact>))"],
    "constant": [
        "<measure> OF <variable> WITH <variable>",
        "<information> OF <side> WITH <side> <given> USING 9 SAMPLES",
        "ENTROPY OF <side> <given> <samples>",
        "PROBABILITY DENSITY OF <fact> <given>",
        "LOG PROBABILITY DENSITY OF (<fact>, <fact>) <given>",
        "PROBABILITY OF (<event>) <given>",
        "PROBABILITY OF (<information> OF <variable> WITH <variable> USING 5 SAMPLES > 0.1)",
        "SIMILARITY OF (<row_test>) TO (<row_test>) <context>",
        "PREDICTIVE RELEVANCE OF (<row_test>) TO <others> <context>",
        "(<constant>) + 1",
    ],
    "constants": ["<constant> <alias>", "<constant>, <constant>"],
    "of_row": [
        "<constant>",
        "PREDICTIVE PROBABILITY OF <side> <given>",
        "LOG PREDICTIVE PROBABILITY OF <side> GIVEN (*)",
        "SURPRISAL OF <side>",
        "PROBABILITY DENSITY OF <variable> = <variable> GIVEN (<variable> = <variable>)",
        "PROBABILITY DENSITY OF pay = (<of_row>)",
        "SIMILARITY TO (<row_test>) <context>",
        "PREDICTIVE RELEVANCE TO <others> AND <others> <context>",
        "CONSENSUS CLUSTER <context>",
        "CONSENSUS CONFIDENCE <context>",
    ],
    "row_columns": ["<of_row> <alias>", "*, <of_row>", "rowid, <variable>, <of_row> AS x", "avg(<of_row>)"],
    "plain_columns": ["*", "<variable> <alias>", "<variable>, <variable>", "p.(<names>)"],
    "prediction": [
        "PREDICT <variable> <alias> CONFIDENCE k <samples>",
        "PREDICT <variable> INTERVAL <share>",
        "IFNULL(PREDICT <variable> WITH CONFIDENCE <share>, NULL)",
    ],
    "share": ["0", "0.9", "0.5", "2"],
    "confidence": ["", "WITH CONFIDENCE <share>"],
    "of_variable": [
        "<measure> WITH <variable>",
        "<information> WITH <side> <given> USING 9 SAMPLES",
        "ENTROPY <given> USING 9 SAMPLES",
        "PROBABILITY DENSITY OF VALUE <value> <given>",
        "PROBABILITY OF (DEPENDENCE PROBABILITY WITH <variable> > 0)",
        "CONSENSUS VIEW",
        "<constant>",
    ],
    "of_pair": ["<measure>", "<information> <given> USING 9 SAMPLES", "COLUMN DEPENDENCY", "max(<measure>)"],
    "names": ["ESTIMATE * FROM VARIABLES OF p <variable_tail>"],
    "for": ["", "FOR <variable>, <variable>", "FOR (<names>)"],
    "alias": ["", "", "AS x"],
    "distinct": ["", "", "DISTINCT"],
    "row_test": ["rowid <= <count>", "oid = 6", "job IS NULL", "pay > 76", "rowid < 4 AND (<of_row>) > 0"],
    "row_tail": [
        "LIMIT <count>",
        "WHERE <row_test>",
        "WHERE <row_test> ORDER BY <of_row> DESC LIMIT <count> OFFSET 1",
        "WHERE rowid < 5 GROUP BY ALL",
    ],
    "variable_tail": ["", "LIMIT <count>", "WHERE name LIKE '%o%'", "ORDER BY <of_variable> LIMIT 2", "WHERE false"],
    "pair_tail": ["", "WHERE name0 < name1 LIMIT <count>", "GROUP BY name0", "WHERE <measure> > 0.5", "WHERE false"],
    "row_pair_tail": ["LIMIT <count>", "WHERE rowid0 < <count>", "WHERE r0.pay > 76 AND r1.job = r0.job LIMIT <count>"],
}
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[\w:.]+|\S""")
_STRAYS = [
    *sorted({token for rules in GRAMMAR.values() for rule in rules for token in _TOKEN.findall(rule)}),
    *";?$[]{}'",
]


def expand(rng, symbol):
    return re.sub(r"<(\w+)>", lambda match: expand(rng, match[1]), rng.choice(GRAMMAR[symbol]))


def garble(rng, statement):
    tokens = _TOKEN.findall(statement)
    place = rng.randrange(len(tokens))
    stray = rng.choice(_STRAYS)
    tokens[place:] = rng.choice([[], tokens[place + 1 :], [stray, *tokens[place:]], [stray, *tokens[place + 1 :]]])
    return " ".join(tokens)


def try_statements(db, staff, seed, count):
    """Returns how many of the ungarbled statements gave a table."""
    rng, n_answered = random.Random(seed), 0
    frames = {"few": staff.head(6).drop(columns="site"), "none": staff.head(0)}
    for _ in range(count):
        whole = expand(rng, "query")
        odd = rng.choice([float("inf"), None, b"\0", [1, 2], pd.Timestamp(0), 2**70, "", {"a": 1}])
        for statement in (whole, garble(rng, whole), garble(rng, whole)):
            try:
                result = db.execute(statement, frames | {"odd": odd, "some": [1, 2], "count": 2})
                n_answered += statement is whole and result is not None
            except bayesloom.Error as error:
                message = str(error)
            except Exception as error:
                error.add_note(f"{statement} with :odd = {odd!r}")
                raise
            else:
                message = "" if result is None else " ".join(map(str, result.columns))
            assert "bayesloom_" not in message, statement
    return n_answered


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
def test_every_statement_ends_in_a_result_or_an_error(db, staff, seed):
    # Many of the grammar's statements mix types or contexts wrongly; enough must get as far as the models.
    assert try_statements(db, staff, seed, 100) > 33
