"""RandAugment (Cubuk et al., 2020) driven by given random numbers.

The torchvision and timm transforms draw from process-wide generators, so they cannot be seeded by
epoch and image on several threads. Strengths follow torchvision's scale, from 0 to 30.

`ImageEnhance` is not used, because it holds the GIL while it blends.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps, ImageStat

from .._kernels.cpu.warp import warp_pixels
from ..runs import MAX_MAGNITUDE

OPERATIONS_PER_IMAGE = 2

Pixels: TypeAlias = NDArray[np.uint8]
Operation: TypeAlias = Callable[[Pixels, float], Pixels]  # the strength is in [-1, 1]

_SMOOTH = np.array([1, 1, 1, 1, 5, 1, 1, 1, 1]) / 13  # what Pillow's and torchvision's sharpness blend with


def _warp(
    pixels: Pixels,
    across: tuple[float, float, float] = (1, 0, 0),
    down: tuple[float, float, float] = (0, 1, 0),
    gain: float = 1,
    offset: float = 0,
) -> Pixels:
    return warp_pixels(pixels[None], np.array([[*across, *down, gain, offset]]), np.uint8)[0]


def _rotate(pixels: Pixels, degrees: float) -> Pixels:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    y, x = (pixels.shape[0] - 1) / 2, (pixels.shape[1] - 1) / 2
    return _warp(pixels, (cos, -sin, x - cos * x + sin * y), (sin, cos, y - sin * x - cos * y))


def _contrast(pixels: Pixels, factor: float) -> Pixels:
    (mean,) = ImageStat.Stat(Image.fromarray(pixels).convert("L")).mean
    return _warp(pixels, gain=factor, offset=(1 - factor) * mean / 255)


def _saturation(pixels: Pixels, factor: float) -> Pixels:
    grey = np.asarray(Image.fromarray(pixels).convert("L").convert("RGB"))
    blend = np.subtract(pixels, grey, dtype=np.float32)
    blend *= factor
    blend += grey
    return np.rint(blend, out=blend).clip(0, 255, out=blend).astype(np.uint8)


def _sharpness(image: Image.Image, factor: float) -> Image.Image:
    kernel = factor * np.eye(9)[4] + (1 - factor) * _SMOOTH
    return image.filter(ImageFilter.Kernel((3, 3), kernel.tolist()))


def _in_pillow(operation: Callable[[Image.Image, float], Image.Image]) -> Operation:
    return lambda pixels, s: np.asarray(operation(Image.fromarray(pixels), s))


_OPERATIONS: tuple[Operation, ...] = (
    lambda pixels, s: pixels,
    # Shears turn about the image's corner, which lies half a pixel from the first centre.
    lambda pixels, s: _warp(pixels, across=(1, 0.3 * s, 0.15 * s)),
    lambda pixels, s: _warp(pixels, down=(0.3 * s, 1, 0.15 * s)),
    lambda pixels, s: _warp(pixels, across=(1, 0, round(0.45 * s * pixels.shape[1]))),
    lambda pixels, s: _warp(pixels, down=(0, 1, round(0.45 * s * pixels.shape[0]))),
    lambda pixels, s: _rotate(pixels, 30 * s),
    lambda pixels, s: _warp(pixels, gain=1 + 0.9 * s),
    lambda pixels, s: _saturation(pixels, 1 + 0.9 * s),
    lambda pixels, s: _contrast(pixels, 1 + 0.9 * s),
    _in_pillow(lambda image, s: _sharpness(image, 1 + 0.9 * s)),
    lambda pixels, s: pixels & np.uint8(256 - 2 ** round(4 * abs(s))),  # posterize
    lambda pixels, s: pixels ^ (np.uint8(255) * (pixels >= round(255 * (1 - abs(s))))),  # solarize
    _in_pillow(lambda image, s: ImageOps.autocontrast(image)),
    _in_pillow(lambda image, s: ImageOps.equalize(image)),
)


def rand_augment(pixels: Pixels, magnitude: float, draws: NDArray[np.float64]) -> Pixels:
    """Apply one operation to HWC `pixels` for each of `draws`, which are uniform in [0, 1)."""
    for draw in draws:
        choice, is_negative = divmod(int(draw * 2 * len(_OPERATIONS)), 2)
        pixels = _OPERATIONS[choice](pixels, (-1) ** is_negative * magnitude / MAX_MAGNITUDE)
    return pixels
