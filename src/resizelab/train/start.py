"""Begin a run from the weights of a finished one."""

from pathlib import Path
from typing import Any

from .._core.documents import read_config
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
    network: Any = start.backbone
    if size != start.resizer.spec.size and hasattr(network, "set_input_size"):
        network.set_input_size(img_size=size)  # timm resamples a transformer's positions
    try:
        model.backbone.load_state_dict(network.state_dict())
    except RuntimeError as error:
        raise ValueError(
            f"The weights to start from do not fit this network at {size[0]} x {size[1]}. "
            "Use the size and width of the run that they come from."
        ) from error
    model.mean, model.std = start.mean, start.std
    ours, theirs = (
        (part.spec, [(key, value.shape) for key, value in part.state_dict().items()])
        for part in (model.resizer, start.resizer)
    )
    if ours == theirs and any(parameter.requires_grad for parameter in model.resizer.parameters()):
        model.resizer.load_state_dict(start.resizer.state_dict())
