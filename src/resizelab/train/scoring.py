"""Run a model on held-out images. It is given their thumbnails, so it scores what is shipped."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from accelerate.utils import gather_object
from torch import Tensor

from .._core.spec import Size
from ..cost import count_macs, evaluating, measure_latency
from ..nn import Muller, Resized
from ..thumbnail.make import resolve_resizer
from .images import Decoded, decode_chunks
from .reporter import Reporter
from .samples import Sample
from .tasks import Task


def run_model(
    model: Resized, samples: Sequence[Sample], reporter: Reporter
) -> Iterator[tuple[Tensor, Decoded]]:
    """Yield the outputs for the readable samples of each chunk, and the chunk."""
    device = model.resizer.params.device
    unchanged = Muller(model.resizer.spec.size, layers=0)
    after_resize = Resized(model.backbone, unchanged, mean=model.mean, std=model.std).to(device)
    for chunk in decode_chunks(samples, resolve_resizer(model), reporter, "Evaluating"):
        outputs = torch.empty(0)
        if chunk.samples:
            with evaluating(after_resize):
                outputs = after_resize(torch.from_numpy(chunk.pixels).to(device).permute(0, 3, 1, 2))
        yield outputs, chunk


def score(
    model: Resized, task: Task, samples: Sequence[Sample], reporter: Reporter, *, gather: bool = False
) -> dict[str, Any]:
    """Score `samples`. With `gather`, each process passes its own share and all get the whole result."""
    scores, unreadable = [], []
    for outputs, chunk in run_model(model, samples, reporter):
        unreadable += chunk.unreadable
        if chunk.samples:
            scores += task.score(outputs, chunk.samples)
    if gather:
        scores, unreadable = gather_object(scores), gather_object(unreadable)
    if not scores:
        raise ValueError(f"None of the {len(unreadable)} held-out images can be read. {unreadable[0]}")
    value = task.summarise(scores)
    return {"metric": task.metric, "value": value, "images": len(scores), "unreadable": unreadable}


def measure_cost(model: Resized, input_size: Size) -> dict[str, Any]:
    """The cost of one image of `input_size`, resizer included."""
    return {"macs": count_macs(model, input_size), "latency_ms": round(measure_latency(model, input_size), 3)}
