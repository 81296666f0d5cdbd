"""`muller_resize`: its checks, its autograd rule, and its operators for torch.compile."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any, TypedDict, Unpack

import torch
from torch import Tensor

from .._core import CenterCropLike, MullerSpec, SizeLike, as_size
from . import plain
from .backends import FLOATS, is_fused, kernels_for, refuse_second_derivatives
from .operators import torch_operator
from .outputs import is_channels_last, new_images, new_muller_outputs, real_dtype

_DEFAULTS = asdict(MullerSpec(1))


@torch_operator("muller")
def _forward_op(images: Tensor, params: Tensor, key: str, keep_details: bool) -> tuple[Tensor, Tensor]:
    return kernels_for(images).muller_forward(images, params, MullerSpec.from_key(key), keep_details)


@torch.library.register_fake("resizelab::muller")
def _(images: Tensor, params: Tensor, key: str, keep_details: bool) -> tuple[Tensor, Tensor]:
    spec = MullerSpec.from_key(key)
    return new_muller_outputs(images, spec.size, spec.layers if keep_details else 0)


@torch_operator("muller_backward")
def _backward_op(
    grad: Tensor, details: Tensor, params: Tensor, key: str, source: list[int] | None, channels_last: bool
) -> tuple[Tensor, Tensor]:
    spec, size = MullerSpec.from_key(key), None if source is None else tuple(source)
    return kernels_for(grad).muller_backward(grad, details, params, spec, size, channels_last)


@torch.library.register_fake("resizelab::muller_backward")
def _(
    grad: Tensor, details: Tensor, params: Tensor, key: str, source: list[int] | None, channels_last: bool
) -> tuple[Tensor, Tensor]:
    if source is None:
        return grad.new_empty(0), torch.empty_like(params)
    return new_images(grad, source, grad.dtype, channels_last), torch.empty_like(params)


class _FusedMuller(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, params: Tensor, spec: MullerSpec) -> Tensor:
        out, details = _forward_op(images, params, spec.key, True)
        ctx.save_for_backward(details, params)
        ctx.spec, ctx.channels_last = spec, is_channels_last(images)
        ctx.source = tuple(images.shape[2:]) if ctx.needs_input_grad[0] else None
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, Tensor, None]:
        refuse_second_derivatives("muller_resize")
        (grad,), (details, params) = grads, ctx.saved_tensors
        images, params = _backward_op(grad, details, params, ctx.spec.key, ctx.source, ctx.channels_last)
        return None if ctx.source is None else images, params, None


def _check(images: Tensor, params: Tensor, spec: MullerSpec) -> None:
    if not isinstance(images, Tensor):
        raise TypeError(
            f"images must be a tensor or a list of tensors, got {type(images).__name__}. "
            "Convert a PIL image or an array with "
            "torchvision.transforms.v2.ToImage(), or use resizelab.make_thumbnail."
        )
    if images.ndim not in (3, 4) or 0 in images.shape[-3:]:
        raise ValueError(
            f"images must be shaped (N, C, H, W) or (C, H, W) with C, H and W above 0, "
            f"got {tuple(images.shape)}. For one grey image, pass image[None]."
        )
    channels, width = images.shape[-3], images.shape[-1]
    if width in (1, 3, 4) and channels > 16 and images.shape[-2] > 16:
        raise ValueError(
            f"images are shaped {tuple(images.shape)}, which looks like channels last, but channels must "
            "come before height and width. Pass images.movedim(-1, -3), which copies nothing."
        )
    if images.dtype != torch.uint8 and images.dtype not in FLOATS:
        raise TypeError(
            f"images must be uint8 (0..255) or floating point, got {images.dtype}. "
            f"Convert them to float32 in value_range, {spec.value_range}."
        )
    if params.shape != (spec.layers, 2):
        raise ValueError(
            f"params must be shaped ({spec.layers}, 2), one (alpha, beta) for each of {spec.layers} layers; "
            f"got {tuple(params.shape)}. Change params or layers."
        )
    if params.device != images.device:
        raise ValueError(
            f"images are on {images.device} but params on {params.device}. Move one of them with .to(device)."
        )


def apply_muller(images: Tensor | Sequence[Tensor], params: Tensor, spec: MullerSpec) -> Tensor:
    if isinstance(images, (list, tuple)):
        results = [apply_muller(image, params, spec) for image in images]
        shapes = [tuple(result.shape[:-2]) for result in results]
        if not shapes or any(len(shape) != 1 or shape != shapes[0] for shape in shapes):
            raise ValueError(
                "A list must hold at least one image, each shaped (C, H, W) with the same C; "
                f"got {[tuple(image.shape) for image in images[:8]]}."
            )
        return torch.stack(results)
    _check(images, params, spec)  # type: ignore[arg-type]
    assert isinstance(images, Tensor)
    batch = images if images.ndim == 4 else images[None]
    params = params.to(dtype=real_dtype(images.dtype)).contiguous()
    if not is_fused(batch, params) or batch.shape[0] == 0:
        out = plain.muller(batch, params, spec)
    elif torch.is_grad_enabled() and (batch.requires_grad or params.requires_grad):
        out = _FusedMuller.apply(batch, params, spec)
    else:
        out = _forward_op(batch, params, spec.key, False)[0]
    return out if images.ndim == 4 else out[0]


def _pinned(value: Any) -> Any:
    """A setting that the compiler has made symbolic, as the constant it stands for."""
    from torch.fx.experimental.symbolic_shapes import guard_scalar  # slow to import; the compiler has it

    if isinstance(value, (list, tuple)):
        return tuple(_pinned(each) for each in value)
    return guard_scalar(value) if isinstance(value, (int, float, torch.SymInt)) else value


@lru_cache(maxsize=256, typed=True)
def _checked_spec(size: SizeLike, **settings: Any) -> MullerSpec:
    """Cached, because checking the settings takes as long as resizing a small image."""
    return MullerSpec(size, **settings)


def _params_beside(params: Any, image: Any) -> Tensor:
    try:
        values = torch.as_tensor(params, dtype=real_dtype(getattr(image, "dtype", torch.float32)))
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(
            f"params must be an (alpha, beta) pair for each layer, such as torch.zeros(2, 2); got {params!r}."
        ) from None
    return values.to(image.device) if isinstance(image, Tensor) else values


class MullerSettings(TypedDict, total=False):
    """The keywords of `muller_resize`, for type checkers."""

    work_size: SizeLike | None
    layers: int
    kernel_size: int
    sigma: float
    base: str
    antialias: bool
    avg_pool: bool
    padding: str
    value_range: Sequence[float]
    crop: float | Sequence[float] | None
    center_crop: CenterCropLike | None


def muller_resize(
    images: Tensor | Sequence[Tensor],
    params: Tensor | Sequence[Sequence[float]],
    size: SizeLike,
    **settings: Unpack[MullerSettings],
) -> Tensor:
    """Resize with MULLER, differentiably in both `images` and `params`.

    The result keeps the images' memory format and float dtype; uint8 gives float32.

    Args:
        images: (N, C, H, W), (C, H, W), or a list of (C, H, W) images of any sizes.
        params: (layers, 2) values of alpha and beta, finest layer first.
        size: The result's (height, width), or one integer for a square.
        **settings: Those of `Muller`. `layers` defaults to the length of `params`.

    Example:
        >>> rl.muller_resize(torch.rand(3, 90, 120), [[1.5, 0.0], [-5.0, 0.0]], (45, 60)).shape
        torch.Size([3, 45, 60])
    """
    if unknown := [name for name in settings if name not in _DEFAULTS]:
        raise TypeError(f"There is no setting {unknown[0]!r}. The settings are {', '.join(_DEFAULTS)}.")
    if not isinstance(params, Tensor):
        params = _params_beside(params, images[0] if isinstance(images, (list, tuple)) and images else images)
    layers = params.shape[0] if params.ndim == 2 else 2
    given: dict[str, Any] = {"layers": layers, **settings}
    if torch.compiler.is_compiling():
        given = _DEFAULTS | given | {"size": size}
        spec = MullerSpec(**{name: _pinned(value) for name, value in given.items()})
    elif all(isinstance(value, (int, float, str)) for value in settings.values()):
        spec = _checked_spec(as_size(size), **given)
    else:  # a cache cannot hold a list, nor tell (8, 8) from (8.0, 8)
        spec = MullerSpec(size, **given)
    return apply_muller(images, params, spec)
