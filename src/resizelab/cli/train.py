"""`resizelab fit`, `eval` and `predict`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from .._core.spec import FIXED_RESIZERS
from .._core.text import printable
from .messages import print_error
from .training_options import Data, Run, with_training_options


@with_training_options
def fit(
    options: dict[str, Any],
    data: Data,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="The folder to write. Default: runs/DATA-MODEL-SIZE.")
    ] = None,
    resizer: Annotated[
        str, typer.Option(help=f"muller, cnn, or a fixed one: {', '.join(FIXED_RESIZERS)}.")
    ] = "muller",
    shape: Annotated[
        str | None, typer.Option(help="Also learn the feature maps' sizes: search, compress or transfer.")
    ] = None,
    seed: Annotated[int, typer.Option(help="For new weights, order, augmentation and any split.")] = 0,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a finished run, or an unfinished different one.")
    ] = False,
) -> None:
    """Train a network together with its resizer."""
    from accelerate import PartialState

    from ..train import fitting

    result = fitting.fit(
        data, out=out, resizer=resizer, shape=shape, seed=seed, overwrite=overwrite, **options
    )
    if result.metrics is not None and PartialState().is_main_process:
        typer.echo(f"{summary(result.metrics)}\nSaved in {typer.format_filename(result.folder)}")
    PartialState().destroy_process_group()


def evaluate(
    run: Run,
    data: Data,
    resizer: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A resizer file, run, preset or fixed resizer to use instead."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Score a run on held-out images."""
    from ..train import inference

    metrics = inference.evaluate(run, data, resizer=resizer)
    typer.echo(json.dumps(metrics) if as_json else summary(metrics))


def predict(
    run: Run,
    images: Annotated[list[Path], typer.Argument(help="Image files, or folders to search.")],
    top: Annotated[int, typer.Option(help="How many classes to print for each image.")] = 1,
) -> None:
    """Print each image's class and its probability, separated by tabs."""
    from ..train import inference

    failed = False
    for outcome in inference.predict(run, images, top=top):
        if isinstance(outcome, OSError):
            print_error(outcome)
            failed = True
        else:
            for line in outcome.lines():
                typer.echo("\t".join(map(printable, line)))
    if failed:
        raise typer.Exit(1)


def summary(metrics: dict[str, Any]) -> str:
    return (
        f"{metrics['metric']} {metrics['value']:.2f} on {metrics['images']:,} images, "
        f"{metrics['macs'] / 1e6:,.1f} MMAC, {metrics['latency_ms']:.2f} ms an image"
    )
