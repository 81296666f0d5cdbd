"""Resizing a few output rows at a time, so that no large temporary exists.

The pass down the rows runs along contiguous memory as it is. For the pass across, the rows of a tile are
transposed, so that it runs along contiguous memory too: a tile is laid out as [pixel][channel][row].
With enough interleaved channels to fill a vector, a tile is one row and nothing is transposed.
"""

from typing import Any

from numba import types

from .compiling import inline, subroutine
from .machine import LANES
from .simd import advance, fma, load, pointer, splat, store, transpose

# The floats of a row that the pass down keeps in registers.
STRIP = 8 * LANES


def _passes(width: int) -> tuple[Any, Any]:
    """Both passes, for `width` floats at a time."""

    @inline
    def weighted_sum(source: Any, stride: int, weights: Any, taps: int, start: Any) -> Any:
        value = splat(start, width)
        while taps > 0:
            value = fma(splat(weights[0], width), load(source, 0, width), value)
            source, weights, taps = advance(source, stride), advance(weights, 1), taps - 1
        return value

    @subroutine
    def down(
        source: Any, stride: int, rows: Any, count: int, weights: Any, taps: int, shifts: Any, out: Any
    ) -> int:
        for row in range(count):
            top, row_weights = advance(source, rows[2 * row]), advance(weights, rows[2 * row + 1])
            store(out, row * STRIP, weighted_sum(top, stride, row_weights, taps, shifts[row]))
        return width

    @subroutine
    def across(
        columns: Any, span: int, starts: Any, count: int, weights: Any, taps: int, zero: Any, out: Any
    ) -> int:
        for pixel in range(count):
            left, pixel_weights = advance(columns, starts[pixel] * span), advance(weights, pixel * taps)
            store(out, pixel * span, weighted_sum(left, span, pixel_weights, taps, zero))
        return width

    return down, across


(_down8, _across8), (_down4, _across4), (_down2, _across2), (_down1, _across1) = (
    _passes(vectors * LANES) for vectors in (8, 4, 2, 1)
)
_across6 = _passes(6 * LANES)[1]
_down_scalar = _passes(1)[0]


@inline
def _locate_rows(job: Any, term: Any, first: int, rows: Any, shifts: Any, real: Any) -> int:
    """Note where each row of the tile starts in the source and in the band. Return the furthest start."""
    starts, sums = pointer(term.down_starts, types.int64), pointer(term.down_sums, real)
    plane, y = divmod(first, job.height)
    image, plane = divmod(plane, job.planes)
    furthest = 0
    for row in range(job.tile_rows):
        rows[2 * row] = image * term.image_stride + plane * term.plane_stride + starts[y] * term.row_stride
        rows[2 * row + 1] = y * term.down_taps
        # Zero padding is zero in [-1, 1], so the centre is taken off before the border weights are lost.
        shifts[row] = -job.centre * sums[y]
        furthest = max(furthest, rows[2 * row])
        if first + row + 1 < job.rows:  # past the end, the last row repeats
            y += 1
            if y == job.height:
                y, plane = 0, plane + 1
                if plane == job.planes:
                    plane, image = 0, image + 1
    return furthest


@inline
def _pass_down(job: Any, term: Any, first: int, scratch: int, columns: Any, stored: Any, real: Any) -> None:
    count, taps, stride, line = job.tile_rows, term.down_taps, term.row_stride, term.line
    rows = pointer(scratch, types.int64)
    shifts = pointer(scratch + job.shifts_at, real)
    staging = pointer(scratch + job.staging_at, real)
    source, weights = pointer(term.source, stored), pointer(term.down_weights, real)
    furthest = _locate_rows(job, term, first, rows, shifts, real) + (taps - 1) * stride
    # A row's last vector may read on into the next row, but never past the end of the source.
    readable = min(line + LANES - 1, term.extent - furthest)
    x = 0
    while x < line:
        args = (advance(source, x), stride, rows, count, weights, taps, shifts)
        out = staging if count > 1 else advance(columns, x)
        left = readable - x
        if left >= 8 * LANES:
            done = _down8(*args, out)
        elif left >= 4 * LANES:
            done = _down4(*args, out)
        elif left >= 2 * LANES:
            done = _down2(*args, out)
        elif left >= LANES:
            done = _down1(*args, out)
        else:
            done = _down_scalar(*args, out)
        if count > 1:
            for at in range(0, done, LANES):
                for row in range(0, count, LANES):
                    block = advance(staging, row * STRIP + at)
                    transpose(block, STRIP, advance(columns, (x + at) * count + row), count)
        x += done


@inline
def _pass_across(job: Any, term: Any, columns: Any, tile: Any, real: Any) -> None:
    span = job.interleave * job.tile_rows
    starts, weights = pointer(term.across_starts, types.int64), pointer(term.across_weights, real)
    at = 0
    while at < span:
        at = min(at, span - LANES)  # the last vector overlaps the one before it
        args = (advance(columns, at), span, starts, job.width, weights, term.across_taps, real(0))
        out, left = advance(tile, at), span - at
        if left >= 8 * LANES:
            at += _across8(*args, out)
        elif left >= 6 * LANES:
            at += _across6(*args, out)
        elif left >= 4 * LANES:
            at += _across4(*args, out)
        elif left >= 2 * LANES:
            at += _across2(*args, out)
        else:
            at += _across1(*args, out)


@subroutine
def resize_tile(
    job: Any, term: Any, first: int, scratch: int, columns: Any, tile: Any, stored: Any, real: Any
) -> None:
    """Fill `tile` with the output rows from `first` on, for one term."""
    _pass_down(job, term, first, scratch, columns, stored, real)
    _pass_across(job, term, columns, tile, real)


@subroutine
def in_row_order(job: Any, tile: Any, spare: Any) -> Any:
    """Return the tile's values in the output's order, using `spare` if they have to move."""
    count, line = job.tile_rows, job.width * job.interleave
    if count == 1:
        return tile
    # From right to left: what the last block spills into the next row is overwritten later.
    for x in range((line - 1) // LANES * LANES, -1, -LANES):
        for row in range(0, count, LANES):
            transpose(advance(tile, x * count + row), count, advance(spare, row * line + x), line)
    return spare
