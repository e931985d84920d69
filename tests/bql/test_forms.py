"""What each query form returns: its columns, its rows and their order, and how it nests."""

import numpy as np
import pandas as pd
import pytest

import bayesloom

VARIABLES = ["Pay", "hours", "job", "site", "grade", "hired", "noise"]
SURPRISE = "PREDICTIVE PROBABILITY OF hours"


@pytest.fixture(scope="module")
def scored(db):
    """Every row with its score, for pandas to filter and sort."""
    return db.execute(f"ESTIMATE rowid, *, {SURPRISE} AS s FROM p")


@pytest.mark.parametrize(
    ("query", "columns"),
    [
        ("ESTIMATE pay, t.JOB, oid, pay  +  1, hours h FROM p", ["Pay", "job", "oid", "pay + 1", "h"]),
        ("ESTIMATE * EXCLUDE (hired, noise), Surprisal of pay FROM p", ["name", *VARIABLES[:5], "Surprisal of pay"]),
        ("ESTIMATE * FROM VARIABLES OF p", ["name"]),
        ("ESTIMATE name, stattype, colno FROM COLUMNS OF p MODELED BY g", ["name", "stattype", "colno"]),
        ("ESTIMATE CORRELATION FROM PAIRWISE VARIABLES OF p", ["population_id", "name0", "name1", "value"]),
        ("ESTIMATE COLUMN DEPENDENCY FROM PAIRWISE VALUES OF g", ["population_id", "name0", "name1", "value"]),
        (
            "ESTIMATE CORRELATION AS r, CORRELATION PVALUE FROM PAIRWISE COLUMNS OF p",
            ["population_id", "name0", "name1", "r", "CORRELATION PVALUE"],
        ),
        ("ESTIMATE SIMILARITY AS similarity FROM PAIRWISE p ORDER BY similarity", ["rowid0", "rowid1", "similarity"]),
        ("ESTIMATE ENTROPY OF job AS h, 1 + 1 WITHIN p USING ANALYSES 0-1", ["h", "1 + 1"]),
        ("INFER PAY, job AS j, rowid FROM p", ["PAY", "j", "rowid"]),
        ("INFER * FROM p", ["name", *VARIABLES]),
        ("INFER EXPLICIT PREDICT pay AS x CONFIDENCE k INTERVAL 0.5 FROM p", ["x", "k", "x_low", "x_high"]),
        ("SIMULATE pay, job AS j FROM p LIMIT 2", ["pay", "j"]),
        ("SIMULATE pay / hours, job FROM p LIMIT 2 ACCURACY 3", ["pay / hours", "job"]),
        ("SIMULATE * FROM p LIMIT 0", VARIABLES),
        ("SIMULATE p.(ESTIMATE * FROM VARIABLES OF p LIMIT 2) FROM p LIMIT 1", ["Pay", "hours"]),
        ("SELECT t.(ESTIMATE * FROM VARIABLES OF p WHERE name = 'PAY') FROM t", ["Pay"]),
        ("SIMULATE MUTUAL INFORMATION OF job WITH site FROM MODELS OF p", ["mi"]),
        ("SELECT (ESTIMATE ENTROPY OF job BY p)", ["(ESTIMATE ENTROPY OF job BY p)"]),
    ],
)
def test_columns(db, query, columns):
    assert db.execute(query).columns.tolist() == columns


