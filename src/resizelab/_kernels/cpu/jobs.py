"""The records that tell a kernel what to do. Addresses are integers; strides and lengths count elements."""

import numpy as np


def _record(addresses_and_counts: str, reals: str = "") -> np.dtype:
    fields = [(name, np.int64) for name in addresses_and_counts.split()]
    return np.dtype(fields + [(name, np.float64) for name in reals.split()], align=True)


# One source and the two bands that resize it.
TERM = _record(
    "source extent image_stride plane_stride row_stride line "
    "down_starts down_weights down_sums down_taps across_starts across_weights across_taps"
)

# The output is dense, so all its planes stack into one matrix of `rows` rows. A row holds `width` pixels of
# `interleave` values: 1 for NCHW, the channels for channels-last. The terms follow this record in memory.
# Each thread has `scratch_size` bytes, which start with a table of rows; the `_at` fields are byte offsets.
RESAMPLE = _record(
    "next_task next_slot out coefficients details partner products scratch "
    "terms is_muller rows height width interleave planes tile_rows task_rows "
    "scratch_size shifts_at staging_at columns_at tiles_at tile_size",
    "centre inverse_radius out_centre out_radius",
)

DETAIL_GRADIENTS = _record("next_task grad details params sums level_grads layers count layer_stride")
