"""A database's tables, encoded as the models see them."""

from bayesloom.engine.protocol import Dataset
from bayesloom.engine.store import datasets, table_changes
from bayesloom.engine.store.catalog import CATALOG, Catalog, Generator, Population
from bayesloom.engine.store.tables import ROWS, TABLES


class Datasets:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._tables, self._database = catalog, catalog.tables, catalog.database

    def of(self, population: Population) -> Dataset:
        """The population's whole table as it is now. The columns are cached, shared and read-only."""

        def read() -> Dataset:
            variables = self._catalog.variables(population)
            return datasets.with_cached_columns(
                datasets.read(self._tables, population.table, variables, design=population.design)
            )

        topics = [CATALOG, TABLES, (ROWS, population.table.lower())]
        return self._database.cached(("dataset", population.id), topics, read)

    def for_training(self, generator: Generator) -> Dataset:
        """The rows and variables that the generator is fitted to, as they are now."""
        with self._database.lock:
            table_changes.narrow_variables(self._catalog, population := self._catalog.population_of(generator))
            variables = datasets.variables_of(generator, self._catalog.variables(population))
            return datasets.read_for_fitting(self._tables, population, variables, generator, self._database.n_threads)
