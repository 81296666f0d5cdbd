"""What `fit` reads and builds before it writes anything: the start, the data and the model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._core.spec import Size
from ..io import load
from ..nn import Resized
from .data.images import typical_size
from .data.samples import Dataset, fingerprint
from .optimizer import default_lr, find_head
from .recipes import Recipe
from .reporter import Reporter
from .settings import ModelSettings, build_model
from .start import read_run
from .tasks import TASKS, Task

_START_LR_SHARE = 1 / 3  # the start has already learned this data, head included


@dataclass(frozen=True)
class Start:
    """A finished run to fine-tune."""

    config: dict[str, Any]
    model: Resized


@dataclass(frozen=True)
class TrainingData:
    task: Task
    dataset: Dataset  # with both splits
    image_size: Size  # of a typical training image
    record: dict[str, Any]  # "data" in the run's config


def read_start(run: Path) -> Start:
    config, model = read_run(run), load(run)
    assert isinstance(model, Resized)
    return Start(config, model)


def read_data(data: Path, task_name: str, split_seed: int, reporter: Reporter) -> TrainingData:
    """Check that the data can train a model, and cut a held-out split from it if it names none."""
    dataset = TASKS[task_name].read(data)
    digest = fingerprint(dataset.train + dataset.held_out)
    task = TASKS[task_name](dataset.classes)
    for note in dataset.notes:
        reporter.note(note)
    if not dataset.train:
        raise ValueError(f"{data} has a held-out split but no training images. Add a split named train.")
    task.check_training(dataset, data)
    if needs_split := not dataset.held_out:
        dataset.train, dataset.held_out = task.split(dataset.train, split_seed)
        reporter.note(
            f"{data} has no held-out split: holding out {len(dataset.held_out):,} images, "
            f"by seed {split_seed}."
        )
    task.check_held_out(dataset.held_out)  # now, rather than after training
    return TrainingData(task, dataset, *describe_data(data, dataset, digest, needs_split, split_seed))


def describe_data(
    data: Path, dataset: Dataset, digest: str, was_split: bool, split_seed: int
) -> tuple[Size, dict[str, Any]]:
    """The typical size of a training image, and the run's record. Raises if a split cannot be read."""
    typical_size(dataset.held_out, "held-out")
    image_size = typical_size(dataset.train, "training")
    record = {
        "path": str(data.resolve()),
        "fingerprint": digest,
        "split_by_seed": was_split,
        "split_seed": split_seed,
        "image_size": image_size,
    }
    return image_size, record


def build_seeded(
    settings: ModelSettings, recipe: Recipe, task: Task, start: Start | None, seed: int
) -> tuple[Resized, Recipe]:
    """Return the model before any shape adaptors, and the recipe with its learning rate settled."""
    torch.manual_seed(seed)
    model = build_model(settings, recipe, task, None if start is None else start.model)
    if recipe.head_dropout and not isinstance(find_head(model.backbone), nn.Linear | nn.Conv2d):
        raise ValueError(f"{settings.model} names no single last layer for dropout. Set head_dropout=0.")
    if recipe.lr is None:
        lr = default_lr(model.backbone, bool(settings.pretrained), recipe.optimizer)
        recipe = replace(recipe, lr=lr if start is None else lr * _START_LR_SHARE)
    return model, recipe
