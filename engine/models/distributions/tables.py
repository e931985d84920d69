"""Distributions over labels: several columns jointly, or the last given the others."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.drawing import draw_from_rows
from bayesloom.engine.models.core.likelihoods import log
from bayesloom.engine.models.core.summaries import add_summaries, ratio
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import as_floats, group_equal_rows
from bayesloom.engine.models.data.encoding import ColumnLabels, as_python_value
from bayesloom.engine.models.distributions.base import Distribution
from bayesloom.engine.models.model import Model

# The probability of a label that training never met. It is too small to need taking from the others.
UNSEEN_PROBABILITY = 1e-12
MOST_CELLS = 1 << 26


def cell_indices(rows: Floats, shape: Sequence[int], columns: Sequence[int] | None = None) -> Ints:
    """Each row's flat position in a table over some columns, or all; -1 if it has a blank or an unseen label."""
    axes, cells = (
        np.array([range(len(shape)) if columns is None else columns, shape], np.intp),
        np.empty(len(rows), np.intp),
    )
    kernels.find_cells(as_floats(rows), axes[0], axes[1], cells)
    return cells


def count_cells(rows: Floats, weights: Floats, shape: Sequence[int], columns: Sequence[int] | None = None) -> Floats:
    """The weight in each cell of a table, from the rows that have no blank."""
    counts = np.bincount(cell_indices(rows, shape, columns) + 1, weights, math.prod(shape) + 1)
    return np.asarray(counts[1:].reshape(shape), np.float64)


def estimate_probabilities(counts: Floats, old: Floats | None, axis: int | None) -> Floats:
    """Turn counts into probabilities that sum to one along `axis`.

    Cells that were impossible stay so unless they are seen. Rows with no data keep what they had.
    """
    if not counts.size:
        raise Error("A column of X is all blank, so it has no labels to learn. Leave it out.")
    totals = counts.sum(axis, keepdims=True)
    old = np.full(counts.shape, totals.size / counts.size) if old is None else old
    fitted = np.maximum(ratio(counts, totals), np.minimum(old, UNSEEN_PROBABILITY))
    return np.where(totals > 0, ratio(fitted, fitted.sum(axis, keepdims=True)), old)


