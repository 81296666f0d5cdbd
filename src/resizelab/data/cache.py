"""Where training pixels wait: in memory, in a file, or still encoded. All three give the same batches."""

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._core import CenterCrop, Size
from ..images import ImageSource
from ..progress import Reporter
from ..readers import Packed, Sample, Scratch, Source, is_sequential, read_ahead
from .images import at_work_size, decode, decode_chunks

RESIDENT_BYTES = 2**31
"""A cache up to this size stays in memory, and on the training device."""

MAX_PASSES = 32
"""Over sequential files in one epoch. Each pass reads all of them, so more would outlast the training."""

_DISK_SHARE = 0.8  # of the free space; checkpoints need some too

BatchReader: TypeAlias = Callable[[NDArray[np.uint8]], None]


@dataclass(frozen=True)
class WorkImage:
    """All that decides the pixels which are kept of an image."""

    size: Size
    aliased: bool = False
    center_crop: CenterCrop | None = None

    def __call__(self, source: ImageSource) -> NDArray[np.uint8]:
        return at_work_size(source, self.size, self.aliased, self.center_crop)


class PixelStore(Protocol):
    shape: tuple[int, int, int, int]  # (images, height, width, 3)

    def readers(self, order: NDArray[np.int64]) -> Iterator[BatchReader]:
        """For each row of image numbers, a call that fills an array with them. Threads may run several."""


@dataclass
class Cache:
    pixels: NDArray[np.uint8] | PixelStore
    samples: list[Sample]
    unreadable: list[str]  # one message for each sample left out


_kept: ContextVar[list[tuple[Any, Cache]]] = ContextVar("kept")


@contextmanager
def reusing_decoded() -> Iterator[None]:
    """Inside, a fit takes over the previous fit's cache if its samples and `WorkImage` are the same."""
    token = _kept.set([])
    try:
        yield
    finally:
        _kept.reset(token)


def scratch_room(folder: Path) -> int:
    """How many bytes temporary files may take in `folder`."""
    return int(_DISK_SHARE * shutil.disk_usage(folder).free)


def cache_images(
    samples: Sequence[Sample], read: WorkImage, folder: Path, reporter: Reporter, sharers: int
) -> Cache:
    """Decode every sample, and keep the pixels if they fit. `sharers` processes write to `folder` at once."""
    kept, key = _kept.get([]), (read, list(samples))
    if not kept or kept[0][0] != key:
        kept.clear()  # first, so that two caches never take room at once
        kept.append((key, _fill(samples, read, folder, reporter, sharers)))
    return kept[0][1]


def _fill(
    samples: Sequence[Sample], read: WorkImage, folder: Path, reporter: Reporter, sharers: int
) -> Cache:
    shape = (len(samples), *read.size, 3)
    needed, room = math.prod(shape), scratch_room(folder) // sharers
    array = np.empty(shape, np.uint8) if needed <= RESIDENT_BYTES else None
    file = Scratch(folder) if RESIDENT_BYTES < needed <= room else None
    if array is None and file is None:
        _check_passes(samples, folder, room)
        reporter.note(
            f"The decoded training images would take {_gib(needed * sharers)}, and {folder} has room for "
            f"{_gib(room * sharers)}: decoding them again in each epoch."
        )
    # Even when no pixels are kept: the readable images decide the order and the number of steps.
    readable: list[Sample] = []
    unreadable: list[str] = []
    for chunk in decode_chunks(samples, read, read.size, read.size, reporter, "Reading images"):
        if array is not None:
            array[len(readable) : len(readable) + len(chunk.samples)] = chunk.pixels
        elif file is not None:
            file.append(chunk.pixels.ravel().data)
        readable += chunk.samples
        unreadable += chunk.unreadable
    if array is not None:
        return Cache(array[: len(readable)], readable, unreadable)
    if file is not None:
        return Cache(PixelFile(file, (len(readable), *read.size, 3)), readable, unreadable)
    return Cache(Encoded(readable, read, folder, room), readable, unreadable)


@dataclass
class PixelFile:
    file: Scratch
    shape: tuple[int, int, int, int]

    def readers(self, order: NDArray[np.int64]) -> Iterator[BatchReader]:
        return (partial(self._read, indices) for indices in order)

    def _read(self, indices: NDArray[np.int64], batch: NDArray[np.uint8]) -> None:
        for image, index in zip(batch, indices.tolist(), strict=True):
            self.file.read_into(image.data, index * image.nbytes)


class Encoded:
    """Decodes each batch when it is due.

    Parquet and compressed tars can only be read in order. So the images of the coming batches are first
    copied, still encoded, to a file of at most `room` bytes. If all fit, that happens only once. Unlike a
    shuffle buffer, this keeps the shuffle over the whole data, however the files are sorted.
    """

    def __init__(self, samples: Sequence[Sample], read: WorkImage, folder: Path, room: int) -> None:
        self.shape = (len(samples), *read.size, 3)
        self._samples = samples
        self._read = read
        self._folder = folder
        self._room = room
        self._lengths = _lengths_to_copy(samples)
        self._all = self._copy(np.arange(len(samples))) if self._lengths.sum() <= room else None

    def readers(self, order: NDArray[np.int64]) -> Iterator[BatchReader]:
        ends = np.concatenate([[0], self._lengths[order].sum(1).cumsum()])
        start = 0
        while start < len(order):
            stop = max(start + 1, int(np.searchsorted(ends, ends[start] + self._room, "right")) - 1)
            yield from self._stretch(order[start:stop])
            start = stop

    def _stretch(self, order: NDArray[np.int64]) -> Iterator[BatchReader]:
        copies = self._copy(np.unique(order)) if self._all is None else self._all
        for indices in map(np.ndarray.tolist, order):
            sources = [copies.get(index, self._samples[index].source) for index in indices]
            # An iterator lets go once it is used. A finished reader that is still held would otherwise keep
            # this stretch's file on the disk while the next one is written.
            yield partial(self._decode, [self._samples[index] for index in indices], iter(sources))

    def _copy(self, indices: NDArray[np.int64]) -> dict[int, Source]:
        wanted = [index for index in indices.tolist() if self._lengths[index]]
        file = Scratch(self._folder)
        contents: Iterator[Any] = read_ahead(self._samples[index].source for index in wanted)
        return {index: file.append(content) for index, content in zip(wanted, contents, strict=True)}

    def _decode(
        self, samples: Sequence[Sample], sources: Iterator[Source], pixels: NDArray[np.uint8]
    ) -> None:
        (batch,) = decode(samples, sources, [(self._read, pixels)])
        if batch.unreadable:
            raise OSError(
                f"A training image has changed since the run began. {batch.unreadable[0]} "
                "Restore it, and run the same command to continue."
            )


def _lengths_to_copy(samples: Sequence[Sample]) -> NDArray[np.int64]:
    sources = (sample.source for sample in samples)
    lengths = (s.length if isinstance(s, Packed) and is_sequential(s) else 0 for s in sources)
    return np.fromiter(lengths, np.int64, len(samples))


def _check_passes(samples: Sequence[Sample], folder: Path, room: int) -> None:
    encoded = int(_lengths_to_copy(samples).sum())
    if encoded > MAX_PASSES * room:
        raise OSError(
            f"Shuffling {_gib(encoded)} of Parquet or compressed tars takes {_gib(encoded // MAX_PASSES)} "
            f"of disk a process, and {folder} has room for {_gib(room)}. Put --out on a larger disk, or "
            "use plain tar shards, which need none."
        )


def _gib(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB"
