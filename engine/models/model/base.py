"""What each kind of model provides. It works on encoded data: floats, with NaN for a blank."""

import functools
import inspect
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.conditionals import ConditionalPeaks
from bayesloom.engine.models.core.likelihoods import log_likelihood
from bayesloom.engine.models.core.stack import Stack
from bayesloom.engine.models.core.summaries import Summary, TrainingTally
from bayesloom.engine.models.data import decoding
from bayesloom.engine.models.data.batches import EncodedData, TrainingBatch, TrainingInputs, as_floats
from bayesloom.engine.models.data.encoding import ColumnLabels
from bayesloom.engine.models.data.pomegranate_hints import HintingMeta


@functools.cache
def constructor_parameters(kind: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind).parameters


class ModelBase(metaclass=HintingMeta):
    """The members that a subclass overrides, with defaults that suit a simple distribution."""

    # The attributes that training sets, each None until it has.
    parameter_names: tuple[str, ...] = ()
    # What a tuple in an iterable of batches holds.
    _batch_fields: ClassVar[tuple[str, ...]] = TrainingInputs._fields
    _default_options: ClassVar[Mapping[str, Any]] = {}
    # Whether all of its probability is at one row.
    _is_point_mass: ClassVar[bool] = False

    width: int | None = None
    # The names of the columns, if the model was fitted to a DataFrame.
    columns: list[Hashable] | None = None
    # What turns rows back into the kind of table that it was fitted to.
    origin = decoding.TableOrigin()
    frozen = False
    n_jobs: int | None = None
    # What `summarize` has gathered since the last `from_summaries`.
    summaries: Summary = None
    # The mean log-likelihood before each update of the last fit.
    history: Sequence[float] = ()

    # Scoring, drawing and predicting

    def log_density(self, data: EncodedData) -> Floats:
        """Compute the log-density of encoded data, with blank cells summed out. A subclass defines this.

        Parameters
        ----------
        data : numpy.ndarray of shape (n_rows, width)
            Encoded rows, with NaN for a blank; or for a model of sequences, encoded sequences.

        Returns
        -------
        numpy.ndarray
            One value for each row or sequence, in nats.
        """
        raise NotImplementedError

    def supports(self, data: EncodedData) -> Bools:
        """Say which encoded rows some value of the parameters would make possible. By default all.

        Parameters
        ----------
        data : numpy.ndarray of shape (n_rows, width)
            Encoded rows, with NaN for a blank; or for a model of sequences, encoded sequences.

        Returns
        -------
        numpy.ndarray of bool
            One value for each row or sequence.
        """
        return np.ones(len(data), bool)

    def discrete_columns(self) -> Bools:
        """Say in which columns of numbers a density is the probability of the very value, as it is for counts.

        Returns
        -------
        numpy.ndarray of bool
            One value for each column.
        """
        return np.zeros(self.width or 0, bool)

    def draw(self, n: int, rng: np.random.Generator) -> EncodedData:
        """Draw encoded rows. A subclass defines this, or `fill`.

        Parameters
        ----------
        n : int
            How many.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        numpy.ndarray of shape (n, width)
            Or for a model of sequences, encoded sequences.
        """
        return self.fill(np.full((n, self.width or 1), np.nan), rng)

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """Draw each encoded row's blanks given its other cells. `sample` needs this for its `given`.

        Parameters
        ----------
        rows : numpy.ndarray of shape (n_rows, width)
            Encoded rows, with NaN for a blank.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        numpy.ndarray of shape (n_rows, width)
            A copy with no blanks.
        """
        raise Error(f"{type(self).__name__} cannot draw values given others.")

    def _draw_given_row(self, row: Floats, n: int, rng: np.random.Generator) -> Floats:
        """Draw the blanks of one row, shaped (1, width), n times over."""
        if np.isnan(row).all():
            return np.reshape(self.draw(n, rng), (n, row.shape[1]))
        return self.fill(as_floats(row.repeat(n, 0)), rng)

    def conditional(self, rows: Floats, column: int) -> Floats | ConditionalPeaks:
        """Compute a blank column's distribution given the rest of each encoded row. `impute` needs this.

        Parameters
        ----------
        rows : numpy.ndarray of shape (n_rows, width)
            Encoded rows, with NaN for a blank.
        column : int
            The position of a column that is blank in all of them.

        Returns
        -------
        numpy.ndarray or ConditionalPeaks
            For labels, their probabilities, shaped (n_rows, n_labels). For a number, the `weights`, `means` and `stds`
            of a mixture, each shaped (n_rows, n_peaks).
        """
        raise Error(f"{type(self).__name__} cannot predict one column from the others.")

    # Learning

    def statistics(self, data: EncodedData, weights: Floats) -> Summary:
        """Compute the sufficient statistics of encoded data. A subclass that can be trained defines this.

        It must leave the model as it is, since several threads call it at once.

        Parameters
        ----------
        data : numpy.ndarray of shape (n_rows, width)
            Encoded rows, with NaN for a blank; or for a model of sequences, encoded sequences.
        weights : numpy.ndarray
            How many copies each row or sequence counts for.

        Returns
        -------
        number, array, or tuple of those
            The statistics of two batches must add up to those of both together.
        """
        raise Error(f"{type(self).__name__} cannot be trained: it defines no statistics(). Freeze it.")

    def update(self, summary: Summary) -> None:
        """Set the parameters that make the summarized data most likely. A subclass that can be trained defines this.

        Parameters
        ----------
        summary : number, array, or tuple of those
            The sum of what `statistics` gave for each batch.
        """
        raise NotImplementedError

    def _initialize(self, batch: TrainingBatch, rng: np.random.Generator) -> None:
        """Give a value to every parameter that has none."""
        if not self.is_fitted:
            self.update(self.statistics(batch.data, batch.weights))

    def _add_new_components(self, batch: TrainingBatch, rng: np.random.Generator) -> None:
        """Start any component that this batch is the first to call for, as by a new class label."""

    def _tally(self, batch: TrainingBatch, scored: bool) -> TrainingTally:
        """Summarize a batch for an update, and if `scored`, compute its log-likelihood too. This is EM's E step."""
        score = log_likelihood(self.log_density(batch.data), batch) if scored else np.nan
        summary = None if self.frozen else self.statistics(batch.data, batch.weights)
        return TrainingTally(summary, score, batch.weights.sum(), self._has_latents(batch.data))

    @property
    def is_iterative(self) -> bool:
        """Whether training takes several passes, whatever the data."""
        return any(part.is_iterative for part in self.parts)

    def _has_latents(self, data: EncodedData) -> bool:
        """Say whether training takes several passes on these data, as it may if they have blanks."""
        return self.is_iterative

    def _own_inertia(self, inertia: float) -> float:
        """Give the share of its own parameters that an update keeps, in a fit with this inertia."""
        return inertia

    def _fit_warnings(self) -> list[str]:
        """List what is degenerate about the last fit, in sentences for the user."""
        return []

    @property
    def is_fitted(self) -> bool:
        """Whether every parameter has a value, from training or from the constructor."""
        # Every query asks this of every part, and plain loops take half the time of `all`.
        for name in self.parameter_names:
            if getattr(self, name) is None:
                return False
        for part in self.parts:
            if not part.is_fitted:
                return False
        return self.width is not None

    @property
    def n_parameters(self) -> int:
        """How many numbers training is free to set."""
        inner = {id(part): part.n_parameters for part in self.parts}
        return 0 if self.frozen else self._count_own_parameters() + sum(inner.values())

    def _count_own_parameters(self) -> int:
        return sum(np.size(getattr(self, name)) for name in self.parameter_names)

    # Columns and labels

    @property
    def takes_sequences(self) -> bool:
        """Whether an observation is a sequence of rows, and not one row."""
        return any(part.takes_sequences for part in self.parts[:1])

    def _init_columns(self, is_label: Sequence[bool]) -> None:
        """Take the number of columns from the first data seen, given which of them hold labels."""
        self.width = self.width or len(is_label)

    def column_labels(self) -> ColumnLabels:
        """List each column's labels. A label is encoded as its position in the list.

        Returns
        -------
        list
            For each column, a list of its labels, or None if it holds numbers.
        """
        return [None] * (self.width or 0)

    def set_column_labels(self, labels: ColumnLabels) -> None:
        """Make this model, and all within it, encode labels by their positions in these lists.

        Parameters
        ----------
        labels : list
            As `column_labels` gives them. They must include the model's own.
        """

    # Models within models

    @property
    def parts(self) -> Sequence["ModelBase"]:
        """The models directly within this one, such as a mixture's components."""
        return ()

    def _row_distributions(self) -> Sequence["ModelBase"]:
        """List the alternative distributions of a row: a mixture's components, or else the model itself."""
        return [self]

    def _walk_parts(self) -> Iterator["ModelBase"]:
        """Yield this model and all within it, each once."""
        found = {id(self): self}
        for part in self.parts:
            found.update({id(model): model for model in part._walk_parts()} if part.parts else {id(part): part})
        return iter(found.values())

    # Speed

    def _make_stack(self, members: Sequence[Any]) -> Stack[Any]:
        """Make the stack that scores and summarizes several models of this class together."""
        return Stack(members)

    def _chunk_size(self, scored: bool) -> int:
        """Say how many rows a thread takes at once: enough to hide Python's overhead, and few enough for the cache."""
        return min(max((1 << 17 if scored else 1 << 22) // (self.width or 1), 4096), 32768)

    @property
    def _runs_on_gpu(self) -> bool:
        """Whether `log_density` and `statistics` take rows that are `DeviceRows`."""
        return False

    # Saving

    def _constructor_arguments(self) -> dict[str, Any]:
        """Give the arguments that would make this model again. They are what is saved."""
        declared = constructor_parameters(type(self)).values()
        return {each.name: getattr(self, each.name) for each in declared if each.kind is not each.VAR_KEYWORD}
