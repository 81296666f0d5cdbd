"""Learn a resizer for a Transformers classifier: `python examples/hugging_face.py CLASS_FOLDERS OUT [MODEL]`.

The resizer takes the place of the image processor, which now only gives the mean and deviation.
"""

import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from transformers import AutoImageProcessor, AutoModelForImageClassification

import resizelab as rl


def train(data, out, name="google/vit-base-patch16-224", work_size=512, epochs=3):
    to_work_size = rl.Muller(work_size, layers=0, base="area")
    dataset = ImageFolder(data, loader=lambda path: torch.tensor(rl.make_thumbnail(path, to_work_size)))
    loader = DataLoader(dataset, batch_size=min(16, len(dataset)), shuffle=True, drop_last=True)

    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    processor = AutoImageProcessor.from_pretrained(name)
    backbone = AutoModelForImageClassification.from_pretrained(
        name,
        id2label=dict(enumerate(dataset.classes)),
        label2id=dataset.class_to_idx,
        ignore_mismatched_sizes=True,
    )
    resizer = rl.Muller(getattr(backbone.config, "image_size", 224), work_size)
    model = rl.Resized(backbone, resizer, mean=processor.image_mean, std=processor.image_std, quantize=True)
    model.to(device).train()

    optimizer = torch.optim.AdamW(backbone.parameters(), lr=5e-5)
    rl.add_resizer(optimizer, resizer, lr=0.15)  # at the network's rate it would hardly move
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=epochs * len(loader))

    for epoch in range(1, epochs + 1):
        for images, labels in loader:
            # Resized hands further arguments to the backbone, and returns what it returns.
            loss = model(images.to(device).permute(0, 3, 1, 2), labels=labels.to(device)).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}, resizer {resizer.params.tolist()}")

    # To serve it: processor(rl.make_thumbnail(image, OUT / "resizer.json")), which now only normalises.
    processor.do_resize = processor.do_center_crop = False
    processor.save_pretrained(out)
    backbone.save_pretrained(out)
    rl.save(resizer, Path(out) / "resizer.json")


if __name__ == "__main__":
    train(*sys.argv[1:4])
