"""Answers keep the rules, in every direction and for every family."""

import pickle

import numpy as np
import pandas as pd
import pytest
from ruled_tables import broken, invoices, ruled_table

import bayesloom as bl

TABLE = ruled_table(1000)
pytestmark = pytest.mark.filterwarnings("ignore:impute left blanks")


@pytest.fixture(scope="module", params=[True, False], ids=["refined", "plain"])
def model(request):
    return bl.CrossCat(n_models=2, refine=request.param, random_state=0).fit(TABLE)


def holed(table):
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.4)


def share(column, wanted):
    if isinstance(wanted, slice):
        return column.between(wanted.start or -np.inf, wanted.stop or np.inf).mean()
    return column.isin(np.atleast_1d(wanted)).mean()


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"net": 900.0},
        {"time": 1234},
        {"total": 60.0},
        {"leave": "2021-01-01", "high": -5.0},
        {"country": "k1", "ward": "c", "spouse": "p"},
        {"gross": slice(2000, None), "tax": slice(None, 400)},
        {"country": ["k1", "k2"], "low": slice(5, None), "high": slice(None, 8)},
    ],
    ids=str,
)
def test_draws_keep_the_rules_and_their_conditions(model, given):
    drawn = model.sample(1000, given=given, random_state=0)
    assert broken(drawn) == {}
    assert all(share(drawn[name].astype(str) if name == "leave" else drawn[name], given[name]) == 1 for name in given)


def test_draws_keep_the_shares_of_the_table(model):
    drawn = model.sample(5000, random_state=0)
    # A table of 1,000 rows settles a share to about 0.016.
    assert (drawn.married == "no").mean() == pytest.approx((TABLE.married == "no").mean(), abs=0.07)


def test_the_gap_of_an_order_is_drawn_as_it_is_in_each_group():
    rng = np.random.default_rng(0)
    admit, ward = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, 1000), "D"), rng.random(1000) < 0.5
    stay = pd.to_timedelta(rng.exponential(np.where(ward, 2, 10)).round(), "D")
    table = pd.DataFrame({"admit": admit, "leave": admit + stay, "ward": ward})
    drawn = bl.CrossCat(n_models=2, random_state=0).fit(table).sample(5000)
    stays = (drawn.leave - drawn.admit).dt.days
    assert stays.min() == 0
    # The medians of the two exponentials, to the day that they are rounded to.
    assert stays.groupby(drawn.ward).median().tolist() == pytest.approx(np.log(2) * np.array([10, 2]), abs=1.1)


def test_a_small_difference_of_large_numbers_is_drawn_as_it_is():
    rng = np.random.default_rng(0)
    principal = rng.lognormal(7, 1.2, 2000).round(2)
    interest = rng.gamma(3, 20, 2000).round(2)
    table = pd.DataFrame({"total": principal + interest, "principal": principal, "interest": interest})
    model = bl.CrossCat(n_models=2, refine=False, find_rules=False, random_state=0).fit(table)
    model.add_rule("interest = total - principal")
    drawn = model.sample(5000, random_state=0)
    assert model.exceptions(drawn).empty
    levels = [0.1, 0.5, 0.9, 0.99]
    assert np.quantile(drawn.interest, levels) == pytest.approx(np.quantile(interest, levels), rel=0.15)


def test_several_blanks_of_a_row_are_filled_to_agree(model):
    gapped = holed(ruled_table(400, seed=1))
    filled = model.impute(gapped)
    assert broken(filled) == {}
    pd.testing.assert_frame_equal(filled.where(gapped.notna()), gapped)


@pytest.mark.parametrize("column", ["gross", "tax", "admit", "stay", "hour", "minute", "units", "price", "country"])
def test_what_the_rest_of_a_row_settles_is_exact(model, column):
    fresh = ruled_table(100, seed=2)
    predicted = model.predict(fresh, column)
    assert predicted.value.tolist() == fresh[column].tolist()
    assert (predicted.confidence == 1).all()


def test_a_derived_value_may_lie_beyond_those_seen(model):
    assert model.sample(2, given={"gross": 100, "tax": 130}).net.tolist() == [-30, -30]


def test_an_interval_keeps_to_its_side_of_an_order(model):
    predicted = model.predict(TABLE[["low"]], "high", interval=0.99)
    assert (predicted.low >= TABLE.low).all()
    assert (predicted.low < predicted.value).all()


@pytest.mark.parametrize(
    ("event", "given"),
    [
        ({"spouse": "p"}, {"sex": "f"}),
        ({"married": "no"}, {"spouse": "p"}),
        ({"city": "c3"}, {"country": "k1"}),
        ({"sex": "f"}, {"ward": ["a", "c"]}),
        ({"gross": slice(1000, None)}, {"net": slice(None, 900)}),
        ({"high": slice(None, 3)}, {"low": slice(1, None)}),
        ({"time": slice(1230, 1800)}, {"minute": slice(30, None)}),
    ],
    ids=str,
)
def test_the_forms_of_one_question_agree(model, event, given):
    [(name, wanted)], chance = event.items(), model.probability(event, given)
    assert share(model.sample(20_000, given, name, random_state=0)[name], wanted) == pytest.approx(chance, abs=0.02)
    assert model.probability(event | given) / model.probability(given) == pytest.approx(chance, abs=0.02)


