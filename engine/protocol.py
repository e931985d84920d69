"""What a model family provides. BQL, the panels and the Python classes use nothing else.

A *row* is a float vector with one entry per variable, made by `Variable.encode`: a number in the
data's own units, a label's position in `Variable.labels`, or NaN for a blank. A code past the
labels that a model was fitted on is a label that it has never seen.
"""

import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Arrays, Bools, Floats, Ints
from bayesloom.engine.variables.variable import BLANK, Variable

# Maps a variable's position to disjoint closed intervals, shaped (n_intervals, 2), that its value
# lies in. A label is the interval [code, code]; `np.nextafter` opens an end.
Event = Mapping[int, Floats]


def is_within(values: Floats, region: Floats) -> Bools:
    """Whether each value lies in one variable's intervals. An informative blank lies only in one that ends at it."""
    is_inside = (values >= region[:, :1]) & (values <= region[:, 1:])
    return np.asarray((is_inside & ((values != BLANK) | (region[:, 1:] == BLANK))).any(0))


def as_region(values: Floats | Ints) -> Floats:
    """The region that holds just these values."""
    return np.column_stack([values, values]).astype(np.float64)


def has_cells(rows: Floats) -> Bools:
    """For each variable, whether any of the rows has a value for it."""
    return np.asarray(~np.isnan(rows).all(0))


def intersect(left: Floats, right: Floats) -> Floats:
    """The intervals that two regions of one variable have in common."""
    lows, highs = np.maximum.outer(left[:, 0], right[:, 0]), np.minimum.outer(left[:, 1], right[:, 1])
    return np.column_stack([lows[lows <= highs], highs[lows <= highs]])


def all_of(events: Iterable[Event]) -> dict[int, Floats]:
    """The event that they all hold."""
    regions: dict[int, Floats] = {}
    for event in events:
        for variable, intervals in event.items():
            regions[variable] = intersect(regions[variable], intervals) if variable in regions else intervals
    return regions


class Marginals(Protocol):
    """One distribution over a number for each of n rows."""

    def cdf(self, values: Floats) -> Floats:
        """P(x <= value) for each row's own value; (n,) to (n,)."""

    def quantile(self, level: float | Floats) -> Floats:
        """The least value of each row whose cdf reaches `level`, which is one for all rows or one for each."""


class Density(Protocol):
    """A joint distribution over a table's variables. One that derives from this gets the methods that have a body."""

    def log_probability(self, rows: Floats, event: Event | None = None) -> Floats:
        """Map (n, n_variables) to (n,): the joint of each row's cells and `event`; blanks are summed out."""

    def log_conditional(self, rows: Floats, event: Event, given: Floats, condition: Event) -> Floats:
        """log p(a row's cells, event | its given cells, condition); NaN where those are impossible.

        `rows` and `given` each have one row for all, or one for each. Where both have a cell, it is that of `rows`.
        """
        if not condition and np.isnan(given).all():
            return self.log_probability(rows, event)
        evidence = self.log_probability(given, condition)
        joint = self.log_probability(np.where(np.isnan(rows), given, rows), all_of([event, condition]))
        return joint - np.where(evidence == -np.inf, np.nan, evidence)

    def sample(
        self,
        n_rows: int,
        rng: np.random.Generator,
        given: Floats | None = None,
        event: Event | None = None,
        targets: Sequence[int] | None = None,
    ) -> Floats:
        """Draw independent rows, shaped (n_rows, n_targets); the default targets are all variables.

        `given` holds one row for all draws, or one for each. Its non-blank cells are conditions,
        and come back unchanged.
        """

    def predict_labels(self, rows: Floats, target: int) -> Floats:
        """Each label's probability given each row's other cells, shaped (n, n_labels)."""

    def predict_numbers(self, rows: Floats, target: int) -> Marginals:
        """The distribution of a numeric variable given each row's other cells."""

    def surprisals(self, rows: Floats, targets: Sequence[int]) -> Floats:
        """The mean over models of -log p(cell | the rest of its row), shaped (n, n_targets); NaN for a blank."""
        positions = np.arange(rows.shape[1])
        rests = [self.log_probability(np.where(positions == target, np.nan, rows)) for target in targets]
        with np.errstate(invalid="ignore"):
            return np.where(np.isnan(rows[:, targets]), np.nan, (rests - self.log_probability(rows)).T)

    def pairwise_information(self, rows: Floats, variables: Sequence[int]) -> Floats:
        """For each pair of these variables, the mean over rows of log p(a, b) / (p(a) p(b)); -log p(a) on the diagonal.

        Over rows drawn from the model, that estimates mutual information and entropy.
        """

        def entropy(*kept: int) -> float:
            return -float(self.log_probability(np.where(np.isin(range(rows.shape[1]), kept), rows, np.nan)).mean())

        matrix = np.diag([entropy(variable) for variable in variables])
        for a, b in itertools.combinations(range(len(variables)), 2):
            matrix[a, b] = matrix[b, a] = matrix[a, a] + matrix[b, b] - entropy(variables[a], variables[b])
        return matrix

    def independent_groups(self, n_variables: int) -> Ints:
        """A number for each variable. Variables with different numbers are independent."""
        return np.zeros(n_variables, np.intp)

    @property
    def reads_blanks(self) -> bool:
        """Whether it can take a cell's absence as evidence, as a network trained on rows with blanks does."""
        return False

    @property
    def costly_blanks(self) -> frozenset[int]:
        """The variables that are slow to sum out, so that a row drawn cell by cell should get them first."""
        return frozenset()

    @property
    def partition(self) -> "Partition | None":
        """One model's views and clusters, if its family has them."""
        return None


