"""Building a network: the layout of its weights, their initial values, and the scratch arrays of its kernels."""

from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats, Singles
from bayesloom.engine.network import gaussians, outputs
from bayesloom.engine.network.features import Encoder, Features
from bayesloom.engine.network.hyperparameters import Shape
from bayesloom.engine.network.kernels import ANCHOR_INPUTS, NetworkLayout, Scratch
from bayesloom.engine.network.layers import WIDTH_STEP
from bayesloom.engine.network.outputs import FREE, GAUSSIAN, N_PEAKS, SHAPED, UNUSED
from bayesloom.engine.numerics.lanes import SINGLES, aligned_zeros, round_up

# The share of a number's mass that starts in its free peaks. Until it is unlearnt, it shrinks each effect as much.
_FREE_SHARE = 0.01


def aligned_singles(size: int) -> Singles:
    """A vector of float32 zeros, aligned for SIMD loads."""
    return np.asarray(aligned_zeros((int(size),), np.float32))


def build_layout(encoder: Encoder, shape: Shape) -> NetworkLayout:
    """Work out where each variable's embeddings, head and outputs lie in the network's flat arrays."""
    features, width = encoder.features, shape.head_width
    n_symbols = np.array([own.n_symbols for own in features])
    # A number also has an embedding for its point, one for each knot, and one past the last that gets no weight.
    n_embeddings = n_symbols + [(len(own.knots) + 2) * own.is_number for own in features]
    symbol_starts = 1 + np.cumsum(n_embeddings) - n_embeddings
    baselines = [_baseline_outputs(own) for own in features]
    head_sizes = [(shape.state_width + ANCHOR_INPUTS + 1) * width + (width + 1) * (width + len(b)) for b in baselines]
    centres = np.append(np.linspace(-2.4, 2.4, SINGLES - 3), [0, 0, 0])
    slopes = np.append(np.full(SINGLES - 3, 1.25), [0.15, 0.3, 0.6])
    kinds = np.zeros((3, N_PEAKS), np.float32)
    kinds[0, : FREE.start] = kinds[1, GAUSSIAN] = kinds[2, SHAPED] = 1
    return NetworkLayout(
        shape.state_width,
        width,
        encoder.slots,
        symbol_starts,
        symbol_starts + n_symbols,
        np.cumsum([(1 + n_embeddings.sum()) * shape.state_width, *head_sizes]),
        np.cumsum([0, *map(len, baselines)]),
        np.cumsum([0, *(len(own.heaps) for own in features)]),
        np.array([own.coding.rest for own in features]),
        np.array([0 if own.is_number else own.class_shares.argmax() for own in features]),
        np.array([0 if own.is_number else own.class_shares.max() for own in features], np.float32),
        np.concatenate(baselines).astype(np.float32),
        np.concatenate([[], *(own.coding.points(own.heaps) for own in features if own.is_number)]).astype(np.float32),
        kinds.ravel(),
        np.concatenate([centres, slopes, np.linspace(0.25, -4, SINGLES)]).astype(np.float32),
    )


def _baseline_outputs(features: Features) -> Floats:
    """The offsets that make a head whose outputs are all zero give the variable's marginal distribution."""
    if not features.is_number:
        baseline = np.full(round_up(features.n_symbols, WIDTH_STEP), UNUSED)
        baseline[: features.n_symbols] = np.log(features.class_shares)
        return baseline
    baseline = np.full(outputs.HEAPS + round_up(len(features.heaps), WIDTH_STEP), UNUSED)
    shares = features.coding.shares
    logits, means, log_deviations, spikes = baseline[: outputs.HEAPS].reshape(4, N_PEAKS)
    means[:] = log_deviations[:] = 0
    # The first Gaussian peak is the anchor's own. The others are sharper, and together much the same.
    logits[GAUSSIAN] = np.log(shares[-1] * (1 - _FREE_SHARE) / 4)
    means[GAUSSIAN], log_deviations[GAUSSIAN] = [0, -0.87, 0, 0.87], np.log([1.05, 0.67, 0.67, 0.67])
    weights, centres, deviations = features.marginal
    for kind, share in ((SHAPED, 1 - _FREE_SHARE), (FREE, _FREE_SHARE)):
        used = slice(kind.start, kind.start + len(weights))
        logits[used] = np.log(shares[-1] * share * weights)
        means[used], log_deviations[used] = centres, np.log(deviations)
    # Nothing predicts a wild value, so it takes the last free peaks, at its full share.
    weights, centres, deviations = features.wild_peaks
    used = slice(FREE.stop - len(weights), FREE.stop)
    logits[used], means[used], log_deviations[used] = np.log(shares[-1] * weights), centres, np.log(deviations)
    spikes[: len(shares) - 1] = np.log(shares[:-1])
    baseline[outputs.HEAPS :][: len(features.heaps)] = features.heap_logits
    return baseline


def initial_weights(layout: NetworkLayout, rng: np.random.Generator) -> Singles:
    """Draw a network's starting weights.

    Each head's last layer starts at zero, so that a variable begins by following its baseline and its anchor.
    """
    weights = aligned_singles(layout.head_starts[-1])
    width = layout.head_width
    n_in = layout.state_width + ANCHOR_INPUTS

    def randomize(start: Any, size: Any, deviation: float) -> None:
        weights[start : start + size] = (rng.random(size, np.float32) - 0.5) * (deviation * 12**0.5)

    randomize(0, layout.head_starts[0], 0.5 / np.sqrt(len(layout.slots)))
    for start in layout.head_starts[:-1]:
        randomize(start, n_in * width, np.sqrt(1 / n_in))
        randomize(start + (n_in + 1) * width, width * width, np.sqrt(2 / width))
    return weights


def allocate_scratch(layout: NetworkLayout, n_rows: int) -> Scratch:
    """Allocate the arrays in which the kernels predict up to `n_rows` rows at a time."""
    n_in, width, n_out = layout.state_width + ANCHOR_INPUTS, layout.head_width, np.diff(layout.output_bounds).max()
    layers = (aligned_singles(n_rows * size) for size in (n_in, width, width, n_out))
    return Scratch(np.zeros(n_rows, np.intp), np.zeros((2, n_rows), np.float32), gaussians.allocate_work(), *layers)
