"""Consensus clustering: one grouping, of rows or of variables, that stands for those of all the models."""

from collections import deque
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.inference.dependence import partitioned
from bayesloom.engine.numerics.ranking import descending_ranks
from bayesloom.engine.protocol import Ensemble
from bayesloom.engine.running.progress import in_steps, parts_of, steps

# The groups are settled on this many items, and the others then join them by the same vote.
_MOST_VOTERS = 20_000
_MOST_ROUNDS = 10
_MOST_KEPT = 8
_ITEMS_AT_ONCE = 8192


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
        result[:, is_known] = consensus_of(partitions[:, is_known], ensemble.weights)
    recent.append((context, rowids, consensus := Consensus(*result)))
    return consensus


def consensus_views(ensemble: Ensemble) -> Consensus:
    """Groups of variables. One model's are its own views."""
    return consensus_of(np.array([model.view_of for model in partitioned(ensemble, "A consensus")]), ensemble.weights)


def consensus_of(partitions: Ints, weights: Floats) -> Consensus:
    """The consensus of weighted partitions, shaped (n_models, n_items).

    It starts from the most typical partition. Each item then moves, round by round, to the group that holds most of the
    items which the models put with it.
    """
    n_clusters = partitions.max(1) + 1
    # Number the clusters on from one model to the next.
    clusters = (partitions + (np.cumsum(n_clusters) - n_clusters)[:, None]).astype(np.uint32)
    owners, is_voter = np.repeat(np.arange(len(weights)), n_clusters), _choose_voters(clusters)
    voters = np.ascontiguousarray(clusters[:, is_voter])
    groups = partitions[_most_typical(voters, owners, weights), is_voter]
    shares = weights[owners] / np.maximum(np.bincount(voters.ravel(), minlength=len(owners)), 1)
    for _ in range(_MOST_ROUNDS):
        width = groups.max() + 1
        counts = np.bincount((voters.astype(np.intp) * width + groups).ravel(), minlength=len(owners) * width)
        votes = counts.reshape(len(owners), width) * shares[:, None]
        groups, previous = _vote_for_groups(voters, votes), groups
        if np.array_equal(groups, previous):
            break
    chosen = _vote_for_groups(clusters, votes)
    confidence = sum(votes[of_model, chosen] for of_model in clusters)
    ranks = descending_ranks(np.bincount(chosen))
    return Consensus(ranks[chosen].astype(np.float64), np.round(confidence, 12))


def _choose_voters(clusters: Ints) -> Bools:
    """An even spread of the items, and one of each cluster, so that none is without a vote."""
    items = np.arange(clusters.shape[1])
    is_voter, examples = items % (len(items) // _MOST_VOTERS + 1) == 0, np.zeros(clusters.max() + 1, np.intp)
    for of_model in clusters:
        examples[of_model] = items
    is_voter[examples] = True
    return np.asarray(is_voter)


def _most_typical(clusters: Ints, owners: Ints, weights: Floats) -> int:
    """The medoid: the model that disagrees least with the others about which pairs of items are together."""
    n_models, n_items = clusters.shape
    row_starts = np.arange(n_items + 1) * n_models
    members = sparse.csr_array((np.ones(clusters.size), clusters.T.ravel(), row_starts), (n_items, len(owners)))
    overlaps, by_model = members.T @ members, sparse.csr_array(np.eye(n_models)[owners])
    shared_pairs = (by_model.T @ overlaps.multiply(overlaps) @ by_model).toarray()
    return int(np.argmin(shared_pairs.diagonal() - 2 * shared_pairs @ weights))


def _vote_for_groups(clusters: Ints, votes: Floats) -> Ints:
    """For each item, the group that its clusters give the most votes. `votes` is (n_clusters, n_groups)."""
    from bayesloom.engine.inference.kernels import elect_groups

    rough = votes.astype(np.float32)

    def elect(part: slice) -> Ints:
        chosen = np.empty(len(clusters[0, part]), np.intp)
        elect_groups(clusters, part.start, rough, np.empty(rough.shape[1], np.float32), chosen)
        return chosen

    return np.concatenate(list(in_steps(elect, parts_of(clusters.shape[1], _ITEMS_AT_ONCE))))
