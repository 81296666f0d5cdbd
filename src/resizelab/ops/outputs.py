"""The dtype and memory order of results, which all back ends and torch.compile must agree on."""

from collections.abc import Sequence

import torch
from torch import Tensor


def real_dtype(dtype: torch.dtype) -> torch.dtype:
    """What every back end computes in, under autocast too: alpha multiplies rounding errors tenfold."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def result_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype == torch.uint8 else dtype


def is_channels_last(images: Tensor) -> bool:
    """Whether (N, C, H, W) `images` keep each pixel's channels together, as crops of such images do too."""
    (_, channels, height, width), strides = images.shape, images.stride()
    return channels > 1 and strides[1] == 1 and (height * width > 1 or strides[3] == channels)


def memory_format(channels_last: bool) -> torch.memory_format:
    return torch.channels_last if channels_last else torch.contiguous_format


def new_images(like: Tensor, size: Sequence[int], dtype: torch.dtype, channels_last: bool) -> Tensor:
    """Empty images of this (height, width), with the count, channels and device of `like`."""
    count, channels, _, _ = like.shape
    order = memory_format(channels_last)
    return torch.empty(count, channels, *size, dtype=dtype, device=like.device, memory_format=order)


def new_muller_outputs(images: Tensor, size: Sequence[int], layers_kept: int) -> tuple[Tensor, Tensor]:
    """The result, and a (layers, values) tensor for the detail layers in the result's memory order."""
    out = new_images(images, size, result_dtype(images.dtype), is_channels_last(images))
    return out, torch.empty(layers_kept, out.numel(), dtype=real_dtype(images.dtype), device=out.device)


def new_branch_gradients(grad: Tensor, shapes: Sequence[int], channels_last: bool) -> list[Tensor]:
    """One for each branch of a blend, whose heights and widths alternate in `shapes`."""
    sources = zip(shapes[::2], shapes[1::2], strict=True)
    return [new_images(grad, source, grad.dtype, channels_last) for source in sources]
