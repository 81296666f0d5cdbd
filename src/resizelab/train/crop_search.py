"""Choose how much of the image the resizer keeps, by how well a trained network's features sort the classes.

A gradient cannot make this choice: the network adapts to whatever scale it is shown, and then wants no other.
The mean error ranks the crops, but it would hide the loss of one class, so each class can rule a crop out.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .._core import WHOLE_IMAGE, Crop, MullerSpec
from ..inference import is_clearly_positive, logits_and_features, with_folded_norms
from ..nn import Resized
from ..progress import Reporter
from ..readers import Sample

_SHARES = (0.85, 0.7, 0.55)  # of each side
_LEAST_SHARE = 0.4  # of the whole image, where the search starts from a crop
_LEAST_IMAGES = 100
_LEAST_OF_A_CLASS = 10
_WANTED_OF_A_CLASS = 64  # with fewer, similar classes look no further apart than identical ones
_MOST_CLASSES = 1024  # the probe holds a score for each image and class
_RIDGE = 0.3  # beside features of length 1
_LEAST_SEPARATION = 0.6
# Of the least and the mean separation, over the root of a class's images. Any crop moves them by chance, and
# the least of many moves most.
_TOLERATED_LOSS = (1.5, 0.6)


class _Probe(NamedTuple):
    """How a linear classifier does on each image, when it is fitted to all the others."""

    classes: list[str]
    labels: Tensor
    errors: Tensor  # squared, of each image
    separation: Tensor  # (classes, 2); see `_separation`


def choose_crop(
    model: Resized, samples: Sequence[Sample], count: int, seed: int, reporter: Reporter
) -> Crop | None:
    """The widest centre of the model's crop that is not clearly worse than the best, if none harms a class.

    It looks at about `count` samples, or at more if there are many classes.
    """
    spec = model.resizer.spec
    narrower = list(_narrower_crops(spec))
    if not count or len(samples) < _LEAST_IMAGES or not narrower:
        return spec.crop
    chosen = _from_every_class(samples, count, seed)
    if reason := _why_unjudged(chosen):
        reporter.status(f"No crop is tried: {reason}.")
        return spec.crop
    probes = _probes(with_folded_norms(model), [spec.crop, *reversed(narrower)], chosen, reporter)
    whole = next(probes)
    if whole is None:
        return spec.crop
    errors = {spec.crop: whole.errors}
    for crop, cropped in zip(reversed(narrower), probes, strict=True):
        assert cropped is not None
        # Evidence that one crop cuts off may reach into a wider one's margin too, where it is harder to see.
        if harmed := _harmed_classes(whole, cropped):
            reporter.status(f"No crop is made: it could harm the class {harmed[0]!r}.")
            return spec.crop
        errors[crop] = cropped.errors
    widest_first = (spec.crop, *narrower)
    best = min((errors[crop] for crop in widest_first), key=Tensor.mean)
    return next(crop for crop in widest_first if not is_clearly_positive(errors[crop] - best))


def describe_crop(crop: Crop) -> str:
    return f"The resizer keeps {_extent(crop)}, which sorted the classes best."


def _extent(crop: Crop) -> str:
    top, left, bottom, right = crop
    height, width = f"{bottom - top:.0%}", f"{right - left:.0%}"
    central = "the central " if np.allclose([top + bottom, left + right], 1, atol=0.01) else ""
    sides = (
        f"{height} of each side" if height == width else f"{height} of the height and {width} of the width"
    )
    return central + sides


def _narrower_crops(spec: MullerSpec) -> Iterator[Crop]:
    """Those that still fill the input. An enlarged crop adds no detail, yet may please the probe."""
    top, left, bottom, right = spec.crop or (0, 0, 1, 1)
    height, width = spec.work_size or spec.size
    least = (spec.center_crop or WHOLE_IMAGE).box(spec.size)
    for share in _SHARES:
        down, across = (bottom - top) * share, (right - left) * share
        if min(down, across) < _LEAST_SHARE or down * height < least[0] or across * width < least[1]:
            return
        above, beside = (bottom - top - down) / 2, (right - left - across) / 2
        crop = replace(spec, crop=(top + above, left + beside, bottom - above, right - beside)).crop
        assert crop is not None
        yield crop


def _from_every_class(samples: Sequence[Sample], count: int, seed: int) -> list[Sample]:
    """Equally many of each class, or all that it has. In the data's order, which shards read fastest."""
    random = np.random.default_rng(seed)
    members = defaultdict(list)
    for index, sample in enumerate(samples):
        members[sample.label].append(index)
    each = max(_WANTED_OF_A_CLASS, count // len(members))
    kept = (index for indices in members.values() for index in random.permutation(indices)[:each])
    return [samples[index] for index in sorted(kept)]


def _why_unjudged(samples: Sequence[Sample]) -> str | None:
    counts = Counter(sample.label for sample in samples)
    if len(counts) > _MOST_CLASSES:
        return f"{len(counts):,} classes are too many to judge one by one"
    rarest, count = counts.most_common()[-1]
    if count < _LEAST_OF_A_CLASS:
        return f"judging a class takes {_LEAST_OF_A_CLASS} images, and {rarest!r} has {count}"
    return None


def _probes(
    model: Resized, crops: Sequence[Crop | None], samples: Sequence[Sample], reporter: Reporter
) -> Iterator[_Probe | None]:
    """One for each crop. Two share a decoding: with more, a search that ends early would run them in vain."""
    cropped = [model.with_parts(resizer=model.resizer.with_settings(crop=crop)) for crop in crops]
    for start in range(0, len(crops), 2):
        pair = cropped[start : start + 2]
        rows: list[list[Tensor]] = [[] for _ in pair]
        readable, outputs = [], 0
        for results, batch in logits_and_features(pair, samples, reporter):
            readable += batch
            for own, (logits, features) in zip(rows, results, strict=True):
                own.append((features if features.numel() else logits).cpu())
                outputs = logits.shape[1]
        yield from (_probe(own, readable, outputs) for own in rows)


def _probe(rows: list[Tensor], readable: Sequence[Sample], outputs: int) -> _Probe | None:
    """None unless each of the model's classes has enough readable images."""
    classes, numbers = np.unique([sample.label for sample in readable], return_inverse=True)
    if len(classes) < max(2, outputs) or _why_unjudged(readable):
        return None
    labels = torch.from_numpy(numbers)
    targets = torch.eye(len(classes))[labels]
    scores = _leave_one_out(torch.cat(rows).nan_to_num(), targets)
    errors = (scores - targets).square_().sum(1)
    return _Probe(classes.tolist(), labels, errors, _separation(scores, labels))


def _leave_one_out(features: Tensor, targets: Tensor) -> Tensor:
    """Each image's scores under a ridge regression on all the others, in closed form.

    Every class weighs the same, however few its images.
    """
    features = F.normalize(features - features.mean(0))
    counts = targets.sum(0)
    weighted = features * (targets @ (counts.mean() / counts))[:, None]
    inverse = torch.linalg.inv((weighted.T @ features).double() + _RIDGE * torch.eye(features.shape[1]))
    projected = features @ inverse.float()
    residuals = targets - 1 / len(counts)
    residuals -= projected @ (weighted.T @ residuals)
    leverage = (projected * weighted).sum(1, keepdim=True)
    return targets - residuals.div_(1 - leverage)


def _separation(scores: Tensor, labels: Tensor) -> Tensor:
    """How often a class's score is higher on its own images than on another's: the least, and the mean.

    That is an area under the ROC curve. It is 0.5 between classes that look alike, which is what a crop makes
    of a class whose evidence it cuts off, even evidence too faint for the probe to have seen.
    """
    counts, separation = labels.bincount(), []
    for label, column in enumerate(scores.T.contiguous()):
        own = column[labels == label].sort().values
        outscored = 1 - torch.searchsorted(own, column, right=True) / len(own)
        areas = (labels.bincount(outscored) / counts)[torch.arange(len(counts)) != label]
        separation.append((areas.min(), areas.mean()))
    return torch.tensor(separation)


def _harmed_classes(whole: _Probe, cropped: _Probe) -> list[str]:
    """Those that the crop does not tell apart from the others, or tells apart clearly less well."""
    tolerance = torch.tensor(_TOLERATED_LOSS) / whole.labels.bincount().sqrt()[:, None]
    is_harmed = cropped.separation < (whole.separation - tolerance).clamp(min=_LEAST_SEPARATION)
    return [whole.classes[label] for label in is_harmed.any(1).nonzero()[:, 0]]
