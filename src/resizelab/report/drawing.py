"""The look that all charts share, and their way from matplotlib into the page."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .blocks import Chart, Picture

INK, MUTED, FAINT, RULE = "#1b2430", "#5a6473", "#a9b1bd", "#e6e9ee"
BLUE, GREEN, RED = "#1f5fd0", "#14794e", "#b83228"
COLOURS = (BLUE, "#d9850f", "#16947f", "#b8458f", "#6f55c7", "#8a5a2b", "#3aa6d9", "#7d8c1e")
_ARM_COLOURS = {"bilinear": MUTED} | dict(zip(("muller", "bicubic", "sharpen", "cnn"), COLOURS, strict=False))
_MARKERS = "osD^vPX<>"

# Five inches, so that the text is still readable when the chart is as wide as a phone.
_WIDTH = 5.0
_LONGEST_LABEL = 30
_LINE_CHARACTERS = 26
_LEGEND_CHARACTERS = 72

_STYLE = {
    "text.parse_math": False,  # or a $ in a user's name would start a formula
    "svg.fonttype": "none",
    "svg.hashsalt": "resizelab",  # the same files give the same page
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 11,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.labelpad": 7,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "xtick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.major.size": 0,
    "lines.linewidth": 1.6,
    "lines.solid_capstyle": "round",
    "legend.frameon": False,
    "legend.fontsize": 10.5,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    "legend.borderaxespad": 0,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Charts are drawn inside this, which also sets aside the user's own matplotlib settings."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser draws the text, in its fonts
        yield


def new_axes(xlabel: str, ylabel: str = "", height: float = 3.3) -> Axes:
    axes = Figure((_WIDTH, height), layout="constrained").add_subplot()
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return axes


def epoch_axes(ylabel: str) -> Axes:
    axes = new_axes("Epoch", ylabel)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    return axes


def list_axes(xlabel: str, labels: Sequence[str], height: float) -> Axes:
    """Axes with one line for each label, from the top down, at y = 0, 1, ..."""
    axes = new_axes(xlabel, height=height)
    wrapped = [textwrap.fill(label, _LINE_CHARACTERS, max_lines=2, placeholder="…") for label in labels]
    axes.set_yticks(range(len(labels)), wrapped, color=INK, linespacing=1)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(False)
    axes.grid(True, axis="x")
    return axes


def arm_styles(arms: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each arm, so that neither has to be told apart by colour alone."""
    arms = list(dict.fromkeys(arms))
    spare = [colour for colour in COLOURS if colour not in map(_ARM_COLOURS.get, arms)]
    spare.sort(key=lambda colour: colour in _ARM_COLOURS.values())
    others = [arm for arm in arms if arm not in _ARM_COLOURS]
    colours = _ARM_COLOURS | {arm: spare[index % len(spare)] for index, arm in enumerate(others)}
    return {
        arm: {"color": colours[arm], "marker": _MARKERS[index % len(_MARKERS)]}
        for index, arm in enumerate(arms)
    }


def shortened(label: str) -> str:
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"


def finish(axes: Axes, title: str, caption: str, alt: str, legend: Mapping[str, Any] | None = None) -> Chart:
    """Turn drawn axes into a chart. `legend` maps each label to its line."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    if legend:
        labels = [shortened(label) for label in legend]
        columns = max(1, _LEGEND_CHARACTERS // (max(map(len, labels)) + 6))
        figure.legend(legend.values(), labels, loc="outside upper left", ncols=columns)
        figure.set_figheight(figure.get_figheight() + 0.22 * ((len(labels) - 1) // columns))
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    width, height = (round(100 * side) for side in figure.get_size_inches())
    return Chart(title, Picture.embed(svg.getvalue(), "image/svg+xml", width, height, alt), caption)
