"""MULLER's bands as small dense blocks, which a graph multiplies with windows of the image.

`fixed_windows` cuts them from `_core.bands`. The other functions follow the same definitions in ONNX
operators, for a source size that is known only when the graph runs. Positions are integers throughout:
float32 coordinates, which ONNX's Resize uses, are off by 1e-4 of a pixel in a large photo.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._core import FILTERS, WHOLE_IMAGE, Band, MullerSpec, Placement, block_outputs, blur_taps, dense_windows
from .graph import Graph, Value

# Outputs that share a window. Larger blocks multiply more zeros; smaller ones copy each pixel more often.
ROWS, COLUMNS = 4, 8


class Windows(NamedTuple):
    """One axis. Each block of consecutive outputs reads one window of `span` source pixels."""

    columns: Value  # (blocks, span): the pixels' indices
    weights: Value  # (blocks, levels * block, span)


def fixed_windows(graph: Graph, levels: Sequence[Band], block: int) -> Windows:
    columns, weights = dense_windows(levels, block)
    return Windows(
        graph.constant(columns), graph.constant(weights.reshape(len(columns), -1, columns.shape[1]))
    )


def after_area_resize(windows: Windows, source: Value, work: Placement) -> Windows:
    """Windows over the work image's pixels, as windows over the `source` pixels that it is made of."""
    area = _resize(windows.columns, source, work, "area", False)
    return Windows(area.columns, windows.weights @ area.weights)


def free_windows(spec: MullerSpec, height: Value, width: Value) -> tuple[Windows, Windows]:
    """Both axes of a resizer without a work_size."""
    down, across = (spec.center_crop or WHOLE_IMAGE).place((height, width), spec.size)
    pools: Sequence[Value | None] = (None, None)
    if spec.avg_pool:
        tall, wide = height // down.scaled, width // across.scaled
        is_pooled = tall.at_most(wide) > 1
        pools = is_pooled.apply("Where", tall, 1), is_pooled.apply("Where", wide, 1)
    return _levels(spec, height, down, ROWS, pools[0]), _levels(spec, width, across, COLUMNS, pools[1])


def _levels(spec: MullerSpec, source: Value, target: Placement, block: int, pool: Value | None) -> Windows:
    """`pool` is the length of the runs of pixels that avg_pool averages."""
    graph, radius = source.graph, spec.kernel_size // 2
    outputs = graph.constant(block_outputs(target.length, block))
    base = _resize(outputs, source, target, spec.base, spec.antialias, spec.layers * radius, pool)
    # A window ends either at the image's border or beyond all its weights, so each is blurred as an image.
    taps, levels = blur_taps(spec), [base.weights]
    if spec.padding == "edge" and spec.layers:
        offset = base.columns.take([0]) - base.columns.take(0).take(0)
        from_ends = graph.op("Concat", offset, offset.apply("ReduceMax") - offset, axis=0)
        overhang = np.append(np.cumsum(taps)[:radius][::-1], 0)  # the taps past an end, by distance from it
        lost = graph.constant(overhang).take(from_ends.at_most(radius)).permute(1, 0)
        ends = (from_ends == 0).float()
    for _ in range(spec.layers):
        plane = (
            levels[-1].apply("Unsqueeze", [1]).apply("Conv", taps.reshape(1, 1, 1, -1), pads=[0, radius] * 2)
        )
        blurred = plane.apply("Squeeze", [1])
        levels.append(blurred + levels[-1] @ lost @ ends if spec.padding == "edge" else blurred)
    return Windows(base.columns, graph.op("Concat", *levels, axis=1))


def _resize(
    outputs: Value,
    source: Value,
    place: Placement,
    base: str,
    antialias: bool,
    margin: int = 0,
    pool: Value | None = None,
) -> Windows:
    """The base resize for the (blocks, block) rising `outputs`, with `margin` spare pixels on each side.

    Lengths are in units of 1 / (2 * target) of a cell, which is a pixel or a pooled block of pixels.
    """
    graph, outputs = source.graph, outputs + place.start
    target = graph.constant(place.scaled)
    cells = source if pool is None else (source + pool - 1) // pool
    unit = 2 * cells.at_least(target) if antialias else 2 * target
    box_reach = cells + target if base == "area" else target + 1
    reach = unit * FILTERS[base][0] if base in FILTERS else box_reach
    centres = (2 * outputs + 1) * cells - target  # from the centre of cell 0
    first = (centres.take([0], axis=1) + (2 * target - reach)) // (2 * target)
    stop = (centres.take([-1], axis=1) + (2 * target - 1 + reach)) // (2 * target)
    if pool is not None:
        padding = (cells * pool - source) // 2
        first, stop = first * pool - padding, stop * pool - padding
    if margin:
        first, stop = first - margin, stop + margin
    first = first.at_least(0)
    span = (stop.at_most(source) - first).apply("ReduceMax", keepdims=0)
    columns = first.at_most(source - span) + graph.op("Range", 0, span, 1)

    cell = columns.apply("Unsqueeze", [1])
    if pool is not None:
        cell = (cell + padding) // pool
    offsets = (cell * (2 * target) - centres.apply("Unsqueeze", [2])).float()
    if base == "nearest":  # a centre between two cells takes the later one
        weights = (abs(offsets - 0.5) < target.float()).float()
    elif base == "area":  # the overlap
        overlap = (reach.float() - abs(offsets)).at_least(0)
        weights = overlap.at_most((2 * cells.at_most(target)).float())
    else:
        (radius, weigh), distance = FILTERS[base], abs(offsets) / unit.float()
        weights = (distance < radius).apply("Where", weigh(distance), 0)
    if pool is not None:
        start = cell * pool - padding
        weights = weights / ((start + pool).at_most(source) - start.at_least(0)).float()
    return Windows(columns, weights / weights.apply("ReduceSum", [2]))
