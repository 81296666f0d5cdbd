"""What a classifier's last layer receives."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn

from ..models import output_layers
from ..nn import Resized
from ..progress import Reporter
from ..readers import Sample
from .predictor import Predictor
from .together import thumbnails_together


class FeatureHook:
    """While it is `attached`, it collects the inputs of the model's last layer."""

    def __init__(self, model: Resized) -> None:
        layers = output_layers(model.backbone, model.resizer.spec.size)
        self._layer = layers[-1] if layers else nn.Identity()
        self._seen: list[Tensor] = []

    def attached(self) -> AbstractContextManager[object]:
        return self._layer.register_forward_pre_hook(self._keep)

    def features(self, logits: Tensor) -> Tensor:
        """A row for each image since the last call, since a batch may have run in several parts.

        They have no columns if the network has no such layer, or runs it on a map.
        """
        seen, self._seen = self._seen, []
        are_rows = all(part.ndim == 2 for part in seen) and sum(map(len, seen)) == len(logits)
        return torch.cat(seen) if are_rows else logits[:, :0]

    def _keep(self, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self._seen.append(inputs[0])


def logits_and_features(
    models: Sequence[Resized], samples: Sequence[Sample], reporter: Reporter
) -> Iterator[tuple[list[tuple[Tensor, Tensor]], list[Sample]]]:
    """Each model's, for the readable samples of each batch. The models share one backbone."""
    hook, predictors = FeatureHook(models[0]), [Predictor(model, reporter) for model in models]
    with hook.attached():
        for chunks in thumbnails_together(predictors, samples):
            if chunks[0].samples:
                # Lazily, so that the hook holds one model's features at a time.
                outputs = (each.run(chunk).outputs for each, chunk in zip(predictors, chunks, strict=True))
                yield [(each.float(), hook.features(each).float()) for each in outputs], chunks[0].samples
