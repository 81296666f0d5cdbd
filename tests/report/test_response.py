"""The frequency response, against sinusoids sent through the kernel."""

import numpy as np
import pytest
import torch

import resizelab as rl
from resizelab._core.spec import MullerSpec
from resizelab.report.response import frequency_response, middle_outputs

CYCLES = np.linspace(0, 0.5, 12)


def measured_gain(spec, params, source, amplitude):
    """A cosine and a sine together give each output's amplitude, whatever its phase."""
    angles = 2 * np.pi * CYCLES[:, None] * np.arange(source[1])
    stripes = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)[:, :, None]
    images = torch.tensor(amplitude * stripes, dtype=torch.float32).expand(-1, -1, source[0], -1).contiguous()
    with torch.no_grad():
        out = rl.Muller.from_spec(spec, params)(images)[:, :, spec.size[0] // 2, middle_outputs(spec.size[1])]
    return (out[:, :2] - out[:, 2:]).square().sum(1).mean(1).sqrt().numpy() / amplitude


@pytest.mark.parametrize(
    ("size", "source", "settings", "params"),
    [
        (64, (146, 146), {}, [[-1.0, 0.01], [-5.7, 0.01]]),
        ((20, 224), (50, 512), {"antialias": False, "padding": "zeros"}, [[1.9, -0.01], [-11.3, 0.0]]),
        (
            (20, 31),
            (45, 97),
            {"layers": 3, "sigma": 1.5, "avg_pool": True},
            [[2, 0.8], [-4, -0.6], [-3, 0.3]],
        ),
        (48, (30, 30), {"layers": 1, "base": "lanczos3"}, [[-2.0, 0.0]]),
        (32, (73, 73), {"layers": 0, "base": "bicubic"}, np.zeros((0, 2))),
    ],
)
def test_it_matches_faint_sinusoids(size, source, settings, params):
    spec = MullerSpec(size, value_range=(-1, 1), **settings)
    want = measured_gain(spec, np.float32(params), source, amplitude=0.005)
    np.testing.assert_allclose(frequency_response(spec, params, source, CYCLES), want, atol=3e-3)


def test_halving_by_area_is_a_cosine():
    spec = MullerSpec(32, layers=0, base="area")
    np.testing.assert_allclose(
        frequency_response(spec, [], (64, 64), CYCLES), np.cos(np.pi * CYCLES), atol=1e-12
    )
