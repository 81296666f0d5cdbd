"""Writes that either finish or leave the old contents as they were."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path


def _beside(path: Path, suffix: str) -> Path:
    # Beside the target, because a rename is atomic only within one file system.
    return path.with_name(f".{secrets.token_hex(8)}.{suffix}")


@contextmanager
def atomic_file(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a path to write; it takes the place of `path` when the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _beside(path, "partial")
    try:
        yield draft
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


@contextmanager
def atomic_folder(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield an empty folder to fill; it takes the place of `path`, contents and all, on success."""
    path = Path(path).resolve()
    draft, old = _beside(path, "partial"), _beside(path, "old")
    draft.mkdir(parents=True)
    try:
        yield draft
        if path.is_dir():
            path.rename(old)
        draft.rename(path)
    except BaseException:
        if old.exists():
            old.rename(path)
        shutil.rmtree(draft, ignore_errors=True)
        raise
    shutil.rmtree(old, ignore_errors=True)
