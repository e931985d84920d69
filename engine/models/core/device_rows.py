"""Rows that live on an accelerator, and the multivariate normal's arithmetic on them, for NumPy or CuPy alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.models.core.summaries import Moments, ratio


class DeviceRows:
    """Rows with no blanks, in an array of `library`. Arguments and results are NumPy's."""

    def __init__(self, rows: Any, library: Any) -> None:
        self._rows, self._library = rows, library

    def __len__(self) -> int:
        return len(self._rows)

    def _to_numpy(self, arrays: Sequence[Any]) -> Floats:
        home: Floats = getattr(self._library, "asnumpy", np.asarray)(self._library.stack(arrays))
        return home

    def squared_distances(self, means: Sequence[Floats], whiteners: Sequence[Floats]) -> Floats:
        """From each normal, in its own standard units; shaped (n_rows, n_normals)."""
        squares = []
        for mean, whitener in zip(means, whiteners, strict=True):
            whitened = (self._rows - self._library.asarray(mean)) @ self._library.asarray(whitener)
            squares.append((whitened * whitened).sum(axis=1))
        return self._to_numpy(squares).T

    def moments(self, shares: Floats) -> Moments:
        weights, each = shares.sum(0), self._library.asarray(np.ascontiguousarray(shares.T))
        means, scatters = (each @ self._rows) * self._library.asarray(ratio(1.0, weights)[:, None]), []
        for share, mean in zip(each, means, strict=True):
            gaps = (self._rows - mean) * self._library.sqrt(share)[:, None]
            scatters.append(gaps.T @ gaps)
        return Moments(
            weights[:, None].repeat(self._rows.shape[1], 1), self._to_numpy(list(means)), self._to_numpy(scatters)
        )
