"""One grouping that stands for those of all the models."""

from collections import deque
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.inference.dependence import partitioned
from bayesloom.engine.progress import slices, steps
from bayesloom.engine.protocol import Ensemble

# The groups are settled on this many items, and the others then join them by the same vote.
_MOST_VOTERS = 20_000
_MOST_ROUNDS = 10
_MOST_KEPT = 8


class Consensus(NamedTuple):
    """One value for each item; NaN for a row that some model was not fitted to."""

    # Numbered from 0, largest first.
    groups: Floats
    # Averaged over models: of the items that a model puts with this one, the share that are in its group.
    confidence: Floats


# Someone exploring clusters asks about the same ones many times over.
_recent: "WeakKeyDictionary[Ensemble, deque[tuple[int, Ints, Consensus]]]" = WeakKeyDictionary()


def consensus_clusters(ensemble: Ensemble, rowids: Ints, context: int) -> Consensus:
    """Groups of rows in the view of `context`. One model's are its own clusters."""
    models, recent = partitioned(ensemble, "A consensus"), _recent.setdefault(ensemble, deque(maxlen=_MOST_KEPT))
    for kept_context, kept_rowids, kept in list(recent):
        if kept_context == context and np.array_equal(kept_rowids, rowids):
            return kept
    partitions = np.array([model.clusters(model.view_of[context], rowids) for model in steps(models)])
    result = np.full((2, len(rowids)), np.nan)
    if (is_known := (partitions >= 0).all(0)).any():
        result[:, is_known] = agree(partitions[:, is_known], ensemble.weights)
    recent.append((context, rowids, consensus := Consensus(*result)))
    return consensus


def consensus_views(ensemble: Ensemble) -> Consensus:
    """Groups of variables. One model's are its own views."""
    return agree(np.array([model.view_of for model in partitioned(ensemble, "A consensus")]), ensemble.weights)


def agree(partitions: Ints, weights: Floats) -> Consensus:
    """Start from the most typical partition, and let each item move to where its companions are.

    `partitions` is (n_models, n_items).
    """
    n_items, starts = partitions.shape[1], np.cumsum([0, *(partitions.max(1) + 1)])
    # An even spread, and one item of each cluster, so that none is without a vote.
    is_voter = np.arange(n_items) % (n_items // _MOST_VOTERS + 1) == 0
    for partition in partitions:
        examples = np.zeros(partition.max() + 1, np.intp)
        examples[partition] = np.arange(n_items)
        is_voter[examples] = True
    voters = _memberships(partitions[:, is_voter], starts)

    overlaps = voters.T @ voters
    owners = sparse.csr_array(np.repeat(np.eye(len(weights)), np.diff(starts), axis=0))
    shared_pairs = (owners.T @ overlaps.multiply(overlaps) @ owners).toarray()
    groups = partitions[np.argmin(shared_pairs.diagonal() - 2 * shared_pairs @ weights), is_voter]
    shares = np.repeat(weights, np.diff(starts)) / np.maximum(voters.sum(0), 1)
    for _ in range(_MOST_ROUNDS):
        votes = (voters.T @ _memberships(groups[None], np.array([0, groups.max() + 1]))).toarray() * shares[:, None]
        groups, previous = (voters @ votes).argmax(1), groups
        if np.array_equal(groups, previous):
            break

    chosen, confidence = np.empty(n_items, np.intp), np.empty(n_items)
    for part in slices(n_items, 8192):
        tally = _memberships(partitions[:, part], starts) @ votes
        chosen[part] = best = tally.argmax(1)
        confidence[part] = tally[np.arange(len(best)), best]
    ranks = np.argsort(np.argsort(-np.bincount(chosen), kind="stable"))
    return Consensus(ranks[chosen].astype(np.float64), confidence.round(12))


def _memberships(partitions: Ints, starts: Ints) -> sparse.csr_array:
    """A row for each item, with a one in the column of each cluster that it is in."""
    n_models, n_items = partitions.shape
    columns = (partitions + starts[:-1, None]).T.ravel()
    return sparse.csr_array((np.ones(len(columns)), columns, np.arange(n_items + 1) * n_models), (n_items, starts[-1]))
