"""The rules of a database's populations. Only a user's choices are stored; the rest is found again after an edit."""

from collections.abc import Hashable

from bayesloom.engine.rules.finding.evidence import rows_searched
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.rules.standing import Choices, Findings
from bayesloom.engine.store import datasets
from bayesloom.engine.store.catalog import CATALOG, VARIABLES, Catalog, Population
from bayesloom.engine.store.tables import ROWS, TABLES


class PopulationRules:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._database = catalog, catalog.database

    def of(self, population: Population) -> list[Rule]:
        def work_out() -> list[Rule]:
            choices = self.choices(population)
            return self._findings(population).standing(choices) if choices.added or choices.is_searching else []

        return self._database.cached(("rules", population.id), [CATALOG, *_topics(population)], work_out)

    def add(self, population: Population, text: str) -> None:
        self._save(population, self._findings(population).with_added(self.choices(population), text))

    def drop(self, population: Population, text: str) -> None:
        self._save(population, self._findings(population).with_dropped(self.choices(population), text))

    def reset(self, population: Population, finds: bool) -> None:
        """Forget what was added and dropped."""
        self._save(population, Choices(finds))

    def stop_waiting(self, population: Population) -> None:
        if (choices := self.choices(population)).waits:
            self._save(population, choices._replace(waits=False))

    def choices(self, population: Population) -> Choices:
        return Choices.from_json(self._catalog.rule_choices(population))

    def _save(self, population: Population, choices: Choices) -> None:
        self._catalog.save_rule_choices(population, choices.to_json())

    def _findings(self, population: Population) -> Findings:
        def read() -> Findings:
            tables, variables = self._catalog.tables, self._catalog.variables(population)
            size = rows_searched(len(variables))
            return Findings(datasets.read_at_most(tables, population.table, variables, size, population.design))

        return self._database.cached(("findings", population.id), _topics(population), read)


def _topics(population: Population) -> list[Hashable]:
    return [(VARIABLES, population.id), TABLES, (ROWS, population.table.lower())]
