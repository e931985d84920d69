"""Training one network: mask some of each row's cells, and predict every cell from those that are left."""

from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Arrays, Bools, Floats, Ints
from bayesloom.engine.network import backpropagation
from bayesloom.engine.network.architecture import aligned_singles, allocate_scratch, build_layout, initial_weights
from bayesloom.engine.network.backpropagation import Batches, Gradients
from bayesloom.engine.network.hyperparameters import Hyperparameters
from bayesloom.engine.network.kernels import ANCHOR_INPUTS, FEW_CELLS, Network
from bayesloom.engine.network.layers import MOMENTUM, SQUARES_MOMENTUM, Adam
from bayesloom.engine.network.row_matching import N_MATCHES, MatchIndex
from bayesloom.engine.network.table import TrainingTable

# The shares of rows that are revealed cell by cell, as in a draw; that show only a few cells, as in a question; and
# that show nearly all, as in filling a blank. The others show a uniform share.
_CHAINED, _FEW_KNOWN, _MOST_KNOWN = 0.4, 0.24, 0.23
# The share of the first kind that start from a few cells, as a draw under conditions does.
_CONDITIONED = 0.4
# How often a row of few cells shows 0, 1, 2 and 3 cells. With so few variables as this, it needs no matches.
_FEW_COUNTS, _NARROW = (0.04, 0.5, 0.3, 0.16), 4
# The share of the steps over which the learning rate rises. It then falls to zero.
_WARM_UP = 0.05
# A variable with less entropy has little to learn, and its head is trained in proportion, down to the least share.
_FULL_ENTROPY, _LEAST_VISITED = 0.3, 0.15
_CELLS_A_ROUND = 200_000


