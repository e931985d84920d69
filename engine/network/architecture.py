"""A network's shape, its first weights, and the scratch that its kernels work in."""

from typing import Any

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats, Singles
from bayesloom.engine.network import gaussians, outputs
from bayesloom.engine.network.features import Encoder, Features
from bayesloom.engine.network.kernels import ANCHOR_INPUTS, Layout, Network, Scratch
from bayesloom.engine.network.layers import WIDTH_STEP
from bayesloom.engine.network.outputs import N_PEAKS, UNUSED
from bayesloom.engine.network.recipe import Shape
from bayesloom.engine.numerics.lanes import SINGLES, aligned_zeros, round_up

# The share of a number's mass that starts in its free peaks.
_FREE_SHARE = 0.1


def singles(size: int) -> Singles:
    return np.asarray(aligned_zeros((int(size),), np.float32))


def lay_out(encoder: Encoder, shape: Shape) -> Layout:
    features, width = encoder.features, shape.head_width
    n_symbols = np.array([own.n_symbols for own in features])
    # A number also has an embedding for its point, one for each knot, and one past the last that gets no weight.
    n_embeddings = n_symbols + [(len(own.knots) + 2) * own.is_number for own in features]
    symbol_starts = 1 + np.cumsum(n_embeddings) - n_embeddings
    baselines = [_baseline(own, shape) for own in features]
    head_sizes = [(shape.state_width + ANCHOR_INPUTS + 1) * width + (width + 1) * (width + len(b)) for b in baselines]
    centres = np.append(np.linspace(-2.4, 2.4, SINGLES - 3), [0, 0, 0])
    slopes = np.append(np.full(SINGLES - 3, 1.25), [0.15, 0.3, 0.6])
    return Layout(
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
        (np.arange(N_PEAKS) < shape.n_anchored).astype(np.float32),
        np.concatenate([centres, slopes, np.linspace(0.25, -4, SINGLES)]).astype(np.float32),
    )


def _baseline(features: Features, shape: Shape) -> Floats:
    if not features.is_number:
        baseline = np.full(round_up(features.n_symbols, WIDTH_STEP), UNUSED)
        baseline[: features.n_symbols] = np.log(features.class_shares)
        return baseline
    baseline, shares = (
        np.full(outputs.HEAPS + round_up(len(features.heaps), WIDTH_STEP), UNUSED),
        features.coding.shares,
    )
    logits, means, log_deviations, spikes = baseline[: outputs.HEAPS].reshape(4, N_PEAKS)
    means[:] = log_deviations[:] = 0
    anchored, free = slice(shape.n_anchored), slice(shape.n_anchored, shape.n_anchored + shape.n_free)
    logits[anchored], logits[free] = (
        np.log(shares[-1] * (1 - _FREE_SHARE) / shape.n_anchored),
        np.log(shares[-1] * _FREE_SHARE / shape.n_free),
    )
    # The first anchored peak is the anchor's own Gaussian. The others are sharper, and together much the same.
    means[1 : shape.n_anchored], log_deviations[1 : shape.n_anchored] = (
        0.9 * _spread(shape.n_anchored - 1),
        np.log(0.65),
    )
    knots = features.knots
    means[free] = np.interp(special.ndtr(_spread(shape.n_free)), np.linspace(0, 1, len(knots)), knots).clip(-2, 2)
    log_deviations[free] = np.log(1.5 / shape.n_free**0.7)
    spikes[: len(shares) - 1] = np.log(shares[:-1])
    baseline[outputs.HEAPS :][: len(features.heaps)] = features.heap_logits
    return baseline


def _spread(count: int) -> Floats:
    """Evenly spaced quantiles of the standard normal."""
    return np.asarray(special.ndtri((np.arange(count) + 0.5) / count))


def first_weights(layout: Layout, rng: np.random.Generator) -> Singles:
    """Each head's last layer starts at zero, so that a variable begins by following its baseline and its anchor."""
    weights, width, n_in = singles(layout.head_starts[-1]), layout.head_width, layout.state_width + ANCHOR_INPUTS

    def randomize(start: Any, size: Any, deviation: float) -> None:
        weights[start : start + size] = (rng.random(size, np.float32) - 0.5) * (deviation * 12**0.5)

    randomize(0, layout.head_starts[0], 0.5 / np.sqrt(len(layout.slots)))
    for start in layout.head_starts[:-1]:
        randomize(start, n_in * width, np.sqrt(1 / n_in))
        randomize(start + (n_in + 1) * width, width * width, np.sqrt(2 / width))
    return weights


def last_layer(network: Network, variable: int) -> Singles:
    """A view of the weights and biases that give a variable's outputs."""
    layout, end = network.layout, network.layout.head_starts[variable + 1]
    n_outputs = layout.output_bounds[variable + 1] - layout.output_bounds[variable]
    return network.weights[end - (layout.head_width + 1) * n_outputs : end]


def scratch_for(layout: Layout, n_rows: int) -> Scratch:
    n_in, width, n_out = layout.state_width + ANCHOR_INPUTS, layout.head_width, np.diff(layout.output_bounds).max()
    layers = (singles(n_rows * size) for size in (n_in, width, width, n_out))
    return Scratch(np.zeros(n_rows, np.intp), np.zeros((2, n_rows), np.float32), gaussians.workspace(), *layers)
