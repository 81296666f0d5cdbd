"""Top-1 of a deployed run beside `eval`: files, then thumbnails, then the exported backbone.

python benchmarks/onnx_accuracy.py RUN DATA

DATA holds val/, with a folder for each class.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image
from timing import print_header, print_row

import resizelab as rl
from resizelab.cli import app
from resizelab.thumbnail.decode import load_image


def exported(run, folder, part):
    metadata = rl.export_onnx(run, folder / f"{part}.onnx", part=part, uint8=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(folder / f"{part}.onnx", options)
    return lambda images: session.run(None, {"images": images})[0], metadata


if __name__ == "__main__":
    run, data = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (resizer, _), (backbone, metadata) = (exported(run, folder, part) for part in ("resizer", "backbone"))
        command = ["thumbnail", str(data / "val"), "--resizer", str(run), "--out", str(folder / "small")]
        app(command, standalone_mode=False)
        files = sorted((data / "val").glob("*/*.jpg"))
        saved = [folder / "small" / file.parent.name / f"{file.stem}.png" for file in files]
        routes = {
            "`resizelab thumbnail`, PNG files, exported backbone": np.stack([Image.open(f) for f in saved]),
            "Exported resizer, exported backbone": np.concatenate(
                [resizer(load_image(file, metadata["work_size"])[None]) for file in files]
            ),
        }
    labels = [metadata["classes"].index(file.parent.name) for file in files]
    print_header("Route", "Images", "Top-1")
    scores = rl.evaluate(run, data, progress=False)
    print_row("`eval`", scores["images"], f"{scores['value']:.2f}")
    for route, thumbnails in routes.items():
        logits = np.concatenate([backbone(thumbnails[at : at + 64]) for at in range(0, len(files), 64)])
        print_row(route, len(files), f"{100 * np.mean(logits.argmax(1) == labels):.2f}")
    first, second = routes.values()
    print(f"\nThe two routes' thumbnails differ in {np.mean(first != second):.4%} of their values.")
