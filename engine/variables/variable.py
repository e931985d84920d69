"""A modelled column, and the translation between its values and the floats that models see."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.variables.values import as_numbers, factorize, from_numbers, from_seconds, is_datetime, nullable

# How a blank is encoded where it is a fact to be modelled, and not a gap to be summed out.
BLANK = -np.inf


class Support(NamedTuple):
    """The values that a number can take."""

    low: float = -np.inf
    high: float = np.inf
    # Values are multiples of `step`; 0 for a continuous number.
    step: float = 0.0
    # The two ends are one point, as on a clock.
    wraps: bool = False
    # The bounds were read off the data, so a value past them is astonishing but not impossible.
    inferred: bool = False

    def snap(self, values: Floats) -> Floats:
        """Round to the nearest possible value."""
        values = self._round(values)
        if self.wraps:
            is_inside = (values >= self.low) & (values < self.high)
            return np.where(is_inside, values, self.low + (values - self.low) % (self.high - self.low))
        return np.clip(values, self.low, self.high)

    def upper_edge(self, values: Floats) -> Floats:
        """The point below which a number, before rounding, ends up at or below each value."""
        nearest = self._round(values)
        return nearest + np.where(nearest > values, -0.5, 0.5) * self.step

    def edges(self, region: Floats) -> Floats:
        """The intervals that round into each of a region's closed intervals, shaped (n, 2) like it."""
        last = self.high - self.step if self.wraps else self.high
        lows, highs = np.maximum(region[:, 0], self.low), np.minimum(region[:, 1], last)
        edges = np.column_stack([-self.upper_edge(-lows), self.upper_edge(highs)])
        return edges[edges[:, 0] < edges[:, 1]]

    def _round(self, values: Floats) -> Floats:
        if self.step >= 1:
            return np.floor(values / self.step + 0.5) * self.step
        if self.step:
            # Dividing by ten gives the float that 0.3 is read as; multiplying by a tenth does not.
            per_unit = round(1 / self.step)
            return np.floor(values * per_unit + 0.5) / per_unit
        return values


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    stattype: str
    dtype: Any
    # None for a number.
    labels: "pd.Index[Any] | None" = None
    # None for labels that have no order.
    support: Support | None = None
    # Identifies the column to stored models, whatever it is renamed to.
    key: int = field(default=0, kw_only=True)
    # The labels seen so far are a sample from an open set.
    open_ended: bool = field(default=False, kw_only=True)
    informative_blanks: bool = field(default=False, kw_only=True)
    # What followed the stattype's name, as in CYCLIC(24).
    arguments: tuple[Any, ...] = field(default=(), kw_only=True)
    # Nobody chose the stattype, so new data that does not fit it may change it.
    guessed: bool = field(default=False, kw_only=True)
    # Every cell is blank, so whatever a model gives for it is only the prior.
    unobserved: bool = field(default=False, kw_only=True)
    # The codes of labels that the stattype or the dtype names, and that no row has had.
    unused: tuple[int, ...] = field(default=(), kw_only=True)

    def extends(self, earlier: "Variable") -> bool:
        """Whether a model of the earlier variable still holds for this one, which may have more labels."""
        kinds = [(v.stattype, v.arguments, v.informative_blanks, is_datetime(v.dtype)) for v in (self, earlier)]
        if kinds[0] != kinds[1] or self.labels is None or earlier.labels is None:
            return kinds[0] == kinds[1]
        return self.labels[: len(earlier.labels)].equals(earlier.labels)

    def matches(self, other: "Variable") -> bool:
        """Whether the two name the same column, and encode it alike."""
        outlines = [(v.key, v.name, v.support, v.unobserved) for v in (self, other)]
        return outlines[0] == outlines[1] and self.extends(other) and other.extends(self)

    def encode(self, values: "pd.Series[Any]") -> Floats:
        """Map values to floats: NaN for a blank, and `len(labels)` for a label not seen before."""
        blank = BLANK if self.informative_blanks else np.nan
        if self.labels is None:
            numbers = as_numbers(values, self.name)
            return np.where(np.isnan(numbers), blank, numbers) if self.informative_blanks else numbers
        codes, distinct = factorize(values, self.name)
        positions = self.labels.get_indexer(distinct)
        return np.append(np.where(positions < 0, len(self.labels), positions), blank)[codes]

    def decode(self, encoded: Floats) -> "pd.Series[Any]":
        """Map floats back to values of the column's dtype, or of its nullable kin if there are blanks."""
        if self.informative_blanks or self.unobserved:
            encoded = np.where((encoded == BLANK) | self.unobserved, np.nan, encoded)
        if self.labels is not None:
            codes = np.where(np.isnan(encoded), -1, encoded).astype(np.intp)
            labels = self._typed_labels[bool((codes < 0).any())]
            return pd.Series(labels.take(codes, allow_fill=True), name=self.name, dtype=labels.dtype, copy=False)
        step = self.support.step if self.support else 0.0
        if self.stattype == "datetime" or is_datetime(self.dtype):
            return from_seconds(encoded, self.dtype, are_dates=step == 86_400).rename(self.name)
        return from_numbers(encoded, self.dtype, are_whole=step == 1).rename(self.name)

    @cached_property
    def _typed_labels(self) -> tuple[Any, Any]:
        """The labels as an array of the column's dtype, and as one that can also hold blanks."""
        labels = pd.Series(self.labels, dtype=object)
        is_listed = not isinstance(self.dtype, pd.CategoricalDtype) or labels.isin(self.dtype.categories).all()
        dtype = self.dtype if is_listed else np.dtype(object)
        return labels.astype(dtype).array, labels.astype(nullable(dtype)).array
