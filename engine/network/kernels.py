"""The network's forward pass: adding cells to their rows' states, and predicting a variable from a state.

A row's *state* is the sum of its known cells' embeddings. Each variable has a *head*: three dense layers from the
rectified state, and from what its linear anchor says, to its distribution.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints, Singles
from bayesloom.engine.network import gaussians, layers, outputs
from bayesloom.engine.network.gaussians import IS_KNOWN, MOST_MEMBERS, RESIDUALS
from bayesloom.engine.network.layers import ROW_STEP
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import inlined, kernel, single, subroutine
from bayesloom.engine.numerics.lanes import DOUBLES, SINGLES

# A number's fields: the ends of what rounds to it on the warped line; its point there, within the range seen; its
# place among the knots; and its value on a straight and on a curved scale, for anchors.
LOW, HIGH, POINT, PLACE, STRAIGHT, CURVED = range(N_FIELDS := 6)
# What its anchor adds to a head's inputs.
ANCHOR_INPUTS = 2 * SINGLES
# The most that an anchor adds to a class's log-odds.
_SUREST = 4.0
FEW_CELLS = 3


class EncodedRows(NamedTuple):
    """Rows as the network reads them."""

    # (n_rows, n_variables), -1 where blank.
    symbols: Ints
    # (n_rows, n_numbers, N_FIELDS), NaN where a value has no such field.
    numbers: Singles


class NetworkLayout(NamedTuple):
    """Where each variable's parts lie. The weights hold the embeddings, the first being a bias, and then the heads."""

    state_width: int
    head_width: int
    # Its slot in `EncodedRows.numbers`, or -1 for a label.
    slots: Ints
    # Its first symbol's embedding; and for a number that of its point, which its knots' follow.
    symbol_starts: Ints
    point_starts: Ints
    head_starts: Ints
    # One more entry ends the last variable's run in each of these.
    output_bounds: Ints
    heap_bounds: Ints
    n_spikes: Ints
    # A label's commonest class, which its anchor predicts, and that class's share.
    top_classes: Ints
    top_shares: Singles
    # The outputs at which each variable follows its own frequencies.
    baselines: Singles
    heap_points: Singles
    # Three rows of lanes: 1 for the peaks that are anchored, for the Gaussian ones, and for the shaped ones.
    peak_kinds: Singles
    hinges: Singles


class Anchors(NamedTuple):
    """For each variable, a Gaussian over a few features of other variables and, last, its own point."""

    # With its own point, which is all that a variable with no predictors has.
    sizes: Ints
    # (n_variables, MOST_MEMBERS). A feature is a number's field, or else is looked up in `effects` from there on.
    sources: Ints
    fields: Ints
    means: Floats
    covariances: Floats
    effects: Singles


class Network(NamedTuple):
    """One trained network."""

    layout: NetworkLayout
    anchors: Anchors
    weights: Singles
    # (n_variables, 2): what each head's outputs are scaled by where few cells are known, and where more are.
    trust: Singles


class Scratch(NamedTuple):
    """The activations of one tile of rows, which each head's pass overwrites."""

    # The rows being predicted, by their place among the states.
    chosen: Ints
    # (2, n_rows): the anchor's mean and deviation.
    anchored: Singles
    gaussians: Floats
    inputs: Singles
    first: Singles
    second: Singles
    outputs: Singles


@inlined
def embeddings_of(
    layout: NetworkLayout, cells: EncodedRows, row: int, variable: int
) -> tuple[int, int, int, float, float]:
    """Where a cell's symbol, point and lower knot are embedded; and the weights of its point and upper knot."""
    width, slot = layout.state_width, layout.slots[variable]
    symbol = (layout.symbol_starts[variable] + cells.symbols[row, variable]) * width
    if slot < 0 or math.isnan(cells.numbers[row, slot, POINT]):
        return symbol, -1, -1, single(0), single(0)
    place, start = cells.numbers[row, slot, PLACE], layout.point_starts[variable]
    knot = int(place)
    return symbol, start * width, (start + 1 + knot) * width, cells.numbers[row, slot, POINT], single(place - knot)


@inlined
def embed(network: Network, cells: EncodedRows, row: int, variable: int, sign: float, target: Singles, at: int) -> None:
    """Add a cell's embedding to a vector, or subtract it."""
    weights, width = network.weights, network.layout.state_width
    symbol, line, knot, point, share = embeddings_of(network.layout, cells, row, variable)
    for block in range(0, width, SINGLES):
        total = lanes.load(weights, symbol + block)
        if line >= 0:
            total += lanes.load(weights, line + block) * point + lanes.load(weights, knot + block) * (1 - share)
            total += lanes.load(weights, knot + width + block) * share
        lanes.store(target, at + block, lanes.load(target, at + block) + total * sign)


