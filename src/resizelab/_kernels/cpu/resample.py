"""The fused kernel: resize each term of a job tile by tile, combine them, and write the result once."""

from functools import cache
from typing import Any

from numba import from_dtype, types

from .compiling import compile_kernel, inline, subroutine
from .jobs import RESAMPLE, TERM
from .machine import LANES
from .simd import STORED, advance, fma, load, pointer, real_type, splat, store, take_ticket, tanh, total
from .tiles import in_row_order, resize_tile

_RESAMPLE, _TERM = from_dtype(RESAMPLE), from_dtype(TERM)
_RESAMPLE_BYTES, _TERM_BYTES = RESAMPLE.itemsize, TERM.itemsize


@subroutine
def _write(values: Any, count: int, gain: Any, offset: Any, out: Any) -> None:
    whole = count - count % LANES
    for at in range(0, whole, LANES):
        store(out, at, fma(load(values, at, LANES), splat(gain, LANES), splat(offset, LANES)))
    for at in range(whole, count):
        store(out, at, fma(load(values, at, 1), splat(gain, 1), splat(offset, 1)))


@subroutine
def _dot(values: Any, count: int, partner: Any, zero: Any) -> Any:
    whole = count - count % LANES
    products = splat(zero, LANES)
    for at in range(0, whole, LANES):
        products = fma(load(values, at, LANES), load(partner, at, LANES), products)
    product = total(products)
    for at in range(whole, count):
        product += total(load(values, at, 1) * load(partner, at, 1))
    return product


@inline
def _add_layer(
    job: Any, finer: Any, coarser: Any, alpha: Any, beta: Any, base: Any, result: Any, real: Any
) -> None:
    """Add one layer's tanh to `base`, in the source's units. `finer` is left holding the detail."""
    inverse_radius, radius = (
        splat(real(job.inverse_radius), LANES),
        splat(real(1 / job.inverse_radius), LANES),
    )
    for at in range(0, job.width * job.interleave * job.tile_rows, LANES):
        before = load(base, at, LANES)
        detail = (load(coarser, at, LANES) - load(finer, at, LANES)) * inverse_radius
        store(finer, at, detail)
        store(result, at, fma(tanh(fma(detail, splat(alpha, LANES), splat(beta, LANES))), radius, before))


@inline
def _add_term(job: Any, tile: Any, weight: Any, kept: Any, result: Any) -> None:
    for at in range(0, job.width * job.interleave * job.tile_rows, LANES):
        store(
            result,
            at,
            fma(load(tile, at, LANES), splat(weight, LANES), load(result, at, LANES) * splat(kept, LANES)),
        )


@inline
def _run_tile(job: Any, terms: int, first: int, scratch: int, source: Any, target: Any, real: Any) -> float:
    columns = pointer(scratch + job.columns_at, real)
    finer = pointer(scratch + job.tiles_at, real)
    coarser, spare = advance(finer, job.tile_size), advance(finer, 2 * job.tile_size)
    coefficients = pointer(job.coefficients, real)
    line = job.width * job.interleave
    start, count = first * line, min(job.tile_rows, job.rows - first) * line

    result = finer
    gain = real(job.out_radius * job.inverse_radius) if job.is_muller else coefficients[0]
    for index in range(job.terms):
        term = pointer(terms + index * _TERM_BYTES, _TERM)
        resize_tile(job, term, first, scratch, columns, coarser if index else finer, source, real)
        if index == 0:
            continue
        if job.is_muller:
            alpha, beta = coefficients[2 * index - 2], coefficients[2 * index - 1]
            _add_layer(job, finer, coarser, alpha, beta, result, spare, real)
            if job.details:
                details = advance(pointer(job.details, real), (index - 1) * job.rows * line + start)
                _write(in_row_order(job, finer, columns), count, real(1), real(0), details)
            result, finer, coarser = spare, coarser, finer
        else:
            _add_term(job, coarser, coefficients[index], gain, result)
            gain = real(1)

    values = in_row_order(job, result, columns)
    if job.out:
        _write(values, count, gain, real(job.out_centre), advance(pointer(job.out, target), start))
    return _dot(values, count, advance(pointer(job.partner, target), start), real(0)) if job.partner else 0.0


@cache
def resample_kernel(source_dtype: str, target_dtype: str) -> Any:
    source, target = STORED[source_dtype], STORED[target_dtype]
    real = real_type(source)

    def body(address: int) -> None:
        job = pointer(address, _RESAMPLE)
        terms = address + _RESAMPLE_BYTES
        counters = pointer(address, types.int64)
        scratch = 0
        while True:
            task = take_ticket(counters)
            first = task * job.task_rows
            if first >= job.rows:
                return
            if scratch == 0:
                scratch = job.scratch + take_ticket(advance(counters, 1)) * job.scratch_size
            product = 0.0
            for row in range(first, min(first + job.task_rows, job.rows), job.tile_rows):
                product += _run_tile(job, terms, row, scratch, source, target, real)
            if job.partner:
                pointer(job.products, types.float64)[task] = product

    return compile_kernel(body, f"{source_dtype}_to_{target_dtype}")
