"""Finding the grid and the calendar that a column's values keep to. Each needs more evidence than chance would give."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.variables.calendars import (
    DAY,
    DIGITS,
    EARLIEST,
    LATEST,
    Calendar,
    month_of,
    read_clock,
    start_of_month,
)
from bayesloom.engine.variables.support import Support

_DECIMAL_STEPS = (1.0, 0.1, 0.01, 0.001)
# Taken only from many values, since a few prove nothing by having this few decimals.
_FINE_STEPS, _MANY = (1e-4, 1e-5, 1e-6), 10
_TIME_STEPS = (float(DAY), 3_600.0, 60.0, 1.0)
# The log-odds against chance that a coarser step needs, and that a calendar's gaps need.
_STEP_EVIDENCE, _GAP_EVIDENCE = np.log(1e4), np.log(1e6)
# Gaps are believed only if a new value would fall into one less often than this.
_MOST_UNSEEN = 0.005
# Every zone's offset from UTC has long been a multiple of this many seconds.
_ZONE_STEP = 900
# The periods in which open hours may repeat, each with the length of the slots that are open or shut as one.
_TIMETABLES = [(period, slot) for period in (7 * DAY, DAY) for slot in (900, 1800, 3600, DAY) if slot < period]
# One zone for each set of moments at which clocks commonly change.
_SUMMER_TIMES = {
    "Europe": "Berlin",
    "America": "New_York Chicago Denver Los_Angeles Anchorage Halifax St_Johns Mexico_City Santiago Sao_Paulo",
    "Australia": "Sydney Adelaide",
    "Pacific": "Auckland",
    "Asia": "Jerusalem Beirut Tehran",
    "Africa": "Cairo Casablanca",
}


class ValueCounts(NamedTuple):
    """A column's distinct values in order, and how many rows have each."""

    values: Floats
    counts: Ints

    @classmethod
    def of(cls, values: Floats) -> Self:
        return cls(*np.unique(values, return_counts=True))

    def tidied(self, grid: Support, precision: float) -> "ValueCounts":
        """The counts once floating-point error is undone, which may make two values one."""
        if np.array_equal(values := grid.tidy(self.values, precision), self.values):
            return self
        distinct, firsts = np.unique(values, return_index=True)
        return ValueCounts(distinct, np.add.reduceat(self.counts, firsts))


def number_grid(tally: ValueCounts, precision: float) -> Support:
    """The coarsest even grid that holds the values, to the relative `precision` of their dtype."""
    steps = _DECIMAL_STEPS + _FINE_STEPS * (len(tally.values) >= _MANY)
    if step := usual_step(tally.values, steps, precision):
        return _coarsest_grid(tally, step)
    return _non_decimal_grid(tally, precision)


def usual_step(values: Floats, candidates: tuple[float, ...] = _DECIMAL_STEPS, precision: float = 0.0) -> float:
    """The first of these steps that every value is a multiple of, or 0."""
    largest = np.abs(values).max(initial=0)
    for step in candidates if len(values) else ():
        # Past 2**50 steps every float is on the grid, whatever was measured. Nor are tiny numbers errors in a zero.
        slack = precision if step / 2 <= largest < step / 50 / max(precision, 1e-300) else 0.0
        if largest < step * 2**50 and _is_on_grid(Support(step=step), values, slack):
            return step
    return 0.0


