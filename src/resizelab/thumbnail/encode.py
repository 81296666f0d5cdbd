"""Pixels to file content. Encoding starts from bare pixels, so no metadata carries over."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SUFFIXES = {"png": ".png", "jpeg": ".jpg", "webp": ".webp"}

_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"compress_level": 1},
    "jpeg": {"quality": 95, "subsampling": "4:4:4"},
    "webp": {"quality": 95},
}


def encode(pixels: NDArray[np.uint8], image_format: str) -> bytes:
    """Encode uint8 (height, width, 3) pixels. Only "png" keeps them exactly."""
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, image_format, **_OPTIONS[image_format])
    return content.getvalue()