class Partition(Protocol):
    """How one model splits variables into views, and each view's rows into clusters."""

    @property
    def direct_dependence(self) -> Floats:
        """For each pair of variables, the probability that they are related, from their own two columns."""

    @property
    def keeps_apart(self) -> bool:
        """Whether some variables were ensured to be independent."""

    @property
    def view_of(self) -> Ints:
        """Each variable's view, numbered from 0."""

    @property
    def n_clusters(self) -> Ints:
        """How many clusters each view has."""

    @property
    def trace(self) -> Floats:
        """Rows of (iteration, mean log-density of a row) from its whole analysis."""

    def clusters(self, view: int, rowids: Ints) -> Ints:
        """Each row's cluster in a view, or -1 for a row that the model was not fitted on."""

    def sample_clusters(self, view: int, rows: Floats, rng: np.random.Generator) -> Ints:
        """Draw a cluster for each hypothetical row; one that no fitted row has stands for a new cluster."""


class Ensemble(Density, Protocol):
    """The weighted average of several models."""

    @property
    def models(self) -> Sequence[Density]:
        """Each model alone."""

    @property
    def weights(self) -> Floats:
        """One weight per model; they sum to one."""

    @property
    def distinct(self) -> Sequence[tuple[float, Density]]:
        """Each weight and model, with models that answer alike about values taken as one."""
        return list(zip(self.weights.tolist(), self.models, strict=True))

    @property
    def gates(self) -> frozenset[int]:
        """The variables whose values decide whether others apply."""
        return frozenset()

    def reconcile(self, rows: Floats, target: int, values: Floats) -> Floats:
        """A target's predictions, made to agree with those of each row's other blanks; NaN where it does not apply."""
        return values


class Listable(Protocol):
    """A model whose family has `listings`."""

    def listing(self, name: str) -> pd.DataFrame:
        """Its `edges` or its `states`."""


@dataclass(frozen=True)
class Dataset:
    """A table, encoded for fitting."""

    variables: Sequence[Variable]
    # One column on demand, so that a family which packs its own copy never needs two.
    column: Callable[[int], Floats]
    rowids: Ints
    # How many of the population each row stands for, if not the same number.
    weights: Floats | None = None
    # A number for the unit that each row was sampled with, such as its patient, if rows were not sampled one by one.
    groups: Ints | None = None

    @property
    def has_design(self) -> bool:
        """Whether the rows are other than a simple random sample."""
        return self.weights is not None or self.groups is not None

    def take(self, rows: Ints | Bools) -> "Dataset":
        """The dataset of only these rows."""
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Dataset(self.variables, lambda j: self.column(j)[rows], self.rowids[rows], weights, groups)


