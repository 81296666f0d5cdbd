"""Batches, losses and single training steps."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch.utils._python_dispatch import TorchDispatchMode

import resizelab as rl
from resizelab.data.batches import Batch, Batches
from resizelab.models import build_backbone
from resizelab.runs.recipe import Recipe
from resizelab.shape import shape_parameters
from resizelab.tasks.classify import Classification
from resizelab.train.optimizer import lr_share
from resizelab.train.recipes import RECIPES, resolve_recipe
from resizelab.train.resizer_steps import add_resizer
from resizelab.train.small_maps import OnePixelConvolutions
from resizelab.train.trainer import Trainer

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 16, 20, 3), np.uint8)
STILL = Recipe(lr=1e-3, flip=False, shift=0, crop_area=1, jitter=0)
TASK = Classification(list("abcdefghijkl"))


def batches(recipe, pixels=PIXELS, device="cpu", seed=0):
    """Each image's target is its index."""
    device = torch.device(device)
    return Batches(pixels, torch.arange(12), recipe, batch_size=4, steps=3, seed=(seed,), device=device)


def as_bytes(images):
    return (images * 255).permute(0, 2, 3, 1).numpy()


def trainer(recipe, shape=None, device="cpu", budget=None):
    backbone = build_backbone("paper_vgg16", 12, image_size=12, width=1 / 16)
    backbone = rl.adapt(backbone, 12, shape, budget) if shape else backbone
    model = rl.Resized(backbone, rl.Muller(12, (16, 20)), quantize=True).to(device)
    return Trainer(model, TASK, recipe, 100, Accelerator(device_placement=False))


def test_an_epoch_shows_each_image_once_with_its_own_target():
    epoch = list(batches(STILL).epoch(0))
    targets = torch.cat([batch.targets for batch in epoch])
    assert sorted(targets.tolist()) == list(range(12))
    np.testing.assert_allclose(as_bytes(torch.cat([b.images for b in epoch])), PIXELS[targets], atol=1e-2)


def test_shifts_and_flips_move_whole_pixels():
    moves = set()
    for batch in batches(replace(STILL, shift=0.125, flip=True, border="zeros")).epoch(0):
        for image, index in zip(as_bytes(batch.images), batch.targets, strict=True):
            padded = np.pad(PIXELS[index], ((2, 2), (2, 2), (0, 0)))
            (move,) = [
                (y, x, way)
                for y, x, way in product(range(5), range(5), (1, -1))
                if np.allclose(padded[y : y + 16, x : x + 20][:, ::way], image, atol=1e-2)
            ]
            moves.add(move)
    assert len(moves) > 6
    assert {way for *_, way in moves} == {1, -1}


@pytest.mark.parametrize("name", ["default", "muller-paper"])
def test_seed_and_epoch_alone_decide_the_batches(tmp_path, name):
    def images(epoch, **options):
        return torch.cat([batch.images for batch in batches(RECIPES[name], **options).epoch(epoch)])

    on_disk = np.memmap(tmp_path / "cache", np.uint8, "w+", shape=PIXELS.shape)
    on_disk[:] = PIXELS
    assert torch.equal(images(1), images(1, pixels=on_disk))
    assert np.array_equal(on_disk, PIXELS)
    assert not torch.equal(images(1), images(2))
    assert not torch.equal(images(1), images(1, seed=1))


def test_mixup_mixes_labels_as_it_mixes_images():
    recipe = replace(STILL, mixup=0.8, label_smoothing=0.1)
    batch = next(batches(recipe).epoch(0))
    # Recover each source image's share from the pixels alone.
    sources, mixed = PIXELS.reshape(12, -1).T.astype(float), as_bytes(batch.images).reshape(4, -1).T
    shares = torch.tensor(np.linalg.lstsq(sources, mixed)[0].T, dtype=torch.float32)
    assert shares.max(1).values.min() < 0.9
    logits = torch.randn(4, 12)
    torch.testing.assert_close(
        TASK.loss(lambda images: logits, batch, recipe), F.cross_entropy(logits, shares, label_smoothing=0.1)
    )


