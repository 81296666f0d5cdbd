"""Write many thumbnails on every core."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue

from .._core.files import atomic_file
from .encode import encode
from .make import Resizer
from .plan import Job, overwrites_source

_JOBS_PER_THREAD = 4  # queued ahead: enough that no thread waits, and memory stays flat


def write_thumbnails(
    jobs: Iterable[Job], resizer: Resizer, image_format: str, *, overwrite: bool = False
) -> Iterator[OSError | None]:
    """Do the jobs, yielding as each ends: None, or the error that stopped that job alone.

    An existing target with other contents is replaced only with `overwrite`.
    """

    def attempt(job: Job) -> OSError | None:
        try:
            content = encode(resizer.apply(job.source), image_format)
            if job.target.exists():
                _check_replaceable(job, content, overwrite)
            _write(job, content)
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


def _check_replaceable(job: Job, content: bytes, overwrite: bool) -> None:
    """Thumbnails carry no mark, so nothing tells an earlier, different one from someone's original."""
    if job.target.samefile(job.source):
        raise overwrites_source(job)
    if not overwrite and (job.target.stat().st_size != len(content) or job.target.read_bytes() != content):
        raise FileExistsError(
            f"{job.target} exists and differs from the new thumbnail. "
            "Choose another --out, or pass --overwrite."
        )


def _core_count() -> int:
    """The cores this process may use, which in a container can be fewer than the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
