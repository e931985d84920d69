"""Every stattype's density is a distribution on its own support, and draws, events and predictions agree with it."""

import itertools

import numpy as np
import pandas as pd
import pytest
from crosscat_support import Table

from bayesloom.engine.inference.prediction import predict
from bayesloom.engine.variables.variable import BLANK

N_ROWS, N_DRAWS = 400, 40_000
# Four standard errors of a frequency among the draws.
SAMPLING = 4 * 0.5 / np.sqrt(N_DRAWS)


def make_columns():
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, N_ROWS)
    normal = lambda: rng.normal(size=N_ROWS)  # noqa: E731
    return group, {
        "numerical": ("numerical", 4 * group + normal() - 2),
        "tiny": ("numerical", 1e-12 * (4 * group + normal())),
        "huge": ("numerical", 1e15 * (4 * group + normal())),
        "heavy tails": ("numerical", 6 * group + rng.standard_cauchy(N_ROWS)),
        "decimals": ("numerical", np.round(group + 0.3 * normal(), 1)),
        "mostly zeros": ("numerical", np.where(rng.random(N_ROWS) < 0.2 * group, np.exp(3 + normal()), 0)),
        "magnitude": ("magnitude", np.exp(3 * group + normal())),
        "ranged": ("numericalranged", rng.beta(1 + 4 * group, 3)),
        "counts": ("counts", rng.poisson(1 + 12 * group)),
        "cyclic": ("cyclic", rng.vonmises(np.pi * group, 4) % (2 * np.pi)),
        "hours": ("cyclic", np.round(12 * group + 2 * normal()) % 24),
        "dates": ("datetime", pd.Timestamp("2021-01-01") + pd.to_timedelta(np.round(90 * group + 9 * normal()), "D")),
        "boolean": ("boolean", rng.random(N_ROWS) < 0.1 + 0.8 * group),
        "nominal": ("nominal", np.array(list("abcd"))[2 * group + rng.integers(0, 2, N_ROWS)]),
        "unbounded": ("unbounded_nominal", (30 * group + rng.integers(0, 30, N_ROWS)).astype(str)),
        "ordinal": ("ordinal", np.array(list("abcdefghij"))[rng.binomial(9, 0.25 + 0.5 * group)]),
    }


GROUP, COLUMNS = make_columns()


@pytest.fixture(scope="module", params=itertools.product(COLUMNS, ["plain", "refined"]), ids=" ".join)
def fitted(request):
    stattype, values = COLUMNS[request.param[0]]
    frame = pd.DataFrame({"x": values, "group": np.where(GROUP, "high", "low")})
    table = Table(frame, {"x": stattype})
    return table, table.ensemble() if request.param[1] == "plain" else table.networks()


def log_given_high(ensemble, rows, event):
    return ensemble.log_conditional(rows, event, np.array([[np.nan, 0]]), {})


def masses_given_high(table, ensemble):
    """Values of x in order and the probability that each stands for, by summing or integrating the density."""
    variable, seen = table.variables[0], table.rows[:, 0]
    support = variable.support
    if variable.labels is not None:
        values, widths = np.arange(len(variable.labels) + (support is None), dtype=float), 1.0
    elif support.step:
        first, last = np.round(np.array([seen.min(), seen.max()]) / support.step) + np.array([-600, 600])
        values, widths = np.unique(support.snap(np.arange(first, last) * support.step)), support.step
    else:
        tails = np.ptp(seen) * np.geomspace(1e-9, 1e6, 4000)
        edges = [np.quantile(seen, np.linspace(0, 1, 20_000)), seen.min() - tails, seen.max() + tails, tails]
        edges = np.unique(np.clip(np.concatenate(edges), support.low, support.high))
        values, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        if 0 in seen:
            values, widths = np.append(0, values), np.append(1, widths)
    rows = np.column_stack([values, np.full(len(values), np.nan)])
    return values, widths * np.exp(log_given_high(ensemble, rows, {}))


def test_the_density_sums_to_one(fitted):
    assert masses_given_high(*fitted)[1].sum() == pytest.approx(1, abs=1e-3)


