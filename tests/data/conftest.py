"""Writers of small data sets. Image number n is grey of level n, so pixels tell which one was read."""

import io
import json
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset
from PIL import Image


def encoded(level):
    file = io.BytesIO()
    Image.new("RGB", (6, 4), (level, level, level)).save(file, "png")
    return file.getvalue()


def files(root, *names):
    for level, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(encoded(level))
    return root


def parquet(path, values, names=None, image="image", label="label", images=None, **options):
    images = images or [encoded(level) for level in range(len(values))]
    table = pa.table({image: [{"bytes": content, "path": None} for content in images], label: values})
    if names:
        described = {"info": {"features": {label: {"names": names, "_type": "ClassLabel"}}}}
        table = table.replace_schema_metadata({"huggingface": json.dumps(described)})
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)
    return path


def shard(path, rows):
    """Written by the webdataset library, so that the reader is tested against the real thing."""
    with webdataset.TarWriter(str(path)) as writer:
        for level, row in enumerate(rows):
            writer.write({"__key__": f"part/{level:04}", "png": encoded(level), **row})
    return path


@pytest.fixture(scope="session")
def write():
    return SimpleNamespace(encoded=encoded, files=files, parquet=parquet, shard=shard)
