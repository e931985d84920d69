"""ESTIMATE."""

import numpy as np
import pandas as pd

from bayesloom.engine.bql.sql import Compiler, form
from bayesloom.engine.bql.syntax import Cursor, Data, Items
from bayesloom.engine.bql.tokens import unquote
from bayesloom.engine.inference.dependence import dependence_probability


@form("ESTIMATE")
def estimate(compiler: Compiler, cursor: Cursor) -> Items:
    cursor.expect("DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF")
    workspace, name = compiler.statement.workspace, cursor.name()
    cursor.finish()
    population = workspace.catalog.population(unquote(name), name.start_pos)
    values = dependence_probability(workspace.ensemble(population, None, None))
    names = [variable.name for variable in workspace.catalog.variables(population)]
    pairs = {"name0": np.repeat(names, len(names)), "name1": np.tile(names, len(names)), "value": values.ravel()}
    return ["FROM", Data(pd.DataFrame({"population_id": population.id, **pairs}))]
