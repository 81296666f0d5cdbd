"""Resizing a few output rows at a time, so that no large temporary exists.

The pass down the rows runs along contiguous memory as it is. For the pass across, the rows of a tile are
transposed, so that it runs along contiguous memory too: a tile is laid out as [pixel][channel][row].
"""

from typing import Any, NamedTuple

from numba import from_dtype, types

from .compiling import inline, subroutine
from .machine import LANES
from .records import BLOCK, LEVELS, ROW_SUM, SPAN
from .simd import (
    TANH_STEEPNESS,
    add_products,
    address_of,
    advance,
    exp2_plus_one,
    fma,
    halves,
    joined,
    load,
    load_block,
    pointer,
    prefetch,
    splat,
    store,
    store_block,
    total,
    transposed,
)

ROW_SUM_TYPE = from_dtype(ROW_SUM)
# The values of a row that the pass down keeps in registers: for one level, and for each of several.
_STRIP = 6 * LANES
_SHARED_STRIP = _STRIP if LANES == 16 else _STRIP // 2  # AVX-512 has twice as many registers
# The pass across makes two pixels at a time, because each step of a sum waits for the one before.
_BOTH = 2 * SPAN
# How far the pass down prefetches, on into the next tile at the end of a row; in short rows, a whole tile.
_STRIPS_AHEAD = 2


@inline
def _list_row_sums(call: Any, terms: Any, levels: int, first: int, sums: Any, real: Any) -> None:
    """Describe each row of the tile for each level, the coarsest first."""
    height, planes, last = call.height, call.planes, min(call.tile_rows, call.units - first) - 1
    starts = pointer(advance(terms, levels - 1).down_starts, types.int64)
    plane, y = divmod(first, height)
    image, plane = divmod(plane, planes)
    for position in range(call.tile_rows):
        begin, end = 0, advance(terms, levels - 1).down_taps
        coarsest = advance(sums, position * LEVELS)
        coarsest.offset = (
            image * terms.image_stride + plane * terms.plane_stride + starts[y] * terms.row_stride
        )
        coarsest.fresh = min(starts[y] - starts[y - 1], end) if y else end
        for index in range(levels):
            term, row = advance(terms, levels - 1 - index), advance(coarsest, index)
            top, taps = pointer(term.down_starts, types.int64)[y] - starts[y], term.down_taps
            # A blur only widens a level, so any taps outside those of the coarser level are padding.
            begin, end = min(max(top, begin), end), max(min(top + taps, end), begin)
            row.begin, row.end = begin, end
            row.weights = address_of(advance(pointer(term.down_weights, real), y * taps - top))
            # Zero padding is zero in [-1, 1], so the centre comes off before the border's weights are lost.
            row.start = -call.centre * pointer(term.down_sums, real)[y]
        if levels == 2:
            advance(coarsest, 2).begin = advance(coarsest, 2).end = end
        if position < last:  # past the end of the output, its last row repeats
            y += 1
            if y == height:
                y, plane = 0, plane + 1
                if plane == planes:
                    plane, image = 0, image + 1


def _down(width: int, is_shared: bool) -> Any:
    """The pass down a strip of `width` values. If `is_shared`, each value is read once for all levels."""

    @inline
    def add_taps(strip: Any, rows: Any, levels: int, tap: int, end: int, sums: Any, real: Any) -> Any:
        """Add the source rows from `tap` to `end` to the sums of the coarsest `levels`."""
        (top, stride, left), (a, b, c) = strip, sums
        while tap < end:
            at = tap * stride
            values = (
                load(top, at, width) if width > LANES else load_block(advance(top, at), 0, 1, left, width)
            )
            a = fma(splat(pointer(rows.weights, real)[tap], width), values, a)
            if levels > 1:
                b = fma(splat(pointer(advance(rows, 1).weights, real)[tap], width), values, b)
            if levels > 2:
                c = fma(splat(pointer(advance(rows, 2).weights, real)[tap], width), values, c)
            tap += 1
        return a, b, c

    @subroutine
    def down(
        call: Any,
        source: Any,
        stride: int,
        left: int,
        ahead: int,
        sums: Any,
        levels: int,
        out: Any,
        real: Any,
    ) -> None:
        rows, size = call.tile_rows, call.columns_size
        for position in range(rows):
            coarse = advance(sums, position * LEVELS)
            middle, fine, top = advance(coarse, 1), advance(coarse, 2), advance(source, coarse.offset)
            # A strip touches too many rows at once for the processor to predict.
            for tap in range(coarse.end - coarse.fresh, coarse.end):
                prefetch(top, tap * stride + ahead, width)
            strip = top, stride, left
            values = (
                splat(real(coarse.start), width),
                splat(real(middle.start), width),
                splat(real(fine.start), width),
            )
            if is_shared:
                values = add_taps(strip, coarse, 1, 0, middle.begin, values, real)
                values = add_taps(strip, coarse, 2, middle.begin, fine.begin, values, real)
                values = add_taps(strip, coarse, 3, fine.begin, fine.end, values, real)
                values = add_taps(strip, coarse, 2, fine.end, middle.end, values, real)
            values = add_taps(strip, coarse, 1, middle.end if is_shared else 0, coarse.end, values, real)
            # Each row goes where transposing its blocks in place brings the values to their pixels.
            block_row, lane = divmod(position, LANES)
            row = advance(out, (levels - 1) * size + lane * rows + block_row * LANES)
            store_block(row, LANES * rows, LANES, LANES, values[0])
            if is_shared:
                store_block(advance(row, -size), LANES * rows, LANES, LANES, values[1])
                if levels > 2:
                    store_block(advance(row, -2 * size), LANES * rows, LANES, LANES, values[2])

    return down


