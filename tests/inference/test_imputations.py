"""Imputations keep what is known, and their pooled estimates and intervals are right."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special

import bayesloom as bl


def fit(table, **options):
    return bl.CrossCat(n_models=2, random_state=0, **options).fit(table)


def pooled(formula, tables, family=smf.ols, **options):
    return bl.pool(family(formula, table).fit(**options) for table in tables)


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    table = pd.DataFrame(
        {
            "x": x,
            "visits": pd.array(rng.poisson(np.exp(0.5 * x)), "Int64"),
            "kind": pd.Categorical(np.where(x + rng.normal(size=300) > 0, "up", "down")),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=300), "D"),
            "hour": rng.choice([22, 23, 0, 1], 300),
        },
        index=rng.permutation(300) + 7,
    )
    table = table.mask(rng.random(table.shape) < 0.2)
    return table, fit(table, stattypes={"hour": "cyclic"})


def test_known_cells_stay_and_fills_are_values_of_their_columns(mixed):
    table, model = mixed
    tables = model.imputations(table, 3)
    assert len(tables) == 3
    for completed in tables:
        pd.testing.assert_frame_equal(completed.mask(table.isna()), table)
        assert completed.notna().all().all()
        assert completed.visits.min() >= 0
        assert (completed.day.dt.normalize() == completed.day).all()
    assert (tables[0].x != tables[1].x).equals(table.x.isna())


def test_a_seed_settles_them_and_other_rows_can_be_completed(mixed):
    table, model = mixed
    first, second = (model.imputations(table, 2, random_state=1) for _ in range(2))
    pd.testing.assert_frame_equal(first[1], second[1])
    new = pd.DataFrame({"kind": ["up", "down"] * 100, "x": np.nan})
    means = pd.concat(model.imputations(new, 5)).groupby("kind").x.mean()
    # The known rows' own means, each of about 95 rows with a deviation of 0.8.
    np.testing.assert_allclose(means, table.groupby("kind", observed=True).x.mean(), atol=0.25)
    with pytest.raises(bl.Error, match="whole number"):
        model.imputations(table, 0)


@pytest.mark.parametrize("refine", [True, False])
def test_blanks_that_depend_on_the_outcome_leave_no_bias(refine):
    rng = np.random.default_rng(1)
    full = pd.DataFrame({"x": rng.normal(size=3000), "z": rng.normal(size=3000)})
    full["y"] = full.x + 0.1 * full.z + rng.normal(size=3000)
    holed = full.assign(x=full.x.mask(rng.random(3000) < special.expit(2 * full.y)))
    # From ten imputations, the networks' pooled standard error is itself uncertain by a fifth.
    found, wanted = (
        pooled("y ~ x + z", fit(holed, refine=refine).imputations(holed, 100 if refine else 10)),
        smf.ols("y ~ x + z", full).fit(),
    )
    assert smf.ols("y ~ x + z", holed).fit().params["x"] < 0.85
    # The pooled and the full estimate differ by less than the pooled standard error, as a rule.
    assert ((found.estimate - wanted.params).abs() < 2.5 * found.standard_error).all()
    assert (found.standard_error < 2 * wanted.bse).all()


@pytest.mark.parametrize("is_label", [False, True])
def test_a_mean_is_as_uncertain_as_its_known_cells_leave_it(is_label):
    """Draws from one fitted model would give the error of 222 rows, where there are 80."""
    table = pd.DataFrame(np.random.default_rng(2).normal(size=(400, 2)), columns=["y", "other"])
    table["y"] = (1.0 * (table.y > 0.5) if is_label else table.y).where(table.index < 80)
    tables = fit(table).imputations(table, 150)
    # 150 imputations give a deviation to within 6%.
    assert pooled("y ~ 1", tables).standard_error.item() == pytest.approx(table.y.sem(), rel=0.17)


def test_an_interaction_outlasts_blanks_in_its_predictor():
    rng = np.random.default_rng(3)
    full = pd.DataFrame(rng.normal(size=(1900, 2)), columns=["x", "z"])
    full["y"] = full.x + full.x * full.z + rng.normal(size=1900)
    holed = full.assign(x=full.x.mask(rng.random(1900) < 0.5))
    # The standard error is 0.035. Linear chained equations give 0.6.
    assert pooled("y ~ x * z", fit(holed).imputations(holed, 5)).estimate["x:z"] == pytest.approx(1, abs=0.1)


def test_nearly_empty_columns_do_not_steer_the_other_fills():
    rng = np.random.default_rng(6)
    full = pd.DataFrame({"x": rng.normal(size=2000), "z": rng.normal(size=2000)})
    full = full.assign(twin=full.x + 0.1 * rng.normal(size=2000), y=full.x + full.z + rng.normal(size=2000))
    holed = full.copy()
    holed.loc[rng.random(2000) < 0.4, ["x", "twin"]] = np.nan
    # Two measures of one thing, taken only in a few rows that are unlike the rest.
    is_odd = holed.x.rank(ascending=False) <= 30
    holed["rare"] = (-3 * full.x + 0.3 * rng.normal(size=2000)).where(is_odd)
    holed["again"] = holed.rare + 0.05 * rng.normal(size=2000)
    tables = fit(holed).imputations(holed, 10)
    assert all(table.notna().all().all() for table in tables)
    # The standard errors are 0.03 and 0.015.
    assert pooled("y ~ x + z", tables).estimate["x"] == pytest.approx(1, abs=0.09)
    assert pd.concat(tables).x.mean() == pytest.approx(full.x.mean(), abs=0.05)


def test_a_nearly_empty_outcome_keeps_its_slope():
    rng = np.random.default_rng(7)
    full = pd.DataFrame({"x": rng.normal(size=3000), "z": rng.normal(size=3000)})
    full["y"] = 0.5 * full.x + full.z + rng.normal(size=3000)
    holed = full.assign(x=full.x.mask(rng.random(3000) < 0.3), y=full.y.mask(rng.random(3000) < 0.9))
    found = pooled("y ~ x + z", fit(holed).imputations(holed, 20)).loc["x"]
    # Blanks fell by chance, so the complete rows are unbiased, and say nearly all that can be known.
    complete = smf.ols("y ~ x + z", holed).fit()
    assert found.estimate == pytest.approx(complete.params["x"], abs=complete.bse["x"])
    assert found.standard_error == pytest.approx(complete.bse["x"], rel=0.4)


def test_a_group_s_other_rows_inform_its_blanks():
    rng = np.random.default_rng(4)
    patient = np.arange(100).repeat(6)
    full = pd.DataFrame(
        {"level": rng.normal(size=100)[patient] + 0.4 * rng.normal(size=600), "x": rng.normal(size=600)}
    )
    holed = full.assign(level=full.level.mask(is_blank := rng.random(600) < 0.25))
    [completed] = bl.CrossCat(n_models=2, random_state=0).fit(holed, groups=patient).imputations(holed, 1)
    # Two measurements of one patient have a correlation of 0.86.
    assert completed.level[is_blank].corr(full.level[is_blank]) > 0.7


def test_fills_keep_the_rules():
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"a": rng.integers(100, size=400), "b": rng.integers(100, size=400)}).astype(float)
    table["total"], table["married"] = table.a + table.b, rng.choice(["no", "yes"], 400)
    table["spouse_age"] = np.where(table.married == "yes", rng.integers(20, 80, 400), np.nan)
    table = table.mask(rng.random(table.shape) < 0.1)
    with pytest.warns(bl.BayesloomWarning, match="spouse_age.*does not always apply"):
        tables = fit(table).imputations(table, 2)
    for completed in tables:
        assert (completed.a + completed.b == completed.total).all()
        assert completed.spouse_age.isna().equals(completed.married == "no")


@pytest.mark.parametrize("family", ["crosscat", "mixture(2)"])
def test_bql_lists_the_same_tables_each_time(mixed, family):
    table = mixed[0].reset_index(drop=True)
    with bl.connect() as db:
        db.import_frame("t", table)
        db.execute(f"CREATE POPULATION p FOR t; CREATE GENERATOR g FOR p USING {family}; INITIALIZE 2 MODELS FOR g")
        long = db.execute("INFER * FROM 3 IMPUTATIONS OF p")
        means = db.execute("INFER imputation, avg(x) AS x FROM ? IMPUTATIONS OF p GROUP BY 1 ORDER BY 1", [3])
        rows = db.execute("INFER row FROM 2 IMPUTATIONS OF p WHERE imputation = 2").row
        with pytest.raises(bl.Error, match="take no"):
            db.execute("INFER * WITH CONFIDENCE 0.5 FROM 2 IMPUTATIONS OF p")
    assert rows.tolist() == list(range(1, 301))
    np.testing.assert_allclose(means.x, long.groupby("imputation").x.mean())
    for _, completed in long.groupby("imputation"):
        completed = completed.drop(columns="imputation").reset_index(drop=True)
        assert completed.notna().all().all()
        pd.testing.assert_frame_equal(completed.mask(table.isna()), table)


def test_pool_matches_mice():
    """The expected values are those of pool.scalar(Q, U, n = 25, k = 2) in R's mice."""
    estimates, variances = [1.2, 0.9, 1.5, 1.1], [0.04, 0.05, 0.045, 0.06]
    fits = [SimpleNamespace(params=[q], bse=[u**0.5], df_resid=23) for q, u in zip(estimates, variances, strict=True)]
    [found] = bl.pool(fits).itertuples()
    assert (found.estimate, found.standard_error**2) == pytest.approx((1.175, 0.12687500))
    assert (found.degrees_of_freedom, found.missing_information) == pytest.approx((4.01650318, 0.72528718))
    assert found.high == pytest.approx(2.16235585)


def test_pooling_equal_fits_gives_that_fit(mixed):
    table = mixed[0].dropna().assign(up=lambda rows: 1 * (rows.kind == "up"))
    one = smf.ols("x ~ kind", table).fit()
    found = bl.pool([one, one], interval=0.9)
    np.testing.assert_allclose(found[["low", "high"]], one.conf_int(0.1))
    np.testing.assert_allclose(found.p_value, one.pvalues)
    assert (found.missing_information == 0).all()
    several = sm.MNLogit(table.hour, sm.add_constant(table.x)).fit(disp=0)
    np.testing.assert_allclose(bl.pool([several] * 2).standard_error, several.bse.to_numpy().ravel())
    with pytest.raises(bl.Error, match="two imputations"):
        bl.pool([one])
    with pytest.raises(bl.Error, match="Only some of the fits have the term"):
        bl.pool([one, smf.ols("x ~ up", table).fit()])
    with pytest.raises(bl.Error, match="fitted models"):
        bl.pool([table, table])
