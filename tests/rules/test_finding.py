"""Planted rules are found, in round numbers, and chance gives none."""

import numpy as np
import pandas as pd
import pytest
from ruled_tables import RULES, invoices, ruled_table

from bayesloom.engine.inference.schema import Schema
from bayesloom.engine.rules.choices import RuleChoices, RuleSearch
from bayesloom.engine.rules.report import list_exceptions, list_rules

N = 400


def found(frame, report=list_rules):
    dataset = Schema(frame, {}, []).dataset
    return report(RuleSearch(dataset).rules_in_force(RuleChoices()), dataset)


def of_kind(frame, kind):
    rules = found(frame)
    return rules.rule[rules.kind == kind].tolist()


@pytest.mark.parametrize("share_blank", [0, 0.25])
def test_each_kind_is_found(share_blank):
    table = ruled_table(800)
    holes = pd.DataFrame(np.random.default_rng(1).random(table.shape) < share_blank, columns=table.columns)
    assert set(found(table.mask(holes.assign(spouse=False))).rule) >= RULES.keys()


def test_exceptions_are_the_rows_that_were_spoilt():
    table = ruled_table(800)
    table.loc[[3, 50, 51, 400], "net"] *= 100
    table.loc[[7, 8], ["low", "high"]] = table.loc[[7, 8], ["high", "low"]].to_numpy() + np.array([5, -5])
    table.loc[9, "country"] = "k0" if table.country[9] != "k0" else "k1"
    table.loc[(single := table.index[table.married == "no"][0]), "spouse"] = "p"
    table.loc[(man := table.index[table.sex == "m"][0]), "ward"] = "c"
    rows = (found(table, list_exceptions).set_index("rule").row - 1).groupby("rule").agg(list)
    assert rows["gross = tax + net"] == [3, 50, 51, 400]
    assert rows["high >= low"] == [7, 8]
    assert rows["city fixes country"] == [9]
    assert rows["spouse is blank where married = 'no'"] == [single]
    assert rows["sex = 'm' excludes ward = 'c'"] == [man]


def parts(rng):
    return pd.DataFrame(rng.gamma(4, 10, (N, 8)).round(1), columns=list("abcdefgh"))


@pytest.mark.parametrize(
    ("formula", "rule"),
    [
        (lambda t: t.sum(axis=1).round(1), "y = a + b + c + d + e + f + g + h"),
        (lambda t: (1.8 * t.a + 32).round(1), "y = 1.8 * a + 32"),
        (lambda t: (t.a * 2.20462).round(4), "y = 2.20462 * a"),
        (lambda t: (100 - t.a - t.b).round(1), "y = 100 - a - b"),
        (lambda t: ((t.a + t.b + t.c) / 4).round(3), "y = 0.25 * a + 0.25 * b + 0.25 * c"),
        (lambda t: (100 * t.a / t.b).round(1), "y = 100 * a / b"),
        (lambda t: t.a * t.b * t.c, "y = a * b * c"),
        (lambda t: (1e4 * t.a / t.b**2).round(1), "y = 10000 * a / b ^ 2"),
        (lambda t: (t.a + t.b).astype("float32"), "y = a + b"),
    ],
)
def test_a_formula_is_recovered(formula, rule):
    table = parts(np.random.default_rng(0))
    assert of_kind(table.assign(y=formula(table)), "equation") == [rule]


@pytest.mark.parametrize("seed", range(10))
def test_parts_may_have_been_rounded_after_their_sum_was_taken(seed):
    exact = pd.DataFrame(np.random.default_rng(seed).gamma(4, 10, (N, 3)), columns=list("abc"))
    rules = found(exact.assign(y=exact.sum(axis=1)).round(1))
    assert rules[["rule", "exceptions"]].to_numpy().tolist() == [["y = a + b + c", 0]]


def test_a_part_that_is_seldom_there_is_no_exception():
    rng = np.random.default_rng(0)
    table = parts(rng).assign(refund=np.where(np.arange(N) % 50, 0, rng.gamma(4, 2, N).round(1)))
    assert of_kind(table.assign(y=(table.a + table.b - table.refund).round(1)), "equation") == ["y = a + b - refund"]


def test_times_add_up_in_any_unit():
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2024-01-01", tz="Europe/Paris") + pd.to_timedelta(rng.integers(0, 10**7, N), "s")
    wait, minutes = pd.to_timedelta(rng.integers(0, 4000, N), "s"), rng.integers(5, 200, N)
    table = pd.DataFrame({"start": start, "wait": wait, "length": minutes})
    table["end"] = start + wait + pd.to_timedelta(minutes, "min")
    assert of_kind(table, "equation") == ["end = start + wait + length minutes"]


