"""Edit a network in place as its settings say. No existing parameter changes its name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import nn

from .residual import ResidualCell
from .settings import ShapeSettings, Site


def install(network: nn.Module, settings: ShapeSettings, make: Callable[[int, Site], nn.Module]) -> None:
    """Remove the strides, and put `make(index, site)` at each site."""
    remove_strides(network, settings.strides_removed)
    adaptors = [(site, make(index, site)) for index, site in enumerate(settings.sites)]
    for site, adaptor in adaptors:
        if site.residual_order:
            cell = ResidualCell(network.get_submodule(site.layer), site.residual_order, adaptor)
            network.set_submodule(site.layer, cell)
    for site, adaptor in adaptors:
        if not site.residual_order:
            # As a child of a convolution, the adaptor is never run by a container's own loop.
            network.set_submodule(site.name, adaptor)
            path = tuple(site.name.removeprefix(f"{site.layer}.").split("."))
            network.get_submodule(site.layer).register_forward_pre_hook(partial(_resize_input, path))


def remove_strides(network: nn.Module, ways: dict[str, str]) -> None:
    for name, way in ways.items():
        layer: Any = network.get_submodule(name)
        if way == "drop":
            network.set_submodule(name, nn.Identity().train(layer.training))
            continue
        layer.stride = (1, 1)
        if way == "pad":  # an unpadded patch convolution would now eat into the map
            layer.padding = tuple(side // 2 for side in layer.kernel_size)


def _resize_input(path: tuple[str, ...], layer: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
    # Found by name on each call, so that copies and frozen replacements are the ones that run.
    adaptor = layer
    for name in path:
        adaptor = getattr(adaptor, name)
    return (adaptor(args[0]), *args[1:])
