"""From an adaptor's raw values to its blend weights and its scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Mix:
    """A weighted generalised mean of the branches' scales. Power 1 is arithmetic, 0 geometric, -1 harmonic.

    K branches have K - 1 raw values. The weights are softmax(0, *raw), so the second of two branches gets
    sigmoid(raw).
    """

    scales: tuple[float, ...]
    power: float

    def __post_init__(self) -> None:
        if len(set(self.scales)) < 2 or not all(0 < scale < math.inf for scale in self.scales):
            raise ValueError(
                f"scales needs two or more positive factors that are not all equal, got {self.scales}. "
                "The usual pair is (0.5, 1)."
            )
        if not abs(self.power) <= 16:
            raise ValueError(f"power must be from -16 to 16, got {self.power}. The usual value is 1.")

    def weights(self, raw: Tensor) -> Tensor:
        return F.pad(raw.to(torch.promote_types(raw.dtype, torch.float32)), (1, 0)).softmax(0)

    def scale(self, raw: Tensor) -> Tensor:
        mean = _dot(self.weights(raw), self._levels())
        return mean ** (1 / self.power) if self.power else mean.exp()

    def host_scale(self, values: Sequence[float]) -> float:
        if not all(map(math.isfinite, values)):
            raise ValueError(
                f"A shape adaptor's raw values are {list(values)}, so training has diverged. "
                "Go back to an earlier state and lower the learning rate."
            )
        return self.scale(torch.tensor(values, dtype=torch.float64, device="cpu")).item()

    def shrunk(self, scale: float, shrink: float) -> float:
        """No blend is smaller than its smallest branch."""
        return max(scale * shrink, min(self.scales))

    def shrunk_weights(self, raw: Tensor, scale: float, shrink: float) -> Tensor:
        """Weights whose scale is `shrunk(scale, shrink)`, made by moving weight to the smallest branch."""
        weights = self.weights(raw)
        if shrink == 1:
            return weights
        smallest = self.scales.index(min(self.scales))
        corner = torch.eye(len(self.scales), dtype=weights.dtype, device=weights.device)[smallest]
        if scale * shrink <= self.scales[smallest]:
            # The gradient passes straight through, so a clamped adaptor can grow again.
            return corner + shrink * (weights - weights.detach())
        levels = self._levels()
        gap = _dot(weights, [level - levels[smallest] for level in levels])
        factor = shrink**self.power
        offset = (factor - 1) * levels[smallest] if self.power else math.log(shrink)
        return corner + (factor + offset / gap).clamp(0, 1) * (weights - corner)

    def tilted(self, tilt: float) -> list[float]:
        """Raw values whose scale grows with `tilt`. For two rising scales, the raw value is `tilt`."""
        span = max(self.scales) - min(self.scales)
        return [tilt * (scale - self.scales[0]) / span for scale in self.scales[1:]]

    def _levels(self) -> list[float]:
        """The scales in the space where the mean is arithmetic."""
        return [scale**self.power if self.power else math.log(scale) for scale in self.scales]


def _dot(weights: Tensor, constants: Sequence[float]) -> Tensor:
    # Python numbers travel as kernel arguments; a tensor of them would need a blocking copy to a GPU.
    return torch.stack([weight * value for weight, value in zip(weights, constants, strict=True)]).sum()
