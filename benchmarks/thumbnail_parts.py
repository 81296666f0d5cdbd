"""What the PNG writer and the reading of headers gain over library calls, and what a large JPEG must cost.

python benchmarks/thumbnail_parts.py
"""

import io
import tempfile
import time
import zlib
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import simplejpeg
from PIL import Image
from thumbnail_files import LARGE, SIDE, SMALL, Case, command, synthetic_photo, write_photos
from timing import median_ms, print_header, print_row

from resizelab._core import PRESETS, MullerSpec
from resizelab.runs import format_resizer

FILES, ROUNDS = 100, 5
decode, encode = (import_module(f"resizelab.images.{name}") for name in ("decode", "encode"))


def pillows_png(pixels, **options) -> bytes:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "png", **options)
    return content.getvalue()


PNG_WRITERS = {
    "As it is": nullcontext(),
    "zlib in place of ISA-L": patch.object(encode, "isal_zlib", zlib),
    "Pillow's writer at level 1": patch.object(encode, "_encode_png", partial(pillows_png, compress_level=1)),
    "Pillow's writer": patch.object(encode, "_encode_png", pillows_png),
}


def png_writers() -> None:
    rates, kilobytes = dict.fromkeys(PNG_WRITERS, 0.0), {}
    with tempfile.TemporaryDirectory() as scratch:
        photos, resizer = Path(scratch, "photos"), Path(scratch, "resizer.json")
        write_photos(Case(SMALL, FILES), photos)
        resizer.write_text(format_resizer(MullerSpec(SIDE, 512), PRESETS["resnet50"]))
        for _ in range(ROUNDS):
            for way, change in PNG_WRITERS.items():
                out, start = Path(tempfile.mkdtemp(dir=scratch)), time.perf_counter()
                with change:
                    command("thumbnail", photos, "--resizer", resizer, "--out", out, "--format", "png")
                rates[way] = max(rates[way], FILES / (time.perf_counter() - start))
                kilobytes[way] = next(out.iterdir()).stat().st_size / 1000
    print_header("PNG writer", "Images a second", "kB")
    for way, rate in rates.items():
        print_row(way, round(rate), round(kilobytes[way]))


def decode_all(content: bytes, **parts) -> None:
    with patch.multiple(decode, **parts) if parts else nullcontext():
        for _ in range(FILES):
            decode.decode_image(content)


def header_readers() -> None:
    print_header("Side of a JPEG", "Microseconds", "With Pillow's plugin", "With `Image.open`")
    for side in (32, 64, 128, 256):
        content = encode.encode(np.asarray(synthetic_photo(*SMALL))[:side, :side], "jpeg", 85)
        ours = partial(decode_all, content)
        plugin = partial(ours, _is_small_bare_jpeg=lambda _: False)
        times = median_ms(
            {"ours": ours, "plugin": plugin, "open": partial(plugin, _open_by_content=Image.open)}, 0.1
        )
        print_row(side, *(1000 * ms / FILES for ms in times.values()))


def pillow_reduced(content: bytes, size: tuple[int, int]) -> None:
    with Image.open(io.BytesIO(content)) as image:
        image.draft(None, size)
        image.load()


def large_decoders() -> None:
    file = io.BytesIO()
    synthetic_photo(*LARGE).save(file, "jpeg", quality=90)
    content = file.getvalue()
    print_header("Scale of a 4000 x 3000 JPEG", "simplejpeg, ms", "Pillow", "OpenCV")
    for scale in (4, 8):
        width, height = (side // scale for side in LARGE)
        flag = getattr(cv2, f"IMREAD_REDUCED_COLOR_{scale}")
        decoders = {
            "simplejpeg": partial(simplejpeg.decode_jpeg, content, min_height=height, min_width=width),
            "Pillow": partial(pillow_reduced, content, (width, height)),
            "OpenCV": partial(cv2.imdecode, np.frombuffer(content, np.uint8), flag),
        }
        print_row(f"1/{scale}", *median_ms(decoders, 0.1).values())


if __name__ == "__main__":
    png_writers()
    header_readers()
    large_decoders()
