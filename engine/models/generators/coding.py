"""Between a variable's values and a model's columns.

A variable has a *symbol* column, a *number* column, or both. Labels are symbols. A number's spikes,
and a blank that is informative, are symbols too; one more symbol then stands for any other value,
which the number column holds in standard units, on a logarithmic scale if it is very skewed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.models.data.batches import as_floats
from bayesloom.engine.models.data.encoding import Labels
from bayesloom.engine.variables.variable import BLANK, Support, Variable

# A value is a spike if it has this share of the rows, and several times that of the values on either side.
_SPIKE_SHARE, _SPIKE_RATIO = 0.05, 4
# The nats a row that a logarithmic scale must gain. It bends straight relations, so a small gain is not worth it.
_LOG_GAIN = 0.1
# In standard units.
_LEAST_STD = 1e-4


@dataclass(frozen=True)
class Coding:
    key: int
    # The values that have a symbol of their own; None stands for an informative blank, which JSON cannot hold.
    atoms: Sequence[float | None]
    is_number: bool = False
    # If not None, the number is log(value - pole).
    pole: float | None = None
    centre: float = 0.0
    unit: float = 1.0
    min_std: float = _LEAST_STD

    @classmethod
    def of(cls, variable: Variable, values: Floats, is_place: bool) -> "Coding":
        """A place in a sequence keeps to one column, on its own scale."""
        blank = [None] * (variable.informative_blanks and not is_place)
        if variable.labels is not None:
            return cls(variable.key, [*range(max(len(variable.labels), 1)), *blank])
        support, values = variable.support or Support(), values[np.isfinite(values)]
        spikes = [] if is_place else _spikes(values, support.step)
        coding, values = cls(variable.key, [*spikes, *blank], True), values[~np.isin(values, spikes)]
        if not len(values):
            return replace(coding, centre=spikes[0] if spikes else 0.0, unit=support.step or 1.0)
        if np.isfinite(support.low) and not (support.wraps or is_place) and (spread := values.std()) > 0:
            excess = values - support.low
            pole = support.low - max(support.step, 0.0 if excess.min() > 0 else excess[excess > 0].min())
            logs = np.log(values - pole)
            coding = replace(coding, pole=pole) if np.log(spread / logs.std()) - logs.mean() > _LOG_GAIN else coding
        warped = coding.forward(values)
        unit = warped.std() or support.step or abs(warped[0]) * 1e-3 or 1.0
        coding = replace(coding, centre=float(warped.mean()), unit=float(unit))
        # No peak may be narrower than the rounding of the values, or its density would outweigh their mass.
        width = support.step * np.exp(coding.log_slope(np.quantile(values, [0.05])))[0]
        return replace(coding, min_std=max(float(width) / 2, _LEAST_STD))

    @property
    def atom_values(self) -> Floats:
        return np.array([BLANK if atom is None else atom for atom in self.atoms], np.float64)

    @property
    def n_symbols(self) -> int:
        return len(self.atoms) + self.is_number if self.atoms else 0

    def symbols(self, values: Floats) -> Floats:
        """Each value's atom; one past the last if it has none, and NaN if it is unknown."""
        if not self.is_number:
            n_labels = len(self.atoms) - (self.atoms[-1] is None)
            return np.where(values >= n_labels, len(self.atoms), np.where(values == BLANK, n_labels, values))
        symbols = np.where(np.isnan(values), np.nan, len(self.atoms))
        for symbol, atom in enumerate(self.atom_values):
            symbols[values == atom] = symbol
        return symbols

    def _past_pole(self, values: Floats) -> Floats:
        return np.maximum(values - (self.pole or 0.0), 1e-300)

    def forward(self, values: Floats) -> Floats:
        return ((values if self.pole is None else np.log(self._past_pole(values))) - self.centre) / self.unit

    def inverse(self, numbers: Floats) -> Floats:
        warped = numbers * self.unit + self.centre
        return warped if self.pole is None else np.exp(np.minimum(warped, 700)) + self.pole

    def log_slope(self, values: Floats) -> Floats:
        return -math.log(self.unit) - (np.zeros_like(values) if self.pole is None else np.log(self._past_pole(values)))


