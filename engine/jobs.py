"""Fitting models on background threads, one model a thread."""

import atexit
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Arrays, Ints
from bayesloom.engine.protocol import Learner, Monitor, Plan, Stopped

_running: "weakref.WeakSet[Job]" = weakref.WeakSet()


class Task(NamedTuple):
    """One model to fit."""

    number: int
    # Reads the model as it was last saved; None for a new one.
    previous: Callable[[], Arrays | None]
    # Depends on nothing but the database's seed and the model, so the thread count cannot change a result.
    seed: Sequence[int]


class Checkpoint(NamedTuple):
    """Progress is saved whenever either of these has passed."""

    iterations: float = np.inf
    seconds: float = 30.0


@dataclass(frozen=True)
class Progress:
    """A job at one moment."""

    # "preparing", "running", "done", "stopped" or "failed".
    status: str
    fraction: float
    n_finished: int
    n_models: int
    elapsed: float
    # None until there is something to estimate it from.
    seconds_left: float | None
    # By model number: (fraction done, mean log-density of a row), and each variable's view.
    traces: Mapping[int, Sequence[tuple[float, float]]]
    views: Mapping[int, Ints]


class Job:
    """Runs from the moment it is made. Workers never print or warn: an error waits for `wait`."""

    def __init__(
        self,
        prepare: Callable[[], Learner],
        tasks: Sequence[Task],
        plan: Plan,
        save: Callable[[int, Arrays, int], None],
        n_threads: int,
        *,
        checkpoint: Checkpoint | None = None,
        title: str = "",
        names: Sequence[str] = (),
        on_end: Callable[["Job"], None] = lambda job: None,
    ) -> None:
        """`plan.seconds` is for all models together. `save` gets a model's number, arrays and new iterations."""
        self.title = title
        # The variables, in the order of `Progress.views`.
        self.names = names
        self.error: Exception | None = None
        self._prepare, self._plan, self._save, self._on_end = prepare, plan, save, on_end
        self._checkpoint = checkpoint or Checkpoint()
        self._queue = deque(tasks)
        self._n_threads = min(n_threads, len(tasks))
        self._stop = np.zeros(1, np.uint8)
        self._monitors = {task.number: Monitor(self._stop) for task in tasks}
        self._finished: set[int] = set()
        self._status = "preparing"
        self._started = self._fitting_since = time.monotonic()
        self._ended_at: float | None = None
        self._ended = threading.Event()
        _running.add(self)
        threading.Thread(target=self._run, name="bayesloom-job", daemon=True).start()

    @property
    def done(self) -> bool:
        return self._ended.is_set()

    @property
    def progress(self) -> Progress:
        now, monitors = self._ended_at or time.monotonic(), self._monitors
        fraction = float(np.mean([monitor.fraction for monitor in monitors.values()] or 1))
        left = (now - self._fitting_since) * (1 - fraction) / fraction if fraction > 0.005 else None
        return Progress(
            self._status,
            fraction,
            len(self._finished),
            len(monitors),
            now - self._started,
            0.0 if self._ended_at else left,
            {number: list(monitor.trace) for number, monitor in monitors.items() if monitor.trace},
            {number: monitor.view_of for number, monitor in monitors.items() if monitor.view_of is not None},
        )

    def cancel(self) -> None:
        """Stop soon, keeping every whole iteration. `wait` returns once that is saved."""
        self._stop[0] = 1

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the job ends, and say whether it has. An interrupt stops the job; its error is raised here."""
        deadline = time.monotonic() + (np.inf if timeout is None else timeout)
        try:
            # Short waits, because a long one cannot be interrupted on every platform.
            while not self._ended.wait(min(max(deadline - time.monotonic(), 0), 0.1)):
                if time.monotonic() >= deadline:
                    return False
        except KeyboardInterrupt:
            self.cancel()
            self._ended.wait(1)
            raise
        if self.error is not None:
            raise self.error
        return True

    def _run(self) -> None:
        try:
            learner = self._prepare()
            self._status, self._fitting_since = "running", time.monotonic()
            workers = [
                threading.Thread(target=self._work, args=(learner,), name="bayesloom-fit", daemon=True)
                for _ in range(self._n_threads)
            ]
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        except Exception as error:
            self.error = error
        is_whole = len(self._finished) == len(self._monitors)
        self._status = "failed" if self.error else "done" if is_whole else "stopped"
        try:
            self._on_end(self)
        except Exception as error:
            self.error, self._status = self.error or error, "failed"
        self._ended_at = time.monotonic()
        self._ended.set()

    def _work(self, learner: Learner) -> None:
        try:
            while not self._stop[0]:
                try:
                    task = self._queue.popleft()
                except IndexError:
                    return
                self._fit(learner, task)
        except Exception as error:
            self.error = self.error or error
            self.cancel()

    def _fit(self, learner: Learner, task: Task) -> None:
        plan, monitor = self._plan, self._monitors[task.number]
        if plan.seconds is not None:
            rounds = len(self._queue) // self._n_threads + 1
            plan = replace(plan, seconds=max(self._started + plan.seconds - time.monotonic(), 0) / rounds)
        saver = _Saver(lambda arrays, iterations: self._save(task.number, arrays, iterations), self._checkpoint)
        monitor.on_iteration = saver.on_iteration
        try:
            saver.save(learner.fit(task.previous(), plan, np.random.default_rng(task.seed), monitor))
            monitor.fraction = 1.0
            self._finished.add(task.number)
        except Stopped:
            saver.save_last()
        finally:
            monitor.on_iteration = Monitor.on_iteration


class _Saver:
    """Saves one model at its checkpoints."""

    def __init__(self, write: Callable[[Arrays, int], None], checkpoint: Checkpoint) -> None:
        self._write = write
        self._checkpoint = checkpoint
        self._pack: Callable[[], Arrays] | None = None
        self._n_unsaved = 0
        self._saved_at = time.monotonic()

    def on_iteration(self, pack: Callable[[], Arrays]) -> None:
        self._pack, self._n_unsaved = pack, self._n_unsaved + 1
        is_late = time.monotonic() - self._saved_at >= self._checkpoint.seconds
        if is_late or self._n_unsaved >= self._checkpoint.iterations:
            self.save_last()

    def save_last(self) -> None:
        if self._pack is not None and self._n_unsaved:
            self.save(self._pack())

    def save(self, arrays: Arrays) -> None:
        self._write(arrays, self._n_unsaved)
        self._n_unsaved, self._saved_at = 0, time.monotonic()


@atexit.register
def _stop_all() -> None:
    """Give workers a moment to save, without ever holding up an exit for long."""
    for job in list(_running):
        job.cancel()
    for job in list(_running):
        job._ended.wait(1)
