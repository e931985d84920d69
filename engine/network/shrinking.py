"""Drawing each head back towards its baseline and its anchor, as far as held-out rows ask.

On a small table, training that is long enough for one variable has another's head learning noise.
"""

from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.network.architecture import last_layer
from bayesloom.engine.network.states import Committee, RowStates

_FACTORS = np.array([1.0, 0.8, 0.6, 0.4, 0.2, 0.0])
# A head is shrunk no more than it takes to come within this many nats of the best. The average of several networks
# needs less than each does.
_TOLERANCE = 4.0


def shrink_heads(committee: Committee, held_out: Sequence[Floats]) -> None:
    """Scale each variable's last layers, in place, by the factor that best predicts each network's held-out rows."""
    scores = sum(
        _scores(committee._replace(networks=[network], weights=np.ones(1)), rows)
        for network, rows in zip(committee.networks, held_out, strict=True)
    )
    for variable, own in enumerate(np.asarray(scores)):
        for network in committee.networks:
            last_layer(network, variable)[:] *= _FACTORS[np.argmax(own >= own.max() - _TOLERANCE)]


def _scores(committee: Committee, rows: Floats) -> Floats:
    """For each variable and factor: the log-density of its cells given the rest of their rows, and those before."""
    [network], scores = committee.networks, np.zeros((rows.shape[1], len(_FACTORS)))
    doubled = np.vstack([rows, rows])
    states = RowStates(committee, np.vstack([rows, np.full_like(rows, np.nan)]), len(doubled))
    for variable in committee.order.tolist():
        layer = last_layer(network, variable)
        trained = layer.copy()
        for place, factor in enumerate(_FACTORS):
            layer[:] = factor * trained
            scores[variable, place] = np.maximum(states.log_density(variable, doubled[:, variable]), -1e3).sum()
        layer[:] = trained
        states.reveal(variable, doubled[:, variable])
    return scores
