"""Explicit SIMD for numba kernels.

A `Lanes` value is 64 bytes of floats: 16 singles or 8 doubles. LLVM lowers it to whatever the
processor has. The kernels' inner loops are a few vectors long, where the auto-vectoriser's
alias checks and remainder loops cost more than the work, and a call into libm stops it altogether.

Arithmetic operators work lane by lane, and broadcast a scalar operand. These functions exist only
inside compiled code.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

SINGLES = 16
DOUBLES = 8
# Other processors have registers for at most eight such values.
HAS_AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))
_INT32 = ir.IntType(32)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 512 // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


class _Emitter:
    """Writes the LLVM instructions for one vector type."""

    def __init__(self, builder: Any, vector: Any) -> None:
        self.builder = builder
        self.vector = vector
        self.is_single = vector.count == SINGLES
        self.bits, self.mantissa_bits, self.bias = (32, 23, 127) if self.is_single else (64, 52, 1023)
        self.integers = ir.VectorType(ir.IntType(self.bits), vector.count)
        self.suffix = f"v{vector.count}f{self.bits}"

    def number(self, value: float) -> Any:
        return ir.Constant(self.vector, [value] * self.vector.count)

    def integer(self, value: int) -> Any:
        return ir.Constant(self.integers, [value] * self.vector.count)

    def call(self, name: str, result: Any, *arguments: Any, fastmath: Sequence[str] = ()) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.{self.suffix}")
        return self.builder.call(function, arguments, fastmath=fastmath)

    def shuffle(self, first: Any, second: Any, picks: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(picks)), picks))

    def splat(self, scalar: Any) -> Any:
        first = self.builder.insert_element(ir.Constant(self.vector, ir.Undefined), scalar, _INT32(0))
        return self.shuffle(first, first, [0] * self.vector.count)

    def multiply_add(self, x: Any, y: Any, z: Any) -> Any:
        return self.call("fmuladd", self.vector, x, y, z)

    def maximum(self, x: Any, y: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", x, y), x, y)

    def polynomial(self, x: Any, coefficients: Sequence[float]) -> Any:
        """Lowest power first. Estrin's scheme, since the kernels wait on latency, not throughput."""
        terms = [self.number(coefficient) for coefficient in coefficients]
        while len(terms) > 1:
            paired = [self.multiply_add(high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
            terms, x = paired + terms[2 * len(paired) :], self.builder.fmul(x, x)
        return terms[0]

    def split(self, x: Any) -> tuple[Any, Any]:
        """Write a positive x as m * 2**e, with m within a factor of sqrt(2) of one."""
        builder = self.builder
        floats, integers = (np.float32, np.int32) if self.is_single else (np.float64, np.int64)
        root_half = int(np.array(math.sqrt(0.5), floats).view(integers))
        bits, shift = builder.bitcast(x, self.integers), self.integer(self.mantissa_bits)
        exponent = builder.ashr(builder.sub(bits, self.integer(root_half)), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), self.vector)
        if not self.is_single:  # AVX2 has no conversion from 64-bit integers.
            exponent = builder.trunc(exponent, ir.VectorType(_INT32, DOUBLES))
        return mantissa, builder.sitofp(exponent, self.vector)

    def log_of_parts(self, excess: Any, exponent: Any) -> Any:
        """log((1 + excess) * 2**exponent), by the series of 2 atanh(excess / (2 + excess))."""
        builder = self.builder
        ratio = builder.fdiv(excess, builder.fadd(excess, self.number(2.0)))
        coefficients = [2 / (2 * power + 1) for power in range(4 if self.is_single else 10)]
        series = self.polynomial(builder.fmul(ratio, ratio), coefficients)
        return self.multiply_add(ratio, series, builder.fmul(exponent, self.number(math.log(2))))


def _emitted(emit: Callable[..., Any], result: Callable[[Lanes], Any] = lambda lanes: lanes) -> Any:
    """Make `emit(emitter, *vectors)` callable from kernels, on lanes and on scalars to broadcast."""
    return _register(lambda: None, emit, result)


def _register(function: Any, emit: Callable[..., Any], result: Callable[[Lanes], Any]) -> Any:
    def typer(x: Any, y: Any = None) -> Any:
        lanes = next((operand for operand in (x, y) if isinstance(operand, Lanes)), None)
        return lanes and result(lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = next(operand for operand in signature.args if isinstance(operand, Lanes))
        emitter = _Emitter(builder, context.get_value_type(lanes))
        vectors = [
            value if operand == lanes else emitter.splat(context.cast(builder, value, operand, lanes.dtype))
            for operand, value in zip(signature.args, values, strict=True)
        ]
        emitted = emit(emitter, *vectors)
        if isinstance(emitted, tuple):
            return context.make_tuple(builder, signature.return_type, emitted)
        return emitted

    type_callable(function)(lambda context: typer)
    for operands in ((Lanes,), (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *operands)(lower)
    return function


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda emitter, x, y: getattr(emitter.builder, instruction)(x, y, flags=("contract",))


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _register(_operator, _arithmetic(_instruction), lambda lanes: lanes)


def _log(emitter: _Emitter, x: Any) -> Any:
    mantissa, exponent = emitter.split(x)
    return emitter.log_of_parts(emitter.builder.fsub(mantissa, emitter.number(1.0)), exponent)


def _log1p(emitter: _Emitter, x: Any) -> Any:
    builder, one = emitter.builder, emitter.number(1.0)
    mantissa, exponent = emitter.split(builder.fadd(x, one))
    is_small = builder.fcmp_ordered("==", exponent, emitter.number(0.0))
    return emitter.log_of_parts(builder.select(is_small, x, builder.fsub(mantissa, one)), exponent)


def _exp(emitter: _Emitter, x: Any) -> Any:
    builder = emitter.builder
    # Adding this leaves the nearest integer, with the exponent's bias, in the low bits.
    rounder = emitter.number(1.5 * 2.0**emitter.mantissa_bits + emitter.bias)
    shifted = emitter.multiply_add(x, emitter.number(1 / math.log(2)), rounder)
    power = builder.fsub(shifted, rounder)
    rest = emitter.multiply_add(power, emitter.number(-math.log(2)), x)
    series = emitter.polynomial(rest, [1 / math.factorial(n) for n in range(7 if emitter.is_single else 13)])
    scale = builder.shl(builder.bitcast(shifted, emitter.integers), emitter.integer(emitter.mantissa_bits))
    in_range = builder.fcmp_ordered(">", x, emitter.number(-80.0 if emitter.is_single else -700.0))
    return builder.select(in_range, builder.fmul(series, builder.bitcast(scale, emitter.vector)), emitter.number(0.0))


def _running_sum(emitter: _Emitter, x: Any) -> Any:
    count = emitter.vector.count
    for distance in (2**level for level in range(count.bit_length() - 1)):
        picks = [count + lane - distance if lane >= distance else 0 for lane in range(count)]
        x = emitter.builder.fadd(x, emitter.shuffle(emitter.number(0.0), x, picks))
    return x


def _count_at_most(emitter: _Emitter, x: Any, limit: Any) -> Any:
    builder = emitter.builder
    mask = builder.bitcast(builder.fcmp_ordered("<=", x, limit), ir.IntType(emitter.vector.count))
    return builder.ctpop(builder.zext(mask, ir.IntType(64)))


def _where_positive(emitter: _Emitter, x: Any, test: Any) -> Any:
    """x where `test` is positive, and 0 elsewhere."""
    zero = emitter.number(0.0)
    return emitter.builder.select(emitter.builder.fcmp_ordered(">", test, zero), x, zero)


def _reduction(combine: Callable[[_Emitter, Any, Any], Any]) -> Any:
    def emit(emitter: _Emitter, x: Any) -> Any:
        count = emitter.vector.count
        for distance in (2**level for level in range(count.bit_length() - 1)):
            x = combine(emitter, x, emitter.shuffle(x, x, [lane ^ distance for lane in range(count)]))
        return emitter.builder.extract_element(x, _INT32(0))

    return _emitted(emit, lambda lanes: lanes.dtype)


# log(x) for positive, normal x, and log(1 + x) for x >= 0, to a few units in the last place.
log = _emitted(_log)
log1p = _emitted(_log1p)
# exp(x) up to overflow. Results near underflow are 0, so no denormal slows what follows.
exp = _emitted(_exp)
# (m, e) with x = m * 2**e: keeps a long product in range without a logarithm for each factor.
split = _emitted(_Emitter.split, lambda lanes: types.UniTuple(lanes, 2))
maximum = _emitted(_Emitter.maximum)
minimum = _emitted(lambda emitter, x, y: emitter.builder.select(emitter.builder.fcmp_ordered("<", x, y), x, y))
sqrt = _emitted(lambda emitter, x: emitter.call("sqrt", emitter.vector, x))
where_positive = _emitted(_where_positive)
copysign = _emitted(lambda emitter, x, sign: emitter.call("copysign", emitter.vector, x, sign))
running_sum = _emitted(_running_sum)
count_at_most = _emitted(_count_at_most, lambda lanes: types.int64)
last = _emitted(
    lambda emitter, x: emitter.builder.extract_element(x, _INT32(emitter.vector.count - 1)), lambda lanes: lanes.dtype
)
total = _reduction(lambda emitter, x, y: emitter.builder.fadd(x, y))
largest = _reduction(_Emitter.maximum)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, pointee: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), pointee.as_pointer())


@_intrinsic
def splat(typing_context: Any, scalar: Any) -> Any:
    """Every lane set to a float32 or float64 scalar."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _Emitter(builder, context.get_value_type(signature.return_type)).splat(values[0])

    return Lanes(scalar)(scalar), lower


@_intrinsic
def load(typing_context: Any, array: Any, offset: Any) -> Any:
    """The lanes that start at a flat offset into a C-contiguous array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, array, values[0], values[1], vector), align=4)

    return Lanes(array.dtype)(array, types.intp), lower


@_intrinsic
def store(typing_context: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write lanes at a flat offset into a C-contiguous array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], values[2].type), align=4)

    return types.void(array, types.intp, Lanes(array.dtype)), lower


@_intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """Start fetching the cache line at a flat offset."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], ir.IntType(8))
        hint = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, types.intp), lower


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    """Zeros that start on a cache line, so that no load of lanes straddles two."""
    size, itemsize = math.prod(shape), np.dtype(dtype).itemsize
    padded = np.zeros(size + 64 // itemsize, dtype)
    start = -padded.__array_interface__["data"][0] % 64 // itemsize
    return padded[start : start + size].reshape(shape)


def round_up(count: int, width: int) -> int:
    return -(-count // width) * width
