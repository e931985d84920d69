"""Assembles what answers a query: each generator's current models, under its overrides and the population's rules."""

from collections.abc import Sequence

from bayesloom.engine.families import family_of, has_views
from bayesloom.engine.notes import Caution
from bayesloom.engine.overrides.ensemble import with_overrides
from bayesloom.engine.pool import PooledEnsemble
from bayesloom.engine.protocol import Ensemble
from bayesloom.engine.rules.ensemble import with_rules
from bayesloom.engine.store.catalog import CATALOG, MODELS, Catalog, Generator, Population
from bayesloom.engine.workspace.jobs import JobRegistry
from bayesloom.engine.workspace.listeners import Listeners
from bayesloom.engine.workspace.model_cache import ModelCache
from bayesloom.engine.workspace.overrides import GeneratorOverrides
from bayesloom.engine.workspace.refitting import Refitter
from bayesloom.engine.workspace.rules import PopulationRules
from bayesloom.engine.workspace.selection import select_generators, select_models

# Models that differ this many times over in their iterations are worth a remark.
_UNEVEN = 20


class Ensembles:
    def __init__(
        self,
        catalog: Catalog,
        jobs: JobRegistry,
        refitter: Refitter,
        cache: ModelCache,
        rules: PopulationRules,
        overrides: GeneratorOverrides,
        listeners: Listeners,
    ) -> None:
        self._catalog, self._jobs, self._refitter, self._cache = catalog, jobs, refitter, cache
        self._rules, self._overrides, self._listeners = rules, overrides, listeners

    def of(
        self, population: Population, generator: Generator | None, numbers: Sequence[int] | None, plain: bool = False
    ) -> Ensemble:
        """The models that answer a query, fitted first if they never were. Generators count equally.

        They follow their generators' overrides, and keep the population's rules. A question about views or clusters
        asks for the `plain` models, which do neither, and need not wait for their refinement.
        """
        catalog = self._catalog
        generators = select_generators(catalog, population, generator)
        overrides = [None if plain else self._overrides.of(member) for member in generators]
        members = tuple(self._of_generator(member, numbers, plain) for member in generators)
        if len(members) == 1 and plain:
            return members[0]

        def combine() -> Ensemble:
            rules = self._rules.of(population) if any(overrides) else []
            overridden = [with_overrides(*pair, rules) for pair in zip(members, overrides, strict=True)]
            pooled = overridden[0] if len(members) == 1 else PooledEnsemble(overridden)
            return pooled if plain else with_rules(pooled, self._rules.of(population), catalog.variables(population))

        topics = [CATALOG, *((MODELS, member.id) for member in catalog.generators(population))]
        return catalog.database.cached(("pool", plain, *map(id, (*members, *overrides))), topics, combine)

    def _of_generator(self, generator: Generator, named: Sequence[int] | None, plain: bool) -> Ensemble:
        while True:
            numbers = self._refitter.update_models(generator, named)
            if not plain:
                self._refitter.update_refinement(generator)
            with self._catalog.database.lock:
                # Another thread may have changed the population since.
                if numbers == self._refitter.current_models(generator, named):
                    is_refined = not plain and self._refitter.has_current_refinement(generator)
                    from_snapshot = (
                        not self._jobs.may_wait
                        and self._jobs.running_for(generator) is not None
                        and numbers == select_models(self._catalog, generator, named)
                    )
                    ensemble = self._cache.load(generator, numbers, is_refined, from_snapshot)
                    break
        if self._jobs.may_wait:
            self._note_unfinished_models(generator, numbers, are_named=named is not None)
            if not (plain or is_refined):
                self._note_missing_refinement(generator)
        return ensemble

    def _note_unfinished_models(self, generator: Generator, numbers: Sequence[int], are_named: bool) -> None:
        statuses, notify = self._catalog.models(generator), self._listeners.on_note
        iterations = [status.iterations for status in statuses.values()] or [0]
        if any(statuses[number].is_draft for number in numbers):
            note = f"The first fit was stopped, so this is a rough answer. ANALYZE {generator.name} goes on from there."
            notify(Caution(note))
        elif are_named:
            return
        elif len(numbers) < len(statuses):
            note = f"{len(numbers)} of {len(statuses)} models answer; ANALYZE {generator.name} fits the others."
            notify(Caution(note))
        elif has_views(generator) and max(iterations) > _UNEVEN * max(min(iterations), 1):
            notify(
                f"The models of {generator.name!r} are unevenly trained, with {min(iterations):,} to "
                f"{max(iterations):,} iterations. ANALYZE the newer ones to even them out."
            )

    def _note_missing_refinement(self, generator: Generator) -> None:
        if family_of(generator).refines(generator.settings.options):
            is_weighted = self._catalog.population_of(generator).weights is not None
            fault = "ignores the weights" if is_weighted else "can miss clear effects"
            note = f"Plain CrossCat answers, and {fault}. ANALYZE {generator.name} refines the models."
            self._listeners.on_note(Caution(note) if is_weighted else note)
