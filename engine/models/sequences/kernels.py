"""The recursions of a hidden Markov model, over states that lie side by side in whole lanes.

No path is ever lost to underflow. Each step is kept as logarithms, and only the product with the transitions is done
on probabilities, and redone on logarithms where it underflows. A chain that can make every move needs none of that.
"""

import math
from typing import NamedTuple

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import index, inlined, kernel
from bayesloom.engine.numerics.lanes import DOUBLES

# Below this, a sum may have lost terms that matter to underflow.
_TINY = 1e-250
# If no transition is less likely than this, what underflows at one step is negligible at the next.
LEAST_SCALED = 1e-101


class TransitionBlocks(NamedTuple):
    """A transition matrix, dense or sparse: for each block of eight targets, the sources that lead into it."""

    # Where each block's entries start, and where the last block's end.
    starts: Ints
    sources: Ints
    # (n_entries, 8), and their logarithms.
    weights: Floats
    log_weights: Floats
    # One for each target: 1 if no edge leads to it, and otherwise 0.
    orphans: Floats


@inlined
def _entries(matrix: TransitionBlocks, block: int) -> range:
    return range(matrix.starts[block], matrix.starts[block + 1])


@inlined
def _product(matrix: TransitionBlocks, block: int, vectors: Floats, step: int) -> Floats:
    even = odd = lanes.splat(0.0)
    entry, end = matrix.starts[block], matrix.starts[block + 1]
    while entry + 1 < end:
        even += lanes.load(matrix.weights, entry * DOUBLES) * vectors[step, matrix.sources[entry]]
        odd += lanes.load(matrix.weights, (entry + 1) * DOUBLES) * vectors[step, matrix.sources[entry + 1]]
        entry += 2
    if entry < end:
        even += lanes.load(matrix.weights, entry * DOUBLES) * vectors[step, matrix.sources[entry]]
    return even + odd  # type: ignore[no-any-return]


@inlined
def _log_product(matrix: TransitionBlocks, target: int, logs: Floats, step: int) -> float:
    block, lane, best, total = target // DOUBLES, target % DOUBLES, -math.inf, 0.0
    for entry in _entries(matrix, block):
        best = max(best, logs[step, matrix.sources[entry]] + matrix.log_weights[entry, lane])
    for entry in _entries(matrix, block):
        gap = logs[step, matrix.sources[entry]] + matrix.log_weights[entry, lane] - best
        if gap > -40:
            total += math.exp(gap)
    return best + math.log(total)


@inlined
def _take_logs(product: Floats, matrix: TransitionBlocks, block: int, logs: Floats, step: int) -> None:
    """Of one block's product, in place. A lane that may have underflowed is redone on logarithms."""
    for lane in range(DOUBLES):
        mass = product[lane]
        product[lane] = math.log(mass) if mass > _TINY else _log_product(matrix, block * DOUBLES + lane, logs, step)


@inlined
def _add_line(logs: Floats, step: int, line: Floats) -> None:
    for block in range(0, len(line), DOUBLES):
        at = step * len(line) + block
        lanes.store(logs, at, lanes.load(logs, at) + lanes.load(line, block))


@inlined
def _scale(masses: Floats, first: int, end: int, factor: float) -> None:
    for at in range(first * masses.shape[1], end * masses.shape[1], DOUBLES):
        lanes.store(masses, at, lanes.load(masses, at) * factor)


