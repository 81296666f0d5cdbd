"""`shrink`: screen what needs no training, train the few students that could win, and keep the best."""

import copy
import hashlib
import json
import os
import re
import shutil
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from ..._core import SizeLike, check_number
from ...data import DataSource, data_name, reusing_decoded
from ...io import ModelSource, UnnamedNetworkWarning, load
from ...models import at_size
from ...nn import Resized, to_device
from ...processes import failing_together, on_first_process
from ...report import write_report
from ...runs import Comparison, ComparisonFolder, Epoch, Run, RunConfig, RunFolder, as_json
from ...train import Runtime, TrainingData, locked_by_first_process, override_recipe, start_runtime, train
from .candidates import Design, Designs, settings_of
from .curve import write_curve
from .distillation import Distillation, TeacherOutputs
from .limits import Budget, BudgetLike, Limit, read_limits
from .original import open_original
from .outcome import Evaluator, NothingCheaperError
from .search import Search
from .splits import read_splits


@dataclass(frozen=True)
class ShrinkResult:
    """`runs` gives the metrics of each run, by its folder. A time limit may leave some out."""

    folder: Path
    runs: dict[Path, dict[str, Any]]

    @property
    def metrics(self) -> dict[str, Any] | None:
        """Those of the last run."""
        return next(reversed(self.runs.values()), None)


def shrink(
    model: ModelSource,
    data: DataSource,
    budget: BudgetLike | Sequence[BudgetLike] | None = None,
    out: str | os.PathLike[str] | None = None,
    max_loss: float | None = None,
    preprocess: Any = None,
    *,
    weights: str | os.PathLike[str] | None = None,
    classes: Sequence[str] | None = None,
    size: SizeLike | None = None,
    cascade: bool = True,
    epochs: int | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    mixed_precision: str | None = None,
    time_limit: float | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **overrides: Any,
) -> ShrinkResult:
    """Find the cheapest model within a loss of accuracy, or the most accurate one within a budget.

    It is written as a run, with its report and ONNX file. If nothing cheaper holds, a `ValueError` says so.

    Args:
        model: A trained classifier, as `open_model` takes it. It is not changed.
        data: Images with or without labels, in any layout that `fit` takes, or a torch `Dataset`.
        budget: Such as "50%" of the MACs, "1.2GMAC", "200MB" or "8ms". Several give a run each, and a curve.
        out: The folder to write. By default runs/DATA-small.
        max_loss: The points of top-1 accuracy that may be lost. Without a budget, the default is 1.
        preprocess: The model's evaluation transform, as for `open_model`.
        weights: A checkpoint, as for `open_model`.
        classes: The names of the outputs, in order, as for `open_model`.
        size: The input's size, in place of that of the model's own preprocessing.
        cascade: Whether the result may be a `Cascade`, whose cost depends on the image.
        epochs: For each student; 0 trains nothing. By default the run's, or 15.
        seed: For the splits, order and augmentation.
        device: Such as "cpu" or "cuda:1". By default, the one that Accelerate chooses.
        mixed_precision: "no", "bf16" or "fp16", for training.
        time_limit: Seconds after which training stops. The same call continues it.
        overwrite: Replace a finished run.
        progress: Whether to show progress.
        **overrides: Values in place of the training recipe's, such as `lr=1e-3`.

    Example:
        >>> result = rl.shrink("resnet50.a1_in1k", "photos", max_loss=1, out="small")  # doctest: +SKIP
        >>> result.metrics["shrink"]["verdict"]  # doctest: +SKIP
    """
    limits, seed = read_limits(budget, max_loss, cascade), check_number("seed", seed, int, 0, 2**32 - 1)
    if epochs is not None and check_number("epochs", epochs, int, 0):
        overrides["epochs"] = epochs
    path = data_name(data)
    out = Path("runs", f"{path.resolve().stem.replace(' ', '-')}-small") if out is None else Path(out)
    whole, folders = RunFolder(out, overwrite), _folders(limits, out, overwrite)
    for source in (Path(each) for each in (model, weights) if isinstance(each, str | os.PathLike)):
        if source.exists() and source.resolve().is_relative_to(out.resolve()):
            raise ValueError(f"The original, {source}, would be replaced by {out}. Choose another --out.")
    runtime = start_runtime(
        device=device, mixed_precision=mixed_precision, time_limit=time_limit, eval_every=0, progress=progress
    )
    with locked_by_first_process(out), reusing_decoded():
        curve = ComparisonFolder(out, {"command": "shrink"}) if len(limits) > 1 else None
        on_first_process(lambda: whole.check_before_reading(path) if curve is None else curve.open({}))
        with failing_together():
            original = open_original(
                model, runtime.device, size, preprocess=preprocess, weights=weights, classes=classes
            )
            recipe = override_recipe(original.recipe, overrides)
            if recipe.mixup:
                raise ValueError(
                    "The original's outputs are for whole images, so shrink takes no mixup. Set mixup=0."
                )
            recipe.pass_size(runtime.accelerator.num_processes)  # raises if the batch cannot be cut
            splits = read_splits(data, original, limits[0], epochs, seed, runtime.reporter)
        original.model.classes = splits.classes
        config = RunConfig(
            task="classify",
            model=settings_of(original.model, original.name),
            recipe=recipe,
            recipe_name="shrink" if splits.training.dataset.train else "shrink, untrained",
            classes=splits.classes,
            data=splits.training.record(out),
            seed=seed,
            start=original.checksum,
            mixed_precision=runtime.accelerator.mixed_precision,
            processes=runtime.accelerator.num_processes,
        )
        designs = Designs(original.model, splits.training.image_size)
        work = Work(
            Search(designs, splits, recipe.crop_search, seed, runtime.reporter), config, whole, runtime
        )
        on_first_process(lambda: work.search.check(limits))
        is_saved = {
            limit: on_first_process(partial(work.is_saved, limit, folders[limit])) for limit in limits
        }
        done: dict[Path, dict[str, Any]] = {}

        def draw_curve() -> None:
            if curve is not None:
                on_first_process(
                    lambda: write_curve(curve, list(map(Run, done)), config.model.model, path, seed)
                )

        if not on_first_process(partial(Comparison.is_in, out)):
            draw_curve()  # marks the folder as ours
        for limit, folder in folders.items():
            if not is_saved[limit] and not work.shrink(limit, folder):
                return ShrinkResult(out, done)
            done[folder.path] = on_first_process(partial(_report, folder.path, path))
            draw_curve()
        on_first_process(work.tidy)
    return ShrinkResult(out, done)


