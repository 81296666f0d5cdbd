"""Everything about a resampling call that depends on shapes alone, worked out once and run many times."""

import threading
from array import array
from collections.abc import Sequence
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from ..._core import Band, BandPair, MullerSpec, band_macs
from . import pool
from .loading import load_kernel
from .machine import CACHE_LINE, COMBINED, LANES, Body
from .records import RESAMPLE, ROW_SUM, STRIP, TERM, TILE_ROWS
from .tables import Table, as_table, muller_tables

# Multiply-accumulates in one task. Less than two tasks' worth is not worth waking a thread for.
_TASK_MACS = 100_000
_MOST_TASKS = 512
_SMALL_SIDE = 13
_ONE_PIXEL = Band(np.zeros(1, np.int64), np.ones((1, 1)), 1)

_WORD = {name: index for index, name in enumerate(RESAMPLE.names or ())}
_PER_CALL = slice(_WORD["out"], _WORD["scratch"] + 1)
_SOURCES = slice(RESAMPLE.itemsize // 8, None, TERM.itemsize // 8)


class Layout(NamedTuple):
    """How (N, C, H, W) values lie in memory; strides count elements."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def has_rows(self, interleaved: bool) -> bool:
        """Whether each row is one run of memory: of all channels if `interleaved`, or else of one."""
        _, channels, _, width = self.shape
        if interleaved and channels > 1:
            return self.strides[1] == 1 and (width == 1 or self.strides[3] == channels)
        return width == 1 or self.strides[3] == 1

    @classmethod
    def dense(cls, dtype: str, shape: Sequence[int], interleaved: bool) -> "Layout":
        _, channels, height, width = shape
        inner = (1, width * channels, channels) if interleaved else (height * width, width, 1)
        return cls(dtype, tuple(shape), (channels * height * width, *inner))


class _Scratch(threading.local):
    """Kept between calls, because fresh pages cost more than a small resize does."""

    size = 0

    def reserve(self, size: int) -> int:
        if size > self.size:
            self.memory = np.zeros(size + CACHE_LINE, np.uint8)
            self.address, self.size = _round_up(self.memory.ctypes.data, CACHE_LINE), size
        return self.address


_scratch = _Scratch()


def _define_kernel(source_dtype: str, target_dtype: str) -> Body:
    from .resample import resample_body  # imports Numba

    return resample_body(source_dtype, target_dtype)


def _real(dtype: str) -> str:
    """What the kernel computes in."""
    return "float64" if dtype == "float64" else "float32"


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _is_small_plane(layout: Layout, pair: BandPair) -> bool:
    down, across = pair
    is_one_run = layout.strides[2] == across.source
    return is_one_run and max(down.source, down.target, across.source, across.target) <= _SMALL_SIDE


def _as_one_row(layout: Layout, pair: BandPair) -> tuple[Layout, BandPair]:
    """A plane as a single row, since rows this short cost more to find than to resize."""
    band = pair[0].kron(pair[1])
    row = Layout(layout.dtype, (*layout.shape[:2], 1, band.source), (*layout.strides[:3], 1))
    return row, (_ONE_PIXEL, band)


class Plan:
    """Resize sources that share N, C and dtype into one dense output.

    With `spec`, the terms are MULLER's levels and the coefficients its parameters. Without, the output is
    the sum of the terms, each times its coefficient.
    """

    def __init__(
        self,
        terms: Sequence[tuple[Layout, BandPair]],
        out_dtype: str,
        interleaved: bool,
        spec: MullerSpec | None = None,
    ) -> None:
        if spec is None and not interleaved and all(_is_small_plane(*term) for term in terms):
            terms = [_as_one_row(*term) for term in terms]
        (dtype, (images, channels, _, _), _), (down, across) = terms[0]
        self._kernel = load_kernel(f"{dtype}_to_{out_dtype}", partial(_define_kernel, dtype, out_dtype))
        self._real = _real(dtype)
        self._tables: list[Table] = []

        call = SimpleNamespace(**dict.fromkeys(_WORD, 0))
        call.terms, call.height, call.width = len(terms), down.target, across.target
        call.interleave, call.planes = (channels, 1) if interleaved else (1, channels)
        call.rows, call.tile_rows = (
            images * call.planes * call.height,
            TILE_ROWS if call.interleave < LANES else 1,
        )
        call.together = 1 if spec is None else len(terms)
        if spec is not None:
            call.is_muller = True
            call.centre, call.radius = spec.units(dtype == "uint8")
            call.out_centre, call.out_radius = spec.units(out_dtype == "uint8")
        self._split(call, images * channels * sum(band_macs(pair) for _, pair in terms))
        self._lay_out_scratch(call, max(layout.shape[3] for layout, _ in terms))
        records = np.array([self._term(*term, call.interleave) for term in terms], TERM)
        self._call = array("q", np.array(tuple(vars(call).values()), RESAMPLE).tobytes() + records.tobytes())

    def _split(self, call: SimpleNamespace, macs: int) -> None:
        # The split ignores the thread count, so sums come out the same on any number of threads.
        tasks = min(max(macs // _TASK_MACS, 1), _MOST_TASKS)
        call.task_rows = _round_up(-(-call.rows // tasks), call.tile_rows)
        call.tasks = self._tasks = int(-(-call.rows // call.task_rows))

    def _lay_out_scratch(self, call: SimpleNamespace, source_width: int) -> None:
        def values(in_a_row: int) -> int:
            """For a whole tile, with room for loops that run over the end by part of their step."""
            return _round_up((in_a_row + LANES) * call.tile_rows + STRIP, COMBINED)

        real, row_sums = np.dtype(self._real).itemsize, call.tile_rows * call.together
        call.tile_size = values(call.width * call.interleave)
        call.columns_size = max(values(source_width * call.interleave), call.tile_size)
        call.staging_at = _round_up(row_sums * ROW_SUM.itemsize, CACHE_LINE)
        call.columns_at = call.staging_at + row_sums * STRIP * real
        call.tiles_at = call.columns_at + call.together * call.columns_size * real
        call.scratch_size = self._scratch_size = int(call.tiles_at + (call.terms + 1) * call.tile_size * real)

    def _term(self, layout: Layout, pair: BandPair, interleave: int) -> tuple[int, ...]:
        down, across = pair
        rows, columns = as_table(down, self._real), as_table(across, self._real)
        self._tables += rows, columns
        extent = 1 + sum(
            (side - 1) * stride for side, stride in zip(layout.shape, layout.strides, strict=True)
        )
        return (
            *(0, extent, *layout.strides[:3], across.source * interleave),
            *(*rows.addresses, down.taps),
            *(*columns.addresses[:2], across.taps),
        )

    def run(
        self,
        sources: list[int],
        coefficients: int,
        out: int,
        threads: int,
        details: int = 0,
        partner: int = 0,
    ) -> float:
        """Run on the given addresses.

        `details` receives MULLER's detail layers, each laid out as the output is. With one term, the result
        is the dot product of `partner` and the output before its coefficient.
        """
        regions = min(threads, self._tasks)
        products, counters = (
            array("d", bytes(8 * self._tasks if partner else 0)),
            array("B", bytes(regions * CACHE_LINE)),
        )
        shared = (products.buffer_info()[0], counters.buffer_info()[0], regions)
        call = self._call[:]
        call[_PER_CALL] = array(
            "q",
            (out, coefficients, details, partner, *shared, _scratch.reserve(regions * self._scratch_size)),
        )
        call[_SOURCES] = array("q", sources)
        # All threads or one: OpenMP ends the threads that a smaller team leaves out.
        pool.run(self._kernel, call.buffer_info()[0], threads if regions > 1 else 1)
        return sum(products)


@lru_cache(maxsize=256)
def muller_plan(spec: MullerSpec, images: Layout, out_dtype: str, interleaved: bool) -> Plan:
    pairs = muller_tables(spec, (images.shape[2], images.shape[3]), _real(images.dtype))
    return Plan([(images, pair) for pair in pairs], out_dtype, interleaved, spec)
