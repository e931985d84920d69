"""The rules of a database's populations. Only a user's choices are stored; the rest is found again after an edit."""

from collections.abc import Hashable

from bayesloom.engine.rules.choices import RuleChoices, RuleSearch
from bayesloom.engine.rules.discovery.evidence import rows_searched
from bayesloom.engine.rules.kinds import Rule
from bayesloom.engine.store import datasets
from bayesloom.engine.store.catalog import CATALOG, VARIABLES, Catalog, Population
from bayesloom.engine.store.tables import ROWS, TABLES


class PopulationRules:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._database = catalog, catalog.database

    def of(self, population: Population) -> list[Rule]:
        def work_out() -> list[Rule]:
            choices = self.choices(population)
            return self._findings(population).rules_in_force(choices) if choices.added or choices.is_searching else []

        return self._database.cached(("rules", population.id), [CATALOG, *_topics(population)], work_out)

    def add(self, population: Population, text: str) -> None:
        self._save(population, self._findings(population).with_added(self.choices(population), text))

    def drop(self, population: Population, text: str) -> None:
        self._save(population, self._findings(population).with_dropped(self.choices(population), text))

    def reset(self, population: Population, finds: bool) -> None:
        """Forget what was added and dropped."""
        self._save(population, RuleChoices(finds))

    def stop_waiting(self, population: Population) -> None:
        if (choices := self.choices(population)).waits:
            self._save(population, choices._replace(waits=False))

    def choices(self, population: Population) -> RuleChoices:
        return RuleChoices.from_json(self._catalog.rule_choices(population))

    def _save(self, population: Population, choices: RuleChoices) -> None:
        self._catalog.save_rule_choices(population, choices.to_json())

    def _findings(self, population: Population) -> RuleSearch:
        def read() -> RuleSearch:
            tables, variables = self._catalog.tables, self._catalog.variables(population)
            size = rows_searched(len(variables))
            return RuleSearch(datasets.read_at_most(tables, population.table, variables, size, population.design))

        return self._database.cached(("findings", population.id), _topics(population), read)


def _topics(population: Population) -> list[Hashable]:
    return [(VARIABLES, population.id), TABLES, (ROWS, population.table.lower())]
