"""`fit`: check everything, read the data, run the loop and write the run."""

import json
import math
import os
import re
import tempfile
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from accelerate.utils import gather_object

from .._core.choices import check_choice
from .._core.documents import CONFIG_NAME
from .._core.spec import Size, SizeLike, as_size
from ..io import check_model_destination, load, save
from ..nn import Resized
from ..shape import budget_text
from .checkpoint import Checkpoint
from .data.feed import Feed, own_share
from .data.images import default_work_size, typical_size
from .data.samples import Dataset, fingerprint
from .loop import Loop
from .optimizer import default_lr
from .recipes import Recipe, check_number, resolve_recipe
from .reporter import Reporter
from .scoring import measure_cost
from .settings import ModelSettings, build_model, place
from .shapes import describe_shapes, with_shapes
from .start import check_start, read_run, split_seed
from .tasks import TASKS, Task
from .trainer import Trainer

METRICS_NAME = "metrics.json"
HISTORY_NAME = "history.json"


@dataclass(frozen=True)
class FitResult:
    """`metrics` and `history` are the run's files. `metrics` is None if the time limit came first."""

    folder: Path
    metrics: dict[str, Any] | None
    history: list[dict[str, Any]]


def fit(
    data: str | os.PathLike[str],
    model: str,
    size: SizeLike,
    out: str | os.PathLike[str] | None = None,
    *,
    work_size: SizeLike | None = None,
    resizer: str = "muller",
    resizer_options: Mapping[str, Any] | None = None,
    aliased: bool = False,
    jpeg_quality: int | None = None,
    task: str = "classify",
    start: str | os.PathLike[str] | None = None,
    pretrained: bool | None = None,
    width: float | None = None,
    shape: str | None = None,
    budget: str | float | None = None,
    shape_options: Mapping[str, Any] | None = None,
    recipe: str = "default",
    seed: int = 0,
    mixed_precision: str | None = None,
    eval_every: int | None = None,
    time_limit: float | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **overrides: Any,
) -> FitResult:
    """Train the network called `model` with its resizer on `data`, and write the run to `out`.

    `overrides` replace values of the named recipe, such as `epochs=5` or `lr=1e-3`. Calling it again
    continues an unfinished run. docs/training.md explains every argument.
    """
    limit = math.inf if time_limit is None else check_number("time_limit", time_limit, float, 0)
    deadline = time.monotonic() + limit
    size = as_size(size)
    seed = check_number("seed", seed, int, 0, 2**32 - 1)
    check_choice("task", task, tuple(TASKS))
    settings = ModelSettings(
        model=model,
        size=size,
        work_size=None if work_size is None else as_size(work_size, "work_size"),
        pretrained=pretrained,
        resizer=resizer,
        resizer_options=resizer_options or {},
        aliased=aliased,
        jpeg_quality=jpeg_quality,
        width=width,
        shape=shape,
        budget=None if budget is None else budget_text(budget),
        shape_options=shape_options or {},
    )
    values = resolve_recipe(recipe, overrides, TASKS[task].default_recipe)
    if eval_every is None:
        eval_every = math.ceil(values.epochs / 2)
    eval_every = check_number("eval_every", eval_every, int, 0)
    data = Path(data)
    folder = _default_folder(data, model, size) if out is None else Path(out)
    check_model_destination(folder, overwrite)
    if not overwrite and (folder / CONFIG_NAME).exists():  # `save` alone would replace it
        raise FileExistsError(f"{folder} holds a saved model. Choose another --out, or pass --overwrite.")
    if data.resolve().is_relative_to(folder.resolve()):
        raise ValueError(
            f"The data, {data}, lies inside {folder}, which the run replaces. Choose another --out."
        )
    accelerator = _start_accelerator(mixed_precision, values)
    reporter = Reporter(progress, silent=not accelerator.is_main_process)

    dataset = TASKS[task].read(data)
    source = {"path": str(data.resolve()), "fingerprint": fingerprint(dataset.train + dataset.held_out)}
    objective = TASKS[task](dataset.classes)
    first, start_checksum, cut_by = None, None, seed
    if start is not None:
        earlier = read_run(Path(start))
        check_start(Path(start), earlier, task, model, dataset.classes)
        # Any other split would hold out images that the start has trained on.
        first, start_checksum, cut_by = load(start), earlier["weights_crc32"], split_seed(earlier)
    assert first is None or isinstance(first, Resized)
    was_split = _complete(dataset, objective, data, cut_by, reporter)
    objective.check_held_out(dataset.held_out)  # now, rather than after training
    typical_size(dataset.held_out, "held-out")
    usual = default_work_size(size, typical_size(dataset.train, "training"))
    work_size = settings.work_size or usual
    settings = replace(settings, work_size=work_size)

    torch.manual_seed(seed)
    network = place(build_model(settings, values, objective, first), accelerator.device)
    if values.lr is None:
        values = replace(values, lr=default_lr(network.backbone, bool(settings.pretrained), values.optimizer))
    chosen = {
        "task": task,
        **asdict(settings),
        "start": start_checksum,
        "recipe": recipe,
        **asdict(values),
        "seed": seed,
        "mixed_precision": accelerator.mixed_precision,
        "processes": accelerator.num_processes,
    }
    checkpoint = Checkpoint(folder.resolve(), {**chosen, "data": source["fingerprint"]})
    state = checkpoint.read(overwrite)
    _check_writable(checkpoint.path.parent)
    starting_shapes = None
    if shape is not None:
        network = place(
            with_shapes(network, settings, values, state and state["shape_settings"]), accelerator.device
        )
        starting_shapes = describe_shapes(network)

    reporter.status(
        f"{len(dataset.train):,} training and {len(dataset.held_out):,} held-out images, "
        f"{len(dataset.classes)} classes, {_show(work_size)} to {_show(size)}, {accelerator.device}"
    )
    share = values.batch_size // accelerator.num_processes
    feed = Feed(work_size, aliased, values, share, seed, checkpoint.path.parent, accelerator, reporter)
    batches = objective.batches(dataset.train, feed)
    trainer = Trainer(network, objective, values, values.epochs * batches.steps, accelerator)
    held_out = own_share(dataset.held_out, accelerator)
    loop = Loop(
        trainer,
        objective,
        batches,
        held_out,
        values.epochs,
        eval_every,
        seed,
        checkpoint,
        accelerator,
        reporter,
        starting_shapes,
        aliased,
    )
    if state is not None:
        loop.resume(state)
        del state
    if not loop.run(deadline):
        reporter.note(f"Stopped for time after epoch {len(loop.history)}. Run the same command to continue.")
        accelerator.wait_for_everyone()
        return FitResult(folder, None, loop.history)

    trained = trainer.current_model()
    cost = gather_object([measure_cost(trained, work_size)])[0]
    metrics = {**loop.result, **cost, "unreadable": batches.unreadable + loop.result["unreadable"]}
    if shape is not None:
        metrics |= {**describe_shapes(trained), "starting_shapes": loop.starting_shapes}
    if accelerator.is_main_process:
        config = {
            "settings": chosen,
            "seed": seed,
            "classes": dataset.classes,
            "data": {**source, "split_by_seed": was_split, "split_seed": cut_by},
        }
        files = {METRICS_NAME: _json(metrics), HISTORY_NAME: _json(loop.history)}
        save(trained, folder, overwrite=overwrite, config=config, files=files)
        checkpoint.remove()
    accelerator.wait_for_everyone()
    return FitResult(folder, metrics, loop.history)


