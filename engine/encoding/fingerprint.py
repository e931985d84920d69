"""Checksums of an encoded table, from which a stored model can tell which part of the table has been edited."""

from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Arrays, Bools, Floats, Ints

# Rows are checked in runs of this many rowids.
_RUN = 64
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Changes(NamedTuple):
    """Every cell that was edited, added or removed is in a marked variable, and in or beside a marked row."""

    variables: Bools
    rows: Bools


class Fingerprint:
    """One checksum for each variable, and one for each run of rows."""

    def __init__(self, rowids: Ints) -> None:
        self._rowids = rowids
        self._starts = np.flatnonzero(np.diff(rowids // _RUN, prepend=-1))
        self._by_run = np.zeros(len(self._starts), np.uint64)
        self._by_key: dict[int, np.uint64] = {}

    def add(self, key: int, values: Floats) -> None:
        """Take in the column of the variable that has this key."""
        cells = np.ascontiguousarray(values, np.float64).view(np.uint64) + self._rowids.astype(np.uint64) * _ODD
        for salt in (np.uint64(key), np.uint64(0)):
            cells ^= (cells >> np.uint64(32)) ^ salt
            cells *= _ODD
        sums = np.add.reduceat(cells, self._starts)
        self._by_run += sums
        self._by_key[key] = sums.sum()

    def to_arrays(self) -> Arrays:
        return {"variable_checksums": np.array(list(self._by_key.values())), "row_checksums": self._by_run}

    def changes_since(self, arrays: Arrays) -> Changes | None:
        """What has changed since the fingerprint in a model's arrays was taken; None if they hold none.

        A checksum covers its key and rowids, so it matches nowhere else.
        """
        if "row_checksums" not in arrays:
            return None
        variables = ~np.isin(self.to_arrays()["variable_checksums"], arrays["variable_checksums"])
        runs = ~np.isin(self._by_run, arrays["row_checksums"])
        return Changes(variables, np.repeat(runs, np.diff(self._starts, append=len(self._rowids))))
