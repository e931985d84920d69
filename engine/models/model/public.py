"""The vocabulary that users call on any model: fit, score, sample, impute, freeze and save."""

import os
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core import saving
from bayesloom.engine.models.core.conditionals import fill_expected
from bayesloom.engine.models.core.likelihoods import require_possible
from bayesloom.engine.models.data import checks, pomegranate_hints
from bayesloom.engine.models.data.batches import TrainingInputs, as_floats, rows_of
from bayesloom.engine.models.model.fitting import FittingMethods
from bayesloom.engine.models.model.parallel import ParallelMethods
from bayesloom.engine.models.training.loop import TrainingOptions, update_with_inertia

# The methods whose arguments pomegranate spells differently.
_METHODS_WITH_HINTS = ("__init__", "from_samples", "from_summaries", "sample", "predict", "predict_proba")


class Model(FittingMethods, ParallelMethods):
    """A probability distribution over rows, or over sequences of rows. Every model but `CrossCat` is one.

    Its methods take arrays, lists or any library's DataFrames, with NaN, None or `pd.NA` for a blank. The exceptions
    are those that a distribution of your own defines, such as `log_density`, which take rows as `encode` gives them.

    Attributes
    ----------
    width : int or None
        The number of columns, once it is known.
    columns : list or None
        Their names, if the model was fitted to a DataFrame.
    frozen : bool
        Whether training leaves it as it is.
    history : list of float
        The mean log-likelihood before each update of the last fit. It is empty after a fit in closed form.
    summaries : object or None
        What `summarize` has gathered since the last `from_summaries`.
    """

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        saving.CLASSES[saving.saved_class_name(cls)] = cls
        for name in _METHODS_WITH_HINTS if cls.__module__.startswith("bayesloom.") else ():
            if isinstance(method := vars(cls).get(name), classmethod):
                setattr(cls, name, classmethod(pomegranate_hints.with_hints(method.__func__)))
            elif method:
                setattr(cls, name, pomegranate_hints.with_hints(method))

    if not TYPE_CHECKING:  # It would hide our own misspellings from mypy.

        def __getattr__(self, name: str) -> Any:
            pomegranate_hints.refuse_attribute(name)
            return object.__getattribute__(self, name)

    def fit(self, X: Any, weights: Any = None, *, labels: Any = None, priors: Any = None, **options: Any) -> Self:
        """Train the model, from its present parameters if it has any. A fit that fails changes nothing.

        Parameters
        ----------
        X : DataFrame, array, list, or an iterable of batches
            Rows, or for a model of sequences, one sequence or several. A memory map or a Dask collection is read in
            parts.
        weights : array, optional
            How many copies each row or sequence counts for.
        labels, priors : list, optional
            For a hidden Markov model, what is known of each step's state: for certain, or in proportion.
        **options
            - `max_iter`: the most updates.
            - `tol`: stop when the mean log-likelihood changes no more than this. None never stops.
            - `n_init`: how many starts to try, if the model has no parameters yet.
            - `random_state`: a seed or a NumPy generator.
            - `n_jobs`: threads, by default all cores. The result is the same for any number.
            - `batch_size`: how many rows or sequences to read at a time.
            - `batches_per_epoch`: update after this many batches, and not after all.
            - `lr_decay`: minibatch t counts for `t ** -lr_decay` against all before it.
            - `inertia`: the share of each old parameter that an update keeps.
            - `progress`: True prints each iteration. A function is called with it, and stops the fit by returning True.
            - `device`: "cpu" or "cuda".

        Returns
        -------
        Model
            This model.
        """
        return self._fit_inputs(TrainingInputs(X, weights, labels, priors), options)

    def summarize(self, X: Any, weights: Any = None, *, labels: Any = None, priors: Any = None, **options: Any) -> Self:
        """Add some data's sufficient statistics to `summaries`, for `from_summaries` to update the model from.

        A model that has no parameters yet is first started from these data.

        Parameters
        ----------
        X : DataFrame, array, list, or an iterable of batches
            Rows, or for a model of sequences, one sequence or several. A memory map or a Dask collection is read in
            parts.
        weights : array, optional
            How many copies each row or sequence counts for.
        labels, priors : optional
            As for `fit`.
        **options
            Training options, such as `max_iter` and `tol`; `Model.fit` lists them.

        Returns
        -------
        Model
            This model.
        """
        return self._summarize_inputs(TrainingInputs(X, weights, labels, priors), options)

    @pomegranate_hints.with_hints
    def from_summaries(self, inertia: float = 0.0) -> Self:
        """Update the parameters from all that `summarize` has gathered, and clear it.

        Parameters
        ----------
        inertia : float, default 0
            The share of each old parameter to keep.

        Returns
        -------
        Model
            This model.
        """
        if self.summaries is not None:
            update_with_inertia(self, self.summaries, TrainingOptions(inertia=inertia).inertia)
        return self.clear_summaries()

    def clear_summaries(self) -> Self:
        """Discard what `summarize` has gathered.

        Returns
        -------
        Model
            This model.
        """
        self.summaries = None
        return self

    def log_probability(self, X: Any) -> Any:
        """Compute the log-density of each row or sequence, with its blanks summed out.

        Parameters
        ----------
        X : DataFrame, array or list
            Rows, or for a model of sequences, one sequence or several.

        Returns
        -------
        numpy.ndarray or float
            In nats; -inf outside the support. A lone value or sequence gives a float.
        """
        return self._scalar_if_single(X, self.evaluate(self.log_density, self.encode(X)))

    def probability(self, X: Any) -> Any:
        """Compute the density of each row or sequence, which for labels and counts is its probability.

        Parameters
        ----------
        X : DataFrame, array or list
            Rows, or for a model of sequences, one sequence or several.

        Returns
        -------
        numpy.ndarray or float
            The exponential of `log_probability`.
        """
        return np.exp(self.log_probability(X))

    def bic(self, X: Any) -> float:
        """Compute the Bayesian information criterion on some data.

        Parameters
        ----------
        X : DataFrame, array or list
            Rows, or for a model of sequences, one sequence or several.

        Returns
        -------
        float
            `n_parameters` times the log of the number of rows or steps, less twice the log-likelihood. Lower is better.
        """
        n_rows = len(rows_of(self.encode(X)))
        return float(self.n_parameters * np.log(n_rows) - 2 * np.sum(self.log_probability(X)))

    def aic(self, X: Any) -> float:
        """Compute Akaike's information criterion on some data.

        Parameters
        ----------
        X : DataFrame, array or list
            Rows, or for a model of sequences, one sequence or several.

        Returns
        -------
        float
            Twice `n_parameters`, less twice the log-likelihood. Lower is better.
        """
        return float(2 * self.n_parameters - 2 * np.sum(self.log_probability(X)))

    @pomegranate_hints.with_hints
    def sample(self, n: int = 1, *, given: Mapping[Hashable, Any] | None = None, random_state: Any = None) -> Any:
        """Draw new rows or sequences.

        Parameters
        ----------
        n : int, default 1
            How many.
        given : dict, optional
            Fixes some columns' values, by name or position. A model of sequences takes none.
        random_state : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        DataFrame, numpy.ndarray or list
            A table if the columns have names, and otherwise an array, which is flat for one column. Sequences come in
            a list.
        """
        self.require_fitted()
        self.set_column_labels(self.column_labels())
        n, rng = checks.whole_number("n", n, 0), checks.random_generator(random_state)
        if not given:
            return self.decode(self.draw(n, rng) if self.takes_sequences else self.draw_rows(None, n, rng))
        if self.takes_sequences:
            raise Error(f"{type(self).__name__} cannot draw given values: it models sequences, not rows.")
        row = as_floats(self.encode([given], "error", partial=True))
        require_possible(self.log_density(row), "given")
        return self.decode(self.draw_rows(row, n, rng))

    def impute(self, X: Any) -> Any:
        """Fill each blank with its mean, or its most probable label, given the rest of its row.

        Parameters
        ----------
        X : DataFrame, array or list
            The rows. A column that a DataFrame lacks counts as blank, and is added.

        Returns
        -------
        DataFrame or numpy.ndarray
            A copy of X. A DataFrame keeps its index, and the columns that the model lacks.
        """
        if self.takes_sequences:
            raise Error(f"{type(self).__name__} cannot impute: it models sequences, not rows.")
        return self._decode_into_blanks(X, self.evaluate(self._fill_expected, self.encode(X, "error", partial=True)))

    def _fill_expected(self, rows: Floats) -> Floats:
        return fill_expected(rows, lambda blank, column: self.conditional(as_floats(rows[blank]), column))

    def freeze(self) -> Self:
        """Keep training from changing this model, and all within it. It must have parameters.

        Returns
        -------
        Model
            This model.
        """
        self.require_fitted()
        self.frozen = True
        return self

    def thaw(self) -> Self:
        """Undo `freeze`. Parts that were frozen by themselves stay so.

        Returns
        -------
        Model
            This model.
        """
        self.frozen = False
        return self

    def to_json(self) -> str:
        """Write the fitted model as JSON, in which labels keep their types.

        Returns
        -------
        str
            What `from_json` reads.
        """
        self.require_fitted()
        return saving.dumps(self)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read a model that `to_json` wrote. Reading runs no code from the text.

        Parameters
        ----------
        text : str
            The JSON. It must hold a model of this class; `Model.from_json` takes any.

        Returns
        -------
        Model
            A new model.
        """
        model = saving.loads(text)
        if not isinstance(model, cls):
            raise Error(f"The text holds a {type(model).__name__}, not a {cls.__name__}.")
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file, as JSON.

        Parameters
        ----------
        path : str or path
            The file, which is compressed if its name ends in ".gz". One that exists is replaced.
        """
        saving.write_text(path, self.to_json())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model from a file that `save` wrote.

        Parameters
        ----------
        path : str or path
            The file. It must hold a model of this class; `Model.load` takes any.

        Returns
        -------
        Model
            A new model.
        """
        return cls.from_json(saving.read_text(path))

    def __repr__(self) -> str:
        if not self.is_fitted:
            return f"{type(self).__name__}(not fitted)"
        with np.printoptions(precision=4, threshold=20):
            shown = ", ".join(
                f"{name}={_without_numpy_scalars(value)!r}"
                for name, value in self._constructor_arguments().items()
                if value is not None
            )
        return f"{type(self).__name__}({shown})"


def _without_numpy_scalars(value: Any) -> Any:
    """The same value in Python's own numbers and text, which NumPy 2 would show as in `np.float64(0.5)`."""
    if isinstance(value, dict):
        return {_without_numpy_scalars(key): _without_numpy_scalars(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_without_numpy_scalars, value))
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
