"""A Markov chain over the labels of a target, with the other variables independent given it."""

import numpy as np

from bayesloom.engine.models.core.likelihoods import log
from bayesloom.engine.models.generators import arguments
from bayesloom.engine.models.generators.fitting import CodedTable
from bayesloom.engine.models.model import Model
from bayesloom.engine.models.sequences.markov_chain import MarkovChain
from bayesloom.engine.models.training.loop import TrainingOptions

ARGUMENTS = {
    "target": arguments.read_label_variable,
    "k": arguments.read_count,
    "sequence": arguments.read_variable,
    "order": arguments.read_variable,
}
LISTINGS = frozenset({"edges", "states"})
IS_SEEDLESS = True


def fit(table: CodedTable, previous: Model | None, options: TrainingOptions, rng: np.random.Generator) -> Model:
    target, by_label = table.target(), table.fit_by_target("diagonal", options, rng)
    count, (keys, data) = len(by_label.names), table.sorted_sequences([target])
    chain = MarkovChain(k=table.given.get("k", 1), pseudocount=1 / count)
    chain.set_column_labels([table.codec.labels[target]])
    table.train(chain, data, options, rng)
    chain._get_trellis()  # Refuses a chain with too many histories now, and not at the first query.
    log_emissions = log(np.isnan(data.rows) | (data.rows == np.arange(count)))
    return table.make_sequence_mixture(by_label.distributions, by_label.weights, chain, target, rng).attach_rows(
        keys, log_emissions
    )
