"""Correlated numbers, and independent labels, for each label of a target."""

import numpy as np

from bayesloom.engine.models.generators import arguments
from bayesloom.engine.models.generators.fitting import CodedTable
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.training.loop import Options

ARGUMENTS = {"target": arguments.labelled, "covariance": arguments.covariance}
LISTINGS = frozenset[str]()
IS_SEEDLESS = True


def fit(table: CodedTable, previous: Model | None, options: Options, rng: np.random.Generator) -> Model:
    return table.by_target(None, options, rng)