def test_draws_follow_the_density_and_stay_possible(fitted):
    table, ensemble = fitted
    values, masses = masses_given_high(table, ensemble)
    drawn = np.sort(ensemble.sample(N_DRAWS, np.random.default_rng(0), np.array([[np.nan, 0]]))[:, 0])
    assert np.abs(np.searchsorted(drawn, values, side="right") / N_DRAWS - masses.cumsum()).max() < SAMPLING
    if support := table.variables[0].support:
        np.testing.assert_array_equal(support.snap(drawn), drawn)
    assert (drawn.min() >= 0) or (table.rows[:, 0].min() < 0)


def test_a_range_has_the_mass_of_its_values_and_holds_its_draws(fitted):
    table, ensemble = fitted
    values, masses = masses_given_high(table, ensemble)
    low, high = np.quantile(table.rows[:, 0], [0.6, 0.97], method="lower")
    event, given = {0: np.array([[low, high]])}, np.array([[np.nan, 0]])
    is_inside = (values >= low) & (values <= high)
    mass = np.exp(log_given_high(ensemble, np.full((1, 2), np.nan), event))
    assert mass == pytest.approx(masses[is_inside].sum(), abs=1e-3)

    drawn = np.sort(ensemble.sample(N_DRAWS, np.random.default_rng(0), given, event)[:, 0])
    assert low <= drawn[0] <= drawn[-1] <= high
    frequencies = np.searchsorted(drawn, values[is_inside], side="right") / N_DRAWS
    assert np.abs(frequencies - masses[is_inside].cumsum() / mass).max() < SAMPLING


def test_one_models_prediction_is_its_densitys_mode_or_median(fitted):
    table, ensemble = fitted
    variable, model = table.variables[0], ensemble.models[0]
    values, masses = masses_given_high(table, model)
    [predicted], [confidence], *_ = predict(model, table.variables, dict(enumerate(table.rows[GROUP == 1][:1].T)), 0)
    if variable.labels is not None:
        assert (predicted, confidence) == pytest.approx((values[masses.argmax()], masses.max()))
    elif not variable.support.wraps:
        assert masses[values < predicted].sum() - 1e-3 <= 0.5 <= masses[values <= predicted].sum() + 1e-3


def test_a_cyclic_prediction_crosses_midnight():
    hours = COLUMNS["hours"][1]
    table = Table(pd.DataFrame({"x": hours, "group": np.where(GROUP, "high", "low")}), {"x": "cyclic"})
    assert predict(table.ensemble(), table.variables, {1: np.ones(1)}, 0).values[0] in (23, 0, 1)


def test_a_spike_is_simulated_as_often_as_it_was_seen():
    values = COLUMNS["mostly zeros"][1]
    drawn = Table(pd.DataFrame({"x": values})).ensemble().sample(N_DRAWS, np.random.default_rng(0))
    assert np.mean(drawn == 0) == pytest.approx(np.mean(values == 0), abs=0.02)


def test_an_informative_blank_is_predicted_and_simulated_where_it_belongs():
    ages = np.where(GROUP, np.random.default_rng(0).normal(45, 8, N_ROWS), np.nan)
    frame = pd.DataFrame({"spouse_age": ages, "status": np.where(GROUP, "married", "single")})
    table = Table(frame, informative_blanks=["spouse_age"])
    ensemble, rows = table.ensemble(), np.array([[BLANK, 0], [BLANK, 1]])
    married, single = predict(ensemble, table.variables, dict(enumerate(rows.T)), 0).values
    assert married == pytest.approx(45, abs=2)
    assert np.isnan(single)
    assert np.mean(ensemble.sample(1000, np.random.default_rng(0), np.array([[np.nan, 1]]))[:, 0] == BLANK) > 0.97


@pytest.mark.parametrize(("stattype", "is_possible"), [("numerical", True), ("magnitude", False)])
def test_only_a_declared_bound_makes_a_value_impossible(stattype, is_possible):
    ensemble = Table(pd.DataFrame({"x": COLUMNS["magnitude"][1]}), {"x": stattype}).ensemble()
    [score] = ensemble.log_probability(np.array([[-1.0]]))
    assert score < -15
    assert np.isfinite(score) == is_possible
