"""Use a finished run: `evaluate` and `predict`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from accelerate import PartialState

from .._core.documents import RESIZER_NAME
from .._core.spec import BASES
from ..io import load, read_config
from ..nn import Muller, Resized
from ..thumbnail.folders import find_images
from ..thumbnail.make import resolve_resizer
from .images import typical_size
from .recipes import check_number
from .reporter import Reporter
from .samples import Dataset, Sample, fingerprint, split_by_class
from .scoring import measure_cost, run_model, score
from .settings import check_runs, place
from .tasks import TASKS

PathLike = str | os.PathLike[str]


class Prediction(NamedTuple):
    image: str
    classes: list[tuple[str, float]]  # names and probabilities, likeliest first


def evaluate(
    run: PathLike, data: PathLike, *, resizer: PathLike | Muller | None = None, progress: bool = True
) -> dict[str, Any]:
    """Score a run on the held-out images of `data`, or on all of them if it has no held-out split.

    `resizer` (a file, run, preset, fixed resizer's name or `Muller`) takes the place of the run's own.
    The result has the fields of metrics.json.
    """
    reporter = Reporter(progress)
    model, config = _open_run(run, resizer)
    task = TASKS[config["settings"]["task"]](config["classes"])
    samples = _held_out(task.read(Path(data)), Path(data), config, reporter)
    task.targets(samples)  # refuses an unknown class before the long part
    result = score(model, task, samples, reporter)
    reporter.unreadable(result["unreadable"], "held-out")
    return result | measure_cost(model, model.resizer.spec.work_size or typical_size(samples, "held-out"))


def predict(run: PathLike, images: Sequence[PathLike], *, top: int = 1) -> Iterator[Prediction | OSError]:
    """Yield the `top` classes of each image file, or of each image in a folder.

    An image that cannot be read yields an error that names it, and the rest go on.
    """
    check_number("top", top, int, 1)
    if isinstance(images, str | os.PathLike):
        images = [images]
    paths = [file for path in map(Path, images) for file in (find_images(path) if path.is_dir() else [path])]
    if not paths:
        raise ValueError(f"No images in {', '.join(map(str, images))}. Name image files, or folders of them.")
    model, config = _open_run(run)
    names = config["classes"]
    for outputs, chunk in run_model(model, [Sample(str(path), path, "") for path in paths], Reporter(False)):
        yield from map(OSError, chunk.unreadable)
        for sample, logits in zip(chunk.samples, outputs.cpu(), strict=True):
            shares, indices = logits.softmax(0).topk(min(top, len(names)))
            likeliest = [(names[index], float(share)) for index, share in zip(indices, shares, strict=True)]
            yield Prediction(sample.name, likeliest)


def _open_run(run: PathLike, resizer: PathLike | Muller | None = None) -> tuple[Resized, dict[str, Any]]:
    config = read_config(Path(run))
    if missing := {"settings", "classes", "seed", "data"} - config.keys():
        raise ValueError(
            f"{run} is not a run: its config has no {min(missing)!r}. Give a folder that fit wrote."
        )
    model = load(run)
    assert isinstance(model, Resized)
    if resizer is not None:
        own = model.resizer.spec
        if resizer in BASES and not Path(str(resizer), RESIZER_NAME).exists():
            other = Muller(own.size, own.work_size, layers=0, base=str(resizer))
        else:
            other = Muller.from_spec(*resolve_resizer(resizer))
        model = Resized(model.backbone, other, mean=model.mean, std=model.std, quantize=True)
        check_runs(model, config["settings"]["model"])
    return place(model, PartialState().device), config


def _held_out(dataset: Dataset, data: Path, config: dict[str, Any], reporter: Reporter) -> list[Sample]:
    for note in dataset.notes:
        reporter.note(note)
    if dataset.held_out:
        return dataset.held_out
    trained_on = config["data"]
    if trained_on["split_by_seed"] and fingerprint(dataset.train) == trained_on["fingerprint"]:
        reporter.note(f"{data} is the run's own data: using the images that it held out.")
        return split_by_class(dataset.train, config["seed"])[1]
    if str(data.resolve()) == trained_on["path"]:
        raise ValueError(
            f"{data} has changed since the run trained on it, so its held-out images cannot be told from "
            "the rest. Give a folder of images that the run has not seen."
        )
    return dataset.train
