"""Decode samples: to the work size for training, and to thumbnails for evaluation."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._core import WHOLE_IMAGE, CenterCrop, Size, describe, work_resizer
from ..images import DecodedOnce, ImageSource
from ..progress import Reporter
from ..readers import Packed, Sample, Source, is_sequential, read_ahead, read_source
from ..thumbnail import Thumbnailer, load_image
from .ahead import loader_threads, map_ahead
from .blank import Levels, check_not_blank, measure_levels

_CHUNK_PIXELS = 2**20  # decoded, or evaluated, at a time
_CHUNK_IMAGES = 128
_CHUNK_BYTES = 2**24  # of encoded images that wait in memory
_TYPICAL_OF = 9
_BLANK_OF = 200
_SMALL_PIXELS = 64 * 64
_PAPER_RATIO = 512 / 224

Read = Callable[[ImageSource], NDArray[np.uint8]]


@dataclass
class Decoded:
    pixels: NDArray[np.uint8]  # (images, height, width, 3)
    samples: list[Sample]
    unreadable: list[str]  # one message for each sample left out


def at_work_size(
    source: ImageSource, work_size: Size, aliased: bool, center_crop: CenterCrop | None = None
) -> NDArray[np.uint8]:
    """The image as a resizer receives it in training."""
    pixels = load_image(source, None if aliased else work_size)  # a reduced decode would smooth it
    if pixels.shape[:2] == work_size:
        return pixels
    spec = work_resizer(work_size, center_crop, "nearest" if aliased else "area")
    return Thumbnailer.plain(spec).apply(pixels)


def decode_chunks(
    samples: Sequence[Sample],
    read: Read,
    size: Size,
    work_size: Size | None,
    reporter: Reporter,
    description: str,
) -> Iterator[Decoded]:
    """Yield what `read` makes of each sample's image, which is of `size`: in order, a batch at a time."""
    chunks = decode_chunks_together(samples, [(read, size)], work_size, reporter, description)
    return (chunk for (chunk,) in chunks)


def decode_chunks_together(
    samples: Sequence[Sample],
    readers: Sequence[tuple[Read, Size]],
    work_size: Size | None,
    reporter: Reporter,
    description: str,
) -> Iterator[list[Decoded]]:
    """`decode_chunks` for several readers at once. An image that one cannot read is left out for all."""

    def decode_pair(pair: tuple[list[Sample], list[Source]]) -> list[Decoded]:
        return decode(*pair, [(read, np.empty((len(pair[0]), *size, 3), np.uint8)) for read, size in readers])

    size = max((size for _, size in readers), key=math.prod)
    chunks = _cut(samples, min(_CHUNK_IMAGES, max(1, _CHUNK_PIXELS // math.prod(size))))
    sources = read_ahead(sample.source for sample in samples)
    pairs = ((chunk, [next(sources) for _ in chunk]) for chunk in chunks)
    # Decoding a small image is mostly Python, where threads only fight over the interpreter.
    threads = 1 if math.prod(work_size or size) <= _SMALL_PIXELS else loader_threads()
    return reporter.track(map_ahead(decode_pair, pairs, threads), description, len(chunks))


def decode(
    samples: Sequence[Sample], sources: Iterable[Source], readers: Sequence[tuple[Read, NDArray[np.uint8]]]
) -> list[Decoded]:
    """Fill each reader's array with a batch. `sources` says where each sample's image is now."""
    kept, unreadable = list[Sample](), []
    for sample, source in zip(samples, map(read_source, sources), strict=True):
        image = DecodedOnce(source)
        try:
            for read, pixels in readers:
                pixels[len(kept)] = read(image)
            kept.append(sample)
        except OSError as error:
            unreadable.append(_named(sample, error))
    return [Decoded(pixels[: len(kept)], kept, unreadable) for _, pixels in readers]


def _named(sample: Sample, error: OSError) -> str:
    return describe(error) if isinstance(sample.source, Path) else f"{sample.name}: {error}"


def _cut(samples: Sequence[Sample], length: int) -> list[list[Sample]]:
    chunks: list[list[Sample]] = []
    held = 0
    for sample in samples:
        if not chunks or len(chunks[-1]) == length or held >= _CHUNK_BYTES:
            chunks.append([])
            held = 0
        chunks[-1].append(sample)
        if isinstance(sample.source, Packed) and is_sequential(sample.source):
            held += sample.source.length
    return chunks


def typical_size(samples: Sequence[Sample], split: str) -> Size:
    """The median (height, width) of a spread of the samples. Raises if they are unreadable or blank."""
    sizes, levels = zip(*_look_at_spread(samples, _TYPICAL_OF, split), strict=True)
    if sum(image.is_suspect for image in levels) > len(levels) / 2:  # in sparse data, that may be chance
        check_not_blank([image for _, image in _look_at_spread(samples, _BLANK_OF, split)], split)
    height, width = np.quantile(sizes, 0.5, axis=0, method="lower")
    return int(height), int(width)


def _look_at_spread(samples: Sequence[Sample], count: int, split: str) -> list[tuple[Size, Levels]]:
    """The size and levels of the first `count` readable images in a fixed shuffle."""
    order = np.random.default_rng(0).permutation(len(samples))
    seen: dict[int, tuple[Size, Levels]] = {}
    cause, start = "", 0
    while len(seen) < count and start < len(samples):  # growing rounds, each read in file order
        stop = 2 * start or count
        ranks = start + np.argsort(order[start:stop])
        chosen = [samples[index] for index in order[ranks]]
        for rank, sample, source in zip(ranks, chosen, read_ahead(s.source for s in chosen), strict=True):
            try:
                pixels = load_image(file := read_source(source))
                seen[rank] = pixels.shape[:2], measure_levels(sample.name, file, pixels)
            except OSError as error:
                cause = _named(sample, error)
        start = stop
    if not seen:
        raise ValueError(f"None of the {len(samples)} {split} images can be read. {cause}")
    return [seen[rank] for rank in sorted(seen)[:count]]


def default_work_size(
    size: Size, source: Size, center_crop: CenterCrop | None = None, ratio: float = _PAPER_RATIO
) -> Size:
    """`ratio` times `size`, but no more pixels than the images have."""
    view = center_crop or WHOLE_IMAGE
    height, width = (min(round(n * ratio), m) for n, m in zip(view.box(size), source, strict=True))
    return view.fit_inside(size, (height, width))
