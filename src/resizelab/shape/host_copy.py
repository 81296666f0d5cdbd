"""Read a parameter on the host without waiting for the GPU unless the parameter has changed."""

from typing import Any

import torch
from torch import Tensor


class HostCopy:
    """Sizes are Python integers, so the host needs the raw values on every forward pass.

    A version counter misses fused optimisers and writes through `.data`. A copy-on-write clone misses
    nothing: it shares the parameter's memory until the first write of any kind moves the parameter away.
    """

    def __init__(self) -> None:
        self._clone: Tensor | None = None
        self._values: tuple[float, ...] = ()

    def read(self, tensor: Tensor) -> tuple[float, ...]:
        # Unlike data_ptr, this does not count as a write.
        address = torch._C._data_address  # type: ignore[attr-defined]
        if self._clone is None or address(tensor) != address(self._clone):
            self._values = tuple(tensor.tolist())
            self._clone = torch._lazy_clone(tensor.detach()) if _can_share(tensor) else None
        return self._values

    def __reduce__(self) -> tuple[Any, ...]:
        return HostCopy, ()


def _can_share(tensor: Tensor) -> bool:
    """The first write may copy the memory to the current device, unordered against other streams."""
    return tensor.is_cuda and torch.cuda.current_stream(tensor.device) == torch.cuda.default_stream()
