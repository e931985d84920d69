"""The doubt that is left in a number which an equation settles, where the equation holds only to within rounding."""

from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.protocol import Marginals
from bayesloom.engine.rules.kinds import Equation
from bayesloom.engine.rules.rulebook import Rulebook
from bayesloom.engine.variables.support import Support


class _RoundedNumbers(NamedTuple):
    """Marginals in which some rows' settled values are spread evenly down to a low end, and up to a high one."""

    others: Marginals
    support: Support
    is_spread: Bools
    settled: Floats
    # How far the spread reaches each way, before it is rounded to the grid.
    below: Floats
    above: Floats

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def cdf(self, values: Floats) -> Floats:
        gaps = self.support.upper_edge(np.clip(values, -1e300, 1e300)) - self.settled
        shares = np.fmin(gaps / np.where(gaps < 0, self.below, self.above), 1).clip(-1)
        return np.where(self.is_spread, (1 + shares) / 2, self.others.cdf(values))

    def quantile(self, level: float | Floats) -> Floats:
        shares = np.clip(2 * np.asarray(level) - 1, -0.999, 0.999)
        spread = self.support.round(self.settled + shares * np.where(shares < 0, self.below, self.above))
        return np.where(self.is_spread, spread, self.others.quantile(level))


@np.errstate(divide="ignore", invalid="ignore")
def with_rounding(marginals: Marginals, book: Rulebook, position: int, rows: Floats) -> Marginals:
    """The marginals, with each value that is settled in `rows` spread over all those that keep the equations."""
    scale, support, settled = book.scales.get(position), book.variables[position].support, rows[:, position]
    if scale is None or support is None or scale.has_holes or support.wraps or not np.isfinite(settled).any():
        return marginals
    low, high = np.full((2, len(rows)), np.nan)
    for rule in book.rules_of[position]:
        if isinstance(rule, Equation):
            place, numbers = rule.members.index(position), rule.numbers(rows)
            solved, slack = rule.solve(place, numbers), rule.tolerance(numbers) / rule.slope(place, numbers)
            solved[~np.isfinite(slack)] = np.nan
            low, high = np.fmax(low, solved - slack), np.fmin(high, solved + slack)
    low, high = scale.round_bound(low.clip(*support.ends), -1), scale.round_bound(high.clip(*support.ends), 1)
    if not (is_spread := (low < high) & np.isfinite(settled)).any():
        return marginals
    below, above = (np.maximum(reach, 0) + support.step / 2 for reach in (settled - low, high - settled))
    return _RoundedNumbers(marginals, support, is_spread, settled, below, above)
