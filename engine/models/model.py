"""The one base of all models: what each provides on encoded data, and the vocabulary that is written against that."""

import copy
import functools
import inspect
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core import saving
from bayesloom.engine.models.core.conditionals import Peaks, fill_expected
from bayesloom.engine.models.core.stack import Stack, log_likelihood, require_possible
from bayesloom.engine.models.core.summaries import Summary, Tally, add
from bayesloom.engine.models.data import checks, decoding, encoding, reading, spellings
from bayesloom.engine.models.data.batches import (
    Batch,
    Data,
    Inputs,
    Sequences,
    as_floats,
    blank_columns,
    chunks_of,
    require_finite,
    rows_of,
)
from bayesloom.engine.models.data.encoding import Labels
from bayesloom.engine.models.data.reading import RawTable
from bayesloom.engine.models.training.loop import OPTION_NAMES, Options, Source, tally_all, train, update
from bayesloom.engine.models.training.routing import source_of
from bayesloom.engine.models.training.sources import InMemory
from bayesloom.engine.notes import warn
from bayesloom.engine.running.threads import in_threads, limited_to

# The methods whose arguments pomegranate spells differently.
_EXPLAINED = ("__init__", "from_samples", "from_summaries", "sample", "predict", "predict_proba")


@functools.cache
def _arguments_of(kind: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind).parameters


