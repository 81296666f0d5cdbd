"""Augmentation's sampling: each RGB image through an affine map of its own, in one bilinear pass."""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import pool
from .loading import load_kernel
from .machine import Body
from .records import WARP


def _define_kernel(dtype: str) -> Body:
    from .warp_rows import warp_body  # imports Numba

    return warp_body(dtype)


def warp_pixels(
    pixels: NDArray[np.uint8],
    maps: NDArray[np.floating],
    dtype: DTypeLike,
    *,
    reflects: bool = False,
    threads: int = 1,
) -> np.ndarray:
    """Sample uint8 (N, H, W, 3) `pixels` into uint8, or into float32 in 0..1, of the same shape.

    `maps` is (N, 8). With its row (a, b, c, d, e, f, gain, offset), the output at (x, y) is the image at
    (a x + b y + c, d x + e y + f), counted from the first pixel's centre, then times `gain`, plus `offset`
    (for pixels in 0..1) and clamped. Past its border an image is black, unless it `reflects`.
    """
    if pixels.dtype != np.uint8 or pixels.shape[3:] != (3,) or maps.shape != (len(pixels), 8):
        raise ValueError(f"Expected uint8 RGB images and a map each, got {pixels.shape} and {maps.shape}.")
    pixels, maps = np.ascontiguousarray(pixels), np.ascontiguousarray(maps, np.float64)
    out = np.empty(pixels.shape, dtype)
    addresses = (array.ctypes.data for array in (pixels, maps, out))
    call = np.array((0, *addresses, *pixels.shape[:3], reflects), WARP)
    kernel = load_kernel(f"warp_{out.dtype.name}", partial(_define_kernel, out.dtype.name))
    pool.run(kernel, call.ctypes.data, threads)
    return out
