"""torchvision's `DataLoader` with a recipe's augmentation, and the photos that the loading benchmarks use."""

import itertools
import multiprocessing
import shutil
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.io import decode_image
from torchvision.transforms import InterpolationMode, v2

from resizelab.runs import Recipe

CAMERA = (4000, 3000)
_DRAFT_BYTES = 2**19  # Pillow can decode a large JPEG at reduced scale; torchvision is quicker on small ones

warnings.filterwarnings("ignore", ".*(DataLoader will create|deprecated)")


def _read(path: str, size: int) -> torch.Tensor:
    if Path(path).stat().st_size < _DRAFT_BYTES:
        return decode_image(path, "RGB")
    with Image.open(path) as image:
        image.draft("RGB", (size, size))
        return v2.functional.pil_to_tensor(image)


def _transform(recipe: Recipe, size: int) -> v2.Compose:
    """On uint8, each step on whichever of tensors and PIL images is quicker. Mixup is left to the device."""
    square, area = (size, size), (recipe.crop_area, 1)
    steps = [v2.RandomResizedCrop(square, area) if recipe.crop_area < 1 else v2.Resize(square)]
    if recipe.randaugment:
        random = v2.RandAugment(2, round(recipe.randaugment), interpolation=InterpolationMode.BILINEAR)
        steps += [v2.ToPILImage(), random, v2.PILToTensor()]
    if recipe.shift:
        shift = v2.RandomCrop(size, round(recipe.shift * size), padding_mode="reflect")
        steps += [torch.Tensor.contiguous, shift]  # padding is slower on channels-last
    if recipe.flip:
        steps.append(v2.RandomHorizontalFlip())
    if recipe.jitter:
        steps.append(v2.ColorJitter(recipe.jitter, recipe.jitter))
    return v2.Compose(steps)


def plain_loader(folder: Path, recipe: Recipe, size: int, workers: int) -> DataLoader:
    """Batches of uint8 (N, 3, size, size) images."""
    images = ImageFolder(folder, _transform(recipe, size), loader=partial(_read, size=size))
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    return DataLoader(images, recipe.batch_size, shuffle=True, drop_last=True, **options)


def photo_set(source: Path, count: int, camera: bool) -> Path:
    """`count` training images from the class folders in `source`, and one of each class held out.

    With `camera`, each is a 12-megapixel mosaic of its class's photos. The set is kept for the next call.
    """
    root = Path(tempfile.gettempdir(), "resizelab-photos", f"{source.name}-{count}{'-camera' * camera}")
    if root.exists():
        return root
    draft, random = root.with_suffix(".part"), np.random.default_rng(0)
    classes = [sorted(folder.iterdir()) for folder in sorted((source / "train").iterdir())]
    by_turns = [files[at] for at in range(max(map(len, classes))) for files in classes if at < len(files)]
    for number, file in enumerate(by_turns[: len(classes) + count]):
        target = draft / ("val" if number < len(classes) else "train") / file.parent.name / file.name
        target.parent.mkdir(parents=True, exist_ok=True)
        if camera:
            _mosaic(random.choice(sorted(file.parent.iterdir()), 12)).save(target, "jpeg", quality=92)
        else:
            shutil.copyfile(file, target)
    return draft.rename(root)


def _mosaic(files: list[Path]) -> Image.Image:
    """Tiles at twice their size, which gives about a camera's 3 MB."""
    side, canvas = 500, Image.new("RGB", CAMERA)
    tiles = itertools.cycle([Image.open(file).resize((side, side)) for file in files])
    for corner in itertools.product(*(range(0, length, side) for length in CAMERA)):
        canvas.paste(next(tiles), corner)
    return canvas


def in_own_process(function: Callable, *args: object) -> object:
    """So that no candidate inherits another's threads, caches or heap."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *args).result()
