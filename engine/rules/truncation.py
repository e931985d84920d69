"""Truncated distributions: a model's prediction of one variable in each row, cut down to what the rules allow."""

from functools import cached_property

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.numerics.bisection import bisect_cdf
from bayesloom.engine.pool import draw_members
from bayesloom.engine.protocol import Density, Event, Marginals, as_region, intersect, is_within
from bayesloom.engine.rules.rulebook import Rulebook

# Rows that are allowed this few different regions are asked about region by region, which is exact.
_MOST_REGIONS = 16
# Models work in single precision, so a mass below the first of these is noise. Cutting off the second moves little.
_NO_MASS, _NEGLIGIBLE_CUT = 1e-6, 1e-3
_BISECTIONS = 36
EVERYWHERE = np.array([[-np.inf, np.inf]])


class Truncated:
    """One variable's truncated distribution in each row.

    A row's own cell, if it has one, is taken as certain. Where the rules allow nothing at all, they give way.
    """

    # For each row: whether the rules bar no value, and whether they bar all.
    is_unconstrained: Bools
    is_empty: Bools

    def __init__(self, model: Density, book: Rulebook, position: int, rows: Floats) -> None:
        self._model, self._position, self._variable = model, position, book.variables[position]
        self._settled, self._rows = rows[:, position].copy(), rows

    def _given_rows(self, places: Ints | slice) -> Floats:
        """Those rows, without the variable's own cell."""
        rows = np.array(self._rows[places])
        rows[:, self._position] = np.nan
        return rows

    def only_value(self) -> Floats:
        """The one value that the rules allow in each row; NaN where they allow several."""
        raise NotImplementedError

    def central(self) -> Floats:
        """Each row's mode or median."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator) -> Floats:
        raise NotImplementedError

    def _region_numbers(self) -> Ints:
        """A number for each row, which is the same for rows that are allowed the same region."""
        raise NotImplementedError

    def _region(self, row: int) -> Floats:
        """The region that one row is allowed."""
        raise NotImplementedError

    def _predicted_mass(self, region: Floats, is_cut: bool) -> Floats:
        """As `mass`, from the model's prediction for each row."""
        raise NotImplementedError

    def mass(self, condition: Event, region: Floats = EVERYWHERE, is_cut: bool = True) -> Floats:
        """The model's own probability of a region in each row; if it `is_cut`, of only the part that is allowed."""
        kinds = self._region_numbers()
        if kinds.max() >= _MOST_REGIONS:
            return self._predicted_mass(region, is_cut)
        masses, nothing = np.zeros(len(kinds)), np.full((1, self._rows.shape[1]), np.nan)
        for places in (np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)):
            part = intersect(self._region(places[0]), region) if is_cut else region
            if len(intersect(part, condition.get(self._position, EVERYWHERE))):
                logs = self._model.log_conditional(nothing, {self._position: part}, self._given_rows(places), condition)
                masses[places] = np.nan_to_num(np.exp(logs))
        return masses


