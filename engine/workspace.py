"""An open database with its running analyses: everything that a statement acts on."""

import atexit
import os
import weakref
import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from bayesloom.engine.errors import Error
from bayesloom.engine.families import family_of, has_views, require_following
from bayesloom.engine.generator_overrides import GeneratorOverrides
from bayesloom.engine.notes import Caution, pass_on
from bayesloom.engine.overrides.ensemble import overriding
from bayesloom.engine.pool import Pool
from bayesloom.engine.population_rules import PopulationRules
from bayesloom.engine.protocol import Dataset, Ensemble, Learner, Plan, Stopped
from bayesloom.engine.rules.ensemble import keeping
from bayesloom.engine.running.jobs import Job, Refinement, checked_client, stop_all, useful_threads
from bayesloom.engine.running.runs import Checkpoint, Kept, Task
from bayesloom.engine.running.threads import count_threads
from bayesloom.engine.store import datasets, upkeep
from bayesloom.engine.store.catalog import CATALOG, MODELS, Catalog, Generator, ModelStatus, Population, best_of
from bayesloom.engine.store.database import Aborted, Database
from bayesloom.engine.store.opening import as_path
from bayesloom.engine.store.tables import ROWS, TABLES, Tables

# Models that differ this many times over in their iterations are worth a remark.
_UNEVEN = 20
_MOST_CATCH_UPS = 5
# A refinement is compared with no more models than these.
_MOST_COMPARED = 16

_open: "weakref.WeakSet[Workspace]" = weakref.WeakSet()


