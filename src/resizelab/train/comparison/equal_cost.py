"""The baseline for an arm that changes the cost: the plain network at the input size that costs the same."""

import math
from bisect import bisect_left
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from ..._core.spec import Size
from ...cost import count_macs
from ..recipes import Recipe
from ..settings import MAX_TRAINING_SIDE, build_model
from ..tasks import TASKS
from .arms import Variant, plan_variants

_WIDEST_GAP = 32  # between the sizes that a windowed transformer accepts, mostly


def equal_cost_variant(variant: Variant, macs: float, config: dict[str, Any], data: Path) -> Variant:
    """`config` is that of one of the variant's runs, whose mean cost is `macs`."""
    work_size = tuple(config["settings"]["work_size"])
    of_arm = {"resizer", "resizer_options", "shape", "shape_options", "budget"}
    shared = {name: value for name, value in variant.options.items() if name not in of_arm}
    shared = {name: value for name, value in shared.items() if not name.startswith("shape_")}
    (plain,) = plan_variants(["bilinear"], {}, shared | {"work_size": work_size})
    settings = replace(plain.model_settings(), pretrained=False)
    task = TASKS[config["settings"]["task"]](config["classes"])
    task.check_training(task.read(data), data)  # a detector's head depends on the data
    height, width = settings.size

    @cache
    def nearest_above(side: int) -> tuple[float, Size]:
        for tried in range(side, side + _WIDEST_GAP):
            size = tried, max(1, round(tried * width / height))
            try:
                model = build_model(replace(settings, size=size), Recipe(), task, None)
            except ValueError:  # the network cannot take this size
                continue
            return count_macs(model, settings.work_size or size), size
        return (0 if side < height else math.inf), settings.size

    guess = height * math.sqrt(macs / nearest_above(height)[0])
    sides = range(max(1, int(guess / 2)), min(int(2 * guess) + 2, MAX_TRAINING_SIDE))
    above = bisect_left(sides, macs, key=lambda side: nearest_above(side)[0])
    around = [nearest_above(side) for side in sides[max(0, above - 1) : above + 1]]
    _, size = min([*around, nearest_above(height)], key=lambda found: abs(found[0] - macs))
    setting = {name: value for name, value in variant.setting.items() if name in shared}
    arm = "bilinear" if size == settings.size else f"bilinear@{size[0]}"
    return Variant(arm, setting, plain.options | {"size": size})