class Model(metaclass=spellings.Explaining):
    """A probability distribution over rows, or over sequences of rows.

    Its methods take arrays, lists or any library's DataFrames, with NaN, None or pd.NA for a blank.
    """

    # The attributes that training sets, each None until it has.
    parameter_names: tuple[str, ...] = ()
    # What a tuple in an iterable of batches holds.
    batch_fields: ClassVar[tuple[str, ...]] = Inputs._fields
    default_options: ClassVar[Mapping[str, Any]] = {}
    # Whether all of its probability is at one row.
    is_point: ClassVar[bool] = False

    width: int | None = None
    # The names of the columns, if the model was fitted to a DataFrame.
    columns: list[Hashable] | None = None
    # What turns rows back into the kind of table that it was fitted to.
    origin = decoding.Origin()
    frozen = False
    n_jobs: int | None = None
    # What `summarize` has gathered since the last `from_summaries`.
    summaries: Summary = None
    # The mean log-likelihood before each update of the last fit.
    history: Sequence[float] = ()

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        saving.CLASSES[saving.name_of(cls)] = cls
        for name in _EXPLAINED if cls.__module__.startswith("bayesloom.") else ():
            if isinstance(method := vars(cls).get(name), classmethod):
                setattr(cls, name, classmethod(spellings.explained(method.__func__)))
            elif method:
                setattr(cls, name, spellings.explained(method))

    if not TYPE_CHECKING:  # It would hide our own misspellings from mypy.

        def __getattr__(self, name: str) -> Any:
            spellings.refuse_attribute(name)
            return object.__getattribute__(self, name)

    # What a subclass provides, on encoded data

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

    def initialize(self, batch: Batch, rng: np.random.Generator) -> None:
        """Give a value to every parameter that has none."""
        if not self.is_fitted:
            self.update(self.statistics(batch.data, batch.weights))

    def admit(self, batch: Batch, rng: np.random.Generator) -> None:
        """Start any part that this batch is the first to call for."""

    def supports(self, data: Data) -> Bools:
        """Which observations some value of the parameters would make possible."""
        return np.ones(len(data), bool)

    def discrete_columns(self) -> Bools:
        """The columns of numbers in which a density is the probability of the very value."""
        return np.zeros(self.width or 0, bool)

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
    def parts(self) -> Sequence["Model"]:
        return ()

    def examples(self) -> Sequence["Model"]:
        """The alternative distributions of a row: a mixture's components, or else the model itself."""
        return [self]

    def walk(self) -> Iterator["Model"]:
        """This model and all within it, each once."""
        found = {id(self): self}
        for part in self.parts:
            found.update({id(model): model for model in part.walk()} if part.parts else {id(part): part})
        return iter(found.values())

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
        return 0 if self.frozen else self.n_own_parameters() + sum(inner.values())

    def n_own_parameters(self) -> int:
        return sum(np.size(getattr(self, name)) for name in self.parameter_names)

    def own_inertia(self, inertia: float) -> float:
        """The share of its own parameters that an update keeps, in a fit with this inertia."""
        return inertia

    def remarks(self) -> list[str]:
        """What is degenerate about the last fit."""
        return []

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to make this model again."""
        declared = _arguments_of(type(self)).values()
        return {each.name: getattr(self, each.name) for each in declared if each.kind is not each.VAR_KEYWORD}

    def copy(self) -> Self:
        return copy.deepcopy(self, {id(value): value for value in self.options.values()})

    def portable(self) -> Self:
        """A copy to send to another process, which needs no training options."""
        twin = self.copy()
        vars(twin).update({name: getattr(Options, name) for name in self.options}, summaries=None)
        return twin

    # Between users' data and encoded data

    def encode(self, X: Any, unseen: str = "score", partial: bool = False) -> Data:
        """`unseen` says what to do with a label that the model lacks: "learn", "score" or "error"."""
        if unseen != "learn":
            self.require_fitted()
        table, bounds = self.steps_of(X) if self.takes_sequences else (reading.as_table(X, self.width), None)
        self.check_table(table, unseen == "learn")
        if unseen == "learn" and not self.is_fitted:
            self._take_shape(table, X)
        labels = self.column_labels()
        rows = encoding.encode(reading.align(table, self.columns, len(labels), partial), labels, unseen)
        if any(known is not None for known in labels):
            self.adopt(labels)
        return rows if bounds is None else Sequences(rows, bounds)

    def _take_shape(self, table: RawTable, X: Any) -> None:
        if not table.shape[1]:
            raise Error("X has no columns.")
        if hasattr(table, "columns") and self.columns is None and self.width in (None, table.shape[1]):
            self.columns = table.columns.tolist()
        table = reading.align(table, self.columns, self.width or len(self.columns or ()) or table.shape[1])
        self.allocate(encoding.holds_labels(table))
        if hasattr(table, "columns"):
            self.origin = decoding.Origin.of(X, table, self.column_labels())

    def check_table(self, table: RawTable, is_training: bool) -> None:
        """Refuse a table before it is encoded."""

    def is_one(self, X: Any) -> bool:
        """Whether X is one sequence, and not several."""
        return reading.is_one_sequence(X, self.width, lambda: self.column_labels()[0] if self.width == 1 else None)

    def steps_of(self, X: Any) -> tuple[RawTable, Any]:
        """One table of all the steps of X, and the bounds of each sequence in it."""
        return reading.as_steps(X, self.width, self.is_one(X))

    def read(self, inputs: Inputs) -> Batch:
        """Encode training data, learning any new labels."""
        for name in (name for name in ("labels", "priors") if getattr(inputs, name) is not None):
            raise Error(f"{type(self).__name__} takes no {name}: it has no components or states to share rows among.")
        data = self.encode(inputs.X, "learn")
        kind = "sequences" if self.takes_sequences else "rows"
        return Batch(data, checks.weights_for("weights", inputs.weights, len(data), kind))

    def decode(self, data: Data) -> Any:
        decoded = decoding.decode(rows_of(data), self.column_labels(), self.columns, self.origin)
        if isinstance(data, Sequences):
            return [self.origin.in_kind(steps) for steps in data.split(decoded)]
        return self.origin.in_kind(decoded)

    def decode_like(self, X: Any, rows: Floats) -> Any:
        """X, with its blanks filled from these rows."""
        return decoding.fill(X, rows, self.column_labels(), self.columns, self.origin)

    def evaluate(self, function: Callable[..., Any], data: Data, beside: Floats | None = None) -> Any:
        """Apply a function to chunks of the data, in threads, and join its arrays, or tuples of arrays.

        If there is an array `beside` the data, the function gets its chunk too.
        """

        def apply(chunk: slice) -> Any:
            part = as_floats(data[chunk])
            require_finite(part)
            return function(part) if beside is None else function(part, beside[chunk])

        chunks = chunks_of(data, self.chunk_size(True))
        with self.own_threads():
            if len(chunks) == 1:
                return apply(chunks[0])
            results = list(in_threads(apply, chunks))
        is_several = isinstance(results[0], tuple)
        return tuple(map(np.concatenate, zip(*results, strict=True))) if is_several else np.concatenate(results)

    def own_threads(self) -> AbstractContextManager[None]:
        """Keep the work of a block to the `n_jobs` that the model was made with."""
        return limited_to(self.n_jobs) if self.n_jobs else nullcontext()

    def require_fitted(self) -> None:
        if not self.is_fitted:
            raise Error(f"This {type(self).__name__} has no parameters yet. Call fit first, or use from_samples.")

    # Training

    @property
    def options(self) -> Mapping[str, Any]:
        """The training options that the constructor was given."""
        return {}

    def start_from(self, source: Source, rng: np.random.Generator) -> None:
        if not self.is_fitted:
            batch = source.sample(self.start_size(), rng)
            if not len(batch.data):
                raise checks.Invalid(checks.NOTHING_TO_LEARN)
            require_finite(batch.data)
            self.initialize(batch, rng)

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

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        before = [(model, dict(vars(model))) for model in self.walk()]
        try:
            yield
        except Exception:
            for model, state in before:
                model.__dict__ = state
            raise

    def fit_to(self, inputs: Inputs, options: Mapping[str, Any]) -> Self:
        """A fit that fails leaves the model as it was; one that is interrupted keeps its whole iterations."""
        settings = Options.of(self.default_options, self.options, options)
        with self.undone_on_failure(), limited_to(settings.n_jobs):
            self.reset()
            is_new = not self.is_fitted
            source = source_of(self, inputs, settings)
            self.learn(source, settings, checks.generator(settings.random_state))
        remarks = [remark for model in self.walk() for remark in model.remarks()]
        if is_new and isinstance(source, InMemory) and (blank := blank_columns(rows_of(source.batch.data))):
            names = [self.columns[column] for column in blank] if self.columns else blank
            remarks.append(f"The columns {names} of X are all blank, so what the model says of them means nothing.")
        for remark in dict.fromkeys(remarks):
            warn(remark, checks.ModelWarning)
        return self

    @classmethod
    def from_keywords(cls, X: Any, weights: Any, keywords: Mapping[str, Any]) -> Self:
        """Make a model and fit it, given the constructor's arguments and the training options together."""
        own = {name: value for name, value in keywords.items() if name not in OPTION_NAMES}
        for name in own:
            if name not in (declared := _arguments_of(cls)):
                raise spellings.unknown_keyword(name, [*declared, *OPTION_NAMES])
        return cls(**own).fit_to(Inputs(X, weights), {name: keywords[name] for name in keywords.keys() - own.keys()})

    def reset(self) -> None:
        """Forget what a new fit should not build on."""

    def summarize_from(self, inputs: Inputs, options: Mapping[str, Any]) -> Self:
        settings = Options.of(self.default_options, self.options, options, {"max_iter": 1})
        source, rng = source_of(self, inputs, settings), checks.generator(settings.random_state)
        with limited_to(settings.n_jobs):
            self.start_from(source, rng)
            for tally in source.tallies(self, scored=False):
                self.summaries = add(self.summaries, tally.summary)
        return self

    # The vocabulary

    def fit(self, X: Any, weights: Any = None, *, labels: Any = None, priors: Any = None, **options: Any) -> Self:
        """Train on X, from the present parameters if there are any.

        Parameters
        ----------
        X : table, sequences, or an iterable of batches
        weights : array, optional
            How many copies each row or sequence counts for.
        labels, priors : optional
            For a hidden Markov model, what is known of each step's state, for certain or in proportion.
        **options
            Training options, such as `max_iter` and `tol`.

        Returns
        -------
        Model
            This model.
        """
        return self.fit_to(Inputs(X, weights, labels, priors), options)

    def summarize(self, X: Any, weights: Any = None, *, labels: Any = None, priors: Any = None, **options: Any) -> Self:
        """Add the sufficient statistics of X to `summaries`."""
        return self.summarize_from(Inputs(X, weights, labels, priors), options)

    @spellings.explained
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
        return self.one_or_all(X, self.evaluate(self.log_density, self.encode(X)))

    def one_or_all(self, X: Any, values: Floats) -> Any:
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

    @spellings.explained
    def sample(self, n: int = 1, *, given: Mapping[Hashable, Any] | None = None, random_state: Any = None) -> Any:
        """Draw n observations. `given` fixes some columns, by name or position."""
        self.require_fitted()
        self.adopt(self.column_labels())
        n, rng = checks.whole("n", n, 0), checks.generator(random_state)
        if not given:
            return self.decode(self.draw(n, rng) if self.takes_sequences else self.draw_rows(None, n, rng))
        if self.takes_sequences:
            raise Error(f"{type(self).__name__} cannot draw given values: it models sequences, not rows.")
        row = as_floats(self.encode([given], "error", partial=True))
        require_possible(self.log_density(row), "given")
        return self.decode(self.draw_rows(row, n, rng))

    def draw_rows(self, row: Floats | None, n: int, rng: np.random.Generator) -> Floats:
        """`draw_given` in threads. Each chunk has a seed of its own, so their number changes nothing."""
        row = np.full((1, self.width or 1), np.nan) if row is None else row
        if len(chunks := chunks_of(range(n), 2 * self.chunk_size(True))) == 1:
            return self.draw_given(row, n, rng)
        drawn, seeds = np.empty((n, row.shape[1])), rng.integers(2**63, size=len(chunks))

        def draw(number: int) -> None:
            # Of NumPy's generators, this one gives normals the quickest.
            own = drawn[chunks[number]]
            own[:] = self.draw_given(row, len(own), np.random.Generator(np.random.SFC64(seeds[number])))

        with limited_to(self.n_jobs):
            list(in_threads(draw, range(len(chunks))))
        return drawn

    def impute(self, X: Any) -> Any:
        """X with each blank replaced by its conditional mean, or its most probable label."""
        if self.takes_sequences:
            raise Error(f"{type(self).__name__} cannot impute: it models sequences, not rows.")
        return self.decode_like(X, self.evaluate(self.expected, self.encode(X, "error", partial=True)))

    def expected(self, rows: Floats) -> Floats:
        return fill_expected(rows, lambda blank, column: self.conditional(as_floats(rows[blank]), column))

    def freeze(self) -> Self:
        """Keep training from changing this model, and all within it."""
        self.require_fitted()
        self.frozen = True
        return self

    def thaw(self) -> Self:
        self.frozen = False
        return self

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
        saving.write_text(path, self.to_json())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.from_json(saving.read_text(path))

    def __repr__(self) -> str:
        if not self.is_fitted:
            return f"{type(self).__name__}(not fitted)"
        with np.printoptions(precision=4, threshold=20, legacy="1.25"):
            shown = ", ".join(f"{name}={value!r}" for name, value in self.arguments().items() if value is not None)
        return f"{type(self).__name__}({shown})"
