import io
import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from resizelab.train.data import images
from resizelab.train.data.samples import Sample, split_by_class
from resizelab.train.reporter import Reporter
from resizelab.train.tasks.classify import Classification

read = Classification.read


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def labels(samples):
    return [sample.label for sample in samples]


def test_clutter_is_neither_class_nor_sample(tmp_path):
    clutter = (".ipynb_checkpoints/x.jpg", ".DS_Store", "a/._1.jpg", "a/notes.txt", "__MACOSX/a/1.jpg")
    dataset = read(touch(tmp_path, "a/A.JPEG", "b/deep/1.png", *clutter))
    assert dataset.classes == ["a", "b"]
    assert [sample.name for sample in dataset.train] == ["a/A.JPEG", "b/deep/1.png"]


@pytest.mark.parametrize("train, held_out", [("train", "val"), ("train", "validation"), ("Train", "Test")])
def test_a_class_missing_from_the_held_out_split_moves_no_label(tmp_path, train, held_out):
    names = [f"{train}/{name}/1.jpg" for name in "abc"] + [f"{held_out}/{name}/1.jpg" for name in "ac"]
    dataset = read(touch(tmp_path, *names))
    assert Classification(dataset.classes).targets(dataset.held_out).tolist() == [0, 2]


def test_val_comes_before_test_and_unlabelled_splits_are_not_classes(tmp_path):
    dataset = read(touch(tmp_path / "both", "train/a/1.jpg", "val/a/v.jpg", "test/a/t.jpg"))
    assert [sample.name for sample in dataset.held_out] == ["a/v.jpg"]
    dataset = read(touch(tmp_path / "contest", "train/a/1.jpg", "train/b/1.jpg", "test/1.jpg"))
    assert (dataset.classes, dataset.held_out) == (["a", "b"], [])
    with pytest.raises(ValueError, match="no labelled images"):
        read(touch(tmp_path / "flat", "train/1.jpg", "test/1.jpg"))


def test_a_class_may_be_called_train(tmp_path):
    assert read(touch(tmp_path, "car/1.jpg", "train/1.jpg")).classes == ["car", "train"]


def test_images_without_a_class_are_counted(tmp_path):
    dataset = read(touch(tmp_path, "a/1.jpg", "b/1.jpg", "stray.jpg", "empty/notes.txt"))
    assert dataset.classes == ["a", "b"]
    assert "Left out 1 images" in dataset.notes[-1]


def test_the_seeded_split_takes_a_fifth_of_each_class():
    samples = [
        Sample(f"{label}/{i}", b"", label) for label, n in (("a", 20), ("b", 2), ("c", 1)) for i in range(n)
    ]
    train, held_out = split_by_class(samples, 3)
    assert Counter(labels(held_out)) == {"a": 4, "b": 1}
    assert sorted(train + held_out) == sorted(samples)
    assert held_out == split_by_class(samples, 3)[1] != split_by_class(samples, 4)[1]


def encoded(level):
    file = io.BytesIO()
    Image.new("RGB", (6, 4), (level, level, level)).save(file, "png")
    return file.getvalue()


def write_parquet(path, values, names=None, image="image", label="label"):
    table = pa.table({image: [{"bytes": encoded(i), "path": "x"} for i in range(len(values))], label: values})
    if names:
        described = {"info": {"features": {label: {"names": names, "_type": "ClassLabel"}}}}
        table = table.replace_schema_metadata({"huggingface": json.dumps(described)})
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def test_parquet_shards_keep_the_schemas_class_order(tmp_path):
    names = ["zebra", "crane", "ant", "crane"]
    columns = {"names": names, "image": "img", "label": "fine_label"}
    write_parquet(tmp_path / "data/train-00000-of-00002.parquet", [2, 0], **columns)
    write_parquet(tmp_path / "data/train-00001-of-00002.parquet", [3], **columns)
    write_parquet(tmp_path / "data/test-00000-of-00001.parquet", [2, -1, None], **columns)
    dataset = read(tmp_path)
    assert dataset.classes == ["zebra", "crane (1)", "ant", "crane (3)"]
    assert Classification(dataset.classes).targets(dataset.train).tolist() == [2, 0, 3]
    assert labels(dataset.held_out) == ["ant"]
    assert "Left out 2 rows" in dataset.notes[0]


@pytest.mark.parametrize("values, classes", [([10, 2, 2], ["2", "10"]), (["dog", "cat"], ["cat", "dog"])])
def test_parquet_without_class_names(tmp_path, values, classes):
    write_parquet(tmp_path / "pets.parquet", values)
    assert read(tmp_path / "pets.parquet").classes == classes


def test_bad_parquet_names_the_cause(tmp_path):
    path = tmp_path / "x.parquet"
    write_parquet(path, [0, 5], names=["a", "b"])
    with pytest.raises(ValueError, match=r"Row 1 .* label 5"):
        read(path)
    write_parquet(path, [0], label="kind")
    with pytest.raises(ValueError, match="has image, kind"):
        read(path)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(ValueError, match=r"Cannot read .*x\.parquet"):
        read(path)


@pytest.mark.parametrize("limit, kind", [(2**31, np.ndarray), (0, np.memmap)])
def test_the_cache_leaves_out_and_names_what_it_cannot_read(tmp_path, monkeypatch, limit, kind):
    monkeypatch.setattr(images, "RESIDENT_BYTES", limit)
    samples = [Sample(f"row {level}", encoded(level), str(level)) for level in range(200)]
    samples[7] = Sample("row 7", encoded(7)[:40], "7")
    cache = images.cache_images(samples, (2, 3), False, tmp_path, Reporter(False))
    kept = [level for level in range(200) if level != 7]
    assert type(cache.pixels) is kind
    assert cache.pixels[:, 0, 0, 0].tolist() == list(map(int, labels(cache.samples))) == kept
    assert [message[:6] for message in cache.unreadable] == ["row 7:"]
    assert not list(tmp_path.iterdir())


def test_the_default_work_size_invents_no_pixels():
    assert images.default_work_size((224, 224), (3000, 4000)) == (512, 512)
    assert images.default_work_size((32, 32), (32, 48)) == (32, 48)


@pytest.mark.parametrize("train, held_out", [("Training", "Testing"), ("seg_train", "seg_test")])
def test_splits_under_other_names_do_not_pass_for_classes(tmp_path, train, held_out):
    touch(tmp_path, *(f"{split}/{name}/1.jpg" for split in (train, held_out) for name in "ab"))
    with pytest.raises(ValueError, match=f"{train} and {held_out} .* look like splits"):
        read(tmp_path)


def test_classes_may_sound_like_splits(tmp_path):
    assert len(read(touch(tmp_path, "freight_train/1.jpg", "test_tube/1.jpg")).classes) == 2
