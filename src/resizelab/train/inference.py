"""Use a finished run: `evaluate` and `predict`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from accelerate import PartialState

from .._core.documents import RESIZER_NAME
from .._core.spec import FIXED_RESIZERS, fixed_resizer
from ..io import load
from ..nn import Muller, Resized
from ..thumbnail.folders import find_images
from ..thumbnail.make import resolve_resizer
from .data.images import typical_size
from .data.samples import Sample, fingerprint
from .recipes import check_number
from .reporter import Reporter
from .scoring import measure_cost, run_model, score
from .settings import check_runs, place
from .start import read_run, split_seed
from .tasks import TASKS, Prediction, Task
from .wire import Wire

PathLike = str | os.PathLike[str]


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
    samples = _held_out(task, Path(data), config, reporter)
    task.check_held_out(samples)  # before the long part
    result = score(Wire(model, config["settings"].get("aliased", False)), task, samples, reporter)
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
    task = TASKS[config["settings"]["task"]](config["classes"])
    for outputs, chunk in run_model(
        Wire(model), [Sample(str(path), path, "") for path in paths], Reporter(False)
    ):
        yield from map(OSError, chunk.unreadable)
        if chunk.samples:
            yield from task.predict(outputs, chunk.samples, top)


def _open_run(run: PathLike, resizer: PathLike | Muller | None = None) -> tuple[Resized, dict[str, Any]]:
    config = read_run(Path(run))
    model = load(run)
    assert isinstance(model, Resized)
    if resizer is not None:
        own = model.resizer.spec
        if resizer in FIXED_RESIZERS and not Path(str(resizer), RESIZER_NAME).exists():
            other = Muller.from_spec(*fixed_resizer(str(resizer), own.size, own.work_size))
        else:
            other = Muller.from_spec(*resolve_resizer(resizer))
        model = model.with_parts(resizer=other)
        check_runs(model, config["settings"]["model"])
    return place(model, PartialState().device), config


def _held_out(task: Task, data: Path, config: dict[str, Any], reporter: Reporter) -> list[Sample]:
    dataset = task.read(data)
    for note in dataset.notes:
        reporter.note(note)
    if dataset.held_out:
        return dataset.held_out
    trained_on = config["data"]
    if trained_on["split_by_seed"] and fingerprint(dataset.train) == trained_on["fingerprint"]:
        reporter.note(f"{data} is the run's own data: using the images that it held out.")
        return task.split(dataset.train, split_seed(config))[1]
    if str(data.resolve()) == trained_on["path"]:
        raise ValueError(
            f"{data} has changed since the run trained on it, so its held-out images cannot be told from "
            "the rest. Give a folder of images that the run has not seen."
        )
    return dataset.train
