"""Huge pages for large results, as NumPy asks for its arrays and torch by default does not."""

import ctypes
import mmap
import sys

# Filling fresh memory 4 KiB at a time costs several times what the kernels do.
_WORTHWHILE_BYTES = 4 << 20

if sys.platform == "linux":
    _madvise = ctypes.CDLL(None).madvise
    _madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def prefer_huge_pages(address: int, size: int) -> None:
    """Only a hint: the system may ignore it."""
    if size >= _WORTHWHILE_BYTES and sys.platform == "linux":
        skipped = -address % mmap.PAGESIZE
        _madvise(address + skipped, size - skipped, mmap.MADV_HUGEPAGE)
