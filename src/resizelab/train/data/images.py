"""Decode samples: once to a work-size cache for training, and afresh to thumbnails for evaluation."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ..._core.spec import Size, fixed_resizer
from ..._core.text import describe
from ...thumbnail.decode import ImageSource, load_image
from ...thumbnail.make import Resizer
from ..reporter import Reporter
from .ahead import MAX_THREADS, map_ahead
from .samples import Sample

RESIDENT_BYTES = 2**31
"""A cache up to this size stays in memory, and on the training device. A larger one is a file."""

_CHUNK_PIXELS = 2**20  # decoded, or evaluated, at a time
_CHUNK_IMAGES = 128
_SMALL_PIXELS = 64 * 64
_PAPER_RATIO = 512 / 224


@dataclass
class Decoded:
    pixels: NDArray[np.uint8]  # (images, height, width, 3)
    samples: list[Sample]
    unreadable: list[str]  # one message for each sample left out


def at_work_size(source: ImageSource, work_size: Size, aliased: bool) -> NDArray[np.uint8]:
    """The image as a resizer receives it in training."""
    pixels = load_image(source, None if aliased else work_size)  # a reduced decode would smooth it
    if pixels.shape[:2] == work_size:
        return pixels
    return Resizer(*fixed_resizer("nearest" if aliased else "area", work_size)).apply(pixels)


def decode_chunks(
    samples: Sequence[Sample],
    read: Callable[[ImageSource], NDArray[np.uint8]],
    size: Size,
    work_size: Size | None,
    reporter: Reporter,
    description: str,
) -> Iterator[Decoded]:
    """Yield what `read` makes of each sample's image, which is of `size`: in order, a batch at a time."""

    def decode(chunk: Sequence[Sample]) -> Decoded:
        result = Decoded(np.empty((len(chunk), *size, 3), np.uint8), [], [])
        for sample in chunk:
            try:
                result.pixels[len(result.samples)] = read(sample.source)
                result.samples.append(sample)
            except OSError as error:
                is_file = isinstance(sample.source, Path)  # then the error names it
                result.unreadable.append(describe(error) if is_file else f"{sample.name}: {error}")
        result.pixels = result.pixels[: len(result.samples)]
        return result

    length = min(_CHUNK_IMAGES, max(1, _CHUNK_PIXELS // math.prod(size)))
    chunks = [samples[start : start + length] for start in range(0, len(samples), length)]
    # Decoding a small image is mostly Python, where threads only fight over the interpreter.
    is_small = math.prod(work_size or size) <= _SMALL_PIXELS
    threads = 1 if is_small else min(MAX_THREADS, torch.get_num_threads())
    return reporter.track(map_ahead(decode, chunks, threads), description, len(chunks))


def cache_images(
    samples: Sequence[Sample], work_size: Size, aliased: bool, folder: Path, reporter: Reporter
) -> Decoded:
    """Decode and area-resize every sample once. A large cache is a nameless file in `folder`."""
    read = partial(at_work_size, work_size=work_size, aliased=aliased)
    cache = Decoded(_allocate((len(samples), *work_size, 3), folder), [], [])
    for chunk in decode_chunks(samples, read, work_size, work_size, reporter, "Reading images"):
        start = len(cache.samples)
        cache.pixels[start : start + len(chunk.samples)] = chunk.pixels
        cache.samples += chunk.samples
        cache.unreadable += chunk.unreadable
    cache.pixels = cache.pixels[: len(cache.samples)]
    return cache


def _allocate(shape: tuple[int, ...], folder: Path) -> NDArray[np.uint8]:
    needed = math.prod(shape)
    if needed <= RESIDENT_BYTES:
        return np.empty(shape, np.uint8)
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise OSError(
            f"Caching the training images takes {needed / 2**30:.1f} GiB, and {folder} has "
            f"{free / 2**30:.1f} GiB free. Lower --work-size, or put --out on a larger disk."
        )
    with tempfile.TemporaryFile(dir=folder) as file:  # the mapping outlives the handle
        return np.memmap(file, np.uint8, "w+", shape=shape)


def typical_size(samples: Sequence[Sample], split: str) -> Size:
    """The median (height, width) of a spread of the samples. Raises if none can be read."""
    sizes, cause = [], ""
    for index in np.random.default_rng(0).permutation(len(samples)):
        try:
            sizes.append(load_image(samples[index].source).shape[:2])
        except OSError as error:
            cause = str(error)
        if len(sizes) == 9:
            break
    if not sizes:
        raise ValueError(f"None of the {len(samples)} {split} images can be read. {cause}")
    height, width = np.quantile(sizes, 0.5, axis=0, method="lower")
    return int(height), int(width)


def default_work_size(size: Size, source: Size) -> Size:
    """The paper's ratio to `size`, but no more pixels than the images have."""
    height, width = (min(round(n * _PAPER_RATIO), m) for n, m in zip(size, source, strict=True))
    return height, width
