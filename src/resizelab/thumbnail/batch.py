"""Write many thumbnails on every core."""

import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from .._core import clear_drafts
from .convert import Converter, Outcome
from .plan import ThumbnailJob


def write_thumbnails(
    jobs: Iterable[ThumbnailJob], converter: Converter, report: Callable[[Outcome], None]
) -> None:
    """Do the jobs, and `report` each as it ends. Only one thread at a time takes a job or reports.

    Threads take their own next job, so nothing is queued and no thread wakes only to hand work on.
    They come close to processes here, since the codecs and the kernel release the GIL.
    """
    waiting, turn, stopping = _in_cleared_folders(jobs), threading.Lock(), threading.Event()

    def work() -> None:
        try:
            while not stopping.is_set():
                with turn:
                    job = next(waiting, None)
                if job is None:
                    return
                outcome = converter.attempt(job)
                with turn:
                    report(outcome)
        finally:
            stopping.set()

    threads = core_count()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for worker in [pool.submit(work) for _ in range(threads)]:
                worker.result()
        finally:  # after Ctrl-C, only the files already begun are finished
            stopping.set()


def _in_cleared_folders(jobs: Iterable[ThumbnailJob]) -> Iterator[ThumbnailJob]:
    for folder, its_jobs in itertools.groupby(jobs, lambda job: job.target.parent):
        clear_drafts(folder)
        yield from its_jobs


def core_count() -> int:
    """The cores this process may use, which in a container can be fewer than the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
