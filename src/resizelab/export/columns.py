"""The second pass of the resizer's graph: along the rows, after the first has gone down the columns.

A pass takes the first one's result, which is (channel, block of rows, level and row in block, source column).
For each level it gives the values in the order (row in block, column, channel, block of rows), with the
columns filled up to whole blocks.
"""

from collections.abc import Callable, Sequence

import numpy as np

from .._core import Band, block_outputs
from .graph import Graph, Value
from .windows import COLUMNS, ROWS, Windows

ColumnPass = Callable[[Value], list[Value]]

_CHUNKS = (32, *range(16, 65))  # pixels, in order of preference


def windowed_pass(windows: Windows, levels: int, width: Value) -> ColumnPass:
    """Transpose, then do as the first pass did. It also takes one plane of interleaved channels."""
    lines = np.arange(levels * ROWS).reshape(-1, ROWS, 1, 1)
    indices = [windows.columns + width * lines[level] for level in range(levels)]
    weights = [windows.weights.reshape(0, levels, COLUMNS, -1).take(level, axis=1) for level in range(levels)]
    shape = width.graph.op("Concat", (width * lines.size).reshape(1), [-1], axis=0)

    def run(strips: Value) -> list[Value]:
        upright = strips.apply("Flatten", axis=2).permute(1, 0).apply("Reshape", shape)
        return [own @ upright.take(index) for own, index in zip(weights, indices, strict=True)]

    return run


def chunked_pass(graph: Graph, bands: Sequence[Band]) -> ColumnPass | None:
    """A faster pass for images whose known width divides into chunks; None for other widths.

    Chunks do not overlap, so they need no copy, and the matrix product does the transposing as it reads them.
    An output whose taps lie in two chunks is the sum of two partial results.
    """
    source, target, taps = bands[0].source, bands[0].target, max(band.taps for band in bands)
    chunk = next((size for size in _CHUNKS if size >= taps and source % size == 0), None)
    if chunk is None or target > source:
        return None
    count = source // chunk
    slots = [_slots(band.columns // chunk) for band in bands]
    depth = int(max(slot.max() for slot in slots)) + 1
    if len(np.unique(bands[0].columns // chunk * depth + slots[0])) == count * depth:
        depth += 1  # one partial result must be zero, to add to the outputs that need only one
    weights = np.zeros((len(bands), 1, count * depth, chunk))
    parts = []
    for level, (band, slot) in enumerate(zip(bands, slots, strict=True)):
        partial = band.columns // chunk * depth + slot
        weights[level, 0, partial, band.columns % chunk] = band.weights
        parts.append(partial[:, [0, -1]] + (level * ROWS + np.arange(ROWS)[:, None, None]) * count * depth)
    zero = np.flatnonzero(~weights[0, 0].any(axis=1))[0]
    filled = block_outputs(target, COLUMNS).ravel()
    pairs = [
        (part[:, filled, 0], np.where(part[..., 0] == part[..., 1], zero, part[..., 1])[:, filled])
        for part in parts
    ]
    tiled = graph.constant(weights).apply("Tile", [1, ROWS, 1, 1]).reshape(-1, depth, chunk)

    def run(strips: Value) -> list[Value]:
        chunks = strips.reshape(-1, len(bands) * ROWS * count, chunk).permute(1, 2, 0)
        partials = (tiled @ chunks).apply("Flatten", axis=2)
        return [partials.take(first) + partials.take(second) for first, second in pairs]

    return run


def _slots(chunks: np.ndarray) -> np.ndarray:
    """For each tap's chunk, in (outputs, taps): how many earlier outputs read that chunk."""
    keys = chunks * len(chunks) + np.arange(len(chunks))[:, None]
    distinct = np.unique(keys)
    return np.searchsorted(distinct, keys) - np.searchsorted(distinct, chunks * len(chunks))
