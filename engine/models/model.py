"""The vocabulary that every model shares, written against a few methods on encoded data."""

import copy
import inspect
import os
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models import checks, saving
from bayesloom.engine.models import data as tables
from bayesloom.engine.models.chunks import chunks_of, in_threads
from bayesloom.engine.models.conditionals import Peaks, fill_expected
from bayesloom.engine.models.data import Batch, Data, Labels, Sequences, as_floats, rows_of
from bayesloom.engine.models.sources import source_of
from bayesloom.engine.models.stack import Stack
from bayesloom.engine.models.summaries import Summary, add
from bayesloom.engine.models.training import Options, Source, Tally, tally_all, train, update
from bayesloom.engine.threads import one_blas_thread


class Model:
    """A probability distribution over rows, or over sequences of rows.

    The methods of the first group see encoded data, and are what a subclass provides. Those of the
    second take arrays, lists or DataFrames, with NaN, None or pd.NA for a blank.
    """

    # The attributes that training sets, each None until it has.
    parameter_names: ClassVar[tuple[str, ...]] = ()
    default_options: ClassVar[Mapping[str, Any]] = {}
    # What a tuple in an iterable of batches holds.
    batch_fields: ClassVar[tuple[str, ...]] = ("X", "weights", "labels")

    width: int | None = None
    # The names of the columns, if the model was fitted to a DataFrame.
    columns: list[Hashable] | None = None
    frozen = False
    options: Mapping[str, Any] = {}
    # The mean log-likelihood before each update of the last fit.
    history: Sequence[float] = ()
    # What `summarize` has gathered since the last `from_summaries`.
    summaries: Summary = None

    def __init_subclass__(cls) -> None:
        saving.CLASSES[saving.name_of(cls)] = cls

    # Encoded data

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

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """A copy of the rows, with each one's blanks drawn given its other cells."""
        raise Error(f"{type(self).__name__} cannot draw values given others.")

    def conditional(self, rows: Floats, column: int) -> "Floats | Peaks":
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
        return int(np.clip((1 << 17 if scored else 1 << 22) // (self.width or 1), 4096, 32768))

    @property
    def parts(self) -> Sequence["Model"]:
        return ()

    def examples(self) -> Sequence["Model"]:
        """The alternative distributions of a row: a mixture's components, or else the model itself."""
        return [self]

    def walk(self) -> Iterator["Model"]:
        """This model and all within it, each once."""
        return iter({id(model): model for model in [self, *(m for part in self.parts for m in part.walk())]}.values())

    @property
    def takes_sequences(self) -> bool:
        return any(part.takes_sequences for part in self.parts[:1])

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
        table, bounds = tables.as_steps(X, self.width, self.is_one(X)) if self.takes_sequences else (None, None)
        table = tables.as_table(X, self.width) if table is None else table
        if unseen == "learn" and not self.is_fitted:
            if not table.shape[1]:
                raise Error("X has no columns.")
            if isinstance(table, pd.DataFrame) and self.columns is None and self.width in (None, table.shape[1]):
                self.columns = list(table.columns)
            width = self.width or len(self.columns or ()) or table.shape[1]
            self.allocate(tables.holds_labels(tables.align(table, self.columns, width)))
        labels = self.column_labels()
        rows = tables.encode(tables.align(table, self.columns, len(labels), partial), labels, unseen)
        self.adopt(labels)
        return rows if bounds is None else Sequences(rows, bounds)

    def is_one(self, X: Any) -> bool:
        """Whether X is one sequence, and not several."""
        return tables.is_one_sequence(X, self.width, self.column_labels()[0] if self.width == 1 else None)

    def read(self, X: Any, weights: Any, labels: Any) -> Batch:
        """Encode training data, learning any new labels."""
        if labels is not None:
            raise Error(f"{type(self).__name__} takes no labels.")
        data = self.encode(X, "learn")
        if weights is None:
            return Batch(data, np.broadcast_to(1.0, len(data)))
        weights = checks.positive("weights", weights, 1, or_zero=True)
        if len(weights) != len(data):
            kind = "sequences" if self.takes_sequences else "rows"
            raise Error(f"weights has length {len(weights)}, but X has {len(data)} {kind}.")
        return Batch(data, weights)

    def decode(self, data: Data) -> Any:
        decoded = tables.decode(rows_of(data), self.column_labels(), self.columns)
        return data.split(decoded) if isinstance(data, Sequences) else decoded

    def evaluate(self, function: Callable[[Data], Any], data: Data) -> Any:
        """Apply a function to chunks of the data, in threads, and join the results."""

        def apply(chunk: slice) -> Any:
            part = as_floats(data[chunk])
            require_finite(part)
            return function(part)

        results = list(in_threads(apply, chunks_of(data, self.chunk_size(True)), self.options.get("n_jobs")))
        return results[0] if len(results) == 1 else np.concatenate(results)

    def require_fitted(self) -> None:
        if not self.is_fitted:
            raise Error(f"This {type(self).__name__} has no parameters yet. Call fit first, or use from_samples.")

    def start_from(self, source: Source, rng: np.random.Generator) -> None:
        if not self.is_fitted:
            batch = source.sample(self.start_size(), rng)
            if not len(batch.data):
                raise Error("There is nothing to learn from: X is empty, or all its weights are zero.")
            require_finite(batch.data)
            self.start(batch, rng)

    def start_size(self) -> int:
        return max(10_000, 10 * len(self.parts) * (self.width or 1)) if self.is_iterative else 1000

    def learn(self, source: Source, options: Options, rng: np.random.Generator) -> None:
        """Start and train, keeping the best of `n_init` starts."""

        def run(model: Model) -> Model:
            model.start_from(source, rng)
            model.history = train(model, source, options)
            return model

        if options.n_init == 1 or self.is_fitted:
            run(self)
        else:
            runs = (run(self.copy()) for _ in range(options.n_init))
            self.become(max(runs, key=lambda model: tally_all(model, source, True).log_likelihood))

    def become(self, other: "Model") -> None:
        vars(self).update(vars(other))

    def fit_to(self, X: Any, weights: Any, labels: Any, options: Mapping[str, Any]) -> Self:
        """A fit that fails leaves the model as it was; one that is interrupted keeps its whole iterations."""
        settings = Options.of(self.default_options, self.options, options)
        before = [(model, dict(vars(model))) for model in self.walk()]
        try:
            self.reset()
            with one_blas_thread():
                source = source_of(self, X, weights, labels, settings)
                self.learn(source, settings, checks.generator(settings.random_state))
        except Exception:
            for model, state in before:
                model.__dict__ = state
            raise
        for remark in dict.fromkeys(remark for model in self.walk() for remark in model.remarks()):
            warnings.warn(remark, checks.ModelWarning, stacklevel=3)
        return self

    def reset(self) -> None:
        """Forget what a new fit should not build on."""

    def summarize_from(self, X: Any, weights: Any, labels: Any, options: Mapping[str, Any]) -> Self:
        settings = Options.of(self.default_options, self.options, options, {"max_iter": 1})
        source, rng = source_of(self, X, weights, labels, settings), checks.generator(settings.random_state)
        self.start_from(source, rng)
        for tally in source.tallies(self, scored=False):
            self.summaries = add(self.summaries, tally.summary)
        return self

    # Users' data

    def fit(self, X: Any, weights: Any = None, *, labels: Any = None, **options: Any) -> Self:
        """Train on X, from the present parameters if there are any. See `Options` for the keywords."""
        return self.fit_to(X, weights, labels, options)

    def summarize(self, X: Any, weights: Any = None, *, labels: Any = None, **options: Any) -> Self:
        """Add the sufficient statistics of X to `summaries`."""
        return self.summarize_from(X, weights, labels, options)

    def from_summaries(self, inertia: float = 0.0) -> Self:
        """Update the parameters from what has been summarized, and clear it."""
        if self.summaries is not None:
            update(self, self.summaries, Options(inertia=inertia).inertia)
        return self.clear_summaries()

    def clear_summaries(self) -> Self:
        self.summaries = None
        return self

    def log_probability(self, X: Any) -> Any:
        """The log-density of each row or sequence, with blanks summed out. A lone value or sequence gives a float."""
        values = self.evaluate(self.log_density, self.encode(X))
        is_lone = self.is_one(X) if self.takes_sequences else np.isscalar(X)
        return float(values[0]) if is_lone else values

    def probability(self, X: Any) -> Any:
        return np.exp(self.log_probability(X))

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion; lower is better."""
        n_rows = len(rows_of(self.encode(X)))
        return float(self.n_parameters * np.log(n_rows) - 2 * np.sum(self.log_probability(X)))

    def aic(self, X: Any) -> float:
        return float(2 * self.n_parameters - 2 * np.sum(self.log_probability(X)))

    def sample(self, n: int = 1, *, given: Mapping[Hashable, Any] | None = None, random_state: Any = None) -> Any:
        """Draw n observations. `given` fixes some columns, by name or position."""
        self.require_fitted()
        self.adopt(self.column_labels())
        n, rng = checks.whole("n", n, 0), checks.generator(random_state)
        if not given:
            return self.decode(self.draw(n, rng))
        row = as_floats(self.encode([given], "error", partial=True))
        require_possible(self.log_density(row), "given")
        return self.decode(self.fill(np.repeat(row, n, axis=0), rng))

    def impute(self, X: Any) -> Any:
        """X with each blank replaced by its conditional mean, or its most probable label."""
        if self.takes_sequences:
            raise Error(f"{type(self).__name__} cannot impute: it models sequences, not rows.")
        return self.decode_like(X, self.evaluate(self.expected, self.encode(X, "error", partial=True)))

    def expected(self, rows: Floats) -> Floats:
        return fill_expected(rows, lambda blank, column: self.conditional(as_floats(rows[blank]), column))

    def decode_like(self, X: Any, rows: Floats) -> Any:
        if not isinstance(X, pd.DataFrame):
            return self.decode(rows)
        names = self.columns or list(X.columns if X.shape[1] == self.width else range(rows.shape[1]))
        return tables.decode(rows, self.column_labels(), names).set_axis(X.index)

    def freeze(self) -> Self:
        """Keep training from changing this model, and all within it."""
        self.require_fitted()
        self.frozen = True
        return self

    def thaw(self) -> Self:
        self.frozen = False
        return self

    def copy(self) -> Self:
        return copy.deepcopy(self, {id(self.options): self.options})

    def to_json(self) -> str:
        self.require_fitted()
        return saving.dumps(self)

    @classmethod
    def from_json(cls, text: str) -> Self:
        model = saving.loads(text)
        if not isinstance(model, cls):
            raise Error(f"The text holds a {type(model).__name__}, not a {cls.__name__}.")
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.to_json(), encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.from_json(read_text(path))

    def __repr__(self) -> str:
        if not self.is_fitted:
            return f"{type(self).__name__}(not fitted)"
        with np.printoptions(precision=4, threshold=20, legacy="1.25"):
            shown = ", ".join(f"{name}={value!r}" for name, value in self.arguments().items() if value is not None)
        return f"{type(self).__name__}({shown})"


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise Error(f"Cannot read {os.fspath(path)!r}: {error}") from None


def require_finite(data: Data) -> None:
    if np.isinf(rows_of(data)).any():
        raise Error("X holds an infinite value. Replace it, with NaN if it is unknown.")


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
