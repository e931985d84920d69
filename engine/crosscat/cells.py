"""A whole table in the sampler's terms, packed once and shared by every model's thread."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesloom.engine.arrays import Bools, Ints, Singles
from bayesloom.engine.crosscat.coding import Coding
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.variables.variable import Variable

# Far enough out to be any cluster's outlier, and near enough that its square fits a float32.
_FARTHEST_POINT = 1e6


@dataclass(frozen=True, eq=False)
class Cells:
    codings: Sequence[Coding]
    # (n_rows, n_symbol_slots), -1 where blank.
    symbols: Ints
    # (n_rows, n_point_slots), NaN where blank or an atom.
    points: Singles
    # Each variable's column in `symbols` and in `points`, or -1 if it has none there.
    symbol_slot: Ints
    point_slot: Ints
    # For each variable, whether any of its symbols is blank.
    has_blanks: Bools
    # Whether it may share a joint Gaussian with other numbers.
    is_linkable: Bools
    # Added to a row's log-density over points, this gives it in the data's units, on average.
    log_slope: float

    @classmethod
    def pack(cls, dataset: Dataset, rng: np.random.Generator) -> Self:
        codings, symbols, points, log_slope = [], {}, {}, 0.0
        for position, variable in enumerate(dataset.variables):
            values = dataset.column(position)
            codings.append(coding := Coding.learn(variable, values, rng))
            if coding.has_symbols:
                symbols[position] = coding.symbols(values)
                values = np.where(symbols[position] == coding.rest, values, np.nan)
            if coding.warp is not None:
                values = coding.spread_out(values, rng)
                sample = values[:: 1 + len(values) // 4096]
                log_slope += float(np.where(np.isnan(sample), 0, coding.warp.log_slope(sample)).mean())
                warped = coding.warp.forward(values)
                points[position] = np.clip(warped, -_FARTHEST_POINT, _FARTHEST_POINT).astype(np.float32)
        positions, n_rows = range(len(codings)), len(dataset.rowids)
        return cls(
            codings,
            _side_by_side(list(symbols.values()), n_rows, np.int32),
            _side_by_side(list(points.values()), n_rows, np.float32),
            _slots(np.array([position in symbols for position in positions])),
            _slots(np.array([position in points for position in positions])),
            np.array([position in symbols and (symbols[position] < 0).any() for position in positions]),
            np.array([_is_linkable(*pair) for pair in zip(dataset.variables, codings, strict=True)]),
            log_slope,
        )

    @property
    def n_rows(self) -> int:
        return len(self.symbols)

    @property
    def n_variables(self) -> int:
        return len(self.codings)


def _is_linkable(variable: Variable, coding: Coding) -> bool:
    support = coding.support
    if support is None or coding.warp is None or support.wraps or variable.labels is not None:
        return False
    # A spike's cell is never linked, so the Gaussian must have next to no mass that rounds to it.
    spikes = coding.atoms[np.isfinite(coding.atoms)]
    return not support.step or bool(
        np.all(support.step * np.exp(coding.warp.log_slope(spikes)) < 0.02) or not len(spikes)
    )


def _slots(present: Bools) -> Ints:
    return np.where(present, np.cumsum(present) - 1, -1)


def _side_by_side(columns: list[np.ndarray], n_rows: int, dtype: type, block: int = 4096) -> np.ndarray:
    packed: np.ndarray = np.empty((n_rows, len(columns)), dtype)
    # A block of rows at a time stays in cache while its columns are interleaved.
    for start in range(0, n_rows if columns else 0, block):
        packed[start : start + block] = np.array([column[start : start + block] for column in columns]).T
    return packed
