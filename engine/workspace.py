"""An open database with its running analyses: everything that a statement acts on."""

import os
import zlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bayesloom.engine.errors import Error
from bayesloom.engine.families import FAMILIES
from bayesloom.engine.inference.pool import Pool
from bayesloom.engine.jobs import Checkpoint, Job, Task
from bayesloom.engine.protocol import Dataset, Ensemble, Learner, Plan
from bayesloom.engine.store.catalog import Catalog, Generator, Population
from bayesloom.engine.store.database import Database
from bayesloom.engine.store.tables import Tables
from bayesloom.engine.threads import count_threads


class Workspace:
    def __init__(self, path: str | os.PathLike[str] | None, seed: int, n_jobs: int | None) -> None:
        self.seed = seed
        self.n_threads = count_threads(n_jobs)
        self.database = Database(path)
        self.tables = Tables(self.database)
        self.catalog = Catalog(self.database)
        # A front end replaces these, to show each job as it starts and to pass on remarks.
        self.on_job: Callable[[Job], None] = lambda job: None
        self.on_note: Callable[[str], None] = lambda note: None
        self._jobs: dict[int, Job] = {}

    def analyze(
        self,
        generator: Generator,
        numbers: Sequence[int] | None,
        plan: Plan,
        checkpoint: Checkpoint | None = None,
        quiet: bool = False,
    ) -> Job:
        """Start fitting some of a generator's models, by default all, once its earlier job has ended."""
        self.settle(generator)
        statuses, population = self.catalog.models(generator), self.catalog.population_of(generator)
        numbers = self._existing(generator, numbers)
        variables, (frame, rowids) = self.catalog.variables(population), self.tables.read(population.table)
        seed = (self.seed, zlib.crc32(generator.name.lower().encode()))

        def prepare() -> Learner:
            dataset = Dataset(variables, lambda j: variables[j].encode(frame[variables[j].name]), rowids)
            return FAMILIES[generator.family].learner(dataset, generator.options, self.seed)

        def on_end(job: Job) -> None:
            if job.progress.status == "stopped":
                self.catalog.mark_stopped(generator, numbers)

        job = self._jobs[generator.id] = Job(
            prepare,
            [
                Task(n, partial(self.catalog.read_model, generator, n), (*seed, n, statuses[n].iterations))
                for n in numbers
            ],
            plan,
            partial(self.catalog.write_model, generator),
            self.n_threads,
            checkpoint=checkpoint,
            title=generator.name,
            names=[variable.name for variable in variables],
            on_end=on_end,
        )
        if not quiet:
            self.on_job(job)
        return job

    def settle(self, generator: Generator) -> None:
        """Wait for the generator's analysis, if one is running. The caller must not hold the database's lock."""
        if (job := self._jobs.get(generator.id)) is not None:
            try:
                job.wait()
            finally:
                if job.done:
                    self._jobs.pop(generator.id, None)

    def ensemble(self, population: Population, generator: Generator | None, numbers: Sequence[int] | None) -> Ensemble:
        """The models that answer a query, fitted first if they never were. Generators count equally."""
        generators = (
            [generator] if generator else [g for g in self.catalog.generators() if g.population_id == population.id]
        )
        if not generators:
            raise Error(f"Population {population.name!r} has no generator. Run CREATE GENERATOR FOR {population.name}.")
        members = [self._fitted(generator, numbers) for generator in generators]
        return members[0] if len(members) == 1 else Pool(members)

    def _fitted(self, generator: Generator, named: Sequence[int] | None) -> Ensemble:
        self.settle(generator)
        statuses, numbers = self.catalog.models(generator), self._existing(generator, named)
        if named is None and any(status.iterations for status in statuses.values()):
            numbers = [number for number in numbers if not statuses[number].stopped]
        if unfitted := [number for number in numbers if not statuses[number].iterations]:
            self.analyze(generator, unfitted, Plan())
            self.settle(generator)
        models = [arrays for number in numbers if (arrays := self.catalog.read_model(generator, number))]
        if not models:
            raise Error(f"The analysis of {generator.name!r} was stopped before any model was fitted.")
        if len(models) < len(statuses) and named is None:
            self.on_note(f"{len(models)} of {len(statuses)} models answer; ANALYZE {generator.name} fits the others.")
        return FAMILIES[generator.family].load(models, self.catalog.variables(self.catalog.population_of(generator)))

    def _existing(self, generator: Generator, numbers: Sequence[int] | None) -> list[int]:
        existing = list(self.catalog.models(generator))
        if not existing:
            raise Error(f"Generator {generator.name!r} has no models. Run INITIALIZE 16 MODELS FOR {generator.name}.")
        if numbers is not None and len(absent := np.setdiff1d(numbers, existing)):
            raise Error(f"Generator {generator.name!r} has no model {absent[0]}.")
        return existing if numbers is None else sorted(set(numbers))

    def close(self) -> None:
        for job in self._jobs.values():
            job.cancel()
        for job in self._jobs.values():
            job.wait()
        self.database.close()
