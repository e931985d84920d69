"""Between a variable's values and a model's columns.

A variable has a *symbol* column, a *number* column, or both. Labels are symbols. A number's spikes,
and a blank that is informative, are symbols too; one more symbol then stands for any other value,
which the number column holds in standard units, on a logarithmic scale if it is very skewed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.models.data.batches import as_floats, chunks_of
from bayesloom.engine.models.data.encoding import Labels
from bayesloom.engine.models.generators.coding_kernels import Scale, encode_labels, encode_numbers
from bayesloom.engine.variables.variable import BLANK, Support, Variable

# A value is a spike if it has this share of the rows, and several times that of the values on either side.
_SPIKE_SHARE, _SPIKE_RATIO = 0.05, 4
# The nats a row that a logarithmic scale must gain. It bends straight relations, so a small gain is not worth it.
_LOG_GAIN = 0.1
# In standard units.
_LEAST_STD = 1e-4
# A coding is chosen from this many values.
_SAMPLE = 20_000
# Few enough to stay in cache while each column is written.
_CELLS_AT_ONCE = 1 << 16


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
        support, values = variable.support or Support(), _where(values, np.isfinite(values))
        spikes = [] if is_place else _spikes(_sample(values), support.step)
        coding, others = cls(variable.key, [*spikes, *blank], True), _where(values, ~np.isin(values, spikes))
        if not len(values := _sample(others)):
            return replace(coding, centre=spikes[0] if spikes else 0.0, unit=support.step or 1.0)
        if np.isfinite(support.low) and not (support.wraps or is_place) and (spread := values.std()) > 0:
            # A value at the lower end needs room above the pole.
            gap = 0.0 if others.min() > support.low else others[others > support.low].min() - support.low
            logs = np.log(values - (pole := support.low - max(support.step, gap)))
            coding = replace(coding, pole=pole) if np.log(spread / logs.std()) - logs.mean() > _LOG_GAIN else coding
        warped = coding.forward(values)
        unit = warped.std() or support.step or abs(warped[0]) * 1e-3 or 1.0
        coding = replace(coding, centre=float(warped.mean()), unit=float(unit))
        # No peak may be narrower than the rounding of the values, or its density would outweigh their mass.
        width = support.step / unit / (1.0 if coding.pole is None else np.quantile(values, 0.05) - coding.pole)
        return replace(coding, min_std=max(float(width) / 2, _LEAST_STD))

    @cached_property
    def atom_values(self) -> Floats:
        return np.array([BLANK if atom is None else atom for atom in self.atoms], np.float64)

    @property
    def n_symbols(self) -> int:
        return len(self.atoms) + self.is_number if self.atoms else 0

    def forward(self, values: Floats) -> Floats:
        return (
            (values if self.pole is None else np.log(np.maximum(values - self.pole, 1e-300))) - self.centre
        ) / self.unit

    def inverse(self, numbers: Floats) -> Floats:
        warped = numbers * self.unit + self.centre
        return warped if self.pole is None else np.exp(np.minimum(warped, 700)) + self.pole


def _where(values: Floats, is_kept: Bools) -> Floats:
    return values if is_kept.all() else values[is_kept]


def _sample(values: Floats) -> Floats:
    return values if len(values) <= _SAMPLE else values[np.random.default_rng(0).integers(len(values), size=_SAMPLE)]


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
            if coding.atoms:
                self._add_column(coding, places.get(coding.key), self.symbol_column, list(range(coding.n_symbols)))
            if coding.is_number:
                self._add_column(coding, places.get(coding.key), self.number_column, None)

    def _add_column(self, coding: Coding, position: int | None, columns: dict[int, int], labels: Any) -> None:
        """A variable that has since been dropped has no position, and its columns stay blank."""
        if position is not None:
            self.codings[position], columns[position] = coding, len(self.labels)
        self.labels.append(labels)
        self.min_stds.append(coding.min_std)

    def columns(self, position: int) -> list[int]:
        return [table[position] for table in (self.symbol_column, self.number_column) if position in table]

    def support(self, position: int) -> Support:
        return self.variables[position].support or Support()

    def encode(self, rows: Floats, without: int | None = None) -> tuple[Floats, Floats]:
        """The model's rows, and what turns the log-density of each into one per unit of the data.

        The variable at `without` is taken as blank.
        """
        coded, adjustments = np.full((len(rows), len(self.labels)), np.nan), np.zeros(len(rows))
        for part in chunks_of(rows, max(_CELLS_AT_ONCE // max(rows.shape[1], 1), 2048)):
            for position in (position for position in self.codings if position != without):
                self._encode(as_floats(rows[part, position]), position, coded[part], adjustments[part])
        return coded, adjustments

    def _encode(self, values: Floats, position: int, coded: Floats, adjustments: Floats) -> None:
        coding, support = self.codings[position], self.support(position)
        if support.wraps:
            values = as_floats(
                np.where(np.isfinite(values), support.snap(np.nan_to_num(values, neginf=0, posinf=0)), values)
            )
        if not coding.is_number:
            n_labels = coding.n_symbols - (coding.atoms[-1] is None)
            encode_labels(values, n_labels, coding.n_symbols, coded, self.symbol_column[position], adjustments)
            return
        low, high = (-math.inf, math.inf) if support.inferred else (float(support.low), float(support.high))
        pole, log_height = math.nan if coding.pole is None else float(coding.pole), -math.log(support.step or 1.0)
        scale = Scale(coding.atom_values, log_height, low, high, pole, float(coding.centre), float(coding.unit))
        encode_numbers(values, scale, coded, self.number_column[position], adjustments)

    def decode(self, coded: Floats, position: int) -> Floats:
        coding = self.codings[position]
        others: Floats | float = np.nan
        if coding.is_number:
            others = self.support(position).snap(coding.inverse(coded[:, self.number_column[position]]))
        if not coding.atoms:
            return np.asarray(others)
        symbols = coded[:, self.symbol_column[position]].astype(np.intp)
        return np.where(symbols < len(coding.atoms), np.append(coding.atom_values, np.nan)[symbols], others)
