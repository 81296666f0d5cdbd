"""MULLER on the CPU beside torch's antialiased resize, and beside the same formula in plain torch.

python benchmarks/muller.py
"""

from functools import partial

import torch
import torch.nn.functional as F
from timing import median_ms, print_header, print_row

import resizelab as rl

LAYOUTS = {"NCHW": torch.contiguous_format, "channels-last": torch.channels_last}
# batch, source, target
SPREAD = [
    (1, (512, 512), (224, 224)),
    (16, (512, 512), (224, 224)),
    (1, (146, 146), (64, 64)),
    (64, (146, 146), (64, 64)),
    (8, (375, 500), (224, 224)),
    (2, (896, 896), (640, 640)),
    (1, (1080, 1920), (270, 480)),
    (1, (3000, 4000), (224, 224)),
    (8, (128, 128), (224, 224)),
]
# The kernel was tuned on the sizes above, and on none of these.
OTHERS = [
    (1, (96, 96), (48, 48)),
    (128, (64, 64), (32, 32)),
    (32, (256, 256), (224, 224)),
    (1, (480, 640), (224, 224)),
    (16, (333, 500), (160, 160)),
    (8, (600, 800), (299, 299)),
    (4, (768, 1024), (256, 256)),
    (1, (720, 1280), (384, 640)),
    (2, (1536, 2048), (384, 384)),
    (1, (3024, 4032), (320, 320)),
    (8, (160, 160), (256, 256)),
]
PARAMS = rl.Muller.preset("resnet50").params.detach()


def paper_settings(size):
    return rl.Muller.preset("resnet50", size=size, work_size=None)


def formula(images, params, size):
    """The paper's resizer as one would write it in torch, for pixels in [-1, 1]."""
    channels = images.shape[1]
    taps = torch.exp(-0.5 * torch.arange(-2.0, 3.0, device=images.device) ** 2)
    kernel = (torch.outer(taps, taps) / taps.sum() ** 2).to(images.dtype).expand(channels, 1, 5, 5)
    out = finer = F.interpolate(images, size, mode="bilinear")
    for layer in range(len(params)):
        images = F.conv2d(images, kernel, padding=2, groups=channels)
        coarser = F.interpolate(images, size, mode="bilinear")
        out, finer = out + torch.tanh(params[layer, 0] * (coarser - finer) + params[layer, 1]), coarser
    return out


def describe(batch, source, target):
    return f"{batch} x {source[0]}x{source[1]} to {target[0]}x{target[1]}"


@torch.no_grad()
def forward():
    print_header("Forward, float32", "Layout", "torch, ms an image", "Paper's settings", "Default settings")
    for batch, source, target in SPREAD:
        for layout, memory_format in LAYOUTS.items():
            images = torch.randint(256, (batch, 3, *source), dtype=torch.float32).to(
                memory_format=memory_format
            )
            ms = median_ms({
                "torch": partial(F.interpolate, images, target, mode="bilinear", antialias=True),
                "paper": partial(paper_settings(target), images),
                "default": partial(rl.Muller(target, params=PARAMS), images),
            })  # fmt: skip
            ours = (
                f"{ms[name] / batch:.3g} ({ms['torch'] / ms[name]:.1f}x)" for name in ("paper", "default")
            )
            print_row(describe(batch, source, target), layout, ms["torch"] / batch, *ours)


def to_floats(images, size):
    """Torch's quickest way to our result: its integer path, and then the conversion."""
    return F.interpolate(images, size, mode="bilinear", antialias=True).float().div_(255)


@torch.no_grad()
def forward_from_bytes():
    ours = ("`Muller`", "`muller_resize`", "`Muller`, no layers")
    print_header("Forward, channels-last uint8", "torch, ms an image", *ours)
    for batch, source, target in OTHERS:
        images = torch.randint(256, (batch, *source, 3), dtype=torch.uint8).movedim(3, 1)
        ms = median_ms({
            "torch": partial(to_floats, images, target),
            ours[0]: partial(rl.Muller(target, params=PARAMS), images),
            ours[1]: partial(rl.muller_resize, images, PARAMS, target),
            ours[2]: partial(rl.Muller(target, layers=0), images),
        }, seconds=0.2)  # fmt: skip
        cells = (f"{ms[name] / batch:.3g} ({ms['torch'] / ms[name]:.2f}x)" for name in ours)
        print_row(describe(batch, source, target), ms["torch"] / batch, *cells)


def training_pass(resize, images, grad):
    params = PARAMS.clone().requires_grad_()
    wanted = (params, images) if images.requires_grad else params
    return lambda: torch.autograd.grad(resize(images, params), wanted, grad)


def forward_and_backward():
    print_header("Forward and backward", "Gradient of", "torch at its best, ms an image", *LAYOUTS)
    settings = {"antialias": False, "padding": "zeros", "value_range": (-1, 1)}
    for batch, source, target in SPREAD[:2] + SPREAD[3:4]:
        resizers = {
            "torch": partial(formula, size=target),
            "ours": partial(rl.muller_resize, size=target, **settings),
        }
        for of_images in (False, True):
            passes = {}
            for layout, memory_format in LAYOUTS.items():
                images = (
                    torch.rand(batch, 3, *source).to(memory_format=memory_format).requires_grad_(of_images)
                )
                grad = torch.rand(batch, 3, *target).to(memory_format=memory_format)
                passes |= {
                    (who, layout): training_pass(resize, images, grad) for who, resize in resizers.items()
                }
            ms = median_ms(passes, seconds=0.2)
            peer = min(ms["torch", layout] for layout in LAYOUTS)
            ours = (f"{ms['ours', each] / batch:.3g} ({peer / ms['ours', each]:.0f}x)" for each in LAYOUTS)
            wanted = "parameters and images" if of_images else "parameters"
            print_row(describe(batch, source, target), wanted, peer / batch, *ours)


if __name__ == "__main__":
    forward()
    forward_from_bytes()
    forward_and_backward()
