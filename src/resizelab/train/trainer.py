"""The training step. Only a step that changes shapes reads a value back from the device."""

import copy
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from ..nn import Resized
from .batches import Batch
from .optimizer import MOMENTUM, build_optimizer, lr_share
from .recipes import Recipe
from .tasks import Task

# A step's size for (alpha, beta), as a multiple of the resizer's rate. Later detail layers are
# faint and need larger gains, while beta shifts the whole image.
_FIRST_LAYER_STEPS = (1.0, 0.02)
_LATER_LAYER_STEPS = (5.0, 0.02)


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
        self._shapes: list[nn.Parameter] = []
        self._weights = [p for p in model.backbone.parameters() if not any(p is s for s in self._shapes)]
        params = model.resizer.params
        self._learns_resizer = params.requires_grad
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
        loss = self._step_weights(batch)
        self._done += 1
        if self._average is not None:
            self._update_average(self._average)
        return loss

    def _loss(self, batch: Batch) -> Tensor:
        return self._task.loss(self._wrapped(batch.images), batch, self._recipe)

    def _step_weights(self, batch: Batch) -> Tensor:
        params = self.model.resizer.params
        # The resizer's gradient needs the first layer's input gradient, which is slow for its size.
        moves_resizer = self._learns_resizer and self._done % self._recipe.resizer_interval == 0
        params.requires_grad_(moves_resizer)
        loss = self._loss(batch)
        params.requires_grad_(self._learns_resizer)
        if self._learns_resizer and not moves_resizer:
            loss = loss + 0 * params.sum()  # DDP waits for a gradient of every parameter
        self._accelerator.backward(loss)
        if self._recipe.clip:
            self._accelerator.clip_grad_norm_(self._weights, self._recipe.clip)
        else:
            self._accelerator.unscale_gradients()
        for resting in self._shapes if moves_resizer else (*self._shapes, params):
            resting.grad = None  # a zero would still move it, through momentum
        if moves_resizer:
            self._apply_with_resizer(params)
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
        get_ema_multi_avg_fn(decay)(_floats(average), _floats(self.model), 0)

    def current_model(self) -> Resized:
        """The model to evaluate or save: the same on every process, and never under autocast."""
        model = self.model if self._average is None else self._average
        if self._accelerator.num_processes > 1:
            for buffer in model.buffers():  # each process has gathered its own batch-norm statistics
                torch.distributed.broadcast(buffer, 0)
        return Resized(model.backbone, model.resizer, mean=model.mean, std=model.std, quantize=model.quantize)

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


def _floats(model: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*model.parameters(), *model.buffers()) if tensor.is_floating_point()]
