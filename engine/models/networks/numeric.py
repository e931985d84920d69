"""The numeric nodes of a network, and integrating out those that are blank."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.stack import stack_models
from bayesloom.engine.models.core.summaries import Moments, Summary
from bayesloom.engine.models.data.batches import TrainingBatch, as_floats
from bayesloom.engine.models.data.encoding import ColumnLabels
from bayesloom.engine.models.distributions.independent import as_model
from bayesloom.engine.models.distributions.linear_gaussian import LinearGaussian
from bayesloom.engine.models.distributions.normal import LOG_ROOT_TAU, Normal
from bayesloom.engine.models.distributions.tables import cell_indices
from bayesloom.engine.models.model import Model

# The most combinations of labels that a group of blank numbers may depend on.
MOST_CELLS = 1 << 12


class Cases(Model):
    """A numeric node: a distribution of its numeric parents and itself, for each combination of its label parents."""

    def __init__(self, distributions: Mapping[Any, Any]) -> None:
        self.distributions = {
            key if isinstance(key, tuple) else (key,): as_model(d) for key, d in distributions.items()
        }
        self.axes = [list(dict.fromkeys(axis)) for axis in zip(*self.distributions, strict=False)]
        if set(self.distributions) != set(product(*self.axes)):
            raise Error("A numeric node needs a distribution for every combination of its parents' labels.")

    @property
    def parts(self) -> list[Model]:
        return [self.distributions[key] for key in product(*self.axes)]

    @property
    def is_fitted(self) -> bool:
        return all(part.is_fitted for part in self.parts)

    def set_column_labels(self, labels: ColumnLabels) -> None:
        axes = [list(axis or ()) for axis in labels[: len(self.axes)]]
        if absent := [key for key in product(*axes) if key not in self.distributions]:
            raise Error(f"A numeric node has no distribution for its parents' labels {absent[0]}. Learn a new network.")
        self.axes = axes

    def linear_parameters(self) -> tuple[Floats, Floats, Floats]:
        """The intercept, coefficients and std of each case."""
        lines = []
        for part in self.parts:
            if isinstance(part, LinearGaussian):
                lines.append((part.intercept, part.coefficients, part.std))
            elif type(part) is Normal:
                lines.append((part.mean, [], part.std))
            else:
                raise Error(f"A blank {type(part).__name__} node with children cannot be summed out: it is not normal.")
        intercepts, coefficients, stds = (np.array(field, np.float64) for field in zip(*lines, strict=True))
        return intercepts, coefficients, stds


class NumericNode(NamedTuple):
    """A numeric node in its place. Parents are columns of the network's rows."""

    column: int
    label_parents: tuple[int, ...]
    number_parents: tuple[int, ...]
    cases: Cases

    def values(self, rows: Floats) -> Floats:
        return as_floats(rows[:, [*self.number_parents, self.column]])  # type: ignore[no-any-return]

    def cells(self, rows: Floats) -> Any:
        return cell_indices(rows, [len(axis) for axis in self.cases.axes], self.label_parents)

    def log_likelihoods(self, rows: Floats) -> Floats:
        """Score each row under each case, shaped (n_rows, n_cases)."""
        parts = self.cases.parts
        return stack_models(parts).scores(self.values(rows))[:, : len(parts)]

    def statistics(self, rows: Floats, shares: Floats) -> Summary:
        members = stack_models(self.cases.parts)
        return members.statistics(self.values(rows), members.padded(shares))

    def initialize(self, batch: TrainingBatch, rng: np.random.Generator) -> None:
        """Start every case from all the rows. One that has too few of its own keeps that fit."""
        for part in self.cases.parts:
            part._init_columns([False] * (len(self.number_parents) + 1))
            part._initialize(TrainingBatch(self.values(batch.data), batch.weights), rng)

    def update(self, summary: Summary) -> None:
        parts = self.cases.parts
        if isinstance(summary, list) and len(parts) > 1:
            least = len(self.number_parents) + 2
            summary = [None if isinstance(each, Moments) and each.weight.max() < least else each for each in summary]
        stack_models(parts).update(summary)


