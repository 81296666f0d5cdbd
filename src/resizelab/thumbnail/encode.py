"""Pixels to file content. Encoding starts from bare pixels, so no metadata carries over."""

import io
import struct
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray
from PIL import Image

SUFFIXES = {"png": ".png", "jpeg": ".jpg", "webp": ".webp"}

_LOSSY_OPTIONS: dict[str, dict[str, Any]] = {
    "jpeg": {"quality": 95, "subsampling": "4:4:4"},
    "webp": {"quality": 95},
}
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_RGB = 2
_PNG_FILTER_UP = 2  # each byte minus the one above it


def encode(pixels: NDArray[np.uint8], image_format: str) -> bytes:
    """Encode uint8 (height, width, 3) pixels. Only "png" keeps them exactly."""
    if image_format == "png":
        return _encode_png(pixels)
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, image_format, **_LOSSY_OPTIONS[image_format])
    return content.getvalue()


def _encode_png(pixels: NDArray[np.uint8]) -> bytes:
    """Pillow tries several filters on every row, and takes longer than decoding and resizing together."""
    height, width, _ = pixels.shape
    rows = pixels.reshape(height, -1)
    filtered = np.empty((height, 1 + 3 * width), np.uint8)
    filtered[:, 0] = _PNG_FILTER_UP
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    header = struct.pack(">IIBBBBB", width, height, 8, _PNG_RGB, 0, 0, 0)
    data = isal_zlib.compress(filtered.data, 1)
    return b"".join((_PNG_SIGNATURE, _chunk(b"IHDR", header), _chunk(b"IDAT", data), _chunk(b"IEND", b"")))


def _chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", isal_zlib.crc32(name + data))
