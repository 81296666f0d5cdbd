"""What each mode of `adapt` does by default, and what it does in the paper."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from torch import nn

from .._core.spec import Size

PAPER_FINAL_SIZE = 8


@dataclass(frozen=True)
class Options:
    """docs/shape-adaptors.md explains each field."""

    placement: str  # "uniform", "between_reductions", "before_reductions" or "at_reductions"
    remove_strides: bool = False
    on_input: bool = False  # one more adaptor, on the image, for a budget that is otherwise out of reach
    scales: Sequence[float] = (0.5, 1.0)
    power: float = 1.0
    pool: str = "max"
    align_corners: bool = True
    rounding: str = "local"
    residual: bool = False
    count: int | None = None
    at: Sequence[str] | None = None
    start: float | None = None
    final_size: int | None = None
    limit: float | None = None


_FOR_TRAINED = Options("before_reductions", align_corners=False, rounding="steady")
MODES = {
    "search": Options("uniform", remove_strides=True),
    "compress": replace(_FOR_TRAINED, pool="average", start=3.0),
    "transfer": replace(_FOR_TRAINED, scales=(0.5, 2.0), power=0.0, pool="detail", start=0.0),
}
PAPER_MODES = {
    "search": Options("uniform", remove_strides=True, residual=True),
    "compress": Options("between_reductions", pool="max_ceil", rounding="global", residual=True, start=2.19),
    "transfer": Options("at_reductions", remove_strides=True, residual=True, start=-2.19),
}
_SETTABLE = [field.name for field in fields(Options)[3:]]  # the first three are adapt's own choice


def choose_options(backbone: nn.Module, size: Size, mode: str, given: dict[str, Any]) -> Options:
    """The mode's defaults, then the backbone's own `shape_defaults` for that mode, then the caller's."""
    if mode not in MODES:
        raise ValueError(f"mode must be one of {', '.join(MODES)}; got {mode!r}.")
    own = dict(getattr(backbone, "shape_defaults", {}).get(mode, {}))
    if "count" in given:
        own.pop("at", None)
    chosen = own | given
    recipe = chosen.pop("recipe", "default")
    if recipe not in ("default", "paper"):
        raise ValueError(f"recipe must be 'default' or 'paper', got {recipe!r}.")
    if unknown := chosen.keys() - _SETTABLE:
        raise TypeError(f"adapt has no option {min(unknown)!r}. It has recipe, {', '.join(_SETTABLE)}.")
    for first, second in (("count", "at"), ("start", "final_size")):
        if given.get(first) is not None and given.get(second) is not None:
            raise ValueError(f"Give {first} or {second}, not both.")
    options = replace((PAPER_MODES if recipe == "paper" else MODES)[mode], **chosen)
    if options.final_size is not None:
        return replace(options, start=None)
    if recipe == "paper" and options.start is None and chosen.keys().isdisjoint(("scales", "power", "at")):
        return replace(options, start=paper_start(min(size), options.count or search_count(size)))
    return options


def search_count(size: Size) -> int:
    """Enough halvings to bring the shorter side down to 2."""
    return max(1, min(size).bit_length() - 2)


def paper_start(side: int, count: int) -> float | None:
    """The raw value whose scale would take `side` to 8 if nothing were rounded; None if there is none."""
    scale = (PAPER_FINAL_SIZE / side) ** (1 / count) if count > 0 else 1
    return math.log((scale - 0.5) / (1 - scale) + 1e-4) if 0.5 <= scale < 1 else None
