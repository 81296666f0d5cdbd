"""MULLER's backward pass through tanh: one sweep over the saved detail layers."""

from functools import partial
from typing import Any

import numpy as np
from numba import from_dtype, types

from . import pool
from .compiling import inline
from .loading import load_kernel
from .machine import AHEAD, COMBINED, Body
from .records import DETAIL_GRADIENTS
from .simd import (
    STORED,
    TANH_STEEPNESS,
    advance,
    exp2_plus_one,
    fma,
    load,
    pointer,
    prefetch,
    real_type,
    splat,
    store,
    take_ticket,
    total,
)

# Fixed, so that sums do not depend on the thread count; short, so that float32 sums stay accurate.
_TASK_SIZE = 8192


def _sweep(width: int) -> Any:
    @inline
    def sweep(call: Any, layer: int, first: int, end: int, sums: Any, stored: Any, real: Any) -> None:
        grad, params = pointer(call.grad, stored), pointer(call.params, real)
        details = advance(pointer(call.details, real), layer * call.layer_stride)
        finer = advance(pointer(call.level_grads, real), layer * call.count)
        alpha, beta = splat(params[2 * layer], width), splat(params[2 * layer + 1], width)
        one, steepness = splat(real(1), width), splat(real(TANH_STEEPNESS), width)
        alpha_sum = beta_sum = splat(real(0), width)
        for at in range(first, end, width):
            prefetch(details, at + AHEAD, width)
            prefetch(grad, at + AHEAD, width)
            detail, upstream = load(details, at, width), load(grad, at, width)
            squashed = one - (one + one) / exp2_plus_one(fma(alpha, detail, beta) * steepness)
            inner = upstream - upstream * squashed * squashed
            alpha_sum, beta_sum = fma(inner, detail, alpha_sum), beta_sum + inner
            if call.level_grads:
                store(finer, at, (load(finer, at, width) if layer else upstream) - inner * alpha)
                store(finer, call.count + at, inner * alpha)
        sums[2 * layer] += total(alpha_sum)
        sums[2 * layer + 1] += total(beta_sum)

    return sweep


_sweep_vectors, _sweep_scalars = _sweep(COMBINED), _sweep(1)


def _body(dtype: str) -> Body:
    stored, call_type = STORED[dtype], from_dtype(DETAIL_GRADIENTS)
    real = real_type(stored)

    def body(address: int) -> None:
        call = pointer(address, call_type)
        while True:
            task = take_ticket(pointer(address, types.int64))
            first = task * _TASK_SIZE
            if first >= call.count:
                return
            end = min(first + _TASK_SIZE, call.count)
            whole = end - end % COMBINED
            sums = advance(pointer(call.sums, types.float64), task * 2 * call.layers)
            for layer in range(call.layers):
                _sweep_vectors(call, layer, first, whole, sums, stored, real)
                _sweep_scalars(call, layer, whole, end, sums, stored, real)

    return body


def detail_gradients(
    dtype: str,
    threads: int,
    *,
    grad: int,
    details: int,
    params: int,
    level_grads: int,
    layers: int,
    count: int,
    layer_stride: int,
) -> np.ndarray:
    """The (layers, 2) gradient of the parameters from `count` outputs, for pixels in [-1, 1].

    Unless `level_grads` is 0, it receives the (layers + 1, count) gradients of the resized levels.
    """
    tasks = -(-count // _TASK_SIZE)
    sums = np.zeros((tasks, layers, 2))
    fields = (0, grad, details, params, sums.ctypes.data, level_grads, layers, count, layer_stride)
    call = np.array(fields, DETAIL_GRADIENTS)
    kernel = load_kernel(f"gradients_{dtype}", partial(_body, dtype))
    pool.run(kernel, call.ctypes.data, threads if tasks > 1 else 1)
    return sums.sum(axis=0)