_wide, _four, _pair, _narrow = (_down(width, False) for width in (_STRIP, 4 * LANES, 2 * LANES, LANES))
_wide_shared, _pair_shared, _narrow_shared = (
    _down(width, True) for width in (_SHARED_STRIP, 2 * LANES, LANES)
)


@inline
def _transpose_blocks(strip: Any, width: int, rows: int) -> None:
    for at in range(0, width, LANES):
        if rows == LANES:  # the block is one run of memory, which saves working out each row's address
            store(strip, at * LANES, transposed(load(strip, at * LANES, BLOCK)))
            continue
        for row in range(0, rows, LANES):
            block = advance(strip, at * rows + row)
            store_block(block, rows, LANES, LANES, transposed(load_block(block, rows, LANES, LANES, BLOCK)))


@inline
def _values_in_use(call: Any, terms: Any, levels: int) -> tuple[int, int]:
    """The part of a source row that the pass across reads, which a crop makes shorter."""
    begin, end = terms.line, 0
    for level in range(levels):
        term = advance(terms, level)
        starts = pointer(term.across_starts, types.int64)
        for pixel in range(call.width):
            begin, end = min(begin, starts[pixel]), max(end, starts[pixel] + term.across_taps)
    return begin * call.interleave, end * call.interleave


@inline
def _strip_width(wanted: int, line: int, levels: int) -> int:
    """The narrowest strip that holds the `wanted` values, or else the widest that a row has room for."""
    width = 2 * LANES if line >= 2 * LANES else LANES
    for wider in (4 * LANES, _STRIP) if levels == 1 else (_SHARED_STRIP, _SHARED_STRIP):
        if wanted > width and line >= wider:
            width = wider
    return width


@subroutine
def pass_down(
    call: Any, terms: Any, levels: int, first: int, scratch: int, columns: Any, stored: Any, real: Any
) -> None:
    """Resize the tile's height for `levels` terms that share a source, in one visit to each strip of it."""
    rows, stride, line, sums = call.tile_rows, terms.row_stride, terms.line, pointer(scratch, ROW_SUM_TYPE)
    _list_row_sums(call, terms, levels, first, sums, real)
    next_tile = max(advance(sums, (rows - 1) * LEVELS).offset - sums.offset + sums.fresh * stride, 0)
    begin, end = _values_in_use(call, terms, levels)
    x, strip = begin, _STRIP if levels == 1 else _SHARED_STRIP
    lead = _STRIPS_AHEAD * strip if end - begin > 2 * _STRIPS_AHEAD * strip else end - begin
    while x < end:
        width = _strip_width(end - x, line, levels)
        if width > LANES:
            x = min(x, line - width)  # the last strip overlaps the one before it
        ahead = lead if x + lead < end else lead + next_tile - (end - begin)
        source, out = advance(pointer(terms.source, stored), x), advance(columns, x * rows)
        args = (call, source, stride, line - x, ahead, sums, levels, out, real)
        if width == strip:
            _wide(*args) if levels == 1 else _wide_shared(*args)
        elif width == 4 * LANES:
            _four(*args)
        elif width == 2 * LANES:
            _pair(*args) if levels == 1 else _pair_shared(*args)
        else:
            _narrow(*args) if levels == 1 else _narrow_shared(*args)
        for level in range(levels):
            _transpose_blocks(advance(out, level * call.columns_size), width, rows)
        x += width


