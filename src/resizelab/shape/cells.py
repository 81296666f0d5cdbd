"""Multi-branch cells whose branches work at different sizes and meet in a K-branch shape adaptor."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from .adaptor import ShapeAdaptor
from .layers import ResizeLike, conv_norm


class _ResidualBranches(nn.Module):
    """relu(shortcut + blend of the branches). With equal weights the blend is the branches' sum."""

    def __init__(
        self, inputs: int, outputs: int, branches: Sequence[nn.Module], scales: Sequence[float], power: float
    ) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)
        self.adaptor = ShapeAdaptor(scales, power, residual=True)
        self.follow = ResizeLike(align_corners=True)
        self.shortcut = nn.Identity() if inputs == outputs else conv_norm(inputs, outputs, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        blend = self.adaptor([branch(x) for branch in self.branches])
        return F.relu(blend + self.shortcut(self.follow(x, blend)))


class ResNeXtCell(_ResidualBranches):
    """A ResNeXt block with `paths` bottleneck paths of `width` channels at each of `strides`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        strides: Sequence[int] = (4, 2, 1),
        *,
        paths: int = 8,
        width: int = 4,
        power: float = 1,
    ) -> None:
        scales, inner = _scales(strides), paths * width
        branches = [
            nn.Sequential(
                conv_norm(in_channels, inner),
                conv_norm(inner, inner, 3, stride, groups=paths),
                conv_norm(inner, out_channels, relu=False),
            )
            for stride in strides
        ]
        super().__init__(in_channels, out_channels, branches, scales, power)


class XceptionCell(_ResidualBranches):
    """An Xception block with two separable convolutions at each of `strides`."""

    def __init__(
        self, in_channels: int, out_channels: int, strides: Sequence[int] = (4, 2, 1), *, power: float = 1
    ) -> None:
        scales = _scales(strides)
        branches = [
            nn.Sequential(
                _separable(in_channels, out_channels, stride, relu=True),
                _separable(out_channels, out_channels, 1, relu=False),
            )
            for stride in strides
        ]
        super().__init__(in_channels, out_channels, branches, scales, power)


class PyramidPooling(nn.Module):
    """Averages over windows of each of `strides`, projects each level, and blends them at a learned size."""

    def __init__(
        self, in_channels: int, out_channels: int, strides: Sequence[int] = (8, 4, 2, 1), *, power: float = 1
    ) -> None:
        super().__init__()
        self.adaptor = ShapeAdaptor(_scales(strides), power, align_corners=False)
        self.levels = nn.ModuleList(
            nn.Sequential(nn.AvgPool2d(stride, ceil_mode=True), conv_norm(in_channels, out_channels))
            for stride in strides
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.adaptor([level(x) for level in self.levels])


def _separable(inputs: int, outputs: int, stride: int, *, relu: bool) -> nn.Module:
    depthwise = nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False)
    return nn.Sequential(depthwise, conv_norm(inputs, outputs, relu=relu))


def _scales(strides: Sequence[int]) -> list[float]:
    if len(set(strides)) < 2 or not all(isinstance(stride, int) and stride > 0 for stride in strides):
        raise ValueError(
            f"strides needs two or more different positive integers, such as (2, 1); got {strides}."
        )
    return [1 / stride for stride in strides]
