"""Which analyses are running, and the ways to wait for them, stop them or go before them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from bayesloom.engine.running.jobs import Job, stop_all
from bayesloom.engine.store.catalog import Catalog, Generator
from bayesloom.engine.store.database import Aborted


class JobRegistry:
    """Each generator's latest job. At most one job of a generator runs at a time."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._database = catalog, catalog.database
        self._latest: dict[int, Job] = {}
        self._may_wait = ContextVar("may_wait", default=True)

    def add(self, generator: Generator, job: Job) -> None:
        self._latest[generator.id] = job

    def running(self) -> list[Job]:
        return [job for job in list(self._latest.values()) if not job.done]

    def running_for(self, generator: Generator) -> Job | None:
        job = self._latest.get(generator.id)
        return None if job is None or job.done else job

    def wait_for(self, generator: Generator, models_only: bool = False) -> None:
        """Wait for the generator's analysis. If it failed and nobody has been told, its error is raised."""
        if (job := self._latest.get(generator.id)) is not None and not (job.done and job.is_reported):
            job.wait(models_only=models_only)

    def stop(self, timeout: float | None = None) -> None:
        """Stop every analysis, and wait until each has saved what it finished."""
        stop_all(self.running(), timeout)

    def stop_orphans(self) -> None:
        """Stop the analyses of generators that have been dropped."""
        with self._database.lock:
            living = {generator.id for generator in self._catalog.generators()}
            orphans = [job for id_, job in self._latest.items() if id_ not in living]
        stop_all(orphans, timeout=1)

    @contextmanager
    def idle(self, generator: Generator | None = None, stop: bool = False) -> Iterator[None]:
        """Hold the database once the generator's analysis, by default every one, has ended or been stopped."""
        while True:
            with self._database.lock:
                running = [job for job in self.running() if generator is None or job is self.running_for(generator)]
                if not running:
                    yield
                    return
            if stop:
                stop_all(running)
            for job in running:
                job.join()

    @contextmanager
    def stopped_for_rollback(self) -> Iterator[None]:
        """Hold the database in order to undo the user's transaction. Any analysis that is running began inside it."""
        with self.idle(stop=True):
            self._latest = {id_: job for id_, job in self._latest.items() if not isinstance(job.error, Aborted)}
            yield

    @property
    def may_wait(self) -> bool:
        """Whether a query in this thread may wait for a job. It may, but within `without_waiting`."""
        return self._may_wait.get()

    @contextmanager
    def without_waiting(self) -> Iterator[None]:
        """In this thread, let queries go before any job, and never wait for one or start a first fit.

        They answer from the models saved so far. Once all have been fitted, they keep to the same ones until the
        job ends, so that a click on a cluster means the cluster that was drawn.
        """
        for job in self.running():
            job.give_way()
        token = self._may_wait.set(False)
        try:
            yield
        finally:
            self._may_wait.reset(token)
