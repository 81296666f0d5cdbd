"""Both operators in stock torch calls, for export and for devices without a fused kernel.

MULLER copies out a window of pixels for each block of outputs, and multiplies it by a small dense matrix.
"""

import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .._core import FILTERS, Band, MullerSpec, Size, dense_windows, muller_bands
from .operators import torch_operator
from .outputs import is_channels_last, memory_format, real_dtype, result_dtype

# Outputs that share a window. Larger blocks multiply more zeros; smaller ones copy each pixel more often.
_BLOCK = 8


def _without_autocast(device: torch.device) -> AbstractContextManager:
    active = device.type != "meta" and torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if active else nullcontext()


def _block(levels: Sequence[Band]) -> int:
    """Enough outputs that no pixel has weights in more than two blocks.

    A GPU adds up the gradients of a pixel's copies in any order, and only two always give the same sum.
    """
    return min(max(_BLOCK, levels[-1].transposed.taps - 1), levels[-1].target)


def _span_bound(spec: MullerSpec, axis: int, source: int) -> Any:
    """A window that is long enough for `_BLOCK` outputs, as a formula that the compiler can follow."""
    work = source if spec.work_size is None else spec.work_size[axis]
    radius = FILTERS[spec.base][0] if spec.base in FILTERS else 1
    outputs = _BLOCK + 2 * radius + 2
    span = outputs * work // spec.size[axis] + outputs + spec.layers * (spec.kernel_size - 1)
    return torch.sym_min(span if spec.work_size is None else span * source // work + 3, source)


def _windows(key: str, source: Size, is_symbolic: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    spec = MullerSpec.from_key(key)
    for axis, levels in enumerate(zip(*muller_bands(spec, source), strict=True)):
        if is_symbolic:
            yield dense_windows(levels, _BLOCK, _span_bound(spec, axis, source[axis]))
        else:
            yield dense_windows(levels, _block(levels))


def build_tables(
    key: str, height: int, width: int, dtype: torch.dtype, device: torch.device, is_symbolic: bool = False
) -> list[Tensor]:
    """The windows' rows and their weights, then the windows' columns and their weights.

    `is_symbolic` says that they are for a compiled graph that takes images of any size.
    """
    tables = []
    for indices, weights in _windows(key, (height, width), is_symbolic):
        tables += [torch.from_numpy(indices).to(device), torch.from_numpy(weights).to(dtype).to(device)]
    return tables


_cached_tables = lru_cache(maxsize=64)(build_tables)


@torch_operator("band_tables")
def _tables_op(
    key: str, height: int, width: int, dtype: torch.dtype, device: torch.device, is_symbolic: bool
) -> list[Tensor]:
    return [table.clone() for table in _cached_tables(key, height, width, dtype, device, is_symbolic)]


@torch.library.register_fake("resizelab::band_tables")
def _(
    key: str, height: int, width: int, dtype: torch.dtype, device: torch.device, is_symbolic: bool
) -> list[Tensor]:
    spec, tables = MullerSpec.from_key(key), []
    if is_symbolic:
        shapes = [
            (math.ceil(spec.size[axis] / _BLOCK), spec.layers + 1, _BLOCK, _span_bound(spec, axis, side))
            for axis, side in enumerate((height, width))
        ]
    else:
        shapes = [weights.shape for _, weights in _windows(key, (int(height), int(width)), False)]
    for shape in shapes:
        indices = torch.empty(shape[0], shape[3], dtype=torch.int64, device=device)
        tables += [indices, torch.empty(shape, dtype=dtype, device=device)]
    return tables


def _is_symbolic(height: int, width: int) -> bool:
    if not torch.compiler.is_compiling():
        return False
    from torch.fx.experimental.symbolic_shapes import has_static_value  # slow to import; the compiler has it

    return not (has_static_value(height) and has_static_value(width))


def _tables(images: Tensor, spec: MullerSpec, dtype: torch.dtype) -> list[Tensor]:
    height, width = images.shape[2:]
    if torch.compiler.is_exporting() or torch.jit.is_tracing():  # constants, for this size alone
        from .exporting import constant_tables

        return constant_tables(spec.key, operator.index(height), operator.index(width), dtype, images.device)
    return _tables_op(spec.key, height, width, dtype, images.device, _is_symbolic(height, width))


def _pass_down(images: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """(N, C, H, W) to (N, C, blocks, levels, block, W). All levels share one copy of the windows."""
    pixels = images.to(weights.dtype) if images.is_floating_point() else images  # bytes are quicker to copy
    planes, width = images.shape[:2], images.shape[3]
    windows = pixels.index_select(2, rows.flatten()).to(weights.dtype).reshape(*planes, *rows.shape, width)
    return (weights.flatten(1, 2) @ windows).view(*planes, *weights.shape[:3], width)


def _pass_across(lines: Tensor, columns: Tensor, weights: Tensor) -> Tensor:
    """One level, from (..., W) to (..., blocks, block)."""
    outer = lines.shape[:-1]
    windows = lines.gather(-1, columns.flatten().expand(*outer, -1)).view(*outer, *columns.shape)
    return torch.einsum("...bs,bos->...bo", windows, weights)


def _levels(images: Tensor, spec: MullerSpec) -> Tensor:
    """Every level in [-1, 1], as (levels, N, C, height, width)."""
    rows, down, columns, across = _tables(images, spec, real_dtype(images.dtype))
    by_level = zip(_pass_down(images, rows, down).unbind(3), across.unbind(1), strict=True)
    blocks = torch.stack([_pass_across(lines, columns, weights) for lines, weights in by_level])
    # Units change after resizing, where images are small. Zero padding takes weight from the centre.
    centre, radius = spec.units(images.dtype == torch.uint8)
    totals = torch.einsum("alo,blp->laobp", down.sum(3), across.sum(3))
    blocks = (blocks - centre * totals[:, None, None]) / radius
    return blocks.flatten(5).flatten(3, 4).narrow(3, 0, spec.size[0]).narrow(4, 0, spec.size[1])


def muller(images: Tensor, params: Tensor, spec: MullerSpec) -> Tensor:
    with _without_autocast(images.device):
        levels = _levels(images, spec).unbind()
    out, params = levels[0], params.to(real_dtype(images.dtype))
    for layer in range(spec.layers):
        out = out + torch.tanh(params[layer, 0] * (levels[layer + 1] - levels[layer]) + params[layer, 1])
    centre, radius = spec.units(False)
    out = (out * radius + centre).to(result_dtype(images.dtype))
    return out.to(memory_format=memory_format(is_channels_last(images)))


def blend(branches: Sequence[Tensor], weights: Tensor, size: Size, align_corners: bool) -> Tensor:
    real = real_dtype(branches[0].dtype)
    out = None
    for index, branch in enumerate(branches):
        resized = F.interpolate(branch.to(real), size, mode="bilinear", align_corners=align_corners)
        term = weights[index].to(real) * resized
        out = term if out is None else out + term
    assert out is not None
    return out.to(branches[0].dtype)