def _default_folder(data: Path, model: str, size: Size) -> Path:
    return Path("runs", re.sub(r"[^\w.-]", "_", f"{data.resolve().stem}-{model}-{_show(size)}"))


def _show(size: Size) -> str:
    return str(size[0]) if size[0] == size[1] else f"{size[0]}x{size[1]}"


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"


def _check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"Cannot write in {folder}: {error.strerror}. Choose another --out.") from error


def _start_accelerator(mixed_precision: str | None, recipe: Recipe) -> Accelerator:
    """`mixed_precision=None` takes what `accelerate launch` was given."""
    if mixed_precision is not None:
        check_choice("mixed_precision", mixed_precision, ("no", "bf16", "fp16"))
    AcceleratorState._reset_state()  # or the process keeps its first run's precision
    accelerator = Accelerator(mixed_precision=mixed_precision)
    if accelerator.mixed_precision == "fp16" and accelerator.device.type == "cpu":
        raise ValueError("fp16 needs a GPU, and none was found. Use bf16, or no mixed precision.")
    processes = accelerator.num_processes
    if recipe.batch_size % processes or recipe.batch_size < 2 * processes:
        raise ValueError(
            f"batch_size {recipe.batch_size} cannot be shared by {processes} processes. "
            f"Use a multiple of {processes}, and at least {2 * processes}."
        )
    return accelerator


def _complete(dataset: Dataset, task: Task, data: Path, seed: int, reporter: Reporter) -> bool:
    """Check that the data can train a model, and say whether a held-out split had to be cut from it."""
    for note in dataset.notes:
        reporter.note(note)
    if not dataset.train:
        raise ValueError(f"{data} has a held-out split but no training images. Add a split named train.")
    task.check_training(dataset, data)
    if dataset.held_out:
        return False
    dataset.train, dataset.held_out = task.split(dataset.train, seed)
    reporter.note(
        f"{data} has no held-out split: holding out {len(dataset.held_out):,} images, by seed {seed}."
    )
    return True
