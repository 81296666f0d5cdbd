"""The records that describe a kernel call. Addresses are integers; strides and lengths count elements."""

import numpy as np

from .machine import LANES

# The values of a row that the pass down keeps in registers.
STRIP = 8 * LANES
TILE_ROWS = 2 * LANES


def _record(addresses_and_counts: str, reals: str = "") -> np.dtype:
    fields = [(name, np.int64) for name in addresses_and_counts.split()]
    return np.dtype(fields + [(name, np.float64) for name in reals.split()], align=True)


# One source and the two bands that resize it. A row of the source is `line` values long.
TERM = _record(
    "source extent image_stride plane_stride row_stride line "
    "down_starts down_weights down_sums down_taps across_starts across_weights across_taps"
)

# The output is dense, so all its planes stack into one matrix of `rows` rows. A row holds `width` pixels of
# `interleave` values: 1 for NCHW, the channels for channels-last. The terms follow this record in memory;
# `together` at a time share a source. Each thread has `scratch_size` bytes, with the `_at` byte offsets.
RESAMPLE = _record(
    "next_slot out coefficients details partner products counters regions scratch "
    "terms together is_muller rows height width interleave planes tile_rows tasks task_rows "
    "scratch_size staging_at columns_at columns_size tiles_at tile_size",
    "centre radius out_centre out_radius",
)

# One output row of one term: `taps` source rows from offset `top`, the last `fresh` not read before.
# The sum begins at `start` and is stored at offset `slot`.
ROW_SUM = _record("top weights taps fresh slot", "start")

DETAIL_GRADIENTS = _record("next_task grad details params sums level_grads layers count layer_stride")

# One of `bands` bands, which follow each other in memory, after `source` pixels are area-resized to `scaled`
# and kept from `start` on. The kernel sets `new_taps`. `spare` has room for `taps` doubles.
AREA_PRODUCT = _record(
    "bands source scaled start spare target starts weights taps new_starts new_weights new_sums new_taps"
)

WARP = _record("next_image pixels maps out images height width reflects")
