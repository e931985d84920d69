"""Compiling queries: the models' answers become tables, and the SQL around them is left as it was typed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.bql.parser import Node, model_numbers
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.inference.dependence import dependence_probability
from bayesloom.engine.workspace import Workspace


@dataclass
class Statement:
    workspace: Workspace
    # All that the user typed; positions in the tree point into it.
    source: str
    parameters: Any

    def run_query(self, query: Node) -> pd.DataFrame | None:
        with self.compiled(query) as sql:
            result = self.workspace.database.sql.sql(sql, params=self.parameters or None)
            return None if result is None else pd.DataFrame(result.df())

    @contextmanager
    def compiled(self, query: Node) -> Iterator[str]:
        """SQL for the query. The database is held, and the models' answers are in it, until the block ends."""
        estimates = sorted(query.find_data("estimate"), key=lambda node: node.meta.start_pos)
        # Waiting for an analysis must come first: its workers need the database to save.
        answers = [self._pairwise_dependence(*estimate.children) for estimate in estimates]
        database, pieces, position = self.workspace.database, [], query.meta.start_pos
        with database.lock, ExitStack() as cleanup:
            for number, (estimate, answer) in enumerate(zip(estimates, answers, strict=True)):
                database.sql.register(name := f"bayesloom_answer_{number}", answer)
                cleanup.callback(database.sql.unregister, name)
                pieces += [self.source[position : estimate.meta.start_pos], f"SELECT * FROM {name}"]
                position = estimate.meta.end_pos
            yield "".join([*pieces, self.source[position : query.meta.end_pos]])

    def _pairwise_dependence(self, expression: Any, alias: Any, name: Any, modeled_by: Any) -> pd.DataFrame:
        catalog, (generator_name, models) = self.workspace.catalog, modeled_by.children
        generator = None
        if generator_name:
            generator = catalog.generator(unquote(generator_name.children[0]), generator_name.meta.start_pos)
        elif all(population.name.lower() != unquote(name).lower() for population in catalog.populations()):
            generator = next(
                (known for known in catalog.generators() if known.name.lower() == unquote(name).lower()), None
            )
        population = (
            catalog.population_of(generator)
            if generator and not generator_name
            else catalog.population(unquote(name), name.start_pos)
        )
        values = dependence_probability(self.workspace.ensemble(population, generator, model_numbers(models)))
        names = [variable.name for variable in catalog.variables(population)]
        return pd.DataFrame(
            {
                "population_id": population.id,
                "name0": np.repeat(names, len(names)),
                "name1": np.tile(names, len(names)),
                unquote(alias.children[0]) if alias else "value": values.ravel(),
            }
        )