@kernel
def forward_scaled(
    steps: Floats, bounds: Ints, log_starts: Floats, log_ends: Floats, matrix: TransitionBlocks, totals: Floats
) -> None:
    """Turn log emissions, in place, into a multiple of P(steps so far, state), and write each sequence's total.

    For transitions of at least `LEAST_SCALED`. No step waits on a logarithm or an exponential of the one before.
    """
    stride = steps.shape[1]
    for sequence in range(len(bounds) - 1):
        first, last, offset, total = bounds[sequence], bounds[sequence + 1] - 1, 0.0, 0.0
        _add_line(steps, first, log_starts)
        _add_line(steps, last, log_ends)
        for step in range(first, last + 1):
            best = lanes.splat(-1e300)
            for at in range(step * stride, (step + 1) * stride, DOUBLES):
                best = lanes.maximum(lanes.load(steps, at), best)
            shift = lanes.largest(best)
            for at in range(step * stride, (step + 1) * stride, DOUBLES):
                lanes.store(steps, at, lanes.exp(lanes.load(steps, at) - shift))
            offset += shift
        for step in range(first, last + 1):
            masses = lanes.splat(0.0)
            for block in range(stride // DOUBLES):
                mass = lanes.load(steps, step * stride + block * DOUBLES)
                if step > first:
                    mass *= _product(matrix, block, steps, step - 1)
                lanes.store(steps, step * stride + block * DOUBLES, mass)
                masses += mass
            total = lanes.total(masses)
            if 0 < total < 1e-40:
                _scale(steps, step, step + 1, 1 / total)
                offset, total = offset + math.log(total), 1.0
        totals[sequence] = offset + math.log(total)


@kernel
def forward(
    logs: Floats,
    bounds: Ints,
    log_starts: Floats,
    log_ends: Floats,
    matrix: TransitionBlocks,
    filtered: Floats,
    predicted: Floats,
    offsets: Floats,
) -> None:
    """Turn log emissions, in place, into log P(steps so far, state) less each step's `offsets`.

    The last step includes the end. `filtered` gets their exponentials. `predicted` is room for one block.
    """
    stride = logs.shape[1]
    for sequence in range(len(bounds) - 1):
        first, last, offset = bounds[sequence], bounds[sequence + 1] - 1, 0.0
        _add_line(logs, first, log_starts)
        _add_line(logs, last, log_ends)
        for step in range(first, last + 1):
            best = lanes.splat(-1e300)
            for block in range(stride // DOUBLES):
                at = step * stride + block * DOUBLES
                score = lanes.load(logs, at)
                if step > first:
                    mass = _product(matrix, block, filtered, step - 1)
                    orphans = lanes.load(matrix.orphans, block * DOUBLES)
                    if lanes.count_at_most(mass + orphans, _TINY):
                        lanes.store(predicted, 0, mass)
                        _take_logs(predicted, matrix, block, logs, step - 1)
                        score += lanes.load(predicted, 0)
                    else:
                        # The quotient is infinite for an orphan, and otherwise zero.
                        score += lanes.log(mass + orphans) - orphans / (1.0 - orphans)
                lanes.store(logs, at, score)
                best = lanes.maximum(score, best)
            shift = lanes.largest(best)
            for at in range(step * stride, (step + 1) * stride, DOUBLES):
                score = lanes.load(logs, at) - shift
                lanes.store(logs, at, score)
                lanes.store(filtered, at, lanes.exp(score))
            offset += shift
            offsets[step] = offset


@inlined
def _smooth_in_logs(
    logs: Floats, step: int, state: int, weight: float, matrix: TransitionBlocks, filtered: Floats, counts: Floats
) -> None:
    """Share out the posterior of a state whose predicted mass underflowed among the states of the step before."""
    total, block, lane = _log_product(matrix, state, logs, step - 1), state // DOUBLES, state % DOUBLES
    for entry in _entries(matrix, block):
        source = matrix.sources[entry]
        gap = logs[step - 1, source] + matrix.log_weights[entry, lane] - total
        share = filtered[step, state] * math.exp(gap) if gap > -700 else 0.0
        filtered[step - 1, source] += share
        counts[entry, lane] += weight * share


@kernel
def smooth(
    logs: Floats,
    bounds: Ints,
    weights: Floats,
    matrix: TransitionBlocks,
    reverse: TransitionBlocks,
    filtered: Floats,
    gains: Floats,
    all_flows: Floats,
    all_counts: Floats,
) -> None:
    """After a forward pass, turn `filtered` into each state's posterior times the sequence's weight.

    The expected transitions are the flows times the matrix's weights, plus the counts. Both have an array shaped
    like those for each sequence, or one for all.
    `gains` is room for one step's ratios of posterior to predicted mass.
    """
    stride = logs.shape[1]
    for sequence in range(len(bounds) - 1):
        first, last, weight = bounds[sequence], bounds[sequence + 1] - 1, weights[sequence]
        flows, counts = all_flows[sequence % len(all_flows)], all_counts[sequence % len(all_counts)]
        mass = lanes.splat(0.0)
        for at in range(last * stride, (last + 1) * stride, DOUBLES):
            mass += lanes.load(filtered, at)
        _scale(filtered, last, last + 1, 1 / lanes.total(mass) if lanes.total(mass) > 0 else 0.0)
        for step in range(last, first, -1):
            has_tiny = False
            for block in range(stride // DOUBLES):
                mass = _product(matrix, block, filtered, step - 1) + lanes.load(matrix.orphans, block * DOUBLES)
                has_tiny |= lanes.count_at_most(mass, _TINY) > 0
                # Zero where the mass is tiny. The division need not wait for the posterior.
                inverse = lanes.maximum(lanes.copysign(1.0 / lanes.maximum(mass, _TINY), mass - _TINY), 0.0)
                gain = lanes.load(filtered, step * stride + block * DOUBLES) * inverse
                lanes.store(gains, block * DOUBLES, gain)
                gain *= weight
                for entry in _entries(matrix, block):
                    flow = gain * filtered[step - 1, matrix.sources[entry]]
                    lanes.store(flows, entry * DOUBLES, lanes.load(flows, entry * DOUBLES) + flow)
            for block in range(stride // DOUBLES):
                at = (step - 1) * stride + block * DOUBLES
                lanes.store(filtered, at, lanes.load(filtered, at) * _product(reverse, block, gains, 0))
            for state in range(stride if has_tiny else 0):
                if gains[0, state] == 0 and filtered[step, state] > _TINY:
                    _smooth_in_logs(logs, step, state, weight, matrix, filtered, counts)
        if weight != 1:
            _scale(filtered, first, last + 1, weight)


@kernel
def viterbi(
    logs: Floats,
    bounds: Ints,
    log_starts: Floats,
    log_ends: Floats,
    matrix: TransitionBlocks,
    path: Ints,
    totals: Floats,
) -> None:
    """Write each sequence's most probable path, and its joint log-probability. `logs` is overwritten."""
    stride = logs.shape[1]
    for sequence in range(len(bounds) - 1):
        first, last, state = bounds[sequence], bounds[sequence + 1] - 1, 0
        _add_line(logs, first, log_starts)
        _add_line(logs, last, log_ends)
        for step in range(first + 1, last + 1):
            before = logs[step - 1]
            for block in range(stride // DOUBLES):
                best, at = lanes.splat(-math.inf), step * stride + block * DOUBLES
                for entry in _entries(matrix, block):
                    score = lanes.load(matrix.log_weights, entry * DOUBLES) + before[matrix.sources[entry]]
                    best = lanes.maximum(score, best)
                lanes.store(logs, at, lanes.load(logs, at) + best)
        for other in range(stride):
            state = other if logs[last, other] > logs[last, state] else state
        totals[sequence], path[last] = logs[last, state], state
        for step in range(last - 1, first - 1, -1):
            top, lane, before = -math.inf, state % DOUBLES, logs[step]
            for entry in _entries(matrix, state // DOUBLES):
                value = before[matrix.sources[entry]] + matrix.log_weights[entry, lane]
                state, top = (index(matrix.sources[entry]), value) if value > top else (state, top)
            path[step] = state


@kernel
def walk(cumulative: Floats, uniforms: Floats, state: int, path: Ints) -> int:
    """Follow rows of cumulative probabilities from `state`, and return the number of steps taken.

    The walk ends early if it draws the column past the last state. The last row is the start.
    """
    n_states = len(cumulative) - 1
    for step in range(len(path)):
        threshold, low, high = uniforms[step] * cumulative[state, n_states], 0, n_states
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if cumulative[state, middle] <= threshold else (low, middle)
        if low == n_states:
            return step
        path[step] = state = low
    return len(path)
