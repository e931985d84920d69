"""Mutual information between all pairs of one model's variables, from one set of draws."""

import itertools
from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.crosscat.query.components import Components
from bayesloom.engine.crosscat.query.weighing import weigh_singly

_RATIOS_AT_ONCE = 1 << 22


def pairwise_information(parts: Components, rows: Floats, variables: Sequence[int]) -> Floats:
    """The mean over rows of log p(a, b) / (p(a) p(b)) for each pair; the diagonal is each variable's -log p(a).

    With q(a) a view's posterior given a, and w its prior, that ratio is the sum of q(a) q(b) / w.
    """
    positions = np.array(variables, np.intp)
    information, views = np.zeros((len(positions), len(positions))), parts.view_of[positions, 0]
    for view in np.unique(views):
        places = np.flatnonzero(views == view)
        for chunk in np.array_split(rows, len(rows) * len(places) ** 2 // _RATIOS_AT_ONCE + 1):
            information[np.ix_(places, places)] += _sum_in_view(parts, chunk, positions[places], view) / len(rows)
    return information


def _sum_in_view(parts: Components, rows: Floats, members: Ints, view: int) -> Floats:
    weighed = weigh_singly(parts, rows, members)
    log_weights = parts.log_weights[parts.starts[view] :][: parts.widths[view]]
    scaled = weighed.posterior.reshape(len(rows), len(members), -1)
    scaled *= np.exp(-0.5 * np.maximum(log_weights, -100))
    ratios = scaled @ scaled.transpose(0, 2, 1)
    for _, block in parts.blocks_among(members):
        for first, second in itertools.combinations(np.flatnonzero(np.isin(members, block.variables)), 2):
            pair = {variable: weighed.points[variable] for variable in members[[first, second]].tolist()}
            factors = np.exp(np.minimum(block.log_ratios(rows, pair, {}), 500))
            block_ratios = (scaled[:, first] * scaled[:, second] * factors).sum(1)
            ratios[:, first, second] = ratios[:, second, first] = block_ratios
    sums = np.log(np.maximum(ratios, 1e-300, out=ratios), out=ratios).sum(0)
    np.fill_diagonal(sums, -weighed.totals.sum(0))
    return np.asarray(sums)
