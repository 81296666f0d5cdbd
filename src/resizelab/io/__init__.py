"""Save and load resizers and models."""

from .._core.documents import read_config
from .destination import check_model_destination
from .loading import load
from .saving import save

__all__ = ["check_model_destination", "load", "read_config", "save"]
