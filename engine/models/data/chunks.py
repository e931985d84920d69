"""Splitting data among threads. The chunks do not depend on the number of threads, so neither do results."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from bayesloom.engine.models.data.batches import Data, Sequences, rows_of
from bayesloom.engine.threads import count_threads, pool

Result = TypeVar("Result")


def chunks_of(data: Data, size: int) -> list[slice]:
    """An even number of slices of about `size` rows or steps each, or one if there are few."""
    n_rows = len(rows_of(data))
    count = 1 if n_rows <= size else 2 * -(-n_rows // (2 * size))
    edges = np.arange(count + 1) * n_rows // count
    if isinstance(data, Sequences):
        edges = np.unique(np.searchsorted(data.bounds, edges))
    return [slice(start, end) for start, end in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)]


def in_threads(function: Callable[[slice], Result], chunks: Sequence[slice], n_jobs: int | None) -> Iterator[Result]:
    """Results in order, with only a few waiting at any time. `function` must not call this again."""
    n_threads = count_threads(n_jobs)
    if n_threads == 1 or len(chunks) == 1:
        yield from map(function, chunks)
        return
    waiting = deque(pool(n_threads).submit(function, chunk) for chunk in chunks[: 4 * n_threads])
    try:
        for chunk in chunks[4 * n_threads :]:
            yield waiting.popleft().result()
            waiting.append(pool(n_threads).submit(function, chunk))
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
