"""Memory, and a kill followed by a restart, on 100,000 small files in one folder. Linux only.

python benchmarks/thumbnail_many.py [FILES]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image
from timing import print_header, print_row

KINDS = 50  # of source, each its own grey. The files are hard links to them.


def write_sources(folder: Path, count: int) -> None:
    folder.mkdir()
    for index in range(count):
        path = folder / f"IMG_{index:06}.jpg"
        if index < KINDS:
            Image.new("RGB", (48, 36), (5 * index,) * 3).save(path)
        else:
            path.hardlink_to(folder / f"IMG_{index % KINDS:06}.jpg")


def run(label: str, sources: Path, out: Path, kill_at: Path | None = None) -> None:
    command = ["-m", "resizelab", "thumbnail", sources, "--resizer", "sharpen", "--size", "16", "--out", out]
    start, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                peak = int(line.split()[1]) if line.startswith("VmHWM") else peak
            if kill_at and kill_at.exists():
                process.kill()
            time.sleep(0.02)
        summary = process.stdout.read().partition(" in ")[0]
    seconds = time.perf_counter() - start
    print_row(label, summary, f"{len(os.listdir(out)):,}", f"{seconds:.1f}", f"{peak / 1024:.0f}")  # noqa: PTH208


def count_wrong(out: Path, count: int) -> int:
    """Files that are missing, stray, unreadable or of another source."""
    wrong = abs(sum(1 for _ in out.iterdir()) - count)
    for index in range(count):
        try:
            with Image.open(out / f"IMG_{index:06}.png") as image:
                wrong += abs(image.getpixel((15, 15))[0] - 5 * (index % KINDS)) > 1
        except OSError:
            wrong += 1
    return wrong


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as scratch:
        few, many, out = (Path(scratch, name) for name in ("few", "many", "out"))
        write_sources(few, 1000)
        write_sources(many, count)
        print_header("Run", "It prints", "Files in `--out`", "Seconds", "Peak MiB")
        run("1,000 files", few, Path(scratch, "few-out"))
        run(f"{count:,} files, killed half way", many, out, kill_at=out / f"IMG_{count // 2:06}.png")
        run("Restarted", many, out)
        run("Once more", many, out)
        print(f"\nMissing, stray, unreadable or wrong: {count_wrong(out, count)}")


if __name__ == "__main__":
    main()
