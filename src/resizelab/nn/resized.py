"""A backbone behind a resizer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..ops.outputs import real_dtype
from .muller import Muller

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Resized(nn.Module):
    """Resize, normalise as the backbone expects, and run it.

    `mean` and `std` are for pixels in [0, 1], one value or one for each channel. They default to a timm
    backbone's `pretrained_cfg`, and otherwise to ImageNet's, which torchvision's models expect.
    With `quantize`, the backbone sees the resized image clamped and rounded to 8 bits, as a thumbnail is;
    gradients pass straight through the rounding.
    """

    def __init__(
        self,
        backbone: nn.Module,
        resizer: Muller,
        *,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        quantize: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(resizer, Muller) or not isinstance(backbone, nn.Module):
            raise TypeError(
                "Resized takes a backbone module and then a Muller, got "
                f"{type(backbone).__name__} and {type(resizer).__name__}."
            )
        self.resizer = resizer
        self.backbone = backbone
        self.quantize = quantize
        config = getattr(backbone, "pretrained_cfg", {})
        self.mean = _floats(config.get("mean", IMAGENET_MEAN) if mean is None else mean)
        self.std = _floats(config.get("std", IMAGENET_STD) if std is None else std)
        if len(self.mean) != len(self.std) or not self.std or min(self.std) <= 0:
            raise ValueError(
                "mean and std need one value a channel each, with std above 0; "
                f"got {self.mean} and {self.std}."
            )

    def resize(self, images: Tensor | Sequence[Tensor]) -> Tensor:
        """The images as the backbone will see them, before normalising, in the resizer's `value_range`."""
        small = self.resizer(images)
        if not self.quantize:
            return small
        low, high = self.resizer.spec.value_range
        level = (high - low) / 255
        small = small.to(real_dtype(small.dtype)).clamp(low, high)  # half precision cannot hold the levels
        exact = small.detach()
        return small + (((exact - low) / level).round() * level + low - exact)

    def forward(self, images: Tensor | Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        small = self.resize(images)
        if len(self.mean) not in (1, small.shape[-3]):
            raise ValueError(
                f"The images have {small.shape[-3]} channels, but mean and std have {len(self.mean)}. "
                "Pass images shaped (N, C, H, W), or give Resized a mean and std for each channel."
            )
        batch = small if small.ndim == 4 else small[None]
        low, span = self.resizer.spec.value_range[0], self.resizer.spec.units(False)[1] * 2
        gains = [1 / (span * std) for std in self.std]
        offsets = [-(low + span * mean) * gain for mean, gain in zip(self.mean, gains, strict=True)]
        normalised = torch.addcmul(_by_channel(offsets, batch), batch, _by_channel(gains, batch))
        # Whatever the images were, the backbone takes the dtype that the model was cast to.
        return self.backbone(normalised.to(self.resizer.params.dtype), *args, **kwargs)


def _floats(values: float | Sequence[float]) -> tuple[float, ...]:
    return tuple(torch.as_tensor(values, dtype=torch.float64, device="cpu").flatten().tolist())


def _by_channel(values: Sequence[float], like: Tensor) -> Tensor:
    """Filled on the device, since a copy from the host would wait for it."""
    return torch.stack([like.new_full((1, 1), value, dtype=real_dtype(like.dtype)) for value in values])
