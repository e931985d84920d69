"""Starts the job that fits a generator's models and then refines them, and has it save into the catalog."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from bayesloom.engine.families import family_of, require_following
from bayesloom.engine.protocol import Dataset, Learner, Plan, Stopped
from bayesloom.engine.running.jobs import Job, Refinement, useful_threads
from bayesloom.engine.running.runs import Checkpoint, Kept, Task
from bayesloom.engine.store.catalog import Catalog, Generator, ModelStatus, prefer_whole_models
from bayesloom.engine.workspace.datasets import Datasets
from bayesloom.engine.workspace.jobs import JobRegistry
from bayesloom.engine.workspace.listeners import Listeners
from bayesloom.engine.workspace.model_cache import ModelCache
from bayesloom.engine.workspace.selection import select_models

# A refinement is compared with no more models than these.
_MOST_COMPARED = 16


class Analyses:
    def __init__(
        self,
        catalog: Catalog,
        datasets: Datasets,
        jobs: JobRegistry,
        cache: ModelCache,
        listeners: Listeners,
        seed: int,
        client: Any,
    ) -> None:
        self._catalog, self._datasets, self._jobs, self._cache = catalog, datasets, jobs, cache
        self._listeners, self._seed = listeners, seed
        # A Dask client, or None to fit in threads.
        self.client = client

    def start(
        self,
        generator: Generator,
        numbers: Sequence[int] | None,
        plan: Plan | Callable[[Dataset], Plan],
        checkpoint: Checkpoint | None = None,
        quiet: bool = False,
        refines: bool = True,
    ) -> Job:
        """Start fitting some of a generator's models, by default all, once its earlier job has ended.

        If it `refines`, the job then brings the generator's refinement up to date. A `quiet` job is not shown.
        """
        catalog, family, options = self._catalog, family_of(generator), generator.settings.options
        self._jobs.wait_for(generator)
        with self._jobs.idle(generator):
            chosen, dataset = select_models(catalog, generator, numbers), self._datasets.for_training(generator)
            require_following(family, options, dataset)
            limits = plan if isinstance(plan, Plan) else plan(dataset)

            def on_end(job: Job) -> None:
                self._cache.drop_snapshot(generator)
                if job.progress.status == "stopped":
                    catalog.mark_stopped(generator, chosen)
                catalog.database.flush()

            self._cache.take_snapshot(generator)
            job = Job(
                partial(family.learner, dataset, options, self._seed),
                [self._task(generator, number) for number in chosen],
                limits,
                partial(catalog.write_model, generator, catalog.population_of(generator).revision),
                useful_threads(dataset, catalog.database.n_threads),
                checkpoint=checkpoint,
                title=generator.name,
                names=[variable.name for variable in dataset.variables],
                on_end=on_end,
                client=self.client,
                refinement=self._refinement(generator, dataset, limits.seconds) if refines else None,
            )
            self._jobs.add(generator, job)
        if not quiet:
            self._listeners.on_job(job)
        return job

    def model_seed(self, generator: Generator, number: int) -> tuple[int, ...]:
        """The seed of a model's next run, which differs from that of each earlier run."""
        return *self._generator_seed(generator), number, self._catalog.models(generator)[number].iterations

    def _generator_seed(self, generator: Generator) -> tuple[int, int]:
        return self._seed, zlib.crc32(generator.name.lower().encode())

    def _task(self, generator: Generator, number: int) -> Task:
        read, status = partial(self._catalog.read_model, generator, number), self._catalog.models(generator)[number]
        return Task(number, read, self.model_seed(generator, number), _what_is_stored(status))

    def _refinement(self, generator: Generator, dataset: Dataset, seconds: float | None) -> Refinement | None:
        """The job's second stage. None if the generator is not refined, or if it is up to date and fully trained."""
        family, catalog = family_of(generator), self._catalog
        revision = catalog.population_of(generator).revision
        if not family.refines(generator.settings.options) or catalog.refinement(generator) == (revision, 1):
            return None
        refiner = family.refiner(dataset, int(np.random.default_rng(self._generator_seed(generator)).integers(2**63)))

        def prepare() -> Learner:
            with catalog.database.lock:
                statuses = catalog.models(generator)
                current = [number for number, status in statuses.items() if status.revision == revision]
                models = catalog.read_models(generator, prefer_whole_models(statuses, current)[:_MOST_COMPARED])
                previous = catalog.read_refinement(generator)
            if not models:
                raise Stopped
            return refiner.learner(list(models.values()), len(statuses), previous)

        save = partial(catalog.write_refinement, generator, revision)
        return Refinement(refiner.seconds_within(seconds, dataset), prepare, save)


def _what_is_stored(status: ModelStatus) -> Kept:
    return "nothing" if status.revision is None else "draft" if status.is_draft else "whole"
