"""The vocabulary that every model shares, written against a few methods on encoded data."""

import inspect
import os
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.models.core import saving
from bayesloom.engine.models.core.conditionals import fill_expected
from bayesloom.engine.models.core.encoded import Encoded, require_possible
from bayesloom.engine.models.core.summaries import add
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import as_floats, blank_columns, chunks_of, require_finite, rows_of
from bayesloom.engine.models.data.encoding import decode
from bayesloom.engine.models.training.loop import OPTION_NAMES, Options, Source, tally_all, train, update
from bayesloom.engine.models.training.routing import source_of
from bayesloom.engine.models.training.sources import InMemory
from bayesloom.engine.running.threads import in_threads, limited_to, one_blas_thread


class Model(Encoded):
    """A probability distribution over rows, or over sequences of rows.

    Its methods take arrays, lists or DataFrames, with NaN, None or pd.NA for a blank.
    """

    default_options: ClassVar[Mapping[str, Any]] = {}
    # The mean log-likelihood before each update of the last fit.
    history: Sequence[float] = ()

    def __init_subclass__(cls) -> None:
        saving.CLASSES[saving.name_of(cls)] = cls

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
            is_new = not self.is_fitted
            with one_blas_thread(), limited_to(settings.n_jobs):
                source = source_of(self, X, weights, labels, settings)
                self.learn(source, settings, checks.generator(settings.random_state))
        except Exception:
            for model, state in before:
                model.__dict__ = state
            raise
        remarks = [remark for model in self.walk() for remark in model.remarks()]
        if is_new and isinstance(source, InMemory) and (blank := blank_columns(rows_of(source.batch.data))):
            names = [self.columns[column] for column in blank] if self.columns else blank
            remarks.append(f"The columns {names} of X are all blank, so what the model says of them means nothing.")
        for remark in dict.fromkeys(remarks):
            warnings.warn(remark, checks.ModelWarning, stacklevel=3)
        return self

    @classmethod
    def from_keywords(cls, X: Any, weights: Any, keywords: Mapping[str, Any]) -> Self:
        """Make a model and fit it, given the constructor's arguments and the training options together."""
        own = {name: value for name, value in keywords.items() if name not in OPTION_NAMES}
        declared = inspect.signature(cls).parameters
        for name in own.keys() - declared.keys():
            raise unknown("option", name, [*declared, *OPTION_NAMES])
        return cls(**own).fit_to(X, weights, None, {name: keywords[name] for name in keywords.keys() - own.keys()})

    def reset(self) -> None:
        """Forget what a new fit should not build on."""

    def summarize_from(self, X: Any, weights: Any, labels: Any, options: Mapping[str, Any]) -> Self:
        settings = Options.of(self.default_options, self.options, options, {"max_iter": 1})
        source, rng = source_of(self, X, weights, labels, settings), checks.generator(settings.random_state)
        with limited_to(settings.n_jobs):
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
            own = drawn[chunks[number]]
            own[:] = self.draw_given(row, len(own), np.random.default_rng(seeds[number]))

        with self.own_threads(), one_blas_thread():
            list(in_threads(draw, range(len(chunks))))
        return drawn

    def impute(self, X: Any) -> Any:
        """X with each blank replaced by its conditional mean, or its most probable label."""
        if self.takes_sequences:
            raise Error(f"{type(self).__name__} cannot impute: it models sequences, not rows.")
        return self.decode_like(X, self.evaluate(self.expected, self.encode(X, "error", partial=True)))

    def expected(self, rows: Floats) -> Floats:
        return fill_expected(rows, lambda blank, column: self.conditional(as_floats(rows[blank]), column))

    def decode_like(self, X: Any, rows: Floats) -> Any:
        """A DataFrame keeps its index, its other columns and, where the filled values allow, its dtypes."""
        if not isinstance(X, pd.DataFrame):
            return self.decode(rows)
        names = self.columns or list(X.columns if X.shape[1] == self.width else range(rows.shape[1]))
        filled = decode(rows, self.column_labels(), names).set_axis(X.index)
        columns = dict(X.items())
        for name, column in filled.items():
            columns[name] = _like(columns[name], column) if name in columns else column
        return pd.DataFrame(columns)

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


def _like(given: "pd.Series[Any]", filled: "pd.Series[Any]") -> "pd.Series[Any]":
    if not given.hasnans:
        return given
    is_declared = isinstance(given.dtype, pd.CategoricalDtype) and filled.isin(given.dtype.categories).all()
    return filled.astype(given.dtype) if is_declared else filled
