"""Begin a run from the weights of a finished one."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from .._core.documents import read_config
from .._core.spec import Size
from ..nn import Resized


def read_run(run: Path) -> dict[str, Any]:
    """The config of a folder that `fit` wrote."""
    config = read_config(run)
    if missing := {"settings", "classes", "seed", "data"} - config.keys():
        raise ValueError(
            f"{run} is not a run: its config has no {min(missing)!r}. Give a folder that fit wrote."
        )
    return config


def split_seed(config: dict[str, Any]) -> int:
    """What chose a run's held-out images, if its data named none."""
    return int(config["data"].get("split_seed", config["seed"]))


def is_own_data(config: dict[str, Any], data: Path, digest: str) -> bool:
    """Whether `data`, which names no held-out split, is what the run split. Raises if that has changed."""
    trained_on = config["data"]
    if digest != trained_on["fingerprint"] and str(data.resolve()) == trained_on["path"]:
        raise ValueError(
            f"{data} has changed since the run trained on it, so its held-out images cannot be told from "
            "the rest. Give held-out images that the run has not seen, in a split named val."
        )
    return bool(digest == trained_on["fingerprint"])


def check_start(run: Path, config: dict[str, Any], task: str, model: str, classes: list[str]) -> None:
    """Raise unless the run trained this network for these classes."""
    for name, wanted in (("task", task), ("model", model)):
        if (found := config["settings"][name]) != wanted:
            raise ValueError(f"{run} has the {name} {found}, not {wanted}. Pass --{name} {found}.")
    if config["classes"] != classes:
        raise ValueError(f"{run} has other classes than this data. Start from a run on the same classes.")
    if config["shapes"]:
        raise ValueError(f"{run} has learned shapes. Start from a run without them.")


def take_weights(model: Resized, start: Resized) -> None:
    size = model.resizer.spec.size
    network = start.backbone if size == start.resizer.spec.size else at_size(start.backbone, size)
    try:
        model.backbone.load_state_dict(network.state_dict())
    except RuntimeError as error:
        raise ValueError(
            f"The weights to start from do not fit this network at {size[0]} x {size[1]}. "
            "Use the size and width of the run that they come from."
        ) from error
    model.mean, model.std = start.mean, start.std
    take_resizer_values(model, start)


def take_resizer_values(model: Resized, start: Resized) -> None:
    """A learned resizer goes on from the start's values if their filters are of one kind."""
    ours, theirs = (
        (
            replace(part.spec, size=(1, 1), work_size=None, crop=None, value_range=(0, 1)),
            [(key, value.shape) for key, value in part.state_dict().items()],
        )
        for part in (model.resizer, start.resizer)
    )
    if ours == theirs and any(parameter.requires_grad for parameter in model.resizer.parameters()):
        model.resizer.load_state_dict(start.resizer.state_dict())


def at_size(network: nn.Module, size: Size) -> nn.Module:
    """The network for this input size: itself, or a copy if it has positions to resample."""
    if not hasattr(network, "set_input_size"):
        return network
    resized: Any = copy.deepcopy(network)
    try:
        resized.set_input_size(img_size=size)
    except (AssertionError, RuntimeError) as error:
        raise ValueError(f"The network cannot take {size[0]} x {size[1]} images ({error}).") from error
    return resized
