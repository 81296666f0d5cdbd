"""The one loop over epochs, for every task and any number of processes."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from ..nn import Muller
from ..shape import shape_settings
from .checkpoint import Checkpoint
from .data.feed import BatchSource
from .data.samples import Sample
from .reporter import Reporter
from .scoring import score
from .shapes import describe_shapes
from .tasks import Task
from .trainer import DivergedError, Trainer
from .wire import Wire


@dataclass
class Loop:
    trainer: Trainer
    task: Task
    batches: BatchSource
    held_out: Sequence[Sample]  # this process's share
    epochs: int
    eval_every: int
    seed: int
    checkpoint: Checkpoint
    accelerator: Accelerator
    reporter: Reporter
    starting_shapes: dict[str, Any] | None
    aliased: bool
    history: list[dict[str, Any]] = field(default_factory=list)
    result: dict[str, Any] = field(default_factory=dict)  # of the latest evaluation

    def resume(self, state: dict[str, Any]) -> None:
        self.trainer.load_state_dict(state["trainer"])
        self.history, self.result = state["history"], state["result"]
        self.starting_shapes = state["starting_shapes"]
        self.reporter.note(f"Continuing from {self.checkpoint.path}, after epoch {len(self.history)}.")

    def run(self, deadline: float) -> bool:
        """Train, and say if all epochs are done. It stops when another would pass `deadline`."""
        longest = 0.0
        while len(self.history) < self.epochs:
            start = time.monotonic()
            if longest and any(gather_object([start + longest > deadline])):
                return False
            self._run_epoch(len(self.history) + 1)
            longest = max(longest, time.monotonic() - start)
        return True

    def _run_epoch(self, epoch: int) -> None:
        start = time.monotonic()
        title = f"Epoch {epoch}/{self.epochs}"
        loss = self._train(epoch, title)
        model = self.trainer.current_model()
        is_finite = torch.stack([tensor.isfinite().all() for tensor in model.state_dict().values()]).all()
        if not (math.isfinite(loss) and is_finite):
            raise DivergedError(f"epoch {epoch}")
        params = model.resizer.params.tolist() if isinstance(model.resizer, Muller) else None
        entry: dict[str, Any] = {"epoch": epoch, "loss": loss, "value": None, "resizer": params}
        line = f"{title}: loss {loss:.3f}"
        if self.starting_shapes is not None:
            entry |= describe_shapes(model)
            line += f", {entry['macs'] / 1e6:,.1f} MMAC, heights {[size[0] for size in entry['sizes']]}"
        if epoch == self.epochs or (self.eval_every and epoch % self.eval_every == 0):
            is_first = not self.result
            wire = Wire(model, self.aliased)
            self.result = score(wire, self.task, self.held_out, self.reporter, gather=True)
            if is_first:
                self.reporter.unreadable(self.result["unreadable"], "held-out")
            entry["value"] = self.result["value"]
            line += f", {self.task.metric} {entry['value']:.3g}"
        entry["seconds"] = round(time.monotonic() - start, 2)
        self.history.append(entry)
        if self.accelerator.is_main_process:
            self.checkpoint.write(
                {
                    "trainer": self.trainer.state_dict(),
                    "history": self.history,
                    "result": self.result,
                    "shape_settings": shape_settings(model),
                    "starting_shapes": self.starting_shapes,
                }
            )
        self.reporter.status(f"{line}, {entry['seconds']:.1f} s")

    def _train(self, epoch: int, title: str) -> float:
        # Seeding dropout by epoch means that a checkpoint needs no generator state.
        entropy = np.random.SeedSequence([self.seed, self.accelerator.process_index, epoch])
        torch.manual_seed(int(entropy.generate_state(1)[0]))
        total = torch.zeros((), device=self.accelerator.device)
        for index, batch in enumerate(
            self.reporter.track(self.batches.epoch(epoch), title, self.batches.steps)
        ):
            total += self.trainer.step(batch, index)
        return float(self.accelerator.reduce(total, "mean")) / self.batches.steps
