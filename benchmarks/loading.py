"""Images a second that reach an accelerator, with the model left out, against torchvision's `DataLoader`.

    OMP_NUM_THREADS=1 python benchmarks/loading.py DATA [--camera] [--recipe NAME] [--size N] [--cores 1 2]

DATA has class folders under train/. These are the host's rates, without pinning or the copy to the device.
The calls that an accelerator would run are made on one pixel of each image. It needs Linux.
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from plain_loader import in_own_process, photo_set, plain_loader
from timing import print_header, print_row

from resizelab.data import Batches, augment, cache
from resizelab.progress import Reporter
from resizelab.readers import read_classes
from resizelab.runs import Recipe
from resizelab.thumbnail import core_count
from resizelab.train.recipes import RECIPES

Epoch = Callable[[int], Iterable[object]]


def torchvision_epochs(data: Path, recipe: Recipe, size: int, *, augments: bool = True) -> Epoch:
    if not augments:
        recipe = replace(recipe, flip=False, shift=0, crop_area=1, jitter=0)
    workers = core_count() if core_count() > 1 else 0  # on one core, a worker only adds copies
    loader = plain_loader(data / "train", recipe, size, workers)
    return lambda _: loader


def our_epochs(data: Path, recipe: Recipe, size: int, *, cached: bool, has_device: bool = True) -> Epoch:
    samples, read = read_classes(data).train, cache.WorkImage((size, size))
    folder = Path(tempfile.gettempdir())
    if has_device:
        augment._sample_fused = lambda pixels, *rest: augment._sample(pixels[:, :1, :1], *rest)
    if cached:
        cache.RESIDENT_BYTES = 0  # in memory, the images would lie on the device and need no loading
        pixels = cache.cache_images(samples, read, folder, Reporter(False), 1).pixels
    else:
        pixels = cache.Encoded(samples, read, folder, 0)
    steps, targets = len(samples) // recipe.batch_size, torch.zeros(len(samples))
    options = {"batch_size": recipe.batch_size, "steps": steps, "seed": (0,), "device": torch.device("cpu")}
    return Batches(pixels, targets, recipe, **options).epoch


CANDIDATES = {
    "torchvision": torchvision_epochs,
    "torchvision-device": partial(torchvision_epochs, augments=False),  # leaves to the device what we do
    "decoding": partial(our_epochs, cached=False),
    "cached": partial(our_epochs, cached=True),
    "cached-cpu": partial(our_epochs, cached=True, has_device=False),  # the host does the device's part too
}


def rate(name: str, data: Path, args: argparse.Namespace, cores: int) -> float:
    """The median over epochs. The first, which starts the workers, is left out."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    torch.set_num_threads(min(cores, torch.get_num_threads()))
    epoch = CANDIDATES[name](data, replace(RECIPES[args.recipe], batch_size=args.batch_size), args.size)
    seconds: list[float] = []
    for number in itertools.count():
        start = time.perf_counter()
        batches = sum(1 for _ in epoch(number))
        seconds.append(time.perf_counter() - start)
        if sum(seconds[1:]) > args.seconds:
            return batches * args.batch_size / statistics.median(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--camera", action="store_true", help="make 12-megapixel JPEGs of the photos")
    parser.add_argument("--recipe", default="default", choices=RECIPES)
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--images", type=int, default=256)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=1, help="for each figure, at least")
    parser.add_argument("--cores", type=int, nargs="+", default=[1, core_count()])
    parser.add_argument("--only", nargs="*", choices=CANDIDATES, default=list(CANDIDATES))
    args = parser.parse_args()

    data = photo_set(args.data, args.images, args.camera)
    print_header(f"{args.recipe} at {args.size} on {data.name}", *(f"{n} cores" for n in args.cores))
    for name in args.only:
        print_row(name, *(round(in_own_process(rate, name, data, args, n)) for n in args.cores))


if __name__ == "__main__":
    main()
