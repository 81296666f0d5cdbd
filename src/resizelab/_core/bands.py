"""The one definition of every resize: a banded matrix for each axis, which all back ends read."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from .center_crop import WHOLE_IMAGE, Placement
from .sizes import Size
from .spec import MullerSpec, crop_pixels


@dataclass(frozen=True, eq=False)
class Band:
    """A linear map along one axis: `out[i] = sum over t of weights[i, t] * x[starts[i] + t]`.

    Borders are folded into the weights, so every tap lies inside the `source` pixels.
    """

    starts: np.ndarray
    weights: np.ndarray
    source: int

    @classmethod
    def from_entries(cls, rows: np.ndarray, cols: np.ndarray, values: np.ndarray, shape: Size) -> "Band":
        """Collect matrix entries, given as arrays that broadcast together; repeated ones add up."""
        target, source = shape
        rows, cols, values = np.broadcast_arrays(rows, cols, values)
        used = values != 0
        rows, cols, values = rows[used], cols[used], values[used]
        starts = np.full(target, source, np.int64)
        np.minimum.at(starts, rows, cols)
        taps = int((cols - starts[rows]).max()) + 1
        starts = np.minimum(starts, source - taps)
        weights = np.bincount(rows * taps + cols - starts[rows], values, target * taps)
        return cls(starts, weights.reshape(target, taps), source)

    @property
    def target(self) -> int:
        return len(self.starts)

    @property
    def taps(self) -> int:
        return self.weights.shape[1]

    @property
    def columns(self) -> np.ndarray:
        """The source index of each weight."""
        return self.starts[:, None] + np.arange(self.taps)

    @cached_property
    def transposed(self) -> "Band":
        """The map that carries gradients back; it gathers too, so backward passes are deterministic."""
        rows = np.arange(self.target)[:, None]
        return Band.from_entries(self.columns, rows, self.weights, (self.source, self.target))

    def __matmul__(self, first: "Band") -> "Band":
        """The map that applies `first` and then this one."""
        through = self.columns
        values = self.weights[:, :, None] * first.weights[through]
        rows = np.arange(self.target)[:, None, None]
        return Band.from_entries(rows, first.columns[through], values, (self.target, first.source))

    def dense(self) -> np.ndarray:
        matrix = np.zeros((self.target, self.source))
        np.put_along_axis(matrix, self.columns, self.weights, axis=1)
        return matrix


# A separable resize: the band down the rows, and the band across the columns.
BandPair = tuple[Band, Band]
# MULLER along one axis: a band for each number of blurs, from none up.
Levels = tuple[Band, ...]


def _normalised(cols: np.ndarray, values: np.ndarray, source: int) -> Band:
    """Drop the taps outside the image and scale each output's weights to sum 1."""
    values = np.where((cols >= 0) & (cols < source), values, 0.0)
    values /= values.sum(axis=1, keepdims=True)
    return Band.from_entries(np.arange(len(cols))[:, None], cols, values, (len(cols), source))


def _triangle(distance: Any) -> Any:
    return np.maximum(1 - distance, 0)


def _keys_cubic(distance: Any) -> Any:
    """With a = -0.5: the outer piece, plus what the inner one adds to it."""
    outer, inner = np.maximum(2 - distance, 0), _triangle(distance)
    return 0.5 * (1 - distance) * outer * outer + (2 * distance - 1) * inner * inner


def _lanczos(lobes: int, distance: Any) -> Any:
    angle = math.pi * np.maximum(distance, 1e-8)
    return lobes * np.sin(angle) * np.sin(angle / lobes) / (angle * angle)


# Each filter's radius, and its weight at distances below that: arrays, or values in an ONNX graph.
FILTERS: dict[str, tuple[int, Callable[[Any], Any]]] = {
    "bilinear": (1, _triangle),
    "bicubic": (2, _keys_cubic),
    "lanczos3": (3, partial(_lanczos, 3)),
    "lanczos5": (5, partial(_lanczos, 5)),
}


