"""A modelled column, and the translation between its values and the floats that models see."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Floats
from bayesloom.engine.variables.calendars import DAY
from bayesloom.engine.variables.support import Support
from bayesloom.engine.variables.text_dates import parse_text_dates, write_text_dates
from bayesloom.engine.variables.values import (
    as_numbers,
    factorize,
    from_numbers,
    from_seconds,
    is_datetime,
    nullable,
    precision_of,
)

# How a blank is encoded where it is a fact to be modelled, and not a gap to be summed out.
BLANK = -np.inf


@dataclass(frozen=True, eq=False)
class Variable:
    """A modelled column: its name and stattype, and the labels or the support of its values."""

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
    # No other column suggests that its blanks are values past the ends that it shows.
    harmless_blanks: bool = field(default=False, kw_only=True)
    # The codes of labels that the stattype or the dtype names, and that no row has had.
    unused: tuple[int, ...] = field(default=(), kw_only=True)
    # Where dates are stored as text, a cell that shows how they are written.
    date_example: str = field(default="", kw_only=True)

    @property
    def is_time(self) -> bool:
        """Whether its values are dates or times, however they are stored."""
        return self.stattype == "datetime" or is_datetime(self.dtype)

    def parsed(self, values: "pd.Series[Any]") -> "pd.Series[Any]":
        """Values as they are, except that the text of a variable of dates becomes timestamps."""
        moments = parse_text_dates(values) if self.date_example else None
        return values if moments is None else moments

    def extends(self, earlier: "Variable") -> bool:
        """Whether a model of the earlier variable still holds for this one, which may have more labels."""
        kinds = [(v.stattype, v.arguments, v.informative_blanks, is_datetime(v.dtype)) for v in (self, earlier)]
        if kinds[0] != kinds[1] or self.labels is None or earlier.labels is None:
            return kinds[0] == kinds[1]
        return self.labels[: len(earlier.labels)].equals(earlier.labels)

    def matches(self, other: "Variable") -> bool:
        """Whether the two name the same column, and encode it alike."""
        outlines = [(v.key, v.name, v.support, v.unobserved, v.date_example) for v in (self, other)]
        return outlines[0] == outlines[1] and self.extends(other) and other.extends(self)

    def as_numbers(self, values: "pd.Series[Any]") -> Floats:
        """Read values as floats, with NaN for a blank. What floating-point error has moved off the grid is put back."""
        numbers = as_numbers(self.parsed(values), self.name)
        return self.support.tidy(numbers, precision_of(self.dtype)) if self.support else numbers

    def encode(self, values: "pd.Series[Any]") -> Floats:
        """Map values to floats: NaN for a blank, and `len(labels)` for a label not seen before."""
        blank = BLANK if self.informative_blanks else np.nan
        if self.labels is None:
            numbers = self.as_numbers(values)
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
        support = self.support or Support()
        if self.date_example:
            return write_text_dates(encoded, self.date_example, self.dtype).rename(self.name)
        if self.is_time:
            return from_seconds(encoded, self.dtype, are_dates=support.has_only_multiples_of(DAY)).rename(self.name)
        return from_numbers(encoded, self.dtype, are_whole=support.has_only_multiples_of(1)).rename(self.name)

    @cached_property
    def _typed_labels(self) -> tuple[Any, Any]:
        """The labels as an array of the column's dtype, and as one that can also hold blanks."""
        labels = pd.Series(self.labels, dtype=object)
        is_listed = not isinstance(self.dtype, pd.CategoricalDtype) or labels.isin(self.dtype.categories).all()
        dtype = self.dtype if is_listed else np.dtype(object)
        return labels.astype(dtype).array, labels.astype(nullable(dtype)).array
