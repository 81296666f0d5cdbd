"""What differs between tasks: the data, the loss and the metric. The loop knows only `Task`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from .batches import Batch
from .class_folders import read_class_folders
from .parquet import read_parquet
from .recipes import Recipe
from .samples import Dataset, Sample


class Task(Protocol):
    metric: str

    def targets(self, samples: Sequence[Sample]) -> Tensor:
        """One row a sample."""

    def loss(self, outputs: Tensor, batch: Batch, recipe: Recipe) -> Tensor:
        """The batch's mean loss."""

    def score(self, outputs: Tensor, samples: Sequence[Sample]) -> list[Any]:
        """One record an image, so that records from several processes can be joined."""

    def summarise(self, scores: list[Any]) -> float:
        """The metric, from every image's record."""


class Classification:
    """Cross-entropy, and top-1 accuracy in percent."""

    metric = "top1"

    def __init__(self, classes: Sequence[str]) -> None:
        self._index = {name: index for index, name in enumerate(classes)}

    @staticmethod
    def read(data: Path) -> Dataset:
        if not data.exists():
            raise FileNotFoundError(f"{data} does not exist. Give class folders or Parquet files.")
        if data.is_file():
            if data.suffix.lower() != ".parquet":
                raise ValueError(f"{data} is a file. Give a folder of classes or a .parquet file.")
            return read_parquet(data.parent, [data])
        dataset = read_class_folders(data)
        if not dataset.train and not dataset.held_out:
            files = [f for f in sorted(data.rglob("*.parquet")) if not f.name.startswith(".")]
            dataset = read_parquet(data, files)
        if not dataset.train and not dataset.held_out:
            raise ValueError(
                f"Found no labelled images in {data}. Put each class's images in a folder of its "
                f"own, such as {data / 'cat' / '1.jpg'}, or give Parquet files."
            )
        return dataset

    def targets(self, samples: Sequence[Sample]) -> Tensor:
        if unknown := sorted({sample.label for sample in samples} - self._index.keys()):
            raise ValueError(
                f"The held-out images have {len(unknown)} classes that the training images lack: "
                f"{', '.join(map(repr, unknown[:5]))}. Rename or remove them."
            )
        return torch.tensor([self._index[sample.label] for sample in samples], dtype=torch.int64)

    def loss(self, outputs: Tensor, batch: Batch, recipe: Recipe) -> Tensor:
        def against(targets: Tensor) -> Tensor:
            smoothing = recipe.label_smoothing
            return F.cross_entropy(outputs, targets, reduction="none", label_smoothing=smoothing)

        losses = against(batch.targets)
        if recipe.mixup:
            losses = against(batch.targets.roll(1)).lerp(losses, batch.own_share)
        return losses.mean()

    def score(self, outputs: Tensor, samples: Sequence[Sample]) -> list[bool]:
        return (outputs.argmax(1).cpu() == self.targets(samples)).tolist()

    def summarise(self, scores: list[bool]) -> float:
        return 100 * sum(scores) / len(scores)


TASKS = {"classify": Classification}
