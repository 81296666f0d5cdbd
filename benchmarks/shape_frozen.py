"""The share of a frozen network's inference time that its adaptors take, pooled branches included.

    python benchmarks/shape_frozen.py

The last column is the same share with the adaptors written in stock torch calls.
"""

import statistics
import time
from unittest import mock

import torch
from torch import nn

import resizelab as rl
from resizelab.models import build_backbone
from resizelab.ops import plain
from resizelab.shape import FrozenAdaptor, shape_parameters

CASES = (  # network, its arguments, input size, mode, batch
    ("paper_vgg16", {}, 32, "search", 16),
    ("paper_vgg16", {"width": 0.25}, 32, "search", 64),
    ("paper_resnet50", {}, 32, "search", 8),
    ("paper_mobilenetv2", {}, 32, "search", 32),
    ("paper_mobilenetv2", {}, 224, "search", 1),
    ("resnet18", {}, 224, "compress", 1),
    ("resnet50", {}, 224, "transfer", 1),
    ("mobilenetv2_100", {}, 224, "transfer", 1),
    ("mobilenetv2_100", {}, 224, "transfer", 8),
)


def adaptor_share(net: nn.Module, images: torch.Tensor) -> tuple[float, float]:
    """Median milliseconds of a pass, and the median percentage of it spent inside adaptors."""
    stamps: list[float] = []
    adaptors = [module for module in net.modules() if isinstance(module, FrozenAdaptor)]
    hooks = [a.register_forward_pre_hook(lambda *_: stamps.append(-time.perf_counter())) for a in adaptors]
    hooks += [a.register_forward_hook(lambda *_: stamps.append(time.perf_counter())) for a in adaptors]
    totals, shares = [], []
    while len(totals) < 9 or sum(totals) < 1:
        stamps.clear()
        start = time.perf_counter()
        net(images)
        totals.append(time.perf_counter() - start)
        shares.append(sum(stamps) / totals[-1])
    for hook in hooks:
        hook.remove()
    return 1000 * statistics.median(totals[2:]), 100 * statistics.median(shares[2:])


def main() -> None:
    print("| Network | Size | Mode | Batch | ms | Adaptors | In stock torch |\n|---|---|---|---|---|---|---|")
    for name, arguments, size, mode, batch in CASES:
        net = rl.adapt(build_backbone(name, 100, image_size=size, **arguments), size, mode)
        if (
            mode != "search"
        ):  # these start with sizes unchanged, where a frozen adaptor does little or nothing
            for raw in shape_parameters(net):
                raw.data.fill_(1.5 if mode == "compress" else -0.25)
        static = rl.freeze(net).eval().to(memory_format=torch.channels_last)
        images = torch.rand(batch, 3, size, size).contiguous(memory_format=torch.channels_last)
        with torch.inference_mode():
            total, share = adaptor_share(static, images)
            with mock.patch("resizelab.shape.branches.blend_resize", plain.blend):
                _, stock = adaptor_share(static, images)
        label = f"`{name}`" + "".join(f", {key} {value}" for key, value in arguments.items())
        print(
            f"| {label} | {size} | `{mode}` | {batch} | {total:.0f} | {share:.1f}% | {stock:.1f}% |",
            flush=True,
        )


if __name__ == "__main__":
    main()
