"""The network's backward pass: the gradient of its loss, and a step of AdamW for each batch."""

import math
from typing import Any, NamedTuple

from bayesloom.engine.arrays import Bools, Floats, Ints, Singles
from bayesloom.engine.network import layers, outputs
from bayesloom.engine.network.kernels import (
    HIGH,
    LOW,
    EncodedRows,
    Network,
    NetworkLayout,
    Scratch,
    embed,
    embeddings_of,
    gather_head_inputs,
    layers_of,
    padded_rows,
    run_head,
    start_states,
    to_mixture,
    to_probabilities,
)
from bayesloom.engine.network.layers import Adam, AdamStep
from bayesloom.engine.network.row_matching import N_MATCHES
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import inlined, kernel, single, subroutine
from bayesloom.engine.numerics.lanes import SINGLES

# Each head reads a batch's uniforms from this much further on than the last.
UNIFORM_STRIDE = 7
# Matching rows agree only roughly on a number. That would blur a number whose anchor has a smaller deviation than this.
_LEAST_DEVIATION_TO_MATCH = 0.6


class Batches(NamedTuple):
    """The minibatches of one round of training, with all the random choices that it needs."""

    rows: Ints
    # (n_rows, N_MATCHES): the rows whose cells each is scored against, itself first; then -1. All -1 leaves it out.
    matches: Ints
    # (n_rows, n_variables): the cells that are given from the start.
    is_known: Bools
    # Whether each cell is given as soon as it has been predicted, as in a draw of the whole row.
    is_chained: Bools
    # Each visit takes a few of these, for undoing rounding and for dropout.
    uniforms: Singles
    # 0 for a unit that is dropped, and otherwise what makes up for those.
    dropout: Singles
    # (n_steps, 2): the fields of each batch's `AdamStep`.
    steps: Floats
    # (n_steps, n_variables): which heads learn from each batch.
    is_visited: Bools


class Gradients(NamedTuple):
    """For one batch: the gradient of the loss at each layer."""

    embeddings: Singles
    states: Singles
    inputs: Singles
    first: Singles
    second: Singles
    # For one row's matches: the output of each one's atom or -1, and its share of that one's likelihood.
    atoms: Ints
    atom_shares: Floats


@inlined
def _add(array: Singles, at: int, amounts: Any) -> None:
    lanes.store(array, at, lanes.load(array, at) + amounts)


@inlined
def _embed_backward(
    layout: NetworkLayout,
    cells: EncodedRows,
    row: int,
    variable: int,
    sign: float,
    source: Singles,
    at: int,
    gradients: Singles,
) -> None:
    """The backward pass of `embed`: add a vector's gradient to those of a cell's embeddings, or subtract it."""
    symbol, line, knot, point, share = embeddings_of(layout, cells, row, variable)
    for block in range(0, layout.state_width, SINGLES):
        gradient = lanes.load(source, at + block) * sign
        _add(gradients, symbol + block, gradient)
        if line >= 0:
            _add(gradients, line + block, gradient * point)
            _add(gradients, knot + block, gradient * (1 - share))
            _add(gradients, knot + layout.state_width + block, gradient * share)


@inlined
def _label_gradient(
    layout: NetworkLayout, cells: EncodedRows, rows: Ints, target: int, index: int, scratch: Scratch
) -> float:
    """Replace one row's outputs with the gradient of the loss, summed over these rows' cells. Returns their count."""
    n_out, count = layout.output_bounds[target + 1] - layout.output_bounds[target], 0
    to_probabilities(layout, target, index, scratch)
    for row in rows:
        count += row >= 0 and cells.symbols[row, target] >= 0
    outputs.scale(scratch.outputs, index * n_out, (index + 1) * n_out, count)
    for row in rows:
        if row >= 0 and cells.symbols[row, target] >= 0:
            scratch.outputs[index * n_out + cells.symbols[row, target]] -= 1
    return count


@inlined
def _number_gradient(
    layout: NetworkLayout,
    cells: EncodedRows,
    rows: Ints,
    target: int,
    index: int,
    uniform: float,
    scratch: Scratch,
    gradients: Gradients,
) -> float:
    """The same for a number. A value on a grid is taken to lie `uniform` of the way across what rounds to it."""
    n_out, slot = layout.output_bounds[target + 1] - layout.output_bounds[target], layout.slots[target]
    heaps = layout.heap_points[layout.heap_bounds[target] : layout.heap_bounds[target + 1]]
    peaks, count, explained = to_mixture(layout, target, index, scratch), 0, 0.0
    shares = scores = squares = lanes.splat(single(0))
    for row in rows[: len(rows) if scratch.anchored[1, index] > _LEAST_DEVIATION_TO_MATCH else 1]:
        if row < 0 or cells.symbols[row, target] < 0:
            continue
        low = cells.numbers[row, slot, LOW]
        high = cells.numbers[row, slot, HIGH]
        heap = cells.symbols[row, target] - layout.n_spikes[target]
        point, span = (
            (0.0, 0.0) if math.isnan(low) else (low + (uniform + 0.618 * count) % 1 * (high - low), high - low)
        )
        at, heap_point = index * n_out + outputs.SPIKES + cells.symbols[row, target], math.nan
        if 0 <= heap < len(heaps):
            at, heap_point = index * n_out + outputs.HEAPS + heap, heaps[heap]
        elif heap >= 0:
            at, span = -1, 1.0
        own = outputs.responsibilities(peaks, scratch.outputs[at] if at >= 0 else 0.0, heap_point, point, span)
        gradients.atoms[count], gradients.atom_shares[count], count = at, own[0], count + 1
        shares, scores, squares, explained = shares + own[1], scores + own[2], squares + own[3], explained + own[4]
    outputs.mixture_gradient(scratch.outputs, index * n_out, n_out, peaks, shares, scores, squares, explained)
    for place in range(count):
        if gradients.atoms[place] >= 0:
            scratch.outputs[gradients.atoms[place]] -= gradients.atom_shares[place]
    return count


