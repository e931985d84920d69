"""A Bayesian network."""

from dataclasses import replace
from itertools import product

import numpy as np

from bayesloom.engine.models.data.batches import TrainingBatch
from bayesloom.engine.models.generators import arguments
from bayesloom.engine.models.generators.fitting import SAMPLE_ROWS, CodedTable
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.networks.network import BayesianNetwork
from bayesloom.engine.models.training.loop import Iteration, TrainingOptions, report_progress
from bayesloom.engine.models.training.sources import subsample

ARGUMENTS = {
    "algorithm": arguments.choice_reader("greedy", "chow-liu", "exact"),
    "max_parents": arguments.read_count,
    "include": arguments.read_edges,
    "exclude": arguments.read_edges,
    "penalty": arguments.read_positive_number,
    "root": arguments.read_variable,
}
LISTINGS = frozenset({"edges"})
IS_SEEDLESS = True
# What exact inference in a network may cost for each row: about a tenth of a millisecond.
_MOST_PRODUCTS = 100_000


def fit(table: CodedTable, previous: Model | None, options: TrainingOptions, rng: np.random.Generator) -> Model:
    """The densest network on which exact inference is quick, so that no query is answered approximately."""
    codec, given = table.codec, table.given

    def columns(name: str) -> list[list[list[int]]]:
        pairs = (pair for pair in given.get(name, ()) if all(key in table.positions for key in pair))
        return [[codec.columns(table.positions[key]) for key in pair] for pair in pairs]

    sample = subsample(
        TrainingBatch(table.rows, np.ones(len(table.rows))), 2 * SAMPLE_ROWS, np.random.default_rng(table.seed)
    )
    most = given.get("max_parents", len(codec.labels))
    for max_parents in [most, *range(min(most - 1, 3), 0, -1)]:
        model = BayesianNetwork(
            algorithm=given.get("algorithm", "greedy"),
            max_parents=max_parents,
            include_edges=[(parent[-1], child[-1]) for parent, child in columns("include")],
            exclude_edges=[edge for parent, child in columns("exclude") for edge in product(parent, child)],
            root=codec.columns(table.positions[given["root"]])[0] if given.get("root") in table.positions else None,
            penalty=given.get("penalty"),
            pseudocount=0.5,
            min_std=codec.min_stds,
        )
        model._init_columns([labels is not None for labels in codec.labels])
        model.set_column_labels(codec.labels)
        model._check_for_stop = lambda: report_progress(options.progress, Iteration(0, np.nan, np.nan, 0.0))
        model._initialize(sample, rng)
        if model._make_joint().cost <= _MOST_PRODUCTS:
            break
    # The start has counted the rows that have a node and its parents, so EM has little to add.
    table.train(model, table.rows, replace(options, max_iter=5), rng)
    return model
