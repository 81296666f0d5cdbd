"""Everything about a resampling call that depends on shapes alone, worked out once and run many times."""

import struct
import threading
from array import array
from collections.abc import Sequence
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from ..._core import BandPair, MullerSpec, band_macs
from . import pool
from .loading import Kernel, load_kernel
from .machine import CACHE_LINE, LANES, Body
from .records import GATHER, GROUP, LEVELS, RESAMPLE, ROW_PAIR, ROW_SUM, SPAN, TERM, TILE_WIDTH
from .tables import as_table, muller_tables

# Multiply-accumulates in one task. Less than two tasks' worth is not worth waking a thread for.
_TASK_MACS = 100_000
_MOST_TASKS = 512
# The gather kernel copies whole NCHW planes, and shares them out in groups: large ones need to be many.
_MOST_PIXELS, _PIXELS_FOR_EACH_PLANE = 56 * 56, 64

_PER_CALL = struct.Struct("6q")  # the fields from `out` to `scratch`
_COUNTER = array("q", bytes(CACHE_LINE))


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

Terms = Sequence[tuple[Layout, BandPair]]


def _define_resample(source_dtype: str, target_dtype: str) -> Body:
    from .resample import resample_body  # imports Numba

    return resample_body(source_dtype, target_dtype)


def _define_gather(dtype: str, interleaved: bool) -> Body:
    from .gather import gather_body

    return gather_body(dtype, interleaved)


def _real(dtype: str) -> str:
    """What the kernel computes in."""
    return "float64" if dtype == "float64" else "float32"


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


class Plan:
    """Resize sources that share N, C and dtype into one dense output.

    The terms are MULLER's levels and the coefficients its parameters, or else the output is the sum of the
    terms, each times its coefficient.
    """

    def __init__(self, kernel: Kernel, record: np.dtype, call: SimpleNamespace, terms: Terms) -> None:
        self._kernel, self._tasks, self._scratch_size = kernel, call.tasks, call.scratch_size
        self._tables, records = [], []
        for layout, pair in terms:
            down, across = (as_table(band, _real(layout.dtype)) for band in pair)
            self._tables += [down, across]
            source = (0, *layout.strides[:3], across.source * call.interleave)
            records.append((*source, *down.addresses, down.taps, *across.addresses[:2], across.taps))
        head = np.array(tuple(getattr(call, name, 0) for name in record.names or ()), record)
        self._call = array("q", head.tobytes() + np.array(records, TERM).tobytes())
        self._sources = slice(record.itemsize // 8, len(self._call), TERM.itemsize // 8)
        self._products = slice(len(self._call), len(self._call) + call.tasks)
        self._call.frombytes(bytes(8 * call.tasks + CACHE_LINE))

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
        call, scratch = self._call + _COUNTER * regions, _scratch.reserve(regions * self._scratch_size)
        _PER_CALL.pack_into(call, 8, out, coefficients, details, partner, regions, scratch)
        call[self._sources] = array("q", sources)
        # All threads or one: OpenMP ends the threads that a smaller team leaves out.
        pool.run(self._kernel, call.buffer_info()[0], threads if regions > 1 else 1)
        return sum(array("d", call[self._products].tobytes())) if partner else 0.0


def _new_call(terms: Terms, interleaved: bool) -> SimpleNamespace:
    layout, (down, across) = terms[0]
    interleave = layout.shape[1] if interleaved else 1
    return SimpleNamespace(terms=len(terms), height=down.target, width=across.target, interleave=interleave)


def _split(call: SimpleNamespace, terms: Terms, units: int, together: int) -> None:
    """Share out `units` rows or planes, of which the kernel makes `together` at a time."""
    images, channels = terms[0][0].shape[:2]
    macs = images * channels * sum(band_macs(pair) for _, pair in terms)
    # The split ignores the thread count, so sums come out the same on any number of threads.
    tasks = min(max(macs // _TASK_MACS, 1), _MOST_TASKS)
    call.units, call.task_size = units, _round_up(-(-units // tasks), together)
    call.tasks = -(-units // call.task_size)


def separable_plan(terms: Terms, out_dtype: str, interleaved: bool, spec: MullerSpec | None = None) -> Plan:
    """A pass for each axis, which takes any bands and layout. With `spec`, the terms are MULLER's levels."""
    call, (dtype, (images, channels, _, _), _) = _new_call(terms, interleaved), terms[0][0]
    if spec is not None:
        call.is_muller = True
        call.centre, call.radius = spec.units(dtype == "uint8")
        call.out_centre, call.out_radius = spec.units(out_dtype == "uint8")
    call.planes = channels // call.interleave
    call.tile_rows = LANES if call.interleave * LANES >= SPAN else SPAN
    _split(call, terms, images * call.planes * call.height, call.tile_rows)

    longest = max(layout.shape[3] for layout, _ in terms) * call.interleave
    call.columns_size = (longest + LANES) * call.tile_rows  # a short row's last block runs over
    call.tile_size = TILE_WIDTH * call.interleave * call.tile_rows
    value_bytes = call.terms * np.dtype(_real(dtype)).itemsize
    call.columns_at = _round_up(call.tile_rows * LEVELS * ROW_SUM.itemsize, CACHE_LINE)
    call.tile_at = call.columns_at + call.columns_size * value_bytes
    call.scratch_size = call.tile_at + call.tile_size * value_bytes
    kernel = load_kernel(f"{dtype}_to_{out_dtype}", partial(_define_resample, dtype, out_dtype))
    return Plan(kernel, RESAMPLE, call, terms)


def _gather_plan(terms: Terms, interleaved: bool) -> Plan:
    call, (dtype, (images, channels, _, _), _) = _new_call(terms, interleaved), terms[0][0]
    if interleaved:
        _split(call, terms, images * call.height, 1)
        call.planes_size = 0
    else:
        _split(call, terms, images * channels, GROUP)
        call.planes_size = _round_up(max(layout.strides[1] for layout, _ in terms), LANES) * GROUP

    pairs, value_bytes = sum(down.taps for _, (down, _) in terms), np.dtype(_real(dtype)).itemsize
    call.pairs_at = 8 * call.terms  # after each term's address
    call.planes_at = _round_up(call.pairs_at + pairs * ROW_PAIR.itemsize, CACHE_LINE)
    call.tile_at = call.planes_at + call.terms * call.planes_size * value_bytes
    call.scratch_size = call.tile_at + TILE_WIDTH * GROUP * value_bytes
    name = f"gather_{'pixels' if interleaved else 'planes'}_{dtype}"
    return Plan(load_kernel(name, partial(_define_gather, dtype, interleaved)), GATHER, call, terms)


def blend_plan(terms: Terms, interleaved: bool) -> Plan:
    """The quicker plan for a sum of bilinear resizes, or for the gradient of one."""
    dtype, (images, channels, _, _), _ = terms[0][0]
    if interleaved:
        can_gather = channels >= LANES // 2
    else:
        most = min(images * channels * _PIXELS_FOR_EACH_PLANE, _MOST_PIXELS)
        can_gather = all(
            layout == Layout.dense(dtype, layout.shape, False) and layout.strides[1] <= most
            for layout, _ in terms
        )
    return _gather_plan(terms, interleaved) if can_gather else separable_plan(terms, dtype, interleaved)


@lru_cache(maxsize=256)
def muller_plan(spec: MullerSpec, images: Layout, out_dtype: str, interleaved: bool) -> Plan:
    pairs = muller_tables(spec, (images.shape[2], images.shape[3]), _real(images.dtype))
    return separable_plan([(images, pair) for pair in pairs], out_dtype, interleaved, spec)
