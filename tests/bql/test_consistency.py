"""On fitted models, different roads to one number agree.

A share among n draws has a standard error of at most 0.5 / sqrt(n); tolerances are about four of those.
"""

import numpy as np
import pytest
from scipy import stats

N_DRAWS = 40_000


@pytest.fixture(scope="module")
def drawn(db):
    return db.execute(f"SIMULATE * FROM p LIMIT {N_DRAWS}")


def value(db, expression):
    return db.execute(f"ESTIMATE {expression} BY p").iloc[0, 0]


def test_the_chain_rule_holds(db):
    parts = ["pay = 50", "job = 'cook' GIVEN (pay = 50)", "grade = 2 GIVEN (pay = 50, job = 'cook')"]
    joint = value(db, "PROBABILITY DENSITY OF (pay = 50, job = 'cook', grade = 2)")
    assert np.prod([value(db, f"PROBABILITY DENSITY OF {part}") for part in parts]) == pytest.approx(joint)


def test_a_density_integrates_to_the_probability_of_its_range(db):
    area = db.execute("""
        ESTIMATE sum(PROBABILITY DENSITY OF pay = pay GIVEN (job = 'chef')) * 0.01
        FROM (SELECT 60.005 + i * 0.01 AS pay FROM range(1200) AS steps(i)) BY p""").iloc[0, 0]
    assert area == pytest.approx(value(db, "PROBABILITY OF (pay BETWEEN 60 AND 72) GIVEN (job = 'chef')"), rel=1e-4)


def test_simulated_frequencies_match_densities(db, drawn):
    for (job, site), share in drawn.value_counts(["job", "site"], normalize=True).items():
        assert share == pytest.approx(value(db, f"PROBABILITY DENSITY OF (job = '{job}', site = '{site}')"), abs=0.01)


@pytest.mark.parametrize(
    ("condition", "is_met"),
    [
        ("hours BETWEEN 28 AND 38", lambda rows: rows.hours.between(28, 38)),
        (
            "job IN ('cook', 'porter') AND grade >= 3",
            lambda rows: rows.job.isin(["cook", "porter"]) & (rows.grade >= 3),
        ),
        ("hired < '2021-01-01' AND site <> 'south'", lambda rows: (rows.hired < "2021") & (rows.site != "south")),
    ],
)
def test_range_conditions_match_rejection_sampling(db, drawn, condition, is_met):
    kept, exact = drawn[is_met(drawn)], db.execute(f"SIMULATE * FROM p GIVEN {condition} LIMIT 5000")
    assert len(exact) == 5000
    assert is_met(exact).all()
    assert stats.ks_2samp(kept.Pay, exact.Pay).pvalue > 1e-3
    assert value(db, f"PROBABILITY OF ({condition})") == pytest.approx(len(kept) / N_DRAWS, abs=0.01)


def test_draws_are_not_sorted_by_cluster(drawn):
    assert abs(drawn.Pay.autocorr()) < 4 / np.sqrt(N_DRAWS)


@pytest.mark.parametrize("grade", range(7))
def test_a_given_value_comes_back(db, grade):
    rows = db.execute("SIMULATE grade, job, pay FROM p GIVEN grade = ?, job = 'cook' LIMIT 20", [grade])
    assert rows[["grade", "job"]].to_numpy().tolist() == [[grade, "cook"]] * 20
    assert rows.grade.dtype == np.int64


def test_a_rowid_conditions_on_the_other_cells_of_its_row(db, staff):
    hours = staff.hours[1]
    assert db.execute("SIMULATE pay FROM p GIVEN rowid = 2 LIMIT 200").pay.median() == pytest.approx(70, abs=3)
    assert db.execute("SIMULATE pay FROM p GIVEN rowid = 9999 LIMIT 200").pay.std() > 15
    others = f"hours = {hours!r}, site = :site, grade = :grade, hired = :hired, noise = :noise".replace(
        "np.float64", ""
    )
    spelt, by_row = db.execute(
        f"""ESTIMATE PROBABILITY DENSITY OF pay = 60 GIVEN (job = 'porter', {others}),
        PROBABILITY DENSITY OF pay = 60 GIVEN (rowid = 2, job = 'porter') BY p""",
        staff.iloc[1].to_dict(),
    ).iloc[0]
    assert by_row == pytest.approx(spelt)


