"""What a training loop needs. Each function finds the adaptors inside any wrapper."""

from typing import Any

import torch
from torch import Tensor, nn

from .adaptor import ShapeAdaptor
from .plan import find_planner, plan_shapes


def shape_parameters(model: nn.Module) -> list[nn.Parameter]:
    """The raw values of every adaptor. They take their own learning rate and no weight decay."""
    return [module.raw for module in model.modules() if isinstance(module, ShapeAdaptor)]


def shape_penalty(model: nn.Module) -> Tensor:
    """The term to add to the loss on shape steps: the squared log of how far the learned shape overspends.

    The budget is kept without it, by shrinking all scales alike. The penalty pulls each adaptor down in
    proportion to the cost that follows it, so resolution stays where the loss gains most for what it costs.
    It is zero without a budget, and while the learned shape fits.
    """
    planner = find_planner(model)
    if planner is None or (budget := planner.settings.budget) is None or planner.current().shrink == 1:
        return torch.zeros(())
    plan = planner.current()
    first, *prices = (budget.price(cost) for cost in plan.layout.costs)
    growth: Any = 1.0
    wanted: Any = budget.fixed + first
    for adaptor, scale, price in zip(planner.adaptors, plan.scales, prices, strict=True):
        growth = growth * adaptor.mix.scale(adaptor.raw) / scale
        wanted = wanted + price * growth**2
    return (wanted / budget.spent(plan.layout.cost)).log().square()


def shape_summary(model: nn.Module) -> dict[str, Any]:
    """Sizes and costs at the input size the network was adapted for, as plain JSON values."""
    plan = plan_shapes(model)
    planner = find_planner(model)
    assert planner is not None
    settings, cost = planner.settings, plan.layout.cost
    return {
        "layers": [site.layer for site in settings.sites],
        "scales": list(plan.scales),
        "input_sizes": [list(size) for size in plan.layout.inputs],
        "sizes": [list(size) for size in plan.layout.outputs],
        "macs": cost.macs,
        "adaptor_macs": cost.resize_macs,
        "memory": cost.memory,
        "shrink": plan.shrink,
        "budget_used": settings.budget and settings.budget.spent(cost) / settings.budget.limit,
    }
