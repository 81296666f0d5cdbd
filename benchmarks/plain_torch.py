"""MULLER's plain-torch back end, which multiplies small blocks, beside one dense matrix for each axis.

    python benchmarks/plain_torch.py

This times the CPU. gpu.py makes the same comparison on a GPU.
"""

from functools import partial

import numpy as np
import torch
from timing import median_ms, print_header, print_row
from torch.utils.flop_counter import FlopCounterMode

import resizelab as rl
from resizelab._core import PRESETS, muller_bands

# Batch, source, size and work_size.
CASES = [
    (8, (512, 512), 224, None),
    (8, (375, 500), 160, 512),
    (2, (1080, 1920), 320, None),
    (64, (96, 96), 48, None),
]


def banded(resizer, images):
    with rl.use_backend("plain"):
        return resizer(images)


def dense(resizer, matrices, images):
    """For edge padding, whose weights sum to 1."""
    centre, radius = resizer.spec.units(images.dtype == torch.uint8)
    pixels = images.float().contiguous()
    levels = [(down @ (pixels @ across.T) - centre) / radius for down, across in matrices]
    out = levels[0]
    for (alpha, beta), finer, coarser in zip(resizer.params, levels, levels[1:], strict=False):
        out = out + torch.tanh(alpha * (coarser - finer) + beta)
    return out / 2 + 0.5


def step(function, resizer, images):
    """Both passes. Float images get a gradient too."""
    inputs = [each for each in (resizer.params, images) if each.requires_grad]
    torch.autograd.grad(function(images).sum(), inputs)


def executed_macs(function, image):
    with FlopCounterMode(display=False) as counter:
        function(image)
    return counter.get_total_flops() / 2


def compare(cases, device, milliseconds, peak_mib=None):
    columns = ("MMAC: counted, banded, dense", "Banded, ms", "Dense, ms", "Ratio")
    print_header("Images", "Input", *columns, *["Peak MiB: banded, dense"] * bool(peak_mib))
    for batch, source, size, work_size in cases:
        resizer = rl.Muller(size, work_size=work_size, params=PRESETS["resnet50"]).to(device)
        matrices = [
            [torch.from_numpy(band.dense().astype(np.float32)).to(device) for band in pair]
            for pair in muller_bands(resizer.spec, source)
        ]
        functions = {"banded": partial(banded, resizer), "dense": partial(dense, resizer, matrices)}
        pixels = torch.randint(256, (batch, *source, 3), dtype=torch.uint8, device=device).movedim(3, 1)
        floats = (pixels / 255).contiguous().requires_grad_()
        torch.testing.assert_close(*(each(pixels[:1]) for each in functions.values()), atol=1e-4, rtol=0)
        macs = [resizer.macs(source), *(executed_macs(each, pixels[:1]) for each in functions.values())]
        for kind, images in (("uint8, channels-last", pixels), ("float32, with its gradient", floats)):
            steps = {name: partial(step, each, resizer, images) for name, each in functions.items()}
            times = milliseconds(steps)
            print_row(
                "{}x3x{}x{} to {}".format(batch, *source, size),
                kind,
                ", ".join(f"{count / 1e6:.1f}" for count in macs),
                *times.values(),
                f"{times['dense'] / times['banded']:.2f}x",
                *([", ".join(f"{peak_mib(each):.0f}" for each in steps.values())] if peak_mib else []),
            )


if __name__ == "__main__":
    compare(CASES, torch.device("cpu"), partial(median_ms, seconds=0.1))
