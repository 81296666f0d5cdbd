"""The kernel for bilinear taps, which are too few to be worth a pass for each axis.

A vector holds one pixel of many channels, and each output pixel is one sum over its taps. Channels-last
maps are read as they lie. NCHW planes are transposed into that order, a group at a time.
"""

from typing import Any

from numba import from_dtype, types

from .compiling import inline, subroutine
from .machine import AHEAD, LANES, Body
from .records import BLOCK, GATHER, GROUP, ROW_PAIR, TILE_WIDTH
from .simd import (
    STORED,
    add_products,
    address_of,
    advance,
    fma,
    load,
    load_block,
    pointer,
    prefetch,
    real_type,
    splat,
    store,
    store_block,
    total,
    transposed,
)
from .tasks import run_tasks
from .tiles import TileShape, write_tile

_PAIR_TYPE = from_dtype(ROW_PAIR)


@inline
def _list_pairs(
    call: Any, terms: Any, y: int, sources: Any, spread: int, pairs: Any, stored: Any, real: Any
) -> int:
    """The source rows that output row `y` reads, in twos. Return how many pairs there are."""
    count = 0
    for index in range(call.terms):
        term, is_open = advance(terms, index), False
        # A single term gets its coefficient last, after the product with the partner.
        gain = pointer(call.coefficients, real)[index] if call.terms > 1 else real(1)
        top, weights = pointer(term.down_starts, types.int64)[y], pointer(term.down_weights, real)
        for tap in range(term.down_taps):
            weight = weights[y * term.down_taps + tap]
            if weight == 0:
                continue
            row = address_of(advance(pointer(sources[index], stored), (top + tap) * term.row_stride * spread))
            pair = advance(pairs, count - is_open)
            shares = pointer(address_of(pair), real)
            if is_open:
                pair.lower, shares[0], shares[1] = row, shares[0] + shares[1], weight * gain
            else:  # until another follows, the row is both halves of its pair
                pair.upper = pair.lower = row
                shares[0] = shares[1] = weight * gain * real(0.5)
                pair.starts, pair.weights = term.across_starts, term.across_weights
                pair.taps = term.across_taps
                count += 1
            is_open = not is_open
    return count


def _reader(width: int, is_cached: bool) -> Any:
    @inline
    def read(row: Any, at: int, left: int) -> Any:
        """`width` values, or those `left` if they are fewer than LANES."""
        if not is_cached:
            prefetch(row, at + AHEAD, width)
        return load(row, at, width) if width > LANES else load_block(advance(row, at), 0, 1, left, width)

    return read


def _gather(width: int, is_cached: bool) -> Any:
    read = _reader(width, is_cached)

    @inline
    def gather(
        pairs: Any, count: int, x: int, step: int, channel: int, left: int, stored: Any, real: Any
    ) -> Any:
        """The sum for pixel `x`, from `channel` on. A source row has `step` values for each pixel."""
        value = splat(real(0), width)
        while count:
            upper, lower, taps = pointer(pairs.upper, stored), pointer(pairs.lower, stored), pairs.taps
            at = pointer(pairs.starts, types.int64)[x] * step + channel
            weights = advance(pointer(pairs.weights, real), x * taps)
            a = b = splat(real(0), width)
            while True:
                if weights[0] != 0:
                    weight = splat(weights[0], width)
                    a, b = fma(weight, read(upper, at, left), a), fma(weight, read(lower, at, left), b)
                at, weights, taps = at + step, advance(weights, 1), taps - 1
                if taps == 0:
                    break
            shares = pointer(address_of(pairs), real)
            value = fma(splat(shares[1], width), b, fma(splat(shares[0], width), a, value))
            pairs, count = advance(pairs, 1), count - 1
        return value

    return gather


