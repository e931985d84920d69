"""Fitting models on background threads, one model a thread."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Arrays, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.protocol import Dataset, Learner, Monitor, Plan, Stopped
from bayesloom.engine.running.budget import JobBudget, share_of
from bayesloom.engine.running.daemons import Daemon
from bayesloom.engine.running.progress import report
from bayesloom.engine.running.runs import Checkpoint, Run, Task
from bayesloom.engine.running.threads import limited_to

# Long enough for a click to be answered and drawn.
_PAUSE_SECONDS = 0.4
_CELLS_PER_THREAD = 10_000
_ENDINGS = ("done", "stopped", "failed")
# A refinement's share of the progress bar.
_REFINING_SHARE = 0.35


class Refinement(NamedTuple):
    """What a job fits once all its models are saved."""

    # Roughly how long it takes if nothing limits it.
    seconds: float
    prepare: Callable[[], Learner]
    save: Callable[[Arrays], None]


@dataclass(frozen=True)
class Progress:
    """A job at one moment, as `Job.progress` gives it.

    Attributes
    ----------
    status : str
        "preparing", "running", "refining", "stopping", "done", "stopped" or "failed".
    fraction : float
        How much of the job is done, from 0 to 1.
    n_finished : int
        How many models have had all their iterations, or all their time.
    n_models : int
        How many models the job fits.
    elapsed : float
        Seconds since the job began, or from its start to its end.
    seconds_left : float or None
        An estimate of the time to the end. None until there is something to estimate it from.
    traces : mapping of int to sequence of (float, float)
        By model number: pairs of the fraction done and the mean log-density of a row. Once the job has ended, only
        of the models that are stored.
    views : mapping of int to ndarray of shape (n_variables,)
        By model number: each variable's view, in the order of `Job.names`. Once the job has ended, only of the models
        that answer queries.
    direct_dependence : ndarray of shape (n_variables, n_variables) or None
        The probability that each pair is related, from its two columns alone. None until it is known, and where the
        generator has none.
    n_whole : int
        How many of the models are stored with their first iteration complete.
    n_drafts : int
        How many are stored as drafts, from part of the way through it.
    """

    status: str
    fraction: float
    n_finished: int
    n_models: int
    elapsed: float
    seconds_left: float | None
    traces: Mapping[int, Sequence[tuple[float, float]]]
    views: Mapping[int, Ints]
    direct_dependence: Floats | None
    n_whole: int
    n_drafts: int


class Job:
    """An analysis that runs in the background. `Connection.start` makes one, already running.

    Models take turns of growing length, so that whenever a long run is stopped, all have had a like share. A job never
    prints or warns: its error waits for `wait`.

    Attributes
    ----------
    title : str
        What is being analysed, for display.
    names : sequence of str
        The variables, in the order of `Progress.views`.
    error : Exception or None
        Why the job failed, if it has.
    is_reported : bool
        Whether `wait` has raised that error, so that nobody else need pass it on.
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
        """Start the job. `prepare` makes the learner, on the job's own thread.

        `plan.seconds` is for the whole job. `save` gets a model's number, arrays and new iterations. With a Dask
        `client`, models are fitted on its workers, as many at once as they have threads.
        """
        self._client = client
        self.title = title
        self.names = names
        self.error: Exception | None = None
        self.is_reported = False
        self._n_threads, self._all_threads = min(n_threads, len(tasks)), n_threads
        # With fewer models than threads, each fit may use the spare ones.
        self._threads_each = n_threads // max(self._n_threads, 1)
        self._stop, self._resume_at = np.zeros(1, np.uint8), np.zeros(1)
        self._started = self._fitting_since = time.monotonic()
        self._budget = JobBudget(plan.seconds, refinement.seconds if refinement else 0)
        refinement = refinement if self._budget.affords_refinement else None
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
        self._prepare = prepare
        Daemon("job", lambda: self._run(on_end), self.cancel).start()

    @property
    def done(self) -> bool:
        """Whether the job has ended, be it finished, stopped or failed."""
        return self._ended.is_set()

    @property
    def progress(self) -> Progress:
        """How far the job has got, as a `Progress` that does not change afterwards."""
        now = self._ended_at or time.monotonic()
        fraction = float(np.mean([run.fraction for run in self._runs] or 1))
        if self._status == "running" and (seconds_left := self._budget.seconds_left_for_models):
            fraction = max(fraction, share_of(spent := now - self._fitting_since, spent + seconds_left))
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
        """The seconds that remain of the job's time limit; infinite if it has none."""
        return self._budget.seconds_left

    @property
    def iterations_left(self) -> float:
        """The iterations that remain for the model with the most to do; infinite if only time limits it."""
        return max((run.iterations_left for run in self._runs), default=0)

    def cancel(self) -> None:
        """Ask the job to stop, and return at once.

        Every whole iteration is kept, and a draft of any first one. `wait` returns once that is saved.
        """
        self._stop[0] = 1

    def give_way(self) -> None:
        """Pause the fitting for a moment, to leave the processor to something interactive."""
        # A lower priority would not do: it does not count against a browser's.
        self._resume_at[0] = time.monotonic() + _PAUSE_SECONDS

    def join(self, timeout: float | None = None, models_only: bool = False) -> bool:
        """Block until the job ends, without raising its error. A keyboard interrupt stops the job.

        Parameters
        ----------
        timeout : float, optional
            The most seconds to block for. By default there is no limit.
        models_only : bool, default False
            Return as soon as the models are saved, while their refinement may still be training.

        Returns
        -------
        bool
            False if the timeout came first.
        """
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
        """Block until the job ends, and raise its error if it has failed. A keyboard interrupt stops the job.

        Parameters
        ----------
        timeout : float, optional
            The most seconds to block for. By default there is no limit.
        models_only : bool, default False
            Return as soon as the models are saved, while their refinement may still be training.

        Returns
        -------
        bool
            Whether the whole job has ended.

        Raises
        ------
        Exception
            The job's `error`.
        """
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
            self._attempt(lambda: self._fit_here_or_remotely(self._prepare(), self._fit_all))
        for run in self._runs:
            run.arrays = None
        self._attempt(self._prepare_and_refine)
        # A job that has ended may be kept for its status, and should not keep the table too.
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
        """Do some work. If it is stopped or fails, stop the whole job, and keep the first error."""
        try:
            work()
        except Stopped:
            self.cancel()
        except Exception as error:
            if isinstance(error, MemoryError):
                error = Error("The analysis ran out of memory. Use fewer models, or a generator with a SUBSAMPLE.")
            self.error = self.error or error
            self.cancel()

    def _fit_here_or_remotely(self, learner: Learner, fit: Callable[[Learner], None]) -> None:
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
            self._fit_here_or_remotely(self._refinement.prepare(), self._refine)

    def _refine(self, learner: Learner) -> None:
        run = self._refining
        assert run is not None
        run.seconds = self._budget.seconds_for_refinement
        with limited_to(self._all_threads):
            run.take_turn(learner, run.seconds)
        run.arrays = None

    def _fit_all(self, learner: Learner) -> None:
        self._status, self._fitting_since = "running", time.monotonic()
        seconds = self._budget.seconds_per_model(len(self._runs), max(self._n_threads, 1))
        for run in self._runs:
            run.seconds = seconds
        workers = [
            Daemon("fit", lambda: self._attempt(lambda: self._take_turns(learner))) for _ in range(self._n_threads)
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()

    def _take_turns(self, learner: Learner) -> None:
        """Give a turn to each model that is next in the queue, until none is left."""
        while not self._stop[0]:
            try:
                run = self._queue.popleft()
            except IndexError:
                return
            n_waiting = sum(not other.has_begun for other in self._runs)
            with self._budget.time_turn(n_waiting, self._n_threads) as seconds, limited_to(self._threads_each):
                run.take_turn(learner, seconds)
            if not run.is_finished:
                self._queue.append(run)


def useful_threads(dataset: Dataset, n_threads: int) -> int:
    """How many of these threads to fit with. A small table's fit is mostly Python, where more fight over the GIL."""
    return min(n_threads, 2 + len(dataset.rowids) * len(dataset.variables) // _CELLS_PER_THREAD)


def checked_client(client: Any) -> Any:
    """Return `client`, having checked that it is Dask's or None. Dask is imported only if one is given."""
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
