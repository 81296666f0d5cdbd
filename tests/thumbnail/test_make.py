import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import resizelab as rl
from resizelab.models import build_backbone

PARAMS = [[1.7, 0.05], [-6.0, -0.02]]


def as_tensor(pixels):
    return torch.from_numpy(pixels).permute(2, 0, 1)


def test_untrained_resizer_matches_pillows_bilinear(picture):
    want = Image.fromarray(picture).resize((20, 12), Image.Resampling.BILINEAR)
    got = rl.make_thumbnail(picture, rl.Muller((12, 20)))
    assert got.dtype == np.uint8
    np.testing.assert_allclose(got.astype(int), want, atol=1)


def test_every_kind_of_resizer_gives_what_the_model_sees(picture, tmp_path):
    resizer = rl.Muller((12, 20), work_size=32, params=PARAMS, value_range=(-1, 1))
    model = rl.Resized(build_backbone("test_resnet", 3), resizer, quantize=True)
    rl.save(resizer, tmp_path / "r.json")
    rl.save(model, tmp_path / "run")
    want = (model.resize(as_tensor(picture)).detach().permute(1, 2, 0) + 1) * 127.5
    for source in (resizer, model, tmp_path / "r.json", str(tmp_path / "run")):
        np.testing.assert_allclose(rl.make_thumbnail(picture, source), want, atol=1.001)


def test_preset_by_name_at_another_size(picture):
    want = rl.Muller.preset("resnet50", size=(9, 7))(as_tensor(picture)).detach().clamp(0, 1) * 255
    np.testing.assert_allclose(
        rl.make_thumbnail(picture, "resnet50", (9, 7)), want.permute(1, 2, 0), atol=0.51
    )


def test_kept_aspect_shrinks_the_work_size_along(picture):
    want = rl.Muller((10, 14), work_size=(20, 28), params=PARAMS)(as_tensor(picture)).detach().clamp(0, 1)
    got = rl.make_thumbnail(picture, rl.Muller(14, work_size=28, params=PARAMS), keep_aspect=True)
    np.testing.assert_allclose(got, want.permute(1, 2, 0) * 255, atol=0.51)


def test_a_rewritten_file_is_seen_even_with_the_same_size_and_time(picture, tmp_path):
    path = tmp_path / "r.json"
    rl.save(rl.Muller(11), path)
    assert rl.make_thumbnail(picture, path).shape == (11, 11, 3)
    before = path.stat()
    path.write_text(path.read_text().replace("11", "12"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rl.make_thumbnail(picture, path).shape == (12, 12, 3)


def test_wrong_resizers_are_explained(picture, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"resnet51 does not exist.*resnet50"):
        rl.make_thumbnail(picture, "resnet51")
    with pytest.raises(FileNotFoundError, match=r"has no resizer\.json"):
        rl.make_thumbnail(picture, tmp_path)
    with pytest.raises(TypeError, match="got Linear"):
        rl.make_thumbnail(picture, torch.nn.Linear(1, 1))
    with pytest.raises(ValueError, match="size"):
        rl.make_thumbnail(picture, "resnet50", 0)


def test_neither_the_function_nor_the_command_line_imports_torch_or_numba(picture, tmp_path):
    rl.save(rl.Muller(8, params=PARAMS), tmp_path / "r.json")
    Image.fromarray(picture).save(tmp_path / "a.jpg")
    rl.make_thumbnail(picture, tmp_path / "r.json")  # leaves the kernel in its cache
    script = (
        "import sys, resizelab, resizelab.cli, resizelab.thumbnail.batch\n"
        "assert resizelab.make_thumbnail('a.jpg', 'r.json').shape == (8, 8, 3)\n"
        "assert not {'torch', 'pillow_heif', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_fixed_resizer_by_name_needs_a_size(picture):
    assert np.array_equal(rl.make_thumbnail(picture, "nearest", (20, 14)), picture[1::2, 2::4])
    assert rl.make_thumbnail(picture, "sharpen", 20).std() > rl.make_thumbnail(picture, "bilinear", 20).std()
    with pytest.raises(ValueError, match="--size"):
        rl.make_thumbnail(picture, "bilinear")
