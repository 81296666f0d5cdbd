"""The one entry to training: a model, its data and a config in, a run out."""

import math
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from .._core import size_name
from ..data import LoaderConfig
from ..inference import Predictor, with_cost
from ..io import save
from ..nn import Cascade, Resized, to_device
from ..processes import check_same_everywhere, failing_together, on_first_process
from ..readers import Sample
from ..runs import Epoch, Metrics, RunConfig, RunFolder, Score, as_json, locked, run_files
from .checkpoint import Checkpoint
from .checkpoint_timer import CheckpointTimer
from .heap import keeping_freed_memory
from .loop import Loop
from .runtime import Runtime
from .shapes import describe_shapes, with_shapes
from .splits import TrainingData
from .tracking import tracking


@dataclass(frozen=True)
class FitResult:
    """`metrics` and `history` are the run's files. `metrics` is None if the time limit came first."""

    folder: Path
    metrics: dict[str, Any] | None
    history: list[dict[str, Any]]


def train(
    model: Resized, data: TrainingData, config: RunConfig, folder: RunFolder, runtime: Runtime
) -> FitResult:
    """Train `model`, which has no shape adaptors yet, from any checkpoint, and write its run.

    Every process must call it. Only the first touches the run and its checkpoint.
    """
    accelerator, reporter = runtime.accelerator, runtime.reporter
    check_same_everywhere(
        {**config.settings, "data": config.data.fingerprint, "eval_every": runtime.eval_every}
    )
    checkpoint = Checkpoint(folder.checkpoint, config.settings, data.contents)
    with locked_by_first_process(folder.path):
        state = on_first_process(lambda: checkpoint.read(folder.overwrite))
        metrics = on_first_process(lambda: _already_saved(folder, state, config))
        history = state["history"] if state else []
        if metrics is None:
            loop = _start_loop(model, data, config, folder, runtime, state)
            del state

            def write_checkpoint() -> None:
                latest = loop.state_dict()
                on_first_process(lambda: checkpoint.write(latest))

            with tracking(accelerator, runtime.trackers, folder.logs, config.settings, loop.trainer.done):
                timer = CheckpointTimer(runtime.deadline, runtime.checkpoint_every)
                with keeping_freed_memory(runtime.device):
                    is_done = loop.run(timer, write_checkpoint)
            history = as_json(loop.history)
            if not is_done:
                reporter.note(f"Stopped for time after {loop.position}. Run the same command to continue.")
                return FitResult(folder.path, None, history)
            trained = loop.trainer.current_model()
            metrics = on_first_process(lambda: _measure(trained, loop))
            on_first_process(lambda: save_run(folder, trained, config, data, metrics, loop.history))
            accelerator.free_memory()  # it holds each model and optimizer that it has prepared
        on_first_process(checkpoint.remove)  # last: while it is there, a further call will come and tidy up
        return FitResult(folder.path, as_json(_portable(metrics, data.contents.samples)), history)


def save_run(
    folder: RunFolder,
    model: Resized | Cascade,
    config: RunConfig,
    data: TrainingData,
    metrics: Metrics,
    history: list[Epoch],
    more_files: dict[str, bytes] | None = None,
) -> None:
    folder.check()  # hours may have passed
    files = run_files(_portable(metrics, data.contents.samples), history, data.trained_on)
    files |= more_files or {}
    save(model, folder.path, overwrite=True, config=config.to_fields(), files=files)


def locked_by_first_process(folder: Path) -> AbstractContextManager[object]:
    with failing_together():  # every machine needs the parent, for its cache of images
        folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    stack = ExitStack()
    on_first_process(lambda: stack.enter_context(locked(folder)))
    return stack


def _already_saved(folder: RunFolder, state: dict[str, Any] | None, config: RunConfig) -> Metrics | None:
    """The metrics, if a call died between saving the run and removing its checkpoint."""
    is_complete = state is not None and len(state["history"]) == config.recipe.epochs
    if state and is_complete and (run := folder.finished_run()) and as_json(run.history) == state["history"]:
        return run.metrics
    folder.check()  # now under the lock
    return None


def _start_loop(
    model: Resized,
    data: TrainingData,
    config: RunConfig,
    folder: RunFolder,
    runtime: Runtime,
    state: dict[str, Any] | None,
) -> Loop:
    settings, recipe, dataset, reporter = config.model, config.recipe, data.dataset, runtime.reporter
    model = to_device(model, runtime.device)
    if settings.shape is not None:
        stored = state["shape_settings"] if state else None
        model = to_device(with_shapes(model, settings, recipe, stored), runtime.device)
    classes = f"{len(dataset.classes)} classes, " if config.task != "quality" else ""
    held_out = f"and {len(dataset.held_out):,} held-out " if dataset.held_out else ""
    reporter.status(
        f"{len(dataset.train):,} training {held_out}images, "
        f"{classes}{size_name(config.work_size)} to {size_name(settings.size)}, {runtime.device}"
    )
    pass_size = recipe.pass_size(config.processes)
    loader = LoaderConfig(
        config.work_size,
        settings.aliased,
        recipe,
        pass_size,
        config.seed,
        folder.parent,
        runtime.accelerator,
        reporter,
        model.resizer.spec.center_crop,
    )
    eval_every = math.ceil(recipe.epochs / 2) if runtime.eval_every is None else runtime.eval_every
    loop = Loop(model, data.task, dataset.train, dataset.held_out, loader, eval_every)
    if state is not None:
        loop.load_state_dict(state)
        reporter.note(f"Continuing from {folder.checkpoint}, after {loop.position}.")
    return loop


def _measure(trained: Resized, loop: Loop) -> Metrics:
    result = loop.result or Score(metric="loss", value=loop.history[-1].loss, images=0, unreadable=[])
    metrics = with_cost(result, Predictor(trained))
    unreadable = loop.batches.unreadable + metrics.unreadable
    metrics = replace(metrics, unreadable=unreadable, crop=trained.resizer.spec.crop)
    if loop.starting_shapes is None:
        return metrics
    shapes = describe_shapes(trained)
    return replace(metrics, sizes=shapes.sizes, scales=shapes.scales, starting_shapes=loop.starting_shapes)


def _portable(metrics: Metrics, samples: Sequence[Sample]) -> Metrics:
    """A run is handed on, so it names an unreadable file without the folders above it."""
    messages = metrics.unreadable
    folders = {sample.source.parent for sample in samples if messages and isinstance(sample.source, Path)}
    for folder in sorted(filter(Path.is_absolute, folders), reverse=True):
        messages = [message.replace(f"{folder}{os.sep}", f"{folder.name}/") for message in messages]
    return replace(metrics, unreadable=messages)
