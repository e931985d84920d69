"""The output layer: from a head's outputs to a distribution, and from a cell's value to the gradient of its loss.

A label's outputs are its symbols' logits. A number's are those of a mixture density network, in lanes: the logits,
locations and log-scales of its Gaussian *peaks*; the logits of its *spikes*, which are very common values; and those of
its *heaps*, which are values that recur. A heap's mass is also in proportion to the peaks' density at it, so heaps
follow the peaks without each having to learn to.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Singles
from bayesloom.engine.encoding.predictive import OUTLIER_SHARE
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import inlined, single
from bayesloom.engine.numerics.lanes import SINGLES

# A number's peaks are of three kinds. The first two move with its anchor. One starts as the anchor's own Gaussian, and
# the other in the whole column's shape, which suits where the anchor knows little. The last starts in that shape too.
N_PEAKS, N_MARGINAL_PEAKS = SINGLES, 6
GAUSSIAN, SHAPED, FREE = slice(0, 4), slice(4, 10), slice(10, 16)
LOGITS, MEANS, DEVIATIONS, SPIKES, HEAPS = range(0, 5 * SINGLES, SINGLES)
# The logit of an output that only pads its lanes.
UNUSED = -1e4
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
# A sharper peak's location gets no steeper a gradient than one this wide, or it would drown all others.
_SHARPEST = 0.2


class PeakLanes(NamedTuple):
    """The components of one row's Gaussian mixture, one in each lane."""

    weights: Any
    means: Any
    deviations: Any
    # The scale on which the head gives each location.
    units: Any
    # Each peak's share of the heaps' mass, and that times the heaps' standard scores and their squares.
    heaped: Any
    heaped_scores: Any
    heaped_squares: Any


@inlined
def to_probabilities(outputs: Singles, start: int, width: int, baseline: Singles) -> None:
    """A softmax, in place, of the outputs plus the baseline's logits."""
    best, total = lanes.splat(single(-math.inf)), lanes.splat(single(0))
    for block in range(0, width, SINGLES):
        best = lanes.maximum(best, lanes.load(outputs, start + block) + lanes.load(baseline, block))
    shift = lanes.largest(best)
    for block in range(0, width, SINGLES):
        share = lanes.exp(lanes.load(outputs, start + block) + lanes.load(baseline, block) - shift)
        lanes.store(outputs, start + block, share)
        total += share
    scale(outputs, start, start + width, 1 / lanes.total(total))


@inlined
def scale(array: Singles, start: int, end: int, factor: float) -> None:
    """Multiply a run of an array by a factor, in place."""
    for at in range(start, end, SINGLES):
        lanes.store(array, at, lanes.load(array, at) * factor)


@inlined
def to_mixture(
    outputs: Singles,
    start: int,
    width: int,
    baseline: Singles,
    kinds: Singles,
    heaps: Singles,
    mean: float,
    deviation: float,
) -> PeakLanes:
    """Turn a number's outputs into its mixture's weights, means and deviations, and its point masses, in place.

    Anchored peaks are relative to the anchor's `mean` and `deviation`.
    """
    is_anchored = lanes.load(kinds, 0)
    is_gaussian = lanes.load(kinds, N_PEAKS)
    is_shaped = lanes.load(kinds, 2 * N_PEAKS)
    shaped_share = min(deviation**4, 0.98) + 1e-6
    logits = lanes.load(outputs, start + LOGITS) + lanes.load(baseline, LOGITS)
    logits += lanes.log(is_gaussian * (1 - shaped_share) + is_shaped * shaped_share + (1 - is_anchored))
    spikes = lanes.load(outputs, start + SPIKES) + lanes.load(baseline, SPIKES)
    shift = lanes.largest(lanes.maximum(logits, spikes))
    weights, spikes = lanes.exp(logits - shift), lanes.exp(spikes - shift)
    units = is_anchored * deviation + (1 - is_anchored)
    means = is_anchored * mean + units * (lanes.load(outputs, start + MEANS) + lanes.load(baseline, MEANS))
    log_scales = lanes.load(outputs, start + DEVIATIONS) + lanes.load(baseline, DEVIATIONS)
    deviations = units * lanes.exp(lanes.minimum(lanes.maximum(log_scales, -7), 4))

    precisions = 1 / deviations
    heights = logits - shift + lanes.log(precisions) - _LOG_ROOT_TWO_PI
    heaped = scores = squares = lanes.splat(single(0))
    for heap in range(len(heaps)):
        at = np.uintp(start + HEAPS + heap)
        score = (heaps[heap] - means) * precisions
        masses = lanes.exp(
            lanes.maximum(heights - 0.5 * score * score + min(outputs[at] + baseline[HEAPS + heap], 20), -50)
        )
        outputs[at] = lanes.total(masses)
        heaped, scores, squares = heaped + masses, scores + masses * score, squares + masses * score * score
    outputs[start + HEAPS + len(heaps) : start + width] = 0
    factor = 1 / lanes.total(weights + spikes + heaped)
    scale(outputs, start + HEAPS, start + width, factor)
    lanes.store(outputs, start + LOGITS, weights * factor)
    lanes.store(outputs, start + MEANS, means)
    lanes.store(outputs, start + DEVIATIONS, deviations)
    lanes.store(outputs, start + SPIKES, spikes * factor)
    return PeakLanes(weights * factor, means, deviations, units, heaped * factor, scores * factor, squares * factor)


