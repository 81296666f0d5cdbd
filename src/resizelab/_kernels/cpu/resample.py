"""The separable kernel: resize each term of a call tile by tile, combine them, and write the result once."""

from typing import Any

from .compiling import inline
from .machine import Body
from .records import LEVELS, RESAMPLE, TILE_WIDTH
from .simd import STORED, advance, pointer, real_type
from .tasks import run_tasks
from .tiles import TileShape, pass_across, pass_down, write_tile


@inline
def _run_rows(call: Any, terms: Any, first: int, scratch: int, source: Any, target: Any, real: Any) -> float:
    """Make `call.tile_rows` rows of the output."""
    columns, tile = pointer(scratch + call.columns_at, real), pointer(scratch + call.tile_at, real)
    index = 0
    while index < call.terms:
        levels = min(call.terms - index, LEVELS) if call.is_muller else 1
        own = advance(columns, index * call.columns_size)
        pass_down(call, advance(terms, index), levels, first, scratch, own, source, real)
        index += levels

    if call.is_muller:
        gain = real(call.out_radius / call.radius)
    else:
        gain = pointer(call.coefficients, real)[0] if call.terms == 1 else real(1)
    line, rows = call.width * call.interleave, min(call.tile_rows, call.units - first)
    product, start = 0.0, first * line
    for x in range(0, call.width, TILE_WIDTH):
        pixels = min(call.width - x, TILE_WIDTH)
        shape = TileShape(call.tile_rows, rows, line, x * call.interleave, pixels * call.interleave)
        pass_across(call, terms, columns, x, pixels, tile, real)
        for layer in range(call.terms - 1 if call.details else 0):
            detail = advance(tile, (layer + 1) * call.tile_size)
            kept = advance(pointer(call.details, real), layer * call.units * line + start)
            write_tile(detail, shape, real(1 / call.radius), real(0), kept, pointer(0, real), real)
        out = advance(pointer(call.out, target), start)
        partner = advance(pointer(call.partner, target), start if call.partner else 0)
        product += write_tile(tile, shape, gain, real(call.out_centre), out, partner, real)
    return product


def resample_body(source_dtype: str, target_dtype: str) -> Body:
    source, target = STORED[source_dtype], STORED[target_dtype]
    real = real_type(source)

    @inline
    def run_task(call: Any, terms: Any, task: int, scratch: int) -> float:
        product, row = 0.0, task * call.task_size
        while row < min((task + 1) * call.task_size, call.units):  # a range's step could raise
            product += _run_rows(call, terms, row, scratch, source, target, real)
            row += call.tile_rows
        return product

    return run_tasks(RESAMPLE, run_task)
