"""REGRESS against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import bayesloom as bl

TERMS = {"intercept": "Intercept", "x": "x", "site_dum_b": "site[T.b]"}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    clinic, x = np.arange(40).repeat(8), rng.normal(size=320)
    site = rng.choice(["a", "b"], 40)[clinic]
    y = 20 * x + 30 * (site == "b") + 25 * rng.normal(size=40)[clinic] + 30 * np.abs(x) * rng.normal(size=320)
    return pd.DataFrame({"y": y, "x": x, "site": site, "clinic": clinic, "w": rng.uniform(1, 9, 320)})


def regress(table, clauses="", request="", seed=0):
    with bl.connect(seed=seed) as db:
        db.import_frame("t", table)
        db.execute(f"CREATE POPULATION p FOR t (IGNORE clinic, w; GUESS (*)) {clauses}")
        db.execute("CREATE GENERATOR g FOR p; INITIALIZE 2 MODELS FOR g")
        return db.execute(f"REGRESS y GIVEN (x, site) {request} BY p").set_index("variable")


@pytest.mark.parametrize("clauses", ["", "WEIGHTED BY w", "GROUPED BY clinic", "WEIGHTED BY w GROUPED BY clinic"])
def test_complete_rows_give_least_squares_with_robust_errors(table, clauses):
    found = regress(table, clauses, "INTERVAL 0.9")
    model = smf.wls("y ~ x + site", table, weights=table.w if "WEIGHTED" in clauses else 1.0)
    robust = (
        {"cov_type": "cluster", "cov_kwds": {"groups": table.clinic}} if "GROUPED" in clauses else {"cov_type": "HC1"}
    )
    wanted = model.fit(use_t=True, **robust)
    np.testing.assert_allclose(found.coefficient[list(TERMS)], wanted.params[list(TERMS.values())])
    np.testing.assert_allclose(found.loc["x", ["low", "high"]], wanted.conf_int(0.1).loc["x"])
    assert (found.standard_error[list(TERMS)].to_numpy() >= wanted.bse[list(TERMS.values())] - 1e-9).all()
    assert found.coefficient["site_dum_a"] == 0
    assert found.loc["site_dum_a"].isna().sum() == 3


def test_blanks_widen_the_error_and_the_seed_hardly_matters(table):
    holed = table.assign(x=table.x.mask(np.random.default_rng(1).random(320) < 0.3))
    first, second = (regress(holed, seed=seed).loc["x"] for seed in (0, 1))
    assert abs(first.coefficient - second.coefficient) < 0.3 * first.standard_error
    full = smf.ols("y ~ x + site", table).fit()
    assert first.standard_error > full.bse["x"]
    assert first.low < full.params["x"] < first.high


def test_heavy_tails_do_not_make_it_depend_on_the_models():
    rng = np.random.default_rng(2)
    full = pd.DataFrame({"x": rng.lognormal(0, 1.2, 500)})
    full["y"] = full.x * rng.lognormal(0, 0.6, 500)
    holed = full.mask(rng.random(full.shape) < 0.3)
    models = [bl.CrossCat(n_models=1, random_state=seed, refine=bool(seed)).fit(holed) for seed in (0, 1)]
    plain, refined = (model.regress("y", ["x"], interval=0.95).loc["x"] for model in models)
    # The noise of 100 imputations, in a difference of two, is about a tenth of a standard error.
    assert abs(plain.coefficient - refined.coefficient) < 0.3 * refined.standard_error
    assert refined.low < smf.ols("y ~ x", full).fit().params["x"] < refined.high


def test_weights_labels_and_blanks_that_depend_on_the_outcome_leave_no_bias():
    rng = np.random.default_rng(3)
    full = pd.DataFrame({"x": rng.normal(size=4000), "site": rng.choice(["a", "b"], 4000)})
    weights = rng.choice([1.0, 5.0], 4000)
    full["y"] = np.where(weights > 1, 2, 1) * full.x + (full.site == "b") + rng.normal(size=4000)
    holed = full.assign(x=full.x.mask(rng.random(4000) < 0.6 * (full.y > 0)), site=full.site.mask(full.index % 5 == 0))
    model = bl.CrossCat(n_models=1, random_state=0).fit(holed, sample_weight=weights)
    found = model.regress("y", ["x", "site"], interval=0.95).loc[list(TERMS)]
    wanted = smf.wls("y ~ x + site", full, weights=weights).fit().params[list(TERMS.values())]
    # The pooled and the full estimate differ by less than the pooled standard error, as a rule.
    assert (np.abs(found.coefficient - wanted.to_numpy()) < 2 * found.standard_error).all()
    assert (found.standard_error < 0.08).all()


def test_more_simulated_rows_are_no_more_evidence(table):
    error = regress(table, request="USING 50000 SAMPLES").standard_error["x"]
    real = smf.ols("y ~ x + site", table).fit()
    assert 0.8 * real.bse["x"] < error < 1.2 * real.HC1_se["x"]


def test_python_gives_coefficients_or_the_whole_table(table):
    model = bl.CrossCat(n_models=1, random_state=0, refine=False).fit(table.assign(twice=2 * table.x))
    whole = model.regress("y", ["x", "site"], interval=0.95)
    pd.testing.assert_frame_equal(whole, regress(table), check_index_type=False)
    pd.testing.assert_series_equal(model.regress("y", ["x", "site"]), whole.coefficient)
    aliased = model.regress("y", ["x", "twice", "w"], interval=0.95).standard_error
    assert aliased.isna().to_dict() == {"intercept": False, "twice": True, "w": False, "x": True}
