"""The residual form: a ResNet block whose sum is a shape adaptor."""

from collections.abc import Sequence

from torch import Tensor, nn


class ResidualCell(nn.Module):
    """Takes over a block's layers under their own names. The shortcut is the half-size branch.

    `order` names the layers of the body as they run, then the closing activation. A block with an identity
    shortcut gains a projection.
    """

    downsample: nn.Module
    shape_adaptor: nn.Module

    def __init__(self, block: nn.Module, order: Sequence[str], adaptor: nn.Module) -> None:
        super().__init__()
        self.order = tuple(order)
        for name, layer in block.named_children():
            self.add_module(name, layer)
        if not hasattr(self, "downsample"):
            self.downsample = _projection(_first_convolution(block))
        _first_convolution(self.downsample).stride = (2, 2)
        self.shape_adaptor = adaptor
        self.training = block.training

    def forward(self, x: Tensor) -> Tensor:
        body = x
        for name in self.order[:-1]:
            body = getattr(self, name)(body)
        return getattr(self, self.order[-1])(self.shape_adaptor(self.downsample(x), body))


def _first_convolution(module: nn.Module) -> nn.Conv2d:
    return next(layer for layer in module.modules() if isinstance(layer, nn.Conv2d))


def _projection(like: nn.Conv2d) -> nn.Module:
    channels, device, dtype = like.in_channels, like.weight.device, like.weight.dtype
    convolution = nn.Conv2d(channels, channels, 1, bias=False, device=device, dtype=dtype)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    norm = nn.BatchNorm2d(channels, device=device, dtype=dtype)
    return nn.Sequential(convolution, norm).train(like.training)