def test_variables_and_their_pairs_come_in_table_order(db):
    assert db.execute("ESTIMATE name, colno FROM VARIABLES OF p").to_numpy().tolist() == [
        [name, number] for number, name in enumerate(VARIABLES, 1)
    ]
    pairs = db.execute("ESTIMATE CORRELATION FROM PAIRWISE VARIABLES OF p FOR job, (SELECT 'pay' AS name)")
    assert (pairs.name0 + " " + pairs.name1).tolist() == ["Pay Pay", "Pay job", "job Pay", "job job"]


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        ("LIMIT 3 OFFSET 2", lambda rows: rows[2:5]),
        (
            "WHERE job = 'chef' AND hours BETWEEN 30 AND 40 LIMIT 4",
            lambda rows: rows.query("job == 'chef' and 30 <= hours <= 40")[:4],
        ),
        ("WHERE s < 0.02 AND site = 'north' LIMIT 4", lambda rows: rows.query("s < 0.02 and site == 'north'")[:4]),
        (
            f"WHERE rowid = 1 OR {SURPRISE} < 0.01 AND grade > 2",
            lambda rows: rows.query("rowid == 1 or s < 0.01 and grade > 2"),
        ),
        (
            "WHERE t.rowid IN (SELECT rowid FROM t ORDER BY hours LIMIT 9) LIMIT 5",
            lambda rows: rows.nsmallest(9, "hours").sort_index()[:5],
        ),
        ("ORDER BY s LIMIT 5", lambda rows: rows.nsmallest(5, "s")),
        (
            "QUALIFY rank() OVER (PARTITION BY site ORDER BY s) = 1 ORDER BY rowid",
            lambda rows: rows.loc[rows.groupby("site").s.idxmin().sort_values()],
        ),
        (
            "WHERE grade > 1 ORDER BY hours DESC LIMIT 2 OFFSET 1",
            lambda rows: rows[rows.grade > 1].nlargest(3, "hours")[1:],
        ),
        ("WHERE false", lambda rows: rows[:0]),
    ],
)
def test_a_tail_means_what_it_would_over_the_whole_result(db, scored, tail, expected):
    result = db.execute(f"ESTIMATE rowid, {SURPRISE} AS s FROM p {tail}")
    pd.testing.assert_frame_equal(result, expected(scored)[["rowid", "s"]].reset_index(drop=True))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (f"sum({SURPRISE})", lambda rows: rows.s.sum()),
        (f"geomean({SURPRISE})", lambda rows: rows.s.map(lambda s: s ** (1 / len(rows))).prod()),
        (f"max({SURPRISE}) OVER ()", lambda rows: rows.s.max()),
        (f"round({SURPRISE}, 12)", lambda rows: rows.s[0]),
    ],
)
def test_a_limit_does_not_cut_an_aggregate_short(db, scored, columns, expected):
    assert db.execute(f"ESTIMATE {columns} FROM p LIMIT 1").iloc[0, 0] == pytest.approx(expected(scored))


def test_distinct_and_group_by_apply_to_every_form(db):
    assert len(db.execute("ESTIMATE DISTINCT site FROM p")) == 2
    assert len(db.execute("ESTIMATE DISTINCT stattype FROM VARIABLES OF p")) == 4
    means = db.execute("ESTIMATE avg(SIMILARITY) FROM PAIRWISE p WHERE rowid0 <= 3 GROUP BY rowid0 ORDER BY rowid0")
    pairs = db.execute("ESTIMATE SIMILARITY FROM PAIRWISE p WHERE rowid0 <= 3")
    assert means.value.tolist() == pytest.approx(pairs.groupby("rowid0").value.mean().tolist())
    assert means.rowid1.isna().all()


def test_pairs_of_rows_can_be_chosen_by_their_cells(db, staff):
    pairs = db.execute("ESTIMATE r0.hours - r1.hours FROM PAIRWISE p WHERE r0.job IS NULL AND r1.rowid <= 2")
    assert pairs.to_numpy().tolist() == [
        [a, b, staff.hours[a - 1] - staff.hours[b - 1]] for a in (6, 7) for b in (1, 2)
    ]


@pytest.mark.parametrize(
    "head",
    [
        "INFER ROWID, pay, hours AS h WITH CONFIDENCE 0.3",
        "INFER EXPLICIT oid AS id, PREDICT job, PREDICT hired CONFIDENCE k INTERVAL 0.5, PREDICT grade",
        "ESTIMATE CONSENSUS CLUSTER IN THE CONTEXT OF pay, SURPRISAL OF pay",
    ],
)
def test_a_result_is_the_same_whether_or_not_sql_has_more_to_do(db, head):
    pd.testing.assert_frame_equal(db.execute(f"{head} FROM p"), db.execute(f"{head} FROM p ORDER BY rowid"))


def test_infer_changes_only_blanks(db, staff):
    filled = db.execute("INFER * FROM p")
    pd.testing.assert_frame_equal(filled.mask(staff.isna()), staff)
    assert filled.notna().all(axis=None)
    assert filled.Pay[[4, 5]].tolist() == pytest.approx([30, 70], abs=4)


