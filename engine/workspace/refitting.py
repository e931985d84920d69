"""Before a query is answered, fits the models that never were, and updates those whose table has been edited."""

from collections.abc import Sequence

from bayesloom.engine.errors import Error
from bayesloom.engine.protocol import Plan
from bayesloom.engine.store.catalog import Catalog, Generator, ModelStatus, prefer_whole_models
from bayesloom.engine.workspace.analyses import Analyses
from bayesloom.engine.workspace.jobs import JobRegistry
from bayesloom.engine.workspace.selection import select_models

# Another thread may edit the table during each update.
_MOST_UPDATES = 5


class Refitter:
    """A model is current when it was saved at its population's revision, which grows with each edit of the table."""

    def __init__(self, catalog: Catalog, jobs: JobRegistry, analyses: Analyses) -> None:
        self._catalog, self._jobs, self._analyses = catalog, jobs, analyses

    def update_models(self, generator: Generator, named: Sequence[int] | None) -> list[int]:
        """Make the models named, by default all, current as far as they can be. Gives the numbers of those that are."""
        if self._jobs.may_wait or not self._jobs.running_for(generator):
            for _ in range(_MOST_UPDATES):
                if self._jobs.may_wait:
                    self._wait_for_models(generator)
                revision = self._revision(generator)
                self._fit_missing_and_outdated(generator, named, revision)
                if revision == self._revision(generator):
                    break
        if numbers := self.current_models(generator, named):
            return numbers
        if named is None and self._has_saved_model(generator):
            raise Error(f"The table has changed since the models of {generator.name!r} were fitted. Run it again.")
        raise Error(f"No model of {generator.name!r} has been fitted yet. Run ANALYZE {generator.name}.")

    def update_refinement(self, generator: Generator) -> None:
        """Retrain a refinement whose table or models have changed. A query that may not wait only starts the work."""
        if self._jobs.may_wait:
            self._jobs.wait_for(generator)
        if self._is_refinement_outdated(generator) and not self._jobs.running_for(generator):
            job = self._analyses.start(generator, [], Plan(iterations=0), quiet=True)
            if self._jobs.may_wait:
                job.wait()

    def current_models(self, generator: Generator, named: Sequence[int] | None) -> list[int]:
        with self._catalog.database.lock:
            statuses, revision = self._catalog.models(generator), self._revision(generator)
            numbers = select_models(self._catalog, generator, named)
            current = [number for number in numbers if statuses[number].revision == revision]
            return prefer_whole_models(statuses, current) if named is None else current

    def has_current_refinement(self, generator: Generator) -> bool:
        status = self._catalog.refinement(generator)
        return status is not None and status.effort > 0 and status.revision == self._revision(generator)

    def _is_refinement_outdated(self, generator: Generator) -> bool:
        """One that was never finished is not: it is left for the next ANALYZE."""
        with self._catalog.database.lock:
            status = self._catalog.refinement(generator)
            return status is not None and status.effort > 0 and status.revision != self._revision(generator)

    def _wait_for_models(self, generator: Generator) -> None:
        job = self._jobs.running_for(generator)
        awaited = job if job and job.progress.status not in ("stopping", "stopped") else None
        self._jobs.wait_for(generator, models_only=True)
        # Whoever pressed Stop does not want the statement that was waiting to start it all again.
        if awaited and awaited.progress.status == "stopped" and not self._has_saved_model(generator):
            raise Error(f"The analysis of {generator.name!r} was stopped before any model could answer.")

    def _fit_missing_and_outdated(self, generator: Generator, named: Sequence[int] | None, revision: int) -> None:
        statuses, wanted = self._catalog.models(generator), self._wanted_models(generator, named)
        unfitted = [number for number in wanted if self._jobs.may_wait and _awaits_first_fit(statuses[number])]
        outdated = [
            number for number in wanted if statuses[number].revision not in (None, revision) and number not in unfitted
        ]
        if unfitted:
            self._analyses.start(generator, unfitted, Plan()).wait(models_only=True)
        if outdated:
            job = self._analyses.start(generator, outdated, Plan(iterations=0), quiet=True, refines=False)
            if self._jobs.may_wait:
                job.wait()
            else:
                job.wait_as_step()

    def _wanted_models(self, generator: Generator, named: Sequence[int] | None) -> list[int]:
        """The models to update. One whose first fit was stopped is left out, unless it is named or none is better."""
        statuses, numbers = self._catalog.models(generator), select_models(self._catalog, generator, named)
        if named is not None or not self._has_saved_model(generator):
            return numbers
        takes_drafts = not any(status.iterations for status in statuses.values())
        return [
            number for number in numbers if not statuses[number].stopped or (takes_drafts and statuses[number].is_draft)
        ]

    def _has_saved_model(self, generator: Generator) -> bool:
        return any(status.revision is not None for status in self._catalog.models(generator).values())

    def _revision(self, generator: Generator) -> int:
        return self._catalog.population_of(generator).revision


def _awaits_first_fit(status: ModelStatus) -> bool:
    """A draft that nobody stopped is the checkpoint of a kernel that was killed."""
    return status.revision is None or (status.is_draft and not status.stopped)
