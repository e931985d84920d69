"""The part of a model that training and other models use."""

import copy
import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.conditionals import Peaks
from bayesloom.engine.models.core.stack import Stack
from bayesloom.engine.models.core.summaries import Summary, Tally
from bayesloom.engine.models.data import checks, encoding, reading
from bayesloom.engine.models.data.batches import Batch, Data, Sequences, as_floats, chunks_of, require_finite, rows_of
from bayesloom.engine.models.data.encoding import Labels
from bayesloom.engine.running.threads import in_threads, limited_to


class Encoded:
    """A distribution over encoded rows or sequences. A subclass provides the first group of methods."""

    # The attributes that training sets, each None until it has.
    parameter_names: ClassVar[tuple[str, ...]] = ()
    # What a tuple in an iterable of batches holds.
    batch_fields: ClassVar[tuple[str, ...]] = ("X", "weights", "labels")

    width: int | None = None
    # The names of the columns, if the model was fitted to a DataFrame.
    columns: list[Hashable] | None = None
    frozen = False
    options: Mapping[str, Any] = {}
    # What `summarize` has gathered since the last `from_summaries`.
    summaries: Summary = None

    def log_density(self, data: Data) -> Floats:
        """One value for each observation, with blank cells summed out."""
        raise NotImplementedError

    def statistics(self, data: Data, weights: Floats) -> Summary:
        """Additive sufficient statistics. This must leave the model as it is: several threads call it at once."""
        raise Error(f"{type(self).__name__} cannot be trained: it defines no statistics(). Freeze it.")

    def update(self, summary: Summary) -> None:
        """Set the parameters that make the summarized data most likely."""
        raise NotImplementedError

    def draw(self, n: int, rng: np.random.Generator) -> Data:
        return self.fill(np.full((n, self.width or 1), np.nan), rng)

    def draw_given(self, row: Floats, n: int, rng: np.random.Generator) -> Floats:
        """`fill` for n copies of one row, shaped (1, width)."""
        if np.isnan(row).all():
            return np.reshape(self.draw(n, rng), (n, row.shape[1]))
        return self.fill(as_floats(row.repeat(n, 0)), rng)

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """A copy of the rows, with each one's blanks drawn given its other cells."""
        raise Error(f"{type(self).__name__} cannot draw values given others.")

    def conditional(self, rows: Floats, column: int) -> Floats | Peaks:
        """The distribution of a column that is blank, given the rest of each row: label probabilities, or peaks."""
        raise Error(f"{type(self).__name__} cannot predict one column from the others.")

    def allocate(self, is_label: Sequence[bool]) -> None:
        """Take the shape of the first data seen, given which of its columns hold labels."""
        self.width = self.width or len(is_label)

    def column_labels(self) -> Labels:
        return [None] * (self.width or 0)

    def adopt(self, labels: Labels) -> None:
        """Code labels by these lists, which include the model's own."""

    def start(self, batch: Batch, rng: np.random.Generator) -> None:
        """Give a value to every parameter that has none."""
        if not self.is_fitted:
            self.update(self.statistics(batch.data, batch.weights))

    def admit(self, batch: Batch, rng: np.random.Generator) -> None:
        """Start any part that this batch is the first to call for."""

    def supports(self, data: Data) -> Bools:
        """Which observations some value of the parameters would make possible."""
        return np.ones(len(data), bool)

    def tally(self, batch: Batch, scored: bool) -> Tally:
        score = log_likelihood(self.log_density(batch.data), batch) if scored else np.nan
        summary = None if self.frozen else self.statistics(batch.data, batch.weights)
        return Tally(summary, score, batch.weights.sum(), self.has_latents(batch.data))

    def stack_with(self, members: Sequence[Any]) -> Stack[Any]:
        return Stack(members)

    def chunk_size(self, scored: bool) -> int:
        """How many rows a thread takes at once: enough to hide Python's overhead, and few enough to stay in cache."""
        return min(max((1 << 17 if scored else 1 << 22) // (self.width or 1), 4096), 32768)

    @property
    def parts(self) -> Sequence["Encoded"]:
        return ()

    def examples(self) -> Sequence["Encoded"]:
        """The alternative distributions of a row: a mixture's components, or else the model itself."""
        return [self]

    def walk(self) -> Iterator["Encoded"]:
        """This model and all within it, each once."""
        return iter({id(model): model for model in [self, *(m for part in self.parts for m in part.walk())]}.values())

    @property
    def takes_sequences(self) -> bool:
        return any(part.takes_sequences for part in self.parts[:1])

    @property
    def runs_on_gpu(self) -> bool:
        """Whether `log_density` and `statistics` take rows that are `Resident`."""
        return False

    @property
    def is_iterative(self) -> bool:
        """Whether training takes several passes, whatever the data."""
        return any(part.is_iterative for part in self.parts)

    def has_latents(self, data: Data) -> bool:
        """Whether it does on this data."""
        return self.is_iterative

    @property
    def is_fitted(self) -> bool:
        is_set = self.width is not None and all(getattr(self, name) is not None for name in self.parameter_names)
        return is_set and all(part.is_fitted for part in self.parts)

    @property
    def n_parameters(self) -> int:
        """How many numbers training is free to set."""
        inner = {id(part): part.n_parameters for part in self.parts}
        return 0 if self.frozen else self.n_own_parameters() + sum(inner.values())

    def n_own_parameters(self) -> int:
        return sum(np.size(getattr(self, name)) for name in self.parameter_names)

    def remarks(self) -> list[str]:
        """What is degenerate about the last fit."""
        return []

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to make this model again."""
        declared = inspect.signature(type(self)).parameters.values()
        return {each.name: getattr(self, each.name) for each in declared if each.kind is not each.VAR_KEYWORD}

    # Between users' data and encoded data

    def encode(self, X: Any, unseen: str = "score", partial: bool = False) -> Data:
        """`unseen` says what to do with a label that the model lacks: "learn", "score" or "error"."""
        if unseen != "learn":
            self.require_fitted()
        table, bounds = reading.as_steps(X, self.width, self.is_one(X)) if self.takes_sequences else (None, None)
        table = reading.as_table(X, self.width) if table is None else table
        if unseen == "learn" and not self.is_fitted:
            if not table.shape[1]:
                raise Error("X has no columns.")
            if isinstance(table, pd.DataFrame) and self.columns is None and self.width in (None, table.shape[1]):
                self.columns = list(table.columns)
            width = self.width or len(self.columns or ()) or table.shape[1]
            self.allocate(encoding.holds_labels(reading.align(table, self.columns, width)))
        labels = self.column_labels()
        rows = encoding.encode(reading.align(table, self.columns, len(labels), partial), labels, unseen)
        self.adopt(labels)
        return rows if bounds is None else Sequences(rows, bounds)

    def is_one(self, X: Any) -> bool:
        """Whether X is one sequence, and not several."""
        return reading.is_one_sequence(X, self.width, self.column_labels()[0] if self.width == 1 else None)

    def read(self, X: Any, weights: Any, labels: Any) -> Batch:
        """Encode training data, learning any new labels."""
        if labels is not None:
            raise Error(f"{type(self).__name__} takes no labels.")
        data = self.encode(X, "learn")
        kind = "sequences" if self.takes_sequences else "rows"
        return Batch(data, checks.weights_for("weights", weights, len(data), kind))

    def decode(self, data: Data) -> Any:
        decoded = encoding.decode(rows_of(data), self.column_labels(), self.columns)
        return data.split(decoded) if isinstance(data, Sequences) else decoded

    def evaluate(self, function: Callable[[Data], Any], data: Data) -> Any:
        """Apply a function to chunks of the data, in threads, and join its arrays, or tuples of arrays."""

        def apply(chunk: slice) -> Any:
            part = as_floats(data[chunk])
            require_finite(part)
            return function(part)

        with self.own_threads():
            results = list(in_threads(apply, chunks_of(data, self.chunk_size(True))))
        if len(results) == 1:
            return results[0]
        is_several = isinstance(results[0], tuple)
        return tuple(map(np.concatenate, zip(*results, strict=True))) if is_several else np.concatenate(results)

    def own_threads(self) -> AbstractContextManager[None]:
        """Keep the work of a block to the `n_jobs` that the model was made with."""
        return limited_to(n_jobs) if (n_jobs := self.options.get("n_jobs")) else nullcontext()

    def require_fitted(self) -> None:
        if not self.is_fitted:
            raise Error(f"This {type(self).__name__} has no parameters yet. Call fit first, or use from_samples.")

    def copy(self) -> Self:
        return copy.deepcopy(self, {id(self.options): self.options})


def require_possible(log_densities: Floats, name: str = "X") -> None:
    if not (log_densities > -np.inf).all():
        raise Error(f"{name} holds values that the model gives probability zero: they lie outside its support.")


def log_likelihood(log_densities: Floats, batch: Batch) -> float:
    """The weighted sum, in which every observation that has weight must be possible."""
    total = float((log_densities * batch.weights).sum())
    if not np.isfinite(total):
        require_finite(batch.data)
        counted: Ints = np.flatnonzero(batch.weights > 0)
        require_possible(log_densities[counted])
        total = float((log_densities[counted] * batch.weights[counted]).sum())
    return total
