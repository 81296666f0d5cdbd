"""`shrink --max-loss 1` beside its peer: a plain smaller input, trained alike, that is as accurate.

    python benchmarks/shrink_table.py DATA WORK [CASE...]

DATA holds the folders grocery, leaves, flowers and photos. Everything is kept in WORK, so the same command
continues. With no CASE it runs them all; then it prints the tables and draws the picture.
"""

import argparse
import json
import statistics
import time
import timeit
from functools import partial
from pathlib import Path
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
from shrink_alternatives import answers, as_input, unseen_samples

import resizelab as rl
from resizelab.export import open_session
from resizelab.runs import Run
from resizelab.workflows.shrinking import running
from resizelab.workflows.shrinking.candidates import Design
from resizelab.workflows.shrinking.evidence import Answers, Evidence

MAX_LOSS = 1
SPLITS = 30
TIMED_IMAGES = 100
FITTED = {
    "mnv3": ("MobileNetV3-Small", "mobilenetv3_small_100.lamb_in1k", {"epochs": 8, "mixed_precision": "no"}),
    "deit": ("DeiT-Tiny", "deit_tiny_patch16_224.fb_in1k", {"epochs": 5, "mixed_precision": "bf16"}),
}
PRETRAINED = {
    "resnet50": ("ResNet-50", "resnet50.a1_in1k", {}),
    "deit_small": ("DeiT-S", "deit_small_patch16_224.fb_in1k", {}),
}
CASES = [f"{network}-{data}" for network in FITTED for data in ("grocery", "leaves", "flowers")]
CASES += [f"{network}-photos" for network in PRETRAINED]
MORE_SEEDS = ["mnv3-leaves-1", "mnv3-leaves-2"]


def run_case(case, root, work):
    network, data, *seed = case.split("-")
    (_, name, settings), source = (FITTED | PRETRAINED)[network], original_of(case, work)
    if network in FITTED and not Run.is_in(source):
        plain = {"work_size": 224, "resizer": "bicubic", "batch_size": 32, "eval_every": 0}
        rl.fit(root / data, name, 224, source, **plain, **settings)
    started = time.monotonic(), time.process_time()

    class Keeping(running.Work):
        def tidy(self):
            spent = time.monotonic() - started[0], time.process_time() - started[1]
            keep_answers(self, work / f"{case}.npz", spent)
            if not peers_of(case, work).exists():
                keep_peers(self, peers_of(case, work))
            super().tidy()

    with patch.object(running, "Work", Keeping):
        rl.shrink(
            source,
            root / data,
            out=work / f"{case}-small",
            max_loss=MAX_LOSS,
            epochs=None if network in FITTED else 0,
            seed=int(seed[0]) if seed else 0,
            mixed_precision=settings.get("mixed_precision"),
            overwrite=True,
        )


def keep_answers(work, path, seconds):
    """Every candidate's answers, for both halves of the held-out images."""
    search, books = work.search, (work.search.book, work.evaluator.book)
    fields = {
        field: np.concatenate([[getattr(each, field) for each in book.answers] for book in books], axis=1)
        for field in Answers._fields
    }
    np.savez(
        path,
        **fields,
        shortlist=np.concatenate([book.shortlist for book in books]),
        labels=np.concatenate([book.labels for book in books]),
        macs=[search.designs.macs(design) for design in search.candidates],
        names=[design.name for design in search.candidates],
        seconds=seconds,
    )


def keep_peers(work, path):
    """Train peers until two lie on either side of half the loss. A smaller one goes on from a larger one."""
    search, books = work.search, (work.search.book, work.evaluator.book)
    peers = plain = [design for design in search.designs.untouched()[1:] if design.schedule is None]

    def share(design):
        return search.designs.macs(design) / search.designs.macs(search.designs.own)

    def loss(design):
        books[1].add(list(search.candidates.values())[len(books[1].answers) :])
        number = list(search.candidates).index(design)
        return 100 * np.concatenate([book.hits(0).astype(int) - book.hits(number) for book in books]).mean()

    if search.splits.training.dataset.train:
        peers, start = [], None
        rung = min(range(len(plain)), key=lambda rung: abs(share(plain[rung]) - 0.5))
        while 0 <= rung < len(plain) and (peer := Design(plain[rung].size, trained=True)) not in peers:
            peers.append(peer)
            work.add_student(peer, start)
            rung, start = (rung + 1, peer) if loss(peer) <= MAX_LOSS / 2 else (rung - 1, None)
    path.write_text(json.dumps(sorted((share(peer), loss(peer)) for peer in [*peers, search.designs.own])))


def without_seed(case):
    """Further seeds share the first one's original and peers."""
    return "-".join(case.split("-")[:2])


def peers_of(case, work):
    return work / f"{without_seed(case)}-peers.json"


def replay(stored, points, count=None, labelled=True):
    """Choose on one random half and score on the other. One (loss, share of the MACs) for each split."""
    labels, macs = stored["labels"], stored["macs"]
    candidates = [Answers(*(stored[field][n] for field in Answers._fields)) for n in range(len(macs))]

    def evidence(images):
        known = labels[images] if labelled else None
        return Evidence([each.of(images) for each in candidates], macs, stored["shortlist"][images], known)

    results = []
    for seed in range(SPLITS):
        choice, report = np.array_split(np.random.default_rng(seed).permutation(len(labels)), 2)
        options = evidence(choice[:count]).within_loss(points)
        if not options:  # nothing is written, and the user keeps the original
            results.append((0, 1))
            continue
        exits, stages = evidence(report).exits(options[0]), list(options[0].stages)
        hits = stored["classes"][:, report] == labels[report]
        loss = 100 * (hits[0].mean() - np.choose(exits, hits[stages]).mean())
        results.append((loss, macs[stages].cumsum()[exits].mean() / macs[0]))
    return np.array(results)


