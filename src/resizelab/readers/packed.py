"""Encoded images that lie inside a larger file, and are read only when needed."""

import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias


class Container(Protocol):
    @property
    def is_seekable(self) -> bool:
        """Whether an image can be read without reading those before it."""

    def read(self, images: Sequence["Packed"]) -> Iterator[bytes]:
        """Yield the images, which are in rising order of position."""


class Packed(NamedTuple):
    container: Container
    position: int
    length: int  # in bytes


Source: TypeAlias = Path | bytes | Packed


def is_sequential(source: Source) -> bool:
    return isinstance(source, Packed) and not source.container.is_seekable


def read_source(source: Source) -> Path | bytes:
    """The source in a form that `load_image` takes."""
    if isinstance(source, Packed):
        (content,) = source.container.read([source])
        return content
    return source


def read_ahead(sources: Iterable[Source]) -> Iterator[Source]:
    """Yield the sources, with bytes in place of sequential ones. In file order, that takes one pass."""
    run: list[Packed] = []
    for source in sources:
        packed = source if isinstance(source, Packed) and is_sequential(source) else None
        if run and not (packed and _follows(packed, run[-1])):
            yield from run[0].container.read(run)
            run = []
        if packed:
            run.append(packed)
        else:
            yield source
    if run:
        yield from run[0].container.read(run)


def _follows(image: Packed, earlier: Packed) -> bool:
    return image.container is earlier.container and image.position > earlier.position


class Scratch:
    """A temporary file without a name, which threads may read at once.

    It is not memory-mapped: mapped pages would count towards the process's memory.
    """

    is_seekable = True

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115  # lives as long as this object
        weakref.finalize(self, self._file.raw.close)
        self._lock = threading.Lock()
        self._length = 0

    def append(self, content: bytes | memoryview) -> Packed:
        try:
            with self._lock:
                self._file.seek(self._length)
                self._file.write(content)
                self._file.flush()
        except OSError as error:
            raise OSError(
                f"Cannot keep the training images in {self._folder}: {error.strerror}. "
                "Free some space there, or put --out (for a torch Dataset, TMPDIR) on another disk."
            ) from error
        self._length += len(content)
        return Packed(self, self._length - len(content), len(content))

    def read(self, images: Sequence[Packed]) -> Iterator[bytes]:
        for image in images:
            content = bytearray(image.length)
            self.read_into(memoryview(content), image.position)
            yield bytes(content)

    def read_into(self, target: memoryview, position: int) -> None:
        if sys.platform == "win32":  # it has no read at a position, so threads take turns
            with self._lock:
                self._file.seek(position)
                self._file.readinto(target)
        else:
            os.preadv(self._file.fileno(), [target], position)
