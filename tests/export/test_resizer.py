"""The resizer's graph, at sizes that the export never saw."""

import json

import numpy as np
import onnx
import pytest
import references
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from references import PARAMS
from torchvision import transforms

import resizelab as rl
from resizelab._core.center_crop import ROUNDINGS, CenterCrop
from resizelab._core.spec import BASES, PADDINGS


def pairs(largest):
    return st.tuples(st.integers(1, largest), st.integers(1, largest))


def in_float64(resizer, images):
    with rl.use_backend("plain"), torch.no_grad():
        return resizer(images.double())


@settings(max_examples=50)
@given(
    options=st.fixed_dictionaries(
        {
            "size": pairs(19),
            "work_size": st.none() | pairs(40) | st.sampled_from([(9, 32), (30, 64), (21, 57)]),
            "layers": st.integers(0, 3),
            "kernel_size": st.sampled_from([1, 3, 5, 9]),
            "sigma": st.sampled_from([0.6, 1.0, 2.5]),
            "base": st.sampled_from(BASES),
            "antialias": st.booleans(),
            "avg_pool": st.booleans(),
            "padding": st.sampled_from(PADDINGS),
            "value_range": st.sampled_from([(0, 1), (-1, 1), (0, 255), (-3, 0.5)]),
        }
    ),
    sources=st.lists(pairs(90), min_size=3, max_size=3),
    uint8=st.booleans(),
    crop=st.sampled_from([None, 0.6, (0, 0.3, 0.8, 1)]),
    center_crop=st.none()
    | st.builds(
        CenterCrop,
        st.sampled_from([(1, 1), (0.875, 0.875), (0.5, 0.9)]),
        st.booleans(),
        st.sampled_from(ROUNDINGS),
    ),
)
def test_every_setting_at_any_size(exported, options, sources, uint8, crop, center_crop):
    if center_crop and options["work_size"]:
        options = options | {"work_size": center_crop.fit_inside(options["size"], options["work_size"])}
    options = options | {"crop": crop if options["work_size"] else None, "center_crop": center_crop}
    params = [[1.9, -0.1], [-11.3, 0.05], [4.0, 0.2]][: options["layers"]]
    resizer, (low, high) = rl.Muller(**options, params=params), options["value_range"]
    run = exported(resizer, uint8=uint8)
    for channels, source in enumerate([*sources, options["work_size"] or (1, 1)], 1):
        pixels = torch.randint(256, (2, channels, *source), dtype=torch.uint8)
        images = pixels / 255 * (high - low) + low
        want = in_float64(resizer, images)
        if uint8:
            got = run(pixels.permute(0, 2, 3, 1).contiguous()).permute(0, 3, 1, 2)
            assert got.dtype == torch.uint8
            assert (got - ((want - low) / (high - low) * 255).clamp(0, 255)).abs().max() < 0.51
        else:
            torch.testing.assert_close(run(images).double(), want, atol=2e-5 * (high - low), rtol=0)


@pytest.mark.parametrize("antialias", [False, True])
def test_a_wide_photo_matches_the_formula(exported, antialias):
    """Float32 coordinates would be too coarse this far from the origin."""
    run = exported(rl.Muller((9, 224), antialias=antialias, value_range=(-1, 1), params=PARAMS))
    images = torch.rand(2, 2, 33, 8191) * 2 - 1
    want = references.muller(images.double(), PARAMS, (9, 224), antialias=antialias)
    torch.testing.assert_close(run(images).double(), want, atol=2e-5, rtol=0)


def test_a_center_crop_is_torchvisions_at_any_size(exported):
    run = exported(rl.Muller(14, layers=0, center_crop=0.875))
    about = json.loads(run.session.get_modelmeta().custom_metadata_map["resizelab"])
    assert about["center_crop"] == {"share": [0.875, 0.875], "stretch": False, "rounding": "torchvision"}
    for source in [(7, 9), (900, 31), *((32, width) for width in range(40, 48))]:
        images = torch.rand(1, 3, *source)
        want = transforms.CenterCrop(14)(transforms.Resize(16)(images.double()))
        torch.testing.assert_close(run(images).double(), want, atol=1e-5, rtol=0)


def test_a_cnn_resizer_keeps_its_center_crop(exported):
    resizer, images = rl.CNNResizer(7, 12, blocks=0, center_crop=0.8).eval(), torch.rand(2, 3, 45, 17)
    torch.testing.assert_close(exported(resizer)(images), resizer(images), atol=1e-4, rtol=0)


def test_tensorflow_cases(exported, tensorflow_cases):
    for options, arrays in tensorflow_cases:
        resizer = rl.Muller(**options, value_range=(-1, 1), params=arrays["params"])
        image = torch.from_numpy(arrays["image"]).permute(2, 0, 1)[None].contiguous() / 127.5 - 1
        got = exported(resizer)(image)[0].permute(1, 2, 0)
        np.testing.assert_allclose(got, arrays["output"], atol=references.tensorflow_tolerance(options))


def test_a_preset_is_a_small_standard_file_that_makes_thumbnails(exported):
    run = exported("resnet50", uint8=True)
    model = onnx.load(run.path)
    onnx.checker.check_model(model, full_check=True)
    assert [(each.domain, each.version) for each in model.opset_import] == [("", 18)]
    assert run.path.stat().st_size < 300_000
    for size in ((512, 512), (512, 300), (375, 500)):
        pixels = torch.randint(256, (1, *size, 3), dtype=torch.uint8)
        difference = run(pixels)[0].numpy().astype(int) - rl.make_thumbnail(pixels[0].numpy(), "resnet50")
        assert np.abs(difference).max() <= 1
        assert np.count_nonzero(difference) < difference.size / 1000


@pytest.mark.parametrize(("width", "target", "layers"), [(64, 28, 2), (57, 56, 3), (96, 48, 0), (160, 3, 1)])
def test_widths_that_divide_into_chunks(exported, width, target, layers):
    params = [[1.9, -0.1], [-11.3, 0.05], [4.0, 0.2]][:layers]
    resizer = rl.Muller((5, target), (11, width), layers, antialias=False, padding="zeros", params=params)
    images = torch.rand(2, 2, 11, width)
    torch.testing.assert_close(
        exported(resizer)(images).double(), in_float64(resizer, images), atol=2e-5, rtol=0
    )


@pytest.mark.parametrize("uint8", [False, True])
def test_an_image_that_has_the_size_already_is_unchanged(exported, uint8):
    pixels = torch.randint(256, (2, 6, 10, 3), dtype=torch.uint8)
    images = pixels if uint8 else pixels.permute(0, 3, 1, 2).contiguous() / 255
    resizer = rl.Muller((6, 10), work_size=(6, 10), layers=0, base="bicubic")
    assert torch.equal(exported(resizer, uint8=uint8)(images), images)


def test_a_fixed_input_size(exported):
    resizer = rl.Muller(10, work_size=23, padding="zeros", params=PARAMS)
    run, images = exported(resizer, input_size=(30, 41)), torch.rand(4, 3, 30, 41)
    assert run.session.get_inputs()[0].shape == ["batch", "channels", 30, 41]
    torch.testing.assert_close(run(images).double(), in_float64(resizer, images), atol=2e-5, rtol=0)
