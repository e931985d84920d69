"""The Markov kernels leave the posterior as it is. Each check is also shown to catch a planted bug."""

import dataclasses
from collections import Counter

import crosscat_reference as reference
import numpy as np
import pandas as pd
import pytest
from crosscat_support import Table
from scipy import stats

from bayesloom.engine.crosscat.sampler import priors, split_merge, view
from bayesloom.engine.crosscat.sampler.constraints import ViewConstraints
from bayesloom.engine.crosscat.sampler.state import ALONE, State
from bayesloom.engine.crosscat.sampler.sweeps import sweep
from bayesloom.engine.crosscat.sampler.view import Chain, ColumnLayout, View

COLUMNS = {
    "numerical": [-2.31415, -2.1, 3.3, np.nan],
    "nominal": ["a", "a", "b", "b"],
    "magnitude": [0.0, 0.0, 51.23456, 70.1],
    "boolean": [True, None, False, False],
    "counts": [0, 1, 30, 34],
    "unbounded_nominal": ["x", "x", "y", None],
    "numericalranged": [0.012345, 0.02, 1.0, 0.9],
    "ordinal": ["1st", "1st", "3rd", "2nd"],
    "cyclic": [6.21234, 0.1, 3.0, 3.1],
    "datetime": pd.to_datetime(["2020-01-01", "2020-01-03", None, "2024-06-01"]),
}


def cells_of(*stattypes):
    frame = pd.DataFrame({name: COLUMNS[name] for name in stattypes})
    return Table(frame, {name: name for name in stattypes}).learner.cells


def partition_of(view):
    return reference.canonical(view.clusters[np.argsort(view.rows)].tolist())


def distance(exact, draws):
    """Total variation between a distribution and the frequencies of draws."""
    counts = Counter(draws)
    return sum(abs(probability - counts[state] / len(draws)) for state, probability in exact.items()) / 2


@pytest.fixture(autouse=True)
def sociable_prior(monkeypatch):
    # With four rows, the real prior would leave columns alone in most draws, and test little.
    monkeypatch.setattr(priors, "ALONE", 0.2)


def row_kernel_error(move, n_draws):
    cells, hypers, concentration = cells_of("numerical", "nominal", "magnitude", "boolean"), [1.5, 0.3, 2.0, 1.0], 1.7
    exact = {
        labels: reference.restaurant(labels, concentration)
        * np.prod([reference.likelihood(cells, column, labels, hypers[:1], [hypers[1:]]) for column in range(4)])
        for labels in reference.partitions(4)
    }
    chain = Chain(cells, np.random.default_rng(0))
    current = View(chain, ColumnLayout(cells, np.arange(4)), np.tile(hypers, (4, 1)), np.zeros(4, int), concentration)
    draws = []
    for _ in range(n_draws):
        move(current)
        draws.append(partition_of(current))
    return distance({labels: value / sum(exact.values()) for labels, value in exact.items()}, draws)


# Independent draws over 15 states would be off by about sqrt(15 / (2 pi n)): 0.011 and 0.02 here.
# The bounds allow for a chain's autocorrelation, which is stronger with split-merge alone.
def test_row_gibbs_matches_the_enumerated_posterior():
    assert row_kernel_error(View.sweep, 20_000) < 0.02


def test_split_merge_matches_the_enumerated_posterior():
    assert row_kernel_error(split_merge.split_or_merge, 6000) < 0.05


def test_the_row_check_catches_a_wrong_concentration(monkeypatch):
    visit = view.visit_rows
    monkeypatch.setattr(view, "visit_rows", lambda *given: visit(*given[:5], given[5] + 0.2, *given[6:]))
    assert row_kernel_error(View.sweep, 20_000) > 0.02


def test_the_split_merge_check_catches_a_biased_ratio(monkeypatch):
    allocate = split_merge._allocate
    monkeypatch.setattr(split_merge, "_allocate", lambda *given: 0.7 * allocate(*given))
    assert row_kernel_error(split_merge.split_or_merge, 3000) > 0.05


def summarise(shared, first, second):
    """Facts about a state, few enough for a short chain to measure."""
    pairs = [(0, 1), (0, 2), (2, 3)]
    together = [bool(labels) and labels[i] == labels[j] for labels in (first, second) for i, j in pairs]
    return np.array([shared, first is None, second is None, *together], float)


