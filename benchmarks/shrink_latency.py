"""A model beside its shrunk runs, in torch and in ONNX Runtime, for one image at the work size.

python benchmarks/shrink_latency.py ORIGINAL SHRUNK...
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from onnx_resizer import open_session
from timing import median_ms, print_header, print_row

import resizelab as rl


def calls_for(run):
    model = rl.load(run).to(memory_format=torch.channels_last)
    image = torch.rand(1, 3, *model.resizer.spec.work_size)
    with tempfile.TemporaryDirectory() as folder:
        if not (file := Path(run, "model.onnx")).exists():
            rl.export_onnx(model, file := Path(folder, "model.onnx"))
        session = open_session(file.read_bytes())
    return partial(model, image), partial(session.run, None, {"images": image.numpy()})


if __name__ == "__main__":
    runs = sys.argv[1:]
    in_torch, in_onnx = (
        dict(zip(runs, calls, strict=True)) for calls in zip(*map(calls_for, runs), strict=True)
    )
    with torch.inference_mode():
        times = [median_ms(calls) for calls in (in_torch, in_onnx)]
    print_header("Run", "torch, ms", "Share", "ONNX Runtime, ms", "Share")
    for run in runs:
        print_row(run, *(cell for ms in times for cell in (f"{ms[run]:.2f}", f"{ms[run] / ms[runs[0]]:.0%}")))
