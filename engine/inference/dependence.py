"""Which variables depend on which."""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.protocol import Density, Ensemble, Partitioned


def has_views(model: Density) -> TypeGuard[Partitioned]:
    return hasattr(model, "view_of")


def partitioned(ensemble: Ensemble, question: str) -> list[Partitioned]:
    """The ensemble's models, if they are of a kind that has views and clusters."""
    models = [model for model in ensemble.models if has_views(model)]
    if len(models) < len(ensemble.models):
        raise Error(f"{question} needs models with views and clusters; a crosscat generator can answer it.")
    return models


def share_of_views(views: Sequence[Ints], weights: Floats) -> Floats:
    """For each pair of variables, the weight of the partitions that put both in one view."""
    together = sum(weight * (view_of[:, None] == view_of) for view_of, weight in zip(views, weights, strict=True))
    # Rounding keeps a sum of sixteenths, or of thirds, from ending just off one.
    return np.asarray(together / weights.sum()).round(12)


def dependence_probability(ensemble: Ensemble) -> Floats:
    """The share of models that put each pair of variables in one view, shaped (n_variables, n_variables)."""
    models = partitioned(ensemble, "Dependence probability")
    return share_of_views([model.view_of for model in models], ensemble.weights)