class TruncatedLabels(Truncated):
    def __init__(self, model: Density, book: Rulebook, position: int, rows: Floats, limits: Event) -> None:
        super().__init__(model, book, position, rows)
        self._codes = book.codes(position)
        is_settled = self._settled[:, None] >= 0
        allowed = np.ones((1, 1), bool) if is_settled.all() else book.allows(position, self._codes[None], rows, limits)
        self._is_allowed = np.where(is_settled, self._settled[:, None] == self._codes, allowed)
        self.is_empty = np.asarray(~self._is_allowed.any(1))
        self._is_allowed[self.is_empty] = True
        self.is_unconstrained = np.asarray(self._is_allowed.all(1))

    @cached_property
    def _chances(self) -> Floats:
        return self._model.predict_labels(self._given_rows(slice(None)), self._position)

    def chances(self) -> Floats:
        """Each label's probability, shaped (n_rows, n_labels). A row's rest is left for a blank or a new label."""
        if (is_settled := self._settled >= 0).all():
            return self._is_allowed.astype(np.float64)
        kept = (self._chances + 1e-30) * self._is_allowed
        spare = np.where(is_settled, 0, np.maximum(1 - self._chances.sum(1), 0)) * kept.sum(1)
        return np.where(self.is_unconstrained[:, None], self._chances, kept / (kept.sum(1) + spare)[:, None])

    def only_value(self) -> Floats:
        return np.where(self._is_allowed.sum(1) == 1, self._is_allowed.argmax(1), np.nan)

    def central(self) -> Floats:
        return np.asarray(self.chances().argmax(1), np.float64)

    def draw(self, rng: np.random.Generator) -> Floats:
        with np.errstate(divide="ignore"):
            return self._codes[draw_members(np.log(self.chances()), np.ones(1), len(self._rows), rng)]

    def _region_numbers(self) -> Ints:
        fingerprints = self._is_allowed @ np.random.default_rng(0).integers(2**36, size=len(self._codes)).astype(float)
        return np.unique(fingerprints, return_inverse=True)[1]

    def _region(self, row: int) -> Floats:
        return as_region(self._codes[self._is_allowed[row]])

    def _predicted_mass(self, region: Floats, is_cut: bool) -> Floats:
        return np.asarray((self._chances * (self._is_allowed | (not is_cut))) @ is_within(self._codes, region))


