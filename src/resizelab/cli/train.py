"""`resizelab fit`, `eval` and `predict`."""

import json
from ast import literal_eval
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from .._core.spec import BASES
from .._core.text import printable
from .messages import print_error

Data = Annotated[Path, typer.Argument(help="Class folders or Parquet files, with or without splits.")]
Run = Annotated[Path, typer.Argument(help="A folder that fit wrote.")]
_RECIPES = "default, muller-paper, autotl, or {small,fine-grained,imagenet}-{vgg16,resnet50,mobilenetv2}."


def fit(
    data: Data,
    model: Annotated[str, typer.Option(metavar="NAME", help="A timm model, such as resnet18.a1_in1k.")],
    size: Annotated[int, typer.Option(help="The side of the images that the network sees.")],
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="The folder to write. Default: runs/DATA-MODEL-SIZE.")
    ] = None,
    work_size: Annotated[
        int | None,
        typer.Option(help="The side that the resizer starts from. Default: 2.3 x size, or the images' own."),
    ] = None,
    resizer: Annotated[str, typer.Option(help=f"muller, or a fixed one: {', '.join(BASES)}.")] = "muller",
    task: Annotated[str, typer.Option(help="What the labels mean: classify.")] = "classify",
    pretrained: Annotated[
        bool | None, typer.Option(help="Start from timm's weights (the default), or from random ones.")
    ] = None,
    width: Annotated[float | None, typer.Option(help="Multiplies the channels of a paper_* network.")] = None,
    shape: Annotated[
        str | None, typer.Option(help="Also learn the feature maps' sizes: search, compress or transfer.")
    ] = None,
    budget: Annotated[str | None, typer.Option(help="For --shape: 50%, 1.2GMAC, 200MB or 8ms.")] = None,
    shape_options: Annotated[
        list[str] | None,
        typer.Option("--shape-option", metavar="NAME=VALUE", help="An option of adapt, such as count=3."),
    ] = None,
    recipe: Annotated[str, typer.Option(help=_RECIPES)] = "default",
    epochs: Annotated[int | None, typer.Option(help="In place of the recipe's.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="In place of the recipe's.")] = None,
    lr: Annotated[float | None, typer.Option(help="In place of the recipe's.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Any other recipe value, such as flip=false."),
    ] = None,
    seed: Annotated[int, typer.Option(help="For new weights, order, augmentation and any split.")] = 0,
    mixed_precision: Annotated[str | None, typer.Option(help="no, bf16 or fp16.")] = None,
    eval_every: Annotated[
        int | None, typer.Option(help="Epochs between evaluations; 0 for the last only. Default: half.")
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Stop in time; the same command continues.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a finished run, or an unfinished different one.")
    ] = False,
) -> None:
    """Train a network together with its resizer."""
    named = {"epochs": epochs, "batch_size": batch_size, "lr": lr}
    overrides = dict(map(_parse_assignment, assignments or []))
    overrides |= {name: value for name, value in named.items() if value is not None}

    from ..train import fitting, recipes

    recipes.resolve_recipe(recipe, overrides)  # so that --set reaches only a recipe's values
    result = fitting.fit(
        data,
        model,
        size,
        out,
        work_size=work_size,
        resizer=resizer,
        task=task,
        pretrained=pretrained,
        width=width,
        shape=shape,
        budget=budget,
        shape_options=dict(map(_parse_assignment, shape_options or [])),
        recipe=recipe,
        seed=seed,
        mixed_precision=mixed_precision,
        eval_every=eval_every,
        time_limit=time_limit,
        overwrite=overwrite,
        **overrides,
    )

    from accelerate import PartialState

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
            columns = [f"{printable(name)}\t{share:.3f}" for name, share in outcome.classes]
            typer.echo("\t".join([printable(outcome.image), *columns]))
    if failed:
        raise typer.Exit(1)


def _parse_assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"Write a setting as NAME=VALUE, such as warmup=0.1; got {text!r}.")
    with suppress(ValueError, SyntaxError):  # otherwise it is a word, such as sgd
        value = literal_eval(value.capitalize() if value.isalpha() else value)
    return name.replace("-", "_"), value


def summary(metrics: dict[str, Any]) -> str:
    return (
        f"{metrics['metric']} {metrics['value']:.2f} on {metrics['images']:,} images, "
        f"{metrics['macs'] / 1e6:,.1f} MMAC, {metrics['latency_ms']:.2f} ms an image"
    )
