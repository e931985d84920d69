"""Exact matching for training: finding other rows that agree with a row on its few unmasked cells.

Most questions name one or two conditions, and there are too many such pairs for random masks to visit each often. So a
row that shows few cells is scored against its *matches* too, which gives many rows' evidence for one pass.
"""

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.numerics.compiled import kernel

N_MATCHES = 16
_MOST_SCANNED = 400


class MatchIndex:
    """An inverted index from each variable's bins to the rows that are in them."""

    def __init__(self, bins: Ints, rows: Ints) -> None:
        """Rows agree where their `bins` do. Matches are taken from `rows`, which are in random order."""
        self._bins, own = bins, bins[rows].T
        places = np.argsort(own, axis=1, kind="stable")
        # For each variable: the rows by their bins, and where each bin starts. Blanks, at -1, come first.
        self._sorted = np.ascontiguousarray(rows.astype(np.int32)[places])
        self._starts = np.array([np.bincount(each + 1, minlength=bins.max() + 2).cumsum() for each in own])

    def find(self, rows: Ints, is_known: Bools, wanted: Ints, rng: np.random.Generator) -> Ints:
        """Shaped (n_rows, N_MATCHES): each row itself, then its matches if it is among those `wanted`, then -1."""
        found = np.full((len(rows), N_MATCHES), -1, np.int32)
        found[:, 0], shown = rows, np.empty(is_known.shape[1], np.intp)
        _find_matches(self._bins, self._sorted, self._starts, is_known, wanted, rng.random(len(wanted)), shown, found)
        return found


@kernel
def _find_matches(
    bins: Ints, by_bin: Ints, starts: Ints, is_known: Bools, wanted: Ints, uniforms: Floats, shown: Ints, found: Ints
) -> None:
    """For each row `wanted`, add to its line of `found` the rows that share its known bins. `shown` is scratch."""
    for index, place in enumerate(wanted):
        # Scan the smallest of the row's bins, from a random start.
        row, n_shown, lead, first, size = found[place, 0], 0, 0, 0, by_bin.shape[1]
        for variable in range(len(shown)):
            if is_known[place, variable]:
                shown[n_shown], n_shown = variable, n_shown + 1
                start, end = starts[variable, bins[row, variable]], starts[variable, bins[row, variable] + 1]
                if end - start < size:
                    lead, first, size = variable, start, end - start
        n_found, offset = 1, int(uniforms[index] * size)
        # With nothing shown every row is a match, and the next few in any order would be too much alike.
        stride = 1 if n_shown else size // N_MATCHES + 1
        for step in range(min(size, _MOST_SCANNED)):
            other, agrees = by_bin[lead, first + (offset + step * stride) % size], True
            for variable in shown[:n_shown]:
                agrees &= bins[other, variable] == bins[row, variable]
            if agrees and other != row:
                found[place, n_found], n_found = other, n_found + 1
                if n_found == N_MATCHES:
                    break
