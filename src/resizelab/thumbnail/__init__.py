"""Decode, resize and encode images without torch."""

from .make import make_thumbnail

__all__ = ["make_thumbnail"]
