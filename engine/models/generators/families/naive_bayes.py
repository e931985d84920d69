"""Independent variables for each label of a target."""

import numpy as np

from bayesloom.engine.models.generators import arguments
from bayesloom.engine.models.generators.fitting import CodedTable
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.training.loop import TrainingOptions

ARGUMENTS = {"target": arguments.read_label_variable}
LISTINGS = frozenset[str]()
IS_SEEDLESS = True


def fit(table: CodedTable, previous: Model | None, options: TrainingOptions, rng: np.random.Generator) -> Model:
    return table.fit_by_target("diagonal", options, rng)
