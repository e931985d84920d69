"""The network's backward pass, and its steps of learning."""

import math
from typing import Any, NamedTuple

from bayesloom.engine.arrays import Bools, Floats, Ints, Singles
from bayesloom.engine.network import layers, outputs
from bayesloom.engine.network.companions import N_COMPANIONS
from bayesloom.engine.network.kernels import (
    HIGH,
    LOW,
    Inputs,
    Layout,
    Network,
    Scratch,
    embed,
    embeddings_of,
    gather,
    layers_of,
    run_head,
    start,
    to_mixture,
    to_probabilities,
    whole_rows,
)
from bayesloom.engine.network.layers import Adam, Step
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import inlined, kernel, single, subroutine
from bayesloom.engine.numerics.lanes import SINGLES

# Each head reads a batch's uniforms from this much further on than the last.
UNIFORM_STRIDE = 7
# Companions agree only roughly on a number. That would blur a number whose anchor has a smaller deviation than this.
_VAGUE = 0.6


class Batches(NamedTuple):
    """Rows to learn from, in order."""

    rows: Ints
    # (n_rows, N_COMPANIONS): the rows whose cells each is scored against, itself first; then -1. All -1 leaves it out.
    companions: Ints
    # (n_rows, n_variables): the cells that are given from the start.
    is_known: Bools
    # Whether each cell is given as soon as it has been predicted, as in a draw of the whole row.
    is_chained: Bools
    # Each visit takes a few of these, for undoing rounding and for dropout.
    uniforms: Singles
    # 0 for a unit that is dropped, and otherwise what makes up for those.
    dropout: Singles
    # (n_steps, 2): the fields of each batch's `Step`.
    steps: Floats
    # (n_steps, n_variables): which heads learn from each batch.
    is_visited: Bools


class Errors(NamedTuple):
    """For one batch: the gradient of the loss at each layer."""

    embeddings: Singles
    states: Singles
    inputs: Singles
    first: Singles
    second: Singles
    # For one row's companions: the output of each one's atom or -1, and its share of that one's likelihood.
    atoms: Ints
    atom_shares: Floats


@inlined
def _add(array: Singles, at: int, amounts: Any) -> None:
    lanes.store(array, at, lanes.load(array, at) + amounts)


@inlined
def _charge(
    layout: Layout, cells: Inputs, row: int, variable: int, sign: float, source: Singles, at: int, gradients: Singles
) -> None:
    """The reverse of `embed`: add a vector's errors to the gradients of a cell's embeddings, or subtract them."""
    symbol, line, knot, point, share = embeddings_of(layout, cells, row, variable)
    for block in range(0, layout.state_width, SINGLES):
        errors = lanes.load(source, at + block) * sign
        _add(gradients, symbol + block, errors)
        if line >= 0:
            _add(gradients, line + block, errors * point)
            _add(gradients, knot + block, errors * (1 - share))
            _add(gradients, knot + layout.state_width + block, errors * share)


@inlined
def _label_errors(layout: Layout, cells: Inputs, rows: Ints, target: int, index: int, scratch: Scratch) -> float:
    """Replace one row's outputs with the sum of their errors for these rows' cells. Returns how many there were."""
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
def _number_errors(
    layout: Layout, cells: Inputs, rows: Ints, target: int, index: int, uniform: float, scratch: Scratch, errors: Errors
) -> float:
    """Like `_label_errors`. A value on a grid is taken to lie `uniform` of the way across what rounds to it."""
    n_out, slot = layout.output_bounds[target + 1] - layout.output_bounds[target], layout.slots[target]
    heaps = layout.heap_points[layout.heap_bounds[target] : layout.heap_bounds[target + 1]]
    peaks, count, explained = to_mixture(layout, target, index, scratch), 0, 0.0
    shares = scores = squares = lanes.splat(single(0))
    for row in rows[: len(rows) if scratch.anchored[1, index] > _VAGUE else 1]:
        if row < 0 or cells.symbols[row, target] < 0:
            continue
        low, high, heap = (
            cells.numbers[row, slot, LOW],
            cells.numbers[row, slot, HIGH],
            cells.symbols[row, target] - layout.n_spikes[target],
        )
        point, span = (
            (0.0, 0.0) if math.isnan(low) else (low + (uniform + 0.618 * count) % 1 * (high - low), high - low)
        )
        at, heap_point = index * n_out + outputs.SPIKES + cells.symbols[row, target], math.nan
        if 0 <= heap < len(heaps):
            at, heap_point = index * n_out + outputs.HEAPS + heap, heaps[heap]
        elif heap >= 0:
            at, span = -1, 1.0
        own = outputs.responsibilities(peaks, scratch.outputs[at] if at >= 0 else 0.0, heap_point, point, span)
        errors.atoms[count], errors.atom_shares[count], count = at, own[0], count + 1
        shares, scores, squares, explained = shares + own[1], scores + own[2], squares + own[3], explained + own[4]
    outputs.mixture_errors(scratch.outputs, index * n_out, n_out, peaks, shares, scores, squares, explained)
    for place in range(count):
        if errors.atoms[place] >= 0:
            scratch.outputs[errors.atoms[place]] -= errors.atom_shares[place]
    return count


