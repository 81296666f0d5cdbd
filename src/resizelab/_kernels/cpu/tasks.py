"""Sharing out the tasks of a resizing call among threads."""

from typing import Any

from numba import from_dtype, types

from .machine import CACHE_LINE, Body
from .records import TERM
from .simd import address_of, advance, pointer, take_ticket

_TERM_TYPE = from_dtype(TERM)


def run_tasks(record: Any, run_task: Any) -> Body:
    """A kernel that calls `run_task(call, terms, task, scratch)`, and keeps the product that it returns."""
    call_type = from_dtype(record)

    def body(address: int) -> None:
        call = pointer(address, call_type)
        terms = pointer(address_of(advance(call, 1)), _TERM_TYPE)
        products = pointer(address_of(advance(terms, call.terms)), types.float64)
        counters = address_of(advance(products, call.tasks))
        slot = take_ticket(pointer(address, types.int64))
        # Each thread works through a region of its own and then helps with the others. Neighbouring tasks
        # on different threads would break up prefetching, and both would clear each fresh page.
        for turn in range(call.regions if slot < call.regions else 0):
            region = (slot + turn) % call.regions
            counter = pointer(counters + (region + 1) * CACHE_LINE, types.int64)
            start, end = region * call.tasks // call.regions, (region + 1) * call.tasks // call.regions
            while True:
                task = start + take_ticket(counter)
                if task >= end:
                    break
                product = run_task(call, terms, task, call.scratch + slot * call.scratch_size)
                if call.partner:
                    products[task] = product

    return body
