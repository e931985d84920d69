"""Which rows the models put together."""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.inference.dependence import partitioned
from bayesloom.engine.progress import steps
from bayesloom.engine.protocol import Dataset, Ensemble, Partitioned


def _share(held: Floats, weight: Floats) -> Floats:
    # Rounding keeps a sum of thirds from ending just off one.
    return np.asarray(np.divide(held, weight, out=np.full(len(held), np.nan), where=weight > 0)).round(12)


def similarity(ensemble: Ensemble, dataset: Dataset, left: Ints, right: Ints, context: int | None) -> Floats:
    """The share of models in which two rows, given by rowid, share a cluster in the view of `context`.

    With no context, each model's views are averaged. A row with no value in a view got its cluster there by
    chance, so it is then counted as being with no other. NaN where no model was fitted to both rows.
    """
    models = partitioned(ensemble, "Similarity")
    together, known = np.zeros((2, *np.broadcast_shapes(left.shape, right.shape)))
    # Pairs name each row many times over, and looking a rowid up costs more than copying its answer.
    sides = [np.unique(side, return_inverse=True) if len(right) > 1 else (side, slice(None)) for side in (left, right)]
    blanks_of = cache(lambda variable: dataset.rowids[np.isnan(dataset.column(variable))])
    for model, weight in steps(list(zip(models, ensemble.weights, strict=True))):
        views = range(len(model.n_clusters)) if context is None else [model.view_of[context]]
        for view in views:
            first, second = (model.clusters(view, rowids)[repeats] for rowids, repeats in sides)
            has_both = (first >= 0) & (second >= 0)
            is_shared = has_both & (first == second)
            if context is None and len(unplaced := _placed_by_chance(model, view, blanks_of)):
                is_shared &= (left == right) | ~(np.isin(left, unplaced) | np.isin(right, unplaced))
            together += weight / len(views) * is_shared
            known += weight / len(views) * has_both
    return _share(together, known)


def _placed_by_chance(model: Partitioned, view: int, blanks_of: Callable[[int], Ints]) -> Ints:
    """The rowids that are blank throughout a view that has several clusters."""
    if model.n_clusters[view] == 1:
        return np.empty(0, np.intp)
    first, *others = np.flatnonzero(model.view_of == view).tolist()
    rowids = blanks_of(first)
    while others and len(rowids):
        rowids = np.intersect1d(rowids, blanks_of(others.pop()), assume_unique=True)
    return rowids


def relevance(
    ensemble: Ensemble, rowids: Ints, existing: Ints, hypothetical: Floats, context: int, rng: np.random.Generator
) -> Floats:
    """The share of models in which a row is in one cluster with all the existing and hypothetical rows."""
    models = partitioned(ensemble, "Predictive relevance")
    together, known = np.zeros((2, len(rowids)))
    for model, weight in steps(list(zip(models, ensemble.weights, strict=True))):
        view = model.view_of[context]
        own, others = model.clusters(view, rowids), _clusters_of(model, view, existing, hypothetical, rng)
        if (others >= 0).all():
            known += weight * (own >= 0)
            if len(np.unique(others)) == 1:
                together += weight * (own == others[0])
    return _share(together, known)


def _clusters_of(model: Partitioned, view: int, existing: Ints, hypothetical: Floats, rng: np.random.Generator) -> Ints:
    """A hypothetical row with no value in the view says nothing about it, and is left out."""
    telling = hypothetical[~np.isnan(hypothetical[:, model.view_of == view]).all(1)]
    drawn = [model.sample_clusters(view, telling, rng)] if len(telling) else []
    return np.concatenate([model.clusters(view, existing), *drawn])
