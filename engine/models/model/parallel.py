"""The methods of `Model` that share the work of a query among threads."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.models.data.batches import EncodedData, as_floats, require_finite, split_into_chunks
from bayesloom.engine.models.model.base import ModelBase
from bayesloom.engine.running.threads import in_threads, limited_to


class ParallelMethods(ModelBase):
    def evaluate(self, function: Callable[..., Any], data: EncodedData, beside: Floats | None = None) -> Any:
        """Apply a function to chunks of encoded data, in threads, and join the results.

        Parameters
        ----------
        function : callable
            Maps a chunk to an array, or to a tuple of arrays, as `log_density` does.
        data : numpy.ndarray of shape (n_rows, width)
            Encoded rows, with NaN for a blank; or for a model of sequences, encoded sequences.
        beside : numpy.ndarray, optional
            A value for each row or sequence. The function then gets the matching chunk of it too.

        Returns
        -------
        numpy.ndarray, or a tuple of them
            Joined along the first axis.
        """

        def apply(chunk: slice) -> Any:
            part = as_floats(data[chunk])
            require_finite(part)
            return function(part) if beside is None else function(part, beside[chunk])

        chunks = split_into_chunks(data, self._chunk_size(True))
        with self._limit_threads():
            if len(chunks) == 1:
                return apply(chunks[0])
            results = list(in_threads(apply, chunks))
        is_several = isinstance(results[0], tuple)
        return tuple(map(np.concatenate, zip(*results, strict=True))) if is_several else np.concatenate(results)

    def draw_rows(self, row: Floats | None, n: int, rng: np.random.Generator) -> Floats:
        """Draw encoded rows in threads. Each chunk has a seed of its own, so the number of threads changes nothing.

        Parameters
        ----------
        row : numpy.ndarray of shape (1, width), or None
            The encoded cells to hold fixed, with NaN for those to draw.
        n : int
            How many rows.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        numpy.ndarray of shape (n, width)
            Encoded rows.
        """
        row = np.full((1, self.width or 1), np.nan) if row is None else row
        if len(chunks := split_into_chunks(range(n), 2 * self._chunk_size(True))) == 1:
            return self._draw_given_row(row, n, rng)
        drawn, seeds = np.empty((n, row.shape[1])), rng.integers(2**63, size=len(chunks))

        def draw(number: int) -> None:
            # Of NumPy's generators, this one gives normals the quickest.
            own = drawn[chunks[number]]
            own[:] = self._draw_given_row(row, len(own), np.random.Generator(np.random.SFC64(seeds[number])))

        with limited_to(self.n_jobs):
            list(in_threads(draw, range(len(chunks))))
        return drawn

    def _limit_threads(self) -> AbstractContextManager[None]:
        """Keep the work of a block to the `n_jobs` that the model was made with."""
        return limited_to(self.n_jobs) if self.n_jobs else nullcontext()
