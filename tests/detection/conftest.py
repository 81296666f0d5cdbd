import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

CATEGORIES = [{"id": 90, "name": "blue"}, {"id": 1, "name": "red"}, {"id": 3, "name": "green"}]


def _draw(folder, count, seed=0):
    """Write images of several sizes, each with a triangle or two, and return their COCO document."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    document = {"images": [], "annotations": [], "categories": CATEGORIES}
    for index in range(count):
        width, height = random.integers(60, 120, 2).tolist()
        image = Image.new("RGB", (width, height))
        for half in range(1 + index % 2):
            category = CATEGORIES[(index + half) % 3]
            x, y = half * width // 2 + int(random.integers(1, 5)), int(random.integers(1, 20))
            w, h = width // 2 - 6, int(random.integers(25, 40))
            polygon = [x, y, x + w, y, x, y + h]
            ImageDraw.Draw(image).polygon(polygon, category["name"])
            document["annotations"].append(
                {
                    "id": len(document["annotations"]) + 1,
                    "image_id": index,
                    "category_id": category["id"],
                    "bbox": [x, y, w, h],
                    "area": w * h / 2,
                    "iscrowd": 0,
                    "segmentation": [polygon],
                }
            )
        image.save(folder / f"{index}.png")
        document["images"].append(
            {"id": index, "file_name": f"{index}.png", "width": width, "height": height}
        )
    return document


def _write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))


@pytest.fixture(scope="session")
def draw():
    return _draw


@pytest.fixture(scope="session")
def write():
    return _write


@pytest.fixture(scope="session")
def coco(tmp_path_factory):
    root = tmp_path_factory.mktemp("coco")
    _write(root / "annotations/instances_train2017.json", _draw(root / "train2017", 4))
    _write(root / "annotations/instances_val2017.json", _draw(root / "val2017", 3, seed=1))
    return root
