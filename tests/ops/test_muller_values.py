from itertools import product

import cv2
import numpy as np
import pytest
import references
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from references import PARAMS, assert_all_close, in_layout, with_gradients

import resizelab as rl
from resizelab._core.spec import BASES, MullerSpec
from resizelab._kernels.cpu.pixels import resize_pixels

sides = st.integers(1, 70)
sizes = st.tuples(sides, sides)


@pytest.fixture(params=["auto", "plain"])
def backend(request):
    with rl.use_backend(request.param):
        yield


def test_tensorflow_cases(tensorflow_cases, backend):
    for case, as_bytes, channels_last in product(tensorflow_cases, (False, True), (False, True)):
        references.check_tensorflow_case(
            rl.muller_resize, case, as_bytes=as_bytes, channels_last=channels_last
        )


@pytest.mark.parametrize("padding", ["edge", "zeros"])
@pytest.mark.parametrize(("base", "antialias"), [("bilinear", False), ("bilinear", True), ("bicubic", True)])
@pytest.mark.parametrize("size", [(19, 40), (61, 150)])
def test_values_and_gradients_match_the_formula(backend, padding, base, antialias, size):
    settings = {"padding": padding, "base": base, "antialias": antialias}
    images = torch.rand(2, 3, 45, 131)
    got = with_gradients(lambda x, p: rl.muller_resize(x, p, size, **settings), images, PARAMS)
    want = with_gradients(
        lambda x, p: references.muller(2 * x - 1, p, size, **settings) / 2 + 0.5,
        images.double(),
        PARAMS.double(),
    )
    assert_all_close(got, want, 2e-5)


@given(
    sizes, sizes, st.none() | sizes, st.sampled_from([1, 2, 3, 5, 8, 17, 70]), st.integers(0, 3),
    st.sampled_from(BASES), st.booleans(), st.booleans(), st.sampled_from(["edge", "zeros"]), st.booleans(),
)  # fmt: skip
def test_kernel_matches_plain_torch(
    source, size, work_size, channels, layers, base, antialias, pool, padding, last
):
    def resize(images, params):
        return rl.muller_resize(
            images, params, size, work_size=work_size, base=base, antialias=antialias, avg_pool=pool,
            padding=padding, value_range=(-2, 3),
        )  # fmt: skip

    source = (source[0], max(source[1], 5)) if channels > 16 else source
    images, params = in_layout(torch.rand(2, channels, *source) * 5 - 2, last), torch.randn(layers, 2) * 2
    with rl.use_backend("plain"):
        want = with_gradients(resize, images.double(), params.double())
    assert_all_close(with_gradients(resize, images, params), want, 5e-5)


@pytest.mark.parametrize("channels_last", [False, True])
def test_gradcheck_of_the_kernel(channels_last):
    images = in_layout(torch.rand(2, 2, 7, 9, dtype=torch.float64), channels_last).requires_grad_()
    params = PARAMS.double().requires_grad_()
    assert torch.autograd.gradcheck(
        lambda x, p: rl.muller_resize(x, p, (4, 5), work_size=6), (images, params)
    )


def test_each_layer_is_tanh_from_flat_to_saturated():
    # On a flat image only the biases count.
    for beta in (-1e30, -40.0, -9.0, -1.3, -1e-4, 0.0, 0.17, 0.35, 2.0, 22.2, 1e30):
        got = rl.muller_resize(torch.zeros(1, 4, 4), [[3.0, beta]], 2, value_range=(-1, 1))
        assert got.flatten().tolist() == pytest.approx([np.tanh(beta)] * 4, abs=3e-7)


def test_image_gradient_of_a_batch_that_is_split_into_groups():
    images = torch.rand(7, 3, 100, 100)
    got = with_gradients(lambda x, p: rl.muller_resize(x, p, 180, value_range=(-1, 1)), images, PARAMS)
    assert_all_close(got, with_gradients(lambda x, p: references.muller(x, p, 180), images, PARAMS), 1e-4)


def test_untrained_default_is_torchs_antialiased_bilinear(backend):
    images = torch.rand(2, 3, 97, 130)
    want = F.interpolate(images, (31, 57), mode="bilinear", antialias=True)
    torch.testing.assert_close(rl.Muller((31, 57))(images), want, atol=5e-6, rtol=0)


