"""Train the Shape Adaptor paper's VGG-16 on CIFAR-100, with and without adaptors.

    python benchmarks/train_cifar_vgg.py DATA

DATA holds train.parquet and test.parquet. Each call works for under ten minutes: repeat it until both arms
are done. At full width and length it needs a GPU.
"""

import argparse
import json
import time
from pathlib import Path

import resizelab as rl

ARMS = {"hand-designed": None, "adaptors": "search"}
SECONDS_TO_START = 60  # an arm reads its images and trains one epoch whatever its limit


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/cifar-vgg"), help="keep it between calls")
    parser.add_argument("--seconds", type=float, default=540, help="for this call")
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--width", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--mixed-precision", default="no", choices=("no", "bf16", "fp16"))
    args = parser.parse_args()

    deadline = time.monotonic() + args.seconds
    has_trained = False
    for arm, shape in ARMS.items():
        name = f"{arm}-width{args.width:g}-epochs{args.epochs}-seed{args.seed}-{args.mixed_precision}"
        metrics_file = args.out / name / "metrics.json"
        left = max(0, deadline - time.monotonic())
        if not metrics_file.exists() and (left > SECONDS_TO_START or not has_trained):
            has_trained = True
            rl.fit(
                args.data,
                "paper_vgg16",
                32,
                metrics_file.parent,
                work_size=32,
                resizer="bilinear",
                width=args.width,
                shape=shape,
                recipe="small-vgg16",
                epochs=args.epochs,
                seed=args.seed,
                mixed_precision=args.mixed_precision,
                eval_every=20,
                time_limit=left,
            )
        if not metrics_file.exists():
            print(f"{arm:14} not finished: run this command again")
            continue
        metrics = json.loads(metrics_file.read_text())
        sides = f"  sides {[size[0] for size in metrics['sizes']]}" if shape else ""
        cost = f"{metrics['macs'] / 1e6:.1f} MMAC  {metrics['latency_ms']:.2f} ms"
        print(f"{arm:14} top-1 {metrics['value']:.2f}  {cost}{sides}")


if __name__ == "__main__":
    main()
