import numpy as np
import pytest
import torch
from references import PARAMS

import resizelab as rl


@pytest.mark.parametrize(
    ("images", "error", "message"),
    [
        (np.zeros((8, 8, 3)), TypeError, "got ndarray.*ToImage"),
        (torch.zeros(8, 8), ValueError, r"got \(8, 8\).*image\[None\]"),
        (torch.zeros(1, 3, 0, 8), ValueError, "above 0"),
        (torch.zeros(375, 500, 3), ValueError, "channels last.*movedim"),
        (torch.zeros(3, 8, 8, dtype=torch.int64), TypeError, "got torch.int64"),
        (torch.zeros(3, 8, 8, device="meta"), ValueError, "on meta but params on cpu"),
        ([], ValueError, "at least one image"),
        ([torch.zeros(3, 8, 8), torch.zeros(1, 8, 8)], ValueError, "same C"),
        ([torch.zeros(2, 3, 8, 8)], ValueError, r"each shaped \(C, H, W\)"),
    ],
)
def test_bad_images(images, error, message):
    with pytest.raises(error, match=message):
        rl.Muller(4)(images)


@pytest.mark.parametrize(
    "setting",
    [
        {"size": 0}, {"size": 2.5}, {"size": (1, 2, 3)}, {"size": True}, {"size": 10**6}, {"work_size": -1},
        {"layers": -1}, {"layers": 1000}, {"kernel_size": 4}, {"sigma": 0}, {"sigma": float("nan")},
        {"base": "cubic"}, {"antialias": "no"}, {"avg_pool": 2}, {"padding": "reflect"},
        {"value_range": (1, 0)}, {"value_range": 255}, {"params": [1, 2, 3, 4]}, {"params": "big"},
        {"params": [[float("inf"), 0], [0, 0]]},
    ],
)  # fmt: skip
def test_a_bad_setting_is_named(setting):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(setting))} must"):
        rl.Muller(**{"size": 4} | setting)


def test_params_that_disagree_with_layers():
    with pytest.raises(ValueError, match=r"shaped \(3, 2\).*got \(2, 2\)"):
        rl.muller_resize(torch.zeros(3, 8, 8), PARAMS, 4, layers=3)


def test_the_function_names_bad_arguments():
    with pytest.raises(TypeError, match=r"params must be.*got None"):
        rl.muller_resize(torch.zeros(3, 8, 8), None, 4)
    with pytest.raises(TypeError, match=r"no setting 'anti_alias'.*antialias"):
        rl.muller_resize(torch.zeros(3, 8, 8), PARAMS, 4, anti_alias=True)


def test_unknown_preset_lists_the_choices():
    with pytest.raises(ValueError, match="resnet50_aliased"):
        rl.Muller.preset("vgg")


def test_second_derivatives_are_refused_unless_plain():
    def gradient_penalty():
        images = torch.rand(3, 8, 8, requires_grad=True)
        (grad,) = torch.autograd.grad(rl.muller_resize(images, PARAMS, 4).sum(), images, create_graph=True)
        return torch.autograd.grad(grad.square().sum(), images)[0]

    with pytest.raises(RuntimeError, match="use_backend"):
        gradient_penalty()
    with rl.use_backend("plain"):
        assert gradient_penalty().abs().max() > 0
