"""One image to one thumbnail."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._core.documents import RESIZER_NAME
from .._core.resizer_file import read_resizer
from .._core.spec import BASES, PRESETS, MullerSpec, SizeLike, as_size, check_params, preset
from .decode import ImageSource, load_image

if TYPE_CHECKING:
    from torch.nn import Module

ResizerSource: TypeAlias = "str | os.PathLike[str] | Module"


class Resizer(NamedTuple):
    """A MULLER resizer as plain values."""

    spec: MullerSpec
    params: NDArray[np.float32]

    def apply(self, source: ImageSource) -> NDArray[np.uint8]:
        """Decode and resize one image."""
        # Imported here so that training's loader and `--help` do not wait for the compiler.
        from .._kernels.cpu.pixels import resize_pixels

        return resize_pixels(load_image(source, self.spec.work_size), self.spec, self.params)


def make_thumbnail(
    source: ImageSource, resizer: ResizerSource, size: SizeLike | None = None
) -> NDArray[np.uint8]:
    """Return the thumbnail of `source` as uint8 (height, width, 3) sRGB. Never imports torch.

    `source` is a path, a file's bytes, a PIL image or a uint8 (height, width, channels) array.
    `resizer` is a resizer file, a run's folder, the name of a preset or of a fixed resizer such as
    "bilinear", a `Muller` or a `Resized`. `size` replaces the resizer's own (height, width).
    """
    return resolve_resizer(resizer, size).apply(source)


def resolve_resizer(resizer: ResizerSource, size: SizeLike | None = None) -> Resizer:
    """Read the resizer's current values. Nothing is cached, so a rewritten file is always seen."""
    if isinstance(resizer, str | os.PathLike):
        spec, params = _read_stored(resizer, size)
    else:
        spec, params = _read_module(resizer)
    if size is not None:
        spec = dataclasses.replace(spec, size=as_size(size, "size"))
    return Resizer(spec, params)


def _read_stored(
    name: "str | os.PathLike[str]", size: SizeLike | None
) -> tuple[MullerSpec, NDArray[np.float32]]:
    path = Path(name)
    file = path / RESIZER_NAME if path.is_dir() else path
    if file.exists():
        return read_resizer(file)
    if str(name) in PRESETS:
        return preset(str(name))
    if str(name) in BASES:
        if size is None:
            raise ValueError(f"The fixed resizer {name} has no size of its own. Pass a size (--size).")
        return MullerSpec(size, layers=0, base=str(name)), check_params(None, 0)
    cause = f"has no {RESIZER_NAME}" if path.is_dir() else "does not exist"
    raise FileNotFoundError(
        f"The resizer {path} {cause}. Pass a resizer file, the folder of a run that has one, "
        f"or one of {', '.join([*PRESETS, *BASES])}."
    )


def _read_module(module: object) -> tuple[MullerSpec, NDArray[np.float32]]:
    muller = getattr(module, "resizer", module)
    spec, params = getattr(muller, "spec", None), getattr(muller, "params", None)
    if not isinstance(spec, MullerSpec) or params is None:
        raise TypeError(
            "resizer must be a resizer file, a run's folder, a preset's name, a Muller or a "
            f"Resized that holds one, got {type(muller).__name__}."
        )
    return spec, check_params(params.detach().float().cpu().numpy(), spec.layers)
