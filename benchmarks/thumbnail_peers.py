"""The ordinary read, resize and write of other libraries, for thumbnail_files.py.

    python benchmarks/thumbnail_peers.py PEER FOLDER OUT SUFFIX QUALITY [keep-aspect]

Each peer imports only its own library, and works on one file a thread. JPEGs have resizelab's chroma
sampling: 4:4:4 from quality 90 up, which is pyvips's own rule.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

SIDE = 224


def _size(width: int, height: int, keep_aspect: bool) -> tuple[int, int]:
    scale = SIDE / max(width, height)
    return (round(width * scale), round(height * scale)) if keep_aspect else (SIDE, SIDE)


def pillow(source: Path, target: Path | None = None, quality: int = 95, keep_aspect: bool = False) -> None:
    from PIL import Image

    with Image.open(source) as image:
        width, height = _size(*image.size, keep_aspect)
        image.draft(None, (2 * width, 2 * height))  # decode at reduced scale, by `Image.thumbnail`'s rule
        small = image.convert("RGB").resize((width, height), Image.Resampling.BILINEAR)
    if target:
        small.save(target, quality=quality, subsampling="4:4:4" if quality >= 90 else "4:2:0")


@cache
def _cv2():
    import cv2

    cv2.setNumThreads(1)
    return cv2


def opencv(
    source: Path,
    target: Path | None = None,
    quality: int = 95,
    keep_aspect: bool = False,
    method: str = "INTER_AREA",
) -> None:
    cv2 = _cv2()
    pixels = cv2.imread(str(source))
    size = _size(pixels.shape[1], pixels.shape[0], keep_aspect)
    small = cv2.resize(pixels, size, interpolation=getattr(cv2, method))
    if target:
        sampling = getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{444 if quality >= 90 else 420}")
        options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
        cv2.imwrite(str(target), small, options if target.suffix == ".jpg" else [])


@cache
def _vips():
    import pyvips

    pyvips.cache_set_max(0)
    pyvips.concurrency_set(1)
    return pyvips


def vips(source: Path, target: Path | None = None, quality: int = 95, keep_aspect: bool = False) -> None:
    small = _vips().Image.thumbnail(str(source), SIDE, height=SIDE, size="both" if keep_aspect else "force")
    if target is None:
        small.write_to_memory()
    elif target.suffix == ".jpg":
        small.jpegsave(str(target), Q=quality, keep="none")
    else:
        small.pngsave(str(target), keep="none")


PEERS = {
    "Pillow": pillow,
    "OpenCV": opencv,
    "pyvips": vips,
    "aliased": partial(opencv, method="INTER_LINEAR"),
}


def convert_folder(peer: str, folder: Path, out: Path, suffix: str, quality: int, keep_aspect: bool) -> None:
    def convert(path: Path) -> None:
        PEERS[peer](path, out / (path.stem + suffix), quality, keep_aspect)

    out.mkdir()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(convert, folder.iterdir()))


if __name__ == "__main__":
    peer, folder, out, suffix, quality, *flags = sys.argv[1:]
    convert_folder(peer, Path(folder), Path(out), suffix, int(quality), "keep-aspect" in flags)
