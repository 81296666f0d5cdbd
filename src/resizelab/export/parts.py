"""From a model and the caller's choices to the pipeline that is exported."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from .._core import Size, as_size
from ..cost import input_channels
from ..nn import BaseResizer, Resized, is_detector, uncompiled
from ..shape import find_adapted, freeze, settings_of
from ..tokens import merging_settings
from .pipeline import Pipeline

PARTS = ("all", "resizer", "backbone")

_USUAL_SIZE = (224, 224)
_LARGEST_CHECKED = 1000  # a side of the other sizes that a resizer is checked at


def choose_pipeline(model: nn.Module, part: str, uint8: bool, size: Size | None) -> Pipeline:
    """The pipeline holds copies: frozen, in eval mode, in float32 and on the CPU."""
    model = uncompiled(model)
    is_resizer = isinstance(model, BaseResizer)
    if part != "all" and not isinstance(model, Resized) and is_resizer != (part == "resizer"):
        raise ValueError(
            f"A {type(model).__name__} has no {part}. Export all of it, or pass a Resized model."
        )
    if part != "resizer" and any(map(is_detector, model.modules())):
        raise ValueError(
            "A detector cannot be exported: it gives each image its own number of boxes, and an export gives "
            'tensors for a batch. Export its resizer alone, with part="resizer" (--part resizer).'
        )
    if is_resizer:
        return _with_resizer(_copied(model), None, 3, uint8, size)
    if not isinstance(model, Resized):
        if uint8:
            raise ValueError(
                f"uint8 input needs a resizer, because a {type(model).__name__} does not say how its pixels "
                "are scaled. Export Resized(network, resizer), or take float input."
            )
        network = _copied(model)
        traced = size or _own_size(network)
        return Pipeline(None, network, None, input_channels(network), traced, size is None, False)

    resizer, channels = _copied(model.resizer), input_channels(model.backbone)
    if part == "resizer":
        return replace(_with_resizer(resizer, None, channels, uint8, size), quantize=model.quantize)
    network = _copied(model)
    vars(network.resizer)["forward"] = _unchanged  # which leaves the rounding and normalising
    if part == "all":
        return _with_resizer(resizer, network, channels, uint8, size)
    network.quantize &= not uint8  # bytes need no rounding
    return Pipeline(None, network, resizer.spec, channels, size or resizer.spec.size, False, uint8)


def sizes_to_check(pipeline: Pipeline) -> list[Size]:
    """The traced size first. A free size adds others: odd and even, larger and smaller, that torch takes."""
    height, width = pipeline.size
    if not pipeline.free_size:
        return [pipeline.size] * 2
    if pipeline.resizer is not None:
        height, width = min(height, _LARGEST_CHECKED), min(width, _LARGEST_CHECKED)
        return [pipeline.size, (height // 2 + 3, width + 7), (height * 2 + 1, width * 3 // 2), (5, 2)]
    others = [(height + 13, width + 6), (height * 3 // 4, width * 3 // 4 + 1), (height + 32, width + 64)]
    sizes = [pipeline.size]
    for size in others:
        with suppress(ValueError):
            run_network(pipeline, size)
            sizes.append(size)
    return sizes


def run_network(pipeline: Pipeline, size: Size) -> None:
    """Raise a ValueError if the network does not take this size."""
    assert pipeline.network is not None
    try:
        pipeline.network(torch.zeros(1, pipeline.channels, *size))
    except (AssertionError, RuntimeError, ValueError) as error:
        raise ValueError(
            f"The network does not run on {pipeline.channels}-channel images of {size[0]}x{size[1]} "
            f"({str(error).rstrip('.')}). Give the size that it takes."
        ) from error


def _with_resizer(
    resizer: BaseResizer, network: nn.Module | None, channels: int, uint8: bool, size: Size | None
) -> Pipeline:
    spec = resizer.spec
    usual = spec.work_size or (spec.size[0] + 9, spec.size[1] + 16)
    return Pipeline(resizer, network, spec, channels, size or usual, size is None, uint8)


def _own_size(network: nn.Module) -> Size:
    if (adapted := find_adapted(network)) is not None:
        return settings_of(adapted).input_size
    for settings in merging_settings(network).values():
        return as_size(settings["input_size"], "input_size")
    height, width = getattr(network, "pretrained_cfg", {}).get("input_size", _USUAL_SIZE)[-2:]
    return height, width


def _copied(module: nn.Module) -> Any:
    copy = freeze(module)
    for name, inner in reversed(list(copy.named_modules())):
        if name and uncompiled(inner) is not inner:
            copy.set_submodule(name, uncompiled(inner))
    return copy.cpu().float().eval()


def _unchanged(images: Tensor) -> Tensor:
    return images
