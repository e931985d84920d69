"""A hidden state for each row, which emits all the variables but the sequence and the order."""

from typing import Any

import numpy as np

from bayesloom.engine.models.generators import arguments
from bayesloom.engine.models.generators.context import Along
from bayesloom.engine.models.generators.fitting import CodedTable
from bayesloom.engine.models.mixtures.composite import Composite
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.sequences.hmm import HiddenMarkovModel
from bayesloom.engine.models.training.loop import Options

ARGUMENTS = {
    "states": arguments.size,
    "sequence": arguments.variable,
    "order": arguments.variable,
    "covariance": arguments.covariance,
}
LISTINGS = frozenset({"edges", "states"})
IS_SEEDLESS = False


def fit(table: CodedTable, previous: Model | None, options: Options, rng: np.random.Generator) -> Model:
    keys, data = table.sequences(table.observed)

    def make(size: Any) -> Composite:
        return HiddenMarkovModel(table.pattern(table.observed), n_states=size, pseudocount=0.05)

    chain = previous.chain if isinstance(previous, Along) else table.sized(make, "states", data, options)
    assert isinstance(chain, HiddenMarkovModel)
    table.train(chain, data, options, rng)
    masses, evidence = chain.posterior(data).sum(0) + 0.01, chain.emissions(data)[:, : len(chain.names)]
    model = table.along(chain.distributions, masses / masses.sum(), chain, None, rng)
    return model.attach(keys, evidence - evidence.max(1, keepdims=True))
