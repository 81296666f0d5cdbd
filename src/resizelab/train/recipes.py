"""How to train: every value that a named recipe sets and that the caller may override."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

from .. import shape
from .._core.choices import check_choice
from .data.randaugment import MAX_MAGNITUDE
from .resizer_steps import RESIZER_LR


@dataclass(frozen=True)
class Recipe:
    """The defaults are the recipe called "default". docs/training.md explains each value."""

    epochs: int = 15
    batch_size: int = 64  # of one optimizer step, over all processes
    accumulate: int = 1
    optimizer: str = "adamw"
    lr: float | None = None  # None: chosen for the network, see `optimizer.default_lr`
    head_lr_scale: float = 4.0
    weight_decay: float = 0.05
    schedule: str = "linear"
    warmup: float = 0.15
    clip: float = 0.0
    ema: float = 0.0
    label_smoothing: float = 0.1
    drop_path: float = 0.0
    head_dropout: float = 0.0

    flip: bool = True
    shift: float = 0.1
    crop_area: float = 1.0
    border: str = "reflection"
    jitter: float = 0.1
    randaugment: float = 0.0
    mixup: float = 0.0

    resizer_lr: float = RESIZER_LR
    resizer_interval: int = 4
    crop_search: int = 1536  # images on which to choose the resizer's crop; 0 keeps the whole image
    shape_lr: float = 0.05
    shape_interval: int = 5
    shape_limit: float | None = None
    shape_recipe: str | None = None  # None: the network's own choice

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in _CHOICES:
                check_choice(field.name, value, _CHOICES[field.name])
            elif value is not None or field.default is not None:
                kind = int if field.type is int else float
                number = check_number(field.name, value, kind, *_RANGES.get(field.name, (0, math.inf)))
                object.__setattr__(self, field.name, number)

    def pass_size(self, processes: int) -> int:
        """The images of one forward pass on one process."""
        passes = processes * self.accumulate
        if self.batch_size % passes or self.batch_size < 2 * passes:
            raise ValueError(
                f"batch_size {self.batch_size} cannot be cut into {passes} equal passes of two or more "
                f"images (processes: {processes}, accumulate: {self.accumulate}). "
                f"Use a multiple of {passes}, and at least {2 * passes}."
            )
        return self.batch_size // passes


_CHOICES = {
    "optimizer": ("adamw", "sgd"),
    "schedule": ("linear", "cosine", "constant", "step"),
    "border": ("reflection", "zeros"),
    "flip": (True, False),
    "shape_recipe": (None, "default", "paper"),
}
_RANGES = {
    **dict.fromkeys(("epochs", "accumulate", "resizer_interval", "shape_interval"), (1, math.inf)),
    **dict.fromkeys(
        ("warmup", "ema", "label_smoothing", "drop_path", "head_dropout", "shift", "crop_area", "jitter"),
        (0, 1),
    ),
    "batch_size": (2, math.inf),  # batch norm cannot train on one image
    "crop_search": (0, 16_384),  # it inverts a matrix with that many rows
    "randaugment": (0, MAX_MAGNITUDE),
}


def check_number(name: str, value: Any, kind: type, low: float, high: float = math.inf) -> Any:
    """Return `value` as a plain int or float, which JSON can store."""
    wanted = "a whole number" if kind is int else "a number"
    if isinstance(value, bool) or not isinstance(value, Integral if kind is int else Real):
        raise TypeError(f"{name} must be {wanted}, got {value!r}.")
    number = kind(value)
    if not (math.isfinite(number) and low <= number <= high):
        span = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {wanted} {span}, got {value!r}.")
    return number


_PLAIN = Recipe(head_lr_scale=1, warmup=0, label_smoothing=0, shift=0, jitter=0, crop_search=0)

# MULLER's paper gives no rate for the resizer.
_MULLER_PAPER = replace(_PLAIN, resizer_lr=0.005, resizer_interval=1)

_SHAPE_PAPER = replace(_PLAIN, optimizer="sgd", schedule="cosine", shape_recipe="paper")

# After the authors' scripts. 0.77 is the share of a 256-pixel square that a 224-pixel crop keeps.
_SHAPE_PAPER_AUGMENTATION: dict[str, dict[str, Any]] = {
    "small": {"shift": 4 / 32, "border": "zeros"},
    "fine-grained": {"crop_area": 0.77},
    "imagenet": {"crop_area": 0.08},
}


def _from_supplement(name: str, row: shape.TrainingRecipe) -> Recipe:
    return replace(
        _SHAPE_PAPER,
        epochs=row.epochs,
        batch_size=row.batch_size,
        lr=row.lr,
        weight_decay=row.weight_decay,
        shape_lr=row.shape_lr,
        shape_interval=row.shape_interval,
        shape_limit=row.limit,
        **_SHAPE_PAPER_AUGMENTATION[name.rpartition("-")[0]],
    )


RECIPES = {
    "default": Recipe(),
    # MULLER's Table 10: fine-tuning MaxViT-T on ImageNet-1K.
    "muller-paper": replace(
        _MULLER_PAPER,
        epochs=30,
        batch_size=512,
        lr=5e-5,
        weight_decay=1e-8,
        schedule="constant",
        clip=1,
        ema=0.9999,
        label_smoothing=0.1,
        drop_path=0.3,
        crop_area=0.08,
        randaugment=15,
        mixup=0.8,
    ),
    # Its appendix A.2 gives the batch size, optimizer, rate and MaxViT-T's stochastic depth.
    "muller-coco": replace(
        _MULLER_PAPER,
        epochs=36,
        batch_size=256,
        lr=3e-3,
        schedule="cosine",
        warmup=0.03,
        clip=1,
        drop_path=0.3,
    ),
    # Its appendix A.3 gives the momentum, rate, decay, dropout and stochastic depth.
    "muller-ava": replace(
        _MULLER_PAPER,
        epochs=30,
        batch_size=128,
        optimizer="sgd",
        lr=1e-3,
        weight_decay=0,
        schedule="step",
        drop_path=0.5,
        head_dropout=0.75,
    ),
    **{name: _from_supplement(name, row) for name, row in shape.RECIPES.items()},
    # The Shape Adaptor authors' transfer script. Its adaptors do not start as the pretrained function.
    "autotl": replace(
        _SHAPE_PAPER, epochs=80, batch_size=8, lr=1e-3, weight_decay=5e-4, shape_lr=0.1, shape_interval=20
    ),
}


def resolve_recipe(name: str, overrides: dict[str, Any], defaults: Mapping[str, Any] = {}) -> Recipe:
    """The named recipe, with `overrides` in place of its values. `defaults` are a task's for "default"."""
    check_choice("recipe", name, tuple(RECIPES))
    return override_recipe(RECIPES[name], {**(defaults if name == "default" else {}), **overrides})


def override_recipe(recipe: Recipe, overrides: dict[str, Any]) -> Recipe:
    known = [field.name for field in fields(Recipe)]
    for key in overrides.keys() - known:
        near = difflib.get_close_matches(key, known, n=1)
        advice = f"Did you mean {near[0]}?" if near else f"A recipe has {', '.join(known)}."
        raise TypeError(f"There is no setting {key!r}. {advice}")
    return replace(recipe, **overrides)
