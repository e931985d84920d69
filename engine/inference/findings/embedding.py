"""Embedding rows as points, so that they have Euclidean distances whatever their columns' types.

Each column counts about equally: two rows drawn at random differ in it by a squared distance of about 2.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Singles
from bayesloom.engine.inference.conditions import Cells, count_rows
from bayesloom.engine.numerics.ranking import descending_order
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.running.progress import steps
from bayesloom.engine.variables.variable import BLANK, Variable

_MOST_LABELS = 30
_SAMPLED_CELLS, _FEWEST_SAMPLED, _MOST_SAMPLED = 500_000, 2000, 20_000
# No number counts as more deviations from the mean than this, so that an outlier is not a group by itself.
_FARTHEST = 3.0
# A number whose upper half is this many times as long as its lower is put on a logarithmic scale.
_SKEWED = 3.0


class EmbeddedRows(NamedTuple):
    """Rows as coordinates, with a record of which cells they have."""

    # (n_rows, n_axes), with 0 along the axes of a blank.
    coordinates: Singles
    # (n_rows, n_variables): 1 for a cell, and 0 for a blank.
    presence: Singles

    def take(self, rows: Bools) -> "EmbeddedRows":
        return EmbeddedRows(self.coordinates[rows], self.presence[rows])


def sample_rows(dataset: Dataset, chosen: Sequence[int]) -> Floats:
    """Enough rows of some variables to learn from, always the same ones. Weighted rows are drawn by their weights."""
    n_rows, rng = len(dataset.rowids), np.random.default_rng(0)
    size = min(max(_SAMPLED_CELLS // len(chosen), _FEWEST_SAMPLED), _MOST_SAMPLED)
    if dataset.weights is not None:
        places = rng.choice(n_rows, size, p=dataset.weights / dataset.weights.sum())
    else:
        places = rng.choice(n_rows, size, replace=False) if n_rows > size else np.arange(n_rows)
    return np.array([dataset.column(j)[places] for j in chosen]).T


def distances(dataset: Dataset, chosen: Sequence[int], rows: Cells, rowid: int) -> Floats:
    """The distance from each of some rows to one of the dataset's, over those of the `chosen` cells that it has.

    That is 0 for its twin, and about 1 for a random row.
    """
    total, n_cells, sample = np.zeros(count_rows(rows)), 0, sample_rows(dataset, chosen)
    for position, known in steps(list(zip(chosen, sample.T, strict=True))):
        variable, values = dataset.variables[position], rows[position]
        if np.isnan(other := dataset.column(position)[np.searchsorted(dataset.rowids, [rowid])]):
            continue
        if variable.support is None:
            gaps = 4.0 * (values != other)
        else:
            place = _embedder(variable, known[~np.isnan(known)])
            gaps = ((np.nan_to_num(place(values)) - np.nan_to_num(place(other))) ** 2).sum(1)
        # A blank may be anything.
        total, n_cells = total + np.where(np.isnan(values), 2.0, gaps), n_cells + 1
    return np.sqrt(total / (2 * n_cells)) if n_cells else total + np.nan


class RowEmbedding:
    """Maps rows to points: a label is one-hot, a cyclic number is on a circle, and another is standardised."""

    def __init__(self, variables: Sequence[Variable], rows: Floats) -> None:
        """The scales are learnt from `rows`, which have a column for each of the variables."""
        self._embedders = [
            _embedder(variable, own[~np.isnan(own)]) for variable, own in zip(variables, rows.T, strict=True)
        ]
        widths = [embed(np.empty(0)).shape[1] for embed in self._embedders]
        # Each axis's variable, and each variable's first axis.
        self.owners, self.starts = np.repeat(np.arange(len(widths)), widths), np.cumsum([0, *widths[:-1]])

    def embed(self, rows: Floats) -> EmbeddedRows:
        """The coordinates of some rows."""
        coordinates = np.empty((len(rows), len(self.owners)), np.float32)
        for embed, start, values in zip(self._embedders, self.starts, rows.T, strict=True):
            own = np.nan_to_num(embed(values))
            coordinates[:, start : start + own.shape[1]] = own
        return EmbeddedRows(coordinates, (~np.isnan(rows)).astype(np.float32))

    def costs(self, points: EmbeddedRows, centres: Singles) -> Singles:
        """Each row's squared distance to each centre over the cells that it has, less a constant of the row's."""
        sizes = np.add.reduceat(centres**2, self.starts, axis=1)
        return np.asarray(points.presence @ sizes.T - 2 * points.coordinates @ centres.T)


def _embedder(variable: Variable, values: Floats) -> Callable[[Floats], Floats]:
    """The function from a variable's values to their coordinates, shaped (n, n_axes); NaN or 0 for a blank."""
    support, numbers = variable.support, values[np.isfinite(values)]
    if support is None:
        distinct, counts = np.unique(values, return_counts=True)
        common = distinct[descending_order(counts)[:_MOST_LABELS]] if len(values) else np.zeros(1)
        return lambda own: np.float32(np.sqrt(2)) * (own[:, None] == common)
    place = partial(_on_a_circle, support.high - support.low) if support.wraps else _standardiser(numbers)
    if not variable.informative_blanks:
        return place
    return lambda own: np.column_stack([place(np.where(own == BLANK, np.nan, own)), 2.0 * (own == BLANK)])


def _on_a_circle(period: float, values: Floats) -> Floats:
    angles = 2 * np.pi * values / period
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _standardiser(numbers: Floats) -> Callable[[Floats], Floats]:
    """The function that standardises values like these, with skew reduced and outliers clipped."""
    low, middle, high = np.quantile(numbers, [0.02, 0.5, 0.98]) if len(numbers) else np.zeros(3)
    if low == high:
        low, high = numbers.min(initial=middle), numbers.max(initial=middle)
    reach = (high - low) or 1.0
    knee = max(middle - low, reach / 100) if high - middle > _SKEWED * (middle - low) else np.inf

    def unskewed(own: Floats) -> Floats:
        scaled = np.clip((own - low) / reach, -0.5, 1.5)
        return np.asarray(scaled if knee == np.inf else np.arcsinh(scaled * reach / knee))

    mean, deviation = (np.mean(own := unskewed(numbers)), np.std(own) or 1.0) if len(numbers) else (0.0, 1.0)
    return lambda own: np.clip((unskewed(own) - mean) / deviation, -_FARTHEST, _FARTHEST)[:, None]