def observe(state):
    homes = state.homes()
    partitions = [None if home == ALONE else partition_of(state.views[home]) for home in homes]
    return homes[0] == homes[1] != ALONE, *partitions


def z_scores(samples, expected, n_batches=20):
    """By batch means, which allow for autocorrelation."""
    batches = np.array([batch.mean(0) for batch in np.array_split(np.array(samples), n_batches)])
    return np.abs(batches.mean(0) - expected) / np.maximum(stats.sem(batches), 0.003)


def whole_sweep_error(*stattypes):
    cells = cells_of(*stattypes)
    exact = reference.posterior_of_two_columns(cells)
    state, samples = State(Chain(cells, np.random.default_rng(1)), ViewConstraints.none(2), 4), []
    for _ in range(1500):
        sweep(state)
        samples.append(summarise(*observe(state)))
    return z_scores(samples, sum(probability * summarise(*key) for key, probability in exact.items())).max()


# A t with 19 degrees of freedom passes 4.5 once in 4,000 tries.
LIMIT = 4.5


@pytest.mark.parametrize("stattypes", list(zip(list(COLUMNS)[::2], list(COLUMNS)[1::2], strict=True)), ids="+".join)
def test_whole_sweeps_match_the_enumerated_posterior(stattypes):
    assert whole_sweep_error(*stattypes) < LIMIT


def test_the_sweep_check_catches_a_wrong_prior_for_new_views(monkeypatch):
    monkeypatch.setattr(priors, "draw_partition", lambda n_items, concentration, rng: np.arange(n_items))
    assert whole_sweep_error("numerical", "nominal") > LIMIT


def redraw_cells(state, rng):
    """The same state, over cells drawn afresh from its partitions and hyperparameters."""
    cells, homes, hypers = state.chain.cells, state.homes(), state.hypers()
    symbols, points = cells.symbols.copy(), cells.points.copy()
    for variable, home in enumerate(homes):
        labels = np.array(partition_of(state.alone if home == ALONE else state.views[home]))
        for rows in (np.flatnonzero(labels == cluster) for cluster in set(labels)):
            if cells.symbol_slot[variable] >= 0:
                shares = rng.dirichlet(hypers[variable, 0] * cells.codings[variable].shares)
                symbols[rows, 0] = rng.choice(len(shares), len(rows), p=shares)
            else:
                _, kappa, nu, scatter = hypers[variable]
                deviation = np.sqrt(scatter / rng.chisquare(nu))
                points[rows, 0] = rng.normal(rng.normal(0, deviation / np.sqrt(kappa)), deviation, len(rows))
    state.chain.cells = dataclasses.replace(cells, symbols=symbols, points=points)
    fresh = State(state.chain, state.constraints, cells.n_rows)
    fresh.view_concentration, fresh.alone.hypers = state.view_concentration, state.alone.hypers
    fresh.views = [old.with_variables(old.variables, old.hypers) for old in state.views]
    return fresh


def geweke_error():
    """Alternating data given parameters with parameters given data must give back the prior."""
    rng, samples = np.random.default_rng(2), []
    state = State(Chain(cells_of("numerical", "nominal"), rng), ViewConstraints.none(2), 4)
    for _ in range(2000):
        state = redraw_cells(state, rng)
        sweep(state)
        samples.append([*summarise(*observe(state))[:4], state.hypers()[0, 2] <= 6])
    joined = 1 - priors.ALONE
    sharing = reference.CONCENTRATION_PRIOR @ reference.restaurant((0, 0), priors.CONCENTRATIONS)
    return z_scores(samples, [joined**2 * sharing, priors.ALONE, priors.ALONE, joined * sharing, 0.5]).max()


def test_the_joint_chain_gives_back_the_prior():
    assert geweke_error() < LIMIT


def test_the_joint_check_catches_a_wrong_likelihood(monkeypatch):
    log_marginals = view.point_log_marginals
    monkeypatch.setattr(view, "point_log_marginals", lambda moments, *rest: log_marginals(moments * [1, 1, 1.5], *rest))
    assert geweke_error() > LIMIT
