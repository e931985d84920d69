"""A variable as rules compute with it: as numbers, even where those are labels, or dates written as 20210315."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.encoding.rows import by_code
from bayesloom.engine.variables import calendars
from bayesloom.engine.variables.values import is_duration
from bayesloom.engine.variables.variable import BLANK, Variable

_MOST_DECIMALS, _ROWS_LOOKED_AT = 9, 5000
# Whole numbers that span less than this were counted, and not rounded.
_LARGEST_COUNT = 60


@dataclass(frozen=True, eq=False)
class Scale:
    """Converts between a variable's encoded cells and the numbers that equations and orders are about."""

    variable: Variable
    # The number that each label is; None for a variable without labels.
    values: Floats | None
    # The unit that the column's numbers are written to, or 0.
    precision: float
    # The error of storing one as a float, as a share of its size.
    noise: float
    # The range that was seen.
    least: float
    most: float

    @classmethod
    def of(cls, variable: Variable, cells: Floats) -> Self | None:
        """The scale of a variable with these cells; None if it holds anything but numbers and times."""
        values = None
        if variable.labels is not None:
            if not all(isinstance(label, Real | np.bool_) for label in variable.labels):
                return None
            values = variable.labels.to_numpy(np.float64)
        seen = _to_numbers(variable, cells[np.isfinite(cells)]) if values is None else values
        if not len(seen) or not np.isfinite(seen).all():
            return None
        noise = 2e-7 if str(variable.dtype).lower() in ("float32", "float[pyarrow]") else 1e-14
        step = variable.support.step if variable.support and values is None else 0
        precision = (
            ticks.tick if (ticks := _ticks(variable)) else step or _decimal_precision(seen[:_ROWS_LOOKED_AT], noise)
        )
        return cls(variable, values, precision, noise, seen.min(), seen.max())

    @property
    def kind(self) -> str:
        """One of "number", "moment" and "duration", the last two in seconds. Only like kinds can be compared."""
        if self.variable.is_time or _is_date_in_digits(self.variable):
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

    @property
    def n_steps(self) -> float:
        """How many steps of its precision the seen range spans; infinite if it is continuous."""
        return round((self.most - self.least) / self.precision) if self.precision else np.inf

    def end(self, side: int) -> float:
        """The least number that a model can give, for side -1, or the greatest, for 1."""
        if self.values is not None or (support := self.variable.support) is None:
            return self.most if side > 0 else self.least
        return self.number(support.ends[1] - support.step * support.wraps if side > 0 else support.ends[0])

    def number(self, end: float) -> float:
        """One encoded value as a number, for a variable without labels."""
        return float(_to_numbers(self.variable, np.array([end]))[0])

    def numbers(self, cells: Floats) -> Floats:
        """Encoded cells as numbers; NaN for a blank of either kind, and for a label that is new."""
        if self.values is not None:
            return by_code(self.values, cells)
        return _to_numbers(
            self.variable, np.where(cells == BLANK, np.nan, cells) if self.variable.informative_blanks else cells
        )

    def cells(self, numbers: Floats, is_usual: bool = False) -> Floats:
        """Numbers as the nearest encoded cells that the column can hold.

        Only with `is_usual` do they keep to the bounds and calendar gaps that were merely inferred from the data.
        """
        if self.values is not None:
            order = np.argsort(self.values)
            middles = (self.values[order][1:] + self.values[order][:-1]) / 2
            return np.where(np.isnan(numbers), np.nan, order[np.searchsorted(middles, numbers)])
        support, cells = self.variable.support, self.in_column_units(numbers)
        assert support is not None
        if is_usual or support.wraps:
            return support.snap(cells)
        if ticks := _ticks(self.variable):
            return ticks.snap(cells)
        return support.round(cells if support.inferred else np.clip(cells, support.low, support.high))

    @np.errstate(invalid="ignore", over="ignore")
    def round_bound(self, bounds: Floats, side: int) -> Floats:
        """Round upper bounds down to the column's grid, for side 1, or lower bounds up, for -1."""
        support = self.variable.support
        if self.values is not None or support is None or not support.step or support.calendar:
            return bounds
        nearest = support.round(bounds)
        return np.where(side * (nearest - bounds) > 1e-6 * support.step, nearest - side * support.step, nearest)

    def in_column_units(self, numbers: Floats, way: int = 0) -> Floats:
        """Numbers in the column's own units. A date in digits is the nearest, or the first met going one `way`."""
        if not _is_date_in_digits(self.variable) or (ticks := _ticks(self.variable)) is None:
            return numbers
        counts = (numbers - ticks.origin) / ticks.tick
        counts = way * np.ceil(way * counts) if way else np.round(counts)
        return np.where(np.isfinite(numbers), ticks.values(np.nan_to_num(counts, posinf=0, neginf=0)), numbers)


def _ticks(variable: Variable) -> calendars.Calendar | None:
    """The even ticks of a calendar that is read in a time zone or from a date's digits, with none of them closed."""
    calendar = variable.support.calendar if variable.support else None
    if calendar is None or calendar.is_monthly or not calendar.clock or calendar.clock.startswith("hh"):
        return None
    return calendar._replace(period=0)


def _is_date_in_digits(variable: Variable) -> bool:
    return (ticks := _ticks(variable)) is not None and ticks.clock in calendars.DIGITS


def _to_numbers(variable: Variable, cells: Floats) -> Floats:
    """Encoded cells as they are, or as seconds if they are dates in digits."""
    if (ticks := _ticks(variable)) is None or ticks.clock not in calendars.DIGITS:
        return cells
    return np.where(
        np.isfinite(cells), calendars.read_clock(ticks.clock, np.nan_to_num(cells, posinf=0, neginf=0)), cells
    )


def _decimal_precision(values: Floats, noise: float) -> float:
    """The largest power of ten, up to 1, that all the values are multiples of; or 0."""
    error = noise * np.abs(values)
    for decimals in range(_MOST_DECIMALS + 1):
        if error.max() > 10.0**-decimals / 10:
            break
        if (np.abs(values - values.round(decimals)) <= error).all():
            return 10.0**-decimals
    return 0.0
