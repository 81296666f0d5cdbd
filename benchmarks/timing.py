"""Timing that compares fairly on a noisy machine: the candidates take turns, and medians are reported."""

import statistics
import time
from collections.abc import Callable


def median_ms(
    candidates: dict[str, Callable[[], object]],
    seconds: float = 0.4,
    wait: Callable[[], object] = lambda: None,
) -> dict[str, float]:
    """Milliseconds a call, from about `seconds` of calls each. `wait` lets a GPU finish."""
    turns = 9
    samples: dict[str, list[float]] = {name: [] for name in candidates}
    for _ in range(turns):
        for name, call in candidates.items():
            call()  # compiles, and refills the caches after another candidate's turn
            wait()
            calls, start = 0, time.perf_counter()
            while calls == 0 or time.perf_counter() - start < seconds / turns:
                call()
                wait()
                calls += 1
            samples[name].append((time.perf_counter() - start) / calls * 1e3)
    return {name: statistics.median(values) for name, values in samples.items()}


def print_row(*cells: object) -> None:
    """One line of a Markdown table."""
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|")


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|" + "---|" * len(names))
