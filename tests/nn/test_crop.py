import json

import numpy as np
import pytest
import torch

import resizelab as rl

PARAMS = [[1.5, 0.1], [-4.0, 0.0]]


def photo(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("settings", [{}, {"padding": "zeros", "base": "bicubic"}, {"avg_pool": True}])
@pytest.mark.parametrize("source", [(40, 50), (93, 61)])
def test_a_crop_is_a_slice_of_the_work_size(settings, source):
    images = photo(2, 3, *source).requires_grad_()
    got = rl.muller_resize(
        images, PARAMS, (9, 14), work_size=(40, 50), crop=(0.25, 0.1, 0.9, 0.7), **settings
    )
    work = rl.muller_resize(images, torch.empty(0, 2), (40, 50), base="area")
    wanted = rl.muller_resize(work[..., 10:36, 5:35], PARAMS, (9, 14), **settings)
    torch.testing.assert_close(got, wanted, atol=1e-5, rtol=0)
    gradients = [torch.autograd.grad(out.square().sum(), images)[0] for out in (got, wanted)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


@pytest.mark.parametrize("crop", [0, 1.2, (0.5, 0, 0.4, 1), (0, 0, 1), "half"])
def test_a_bad_crop_is_refused(crop):
    with pytest.raises(ValueError, match="crop must be"):
        rl.Muller(8, 16, crop=crop)


def test_it_is_saved_exported_and_made_into_thumbnails(tmp_path):
    resizer = rl.Muller(12, 48, params=PARAMS, crop=(0.25, 0, 0.9, 0.4))
    pixels = (255 * photo(3, 50, 44)).byte()
    wanted = resizer(pixels).detach()
    rl.save(resizer, tmp_path / "resizer.json")
    assert torch.equal(rl.load(tmp_path / "resizer.json")(pixels), wanted)
    thumbnail = rl.make_thumbnail(pixels.permute(1, 2, 0).numpy(), tmp_path / "resizer.json")
    np.testing.assert_allclose(thumbnail, 255 * wanted.clamp(0, 1).permute(1, 2, 0), atol=0.6)
    assert rl.make_thumbnail(np.zeros((100, 100, 3), np.uint8), resizer, 65, keep_aspect=True).shape == (
        65,
        40,
        3,
    )
    rl.export_onnx(resizer, tmp_path / "resizer.onnx")  # which checks itself against torch
    with pytest.raises(ValueError, match="crops to"):
        rl.to_keras(resizer)


def test_a_file_of_version_1_has_no_crop(tmp_path):
    rl.save(rl.Muller(8, 16, params=PARAMS), path := tmp_path / "resizer.json")
    fields = json.loads(path.read_text())
    del fields["crop"]
    path.write_text(json.dumps(fields))
    with pytest.raises(ValueError, match="'crop' is missing"):
        rl.load(path)
    path.write_text(json.dumps(fields | {"format_version": 1}))
    assert rl.load(path).spec == rl.Muller(8, 16).spec
