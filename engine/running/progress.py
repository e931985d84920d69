"""How far a query has got. Long loops go through `steps`, which is also where a query can be stopped."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from bayesloom.engine.errors import Error
from bayesloom.engine.running.threads import in_threads, pool

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_QUIET_SECONDS = 0.3
_SECONDS_BETWEEN_REPORTS = 0.1
_SECONDS_BETWEEN_POLLS = 0.05
# Each open database has at most one, and a thread starts only when no idle one is left.
_MOST_WAITERS = 256


@dataclass(eq=False)
class Watch:
    """Follows one query: reports the fraction that is done, and lets another thread stop it."""

    report: Callable[[float], None]
    is_stopped: bool = False
    # Stops work that takes no steps.
    interrupt: Callable[[], None] | None = None
    # The part of the whole that the innermost running step stands for.
    start: float = 0.0
    width: float = 1.0
    reported: float | None = None
    due: float = field(default_factory=lambda: time.monotonic() + _QUIET_SECONDS)

    def stop(self) -> None:
        """Stop the query, from another thread."""
        self.is_stopped = True
        if interrupt := self.interrupt:
            interrupt()

    def check(self) -> None:
        if self.is_stopped:
            raise Error("The query was interrupted.")

    def reach(self, fraction: float) -> None:
        """Note that this much of the innermost step is done."""
        self.check()
        if time.monotonic() >= self.due:
            self.due = time.monotonic() + _SECONDS_BETWEEN_REPORTS
            self.reported = min(max(self.start + fraction * self.width, self.reported or 0.0), 0.999)
            self.report(self.reported)


_watch: ContextVar[Watch | None] = ContextVar("watch", default=None)


@contextmanager
def watched(watch: Watch) -> Iterator[None]:
    """Report the steps taken in this block, if it lasts; a last report of 1 says that it has ended."""
    token = _watch.set(watch)
    try:
        yield
    finally:
        _watch.reset(token)
        if watch.reported is not None:
            watch.report(1.0)


def steps(work: Sequence[Piece]) -> Iterator[Piece]:
    """Go through equal pieces of work. A loop within a step divides that step further."""
    if (watch := _watch.get()) is None:
        yield from work
        return
    start, width = watch.start, watch.width
    for number, step in enumerate(work):
        watch.start, watch.width = start + width * number / len(work), width / len(work)
        watch.reach(0.0)
        yield step
    watch.start, watch.width = start, width


@contextmanager
def stoppable_by(interrupt: Callable[[], None]) -> Iterator[None]:
    """Have a stop during this block call `interrupt`, for work that takes no steps."""
    watch = _watch.get() or Watch(lambda fraction: None)
    previous, watch.interrupt = watch.interrupt, interrupt
    try:
        watch.check()
        yield
    finally:
        watch.interrupt = previous


def wait_for(work: Callable[[], Piece], interrupt: Callable[[], None], fraction: Callable[[], float] = float) -> Piece:
    """Do work that may not heed Ctrl-C on another thread, so that this one can, and report its `fraction` done."""
    main = threading.main_thread()
    # Nobody interrupts a worker's save, and no thread can start once the interpreter has begun to exit.
    if not main.is_alive() or (threading.current_thread() is not main and _watch.get() is None):
        return work()
    future = pool(_MOST_WAITERS, "sql").submit(work)
    try:
        while not wait([future], _SECONDS_BETWEEN_POLLS).done:
            report(fraction())
    finally:
        while not future.done():
            interrupt()
            wait([future], _SECONDS_BETWEEN_POLLS)
    return future.result()


def report(fraction: float) -> None:
    """For work that is not a loop: say how much of the current step is done."""
    if (watch := _watch.get()) is not None:
        watch.reach(fraction)


def parts_of(n_rows: int, size: int) -> list[slice]:
    """Runs of at most `size` rows; a single empty one if there are no rows."""
    return [slice(start, start + size) for start in range(0, max(n_rows, 1), size)]


def slices(n_rows: int, size: int) -> Iterator[slice]:
    """A step for each of those runs."""
    return steps(parts_of(n_rows, size))


def in_steps(function: Callable[[Piece], Result], work: Sequence[Piece]) -> Iterator[Result]:
    """The results of equal pieces of work, in order. They are done in parallel, and each is a step."""
    with closing(in_threads(function, work)) as results:
        for _ in steps(work):
            yield next(results)
