"""The one image loader. Training and thumbnails both use it, so they see the same pixels."""

import importlib
import io
import os
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from .._core.spec import Size, SizeLike, as_size
from .colour import to_srgb

ImageSource: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | NDArray[np.uint8]

MAX_PIXELS = 250_000_000
"""Larger files are refused from their header. The largest phone sensors give 200 million."""

_LARGE_JPEG_PIXELS = 1_000_000  # smaller files are quick anyway, so they keep their exact pixels

# Pillow's name for each format we read, and its plugin. Commonest first: plugins load on demand.
_PLUGINS = {
    "JPEG": "JpegImagePlugin",
    "PNG": "PngImagePlugin",
    "WEBP": "WebPImagePlugin",
    "TIFF": "TiffImagePlugin",
    "BMP": "BmpImagePlugin",
    "GIF": "GifImagePlugin",
    "PPM": "PpmImagePlugin",
    "AVIF": "AvifImagePlugin",
}

# What turns each EXIF orientation upright. From 5 on, height and width swap.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageError(OSError, ValueError):
    """An image that cannot be used. The message names it and the cause."""


def load_image(source: ImageSource, work_size: SizeLike | None = None) -> NDArray[np.uint8]:
    """Return `source` as upright sRGB pixels, uint8 (height, width, 3), flattened on white.

    `source` is a path, a file's bytes, a PIL image or a uint8 array; it is never changed.
    The result is not resized to `work_size`: that only lets a JPEG file of more than a megapixel
    decode at 1/2, 1/4 or 1/8 scale, with neither side below `work_size`.

    Raises `ImageError` for content that cannot be read, and the usual `OSError` for a path that
    cannot be opened.
    """
    least = None if work_size is None else as_size(work_size, "work_size")
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, Image.Image):
        return _decode(source, getattr(source, "filename", "") or "the PIL image", None)
    if isinstance(source, bytes | bytearray | memoryview):
        return _decode(io.BytesIO(source), f"the given {len(source)} bytes", least)
    if isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file:
            return _decode(file, os.fspath(source), least)
    raise TypeError(
        f"An image must be a path, bytes, a PIL image or a uint8 NumPy array, got {type(source).__name__}."
    )


def _from_array(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    if pixels.dtype != np.uint8:
        raise TypeError(
            f"An image array must be uint8, got {pixels.dtype}. "
            "Scale it to 0..255, round it and call .astype('uint8')."
        )
    if pixels.ndim not in (2, 3) or pixels.size == 0 or pixels.shape[2:] > (4,):
        raise ValueError(
            "An image array must be (height, width) or (height, width, 1 to 4 channels) and not "
            f"empty, got {pixels.shape}. For channels first, pass array.transpose(1, 2, 0)."
        )
    if pixels.shape[2:] == (3,):
        return np.ascontiguousarray(pixels)
    return np.array(to_srgb(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)))


def _decode(source: IO[bytes] | Image.Image, name: str, least: Size | None) -> NDArray[np.uint8]:
    try:
        image = source if isinstance(source, Image.Image) else _open(source)
        _check_pixel_count(image)
        if least and image.format in ("JPEG", "MPO"):
            _reduce_scale(image, least)
        rgb = to_srgb(image)
        # Read after the pixels: Pillow turns a TIFF itself while loading, and drops the tag.
        turn = _UPRIGHT.get(_orientation(image))
        return np.array(rgb if turn is None else rgb.transpose(turn))
    except ImageError as error:
        raise ImageError(f"Cannot read {name}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # decoders report damage with nearly every exception type
        raise ImageError(
            f"Cannot read {name}: it is damaged or uses an unsupported feature ({error}). "
            "Copy or export it again."
        ) from error


def _open(file: IO[bytes]) -> Image.Image:
    """Read the header, choosing the decoder by content.

    `Image.open` would try every plugin in the process, and its pixel limit can only be moved for
    the whole process.
    """
    start = file.read(16)
    if not start:
        raise ImageError("it is empty. Copy or export it again.")
    file.seek(0)
    is_heif_family = start[4:8] == b"ftyp"
    if is_heif_family and start[8:12] not in (b"avif", b"avis"):
        brands = file.read(64)
        file.seek(0)
        if b"avif" not in brands:
            from pillow_heif import HeifImageFile

            return HeifImageFile(file)
    for name, plugin in _PLUGINS.items():
        if name not in Image.OPEN:
            importlib.import_module(f"PIL.{plugin}")
        read_header, accepts = Image.OPEN[name]
        if accepts and accepts(start) is True:
            return read_header(file, "")
    raise ImageError(
        "it is not a JPEG, PNG, WebP, TIFF, BMP, GIF, PPM, AVIF or HEIC image. Convert it to one of those."
    )


def _check_pixel_count(image: Image.Image) -> None:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise ImageError(
            f"it is {image.width} x {image.height} pixels, and an image must have between 1 and "
            f"{MAX_PIXELS:,}. Crop or shrink it first."
        )


def _reduce_scale(jpeg: Image.Image, least: Size) -> None:
    if jpeg.width * jpeg.height > _LARGE_JPEG_PIXELS:
        height, width = least
        is_sideways = _orientation(jpeg) >= 5
        jpeg.draft(None, (height, width) if is_sideways else (width, height))


def _orientation(image: Image.Image) -> int:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # unreadable EXIF is no reason to lose good pixels
        return 1
    return int(orientation) if orientation in _UPRIGHT else 1
