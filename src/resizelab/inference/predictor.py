"""The one way from image files to a model's outputs. It scores what is shipped: the model sees thumbnails."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._core import Size, check_choice, fixed_resizer
from ..cost import count_macs, evaluating
from ..data import Decoded, at_work_size, decode_chunks
from ..images import ImageSource, through_jpeg
from ..nn import Cascade, Muller, Resized, pass_on, resized_stages
from ..progress import Reporter
from ..readers import Sample
from ..thumbnail import INPUT_KINDS, Thumbnailer, for_all_stages, load_image, model_input, stage_input

# The pixels of one pass. On a CPU, larger feature maps leave the cache, and each needs new pages.
_CPU_PIXELS = 2**19
_ACCELERATOR_PIXELS = 2**21

# The most that an image's short side counts in costs. Reducing a camera's whole photo takes more than a small
# network does, and the same at every size, so it is left out, as decoding is.
_COSTED_SIDE = 512


def behind_thumbnails(model: Resized) -> Resized:
    """The same network for images that have passed its resizer, and so need no more rounding."""
    resizer = Muller(model.resizer.spec.size, layers=0).to(model.device)
    result = model.with_parts(resizer=resizer)
    result.quantize = False
    return result


def run_on_thumbnails(model: Resized, thumbnails: NDArray[np.uint8]) -> Any:
    """The outputs for any number of (height, width, 3) thumbnails."""
    images = torch.from_numpy(thumbnails).to(model.device).permute(0, 3, 1, 2)
    most = _CPU_PIXELS if model.device.type == "cpu" else _ACCELERATOR_PIXELS
    with evaluating(runner := behind_thumbnails(model)):
        parts = [runner(part) for part in images.chunk(math.ceil(images[:, 0].numel() / most))]
    return torch.cat(parts) if isinstance(parts[0], torch.Tensor) else [one for part in parts for one in part]


@dataclass(frozen=True)
class Predicted:
    """One batch."""

    outputs: Any  # for `samples`; None if there are none
    samples: list[Sample]
    unreadable: list[str]  # one message for each sample left out
    predictor: "Predictor"
    stages: list[int]  # of a cascade, the one that answered each sample; otherwise zeros

    @property
    def macs(self) -> list[int]:
        """What each image cost, resizer included."""
        totals = list(accumulate(self.predictor.stage_macs))
        return [totals[stage] for stage in self.stages]


@dataclass
class Predictor:
    """Makes a model's thumbnails as its clients would, lets finished ones through, and runs the model.

    `inputs` and `unmarked_are_thumbnails` say what arrives, as for `model_input`. `image_size` is that of a
    typical original, on which the cost of a resizer without a work size depends.

    For a cascade, `thumbnail` serves the `first` stage, and `run` reads the images in doubt again.
    """

    model: Resized | Cascade
    reporter: Reporter = field(default_factory=lambda: Reporter(False))
    aliased: bool = False
    inputs: str = "originals"
    unmarked_are_thumbnails: bool = False
    image_size: Size | None = None
    shared: Sequence[Thumbnailer] = ()  # what makes the thumbnails of the cascade that it is a stage of

    def __post_init__(self) -> None:
        check_choice("input", self.inputs, INPUT_KINDS)
        self.byte_counts: list[int] = []  # of each JPEG made
        self.were_thumbnails: list[bool] = []
        stages = resized_stages(self.model)
        self.first = stages[0]
        if isinstance(self.model, Cascade):
            self.shared = for_all_stages([stage.resizer.spec for stage in stages])
        self.later = [replace(self, model=stage, reporter=Reporter(False)) for stage in stages[1:]]
        values = self.first.resizer.plain_values()
        self._without_torch = None if values is None else Thumbnailer(*values)

    @property
    def input_size(self) -> Size:
        """The size of image for which costs are given."""
        spec = self.first.resizer.spec
        if spec.work_size or self.image_size is None:
            return spec.work_size or spec.size
        share = min(1, max(_COSTED_SIDE, *spec.size) / min(self.image_size))
        return round(self.image_size[0] * share), round(self.image_size[1] * share)

    @cached_property
    def stage_macs(self) -> list[int]:
        return [count_macs(each.first, each.input_size) for each in (self, *self.later)]

    @property
    def macs(self) -> int:
        """Of one image; for a cascade, of one that goes through every stage."""
        return sum(self.stage_macs)

    def __call__(self, samples: Sequence[Sample]) -> Iterator[Predicted]:
        spec = self.first.resizer.spec
        with self.resizing():
            chunks = decode_chunks(
                samples, self.thumbnail, spec.size, spec.work_size, self.reporter, "Evaluating"
            )
            yield from map(self.run, chunks)

    @contextmanager
    def resizing(self) -> Iterator[None]:
        """Keep the resizer in eval mode, since the decoding threads run it between batches, too."""
        modes = {module: module.training for module in self.first.resizer.modules()}
        self.first.resizer.eval()
        try:
            yield
        finally:
            for module, training in modes.items():
                module.training = training

    def run(self, chunk: Decoded) -> Predicted:
        """`chunk` holds what `thumbnail` made."""
        outputs, stages = None, [0] * len(chunk.samples)
        if chunk.samples:
            outputs = run_on_thumbnails(self.first, chunk.pixels)
            if isinstance(self.model, Cascade):
                outputs, answered = pass_on(
                    outputs, self.model.thresholds, partial(self._again, chunk.samples)
                )
                stages = answered.tolist()
        return Predicted(outputs, chunk.samples, chunk.unreadable, self, stages)

    def _again(self, samples: Sequence[Sample], stage: int, rows: list[int]) -> torch.Tensor:
        batches = list(self.later[stage - 1]([samples[row] for row in rows]))
        if lost := [message for batch in batches for message in batch.unreadable]:
            raise OSError(f"An image changed while the cascade was reading it. {lost[0]}")
        return torch.cat([batch.outputs for batch in batches])

    def thumbnail(self, source: ImageSource) -> NDArray[np.uint8]:
        """The pixels that a deployed backbone receives. Threads may call it at once."""
        work_size = self.first.resizer.spec.work_size
        if self.aliased and work_size:
            source = at_work_size(source, work_size, True, self.first.resizer.spec.center_crop)
        if self.shared:
            pixels, was_thumbnail = stage_input(source, work_size, self.shared, self.inputs)
            resize = self._without_torch.resize if self._without_torch else self.first.resizer.thumbnail
            pixels = resize(pixels)
        elif self._without_torch is None:
            pixels, was_thumbnail = self._by_network(source)
        else:
            pixels, was_thumbnail = model_input(
                source, self._without_torch, self.inputs, unmarked_are_thumbnails=self.unmarked_are_thumbnails
            )
        self.were_thumbnails.append(was_thumbnail)
        if self.first.jpeg_quality is not None and not was_thumbnail:
            pixels, length = through_jpeg(pixels, self.first.jpeg_quality)
            if not self.shared:  # a stage's own JPEG is not what a client sends
                self.byte_counts.append(length)
        return pixels

    def note_thumbnails(self) -> None:
        if self.inputs == "auto" and not self.shared and (count := sum(self.were_thumbnails)):
            self.reporter.note(
                f"{count:,} of {len(self.were_thumbnails):,} images are thumbnails, so they skipped the "
                "resizer. If they are not, pass --input originals."
            )

    def _by_network(self, source: ImageSource) -> tuple[NDArray[np.uint8], bool]:
        """A CNN resizer's thumbnails come from its ONNX file, so they carry no mark."""
        spec = self.first.resizer.spec
        pixels = load_image(source, spec.work_size)
        looks_finished = self.unmarked_are_thumbnails and pixels.shape[:2] == spec.size
        if self.inputs == "thumbnails" or (self.inputs == "auto" and looks_finished):
            return Thumbnailer(*fixed_resizer("bilinear", spec.size)).resize(pixels), True
        return self.first.resizer.thumbnail(pixels), False