def test_infer_filters_on_stored_values_and_sorts_by_filled_ones(db):
    assert db.execute("INFER rowid, pay AS x FROM p WHERE x IS NULL ORDER BY -pay").rowid.tolist() == [6, 5]


def test_a_prediction_never_sees_its_own_cell(db, staff):
    query = "INFER EXPLICIT PREDICT pay FROM frame BY p"
    pd.testing.assert_frame_equal(
        db.execute(query, {"frame": staff.assign(Pay=999.0)}), db.execute(query, {"frame": staff.drop(columns="Pay")})
    )


def test_a_column_of_blanks_in_another_table_is_filled_whatever_its_type(db, staff):
    frame = staff.head(2).assign(site=float("nan"), Pay=None)
    filled = db.execute("INFER site, pay FROM frame BY p", {"frame": frame})
    assert filled.site.tolist() == ["south", "north"]
    assert filled.pay.tolist() == pytest.approx([30, 70], abs=4)


def test_an_outlier_is_the_most_surprising_cell_and_gets_a_suggestion(db, staff):
    frame = staff.assign(hours=staff.hours.mask(staff.index == 10, 900))
    query = "INFER EXPLICIT rowid, PREDICT hours FROM frame BY p ORDER BY SURPRISAL OF hours DESC LIMIT 1"
    assert db.execute(query, {"frame": frame}).iloc[0].tolist() == pytest.approx([11, 25], abs=3)


@pytest.mark.parametrize(
    "asked",
    ["OF (job = 'chefs')", "OF (job <> 'chefs')", "OF (job IN ('chef', 'chefs'))", "DENSITY OF job = 'chefs'"],
)
def test_a_misspelt_label_in_an_event_is_pointed_out(db, asked):
    with pytest.warns(bayesloom.BayesloomWarning, match="no label 'chefs'. Did you mean 'chef'") as caught:
        db.execute(f"ESTIMATE PROBABILITY {asked} BY p")
    assert len(caught) == 1


@pytest.mark.filterwarnings("error::bayesloom.BayesloomWarning")
def test_a_new_label_that_is_read_from_a_row_gets_no_warning(db):
    chances = db.execute("ESTIMATE PROBABILITY DENSITY OF job = (job || 's') FROM p LIMIT 3").iloc[:, 0]
    assert (chances.dropna() < 0.01).all()


@pytest.mark.filterwarnings("ignore:'job' has no label")
def test_an_unseen_label_is_unlikely_but_possible(db):
    chances = db.execute("ESTIMATE PROBABILITY DENSITY OF job = 'pilot', PROBABILITY OF (job = 'pilot') BY p").iloc[0]
    assert 0 < chances.iloc[0] == pytest.approx(chances.iloc[1])
    assert chances.iloc[0] < 0.01
    either = db.execute("ESTIMATE PROBABILITY OF (job = 'chef') + PROBABILITY OF (job <> 'chef') BY p").iloc[0, 0]
    assert either == pytest.approx(1, abs=1e-12)


def test_a_value_is_tried_on_each_variable_that_can_have_it(db):
    densities = (
        db.execute("ESTIMATE name, PROBABILITY DENSITY OF VALUE 'chef' AS d FROM VARIABLES OF p").set_index("name").d
    )
    assert densities.dropna().index.tolist() == ["job", "site"]
    assert densities["job"] == db.execute("ESTIMATE PROBABILITY DENSITY OF job = 'chef' BY p").iloc[0, 0]


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT s FROM t JOIN (ESTIMATE rowid AS r, {SURPRISE} AS s FROM p) ON t.rowid = r WHERE r <= 3 ORDER BY r",
        f"WITH few AS (SELECT * FROM range(4)) ESTIMATE {SURPRISE} FROM p WHERE rowid IN (FROM few)",
        f"WITH e AS (ESTIMATE {SURPRISE} FROM p) FROM e LIMIT 3",
        f"ESTIMATE {SURPRISE} FROM p LIMIT 1 UNION ALL ESTIMATE {SURPRISE} FROM p WHERE rowid > 1 LIMIT 3",
        f"SELECT (ESTIMATE {SURPRISE} FROM p WHERE rowid = o.rowid) FROM t AS o WHERE o.rowid <= 3 ORDER BY o.rowid",
        "SELECT (ESTIMATE PROBABILITY DENSITY OF hours = t.hours BY p) FROM t WHERE rowid <= 3 ORDER BY rowid",
        "ESTIMATE PROBABILITY DENSITY OF hours = (SELECT hours FROM t AS o WHERE o.name = t.name) FROM p LIMIT 3",
        f"ESTIMATE {SURPRISE} FROM p WHERE rowid <= (SELECT count(*) FROM (SIMULATE job FROM p LIMIT 3))",
    ],
)
def test_bql_and_sql_nest_in_each_other(db, scored, query):
    assert db.execute(query).iloc[:, 0].tolist() == pytest.approx(scored.s[:3].tolist())