def _channels(width: int) -> Any:
    """Making and writing `width` channels of a pixel, which returns the products and the next channel."""
    gather, read = _gather(width, False), _reader(width, False)

    @inline
    def make(
        row: Any, x: int, channel: int, out: Any, partner: Any, products: Any, stored: Any, real: Any
    ) -> Any:
        pairs, count, channels, gain = row
        left, at = channels - channel, x * channels + channel
        value = gather(pointer(pairs, _PAIR_TYPE), count, x, channels, channel, left, stored, real)
        prefetch(out, at + AHEAD, width)
        if width > LANES:
            store(out, at, value * splat(gain, width))
        else:
            store_block(advance(out, at), 0, 1, left, value * splat(gain, width))
        if address_of(partner):
            products = add_products(value, read(partner, at, left), products)
        return products, channel + width

    return make


_make4, _make2, _make1 = (_channels(vectors * LANES) for vectors in (4, 2, 1))
_gather_group = _gather(GROUP, True)


@subroutine
def _run_row(call: Any, terms: Any, row: int, gain: Any, scratch: int, stored: Any, real: Any) -> float:
    """Make one row of a channels-last image."""
    sources, pairs, channels = pointer(scratch, types.int64), scratch + call.pairs_at, call.interleave
    image, y = divmod(row, call.height)
    for index in range(call.terms):
        term = advance(terms, index)
        sources[index] = address_of(advance(pointer(term.source, stored), image * term.image_stride))
    count = _list_pairs(call, terms, y, sources, 1, pointer(pairs, _PAIR_TYPE), stored, real)
    start, products = row * call.width * channels, splat(real(0), LANES)
    out = advance(pointer(call.out, stored), start)
    partner = advance(pointer(call.partner, stored), start if call.partner else 0)
    for x in range(call.width):
        channel = 0
        while channel < channels:
            args = ((pairs, count, channels, gain), x, channel, out, partner, products, stored, real)
            if channels - channel >= 4 * LANES:
                products, channel = _make4(*args)
            elif channels - channel >= 2 * LANES:
                products, channel = _make2(*args)
            else:
                products, channel = _make1(*args)
    return total(products)


@subroutine
def _run_planes(call: Any, terms: Any, plane: int, gain: Any, scratch: int, stored: Any, real: Any) -> float:
    """Make a group of NCHW planes."""
    sources, planes = pointer(scratch, types.int64), min(call.units - plane, GROUP)
    for index in range(call.terms):
        term, size = advance(terms, index), advance(terms, index).plane_stride
        copy = advance(pointer(scratch + call.planes_at, real), index * call.planes_size)
        for row in range(0, GROUP, LANES):
            source = advance(pointer(term.source, stored), (plane + row) * size)
            for x in range(0, size, LANES):
                prefetch(source, LANES * (size + x), BLOCK)
                block = transposed(load_block(advance(source, x), size, planes - row, size - x, BLOCK))
                store_block(advance(copy, x * GROUP + row), GROUP, LANES, LANES, block)
        sources[index] = address_of(copy)

    tile, pairs = pointer(scratch + call.tile_at, real), pointer(scratch + call.pairs_at, _PAIR_TYPE)
    size, first, made, product = call.height * call.width, 0, 0, 0.0
    out = advance(pointer(call.out, stored), plane * size)
    partner = advance(pointer(call.partner, stored), plane * size if call.partner else 0)
    for y in range(call.height):
        count = _list_pairs(call, terms, y, sources, GROUP, pairs, real, real)
        for x in range(call.width):
            store(tile, made * GROUP, _gather_group(pairs, count, x, GROUP, 0, GROUP, real, real))
            made += 1
            if made == TILE_WIDTH or first + made == size:
                shape = TileShape(GROUP, planes, size, first, made)
                product += write_tile(tile, shape, gain, real(0), out, partner, real)
                first, made = first + made, 0
    return product


def gather_body(dtype: str, interleaved: bool) -> Body:
    stored = STORED[dtype]
    real = real_type(stored)
    run, step = (_run_row, 1) if interleaved else (_run_planes, GROUP)

    @inline
    def run_task(call: Any, terms: Any, task: int, scratch: int) -> float:
        gain = pointer(call.coefficients, real)[0] if call.terms == 1 else real(1)
        product, first = 0.0, task * call.task_size
        for at in range(first, min(first + call.task_size, call.units), step):
            product += run(call, terms, at, gain, scratch, stored, real)
        return product

    return run_tasks(GATHER, run_task)