class Trainer:
    """Trains one network, in rounds of steps. What it has learnt depends only on the seed and the number of steps."""

    def __init__(
        self,
        table: TrainingTable,
        rows: Ints,
        weights: Floats | None,
        groups: Ints,
        recipe: Hyperparameters,
        seed: Sequence[int],
    ) -> None:
        """Learn from some `rows` of the table, each as often as its weight says. `groups` stay independent."""
        self._table, self._groups, self._recipe, self._seed = table, groups, recipe, seed
        rng, size = np.random.default_rng(seed), recipe.batch_size
        self._sequence = _shuffled_epochs(rows, weights, recipe.n_steps * size, rng)
        layout = build_layout(table.encoder, recipe.shape)
        anchors = table.fit_anchors(self._sequence[: len(rows)], groups, rng)
        self.network = Network(layout, anchors, initial_weights(layout, rng), np.ones((len(groups), 2), np.float32))
        self._match_index, self.n_steps_done = MatchIndex(table.bins, self._sequence[: len(rows)]), 0

        state, head, n_weights = layout.state_width, layout.head_width, len(self.network.weights)
        largest = max((state + ANCHOR_INPUTS + 1) * head, (head + 1) * max(head, np.diff(layout.output_bounds).max()))
        self._adam = Adam(*map(aligned_singles, (n_weights, n_weights, largest, largest)))
        states, inputs, first, second = (
            aligned_singles(size * width) for width in (state, state + ANCHOR_INPUTS, head, head)
        )
        embeddings = aligned_singles(layout.head_starts[0])
        self._gradients = Gradients(
            embeddings, states, inputs, first, second, np.zeros(N_MATCHES, np.intp), np.zeros(N_MATCHES)
        )
        self._states, self._scratch = aligned_singles(size * state), allocate_scratch(layout, size)

    def checkpoint(self) -> Arrays:
        """The weights and the optimizer's state, from which `restore` resumes."""
        moments = {"means": self._adam.means, "squares": self._adam.squares}
        return {"weights": self.network.weights, "n_steps_done": np.array(self.n_steps_done), **moments}

    def restore(self, saved: Arrays) -> None:
        self.network.weights[:], self.n_steps_done = saved["weights"], int(saved["n_steps_done"])
        self._adam.means[:], self._adam.squares[:] = saved["means"], saved["squares"]

    def train_round(self, n_steps: int) -> None:
        """Take some more steps, of a schedule of `n_steps` in all."""
        recipe, table, first = self._recipe, self._table, self.n_steps_done
        size, n_variables = recipe.batch_size, len(self._groups)
        length = np.clip(_CELLS_A_ROUND // (size * n_variables), 1, 1 + recipe.n_steps // 8)
        counts = np.arange(first, min(first + length, n_steps)) + 1
        rng, rows = np.random.default_rng([*self._seed, first + 1]), self._sequence[first * size : counts[-1] * size]

        rates = recipe.learning_rate * np.minimum(counts / _WARM_UP, (n_steps + 1 - counts) / (1 - _WARM_UP)) / n_steps
        corrections = np.sqrt(1 - SQUARES_MOMENTUM**counts) / (1 - MOMENTUM**counts)
        is_known, is_chained, shows_few = _draw_masks(len(rows), n_variables, rng)
        has_cell = table.inputs.symbols[rows] >= 0
        shows_blank, is_known = (is_known & ~has_cell).any(1), is_known & has_cell
        matches = self._match_index.find(rows, is_known, np.flatnonzero(shows_few & (n_variables > _NARROW)), rng)
        # Rows with blanks may be unlike the others. Those left with few cells would skew the answers to few conditions.
        matches[shows_blank & ~is_chained & (is_known.sum(1) <= FEW_CELLS)] = -1
        is_kept = rng.random(4096 if recipe.dropout else 0) >= recipe.dropout
        batches = Batches(
            rows,
            matches,
            is_known,
            is_chained,
            rng.random(len(rows) + backpropagation.UNIFORM_STRIDE * n_variables, np.float32),
            (is_kept / (1 - recipe.dropout)).astype(np.float32),
            np.column_stack([rates * corrections, 1 - rates * recipe.weight_decay]),
            rng.random((len(counts), n_variables)) < np.clip(table.entropies / _FULL_ENTROPY, _LEAST_VISITED, 1),
        )
        self.train_on(batches)
        self.n_steps_done = int(counts[-1])

    def train_on(self, batches: Batches) -> None:
        """Take a step on each of these batches, for each independent group of variables."""
        table = self._table
        for group in np.unique(self._groups):
            own = batches._replace(is_known=batches.is_known & (self._groups == group))
            order = table.order[self._groups[table.order] == group]
            backpropagation.train(
                self.network, table.inputs, order, own, self._states, self._scratch, self._gradients, self._adam
            )


def _shuffled_epochs(rows: Ints, weights: Floats | None, length: int, rng: np.random.Generator) -> Ints:
    """At least `length` rows, as shuffled passes over `rows`. Weighted rows are resampled for each pass."""
    passes = []
    for _ in range(length // len(rows) + 1):
        passes.append(rng.permutation(rows if weights is None else rows[resample(weights[rows], len(rows), rng)]))
    return np.concatenate(passes)


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling: `count` positions in order, each within one of its expected number of times."""
    totals = weights.cumsum()
    places = (np.arange(count) + rng.random()) / count * totals[-1]
    return np.asarray(np.searchsorted(totals[:-1], places, side="right"))


def _draw_masks(n_rows: int, n_variables: int, rng: np.random.Generator) -> tuple[Bools, Bools, Bools]:
    """Draw for each row: the cells known at first; whether the rest are revealed one by one; whether few are known."""
    kinds, shares = rng.random((2, n_rows))
    is_chained, shows_few = kinds < _CHAINED, (kinds >= _CHAINED) & (kinds < _CHAINED + _FEW_KNOWN)
    shares = np.select([is_chained | shows_few, kinds > 1 - _MOST_KNOWN], [0, 1 - 0.2 * shares**2], shares)
    is_known = rng.random((n_rows, n_variables), np.float32) < shares[:, None]
    few = np.flatnonzero(shows_few | (kinds < _CHAINED * _CONDITIONED))
    counts = rng.choice(len(_FEW_COUNTS), len(few), p=_FEW_COUNTS)
    for count in range(1, len(_FEW_COUNTS)):
        is_known[few[counts >= count], rng.integers(n_variables, size=int(np.sum(counts >= count)))] = True
    return is_known, is_chained, shows_few
