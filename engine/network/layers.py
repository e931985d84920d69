"""Dense layers, their backward pass and the AdamW optimizer, over flat float32 arrays.

A layer is `n_in` rows of weights and one of biases, each `n_out` long. Widths are multiples of `WIDTH_STEP`, and row
counts of `ROW_STEP`. On matrices this small, BLAS spends half of its time packing them.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Singles
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import inlined, single, subroutine
from bayesloom.engine.numerics.lanes import HAS_AVX512, SINGLES

WIDTH_STEP, ROW_STEP = 2 * SINGLES, 4
MOMENTUM, SQUARES_MOMENTUM = 0.9, 0.99
_EPSILON = 1e-5


class Adam(NamedTuple):
    """The running means of each weight's gradient and of its square; and scratch for one layer."""

    means: Singles
    squares: Singles
    gradients: Singles
    transposed: Singles


class AdamStep(NamedTuple):
    """The settings of one step of AdamW."""

    # The learning rate, corrected for the means' start at zero.
    rate: float
    # What weight decay leaves of each weight.
    retained: float


@inlined
def _store_rows(array: Singles, offset: int, width: int, a: Any, b: Any, c: Any, d: Any) -> None:
    lanes.store(array, offset, a)
    lanes.store(array, offset + width, b)
    lanes.store(array, offset + 2 * width, c)
    lanes.store(array, offset + 3 * width, d)


@subroutine
def _multiply(
    left: Singles, row_step: int, term_step: int, right: Singles, out: Singles, n_rows: int, n_terms: int, width: int
) -> None:
    """out = left @ right, where left[row, term] lies at row * row_step + term * term_step."""
    # A block of sums must stay in registers: 4 x 32 of them with AVX-512, and otherwise 4 x 16.
    for column in range(0, width, WIDTH_STEP if HAS_AVX512 else SINGLES):
        for row in range(0, n_rows, ROW_STEP):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = lanes.splat(single(0))
            for term in range(n_terms):
                at, start = row * row_step + term * term_step, term * width + column
                a, b = left[np.uintp(at)], left[np.uintp(at + row_step)]
                c, d = left[np.uintp(at + 2 * row_step)], left[np.uintp(at + 3 * row_step)]
                first = lanes.load(right, start)
                a0, b0, c0, d0 = a0 + first * a, b0 + first * b, c0 + first * c, d0 + first * d
                if HAS_AVX512:
                    second = lanes.load(right, start + SINGLES)
                    a1, b1, c1, d1 = a1 + second * a, b1 + second * b, c1 + second * c, d1 + second * d
            _store_rows(out, row * width + column, width, a0, b0, c0, d0)
            if HAS_AVX512:
                _store_rows(out, row * width + column + SINGLES, width, a1, b1, c1, d1)


@subroutine
def forward(
    weights: Singles, inputs: Singles, outputs: Singles, n_rows: int, n_in: int, n_out: int, floor: float
) -> None:
    """outputs = max(inputs @ W + b, floor), for the layer at the start of `weights`."""
    _multiply(inputs, n_in, 1, weights, outputs, n_rows, n_in, n_out)
    for block in range(0, n_out, SINGLES):
        biases = lanes.load(weights, n_in * n_out + block)
        for at in range(block, n_rows * n_out, n_out):
            lanes.store(outputs, at, lanes.maximum(lanes.load(outputs, at) + biases, floor))


@subroutine
def backward(
    weights: Singles,
    start: int,
    inputs: Singles,
    output_gradients: Singles,
    input_gradients: Singles,
    n_rows: int,
    n_in: int,
    n_out: int,
    adam: Adam,
    step: AdamStep,
) -> None:
    """Pass the gradient back through the layer at `start` and the ReLU before it, and then update the layer."""
    for first in range(0, n_in, SINGLES):
        for column in range(n_out):
            for row in range(first, first + SINGLES):
                adam.transposed[np.uintp(column * n_in + row)] = weights[np.uintp(start + row * n_out + column)]
    _multiply(output_gradients, n_out, 1, adam.transposed, input_gradients, n_rows, n_out, n_in)
    for at in range(0, n_rows * n_in, SINGLES):
        lanes.store(input_gradients, at, lanes.where_positive(lanes.load(input_gradients, at), lanes.load(inputs, at)))

    _multiply(inputs, 1, n_in, output_gradients, adam.gradients, n_in, n_rows, n_out)
    for block in range(0, n_out, SINGLES):
        total = lanes.splat(single(0))
        for at in range(block, n_rows * n_out, n_out):
            total += lanes.load(output_gradients, at)
        lanes.store(adam.gradients, n_in * n_out + block, total)
    update(weights, start, start + (n_in + 1) * n_out, adam.gradients, adam, step)


@subroutine
def update(weights: Singles, start: int, end: int, gradients: Singles, adam: Adam, step: AdamStep) -> None:
    """One step of AdamW for a run of weights, whose gradients begin `gradients`."""
    for at in range(start, end, SINGLES):
        # The offset keeps an unused weight's moments from decaying into denormals, which are slow.
        gradient = lanes.load(gradients, at - start) + 1e-15
        mean = lanes.load(adam.means, at) * MOMENTUM + gradient * (1 - MOMENTUM)
        square = lanes.load(adam.squares, at) * SQUARES_MOMENTUM + gradient * gradient * (1 - SQUARES_MOMENTUM)
        lanes.store(adam.means, at, mean)
        lanes.store(adam.squares, at, square)
        change = mean * step.rate / (lanes.sqrt(square) + _EPSILON)
        lanes.store(weights, at, lanes.load(weights, at) * step.retained - change)
