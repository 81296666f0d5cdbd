"""Time and peak memory of `fit` on Parquet and tar shards, at one size and at ten times that.

python benchmarks/data_scale.py [IMAGES]

The limits on memory and disk are lowered, so that a small data set goes the way of a large one.
Times are CPU times on one thread.
"""

import io
import itertools
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import webdataset
from PIL import Image
from timing import print_header, print_row

import resizelab as rl
from resizelab.data import cache
from resizelab.readers.datasets import read_classes

SIDE, WORK_SIDE, SHARD_ROWS, BATCH = 256, 64, 500, 50
DECODED_BYTES = WORK_SIDE * WORK_SIDE * 3
ROOM = {"in a file": 2 * DECODED_BYTES, "decoded each epoch": 0.9 * DECODED_BYTES}  # on the disk, an image


def write_shards(root: Path, count: int) -> None:
    """The same JPEG files in root/parquet and root/tar, a tenth of them held out."""
    random = np.random.default_rng(0)
    pictures = []
    for _ in range(50):
        file = io.BytesIO()
        Image.fromarray(random.integers(64, 192, (SIDE, SIDE, 3), np.uint8)).save(file, "jpeg", quality=90)
        pictures.append(file.getvalue())
    for kind in ("parquet", "tar"):
        (root / kind).mkdir(parents=True)
    for split, total in (("train", count), ("val", count // 10)):
        for start in range(0, total, SHARD_ROWS):
            rows, name = range(start, min(total, start + SHARD_ROWS)), f"{split}-{start:07}"
            images = [pictures[row % 50] for row in rows]
            table = pa.table({"image": [{"bytes": x} for x in images], "label": [row % 10 for row in rows]})
            options = {"row_group_size": 100, "use_dictionary": False, "compression": "none"}
            pq.write_table(table, root / "parquet" / f"{name}.parquet", **options)
            with webdataset.TarWriter(str(root / "tar" / f"{name}.tar")) as writer:
                for row, image in zip(rows, images, strict=True):
                    writer.write({"__key__": f"{row:07}", "jpg": image, "cls": row % 10})


def train(data: Path, room: int) -> tuple[float, float]:
    """Seconds and peak MiB of one epoch, with reading and evaluation."""
    cache.RESIDENT_BYTES = 0
    cache.scratch_room = lambda folder: room
    start = time.process_time()
    options = {"work_size": WORK_SIDE, "pretrained": False, "epochs": 1, "batch_size": BATCH}
    rl.fit(data, "test_resnet", 16, f"{data}-run-{room}", progress=False, **options)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_own_processes(function, jobs: list[tuple]) -> list:
    """Two at a time. Each has its own peak memory."""
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        return pool.starmap(function, jobs, chunksize=1)


def against_webdataset(root: Path) -> None:
    """One shuffled epoch, from tar shards to pixels at the work size."""
    samples = read_classes(root).train
    store = cache.Encoded(samples, cache.WorkImage((WORK_SIDE, WORK_SIDE)), root, 0)
    order = np.random.default_rng(0).permutation(len(samples) // BATCH * BATCH).reshape(-1, BATCH)
    shards = [str(path) for path in sorted(root.glob("train-*"))]
    peer = webdataset.WebDataset(shards, shardshuffle=100).shuffle(1000).decode("pil").to_tuple("jpg")
    batch = np.empty((BATCH, *store.shape[1:]), np.uint8)
    epochs = {
        "resizelab": lambda: [read(batch) for read in store.readers(order)],
        "webdataset and Pillow": lambda: [
            np.asarray(image.resize((WORK_SIDE, WORK_SIDE), Image.Resampling.BOX)) for (image,) in peer
        ],
    }
    seconds: dict[str, list[float]] = {name: [] for name in epochs}
    for _ in range(3):
        for name, epoch in epochs.items():
            start = time.process_time()
            epoch()
            seconds[name].append(time.process_time() - start)
    print_header("Loader", "ms an image", "Ratio")
    for name, times in seconds.items():
        median = np.median(times)
        print_row(name, 1e3 * median / len(samples), median / np.median(seconds["resizelab"]))


def main(count: int) -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary:
        roots = {n: Path(temporary, str(n)) for n in (2 * BATCH, count, 10 * count)}
        in_own_processes(write_shards, [(root, n) for n, root in roots.items()])
        train(roots.pop(2 * BATCH) / "tar", 0)  # imports and compiles
        cases = list(itertools.product(("parquet", "tar"), ROOM, roots))
        jobs = [(roots[n] / kind, int(ROOM[store] * n)) for kind, store, n in cases]
        print_header("Format", "Pixels", "Images", "MiB on disk", "Seconds", "Peak MiB")
        for case, (data, _), (seconds, peak) in zip(cases, jobs, in_own_processes(train, jobs), strict=True):
            print_row(
                *case, sum(path.stat().st_size for path in data.iterdir()) // 2**20, seconds, round(peak)
            )
        against_webdataset(roots[count] / "tar")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