def _resize(source: int, place: Placement, base: str, antialias: bool = False) -> Band:
    """The kept outputs of a resize. Their filters read past what is kept, as those of a whole resize do."""
    target, index = place.scaled, place.start + np.arange(place.length)[:, None]
    if base == "nearest" or source == target:
        return _normalised((2 * index + 1) * source // (2 * target), np.ones(index.shape), source)
    if base == "area":
        # Lengths in units of 1 / target pixel are integers, so no sliver of a tap is left by rounding.
        cols = index * source // target + np.arange(source // target + 2)
        overlap = np.minimum((cols + 1) * target, (index + 1) * source)
        overlap -= np.maximum(cols * target, index * source)
        return _normalised(cols, np.maximum(overlap, 0), source)
    radius, weigh = FILTERS[base]
    stretch = max(source / target, 1.0) if antialias else 1.0
    centres = (index + 0.5) * source / target - 0.5
    cols = np.floor(centres - radius * stretch).astype(np.int64) + np.arange(int(2 * radius * stretch) + 2)
    distance = np.abs(cols - centres) / stretch
    return _normalised(cols, np.where(distance < radius, weigh(distance), 0.0), source)


def _average_pool(source: int, block: int) -> Band:
    """TensorFlow's SAME placement: the smaller half of the padding goes first, and is not counted."""
    target = math.ceil(source / block)
    cols = np.arange(target * block).reshape(target, block) - (target * block - source) // 2
    return _normalised(cols, np.ones(cols.shape), source)


class _Filters(NamedTuple):
    """The settings that have nothing to do with sizes, so that resizers of all sizes share cached levels."""

    base: str
    antialias: bool
    layers: int
    kernel_size: int
    sigma: float
    padding: str


def blur_taps(spec: MullerSpec | _Filters) -> np.ndarray:
    """The Gaussian that each layer applies along both axes."""
    taps = np.exp(-0.5 * ((np.arange(spec.kernel_size) - spec.kernel_size // 2) / spec.sigma) ** 2)
    return taps / taps.sum()


def _after_blur(band: Band, filters: _Filters) -> Band:
    """The map that blurs and then applies `band`: each output's weights, blurred."""
    radius = filters.kernel_size // 2
    padded = np.zeros((band.target, band.taps + 2 * radius))
    padded[:, radius : radius + band.taps] = band.weights
    values = np.convolve(padded.ravel(), blur_taps(filters), "same").reshape(padded.shape)
    cols = band.starts[:, None] + np.arange(-radius, band.taps + radius)
    inside = np.minimum(np.maximum(cols, 0), band.source - 1)
    if filters.padding == "zeros":
        values *= inside == cols
    return Band.from_entries(np.arange(band.target)[:, None], inside, values, (band.target, band.source))


@lru_cache(maxsize=256)
def _axis_levels(filters: _Filters, source: int, kept: range, place: Placement, pooled: bool) -> Levels:
    if (count := len(kept)) < source:
        inside = _axis_levels(filters, count, range(count), place, pooled)
        return tuple(Band(level.starts + kept.start, level.weights, source) for level in inside)
    if pooled:
        pool = _average_pool(source, source // place.scaled)
        levels = [_resize(pool.target, place, filters.base, filters.antialias) @ pool]
    else:
        levels = [_resize(source, place, filters.base, filters.antialias)]
    for _ in range(filters.layers):
        levels.append(_after_blur(levels[-1], filters))
    return tuple(levels)


@lru_cache(maxsize=256)
def _after_area_resize(levels: Levels, source: int, place: Placement) -> Levels:
    if source == place.scaled == place.length:
        return levels
    area = _resize(source, place, "area")
    return tuple(level @ area for level in levels)


def work_levels(spec: MullerSpec, source: Size) -> list[tuple[Levels, Placement]]:
    """For each axis: every level's band over the work image, and where that lies in the resized source."""
    work, view = spec.work_size or source, spec.center_crop or WHOLE_IMAGE
    to_work = view.for_work_size().place(source, work)
    if spec.work_size is not None:  # the work image has the box's proportions already
        view = view._replace(stretch=True)
    kept = crop_pixels(spec, work)
    to_size = view.place((len(kept[0]), len(kept[1])), spec.size)
    pooled = spec.avg_pool and all(len(kept[a]) // to_size[a].scaled > 1 for a in (0, 1))
    filters = _Filters(spec.base, spec.antialias, spec.layers, spec.kernel_size, spec.sigma, spec.padding)
    return [(_axis_levels(filters, work[a], kept[a], to_size[a], pooled), to_work[a]) for a in (0, 1)]


def muller_bands(spec: MullerSpec, source: Size) -> tuple[BandPair, ...]:
    """For level l = 0..layers: area resize to work_size, crop, blur l times, base resize, as one pair."""
    down, across = (
        _after_area_resize(levels, side, place)
        for side, (levels, place) in zip(source, work_levels(spec, source), strict=True)
    )
    return tuple(zip(down, across, strict=True))


@lru_cache(maxsize=1024)
def _bilinear(source: int, target: int, align_corners: bool) -> Band:
    if not align_corners:
        return _resize(source, Placement(target, 0, target), "bilinear")
    span = max(target - 1, 1)
    left, remainder = np.divmod(np.arange(target)[:, None] * (source - 1), span)
    return _normalised(left + np.arange(2), np.hstack([span - remainder, remainder]), source)


def bilinear_bands(source: Size, target: Size, align_corners: bool) -> BandPair:
    """Bilinear resizing without antialiasing, as shape adaptors use it."""
    return _bilinear(source[0], target[0], align_corners), _bilinear(source[1], target[1], align_corners)


def band_macs(pair: BandPair) -> int:
    """Multiply-accumulates for one channel: down the rows first, as the kernels do it."""
    down, across = pair
    return down.target * (down.taps * across.source + across.taps * across.target)
