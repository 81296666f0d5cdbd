"""The records that describe a kernel call. Addresses are integers; strides and lengths count elements."""

import numpy as np

from .machine import LANES

# The values that are transposed at a time.
BLOCK = LANES * LANES
# The fewest values that a tile has for each pixel, as RGB gives with a row for each lane.
SPAN = 3 * LANES
# The pixels of a row that are made and written out at a time, so that they stay in the nearest cache.
TILE_WIDTH = 32
# How many of MULLER's levels go down the rows together.
LEVELS = 3
# How many NCHW planes the gather kernel makes together.
GROUP = 2 * LANES


def _record(addresses_and_counts: str, reals: str = "") -> np.dtype:
    fields = [(name, np.int64) for name in addresses_and_counts.split()]
    return np.dtype(fields + [(name, np.float64) for name in reals.split()], align=True)


# One source and the two bands that resize it. A row of the source is `line` values long.
TERM = _record(
    "source image_stride plane_stride row_stride line "
    "down_starts down_weights down_sums down_taps across_starts across_weights across_taps"
)

# What both resizing kernels are told. The output is dense, and a row of it holds `width` pixels of
# `interleave` values: 1 for NCHW, the channels for channels-last. A task makes `task_size` of its `units`.
# Each thread has `scratch_size` bytes, with the `_at` byte offsets. In memory the record is followed by its
# terms, a float64 product for each task, a spare cache line, and one with a counter for each region.
_CALL = (
    "next_slot out coefficients details partner regions scratch "
    "terms height width interleave units tasks task_size scratch_size"
)

# The units are rows: all planes of the output stack into one matrix.
RESAMPLE = _record(
    f"{_CALL} is_muller planes tile_rows columns_at columns_size tile_at tile_size",
    "centre radius out_centre out_radius",
)

# One output row of one level: `start`, plus the weighted source rows from `begin` to `end`. Rows and weights
# count from the coarsest level's first row, which lies at `offset`. The last `fresh` were not read before.
ROW_SUM = _record("offset fresh begin end weights", "start")

# The units are rows of channels-last images, or whole NCHW planes.
GATHER = _record(f"{_CALL} pairs_at planes_at planes_size tile_at")

# Two source rows of one term that an output row reads, and that term's band across. `shares` is room for
# the rows' two weights, in the type that the kernel computes in.
ROW_PAIR = _record("shares more_shares upper lower starts weights taps")

DETAIL_GRADIENTS = _record("next_task grad details params sums level_grads layers count layer_stride")

# One of `bands` bands, which follow each other in memory, after `source` pixels are area-resized to `scaled`
# and kept from `start` on. The kernel sets `new_taps`. `spare` has room for `taps` doubles.
AREA_PRODUCT = _record(
    "bands source scaled start spare target starts weights taps new_starts new_weights new_sums new_taps"
)

WARP = _record("next_image pixels maps out images height width reflects")
