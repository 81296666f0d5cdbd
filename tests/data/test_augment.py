"""Augmentation against torchvision's, and the CPU's fused pass against the one that accelerators take."""

import numpy as np
import pytest
import torch
import torchvision.transforms.v2.functional as V
from PIL import Image

from resizelab.data import augment as module
from resizelab.data.augment import Draws, augment, draw_table
from resizelab.data.randaugment import rand_augment
from resizelab.runs import Recipe

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(30, 220, (26, 34, 3), np.uint8)
BILINEAR = {"interpolation": V.InterpolationMode.BILINEAR}


@pytest.mark.parametrize("size", [(1, 1), (2, 7), (37, 53)])
@pytest.mark.parametrize("border", ["reflection", "zeros"])
@pytest.mark.parametrize(
    "values", [{}, {"shift": 1, "jitter": 0.9}, {"crop_area": 0.08, "shift": 0.5, "mixup": 0.8}]
)
def test_the_fused_pass_equals_grid_sample(monkeypatch, size, border, values):
    recipe = Recipe(border=border, **values)
    pixels = torch.from_numpy(RANDOM.integers(0, 256, (24, *size, 3), np.uint8))
    draws = Draws(*torch.from_numpy(draw_table(recipe, 24, size, RANDOM)).unbind(1))
    got = augment(pixels, draws, recipe)
    monkeypatch.setattr(module, "_sample_fused", module._sample)
    torch.testing.assert_close(got, augment(pixels, draws, recipe), atol=2e-3, rtol=0)


def _affine(image, translate=(0, 0), shear=(0, 0)):
    degrees = np.degrees(np.arctan(shear)).tolist()
    return V.affine(image, 0, list(translate), 1, degrees, center=[0, 0], **BILINEAR)


TORCHVISION = {
    "identity": lambda image, s: image,
    "shear x": lambda image, s: _affine(image, shear=(0.3 * s, 0)),
    "shear y": lambda image, s: _affine(image, shear=(0, 0.3 * s)),
    "translate x": lambda image, s: _affine(image, (-round(0.45 * s * 34), 0)),
    "translate y": lambda image, s: _affine(image, (0, -round(0.45 * s * 26))),
    "rotate": lambda image, s: V.rotate(image, 30 * s, **BILINEAR),
    "brightness": lambda image, s: V.adjust_brightness(image, 1 + 0.9 * s),
    "saturation": lambda image, s: V.adjust_saturation(image, 1 + 0.9 * s),
    "contrast": lambda image, s: V.adjust_contrast(image, 1 + 0.9 * s),
    "sharpness": lambda image, s: V.adjust_sharpness(image, 1 + 0.9 * s),
    "posterize": lambda image, s: V.posterize(image, 8 - round(4 * abs(s))),
    "solarize": lambda image, s: V.solarize(image, round(255 * (1 - abs(s)))),
    "autocontrast": lambda image, s: V.autocontrast(image),
    "equalize": lambda image, s: V.equalize(image),
}


@pytest.mark.parametrize("strength", [0.5, -0.9])
@pytest.mark.parametrize("number, name", list(enumerate(TORCHVISION)))
def test_randaugments_operations_equal_torchvisions(number, name, strength):
    draw = (2 * number + (strength < 0) + 0.5) / (2 * len(TORCHVISION))
    got = rand_augment(PIXELS, 30 * abs(strength), np.array([draw]))
    want = TORCHVISION[name](V.pil_to_tensor(Image.fromarray(PIXELS)), strength).permute(1, 2, 0)
    assert got.dtype == np.uint8
    # torchvision rounds down, and for saturation twice.
    np.testing.assert_allclose(got.astype(int), want.int(), atol=2 if name == "saturation" else 1)