@dataclass(frozen=True)
class Plan:
    """How far one model is to be fitted. With no limit, that is one iteration."""

    iterations: int | None = None
    seconds: float | None = None
    # What may move; None leaves everything free.
    variables: Sequence[int] | None = None
    rowids: Ints | None = None
    subproblems: frozenset[str] | None = None


# Among a draft's arrays, the fraction of its first iteration that is done.
UNFINISHED = "unfinished"


@dataclass
class Monitor:
    """The line between one model's fit and the thread that watches it."""

    # A one-element array, so that compiled kernels can poll it too.
    stop: Ints = field(default_factory=lambda: np.zeros(1, np.uint8))
    # The fit pauses until `time.monotonic()` reaches this one element.
    resume_at: Floats = field(default_factory=lambda: np.zeros(1))
    fraction: float = 0.0
    # (fraction done, mean log-density of a row), in order.
    trace: list[tuple[float, float]] = field(default_factory=list)
    view_of: Ints | None = None
    direct_dependence: Floats | None = None
    # Called after each whole iteration, with a function that packs the model. If `check` later
    # raises, that function is called, and must still give a sound model.
    on_iteration: Callable[[Callable[[], Arrays]], None] = lambda pack: None
    # The same within a first iteration, for a rough model that has the key `UNFINISHED`, and that `fit` can finish.
    on_draft: Callable[[Callable[[], Arrays]], None] = lambda pack: None

    def check(self) -> None:
        """Wait out any pause, and raise `Stopped` if the fit has been told to stop."""
        while time.monotonic() < self.resume_at[0] and not self.stop[0]:
            time.sleep(0.02)
        if self.stop[0]:
            raise Stopped


class Stopped(Exception):
    """Unwinds a fit whose monitor was told to stop."""


class Learner(Protocol):
    """Fits any number of models to one dataset, from several threads at once. It can be pickled, for a cluster."""

    def fit(self, previous: Arrays | None, plan: Plan, rng: np.random.Generator, monitor: Monitor) -> Arrays:
        """Fit a new model, or carry on from one whose rows and variables may have changed since."""


class Refiner(NamedTuple):
    """Fits, after a generator's models, the one richer model that answers for them about values."""

    # Roughly how long that takes if nothing limits it.
    seconds: float
    # From some fitted models, how many there are in all, and the last refinement. Its fit takes no `previous`.
    learner: Callable[[Sequence[Arrays], int, Arrays | None], Learner]

    def seconds_within(self, limit: float | None, dataset: Dataset) -> float:
        """The seconds to budget for it. Only the refinement follows weights, so then no limit may leave it out."""
        return self.seconds if dataset.weights is None or limit is None else min(self.seconds, limit)


class Family(Protocol):
    """A kind of generator."""

    # Its models have a `partition`, and its learner is an `Editor`.
    has_views: bool

    @property
    def listings(self) -> frozenset[str]:
        """What its models can list; see `Listable`."""
        return frozenset()

    def configure(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], variables: Sequence[Variable]
    ) -> Mapping[str, Any]:
        """Check what `USING family(...)` was given, and return it as JSON options that name variables by key."""

    def learner(self, dataset: Dataset, options: Mapping[str, Any], seed: int) -> Learner:
        """Prepare what all of a generator's models share."""

    def refines(self, options: Mapping[str, Any]) -> bool:
        """Whether a generator with these options has a refinement."""
        return False

    def refiner(self, dataset: Dataset, seed: int) -> Refiner:
        """Plan the refinement of a generator that `refines`."""
        raise TypeError("This family has no refinement.")

    def load(
        self, models: Mapping[int, Arrays], variables: Sequence[Variable], refinement: Arrays | None = None
    ) -> Ensemble:
        """Turn stored models, by number, into an equally weighted ensemble."""
