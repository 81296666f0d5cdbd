"""What an exported file computes, as torch modules and as a graph."""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import onnx
from torch import Tensor, nn

from .._core import MullerSpec, Size
from ..nn import BaseResizer
from .graph import FLOAT, UINT8, Graph, Value
from .muller import add_muller
from .tracing import Shape, add_module

INPUT_NAME = "images"

Images = TypeVar("Images", Tensor, Value)


class Built(NamedTuple):
    model: onnx.ModelProto
    resized: onnx.ValueInfoProto | None  # the resizer's result, before any rounding


@dataclass(frozen=True)
class Pipeline:
    """Images go through `resizer` and then `network`. One of the two may be absent."""

    resizer: BaseResizer | None
    network: nn.Module | None
    spec: MullerSpec | None  # of the resizer, also where only its network is exported
    channels: int
    size: Size  # of the input: the size that is traced
    free_size: bool
    uint8: bool  # the input is uint8 NHWC, and so is the output of a resizer alone
    quantize: bool = False  # of a resizer alone; a network rounds its own input
    fold_norms: bool = True  # batch norms become part of the convolutions before them

    @property
    def value_range(self) -> tuple[float, float]:
        return (0.0, 1.0) if self.spec is None else self.spec.value_range

    @property
    def free_channels(self) -> bool:
        return self.network is None and self.resizer is not None and self.resizer.plain_values() is not None

    def as_float(self, images: Images) -> Images:
        """An input of the graph as float NCHW."""
        if self.spec is None or not self.uint8:
            return images
        return self.spec.from_levels(images.permute(0, 3, 1, 2).float())

    def as_thumbnails(self, small: Images) -> Images:
        """What the graph of a resizer alone makes of the resizer's result."""
        assert self.spec is not None
        if self.uint8:
            return self.spec.to_levels(small).byte().permute(0, 2, 3, 1)
        return self.spec.from_levels(self.spec.to_levels(small)) if self.quantize else small

    def build(self) -> Built:
        graph = Graph()
        shape = self._shape(*(("height", "width") if self.free_size else self.size))
        images = graph.input(INPUT_NAME, UINT8 if self.uint8 else FLOAT, shape)
        small = self._add_resizer(images)
        size = self.size if self.resizer is None else self.resizer.spec.size
        if self.network is None:
            results = [(self.as_thumbnails(small), self._shape(*size))]
        else:
            free_size = self.free_size and self.resizer is None
            results = add_module(
                small, self.network, self.channels, size, free_size=free_size, fold_norms=self.fold_norms
            )
        names = ["output"] if len(results) == 1 else [f"output_{number}" for number in range(len(results))]
        for name, (value, shape) in zip(names, results, strict=True):
            graph.output(name, value, shape)
        proto = graph.finish()
        resized = onnx.helper.make_tensor_value_info(str(small.inner.name), FLOAT, None)
        return Built(proto, None if self.resizer is None else resized)

    def _shape(self, height: int | str, width: int | str) -> Shape:
        channels = "channels" if self.free_channels else self.channels
        return ["batch", height, width, channels] if self.uint8 else ["batch", channels, height, width]

    def _add_resizer(self, images: Value) -> Value:
        if self.resizer is None:
            return self.as_float(images)
        if values := self.resizer.plain_values():
            (spec, params), source = values, None if self.free_size else self.size
            if not self.uint8:
                return add_muller(images, spec, params, source)
            in_levels = replace(spec, value_range=(0, 255))  # so that only the small image is scaled
            return spec.from_levels(add_muller(images, in_levels, params, source))
        images = self.as_float(images)
        return add_module(images, self.resizer, self.channels, self.size, free_size=self.free_size)[0][0]
