"""From a JPEG's bytes to the answer in ONNX Runtime: a shrunk run beside its original, one image at a time.

    python benchmarks/onnx_pipeline.py ORIGINAL SHRUNK DATA [--files FOLDER]

ORIGINAL is a run that takes the whole image. A cascade's first stage is also timed alone. Top-1 is on the
held-out images that made no choice. With --files the ONNX files are kept, so a second call only measures.
"""

import argparse
import io
import math
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
import torch
from PIL import Image
from shrink_alternatives import unseen_samples
from timing import median_ms, print_header, print_row

import resizelab as rl
from resizelab.export import open_session
from resizelab.thumbnail import load_image

TIMED_IMAGES = 40


def exported(model, path, **options):
    if not path.exists():
        rl.export_onnx(model, path, **options)
    session = open_session(path.read_bytes())
    return lambda image: session.run(None, {"images": image[None]})[0].argmax()


def usual_pipelines(original, files):
    """The bare network behind a library's decoding and resizing, as it runs before any shrinking."""
    height, width = original.resizer.spec.size
    network = exported(original.backbone, files / "network.onnx", input_size=(height, width))
    mean, std = (255 * np.float32(each)[:, None, None] for each in (original.mean, original.std))

    def answer(pixels):
        return network((pixels.transpose(2, 0, 1).astype(np.float32, order="C") - mean) / std)

    def pillow(jpeg):
        return answer(np.asarray(Image.open(io.BytesIO(jpeg)).resize((width, height), Image.BICUBIC)))

    def opencv(jpeg):
        pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
        return answer(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))

    return {"Original, Pillow": pillow, "Original, OpenCV": opencv}


def whole_file(model, path, work_size):
    answer = exported(model, path, uint8=True)
    return lambda jpeg: answer(load_image(jpeg, work_size))


def single_stage_pipelines(model, files):
    spec = model.resizer.spec
    top, left, bottom, right = spec.crop or (0, 0, 1, 1)
    height, width = math.floor(spec.size[0] / (bottom - top)), math.floor(spec.size[1] / (right - left))
    whole = exported(model, files / "stage.onnx", uint8=True)
    backbone = exported(model, files / "backbone.onnx", part="backbone", uint8=True)
    return {
        "One stage, one file": lambda jpeg: whole(load_image(jpeg, spec.work_size)),
        "One stage, thumbnail and backbone": lambda jpeg: backbone(rl.make_thumbnail(jpeg, model)),
        "One stage, one file, least scale": lambda jpeg: whole(
            simplejpeg.decode_jpeg(jpeg, min_height=height, min_width=width)
        ),
    }


def answers(pipeline, jpegs):
    return [pipeline(jpeg) for jpeg in jpegs]


def measure(original_run, shrunk_run, data, files):
    original, shrunk = rl.load(original_run), rl.load(shrunk_run)
    work_size = original.resizer.spec.work_size
    pipelines = usual_pipelines(original, files)
    pipelines["Original, one file"] = whole_file(original, files / "original.onnx", work_size)
    if isinstance(shrunk, rl.Cascade):
        pipelines["Cascade, one file"] = whole_file(shrunk, files / "cascade.onnx", work_size)
    pipelines |= single_stage_pipelines(getattr(shrunk, "stages", [shrunk])[0], files)

    samples = unseen_samples(data, shrunk_run)
    jpegs = [sample.source.read_bytes() for sample in samples]
    labels = np.array([shrunk.classes.index(sample.label) for sample in samples])
    timed = jpegs[:: math.ceil(len(jpegs) / TIMED_IMAGES)]
    times = median_ms({name: partial(answers, each, timed) for name, each in pipelines.items()})
    print_header("Pipeline", f"Top-1 on {len(jpegs)}", "ms an image", "Share of the first")
    for name, pipeline in pipelines.items():
        top1, share = (
            100 * np.mean(answers(pipeline, jpegs) == labels),
            times[name] / times["Original, Pillow"],
        )
        print_row(name, f"{top1:.1f}", times[name] / len(timed), f"{share:.0%}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("original", "shrunk", "data", "--files"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # a server runs one request on each core
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        files = arguments.files or Path(scratch)
        files.mkdir(exist_ok=True)
        measure(arguments.original, arguments.shrunk, arguments.data, files)


if __name__ == "__main__":
    main()