def _report(run: Path, data: Path) -> dict[str, Any]:
    write_report(run, data=data)
    return dict(as_json(Run(run).metrics))


def _folders(limits: Sequence[Limit], out: Path, overwrite: bool) -> dict[Limit, RunFolder]:
    if len(limits) == 1:
        return {limits[0]: RunFolder(out, overwrite)}
    budgets = [limit for limit in limits if isinstance(limit, Budget)]
    return {budget: RunFolder(out / budget.text.replace("%", "percent"), overwrite) for budget in budgets}


def _take_over(network: torch.nn.Module, weights: dict[str, torch.Tensor]) -> None:
    """All but what depends on the input's size, such as a transformer's position embedding."""
    own = network.state_dict()  # carries the layers' version numbers, which some networks require
    own |= {name: each for name, each in weights.items() if name in own and own[name].shape == each.shape}
    network.load_state_dict(own)


class Work:
    """Only the first process searches and decides. All of them train."""

    def __init__(self, search: Search, config: RunConfig, out: RunFolder, runtime: Runtime) -> None:
        self.search, self._config, self._runtime = search, config, runtime
        self._scratch = out.candidates / self._digest()
        self.evaluator = Evaluator(search)
        self._histories: dict[Design, list[Epoch]] = {}

    def is_saved(self, limit: Limit, folder: RunFolder) -> bool:
        """Whether an earlier call wrote this very run. Raises if something else is in its way."""
        run = folder.finished_run()
        is_own = bool(run and run.metrics.shrink and run.metrics.shrink.inputs == self._digest(limit))
        if is_own and not folder.overwrite:
            return True
        folder.check_before_reading(self.search.splits.training.path)
        folder.check()
        return False

    def shrink(self, limit: Limit, folder: RunFolder) -> bool:
        """Search, and save the winner. False if the time limit came first."""
        on_first_process(self.search.screen)
        previous = None
        while (design := on_first_process(partial(self.search.next_student, limit))) is not None:
            if not self.add_student(design, previous):
                return False
            previous = design
        on_first_process(partial(self._conclude, limit, folder))
        return True

    def add_student(self, design: Design, start: Design | None) -> bool:
        """Train it, unless an earlier call has. False if the time limit came first."""
        run = self._scratch / re.sub(r"\W+", "-", design.name)
        if not on_first_process(partial(Run.is_in, run)) and not self._train(design, start, run):
            return False
        on_first_process(partial(self._load_student, design, run))
        return True

    def tidy(self) -> None:
        """Call it last: while the students are there, a further call will come and finish the work."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        with suppress(OSError):  # it may hold the unfinished work of other settings
            self._scratch.parent.rmdir()

    def _conclude(self, limit: Limit, folder: RunFolder) -> None:
        self._scratch.mkdir(parents=True, exist_ok=True)
        try:
            self.evaluator.save_winner(limit, folder, self._config, self._digest(limit), self._histories)
        except NothingCheaperError:
            if not self._histories:  # students stay, since a larger limit can use them
                self.tidy()
            raise

    def _train(self, design: Design, start: Design | None, run: Path) -> bool:
        self._runtime.reporter.status(f"Training: {design.name}")
        model = self.search.designs.build(design)
        if start is not None:  # going on from a larger student gains as much as training twice as long
            _take_over(model.backbone, on_first_process(partial(self.search.weights, start)))
        config = replace(self._config, model=settings_of(model, self._config.model.model))
        # Saving the winner will say it once.
        with warnings.catch_warnings(action="ignore", category=UnnamedNetworkWarning):
            return (
                train(model, self._training_data, config, RunFolder(run, True), self._runtime).metrics
                is not None
            )

    @cached_property
    def _training_data(self) -> TrainingData:
        splits, data = self.search.splits, self.search.splits.training
        with failing_together():
            teacher = TeacherOutputs(self.search.designs.original, data.dataset.train, self._runtime.reporter)
        return replace(data, task=Distillation(splits.classes, teacher, splits.has_labels))

    def _load_student(self, design: Design, run: Path) -> None:
        original = self.search.designs.original
        # Into a copy of the original's network, which need not be one that can be built by name.
        network = original.backbone if design.schedule else at_size(original.backbone, design.size)
        model = load(run, backbone=copy.deepcopy(network))
        assert isinstance(model, Resized)
        # Training takes pixels from 0 to 1. The caller's program goes on giving its own.
        resizer = model.resizer.with_settings(value_range=original.resizer.spec.value_range)
        self.search.add({design: to_device(model.with_parts(resizer=resizer).eval(), self._runtime.device)})
        self._histories[design] = Run(run).history

    def _digest(self, limit: Limit | None = None) -> str:
        """Of all that decides the students, and with `limit` the result."""
        config = self._config
        inputs: list[Any] = [repr(limit), config.settings, config.data.fingerprint, config.classes]
        inputs.append(len(self.search.splits.training.dataset.train))
        return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:16]
