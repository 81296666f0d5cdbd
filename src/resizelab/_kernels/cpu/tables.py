"""Bands as the kernel reads them. Images of mixed sizes need new ones for nearly every file."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from ..._core import Band, BandPair, Levels, MullerSpec, Placement, Size, work_levels
from . import pool
from .loading import load_kernel
from .machine import Body
from .records import AREA_PRODUCT


@dataclass(frozen=True, eq=False)
class Table(Band):
    """A band with contiguous arrays of the kernel's types, and the sum of each output's weights."""

    sums: np.ndarray
    addresses: tuple[int, int, int]  # of the starts, weights and sums


def as_table(band: Band, dtype: str) -> Table:
    return band if isinstance(band, Table) else _converted(band, dtype)


@lru_cache(maxsize=768)
def _converted(band: Band, dtype: str) -> Table:
    starts = np.ascontiguousarray(band.starts, np.int64)
    weights, sums = np.ascontiguousarray(band.weights, dtype), band.weights.sum(axis=1).astype(dtype)
    return Table(
        starts, weights, band.source, sums, (starts.ctypes.data, weights.ctypes.data, sums.ctypes.data)
    )


def _define_kernel(dtype: str) -> Body:
    from .area import area_body  # imports Numba

    return area_body(dtype)


def _row_addresses(rows: np.ndarray) -> range:
    first = rows.ctypes.data
    return range(first, first + rows.nbytes, rows.strides[0])


@lru_cache(maxsize=256)
def _after_area_resize(levels: Levels, source: int, place: Placement, dtype: str) -> Levels:
    if source == place.scaled == place.length:
        return levels
    tables = [as_table(level, "float64") for level in levels]
    count, target, longest = len(levels), levels[0].target, max(level.taps for level in levels)
    starts, sums = np.empty((count, target), np.int64), np.empty((count, target), dtype)
    weights = np.empty((count, target * (longest * source // place.scaled + 2)), dtype)
    addresses = list(zip(*map(_row_addresses, (starts, weights, sums)), strict=True))

    spare = np.empty(longest)
    shared = (count, source, place.scaled, place.start, spare.ctypes.data, target)
    calls = np.array(
        [
            (*shared, *old.addresses[:2], old.taps, *new, 0)
            for old, new in zip(tables, addresses, strict=True)
        ],
        AREA_PRODUCT,
    )
    pool.run(load_kernel(f"area_{dtype}", partial(_define_kernel, dtype)), calls.ctypes.data, 1)
    return tuple(
        Table(starts[i], weights[i, : target * taps].reshape(target, taps), source, sums[i], addresses[i])
        for i, taps in enumerate(calls["new_taps"].tolist())
    )


def muller_tables(spec: MullerSpec, source: Size, dtype: str) -> tuple[BandPair, ...]:
    """`muller_bands`, with the area resize folded in by compiled code: NumPy takes longer than the resize."""
    down, across = (
        _after_area_resize(levels, side, place, dtype)
        for side, (levels, place) in zip(source, work_levels(spec, source), strict=True)
    )
    return tuple(zip(down, across, strict=True))
