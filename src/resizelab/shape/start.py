"""The raw values that a freshly adapted network starts from."""

from collections.abc import Sequence

import torch

from .modes import PAPER_FINAL_SIZE, Options
from .plan import Planner
from .sizes import largest_passing

# Past this the sigmoid is so flat that an adaptor would barely learn.
USEFUL_TILT = 4.0
_EXTREME_TILT = 12.0


def set_tilts(planner: Planner, tilts: Sequence[float]) -> None:
    with torch.no_grad():
        for adaptor, tilt in zip(planner.adaptors, tilts, strict=True):
            adaptor.raw.copy_(torch.tensor(adaptor.mix.tilted(tilt)))


def starting_tilts(planner: Planner, options: Options) -> list[float]:
    """The mode's start, lowered until the budget and the limit hold without shrinking anything."""
    count = len(planner.adaptors)
    start = _tilt_for_final_size(planner, options.final_size) if options.start is None else options.start
    low = min(start, -USEFUL_TILT)

    def allowed(tilts: Sequence[float]) -> bool:
        return planner.allows(_scales(planner, tilts))

    if options.remove_strides:
        return [largest_passing(lambda tilt: allowed([tilt] * count), low, start)] * count
    # Each resize blurs a trained network's features, so the earliest adaptors take all they can.
    tilts: list[float] = []

    def allowed_next(tilt: float) -> bool:
        return allowed([*tilts, tilt, *[start] * count][:count])

    for _ in range(count):
        tilts.append(largest_passing(allowed_next, low, start))
    return tilts


def _scales(planner: Planner, tilts: Sequence[float]) -> list[float]:
    mix = planner.settings.mix
    return [mix.host_scale(mix.tilted(tilt)) for tilt in tilts]


def _tilt_for_final_size(planner: Planner, wanted: int | None) -> float:
    """The middle of the common tilts at which the last adaptor's rounded shorter side is `wanted`."""

    def side(tilt: float) -> int:
        return min(planner.plan(_scales(planner, [tilt] * len(planner.adaptors))).layout.outputs[-1])

    bound = USEFUL_TILT if wanted is None else _EXTREME_TILT
    target = (
        min(PAPER_FINAL_SIZE, max(1, min(planner.settings.input_size) // 4)) if wanted is None else wanted
    )
    first = largest_passing(lambda tilt: side(tilt) < target, -bound, bound)
    last = largest_passing(lambda tilt: side(tilt) <= target, -bound, bound)
    tilt = (first + last) / 2
    if wanted is not None and side(tilt) != wanted:
        raise ValueError(
            f"final_size={wanted} is out of reach: these adaptors give {side(-bound)} to {side(bound)}, and "
            f"the nearest is {side(tilt)}. Change final_size or count."
        )
    return tilt
