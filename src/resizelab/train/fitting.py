"""`fit`: check everything, read the data, run the loop and write the run."""

import math
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from .._core.choices import check_choice
from .._core.spec import Size, SizeLike, as_size
from ..nn import Resized
from ..shape import budget_text
from .checkpoint import Checkpoint
from .data.feed import Feed
from .data.images import default_work_size
from .loop import Loop
from .pace import CHECKPOINT_EVERY, Pace
from .preparation import TrainingData, build_seeded, read_data, read_start
from .processes import (
    check_same_everywhere,
    failing_together,
    launcher_overrides,
    on_first_process,
    start_accelerator,
)
from .recipes import check_number, resolve_recipe
from .reporter import Reporter
from .run_folder import RunFolder
from .scoring import measure_cost
from .settings import ModelSettings, place
from .shapes import describe_shapes, with_shapes
from .start import check_start, split_seed
from .tasks import TASKS
from .tracking import tracker_names, tracking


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
    checkpoint_every: float = CHECKPOINT_EVERY,
    log_with: str | Sequence[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **overrides: Any,
) -> FitResult:
    """Train the network called `model` with its resizer on `data`, and write the run to `out`.

    `overrides` replace values of the named recipe, such as `epochs=5` or `lr=1e-3`. Calling it again
    continues an unfinished run. docs/training.md and docs/scale.md explain every argument.
    """
    limit = math.inf if time_limit is None else check_number("time_limit", time_limit, float, 0)
    deadline = time.monotonic() + limit
    checkpoint_every = check_number("checkpoint_every", checkpoint_every, float, 0)
    trackers = tracker_names(log_with)
    seed = check_number("seed", seed, int, 0, 2**32 - 1)
    check_choice("task", task, tuple(TASKS))
    settings = ModelSettings(
        model=model,
        size=as_size(size),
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
    values = resolve_recipe(recipe, launcher_overrides() | overrides, TASKS[task].default_recipe)
    if eval_every is None:
        eval_every = math.ceil(values.epochs / 2)
    eval_every = check_number("eval_every", eval_every, int, 0)
    accelerator = start_accelerator(mixed_precision)
    pass_size = values.pass_size(accelerator.num_processes)
    reporter = Reporter(progress, silent=not accelerator.is_main_process)
    folder = RunFolder(_default_folder(Path(data), settings) if out is None else Path(out), overwrite)
    on_first_process(lambda: folder.check_before_reading(Path(data)))

    earlier = None if start is None else on_first_process(lambda: read_start(Path(start)))
    with failing_together():
        # Any other split would hold out images that the start has trained on.
        found = read_data(Path(data), task, seed if earlier is None else split_seed(earlier.config), reporter)
        if start is not None and earlier is not None:
            check_start(Path(start), earlier.config, task, model, found.dataset.classes)
        work_size = settings.work_size or default_work_size(settings.size, found.image_size)
        settings = replace(settings, work_size=work_size)
        network, values = build_seeded(settings, values, found.task, earlier, seed)
    chosen = {
        "task": task,
        **asdict(settings),
        "start": None if earlier is None else earlier.config["weights_crc32"],
        "recipe": recipe,
        **asdict(values),
        "seed": seed,
        "mixed_precision": accelerator.mixed_precision,
        "processes": accelerator.num_processes,
    }
    feed = Feed(work_size, aliased, values, pass_size, seed, folder.parent, accelerator, reporter)
    job = _Job(folder, found, settings, feed, chosen, eval_every, trackers)
    return job.run(place(network, accelerator.device), deadline, checkpoint_every)


@dataclass
class _Job:
    """The part of `fit` that writes. Only the first process touches the run and its checkpoint."""

    folder: RunFolder
    data: TrainingData
    settings: ModelSettings
    feed: Feed
    chosen: dict[str, Any]  # "settings" in the run's config
    eval_every: int
    trackers: list[str]

    def __post_init__(self) -> None:
        identity = {**self.chosen, "data": self.data.record["fingerprint"]}
        check_same_everywhere({**identity, "eval_every": self.eval_every})
        self._checkpoint = Checkpoint(self.folder.checkpoint, self.folder.drafts, identity)

    def run(self, model: Resized, deadline: float, checkpoint_every: float) -> FitResult:
        with failing_together():
            self.folder.make_parent()  # on every machine, for its cache of images
        with ExitStack() as stack:
            on_first_process(lambda: stack.enter_context(self.folder.claimed()))
            state = on_first_process(lambda: self._checkpoint.read(self.folder.overwrite))
            history = state["history"] if state else []
            if (metrics := on_first_process(lambda: self._already_saved(history))) is not None:
                return FitResult(self.folder.path, metrics, history)
            loop = self._start_loop(model, state)
            del state
            accelerator = self.feed.accelerator
            with tracking(accelerator, self.trackers, self.folder.logs, self.chosen, loop.trainer.done):
                is_done = loop.run(Pace(deadline, checkpoint_every), lambda: self._write_checkpoint(loop))
            if not is_done:
                self.feed.reporter.note(
                    f"Stopped for time after {loop.position}. Run the same command to continue."
                )
                return FitResult(self.folder.path, None, loop.history)
            trained = loop.trainer.current_model()
            return FitResult(
                self.folder.path, on_first_process(lambda: self._save(trained, loop)), loop.history
            )

    def _already_saved(self, history: list[dict[str, Any]]) -> dict[str, Any] | None:
        """The metrics, if a call died between saving the run and removing its checkpoint."""
        metrics = self.folder.saved_metrics(history) if len(history) == self.feed.recipe.epochs else None
        if metrics is None:
            self.folder.check()  # now under the lock
        else:
            self.folder.finish()
        return metrics

    def _start_loop(self, model: Resized, state: dict[str, Any] | None) -> Loop:
        feed, dataset, device = self.feed, self.data.dataset, self.feed.accelerator.device
        if self.settings.shape is not None:
            stored = state["shape_settings"] if state else None
            model = place(with_shapes(model, self.settings, feed.recipe, stored), device)
        classes = f"{len(dataset.classes)} classes, " if self.chosen["task"] != "quality" else ""
        feed.reporter.status(
            f"{len(dataset.train):,} training and {len(dataset.held_out):,} held-out images, "
            f"{classes}{_show(feed.work_size)} to {_show(self.settings.size)}, {device}"
        )
        loop = Loop(model, self.data.task, dataset.train, dataset.held_out, feed, self.eval_every)
        if state is not None:
            loop.load_state_dict(state)
            feed.reporter.note(f"Continuing from {self._checkpoint.path}, after {loop.position}.")
        return loop

    def _write_checkpoint(self, loop: Loop) -> None:
        state = loop.state_dict()
        on_first_process(lambda: self._checkpoint.write(state))

    def _save(self, trained: Resized, loop: Loop) -> dict[str, Any]:
        metrics = {**loop.result, **measure_cost(trained, self.feed.work_size)}
        metrics["unreadable"] = loop.batches.unreadable + loop.result["unreadable"]
        if loop.starting_shapes is not None:
            metrics |= {**describe_shapes(trained), "starting_shapes": loop.starting_shapes}
        config = {
            "settings": self.chosen,
            "seed": self.feed.seed,
            "classes": self.data.dataset.classes,
            "data": self.data.record,
        }
        self.folder.save(trained, config, metrics, loop.history)
        self.folder.finish()
        return metrics


def _default_folder(data: Path, settings: ModelSettings) -> Path:
    name = f"{data.resolve().stem}-{settings.model}-{_show(settings.size)}"
    return Path("runs", re.sub(r"[^\w.-]", "_", name))


def _show(size: Size) -> str:
    return str(size[0]) if size[0] == size[1] else f"{size[0]}x{size[1]}"
