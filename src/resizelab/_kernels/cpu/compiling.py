"""Turning a kernel into a C function, with Numba's disk cache where one can be written."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import cfunc, njit, types

# No reference counting and no checks for division by zero: kernels allocate nothing and cannot raise.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}

subroutine = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
inline = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def compile_kernel(body: Callable[[int], None], name: str) -> Any:
    """Compile `body(job_address)`, or load it from the cache."""
    # Numba names cache files after the function and watches only the file that defines it. A name for each
    # variant and source version keeps out stale code, and stops parallel processes from mixing up variants.
    body.__qualname__ = f"{name}_{_source_digest()}"
    signature = types.void(types.int64)
    try:
        return cfunc(signature, cache=True, **_OPTIONS)(body)
    except (RuntimeError, OSError):  # nowhere to write, or a full disk: compile in each process instead
        return cfunc(signature, **_OPTIONS)(body)