def test_work_size_is_opencvs_area_resize():
    image = np.random.default_rng(0).random((83, 120, 3), dtype=np.float32)
    worked = torch.from_numpy(cv2.resize(image, (48, 36), interpolation=cv2.INTER_AREA)).permute(2, 0, 1)
    got = rl.muller_resize(torch.from_numpy(image).permute(2, 0, 1), PARAMS, 20, work_size=(36, 48))
    torch.testing.assert_close(got, rl.muller_resize(worked, PARAMS, 20), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("row", "settings", "want"),
    [
        ([0, 1, 2, 3], {"antialias": False}, [0.5, 2.5]),
        ([0, 0, 0, 255, 0, 0, 0, 0], {"antialias": False}, [0, 0]),
        ([0, 0, 0, 255, 0, 0, 0, 0], {}, [45.54, 27.32]),
        ([0, 1, 2, 3, 4, 5], {"base": "nearest"}, [1, 4]),
        ([0, 1, 2, 3, 4, 5, 6, 7], {}, [0.71, 2.5, 4.5, 6.29]),
    ],
)
def test_hand_computed_lines(row, settings, want):
    column = torch.tensor(row, dtype=torch.uint8)[None, :, None].expand(1, -1, 8)
    got = rl.Muller((len(want), 1), value_range=(0, 255), **settings)(column)
    assert got.flatten().tolist() == pytest.approx(want, abs=0.01)


def test_only_zero_padding_draws_a_frame():
    flat = torch.full((1, 512, 512), 0.5)
    framed = rl.Muller.preset("resnet50", value_range=(-1, 1))(flat)[0]
    assert (framed[0, 100].item(), framed[0, 0].item()) == pytest.approx((0.90, 1.00), abs=0.01)
    assert rl.Muller.preset("resnet50", padding="edge")(flat).std() < 1e-6


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_float32_rounded_once(backend, dtype):
    images = torch.rand(2, 3, 40, 75).to(dtype)
    got = with_gradients(lambda x, p: rl.muller_resize(x, p, (17, 29)), images, PARAMS)
    want = with_gradients(lambda x, p: rl.muller_resize(x, p, (17, 29)), images.float(), PARAMS)
    assert [each.dtype for each in got] == [dtype, dtype, torch.float32]
    assert torch.equal(got[0], want[0].to(dtype))
    assert_all_close(got[1:], want[1:], 2 * torch.finfo(dtype).eps)


def test_autocast_changes_nothing(backend):
    images = torch.rand(1, 3, 40, 40)
    want = rl.muller_resize(images, PARAMS, 17)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(rl.muller_resize(images, PARAMS, 17), want)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:, :, 3:-2, 5:-1],
        lambda x: x[::2, :3, ::2, ::3],
        lambda x: x.transpose(2, 3),
        lambda x: x[:1, :1].expand(2, 3, -1, -1),
        lambda x: x[:, 1:2],
    ],
)
def test_views_give_what_their_copies_give(channels_last, view):
    images = view(in_layout(torch.rand(3, 4, 37, 45), channels_last))
    assert torch.equal(
        rl.muller_resize(images, PARAMS, 11), rl.muller_resize(images.contiguous(), PARAMS, 11)
    )


@pytest.mark.parametrize("channels_last", [False, True])
def test_memory_format_is_kept(backend, channels_last):
    out = rl.muller_resize(in_layout(torch.rand(2, 3, 20, 20), channels_last), PARAMS, 9)
    assert out.stride() == in_layout(out, channels_last).stride()


def test_nan_stays_in_its_own_image():
    images = torch.rand(3, 3, 13, 13)
    images[1] = torch.nan
    assert rl.muller_resize(images, PARAMS, 5).isnan().flatten(1).float().mean(1).tolist() == [0, 1, 0]


def test_thumbnail_pixels_are_clamped_and_rounded():
    pixels = np.random.default_rng(0).integers(0, 2, (30, 47, 3), dtype=np.uint8) * np.uint8(255)
    exact = references.muller(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 127.5 - 1, PARAMS, (41, 60))
    exact = exact[0].permute(1, 2, 0).numpy() * 127.5 + 127.5
    assert exact.min() < -5 and exact.max() > 260
    got = resize_pixels(pixels, MullerSpec((41, 60)), PARAMS.numpy())
    assert np.abs(got - exact.clip(0, 255)).max() < 0.51
    flipped = resize_pixels(pixels[::-1, :, ::-1], MullerSpec((41, 60)), PARAMS.numpy())
    assert np.abs(flipped[::-1, :, ::-1] - exact.clip(0, 255)).max() < 0.51
