"""The SQL side: DuckDB's own SELECT, rowids, parameters, DataFrames, and how a script is cut up."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import bayesloom
from bayesloom.engine.bql.dot_registry import DOT_COMMANDS, DotCommand

FRAME = pd.DataFrame({"a": [5, 6, 7, 8], "g": ["x", "y", "x", "y"], "estimate": [0.5, 1.5, None, 3.5]})


@pytest.fixture(scope="module")
def small():
    with bayesloom.connect() as db:
        db.import_frame("t", FRAME)
        yield db


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 3 - -2, 7 // 2, 2 ** 3, 1 <> 2, 1 >= 2, 'a' || 'b', ' a ', '$x', ':y', '--', 1_000, 1e3, .5, @ -1",
        'SELECT e\'a\\n\'\'b\', $$it\'s$$, $tag$;$tag$, "a" AS "odd "" name" FROM t',
        "SELECT [1, 2, 3][2:], [1, 2, 3][:a - 4], {'k':a}.k, MAP {'k': 1}, a::TEXT, total: a + 1 FROM t",
        "SELECT list_transform([1, 2], lambda x:x + a), [x FOR x IN [a] IF x > 5], struct_pack(k := a) FROM t",
        "SELECT '{\"a\": 1}'::JSON ->> 'a', [1] <@ [1, 2], [1, 2] @> [1], 'ab' ^@ 'a', 'a' !~~ 'b', 5 % 2, 1 << 2",
        "SELECT extract(year FROM DATE '2020-01-01'), substring(g FROM 1), a IS NOT DISTINCT FROM 5 FROM t",
        "SELECT g, sum(estimate) FILTER (a > 5), first(estimate ORDER BY a) FROM t GROUP BY ALL ORDER BY ALL",
        "SELECT quantile_cont(a, 0.5), mode() WITHIN GROUP (ORDER BY a) FROM t GROUP BY ROLLUP (g) ORDER BY 1",
        "SELECT a, lag(a) OVER w FROM t WINDOW w AS (PARTITION BY g ORDER BY a) QUALIFY a > 5 ORDER BY a",
        "SELECT DISTINCT ON (g) * EXCLUDE (estimate) REPLACE (a * 2 AS a) FROM t ORDER BY g, a",
        "SELECT min(COLUMNS(*)), count(*) FROM t",
        "FROM t SELECT a, WHERE (estimate * 2) > 1",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 3), m AS MATERIALIZED (FROM n) FROM m",
        "WITH estimate AS (SELECT 1 AS infer) SELECT infer FROM estimate",
        "(SELECT a FROM t) EXCEPT (SELECT 5) UNION ALL BY NAME SELECT 1 AS b ORDER BY 1",
        "SELECT * FROM t AS l ASOF JOIN t r ON l.a > r.a, LATERAL (SELECT l.a + r.a AS s) ORDER BY s",
        "SELECT * FROM (t NATURAL JOIN (VALUES (5, 'five')) AS v(a, word)), unnest([1]) WITH ORDINALITY",
        "PIVOT t ON g USING max(a) GROUP BY estimate ORDER BY estimate",
        "UNPIVOT t ON a, estimate INTO NAME n VALUE v",
        "VALUES (1, 'a'), (2, 'b')",
        "SELECT a FROM t USING SAMPLE 100 PERCENT ORDER BY a FETCH FIRST 2 ROWS ONLY",
        "SELECT CASE WHEN a BETWEEN 5 AND 6 THEN 1 END, g.upper(), größe FROM (SELECT *, 1 AS größe FROM t)",
        "/* first /* nested */ */ SELECT 1 -- it's a comment; really\n; -- and another",
    ],
)
def test_sql_gives_what_duckdb_gives(small, query):
    with duckdb.connect() as plain:
        plain.register("t", FRAME)
        pd.testing.assert_frame_equal(small.execute(query), plain.execute(query).df())


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT rowid, OID, _rowid_, t.rowid + 0 FROM t WHERE a = 6", [[2, 2, 2, 2]]),
        ("SELECT * FROM t WHERE rowid = 1", [[5, "x", 0.5]]),
        ("FROM main.t WHERE oid = 1", [[5, "x", 0.5]]),
        ("SELECT * EXCLUDE g, 2 * a FROM t ORDER BY rowid LIMIT 1", [[5, 0.5, 10]]),
        ("SELECT max(COLUMNS(*)), count(*) FROM t WHERE rowid < 3", [[6, "y", 1.5, 2]]),
        ("SELECT count(*) FROM (SELECT DISTINCT * EXCLUDE (a, estimate) FROM t WHERE rowid > 0)", [[2]]),
        ("SELECT COLUMNS('i') FROM t WHERE rowid = 1", [[0.5]]),
        ("SELECT COLUMNS('(i)') FROM t WHERE rowid = 1", [[0.5]]),
        ("SELECT COLUMNS(lambda c: c LIKE '%i%' OR c = 'a') FROM t WHERE rowid = 1", [[5, 0.5]]),
        ("SELECT * LIKE '%i%' FROM t WHERE rowid = 1", [[0.5]]),
        ("SELECT t, t.a FROM t WHERE rowid = 1", [[{"a": 5, "g": "x", "estimate": 0.5}, 5]]),
        ("SELECT *, len(struct_keys(f)) FROM frame f WHERE f.rowid = 1", [[5, "x", 0.5, 3]]),
        ("SELECT a, g FROM t AS g WHERE rowid = 1", [[5, "x"]]),
        ("SELECT r.* FROM t l JOIN t AS r ON r.rowid = l.rowid + 3", [[8, "y", 3.5]]),
        ("SELECT rowid FROM (SELECT rowid FROM t WHERE a > 7)", [[4]]),
        ("SELECT a FROM t WHERE (SELECT max(rowid) FROM t AS u WHERE u.g = t.g) = t.rowid ORDER BY a", [[7], [8]]),
        ("WITH t AS (SELECT 9 AS rowid) SELECT * FROM t WHERE rowid = 9", [[9]]),
        ("SELECT * FROM frame WHERE rowid = 2", [[6, "y", 1.5]]),
    ],
)
def test_rowids_count_from_one_and_are_no_part_of_a_star(small, query, expected):
    assert small.execute(query, {"frame": FRAME}).to_numpy().tolist() == expected


@pytest.mark.parametrize(
    "query",
    ["FROM t", "FROM t WHERE i < 0", "FROM t WHERE i = 3", "SELECT word, word, 1.5 FROM t", "SELECT word, 1.5 FROM t"],
)
def test_a_large_result_has_the_dtypes_of_a_small_one(blank_db, query):
    create = """CREATE TABLE t AS SELECT i, nullif(i % 5, 3) AS k, k::TINYINT AS small, k::TEXT AS word, k > 1 AS flag,
        k / 3 AS third, third::FLOAT AS rough, DATE '2020-01-01' + k::INT AS day, day + INTERVAL 1 HOUR AS moment,
        NULL::TEXT AS blank FROM range(30000) AS r(i)"""
    result = blank_db.execute(f"{create}; {query}")
    with duckdb.connect() as plain:
        pd.testing.assert_frame_equal(result, plain.execute(f"{create}; {query}").df())
    result.iloc[:1] = result.iloc[-1:]


def test_a_sum_of_whole_numbers_is_whole(small):
    sums = small.execute("SELECT sum(a), sum(a) FILTER (false), sum(a::HUGEINT << 70) FROM t")
    assert sums.dtypes.tolist() == ["int64", "Int64", "float64"]
    assert sums.iloc[0, 0] == 26


def test_a_column_called_rowid_wins(blank_db):
    blank_db.import_frame("t", pd.DataFrame({"rowid": [10, 20]}))
    assert blank_db.execute("SELECT *, oid FROM t WHERE rowid = 20").to_numpy().tolist() == [[20, 2]]


@pytest.mark.parametrize(
    ("query", "params", "expected"),
    [
        ("SELECT ?, ?", [1, "'; DROP TABLE t; --"], [1, "'; DROP TABLE t; --"]),
        ("SELECT ?2, ?1, ?", (1, 2, 3), [2, 1, 3]),
        ("SELECT :x, @x, $x, :X", {"x": 1, "X": 2, "unused": object()}, [1, 1, 1, 2]),
        ("SELECT :x, :y, :x", [1, 2], [1, 2, 1]),
        ("SELECT ?; SELECT ?", [1, 2], [2]),
        (
            "SELECT :n + 1, :blank IS NULL, 6 IN :values",
            {"n": np.int64(1), "blank": pd.NA, "values": FRAME.a},
            [2, True, True],
        ),
    ],
)
def test_parameters_are_bound(small, query, params, expected):
    assert small.execute(query, params).iloc[0].tolist() == expected


def test_a_dataframe_is_queried_by_name_unless_a_table_has_it(small):
    frames = {"other": pd.DataFrame({"a": [5], "b": [1]}), "t": pd.DataFrame({"a": [0]}), "g": FRAME}
    assert small.execute("SELECT g, other.b FROM t JOIN other USING (a)", frames).to_numpy().tolist() == [["x", 1]]


def test_a_dataframe_keeps_its_dtypes_and_index(small):
    sizes = pd.Categorical(["small", "large"], ["small", "large"], ordered=True)
    frame = pd.DataFrame({7: pd.array([1, 2], "Int8"), "size": sizes}, index=["a", "b"])
    pd.testing.assert_frame_equal(small.execute("FROM frame ORDER BY size", {"frame": frame}), frame)


def test_a_view_can_be_made_and_read(blank_db):
    blank_db.import_frame("t", FRAME)
    assert blank_db.execute("CREATE VIEW v AS SELECT rowid AS r, * FROM t") is None
    assert blank_db.execute("FROM v").columns.tolist() == ["r", *FRAME.columns]


def test_dot_commands_are_cut_out_of_a_script(small, monkeypatch):
    monkeypatch.setitem(DOT_COMMANDS, "draw", DotCommand(lambda call: (call.options, call.query().shape), True))
    monkeypatch.setitem(DOT_COMMANDS, "note", DotCommand(lambda call: call.words, False))
    script = """
        .draw --title='a; b' SELECT a, -- a comment
            g --log FROM t WHERE a > :least
        .note C:\\data '' "x;y" --keep a -- a comment
        SELECT 1
        .note; .draw FROM t;"""
    drawn, words, table, no_words, last = small.run(script, {"least": 5})
    assert drawn == ({"title": "a; b", "log": ""}, (3, 2))
    assert words == ["C:\\data", "", "x;y", "--keep", "a"]
    assert (table.shape, no_words, last) == ((1, 1), [], ({}, (4, 3)))
