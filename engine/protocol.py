"""What a model family provides. BQL, the panels and the Python classes use nothing else.

A *row* is a float vector with one entry per variable, made by `Variable.encode`: a number in the
data's own units, a label's position in `Variable.labels`, or NaN for a blank. A code past the
labels that a model was fitted on is a label that it has never seen.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np

from bayesloom.engine.arrays import Arrays, Bools, Floats, Ints
from bayesloom.engine.variables.variable import Variable

# Maps a variable's position to disjoint closed intervals, shaped (n_intervals, 2), that its value
# lies in. A label is the interval [code, code]; `np.nextafter` opens an end.
Event = Mapping[int, Floats]


def is_within(values: Floats, region: Floats) -> Bools:
    """Whether each value lies in one variable's intervals."""
    return np.asarray(((values >= region[:, :1]) & (values <= region[:, 1:])).any(0))


class Marginals(Protocol):
    """One distribution over a number for each of n rows."""

    def cdf(self, values: Floats) -> Floats:
        """P(x <= value) for each row's own value; (n,) to (n,)."""

    def quantile(self, level: float) -> Floats:
        """The least value of each row whose cdf reaches `level`, shaped (n,)."""

    @property
    def members(self) -> Sequence[tuple[float, "Marginals"]]:
        """The weight and the marginals of each model whose interval is to be averaged; or just (1, self)."""


class Density(Protocol):
    """A joint distribution over a table's variables."""

    def log_probability(self, rows: Floats, event: Event | None = None) -> Floats:
        """Map (n, n_variables) to (n,): the joint of each row's cells and `event`; blanks are summed out."""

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


class Partitioned(Density, Protocol):
    """One model that splits variables into independent views, and each view's rows into clusters."""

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

    def pairwise_information(self, rows: Floats, variables: Sequence[int]) -> Floats:
        """For each pair of these variables, the mean over rows of log p(a, b) / (p(a) p(b)); -log p(a) on the diagonal.

        Over rows drawn from the model, that estimates mutual information and entropy.
        """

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


@runtime_checkable
class LeavesCellsOut(Protocol):
    """A model or ensemble with a faster way to surprisals than scoring each row once for each cell."""

    def surprisals(self, rows: Floats, targets: Sequence[int]) -> Floats:
        """The mean over models of -log p(cell | the rest of its row), shaped (n, n_targets); NaN for a blank."""


@dataclass(frozen=True)
class Dataset:
    """A table, encoded for fitting."""

    variables: Sequence[Variable]
    # One column on demand, so that a family which packs its own copy never needs two.
    column: Callable[[int], Floats]
    rowids: Ints


@dataclass(frozen=True)
class Plan:
    """How far one model is to be fitted. With no limit, that is one iteration."""

    iterations: int | None = None
    seconds: float | None = None
    # What may move; None leaves everything free.
    variables: Sequence[int] | None = None
    rowids: Ints | None = None
    subproblems: frozenset[str] | None = None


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
    # Called after each whole iteration, with a function that packs the model. If `check` later
    # raises, that function is called, and must still give a sound model.
    on_iteration: Callable[[Callable[[], Arrays]], None] = lambda pack: None

    def check(self) -> None:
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


class Family(Protocol):
    """A kind of generator."""

    def configure(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], variables: Sequence[Variable]
    ) -> Mapping[str, Any]:
        """Check what `USING family(...)` was given, and return it as JSON options that name variables by key."""

    def learner(self, dataset: Dataset, options: Mapping[str, Any], seed: int) -> Learner:
        """Prepare what all of a generator's models share."""

    def load(self, models: Sequence[Arrays], variables: Sequence[Variable]) -> Ensemble:
        """Turn stored models into an equally weighted ensemble."""
