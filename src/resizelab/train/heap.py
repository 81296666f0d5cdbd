"""Let a CPU's training step reuse the memory of the step before.

glibc hands each large feature map back to the system when it is freed, and the next step gets new pages, one
fault at a time. For a light network that takes as long as the arithmetic.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from malloc.h

_KEEPING = {_TRIM_THRESHOLD: -1, _MMAP_MAX: 0}
# Any setting ends glibc's own tuning of the thresholds. These are the values at which that tuning stops.
_USUAL = {_TRIM_THRESHOLD: 64 << 20, _MMAP_THRESHOLD: 32 << 20, _MMAP_MAX: 65_536}


@contextmanager
def keeping_freed_memory(device: torch.device) -> Iterator[None]:
    """Inside it, the process keeps what it frees. At the end, that goes back to the system."""
    if device.type != "cpu" or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _KEEPING.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(ctypes.c_size_t(0))
