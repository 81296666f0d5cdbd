"""Spec to model: the only place that builds timm or torchvision networks."""

from .build import build_backbone

__all__ = ["build_backbone"]
