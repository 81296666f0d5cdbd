"""Modules that hold settings and learned values; the functions in `ops` do the work."""

from .cnn import CNNResizer
from .detector import ResizedDetector
from .muller import Muller
from .resized import Resized

__all__ = ["CNNResizer", "Muller", "Resized", "ResizedDetector"]
