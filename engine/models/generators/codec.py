"""Between a table's variables and a model's columns.

A variable has a *symbol* column, a *number* column, or both. The symbols are its coding's atoms, with an informative
blank last. For a number, one more symbol stands for any other value, whose point the number column holds.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.encoding.coding import Coding
from bayesloom.engine.encoding.warps import Warp
from bayesloom.engine.models.data.batches import split_into_chunks
from bayesloom.engine.models.data.encoding import ColumnLabels
from bayesloom.engine.protocol import has_cells
from bayesloom.engine.variables.support import Support
from bayesloom.engine.variables.variable import BLANK, Variable

# In standard units.
_LEAST_STD, _FARTHEST = 1e-4, 1e9
# A label that is newer than the model is summed out, and has this share of an even chance.
_NEW_LABEL = 1e-3
# Few enough to stay in cache while each column is written.
_CELLS_AT_ONCE = 1 << 18


class CodedVariable(NamedTuple):
    """One variable, as a model knows it."""

    key: int
    coding: Coding
    min_std: float = _LEAST_STD

    @classmethod
    def learn(cls, variable: Variable, values: Floats, is_place: bool, rng: np.random.Generator) -> Self:
        """Learn a variable's coding. A sequence or an order keeps to one column, on a straight scale."""
        if is_place:
            variable, values = replace(variable, informative_blanks=False), np.where(values == BLANK, np.nan, values)
        if variable.labels is not None:
            # A model needs a symbol even for a column that has none.
            labels = variable.labels if len(variable.labels) else variable.labels.insert(0, "")
            return cls(variable.key, Coding.learn(replace(variable, labels=labels, support=None), values, rng))
        support = variable.support or Support()
        coding = Coding.learn(
            replace(variable, support=Support(step=support.step) if is_place else support),
            values,
            rng,
            keeps_lines=True,
        )
        if is_place:
            coding = replace(coding, atoms=np.empty(0), shares=np.ones(1), support=support._replace(wraps=False))
        assert coding.warp is not None
        # No peak may be narrower than the rounding of the values, or its density would outweigh their mass.
        sample = values[:: 1 + len(values) // 4096]
        sample = coding.unroll(sample[np.isfinite(sample) & ~np.isin(sample, coding.atoms)])
        slope = np.exp(np.quantile(coding.warp.log_slope(sample), 0.95)) if len(sample) else 0.0
        return cls(variable.key, coding, max(support.step * float(slope) / 2, _LEAST_STD))

    def to_json(self) -> dict[str, Any]:
        return {"key": self.key, "coding": self.coding.to_json(), "min_std": self.min_std}

    @classmethod
    def from_json(cls, stored: dict[str, Any], variables: Sequence[Variable]) -> Self:
        coding = Coding.from_json(stored["coding"]) if "coding" in stored else _coding_of_format_1(stored, variables)
        return cls(stored["key"], coding, stored["min_std"])


def _coding_of_format_1(stored: dict[str, Any], variables: Sequence[Variable]) -> Coding:
    """Read a coding as format 1 stored it.

    That format listed a blank as None, took its support from the variable, and had only lines and logarithms.
    """
    atoms = np.sort([BLANK if atom is None else float(atom) for atom in stored["atoms"]])
    shares = np.full(len(atoms) + 1, 1 / (len(atoms) + 1))
    if not stored["is_number"]:
        return Coding(atoms, shares)
    support = next((variable.support for variable in variables if variable.key == stored["key"]), None) or Support()
    shape, origin = ("linear", 0.0) if stored["pole"] is None else ("logarithm", stored["pole"])
    return Coding(atoms, shares, support, Warp(shape, origin, 1.0, stored["centre"], stored["unit"], limit=1e300))


def model_atoms(coding: Coding) -> Floats:
    """A coding's atoms in the order of their symbols."""
    return np.roll(coding.atoms, -coding.has_blank)


class TableCodec:
    """The entries of a table's variables, in the model's order, and where each variable now stands."""

    def __init__(self, entries: Sequence[CodedVariable], variables: Sequence[Variable]) -> None:
        self.variables = variables
        places = {variable.key: position for position, variable in enumerate(variables)}
        # By the variable's position: its coding, and its symbol and number columns if it has them.
        self.codings: dict[int, Coding] = {}
        self.symbol_column: dict[int, int] = {}
        self.number_column: dict[int, int] = {}
        self.labels: ColumnLabels = []
        self.min_stds: list[float] = []
        for entry in entries:
            coding, is_number = entry.coding, entry.coding.warp is not None
            if coding.rest:
                self._add_column(entry, places.get(entry.key), self.symbol_column, [*range(coding.rest + is_number)])
            if is_number:
                self._add_column(entry, places.get(entry.key), self.number_column, None)

    def _add_column(self, entry: CodedVariable, position: int | None, columns: dict[int, int], labels: Any) -> None:
        """Add a model's column for a variable. One that has since been dropped has no position, and stays blank."""
        if position is not None:
            self.codings[position], columns[position] = entry.coding, len(self.labels)
        self.labels.append(labels)
        self.min_stds.append(entry.min_std)

    def columns(self, position: int) -> list[int]:
        return [table[position] for table in (self.symbol_column, self.number_column) if position in table]

    def encode(self, rows: Floats, without: int | None = None) -> tuple[Floats, Floats]:
        """The model's rows, and what turns the log-density of each into one per unit of the data.

        The variable at `without` is taken as blank.
        """
        coded, adjustments = np.full((len(rows), len(self.labels)), np.nan), np.zeros(len(rows))
        for part in split_into_chunks(rows, max(_CELLS_AT_ONCE // max(rows.shape[1], 1), 2048)):
            is_filled = has_cells(rows[part])
            for position in (position for position in self.codings if position != without and is_filled[position]):
                self._encode(rows[part, position], position, coded[part], adjustments[part])
        return coded, adjustments

    def _encode(self, values: Floats, position: int, coded: Floats, adjustments: Floats) -> None:
        coding, support, warp = self.codings[position], self.codings[position].support, self.codings[position].warp
        values = coding.snap(values) if support and support.wraps else coding.blank_stray_codes(values)
        if coding.rest:
            symbols = coding.symbols(values)
            # By the coding's symbol: the model's, and then NaN for a blank.
            table = np.append(
                np.roll(np.arange(coding.rest), coding.has_blank), [coding.rest if warp else np.nan, np.nan]
            )
            coded[:, self.symbol_column[position]] = table[symbols]
            if support is None or warp is None:
                adjustments[symbols == coding.rest] += math.log(_NEW_LABEL / coding.rest)
                return
            adjustments[(symbols >= coding.has_blank) & (symbols < coding.rest)] -= math.log(support.step or 1.0)
            values = np.where(symbols == coding.rest, values, np.nan)
        assert support is not None
        assert warp is not None
        is_outside = np.isinf(values) if support.inferred else coding.is_outside(values)
        values = coding.unroll(np.where(is_outside, np.nan, values))
        points = warp.forward(values)
        coded[:, self.number_column[position]] = points.clip(-_FARTHEST, _FARTHEST)
        adjustments += np.where(np.isfinite(points), warp.log_slope(values), 0)
        adjustments[is_outside] = -np.inf

    def decode(self, coded: Floats, position: int) -> Floats:
        coding = self.codings[position]
        others = coding.values(coded[:, self.number_column[position]]) if coding.warp else np.nan
        if not coding.rest:
            return np.asarray(others)
        symbols = coded[:, self.symbol_column[position]].astype(np.intp)
        return np.where(symbols < coding.rest, np.append(model_atoms(coding), np.nan)[symbols], others)
