"""The differentiable resizing functions, and the choice of back end for each call."""

from .backends import use_backend
from .blend import blend_resize
from .muller import muller_resize

__all__ = ["blend_resize", "muller_resize", "use_backend"]
