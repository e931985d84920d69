"""Truncated distributions: a region's mass under point masses and a Gaussian mixture, and draws within it.

All are worked out in logarithms, and keep their digits in the far tails.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats
from bayesloom.engine.encoding.coding import Coding
from bayesloom.engine.protocol import is_within

# A logarithm of zero that can still be added and subtracted.
NEVER = -1e250


class TruncatedDraws(NamedTuple):
    values: Floats
    # The standard normal behind each value. An atom says nothing of it, so there it is a free draw.
    normals: Floats
    # The log-probability of the whole region.
    log_mass: Floats


def log_normal_mass(low: Floats, high: Floats) -> Floats:
    """The log-probability that a standard normal lies between two ends."""
    low, high, _ = _mirrored(low, high)
    log_high = special.log_ndtr(high)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.fmax(log_high + np.log(-np.expm1(special.log_ndtr(low) - log_high)), NEVER))


@np.errstate(over="ignore")
def draw_within(
    coding: Coding,
    region: Floats,
    atoms: Floats,
    log_masses: Floats,
    log_weights: Floats,
    means: Floats,
    deviations: Floats,
    picks: Floats,
    places: Floats | None = None,
) -> TruncatedDraws:
    """Draw values within a region, by inverse transform sampling.

    The uniforms `picks` choose an atom or a peak's interval, and the uniforms `places` a point in it.

    The atoms' masses and the peaks' parameters end in an axis over them, and otherwise broadcast with the uniforms.
    With no `places`, what is left of each pick serves, so that evenly spaced picks give evenly spaced values.
    """
    is_inside, edges = is_within(atoms, region), coding.edges(region)
    n_atoms, n_peaks = int(is_inside.sum()), log_weights.shape[-1]
    lows, highs = (
        ((ends[:, None] - means[..., None, :]) / deviations[..., None, :]).reshape(*means.shape[:-1], -1)
        for ends in edges.T
    )
    smooth = log_normal_mass(lows, highs) + np.tile(log_weights, len(edges))
    # A last piece of no mass leaves something to choose from in an empty region.
    logs = _concatenate_broadcast(np.maximum(log_masses[..., is_inside], NEVER), smooth, np.full(1, 2 * NEVER))
    top = logs.max(-1, keepdims=True)
    shares = np.exp(logs - top)
    cumulative = shares.cumsum(-1)
    thresholds = picks[..., None] * cumulative[..., -1:]
    chosen = (cumulative[..., :-1] <= thresholds).sum(-1, keepdims=True)

    def pick(options: Floats) -> Floats:
        return np.take_along_axis(np.broadcast_to(options, (*chosen.shape[:-1], logs.shape[-1])), chosen, -1)[..., 0]

    def pick_smooth(options: Floats, otherwise: float) -> Floats:
        return pick(_concatenate_broadcast(np.full(n_atoms, otherwise), options, np.full(1, otherwise)))

    log_mass = top[..., 0] + np.log(cumulative[..., -1])
    values = pick(np.concatenate([atoms[is_inside], np.full(logs.shape[-1] - n_atoms, np.nan)]))
    if not n_peaks:
        return TruncatedDraws(values, np.zeros(values.shape), log_mass)
    if places is None:
        places = np.clip((pick(cumulative) - thresholds[..., 0]) / np.maximum(pick(shares), 1e-300), 1e-12, 1 - 1e-12)
    normals = _truncated_normals(pick_smooth(lows, -np.inf), pick_smooth(highs, np.inf), places)
    mean, deviation = (pick_smooth(np.tile(part, len(edges)), 0.0) for part in (means, deviations))
    smooth_values = coding.values_within(mean + deviation * normals, region)
    return TruncatedDraws(np.where(chosen[..., 0] < n_atoms, values, smooth_values), normals, log_mass)


def _concatenate_broadcast(*parts: Floats) -> Floats:
    """Concatenate along the last axis, broadcasting the others."""
    shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(part, (*shape, part.shape[-1])) for part in parts], axis=-1)


def _mirrored(low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """Reflect intervals into the lower tail, where the normal cdf keeps its digits."""
    is_upper = low > 0
    return np.where(is_upper, -high, low), np.where(is_upper, -low, high), np.where(is_upper, -1.0, 1.0)


def _truncated_normals(low: Floats, high: Floats, uniforms: Floats) -> Floats:
    """Standard normal draws between `low` and `high`, by inverting the cdf at the uniforms."""
    low, high, sign = _mirrored(low, high)
    log_cdf = np.logaddexp(special.log_ndtr(low) + np.log1p(-uniforms), special.log_ndtr(high) + np.log(uniforms))
    return np.asarray(sign * np.clip(special.ndtri_exp(log_cdf), np.maximum(low, -1e9), np.maximum(high, -1e9)))
