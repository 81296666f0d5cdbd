"""Augmentation of whole batches, on whatever device they lie.

All random numbers of an epoch are drawn at its start, one row an image, so a step draws nothing
and copies nothing from the host.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from .._kernels.cpu.warp import warp_pixels
from ..runs import Recipe
from .ahead import loader_threads


class Draws(NamedTuple):
    """One value an image. The window is in `grid_sample` units: the image spans [-1, 1]."""

    half_height: Tensor
    half_width: Tensor  # negative mirrors the image
    centre_y: Tensor
    centre_x: Tensor
    contrast: Tensor
    brightness: Tensor
    own_share: Tensor  # in mixup; the rest comes from the previous image of the batch


def draw_table(
    recipe: Recipe, count: int, size: tuple[int, int], random: np.random.Generator
) -> NDArray[np.float32]:
    """Return (count, fields of `Draws`)."""
    half = np.ones((count, 2))
    if recipe.crop_area < 1:
        side = np.sqrt(random.uniform(recipe.crop_area, 1, (count, 1)))
        stretch = (4 / 3) ** random.uniform(-0.5, 0.5, (count, 1))
        half = np.minimum(1, side * stretch ** np.array([1, -1]))
    centre = (1 - half) * random.uniform(-1, 1, (count, 2))
    reach = np.round(recipe.shift * np.array(size)).astype(int)  # whole pixels, so no blur
    centre += 2 * random.integers(-reach, reach + 1, (count, 2)) / size
    if recipe.flip:
        half[:, 1] *= random.choice([-1, 1], count)
    contrast = 1 + random.uniform(-recipe.jitter, recipe.jitter, count)
    brightness = 1 + random.uniform(-recipe.jitter, recipe.jitter, count)
    own_share = random.beta(recipe.mixup, recipe.mixup, count) if recipe.mixup else np.ones(count)
    return np.column_stack([half, centre, contrast, brightness, own_share]).astype(np.float32)


def augment(pixels: Tensor, draws: Draws, recipe: Recipe) -> Tensor:
    """Turn uint8 (N, H, W, 3) into float (N, 3, H, W) in 0..1."""
    gain, offset = draws.contrast * draws.brightness, 0.5 * (1 - draws.contrast) * draws.brightness
    images = (_sample_fused if pixels.is_cpu else _sample)(pixels, draws, gain, offset, recipe.border)
    if recipe.mixup:
        images = images.roll(1, 0).lerp_(images, draws.own_share.view(-1, 1, 1, 1))
    return images


def _sample(pixels: Tensor, draws: Draws, gain: Tensor, offset: Tensor, border: str) -> Tensor:
    """Each image's window, times its `gain` and plus its `offset`."""
    _, height, width, _ = pixels.shape
    rows = _positions(height, draws.half_height, draws.centre_y)
    columns = _positions(width, draws.half_width, draws.centre_x)
    grid = torch.stack(torch.broadcast_tensors(columns[:, None, :], rows[:, :, None]), dim=-1)
    images = F.grid_sample(pixels.permute(0, 3, 1, 2).float(), grid, padding_mode=border, align_corners=False)
    return images.mul_(gain.view(-1, 1, 1, 1) / 255).add_(offset.view(-1, 1, 1, 1)).clamp_(0, 1)


def _sample_fused(pixels: Tensor, draws: Draws, gain: Tensor, offset: Tensor, border: str) -> Tensor:
    """`_sample` in one pass over memory, where its many passes would rival a small network's step."""
    _, height, width, _ = pixels.shape
    top = _first_pixel(height, draws.half_height, draws.centre_y)
    left = _first_pixel(width, draws.half_width, draws.centre_x)
    zero = torch.zeros_like(top)
    maps = torch.stack([draws.half_width, zero, left, zero, draws.half_height, top, gain, offset], dim=1)
    reflects, threads = border == "reflection", max(torch.get_num_threads(), loader_threads())
    images = warp_pixels(pixels.numpy(), maps.numpy(), np.float32, reflects=reflects, threads=threads)
    return torch.from_numpy(images).permute(0, 3, 1, 2)


def _first_pixel(length: int, half: Tensor, centre: Tensor) -> Tensor:
    """Where the window begins, in pixels. Rounding keeps a whole shift whole, which is quicker."""
    return ((centre.double() * length + (1 - half.double()) * (length - 1)) / 2).round(decimals=3)


def _positions(length: int, half: Tensor, centre: Tensor) -> Tensor:
    pixel_centres = (2 * torch.arange(length, device=half.device) + 1) / length - 1
    return centre[:, None] + half[:, None] * pixel_centres
