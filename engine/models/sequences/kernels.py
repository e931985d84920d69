"""The recursions of a hidden Markov model, over states that lie side by side in whole lanes.

Each step is kept as logarithms, and only the product with the transitions is done on probabilities.
Where that product underflows it is redone on logarithms, so no path is ever lost.
"""

import math
from typing import NamedTuple

from bayesloom.engine import lanes
from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.compiled import inlined, kernel
from bayesloom.engine.lanes import DOUBLES

# Below this, a sum may have lost terms that matter to underflow.
_TINY = 1e-250


class Blocks(NamedTuple):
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
def _product(matrix: Blocks, block: int, vectors: Floats, step: int) -> Floats:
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
def _log_product(matrix: Blocks, target: int, logs: Floats, step: int) -> float:
    block, lane, best, total = target // DOUBLES, target % DOUBLES, -math.inf, 0.0
    for entry in range(matrix.starts[block], matrix.starts[block + 1]):
        best = max(best, logs[step, matrix.sources[entry]] + matrix.log_weights[entry, lane])
    for entry in range(matrix.starts[block], matrix.starts[block + 1]):
        gap = logs[step, matrix.sources[entry]] + matrix.log_weights[entry, lane] - best
        if gap > -40:
            total += math.exp(gap)
    return best + math.log(total)


@kernel
def forward(
    logs: Floats,
    bounds: Ints,
    log_starts: Floats,
    log_ends: Floats,
    matrix: Blocks,
    filtered: Floats,
    predicted: Floats,
    offsets: Floats,
) -> None:
    """Turn log emissions, in place, into log P(steps so far, state) less each step's `offsets`.

    The last step includes the end. `filtered` gets their exponentials, and `predicted` the previous
    step's times the transitions.
    """
    stride = logs.shape[1]
    for sequence in range(len(bounds) - 1):
        first, last, offset = bounds[sequence], bounds[sequence + 1] - 1, 0.0
        for step in range(first, last + 1):
            best = lanes.splat(-1e300)
            for block in range(stride // DOUBLES):
                at = step * stride + block * DOUBLES
                score = lanes.load(logs, at)
                if step == last:
                    score += lanes.load(log_ends, block * DOUBLES)
                if step == first:
                    score += lanes.load(log_starts, block * DOUBLES)
                else:
                    mass = _product(matrix, block, filtered, step - 1)
                    lanes.store(predicted, at, mass)
                    orphans = lanes.load(matrix.orphans, block * DOUBLES)
                    if lanes.count_at_most(mass + orphans, _TINY):
                        lanes.store(logs, at, score)
                        for state in range(block * DOUBLES, (block + 1) * DOUBLES):
                            if predicted[step, state] > _TINY:
                                logs[step, state] += math.log(predicted[step, state])
                            else:
                                logs[step, state] += _log_product(matrix, state, logs, step - 1)
                        score = lanes.load(logs, at)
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


@kernel
def smooth(
    logs: Floats,
    bounds: Ints,
    weights: Floats,
    matrix: Blocks,
    reverse: Blocks,
    filtered: Floats,
    predicted: Floats,
    flows: Floats,
    counts: Floats,
) -> None:
    """After `forward`, turn `filtered` into each state's posterior times the sequence's weight.

    The expected transitions are `flows` times the matrix's weights, plus `counts`; both are shaped like those.
    """
    stride = logs.shape[1]
    for sequence in range(len(bounds) - 1):
        first, last, mass = bounds[sequence], bounds[sequence + 1] - 1, lanes.splat(0.0)
        for at in range(last * stride, (last + 1) * stride, DOUBLES):
            mass += lanes.load(filtered, at)
        factor = 1 / lanes.total(mass) if lanes.total(mass) > 0 else 0.0
        for at in range(last * stride, (last + 1) * stride, DOUBLES):
            lanes.store(filtered, at, lanes.load(filtered, at) * factor)
        weight = weights[sequence]
        for step in range(last, first, -1):
            has_tiny = False
            for block in range(stride // DOUBLES):
                at = step * stride + block * DOUBLES
                mass = lanes.load(predicted, at) + lanes.load(matrix.orphans, block * DOUBLES)
                gain = lanes.load(filtered, at) / mass
                lanes.store(predicted, at, gain)
                if lanes.count_at_most(mass, _TINY):
                    has_tiny = True
                    lanes.store(predicted, at, mass)
                    for state in range(block * DOUBLES, (block + 1) * DOUBLES):
                        is_tiny = predicted[step, state] <= _TINY
                        predicted[step, state] = 0.0 if is_tiny else filtered[step, state] / predicted[step, state]
                    gain = lanes.load(predicted, at)
                gain *= weight
                for entry in range(matrix.starts[block], matrix.starts[block + 1]):
                    flow = gain * filtered[step - 1, matrix.sources[entry]]
                    lanes.store(flows, entry * DOUBLES, lanes.load(flows, entry * DOUBLES) + flow)
            for block in range(stride // DOUBLES):
                at = (step - 1) * stride + block * DOUBLES
                lanes.store(filtered, at, lanes.load(filtered, at) * _product(reverse, block, predicted, step))
            for state in range(stride if has_tiny else 0):
                if predicted[step, state] == 0 and filtered[step, state] > 0:
                    total, block, lane = _log_product(matrix, state, logs, step - 1), state // DOUBLES, state % DOUBLES
                    for entry in range(matrix.starts[block], matrix.starts[block + 1]):
                        source = matrix.sources[entry]
                        gap = logs[step - 1, source] + matrix.log_weights[entry, lane] - total
                        share = filtered[step, state] * math.exp(gap) if gap > -700 else 0.0
                        filtered[step - 1, source] += share
                        counts[entry, lane] += weight * share
        for at in range(first * stride, (last + 1) * stride if weight != 1 else 0, DOUBLES):
            lanes.store(filtered, at, lanes.load(filtered, at) * weight)


@kernel
def viterbi(
    logs: Floats, bounds: Ints, log_starts: Floats, log_ends: Floats, matrix: Blocks, path: Ints, totals: Floats
) -> None:
    """Write each sequence's most probable path, and its joint log-probability. `logs` is overwritten."""
    stride = logs.shape[1]
    for sequence in range(len(bounds) - 1):
        first, last = bounds[sequence], bounds[sequence + 1] - 1
        for step in range(first, last + 1):
            for block in range(stride // DOUBLES):
                best = lanes.load(log_starts, block * DOUBLES) if step == first else lanes.splat(-math.inf)
                for entry in range(matrix.starts[block], matrix.starts[block + 1] if step > first else 0):
                    score = lanes.load(matrix.log_weights, entry * DOUBLES) + logs[step - 1, matrix.sources[entry]]
                    best = lanes.maximum(score, best)
                at = step * stride + block * DOUBLES
                lanes.store(logs, at, lanes.load(logs, at) + best)
        top, state = -math.inf, 0
        for candidate in range(stride):
            if logs[last, candidate] + log_ends[candidate] > top:
                top, state = logs[last, candidate] + log_ends[candidate], candidate
        totals[sequence], path[last] = top, state
        for step in range(last - 1, first - 1, -1):
            top, block, lane = -math.inf, state // DOUBLES, state % DOUBLES
            for entry in range(matrix.starts[block], matrix.starts[block + 1]):
                value = logs[step, matrix.sources[entry]] + matrix.log_weights[entry, lane]
                state, top = (matrix.sources[entry], value) if value > top else (state, top)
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
