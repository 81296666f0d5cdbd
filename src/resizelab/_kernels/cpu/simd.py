"""A vector type for Numba, which cannot vectorise short tap loops or transposes by itself.

These are LLVM's generic vectors: it maps them onto whatever the processor has, from SSE2 and NEON up.
Loads widen every stored dtype to float32 (float64 stays), and stores narrow it again.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import reduce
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

# tanh(x) = 1 - 2 / exp2_plus_one(TANH_STEEPNESS * x)
TANH_STEEPNESS = 2 / math.log(2)
# A minimax fit to 2^x on [-0.5, 0.5], highest power first. Within 2e-7 in float32, and exact at 0.
_EXP2 = (0.00132647273, 0.00967151305, 0.0555073375, 0.240222421, 0.693146978, 1.0)
_EXP2_LIMIT = 64.0  # tanh is 1 long before, and nothing on the way to it is denormal
# Adding this rounds a float32 to a whole number, and leaves that number as an exponent in the low bits.
_ROUNDER = 1.5 * 2**23 + 127

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
Builder: TypeAlias = ir.IRBuilder


class Vector(types.Type):
    """`width` values, held as parts of at most LANES: LLVM takes apart vectors of three or six registers."""

    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = element, width
        self.lanes, self.parts = min(width, LANES), max(width // LANES, 1)
        super().__init__(f"Vector({element}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        part = ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.lanes)
        super().__init__(manager, vector, ir.ArrayType(part, vector.parts))


def _by_parts(build: Callable[..., ir.Value]) -> Callable:
    """Code for whole vectors, from `build(builder, *parts)`."""

    def build_all(_: Any, builder: Builder, __: Any, args: Any) -> ir.Value:
        parts = zip(*(cgutils.unpack_tuple(builder, vector) for vector in args), strict=True)
        return cgutils.pack_array(builder, [build(builder, *each) for each in parts])

    return build_all


def real_type(stored: Any) -> Any:
    return types.float64 if stored == types.float64 else types.float32


def _filled(kind: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(kind, [ir.Constant(kind.element, value)] * kind.count)


def _shuffle(builder: Builder, first: ir.Value, second: ir.Value, order: list[int]) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(order)), order))


def _repeated(builder: Builder, value: ir.Value, count: int) -> ir.Value:
    one = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, _I32(0))
    return _shuffle(builder, one, one, [0] * count)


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


def _places(builder: Builder, base: ir.Value, index: ir.Value, kind: ir.Type, parts: int) -> list[ir.Value]:
    first = builder.bitcast(builder.gep(base, [index]), kind.as_pointer())
    return [builder.gep(first, [_I64(part)]) for part in range(parts)]


def _block_places(builder: Builder, args: Any, kind: ir.Type, parts: int) -> Iterator[tuple[int, Any, Any]]:
    """Each part's index, place and mask: in a branch for whole blocks, without masks, then for edges."""
    base, step, rows, count = args[:4]
    has_rows, has_count = (builder.icmp_signed(">=", a, _I64(b)) for a, b in ((rows, parts), (count, LANES)))
    with builder.if_else(builder.and_(has_rows, has_count), likely=True) as (whole, edge):
        for branch in (whole, edge):
            with branch:
                place = base
                for part in range(parts):
                    # Empty assembly hides the address from LLVM, which would keep a counter for every part.
                    place = builder.asm(ir.FunctionType(base.type, [base.type]), "", "=r,0", [place], False)
                    mask = None if branch is whole else _mask(builder, part, rows, count)
                    yield part, builder.bitcast(place, kind.as_pointer()), mask
                    place = builder.gep(place, [step])


def _mask(builder: Builder, part: int, rows: ir.Value, count: ir.Value) -> ir.Value:
    lanes = ir.VectorType(_I32, LANES)([*range(LANES)])
    first = builder.icmp_signed("<", lanes, _repeated(builder, builder.trunc(count, _I32), LANES))
    return builder.select(builder.icmp_signed("<", _I64(part), rows), first, first.type(None))


