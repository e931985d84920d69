"""What the distributions share."""

import copy
import inspect
from typing import Any, ClassVar, Self

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.conditionals import Peaks
from bayesloom.engine.models.core.summaries import Moments, Summary
from bayesloom.engine.models.model import Model

TOO_LARGE = "X holds an infinite value, or one too large to square. Replace it, with NaN if it is unknown."
COLLAPSED = (
    "A component has collapsed onto tied values, so its variance was held at a floor. "
    "Use fewer components, or set min_std to the precision of the data."
)


class Distribution(Model):
    """The base for a distribution of your own: define `log_density`, `statistics`, `update` and `draw`.

    Give the constructor one argument for each parameter, None by default, and keep each in an
    attribute of the same name. Rows are shaped (n, width).
    """

    default_options: ClassVar = {"tol": 1e-10, "max_iter": 1000}
    # Whether a density is the probability of the very value.
    is_discrete: ClassVar[bool] = False
    # Whether, as a pattern, it stands for one column, and is repeated for each.
    is_repeated: ClassVar[bool] = False

    @classmethod
    def from_samples(cls, X: Any, weights: Any = None, **keywords: Any) -> Self:
        """The maximum-likelihood fit. Keywords are the constructor's, or training options."""
        return cls.from_keywords(X, weights, keywords)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if not cls.parameter_names and not cls.__module__.startswith("bayesloom."):
            declared = inspect.signature(cls).parameters.values()
            cls.parameter_names = tuple(each.name for each in declared if each.default in (None, each.empty))
            # One column, unless the class says otherwise.
            cls.width = cls.width or 1

    @property
    def is_stacked(self) -> bool:
        """Whether its arithmetic lives in a stack of its own kind, of which it is the only member when alone."""
        return type(self).stack_with is not Model.stack_with

    def log_density(self, data: Floats) -> Floats:
        return self.stack_with([self]).scores(data)[:, 0] if self.is_stacked else super().log_density(data)

    def statistics(self, data: Floats, weights: Floats) -> Summary:
        if not self.is_stacked:
            return super().statistics(data, weights)
        return self.stack_with([self]).labelled_statistics(data, np.zeros(len(data), np.intp), weights)

    def update(self, summary: Summary) -> None:
        if not self.is_stacked:
            return super().update(summary)
        return self.stack_with([self]).update(summary)

    def discrete_columns(self) -> Bools:
        return np.full(self.width or 0, self.is_discrete)

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        is_blank = np.isnan(rows)
        if type(self).draw is Model.draw or (is_blank.any(1) != is_blank.all(1)).any():
            raise Error(f"{type(self).__name__} cannot draw these values: it defines no fill().")
        return np.where(is_blank, np.reshape(self.draw(len(rows), rng), rows.shape), rows)


class Columnwise(Distribution):
    """Independent columns of one family. A parameter is a number for one column, or a vector for several."""

    # The values that the family allows, in words.
    domain: ClassVar[str] = "any number"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Numbers need no copying, and the general way to find that out would outlast a small fit."""
        twin = memo[id(self)] = object.__new__(type(self))
        for name, own in vars(self).items():
            setattr(twin, name, own if own is None or isinstance(own, int | float) else copy.deepcopy(own, memo))
        return twin

    def set_parameters(self, **values: Floats | None) -> None:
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
        self.assign(True, **given)

    def assign(self, is_seen: Any, **values: Any) -> None:
        """Columns with no data keep the parameters that they had."""
        for name, value in values.items():
            old = getattr(self, name)
            vector = np.full(self.width or 1, value if old is None else np.where(is_seen, value, old), np.float64)
            setattr(self, name, float(vector[0]) if self.width == 1 else vector)

    def allows(self, rows: Floats) -> Bools:
        return np.ones(rows.shape, bool)

    def supports(self, data: Floats) -> Bools:
        if type(self).allows is Columnwise.allows:
            return super().supports(data)
        return np.asarray((self.allows(data) | np.isnan(data)).all(1))

    def require_support(self, rows: Floats, weights: Floats) -> None:
        """`weights` has a column for each component."""
        outside = ~(self.allows(rows) | np.isnan(rows))
        if outside.any() and (outside := outside & (weights.sum(1, keepdims=True) > 0)).any():
            raise Error(f"X holds {rows[outside][0]:g}, outside the support of {type(self).__name__}: {self.domain}.")

    def mean_and_std(self) -> tuple[Any, Any]:
        raise NotImplementedError

    def conditional(self, rows: Floats, column: int) -> Peaks:
        mean, std = (np.broadcast_to(value, rows.shape)[:, column, None] for value in self.mean_and_std())
        return Peaks(np.ones((len(rows), 1)), mean, std)

    def draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return np.asarray(self.draw_cells((n, self.width or 1), rng), np.float64)

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        return np.where(np.isnan(rows), self.draw(len(rows), rng), rows)


def require_finite_sums(moments: Moments) -> None:
    if not (np.isfinite(moments.mean).all() and np.isfinite(moments.scatter).all()):
        raise Error(TOO_LARGE)
