"""Time each command once, as a new process, on a few small images and on many camera-sized ones.

    python benchmarks/commands.py CLASS_FOLDERS WORK [small|large]

Both inputs are made in WORK from the images in CLASS_FOLDERS, and are kept there.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image
from timing import print_header, print_row

# Images, their width and height, and the network's input.
INPUTS = {"small": (60, (160, 120), 64), "large": (400, (3000, 2000), 224)}
MODEL = "mobilenetv3_small_100.lamb_in1k"


def make_input(source, folder, count, size):
    for file in random.Random(0).sample(sorted(source.glob("*/*.jpg")), count):
        if not (target := folder / file.parent.name / file.name).exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            Image.open(file).resize(size, Image.BILINEAR).save(target, quality=90)


def commands(data, side):
    training = [data, "--model", MODEL, "--size", side, "--epochs", 2]
    return [
        ["fit", *training, "--out", "run"],
        ["compare", *training, "--arms", "muller,bilinear", "--seeds", 1, "--out", "study"],
        ["profile", "run", data],
        ["shrink", "run", data, "--budget", "50%", "--epochs", 2, "--out", "small"],
        ["eval", "run", data],
        ["predict", "run", data],
        ["thumbnail", data, "--resizer", "run", "--out", "thumbnails"],
        ["export", "run", "--out", "model.onnx"],
        ["report", "run"],
    ]


def main(source, work, *names):
    for name in names or INPUTS:
        (count, size, side), data = INPUTS[name], Path(work, name).resolve()
        make_input(Path(source), data, count, size)
        print_header("Command", f"Seconds for {count} images of {size[0]} x {size[1]}")
        with tempfile.TemporaryDirectory() as scratch:
            for arguments in commands(data, side):
                start = time.perf_counter()
                command = [sys.executable, "-m", "resizelab", *map(str, arguments)]
                done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)
                if done.returncode:
                    sys.exit(done.stderr)
                print_row(f"`{arguments[0]}`", time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
