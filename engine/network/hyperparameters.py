"""The networks' hyperparameters: how large they are and how long they are trained, by the size of the table."""

from typing import NamedTuple

import numpy as np

from bayesloom.engine.protocol import Dataset

# Fewer rows leave too few to hold out. More columns would need gigabytes of weights.
_FEWEST_ROWS, MOST_COLUMNS = 64, 1000
# What a cell costs to learn from, at the largest shape. It only shares out a time limit.
_SECONDS_A_CELL = 7e-7


class Shape(NamedTuple):
    """The widths of a row's state, and of each head's hidden layers."""

    state_width: int
    head_width: int


class Hyperparameters(NamedTuple):
    """The hyperparameters of one table's networks."""

    # Each holds out different rows. On a small table their average is much better than any one.
    n_networks: int
    n_held_out: int
    shape: Shape
    batch_size: int
    n_steps: int
    learning_rate: float
    weight_decay: float
    dropout: float
    # Whether the heads overfit enough to need shrinking, and whether CrossCat can add to their predictions.
    shrinks: bool = False
    blends: bool = False

    def seconds(self, n_variables: int) -> float:
        """Roughly what training takes on one thread."""
        size = 0.35 + 0.65 * self.shape.state_width / 192
        return self.n_networks * self.n_steps * self.batch_size * n_variables * size * _SECONDS_A_CELL


def is_trainable(dataset: Dataset) -> bool:
    """Whether a table gets networks. Only they can follow weights, so a weighted table does however few its rows."""
    has_rows = len(dataset.rowids) >= _FEWEST_ROWS or dataset.weights is not None
    return has_rows and len(dataset.variables) <= MOST_COLUMNS


def seconds_to_train(dataset: Dataset) -> float:
    """Roughly how long a table's networks take to train on one thread; 0 if it gets none."""
    n_variables = len(dataset.variables)
    return (
        choose_hyperparameters(len(dataset.rowids), n_variables, 4).seconds(n_variables)
        if is_trainable(dataset)
        else 0.0
    )


def choose_hyperparameters(n_rows: int, n_variables: int, n_models: int) -> Hyperparameters:
    """Choose the hyperparameters for a table of this size, with at most one network for each of `n_models`.

    The work is about four tenths of that of fitting 16 CrossCat models, which also levels off with the rows.
    """
    # CrossCat's work grows more slowly than the width, too.
    narrowing = min((40 / n_variables) ** 0.3, 1)

    def steps(visits: float, batch_size: int) -> int:
        return int(np.ceil(visits * narrowing / batch_size))

    if n_rows < 2_000:
        n_steps = steps(36_000 * (n_rows / 1_000) ** 0.5, 64)
        n_held_out = n_rows // 8 if n_rows >= _FEWEST_ROWS else 0
        return Hyperparameters(min(n_models, 4), n_held_out, Shape(64, 32), 64, n_steps, 0.03, 0.33, 0.15, True, True)
    if n_rows < 10_000:
        return Hyperparameters(
            min(n_models, 2),
            n_rows // 12,
            Shape(128, 32),
            128,
            steps(64_000 * (n_rows / 5_000) ** 0.7, 128),
            0.015,
            0.4,
            0.2,
            True,
        )
    visits = 530_000 * (n_rows / 40_000) ** (0.5 if n_rows < 40_000 else 0.05)
    n_epochs = visits / n_rows
    return Hyperparameters(
        1, 1_000, Shape(192, 32), 128, steps(visits, 128), 0.0045, 0.012 * n_epochs, 0.1 * (n_epochs > 18)
    )
