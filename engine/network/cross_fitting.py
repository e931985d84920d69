"""Cross-fitting: networks that each leave out one fold of the rows, so that every row has one that never saw it."""

from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.encoding.coding import Coding
from bayesloom.engine.network.hyperparameters import choose_hyperparameters
from bayesloom.engine.network.shrinking import shrink_heads
from bayesloom.engine.network.states import Committee, RowStates
from bayesloom.engine.network.table import TrainingTable
from bayesloom.engine.network.training import Trainer
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.running.progress import parts_of, report
from bayesloom.engine.running.threads import in_threads, one_blas_thread

# Shrinking needs no more rows of each fold than these.
_SHRINKING_ROWS = 300
_ROWS_AT_ONCE = 4096
# Someone is waiting, so the networks together learn from no more cells than these, unless that leaves too few steps.
_MOST_CELL_VISITS, _FEWEST_STEPS = 10_000_000, 60


class NetworkRowScorer:
    """One network's predictions for each cell of some rows, given the others. One thread at a time may ask.

    The methods are those of `RowScorer`, in `inference/findings/folds.py`.
    """

    def __init__(self, committee: Committee, rows: Floats) -> None:
        self._states, self._features = RowStates(committee, rows, len(rows)), committee.encoder.features

    def show_only(self, is_shown: Bools) -> None:
        self._states.show_only(is_shown)

    def log_density(self, target: int, places: Ints, values: Floats) -> Floats:
        parts = parts_of(len(places), _ROWS_AT_ONCE)
        return np.concatenate([self._states.log_density_at(target, places[part], values[part]) for part in parts])

    def expected(self, target: int, places: Ints) -> Floats:
        def in_part(part: slice) -> Floats:
            predictive = self._states.predict(target, places[part]).given_a_value()
            is_number = self._features[target].is_number
            return predictive.quantile(0.5) if is_number else predictive.atoms[predictive.masses.argmax(1)]

        return np.concatenate([in_part(part) for part in parts_of(len(places), _ROWS_AT_ONCE)])


class FoldNetwork(NamedTuple):
    """The network that was trained without one fold."""

    committee: Committee

    def given(self, rows: Floats) -> NetworkRowScorer:
        return NetworkRowScorer(self.committee, rows)


@one_blas_thread()
def cross_fit(dataset: Dataset, fold_of: Ints, n_folds: int, rng: np.random.Generator) -> list[FoldNetwork]:
    """One network for each fold, trained on the other folds' rows. They share only each column's scale."""
    variables, seed = dataset.variables, int(rng.integers(2**63))
    rows = np.array([dataset.column(j) for j in range(len(variables))]).T
    codings = [Coding.learn(variable, values, rng) for variable, values in zip(variables, rows.T, strict=True)]
    table, groups = TrainingTable(rows, codings, rng, lambda: report(0.0)), np.zeros(len(variables), np.intp)
    recipe = choose_hyperparameters(len(rows) * (n_folds - 1) // n_folds, len(variables), n_folds)
    affordable = _MOST_CELL_VISITS // (n_folds * recipe.batch_size * len(variables))
    recipe = recipe._replace(n_steps=min(recipe.n_steps, max(affordable, _FEWEST_STEPS)))

    def prepare(fold: int) -> Trainer:
        return Trainer(table, np.flatnonzero(fold_of != fold), dataset.weights, groups, recipe, (seed, fold))

    trainers = list(in_threads(prepare, range(n_folds)))
    while (n_done := trainers[0].n_steps_done) < recipe.n_steps:
        report(n_done / recipe.n_steps)
        list(in_threads(lambda trainer: trainer.train_round(recipe.n_steps), trainers))
    networks = [trainer.network for trainer in trainers]
    committee = Committee(table.encoder, recipe.shape, table.order, groups, networks, np.ones(n_folds))
    if recipe.shrinks:
        held_out = [np.flatnonzero(fold_of == fold)[:_SHRINKING_ROWS] for fold in range(n_folds)]
        shrink_heads(committee, rows, dataset.weights, held_out, rng)
    return [FoldNetwork(alone) for alone in committee.members()]
