"""A hidden state for each row, which emits all the variables but the sequence and the order."""

from typing import Any

import numpy as np

from bayesloom.engine.models.generators import arguments
from bayesloom.engine.models.generators.fitting import CodedTable
from bayesloom.engine.models.generators.sequence_mixture import SequenceMixture
from bayesloom.engine.models.mixtures.composite import CompositeModel
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.sequences.hmm import HiddenMarkovModel
from bayesloom.engine.models.training.loop import TrainingOptions

ARGUMENTS = {
    "states": arguments.read_size,
    "sequence": arguments.read_variable,
    "order": arguments.read_variable,
    "covariance": arguments.read_covariance,
}
LISTINGS = frozenset({"edges", "states"})
IS_SEEDLESS = False


def fit(table: CodedTable, previous: Model | None, options: TrainingOptions, rng: np.random.Generator) -> Model:
    keys, data = table.sorted_sequences(table.observed_columns)

    def make(size: Any) -> CompositeModel:
        return HiddenMarkovModel(table.make_pattern(table.observed_columns), n_states=size, pseudocount=0.05)

    chain = (
        previous.chain if isinstance(previous, SequenceMixture) else table.make_with_size(make, "states", data, options)
    )
    assert isinstance(chain, HiddenMarkovModel)
    table.train(chain, data, options, rng)
    masses, log_emissions = chain._posterior(data).sum(0) + 0.01, chain._log_emissions(data)[:, : len(chain.names)]
    model = table.make_sequence_mixture(chain.distributions, masses / masses.sum(), chain, None, rng)
    return model.attach_rows(keys, log_emissions - log_emissions.max(1, keepdims=True))
