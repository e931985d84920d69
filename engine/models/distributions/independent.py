"""Independent groups of columns, and building a distribution that suits a table."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.conditionals import ConditionalPeaks
from bayesloom.engine.models.core.stack import Stack, stack_models
from bayesloom.engine.models.core.summaries import Summary
from bayesloom.engine.models.data.batches import TrainingBatch, as_floats
from bayesloom.engine.models.data.encoding import ColumnLabels
from bayesloom.engine.models.distributions.base import ColumnwiseDistribution, Distribution
from bayesloom.engine.models.distributions.categorical import Categorical, CategoricalStack, LabelColumns
from bayesloom.engine.models.distributions.exponential_family import Bernoulli
from bayesloom.engine.models.distributions.multivariate import MultivariateNormal
from bayesloom.engine.models.distributions.normal import Normal
from bayesloom.engine.models.distributions.tables import ProbabilityTable
from bayesloom.engine.models.model import Model


class IndependentComponents(Distribution):
    """A distribution for each column, or group of columns, with the groups independent of each other.

    Parameters
    ----------
    distributions : list or mapping, optional
        Models in the columns' order, or by the columns' names. A class stands for one to be learned. By default
        numbers are normal and the rest categorical. The attribute is a list.
    groups : list of lists of int, optional
        Each distribution's column positions, if they are not in order.
    """

    def __init__(self, distributions: Any = None, groups: Sequence[Sequence[int]] | None = None) -> None:
        if isinstance(distributions, Mapping):
            self.columns, distributions = list(distributions), list(distributions.values())
        self.distributions = [as_model(each) for each in distributions or ()]
        if groups is None:
            ends = np.cumsum([part.width or 1 for part in self.distributions], dtype=int).tolist()
            groups = [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self.groups = [[int(column) for column in group] for group in groups]
        covered = sorted(column for group in self.groups for column in group)
        sizes = [part.width or len(group) for part, group in zip(self.distributions, self.groups, strict=False)]
        if covered != list(range(len(covered))) or sizes != [len(group) for group in self.groups]:
            raise Error("groups must give each of the distributions its columns, and use every column once.")
        self.width = len(covered) or None

    @property
    def parts(self) -> Sequence[Model]:
        return self.distributions

    def _parts_with_columns(self) -> list[tuple[Model, list[int]]]:
        return list(zip(self.distributions, self.groups, strict=True))

    def _init_columns(self, is_label: Sequence[bool]) -> None:
        if not self.distributions:
            self._take_state_of(_with_categoricals(Normal(), is_label))
        for part, group in self._parts_with_columns():
            part._init_columns([is_label[column] for column in group])

    def column_labels(self) -> ColumnLabels:
        labels: ColumnLabels = [None] * (self.width or 0)
        for part, group in self._parts_with_columns():
            for column, known in zip(group, part.column_labels(), strict=True):
                labels[column] = known
        return labels

    def set_column_labels(self, labels: ColumnLabels) -> None:
        for part, group in self._parts_with_columns():
            part.set_column_labels([labels[column] for column in group])

    def _initialize(self, batch: TrainingBatch, rng: np.random.Generator) -> None:
        for part, group in self._parts_with_columns():
            part._initialize(TrainingBatch(_take_columns(batch.data, group), batch.weights), rng)

    def _numeric_parts(self) -> list[tuple[Model, list[int]]]:
        """List all parts but the plain categoricals, which support every row and have no latents."""
        return [(part, group) for part, group in self._parts_with_columns() if type(part) is not Categorical]

    def supports(self, data: Floats) -> Bools:
        each = (part.supports(_take_columns(data, group)) for part, group in self._numeric_parts())
        return reduce(np.logical_and, each, super().supports(data))

    def discrete_columns(self) -> Bools:
        is_discrete = np.zeros(self.width or 0, bool)
        for part, group in self._parts_with_columns():
            is_discrete[group] = part.discrete_columns()
        return is_discrete

    def _has_latents(self, data: Floats) -> bool:
        return any(part._has_latents(_take_columns(data, group)) for part, group in self._numeric_parts())

    def _chunk_size(self, scored: bool) -> int:
        # Each part adds to Python's overhead.
        return max(super()._chunk_size(scored), 300 * len(self.distributions))

    def _make_stack(self, members: Sequence[Any]) -> Stack[Any]:
        return _IndependentStack(members) if all(each.groups == self.groups for each in members) else Stack(members)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return self._draw_given_row(np.full((1, self.width or 0), np.nan), n, rng)

    def _draw_given_row(self, row: Floats, n: int, rng: np.random.Generator) -> Floats:
        columns = np.empty((row.shape[1], n))
        for part, group in self._parts_with_columns():
            columns[group] = part._draw_given_row(row[:, group], n, rng).T
        return columns.T

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        filled = rows.copy()
        for part, group in self._parts_with_columns():
            if np.isnan(own := _take_columns(rows, group)).any():
                filled[:, group] = part.fill(own, rng)
        return filled

    def conditional(self, rows: Floats, column: int) -> Floats | ConditionalPeaks:
        part, group = next((part, group) for part, group in self._parts_with_columns() if column in group)
        return part.conditional(_take_columns(rows, group), group.index(column))


class _IndependentStack(Stack[IndependentComponents]):
    """Its summaries list the columns of labels first, and then the other groups."""

    def __init__(self, members: Sequence[IndependentComponents]) -> None:
        super().__init__(members)
        stacks = [stack_models(parts) for parts in zip(*(member.distributions for member in members), strict=True)]
        pairs = list(zip(stacks, members[0].groups, strict=True))
        labelled = [(part, group) for part, group in pairs if isinstance(part, CategoricalStack)]
        self._labels = LabelColumns(labelled) if labelled else None
        self._others = [(part, group) for part, group in pairs if not isinstance(part, CategoricalStack)]
        self._stacks = [part for part, _ in (*labelled, *self._others)]

    def _parts_with_columns(self, rows: Floats) -> list[tuple[Stack[Any], Floats]]:
        return [(part, _take_columns(rows, group)) for part, group in self._others]

    def add_scores(self, data: Floats, scores: Floats) -> None:
        if self._labels:
            self._labels.add_scores(data, scores)
        for part, rows in self._parts_with_columns(data):
            part.add_scores(rows, scores)

    def statistics(self, data: Floats, shares: Floats) -> Summary:
        counts = self._labels.statistics(data, shares) if self._labels else []
        return counts + [part.statistics(rows, shares) for part, rows in self._parts_with_columns(data)]

    def labelled_statistics(self, data: Floats, labels: Ints, weights: Floats) -> Summary:
        counts = self._labels.labelled_statistics(data, labels, weights) if self._labels else []
        return counts + [
            part.labelled_statistics(rows, labels, weights) for part, rows in self._parts_with_columns(data)
        ]

    def update(self, summary: Summary) -> None:
        # A frozen member's parts learn nothing, whatever their own flags say.
        kept = [
            (inner, dict(vars(inner))) for member in self.members if member.frozen for inner in member._walk_parts()
        ]
        for part, statistics in zip(self._stacks, summary, strict=True):
            part.update(statistics)
        for inner, state in kept:
            inner.__dict__ = state


def _take_columns(rows: Floats, group: list[int]) -> Floats:
    return as_floats(rows if group == list(range(rows.shape[1])) else rows.take(group, axis=1))  # type: ignore[no-any-return]


def as_model(distribution: Any) -> Model:
    """Return a model as it is, or a new one of a class."""
    made = distribution() if isinstance(distribution, type) and issubclass(distribution, Model) else distribution
    if not isinstance(made, Model):
        raise Error(f"distributions must be bayesloom models, or their classes; {distribution!r} is neither.")
    return made


def combine_labels_and_numbers(
    labelled: Mapping[int, Model], width: int, numeric: Callable[[list[int]], Model]
) -> IndependentComponents:
    """Join a distribution for each column of labels with one that `numeric` makes for all the other columns."""
    parts, groups = list(labelled.values()), [[column] for column in labelled]
    if numbers := [column for column in range(width) if column not in labelled]:
        parts, groups = [*parts, numeric(numbers)], [*groups, numbers]
    return IndependentComponents(parts, groups)


def _with_categoricals(numeric: Model, is_label: Sequence[bool]) -> IndependentComponents:
    labelled = {column: Categorical(pseudocount=1.0) for column in np.flatnonzero(is_label).tolist()}
    return combine_labels_and_numbers(
        labelled, len(is_label), lambda numbers: build_from_pattern(numeric, [False] * len(numbers))
    )


def build_from_pattern(pattern: Any, is_label: Sequence[bool]) -> Model:
    """Make a fresh model for these columns, from a class, a model to copy, or one of those for each column.

    A distribution of one column is repeated for each. One of numbers leaves labels to categoricals.
    """
    if isinstance(pattern, list | tuple):
        if len(pattern) != len(is_label):
            raise Error(f"distributions lists {len(pattern)} columns, but X has {len(is_label)}.")
        pattern = IndependentComponents([as_model(each).copy() for each in pattern])
    model = as_model(pattern).copy()
    if is_of_one_column(model) and len(is_label) > 1 and not model.takes_sequences:
        model = IndependentComponents([build_from_pattern(model, [kind]) for kind in is_label])
    elif any(is_label) and model.width is None and _takes_only_numbers(model):
        model = _with_categoricals(model, is_label)
    if model.width not in (None, len(is_label)):
        raise Error(
            f"X has {len(is_label)} columns, but the {type(model).__name__} in distributions has {model.width}."
        )
    model._init_columns(is_label)
    return model


def is_of_one_column(model: Model) -> bool:
    return model.width == 1 or (model.width is None and getattr(model, "_is_repeated_per_column", False))


def is_columnwise(model: Model) -> bool:
    """Whether its columns are independent of each other."""
    if isinstance(model, IndependentComponents):
        return all(map(is_columnwise, model.parts))
    is_diagonal = isinstance(model, MultivariateNormal) and not model._is_full
    return model.width == 1 or is_diagonal or isinstance(model, ColumnwiseDistribution | Categorical)


def _takes_only_numbers(model: Model) -> bool:
    return (
        isinstance(model, Distribution)
        and not isinstance(model, ProbabilityTable | Bernoulli | IndependentComponents)
        and not model._is_repeated_per_column
    )
