"""Fitting models on background threads, one model a thread."""

import atexit
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Arrays, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.protocol import Dataset, Learner, Monitor, Plan, Stopped
from bayesloom.engine.running.progress import report
from bayesloom.engine.running.runs import Checkpoint, Run, Task, share_of
from bayesloom.engine.running.threads import limited_to

_running: "weakref.WeakSet[Job]" = weakref.WeakSet()

# Long enough for a click to be answered and drawn.
_PAUSE_SECONDS = 0.4
_CELLS_A_THREAD = 10_000
_ENDINGS = ("done", "stopped", "failed")
# A refinement gets at most this share of a time limit, and none unless that buys this share of its usual work.
_REFINING_TIME, _LEAST_EFFORT = 0.4, 0.1
# Its share of the progress bar.
_REFINING_SHARE = 0.35


class Refinement(NamedTuple):
    """What a job fits once all its models are saved."""

    # Roughly how long it takes if nothing limits it.
    seconds: float
    prepare: Callable[[], Learner]
    save: Callable[[Arrays], None]


@dataclass(frozen=True)
class Progress:
    """A job at one moment."""

    # "preparing", "running", "refining", "stopping", "done", "stopped" or "failed".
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
    # For each pair of variables, from the data alone; None until it is known.
    direct_dependence: Floats | None
    # How many of the models are stored whole, and how many as drafts. Once the job has ended, `traces` are only of
    # those, and `views` only of those that answer.
    n_whole: int
    n_drafts: int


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
        refinement: Refinement | None = None,
    ) -> None:
        """With a Dask `client`, models are fitted on its workers, as many at once as they have threads.

        `plan.seconds` is for the whole job. `save` gets a model's number, arrays and new iterations.
        """
        self._client = client
        self.title = title
        # The variables, in the order of `Progress.views`.
        self.names = names
        self.error: Exception | None = None
        # `wait` has raised the error, so nobody else need pass it on.
        self.is_reported = False
        self._n_threads, self._all_threads = min(n_threads, len(tasks)), n_threads
        # With fewer models than threads, each fit may use the spare ones.
        self._threads_each = n_threads // max(self._n_threads, 1)
        self._stop, self._resume_at = np.zeros(1, np.uint8), np.zeros(1)
        self._started = self._fitting_since = time.monotonic()
        self._deadline = self._end = self._started + (np.inf if plan.seconds is None else plan.seconds)
        if refinement is not None and plan.seconds is not None:
            kept = min(_REFINING_TIME * plan.seconds, 2 * refinement.seconds)
            refinement = refinement if kept >= _LEAST_EFFORT * refinement.seconds else None
            self._deadline -= kept if refinement else 0
        self._refinement, self._refining_share = refinement, 0.0
        self._refining: Run | None = None
        if refinement is not None:
            self._refining_share = _REFINING_SHARE * bool(refinement.seconds) if tasks else 1.0
            self._refining = Run(
                Task(0, lambda: None, [0]),
                Plan(iterations=0 if plan.iterations == 0 else 1),
                lambda number, arrays, iterations, save=refinement.save: save(arrays),  # type: ignore[misc]
                Checkpoint(seconds=(checkpoint or Checkpoint()).seconds),
                Monitor(self._stop, self._resume_at),
            )
        self._runs = [
            Run(task, plan, save, checkpoint or Checkpoint(), Monitor(self._stop, self._resume_at)) for task in tasks
        ]
        self._queue = deque(self._runs)
        self._status = "preparing"
        self._ended_at: float | None = None
        self._ended, self._models_ended = threading.Event(), threading.Event()
        _running.add(self)
        self._prepare = prepare
        threading.Thread(target=self._run, args=(on_end,), name="bayesloom-job", daemon=True).start()

    @property
    def done(self) -> bool:
        return self._ended.is_set()

    @property
    def progress(self) -> Progress:
        now = self._ended_at or time.monotonic()
        fraction = float(np.mean([run.fraction for run in self._runs] or 1))
        if self._status == "running" and now < self._deadline:
            fraction = max(fraction, share_of(now - self._fitting_since, self._deadline - self._fitting_since))
        if self._refining is not None:
            fraction += self._refining_share * (self._refining.fraction - fraction)
        known = (run.monitor.direct_dependence for run in self._runs)
        left = (now - self._fitting_since) * (1 - fraction) / fraction if fraction > 0.005 else None
        whole, drafts = ([run for run in self._runs if run.kept == kept] for kept in ("whole", "draft"))
        traced, viewed = (whole + drafts, whole or drafts) if self._ended_at else (self._runs, self._runs)
        return Progress(
            "stopping" if self._stop[0] and self._status not in _ENDINGS else self._status,
            fraction,
            sum(run.is_finished for run in self._runs),
            len(self._runs),
            now - self._started,
            0.0 if self._ended_at else left,
            {run.task.number: trace for run in traced if (trace := run.trace)},
            {run.task.number: run.monitor.view_of for run in viewed if run.monitor.view_of is not None},
            next((matrix for matrix in known if matrix is not None), None),
            len(whole),
            len(drafts),
        )

    @property
    def seconds_left(self) -> float:
        """Of its time limit; infinite if it has none."""
        return max(self._end - time.monotonic(), 0)

    @property
    def iterations_left(self) -> float:
        """Of the model that has the most to do; infinite if only time limits it."""
        return max((run.iterations_left for run in self._runs), default=0)

    def cancel(self) -> None:
        """Stop soon, keeping every whole iteration, and a draft of any first one. `wait` returns once that is saved."""
        self._stop[0] = 1

    def give_way(self) -> None:
        """Pause the fitting for a moment. A lower priority would not do: it does not count against a browser's."""
        self._resume_at[0] = time.monotonic() + _PAUSE_SECONDS

    def join(self, timeout: float | None = None, models_only: bool = False) -> bool:
        """Block until the job ends, or only its models have, and say whether so. An interrupt stops the job."""
        ended = self._models_ended if models_only else self._ended
        deadline = time.monotonic() + (np.inf if timeout is None else timeout)
        try:
            # Short waits, because a long one cannot be interrupted on every platform.
            while not ended.wait(min(max(deadline - time.monotonic(), 0), 0.1)):
                if time.monotonic() >= deadline:
                    return False
        except KeyboardInterrupt:
            self.cancel()
            self._ended.wait(0.8)
            raise
        return True

    def wait(self, timeout: float | None = None, models_only: bool = False) -> bool:
        """Like `join`, but if the job has failed, its error is raised here."""
        if self.join(timeout, models_only) and self.error is not None:
            self.is_reported = True
            raise self.error
        return self.done

    def wait_as_step(self) -> None:
        """Wait as part of a query, which shows the job's progress as its own, and stops the job if it is stopped."""
        try:
            while not self.wait(0.1):
                report(self.progress.fraction)
        finally:
            self.cancel()

    def _run(self, on_end: Callable[["Job"], None]) -> None:
        if self._runs:
            self._attempt(lambda: self._place(self._prepare(), self._fit_all))
        for run in self._runs:
            run.arrays = None
        self._attempt(self._prepare_and_refine)
        # The table is let go before the job ends: freeing it in a daemon thread while Python exits would crash.
        del self._prepare, self._refinement
        is_whole = all(run.is_finished for run in (*self._runs, self._refining) if run)
        self._status = "done" if is_whole else "stopped"
        if self.error is None:
            self._attempt(lambda: on_end(self))
        self._status = "failed" if self.error else self._status
        self._ended_at = time.monotonic()
        self._ended.set()
        self._models_ended.set()

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Stopped:
            self.cancel()
        except Exception as error:
            if isinstance(error, MemoryError):
                error = Error("The analysis ran out of memory. Use fewer models, or a generator with a SUBSAMPLE.")
            self.error = self.error or error
            self.cancel()

    def _place(self, learner: Learner, fit: Callable[[Learner], None]) -> None:
        """Fit here, or on the cluster if there is one."""
        if self._client is None:
            fit(learner)
            return
        from bayesloom.engine.running import cluster  # It needs Dask, which is optional.

        self._n_threads = min(cluster.count_threads(self._client), len(self._runs))
        with cluster.ClusterLearner(learner, self._client) as remote:
            fit(remote)

    def _prepare_and_refine(self) -> None:
        if self._refinement is not None and not self._stop[0]:
            self._status = "refining"
            self._models_ended.set()
            self._place(self._refinement.prepare(), self._refine)

    def _refine(self, learner: Learner) -> None:
        run = self._refining
        assert run is not None
        # Models that overran the limit do not take the refinement's time.
        run.seconds = (
            max(self._end - time.monotonic(), self._end - self._deadline, 1e-3) if self._end < np.inf else np.inf
        )
        with limited_to(self._all_threads):
            run.take_turn(learner, run.seconds)
        run.arrays = None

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
