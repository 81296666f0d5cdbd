import numpy as np
import pytest
import references
import torch
from references import assert_all_close, in_layout, with_gradients

import resizelab as rl

layouts = pytest.mark.parametrize("channels_last", [False, True])


def check(device, branches, size, align_corners=True, tolerance=2e-5):
    weights = torch.randn(len(branches), device=device)
    got = with_gradients(lambda w, *b: rl.blend_resize(b, w, size, align_corners), weights, *branches)
    want = with_gradients(
        lambda w, *b: references.blend(b, w, size, align_corners),
        *(each.cpu().double() for each in (weights, *branches)),
    )
    assert_all_close(got, want, tolerance)
    return got


@layouts
@pytest.mark.parametrize("index", range(8))
def test_triton_shape_adaptor_cases(shared, device, index, channels_last):
    with np.load(shared / "reference/shape_adaptor_cases.npz") as file:
        case = {
            key[3:]: torch.tensor(file[key], device=device) for key in file if key.startswith(f"c{index}_")
        }
    raw, half, full = (
        each.requires_grad_()
        for each in (case["raw"], *(in_layout(case[name], channels_last) for name in ("x_half", "x_full")))
    )
    share = case["penalty"] * raw.sigmoid() + case["penalty"] - 1
    weights = torch.stack([1 - share, share]) * (2 if case["residual"] else 1)
    out = rl.blend_resize([half, full], weights, tuple(case["out"].shape[2:]))
    (out * case["w"]).sum().backward()
    got = {"out": out, "grad_raw": raw.grad, "grad_x_half": half.grad, "grad_x_full": full.grad}
    for name, value in got.items():
        torch.testing.assert_close(value, case[name], atol=2e-5, rtol=1e-4, check_dtype=False)


@layouts
@pytest.mark.parametrize("channels", [3, 72, 75])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_triton_values_and_gradients_match_torch(device, dtype, channels, channels_last):
    branches = [
        in_layout(torch.randn(2, channels, *s), channels_last).to(device, dtype) for s in ((2, 3), (5, 7))
    ]
    # A whole unit in the last place, because the interpreter truncates to bfloat16 where a GPU rounds.
    out, *_ = check(device, branches, (4, 5), tolerance=max(2e-5, 1.5 * torch.finfo(dtype).eps))
    assert out.dtype == dtype and out.stride() == in_layout(out, channels_last).stride()


@layouts
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("sources", "size"),
    [([(1, 1)], (1, 1)), ([(1, 1), (1, 9)], (5, 3)), ([(3, 2), (7, 7), (9, 11)], (1, 1)), ([(4, 4)], (4, 4))],
)
def test_triton_odd_shapes(device, sources, size, align_corners, channels_last):
    branches = [in_layout(torch.randn(2, 8, *s, device=device), channels_last) for s in sources]
    check(device, branches, size, align_corners)


@layouts
@pytest.mark.parametrize("first_channel", [3, 8])
def test_triton_reads_crops_and_mixed_layouts_in_place(device, channels_last, first_channel):
    def crop(channels_last):
        whole = in_layout(torch.full((2, 24, 8, 9), torch.nan, device=device), channels_last)
        return whole[:, first_channel : first_channel + 8, 1:-2, 3:-1].normal_()

    check(device, [crop(channels_last), crop(True)], (4, 6))


def test_triton_fixed_weights_and_a_broadcast_gradient(device):
    branch = torch.randn(1, 2, 4, 4, device=device, requires_grad=True)
    rl.blend_resize([branch], [2.0], 4).sum().backward()
    assert torch.equal(branch.grad, torch.full_like(branch, 2))


@pytest.mark.parametrize("axis", range(4))
def test_triton_offsets_past_32_bits(device, axis):
    strides = [27, 9, 3, 1]
    strides[axis] = 2**30 + 64
    # Untouched pages take no memory.
    branch = torch.empty_strided((3, 3, 3, 3), strides, dtype=torch.float16, device=device)
    check(device, [branch.copy_(torch.randn(branch.shape))], (4, 5), tolerance=2e-3)
