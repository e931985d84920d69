"""Which variables depend on which."""

from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.protocol import Ensemble, Partition


def partitioned(ensemble: Ensemble, question: str) -> list[Partition]:
    """The views and clusters of each model. If the models have none, an error says that `question` needs them."""
    partitions = [partition for model in ensemble.models if (partition := model.partition) is not None]
    if len(partitions) < len(ensemble.models):
        raise Error(f"{question} needs models with views and clusters; a crosscat generator can answer it.")
    return partitions


def share_of_views(views: Sequence[Ints], weights: Floats) -> Floats:
    """For each pair of variables, the weight of the partitions that put both in one view."""
    together = sum(weight * (view_of[:, None] == view_of) for view_of, weight in zip(views, weights, strict=True))
    # Rounding keeps a sum of sixteenths, or of thirds, from ending just off one.
    return np.asarray(together / weights.sum()).round(12)


def shared_view_probability(ensemble: Ensemble) -> Floats:
    """The share of models that put each pair of variables in one view, shaped (n_variables, n_variables)."""
    models = partitioned(ensemble, "Shared view probability")
    return share_of_views([model.view_of for model in models], ensemble.weights)


def mean_dependence(views: Sequence[Ints], direct: Sequence[Floats], weights: Floats) -> Floats:
    """The mean over models of 1 for a pair in one view, and otherwise of its direct dependence.

    Views take each row for one observation. So they have no say about rows with weights or groups, whose direct
    dependence has a diagonal of ones.
    """
    each = (
        own if own.flat[0] else np.where(view_of[:, None] == view_of, 1.0, own)
        for view_of, own in zip(views, direct, strict=True)
    )
    total = sum(weight * matrix for weight, matrix in zip(weights, each, strict=True))
    return np.asarray(total / weights.sum()).round(12)


def dependence_probability(ensemble: Ensemble) -> Floats:
    """The chance that each pair of variables is related, shaped (n_variables, n_variables).

    Views alone would miss many pairs: a model can put a variable in only one, so it cuts the weaker relations.
    """
    models = partitioned(ensemble, "Dependence probability")
    return mean_dependence([m.view_of for m in models], [m.direct_dependence for m in models], ensemble.weights)