def test_dates_add_up_as_digits_and_as_local_midnights():
    rng = np.random.default_rng(0)
    days, first, stay = (
        pd.date_range("2021", periods=800, tz="Europe/Paris"),
        rng.integers(0, 700, N),
        rng.poisson(9, N),
    )
    for dates in (days, days.strftime("%Y%m%d").astype(int)):
        rules = found(pd.DataFrame({"admit": dates[first], "stay": stay, "leave": dates[first + stay]}))
        assert (rules.rule[0], rules.exceptions.sum()) == ("leave = admit + stay days", 0)


def test_an_invoice_has_one_equation_for_each_column_that_is_worked_out():
    rules = found(invoices(N))
    assert rules.exceptions.sum() == 0
    assert set(rules.rule[rules.kind == "equation"]) == {
        "cost = price * units",
        "due = cost + tax",
        "due = 1.08 * cost",
    }


def test_what_is_only_nearly_so_is_no_rule():
    rng = np.random.default_rng(0)
    table = parts(rng)
    admit = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, N), "D")
    table["noisy"] = (table.a + table.b + rng.normal(0, 0.5, N)).round(1)
    table["units"] = rng.integers(1, 9, N)
    table["bill"] = (table.units * table.c * rng.uniform(0.97, 1.03, N)).round(2)
    table = table.assign(admit=admit, leave=admit + pd.to_timedelta(rng.integers(1, 4, N), "D"))
    assert of_kind(table, "equation") == []
    assert "leave >= admit" in of_kind(table, "order")
    level = rng.normal(0, 10, 5000)
    assert found(pd.DataFrame({"x": level, "y": level + rng.normal(2.3, 1, 5000)})).empty


def test_a_product_is_not_borne_out_by_its_zeros():
    rng = np.random.default_rng(0)
    table = parts(rng).assign(a=lambda t: t.a.where(t.index < 80, 0))
    table["y"] = (table.a * table.b).round(2)
    assert of_kind(table, "equation") == ["y = a * b"]
    table.loc[:3, "y"] += 7
    assert of_kind(table, "equation") == []


def test_a_cut_on_a_number_explains_blanks_only_among_values_that_recur():
    rng = np.random.default_rng(0)
    age, size = rng.integers(0, 80, N), rng.lognormal(10, 2, N)
    table = pd.DataFrame({"age": age, "size": size, "x": rng.normal(size=N), "y": rng.normal(size=N)})
    table = table.assign(x=table.x.where(age > 17), y=table.y.where(size > 2000))
    assert of_kind(table, "blank") == ["x is blank where age <= 17"]


def test_a_chain_is_listed_by_its_links():
    rng = np.random.default_rng(0)
    first, code = rng.normal(0, 10, N), rng.integers(0, 27, N)
    table = pd.DataFrame({"a": first, "b": (second := first + rng.random(N)), "c": second + rng.random(N)})
    table = table.assign(
        **{name: [f"n{each // size}" for each in code] for name, size in zip("xyz", (1, 3, 9), strict=True)}
    )
    assert found(table).rule.tolist() == ["b >= a", "c >= b", "x fixes y", "y fixes z"]


def independent_table(rng, n_rows, n_columns):
    makers = [
        lambda: rng.normal(rng.normal(0, 3), rng.lognormal(), n_rows).round(rng.integers(3)),
        lambda: rng.lognormal(rng.normal(0, 3), 2 * rng.random(), n_rows),
        lambda: rng.poisson(rng.lognormal(), n_rows),
        lambda: rng.gamma(2, 9, n_rows).round(1) * (rng.random(n_rows) < rng.random() ** 2),
        lambda: rng.random(n_rows) < rng.random() ** 3,
        lambda: rng.zipf(1.3 + rng.random(), n_rows).clip(1, rng.integers(2, 90)).astype(str),
    ]
    table = pd.DataFrame({f"c{j}": makers[rng.integers(len(makers))]() for j in range(n_columns)})
    return table.mask(rng.random(table.shape) < rng.random(n_columns) ** 3)


@pytest.mark.parametrize(("n_rows", "n_columns", "n_tables"), [(25, 12, 20), (225, 320, 1), (3000, 20, 5)])
def test_independent_columns_have_no_rules(n_rows, n_columns, n_tables):
    rng = np.random.default_rng(0)
    assert [rule for _ in range(n_tables) for rule in found(independent_table(rng, n_rows, n_columns)).rule] == []