def test_our_own_columns_never_show(db, staff):
    assert db.execute("ESTIMATE r1 FROM PAIRWISE p LIMIT 1").value[0].keys() == set(staff.columns)
    assert db.execute(f"ESTIMATE t, {SURPRISE} FROM p LIMIT 1").t[0].keys() == set(staff.columns)
    assert db.execute(f"ESTIMATE COLUMNS(lambda c: true) FROM p ORDER BY {SURPRISE}").columns.equals(staff.columns)


def test_each_outer_row_gets_draws_of_its_own(db, staff):
    drawn = db.execute("""
        SELECT o.rowid AS id, o.hours, s.* FROM t AS o, LATERAL (
            SIMULATE pay, job, site AS place, hired FROM p GIVEN site = o.site, hours > floor(o.hours) LIMIT 3) AS s
        WHERE o.rowid <= 100""")
    assert drawn.id.value_counts().to_dict() == dict.fromkeys(range(1, 101), 3)
    assert drawn.place.tolist() == staff.site[drawn.id - 1].tolist()
    assert drawn.pay.is_unique
    assert drawn.pay[drawn.hours > 40].mean() == pytest.approx(70, abs=3)
    assert drawn.hired.dtype == staff.hired.dtype


def test_an_outer_row_conditions_a_simulation_as_a_typed_value_would(db):
    shares = db.execute("""
        SELECT (SELECT avg((job = 'chef')::INT) FROM (SIMULATE job FROM p GIVEN site = v.site LIMIT 40000)),
            (ESTIMATE PROBABILITY OF (job = 'chef') GIVEN (site = v.site) BY p)
        FROM (VALUES ('north'), ('south'), (NULL)) AS v(site)""")
    # Four standard errors of a share among 40,000.
    np.testing.assert_allclose(shares.iloc[:, 0], shares.iloc[:, 1], atol=0.01)


def test_an_outer_row_may_hold_a_new_label_unless_it_is_to_be_drawn(db):
    query = "FROM (VALUES ('north'), ('west')) AS v(place), LATERAL (SIMULATE {} FROM p GIVEN site = v.place LIMIT 1)"
    assert db.execute(query.format("pay")).pay.count() == 2
    with pytest.raises(bayesloom.Error, match="no label 'west'"):
        db.execute(query.format("pay, site"))


def test_keywords_serve_as_names(blank_db):
    names = ["estimate", "similarity", "correlation", "predict", "given", "value", "entropy"]
    blank_db.import_frame("infer", pd.DataFrame({name: [0.5, 1.25, 3.0, None] for name in names}))
    blank_db.execute("""CREATE POPULATION simulate FOR infer (GUESS (*));
        CREATE GENERATOR models FOR simulate; INITIALIZE 1 MODEL FOR models""")
    listed = ", ".join(names)
    for query in (
        f"SELECT {listed} FROM infer WHERE (estimate - 1) < (SELECT max(estimate) FROM infer)",
        f"ESTIMATE {listed} FROM simulate MODELED BY models ORDER BY similarity, entropy",
        f"INFER {listed} WITH CONFIDENCE 0 FROM simulate",
        f"INFER EXPLICIT {listed.replace('predict', 'PREDICT predict')} FROM simulate",
        f"SIMULATE {listed} FROM simulate GIVEN given = 1 LIMIT 2",
    ):
        assert blank_db.execute(query).columns.tolist() == names
    density = "ESTIMATE PROBABILITY DENSITY OF value = 1 GIVEN (given = 1), CORRELATION OF correlation WITH value"
    assert blank_db.execute(f"{density} BY simulate").iloc[0, 1] == pytest.approx(1)