def test_what_the_rules_settle_is_certain_or_impossible(model):
    assert model.probability({"net": 750}, {"gross": 1000, "tax": 250}) == 1
    assert model.probability({"net": slice(751, None)}, {"gross": 1000, "tax": 250}) == 0
    assert model.probability({"high": slice(None, -1)}, {"low": 0}) == 0
    assert model.probability({"city": "c0", "country": "k3"}) == 0
    assert model.probability({"spouse": "p"}, {"married": "no"}) == 0
    with pytest.raises(bl.Error, match="impossible"):
        model.sample(1, given={"low": 0, "high": slice(None, -1)})


def test_densities_sum_to_one_over_what_is_allowed(model):
    cities = pd.DataFrame({"city": TABLE.city.unique(), "country": "k1"})
    assert np.exp(model.log_probability(cities, "city")).sum() == pytest.approx(1, abs=0.005)
    days = pd.DataFrame({"admit": pd.Timestamp("2021-01-01"), "leave": pd.date_range("2020-12-01", periods=1200)})
    assert 86_400 * np.exp(model.log_probability(days, "leave")).sum() == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize(
    ("column", "spoil"),
    [
        ("net", lambda t: t.net + 0.05),
        ("high", lambda t: t.low - 0.1),
        ("country", lambda t: np.where(t.country == "k0", "k1", "k0")),
        ("married", lambda t: "no"),
    ],
)
def test_a_row_that_breaks_a_rule_is_unlikely_and_is_left_as_it_is(model, column, spoil):
    sound = TABLE[TABLE.married == "yes"][:50]
    spoilt = sound.assign(**{column: spoil(sound)})
    assert np.isfinite(scores := model.log_probability(spoilt)).all()
    assert (scores < model.log_probability(sound) - 5).all()
    assert (model.surprisal(spoilt)[column] > model.surprisal(sound)[column] + 5).all()
    pd.testing.assert_frame_equal(model.impute(spoilt), spoilt)
    assert model.exceptions(spoilt).row.unique().tolist() == spoilt.index.tolist()


def test_a_regression_takes_predictors_that_never_apply_together():
    rng = np.random.default_rng(0)
    is_owner, amount = rng.random(400) < 0.5, rng.normal(0, 1, 400)
    table = pd.DataFrame({"owner": is_owner, "loan": amount, "rent": amount, "y": 3 * amount + rng.normal(0, 1, 400)})
    table = table.assign(loan=table.loan.where(is_owner), rent=table.rent.mask(is_owner))
    slopes = bl.CrossCat(n_models=2, random_state=0).fit(table).regress("y", n_samples=2000)
    # Far from the 0 that an ignored predictor would have; how near they are to 3 is for the models' own tests.
    assert (slopes[["loan", "rent"]] > 1.5).all()


def test_two_sums_together_settle_what_neither_does():
    x, y = np.random.default_rng(0).integers(100, 900, (2, 200))
    table = pd.DataFrame({"x": x, "y": y, "both": x + y, "lead": x - y})
    model = bl.CrossCat(n_models=1, refine=False, random_state=0).fit(table)
    assert model.impute(table.assign(x=np.nan, y=np.nan)).to_numpy().tolist() == table.to_numpy().tolist()


def test_fills_keep_a_chain_of_equations_with_a_rounded_link():
    filled = bl.CrossCat(n_models=1, refine=False, random_state=0).fit(invoices(300)).impute(holed(invoices(300)))
    assert np.allclose(filled.cost, filled.price * filled.units)
    assert np.allclose(filled.tax, 0.08 * filled.cost, atol=0.0051)
    assert np.allclose(filled.due, filled.cost + filled.tax)


def test_a_row_is_filled_alike_whatever_other_rows_are_filled_with_it():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"kg": rng.normal(75, 12, 1000).round(1), "cm": rng.normal(172, 9, 1000).round()})
    table = table.assign(bmi=(1e4 * table.kg / table.cm**2).round(1), lb=(table.kg * 2.20462).round())
    model, gapped = bl.CrossCat(n_models=1, refine=False, random_state=0).fit(table), holed(table)
    filled = model.impute(gapped)
    assert np.allclose(filled.bmi, 1e4 * filled.kg / filled.cm**2, rtol=0, atol=0.051)
    # The factor is read off rounded pounds, so this rule allows for the rounding of the kilograms too.
    assert np.allclose(filled.lb, 2.20462 * filled.kg, rtol=0, atol=0.5 + 2.21 * 0.05)
    only_results = gapped[gapped.isna().eq([True, True, False, False]).all(axis=1)]
    pd.testing.assert_frame_equal(model.impute(only_results), filled.loc[only_results.index])