def _spikes(values: Floats, step: float) -> list[float]:
    distinct, counts = np.unique(values, return_counts=True)
    is_adjacent = np.diff(distinct) < 1.5 * step
    beside = np.maximum(np.append(counts[1:] * is_adjacent, 0), np.append(0, counts[:-1] * is_adjacent))
    is_spike = (counts >= max(_SPIKE_SHARE * len(values), 5)) & (counts > _SPIKE_RATIO * beside)
    return distinct[is_spike].tolist()  # type: ignore[no-any-return]


class Codec:
    """The codings of a table's variables, in the model's order, and where each variable now stands."""

    def __init__(self, codings: Sequence[Coding], variables: Sequence[Variable]) -> None:
        self.variables = variables
        places = {variable.key: position for position, variable in enumerate(variables)}
        # By the variable's position: its coding, and its symbol and number columns if it has them.
        self.codings: dict[int, Coding] = {}
        self.symbol_column: dict[int, int] = {}
        self.number_column: dict[int, int] = {}
        self.labels: Labels = []
        self.min_stds: list[float] = []
        for coding in codings:
            columns: list[tuple[dict[int, int], Any]] = [(self.symbol_column, list(range(coding.n_symbols)))]
            for table, labels in columns * bool(coding.atoms) + [(self.number_column, None)] * coding.is_number:
                if coding.key in places:
                    self.codings[places[coding.key]], table[places[coding.key]] = coding, len(self.labels)
                self.labels.append(labels)
                self.min_stds.append(coding.min_std)

    def columns(self, position: int) -> list[int]:
        return [table[position] for table in (self.symbol_column, self.number_column) if position in table]

    def support(self, position: int) -> Support:
        return self.variables[position].support or Support()

    def encode(self, rows: Floats) -> tuple[Floats, Floats]:
        """The model's rows, and what turns the log-density of each into one per unit of the data."""
        coded, adjustments = np.full((len(rows), len(self.labels)), np.nan), np.zeros(len(rows))
        for position in np.flatnonzero(~np.isnan(rows).all(0)).tolist():
            if (coding := self.codings.get(position)) is None:
                continue
            values, support = rows[:, position], self.support(position)
            if support.wraps:
                values = np.where(np.isfinite(values), support.snap(np.nan_to_num(values, neginf=0, posinf=0)), values)
            symbols = coding.symbols(values)
            is_other = symbols == len(coding.atoms)
            if not coding.is_number:
                # A label that is newer than the model is summed out, at a price.
                symbols[is_other] = np.nan
                adjustments += is_other * np.log(1e-3 / len(coding.atoms))
            else:
                is_past = ((values < support.low) | (values > support.high)) & (not support.inferred)
                is_impossible = is_other & (is_past | np.isinf(values))
                numbers = np.where(is_other & ~is_impossible, values, np.nan)
                coded[:, self.number_column[position]] = np.clip(coding.forward(numbers), -1e9, 1e9)
                adjustments += np.where(is_impossible, -np.inf, np.where(is_other, coding.log_slope(numbers), 0))
                adjustments -= (~is_other & np.isfinite(values)) * np.log(support.step or 1.0)
            if coding.atoms:
                coded[:, self.symbol_column[position]] = symbols
        return as_floats(coded), adjustments

    def decode(self, coded: Floats, position: int) -> Floats:
        coding, others = self.codings[position], np.full(len(coded), np.nan)
        if coding.is_number:
            others = self.support(position).snap(coding.inverse(coded[:, self.number_column[position]]))
        if not coding.atoms:
            return others
        symbols = coded[:, self.symbol_column[position]].astype(np.intp)
        return np.where(symbols < len(coding.atoms), np.append(coding.atom_values, np.nan)[symbols], others)