class ProbabilityTable(Distribution):
    """An array of probabilities with an axis for each column."""

    parameter_names = ("probabilities",)
    # The axis along which the probabilities sum to one; None for all of them.
    _normalized_axis: ClassVar[int | None] = None

    def __init__(self, probabilities: Any = None, labels: Any = None, pseudocount: float = 0.0) -> None:
        """`probabilities` maps tuples of labels to numbers, lists rows of labels that each end in a number, or is
        an array whose axes have these `labels`.
        """
        self.pseudocount = checks.positive_number("pseudocount", pseudocount, or_zero=True)
        self.probabilities: Any = None
        if labels is not None and any(isinstance(axis, Model) for axis in labels):
            raise Error("A table does not list its parents' distributions. Leave them out, and give the network edges.")
        if labels is None and self._is_given_by_rows(probabilities):
            probabilities = mapping_from_rows(probabilities)
        if isinstance(probabilities, Mapping):
            probabilities, labels = table_from_mapping(probabilities)
        self.axes: list[list[Any]] = [
            [as_python_value(label) for label in axis] for axis in ([] if labels is None else labels)
        ]
        if any(len(set(axis)) < len(axis) for axis in self.axes):
            raise Error("labels must be distinct.")
        if probabilities is not None:
            shape = None if labels is None else self.shape
            self.probabilities = checks.probability_array("probabilities", probabilities, shape, self._normalized_axis)
            if (
                labels is None
                and self._normalized_axis == -1
                and self.probabilities.ndim > 2
                and len(self.probabilities) == 1
            ):
                raise Error("The table is inside a list of one, as in pomegranate 1.x. Leave out that list.")
            self.axes = self.axes or [list(range(size)) for size in self.probabilities.shape]
        self.width = len(self.axes) or None

    def _is_given_by_rows(self, given: Any) -> bool:
        """Say whether the probabilities are rows of labels that each end in a number.

        Rows whose labels are whole numbers look like a matrix, and are one if it sums as it should.
        """
        if not lists_rows(given):
            return False
        if not is_matrix(given):
            return True
        has_codes = len(given[0]) > 2 and all(
            isinstance(as_python_value(label), int) for row in given for label in row[:-1]
        )
        return has_codes and not np.allclose(np.sum(given, self._normalized_axis), 1, atol=2e-3)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The lists of labels are replaced and never changed, so copies share them."""
        twin = copy.copy(self)
        twin.probabilities = copy.copy(self.probabilities)
        return twin

    @property
    def labels(self) -> Any:
        """For each column, its labels, in the order of that axis of `probabilities`."""
        return self.axes

    @property
    def _is_conditional(self) -> bool:
        """Whether it is the distribution of its last column given any others."""
        return self._normalized_axis == -1

    @property
    def shape(self) -> tuple[int, ...]:
        """How many labels each column has."""
        return tuple(map(len, self.axes))

    def _init_columns(self, is_label: Sequence[bool]) -> None:
        super()._init_columns(is_label)
        self.axes = self.axes or [[] for _ in is_label]

    def column_labels(self) -> ColumnLabels:
        return [list(axis) for axis in self.axes]

    def set_column_labels(self, labels: ColumnLabels) -> None:
        if labels == self.axes:
            return
        axes = [list(axis or ()) for axis in labels]
        if math.prod(map(len, axes)) > MOST_CELLS:
            raise Error(f"A table over these columns of X would have more than {MOST_CELLS:,} cells.")
        if self.probabilities is not None:
            places = [{label: code for code, label in enumerate(axis)} for axis in axes]
            moved = [[place[label] for label in axis] for place, axis in zip(places, self.axes, strict=True)]
            table = np.zeros(tuple(map(len, axes)))
            table[np.ix_(*moved)] = self.probabilities
            self.probabilities = np.where(
                table.sum(self._normalized_axis, keepdims=True) > 0, table, 1 / table.shape[-1]
            )
        self.axes = axes

    def update(self, summary: Floats) -> None:
        self.probabilities = estimate_probabilities(
            add_summaries(np.zeros(self.shape), summary) + self.pseudocount, self.probabilities, self._normalized_axis
        )

    def _joint(self) -> Floats:
        return np.asarray(self.probabilities)

    def _slices(self, rows: Floats, is_blank: Any) -> Floats:
        """For rows with the same blanks, the joint at their known cells: shaped (n_rows, n_blank_cells)."""
        known = np.flatnonzero(~is_blank)
        shape = [self.shape[axis] for axis in known]
        table = np.moveaxis(self._joint(), known, range(len(known))).reshape(math.prod(shape), -1)
        indices = cell_indices(rows, shape, known.tolist())
        return np.where(indices[:, None] < 0, UNSEEN_PROBABILITY / table.shape[1], table[indices])

    def log_density(self, data: Floats) -> Floats:
        masses = np.empty(len(data))
        for is_blank, members in group_equal_rows(np.isnan(data)):
            marginal = self._joint().sum(tuple(np.flatnonzero(is_blank)))
            masses[members] = np.append(marginal, UNSEEN_PROBABILITY)[
                cell_indices(data[members][:, ~is_blank], marginal.shape)
            ]
        return log(masses)

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        filled = rows.copy()
        for is_blank, members in group_equal_rows(np.isnan(rows)):
            if is_blank.any():
                cells = draw_from_rows(self._slices(rows[members], is_blank), rng)
                codes = np.unravel_index(cells, np.array(self.shape)[is_blank])
                filled[np.ix_(members, is_blank)] = np.column_stack(codes)
        return filled

    def conditional(self, rows: Floats, column: int) -> Floats:
        masses = np.empty((len(rows), self.shape[column]))
        for is_blank, members in group_equal_rows(np.isnan(rows)):
            cells = self._slices(rows[members], is_blank).reshape(-1, *np.array(self.shape)[is_blank])
            masses[members] = cells.sum(tuple(1 + np.flatnonzero(np.flatnonzero(is_blank) != column)))
        return ratio(masses, masses.sum(1, keepdims=True))

    def _count_own_parameters(self) -> int:
        return math.prod(self.shape) - (1 if self._normalized_axis is None else math.prod(self.shape[:-1]))


def lists_rows(given: Any) -> bool:
    """Whether it is a list of flat rows of one length."""
    if not (isinstance(given, list | tuple) and given and all(isinstance(row, list | tuple) for row in given)):
        return False
    is_flat = all(row and not isinstance(row[-1], list | tuple | np.ndarray) for row in given)
    return is_flat and len(set(map(len, given))) == 1


def is_matrix(rows: Sequence[Sequence[Any]]) -> bool:
    return {type(as_python_value(cell)) for row in rows for cell in row} <= {int, float}


def mapping_from_rows(rows: Sequence[Sequence[Any]]) -> dict[tuple[Any, ...], Any]:
    cells: dict[tuple[Any, ...], Any] = {}
    for *labels, probability in rows:
        if tuple(labels) in cells:
            raise Error(f"probabilities has two rows for {labels}.")
        cells[tuple(labels)] = probability
    return cells


def table_from_mapping(cells: Mapping[Any, Any]) -> tuple[Floats, list[list[Any]]]:
    """Turn a mapping into an array and its axes' labels.

    Keys are tuples of labels, or lone labels. A value may be a mapping from the remaining labels.
    """

    def flatten(mapping: Mapping[Any, Any], prefix: tuple[Any, ...]) -> dict[tuple[Any, ...], Any]:
        flat = {}
        for key, value in mapping.items():
            labels = prefix + (key if isinstance(key, tuple) else (key,))
            flat.update(flatten(value, labels) if isinstance(value, Mapping) else {labels: value})
        return flat

    flat = flatten(cells, ())
    if len(set(map(len, flat))) != 1:
        raise Error("The keys of probabilities must each name one label for every column.")
    places = [{label: code for code, label in enumerate(dict.fromkeys(axis))} for axis in zip(*flat, strict=True)]
    table = np.zeros(tuple(map(len, places)))
    for labels, value in zip(flat, checks.finite_array("probabilities", list(flat.values()), 1), strict=True):
        table[tuple(place[label] for place, label in zip(places, labels, strict=True))] = value
    return table, [list(place) for place in places]


class JointCategorical(ProbabilityTable):
    """Several columns of labels, with a probability for each combination.

    Parameters
    ----------
    probabilities : mapping, list of rows, or array, optional
        A mapping from tuples of labels, rows of labels that each end in a probability, or an array with an axis for
        each column. Leave them out to learn them. The attribute is the array.
    labels : list of lists, optional
        The labels along each axis of an array. By default 0, 1, ..., or those that training finds.
    pseudocount : float, default 0
        Added to each cell's count in training.
    """

    def _has_latents(self, data: Floats) -> bool:
        return bool(np.isnan(data).any())

    def statistics(self, data: Floats, weights: Floats) -> Floats:
        counts, joint = np.zeros(self.shape), np.ones(self.shape) if self.probabilities is None else self.probabilities
        for is_blank, members in group_equal_rows(np.isnan(data)):
            marginal = joint.sum(tuple(np.flatnonzero(is_blank)), keepdims=True)
            seen = count_cells(np.nan_to_num(data[members]), weights[members], marginal.shape)
            counts += seen * (ratio(joint, marginal) if is_blank.any() else 1)
        return counts


class ConditionalCategorical(ProbabilityTable):
    """The last column's label given the others. A blank among those is averaged over its labels.

    The probabilities sum to one along the last axis. Training skips rows that have a blank.

    Parameters
    ----------
    probabilities : mapping, list of rows, or array, optional
        A mapping from tuples of labels, rows of labels that each end in a probability, or an array with an axis for
        each column. Leave them out to learn them. The attribute is the array.
    labels : list of lists, optional
        The labels along each axis of an array. By default 0, 1, ..., or those that training finds.
    pseudocount : float, default 0
        Added to each cell's count in training.
    """

    _normalized_axis = -1

    def statistics(self, data: Floats, weights: Floats) -> Floats:
        return count_cells(data, weights, self.shape)

    def log_density(self, data: Floats) -> Floats:
        return np.asarray(super().log_density(data) - np.isnan(data[:, :-1]) @ np.log(self.shape[:-1]))
