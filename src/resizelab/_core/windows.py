"""Bands as small dense blocks, for back ends that have matrix products and no kernel of their own."""

import math
from collections.abc import Sequence

import numpy as np

from .bands import Band


def block_outputs(target: int, block: int) -> np.ndarray:
    """The (blocks, block) output indices. The last one repeats to fill its block."""
    return np.minimum(np.arange(math.ceil(target / block) * block), target - 1).reshape(-1, block)


def dense_windows(
    levels: Sequence[Band], block: int, span: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels that each block of outputs reads, as (blocks, span), and their weights.

    The weights are (blocks, levels, block, span). `span` defaults to the shortest that will do.
    """
    outputs = block_outputs(levels[0].target, block)
    first = np.min([band.starts[outputs].min(1) for band in levels], axis=0)
    span = span or max((band.starts[outputs].max(1) + band.taps - first).max() for band in levels)
    first = np.minimum(first, levels[0].source - span)
    weights = np.zeros((len(outputs), len(levels), block, span))
    for level, band in enumerate(levels):
        offsets = band.columns[outputs] - first[:, None, None]
        np.put_along_axis(weights[:, level], offsets, band.weights[outputs], axis=2)
    return first[:, None] + np.arange(span), weights
