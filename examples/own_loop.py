"""Learn a resizer in a plain PyTorch loop: `python examples/own_loop.py CLASS_FOLDERS OUT`."""

import sys

import timm
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

import resizelab as rl


def train(data, out, name="resnet18.a1_in1k", pretrained=True, size=64, work_size=146, epochs=3):
    # The loader stops at the work size, and reads files as make_thumbnail later will.
    to_work_size = rl.Muller(work_size, layers=0, base="area")
    dataset = ImageFolder(data, loader=lambda path: torch.tensor(rl.make_thumbnail(path, to_work_size)))
    loader = DataLoader(dataset, batch_size=min(32, len(dataset)), shuffle=True, drop_last=True)

    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    backbone = timm.create_model(name, pretrained=pretrained, num_classes=len(dataset.classes))
    model = rl.Resized(backbone, rl.Muller(size, work_size), quantize=True).to(device)

    optimizer = torch.optim.AdamW(model.backbone.parameters(), lr=1e-3)
    rl.add_resizer(optimizer, model.resizer, lr=0.15)  # at the network's rate it would hardly move
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=epochs * len(loader))

    for epoch in range(1, epochs + 1):
        for images, labels in loader:
            loss = F.cross_entropy(model(images.to(device).permute(0, 3, 1, 2)), labels.to(device))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}, resizer {model.resizer.params.tolist()}")
    rl.save(model, out)


if __name__ == "__main__":
    train(*sys.argv[1:3])
