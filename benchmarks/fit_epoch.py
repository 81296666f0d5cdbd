"""Epochs of `fit`, against a plain timm loop with the same network, input size and augmentation.

    python benchmarks/fit_epoch.py DATA [--camera] [--model NAME] [--size N] [--images N]

DATA has class folders under train/. "First" is the whole of a call but its later epochs: it includes building
the network, reading the images and saving the result.
"""

import argparse
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from plain_loader import in_own_process, photo_set, plain_loader
from timing import print_header, print_row

from resizelab import fit
from resizelab.runs import Recipe
from resizelab.thumbnail import core_count
from resizelab.train.heap import keeping_freed_memory


def plain_loop(data: Path, args: argparse.Namespace, out: Path, workers: int) -> list[float]:
    recipe = Recipe()
    loader = plain_loader(data / "train", recipe, args.size, workers)
    model = timm.create_model(args.model, pretrained=True, num_classes=len(loader.dataset.classes))
    model = model.to(memory_format=torch.channels_last)
    mean, std = (255 * torch.tensor(model.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, weight_decay=recipe.weight_decay, fused=True)
    seconds = []
    for _ in range(args.epochs):
        start = time.perf_counter()
        for images, labels in loader:
            inputs = images.to(torch.float32, memory_format=torch.channels_last).sub_(mean).div_(std)
            F.cross_entropy(model(inputs), labels, label_smoothing=recipe.label_smoothing).backward()
            optimizer.step()
            optimizer.zero_grad()
        seconds.append(time.perf_counter() - start)
    torch.save(model.state_dict(), out)
    return seconds


def with_our_heap(*arguments: object) -> list[float]:
    """The plain loop with `fit`'s settings of `malloc`, to show how much of the gain is theirs."""
    with keeping_freed_memory(torch.device("cpu")):
        return plain_loop(*arguments, workers=core_count())


def with_fit(data: Path, args: argparse.Namespace, out: Path, **options: object) -> list[float]:
    result = fit(
        data, args.model, args.size, out, epochs=args.epochs, eval_every=0, progress=False, **options
    )
    return [epoch["seconds"] for epoch in result.history]


def timed(train, data: Path, args: argparse.Namespace) -> tuple[float, float]:
    """Seconds of the first epoch, and of a later one."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        _, *later = train(data, args, Path(folder, "run"))
        return time.perf_counter() - start - sum(later), statistics.median(later)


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
    print_header(f"{args.model} at {args.size} on {data.name}", "First epoch, s", "Later epoch, s")
    for name in args.only:
        print_row(name, *in_own_process(timed, CANDIDATES[name], data, args))


if __name__ == "__main__":
    main()
