"""What a run trains, checked before any long work, and the model that it describes."""

from dataclasses import dataclass
from typing import Any

import torch
from timm.models import EfficientNet, MobileNetV3
from torch import nn

from .._core.choices import check_choice
from .._core.spec import BASES, Size
from ..cost import count_macs
from ..models import build_backbone
from ..models.build import TORCHVISION_PREFIX
from ..models.paper import PAPER_NETWORKS
from ..nn import Muller, Resized
from ..shape import MODES
from .recipes import Recipe, check_number

# In training these would return a tuple of logits.
_WITH_EXTRA_HEADS = ("torchvision:googlenet", "torchvision:inception_v3")

MAX_TRAINING_SIDE = 4096


class NoWeightsError(OSError, ValueError):
    """The network's pretrained weights cannot be had."""


@dataclass(frozen=True)
class ModelSettings:
    model: str
    pretrained: bool
    size: Size
    work_size: Size
    resizer: str
    width: float | None
    shape: str | None
    budget: str | None
    shape_options: dict[str, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.model, str):
            raise TypeError(f"model must be a name such as 'resnet18', got a {type(self.model).__name__}.")
        if max(*self.size, *self.work_size) > MAX_TRAINING_SIDE:
            raise ValueError(
                f"size and work_size may be at most {MAX_TRAINING_SIDE} pixels a side in training, "
                f"got {self.size} and {self.work_size}."
            )
        check_choice("pretrained", self.pretrained, (True, False))
        check_choice("resizer", self.resizer, ("muller", *BASES))
        if self.width is not None:
            check_number("width", self.width, float, 0)
            if self.model not in PAPER_NETWORKS:
                raise ValueError(f"{self.model} has a fixed width. Use one of {', '.join(PAPER_NETWORKS)}.")
        if self.shape is not None:
            check_choice("shape", self.shape, tuple(MODES))
        elif self.budget is not None or self.shape_options:
            raise ValueError(f"A budget or shape option needs learned shapes. Add --shape {'|'.join(MODES)}.")


def build_model(settings: ModelSettings, recipe: Recipe, classes: int) -> Resized:
    """The model before any shape adaptors."""
    options: dict[str, Any] = {"drop_path_rate": recipe.drop_path} if recipe.drop_path else {}
    if recipe.drop_path and settings.model.startswith(TORCHVISION_PREFIX):  # some would ignore it silently
        raise ValueError(f"{settings.model} takes no stochastic depth. Set drop_path=0, or use timm's copy.")
    if settings.width is not None:
        options["width"] = settings.width
    if settings.model in _WITH_EXTRA_HEADS:
        options |= {"aux_logits": False, "init_weights": True}
    try:
        backbone = build_backbone(
            settings.model, classes, settings.pretrained, image_size=settings.size, **options
        )
    except (OSError, ValueError, TypeError) as error:
        if "drop_path_rate" in str(error):
            raise ValueError(f"{settings.model} has no stochastic depth. Set drop_path=0.") from error
        if "from scratch" in str(error) or "random weights" in str(error):
            hint = "For random weights, pass --no-pretrained (pretrained=False)."
            raise NoWeightsError(f"{error} {hint}") from error
        raise
    if settings.pretrained:
        _calm_new_head(backbone)
    if settings.resizer == "muller":
        resizer = Muller(settings.size, settings.work_size)
    else:
        resizer = Muller(settings.size, settings.work_size, layers=0, base=settings.resizer)
    model = Resized(backbone, resizer, quantize=True)
    check_runs(model, settings.model)
    return model


def _calm_new_head(backbone: nn.Module) -> None:
    """timm scales these heads by 1 / sqrt(classes). With few classes, their logits wreck the features."""
    if isinstance(backbone, EfficientNet | MobileNetV3):
        network: Any = backbone
        if network.num_classes != network.pretrained_cfg["num_classes"]:
            network.classifier.reset_parameters()


def check_runs(model: Resized, name: str) -> None:
    """Raise unless the backbone accepts what the resizer makes."""
    height, width = model.resizer.spec.size
    try:
        count_macs(model, (height, width))
    except (RuntimeError, AssertionError, ValueError) as error:
        raise ValueError(
            f"{name} cannot take {height} x {width} images ({error}). Use another size."
        ) from error


def place(model: Resized, device: torch.device) -> Resized:
    """Move the model to `device`, in the layout in which convolutions are fastest."""
    return model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
