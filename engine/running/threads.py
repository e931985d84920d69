"""Spreading work over the processor's cores. Kernels release the GIL, so threads suffice."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_allowed: ContextVar[int | None] = ContextVar("allowed_threads", default=None)
_blas_lock = threading.Lock()
_blas_limits = ExitStack()
_n_blas_holders = 0


def _count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_threads(n_jobs: int | None = None) -> int:
    """How many threads `n_jobs` asks for. None and -1 mean one a core, or what `limited_to` allows."""
    if n_jobs is None or n_jobs == -1:
        return _allowed.get() or _count_cores()
    if not isinstance(n_jobs, int | np.integer) or n_jobs < 1:
        raise Error(f"n_jobs must be a positive whole number, or None for all cores; it is {n_jobs!r}.")
    return int(n_jobs)


@contextmanager
def limited_to(n_jobs: int | None) -> Iterator[None]:
    """Keep the work that this thread starts in the block to `n_jobs` threads, none of them BLAS's own."""
    token = _allowed.set(count_threads(n_jobs))
    try:
        with one_blas_thread():
            yield
    finally:
        _allowed.reset(token)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep matrix products on the calling thread. Beside busy workers, BLAS's own threads only spin.

    The setting is the whole process's, so it is restored when the last of several callers leaves.
    """
    global _n_blas_holders
    with _blas_lock:
        if not _n_blas_holders:
            _blas_limits.enter_context(_blas().limit(limits=1, user_api="blas"))
        _n_blas_holders += 1
    try:
        yield
    finally:
        with _blas_lock:
            _n_blas_holders -= 1
            if not _n_blas_holders:
                _blas_limits.close()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def pool(n_threads: int, purpose: str = "pool") -> ThreadPoolExecutor:
    """A shared pool. Work in it is allowed one thread, so that it never waits for more work in it."""
    return _pool_of(os.getpid(), n_threads, purpose)


@cache
def _pool_of(process: int, n_threads: int, purpose: str) -> ThreadPoolExecutor:
    """One for each process: a forked child inherits a pool without its threads, and would wait for ever."""
    return ThreadPoolExecutor(n_threads, f"bayesloom-{purpose}", initializer=_allowed.set, initargs=(1,))


def in_threads(
    function: Callable[[Piece], Result], pieces: Sequence[Piece], n_jobs: int | None = None
) -> Generator[Result, None, None]:
    """Results in order, with only a few waiting at any time."""
    n_threads = count_threads(n_jobs)
    if n_threads == 1 or len(pieces) == 1:
        yield from map(function, pieces)
        return
    waiting = deque(pool(n_threads).submit(function, piece) for piece in pieces[: 4 * n_threads])
    try:
        for piece in pieces[4 * n_threads :]:
            yield waiting.popleft().result()
            waiting.append(pool(n_threads).submit(function, piece))
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


def in_chunks(function: Callable[[Floats], Floats], rows: Floats, size: int = 8192) -> Floats:
    """Apply a row-wise function to even chunks of about `size` rows, in parallel."""
    if len(rows) <= size // 4:
        return function(rows)
    chunks = np.array_split(rows, 2 * (len(rows) // (2 * size) + 1))
    return np.concatenate(list(in_threads(function, chunks)))


class PortableLock:
    """A lock that can be pickled: each copy of its owner gets a fresh one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return PortableLock, ()