class IntegratedBlanks(NamedTuple):
    """Blank numbers that must be integrated out together, given each combination of some labels."""

    columns: list[int]
    scope: tuple[int, ...]
    # (n_rows, n_cells): the density of the observed numbers that depend on them.
    log_likelihoods: Floats
    # (n_rows, n_cells, n_columns), and for each cell a matrix R with covariance R R'.
    means: Floats
    roots: Floats


def relevant_nodes(nodes: Sequence[NumericNode], is_blank: Bools, target: int | None = None) -> list[NumericNode]:
    """Leave out blanks that have no observed descendant. `nodes` lists parents before children."""
    kept, needed = [], {target}
    for node in reversed(nodes):
        if not is_blank[node.column] or node.column in needed:
            kept.append(node)
            needed.update(node.number_parents)
    return kept[::-1]


def group_by_blanks(nodes: Sequence[NumericNode], is_blank: Bools) -> tuple[list[NumericNode], list[list[NumericNode]]]:
    """The nodes that touch no blank number, and the rest grouped by the blanks that they share."""
    whole, groups = [], list[tuple[set[int], list[NumericNode]]]()
    for node in nodes:
        if blanks := {column for column in (*node.number_parents, node.column) if is_blank[column]}:
            joined = [group for group in groups if group[0] & blanks]
            groups = [group for group in groups if not group[0] & blanks]
            groups.append((blanks.union(*(g[0] for g in joined)), [*(n for g in joined for n in g[1]), node]))
        else:
            whole.append(node)
    return whole, [members for _, members in groups]


def scope_of(nodes: Sequence[NumericNode]) -> tuple[int, ...]:
    return tuple(sorted({parent for node in nodes for parent in node.label_parents}))


def integrate_blanks(
    nodes: Sequence[NumericNode], rows: Floats, is_blank: Bools, sizes: Mapping[int, int]
) -> IntegratedBlanks:
    """Integrate out the blank numbers that some nodes share, for each combination of their label parents.

    Each node's standardized residual is linear in the blanks, so each is a least-squares problem.
    """
    columns, scope = [node.column for node in nodes if is_blank[node.column]], scope_of(nodes)
    shape = [sizes[parent] for parent in scope]
    if (n_cells := math.prod(shape)) > MOST_CELLS:
        raise Error(f"The blank numbers in X depend on {n_cells:,} combinations of labels: too many to sum over.")
    codes = np.indices(shape, float).reshape(len(shape), n_cells).T
    design, residuals = np.zeros((n_cells, len(nodes), len(columns))), np.empty((n_cells, len(nodes), len(rows)))
    log_peaks = np.full(n_cells, (len(columns) - len(nodes)) * LOG_ROOT_TAU)
    for position, node in enumerate(nodes):
        own = [scope.index(parent) for parent in node.label_parents]
        cases = cell_indices(codes, [shape[axis] for axis in own], own)
        intercepts, coefficients, stds = (field[cases] for field in node.cases.linear_parameters())
        slopes = np.column_stack([-coefficients, np.ones(n_cells)]) / stds[:, None]
        residuals[:, position] = slopes @ np.nan_to_num(node.values(rows)).T - (intercepts / stds)[:, None]
        log_peaks -= np.log(stds)
        for slope, column in zip(slopes.T, (*node.number_parents, node.column), strict=True):
            if is_blank[column]:
                design[:, position, columns.index(column)] = slope
    basis, triangle = np.linalg.qr(design)
    explained, roots = basis.transpose(0, 2, 1) @ residuals, np.linalg.inv(triangle)
    log_peaks -= np.log(np.abs(np.diagonal(triangle, axis1=1, axis2=2))).sum(1)
    log_likelihoods = log_peaks - 0.5 * ((residuals - basis @ explained) ** 2).sum(1).T
    return IntegratedBlanks(columns, scope, log_likelihoods, -(roots @ explained).transpose(2, 0, 1), roots)
