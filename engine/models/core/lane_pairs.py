"""Two vectors of SIMD lanes at once, for the kernels that multiply matrices."""

from bayesloom.engine.arrays import Floats
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import inlined
from bayesloom.engine.numerics.lanes import DOUBLES

PAIR = 2 * DOUBLES


@inlined
def add_pair(pair: tuple[Floats, Floats], low: Floats, high: Floats, factor: float) -> tuple[Floats, Floats]:
    return pair[0] + low * factor, pair[1] + high * factor


@inlined
def load_pair(array: Floats, at: int) -> tuple[Floats, Floats]:
    return lanes.load(array, at), lanes.load(array, at + DOUBLES)


@inlined
def store_pair(array: Floats, at: int, pair: tuple[Floats, Floats]) -> None:
    lanes.store(array, at, pair[0])
    lanes.store(array, at + DOUBLES, pair[1])
