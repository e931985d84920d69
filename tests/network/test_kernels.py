"""The network's arithmetic, against NumPy and against finite differences."""

import numpy as np
import pandas as pd
import pytest
from crosscat_support import Table

from bayesloom.engine.network import backpropagation, gaussians
from bayesloom.engine.network.density import NetworkDensity
from bayesloom.engine.network.hyperparameters import choose_hyperparameters
from bayesloom.engine.network.layers import MOMENTUM
from bayesloom.engine.network.row_matching import N_MATCHES, MatchIndex
from bayesloom.engine.network.states import Committee
from bayesloom.engine.network.table import TrainingTable
from bayesloom.engine.network.training import Trainer, resample


def test_blanks_get_their_conditional_means_and_covariances():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(16, 16))
    covariance, rows = (
        root @ root.T + np.eye(16),
        np.where(rng.random((21, 16)) < 0.4, np.nan, rng.normal(size=(21, 16))),
    )
    filled, spread, expected = np.empty_like(rows), np.zeros((16, 16)), np.zeros((16, 16))
    gaussians.expectation_step(covariance, rows, gaussians.allocate_work(), filled, spread)
    for row, found in zip(rows, filled, strict=True):
        blank = np.isnan(row)
        slopes = np.linalg.solve(covariance[np.ix_(~blank, ~blank)], covariance[np.ix_(~blank, blank)])
        np.testing.assert_allclose(found[blank], row[~blank] @ slopes, atol=1e-9)
        expected[np.ix_(blank, blank)] += covariance[np.ix_(blank, blank)] - covariance[np.ix_(blank, ~blank)] @ slopes
    np.testing.assert_allclose(spread, np.triu(expected), atol=1e-8)


@pytest.mark.parametrize("is_chained", [True, False], ids=["cell by cell", "each given the rest"])
def test_the_gradient_is_that_of_the_densities_that_queries_give(is_chained):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    frame = pd.DataFrame(
        {
            "x": x,
            "spiky": np.where(rng.random(200) < 0.3, 0, np.exp(0.3 * x + rng.normal(size=200))),
            "label": np.array(list("abc"))[np.digitize(x + rng.normal(size=200), [-1, 1])],
        }
    )
    table = Table(frame.mask(rng.random(frame.shape) < 0.1))
    training = TrainingTable(table.rows, table.learner.cells.codings, rng, lambda: None)
    recipe, groups = choose_hyperparameters(200, 3, 1), np.zeros(3, np.intp)
    trainer = Trainer(training, np.arange(200), None, groups, recipe, [0])
    network, rows = trainer.network, np.arange(recipe.batch_size)
    network.weights[:] += rng.normal(0, 0.01, len(network.weights))
    start = network.weights.copy()

    # A step of no length leaves the weights alone, and a share of the gradient in Adam's means.
    is_known = (training.inputs.symbols[rows] >= 0) & (not is_chained)
    uniforms, no_dropout = np.zeros(1000, np.float32), np.empty(0, np.float32)
    alone = np.column_stack([rows, np.full((len(rows), N_MATCHES - 1), -1)]).astype(np.int32)
    steps, visits = np.array([[0.0, 1.0]]), np.ones((1, 3), bool)
    trainer.train_on(
        backpropagation.Batches(
            rows, alone, is_known, np.full(len(rows), is_chained), uniforms, no_dropout, steps, visits
        )
    )
    gradient = trainer.checkpoint()["means"] / (1 - MOMENTUM)

    density = NetworkDensity(
        Committee(training.encoder, recipe.shape, training.order, groups, [network], np.ones(1)), []
    )

    def loss(weights):
        network.weights[:] = weights
        cells = table.rows[rows]
        return (
            -density.log_probability(cells) if is_chained else np.nansum(density.surprisals(cells, range(3)), 1)
        ).mean()

    embeddings, *heads = np.split(np.arange(len(start)), network.layout.head_starts[:-1])
    for part in (embeddings, *heads):
        direction = np.zeros_like(start)
        direction[part] = gradient[part] / np.linalg.norm(gradient[part])
        slope = (loss(start + 0.003 * direction) - loss(start - 0.003 * direction)) / 0.006
        # A few ReLUs switch within the step, and the sharpest peaks' gradients are capped.
        assert slope == pytest.approx(np.linalg.norm(gradient[part]), rel=0.03)


def test_weighted_rows_are_taken_within_one_of_their_share():
    weights = np.random.default_rng(0).exponential(size=50) * (np.arange(50) % 5 > 0)
    counts = np.bincount(resample(weights, 1000, np.random.default_rng(1)), minlength=50)
    assert np.abs(counts - 1000 * weights / weights.sum()).max() < 1


def test_matches_are_the_training_rows_that_agree_on_the_cells_shown():
    rng = np.random.default_rng(0)
    bins, training = rng.integers(-1, 5, (300, 4)).astype(np.int16), rng.permutation(300)[:250]
    rows = training[:60]
    is_known = (rng.random((60, 4)) < 0.6) & (bins[rows] >= 0)
    found = MatchIndex(bins, training).find(rows, is_known, np.arange(60), rng)
    for row, shown, own in zip(rows, is_known, found, strict=True):
        agreeing = training[(bins[training][:, shown] == bins[row, shown]).all(1)]
        assert own[0] == row
        assert set(own[own >= 0]) <= set(agreeing)
        assert (own >= 0).sum() == min(len(agreeing), N_MATCHES)
