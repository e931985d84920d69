"""Turning values into the network's inputs: classes for labels, and symbols and numeric fields for numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesloom.engine.arrays import Floats, Ints, Singles
from bayesloom.engine.encoding.coding import Coding, find_heaps
from bayesloom.engine.encoding.gaps import ANY_VALUE, is_beyond
from bayesloom.engine.encoding.warps import Warp, straight_and_curved
from bayesloom.engine.network.kernels import CURVED, HIGH, LOW, N_FIELDS, PLACE, POINT, STRAIGHT, EncodedRows
from bayesloom.engine.network.outputs import N_MARGINAL_PEAKS
from bayesloom.engine.numerics.ranking import descending_ranks
from bayesloom.engine.protocol import has_cells

# Rarer labels share one class, and are told apart by their frequencies alone.
_MOST_CLASSES = 1024
_MOST_KNOTS = 48
# Fewer values are not worth looking for repeats in.
_FEWEST_TO_DEDUPLICATE = 1000
# Rows with this many cells are worth remembering, up to this many cells in all.
_FEWEST_CELLS_CACHED, _MOST_CELLS_CACHED = 60, 1 << 20
# The marginal mixture leaves out points this many deviations from the mean.
_POINTS_A_PEAK, _EM_STEPS, _OUTLIER_DEVIATIONS = 40, 15, 5.0
_NARROWEST_WILD_PEAK = 0.1
# A value is given no more credit for lying farther out than this many deviations.
_FARTHEST = 1e4


@dataclass(frozen=True, eq=False)
class Features:
    """How one variable's values are presented to the network, on top of its `Coding`."""

    coding: Coding
    # Labels only: each symbol's class.
    classes: Ints
    # Numbers only: the values that recur more than a smooth density would have them.
    heaps: Floats
    # What gives each its share of the column, were the rest a standard normal.
    heap_logits: Floats
    # Points on the warped line. A point's embedding is interpolated between theirs.
    knots: Floats
    # (3, n): the weights, means and deviations of a mixture that fits the column's points.
    marginal: Floats
    # The scales on which it may be a linear predictor of other variables.
    scales: Sequence[Warp] = ()
    # Values outside this range are wild, and tell of other cells only by their symbols.
    tame_range: tuple[float, float] = ANY_VALUE
    # Like `marginal`, with a Gaussian for the wild points on each side that has any.
    wild_peaks: Floats = field(default_factory=lambda: np.empty((3, 0)))

    @classmethod
    def learn(cls, coding: Coding, values: Floats, tame_range: tuple[float, float] = ANY_VALUE) -> Self:
        """Learn a variable's features from its column."""
        if coding.support is None:
            ranks = descending_ranks(coding.shares)
            classes = np.arange(len(ranks)) if len(ranks) <= _MOST_CLASSES else np.minimum(ranks, _MOST_CLASSES - 1)
            return cls(coding, classes, np.empty(0), np.empty(0), np.empty(0), np.empty(0))
        values = values[np.isfinite(values)]
        heaps = find_heaps(values, coding)
        features = cls(
            coding,
            np.empty(0, np.intp),
            heaps,
            np.empty(0),
            np.empty(0),
            np.empty(0),
            straight_and_curved(coding.without_calendar_gaps(coding.unroll(values[~is_beyond(values, tame_range)]))),
            tame_range,
        )
        return features.with_coding(coding, values)

    def with_coding(self, coding: Coding, values: Floats) -> Self:
        """A copy with this coding, and with the knots, marginal and heap logits that follow from its warp."""
        values = values[np.isfinite(values)]
        points = coding.points(values[~is_beyond(values, self.tame_range)])
        points = points[np.isfinite(points)]
        n_knots = int(np.clip(np.sqrt(len(points)) / 3, 2, _MOST_KNOTS))
        knots = np.unique(np.quantile(points, np.linspace(0, 1, n_knots))) if len(points) else np.zeros(1)
        rest = values[coding.symbols(values) == coding.rest]
        tame = rest[~is_beyond(rest, self.tame_range)]
        marginal = _fit_gaussian_mixture(
            coding.points(coding.spread_out(tame[:: 1 + len(tame) // 2000], np.random.default_rng(0)))
        )
        wild_peaks = _fit_wild_peaks(coding, rest, self.tame_range)
        ordered = np.sort(values)
        counts = np.searchsorted(ordered, self.heaps, "right") - np.searchsorted(ordered, self.heaps)
        odds = counts / max(coding.shares[-1] * len(values) - counts.sum(), 0.02 * len(values), 1)
        logits = np.log(odds) + np.minimum(coding.points(self.heaps) ** 2 / 2, 3) + np.log(2 * np.pi) / 2
        return replace(self, coding=coding, heap_logits=logits, knots=knots, marginal=marginal, wild_peaks=wild_peaks)

    @property
    def is_number(self) -> bool:
        return self.coding.support is not None

    @cached_property
    def atoms(self) -> Floats:
        """The values that have masses of their own: labels; or spikes and then heaps."""
        return np.concatenate([self.coding.atoms, self.heaps])

    @cached_property
    def class_shares(self) -> Floats:
        return np.bincount(self.classes, self.coding.shares).astype(np.float64)

    @cached_property
    def shares_of_classes(self) -> Floats:
        """Each symbol's share of its class."""
        return np.asarray(self.coding.shares / self.class_shares[self.classes])

    def label_masses(self, by_class: Singles) -> Any:
        """Turn (n_rows, n_classes) probabilities into those of the labels, splitting the class of the rare ones."""
        if len(self.class_shares) == len(self.classes):
            return by_class[:, : self.coding.rest]
        return by_class[:, self.classes[:-1]] * self.shares_of_classes[:-1].astype(np.float32)

    @property
    def n_symbols(self) -> int:
        return len(self.atoms) + 1 if self.is_number else len(self.class_shares)

    def symbols(self, values: Floats) -> Ints:
        """Each value's class; or for a number its atom, or one past the last. -1 for NaN."""
        symbols = self.coding.symbols(values)
        if not self.is_number:
            return np.append(self.classes, -1)[symbols]
        nearest = np.searchsorted(self.heaps, values)
        heaps = np.where(np.append(self.heaps, np.nan)[nearest] == values, nearest, len(self.heaps))
        return np.where(symbols == self.coding.rest, symbols + heaps, symbols)

    @np.errstate(over="ignore", invalid="ignore")
    def fields(self, values: Floats, is_target: bool) -> Singles:
        """A number's fields, shaped (N_FIELDS, n). Only a target of training needs `LOW` and `HIGH`."""
        coding, fields = self.coding, np.zeros((N_FIELDS, len(values)), np.float32)
        assert coding.support is not None
        assert coding.warp is not None
        values = coding.unroll(np.where(np.isinf(values), np.nan, values))
        if is_target:
            # The outer edges of a bounded grid lie at infinity.
            reach = 0.49 * coding.support.step
            ends = coding.warp.forward(values + np.array([[-reach], [reach]]))
            fields[[LOW, HIGH]] = np.where(np.isfinite(ends).all(0), ends.clip(-_FARTHEST, _FARTHEST), np.nan)
        values = np.where(is_beyond(values, self.tame_range), np.nan, values)
        fields[POINT] = points = coding.warp.forward(values).clip(self.knots[0], self.knots[-1])
        fields[PLACE] = np.interp(points, self.knots, np.arange(len(self.knots)))
        values = coding.without_calendar_gaps(values)
        for kind, scale in zip((STRAIGHT, CURVED), self.scales, strict=True):
            fields[kind] = scale.forward(values).clip(-_FARTHEST, _FARTHEST)
        return fields

    def to_json(self) -> dict[str, Any]:
        arrays = {
            "classes": self.classes,
            "heaps": self.heaps,
            "heap_logits": self.heap_logits,
            "knots": self.knots,
            "marginal": self.marginal,
            "wild_peaks": self.wild_peaks,
        }
        others = {"coding": self.coding.to_json(), "scales": self.scales, "tame_range": self.tame_range}
        return others | {name: array.tolist() for name, array in arrays.items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(
            Coding.from_json(stored["coding"]),
            np.array(stored["classes"], np.intp),
            np.array(stored["heaps"], np.float64),
            np.array(stored["heap_logits"], np.float64),
            np.array(stored["knots"], np.float64),
            np.array(stored["marginal"], np.float64),
            [Warp(*scale) for scale in stored["scales"]],
            tuple(stored.get("tame_range", ANY_VALUE)),
            np.array(stored.get("wild_peaks", ()), np.float64).reshape(3, -1),
        )


def _fit_gaussian_mixture(points: Floats) -> Floats:
    """Fit a 1-D Gaussian mixture by EM, as weights, means and deviations. A prior keeps each from collapsing."""
    points = points[np.abs(points) < _OUTLIER_DEVIATIONS]
    count = int(np.clip(len(points) // _POINTS_A_PEAK, 1, N_MARGINAL_PEAKS))
    weights, deviations = np.full(count, 1 / count), np.full(count, 1 / count**0.7)
    means = np.quantile(points, (np.arange(count) + 0.5) / count) if len(points) else np.zeros(1)
    for _ in range(_EM_STEPS if count > 1 else 0):
        shares = weights / deviations * np.exp(-0.5 * ((points[:, None] - means) / deviations) ** 2) + 1e-30
        shares /= shares.sum(1, keepdims=True)
        sizes = shares.sum(0) + 1e-9
        weights, means = (sizes + 1) / (len(points) + count), points @ shares / sizes
        deviations = np.sqrt((((points[:, None] - means) ** 2 * shares).sum(0) + 0.25) / (sizes + 1))
    return np.array([weights, means, deviations])


def _fit_wild_peaks(coding: Coding, values: Floats, tame_range: tuple[float, float]) -> Floats:
    """The share of the values, and the mean and deviation of their points, on each side of the range that has any."""
    sides = (coding.points(values[is_wild]) for is_wild in (values < tame_range[0], values > tame_range[1]))
    sides = (points[np.isfinite(points)].clip(-_FARTHEST, _FARTHEST) for points in sides)
    peaks = [(len(own) / len(values), own.mean(), max(own.std(), _NARROWEST_WILD_PEAK)) for own in sides if len(own)]
    return np.array(peaks, np.float64).reshape(-1, 3).T


class Encoder:
    """Writes the values of a network's variables as its `EncodedRows`."""

    def __init__(self, features: Sequence[Features]) -> None:
        self.features = features
        is_number = np.array([own.is_number for own in features])
        self.slots: Ints = np.where(is_number, np.cumsum(is_number) - 1, -1)
        self._cache: dict[bytes, tuple[Any, Any]] = {}

    def encode_cached(self, rows: Floats) -> EncodedRows:
        """Like `encode`, with a cache for small batches of wide rows.

        A variable costs the same however few the rows are, and filling a table's blanks asks about each row many times.
        """
        capacity = _MOST_CELLS_CACHED // rows.shape[1]
        if len(rows) > capacity // 2 or has_cells(rows).sum() < _FEWEST_CELLS_CACHED:
            return self.encode(rows)
        # Another thread may replace the dictionary meanwhile, but never removes from this one.
        known = self._cache = self._cache if len(self._cache) <= capacity else {}
        keys = [row.tobytes() for row in rows]
        if new := [place for place, key in enumerate(keys) if key not in known]:
            known.update(zip((keys[place] for place in new), zip(*self.encode(rows[new]), strict=True), strict=True))
        return EncodedRows(*(np.array(part) for part in zip(*(known[key] for key in keys), strict=True)))

    def encode(self, rows: Floats, is_target: bool = False) -> EncodedRows:
        """Encode (n_rows, n_variables) values. With `is_target`, numbers also get the fields that training needs."""
        numbers = np.full((len(rows), self.slots.max() + 1, N_FIELDS), np.nan, np.float32)
        inputs = EncodedRows(np.full(rows.shape, -1, np.int32), numbers)
        for variable in np.flatnonzero(has_cells(rows)).tolist():
            self.encode_into(inputs, variable, rows[:, variable], is_target)
        return inputs

    def encode_into(self, inputs: EncodedRows, variable: int, values: Floats, is_target: bool = False) -> None:
        """Encode one variable's values into its column of `inputs`."""
        own = self.features[variable]
        # A number on a grid repeats its values, and finding those costs far less than warping each.
        values, places = _deduplicate(values, own.coding.support.step if own.coding.support else 0)
        inputs.symbols[:, variable] = own.symbols(own.coding.snap(values))[places]
        if own.is_number:
            fields = own.fields(values, is_target).T
            inputs.numbers[:, self.slots[variable]] = fields if isinstance(places, slice) else fields.take(places, 0)


def _deduplicate(values: Floats, step: float) -> tuple[Floats, Ints | slice]:
    """The distinct values and each value's place among them, if many lie on a short grid; or else all the values."""
    is_worth_trying = step and len(values) >= _FEWEST_TO_DEDUPLICATE
    if is_worth_trying and (top := values.max()) < (low := values.min()) + step * len(values) / 4:
        places = np.rint((values - low) / step).astype(np.intp)
        distinct = np.full(places.max() + 1, top)
        distinct[places] = values
        if np.array_equal(distinct[places], values):
            return distinct, places
    return values, slice(None)


def take_rows(inputs: EncodedRows, rows: Ints) -> EncodedRows:
    return EncodedRows(inputs.symbols[rows], inputs.numbers[rows])
