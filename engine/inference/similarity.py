"""The similarity and predictive relevance of rows, from how often the models put them in one cluster."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.inference.dependence import partitioned
from bayesloom.engine.protocol import Dataset, Ensemble, Partition
from bayesloom.engine.running.progress import steps


def _share(held: Floats, weight: Floats) -> Floats:
    """The ratio of two weights, or NaN where the second is 0."""
    # Rounding keeps a sum of thirds from ending just off one.
    return np.asarray(np.divide(held, weight, out=np.full(len(held), np.nan), where=weight > 0)).round(12)


def similarity(ensemble: Ensemble, dataset: Dataset, left: Ints, right: Ints, context: int | None) -> Floats:
    """The share of models in which two rows, given by rowid, share a cluster in the view of `context`.

    With no context, each model's views are averaged. A row with no value in a view got its cluster there by
    chance, so it is then counted as being with no other. NaN where no model was fitted to both rows.
    """
    models, shape = partitioned(ensemble, "Similarity"), np.broadcast_shapes(left.shape, right.shape)
    # Pairs name each row many times over, and looking a rowid up costs more than copying its answer.
    sides = [np.unique(side, return_inverse=True) if len(right) > 1 else (side, slice(None)) for side in (left, right)]
    blanks = [_Blanks(dataset, rowids) for rowids, _ in sides]
    together, known = np.zeros((2, *shape))
    for model, weight in steps(list(zip(models, ensemble.weights, strict=True))):
        views = range(len(model.n_clusters)) if context is None else [model.view_of[context]]
        n_shared = np.zeros(shape, np.uint16)
        for view in views:
            first, second = (model.clusters(view, rowids)[repeats] for rowids, repeats in sides)
            is_shared = first == second
            if context is None and model.n_clusters[view] > 1:
                members = np.flatnonzero(model.view_of == view).tolist()
                for side, (_, repeats) in zip(blanks, sides, strict=True):
                    is_shared &= ~side.in_all(members)[repeats]
            n_shared += is_shared
        has_both = (first >= 0) & (second >= 0)
        together += weight / len(views) * (n_shared * has_both)
        known += weight * has_both
    return _share(np.where(left == right, known, together), known)


class _Blanks:
    """Which of some rows are blank. A column is read only if it is needed."""

    def __init__(self, dataset: Dataset, rowids: Ints) -> None:
        places = np.searchsorted(dataset.rowids, rowids).clip(max=len(dataset.rowids) - 1)
        self._in_column = cache(lambda variable: np.isnan(dataset.column(variable)[places]))

    def in_all(self, variables: Sequence[int]) -> Bools:
        """Whether each row is blank in all of these variables."""
        is_blank: Bools = self._in_column(variables[0])
        for variable in variables[1:]:
            if not is_blank.any():
                break
            is_blank = is_blank & self._in_column(variable)
        return is_blank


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


def _clusters_of(model: Partition, view: int, existing: Ints, hypothetical: Floats, rng: np.random.Generator) -> Ints:
    """The clusters of the existing rows, and one drawn for each hypothetical row that has a value in the view."""
    telling = hypothetical[~np.isnan(hypothetical[:, model.view_of == view]).all(1)]
    drawn = [model.sample_clusters(view, telling, rng)] if len(telling) else []
    return np.concatenate([model.clusters(view, existing), *drawn])