def test_sampled_information_matches_the_exact_sum(db):
    exact = value(db, "MUTUAL INFORMATION OF job WITH site")
    pairs = db.execute("ESTIMATE MUTUAL INFORMATION USING 10000 SAMPLES FROM PAIRWISE VARIABLES OF p")
    matrix = pairs.pivot(index="name0", columns="name1", values="value")
    assert exact > 0.05
    assert matrix.loc["job", "site"] == pytest.approx(exact, abs=0.01)
    assert matrix.loc["job", "job"] == pytest.approx(value(db, "ENTROPY OF job"), abs=0.01)
    assert matrix.equals(matrix.T.rename_axis(index="name0", columns="name1"))


def test_information_obeys_its_chain_rule(db):
    both = value(db, "MUTUAL INFORMATION OF job WITH (site, pay) USING 10000 SAMPLES")
    rest = value(db, "MUTUAL INFORMATION OF job WITH pay GIVEN (site) USING 10000 SAMPLES")
    assert both == pytest.approx(value(db, "MUTUAL INFORMATION OF job WITH site") + rest, abs=0.02)


def test_regression_matches_least_squares_on_simulated_rows(db, drawn):
    fit = db.execute(f"REGRESS pay GIVEN (hours, site) USING {N_DRAWS} SAMPLES BY p").set_index("variable").coefficient
    design = np.column_stack([drawn.hours, np.ones(N_DRAWS), drawn.site == "south"])
    slope, intercept, south = np.linalg.lstsq(design, drawn.Pay, rcond=None)[0]
    assert fit.index.tolist() == ["hours", "intercept", "site_dum_north", "site_dum_south"]
    assert fit.tolist() == [
        pytest.approx(slope, abs=0.05),
        pytest.approx(intercept, abs=2),
        0,
        pytest.approx(south, abs=0.6),
    ]


def test_other_rows_are_scored_like_the_table_s_own(db, staff):
    query = "INFER EXPLICIT LOG PREDICTIVE PROBABILITY OF (*), PREDICT pay CONFIDENCE k FROM {}"
    own = db.execute(query.format("p")).to_numpy()
    shuffled = staff[staff.columns[::-1]].rename(columns=str.upper)
    np.testing.assert_allclose(db.execute(query.format("frame BY p"), {"frame": shuffled}).to_numpy(), own)
    np.testing.assert_allclose(db.execute(query.format("(FROM t) BY p")).to_numpy(), own)


def test_an_explanation_agrees_with_the_queries_that_it_sums_up(db):
    table = db.execute("EXPLAIN PREDICTION OF job FOR (rowid = 5) BY p").set_index("name")
    whole, without = db.execute("""
        ESTIMATE SURPRISAL OF job, SURPRISAL OF job GIVEN (site, grade, hired, noise) FROM p WHERE rowid = 5""").iloc[0]
    assert table.surprise["hours"] == pytest.approx(whole - without)
    assert table.influence["noise"] < 0.01
    assert table.information.notna().tolist() == [False] * 5 + [True]
    assert table.index[-1] == "Pay"


def test_consensus_clusters_find_the_two_kinds_of_worker(db):
    groups = db.execute("""
        ESTIMATE CONSENSUS CLUSTER IN THE CONTEXT OF pay AS k, count(DISTINCT rowid % 2) AS kinds,
            avg(CONSENSUS CONFIDENCE IN THE CONTEXT OF pay) AS sure, count(*) AS n
        FROM p GROUP BY k ORDER BY k LIMIT 2""")
    assert groups.kinds.tolist() == [1, 1]
    assert groups.n.sum() > 270
    assert groups.sure.min() > 0.8
