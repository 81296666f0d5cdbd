"""Shuffled, augmented training batches from the cache. Seed, process and epoch decide them all."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from accelerate.utils import gather_object
from numpy.typing import NDArray
from torch import Tensor

from ..readers import Sample
from ..runs import Recipe
from .ahead import loader_threads, map_ahead
from .augment import Draws, augment, draw_table
from .cache import BatchReader, PixelStore, WorkImage, cache_images
from .loader import LoaderConfig, own_share
from .randaugment import OPERATIONS_PER_IMAGE, rand_augment


class Batch(NamedTuple):
    images: Tensor  # float (N, 3, H, W) in 0..1, at the work size
    targets: Tensor
    own_share: Tensor  # see `Draws`


class EpochPlan(NamedTuple):
    order: NDArray[np.int64]  # the image numbers of each batch
    table: NDArray[np.float32]  # the `Draws` of each image
    operations: NDArray[np.float64]  # RandAugment's draws for each image


class Batches:
    """One process's share of the training images. Every batch is full, so shapes never vary."""

    def __init__(
        self,
        pixels: NDArray[np.uint8] | PixelStore,
        targets: Tensor,
        recipe: Recipe,
        *,
        batch_size: int,
        steps: int,
        seed: tuple[int, ...],
        device: torch.device,
    ) -> None:
        self.steps = steps
        self.unreadable: list[str] = []
        self._pixels = pixels
        self._targets = targets.to(device)
        self._recipe = recipe
        self._batch_size = batch_size
        self._seed = seed
        self._device = device
        self._resident = None
        if isinstance(pixels, np.ndarray) and not recipe.randaugment:
            self._resident = torch.from_numpy(pixels).to(device)

    def plan(self, epoch: int, skip: int = 0) -> EpochPlan:
        random = np.random.default_rng([*self._seed, epoch])
        count, height, width, _ = self._pixels.shape
        # A share that is a few images short of the others wraps round, to take as many steps.
        order = np.resize(random.permutation(count), (self.steps, self._batch_size))[skip:]
        table = draw_table(self._recipe, count, (height, width), random)
        return EpochPlan(order, table, random.random((count, OPERATIONS_PER_IMAGE)))

    def epoch(self, epoch: int, skip: int = 0) -> Iterator[Batch]:
        order, table, operations = self.plan(epoch, skip)
        device_order, device_table = (torch.from_numpy(x).to(self._device) for x in (order, table))
        if self._resident is None:
            pixels = self._stream(order, operations)
        else:
            pixels = (self._resident.index_select(0, indices) for indices in device_order)
        for indices, batch in zip(device_order, pixels, strict=True):
            draws = Draws(*device_table[indices].unbind(1))
            yield Batch(augment(batch, draws, self._recipe), self._targets[indices], draws.own_share)

    def _stream(self, order: NDArray[np.int64], operations: NDArray[np.float64]) -> Iterator[Tensor]:
        def gather(work: tuple[NDArray[np.int64], BatchReader]) -> Tensor:
            indices, read = work
            batch = self._new_batch()
            read(pixels := batch.numpy())
            if magnitude := self._recipe.randaugment:
                for row, index in enumerate(indices):
                    pixels[row] = rand_augment(pixels[row], magnitude, operations[index])
            return batch

        readers: Iterator[BatchReader]
        if isinstance(self._pixels, np.ndarray):
            readers = (partial(_take, self._pixels, indices) for indices in order)
        else:
            readers = self._pixels.readers(order)
        work: Iterator[tuple[NDArray[np.int64], BatchReader]] = zip(order, readers, strict=True)
        for batch in map_ahead(gather, work, loader_threads()):
            # Only pinned memory is sure to outlive a copy that does not block.
            yield batch.to(self._device, non_blocking=self._device.type == "cuda")

    def _new_batch(self) -> Tensor:
        """Empty pixels on the host. For CUDA they are pinned from the start, which saves copying them."""
        shape = (self._batch_size, *self._pixels.shape[1:])
        if self._device.type != "cuda":
            return torch.from_numpy(np.empty(shape, np.uint8))  # unlike torch, NumPy asks for huge pages
        with torch.cuda.device(self._device):  # a new thread would otherwise claim GPU 0
            return torch.empty(shape, dtype=torch.uint8, pin_memory=True)


def _take(pixels: NDArray[np.uint8], indices: NDArray[np.int64], batch: NDArray[np.uint8]) -> None:
    pixels.take(indices, 0, batch, mode="clip")  # the default mode would copy twice


def load_batches(
    samples: Sequence[Sample], targets: Callable[[Sequence[Sample]], Tensor], loader: LoaderConfig
) -> Batches:
    """Each process decodes and keeps only its own share. `targets` gives one row a sample."""
    accelerator = loader.accelerator
    share, processes = own_share(samples, accelerator), accelerator.num_processes
    read = WorkImage(loader.work_size, loader.aliased, loader.center_crop)
    cache = cache_images(share, read, loader.cache_folder, loader.reporter, processes)
    unreadable = gather_object(cache.unreadable)
    loader.reporter.unreadable(unreadable, "training")
    counts = gather_object([len(cache.samples)])
    if min(counts) < 2:
        raise ValueError(
            f"Training needs two readable images a process, and has {sum(counts)} in all. Add more."
        )
    batch_size = min(loader.batch_size, *counts)
    batches = Batches(
        cache.pixels,
        targets(cache.samples),
        loader.recipe,
        batch_size=batch_size,
        steps=sum(counts) // (batch_size * len(counts)),
        seed=(loader.seed, accelerator.process_index),
        device=accelerator.device,
    )
    batches.unreadable = unreadable
    return batches
