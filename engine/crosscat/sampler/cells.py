"""A whole table in the sampler's terms, packed once and shared by every model's thread."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints, Singles
from bayesloom.engine.encoding.coding import Coding
from bayesloom.engine.encoding.fingerprint import Fingerprint
from bayesloom.engine.errors import Error
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.variables.variable import Variable

# Far enough out to be any cluster's outlier, and near enough that its square fits a float32.
_FARTHEST_POINT = 1e6
_MOST_CELLS_IN_MEMORY = 50_000_000
_MEBIBYTE = 1 << 20


@dataclass(frozen=True, eq=False)
class PackedCells:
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
    may_covary: Bools
    # Added to the log-density of a variable's point, this gives it in the data's units, on average over all rows.
    log_slopes: Floats
    # The share of each variable's cells that are not blank.
    filled: Floats
    fingerprint: Fingerprint
    # As in the dataset. The sampler reads neither.
    weights: Floats | None
    groups: Ints | None

    @classmethod
    def pack(cls, dataset: Dataset, rng: np.random.Generator, known: Sequence[Coding] | None = None) -> Self:
        """Encode a dataset. Codings are learnt from it, unless they are `known`."""
        codings, symbols, points = [], {}, {}
        (log_slopes, filled), fingerprint = np.zeros((2, len(dataset.variables))), Fingerprint(dataset.rowids)
        is_large = len(dataset.rowids) * len(dataset.variables) > _MOST_CELLS_IN_MEMORY
        empty = _allocate_on_disk if is_large else np.empty
        for position, variable in enumerate(dataset.variables):
            fingerprint.add(variable.key, values := dataset.column(position))
            filled[position] = 1 - np.isnan(values).mean()
            codings.append(coding := Coding.learn(variable, values, rng) if known is None else known[position])
            values = coding.blank_stray_codes(values)
            if coding.has_symbols:
                # Narrow symbols need kernels of their own, which only a large table repays compiling.
                symbols[position] = empty(len(values), np.min_scalar_type(-1 - coding.rest) if is_large else np.int32)
                symbols[position][:] = coding.symbols(values)
                values = np.where(symbols[position] == coding.rest, values, np.nan)
            if coding.warp is not None:
                values = coding.spread_out(values, rng)
                sample = values[:: 1 + len(values) // 4096]
                log_slopes[position] = np.where(np.isnan(sample), 0, coding.warp.log_slope(sample)).mean()
                warped = coding.warp.forward(values)
                points[position] = empty(len(values), np.float32)
                points[position][:] = np.clip(warped, -_FARTHEST_POINT, _FARTHEST_POINT)
        positions, n_rows = range(len(codings)), len(dataset.rowids)
        symbol_slot, point_slot = (_number_slots(np.isin(positions, list(columns))) for columns in (symbols, points))
        has_blanks = np.array([position in symbols and symbols[position].min() < 0 for position in positions])
        symbol_type = np.result_type(*{column.dtype for column in symbols.values()}) if symbols else np.int32
        return cls(
            codings,
            _interleave_columns(symbols, empty((n_rows, len(symbols)), symbol_type)),
            _interleave_columns(points, empty((n_rows, len(points)), np.float32)),
            symbol_slot,
            point_slot,
            has_blanks,
            np.array([_may_covary(*pair) for pair in zip(dataset.variables, codings, strict=True)]),
            log_slopes,
            filled,
            fingerprint,
            dataset.weights,
            dataset.groups,
        )

    @property
    def n_rows(self) -> int:
        return len(self.symbols)

    @property
    def n_variables(self) -> int:
        return len(self.codings)


def _may_covary(variable: Variable, coding: Coding) -> bool:
    """Whether the variable may be in a covariance block."""
    support = coding.support
    if support is None or coding.warp is None or support.wraps or variable.labels is not None:
        return False
    # A spike's cell is never part of a joint Gaussian, so the Gaussian must have next to no mass that rounds to it.
    spikes = coding.atoms[np.isfinite(coding.atoms)]
    if not support.step or not len(spikes):
        return True
    return bool(np.all(support.step * np.exp(coding.warp.log_slope(spikes)) < 0.02))


def _number_slots(present: Bools) -> Ints:
    return np.where(present, np.cumsum(present) - 1, -1)


def _allocate_on_disk(shape: Any, dtype: Any) -> Any:
    """An array in a nameless temporary file, which the system pages in and out as memory allows."""
    if not np.prod(shape):
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        # Writing to a mapping on a full disk would kill the process, so the space is claimed first.
        try:
            for _ in range(int(np.prod(shape)) * np.dtype(dtype).itemsize // _MEBIBYTE + 1):
                file.write(bytes(_MEBIBYTE))
            file.flush()
        except OSError as error:
            raise Error(
                f"Cannot keep the encoded table in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR."
            ) from None
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def _interleave_columns(columns: dict[int, Any], packed: Any, block: int = 4096) -> Any:
    """Move the columns into `packed`, a block of rows at a time, so that it stays in cache."""
    for start in range(0, len(packed) if columns else 0, block):
        packed[start : start + block] = np.array([column[start : start + block] for column in columns.values()]).T
    columns.clear()
    return packed
