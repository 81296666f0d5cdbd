"""Memory, a file and decoding each epoch must give the same batches."""

import weakref

import numpy as np
import pytest
import torch

from resizelab.data import cache
from resizelab.data.batches import Batches
from resizelab.data.images import typical_size
from resizelab.progress import Reporter
from resizelab.readers import parquet, read_contents
from resizelab.readers.datasets import read_classes
from resizelab.runs.recipe import Recipe

COUNT, BROKEN, SIZE = 61, 7, (8, 12)
DECODED_BYTES = COUNT * 8 * 12 * 3


@pytest.fixture(scope="module")
def sets(tmp_path_factory, write):
    """The same images in every layout, sorted by class. One is cut short."""
    root = tmp_path_factory.mktemp("layouts")
    images = [write.encoded(level)[: 40 if level == BROKEN else None] for level in range(COUNT)]
    for level, content in enumerate(images):
        (root / "folders" / f"{level:02}").mkdir(parents=True)
        (root / "folders" / f"{level:02}" / "1.png").write_bytes(content)
    write.parquet(root / "x.parquet", list(range(COUNT)), images=images, row_group_size=9)
    for name in ("x.tar", "x.tar.gz"):
        write.shard(root / name, [{"cls": level, "png": content} for level, content in enumerate(images)])
    return {path.name: read_classes(path).train for path in root.iterdir()}


@pytest.fixture
def fill(tmp_path, monkeypatch):
    def fill(samples, room=None, size=SIZE, aliased=False):
        with monkeypatch.context() as patch:
            if room is not None:
                patch.setattr(cache, "RESIDENT_BYTES", 0)
                patch.setattr(cache, "scratch_room", lambda folder: room)
            return cache.cache_images(samples, cache.WorkImage(size, aliased), tmp_path, Reporter(False), 1)

    return fill


def epoch(filled, skip=0):
    targets = torch.tensor([int(sample.label) for sample in filled.samples])
    options = {"batch_size": 4, "steps": 16, "seed": (3, 0), "device": torch.device("cpu")}
    return list(Batches(filled.pixels, targets, Recipe(jitter=0), **options).epoch(2, skip))


@pytest.mark.parametrize("layout", ["folders", "x.parquet", "x.tar", "x.tar.gz"])
@pytest.mark.parametrize(
    "room, kind",
    [(None, np.ndarray), (DECODED_BYTES, cache.PixelFile), (9000, cache.Encoded), (900, cache.Encoded)],
)
def test_every_store_gives_the_same_batches(sets, fill, tmp_path, layout, room, kind):
    filled = fill(sets[layout], room)
    assert type(filled.pixels) is kind
    assert [int(sample.label) for sample in filled.samples] == [n for n in range(COUNT) if n != BROKEN]
    (message,) = filled.unreadable
    assert ("07/1.png" if layout == "folders" else sets[layout][BROKEN].name) in message
    wanted = epoch(fill(sets["folders"]))
    for got, expected in zip(epoch(filled) + epoch(filled, 11), wanted + wanted[11:], strict=True):
        assert torch.equal(got.images, expected.images)
        assert (255 * got.images.mean((1, 2, 3))).round().tolist() == got.targets.tolist()
    assert not list(tmp_path.iterdir())


def test_streaming_keeps_to_its_room_and_reads_nothing_that_is_skipped(sets, fill, monkeypatch):
    filled = fill(sets["x.parquet"], 900)
    lengths, read = [], []
    append, original = cache.Scratch.append, parquet.RowGroup.read

    def noting(self, content):
        copy = append(self, content)
        lengths.append(copy.position + copy.length)
        return copy

    monkeypatch.setattr(cache.Scratch, "append", noting)
    monkeypatch.setattr(
        parquet.RowGroup, "read", lambda self, rows: read.extend(rows) or original(self, rows)
    )
    epoch(filled, skip=14)
    assert len(read) == 2 * 4
    epoch(filled)
    assert 450 < max(lengths) <= 900


def test_one_diskful_is_gone_before_the_next_is_written(sets, fill, monkeypatch):
    filled, files, others = fill(sets["x.parquet"], 900), weakref.WeakSet(), []

    class Noted(cache.Scratch):
        def __init__(self, folder):
            others.append(len(files))
            files.add(self)
            super().__init__(folder)

    monkeypatch.setattr(cache, "Scratch", Noted)
    for read in filled.pixels.readers(np.arange(60).reshape(15, 4)):
        read(np.empty((4, *SIZE, 3), np.uint8))
    assert len(others) > 2 and not any(others)


def test_too_little_disk_is_refused_only_where_it_is_needed(sets, fill):
    assert len(epoch(fill(sets["x.tar"], 0))) == 16
    with pytest.raises(OSError, match="larger disk, or use plain tar shards"):
        fill(sets["x.parquet"], 10)


def test_an_image_that_breaks_during_a_streamed_run_stops_it(tmp_path, fill, write):
    root = write.files(tmp_path / "data", "0/a.png", "1/b.png")
    filled = fill(read_classes(root).train, 0)
    (root / "1/b.png").write_bytes(b"")
    with pytest.raises(OSError, match=r"changed since the run began.*b\.png"):
        epoch(filled)


def test_the_decoded_images_are_reused_only_when_nothing_differs(tmp_path, fill, write):
    root = write.files(tmp_path / "data", "0/a.png", "1/b.png", "1/c.png")

    def read():
        return read_contents(read_classes(root)).samples

    samples = read()
    with cache.reusing_decoded():
        for change in ({"size": (4, 6)}, {"aliased": True}, {"samples": samples[1:]}):
            first = fill(samples)
            assert fill(read()) is first
            assert fill(**{"samples": samples} | change) is not first
        first = fill(samples)
        (root / "1/c.png").write_bytes(b"")
        last = fill(samples := read())
        assert last.unreadable and not first.unreadable
    assert fill(samples) is not last


def test_the_typical_size_looks_past_unreadable_images(sets):
    samples = sets["x.parquet"]
    assert typical_size([samples[BROKEN]] * 40 + samples[:1], "training") == (4, 6)
    with pytest.raises(ValueError, match=r"None of the 40 training .* row 7"):
        typical_size([samples[BROKEN]] * 40, "training")
