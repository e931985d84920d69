"""Finding blanks that mean "does not apply", as a spouse's age does for a single person."""

from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.protocol import as_region
from bayesloom.engine.rules.discovery.evidence import MOST_EXCEPTIONS, Sample, is_convincing
from bayesloom.engine.rules.kinds import Inapplicable

_FEWEST = 8
_MOST_ROWS, _MOST_CAUSES = 20_000, 3
# Labels must account for this share of a column's blanks. Some maker who never gives a weight does not.
_LEAST_EXPLAINED = 0.5
# Data often thin out towards one end of a number. So just beyond its threshold, this share of cells must be filled.
_SHARP = 0.75
_MOST_DISTINCT = 0.6


class _Cause(NamedTuple):
    """A candidate rule for one column's blanks."""

    rule: Inapplicable
    n_explained: int
    # Of two that explain about as much, the one that takes fewer words is believed.
    merit: float


def find_blanks(sample: Sample) -> list[Inapplicable]:
    """Find the rules by which columns do not apply, choosing each column's causes greedily."""
    rows = sample.rows[:_MOST_ROWS]
    is_blank = np.isnan(rows)
    n_blanks = is_blank.sum(0)
    gapped = np.flatnonzero((n_blanks >= _FEWEST) & (n_blanks <= len(rows) - _FEWEST)).tolist()
    if not gapped:
        return []
    search, rules = _CauseSearch(sample, rows), []
    for position in gapped:
        is_open, causes = np.ones(len(rows), bool), list[_Cause]()
        while len(causes) < _MOST_CAUSES and (found := search.causes(position, is_open)):
            best = max(found, key=lambda cause: cause.merit)
            if best.n_explained < _LEAST_EXPLAINED * (is_blank[:, position] & is_open).sum():
                break
            causes.append(best)
            is_open &= ~best.rule.covers(rows)
        rules += [cause.rule for cause in causes]
    return rules


class _CauseSearch:
    """Searches the other columns for what makes one blank."""

    def __init__(self, sample: Sample, rows: Floats) -> None:
        self._rows = rows
        self._labelled = [j for j, variable in enumerate(sample.variables) if variable.labels is not None]
        self._numeric = [j for j, variable in enumerate(sample.variables) if variable.labels is None]
        self._n_candidates = 2.0 * rows.shape[1] ** 2
        # Each number's rows from its least value up, and then each one's from its greatest down. Blanks come last.
        signed = np.vstack([rows[:, self._numeric].T, -rows[:, self._numeric].T])
        self._orders = np.argsort(signed, axis=1, kind="stable")
        self._sorted = np.take_along_axis(signed, self._orders, axis=1)
        self._has_value = ~np.isnan(self._sorted)
        self._is_step = np.diff(self._sorted, axis=1, append=np.nan) > 0

    def causes(self, position: int, is_open: Bools) -> list[_Cause]:
        """What could account for a column's blanks in the rows that are still open."""
        is_filled = ~np.isnan(self._rows[:, position])
        if (is_open & ~is_filled).sum() < _FEWEST:
            return []
        found = [self._by_label(position, j, is_open, is_filled) for j in self._labelled if j != position]
        found += [self._by_threshold(position, at, is_open, is_filled) for at in self._blank_ends(is_open, is_filled)]
        return [cause for cause in found if cause is not None]

    def _by_label(self, position: int, cause: int, is_open: Bools, is_filled: Bools) -> _Cause | None:
        """The rule that some labels of `cause` make the column blank, if that is beyond chance."""
        is_used = is_open & ~np.isnan(self._rows[:, cause])
        codes, filled = self._rows[is_used, cause].astype(np.intp), is_filled[is_used]
        n_rows, n_filled = np.bincount(codes), np.bincount(codes, filled)
        if not (is_empty := (n_rows > 0) & (n_filled <= MOST_EXCEPTIONS * n_rows)).any() or not filled.any():
            return None
        if not is_convincing(n_filled, n_rows * filled.mean(), n_rows, self._n_candidates * len(n_rows)).any():
            return None
        # Once one label is beyond doubt, another needs only to be unlikely by itself.
        usual = n_filled[~is_empty].sum() / max(n_rows[~is_empty].sum(), 1)
        labels = np.flatnonzero(is_empty & is_convincing(n_filled, n_rows * usual, n_rows, 1))
        if not len(labels):
            return None
        n_covered, n_slips = n_rows[labels].sum(), n_filled[labels].sum()
        share = n_covered / len(self._rows)
        rule = Inapplicable((position, cause), as_region(labels), share, slip_rate=n_slips / n_covered)
        return _Cause(rule, n_covered - n_slips, (n_covered - n_slips) * (1 - 0.01 * np.log(len(n_rows) * len(labels))))

    def _blank_ends(self, is_open: Bools, is_filled: Bools) -> Ints:
        """The numbers, each from one end, whose first rows are blank for long enough to account for much."""
        size = max(int(_LEAST_EXPLAINED * (is_open & ~is_filled).sum()), _FEWEST)
        is_long = self._has_value[:, size - 1]
        return np.flatnonzero(is_long & (is_filled[self._orders[:, :size]].sum(1) <= np.ceil(MOST_EXCEPTIONS * size)))

    def _by_threshold(self, position: int, at: int, is_open: Bools, is_filled: Bools) -> _Cause | None:
        """The rule that the column is blank past a threshold of one number, if that is sharp and beyond chance."""
        order = self._orders[at, self._has_value[at]]
        n_rows, n_filled = np.cumsum(is_open[order]), np.cumsum((is_open & is_filled)[order])
        # The threshold that best parts blank rows from filled ones.
        last = int(np.where(self._is_step[at, : len(order)], n_rows - 2 * n_filled, -np.inf).argmax())
        beyond = order[last + 1 :][is_open[order[last + 1 :]]][: max(n_rows[last] // 4, 2 * _FEWEST)]
        if not self._is_step[at, last] or len(beyond) < _FEWEST or is_filled[beyond].mean() < _SHARP:
            return None
        # A cut among values that are all different, such as small countries, is where the collecting stopped.
        if self._is_step[at, : last + 1].mean() > _MOST_DISTINCT:
            return None
        n_covered, n_slips = n_rows[last], n_filled[last]
        if not is_convincing(
            n_slips, n_covered * n_filled[-1] / n_rows[-1], n_covered, self._n_candidates * len(order)
        ):
            return None
        is_top, place = divmod(int(at), len(self._numeric))
        end = self._sorted[at, last]
        region = [[-end, np.inf]] if is_top else [[-np.inf, end]]
        share = n_covered / len(self._rows)
        rule = Inapplicable((position, self._numeric[place]), np.array(region), share, slip_rate=n_slips / n_covered)
        return _Cause(rule, n_covered - n_slips, 0.8 * (n_covered - n_slips))
