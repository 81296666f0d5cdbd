"""Spec to model: the only place that builds timm or torchvision networks."""

from .build import build_backbone
from .detectors import build_detector

__all__ = ["build_backbone", "build_detector"]
