"""Small layers shared by the multi-branch cells and the U-Net."""

from typing import Any

from torch import Tensor, nn

from ..cost import Cost, CountsItself
from .branches import resize_map


class ResizeLike(CountsItself):
    """Resizes one map to the size of another, so that a skip connection follows a learned size."""

    def __init__(self, align_corners: bool) -> None:
        super().__init__()
        self.align_corners = align_corners

    def forward(self, x: Tensor, like: Tensor) -> Tensor:
        size = like.shape[2], like.shape[3]
        return x if x.shape[2:] == size else resize_map(x, size, self.align_corners)

    def own_cost(self, inputs: tuple[Any, ...], output: Tensor) -> Cost:
        return Cost() if output is inputs[0] else Cost(0, 4 * output.numel(), output.nbytes)


def conv_norm(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1, *, relu: bool = True
) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), *([nn.ReLU(inplace=True)] if relu else []))
