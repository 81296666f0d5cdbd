"""Epochs of `fit`, against a plain timm loop with the same network, input size and augmentation.

    python benchmarks/fit_epoch.py DATA [--camera] [--model NAME] [--size N] [--images N]

DATA has class folders under train/. The first epoch counts from the call, so it includes building the network
and, for `fit`, checking the data, the crop search and filling the cache. Each candidate returns the times at
which its epochs ended.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from plain_loader import in_own_process, photo_set, plain_loader
from timing import print_header, print_row

from resizelab import fit
from resizelab.runs import Recipe
from resizelab.thumbnail import core_count
from resizelab.train.heap import keeping_freed_memory
from resizelab.train.loop import Loop


def plain_loop(data: Path, args: argparse.Namespace, out: Path, workers: int) -> list[float]:
    recipe = Recipe()
    loader = plain_loader(data / "train", recipe, args.size, workers)
    model = timm.create_model(args.model, pretrained=True, num_classes=len(loader.dataset.classes))
    model = model.to(memory_format=torch.channels_last)
    mean, std = (255 * torch.tensor(model.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, weight_decay=recipe.weight_decay, fused=True)
    ends = []
    for _ in range(args.epochs):
        for images, labels in loader:
            inputs = images.to(torch.float32, memory_format=torch.channels_last).sub_(mean).div_(std)
            F.cross_entropy(model(inputs), labels, label_smoothing=recipe.label_smoothing).backward()
            optimizer.step()
            optimizer.zero_grad()
        ends.append(time.perf_counter())
    torch.save(model.state_dict(), out)
    return ends


def with_our_heap(*arguments: object) -> list[float]:
    """The plain loop with `fit`'s settings of `malloc`, to show how much of the gain is theirs."""
    with keeping_freed_memory(torch.device("cpu")):
        return plain_loop(*arguments, workers=core_count())


def with_fit(data: Path, args: argparse.Namespace, out: Path, **options: object) -> list[float]:
    ends, end_epoch = [], Loop._end_epoch
    Loop._end_epoch = lambda *arguments: ends.append(time.perf_counter()) or end_epoch(*arguments)
    fit(data, args.model, args.size, out, epochs=args.epochs, eval_every=0, progress=False, **options)
    return ends


def timed(train, data: Path, args: argparse.Namespace) -> tuple[float, float, float]:
    """Seconds of the first epoch, of a later one, and of the whole call."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        ends = train(data, args, Path(folder, "run"))
        return ends[0] - start, np.median(np.diff(ends)), time.perf_counter() - start


CANDIDATES = {
    "workers": partial(plain_loop, workers=core_count()),
    "no-workers": partial(plain_loop, workers=0),
    "our-heap": with_our_heap,
    "fit": with_fit,
    "no-crop-search": partial(with_fit, crop_search=0),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--camera", action="store_true", help="make 12-megapixel JPEGs of the photos")
    parser.add_argument("--model", default="mobilenetv3_small_100.lamb_in1k")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--images", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--only", nargs="*", choices=CANDIDATES, default=list(CANDIDATES))
    args = parser.parse_args()

    data = photo_set(args.data, args.images, args.camera)
    print_header(f"{args.model} at {args.size} on {data.name}", "First, s", "Later, s", "Whole call, s")
    for name in args.only:
        print_row(name, *in_own_process(timed, CANDIDATES[name], data, args))


if __name__ == "__main__":
    main()
