"""A comparison's folder: its runs, the settings that they share, and the results so far."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..._core.documents import CONFIG_NAME, format_document, read_document
from ..._core.files import atomic_file
from ..run_folder import METRICS_NAME
from .arms import Variant

RESULTS_NAME = "results.json"
SUMMARY_NAME = "summary.json"

_RUNS = "runs"
_RESULT_FIELDS = ("metric", "value", "macs", "latency_ms", "bytes", "details")


class ComparisonFolder:
    """`shared` is all that decides a run besides its variant and seed."""

    def __init__(self, path: Path, shared: dict[str, Any]) -> None:
        self.path = path
        self._shared = json.loads(json.dumps(shared, default=str))

    def open(self, overwrite: bool) -> None:
        """Raise unless the folder is new or holds this comparison. `overwrite` discards its runs."""
        if self.path.is_file():
            raise NotADirectoryError(f"{self.path} is a file. Give a folder as --out.")
        if not (self.path / SUMMARY_NAME).exists():
            if other := next(self.path.glob("[!.]*"), None):
                raise FileExistsError(
                    f"{self.path} holds other files, such as {other.name}. Choose a new or empty folder."
                )
            return
        stored = read_document(self.path / SUMMARY_NAME, "comparison")["shared"]
        changes = [
            f"{name} was {stored.get(name)!r} and is now {self._shared.get(name)!r}"
            for name in sorted({*stored, *self._shared})
            if stored.get(name) != self._shared.get(name)
        ]
        if changes and not overwrite and any((self.path / _RUNS).glob("*/seed-*")):
            raise FileExistsError(
                f"{self.path} holds a comparison with other settings: {'; '.join(changes)}. "
                "Restore them to continue it, choose another --out, or pass --overwrite."
            )
        if overwrite and (self.path / _RUNS).exists():
            shutil.rmtree(self.path / _RUNS)

    def run_folder(self, variant: Variant, seed: int) -> Path:
        return self.path / _RUNS / variant.folder_name / f"seed-{seed}"

    def results(self, variant: Variant, seeds: Sequence[int]) -> list[dict[str, Any]]:
        """The entries of results.json for the variant's finished runs."""
        finished = (seed for seed in seeds if (self.run_folder(variant, seed) / CONFIG_NAME).exists())
        return [self._result(variant, seed) for seed in finished]

    def _result(self, variant: Variant, seed: int) -> dict[str, Any]:
        run = self.run_folder(variant, seed)
        metrics = json.loads((run / METRICS_NAME).read_bytes())
        entry = {"arm": variant.arm, "seed": seed, "setting": variant.setting}
        entry |= {name: metrics[name] for name in _RESULT_FIELDS if name in metrics}
        return entry | {"run": run.relative_to(self.path).as_posix()}

    def write(self, results: list[dict[str, Any]], summary: dict[str, Any]) -> None:
        texts = {
            SUMMARY_NAME: format_document("comparison", {**summary, "shared": self._shared}),
            RESULTS_NAME: json.dumps(results, indent=2) + "\n",
        }
        for name, text in texts.items():
            with atomic_file(self.path / name) as draft:
                draft.write_bytes(text.encode())