@kernel
def start_states(network: Network, cells: EncodedRows, rows: Ints, is_known: Bools, states: Singles) -> None:
    """Set each row's state to the bias plus the embeddings of its known cells."""
    width = network.layout.state_width
    for place in range(len(rows)):
        for block in range(0, width, SINGLES):
            lanes.store(states, place * width + block, lanes.load(network.weights, block))
        for variable in range(is_known.shape[1]):
            if is_known[place, variable]:
                embed(network, cells, rows[place], variable, 1.0, states, place * width)


@subroutine
def _predict_anchors(
    network: Network, cells: EncodedRows, rows: Ints, is_known: Bools, target: int, n_chosen: int, scratch: Scratch
) -> None:
    """Fill `scratch.anchored` with the mean and deviation that the target's anchor gives each chosen row."""
    anchors, work, last = network.anchors, scratch.gaussians, network.anchors.sizes[target] - 1
    for start in range(0, n_chosen, DOUBLES):
        n_lanes = min(DOUBLES, n_chosen - start)
        for member in range(last):
            source, field = anchors.sources[target, member], anchors.fields[target, member]
            slot, mean = network.layout.slots[source], anchors.means[target, member]
            for lane in range(n_lanes):
                # Looking a value up whether or not it is known costs less than a branch that cannot be foreseen.
                place = np.uintp(scratch.chosen[start + lane])
                row = np.uintp(rows[place])
                if slot >= 0:
                    value = cells.numbers[row, slot, field]
                else:
                    value = anchors.effects[np.uintp(field + max(cells.symbols[row, source], 0))]
                work[IS_KNOWN + member, lane] = is_known[place, source] & (value == value)
                work[RESIDUALS + member, lane] = value - mean
        for member in range(last):
            at, flags = (RESIDUALS + member) * DOUBLES, lanes.load(work, (IS_KNOWN + member) * DOUBLES)
            lanes.store(work, at, lanes.where_positive(lanes.load(work, at), flags))
        lanes.store(work, (RESIDUALS + last) * DOUBLES, lanes.splat(0.0))
        lanes.store(work, (IS_KNOWN + last) * DOUBLES, lanes.splat(0.0))
        gaussians.condition(anchors.covariances[target], last + 1, work, True)
        for lane in range(n_lanes):
            scratch.anchored[0, start + lane] = anchors.means[target, last] - work[RESIDUALS + last, lane]
            scratch.anchored[1, start + lane] = math.sqrt(max(work[last * MOST_MEMBERS + last, lane], 1e-12))


@inlined
def layers_of(layout: NetworkLayout, target: int) -> tuple[int, int, int, int, int]:
    """The widths of a head's inputs and outputs, and where its layers start."""
    n_in, width, first = layout.state_width + ANCHOR_INPUTS, layout.head_width, layout.head_starts[target]
    second = first + (n_in + 1) * width
    return (
        n_in,
        layout.output_bounds[target + 1] - layout.output_bounds[target],
        first,
        second,
        second + (width + 1) * width,
    )


@subroutine
def gather_head_inputs(
    network: Network,
    cells: EncodedRows,
    rows: Ints,
    is_known: Bools,
    states: Singles,
    target: int,
    n_chosen: int,
    scratch: Scratch,
) -> None:
    """Fill `scratch.inputs` with the head's inputs for the chosen rows, leaving out the target's own cell."""
    width, inputs, hinges = network.layout.state_width, scratch.inputs, network.layout.hinges
    _predict_anchors(network, cells, rows, is_known, target, n_chosen, scratch)
    for index in range(n_chosen):
        place, at = scratch.chosen[index], index * (width + ANCHOR_INPUTS)
        for block in range(0, width, SINGLES):
            lanes.store(inputs, at + block, lanes.load(states, place * width + block))
        if is_known[place, target]:
            embed(network, cells, rows[place], target, -1.0, inputs, at)
        for block in range(at, at + width, SINGLES):
            lanes.store(inputs, block, lanes.maximum(lanes.load(inputs, block), 0))
        # Ramps over the anchor's mean, and over the logarithm of its deviation.
        mean, deviation = lanes.splat(scratch.anchored[0, index]), lanes.splat(scratch.anchored[1, index])
        ramps = (mean - lanes.load(hinges, 0)) * lanes.load(hinges, SINGLES)
        lanes.store(inputs, at + width, lanes.minimum(lanes.maximum(ramps, -0.5), 0.5))
        ramps = lanes.load(hinges, 2 * SINGLES) - lanes.log(deviation)
        lanes.store(inputs, at + width + SINGLES, lanes.minimum(lanes.maximum(ramps, 0), 0.5))


