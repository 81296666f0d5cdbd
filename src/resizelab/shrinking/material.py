"""The images that `shrink` learns from, chooses on and reports on, with or without labels."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..thumbnail.folders import find_images
from ..train.data.datasets import NoLabelsError, read_classes
from ..train.data.samples import Dataset, Sample, fingerprint, split_by_class
from ..train.preparation import TrainingData, describe_data
from ..train.reporter import Reporter
from ..train.tasks.classify import Classification
from .distillation import Distillation, Lessons
from .original import Original

_CHOICE_SHARE = 0.1
_MOST_FOR_CHOICE = 5000
_LEAST_IMAGES = 5


@dataclass(frozen=True)
class Material:
    """The candidates see `training`, whose held-out part serves the choice. `held_out` is only reported."""

    training: TrainingData
    held_out: list[Sample]
    has_labels: bool


def read_material(data: Path, original: Original, seed: int, reporter: Reporter) -> Material:
    dataset, has_labels = _read(data, original)
    for note in dataset.notes:
        reporter.note(note)
    if len(dataset.train) < _LEAST_IMAGES:
        raise ValueError(f"{data} has {len(dataset.train)} training images. Give at least {_LEAST_IMAGES}.")
    digest = fingerprint(dataset.train + dataset.held_out)
    cut_by = None
    if not dataset.held_out:
        cut_by = seed if original.split_seed is None else original.split_seed
        split = Classification.split if has_labels else lambda *args: split_by_class(*args, lambda _: 0)
        dataset.train, dataset.held_out = split(dataset.train, cut_by)
        reporter.note(
            f"{data} has no held-out split: holding out {len(dataset.held_out):,} images, by seed {cut_by}."
        )
    if has_labels:
        Classification(dataset.classes).check_held_out(dataset.train + dataset.held_out)
    image_size, record = describe_data(data, dataset, digest, cut_by is not None, cut_by or 0)

    lessons = Lessons(original.model, dataset.train + ([] if has_labels else dataset.held_out), reporter)
    if not has_labels:
        dataset.train, dataset.held_out = (
            [
                sample._replace(label=dataset.classes[top])
                for sample, top in zip(split, lessons.top_classes(split), strict=True)
            ]
            for split in (dataset.train, dataset.held_out)
        )
    count = min(max(1, round(_CHOICE_SHARE * len(dataset.train))), _MOST_FOR_CHOICE)
    chosen = set(np.random.default_rng(seed).permutation(len(dataset.train))[:count].tolist())
    inner = replace(
        dataset,
        train=[sample for index, sample in enumerate(dataset.train) if index not in chosen],
        held_out=[dataset.train[index] for index in sorted(chosen)],
    )
    task = Distillation(dataset.classes, lessons, has_labels)
    return Material(TrainingData(task, inner, image_size, record), dataset.held_out, has_labels)


def _read(data: Path, original: Original) -> tuple[Dataset, bool]:
    """The data under the original's class map, and whether it has labels."""
    try:
        dataset = read_classes(data)
    except NoLabelsError:
        dataset = Dataset([], [], [])
    known, found = original.classes, set(dataset.classes)
    if known is None and len(found) == original.outputs:
        dataset.notes.append(f"Taking the outputs as {data}'s classes in order, from {dataset.classes[0]!r}.")
        return dataset, True
    if known is not None and found & set(known):
        if unknown := sorted(found - set(known)):
            raise ValueError(
                f"{data} has {len(unknown)} classes that the model lacks: "
                f"{', '.join(map(repr, unknown[:5]))}. Rename or remove them."
            )
        return replace(dataset, classes=known), True
    if data.is_dir() and not dataset.held_out and all(isinstance(s.source, Path) for s in dataset.train):
        loose = [Sample(path.relative_to(data).as_posix(), path, "") for path in find_images(data)]
        is_listed = any(not Path(str(sample.source)).is_relative_to(data) for sample in dataset.train)
        dataset = dataset if is_listed else Dataset([], loose, [])
    dataset.notes.append(f"{data} names none of the model's classes: learning from its predictions alone.")
    return replace(dataset, classes=known or [str(index) for index in range(original.outputs)]), False
