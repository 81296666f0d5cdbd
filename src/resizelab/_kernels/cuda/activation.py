"""MULLER's tanh, and its backward pass: one sweep over the saved detail layers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launching import kernel, launch

_BLOCK = tl.constexpr(2048)


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    """Through exp2, because the hardware's own tanh keeps only 11 bits."""
    return 1 - 2 / (tl.exp2(x * 2.8853900817779268) + 1)


@kernel
def _sweep(
    grad: tl.tensor,
    details: tl.tensor,
    coefficients: tl.tensor,
    sums: tl.tensor,
    level_grads: tl.tensor,
    count: tl.int64,
    layer_stride: tl.int64,
    LAYERS: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * _BLOCK + tl.arange(0, _BLOCK)
    inside = at < count
    upstream = tl.load(grad + at, inside, 0.0).to(tl.float32)
    finer = upstream
    sums += tl.program_id(0)
    for layer in range(LAYERS):
        alpha, beta = tl.load(coefficients + 2 * layer), tl.load(coefficients + 2 * layer + 1)
        detail = tl.load(details + at, inside, 0.0)
        squashed = tanh(alpha * detail + beta)
        inner = upstream - upstream * squashed * squashed
        tl.store(sums, tl.sum(inner * detail))
        tl.store(sums + tl.num_programs(0), tl.sum(inner))
        sums += 2 * tl.num_programs(0)
        details += layer_stride
        if level_grads is not None:
            tl.store(level_grads + at, finer - inner * alpha, inside)
            level_grads += count
            finer = inner * alpha
    if level_grads is not None:
        tl.store(level_grads + at, finer, inside)


def detail_gradients(grad: Tensor, details: Tensor, params: Tensor, level_grads: Tensor | None) -> Tensor:
    """The gradient of `params`, for pixels in [-1, 1], from a dense `grad` and the `details` that match it.

    `level_grads`, if given, receives the (layers + 1, values) gradients of the resized levels.
    """
    programs = -(-grad.numel() // _BLOCK.value)
    # A sum for each program, added up in a fixed order: atomics would differ from run to run.
    sums = torch.empty((*params.shape, programs), dtype=torch.float32, device=grad.device)
    arguments = grad, details, params, sums, level_grads, grad.numel(), details.stride(0)
    launch(_sweep, programs, grad, *arguments, LAYERS=len(params), num_warps=8)
    return sums.sum(dim=2)