def test_fills_keep_two_rounded_products_that_share_a_blank():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"hours": rng.uniform(5, 45, 500).round(1), "rate": rng.lognormal(3, 0.3, 500).round(2)})
    table = table.assign(pay=(table.hours * table.rate).round(2), share=rng.uniform(0.1, 0.4, 500).round(3))
    table["tax"] = (table.pay * table.share).round(2)
    model = bl.CrossCat(n_models=1, refine=False, random_state=0).fit(table)
    filled = model.impute(table.assign(hours=np.nan, rate=np.nan, pay=np.nan))
    assert np.allclose(filled.pay, filled.hours * filled.rate, rtol=0, atol=0.0051)
    assert np.allclose(filled.tax, filled.pay * filled.share, rtol=0, atol=0.0051)


def test_a_sum_and_a_product_together_settle_two_whole_numbers():
    x, y = np.random.default_rng(0).integers(20, 110, (2, 300))
    table = pd.DataFrame({"x": x, "y": y, "lead": x - y, "product": x * y})
    model = bl.CrossCat(n_models=1, refine=False, random_state=0).fit(table)
    assert model.impute(table.assign(x=np.nan, y=np.nan)).to_numpy().tolist() == table.to_numpy().tolist()


def test_a_whole_product_is_split_into_factors_that_it_could_have():
    sides = pd.DataFrame(np.random.default_rng(0).integers(2, 30, (300, 3)), columns=list("abc"))
    table = sides.assign(volume=sides.prod(axis=1))
    filled = (
        bl.CrossCat(n_models=1, refine=False, random_state=0).fit(table).impute(table.assign(a=None, b=None, c=None))
    )
    assert (filled.a * filled.b * filled.c).tolist() == table.volume.tolist()


def test_a_rule_is_added_and_dropped_and_pickled():
    table = TABLE[["low", "high", "sex", "married"]]
    model = bl.CrossCat(n_models=1, refine=False, find_rules=False, random_state=0).fit(table)
    assert model.rules().empty
    model = pickle.loads(pickle.dumps(model.add_rule("low < high").add_rule("sex = 'm' excludes married = 'no'")))
    assert model.rules().rule.tolist() == ["high > low", "sex = 'm' excludes married = 'no'"]
    assert model.sample(2000).query("low >= high or (sex == 'm' and married == 'no')").empty
    assert not model.drop_rule("high >= low").sample(2000).query("low >= high").empty


@pytest.mark.parametrize(
    "family", ["mixture(3, covariance = diagonal)", "kmeans(2)", "naive_bayes(sex)", "bayes_net", "hmm(2)"]
)
def test_every_family_keeps_them(family):
    with bl.connect() as db:
        db.import_frame("t", TABLE)
        db.import_frame("gapped", holed(ruled_table(150, seed=1)))
        db.execute(f"CREATE POPULATION p FOR t; CREATE GENERATOR g FOR p USING {family}; INITIALIZE 1 MODEL FOR g")
        assert broken(db.execute("SIMULATE * FROM p LIMIT 2000")) == {}
        assert broken(db.execute("SIMULATE * FROM p GIVEN net = 900, high < 0, country = 'k2' LIMIT 500")) == {}
        assert broken(db.execute("INFER * FROM gapped BY p")) == {}
        drawn = db.execute("SIMULATE high FROM p GIVEN low > 0 LIMIT 20000")
        chance = db.execute("ESTIMATE PROBABILITY OF (high > 10) GIVEN (low > 0) BY p").iloc[0, 0]
        assert (drawn.high > 10).mean() == pytest.approx(chance, abs=0.02)


def test_two_sums_that_are_nearly_alike_do_not_settle_what_they_leave_open():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"year": rng.integers(2000, 2016, 1000), "month": rng.integers(1, 13, 1000)}, dtype=float)
    table["date"] = table.year + (table.month - 1) / 12
    model = bl.CrossCat(2, dict.fromkeys(table, "numerical"), refine=False, random_state=0).fit(table)
    filled = model.impute(table.assign(year=np.nan, date=np.nan))
    assert filled.year.between(2000, 2015).all()


@pytest.mark.parametrize("target", ["total", "a"])
def test_an_interval_allows_for_the_rounding_of_an_equation(target):
    exact = pd.DataFrame(np.random.default_rng(0).gamma(4, 10, (600, 3)), columns=[*"abc"])
    table = exact.assign(total=exact.sum(axis=1)).round(1)
    found = bl.CrossCat(n_models=1, refine=False, random_state=0).fit(table).predict(table, target, interval=0.9)
    solved = table.a + table.b + table.c if target == "total" else table.total - table.b - table.c
    np.testing.assert_allclose(found["value"], solved)
    # The sum of the rounded parts misses in a third of the rows, and never by more than two steps.
    assert table[target].between(found["low"], found["high"]).mean() > 0.9
    assert (found["high"] - found["low"]).max() < 0.41
