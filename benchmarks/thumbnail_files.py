"""JPEG files to 224-pixel thumbnails, beside Pillow's and OpenCV's ordinary read, resize and write.

    python benchmarks/thumbnail_files.py

The photos are synthetic, with a camera's file size. Each figure is the best of a few interleaved rounds.
"""

import argparse
import contextlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from resizelab import make_thumbnail
from resizelab._core.resizer_file import format_resizer
from resizelab._core.spec import PRESETS, MullerSpec
from resizelab.cli import app
from resizelab.thumbnail.encode import SUFFIXES

SIZE = (224, 224)
PHOTOS = {"small": (500, 375, 200), "large": (4000, 3000, 8)}  # width, height, files
ROUNDS = 3


def synthetic_photo(width: int, height: int) -> Image.Image:
    """Noise at every scale, weaker where finer, and with the fine detail in brightness alone."""
    random = np.random.default_rng(0)
    pixels = np.full((height, width, 3), 128, np.float32)
    for step in (1, 2, 4, 8, 16, 32, 64):
        shape = (height // step, width // step, 3 if step >= 16 else 1)
        noise = cv2.resize(random.standard_normal(shape, np.float32), (width, height))
        pixels += 3 * step**0.5 * noise.reshape(height, width, -1)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def pillow_read(path: Path) -> Image.Image:
    with Image.open(path) as image:
        return image.convert("RGB").resize(SIZE, Image.Resampling.BILINEAR)


def opencv_read(path: Path) -> np.ndarray:
    return cv2.resize(cv2.imread(str(path)), SIZE, interpolation=cv2.INTER_AREA)


def on_one_core(read: Callable[[Path], object], files: list[Path]) -> None:
    for path in files:
        read(path)


def on_all_cores(read: Callable, write: Callable, files: list[Path], out: Path, suffix: str) -> None:
    out.mkdir()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda path: write(read(path), out / (path.stem + suffix)), files))


def pillow_write(image: Image.Image, path: Path) -> None:
    image.save(path)


def opencv_write(pixels: np.ndarray, path: Path) -> None:
    cv2.imwrite(str(path), pixels)


def command(*args: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if app(["thumbnail", *map(str, args)], standalone_mode=False):
            raise SystemExit("resizelab thumbnail failed.")


def compare(label: str, count: int, out: Path, **ways: Callable[[], object]) -> None:
    rates = dict.fromkeys(ways, 0.0)
    for _ in range(ROUNDS):
        for name, way in ways.items():
            shutil.rmtree(out, ignore_errors=True)
            start = time.perf_counter()
            way()
            rates[name] = max(rates[name], count / (time.perf_counter() - start))
    ratio = rates["ours"] / max(rates["pillow"], rates["opencv"])
    print(f"| {label} | {' | '.join(f'{rate:.1f}' for rate in rates.values())} | {ratio:.2f}x |", flush=True)


def first_call_seconds(photo: Path, resizer: Path) -> float:
    """A whole new process, once an earlier one has left the compiled kernel in its cache."""
    script = (
        "import sys, resizelab; resizelab.make_thumbnail(*sys.argv[1:]); assert 'torch' not in sys.modules"
    )
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", script, photo, resizer], check=True)
        times.append(time.perf_counter() - start)
    return min(times)


def measure(width: int, height: int, count: int, work_size: int, scratch: Path) -> None:
    folder, out, resizer = scratch / "photos", scratch / "out", scratch / "resizer.json"
    folder.mkdir()
    resizer.write_text(format_resizer(MullerSpec(SIZE, work_size), PRESETS["resnet50"]))
    files = [folder / f"{index}.jpg" for index in range(count)]
    synthetic_photo(width, height).save(files[0], quality=90)
    for path in files[1:]:
        shutil.copy(files[0], path)
    make_thumbnail(files[0], resizer)  # compiles

    print(f"\n{width} x {height}, {files[0].stat().st_size / 1000:,.0f} kB, work_size {work_size}")
    print("| Images a second | resizelab | Pillow | OpenCV | Against the faster |\n|---|---|---|---|---|")
    compare(
        "File to pixels, one core",
        count,
        out,
        ours=partial(on_one_core, partial(make_thumbnail, resizer=resizer), files),
        pillow=partial(on_one_core, pillow_read, files),
        opencv=partial(on_one_core, opencv_read, files),
    )
    for name in ("png", "jpeg"):
        compare(
            f"Folder to {name}, all cores",
            count,
            out,
            ours=partial(command, folder, "--resizer", resizer, "--out", out, "--format", name),
            pillow=partial(on_all_cores, pillow_read, pillow_write, files, out, SUFFIXES[name]),
            opencv=partial(on_all_cores, opencv_read, opencv_write, files, out, SUFFIXES[name]),
        )
    print(f"New process to first thumbnail: {first_call_seconds(files[0], resizer):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work-size", type=int, default=512)
    work_size = parser.parse_args().work_size
    cv2.setNumThreads(1)  # every way gets its threads from working on several files at once
    for photo in PHOTOS.values():
        with tempfile.TemporaryDirectory() as scratch:
            measure(*photo, work_size, Path(scratch))


if __name__ == "__main__":
    main()
