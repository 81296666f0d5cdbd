"""What `adapt` does to pretrained networks before any training: top-1 and MACs on labelled photos.

    python benchmarks/shape_transfer.py FOLDER

FOLDER has labels.csv, with the columns image and label (the ImageNet-1k index). Downloads timm weights.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import resizelab as rl
from resizelab.cost import count_macs
from resizelab.thumbnail.decode import load_image

SIZE = 224
NETWORKS = ("resnet50.a1_in1k", "mobilenetv2_100.ra_in1k", "efficientnet_b0.ra_in1k", "resnet18.a1_in1k")


def report(name: str, form: str, net: nn.Module, size: int, photos: Tensor, labels: Tensor) -> None:
    net = net.eval().to(memory_format=torch.channels_last)
    mean, std = (torch.tensor(net.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    with torch.inference_mode():
        batches = (
            F.interpolate(batch / 255, size, mode="bilinear", antialias=True) for batch in photos.split(4)
        )
        predicted = torch.cat([net((batch - mean) / std).argmax(1) for batch in batches])
    top1 = 100 * (predicted == labels).float().mean()
    print(f"| `{name}` | {form} | {top1:.1f} | {count_macs(net, size) / 1e6:.0f} |", flush=True)


def main() -> None:
    folder = Path(sys.argv[1])
    rows = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))
    photos = torch.tensor(np.stack([load_image(folder / row["image"]) for row in rows])).permute(0, 3, 1, 2)
    labels = torch.tensor([int(row["label"]) for row in rows])
    print("| Network | Form | Top-1 % | MMAC |\n|---|---|---|---|")
    for name in NETWORKS:
        plain = timm.create_model(name, pretrained=True)
        report(name, "plain", plain, SIZE, photos, labels)
        report(name, "`transfer`", rl.adapt(plain, SIZE, "transfer"), SIZE, photos, labels)

    # The last network is the cheapest place to compare the other starts.
    for mode, options in (
        ("compress", {}),
        ("compress", {"recipe": "paper"}),
        ("transfer", {"recipe": "paper"}),
        ("compress", {"budget": "50%"}),
        ("transfer", {"budget": "50%"}),
    ):
        form = ", ".join([f"`{mode}`", *(f"{key} {value}" for key, value in options.items())])
        report(name, form, rl.adapt(plain, SIZE, mode, **options), SIZE, photos, labels)
    half = count_macs(plain, SIZE) / 2
    size = next(side for side in range(SIZE * 3 // 4, 0, -1) if count_macs(plain, side) <= half)
    report(name, f"plain at {size} pixels", plain, size, photos, labels)


if __name__ == "__main__":
    main()
