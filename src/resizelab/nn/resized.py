"""A backbone behind a resizer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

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

    _gain: Tensor
    _offset: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        resizer: Muller,
        *,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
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
        self.mean = tuple(map(float, config.get("mean", IMAGENET_MEAN) if mean is None else mean))
        self.std = tuple(map(float, config.get("std", IMAGENET_STD) if std is None else std))
        if len(self.mean) != len(self.std) or not self.std or min(self.std) <= 0:
            raise ValueError(
                "mean and std need one value a channel each, with std above 0; "
                f"got {self.mean} and {self.std}."
            )
        low, high = resizer.spec.value_range
        means, stds = torch.tensor([self.mean, self.std], device=resizer.params.device)[:, :, None, None]
        self.register_buffer("_gain", 1 / ((high - low) * stds), persistent=False)
        self.register_buffer("_offset", -(low / (high - low) + means) / stds, persistent=False)

    def resize(self, images: Tensor | Sequence[Tensor]) -> Tensor:
        """The images as the backbone will see them, before normalising, in the resizer's `value_range`."""
        small = self.resizer(images)
        if not self.quantize:
            return small
        low, high = self.resizer.spec.value_range
        level = (high - low) / 255
        small = small.clamp(low, high)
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
        # uint8 images come out as float32, whatever dtype the model was cast to.
        normalised = torch.addcmul(self._offset, batch, self._gain).to(self._gain.dtype)
        return self.backbone(normalised, *args, **kwargs)
