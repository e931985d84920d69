"""What the distributions share."""

import copy
import inspect
from typing import Any, ClassVar, Self

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.conditionals import ConditionalPeaks
from bayesloom.engine.models.core.summaries import Moments, Summary
from bayesloom.engine.models.model import Model

TOO_LARGE_ERROR = "X holds an infinite value, or one too large to square. Replace it, with NaN if it is unknown."
COLLAPSED_WARNING = (
    "A component has collapsed onto tied values, so its variance was held at a floor. "
    "Use fewer components, or set min_std to the precision of the data."
)


class Distribution(Model):
    """The base of the distributions, and of any that you write.

    A subclass defines `log_density`, `statistics`, `update` and `draw`, on rows of floats shaped (n_rows, width). Give
    its constructor one argument for each parameter, None by default, and keep each in an attribute of the same name.
    It then works in any mixture, classifier or hidden Markov model, and saves as JSON.

    Attributes
    ----------
    width : int
        The number of columns. Set it on your class if it is not 1.
    is_discrete : bool
        Whether a density is the probability of the very value. False by default.
    """

    _default_options: ClassVar = {"tol": 1e-10, "max_iter": 1000}
    # Whether a density is the probability of the very value.
    is_discrete: ClassVar[bool] = False
    # Whether, as a pattern, it stands for one column, and is repeated for each.
    _is_repeated_per_column: ClassVar[bool] = False

    @classmethod
    def from_samples(cls, X: Any, weights: Any = None, **keywords: Any) -> Self:
        """Make a distribution, and fit it by maximum likelihood.

        Parameters
        ----------
        X : DataFrame, array, list, or an iterable of batches
            The rows. A vector is one column.
        weights : array of shape (n_rows,), optional
            How many copies each row counts for.
        **keywords
            The constructor's arguments, and training options.

        Returns
        -------
        Distribution
            A new, fitted one of this class.
        """
        return cls._fit_from_keywords(X, weights, keywords)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if not cls.parameter_names and not cls.__module__.startswith("bayesloom."):
            declared = inspect.signature(cls).parameters.values()
            cls.parameter_names = tuple(each.name for each in declared if each.default in (None, each.empty))
            # One column, unless the class says otherwise.
            cls.width = cls.width or 1

    @property
    def _has_own_stack(self) -> bool:
        """Whether its arithmetic lives in a stack of its own kind, of which it is the only member when alone."""
        return type(self)._make_stack is not Model._make_stack

    def log_density(self, data: Floats) -> Floats:
        return self._make_stack([self]).scores(data)[:, 0] if self._has_own_stack else super().log_density(data)

    def statistics(self, data: Floats, weights: Floats) -> Summary:
        if not self._has_own_stack:
            return super().statistics(data, weights)
        return self._make_stack([self]).labelled_statistics(data, np.zeros(len(data), np.intp), weights)

    def update(self, summary: Summary) -> None:
        if not self._has_own_stack:
            return super().update(summary)
        return self._make_stack([self]).update(summary)

    def discrete_columns(self) -> Bools:
        return np.full(self.width or 0, self.is_discrete)

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        is_blank = np.isnan(rows)
        if type(self).draw is Model.draw or (is_blank.any(1) != is_blank.all(1)).any():
            raise Error(f"{type(self).__name__} cannot draw these values: it defines no fill().")
        return np.where(is_blank, np.reshape(self.draw(len(rows), rng), rows.shape), rows)


class ColumnwiseDistribution(Distribution):
    """Independent columns of one family. A parameter is a number for one column, or a vector for several."""

    # The values that the family allows, in words.
    _support_in_words: ClassVar[str] = "any number"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy all but the numbers. The general way to find that those need no copying would outlast a small fit."""
        twin = memo[id(self)] = object.__new__(type(self))
        for name, own in vars(self).items():
            setattr(twin, name, own if own is None or isinstance(own, int | float) else copy.deepcopy(own, memo))
        return twin

    def _init_parameters(self, **values: Floats | None) -> None:
        """Set the parameters that the constructor was given, which must be all of them or none."""
        given = {name: value for name, value in values.items() if value is not None}
        vars(self).update(dict.fromkeys(values))
        if not given:
            return
        names = " and ".join(values)
        if len(given) < len(values):
            raise Error(f"{type(self).__name__} needs {names}, or none of them if they are to be learned.")
        sizes = {value.size for value in given.values()}
        if any(value.ndim > 1 for value in given.values()) or len(sizes - {1}) > 1 or 0 in sizes:
            raise Error(f"{names} must be numbers, or vectors of one length.")
        self.width = max(sizes)
        self._assign_parameters(True, **given)

    def _assign_parameters(self, is_seen: Any, **values: Any) -> None:
        """Set parameters in the columns that `is_seen` marks. The others keep those that they had."""
        for name, value in values.items():
            old = getattr(self, name)
            vector = np.full(self.width or 1, value if old is None else np.where(is_seen, value, old), np.float64)
            setattr(self, name, float(vector[0]) if self.width == 1 else vector)

    def _is_in_support(self, rows: Floats) -> Bools:
        return np.ones(rows.shape, bool)

    def supports(self, data: Floats) -> Bools:
        if type(self)._is_in_support is ColumnwiseDistribution._is_in_support:
            return super().supports(data)
        return np.asarray((self._is_in_support(data) | np.isnan(data)).all(1))

    def _require_support(self, rows: Floats, weights: Floats) -> None:
        """Refuse a value outside the support, in any row that has weight. `weights` has a column for each component."""
        outside = ~(self._is_in_support(rows) | np.isnan(rows))
        if outside.any() and (outside := outside & (weights.sum(1, keepdims=True) > 0)).any():
            raise Error(
                f"X holds {rows[outside][0]:g}, outside the support of {type(self).__name__}: {self._support_in_words}."
            )

    def _mean_and_std(self) -> tuple[Any, Any]:
        raise NotImplementedError

    def conditional(self, rows: Floats, column: int) -> ConditionalPeaks:
        mean, std = (np.broadcast_to(value, rows.shape)[:, column, None] for value in self._mean_and_std())
        return ConditionalPeaks(np.ones((len(rows), 1)), mean, std)

    def _draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return np.asarray(self._draw_cells((n, self.width or 1), rng), np.float64)

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        return np.where(np.isnan(rows), self.draw(len(rows), rng), rows)


def require_finite_sums(moments: Moments) -> None:
    if not (np.isfinite(moments.mean).all() and np.isfinite(moments.scatter).all()):
        raise Error(TOO_LARGE_ERROR)
