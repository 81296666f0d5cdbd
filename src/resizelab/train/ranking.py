"""Choose among options by their errors on the same images, without following the noise."""

import math
from collections.abc import Mapping
from typing import TypeVar

from torch import Tensor

Option = TypeVar("Option")

_STANDARD_ERRORS = 2


def unbeaten(errors: Mapping[Option, Tensor]) -> list[Option]:
    """The options, in their order, that are not clearly worse than the best. Each has an error an image."""
    best = min(errors.values(), key=Tensor.mean)
    return [option for option, own in errors.items() if not _is_clearly_positive(own - best)]


def _is_clearly_positive(values: Tensor) -> bool:
    count = len(values)
    return count > 1 and bool(values.mean() > _STANDARD_ERRORS * values.std() / math.sqrt(count))
