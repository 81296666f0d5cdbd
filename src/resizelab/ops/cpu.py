"""The four fused passes on CPU tensors. Arguments are checked, and coefficients have the `real_dtype`."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from .._core import BandPair, MullerSpec, Size, bilinear_bands, muller_bands
from .._kernels.cpu.gradients import detail_gradients
from .._kernels.cpu.pages import prefer_huge_pages
from .._kernels.cpu.plan import Layout, Plan, blend_plan, muller_plan, separable_plan
from .outputs import is_channels_last, memory_format, new_branch_gradients, new_images, new_muller_outputs

_NAMES = {getattr(torch, name): name for name in ("uint8", "bfloat16", "float16", "float32", "float64")}
# The image gradient goes through temporaries the size of the output; this many values of it at a time.
_GROUP_VALUES = 1 << 18


def _readable(images: Tensor, channels_last: bool) -> tuple[Tensor, Layout]:
    """Either layout and any crop of it is read in place; only strided rows need a copy."""
    layout = Layout(_NAMES[images.dtype], images.shape, images.stride())
    if layout.has_rows(channels_last):
        return images, layout
    images = images.contiguous(memory_format=memory_format(channels_last))
    return images, layout._replace(strides=images.stride())


def _to_fill(result: Tensor) -> int:
    """The address of a new tensor that a kernel is about to fill."""
    address = result.data_ptr()
    prefer_huge_pages(address, result.nbytes)
    return address


def _transposed(pair: BandPair) -> BandPair:
    return pair[0].transposed, pair[1].transposed


def muller_forward(
    images: Tensor, params: Tensor, spec: MullerSpec, keep_details: bool
) -> tuple[Tensor, Tensor]:
    """The resized images and, if kept, each layer's `b[l] - b[l - 1]` for pixels in [-1, 1]."""
    out, details = new_muller_outputs(images, spec.size, spec.layers if keep_details else 0)
    channels_last = is_channels_last(images)
    images, layout = _readable(images, channels_last)
    plan = muller_plan(spec, layout, _NAMES[out.dtype], channels_last)
    sources = [images.data_ptr()] * (spec.layers + 1)
    kept = _to_fill(details) if keep_details else 0
    plan.run(sources, params.data_ptr(), _to_fill(out), torch.get_num_threads(), kept)
    return out, details


@lru_cache(maxsize=64)
def _image_gradient_plan(
    spec: MullerSpec, source: Size, levels: Layout, dtype: str, channels_last: bool
) -> Plan:
    return separable_plan(
        [(levels, _transposed(pair)) for pair in muller_bands(spec, source)], dtype, channels_last
    )


def muller_backward(
    grad: Tensor, details: Tensor, params: Tensor, spec: MullerSpec, source: Size | None, channels_last: bool
) -> tuple[Tensor, Tensor]:
    """The gradients of the images, of size `source`, and of `params`. With no `source` the first is empty."""
    grad = grad.contiguous(memory_format=memory_format(channels_last))
    threads, dtype = torch.get_num_threads(), _NAMES[grad.dtype]
    image_values = grad.numel() // len(grad)

    def through_tanh(first: int, count: int, level_grads: int) -> Tensor:
        sums = detail_gradients(
            dtype,
            threads,
            grad=grad.data_ptr() + first * image_values * grad.itemsize,
            details=details.data_ptr() + first * image_values * details.itemsize,
            params=params.data_ptr(),
            level_grads=level_grads,
            layers=spec.layers,
            count=count * image_values,
            layer_stride=grad.numel(),
        )
        return torch.from_numpy(sums * spec.units(False)[1])

    if source is None:
        return grad.new_empty(0), through_tanh(0, len(grad), 0).to(params.dtype)

    grad_images = new_images(grad, source, grad.dtype, channels_last)
    destination = _to_fill(grad_images)
    grad_params, ones = torch.zeros_like(params), params.new_ones(spec.layers + 1)
    group = max(_GROUP_VALUES // image_values, 1)
    for first in range(0, len(grad), group):
        part = grad[first : first + group]
        layout = Layout.dense(_NAMES[params.dtype], part.shape, channels_last)
        levels = params.new_empty((spec.layers + 1, part.numel()))
        if spec.layers:
            grad_params += through_tanh(first, len(part), levels.data_ptr())
        else:
            levels.copy_(part.as_strided((part.numel(),), (1,)))
        plan = _image_gradient_plan(spec, source, layout, dtype, channels_last)
        plan.run(
            [level.data_ptr() for level in levels],
            ones.data_ptr(),
            destination + first * grad_images[0].nbytes,
            threads,
        )
    return grad_images, grad_params


@lru_cache(maxsize=1024)
def _blend_plan(layouts: tuple[Layout, ...], size: Size, align_corners: bool, channels_last: bool) -> Plan:
    terms = [(each, bilinear_bands((each.shape[2], each.shape[3]), size, align_corners)) for each in layouts]
    return blend_plan(terms, channels_last)


def blend_forward(
    branches: Sequence[Tensor], weights: Tensor, size: Size, align_corners: bool, channels_last: bool
) -> Tensor:
    branches, layouts = zip(*(_readable(branch, channels_last) for branch in branches), strict=True)
    out = new_images(branches[0], size, branches[0].dtype, channels_last)
    plan = _blend_plan(layouts, size, align_corners, channels_last)
    plan.run(
        [branch.data_ptr() for branch in branches],
        weights.data_ptr(),
        _to_fill(out),
        torch.get_num_threads(),
    )
    return out


@lru_cache(maxsize=1024)
def _branch_gradient_plan(grad: Layout, source: Size, align_corners: bool, channels_last: bool) -> Plan:
    pair = bilinear_bands(source, (grad.shape[2], grad.shape[3]), align_corners)
    return blend_plan([(grad, _transposed(pair))], channels_last)


def blend_backward(
    grad: Tensor,
    branches: Sequence[Tensor],
    weights: Tensor,
    shapes: Sequence[int],
    align_corners: bool,
    channels_last: bool,
) -> tuple[list[Tensor], Tensor]:
    """The gradients of the branches, whose heights and widths alternate in `shapes`, and of the weights.

    `branches` is needed only for the weights' gradient; if it is empty, that comes back as zeros.
    """
    grad, layout = _readable(grad, channels_last)
    grads, products = new_branch_gradients(grad, shapes, channels_last), []
    for index, out in enumerate(grads):
        branch = branches[index].contiguous(memory_format=memory_format(channels_last)) if branches else None
        source = shapes[2 * index], shapes[2 * index + 1]
        plan = _branch_gradient_plan(layout, source, align_corners, channels_last)
        weight = weights.data_ptr() + index * weights.itemsize
        partner = 0 if branch is None else branch.data_ptr()
        products.append(
            plan.run([grad.data_ptr()], weight, _to_fill(out), torch.get_num_threads(), 0, partner)
        )
    return grads, weights.new_tensor(products)
