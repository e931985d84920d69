"""Comparing networks with plain CrossCat on rows that neither was given, each cell given the rest of its row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Arrays, Bools, Floats, Ints
from bayesloom.engine.crosscat.stored import Stored
from bayesloom.engine.encoding.coding import Coding
from bayesloom.engine.encoding.predictive import RESOLUTION
from bayesloom.engine.network.anchors import partial_correlations, unexplained
from bayesloom.engine.network.hyperparameters import Hyperparameters
from bayesloom.engine.network.states import Committee
from bayesloom.engine.protocol import Density

# CrossCat's clusters were found with the held-out rows in them, which flatters it. And where the two are level, it
# is the one that drops effects. So it must lead by this many standard errors.
_LEAD = 0.5
# If its views cut a relation that the data clearly show: by this many standard errors, and this many nats a cell more.
_LEAD_DESPITE_CUT, _NATS_DESPITE_CUT = 2.0, 0.05
# No cell counts for more nats than this.
_MOST_NATS = 3.0
# The nats, over all held-out rows, that averaging the two must gain for a variable.
_BLEND_GAIN = 1.0
# A line explains a variable if it leaves no more than this share of its variance.
_LINEAR = 0.05
# A predictor tells if it has this partial correlation. Views part a pair if this share of the models do.
_TELLING, _APART = 0.1, 0.25
# A network cannot do without a group that has a larger share of the rows.
_LARGEST_GROUP = 0.2


class Contest(NamedTuple):
    """Held-out rows, and the two models that are scored on them."""

    rows: Floats
    network: Density
    plain: Density


class Verdict(NamedTuple):
    # The networks' log-density less CrossCat's, in nats a cell, and its standard error.
    gain: float
    error: float
    keeps_networks: bool
    # For each variable, whether averaging the two predicts it better than the networks do alone.
    is_blended: Bools


def hold_out(n_rows: int, groups: Ints | None, recipe: Hyperparameters, rng: np.random.Generator) -> list[Ints]:
    """For each network, the rows that it is not given. They are whole groups, and none where a table has too few."""
    shuffled, size = rng.permutation(n_rows), recipe.n_held_out
    if groups is None:
        return [np.sort(shuffled[number * size :][:size]) for number in range(recipe.n_networks)]
    sizes = np.bincount(groups)
    spare, parts = rng.permutation(np.flatnonzero((sizes > 0) & (sizes <= _LARGEST_GROUP * n_rows))), list[Ints]()
    for _ in range(recipe.n_networks):
        chosen = spare[: np.searchsorted(sizes[spare].cumsum(), size) + bool(size)]
        parts.append(np.flatnonzero(np.isin(groups, chosen)))
        spare = np.roll(spare, -len(chosen))
    return parts


def judge(contests: Sequence[Contest], codings: Sequence[Coding], has_cut: bool, may_blend: Bools) -> Verdict:
    """Decide whether the networks answer, and for which variables their predictions are averaged with CrossCat's."""
    rows, targets = np.vstack([contest.rows for contest in contests]), range(len(codings))
    floors = np.column_stack(
        [_least_surprisals(coding, values) for coding, values in zip(codings, rows.T, strict=True)]
    )
    network = np.maximum(np.vstack([each.network.surprisals(each.rows, targets) for each in contests]), floors)
    plain = np.maximum(np.vstack([each.plain.surprisals(each.rows, targets) for each in contests]), floors)
    gains = np.nan_to_num(plain - network).clip(-_MOST_NATS, _MOST_NATS)
    by_row = gains.sum(1) / max((~np.isnan(rows)).sum(1).mean(), 1e-9)
    gain, error = float(by_row.mean()), float(by_row.std() / np.sqrt(len(by_row)))
    is_blended = may_blend & (np.log((1 + np.exp(-gains)) / 2).sum(0) > _BLEND_GAIN)
    lead = _LEAD_DESPITE_CUT * error + _NATS_DESPITE_CUT if has_cut else _LEAD * error
    return Verdict(gain, error, gain >= -lead, is_blended)


def find_cuts(committee: Committee, models: Sequence[Arrays], n_rows: int) -> Bools:
    """For each pair of variables: whether the data clearly relate them, and yet CrossCat's views part them.

    They may be related by themselves, or in an anchor, where the other predictors are held fixed.
    """
    features = committee.encoder.features
    # A label's effects were fitted, and so explain more by chance.
    chance = 2 * np.log(10 * len(features) ** 2) + [0 if own.is_number else 2 * (own.n_symbols - 2) for own in features]
    is_predictor = n_rows * partial_correlations(committee.networks[0].anchors) ** 2 > chance
    is_apart = np.mean([model["view_of"][:, None] != model["view_of"] for model in models], axis=0) > _APART
    return np.asarray(is_apart & (is_predictor | (Stored(models[0], []).direct_dependence >= 0.99)))


def find_blendable(committee: Committee, cuts: Bools) -> Bools:
    """The variables in whose predictions CrossCat may have a share.

    Held-out rows are too few to show two harms: it would halve the effect of a predictor that it has cut off, and it
    cannot carry a line past the range seen. A cyclic number has no one median to bisect for.
    """
    anchors = committee.networks[0].anchors
    loses_effect = (cuts & (partial_correlations(anchors) > _TELLING)).any(1)
    is_cyclic = [bool(own.coding.support and own.coding.support.wraps) for own in committee.encoder.features]
    return np.asarray((unexplained(anchors) > _LINEAR) & ~loses_effect & ~np.array(is_cyclic))


def _least_surprisals(coding: Coding, values: Floats) -> Floats:
    """A floor for each value's surprisal. Without one, a needle on a repeated number would gain without bound."""
    is_smooth = np.isfinite(values) & ~np.isin(values, coding.atoms)
    if coding.warp is None or coding.support is None or coding.support.step or not is_smooth.any():
        return np.full(len(values), -np.inf)
    return np.where(is_smooth, np.log(RESOLUTION) - coding.warp.log_slope(coding.unroll(values)), -np.inf)
