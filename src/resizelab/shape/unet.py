"""A U-Net with learned sizes."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .adaptor import ShapeAdaptor
from .layers import ResizeLike, conv_norm


class ShapeUNet(nn.Module):
    """Shape adaptors do the encoder's pooling, and each decoder level returns to the size of its skip.

    `widths` has the channels of each level. The output always has the input's height and width.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        widths: Sequence[int] = (32, 64, 128, 256),
        *,
        scales: Sequence[float] = (0.5, 1.0),
        power: float = 1,
    ) -> None:
        super().__init__()
        if len(widths) < 2:
            raise ValueError(f"widths needs the channels of two or more levels, got {widths}.")
        self.encoder = nn.ModuleList(_level(*pair) for pair in pairwise([in_channels, *widths]))
        # Starting near the smallest scale gives about the cost of an ordinary U-Net.
        self.adaptors = nn.ModuleList(ShapeAdaptor(scales, power, raw=-2.0) for _ in widths[1:])
        self.follow = ResizeLike(align_corners=True)
        self.decoder = nn.ModuleList(
            _level(deep + shallow, shallow) for deep, shallow in pairwise(widths[::-1])
        )
        self.head = nn.Conv2d(widths[0], out_channels, 1)

    def forward(self, images: Tensor) -> Tensor:
        x, skips = self.encoder[0](images), []
        for index, adaptor in enumerate(self.adaptors, 1):
            skips.append(x)
            x = self.encoder[index](adaptor(x))
        for level in self.decoder:
            skip = skips.pop()
            x = level(torch.cat([self.follow(x, skip), skip], 1))
        return self.head(x)


def _level(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(conv_norm(inputs, outputs, 3), conv_norm(outputs, outputs, 3))