def test_simulated_values_keep_their_columns_types(blank_db):
    blank_db.execute("""
        CREATE TABLE t AS SELECT [200, 404][1 + i % 2]::SMALLINT AS code, i % 2 = 0 AS flag,
            DATE '2020-01-01' + i::INT AS day FROM range(40) AS r(i);
        CREATE POPULATION p FOR t (code NOMINAL; GUESS (*)); CREATE GENERATOR FOR p; INITIALIZE 1 MODEL FOR p;
        CREATE TABLE drawn AS SIMULATE * FROM p GIVEN flag = 1, code IN ('200', 404) LIMIT 5""")
    assert blank_db.execute("DESCRIBE drawn").column_type.tolist() == ["SMALLINT", "BOOLEAN", "DATE"]
    assert blank_db.execute("FROM drawn").flag.all()


def test_rows_added_later_are_predicted_and_have_a_cluster(blank_db, staff):
    blank_db.import_frame("t", staff[["Pay", "hours"]])
    blank_db.execute("""CREATE POPULATION p FOR t (GUESS (*)); CREATE GENERATOR FOR p; INITIALIZE 2 MODELS FOR p;
        ANALYZE p; WITH new AS (SELECT 41) INSERT INTO t (hours) FROM new""")
    row = blank_db.execute("""INFER EXPLICIT PREDICT pay, SIMILARITY TO (rowid = 1),
        CONSENSUS CLUSTER IN THE CONTEXT OF pay FROM p WHERE rowid = 301""").iloc[0]
    assert row.iloc[0] == pytest.approx(70, abs=4)
    assert row.iloc[1:].notna().all()


def test_generators_are_compared_on_rows_that_they_have_not_seen(blank_db, staff):
    blank_db.import_frame("t", staff[["Pay", "hours", "site"]][:200])
    blank_db.execute("""CREATE POPULATION p FOR t (GUESS (*));
        CREATE GENERATOR starved FOR p (SUBSAMPLE 6); INITIALIZE 2 MODELS FOR starved;
        CREATE GENERATOR whole FOR p; INITIALIZE 2 MODELS FOR whole""")
    held_out = blank_db.execute("COMPARE GENERATORS FOR p")
    assert held_out[["generator", "n_rows"]].to_numpy().tolist() == [["whole", 40], ["starved", 40]]
    rest = {"rest": staff[200:]}
    scores = blank_db.execute("ESTIMATE LOG PREDICTIVE PROBABILITY OF * AS s FROM rest BY p MODELED BY whole", rest).s
    [best] = blank_db.execute("COMPARE GENERATORS whole FOR p ON rest", rest).itertuples()
    assert (best.log_density, best.standard_error) == pytest.approx((scores.mean(), scores.sem()))


def test_draws_differ_from_run_to_run_and_repeat_in_a_new_connection(tmp_path, staff):
    queries = ["SIMULATE pay FROM p LIMIT 5"] * 2 + ["ESTIMATE MUTUAL INFORMATION OF pay WITH hours BY p"]
    with bayesloom.connect(tmp_path / "staff.bdb") as db:
        db.import_frame("t", staff[["Pay", "hours"]])
        db.execute("CREATE POPULATION p FOR t (GUESS (*)); CREATE GENERATOR FOR p; INITIALIZE 2 MODELS FOR p")
        db.execute("SIMULATE hours FROM p LIMIT 1")
        before = [db.execute(query) for query in queries]
    assert not before[0].equals(before[1])
    with bayesloom.connect(tmp_path / "staff.bdb") as db:
        for query, result in zip(queries, before, strict=True):
            pd.testing.assert_frame_equal(db.execute(query), result, check_exact=True)


def test_diagnostics_describe_each_model(db):
    assert db.diagnostics("G").models.model.tolist() == [0, 1, 2, 3]


def modelled(db, frame, schema="GUESS (*)"):
    db.import_frame("t", frame)
    db.execute(f"CREATE POPULATION p FOR t ({schema}); CREATE GENERATOR FOR p; INITIALIZE 2 MODELS FOR p")
    return db