def test_schedules():
    assert [lr_share(Recipe(warmup=0.34), step, 6) for step in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]
    assert lr_share(RECIPES["small-vgg16"], 2, 6) == pytest.approx(0.75)
    assert lr_share(RECIPES["muller-paper"], 5, 6) == 1
    by_epoch = [lr_share(RECIPES["muller-ava"], 7 * epoch, 7 * 30) for epoch in (0, 9, 10, 29)]
    assert by_epoch == pytest.approx([1, 1, 0.9, 0.81])


@pytest.mark.parametrize(
    "overrides, message",
    [
        ({"epoch": 3}, "Did you mean epochs"),
        ({"epochs": 0}, "epochs must be a whole number of 1 or more, got 0"),
        ({"epochs": 1.5}, "whole number"),
        ({"lr": float("nan")}, "lr must be"),
        ({"optimizer": "lion"}, "adamw, sgd"),
    ],
)
def test_bad_recipe_values(overrides, message):
    with pytest.raises((TypeError, ValueError), match=message):
        resolve_recipe("default", overrides)


@pytest.mark.parametrize("optimizer, first_step", [("adamw", 1), ("sgd", 0.19)])
def test_the_resizer_and_the_shapes_move_only_on_their_own_steps(optimizer, first_step):
    recipe = replace(
        STILL, optimizer=optimizer, warmup=0, resizer_lr=0.1, resizer_interval=2, shape_interval=3
    )
    subject = trainer(recipe, "search")
    batch = next(batches(recipe).epoch(0))

    def values():
        return [subject.model.resizer.params.detach().clone(), torch.cat(shape_parameters(subject.model))]

    moved = []
    for index in range(4):
        before = values()
        subject.step(batch, index)
        moved.append([not torch.equal(old, new) for old, new in zip(before, values(), strict=True)])
        if index == 0:
            want = first_step * 0.1 * torch.tensor([[1, 0.02], [5, 0.02]])
            torch.testing.assert_close(values()[0].abs(), want, rtol=0.01, atol=0)
    assert moved == [[True, True], [False, False], [True, False], [False, True]]


@pytest.mark.parametrize(
    "kind, options, first_step", [("Adam", {}, 1), ("SGD", {"momentum": 0.5, "fused": True}, 0.5)]
)
def test_add_resizer_scales_the_steps_of_any_loop_under_a_loss_scale(kind, options, first_step):
    resizer = rl.Muller(4, layers=3)
    optimizer = getattr(torch.optim, kind)(torch.nn.Linear(1, 1).parameters(), weight_decay=9, **options)
    add_resizer(optimizer, resizer, lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale((resizer.params * torch.tensor([-30, 0.01])).sum()).backward()
    scaler.step(optimizer)
    want = first_step * 0.1 * torch.tensor([[1, -0.02], [5, -0.02], [5, -0.02]])
    torch.testing.assert_close(resizer.params.detach(), want)
    with pytest.raises(ValueError, match="already holds"):
        add_resizer(optimizer, resizer)


def test_head_dropout_acts_only_in_a_training_step():
    subject = trainer(replace(STILL, head_dropout=0.75))
    head, seen = subject.model.backbone.head, []
    head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    head.register_forward_hook(lambda _, inputs, output: seen.append(inputs[0]))
    batch = Batch(*map(torch.cat, zip(*batches(STILL).epoch(0), strict=True)))  # four images draw too few
    subject.step(batch, 0)
    subject.model(batch.images)
    before, after, plain_before, plain_after = seen
    kept = after != 0
    assert 0.1 < kept.sum() / before.count_nonzero() < 0.4
    torch.testing.assert_close(after[kept], 4 * before[kept])
    assert torch.equal(plain_before, plain_after)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_accumulated_steps_equal_the_large_batchs(optimizer):
    recipe = replace(
        STILL, optimizer=optimizer, warmup=0, clip=0.5, ema=0.5, resizer_interval=2, shape_interval=2
    )
    layers = [torch.nn.Conv2d(3, 4, 3, padding=1), torch.nn.Tanh(), torch.nn.MaxPool2d(2)]
    layers += [torch.nn.Conv2d(4, 4, 3, padding=1), torch.nn.Tanh(), torch.nn.AdaptiveAvgPool2d(1)]
    network = torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(4, 12))
    start = rl.Resized(rl.adapt(network, 12, "compress", "90%"), rl.Muller(12, (16, 20))).double()
    whole, cut = (Trainer(deepcopy(start), TASK, recipe, 9, Accelerator()) for _ in range(2))
    for index, batch in enumerate(batches(recipe).epoch(0)):
        batch = batch._replace(images=batch.images.double())
        halves = (Batch(*fields) for fields in zip(*(field.chunk(2) for field in batch), strict=True))
        torch.testing.assert_close(cut.step_in_parts(halves, 2, index), whole.step(batch, index))
    # Adam's moments would show a gradient of the wrong scale, which its steps hide.
    for name in ("model", "average"):
        torch.testing.assert_close(cut.state_dict()[name], whole.state_dict()[name])
    torch.testing.assert_close(*(one.state_dict()["optimizer"]["state"] for one in (cut, whole)))
    assert not any(map(torch.equal, cut.model.parameters(), start.parameters()))


