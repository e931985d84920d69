"""A modelled column, and the translation between its values and the floats that models see."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error

# How a blank is encoded where it is a fact to be modelled, and not a gap to be summed out.
BLANK = -np.inf

_SECOND = pd.Timedelta(seconds=1)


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

    def encode(self, values: "pd.Series[Any]") -> Floats:
        """Map values to floats: NaN for a blank, and `len(labels)` for a label not seen before."""
        blank = BLANK if self.informative_blanks else np.nan
        if self.labels is None:
            numbers = as_numbers(values, self.name)
            return np.where(np.isnan(numbers), blank, numbers) if self.informative_blanks else numbers
        codes, distinct = pd.factorize(values)
        positions = self.labels.get_indexer(pd.Index(np.asarray(distinct, dtype=object), dtype=object))
        return np.append(np.where(positions < 0, len(self.labels), positions), blank)[codes]

    def decode(self, encoded: Floats) -> "pd.Series[Any]":
        """Map floats back to values of the column's dtype, or of its nullable kin if there are blanks."""
        if self.informative_blanks:
            encoded = np.where(encoded == BLANK, np.nan, encoded)
        blank = np.isnan(encoded)
        if self.labels is not None:
            codes = np.where(blank, -1, encoded).astype(np.intp)
            labels = pd.array(self.labels, dtype=_nullable(self.dtype) if blank.any() else self.dtype)
            return pd.Series(labels.take(codes, allow_fill=True), name=self.name, dtype=labels.dtype)
        numbers = pd.Series(encoded, name=self.name)
        if is_datetime(self.dtype):
            moments = pd.Series(_microseconds(encoded).view("datetime64[us]"), name=self.name)
            zone = getattr(self.dtype, "tz", None)
            return (moments.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else moments).astype(self.dtype)
        if types.is_timedelta64_dtype(self.dtype):
            return pd.Series(_microseconds(encoded).view("timedelta64[us]"), name=self.name).astype(self.dtype)
        if types.is_integer_dtype(self.dtype):
            limits = np.iinfo(getattr(self.dtype, "numpy_dtype", self.dtype))
            whole = numbers.round().clip(float(limits.min), np.nextafter(float(limits.max) + 1, 0) // 1)
            return whole.astype(_nullable(self.dtype) if blank.any() else self.dtype)
        return numbers.astype(self.dtype) if types.is_float_dtype(self.dtype) else numbers


def is_datetime(dtype: Any) -> bool:
    return bool(types.is_datetime64_any_dtype(dtype))


def as_numbers(values: "pd.Series[Any]", name: str) -> Floats:
    """Read a column as floats, with times in seconds and NaN for blanks."""
    if is_datetime(values.dtype):
        epoch = pd.Timestamp(0, unit="s", tz=getattr(values.dtype, "tz", None))
        values = (values - epoch) / _SECOND
    elif types.is_timedelta64_dtype(values.dtype):
        values = values.dt.total_seconds()
    elif not types.is_numeric_dtype(values.dtype):
        numbers = pd.to_numeric(values.astype(object), errors="coerce")
        if len(text := values[numbers.isna() & values.notna()]):
            raise Error(
                f"Column {name!r} holds {text.iloc[0]!r}, which is not a number. "
                "Model it as nominal, or blank that value first."
            )
        values = numbers
    return values.to_numpy(dtype=np.float64, na_value=np.nan)


def _microseconds(seconds: Floats) -> Any:
    not_a_time = np.iinfo(np.int64).min
    return np.where(np.isnan(seconds), not_a_time, np.round(seconds * 1e6)).astype(np.int64)


def _nullable(dtype: Any) -> Any:
    if isinstance(dtype, np.dtype) and dtype.kind in "iub":
        return pd.array(np.empty(0, dtype)).dtype
    return dtype
