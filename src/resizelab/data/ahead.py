"""Prepare the next few results on threads while the caller uses the current one."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from ..thumbnail import core_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 16  # each one holds a batch in memory


def loader_threads() -> int:
    """This process's share of the machine's cores. Not torch's thread count, which torchrun sets to one."""
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(1, min(_MAX_THREADS, core_count() // processes))


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Like `map`, in order. Unlike `Executor.map`, it holds only `threads + 1` results at a time."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