@inline
def _across(term: Any, columns: Any, span: int, pixel: int, other: int, real: Any) -> Any:
    starts, taps = pointer(term.across_starts, types.int64), term.across_taps
    weights = pointer(term.across_weights, real)
    left, right = advance(columns, starts[pixel] * span), advance(columns, starts[other] * span)
    a, b, tap = splat(real(0), SPAN), splat(real(0), SPAN), 0
    while True:
        a = fma(splat(weights[pixel * taps + tap], SPAN), load(left, tap * span, SPAN), a)
        b = fma(splat(weights[other * taps + tap], SPAN), load(right, tap * span, SPAN), b)
        tap += 1
        if tap == taps:
            return joined(a, b)


@inline
def _store_pixels(tile: Any, span: int, both: Any) -> None:
    first, second = halves(both)
    store(tile, 0, first)
    store(tile, span, second)


@inline
def _combine_terms(
    call: Any, terms: Any, columns: Any, span: int, pixel: int, other: int, tile: Any, real: Any
) -> None:
    """Resize every term across, for two pixels, and add them up while they are in registers."""
    coefficients = pointer(call.coefficients, real)
    radius, slope = splat(real(call.radius), _BOTH), real(TANH_STEEPNESS / call.radius)
    result = finer = _across(terms, columns, span, pixel, other, real)
    if not call.is_muller:
        result = result * splat(coefficients[0], _BOTH)
    for index in range(1, call.terms):
        own = advance(columns, index * call.columns_size)
        value = _across(advance(terms, index), own, span, pixel, other, real)
        if call.is_muller:
            alpha = splat(coefficients[2 * index - 2] * slope, _BOTH)
            beta = splat(coefficients[2 * index - 1] * real(TANH_STEEPNESS), _BOTH)
            detail, finer = value - finer, value
            result = result + (radius - (radius + radius) / exp2_plus_one(fma(detail, alpha, beta)))
            if call.details:
                _store_pixels(advance(tile, index * call.tile_size), span, detail)
        else:
            result = fma(value, splat(coefficients[index], _BOTH), result)
    _store_pixels(tile, span, result)


@subroutine
def pass_across(call: Any, terms: Any, columns: Any, first: int, pixels: int, tile: Any, real: Any) -> None:
    """Fill `tile` with the result, in the source's units, and the tiles after it with any kept details."""
    span, count = call.interleave * call.tile_rows, call.terms
    for start in range(0, span, SPAN):
        at = min(start, span - SPAN)  # the last values overlap those before them
        own = advance(columns, at)
        for x in range(0, pixels, 2):
            pixel, other, place = first + x, first + min(x + 1, pixels - 1), advance(tile, x * span + at)
            if count == 1:
                _store_pixels(place, span, _across(terms, own, span, pixel, other, real))
            else:
                _combine_terms(call, terms, own, span, pixel, other, place, real)


class TileShape(NamedTuple):
    room: int  # for rows
    rows: int  # in use
    line: int  # the values in a whole row of the output
    first: int  # where in such a row the tile begins
    values: int  # of each row


@subroutine
def write_tile(tile: Any, shape: Any, gain: Any, offset: Any, out: Any, partner: Any, real: Any) -> Any:
    """Store `tile * gain + offset` in the rows at `out`. Return the tile's dot product with any `partner`."""
    room, rows, line, first, count = shape
    products = splat(real(0), LANES)
    for row in range(0, rows, LANES):
        for x in range(0, count, LANES):
            # The next rows are fetched in the order of memory, which is much quicker than a piece of each.
            at, ahead = row * line + first + x, (room + row) * line + (first + x) * LANES
            block = transposed(load_block(advance(tile, x * room + row), room, count - x, LANES, BLOCK))
            if address_of(partner):
                prefetch(partner, ahead, BLOCK)
                others = load_block(advance(partner, at), line, rows - row, count - x, BLOCK)
                products = add_products(block, others, products)
            prefetch(out, ahead, BLOCK)
            scaled = fma(block, splat(gain, BLOCK), splat(offset, BLOCK))
            store_block(advance(out, at), line, rows - row, count - x, scaled)
    return total(products)
