"""Learned shapes in a run: add the adaptors, and record what they choose."""

import math
from typing import Any

from accelerate.utils import gather_object
from torch import nn

from ..cost import count_macs
from ..nn import Resized
from ..shape import adapt, parse_budget, restore_shapes, shape_settings, shape_summary
from .recipes import Recipe
from .settings import ModelSettings


def with_shapes(
    model: Resized, settings: ModelSettings, recipe: Recipe, stored: dict[str, Any] | None
) -> Resized:
    """Return the model with adaptors; `stored` is a checkpoint's record of them.

    A latency budget is measured, so it is settled once: by the first process, when the run starts.
    """
    if stored is None:
        backbone = _adapt(model, settings, recipe)
        stored = gather_object([shape_settings(backbone)])[0]
        if stored != shape_settings(backbone):
            backbone = restore_shapes(model.backbone, stored)  # DDP then copies the first process's values
    else:
        backbone = restore_shapes(model.backbone, stored)
    return Resized(backbone, model.resizer, mean=model.mean, std=model.std, quantize=model.quantize)


def _adapt(model: Resized, settings: ModelSettings, recipe: Recipe) -> nn.Module:
    assert settings.shape is not None
    options: dict[str, Any] = {}
    if recipe.shape_recipe is not None:
        options["recipe"] = recipe.shape_recipe
    if recipe.shape_limit is not None and settings.shape == "search":
        options["limit"] = recipe.shape_limit
    budget = settings.budget and _less_resizer(settings.budget, model, settings)
    try:
        return adapt(
            model.backbone, settings.size, settings.shape, budget, **options | settings.shape_options
        )
    except ValueError as error:
        if budget == settings.budget or str(budget) not in str(error):
            raise
        raise ValueError(f"The resizer takes part of the budget {settings.budget}. {error}") from None


def _less_resizer(budget: str, model: Resized, settings: ModelSettings) -> str:
    """A budget in MACs covers the whole model, as the run's `macs` does. Return the backbone's part."""
    kind, number, unit = parse_budget(budget)
    resizer = model.resizer.macs(settings.work_size)
    if kind == "share":
        number -= (1 / unit - number) * resizer / count_macs(model.backbone, settings.size)
    elif kind == "macs":
        number -= resizer / unit
    else:
        return budget
    if number <= 0:
        raise ValueError(
            f"The resizer alone takes {resizer:,} MACs, more than the budget {budget}. Raise it."
        )
    return f"{math.floor(number * 1e6) / 1e6:f}{budget.strip().lstrip('0123456789. ')}"


def describe_shapes(model: Resized) -> dict[str, Any]:
    """The (height, width) after each adaptor, its scale, and the MACs of the whole model."""
    summary = shape_summary(model)
    spec = model.resizer.spec
    macs = summary["macs"] + model.resizer.macs(spec.work_size or spec.size)
    return {"macs": macs, "sizes": summary["sizes"], "scales": summary["scales"]}