class TruncatedNumbers(Truncated):
    """A number's truncated `Marginals`. Where the model has no mass in the interval, all lands on the nearer end."""

    def __init__(self, model: Density, book: Rulebook, position: int, rows: Floats, limits: Event) -> None:
        super().__init__(model, book, position, rows)
        self._is_settled = np.isfinite(self._settled)
        low, high = self._allowed_interval(book, limits, follows_blanks=True)
        self.is_empty = low > high
        # A row whose known cells are at odds still keeps the rules that it can.
        if self.is_empty.any():
            near_low, near_high = self._allowed_interval(book, {}, follows_blanks=False)
            low = np.where(self.is_empty, near_low, low)
            high = np.where(self.is_empty, np.where(near_low > near_high, np.inf, near_high), high)
        self._low, self._high = low, high
        self.is_unconstrained = np.isinf(self._low) & np.isinf(self._high)

    def _allowed_interval(self, book: Rulebook, limits: Event, follows_blanks: bool) -> tuple[Floats, Floats]:
        """The least and greatest value that the rules allow, and the column can hold, in each row."""
        if self._is_settled.all():
            return self._settled, self._settled
        low, high = book.bounds(self._position, self._rows, limits, follows_blanks)
        if scale := book.scales.get(self._position):
            low, high = scale.in_column_units(low, 1), scale.in_column_units(high, -1)
        return (
            np.where(self._is_settled, self._settled, self._round_inward(low, 1)),
            np.where(self._is_settled, self._settled, self._round_inward(high, -1)),
        )

    def _round_inward(self, ends: Floats, way: int) -> Floats:
        """The first value that the column can hold, going one way from each end."""
        support = self._variable.support
        assert support is not None
        is_finite = np.isfinite(ends)
        grid = support._replace(low=-np.inf, high=np.inf, least=-np.inf, most=np.inf, wraps=False)
        finite = np.where(is_finite, ends, 0)
        nearest = grid.snap(finite)
        inside = np.where(way * (nearest - finite) < 0, grid.beside(nearest, way), nearest)
        if support.wraps:
            own = support.low if way > 0 else support.high - support.step
            return np.where(is_finite, inside, own)
        return np.where(is_finite, inside, ends)

    @cached_property
    def _untruncated(self) -> Marginals:
        return self._model.predict_numbers(self._given_rows(slice(None)), self._position)

    def _between(self, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """The model's mass below each row's interval, and within it."""
        below, upto = (
            np.where(np.isfinite(ends), self._untruncated.cdf(np.nan_to_num(ends, posinf=0, neginf=0)), ends > 0)
            if np.isfinite(ends).any()
            else (ends > 0).astype(np.float64)
            for ends in (np.nextafter(lows, -np.inf), highs)
        )
        return below, np.where(lows <= highs, np.maximum(upto - below, 0), 0)

    @cached_property
    def _kept(self) -> tuple[Floats, Floats]:
        """As `_between`, but as if nothing were cut where that is slight, or is everything."""
        below, mass = self._between(self._low, self._high)
        is_cut = (mass > _NO_MASS) & (mass < 1 - _NEGLIGIBLE_CUT) & (self._low < self._high)
        return np.where(is_cut, below, 0), np.where(is_cut, mass, 1)

    def cdf(self, values: Floats) -> Floats:
        if self._is_settled.all():
            return (values >= self._settled).astype(np.float64)
        below, mass = self._kept
        inside = (self._untruncated.cdf(values) - below) / mass
        return np.where(values < self._low, 0, np.where(values >= self._high, 1, inside))

    def quantile(self, level: float | Floats) -> Floats:
        if self._is_settled.all():
            return self._settled
        values = np.clip(self._untruncated.quantile(level), self._low, self._high)
        if len(places := np.flatnonzero(self._kept[1] < 1)):
            values[places] = self._invert(places, np.broadcast_to(level, len(values))[places])
        return values

    def _invert(self, places: Ints, levels: Floats) -> Floats:
        """Find a quantile for each of some rows, by bisection."""
        is_all = len(places) == len(self._rows)
        marginals = (
            self._untruncated if is_all else self._model.predict_numbers(self._given_rows(places), self._position)
        )
        wanted = self._kept[0][places] + levels * self._kept[1][places]
        least, most = self._low[places], self._high[places]
        first = np.where(np.isfinite(least), least, np.minimum(marginals.quantile(_NO_MASS / 10), most))
        last = np.where(np.isfinite(most), most, np.maximum(marginals.quantile(1 - _NO_MASS / 10), least))
        _, high = bisect_cdf(marginals.cdf, wanted, first, last, _BISECTIONS)
        return self._snap_inside(np.where(marginals.cdf(first) >= wanted, first, high), places)

    def _snap_inside(self, values: Floats, places: Ints | slice) -> Floats:
        """Round values to ones that the column can hold, within their rows' intervals."""
        assert self._variable.support is not None
        return np.clip(self._variable.support.snap(values), self._low[places], self._high[places])

    def only_value(self) -> Floats:
        return np.where(self._low == self._high, self._low, np.nan)

    def central(self) -> Floats:
        return self._snap_inside(self.quantile(0.5), slice(None))

    def draw(self, rng: np.random.Generator) -> Floats:
        return self._invert(np.arange(len(self._rows)), rng.random(len(self._rows)))

    def _region_numbers(self) -> Ints:
        lows, highs = (np.unique(ends, return_inverse=True)[1] for ends in (self._low, self._high))
        return np.unique(lows * len(highs) + highs, return_inverse=True)[1]

    def _region(self, row: int) -> Floats:
        return np.array([[self._low[row], self._high[row]]])

    def _predicted_mass(self, region: Floats, is_cut: bool) -> Floats:
        least, most = (self._low, self._high) if is_cut else np.tile(EVERYWHERE.T, len(self._low))
        masses = (self._between(np.maximum(least, low), np.minimum(most, high))[1] for low, high in region)
        return sum(masses, np.zeros(len(least)))


def truncate(model: Density, book: Rulebook, position: int, rows: Floats, limits: Event) -> Truncated:
    """The model's distribution of a variable in each row, truncated by the rules and the `limits`."""
    kind = TruncatedNumbers if book.variables[position].labels is None else TruncatedLabels
    return kind(model, book, position, rows, limits)
