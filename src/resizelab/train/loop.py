"""The one loop over epochs, for every task and any number of processes."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from .batches import Batches
from .checkpoint import Checkpoint
from .reporter import Reporter
from .samples import Sample
from .scoring import score
from .tasks import Task
from .trainer import Trainer


class DivergedError(ValueError):
    """Training produced numbers that are not finite."""


@dataclass
class Loop:
    trainer: Trainer
    task: Task
    batches: Batches
    held_out: list[Sample]  # this process's share
    epochs: int
    eval_every: int
    seed: int
    checkpoint: Checkpoint
    accelerator: Accelerator
    reporter: Reporter
    history: list[dict[str, Any]] = field(default_factory=list)
    result: dict[str, Any] = field(default_factory=dict)  # of the latest evaluation

    def resume(self, state: dict[str, Any]) -> None:
        self.trainer.load_state_dict(state["trainer"])
        self.history, self.result = state["history"], state["result"]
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
            raise DivergedError(
                f"Training diverged in epoch {epoch}: the loss ({loss:.4g}) or a weight is not finite, so no "
                "run was saved. Lower the learning rate (--lr), and start afresh with --overwrite."
            )
        entry = {"epoch": epoch, "loss": loss, "value": None, "resizer": model.resizer.params.tolist()}
        line = f"{title}: loss {loss:.3f}"
        if epoch == self.epochs or (self.eval_every and epoch % self.eval_every == 0):
            is_first = not self.result
            self.result = score(model, self.task, self.held_out, self.reporter, gather=True)
            if is_first:
                self.reporter.unreadable(self.result["unreadable"], "held-out")
            entry["value"] = self.result["value"]
            line += f", {self.task.metric} {entry['value']:.1f}"
        entry["seconds"] = round(time.monotonic() - start, 2)
        self.history.append(entry)
        if self.accelerator.is_main_process:
            state = {"trainer": self.trainer.state_dict(), "history": self.history, "result": self.result}
            self.checkpoint.write(state)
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