def _masked(builder: Builder, action: str, kind: ir.VectorType, result: ir.Type, *args: ir.Value) -> ir.Value:
    name = f"llvm.masked.{action}.v{kind.count}{kind.element.intrinsic_name}.p0"
    signature = ir.FunctionType(result, [each.type for each in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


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
    vector = Vector(real_type(base.dtype), width.literal_value)

    def build(context: Any, builder: Builder, _: Any, args: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(base.dtype), vector.lanes)
        raw = (
            builder.load(place, align=1) for place in _places(builder, args[0], args[1], kind, vector.parts)
        )
        return cgutils.pack_array(builder, [_widen(builder, part, base.dtype) for part in raw])

    return vector(base, types.int64, width), build


@intrinsic
def store(_: Any, base: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Builder, _: Any, args: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(base.dtype), value.lanes)
        places = _places(builder, args[0], args[1], kind, value.parts)
        for part, place in zip(cgutils.unpack_tuple(builder, args[2]), places, strict=True):
            builder.store(_narrow(builder, part, base.dtype, kind), place, align=1)

    return types.void(base, types.int64, value), build


@intrinsic(prefer_literal=True)
def load_block(_: Any, base: Any, step: Any, rows: Any, count: Any, width: Any) -> Any:
    """Parts that lie `step` apart. Beyond `rows` parts and `count` values, zeros stand in unread."""
    vector = Vector(real_type(base.dtype), width.literal_value)

    def build(context: Any, builder: Builder, _: Any, args: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(base.dtype), LANES)
        slots = [cgutils.alloca_once(builder, kind) for _ in range(vector.parts)]
        for part, place, mask in _block_places(builder, args, kind, vector.parts):
            if mask is None:
                raw = builder.load(place, align=1)
            else:
                raw = _masked(builder, "load", kind, kind, place, _I32(1), mask, kind(None))
            builder.store(raw, slots[part])
        return cgutils.pack_array(builder, [_widen(builder, builder.load(at), base.dtype) for at in slots])

    return vector(base, types.int64, types.int64, types.int64, width), build


@intrinsic
def store_block(_: Any, base: Any, step: Any, rows: Any, count: Any, value: Any) -> Any:
    """Write what `load_block` would read."""

    def build(context: Any, builder: Builder, _: Any, args: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(base.dtype), LANES)
        raw = [_narrow(builder, part, base.dtype, kind) for part in cgutils.unpack_tuple(builder, args[4])]
        for part, place, mask in _block_places(builder, args, kind, value.parts):
            if mask is None:
                builder.store(raw[part], place, align=1)
            else:
                _masked(builder, "store", kind, ir.VoidType(), raw[part], place, _I32(1), mask)

    return types.void(base, types.int64, types.int64, types.int64, value), build


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, width: Any) -> Any:
    vector = Vector(value, width.literal_value)

    def build(_: Any, builder: Builder, __: Any, args: Any) -> Any:
        part = _repeated(builder, args[0], vector.lanes)
        return cgutils.pack_array(builder, [part] * vector.parts)

    return vector(value, width), build


@intrinsic
def joined(_: Any, a: Any, b: Any) -> Any:
    def build(_: Any, builder: Builder, __: Any, args: Any) -> Any:
        return cgutils.pack_array(
            builder, [part for each in args for part in cgutils.unpack_tuple(builder, each)]
        )

    return Vector(a.element, 2 * a.width)(a, a), build


@intrinsic
def halves(_: Any, vector: Any) -> Any:
    half = Vector(vector.element, vector.width // 2)

    def build(_: Any, builder: Builder, __: Any, args: Any) -> Any:
        parts = cgutils.unpack_tuple(builder, args[0])
        pair = [cgutils.pack_array(builder, parts[at : at + half.parts]) for at in (0, half.parts)]
        return cgutils.pack_array(builder, pair)

    return types.UniTuple(half, 2)(vector), build


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return a(a, a, a), _by_parts(lambda builder, *parts: _call(builder, "fmuladd", *parts))


@intrinsic(prefer_literal=True)
def clamp(_: Any, x: Any, low: Any, high: Any) -> Any:
    bounds = float(low.literal_value), float(high.literal_value)
    build = _by_parts(lambda builder, part: _clamp(builder, part, *bounds))
    return x(x, low, high), lambda _, builder, __, args: build(_, builder, __, args[:1])


@intrinsic
def exp2_plus_one(_: Any, x: Any) -> Any:
    """2^x + 1, which gives tanh with half the multiplications that a fit to tanh itself needs."""

    def approximate(builder: Builder, value: ir.Value) -> ir.Value:
        kind, words = value.type, ir.VectorType(_I32, value.type.count)
        value = _clamp(builder, value, -_EXP2_LIMIT, _EXP2_LIMIT)
        rounded = builder.fadd(value, _filled(kind, _ROUNDER))
        fraction = builder.fsub(value, builder.fsub(rounded, _filled(kind, _ROUNDER)))
        power = builder.bitcast(builder.shl(builder.bitcast(rounded, words), _filled(words, 23)), kind)
        fitted = _filled(kind, _EXP2[0])
        for coefficient in _EXP2[1:]:
            fitted = _call(builder, "fmuladd", fitted, fraction, _filled(kind, coefficient))
        return _call(builder, "fmuladd", fitted, power, _filled(kind, 1.0))

    def exact(builder: Builder, value: ir.Value) -> ir.Value:
        return builder.fadd(_call(builder, "exp2", value), _filled(value.type, 1.0))

    return x(x), _by_parts(exact if x.element == types.float64 else approximate)


@intrinsic
def add_products(_: Any, a: Any, b: Any, sums: Any) -> Any:
    """`sums`, which has one part, plus the products of all parts of `a` and `b`."""

    def build(_: Any, builder: Builder, __: Any, args: Any) -> Any:
        a, b, (sums,) = (cgutils.unpack_tuple(builder, vector) for vector in args)
        products = builder.fmul(a[0], b[0])
        for pair in zip(a[1:], b[1:], strict=True):
            products = _call(builder, "fmuladd", *pair, products)
        return cgutils.pack_array(builder, [builder.fadd(sums, products)])

    return sums(a, a, sums), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def build(_: Any, builder: Builder, __: Any, args: Any) -> Any:
        value = reduce(builder.fadd, cgutils.unpack_tuple(builder, args[0]))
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
def transposed(_: Any, block: Any) -> Any:
    """A vector of LANES parts, with parts and lanes swapped."""

    def build(_: Any, builder: Builder, __: Any, args: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, args[0])
        for distance, low, high in _transpose_steps():
            for row in (r for r in range(LANES) if not r & distance):
                pair = rows[row], rows[row + distance]
                rows[row], rows[row + distance] = (
                    _shuffle(builder, *pair, low),
                    _shuffle(builder, *pair, high),
                )
        return cgutils.pack_array(builder, rows)

    return block(block), build


def _define(operation: Callable, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), _by_parts(getattr(ir.IRBuilder, instruction))

    @overload(operation, inline="always")
    def on_vectors(a, b):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
