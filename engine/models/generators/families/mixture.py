"""Clusters, each a normal over the numbers with independent labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesloom.engine.models.generators import arguments
from bayesloom.engine.models.generators.fitting import SAMPLE_ROWS, CodedTable
from bayesloom.engine.models.mixtures.composite import CompositeModel
from bayesloom.engine.models.mixtures.mixture import GeneralMixtureModel
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.training.loop import TrainingOptions

ARGUMENTS = {"components": arguments.read_size, "covariance": arguments.read_covariance}
LISTINGS = frozenset[str]()
IS_SEEDLESS = False


def fit(table: CodedTable, previous: Model | None, options: TrainingOptions, rng: np.random.Generator) -> Model:
    def make(size: Any) -> CompositeModel:
        return GeneralMixtureModel(table.make_pattern(table.all_columns), n_components=size)

    model = previous or table.make_with_size(make, "components", table.rows, options)
    if previous is None and len(table.rows) > 2 * SAMPLE_ROWS:
        # Most of EM's many steps need few rows.
        table.train(model, table.rows[rng.choice(len(table.rows), SAMPLE_ROWS, replace=False)], options, rng)
        options = replace(options, max_iter=4)
    table.train(model, table.rows, options, rng)
    return model