def _is_on_grid(grid: Support, values: Floats, precision: float) -> bool:
    """Whether all the values are on the grid, to a relative precision. A sample is tried first, to fail quickly."""
    parts = (values[:: len(values) // 100 + 1], values)
    return all(np.array_equal(grid.tidy(part, precision), grid.round(part)) for part in parts)


def _coarsest_grid(tally: ValueCounts, step: float) -> Support:
    """The coarsest grid of values that are multiples of `step`. It may be offset, as for 4.99 and 12.99."""
    multiples = np.round(tally.values / step).astype(np.int64)
    factor = int(np.gcd.reduce(np.diff(multiples)))
    # One value fixes the origin, and a second the step.
    if factor < 2 or (tally.counts.sum() - tally.counts.max() - 1) * np.log(factor) < _STEP_EVIDENCE:
        return Support(step=step)
    coarse, origin = Support(step=step).round(np.array([factor, multiples[0] % factor]) * step).tolist()
    return Support(step=coarse, origin=origin)


def _non_decimal_grid(tally: ValueCounts, precision: float) -> Support:
    """A grid whose step is no decimal, as of thirds or a standardised scale; or no grid, if none fits."""
    values = tally.values
    if len(values) < 3 or not np.abs(values).max() < 1e100:
        return Support()
    span, slack = float(np.ptp(values)), float(np.abs(values).max()) * precision
    gaps = np.diff(values)
    if len(gaps := gaps[gaps > 2 * slack]) < 2 or tally.counts.sum() < _MANY:
        return Support()
    # The two nearest values may still be a few steps apart.
    for parts in range(1, 7):
        step = span / round(span * parts / gaps.min())
        if step < 1000 * slack:
            break
        step = _as_fraction(step, slack * step / span)
        origin = 0.0 if abs(math.remainder(values[0], step)) <= 4 * slack else _as_fraction(values[0] % step, 4 * slack)
        if _is_on_grid(grid := Support(step=step, origin=origin), values, precision):
            return grid
    return Support()


def _as_fraction(number: float, slack: float) -> float:
    """The simple fraction within `slack` or so of a number, if there is one; or else the number."""
    simple = float(Fraction(number).limit_denominator(1000))
    return simple if abs(simple - number) <= 2 * slack else float(number)


def with_calendar(grid: Support, tally: ValueCounts) -> Support:
    """The grid with a calendar, if its numbers are dates or times in digits, or have few endings, as prices do."""
    if not grid.step or len(tally.values) < 3:
        return grid
    for clock in DIGITS if grid.has_only_multiples_of(1) else ():
        if _is_written_as(clock, tally.values, grid.step):
            return _calendar_support(tally, clock) or grid
    if grid.step < _DECIMAL_STEPS[-1]:
        return grid
    plain = Calendar(grid.step, tick=grid.step, origin=grid.origin)
    tens = 10.0 ** (np.ceil(np.log10(grid.step)) + np.arange(3))
    periods = [round(ticks) for ticks in tens / grid.step if abs(ticks - round(ticks)) < 1e-6 and 2 < ticks <= 100]
    calendar = _with_gaps(plain, tally, [(period, 1) for period in periods])
    return grid._replace(calendar=calendar) if calendar.period else grid


def _is_written_as(clock: str, values: Floats, step: float) -> bool:
    """Whether some sorted whole numbers are dates or times in the digits of this clock."""
    if clock.startswith("YYYY"):
        years = values[[0, -1]] // 10.0 ** (len(clock) - 4)
        # Few numbers pass for a full date, but one in eight passes for a month.
        is_likely = years[0] >= 1800 and years[1] <= 2200 and (len(clock) > 6 or len(values) >= 6)
    else:
        hours = values[[0, -1]] / 10.0 ** (len(clock) - 2)
        is_likely = hours[0] >= 0 and hours[1] <= 24 and np.ptp(hours) >= 2
        if is_likely:
            # Multiples of 50 always pass for times, and a coarse grid may hold few values that do not.
            passing = np.mean(np.arange(100) * step % 100 < 60)
            is_likely = -np.count_nonzero(values % 50) * np.log(passing) >= _GAP_EVIDENCE
    parts = (values[:: len(values) // 20 + 1], values)
    return bool(is_likely) and all(np.array_equal(Calendar(1, clock).snap(part), part) for part in parts)


def time_grid(tally: ValueCounts, zone: str) -> Support:
    """The grid and calendar of moments, given as seconds since 1970. The zone is empty for times that have none."""
    if not (step := usual_step(tally.values, _TIME_STEPS)):
        return Support()
    grid = _coarsest_grid(tally, step)
    if len(tally.values) >= 3 and tally.values[0] > EARLIEST and tally.values[-1] < LATEST:
        # pandas cannot look every zone up by its name.
        with suppress(KeyError, ValueError):
            return _calendar_support(tally, _guess_local_zone(tally.values) if zone == "UTC" else zone) or grid
    return grid


def _guess_local_zone(moments: Floats) -> str:
    """The zone whose summer time puts some UTC moments into the fewest hours of the day; empty if none does.

    SQL keeps moments in UTC, even those that were recorded in local time.
    """
    sample = moments[:: len(moments) // 2000 + 1]

    def count_hours(zone: str) -> int:
        return len(np.unique(read_clock(zone, sample) % DAY // 3600))

    if len(sample) < _MANY or count_hours("") in (1, 24):
        return ""
    zones = [f"{region}/{city}" for region, cities in _SUMMER_TIMES.items() for city in cities.split()]
    return min(["", *zones], key=count_hours)


def _calendar_support(tally: ValueCounts, clock: str) -> Support | None:
    """The support with a calendar on this clock; None if an even grid says as much."""
    readings = ValueCounts(read_clock(clock, tally.values), tally.counts)
    finest = next((unit for field, unit in (("ss", 1), ("mm", 60), ("hh", 3600)) if field in clock), DAY)
    step = float(finest) if clock in DIGITS and "YYYY" in clock else usual_step(readings.values, _TIME_STEPS)
    grid = _coarsest_grid(readings, step)
    if (monthly := _monthly_calendar(readings, is_known=clock == "YYYYMM")) is not None:
        calendar = _with_gaps(monthly._replace(clock=clock), tally, [(12, 1)])
        grid = Support(step=math.gcd(DAY, int(monthly.origin)))
    else:
        timetables = [
            (period // int(grid.step), max(slot // int(grid.step), 1))
            for period, slot in _TIMETABLES
            if period % grid.step == 0 and period > grid.step and (slot % grid.step == 0 or grid.step > slot)
        ]
        calendar = _with_gaps(Calendar(1, clock, grid.step, grid.origin), tally, list(dict.fromkeys(timetables)))
    if clock in DIGITS:
        grid = Support(step=1.0)
    elif not (calendar.period or calendar.is_monthly or (clock and 3600 % grid.step)):
        return None
    elif clock:
        grid = Support(step=math.gcd(int(grid.step), int(grid.origin), _ZONE_STEP))
    support = grid._replace(step=float(grid.step), calendar=calendar._replace(width=float(grid.step)))
    return support if np.array_equal(support.snap(tally.values), tally.values) else None


def _monthly_calendar(readings: ValueCounts, is_known: bool) -> Calendar | None:
    """A monthly calendar, if every reading is equally far from its month's start, or from its end; or else None."""
    months = month_of(readings.values)
    for offsets in (readings.values - start_of_month(months), readings.values - start_of_month(months + 1)):
        if (
            not np.ptp(offsets)
            and offsets[0] < 28 * DAY
            and (is_known or len(months) >= 4 or readings.counts.sum() >= _MANY)
        ):
            return Calendar(1, origin=float(offsets[0]), is_monthly=True)
    return None


def _with_gaps(calendar: Calendar, tally: ValueCounts, layouts: list[tuple[int, int]]) -> Calendar:
    """The calendar without the ticks that are never seen, by the (period, slot) that closes most on good evidence."""
    found = list(_open_slots(calendar.counts(tally.values).astype(np.int64), tally.counts, layouts)) if layouts else []
    if not found:
        return calendar
    is_open, slot = min(found, key=lambda timetable: (timetable[0].mean(), len(timetable[0])))
    changes = slot * np.flatnonzero(np.diff(is_open, prepend=False, append=False))
    return calendar._replace(
        period=slot * len(is_open), starts=tuple(changes[::2].tolist()), stops=tuple(changes[1::2].tolist())
    )


def _open_slots(ticks: Ints, counts: Ints, layouts: list[tuple[int, int]]) -> Iterator[tuple[Bools, int]]:
    """For each (period, slot) whose empty slots are beyond chance: which slots are open, and their length."""
    # A value that recurs says more than one that does not, though not without limit.
    n_telling = np.minimum(counts, 3).sum()
    for period, slot in layouts:
        if period % slot or np.ptp(ticks) < 1.5 * period:
            continue
        seen = np.bincount(ticks % period // slot, minlength=period // slot)
        n_open, n_slots = np.count_nonzero(seen), len(seen)
        n_choices = -special.betaln(n_open + 1, n_slots - n_open + 1)
        # Slots seen once tell how often one that was never seen would come (Good-Turing).
        is_whole = np.mean(seen == 1) * n_slots <= _MOST_UNSEEN * len(ticks)
        if is_whole and n_telling * np.log(n_slots / n_open) - n_choices >= _GAP_EVIDENCE:
            yield seen > 0, slot
