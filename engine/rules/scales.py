"""A variable as rules compute with it: as numbers, even where those are modelled as labels."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.variables.values import is_datetime, is_duration
from bayesloom.engine.variables.variable import BLANK, Variable

_MOST_DECIMALS = 9
# Whole numbers that span less than this were counted, and not rounded.
_LARGEST_COUNT = 60


@dataclass(frozen=True, eq=False)
class Scale:
    variable: Variable
    # The number that each label is; None for a variable without labels.
    values: Floats | None
    # The unit that the column's values are written to, or 0.
    precision: float
    # The error of storing one as a float, as a share of its size.
    noise: float
    least: float
    most: float

    @classmethod
    def of(cls, variable: Variable, cells: Floats) -> Self | None:
        """None if the variable holds anything but numbers and times."""
        values = None
        if variable.labels is not None:
            if not len(variable.labels) or not all(isinstance(label, Real | np.bool_) for label in variable.labels):
                return None
            values = variable.labels.to_numpy(np.float64)
        seen = cells[np.isfinite(cells)] if values is None else values
        if not len(seen) or not np.isfinite(seen).all():
            return None
        is_single = any(name in str(variable.dtype).lower() for name in ("float32", "float[pyarrow]"))
        noise, step = 2e-7 if is_single else 1e-14, variable.support.step if variable.support and values is None else 0
        return cls(variable, values, step or _precision(seen[:5000], noise), noise, seen.min(), seen.max())

    @property
    def kind(self) -> str:
        """Only numbers of one kind can be compared. Moments and durations are in seconds."""
        if self.variable.stattype == "datetime" or is_datetime(self.variable.dtype):
            return "moment"
        return "duration" if is_duration(self.variable.dtype) else "number"

    @property
    def rounding(self) -> float:
        """How far a value may be from the one that was measured."""
        return 0.0 if self.precision == 1 and self.most - self.least < _LARGEST_COUNT else self.precision / 2

    @property
    def has_holes(self) -> bool:
        """Whether it lacks some values of its grid, such as weekends."""
        return self.values is not None or bool(self.variable.support and self.variable.support.calendar)

    def end(self, side: int) -> float:
        """The least value that a model can give, for side -1, or the greatest, for 1."""
        if self.values is not None or (support := self.variable.support) is None:
            return self.most if side > 0 else self.least
        return support.ends[1] - support.step * support.wraps if side > 0 else support.ends[0]

    def numbers(self, cells: Floats) -> Floats:
        """NaN for a blank of either kind, and for a label that is new."""
        if self.values is None:
            return np.where(cells == BLANK, np.nan, cells) if self.variable.informative_blanks else cells
        return by_code(self.values, cells)

    def cells(self, numbers: Floats, is_usual: bool = False) -> Floats:
        """The nearest that the column can hold. Unless it `is_usual`, what was only read off the data gives way."""
        if self.values is None:
            support = self.variable.support
            assert support is not None
            if is_usual or support.wraps:
                return support.snap(numbers)
            return support.round(numbers if support.inferred else np.clip(numbers, support.low, support.high))
        order = np.argsort(self.values)
        middles = (self.values[order][1:] + self.values[order][:-1]) / 2
        return np.where(np.isnan(numbers), np.nan, order[np.searchsorted(middles, numbers)])


def by_code(table: Floats, codes: Floats, otherwise: float = np.nan) -> Floats:
    """Each label's entry; `otherwise` for a blank, and for a label past the table's end."""
    is_listed = (codes >= 0) & (codes < len(table))
    return np.where(is_listed, table[np.where(is_listed, codes, 0).astype(np.intp)], otherwise)


def _precision(values: Floats, noise: float) -> float:
    for decimals in range(_MOST_DECIMALS + 1):
        error = noise * np.abs(values)
        if error.max() > 10.0**-decimals / 10:
            break
        if (np.abs(values - values.round(decimals)) <= error).all():
            return 10.0**-decimals
    return 0.0
