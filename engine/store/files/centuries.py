"""The century of two-digit years, chosen for a whole column at once."""

from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Ints

# POSIX reads two digits as a year from 1969 to 2068.
_POSIX_START = 1969
# How many times wider than any other a gap must be, to mark where a column's years end.
_CLEAR_GAP = 5


def full_years(digits: Ints, start: int) -> Ints:
    """The years that end in these two digits, among the hundred from `start`."""
    return start + (digits - start) % 100


def plausible_starts(digits: Ints, this_year: int) -> Sequence[int]:
    """Where the hundred years of a column may start, given its distinct years' digits in order. One, unless in doubt.

    POSIX's reading stands unless it reaches into the future. Then 50 and 62 may be births or due dates, but 50, 62
    and 85 are in the past, since POSIX would tear them apart.
    """
    posix = full_years(digits, _POSIX_START)
    # Recent records often hold a date that is soon due.
    if posix.max() <= this_year + (posix.min() >= 2000):
        return [_POSIX_START]
    gaps = np.diff(digits, prepend=digits[-1] - 100)
    past_start, shortest_start = this_year - 99, 1900 + int(digits[gaps.argmax()])
    past, shortest = full_years(digits, past_start), full_years(digits, shortest_start)
    if np.ptp(shortest) < np.ptp(posix):
        if np.ptp(past) == np.ptp(shortest):
            return [past_start]
        if shortest.max() <= this_year and gaps.max() >= _CLEAR_GAP * np.sort(gaps)[-2]:
            return [shortest_start]
    # Of starts that give the same years, the last is kept, so a round one is offered where it will do.
    starts = {full_years(digits, start).min(): start for start in (past_start, shortest_start, _POSIX_START)}
    starts |= {year: start for start in (1900, 2000) if (year := full_years(digits, start).min()) in starts}
    return sorted(starts.values())
