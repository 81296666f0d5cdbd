"""Write many thumbnails on every core."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue

from PIL import Image

from .._core.files import atomic_file
from .encode import encode
from .make import Resizer
from .plan import Job, overwrites_source

_JOBS_PER_THREAD = 4  # queued ahead: enough that no thread waits, and memory stays flat


def write_thumbnails(
    jobs: Iterable[Job], resizer: Resizer, image_format: str, *, overwrite: bool = False
) -> Iterator[OSError | None]:
    """Do the jobs, yielding as each ends: None, or the error that stopped that job alone.

    An existing target is replaced if it has the thumbnail's size, or else with `overwrite`.
    """

    def attempt(job: Job) -> OSError | None:
        try:
            if job.target.exists():
                _check_replaceable(job, resizer.spec.size, overwrite)
            _write(job, encode(resizer.apply(job.source), image_format))
        except OSError as error:
            return error
        except MemoryError:
            return OSError(f"There is not enough memory for {job.source}. Shrink it first.")
        return None

    threads = _core_count()
    finished: SimpleQueue[Future[OSError | None]] = SimpleQueue()
    running = 0
    pool = ThreadPoolExecutor(threads)
    try:
        for job in jobs:
            pool.submit(attempt, job).add_done_callback(finished.put)
            running += 1
            if running == threads * _JOBS_PER_THREAD:
                running -= 1
                yield finished.get().result()
        for _ in range(running):
            yield finished.get().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _write(job: Job, content: bytes) -> None:
    try:
        with atomic_file(job.target) as temporary:
            temporary.write_bytes(content)
    except OSError as error:
        raise OSError(
            f"Cannot write the thumbnail of {job.source} to {job.target}: "
            f"{error.strerror or error}. Check --out."
        ) from error


def _check_replaceable(job: Job, size: tuple[int, int], overwrite: bool) -> None:
    """Thumbnails carry no mark, so only its size tells an earlier one from someone's original."""
    if job.target.samefile(job.source):
        raise overwrites_source(job)
    if overwrite:
        return
    try:
        with Image.open(job.target) as existing:
            if (existing.height, existing.width) == size:
                return
    except (OSError, ValueError, Image.DecompressionBombError):
        pass
    raise FileExistsError(
        f"{job.target} exists and is not a {size[0]} x {size[1]} thumbnail. "
        "Choose another --out, or pass --overwrite."
    )


def _core_count() -> int:
    """The cores this process may use, which in a container can be fewer than the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
