"""Fitting models on a Dask cluster.

A job keeps one thread for each of the cluster's, and works as it does locally. Each thread's `fit`
runs as a task on a worker, while its monitor is mirrored here.
"""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Arrays, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.protocol import UNFINISHED, Learner, Monitor, Plan, Stopped
from bayesloom.engine.running.daemons import Daemon
from bayesloom.engine.running.threads import limited_to

try:
    import distributed
except ImportError:
    raise Error('A cluster needs Dask. In the bayesloom folder, run: pip install ".[dask]"') from None

_POLL_SECONDS = 0.15
# How often a worker offers its model for a checkpoint.
_SNAPSHOT_SECONDS = 5.0
# After Stop, how long to wait for a worker's last iterations before going on without them.
_STOP_SECONDS = 0.7


def connect_to(address: str) -> Any:
    try:
        return distributed.Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise Error(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None


def require_client(client: Any) -> None:
    if not isinstance(client, distributed.Client):
        raise Error(f"client must be a dask.distributed.Client; it is a {type(client).__name__}.")


def count_threads(client: Any) -> int:
    with _explain_failures(client):
        if not (n_threads := sum(client.nthreads().values())):
            raise Error("The Dask cluster has no workers yet. Wait for some with client.wait_for_workers(1).")
    return int(n_threads)


@contextlib.contextmanager
def _explain_failures(client: Any) -> Iterator[None]:
    """Turn the loss of the scheduler or of workers into an error that says what to do."""
    lost = Error("The Dask scheduler is gone. Checkpoints are kept: connect again, and ANALYZE carries on from them.")
    if client.status != "running":
        raise lost
    try:
        yield
    except distributed.KilledWorker:
        raise Error("Dask's workers died several times over one model. They may need more memory.") from None
    except (OSError, distributed.CancelledError):
        raise lost from None


class _Snapshot(NamedTuple):
    n_iterations: int
    arrays: Arrays


class _WorkerReport(NamedTuple):
    fraction: float
    trace: list[tuple[float, float]]
    view_of: Ints | None
    direct_dependence: Floats | None
    # None if there is none since the last report.
    snapshot: _Snapshot | None


@dataclass
class _WorkerFit:
    """One running task, on its worker."""

    monitor: Monitor = field(default_factory=Monitor)
    n_iterations: int = 0
    pack: Callable[[], Arrays] | None = None
    snapshots: list[_Snapshot] = field(default_factory=list)
    packed_at: float = field(default_factory=time.monotonic)

    def on_iteration(self, pack: Callable[[], Arrays]) -> None:
        self.n_iterations += 1
        self.on_draft(pack)

    def on_draft(self, pack: Callable[[], Arrays]) -> None:
        self.pack = pack
        if time.monotonic() - self.packed_at > _SNAPSHOT_SECONDS:
            self.snapshots[:], self.packed_at = [_Snapshot(self.n_iterations, pack())], time.monotonic()

    def report(self) -> _WorkerReport:
        snapshot = self.snapshots.pop() if self.snapshots else None
        monitor = self.monitor
        return _WorkerReport(
            monitor.fraction, list(monitor.trace), monitor.view_of, monitor.direct_dependence, snapshot
        )


class _LearnerPlugin(distributed.WorkerPlugin):  # type: ignore[misc]
    """Carries the learner. Dask gives a plugin once to every worker, those that join later too."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.fits: dict[str, _WorkerFit] = {}


def _fit_on_worker(
    plugin_name: str, key: str, previous: Arrays | None, plan: Plan, rng: np.random.Generator
) -> tuple[_WorkerReport, np.random.Generator | None]:
    """Run one fit. Returns the last report, and the generator as the fit left it, or None if it was stopped."""
    plugin = distributed.get_worker().plugins[plugin_name]
    fit = plugin.fits[key] = _WorkerFit()
    fit.monitor.on_iteration, fit.monitor.on_draft = fit.on_iteration, fit.on_draft
    try:
        with limited_to(1):
            arrays, is_whole = plugin.learner.fit(previous, plan, rng, fit.monitor), True
    except Stopped:
        arrays, is_whole = fit.pack and fit.pack(), False
    finally:
        del plugin.fits[key]
    return fit.report()._replace(snapshot=arrays and _Snapshot(fit.n_iterations, arrays)), rng if is_whole else None


def _poll_worker(plugin_name: str, stop: bool, dask_worker: Any) -> dict[str, _WorkerReport]:
    fits = dict(dask_worker.plugins[plugin_name].fits)
    for fit in fits.values():
        fit.monitor.stop[0] |= stop
    return {key: fit.report() for key, fit in fits.items()}


class ClusterLearner:
    """Runs a learner's fits on Dask's workers. As a context manager, it takes the table off them at the end."""

    def __init__(self, learner: Learner, client: Any) -> None:
        self._client = client
        self._name = f"bayesloom-{uuid.uuid4().hex}"
        self._inboxes: dict[str, list[_WorkerReport]] = {}
        self._is_stopping = False
        self._closed = threading.Event()
        with _explain_failures(client):
            client.register_plugin(_LearnerPlugin(learner), name=self._name)
        Daemon("poll", self._poll).start()

    def __enter__(self) -> "ClusterLearner":
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()

    def _poll(self) -> None:
        # A call that fails is not reported from here: each task's own future tells its thread.
        with contextlib.suppress(Exception):
            while not (is_closed := self._closed.wait(_POLL_SECONDS)):
                self._exchange(self._is_stopping)
            self._exchange(is_closed)
            self._client.unregister_worker_plugin(self._name)

    def _exchange(self, stop: bool) -> None:
        for reports in self._client.run(_poll_worker, self._name, stop, on_error="ignore").values():
            for key, report in reports.items():
                self._inboxes.get(key, []).append(report)

    def fit(self, previous: Arrays | None, plan: Plan, rng: np.random.Generator, monitor: Monitor) -> Arrays:
        """Fit one model on a worker. If that dies, Dask runs the task again, to the same result."""
        key, mirror, ended = f"{self._name}-{uuid.uuid4().hex}", _MonitorMirror(monitor), threading.Event()
        inbox = self._inboxes[key] = []
        give_up_at = np.inf
        with _explain_failures(self._client):
            future = self._client.submit(_fit_on_worker, self._name, key, previous, plan, rng, key=key)
            future.add_done_callback(lambda future: ended.set())
            try:
                while not ended.wait(0.02):
                    while inbox:
                        mirror.show(inbox.pop(0))
                    if monitor.stop[0]:
                        self._is_stopping, give_up_at = True, min(give_up_at, time.monotonic() + _STOP_SECONDS)
                    if time.monotonic() > give_up_at:
                        raise Stopped
                report, advanced = future.result()
            finally:
                del self._inboxes[key]
                future.release()
        mirror.show(report)
        if advanced is None:
            raise Stopped
        rng.bit_generator.state = advanced.bit_generator.state
        return dict(report.snapshot.arrays)


class _MonitorMirror:
    """Replays a worker's reports on the local monitor."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._n_iterations = 0

    def show(self, report: _WorkerReport) -> None:
        monitor = self._monitor
        monitor.fraction, monitor.trace[:], monitor.view_of, monitor.direct_dependence = report[:4]
        if (snapshot := report.snapshot) is not None:
            if UNFINISHED in snapshot.arrays and not self._n_iterations:
                monitor.on_draft(lambda: snapshot.arrays)
            # A task that is run again counts from nothing, and its repeats must not count twice.
            while self._n_iterations < snapshot.n_iterations:
                self._n_iterations += 1
                monitor.on_iteration(lambda: snapshot.arrays)
