"""Parquet files in the Hugging Face layout: a column of encoded images and a column of labels."""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from .samples import HELD_OUT_NAMES, Dataset, Sample

_LABEL_COLUMNS = ("label", "labels", "fine_label")
_UNLABELLED = (None, -1)  # Hugging Face writes -1 in test splits whose labels are secret


def read_parquet(root: Path, files: list[Path]) -> Dataset:
    """Read `files`, which lie under `root`; a word of each one's path names its split."""
    splits = defaultdict(list)
    for file in files:
        words = re.split(r"[^a-z]+", file.relative_to(root).as_posix().lower())
        named = (word for word in reversed(words) if word in ("train", *HELD_OUT_NAMES))
        splits[next(named, None)].append(file)
    if splits["train"] and splits[None]:
        raise ValueError(
            f"Cannot tell which split {splits[None][0]} belongs to. Put train, val or test in "
            "its name, or move it away."
        )
    dataset = Dataset([], [], [])
    dataset.classes, dataset.train = _read_split(splits["train"] or splits[None], dataset.notes)
    for name in HELD_OUT_NAMES:
        if not dataset.held_out:
            _, dataset.held_out = _read_split(splits[name], dataset.notes)
    return dataset


def _read_split(files: list[Path], notes: list[str]) -> tuple[list[str], list[Sample]]:
    named: dict[str, None] = {}
    unnamed: set[int | str] = set()
    samples = []
    for file in files:
        images, labels, names = _read_columns(file)
        named.update(dict.fromkeys(names))
        for row, (image, label) in enumerate(zip(images, labels, strict=True)):
            if label in _UNLABELLED:
                continue
            if not names:
                unnamed.add(label)
            elif label not in range(len(names)):
                raise ValueError(
                    f"Row {row} of {file} has label {label!r}, but the file names only "
                    f"{len(names)} classes. Correct the label or the class names."
                )
            text = names[int(label)] if names else str(label)
            samples.append(Sample(f"{file.name} row {row}", image or b"", text))
        if skipped := sum(label in _UNLABELLED for label in labels):
            notes.append(f"Left out {skipped} rows of {file} that have no label.")
    in_order = sorted(unnamed, key=lambda label: (isinstance(label, str), label))
    return list(dict.fromkeys([*named, *map(str, in_order)])), samples


def _read_columns(file: Path) -> tuple[list[bytes | None], list[int | str], list[str]]:
    try:
        schema = pq.read_schema(file)
        described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        features = described.get("info", {}).get("features", {})
        image, label = _choose_columns(file, schema, features)
        table = pq.read_table(file, columns=[image, label])
    except (pa.ArrowException, OSError, json.JSONDecodeError) as error:
        raise ValueError(f"Cannot read {file} as Parquet ({error}). Copy it again.") from error
    is_struct = pa.types.is_struct(schema.field(image).type)
    images = table.flatten()[f"{image}.bytes"] if is_struct else table[image]
    names = features.get(label, {}).get("names") or []
    uses = Counter(names)  # ImageNet has two classes called "crane"
    names = [name if uses[name] == 1 else f"{name} ({i})" for i, name in enumerate(names)]
    return images.to_pylist(), table[label].to_pylist(), names


def _choose_columns(file: Path, schema: pa.Schema, features: dict) -> tuple[str, str]:
    images = [field.name for field in schema if _holds_images(field.type)]
    labels = [name for name in _LABEL_COLUMNS if name in schema.names][:1] or [
        name for name in schema.names if "names" in features.get(name, {})
    ]
    if "image" in images:
        images = ["image"]
    if len(images) != 1 or len(labels) != 1:
        raise ValueError(
            f"{file} needs one column of encoded images and one of labels, and has "
            f"{', '.join(schema.names)}. Name them image and label."
        )
    kind = schema.field(labels[0]).type
    if pa.types.is_floating(kind) or pa.types.is_nested(kind):
        raise ValueError(
            f"Column {labels[0]} of {file} holds {kind}. Give each row one whole number or name."
        )
    return images[0], labels[0]


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))
