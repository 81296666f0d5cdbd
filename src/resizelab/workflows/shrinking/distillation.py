"""Learn from the original's logits and last features, which are computed once for each image."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data import Batch, Batches, LoaderConfig, load_batches
from ...inference import FeatureHook, logits_and_features
from ...nn import Resized
from ...progress import Reporter
from ...readers import Sample, Source
from ...runs import Recipe
from ...tasks import Classification

_TEMPERATURE = 2.0
_FEATURE_WEIGHT = 4.0
_LABEL_WEIGHT = 0.5


class TeacherOutputs:
    """What the original makes of each readable sample: one row of logits and features, at two bytes each."""

    def __init__(self, original: Resized, samples: Sequence[Sample], reporter: Reporter) -> None:
        self.rows = torch.empty(0)
        self._numbers: dict[Source, int] = {}
        filled = 0
        for [(logits, features)], readable in logits_and_features([original], samples, reporter):
            batch = torch.cat([logits, features], 1).to("cpu", torch.float16)
            if not batch.isfinite().all():
                raise ValueError(
                    "The original's outputs are not finite, or pass 65,504. Check its mean and std."
                )
            if not filled:  # in place, since joining the batches would hold them twice
                self.rows = batch.new_empty(len(samples), batch.shape[1])
            self.rows[filled : filled + len(batch)] = batch
            self._numbers |= {sample.source: number for number, sample in enumerate(readable, filled)}
            filled += len(batch)

    def row_numbers(self, samples: Sequence[Sample]) -> Tensor:
        return torch.tensor([self._numbers[sample.source] for sample in samples])


class Distillation(Classification):
    """Without `has_labels`, the original's outputs are all that a student learns from."""

    def __init__(self, classes: Sequence[str], teacher: TeacherOutputs, has_labels: bool) -> None:
        super().__init__(classes)
        self._teacher = teacher
        self._has_labels = has_labels
        self._hooks: WeakKeyDictionary[nn.Module, FeatureHook] = WeakKeyDictionary()

    def batches(self, samples: Sequence[Sample], loader: LoaderConfig) -> Batches:
        def labels_and_rows(readable: Sequence[Sample]) -> Tensor:
            rows = self._teacher.row_numbers(readable)
            return torch.stack([self.targets(readable) if self._has_labels else rows, rows], 1)

        self._teacher.rows = self._teacher.rows.to(loader.accelerator.device)
        return load_batches(samples, labels_and_rows, loader)

    def loss(self, model: Any, batch: Batch, recipe: Recipe) -> Tensor:
        for layer in model.modules():
            if isinstance(layer, nn.Dropout):
                layer.eval()  # the original's features had none
        if model not in self._hooks:
            self._hooks[model] = FeatureHook(getattr(model, "module", model))  # DDP wraps it
        with self._hooks[model].attached():
            logits = model(batch.images)
        features = self._hooks[model].features(logits)
        labels, rows = batch.targets.unbind(1)
        count, wanted = logits.shape[1], self._teacher.rows[rows].float()
        ours, theirs = ((each / _TEMPERATURE).log_softmax(1) for each in (logits.float(), wanted[:, :count]))
        loss = _TEMPERATURE**2 * F.kl_div(ours, theirs, reduction="batchmean", log_target=True)
        if features.numel():
            spread = wanted[:, count:].var().clamp(min=1e-6)
            loss = loss + _FEATURE_WEIGHT * F.mse_loss(features.float(), wanted[:, count:]) / spread
        if self._has_labels:
            loss = loss + _LABEL_WEIGHT * F.cross_entropy(
                logits, labels, label_smoothing=recipe.label_smoothing
            )
        return loss
