"""MULLER in standard ONNX operators, for any batch, height and width.

For each image: gather windows of rows, multiply them by the weights of all levels at once, then do the same
along the rows. Both passes move whole lines and multiply small dense blocks, which runtimes do quickly, and
no full-size blurred image exists. One image at a time keeps the work in the cache.
"""

import math
from functools import partial, reduce
from operator import add

import numpy as np

from .._core import WHOLE_IMAGE, Band, MullerSpec, Size, muller_bands
from .columns import ColumnPass, chunked_pass, windowed_pass
from .graph import FLOAT, UINT8, Value
from .windows import COLUMNS, ROWS, Windows, after_area_resize, fixed_windows, free_windows


def add_muller(images: Value, spec: MullerSpec, params: np.ndarray, source: Size | None = None) -> Value:
    """Resize float NCHW or uint8 NHWC `images` to float NCHW. `source` is their size, where that is fixed."""
    graph, shape, is_bytes = images.graph, images.apply("Shape"), images.inner.dtype == UINT8
    channels, height, width = (shape.take(axis) for axis in ((3, 1, 2) if is_bytes else (1, 2, 3)))
    # Bytes stay interleaved, as one wide plane. The transpose between the passes sorts them at no cost.
    planes = images.reshape(0, 0, -1).apply("Unsqueeze", [1]) if is_bytes else images

    def resize(down: Windows, column_pass: ColumnPass) -> Value:
        one_image = partial(_resize_one, spec=spec, params=params, down=down, column_pass=column_pass)
        body = graph.subgraph(one_image, UINT8 if is_bytes else FLOAT)
        out = planes.apply("Scan", body=body, num_scan_inputs=1)
        filled = [math.ceil(spec.size[0] / ROWS) * ROWS, spec.size[1]]
        out = out.apply("Reshape", graph.op("Concat", [-1], channels.reshape(1), filled, axis=0))
        return out.apply("Slice", [0], [spec.size[0]], [2]) if spec.size[0] % ROWS else out

    def with_windows(down: Windows, across: Windows) -> Value:
        return resize(down, windowed_pass(across, spec.layers + 1, width))

    if (known := source or spec.work_size) is None:
        return with_windows(*free_windows(spec, height, width))

    row_bands, column_bands = zip(*muller_bands(spec, known), strict=True)
    down, across = fixed_windows(graph, row_bands, ROWS), fixed_windows(graph, column_bands, COLUMNS)

    def at_known_size() -> Value:
        if not spec.layers and _is_identity(row_bands[0]) and _is_identity(column_bands[0]):
            return images.permute(0, 3, 1, 2).float() if is_bytes else images.apply("Identity")
        chunked = None if is_bytes else chunked_pass(graph, column_bands)
        return with_windows(down, across) if chunked is None else resize(down, chunked)

    def at_other_size() -> Value:
        rows, columns = (spec.center_crop or WHOLE_IMAGE).for_work_size().place((height, width), known)
        return with_windows(after_area_resize(down, height, rows), after_area_resize(across, width, columns))

    if source is not None:
        return at_known_size()
    branches = {"then_branch": graph.subgraph(at_known_size), "else_branch": graph.subgraph(at_other_size)}
    return graph.op("If", (height == known[0]) & (width == known[1]), **branches)


def _is_identity(band: Band) -> bool:
    return band.taps == 1 and np.array_equal(band.starts, np.arange(band.source))


def _resize_one(
    image: Value, spec: MullerSpec, params: np.ndarray, down: Windows, column_pass: ColumnPass
) -> Value:
    """The result has the order of (channel, row, column), with the rows filled up to whole blocks."""
    (centre, radius), (height, width) = spec.units(False), spec.size
    blocks, filled_width = math.ceil(height / ROWS), math.ceil(width / COLUMNS) * COLUMNS
    zero = centre if spec.padding == "zeros" else 0  # the pixel value that padding stands for
    strips = down.weights @ (image.float() - zero if zero else image).take(down.columns, axis=1).float()
    levels = [level.reshape(ROWS, filled_width, -1, blocks) for level in column_pass(strips)]
    out = levels[0] + zero if zero else levels[0]
    details = [
        ((levels[layer + 1] - levels[layer]) * (alpha / radius) + beta).apply("Tanh")
        for layer, (alpha, beta) in enumerate(params.tolist())
    ]
    if details:
        out = out + (reduce(add, details) if radius == 1 else reduce(add, details) * radius)
    if filled_width > width:
        out = out.apply("Slice", [0], [width], [1])
    return out.apply("Flatten", axis=2).permute(1, 0)
