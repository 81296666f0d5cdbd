"""`resizelab thumbnail`."""

import sys
import time
import warnings
from pathlib import Path
from typing import Annotated, Literal

import typer

from .messages import print_error


def thumbnail(
    sources: Annotated[list[Path], typer.Argument(help="Image files, or folders to search.")],
    resizer: Annotated[
        str, typer.Option(metavar="RUN|FILE|NAME", help="A run, a resizer file, a preset or a fixed resizer.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    size: Annotated[
        int | None, typer.Option(min=1, help="Height and width, in place of the resizer's own.")
    ] = None,
    image_format: Annotated[
        Literal["png", "jpeg", "webp"],
        typer.Option("--format", help="Only png keeps the pixels that the model was trained on."),
    ] = "png",
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Replace files in --out that differ from the new thumbnail."),
    ] = False,
) -> None:
    """Make thumbnails with a resizer, keeping relative paths and names."""
    from ..thumbnail.batch import write_thumbnails
    from ..thumbnail.encode import SUFFIXES
    from ..thumbnail.make import resolve_resizer
    from ..thumbnail.plan import plan_jobs

    chosen = resolve_resizer(resizer, size)
    tally = _Tally()
    jobs = plan_jobs(sources, out, SUFFIXES[image_format], on_error=tally.add)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")  # about metadata, and name no file
        for outcome in write_thumbnails(jobs, chosen, image_format, overwrite=overwrite):
            tally.add(outcome)
    tally.clear_line()
    if tally.written:
        typer.echo(f"{tally} in {typer.format_filename(out)}")
    elif not tally.failed:
        raise ValueError(
            f"No images in {', '.join(map(str, sources))}. "
            "Folders are searched for names such as .jpg and .png; name other files one by one."
        )
    if tally.failed:
        raise typer.Exit(1)


class _Tally:
    """Counts outcomes and shows progress: one live line on a terminal, rare lines in a log."""

    def __init__(self) -> None:
        self.written = self.failed = 0
        self._is_live = sys.stderr.isatty()
        self._started = self._shown = time.monotonic()
        self._width = 0

    def __str__(self) -> str:
        return f"{self.written:,} written" + (f", {self.failed:,} failed" if self.failed else "")

    def add(self, error: OSError | None) -> None:
        if error is None:
            self.written += 1
        else:
            self.failed += 1
            self.clear_line()
            print_error(error)
        now = time.monotonic()
        if now - self._shown >= (0.1 if self._is_live else 10):
            self._shown = now
            line = f"{self}, {self.written / (now - self._started):,.0f} a second"
            self.clear_line()
            print(line, end="" if self._is_live else "\n", file=sys.stderr, flush=True)
            self._width = len(line) if self._is_live else 0

    def clear_line(self) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
            self._width = 0