@inlined
def scale_gradient(outputs: Singles, start: int, width: int, weight: float) -> None:
    """Multiply a row's gradient by a weight. Rounding away the tiniest parts avoids denormals, which are slow."""
    for at in range(start, start + width, SINGLES):
        lanes.store(outputs, at, (lanes.load(outputs, at) * weight + 1e-6) - 1e-6)


@inlined
def responsibilities(
    peaks: PeakLanes, mass: float, heap_point: float, point: float, span: float
) -> tuple[float, Any, Any, Any, float]:
    """The posterior share of each component in a value, as in EM.

    The value's likelihood is its atom's `mass`, plus `span` times the density at `point`. `heap_point` is NaN unless
    the atom is a heap.

    Returns the atom's share; each peak's share, and that times the standard score and its square; and the share that is
    no outlier's.
    """
    precisions = 1 / peaks.deviations
    score = lanes.minimum(lanes.maximum((point - peaks.means) * precisions, -30), 30)
    smooth = peaks.weights * precisions * lanes.exp(-0.5 * score * score - _LOG_ROOT_TWO_PI) * span
    likelihood = mass + lanes.total(smooth) + span * OUTLIER_SHARE / (math.pi * (1 + point * point)) + 1e-20
    smooth = smooth * (1 / likelihood)
    shares, scores, squares = smooth, smooth * score, smooth * score * score
    if not math.isnan(heap_point):
        score = lanes.minimum(lanes.maximum((heap_point - peaks.means) * precisions, -30), 30)
        heaped = peaks.weights * precisions * lanes.exp(-0.5 * score * score)
        heaped = heaped * (mass / likelihood / (lanes.total(heaped) + 1e-30))
        shares, scores, squares = shares + heaped, scores + heaped * score, squares + heaped * score * score
    return mass / likelihood, shares, scores, squares, mass / likelihood + lanes.total(smooth)


@inlined
def mixture_gradient(
    outputs: Singles, start: int, width: int, peaks: PeakLanes, shares: Any, scores: Any, squares: Any, explained: float
) -> None:
    """Replace a mixture with its gradient, from sums of `responsibilities`. The caller subtracts the atoms' shares."""
    scale(outputs, start + SPIKES, start + width, explained)
    lanes.store(outputs, start + LOGITS, (peaks.weights + peaks.heaped) * explained - shares)
    steepness = lanes.minimum(peaks.units / peaks.deviations, 1 / _SHARPEST)
    lanes.store(outputs, start + MEANS, (peaks.heaped_scores * explained - scores) * steepness)
    lanes.store(outputs, start + DEVIATIONS, (peaks.heaped_squares - peaks.heaped) * explained - (squares - shares))