class Workspace:
    """Workers need the database's lock to save, so nothing here that waits may be called while holding it."""

    def __init__(self, path: str | os.PathLike[str] | None, seed: int, n_jobs: int | None, client: Any = None) -> None:
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise Error(f"The seed must be a whole number, 0 or more; it is {seed!r}.")
        self.seed = int(seed)
        self.client = checked_client(client)
        self.database = Database(path, count_threads(n_jobs))
        self.path = self.database.path
        self.tables = Tables(self.database)
        self.catalog = Catalog(self.database, self.tables)
        self.rules = PopulationRules(self.catalog)
        self.overrides = GeneratorOverrides(self.catalog)
        # A front end replaces these, to show each job as it starts and to pass on remarks.
        self.on_job: Callable[[Job], None] = lambda job: None
        self.on_note: Callable[[str], None] = pass_on
        # Each generator's latest job, by its id.
        self._jobs: dict[int, Job] = {}
        # While a job runs, the ensembles that hurried queries keep to, by generator id.
        self._held: dict[int, dict[Hashable, Ensemble]] = {}
        self._is_hurried = ContextVar("is_hurried", default=False)
        _open.add(self)

    @property
    def n_threads(self) -> int:
        """For analyses, queries and DuckDB alike."""
        return self.database.n_threads

    @n_threads.setter
    def n_threads(self, n_threads: int) -> None:
        self.database.n_threads = n_threads

    @property
    def revision(self) -> int:
        """Grows whenever a table, the catalog or a model changes."""
        return self.database.revision

    def jobs(self) -> list[Job]:
        return [job for job in list(self._jobs.values()) if not job.done]

    def job_of(self, generator: Generator) -> Job | None:
        job = self._jobs.get(generator.id)
        return None if job is None or job.done else job

    def stop(self) -> None:
        """Stop every analysis, and wait until each has saved what it finished."""
        stop_all(self.jobs())

    def stop_orphans(self) -> None:
        """Stop the analyses of generators that have been dropped."""
        with self.database.lock:
            living = {generator.id for generator in self.catalog.generators()}
            orphans = [job for id_, job in self._jobs.items() if id_ not in living]
        stop_all(orphans, timeout=1)

    def settle(self, generator: Generator, models_only: bool = False) -> None:
        """Wait for the generator's analysis. If it failed and nobody has been told, its error is raised."""
        if (job := self._jobs.get(generator.id)) is not None and not (job.done and job.is_reported):
            job.wait(models_only=models_only)

    @contextmanager
    def idle(self, generator: Generator | None = None, stop: bool = False) -> Iterator[None]:
        """Hold the database once the generator's analysis, by default every one, has ended or been stopped."""
        while True:
            with self.database.lock:
                running = [job for job in self.jobs() if generator is None or job is self.job_of(generator)]
                if not running:
                    yield
                    return
            if stop:
                stop_all(running)
            for job in running:
                job.join()

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """Hold the database in order to undo the user's transaction. Any analysis that is running began inside it."""
        with self.idle(stop=True):
            self._jobs = {id_: job for id_, job in self._jobs.items() if not isinstance(job.error, Aborted)}
            yield

    @contextmanager
    def without_waiting(self) -> Iterator[None]:
        """In this thread, let queries go before any job, and never wait for one or start a first fit.

        They answer from the models saved so far. Once all have been fitted, they keep to the same ones until the
        job ends, so that a click on a cluster means the cluster that was drawn.
        """
        for job in self.jobs():
            job.give_way()
        token = self._is_hurried.set(True)
        try:
            yield
        finally:
            self._is_hurried.reset(token)

    def dataset(self, population: Population) -> Dataset:
        """Today's table, encoded. The columns are shared, and read-only."""

        def read() -> Dataset:
            variables = self.catalog.variables(population)
            return datasets.remembering(
                datasets.read(self.tables, population.table, variables, design=population.design)
            )

        topics = [CATALOG, TABLES, (ROWS, population.table.lower())]
        return self.database.cached(("dataset", population.id), topics, read)

    def training_data(self, generator: Generator) -> Dataset:
        """The rows and variables that the generator is fitted to, as they are now."""
        with self.database.lock:
            upkeep.narrow_variables(self.catalog, population := self.catalog.population_of(generator))
            variables = datasets.variables_of(generator, self.catalog.variables(population))
            return datasets.read_for_fitting(self.tables, population, variables, generator, self.n_threads)

    def model_seed(self, generator: Generator, number: int) -> tuple[int, ...]:
        return *self._seed_of(generator), number, self.catalog.models(generator)[number].iterations

    def _seed_of(self, generator: Generator) -> tuple[int, int]:
        return self.seed, zlib.crc32(generator.name.lower().encode())

    def analyze(
        self,
        generator: Generator,
        numbers: Sequence[int] | None,
        plan: Plan | Callable[[Dataset], Plan],
        checkpoint: Checkpoint | None = None,
        quiet: bool = False,
        refines: bool = True,
    ) -> Job:
        """Start fitting some of a generator's models, by default all, once its earlier job has ended.

        If it `refines`, the job then brings the generator's refinement up to date.
        """
        self.settle(generator)
        with self.idle(generator):
            chosen, dataset = self.existing(generator, numbers), self.training_data(generator)
            require_following(family_of(generator), generator.settings.options, dataset)

            def prepare() -> Learner:
                return family_of(generator).learner(dataset, generator.settings.options, self.seed)

            def on_end(job: Job) -> None:
                self._held.pop(generator.id, None)
                if job.progress.status == "stopped":
                    self.catalog.mark_stopped(generator, chosen)
                self.database.flush()

            self._held[generator.id] = self._loaded(generator)
            read, statuses = partial(self.catalog.read_model, generator), self.catalog.models(generator)
            job = self._jobs[generator.id] = Job(
                prepare,
                [
                    Task(number, partial(read, number), self.model_seed(generator, number), _kept(statuses[number]))
                    for number in chosen
                ],
                limits := plan if isinstance(plan, Plan) else plan(dataset),
                partial(self.catalog.write_model, generator, self.catalog.population_of(generator).revision),
                useful_threads(dataset, self.n_threads),
                checkpoint=checkpoint,
                title=generator.name,
                names=[variable.name for variable in dataset.variables],
                on_end=on_end,
                client=self.client,
                refinement=self._refinement(generator, dataset, limits.seconds) if refines else None,
            )
        if not quiet:
            self.on_job(job)
        return job

    def _refinement(self, generator: Generator, dataset: Dataset, seconds: float | None) -> Refinement | None:
        """None if the generator has none, or if it is up to date and fully trained."""
        family, catalog = family_of(generator), self.catalog
        revision = catalog.population_of(generator).revision
        if not family.refines(generator.settings.options) or catalog.refinement(generator) == (revision, 1):
            return None
        refiner = family.refiner(dataset, int(np.random.default_rng(self._seed_of(generator)).integers(2**63)))

        def prepare() -> Learner:
            with self.database.lock:
                statuses = catalog.models(generator)
                numbers = best_of(
                    statuses, [number for number, status in statuses.items() if status.revision == revision]
                )
                models, previous = (
                    catalog.read_models(generator, numbers[:_MOST_COMPARED]),
                    catalog.read_refinement(generator),
                )
            if not models:
                raise Stopped
            return refiner.learner(list(models.values()), len(statuses), previous)

        save = partial(catalog.write_refinement, generator, revision)
        return Refinement(refiner.seconds_within(seconds, dataset), prepare, save)

    def existing(self, generator: Generator, numbers: Sequence[int] | None, offset: int | None = None) -> list[int]:
        """The models' numbers, by default all; an error if one is not there."""
        models = self.catalog.models(generator)
        if not models:
            raise Error(
                f"Generator {generator.name!r} has no models. Run INITIALIZE 16 MODELS FOR {generator.name}.", offset
            )
        for number in numbers or ():
            if number not in models:
                raise Error(f"Generator {generator.name!r} has no model {number}.", offset)
        return list(models) if numbers is None else sorted(set(numbers))

    def answering(self, population: Population, generator: Generator | None = None) -> list[Generator]:
        """The generator named; or else every CrossCat generator that has models, or the only one there is."""
        if generator is not None:
            if generator.population_id != population.id:
                raise Error(f"Generator {generator.name!r} does not model population {population.name!r}.")
            return [generator]
        if not (generators := self.catalog.generators(population)):
            raise Error(f"Population {population.name!r} has no generator. Run CREATE GENERATOR FOR {population.name}.")
        crosscats = [known for known in generators if has_views(known)]
        if not crosscats and len(generators) > 1:
            choices = " or ".join(f"MODELED BY {known.name}" for known in generators)
            raise Error(f"Population {population.name!r} has several generators. Say {choices}.")
        return [known for known in crosscats if self.catalog.models(known)] or crosscats or generators

    def ensemble(
        self, population: Population, generator: Generator | None, numbers: Sequence[int] | None, plain: bool = False
    ) -> Ensemble:
        """The models that answer a query, fitted first if they never were. Generators count equally.

        They follow their generators' overrides, and keep the population's rules. A question about views or clusters
        asks for the `plain` models, which do neither, and need not wait for their refinement.
        """
        generators = self.answering(population, generator)
        overrides = [None if plain else self.overrides.of(member) for member in generators]
        members = tuple(self._ensemble(member, numbers, plain) for member in generators)
        if len(members) == 1 and plain:
            return members[0]

        def combine() -> Ensemble:
            rules = self.rules.of(population) if any(overrides) else []
            overridden = [overriding(*pair, rules) for pair in zip(members, overrides, strict=True)]
            pooled = overridden[0] if len(members) == 1 else Pool(overridden)
            return pooled if plain else keeping(pooled, self.rules.of(population), self.catalog.variables(population))

        topics = [CATALOG, *((MODELS, member.id) for member in self.catalog.generators(population))]
        return self.database.cached(("pool", plain, *map(id, (*members, *overrides))), topics, combine)

    def ready(self, generator: Generator, named: Sequence[int] | None) -> list[int]:
        """Bring models up to date with the population's table, and give the numbers of those that are."""
        is_hurried = self._is_hurried.get()
        # Another thread may edit the table meanwhile.
        for _ in range(0 if is_hurried and self.job_of(generator) else _MOST_CATCH_UPS):
            if not is_hurried:
                job = self.job_of(generator)
                awaited = job if job and job.progress.status not in ("stopping", "stopped") else None
                self.settle(generator, models_only=True)
                # Whoever pressed Stop does not want the statement that was waiting to start it all again.
                has_any = any(status.revision is not None for status in self.catalog.models(generator).values())
                if awaited and awaited.progress.status == "stopped" and not has_any:
                    raise Error(f"The analysis of {generator.name!r} was stopped before any model could answer.")
            statuses, wanted = self.catalog.models(generator), self._wanted(generator, named)
            revision = self.catalog.population_of(generator).revision
            unfitted = [number for number in wanted if _awaits_first_fit(statuses[number]) and not is_hurried]
            outdated = [
                number
                for number in wanted
                if statuses[number].revision not in (None, revision) and number not in unfitted
            ]
            for numbers, plan in ((unfitted, Plan()), (outdated, Plan(iterations=0))):
                if numbers:
                    is_first = numbers is unfitted
                    job = self.analyze(generator, numbers, plan, quiet=not is_first, refines=is_first)
                    if is_hurried:
                        job.wait_as_step()
                    else:
                        job.wait(models_only=is_first)
            if revision == self.catalog.population_of(generator).revision:
                break
        if numbers := self._current(generator, named):
            return numbers
        if any(status.revision is not None for status in self.catalog.models(generator).values()) and named is None:
            raise Error(f"The table has changed since the models of {generator.name!r} were fitted. Run it again.")
        raise Error(f"No model of {generator.name!r} has been fitted yet. Run ANALYZE {generator.name}.")

    def _wanted(self, generator: Generator, named: Sequence[int] | None) -> list[int]:
        """A model whose first fit was stopped is left out, unless it is named or there is none better."""
        statuses, numbers = self.catalog.models(generator), self.existing(generator, named)
        if named is None and any(status.revision is not None for status in statuses.values()):
            going_on = [number for number in numbers if not statuses[number].stopped]
            has_whole = any(status.iterations for status in statuses.values())
            return (
                going_on
                if has_whole
                else [number for number in numbers if number in going_on or statuses[number].is_draft]
            )
        return numbers

    def _current(self, generator: Generator, named: Sequence[int] | None) -> list[int]:
        with self.database.lock:
            statuses, revision = self.catalog.models(generator), self.catalog.population_of(generator).revision
            current = [number for number in self.existing(generator, named) if statuses[number].revision == revision]
            return best_of(statuses, current) if named is None else current

    def _is_refinement_outdated(self, generator: Generator) -> bool:
        """One that was never finished is left for the next ANALYZE."""
        with self.database.lock:
            status, revision = self.catalog.refinement(generator), self.catalog.population_of(generator).revision
            return status is not None and status.effort > 0 and status.revision != revision

    def _catch_up_refinement(self, generator: Generator) -> None:
        """A hurried query only starts the work, and the plain models answer meanwhile."""
        if not self._is_hurried.get():
            self.settle(generator)
        if self._is_refinement_outdated(generator) and not self.job_of(generator):
            job = self.analyze(generator, [], Plan(iterations=0), quiet=True)
            if not self._is_hurried.get():
                job.wait()

    def _ensemble(self, generator: Generator, named: Sequence[int] | None, plain: bool) -> Ensemble:
        is_hurried = self._is_hurried.get()
        while True:
            numbers = self.ready(generator, named)
            if not plain:
                self._catch_up_refinement(generator)
            with self.database.lock:
                # Another thread may have changed the population since.
                if numbers == self._current(generator, named):
                    status, revision = (
                        self.catalog.refinement(generator),
                        self.catalog.population_of(generator).revision,
                    )
                    is_refined = not plain and status is not None and status.revision == revision and status.effort > 0
                    loaded, key = self._loaded(generator), (revision, is_refined, *numbers)
                    if is_hurried and self.job_of(generator) and numbers == self.existing(generator, named):
                        loaded = self._held.get(generator.id, loaded)
                    if key not in loaded:
                        loaded[key] = self._load(generator, numbers, is_refined)
                    break
        if not is_hurried:
            self._remark_on(generator, numbers, are_named=named is not None)
        if not (is_hurried or plain or is_refined) and family_of(generator).refines(generator.settings.options):
            is_weighted = self.catalog.population_of(generator).weights is not None
            fault = "ignores the weights" if is_weighted else "can miss clear effects"
            note = f"Plain CrossCat answers, and {fault}. ANALYZE {generator.name} refines the models."
            self.on_note(Caution(note) if is_weighted else note)
        return loaded[key]

    def _loaded(self, generator: Generator) -> dict[Hashable, Ensemble]:
        """The ensembles that have been read since the generator's models last changed."""
        return self.database.cached(("ensembles", generator.id), [CATALOG, (MODELS, generator.id)], dict)

    def _load(self, generator: Generator, numbers: Sequence[int], is_refined: bool) -> Ensemble:
        variables = datasets.variables_of(generator, self.catalog.variables(self.catalog.population_of(generator)))
        refinement = self.catalog.read_refinement(generator) if is_refined else None
        return family_of(generator).load(self.catalog.read_models(generator, numbers), variables, refinement)

    def _remark_on(self, generator: Generator, numbers: Sequence[int], are_named: bool) -> None:
        statuses = self.catalog.models(generator)
        iterations = [status.iterations for status in statuses.values()] or [0]
        if any(statuses[number].is_draft for number in numbers):
            note = f"The first fit was stopped, so this is a rough answer. ANALYZE {generator.name} goes on from there."
            self.on_note(Caution(note))
        elif are_named:
            return
        elif len(numbers) < len(statuses):
            note = f"{len(numbers)} of {len(statuses)} models answer; ANALYZE {generator.name} fits the others."
            self.on_note(Caution(note))
        elif has_views(generator) and max(iterations) > _UNEVEN * max(min(iterations), 1):
            self.on_note(
                f"The models of {generator.name!r} are unevenly trained, with {min(iterations):,} to "
                f"{max(iterations):,} iterations. ANALYZE the newer ones to even them out."
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Copy everything to a new file, once the running analyses have ended."""
        with self.idle():
            if self.database.in_transaction:
                raise Error("A transaction is open. COMMIT or ROLLBACK it before saving.")
            self.tables.save(as_path(path))

    def close(self) -> None:
        """A worker that has not stopped within a few seconds is left behind, and can save nothing more."""
        stop_all(self.jobs(), timeout=5)
        self.database.close()


def _kept(status: ModelStatus) -> Kept:
    return "nothing" if status.revision is None else "draft" if status.is_draft else "whole"


def _awaits_first_fit(status: ModelStatus) -> bool:
    """A draft that nobody stopped is the checkpoint of a kernel that was killed."""
    return status.revision is None or (status.is_draft and not status.stopped)


@atexit.register
def _close_files() -> None:
    """Python may exit without freeing a connection, which would leave a file's latest changes in its log."""
    for workspace in list(_open):
        if workspace.path:
            workspace.close()
