"""The values that a number can take."""

from fractions import Fraction
from functools import lru_cache
from math import lcm
from typing import Any, NamedTuple, Self

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.variables.calendars import Calendar

_LARGEST_DENOMINATOR = 10**8
# In steps, how far floating-point error may have moved a value off its grid.
_MOST_FLOAT_ERROR = 0.02


class Support(NamedTuple):
    """A number's support: its bounds, the grid that it is rounded to, and any gaps in that."""

    low: float = -np.inf
    high: float = np.inf
    # Values are `origin` plus a multiple of `step`; 0 for a continuous number.
    step: float = 0.0
    # The two ends are one point, as on a clock.
    wraps: bool = False
    # The bounds were read off the data, so a value past them is astonishing but not impossible.
    inferred: bool = False
    origin: float = 0.0
    # Where the data stop short, within `low` and `high`. Models run on past them, and each takes all that lies beyond.
    least: float = -np.inf
    most: float = np.inf
    # Which of the grid's values occur, if not all do.
    calendar: Calendar | None = None

    @classmethod
    def from_json(cls, stored: list[Any]) -> Self:
        support = cls(*stored)
        return support._replace(calendar=support.calendar and Calendar.from_json(list(support.calendar)))

    @property
    def ends(self) -> tuple[float, float]:
        """No value is drawn past these."""
        return max(self.low, self.least), min(self.high, self.most)

    def has_only_multiples_of(self, unit: float) -> bool:
        return bool(self.step) and self.step % unit == 0 and self.origin % unit == 0

    def snap(self, values: Floats) -> Floats:
        """Round to the nearest possible value."""
        values = self.round(self.calendar.snap(values) if self.calendar else values)
        if self.wraps:
            is_inside = (values >= self.low) & (values < self.high)
            return np.where(is_inside, values, self.low + (values - self.low) % (self.high - self.low))
        return np.clip(values, *self.ends)

    def beside(self, values: Floats, shift: int) -> Floats:
        """The possible value that comes so many places after each one."""
        return self.snap(self.calendar.snap(values, shift) if self.calendar else values + shift * self.step)

    def tidy(self, values: Floats, precision: float) -> Floats:
        """Put back onto the grid what an error of this relative size has moved off it, as in 3 * 0.1 or a float32."""
        if not self.step or not precision:
            return values
        with np.errstate(invalid="ignore", over="ignore"):
            errors = np.abs((rounded := self.round(values)) - values)
            if not (is_off := errors > 0).any():
                return values
            is_slip = errors <= np.minimum(_MOST_FLOAT_ERROR * self.step, 8 * precision * (np.abs(values) + self.step))
        return np.where(is_off & is_slip, rounded, values)

    def upper_edge(self, values: Floats) -> Floats:
        """The point below which a number, before rounding, ends up at or below each value."""
        nearest = self.round(values)
        return nearest + np.where(nearest > values, -0.5, 0.5) * self.step

    def edges(self, region: Floats) -> Floats:
        """The intervals that round into each of a region's closed intervals, shaped (n, 2) like it."""
        first, last = (self.low, self.high - self.step) if self.wraps else self.ends
        lows, highs = np.maximum(region[:, 0], first), np.minimum(region[:, 1], last)
        edges = np.column_stack([-self._replace(origin=-self.origin).upper_edge(-lows), self.upper_edge(highs)])
        return edges[edges[:, 0] < edges[:, 1]]

    def round(self, values: Floats) -> Floats:
        """Round onto the grid, whatever the bounds and the calendar."""
        if not self.step:
            return values
        # Dividing by ten gives the float that 0.3 is read as; multiplying by a tenth does not.
        step, origin, per_unit = _over_one_denominator(self.step, self.origin)
        return (np.floor((values * per_unit - origin) / step + 0.5) * step + origin) / per_unit


@lru_cache(maxsize=1024)
def _over_one_denominator(step: float, origin: float) -> tuple[float, float, float]:
    """Two whole numerators and their denominator; or the numbers themselves over 1, if they are no fractions."""
    fractions = [Fraction(number).limit_denominator(_LARGEST_DENOMINATOR) for number in (step, origin)]
    denominator = lcm(*(fraction.denominator for fraction in fractions))
    if denominator > _LARGEST_DENOMINATOR or [*map(float, fractions)] != [step, origin]:
        return step, origin, 1.0
    return float(fractions[0] * denominator), float(fractions[1] * denominator), float(denominator)