@subroutine
def _teach_head(
    network: Network,
    cells: Inputs,
    batches: Batches,
    first_row: int,
    states: Singles,
    target: int,
    scratch: Scratch,
    errors: Errors,
    adam: Adam,
    step: Step,
) -> None:
    """Train one head on a batch, and add what it asks of the states to their errors."""
    layout, width, end = network.layout, network.layout.state_width, first_row + len(scratch.chosen)
    rows, is_known, n_chosen = batches.rows[first_row:end], batches.is_known[first_row:end], 0
    for place in range(len(rows)):
        scratch.chosen[n_chosen] = place
        n_chosen += cells.symbols[rows[place], target] >= 0
    n_in, n_out, first, second, third = layers_of(layout, target)
    n_rows, uniforms = whole_rows(n_chosen), batches.uniforms[first_row + UNIFORM_STRIDE * target :]

    gather(network, cells, rows, is_known, states, target, n_chosen, scratch)
    for index in range(n_chosen if len(batches.dropout) else 0):
        # A row with companions shows too little to be learnt by heart.
        if batches.companions[first_row + scratch.chosen[index], 1] >= 0:
            continue
        offset = int(uniforms[index + 1] * (len(batches.dropout) - width))
        for block in range(0, width, SINGLES):
            at = index * n_in + block
            lanes.store(
                scratch.inputs, at, lanes.load(scratch.inputs, at) * lanes.load(batches.dropout, offset + block)
            )
    run_head(network, target, n_rows, scratch)
    for index in range(n_chosen):
        taught = batches.companions[first_row + scratch.chosen[index]]
        taught = taught[: N_COMPANIONS if taught[1] >= 0 else 1]
        if layout.slots[target] < 0:
            count = _label_errors(layout, cells, taught, target, index, scratch)
        else:
            count = _number_errors(layout, cells, taught, target, index, uniforms[index], scratch, errors)
        # Companions make a row's errors less noisy, and so worth more.
        outputs.finish_errors(scratch.outputs, index * n_out, n_out, 1 / len(rows) / math.sqrt(max(count, 1)))
    for at in range(n_chosen * n_out, n_rows * n_out):
        scratch.outputs[at] = 0

    weights, hidden = network.weights, layout.head_width
    layers.backward(weights, third, scratch.second, scratch.outputs, errors.second, n_rows, hidden, n_out, adam, step)
    layers.backward(weights, second, scratch.first, errors.second, errors.first, n_rows, hidden, hidden, adam, step)
    layers.backward(weights, first, scratch.inputs, errors.first, errors.inputs, n_rows, n_in, hidden, adam, step)
    for index in range(n_chosen):
        place = scratch.chosen[index]
        for block in range(0, width, SINGLES):
            _add(errors.states, place * width + block, lanes.load(errors.inputs, index * n_in + block))
        if is_known[place, target]:
            _charge(layout, cells, rows[place], target, -1.0, errors.inputs, index * n_in, errors.embeddings)


@kernel
def train(
    network: Network,
    cells: Inputs,
    order: Ints,
    batches: Batches,
    states: Singles,
    scratch: Scratch,
    errors: Errors,
    adam: Adam,
) -> None:
    """Take one step for each batch, visiting the heads in `order`.

    A cell's gradient is the sum of the errors of the states that held it. So it is charged with all of its row's
    errors at the end, and is refunded those that came before it was known, and that of its own head.
    """
    layout, width, size = network.layout, network.layout.state_width, len(scratch.chosen)
    for batch in range(len(batches.steps)):
        first, step = batch * size, Step(batches.steps[batch, 0], batches.steps[batch, 1])
        rows, is_known = batches.rows[first : first + size], batches.is_known[first : first + size]
        start(network, cells, rows, is_known, states)
        errors.states[:], errors.embeddings[:] = 0, 0
        for target in order:
            if batches.is_visited[batch, target]:
                _teach_head(network, cells, batches, first, states, target, scratch, errors, adam, step)
            for place in range(size):
                is_new = cells.symbols[rows[place], target] >= 0 and not is_known[place, target]
                if batches.is_chained[first + place] and is_new:
                    embed(network, cells, rows[place], target, 1.0, states, place * width)
                    _charge(layout, cells, rows[place], target, -1.0, errors.states, place * width, errors.embeddings)
                    is_known[place, target] = True
        for place in range(size):
            for block in range(0, width, SINGLES):
                _add(errors.embeddings, block, lanes.load(errors.states, place * width + block))
            for variable in range(is_known.shape[1]):
                if is_known[place, variable]:
                    _charge(layout, cells, rows[place], variable, 1.0, errors.states, place * width, errors.embeddings)
        layers.update(network.weights, 0, len(errors.embeddings), errors.embeddings, adam, step)
