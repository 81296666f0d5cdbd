"""A backbone behind a resizer."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..ops import real_dtype
from .resizer import BaseResizer

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Resized(nn.Module):
    """Resize, normalise as the backbone expects, and run it.

    Args:
        backbone: The network. Load its weights first, because its keys gain the prefix "backbone.".
        resizer: A `Muller` or a `CNNResizer`.
        mean, std: For pixels in [0, 1], one value or one for each channel. They default to a timm
            backbone's own, and otherwise to ImageNet's, which torchvision's models expect.
        quantize: Clamp and round the resized image to 8 bits, as a thumbnail is. Gradients pass through.
        jpeg_quality: Also compress it as JPEG, in training mode only. In use, the thumbnail's file does that.
        classes: The names of the outputs.
        name: What messages and reports call the model.

    Example:
        >>> model = rl.Resized(timm.create_model("test_resnet", num_classes=5), rl.Muller(32))
        >>> model(torch.randint(256, (2, 3, 75, 100), dtype=torch.uint8)).shape
        torch.Size([2, 5])
    """

    def __init__(
        self,
        backbone: nn.Module,
        resizer: BaseResizer,
        *,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        quantize: bool = False,
        jpeg_quality: int | None = None,
        classes: Sequence[str] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(resizer, BaseResizer) or not isinstance(backbone, nn.Module):
            raise TypeError(
                "Resized takes a backbone module and then a Muller or a CNNResizer, got "
                f"{type(backbone).__name__} and {type(resizer).__name__}."
            )
        self.resizer = resizer
        self.backbone = backbone
        if jpeg_quality is not None and not (type(jpeg_quality) is int and 1 <= jpeg_quality <= 100):
            raise ValueError(f"jpeg_quality must be an integer from 1 to 100, got {jpeg_quality!r}.")
        self.quantize = quantize or jpeg_quality is not None
        self.jpeg_quality = jpeg_quality
        config = getattr(backbone, "pretrained_cfg", {})
        self.classes = None if classes is None else list(classes)
        self.name: str = name or config.get("architecture", type(backbone).__name__)
        self.mean = _floats(config.get("mean", IMAGENET_MEAN) if mean is None else mean)
        self.std = _floats(config.get("std", IMAGENET_STD) if std is None else std)
        if len(self.mean) != len(self.std) or not self.std or min(self.std) <= 0:
            raise ValueError(
                "mean and std need one value a channel each, with std above 0; "
                f"got {self.mean} and {self.std}."
            )

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that build this module again."""
        names = ("mean", "std", "quantize", "jpeg_quality", "classes", "name")
        return {name: getattr(self, name) for name in names}

    @property
    def dtype(self) -> torch.dtype:
        return next(self.resizer.parameters()).dtype

    @property
    def device(self) -> torch.device:
        return next(self.resizer.parameters()).device

    def with_parts(self, backbone: nn.Module | None = None, resizer: BaseResizer | None = None) -> Self:
        """A model with the same settings, which shares the parts that are not given."""
        backbone = self.backbone if backbone is None else backbone
        return type(self)(backbone, self.resizer if resizer is None else resizer, **self.settings)

    def resize(self, images: Tensor | Sequence[Tensor]) -> Tensor:
        """The images as the backbone will see them, before normalising, in the resizer's `value_range`."""
        small = self.resizer(images)
        if not self.quantize:
            return small
        spec = self.resizer.spec
        if torch.onnx.is_in_onnx_export():  # a file needs no gradient, which saves three passes
            return spec.from_levels(spec.to_levels(small))
        # Half precision cannot hold the levels. Clamped pixels get no gradient.
        small = small.to(real_dtype(small.dtype)).clamp(*spec.value_range)
        exact = small.detach()
        levels = spec.to_levels(exact)
        if self.jpeg_quality is not None and self.training:
            levels = _compressed(levels, self.jpeg_quality)
        return small + (spec.from_levels(levels) - exact)

    def forward(self, images: Tensor | Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        small = self.resize(images)
        if len(self.mean) > 1 and len(self.mean) != small.shape[-3]:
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
        return self.backbone(normalised.to(self.dtype), *args, **kwargs)


@torch.compiler.disable
def _compressed(levels: Tensor, quality: int) -> Tensor:
    from ..images import through_jpeg  # the image libraries load slowly

    if levels.shape[-3] != 3:
        raise ValueError(f"jpeg_quality needs RGB images, got {levels.shape[-3]} channels.")
    images = levels.reshape(-1, *levels.shape[-3:]).permute(0, 2, 3, 1).to("cpu", torch.uint8).contiguous()
    decoded = np.stack([through_jpeg(image, quality)[0] for image in images.numpy()])
    return torch.from_numpy(decoded).to(levels).permute(0, 3, 1, 2).reshape_as(levels)


def _floats(values: float | Sequence[float]) -> tuple[float, ...]:
    return tuple(torch.as_tensor(values, dtype=torch.float64, device="cpu").flatten().tolist())


def _by_channel(values: Sequence[float], like: Tensor) -> Tensor:
    """Filled on the device, since a copy from the host would wait for it."""
    return torch.stack([like.new_full((1, 1), value, dtype=real_dtype(like.dtype)) for value in values])
