"""Faster CPU training for convolutions on maps of a few pixels, which small inputs lead to.

On a 2x2 map, five of a 3x3 kernel's nine products are with padding, and oneDNN spends longer reordering the
weights than using them. One matrix product for each tap, over the pixels it reaches, avoids both. A
depthwise kernel that is larger than its map has a slow backward pass too, and is one small matrix a channel.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_MAX_OUTPUT_PIXELS = 16
_MIN_CHANNELS = 128
_MAX_DEPTHWISE_PIXELS = 26


class SmallMapConvolutions(TorchFunctionMode):
    """Inside it, the convolutions that gain run as products. The model itself is not changed."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and len(args) == 7 and _gains(*args):
            images, weight, bias, stride = args[:4]
            output = _ConvolutionByTaps.apply(images, weight, stride[0])
            return output if bias is None else output + bias[:, None, None]
        if func is torch.conv2d and len(args) == 7 and _is_small_depthwise(*args):
            return _depthwise_by_matrices(*args)
        return func(*args, **(kwargs or {}))


def _gains(images: Tensor, weight: Tensor, bias: Any, stride: Any, *rest: Any) -> bool:
    return (
        weight.shape[2:] == (3, 3)
        and rest == ((1, 1), (1, 1), 1)  # padding, dilation, groups
        and stride in ((1, 1), (2, 2))
        and images.ndim == 4
        and images.is_cpu
        and not torch.is_autocast_enabled("cpu")
        and min(weight.shape[:2]) >= _MIN_CHANNELS
        and images.shape[2] * images.shape[3] <= _MAX_OUTPUT_PIXELS * stride[0] ** 2
    )


def _is_small_depthwise(images: Tensor, weight: Tensor, *rest: Any) -> bool:
    return (
        images.ndim == 4
        and images.is_cpu
        and not torch.is_autocast_enabled("cpu")
        and images.shape[1] == rest[-1] == len(weight) > 1
        and images.shape[2] * images.shape[3] < min(weight[0].numel(), _MAX_DEPTHWISE_PIXELS)
    )


def _depthwise_by_matrices(images: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    count, channels, height, width = images.shape
    # Convolving each single pixel with each single tap says which tap joins which input to which output.
    pixels = torch.eye(height * width, dtype=weight.dtype).view(-1, 1, height, width)
    taps = torch.eye(weight[0].numel(), dtype=weight.dtype).view(-1, *weight.shape[1:])
    joins = torch.conv2d(pixels, taps, None, *settings[:-1]).transpose(0, 1)
    matrices = (weight.flatten(1) @ joins.flatten(1)).view(channels, height * width, -1)
    output = images.flatten(2).transpose(0, 1).contiguous() @ matrices
    output = output.view(channels, count, *joins.shape[2:]).transpose(0, 1)
    output = output.contiguous(memory_format=torch.channels_last)
    return output if bias is None else output + bias[:, None, None]


def _taps(height: int, width: int, stride: int) -> Iterator[tuple[tuple[int, int], Any, Any]]:
    """Yield each tap that reaches the map, with the input pixels it reads and the outputs it adds to."""

    def along(length: int) -> Iterator[tuple[int, slice, slice]]:
        for tap in range(3):
            first = int(tap == 0)
            last = min((length - 1) // stride, (length - tap) // stride)
            if first <= last:
                yield (
                    tap,
                    slice(first * stride + tap - 1, last * stride + tap, stride),
                    slice(first, last + 1),
                )

    for (row, read_y, write_y), (column, read_x, write_x) in product(along(height), along(width)):
        yield (row, column), (read_y, read_x), (write_y, write_x)


class _ConvolutionByTaps(torch.autograd.Function):
    """Maps are held as (H, W, N, C), so that any window of pixels is a matrix of whole rows."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, stride: int) -> Tensor:
        count, _, height, width = images.shape
        pixels = images.permute(2, 3, 0, 1).contiguous()
        kernel = weight.contiguous(memory_format=torch.channels_last).permute(2, 3, 0, 1)
        output = images.new_zeros(-(-height // stride), -(-width // stride), count, len(weight))
        for tap, read, write in _taps(height, width, stride):
            window = output[write]
            window += (pixels[read].flatten(0, 2) @ kernel[tap].T).view_as(window)
        ctx.save_for_backward(pixels, kernel)
        ctx.stride = stride
        return output.permute(2, 3, 0, 1).clone(memory_format=torch.channels_last)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        pixels, kernel = ctx.saved_tensors
        height, width = pixels.shape[:2]
        grad = grad.permute(2, 3, 0, 1).contiguous()
        grad_pixels = torch.zeros_like(pixels)
        taps = list(_taps(height, width, ctx.stride))
        grad_kernel = torch.empty_like(kernel) if len(taps) == 9 else torch.zeros_like(kernel)
        needs_kernel = ctx.needs_input_grad[1]
        for tap, read, write in taps:
            rows = grad[write].flatten(0, 2)
            window = grad_pixels[read]
            window += (rows @ kernel[tap]).view_as(window)
            if needs_kernel:
                torch.mm(rows.T, pixels[read].flatten(0, 2), out=grad_kernel[tap])
        grad_images = grad_pixels.permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)
        return grad_images, grad_kernel.permute(2, 3, 0, 1) if needs_kernel else None, None
