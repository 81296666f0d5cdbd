"""`python -m resizelab.demo [DATA]`: fit, evaluate and make thumbnails, all under ./demo."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .cli.messages import print_error
from .cli.train import summary
from .thumbnail import make_thumbnail
from .train.fitting import FitResult, fit
from .train.inference import evaluate
from .train.settings import NoWeightsError
from .train.tasks import Classification

FOLDER = Path("demo")
_THUMBNAILS = 24
_SIDE = 96
_EPOCHS = 6

# Each pattern maps two phases, in radians, to a brightness in [-1, 1].
_PATTERNS = {
    "stripes": lambda u, v: np.sin(u),
    "checks": lambda u, v: np.tanh(4 * np.sin(u) * np.sin(v)),
    "dots": lambda u, v: np.tanh(3 * (np.cos(u) + np.cos(v) - 1)),
    "grid": lambda u, v: np.tanh(6 * (np.maximum(np.cos(u), np.cos(v)) - 0.75)),
    "waves": lambda u, v: np.sin(u + 2 * np.sin(v / 2)),
    "rings": lambda u, v: np.sin(np.hypot(u, v)),
}


def write_textures(folder: Path, train: int = 160, val: int = 40) -> None:
    """Write class folders of faint, fine patterns, each at a random angle, scale and colour."""
    random = np.random.default_rng(0)
    pixel_y, pixel_x = np.mgrid[:_SIDE, :_SIDE]
    for split, count in (("train", train), ("val", val)):
        for name, pattern in _PATTERNS.items():
            (folder / split / name).mkdir(parents=True, exist_ok=True)
            for index in range(count):
                centre_x, centre_y = random.uniform(0.25, 0.75, 2) * _SIDE
                turn = np.exp(2j * np.pi * random.random()) * 2 * np.pi / random.uniform(9, 16)
                phase = (pixel_x - centre_x + 1j * (pixel_y - centre_y)) * turn
                ink = pattern(phase.real, phase.imag)[..., None] * random.uniform(20, 50)
                pixels = random.uniform(80, 175, 3) + ink + random.normal(0, 8, (_SIDE, _SIDE, 3))
                image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
                image.save(folder / split / name / f"{index:03}.jpg", quality=92)


def _fit(data: Path, is_generated: bool) -> FitResult:
    options: dict[str, Any] = {"out": FOLDER / "run", "overwrite": True, "batch_size": 32}
    if is_generated:
        return fit(data, "resnet10t", 40, work_size=_SIDE, pretrained=False, epochs=_EPOCHS, **options)
    try:
        return fit(data, "resnet18.a1_in1k", 64, epochs=3, **options)
    except NoWeightsError:
        print("ResNet-18's weights cannot be downloaded. Starting from random ones, which learn far less.")
        return fit(data, "resnet18", 64, pretrained=False, epochs=3, **options)


def run_demo(data: Path | None) -> None:
    is_generated = data is None
    if data is None:
        data = FOLDER / "textures"
        write_textures(data)
    print(f"1. Train a network and its MULLER resizer on {data}", flush=True)
    result = _fit(data, is_generated)
    learned = np.round(result.history[-1]["resizer"], 2).tolist()
    print(f"   Saved in {result.folder}. The resizer's (alpha, beta) went from zero to {learned}.")

    print("2. Load the run and evaluate it", flush=True)
    print(f"   {summary(evaluate(result.folder, data))}")

    print("3. Make thumbnails with the learned resizer", flush=True)
    dataset = Classification.read(data)
    samples = dataset.held_out or dataset.train
    thumbnails = result.folder / "thumbnails"
    thumbnails.mkdir()
    for index, sample in enumerate(samples[:: -(-len(samples) // _THUMBNAILS)]):
        try:
            Image.fromarray(make_thumbnail(sample.source, result.folder)).save(thumbnails / f"{index:02}.png")
        except OSError as error:
            print_error(error)
    print(f"   {len(list(thumbnails.iterdir()))} written in {thumbnails}")


def main(args: list[str]) -> None:
    try:
        if len(args) > 1 or (args and args[0].startswith("-")):
            raise ValueError(f"Got {' '.join(args)}. Run: python -m resizelab.demo [DATA]")
        run_demo(Path(args[0]) if args else None)
    except (OSError, ValueError) as error:
        print_error(error)
        sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1:])