@subroutine
def run_head(network: Network, target: int, n_rows: int, scratch: Scratch) -> None:
    """Pass `scratch.inputs` through the target's three dense layers, into `scratch.outputs`."""
    weights, width = network.weights, network.layout.head_width
    n_in, n_out, first, second, third = layers_of(network.layout, target)
    layers.forward(weights[first:], scratch.inputs, scratch.first, n_rows, n_in, width, 0.0)
    layers.forward(weights[second:], scratch.first, scratch.second, n_rows, width, width, 0.0)
    layers.forward(weights[third:], scratch.second, scratch.outputs, n_rows, width, n_out, -math.inf)


@inlined
def to_mixture(layout: NetworkLayout, target: int, index: int, scratch: Scratch) -> outputs.PeakLanes:
    """Turn one row's outputs for a number into its Gaussian mixture and point masses, in place."""
    start, end = layout.output_bounds[target], layout.output_bounds[target + 1]
    heaps = layout.heap_points[layout.heap_bounds[target] : layout.heap_bounds[target + 1]]
    mean, deviation = scratch.anchored[0, index], scratch.anchored[1, index]
    return outputs.to_mixture(
        scratch.outputs,
        index * (end - start),
        end - start,
        layout.baselines[start:],
        layout.peak_kinds,
        heaps,
        mean,
        deviation,
    )


@inlined
def to_probabilities(layout: NetworkLayout, target: int, index: int, scratch: Scratch) -> None:
    """Turn one row's outputs for a label into probabilities, in place.

    The anchor moves the commonest class's logit, as linear discriminant analysis would.
    """
    start, end, share = layout.output_bounds[target], layout.output_bounds[target + 1], layout.top_shares[target]
    mean, variance = scratch.anchored[0, index], min(scratch.anchored[1, index] ** 2, 1)
    spread = math.sqrt(share * (1 - share)) + 1e-6
    log_odds = (mean - (1 - variance) * (0.5 - share) / spread) / (spread * variance)
    scratch.outputs[index * (end - start) + layout.top_classes[target]] += min(max(log_odds, -_SUREST), _SUREST)
    outputs.to_probabilities(scratch.outputs, index * (end - start), end - start, layout.baselines[start:])


@inlined
def padded_rows(n_rows: int) -> int:
    """Round a number of rows up to the multiple that the layers work in."""
    return (n_rows + ROW_STEP - 1) // ROW_STEP * ROW_STEP


@kernel
def reveal(network: Network, cells: EncodedRows, variable: int, is_known: Bools, states: Singles) -> None:
    """Add a variable's cell to the state of each row that has one and does not know it yet."""
    for row in range(len(is_known)):
        if cells.symbols[row, variable] >= 0 and not is_known[row, variable]:
            embed(network, cells, row, variable, 1.0, states, row * network.layout.state_width)
            is_known[row, variable] = True


@kernel
def predict(
    network: Network,
    cells: EncodedRows,
    rows: Ints,
    is_known: Bools,
    states: Singles,
    target: int,
    wanted: Ints,
    scratch: Scratch,
    results: Singles,
) -> None:
    """Fill `results` with the target's distribution in each of the rows `wanted`, given their other known cells."""
    layout, n_out = network.layout, results.shape[1]
    for first in range(0, len(wanted), len(scratch.chosen)):
        n_chosen = min(len(scratch.chosen), len(wanted) - first)
        for index in range(n_chosen):
            scratch.chosen[index] = wanted[first + index]
        gather_head_inputs(network, cells, rows, is_known, states, target, n_chosen, scratch)
        run_head(network, target, padded_rows(n_chosen), scratch)
        for index in range(n_chosen):
            place, n_known = scratch.chosen[index], 0
            for variable in range(is_known.shape[1]):
                n_known += is_known[place, variable]
            trust = network.trust[target, int(n_known - is_known[place, target] > FEW_CELLS)]
            outputs.scale(scratch.outputs, index * n_out, (index + 1) * n_out, trust)
            if layout.slots[target] < 0:
                to_probabilities(layout, target, index, scratch)
            else:
                to_mixture(layout, target, index, scratch)
        for at in range(0, n_chosen * n_out, SINGLES):
            lanes.store(results, first * n_out + at, lanes.load(scratch.outputs, at))
