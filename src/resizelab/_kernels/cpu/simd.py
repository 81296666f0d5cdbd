"""A vector type for Numba, which cannot vectorise short tap loops or transposes by itself.

These are LLVM's generic vectors: it maps them onto whatever the processor has, from SSE2 and NEON up.
Loads widen every stored dtype to float32 (float64 stays), and stores narrow it again.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from .machine import CACHE_LINE, LANES

# Numba has no 16-bit floats on the CPU, so two integer types stand for their bits.
STORED = {
    "uint8": types.uint8,
    "bfloat16": types.uint16,
    "float16": types.int16,
    "float32": types.float32,
    "float64": types.float64,
}

# x * P(x^2) / Q(x^2), a minimax fit to tanh on [-8, 8]; highest power first. Within 5e-7 in float32.
_TANH_LIMIT = 8.0
_TANH_P = (1.52090465e-08, 2.1879612e-05, 0.00357069276, 0.134437385, 1.0)
_TANH_Q = (8.51382556e-07, 0.000340980588, 0.0261610067, 0.467770663, 1.0)

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
Builder: TypeAlias = ir.IRBuilder


class Vector(types.Type):
    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"Vector({element}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def real_type(stored: Any) -> Any:
    return types.float64 if stored == types.float64 else types.float32


def _filled(kind: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(kind, [ir.Constant(kind.element, value)] * kind.count)


def _shuffle(builder: Builder, first: ir.Value, second: ir.Value, order: list[int]) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(order)), order))


def _call(builder: Builder, name: str, *values: ir.Value) -> ir.Value:
    kind = values[0].type
    signature = ir.FunctionType(kind, [kind] * len(values))
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _clamp(builder: Builder, value: ir.Value, low: float, high: float) -> ir.Value:
    """Compare and select, so that NaN stays NaN."""
    for comparison, bound in (("<", _filled(value.type, low)), (">", _filled(value.type, high))):
        value = builder.select(builder.fcmp_ordered(comparison, value, bound), bound, value)
    return value


def _vector_at(builder: Builder, pointer: ir.Value, index: ir.Value, kind: ir.VectorType) -> ir.Value:
    return builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer())


def _widen(builder: Builder, raw: ir.Value, stored: Any) -> ir.Value:
    floats, words, halves = (ir.VectorType(t, raw.type.count) for t in (ir.FloatType(), _I32, ir.HalfType()))
    if stored == STORED["uint8"]:
        return builder.sitofp(builder.zext(raw, words), floats)
    if stored == STORED["bfloat16"]:
        return builder.bitcast(builder.shl(builder.zext(raw, words), _filled(words, 16)), floats)
    if stored == STORED["float16"]:
        return builder.fpext(builder.bitcast(raw, halves), floats)
    return raw


def _narrow(builder: Builder, value: ir.Value, stored: Any, kind: ir.VectorType) -> ir.Value:
    words, halves = (ir.VectorType(t, kind.count) for t in (_I32, ir.HalfType()))
    if stored == STORED["uint8"]:
        rounded = _call(builder, "rint", _clamp(builder, value, 0.0, 255.0))
        return builder.trunc(builder.fptosi(rounded, words), kind)
    if stored == STORED["bfloat16"]:  # to nearest, ties to even
        bits, sixteen = builder.bitcast(value, words), _filled(words, 16)
        odd = builder.and_(builder.lshr(bits, sixteen), _filled(words, 1))
        rounded = builder.lshr(builder.add(builder.add(bits, odd), _filled(words, 0x7FFF)), sixteen)
        is_nan = builder.fcmp_unordered("uno", value, value)
        return builder.trunc(builder.select(is_nan, _filled(words, 0x7FC0), rounded), kind)
    if stored == STORED["float16"]:
        return builder.bitcast(builder.fptrunc(value, halves), kind)
    return value


@intrinsic
def pointer(_: Any, address: Any, stored: Any) -> Any:
    """An integer address as a pointer to numbers of the Numba type `stored`, or as a record of that type."""
    kind = stored.instance_type
    result = kind if isinstance(kind, types.Record) else types.CPointer(kind)

    def build(context: Any, builder: Builder, _: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return result(types.int64, stored), build


@intrinsic
def address_of(_: Any, base: Any) -> Any:
    return types.int64(base), lambda _, builder, __, args: builder.ptrtoint(args[0], _I64)


@intrinsic
def advance(_: Any, base: Any, count: Any) -> Any:
    """The pointer or record `count` places on."""
    return base(base, types.int64), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


@intrinsic
def take_ticket(_: Any, counter: Any) -> Any:
    """Add one to a shared counter atomically, and return what it held."""

    def build(_: Any, builder: Builder, __: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], _I64(1), "monotonic")

    return types.int64(counter), build


@intrinsic(prefer_literal=True)
def prefetch(_: Any, base: Any, index: Any, width: Any) -> Any:
    """Ask for `width` values that will be read soon. Any address is safe."""

    def build(_: Any, builder: Builder, __: Any, args: Any) -> Any:
        signature = ir.FunctionType(ir.VoidType(), [_I8.as_pointer(), _I32, _I32, _I32])
        hint = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        first = builder.bitcast(builder.gep(args[0], [args[1]]), _I8.as_pointer())
        for byte in range(0, width.literal_value * base.dtype.bitwidth // 8, CACHE_LINE):
            builder.call(hint, [builder.gep(first, [_I64(byte)]), _I32(0), _I32(2), _I32(1)])

    return types.void(base, types.int64, width), build


@intrinsic(prefer_literal=True)
def load(_: Any, base: Any, index: Any, width: Any) -> Any:
    def build(context: Any, builder: Builder, _: Any, args: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(base.dtype), width.literal_value)
        return _widen(builder, builder.load(_vector_at(builder, args[0], args[1], kind), align=1), base.dtype)

    return Vector(real_type(base.dtype), width.literal_value)(base, types.int64, width), build


@intrinsic
def store(_: Any, base: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Builder, _: Any, args: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(base.dtype), value.width)
        raw = _narrow(builder, args[2], base.dtype, kind)
        builder.store(raw, _vector_at(builder, args[0], args[1], kind), align=1)

    return types.void(base, types.int64, value), build


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, width: Any) -> Any:
    def build(_: Any, builder: Builder, __: Any, args: Any) -> Any:
        one = builder.insert_element(ir.VectorType(args[0].type, 1)(ir.Undefined), args[0], _I32(0))
        return _shuffle(builder, one, one, [0] * width.literal_value)

    return Vector(value, width.literal_value)(value, width), build


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return a(a, a, a), lambda _, builder, __, args: _call(builder, "fmuladd", *args)


@intrinsic(prefer_literal=True)
def clamp(_: Any, x: Any, low: Any, high: Any) -> Any:
    bounds = float(low.literal_value), float(high.literal_value)
    return x(x, low, high), lambda _, builder, __, args: _clamp(builder, args[0], *bounds)


@intrinsic
def tanh(_: Any, x: Any) -> Any:
    def polynomial(builder: Builder, coefficients: tuple[float, ...], at: ir.Value) -> ir.Value:
        value = _filled(at.type, coefficients[0])
        for coefficient in coefficients[1:]:
            value = _call(builder, "fmuladd", value, at, _filled(at.type, coefficient))
        return value

    def approximate(_: Any, builder: Builder, __: Any, args: Any) -> Any:
        value = _clamp(builder, args[0], -_TANH_LIMIT, _TANH_LIMIT)
        square = builder.fmul(value, value)
        above = builder.fmul(value, polynomial(builder, _TANH_P, square))
        return builder.fdiv(above, polynomial(builder, _TANH_Q, square))

    def exact(_: Any, builder: Builder, __: Any, args: Any) -> Any:
        one, two = _filled(args[0].type, 1.0), _filled(args[0].type, 2.0)
        growth = _call(builder, "exp", builder.fmul(args[0], two))
        return builder.fsub(one, builder.fdiv(two, builder.fadd(growth, one)))

    return x(x), exact if x.element == types.float64 else approximate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def build(_: Any, builder: Builder, __: Any, args: Any) -> Any:
        value = args[0]
        while (half := value.type.count // 2) > 0:
            low, high = (_shuffle(builder, value, value, [*range(at, at + half)]) for at in (0, half))
            value = builder.fadd(low, high)
        return builder.extract_element(value, _I32(0))

    return vector.element(vector), build


def _transpose_steps() -> list[tuple[int, list[int], list[int]]]:
    """Each step: how far apart two rows lie, and the lanes of the pair that each of them takes."""
    # Within groups of four lanes first, in the patterns that processors have single instructions for.
    low = [group + lane for group in range(0, LANES, 4) for lane in (0, LANES, 1, LANES + 1)]
    steps = [(distance, low, [lane + 2 for lane in low]) for distance in (2, 1)]
    for distance in (d for d in (4, 8) if d < LANES):
        low = [LANES + lane - distance if lane & distance else lane for lane in range(LANES)]
        steps.append((distance, low, [lane + distance for lane in low]))
    return steps


@intrinsic
def transpose(_: Any, source: Any, source_stride: Any, target: Any, target_stride: Any) -> Any:
    """Copy a LANES x LANES block of floats, swapping its axes."""

    def build(context: Any, builder: Builder, _: Any, args: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(source.dtype), LANES)
        reads, writes = (
            [_vector_at(builder, base, builder.mul(stride, _I64(row)), kind) for row in range(LANES)]
            for base, stride in (args[:2], args[2:])
        )
        rows = [builder.load(place, align=1) for place in reads]
        for distance, low, high in _transpose_steps():
            for row in (r for r in range(LANES) if not r & distance):
                pair = rows[row], rows[row + distance]
                rows[row], rows[row + distance] = (
                    _shuffle(builder, *pair, low),
                    _shuffle(builder, *pair, high),
                )
        for value, place in zip(rows, writes, strict=True):
            builder.store(value, place, align=1)

    return types.void(source, types.int64, target, types.int64), build


def _define(operation: Callable, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda _, builder, __, args: getattr(builder, instruction)(*args)

    @overload(operation, inline="always")
    def on_vectors(a, b):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