@subroutine
def _train_head(
    network: Network,
    cells: EncodedRows,
    batches: Batches,
    first_row: int,
    states: Singles,
    target: int,
    scratch: Scratch,
    gradients: Gradients,
    adam: Adam,
    step: AdamStep,
) -> None:
    """Take one step for one head on a batch, and add the gradient at its inputs to that of the states."""
    layout, width, end = network.layout, network.layout.state_width, first_row + len(scratch.chosen)
    rows, is_known, n_chosen = batches.rows[first_row:end], batches.is_known[first_row:end], 0
    for place in range(len(rows)):
        scratch.chosen[n_chosen] = place
        n_chosen += cells.symbols[rows[place], target] >= 0
    n_in, n_out, first, second, third = layers_of(layout, target)
    n_rows, uniforms = padded_rows(n_chosen), batches.uniforms[first_row + UNIFORM_STRIDE * target :]

    gather_head_inputs(network, cells, rows, is_known, states, target, n_chosen, scratch)
    for index in range(n_chosen if len(batches.dropout) else 0):
        # A row with matches shows too little to be learnt by heart.
        if batches.matches[first_row + scratch.chosen[index], 1] >= 0:
            continue
        offset = int(uniforms[index + 1] * (len(batches.dropout) - width))
        for block in range(0, width, SINGLES):
            at = index * n_in + block
            lanes.store(
                scratch.inputs, at, lanes.load(scratch.inputs, at) * lanes.load(batches.dropout, offset + block)
            )
    run_head(network, target, n_rows, scratch)
    for index in range(n_chosen):
        scored_rows = batches.matches[first_row + scratch.chosen[index]]
        scored_rows = scored_rows[: N_MATCHES if scored_rows[1] >= 0 else 1]
        if layout.slots[target] < 0:
            count = _label_gradient(layout, cells, scored_rows, target, index, scratch)
        else:
            count = _number_gradient(layout, cells, scored_rows, target, index, uniforms[index], scratch, gradients)
        # Matches make a row's gradient less noisy, and so worth more.
        outputs.scale_gradient(scratch.outputs, index * n_out, n_out, 1 / len(rows) / math.sqrt(max(count, 1)))
    for at in range(n_chosen * n_out, n_rows * n_out):
        scratch.outputs[at] = 0

    weights, hidden = network.weights, layout.head_width
    layers.backward(
        weights, third, scratch.second, scratch.outputs, gradients.second, n_rows, hidden, n_out, adam, step
    )
    layers.backward(
        weights, second, scratch.first, gradients.second, gradients.first, n_rows, hidden, hidden, adam, step
    )
    layers.backward(weights, first, scratch.inputs, gradients.first, gradients.inputs, n_rows, n_in, hidden, adam, step)
    for index in range(n_chosen):
        place = scratch.chosen[index]
        for block in range(0, width, SINGLES):
            _add(gradients.states, place * width + block, lanes.load(gradients.inputs, index * n_in + block))
        if is_known[place, target]:
            _embed_backward(
                layout, cells, rows[place], target, -1.0, gradients.inputs, index * n_in, gradients.embeddings
            )


@kernel
def train(
    network: Network,
    cells: EncodedRows,
    order: Ints,
    batches: Batches,
    states: Singles,
    scratch: Scratch,
    gradients: Gradients,
    adam: Adam,
) -> None:
    """Take one step for each batch, visiting the heads in `order`.

    A cell's gradient is the sum of those of the states that held it. So it gets its row's whole gradient at the end,
    less the part from before it was known, and less that of its own head.
    """
    layout, width, size = network.layout, network.layout.state_width, len(scratch.chosen)
    for batch in range(len(batches.steps)):
        first, step = batch * size, AdamStep(batches.steps[batch, 0], batches.steps[batch, 1])
        rows, is_known = batches.rows[first : first + size], batches.is_known[first : first + size]
        start_states(network, cells, rows, is_known, states)
        gradients.states[:], gradients.embeddings[:] = 0, 0
        for target in order:
            if batches.is_visited[batch, target]:
                _train_head(network, cells, batches, first, states, target, scratch, gradients, adam, step)
            for place in range(size):
                is_new = cells.symbols[rows[place], target] >= 0 and not is_known[place, target]
                if batches.is_chained[first + place] and is_new:
                    embed(network, cells, rows[place], target, 1.0, states, place * width)
                    _embed_backward(
                        layout, cells, rows[place], target, -1.0, gradients.states, place * width, gradients.embeddings
                    )
                    is_known[place, target] = True
        for place in range(size):
            for block in range(0, width, SINGLES):
                _add(gradients.embeddings, block, lanes.load(gradients.states, place * width + block))
            for variable in range(is_known.shape[1]):
                if is_known[place, variable]:
                    _embed_backward(
                        layout, cells, rows[place], variable, 1.0, gradients.states, place * width, gradients.embeddings
                    )
        layers.update(network.weights, 0, len(gradients.embeddings), gradients.embeddings, adam, step)
