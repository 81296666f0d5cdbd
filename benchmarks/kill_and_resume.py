"""Kill `resizelab fit` at random moments, continue it, and compare it with an unbroken run.

    python benchmarks/kill_and_resume.py DATA --model NAME --size N [fit's other options]

Every option but those below goes to fit. Each kill waits until its call has written a checkpoint, so none
lands in imports. Then it falls at a random time, or inside the next write; the last falls in saving the run.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMPARED = ("model.safetensors", "resizer.json")


def wait_until(process, condition):
    while not condition():
        if process.poll() is not None:
            sys.exit(f"fit ended with status {process.returncode} before its kill. Give it more epochs.")
        time.sleep(0.001)


def written(path):
    return path.stat().st_mtime_ns if path.exists() else None


def kill_once(command, run, moment, delay):
    """Return the lines that the call printed."""
    checkpoint, drafts = run.with_name(f"{run.name}.checkpoint"), run.with_name(f".{run.name}.drafts")
    before = written(checkpoint)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(process, lambda: written(checkpoint) != before)
        time.sleep(delay)
        if moment == "writing a checkpoint":
            wait_until(process, (drafts / "checkpoint").exists)
        elif moment == "saving the run":
            wait_until(process, lambda: any(path.name != "checkpoint" for path in drafts.iterdir()))
        process.kill()
        return process.stderr.read().splitlines()


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--kill-seed", type=int, default=0)
    args, options = parser.parse_known_args()
    draw = random.Random(args.kill_seed)

    with tempfile.TemporaryDirectory() as folder:
        whole, killed = Path(folder, "whole"), Path(folder, "killed")
        fit = [sys.executable, "-m", "resizelab", "fit", *options]
        subprocess.run([*fit, "--out", whole], check=True)
        seconds = sum(epoch["seconds"] for epoch in json.loads((whole / "history.json").read_text()))
        share = seconds / args.kills
        command = [*fit, "--out", killed, "--checkpoint-every", str(share / 4)]
        moments = ["training", "writing a checkpoint"] * args.kills
        for number, moment in enumerate([*moments[: args.kills - 1], "saving the run"], 1):
            delay = 0 if moment == "saving the run" else draw.uniform(0, 0.8 * share)
            lines = kill_once(command, killed, moment, delay)
            start = next((line.rpartition(", ")[2] for line in lines if "Continuing" in line), "afresh.")
            left = sorted(path.name for path in Path(folder).glob(".*.drafts/*"))
            print(f"Kill {number} while {moment}. It had started {start} Drafts left: {left}", flush=True)
        subprocess.run(command, check=True)

        names = [name for name in COMPARED if (whole / name).exists()]
        different = [name for name in names if (whole / name).read_bytes() != (killed / name).read_bytes()]
        stray = sorted({path.name for path in Path(folder).iterdir()} - {whole.name, killed.name})
    print(f"Files that differ from the unbroken run's: {different}. Stray files: {stray}.")
    sys.exit(bool(different or stray))


if __name__ == "__main__":
    main()
