"""Rules that span the package: what imports what, and that the documented examples run."""

import ast
import re
from pathlib import Path

import pytest

import resizelab as rl

ROOT = Path(__file__).parents[1]
# A part may import only from those before it.
ORDER = [
    "_core",
    "_kernels",
    "thumbnail",
    "keras",
    "ops",
    "nn",
    "cost",
    "shape",
    "models",
    "io",
    "train",
    "report",
    "shrinking",
    "cli",
]


def parts_imported_by(path):
    depth = len(path.relative_to(ROOT / "src/resizelab").parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            yield from (
                [node.module.partition(".")[0]] if node.module else (alias.name for alias in node.names)
            )


@pytest.mark.parametrize("part", ORDER)
def test_imports_point_one_way(part):
    package = ROOT / "src/resizelab"
    files = [*package.glob(f"{part}.py"), *package.glob(f"{part}/**/*.py")]
    assert files
    assert {name for path in files for name in parts_imported_by(path)} <= set(ORDER[: ORDER.index(part) + 1])


@pytest.mark.parametrize(
    ("page", "saved", "kind"),
    [("README.md", "model", "Resized"), ("docs/muller.md", "resizer.json", "Muller")],
)
def test_the_first_example_runs(page, saved, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1], {})
    assert isinstance(rl.load(saved), getattr(rl, kind))