def test_filled_codes_are_the_column_s_own(blank_db, staff):
    codes = pd.array(np.where(staff.hours > 32, 404, 200), "Int16")
    frame = staff[["hours"]].assign(status=pd.Series(codes).mask(staff.index < 10))
    filled = modelled(blank_db, frame).execute("INFER status FROM p LIMIT 10").status
    pd.testing.assert_extension_array_equal(filled.array, codes[:10])


def test_confidence_tells_a_sure_number_from_a_coin_toss(blank_db):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=400), rng.normal(0, 0.1, (2, 400))
    modelled(blank_db, pd.DataFrame({"x": x, "line": 2 * x + noise[0], "toss": rng.choice([-5, 5], 400) + noise[1]}))
    query = """SELECT median(k), median(y_high - y_low)
        FROM (INFER EXPLICIT PREDICT {} AS y CONFIDENCE k INTERVAL 0.9 FROM p)"""
    (sure, narrow), (unsure, wide) = (blank_db.execute(query.format(name)).iloc[0] for name in ("line", "toss"))
    assert sure > 0.9
    assert narrow < 1
    assert unsure < 0.6
    assert wide > 9


def test_an_outlier_in_the_table_is_still_the_most_surprising(blank_db, staff):
    modelled(blank_db, staff[["Pay", "hours", "site"]].assign(hours=staff.hours.mask(staff.index == 10, 90)))
    assert blank_db.execute("ESTIMATE rowid FROM p ORDER BY SURPRISAL OF hours DESC LIMIT 1").rowid[0] == 11


def test_a_blank_that_does_not_apply_stays_blank(blank_db, staff):
    frame = staff[["site"]].assign(bonus=staff.hours.where(staff.site == "north"))
    modelled(blank_db, frame, "GUESS (*); INFORMATIVE BLANKS IN bonus")
    assert blank_db.execute("INFER bonus FROM p").bonus.isna().equals(frame.bonus.isna())
    assert blank_db.execute("ESTIMATE PROBABILITY OF (bonus IS NULL) GIVEN (site = 'south') BY p").iloc[0, 0] > 0.95
    assert blank_db.execute("SIMULATE bonus FROM p GIVEN bonus IS NOT NULL LIMIT 50").bonus.notna().all()


def test_ordinal_labels_compare_by_their_order(blank_db):
    sizes = ["small", "medium", "large"]
    modelled(blank_db, pd.DataFrame({"size": pd.Categorical(sizes * 20, sizes, ordered=True)}))
    assert set(blank_db.execute("SIMULATE size FROM p GIVEN size > 'small' LIMIT 99")["size"]) == {"medium", "large"}


def test_advice_comes_with_a_dependence_that_the_models_dispute(blank_db, staff):
    modelled(blank_db, staff[["Pay", "hours"]]).workspace.listeners.on_note = (notes := []).append
    blank_db.execute("""ALTER GENERATOR p MODEL (0) ENSURE VARIABLES * INDEPENDENT;
        ESTIMATE DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF p""")
    assert len(notes) == 1
    assert "models disagree" in notes[0]


def test_comparing_two_variables_points_to_simulate(db):
    with pytest.raises(bayesloom.Error, match="SIMULATE both"):
        db.execute("ESTIMATE PROBABILITY OF (pay > hours) BY p")


def test_a_blank_row_is_not_found_similar_by_chance(blank_db, staff):
    frame = staff[["Pay", "hours", "site"]][:100].copy()
    frame.iloc[0] = None
    modelled(blank_db, frame).execute("ALTER GENERATOR p ENSURE VARIABLES * DEPENDENT")
    to_blank, to_full = (blank_db.execute("ESTIMATE SIMILARITY TO (rowid = ?) AS s FROM p", [row]).s for row in (1, 2))
    assert to_blank.tolist() == [1] + [0] * 99
    assert to_full[0] == 0
    assert to_full[1::2].mean() > 0.8


@pytest.mark.parametrize(
    "expression",
    ["PROBABILITY DENSITY OF pay = 50", "PROBABILITY OF (pay > 50)", "MUTUAL INFORMATION OF pay WITH job"],
)
def test_a_row_s_impossible_conditions_give_null(db, staff, expression):
    answers = db.execute(f"ESTIMATE {expression} GIVEN (hours BETWEEN 32 AND hours) AS x FROM p LIMIT 6").x
    assert answers.isna().tolist() == (staff.hours[:6] < 32).tolist()
