"""Both operators in stock torch calls, for export and for devices without a fused kernel."""

import operator
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .._core.bands import muller_bands
from .._core.spec import MullerSpec, Size
from .outputs import is_channels_last, memory_format, real_dtype, result_dtype


def _without_autocast(device: torch.device) -> AbstractContextManager:
    active = device.type != "meta" and torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if active else nullcontext()


def _build_matrices(spec: MullerSpec, source: Size, dtype: torch.dtype, device: torch.device) -> list[Tensor]:
    axes = zip(*muller_bands(spec, source), strict=True)
    with torch.inference_mode(False):  # a later call may need them for a backward pass
        return [torch.from_numpy(np.stack([b.dense() for b in axis])).to(device, dtype) for axis in axes]


_cached_matrices = lru_cache(maxsize=16)(_build_matrices)


@torch.compiler.assume_constant_result
def _matrices(settings: tuple, source: Size, dtype: torch.dtype, device: torch.device) -> list[Tensor]:
    """The bands of each axis as a dense (levels, target, source) tensor."""
    # Export makes placeholder tensors, which must stay out of the cache.
    build = _build_matrices if torch.compiler.is_exporting() else _cached_matrices
    return build(MullerSpec(*settings), source, dtype, device)


def muller(images: Tensor, params: Tensor, spec: MullerSpec) -> Tensor:
    real = real_dtype(images.dtype)
    source = operator.index(images.shape[-2]), operator.index(images.shape[-1])
    down, across = _matrices(spec.settings(), source, real, images.device)
    centre, radius = spec.units(images.dtype == torch.uint8)
    pixels = (images.to(real) - centre) / radius
    with _without_autocast(images.device):
        levels = [down[level] @ (pixels @ across[level].T) for level in range(spec.layers + 1)]
    out, params = levels[0], params.to(real)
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
