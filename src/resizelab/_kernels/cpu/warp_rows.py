"""The kernel of `warp.py`. A vector holds one pixel, and a task is one image."""

from typing import Any

from numba import from_dtype, types

from .compiling import inline
from .machine import Body
from .records import WARP
from .simd import STORED, advance, clamp, fma, load, pointer, splat, store, take_ticket

# Positions are fixed-point, so that a row is walked by adding integers.
_POINT = 32
_ONE = 1 << _POINT


@inline
def _is_below(index: int, length: int) -> bool:
    """`0 <= index < length`, in one comparison."""
    return types.uint64(index) < types.uint64(length)


@inline
def _reflected(index: int, length: int) -> int:
    while not _is_below(index, length):
        index = -1 - index if index < 0 else 2 * length - 1 - index
    return index


@inline
def _pixel(image: Any, x: int, y: int, width: int, height: int, reflects: bool) -> Any:
    if not (_is_below(x, width) and _is_below(y, height)):
        if not reflects:
            return splat(types.float32(0), 3)
        x, y = _reflected(x, width), _reflected(y, height)
    return load(image, 3 * (y * width + x), 3)


@inline
def _between(first: Any, second: Any, position: int) -> Any:
    share = types.float32(position & (_ONE - 1)) * types.float32(1 / _ONE)
    return fma(second - first, splat(share, 3), first)


@inline
def _sample(image: Any, x: int, y: int, width: int, height: int, reflects: bool) -> Any:
    left, top = x >> _POINT, y >> _POINT
    if (x | y) & (_ONE - 1) == 0:  # as under shifts and flips
        return _pixel(image, left, top, width, height, reflects)
    if _is_below(left, width - 1) and _is_below(top, height - 1):
        above = 3 * (top * width + left)
        below = above + 3 * width
        upper = _between(load(image, above, 3), load(image, above + 3, 3), x)
        lower = _between(load(image, below, 3), load(image, below + 3, 3), x)
    else:
        edges = width, height, reflects
        upper = _between(_pixel(image, left, top, *edges), _pixel(image, left + 1, top, *edges), x)
        lower = _between(_pixel(image, left, top + 1, *edges), _pixel(image, left + 1, top + 1, *edges), x)
    return _between(upper, lower, y)


def warp_body(dtype: str) -> Body:
    stored, call_type, white = STORED[dtype], from_dtype(WARP), 255 if dtype == "uint8" else 1

    def body(address: int) -> None:
        call = pointer(address, call_type)
        height, width, reflects = call.height, call.width, call.reflects != 0
        while True:
            index = take_ticket(pointer(address, types.int64))
            if index >= call.images:
                return
            image = advance(pointer(call.pixels, types.uint8), 3 * index * height * width)
            own = advance(pointer(call.maps, types.float64), 8 * index)
            gain = splat(types.float32(own[6] * white / 255), 3)
            offset = splat(types.float32(own[7] * white), 3)
            x_step, y_step = int(own[0] * _ONE), int(own[3] * _ONE)
            for row in range(height):
                out = advance(pointer(call.out, stored), 3 * (index * height + row) * width)
                x, y = int((own[1] * row + own[2]) * _ONE), int((own[4] * row + own[5]) * _ONE)
                for column in range(width):
                    value = fma(_sample(image, x, y, width, height, reflects), gain, offset)
                    store(out, 3 * column, clamp(value, 0, white))
                    x, y = x + x_step, y + y_step

    return body
