"""What the processor that Numba compiles for can do."""

import platform

from numba.core import codegen, config

_FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(
    ","
)

# Floats in a vector. Below AVX2, LLVM splits a vector of eight over two registers.
LANES = 16 if "+avx512f" in _FEATURES else 8

# Without conversion instructions LLVM would call a runtime library that may not be loaded.
HAS_FLOAT16 = "+f16c" in _FEATURES or platform.machine().lower() in ("arm64", "aarch64")

CACHE_LINE = 64

# Values in one step of an elementwise loop: two vectors, because each step of tanh waits for the one before.
COMBINED = 2 * LANES
# How many values ahead such a loop prefetches.
AHEAD = 512