def test_the_average_follows_the_weights():
    recipe = replace(STILL, ema=0.2, warmup=0)
    subject = trainer(recipe)
    want = subject.model.backbone.head.weight.detach().clone()
    for index, (batch, decay) in enumerate(zip(batches(recipe).epoch(0), (2 / 11, 0.2, 0.2), strict=True)):
        subject.step(batch, index)
        want = decay * want + (1 - decay) * subject.model.backbone.head.weight.detach()
    torch.testing.assert_close(subject.current_model().backbone.head.weight, want)


class HostCopies(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.count += func is torch.ops.aten._to_copy.default and args[0].is_cpu and result.is_meta
        return result


@pytest.mark.parametrize("shape", [None, "search", "transfer"])
def test_a_step_neither_reads_from_the_device_nor_copies_to_it(monkeypatch, shape):
    """Meta tensors have no values, so any read raises."""
    monkeypatch.setattr(torch.optim, "AdamW", lambda groups, fused: torch.optim.Adam(groups))
    recipe = Recipe(lr=1e-3, mixup=0.8, clip=1, ema=0.99, resizer_interval=2)
    subject = trainer(recipe, shape, "meta", "150%")
    monkeypatch.setattr("resizelab.shape.ShapeAdaptor.raw_values", lambda self: (2.0,))  # overspends
    epoch = batches(recipe, device="meta").epoch(0)
    subject.step(next(epoch), 1)  # uploads the epoch's random numbers and the resizer's bands
    with HostCopies() as copies:
        losses = [subject.step(batch, index) for index, batch in enumerate(epoch, 1)]
        assert copies.count == 0
        torch.ones(1).to("meta")
    assert copies.count == 1
    assert [loss.is_meta for loss in losses] == [True, True]


@pytest.mark.parametrize(
    "size, stride", [((1, 1), 1), ((2, 2), 2), ((2, 1), 2), ((2, 2), 1), ((3, 4), 1), ((2, 3), 2)]
)
def test_one_pixel_convolutions_equal_torchs(size, stride):
    layer = torch.nn.Conv2d(5, 7, 3, stride, 1).double().to(memory_format=torch.channels_last)
    images = torch.randn(3, 5, *size, dtype=torch.float64, requires_grad=True)
    want = layer(images)
    with OnePixelConvolutions():
        got = layer(images)
    assert ("Convolution" not in got.grad_fn.name()) == (want.shape[2:] == (1, 1))
    torch.testing.assert_close(got, want)
    gradients = partial(torch.autograd.grad, inputs=[images, *layer.parameters()], grad_outputs=want.detach())
    torch.testing.assert_close(gradients(got), gradients(want))
