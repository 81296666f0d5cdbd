"""Learned resizing for vision models. Names load on first use, so thumbnails never import torch."""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "CNNResizer": "nn",
    "Muller": "nn",
    "Resized": "nn",
    "ResizedDetector": "nn",
    "ShapeAdaptor": "shape",
    "add_resizer": "train.resizer_steps",
    "adapt": "shape",
    "freeze": "shape",
    "blend_resize": "ops",
    "compare": "train.comparison",
    "emd_loss": "train.tasks.quality",
    "evaluate": "train.inference",
    "export_onnx": "io.onnx",
    "from_keras": "keras",
    "to_keras": "keras",
    "write_report": "report",
    "fit": "train.fitting",
    "load": "io",
    "make_thumbnail": "thumbnail",
    "muller_resize": "ops",
    "use_backend": "ops",
    "predict": "train.inference",
    "save": "io",
    "shrink": "shrinking",
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS})
