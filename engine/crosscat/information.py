"""Mutual information between all pairs of one model's variables, from one set of draws."""

import itertools
from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.crosscat.components import Components
from bayesloom.engine.crosscat.weighing import weigh


def pairwise_information(parts: Components, rows: Floats, variables: Sequence[int]) -> Floats:
    """The mean over rows of log p(a, b) / (p(a) p(b)) for each pair; the diagonal is each variable's -log p(a).

    With q(a) a view's posterior given a, and w its prior, that ratio is the sum of q(a) q(b) / w.
    """
    information, views = np.zeros((len(variables), len(variables))), parts.view_of[list(variables), 0]
    for view in np.unique(views):
        places = np.flatnonzero(views == view)
        members = [variables[place] for place in places.tolist()]
        n_components = len(parts.models[0].sizes[view]) + (parts.models[0].concentrations[view] > 0)
        scale = np.exp(-0.5 * parts.log_weights[parts.starts[view] :][:n_components])
        scaled, points, alone = (
            np.empty((len(rows), len(members), n_components)),
            {},
            np.full_like(rows, np.nan, order="F"),
        )
        for position, (place, variable) in enumerate(zip(places, members, strict=True)):
            alone[:, variable] = rows[:, variable]
            weighed = weigh(parts, alone, {}, np.array([view]), only=True)
            alone[:, variable] = np.nan
            scaled[:, position] = weighed.posterior[:, :n_components] * scale
            information[place, place], points[variable] = -weighed.totals.mean(), weighed.points[variable]

        entropies = information[places, places]
        for chunk in np.array_split(scaled, len(rows) * len(members) ** 2 // (1 << 20) + 1):
            ratios = chunk @ chunk.transpose(0, 2, 1)
            information[np.ix_(places, places)] += np.log(np.maximum(ratios, 1e-300)).sum(0) / len(rows)
        for _, linked in parts.links_among(np.array(members)):
            for first, second in itertools.combinations(np.flatnonzero(np.isin(members, linked.variables)), 2):
                pair = {members[member]: points[members[member]] for member in (first, second)}
                factors = np.exp(linked.log_ratios(rows, pair, {})[:, :n_components])
                ratios = (scaled[:, first] * scaled[:, second] * factors).sum(1)
                information[places[[first, second]], places[[second, first]]] = np.log(
                    np.maximum(ratios, 1e-300)
                ).mean()
        information[places, places] = entropies
    return information
