"""From an image file to the pixels that a deployed backbone receives."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from ..nn import Muller, Resized
from ..thumbnail.decode import ImageSource, load_image
from ..thumbnail.encode import through_jpeg
from ..thumbnail.make import resolve_resizer
from .data.images import at_work_size


@dataclass
class Wire:
    """Makes a model's thumbnails as its clients would. Threads may share it."""

    model: Resized
    aliased: bool = False
    byte_counts: list[int] = field(default_factory=list)  # of each JPEG made

    def __post_init__(self) -> None:
        self._muller = resolve_resizer(self.model) if isinstance(self.model.resizer, Muller) else None

    def __call__(self, source: ImageSource) -> NDArray[np.uint8]:
        work_size = self.model.resizer.spec.work_size
        if self.aliased and work_size:
            source = at_work_size(source, work_size, aliased=True)
        pixels = self._by_network(source) if self._muller is None else self._muller.apply(source)
        if self.model.jpeg_quality is not None:
            pixels, length = through_jpeg(pixels, self.model.jpeg_quality)
            self.byte_counts.append(length)
        return pixels

    @torch.no_grad()
    def _by_network(self, source: ImageSource) -> NDArray[np.uint8]:
        resizer = self.model.resizer
        image = torch.tensor(load_image(source, resizer.spec.work_size), device=self.model.device)
        low, high = resizer.spec.value_range
        levels = (resizer(image.permute(2, 0, 1)) - low) * (255 / (high - low))
        return levels.round().clamp(0, 255).permute(1, 2, 0).to("cpu", torch.uint8).contiguous().numpy()
