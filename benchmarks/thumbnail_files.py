"""JPEG files to 224-pixel thumbnails, beside Pillow, OpenCV and pyvips (thumbnail_peers.py).

    pip install opencv-python-headless "pyvips[binary]"
    python benchmarks/thumbnail_files.py [small] [large] [other] [mixed] [wider]

The photos are synthetic, with a camera's file size. Each figure is the best of a few interleaved rounds.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import thumbnail_peers
import typer
from PIL import Image
from thumbnail_peers import PEERS, SIDE, convert_folder
from timing import print_header, print_row

from resizelab import make_thumbnail
from resizelab._core.spec import PRESETS, MullerSpec
from resizelab.cli import app
from resizelab.images.encode import SUFFIXES
from resizelab.runs.resizer_file import format_resizer

ROUNDS = 3
COMMAND_LINE = typer.main.get_command(app)  # building it is start-up, which only "process" counts


class Case(NamedTuple):
    """`way` is "function" (to pixels, on one core), "folder", or "process" (a folder, start-up included)."""

    size: tuple[int, int] | range  # width and height, or the sides from which each file gets its own
    files: int
    way: str = "folder"
    image_format: str = "jpeg"
    quality: int = 95
    keep_aspect: bool = False

    def __str__(self) -> str:
        output = "PNG" if self.image_format == "png" else f"JPEG {self.quality}"
        text = "`make_thumbnail`, one core" if self.way == "function" else f"Folder to {output}"
        text += ", kept aspect" * self.keep_aspect
        return text + f", new process, {self.files:,} files" * (self.way == "process")


SMALL, LARGE = (500, 375), (4000, 3000)
# More sides, and below more files, than the resizer keeps tables for.
MIXED, WIDER = range(250, 700), range(300, 1000)
CASES = {
    "small": [
        Case(SMALL, 60, "function"),
        Case(SMALL, 200),
        Case(SMALL, 200, quality=75),
        Case(SMALL, 60, image_format="png"),
        Case(SMALL, 2000, "process"),
    ],
    "large": [
        Case(LARGE, 2, "function"),
        Case(LARGE, 2, "function", keep_aspect=True),
        Case(LARGE, 8),
        Case(LARGE, 8, keep_aspect=True),
        Case(LARGE, 50, "process"),
    ],
    "other": [
        Case((320, 240), 200),
        Case((640, 427), 120),
        Case((1920, 1080), 24),
    ],
    "mixed": [
        Case(MIXED, 300, "function"),
        Case(MIXED, 300, "function", keep_aspect=True),
        Case(MIXED, 300),
        Case(MIXED, 300, keep_aspect=True),
    ],
    "wider": [Case(WIDER, 300, "function"), Case(WIDER, 300), Case(WIDER, 500, "process")],
}


def synthetic_photo(width: int, height: int) -> Image.Image:
    """Noise at every scale, weaker where finer, and with the fine detail in brightness alone."""
    random = np.random.default_rng(0)
    pixels = np.full((height, width, 3), 128, np.float32)
    for step in (1, 2, 4, 8, 16, 32, 64):
        shape = (height // step, width // step, 3 if step >= 16 else 1)
        noise = cv2.resize(random.standard_normal(shape, np.float32), (width, height))
        pixels += 3 * step**0.5 * noise.reshape(height, width, -1)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_photos(case: Case, folder: Path) -> list[Path]:
    folder.mkdir()
    files = [folder / f"{index}.jpg" for index in range(case.files)]
    if isinstance(sides := case.size, range):
        photo = synthetic_photo(sides.stop, sides.stop)
        sizes = np.random.default_rng(0).integers(sides.start, sides.stop, (case.files, 2))
        for path, size in zip(files, sizes.tolist(), strict=True):
            photo.crop((0, 0, *size)).save(path, quality=90)
    else:
        synthetic_photo(*case.size).save(files[0], quality=90)
        for path in files[1:]:
            path.hardlink_to(files[0])
    return files


def each(call: Callable[[Path], object], files: list[Path]) -> None:
    for path in files:
        call(path)


def command(*args: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if COMMAND_LINE([*map(str, args)], standalone_mode=False):
            raise SystemExit("resizelab thumbnail failed.")


def process(*args: object) -> None:
    subprocess.run([sys.executable, *map(str, args)], check=True, stdout=subprocess.DEVNULL)


def contenders(case: Case, files: list[Path], resizer: Path, out: Path) -> dict[str, Callable[[], object]]:
    if case.way == "function":
        calls = {"resizelab": partial(make_thumbnail, resizer=resizer), **PEERS}
        return {
            name: partial(each, partial(call, keep_aspect=case.keep_aspect), files)
            for name, call in calls.items()
        }
    ours = ["thumbnail", files[0].parent, "--resizer", resizer, "--out", out, "--format", case.image_format]
    ours += ["--quality", case.quality] * (case.image_format != "png") + ["--keep-aspect"] * case.keep_aspect
    theirs = (files[0].parent, out, SUFFIXES[case.image_format], case.quality)
    if case.way == "process":
        flags = ["keep-aspect"] * case.keep_aspect
        peers = {name: partial(process, thumbnail_peers.__file__, name, *theirs, *flags) for name in PEERS}
        return {"resizelab": partial(process, "-m", "resizelab", *ours), **peers}
    peers = {name: partial(convert_folder, name, *theirs, case.keep_aspect) for name in PEERS}
    return {"resizelab": partial(command, *ours), **peers}


def measure(case: Case, resizer: Path, scratch: Path) -> None:
    files, out = write_photos(case, scratch / "photos"), scratch / "out"
    ways = contenders(case, files, resizer, out)
    rates = dict.fromkeys(ways, 0.0)
    for _ in range(2 if case.way == "process" else ROUNDS):
        for name, way in ways.items():
            if out.exists():  # not deleted: ext4 is slow to create files for a while after that
                out.rename(tempfile.mkdtemp(dir=scratch) + "/out")
            start = time.perf_counter()
            way()
            rates[name] = max(rates[name], case.files / (time.perf_counter() - start))
    aliased = rates.pop("aliased")
    ratio = rates["resizelab"] / max(rate for name, rate in rates.items() if name != "resizelab")
    size = case.size
    source = f"{size.start} to {size.stop} a side" if isinstance(size, range) else "{} x {}".format(*size)
    figures = [f"{rate:.{int(rate < 100)}f}" for rate in (*rates.values(), aliased)]
    kilobytes = np.mean([path.stat().st_size for path in files]) / 1000
    print_row(f"{source}, {kilobytes:,.0f} kB", case, *figures[:-1], f"{ratio:.2f}x", figures[-1])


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


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        resizer, photo = Path(folder, "resizer.json"), Path(folder, "photo.jpg")
        resizer.write_text(format_resizer(MullerSpec(SIDE, 512), PRESETS["resnet50"]))
        synthetic_photo(*SMALL).save(photo)
        make_thumbnail(photo, resizer)  # compiles
        print(f"New process to first thumbnail: {first_call_seconds(photo, resizer):.2f} s")
        names = ("resizelab", "Pillow", "OpenCV", "pyvips", "Against the fastest", "OpenCV, aliased")
        print_header("Source", "Images a second", *names)
        for group in sys.argv[1:] or CASES:
            for case in CASES[group]:
                measure(case, resizer, Path(tempfile.mkdtemp(dir=folder)))


if __name__ == "__main__":
    main()
