"""Stored models, read into ensembles once and kept until they change."""

from collections.abc import Hashable, Sequence

from bayesloom.engine.families import family_of
from bayesloom.engine.protocol import Ensemble
from bayesloom.engine.store import datasets
from bayesloom.engine.store.catalog import CATALOG, MODELS, Catalog, Generator


class ModelCache:
    """While a job changes a generator's models, a snapshot keeps what was read, for queries that must not shift."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._snapshots: dict[int, dict[Hashable, Ensemble]] = {}

    def load(self, generator: Generator, numbers: Sequence[int], is_refined: bool, from_snapshot: bool) -> Ensemble:
        """The ensemble of these models. The caller holds the database's lock."""
        catalog, loaded = self._catalog, self._loaded(generator)
        if from_snapshot:
            loaded = self._snapshots.get(generator.id, loaded)
        population = catalog.population_of(generator)
        if (key := (population.revision, is_refined, *numbers)) not in loaded:
            variables = datasets.variables_of(generator, catalog.variables(population))
            refinement = catalog.read_refinement(generator) if is_refined else None
            loaded[key] = family_of(generator).load(catalog.read_models(generator, numbers), variables, refinement)
        return loaded[key]

    def take_snapshot(self, generator: Generator) -> None:
        self._snapshots[generator.id] = self._loaded(generator)

    def drop_snapshot(self, generator: Generator) -> None:
        self._snapshots.pop(generator.id, None)

    def _loaded(self, generator: Generator) -> dict[Hashable, Ensemble]:
        """The ensembles that have been read since the generator's models last changed."""
        return self._catalog.database.cached(("ensembles", generator.id), [CATALOG, (MODELS, generator.id)], dict)
