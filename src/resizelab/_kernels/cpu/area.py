"""The product of a band and an area resize, for `tables.muller_tables`.

One output's weights are a step function along the axis, and a source pixel gets its integral between the
pixel's edges. Positions are integers, in which a source pixel is `scaled` long and a step is `source` long.
"""

from typing import Any

from numba import from_dtype, types

from .compiling import inline
from .machine import Body
from .records import AREA_PRODUCT
from .simd import STORED, advance, pointer


@inline
def _find_taps(call: Any) -> None:
    """Set each output's first pixel, and the most pixels that one needs."""
    starts, new_starts = pointer(call.starts, types.int64), pointer(call.new_starts, types.int64)
    for output in range(call.target):
        weights = advance(pointer(call.weights, types.float64), output * call.taps)
        first, last = 0, call.taps - 1
        while first < last and weights[first] == 0:
            first += 1
        while first < last and weights[last] == 0:
            last -= 1
        step = call.start + starts[output]
        new_starts[output] = (step + first) * call.source // call.scaled
        last_pixel = ((step + last + 1) * call.source - 1) // call.scaled
        call.new_taps = max(call.new_taps, last_pixel - new_starts[output] + 1)


@inline
def _integrate(call: Any, real: Any) -> None:
    starts, new_starts = pointer(call.starts, types.int64), pointer(call.new_starts, types.int64)
    taps, new_taps, source, scaled = call.taps, call.new_taps, call.source, call.scaled
    sums, per_step = pointer(call.spare, types.float64), 1 / source
    for output in range(call.target):
        weights = advance(pointer(call.weights, types.float64), output * taps)
        total = 0.0
        for tap in range(taps):
            sums[tap] = total
            total += weights[tap]
        pointer(call.new_sums, real)[output] = total

        new_starts[output] = min(new_starts[output], source - new_taps)
        new_weights = advance(pointer(call.new_weights, real), output * new_taps)
        edge, before = new_starts[output] * scaled - (call.start + starts[output]) * source, 0.0
        for tap in range(new_taps):
            edge += scaled
            steps = min(max(edge, 0), taps * source) * per_step
            step = min(int(steps), taps - 1)
            integral = sums[step] + weights[step] * (steps - step)
            new_weights[tap], before = integral - before, integral


def area_body(dtype: str) -> Body:
    real, call_type = STORED[dtype], from_dtype(AREA_PRODUCT)

    def body(address: int) -> None:
        first = pointer(address, call_type)
        for index in range(first.bands):
            _find_taps(advance(first, index))
            _integrate(advance(first, index), real)

    return body
