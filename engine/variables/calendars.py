"""Values that recur at uneven intervals: month ends, working days, local midnights, or dates written as 20210315.

A value is first read on a *clock*. That reading is cut into even *ticks*, of which only some may be *open*.
A value's *count* is its place among the open ticks.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats, Ints

DAY = 86_400
# The ways of writing a moment as one whole number.
DIGITS = ("YYYYMMDD", "YYYYMM", "YYYYMMDDhhmmss", "YYYYMMDDhhmm", "YYYYMMDDhh", "hhmm", "hhmmss")
# Each field of a time of day, with its seconds and those of the field that holds it.
_TIME_FIELDS = (("ss", 1, 60), ("mm", 60, 3600), ("hh", 3600, DAY))
# The years 1700 and 2250, which every kind of timestamp can hold.
EARLIEST, LATEST = -8.5e9, 8.8e9
_FARTHEST = 2.0**52


class Calendar(NamedTuple):
    """The values of a grid that can occur, and the map between those and consecutive whole numbers."""

    # The step of an even grid that holds all of its values.
    width: float
    # One of `DIGITS` or a time zone, which are read in seconds; or empty, for the values as they are.
    clock: str = ""
    tick: float = 1.0
    origin: float = 0.0
    # A tick is so many months. The origin is then in seconds from a month's start; or from its end, if negative.
    is_monthly: bool = False
    # In each period of this many ticks, those from each start and up to its stop are open. With 0, all are.
    period: int = 0
    starts: tuple[int, ...] = ()
    stops: tuple[int, ...] = ()

    @classmethod
    def from_json(cls, stored: list[Any]) -> Self:
        calendar = cls(*stored)
        return calendar._replace(starts=tuple(calendar.starts), stops=tuple(calendar.stops))

    def counts(self, values: Floats) -> Floats:
        """The count of each finite value, or of one beside it if it is not in the calendar."""
        readings = read_clock(self.clock, np.clip(values, -_FARTHEST, _FARTHEST))
        if self.is_monthly:
            ticks = month_of(np.clip(readings - self.origin, EARLIEST, LATEST) + 15 * DAY).astype(np.float64)
        else:
            ticks = np.floor((readings - self.origin) / self.tick + 0.5)
        if not self.period:
            return ticks
        turns, phases = np.divmod(ticks, self.period)
        run = np.maximum(np.searchsorted(self.starts, phases, "right") - 1, 0)
        firsts, lengths = self._runs()
        return np.asarray(
            turns * lengths.sum() + firsts[run] + np.clip(phases - np.take(self.starts, run), 0, lengths[run] - 1)
        )

    def values(self, counts: Floats) -> Floats:
        """The value that has each count: the reverse of `counts`."""
        ticks = np.clip(counts, -_FARTHEST, _FARTHEST)
        if self.period:
            firsts, lengths = self._runs()
            turns, places = np.divmod(ticks, lengths.sum())
            run = np.searchsorted(firsts, places, "right") - 1
            ticks = turns * self.period + np.take(self.starts, run) + places - firsts[run]
        if self.is_monthly:
            return _write_clock(self.clock, start_of_month(np.clip(ticks, -3200, 3300).astype(np.int64)) + self.origin)
        return _write_clock(self.clock, ticks * self.tick + self.origin)

    def _runs(self) -> tuple[Ints, Ints]:
        """For each run of open ticks in a period, how many come before it and how many it has."""
        lengths = np.subtract(self.stops, self.starts)
        return lengths.cumsum() - lengths, lengths

    def snap(self, values: Floats, shift: int = 0) -> Floats:
        """The calendar's value at or beside each one, or that so many places on."""
        is_finite = np.isfinite(values)
        return np.where(is_finite, self.values(self.counts(np.where(is_finite, values, 0)) + shift), values)

    def forward(self, values: Floats) -> Floats:
        """Map values onto a line without the gaps. What rounds to a value lands within a half of its count."""
        is_finite = np.isfinite(values)
        counts = self.counts(np.where(is_finite, values, 0))
        return np.where(is_finite, counts + np.clip((values - self.values(counts)) / self.width, -0.5, 0.5), values)

    def inverse(self, points: Floats) -> Floats:
        is_finite = np.isfinite(points)
        counts = np.floor(np.where(is_finite, points, 0) + 0.5)
        # Stopping short of a half keeps the result from being rounded into a gap.
        return np.where(is_finite, self.values(counts) + np.clip(points - counts, -0.49, 0.49) * self.width, points)

    def log_slope(self, values: Floats) -> float:
        """The log-derivative of `forward`, at the calendar's own values."""
        return -float(np.log(self.width))


def month_of(seconds: Floats) -> Ints:
    """The month of each moment, counted from January 1970."""
    return np.floor(seconds).astype(np.int64).view("M8[s]").astype("M8[M]").view(np.int64)


def start_of_month(months: Ints) -> Floats:
    """The first moment of each month, in seconds since 1970."""
    return months.view("M8[M]").astype("M8[s]").view(np.int64).astype(np.float64)


def read_clock(clock: str, values: Floats) -> Floats:
    """The seconds that a clock shows for each value. They never fall as it rises, but for a zone's repeated hour."""
    if clock not in DIGITS:
        return _convert_zone(values, "UTC", clock) if clock else values
    rest, seconds = np.floor(values + 0.5), np.zeros(np.shape(values))
    for field, unit, whole in _TIME_FIELDS:
        if clock.startswith(field):
            return np.asarray(seconds + rest * unit)
        if field in clock:
            rest, digits = np.divmod(rest, 100)
            seconds = np.minimum(seconds + digits * unit, whole)
    if "DD" in clock:
        rest, day = np.divmod(rest, 100)
        seconds = np.maximum(seconds + (day - 1) * DAY, 0)
    year, month = np.divmod(np.clip(rest, 170001, 225001), 100)
    months = ((year - 1970) * 12 + np.clip(month - 1, 0, 12)).astype(np.int64)
    is_month = (month >= 1) & (month <= 12)
    return np.asarray(np.minimum(start_of_month(months) + seconds * is_month, start_of_month(months + 1)))


def _write_clock(clock: str, seconds: Floats) -> Floats:
    """The reverse of `read_clock`."""
    if clock not in DIGITS:
        return _convert_zone(seconds, clock, "UTC") if clock else seconds
    number: Floats = np.zeros(np.shape(seconds))
    if clock.startswith("YYYY"):
        months = month_of(seconds := np.clip(seconds, EARLIEST, LATEST))
        number, seconds = number + (1970 + months // 12) * 100 + months % 12 + 1, seconds - start_of_month(months)
    if "DD" in clock:
        days, seconds = np.divmod(seconds, DAY)
        number = number * 100 + days + 1
    for field, unit, _ in reversed(_TIME_FIELDS):
        if field in clock:
            digits, seconds = np.divmod(seconds, unit)
            number = number * 100 + digits
    return number


def _convert_zone(seconds: Floats, source: str, target: str) -> Floats:
    """Convert seconds on the wall clock of one time zone to those on another's."""
    whole = np.floor(np.clip(seconds, EARLIEST, LATEST))
    moments = pd.DatetimeIndex(whole.astype(np.int64).ravel().view("M8[s]"))
    zoned = moments.tz_localize(source, ambiguous=np.ones(len(moments), bool), nonexistent="shift_forward")
    shown = zoned.tz_convert(target).tz_localize(None).to_numpy("M8[s]").view(np.int64)
    return np.asarray(shown.reshape(whole.shape) + (seconds - whole))
