"""The overrides of a database's generators.

A file holds only what was declared: variables, a name, and plain arguments. The function or estimator behind a name is
registered by whoever opens the file, so that opening one runs no code. It is fitted to the table when first needed.
"""

import json
from collections.abc import Hashable, Sequence
from typing import Any

from bayesloom.engine.errors import Error
from bayesloom.engine.overrides.fitting import MOST_ROWS, FittedOverrides, Override, fit_overrides
from bayesloom.engine.overrides.predictors import BUILT_IN, is_usable
from bayesloom.engine.protocol import Dataset
from bayesloom.engine.store import datasets
from bayesloom.engine.store.catalog import VARIABLES, Catalog, Generator
from bayesloom.engine.store.quoting import quote
from bayesloom.engine.store.tables import ROWS, TABLES
from bayesloom.engine.variables.variable import Variable

# Some of these will lack a cell that an override needs.
_MOST_ROWS_READ = 10 * MOST_ROWS


class GeneratorOverrides:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        # By name, in small letters.
        self._registered: dict[str, Any] = {}

    @property
    def names(self) -> list[str]:
        """All that USING can name."""
        return [*BUILT_IN, *self._registered]

    def register(self, name: str, using: Any) -> None:
        if name.lower() in BUILT_IN:
            raise Error(f"{name} is built in. Choose another name.")
        if not is_usable(using):
            raise Error(f"{name} must be a function or a scikit-learn estimator; it is a {type(using).__name__}.")
        self._registered[name.lower()] = using

    def of(self, generator: Generator, dataset: Dataset | None = None) -> FittedOverrides | None:
        """Fitted to the generator's table, or else to `dataset`. None if it has none."""
        catalog, settings = self._catalog, generator.settings
        if not settings.overrides:
            return None
        population = catalog.population_of(generator)
        variables = datasets.variables_of(generator, catalog.variables(population))
        overrides = self._declared(generator, variables)
        if dataset is not None:
            return fit_overrides(overrides, dataset)
        # Only the latest fit is kept. It is filled in afterwards, so that fitting does not hold the database.
        topics = [(VARIABLES, population.id), TABLES, (ROWS, population.table.lower())]
        kept: dict[Hashable, FittedOverrides] = catalog.database.cached(("overrides", generator.id), topics, dict)
        registered = tuple(id(self._registered.get(override.name.lower())) for override in overrides)
        key = (json.dumps(settings), population.design, registered)
        if (fitted := kept.get(key)) is None:
            size = settings.subsample or _MOST_ROWS_READ
            dataset = datasets.read_at_most(catalog.tables, population.table, variables, size, population.design)
            fitted = fit_overrides(overrides, dataset)
            kept.clear()
            kept[key] = fitted
        return fitted

    def _declared(self, generator: Generator, variables: Sequence[Variable]) -> list[Override]:
        """One whose own variable is no longer modelled is passed over."""
        positions, overrides = {variable.key: position for position, variable in enumerate(variables)}, []
        for declared in generator.settings.overrides:
            if (target := positions.get(declared["target"])) is None:
                continue
            name, shown = declared["name"], variables[target].name
            way_out = f"ALTER GENERATOR {quote(generator.name)} DROP OVERRIDE FOR {quote(shown)}"
            if not positions.keys() >= set(declared["inputs"]):
                raise Error(f"The override for {shown!r} is given a variable that has been dropped. Run {way_out}.")
            if name.lower() not in self.names:
                raise Error(
                    f"Generator {generator.name!r} models {shown!r} with {name}, and a file keeps no code. "
                    f"Call register({name!r}, ...) on the connection, with that function or estimator; in a notebook, "
                    f"running its OVERRIDE statement again does so. To do without it, run {way_out}."
                )
            inputs, using = (
                [positions[key] for key in declared["inputs"]],
                self._registered.get(name.lower(), name.lower()),
            )
            overrides.append(Override(target, inputs, name, using, declared["arguments"]))
        return overrides
