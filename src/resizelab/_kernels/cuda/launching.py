"""What every kernel needs: one compiled form for all sizes, the right device, and its tables there."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor


def kernel(function: Callable[..., None]) -> Any:
    """`triton.jit`, except that no value of an argument causes a second compilation.

    Triton would compile anew for an integer that is 1 or a multiple of 16, and for an address that is a
    multiple of 16. It also picks an integer's width by its value, so kernels annotate theirs `tl.int64`.
    """
    types = inspect.get_annotations(function)
    return triton.jit(function, do_not_specialize=[name for name in types if types[name] is not tl.constexpr])


def launch(function: Any, programs: int, beside: Tensor, *arguments: Any, **constants: Any) -> None:
    """Run on the device that holds `beside`; Triton itself would use the current one."""
    with torch.cuda.device(beside.get_device()):
        # Only a grid's first axis reaches past 65,535.
        function[(programs,)](*arguments, **constants)


def upload(arrays: Sequence[np.ndarray], device: torch.device) -> list[Tensor]:
    tensors = [torch.from_numpy(np.ascontiguousarray(array)) for array in arrays]
    if device.type != "cuda":  # Triton's interpreter
        return tensors
    if torch.cuda.is_current_stream_capturing():
        raise RuntimeError(
            "A CUDA graph cannot capture the first resize of a shape, which uploads its tables. "
            "Run the same shapes once on the capturing stream before the capture."
        )
    # A copy from pageable memory may make the host wait for the device.
    return [tensor.pin_memory().to(device, non_blocking=True) for tensor in tensors]


def cached_on_device(entries: int) -> Callable[..., Any]:
    """Cache `build(device, *key)` for each stream, which orders a table's upload, uses and release."""

    def decorate(build: Callable[..., Any]) -> Callable[..., Any]:
        cached = lru_cache(maxsize=entries)(lambda _stream, *key: build(*key))

        def lookup(device: torch.device, *key: Hashable) -> Any:
            stream = torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else None
            return cached(stream, device, *key)

        return lookup

    return decorate