def peer_curve(case, work):
    """Shares of the MACs, and the least loss of any peer up to each."""
    shares, losses = np.array(json.loads(peers_of(case, work).read_text())).T
    return shares, np.minimum.accumulate(losses)


def peer_share(curve, loss):
    """Where that curve first reaches `loss`, between two sizes on a logarithmic scale."""
    shares, losses = curve
    if losses[0] <= loss or losses[-1] > loss:
        return shares[0] if losses[0] <= loss else 1.0
    after = np.argmax(losses <= loss)
    return float(np.exp(np.interp(loss, losses[[after, after - 1]], np.log(shares[[after, after - 1]]))))


def title(case):
    network, data, *seed = case.split("-")
    return f"{(FITTED | PRETRAINED)[network][0]}, {data}" + (f", seed {seed[0]}" if seed else "")


def original_of(case, work):
    network = case.split("-")[0]
    return work / without_seed(case) if network in FITTED else PRETRAINED[network][1]


def time_share(case, root, work):
    """Of the original's time in ONNX Runtime, from decoded images. Run nothing else meanwhile."""
    small, exported = work / f"{case}-small", work / f"{without_seed(case)}.onnx"
    if not exported.exists():
        rl.export_onnx(original_of(case, work), exported)
    samples = unseen_samples(root / case.split("-")[1], small)
    images = [as_input(samples[index]) for index in np.linspace(0, len(samples) - 1, TIMED_IMAGES, dtype=int)]
    sessions = [open_session(file.read_bytes()) for file in (small / "model.onnx", exported)]
    seconds = np.zeros(2)
    for image in images:
        for turn, session in enumerate(sessions):
            seconds[turn] += min(timeit.repeat(partial(answers, session, [image]), number=1, repeat=2))
    return seconds[0] / seconds[1]


def print_tables(done, root, work):
    print("| Case | Original | Loss | MACs | Time | CPU seconds | Winner |")
    for case, stored in done.items():
        metrics = Run(work / f"{case}-small").metrics
        record = metrics.shrink
        kept = [
            f"{r.size[0]} {r.label}"
            for r in (*record.candidates, record.original)
            if r.outcome[:5] in ("stage", "kept") and r.label != "cascade"
        ]
        print(
            f"| {title(case)} | {record.original.value:.1f} | {record.loss:.1f} ± {record.interval:.1f} | "
            f"{metrics.macs / record.original.macs:.0%} | {time_share(case, root, work):.0%} | "
            f"{stored['seconds'][1]:.0f} | {'; '.join(kept)} |"
        )
    print(f"\n| Case | Loss, {SPLITS} splits | MACs | Peer | Ratio | Without labels | With 300 images |")
    ratios = []
    for case, stored in done.items():
        results, blind = replay(stored, MAX_LOSS), replay(stored, MAX_LOSS, labelled=False).mean(0)
        (loss, share), few = results.mean(0), replay(stored, MAX_LOSS, 150)[:, 0]
        peer, at_limit = (peer_share(peer_curve(case, work), each) for each in (loss, MAX_LOSS))
        ratios += [(share / peer, share / at_limit)] * (case in CASES)
        print(
            f"| {title(case)} | {loss:.2f}, deviation {results[:, 0].std():.1f} | {share:.0%} | "
            f"{peer:.0%} ({at_limit:.0%}) | "
            f"{share / peer:.2f} ({share / at_limit:.2f}) | {blind[0]:.2f}, {blind[1]:.0%} | "
            f"{few.mean():.2f}, deviation {few.std():.1f} |"
        )
    equal, allowed = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"\nGeometric mean of the ratios: {equal:.2f} ({allowed:.2f})")


def draw(done, work):
    cases = [case for case in done if case in CASES]
    figure, grid = plt.subplots(
        2, -(-len(cases) // 2), figsize=(11, 5.2), sharex=True, sharey=True, layout="constrained"
    )
    for axes, case in zip(grid.flat, cases, strict=False):
        shares, losses = peer_curve(case, work)
        ours = np.array([replay(done[case], points).mean(0) for points in (0.5, 1, 2, 4)])
        axes.plot(100 * shares, -losses, "o-", color="#888888", markersize=4, label="plain smaller input")
        axes.plot(
            100 * ours[:, 1],
            -ours[:, 0],
            "o-",
            color="#1f6fd0",
            markersize=4,
            label="shrink --max-loss 0.5, 1, 2, 4",
        )
        axes.set(title=title(case), xlim=(0, 104), ylim=(-5, 1.5))
        axes.title.set_fontsize(10)
        axes.grid(alpha=0.3)
        axes.tick_params(labelbottom=True)
    for axes in grid.flat[len(cases) :]:
        axes.remove()
    figure.supxlabel("Percent of the original's MACs", fontsize=10)
    figure.supylabel("Points of top-1 from the original", fontsize=10)
    figure.legend(
        *grid.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    figure.savefig(work / "shrink.png", dpi=100)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES + MORE_SEEDS))
    parser.add_argument(
        "--tables", action="store_true", help="Run nothing, and show the cases that are done."
    )
    arguments = parser.parse_args()
    work = arguments.work
    for case in [] if arguments.tables else arguments.cases or CASES + MORE_SEEDS:
        if not ((work / f"{case}.npz").exists() and peers_of(case, work).exists()):
            run_case(case, arguments.data, work)
    if not arguments.cases:
        files = {case: work / f"{case}.npz" for case in CASES + MORE_SEEDS}
        done = {case: dict(np.load(file)) for case, file in files.items() if file.exists()}
        print_tables(done, arguments.data, work)
        draw(done, work)


if __name__ == "__main__":
    main()
