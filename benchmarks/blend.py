"""blend_resize on the CPU, forward and backward, beside the same sum in plain torch.

python benchmarks/blend.py
"""

import torch
import torch.nn.functional as F
from muller import LAYOUTS
from timing import median_ms, print_header, print_row

import resizelab as rl

# batch, channels, side of the full branch, side of the result. The kernel was tuned on none of these.
MAPS = [
    (1, 40, 20, 13),
    (4, 48, 38, 27),
    (64, 32, 24, 17),
    (64, 384, 6, 5),
    (16, 576, 10, 7),
    (32, 160, 18, 12),
    (32, 128, 30, 23),
    (16, 80, 66, 49),
    (4, 160, 104, 75),
    (8, 56, 176, 120),
    (8, 3, 256, 180),
]


def formula(branches, weights, side):
    half, full = (F.interpolate(branch, side, mode="bilinear", align_corners=True) for branch in branches)
    return weights[0] * half + weights[1] * full


def training_pass(blend, batch, channels, full, side, memory_format):
    half, whole, grad = (
        torch.rand(batch, channels, n, n).to(memory_format=memory_format) for n in (full // 2, full, side)
    )
    leaves = [half.requires_grad_(), whole.requires_grad_(), torch.tensor([0.6, 0.4], requires_grad=True)]
    return lambda: torch.autograd.grad(blend(leaves[:2], leaves[2], side), leaves, grad)


if __name__ == "__main__":
    print_header("Forward and backward", "torch at its best, ms", *LAYOUTS)
    for case in MAPS:
        ms = median_ms({
            (blend, layout): training_pass(blend, *case, memory_format)
            for blend in (formula, rl.blend_resize)
            for layout, memory_format in LAYOUTS.items()
        }, seconds=0.2)  # fmt: skip
        peer = min(ms[formula, layout] for layout in LAYOUTS)
        ours = (
            f"{ms[rl.blend_resize, each]:.3g} ({peer / ms[rl.blend_resize, each]:.1f}x)" for each in LAYOUTS
        )
        print_row("{0}x{1}x{2}x{2} to {3}".format(*case), peer, *ours)
