"""The training step. Only a step that changes shapes reads a value back from the device."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from ..nn import Muller, Resized
from ..shape import shape_parameters, shape_penalty
from .data.batches import Batch
from .optimizer import MOMENTUM, build_optimizer, lr_share
from .recipes import Recipe
from .small_maps import SmallMapConvolutions
from .tasks import Task

# A step's size for (alpha, beta), as a multiple of the resizer's rate. Later detail layers are
# faint and need larger gains, while beta shifts the whole image.
_FIRST_LAYER_STEPS = (1.0, 0.02)
_LATER_LAYER_STEPS = (5.0, 0.02)


class DivergedError(ValueError):
    def __init__(self, when: str) -> None:
        super().__init__(
            f"Training diverged by {when}: the loss or a weight is not finite, so no run was saved. "
            "Lower the learning rate (--lr), and start afresh with --overwrite."
        )


class Trainer:
    """Trains `model`, which is on the accelerator's device, for `steps` steps."""

    def __init__(
        self, model: Resized, task: Task, recipe: Recipe, steps: int, accelerator: Accelerator
    ) -> None:
        self.model = model.train()
        self._task = task
        self._recipe = recipe
        self._steps = steps
        self._accelerator = accelerator
        self._done = 0
        params = model.resizer.params if isinstance(model.resizer, Muller) else torch.empty(0)
        self._resizer = [params] if isinstance(params, nn.Parameter) and params.requires_grad else []
        self._shapes = shape_parameters(model)
        others = {params, *self._shapes}
        self._weights = [p for p in model.parameters() if p.requires_grad and p not in others]
        rows = [_LATER_LAYER_STEPS if layer else _FIRST_LAYER_STEPS for layer in range(len(params))]
        self._resizer_steps = torch.tensor(rows, device=params.device)
        self._average = copy.deepcopy(model) if recipe.ema else None
        optimizer = build_optimizer(model, self._shapes, recipe)
        self._wrapped, self._optimizer = accelerator.prepare(model, optimizer)

    def step(self, batch: Batch, index: int) -> Tensor:
        """Learn from the epoch's batch number `index`, and return its loss."""
        share = lr_share(self._recipe, self._done, self._steps)
        for group in self._optimizer.param_groups:
            group["lr"] = share * group["peak_lr"]
        if self._shapes and index % self._recipe.shape_interval == 0:
            self._step_shapes(batch)
        loss = self._step_weights(batch)
        self._done += 1
        if self._average is not None:
            self._update_average(self._average)
        return loss

    def _loss(self, batch: Batch, resting: Sequence[nn.Parameter]) -> Tensor:
        """The loss, with no work spent towards the gradients of `resting`."""
        for parameter in resting:
            parameter.requires_grad_(False)
        with SmallMapConvolutions() if batch.images.is_cpu else nullcontext():
            loss = self._task.loss(self._wrapped, batch, self._recipe)
        for parameter in resting:
            parameter.requires_grad_(True)
        return loss

    def _step_shapes(self, batch: Batch) -> None:
        with self._accelerator.no_sync(self._wrapped):  # DDP would wait for the weights' gradients
            loss = self._loss(batch, resting=self._weights + self._resizer)
            self._accelerator.backward(loss + shape_penalty(self.model))
        for raw in self._shapes:
            raw.grad = self._accelerator.reduce(raw.grad, "mean")
        self._optimizer.step()
        self._optimizer.zero_grad()
        if not torch.cat(tuple(self._shapes)).isfinite().all():
            raise DivergedError(f"step {self._done + 1}")

    def _step_weights(self, batch: Batch) -> Tensor:
        # The resizer's gradient needs the first layer's input gradient, which is slow for its size.
        moves_resizer = bool(self._resizer) and self._done % self._recipe.resizer_interval == 0
        resting = self._shapes if moves_resizer else self._shapes + self._resizer
        loss = self._loss(batch, resting)
        if self._accelerator.num_processes > 1:  # DDP waits for a gradient of every parameter
            loss = loss + 0 * sum(parameter.sum() for parameter in resting)
        self._accelerator.backward(loss)
        for parameter in resting:
            parameter.grad = None  # a zero would still move it, through momentum
        if self._recipe.clip:
            self._accelerator.clip_grad_norm_(self._weights, self._recipe.clip)
        else:
            self._accelerator.unscale_gradients()
        if moves_resizer:
            self._apply_with_resizer(*self._resizer)
        else:
            self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.detach()

    @torch.no_grad()
    def _apply_with_resizer(self, params: nn.Parameter) -> None:
        if self._recipe.optimizer == "sgd" and params.grad is not None:
            # Its gradients differ by orders of magnitude. Signs bound each step by the rate, as Adam does.
            params.grad.sign_().mul_(1 - MOMENTUM)
        before = params.clone()
        self._optimizer.step()
        params.copy_(before.lerp(params, self._resizer_steps))

    @torch.no_grad()
    def _update_average(self, average: Resized) -> None:
        # The decay warms up, or a short run would keep mostly its starting weights.
        decay = min(self._recipe.ema, (1 + self._done) / (10 + self._done))
        get_ema_multi_avg_fn(decay)(_averaged(average), _averaged(self.model), 0)

    def current_model(self) -> Resized:
        """The model to evaluate or save: the same on every process, and never under autocast."""
        model = self.model
        if self._average is not None:
            model = self._average
            for kept, raw in zip(shape_parameters(model), self._shapes, strict=True):
                kept.detach().copy_(raw.detach())
        if self._accelerator.num_processes > 1:
            for buffer in model.buffers():  # each process has gathered its own batch-norm statistics
                torch.distributed.broadcast(buffer, 0)
        return model.with_parts()

    def state_dict(self) -> dict[str, Any]:
        return {"done": self._done} | {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._done = state["done"]
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        parts = {
            "model": self.model,
            "optimizer": self._optimizer,
            "average": self._average,
            "scaler": self._accelerator.scaler,
        }
        return {name: part for name, part in parts.items() if part is not None}


def _averaged(model: nn.Module) -> list[Tensor]:
    """Not the shapes: sizes are whole numbers, and the recent weights were trained at the present ones."""
    shapes = set(shape_parameters(model))
    tensors = (*model.parameters(), *model.buffers())
    return [tensor for tensor in tensors if tensor.is_floating_point() and tensor not in shapes]
