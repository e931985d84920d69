"""Fitting models on background threads, one model a thread."""

import atexit
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Arrays, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.protocol import Dataset, Learner, Monitor, Plan, Stopped
from bayesloom.engine.running.threads import limited_to

_running: "weakref.WeakSet[Job]" = weakref.WeakSet()

# Each turn starts by laying the model over the table, so it should not be brief.
_SHORTEST_ITERATIONS, _SHORTEST_SECONDS = 16, 2.0
_TRACE_POINTS = 400
# Long enough for a click to be answered and drawn.
_PAUSE_SECONDS = 0.4
_CELLS_A_THREAD = 10_000

Trace = list[tuple[float, float]]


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
    """Runs from the moment it is made. Workers never print or warn: an error waits for `wait`.

    Models take turns of growing length, so that whenever a long run is stopped, all have had a like share.
    """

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
        client: Any = None,
    ) -> None:
        """With a Dask `client`, models are fitted on its workers, as many at once as they have threads.

        `plan.seconds` is for all models together. `save` gets a model's number, arrays and new iterations.
        """
        self._client = client
        self.title = title
        # The variables, in the order of `Progress.views`.
        self.names = names
        self.error: Exception | None = None
        # `wait` has raised the error, so nobody else need pass it on.
        self.is_reported = False
        self._n_threads = min(n_threads, len(tasks))
        # With fewer models than threads, each fit may use the spare ones.
        self._threads_each = n_threads // max(self._n_threads, 1)
        self._stop, self._resume_at = np.zeros(1, np.uint8), np.zeros(1)
        self._started = self._fitting_since = time.monotonic()
        self._deadline = self._started + (np.inf if plan.seconds is None else plan.seconds)
        self._runs = [
            _Run(task, plan, save, checkpoint or Checkpoint(), Monitor(self._stop, self._resume_at)) for task in tasks
        ]
        self._queue = deque(self._runs)
        self._status = "preparing"
        self._ended_at: float | None = None
        self._ended = threading.Event()
        _running.add(self)
        self._prepare = prepare
        threading.Thread(target=self._run, args=(on_end,), name="bayesloom-job", daemon=True).start()

    @property
    def done(self) -> bool:
        return self._ended.is_set()

    @property
    def progress(self) -> Progress:
        now, runs = self._ended_at or time.monotonic(), {run.task.number: run for run in self._runs}
        fraction = float(np.mean([run.fraction for run in self._runs] or 1))
        if self._status == "running" and now < self._deadline:
            fraction = max(fraction, _share(now - self._fitting_since, self._deadline - self._fitting_since))
        left = (now - self._fitting_since) * (1 - fraction) / fraction if fraction > 0.005 else None
        return Progress(
            self._status,
            fraction,
            sum(run.is_finished for run in self._runs),
            len(runs),
            now - self._started,
            0.0 if self._ended_at else left,
            {number: trace for number, run in runs.items() if (trace := run.trace)},
            {number: run.monitor.view_of for number, run in runs.items() if run.monitor.view_of is not None},
        )

    def cancel(self) -> None:
        """Stop soon, keeping every whole iteration. `wait` returns once that is saved."""
        self._stop[0] = 1

    def give_way(self) -> None:
        """Pause the fitting for a moment. A lower priority would not do: it does not count against a browser's."""
        self._resume_at[0] = time.monotonic() + _PAUSE_SECONDS

    def join(self, timeout: float | None = None) -> bool:
        """Block until the job ends, and say whether it has. An interrupt stops the job."""
        deadline = time.monotonic() + (np.inf if timeout is None else timeout)
        try:
            # Short waits, because a long one cannot be interrupted on every platform.
            while not self._ended.wait(min(max(deadline - time.monotonic(), 0), 0.1)):
                if time.monotonic() >= deadline:
                    return False
        except KeyboardInterrupt:
            self.cancel()
            self._ended.wait(0.8)
            raise
        return True

    def wait(self, timeout: float | None = None) -> bool:
        """Like `join`, but if the job has failed, its error is raised here."""
        if self.join(timeout) and self.error is not None:
            self.is_reported = True
            raise self.error
        return self.done

    def _run(self, on_end: Callable[["Job"], None]) -> None:
        fit = self._fit_all if self._client is None else self._fit_on_cluster
        self._attempt(lambda: fit(self._prepare()))
        # The table is let go before the job ends: freeing it in a daemon thread while Python exits would crash.
        del self._prepare
        is_whole = all(run.is_finished for run in self._runs)
        self._status = "done" if is_whole else "stopped"
        for run in self._runs:
            run.arrays = None
        if self.error is None:
            self._attempt(lambda: on_end(self))
        self._status = "failed" if self.error else self._status
        self._ended_at = time.monotonic()
        self._ended.set()

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            if isinstance(error, MemoryError):
                error = Error("The analysis ran out of memory. Use fewer models, or a generator with a SUBSAMPLE.")
            self.error = self.error or error
            self.cancel()

    def _fit_on_cluster(self, learner: Learner) -> None:
        from bayesloom.engine.running import cluster  # It needs Dask, which is optional.

        self._n_threads = min(cluster.count_threads(self._client), len(self._runs))
        with cluster.ClusterLearner(learner, self._client) as remote:
            self._fit_all(remote)

    def _fit_all(self, learner: Learner) -> None:
        self._status, self._fitting_since = "running", time.monotonic()
        # Models that cannot all run at once go in waves, and the last wave needs as long as the first.
        n_waves = -(-len(self._runs) // max(self._n_threads, 1))
        for run in self._runs:
            run.seconds = max(self._deadline - self._fitting_since, 0) / n_waves
        workers = [
            threading.Thread(
                target=self._attempt, args=(lambda: self._work(learner),), name="bayesloom-fit", daemon=True
            )
            for _ in range(self._n_threads)
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()

    def _work(self, learner: Learner) -> None:
        overruns = deque([0.0], maxlen=8)
        while not self._stop[0]:
            try:
                run = self._queue.popleft()
            except IndexError:
                return
            # Models that have had no turn yet share what time is left, less what loading and saving each will take.
            n_waves = sum(not other.has_begun for other in self._runs) / self._n_threads
            started = time.monotonic()
            share = max(self._deadline - started, 0) / max(n_waves, 1)
            with limited_to(self._threads_each):
                run.take_turn(learner, allowed := max(share - float(np.mean(overruns)), share / 10))
            overruns.append(max(time.monotonic() - started - allowed, 0))
            if not run.is_finished:
                self._queue.append(run)


class _Run:
    """One model's way through a job."""

    def __init__(
        self, task: Task, plan: Plan, save: Callable[[int, Arrays, int], None], checkpoint: Checkpoint, monitor: Monitor
    ) -> None:
        self.task = task
        self.monitor = monitor
        self.has_begun = self.is_finished = False
        # Its share of the job's time.
        self.seconds = np.inf
        # The model between turns.
        self.arrays: Arrays | None = None
        self._plan, self._write, self._checkpoint = plan, save, checkpoint
        self._rng = np.random.default_rng(task.seed)
        default = 1 if plan.seconds is None else np.inf
        self._iterations = default if plan.iterations is None else plan.iterations
        self._iterations_done = self._seconds_done = 0.0
        # The fractions of the whole run at which this turn starts and ends, and the trace of earlier turns.
        self._span = (0.0, 0.0)
        self._earlier: Trace = []
        self._pack: Callable[[], Arrays] | None = None
        self._n_in_turn = self._n_unsaved = 0
        self._saved_at = 0.0

    @property
    def fraction(self) -> float:
        return 1.0 if self.is_finished else self._overall(self.monitor.fraction)

    @property
    def trace(self) -> Trace:
        return _thinned(self._earlier + [(self._overall(at), score) for at, score in list(self.monitor.trace)])

    def _overall(self, fraction_of_turn: float) -> float:
        start, end = self._span
        return start + fraction_of_turn * (end - start)

    def _fraction_after(self, iterations: float, seconds: float) -> float:
        return min(max(_share(iterations, self._iterations), _share(seconds, self.seconds)), 1.0)

    def take_turn(self, learner: Learner, most_seconds: float) -> None:
        if not self.has_begun:
            self.has_begun, self.arrays = True, self.task.previous()
        if self.arrays is not None and not most_seconds:
            self.is_finished = True
            return
        iterations, seconds = self._size_turn(most_seconds)
        # A first fit seldom needs all the time that it may take.
        expected = 0 if self.arrays is None else seconds
        end = self._fraction_after(self._iterations_done + iterations, self._seconds_done + expected)
        earlier, start = self.trace, self.fraction
        self.monitor = replace(self.monitor, fraction=0.0, trace=[], on_iteration=self._on_iteration)
        self._earlier, self._span = earlier, (start, max(start, end))
        plan = replace(
            self._plan,
            iterations=None if np.isinf(iterations) or self._is_unlimited else int(iterations),
            seconds=None if np.isinf(seconds) else seconds,
        )
        self._n_in_turn, self._saved_at = 0, (started := time.monotonic())
        try:
            self.arrays = learner.fit(self.arrays, plan, self._rng, self.monitor)
            self._save(self.arrays)
        except Stopped:
            self._save_last()
            return
        finally:
            self._pack = None
        # A fit that converges ends its turn early, and is charged for the whole of it.
        spent, ran_out = time.monotonic() - started, self._n_in_turn < iterations and seconds < np.inf
        self._iterations_done += self._n_in_turn if ran_out else iterations
        self._seconds_done += max(spent, seconds) if ran_out else spent
        reached = self._fraction_after(self._iterations_done, self._seconds_done)
        self._span, self.monitor.fraction = (start, max(start, reached)), 1.0
        self.is_finished = reached >= 1 - 1e-9

    @property
    def _is_unlimited(self) -> bool:
        return self._plan.iterations is None and self._plan.seconds is None

    def _size_turn(self, most_seconds: float) -> tuple[float, float]:
        """A new model's first turn is its first fit alone. Each later turn doubles what has been done."""
        iterations = self._iterations - self._iterations_done
        seconds = min(self.seconds - self._seconds_done, most_seconds)
        if self.arrays is None:
            return min(iterations, 1), seconds
        if iterations < np.inf:
            iterations = min(iterations, max(self._iterations_done, _SHORTEST_ITERATIONS))
        if seconds < np.inf:
            seconds = min(seconds, max(self._seconds_done, _SHORTEST_SECONDS))
        return iterations, seconds

    def _on_iteration(self, pack: Callable[[], Arrays]) -> None:
        self._pack = pack
        self._n_in_turn += 1
        self._n_unsaved += 1
        if len(self.monitor.trace) > 2 * _TRACE_POINTS:
            self.monitor.trace[:] = _thinned(self.monitor.trace)
        is_late = time.monotonic() - self._saved_at >= self._checkpoint.seconds
        if is_late or self._n_unsaved >= self._checkpoint.iterations:
            self._save_last()

    def _save_last(self) -> None:
        if self._pack is not None and self._n_unsaved:
            self._save(self._pack())

    def _save(self, arrays: Arrays) -> None:
        self._write(self.task.number, arrays, self._n_unsaved)
        self._n_unsaved, self._saved_at = 0, time.monotonic()


def _share(part: float, whole: float) -> float:
    return 0.0 if np.isinf(whole) else part / whole if whole else 1.0


def _thinned(trace: Trace) -> Trace:
    """Keep the last point of each of `_TRACE_POINTS` even stretches of the run."""
    if len(trace) <= _TRACE_POINTS:
        return trace
    scale = (_TRACE_POINTS - 1) / (trace[-1][0] or 1)
    return list({int(point[0] * scale): point for point in trace}.values())


def useful_threads(dataset: Dataset, n_threads: int) -> int:
    """A small table's fit is mostly Python, where more threads only fight over the GIL."""
    return min(n_threads, 2 + len(dataset.rowids) * len(dataset.variables) // _CELLS_A_THREAD)


def checked_client(client: Any) -> Any:
    """A Dask client, or None. Dask is imported only if one is given."""
    if client is not None:
        from bayesloom.engine.running.cluster import require_client

        require_client(client)
    return client


def stop_all(jobs: Sequence[Job], timeout: float | None = None) -> None:
    """Cancel jobs, and give them `timeout` seconds in all to save."""
    for job in jobs:
        job.cancel()
    started = time.monotonic()
    for job in jobs:
        job.join(None if timeout is None else max(started + timeout - time.monotonic(), 0))


atexit.register(lambda: stop_all(list(_running), timeout=2))
