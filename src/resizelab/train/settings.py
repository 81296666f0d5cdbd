"""What a run trains, checked before any long work, and the model that it describes."""

from dataclasses import dataclass

import torch

from .._core.spec import BASES, Size
from ..cost import count_macs
from ..models import build_backbone
from ..nn import Muller, Resized
from .recipes import Recipe, check_choice


class NoWeightsError(OSError, ValueError):
    """The network's pretrained weights cannot be had."""


@dataclass(frozen=True)
class ModelSettings:
    model: str
    pretrained: bool
    size: Size
    work_size: Size
    resizer: str

    def __post_init__(self) -> None:
        if not isinstance(self.model, str):
            raise TypeError(f"model must be a name such as 'resnet18', got a {type(self.model).__name__}.")
        check_choice("pretrained", self.pretrained, (True, False))
        check_choice("resizer", self.resizer, ("muller", *BASES))


def build_model(settings: ModelSettings, recipe: Recipe, classes: int) -> Resized:
    options = {"drop_path_rate": recipe.drop_path} if recipe.drop_path else {}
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
    if settings.resizer == "muller":
        resizer = Muller(settings.size, settings.work_size)
    else:
        resizer = Muller(settings.size, settings.work_size, layers=0, base=settings.resizer)
    model = Resized(backbone, resizer, quantize=True)
    check_runs(model, settings.model)
    return model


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
