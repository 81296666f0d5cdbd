import pytest
import references
import torch
from hypothesis import given
from hypothesis import strategies as st
from references import assert_all_close, in_layout, with_gradients

import resizelab as rl

sizes = st.tuples(st.integers(1, 40), st.integers(1, 40))


@given(
    st.lists(sizes, min_size=1, max_size=4), sizes, st.sampled_from([1, 3, 8, 12, 16, 75]), st.booleans(),
    st.booleans(), st.sampled_from(["auto", "auto", "plain"]),
)  # fmt: skip
def test_values_and_gradients_match_torch(sources, size, channels, align_corners, channels_last, backend):
    inputs = [
        torch.randn(len(sources)),
        *(in_layout(torch.randn(3, channels, *s), channels_last) for s in sources),
    ]
    with rl.use_backend(backend):
        got = with_gradients(lambda w, *b: rl.blend_resize(b, w, size, align_corners), *inputs)
    want = with_gradients(
        lambda w, *b: references.blend(b, w, size, align_corners), *(x.double() for x in inputs)
    )
    assert_all_close(got, want, 5e-5)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((5, 37, 23, 19), (16, 33)),  # more planes and channels than go together, and a remainder
        ((2, 113, 3, 2), (2, 3)),
        ((2, 40, 50, 9), (4, 2)),  # most rows and columns are not read, and get no gradient
        ((1, 9, 140, 150), (101, 99)),  # planes too large to be copied whole
    ],
)
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[:, 1:], lambda x: x[..., 1:, :-1]])
def test_maps_of_every_kind_and_their_crops_match_torch(shape, size, channels_last, view):
    inputs = [
        torch.randn(2),
        *(in_layout(torch.randn(*shape[:2], *s), channels_last) for s in ((5, 6), shape[2:])),
    ]
    got = with_gradients(lambda w, *b: rl.blend_resize([*map(view, b)], w, size), *inputs)
    want = with_gradients(
        lambda w, *b: references.blend([*map(view, b)], w, size), *(x.double() for x in inputs)
    )
    assert_all_close(got, want, 5e-5)


@pytest.mark.parametrize("channels_last", [False, True])
def test_infinity_stays_in_its_own_plane(channels_last):
    branch = in_layout(torch.rand(2, 19, 5, 5), channels_last)
    branch[1, 7] = torch.inf
    is_finite = rl.blend_resize([branch], [1.0], 3).isfinite()
    assert torch.equal(is_finite, branch[..., :3, :3].isfinite())


def test_gradcheck_of_the_kernel():
    inputs = [
        torch.rand(shape, dtype=torch.float64, requires_grad=True)
        for shape in (2, (1, 2, 2, 3), (1, 2, 5, 6))
    ]
    assert torch.autograd.gradcheck(lambda w, *b: rl.blend_resize(b, w, (3, 4)), inputs)


def test_mixed_layouts_and_dtypes_follow_the_last_branch_and_the_wider_dtype():
    branches = [torch.randn(2, 16, 4, 4).bfloat16(), in_layout(torch.randn(2, 16, 8, 8), True)]
    got = with_gradients(lambda w, *b: rl.blend_resize(b, w, 6), torch.rand(2), *branches)
    assert got[0].dtype == torch.float32 and got[0].is_contiguous(memory_format=torch.channels_last)
    torch.manual_seed(0)
    weights = torch.rand(2)
    want = with_gradients(lambda w, *b: references.blend(b, w, 6), weights, *(b.float() for b in branches))
    assert_all_close(with_gradients(lambda w, *b: rl.blend_resize(b, w, 6), weights, *branches), want, 1e-2)


def test_a_list_of_tensor_weights_keeps_its_gradient():
    share, branches = torch.tensor(0.3, requires_grad=True), [torch.zeros(1, 1, 2, 2), torch.ones(1, 1, 4, 4)]
    rl.blend_resize(branches, [1 - share, share], 3).sum().backward()
    assert share.grad.item() == pytest.approx(9)


def test_fixed_weights_do_not_hold_on_to_the_branches():
    branch = torch.randn(1, 2, 4, 4, requires_grad=True)
    out = rl.blend_resize([branch], [2.0], 4)
    assert [tuple(saved.shape) for saved in out.grad_fn.saved_tensors] == [(1,)]
    out.sum().backward()
    assert torch.equal(branch.grad, torch.full_like(branch, 2))


@pytest.mark.parametrize(
    ("branches", "weights", "size", "error", "message"),
    [
        (torch.rand(2, 1, 1, 4, 4), [1, 1], 3, TypeError, "list of one or more tensors"),
        ([], [], 3, TypeError, "list of one or more tensors"),
        ([torch.rand(1, 2, 4, 4), torch.rand(1, 3, 4, 4)], [1, 1], 3, ValueError, "same N and C"),
        ([torch.rand(2, 4, 4)], [1], 3, ValueError, r"\(N, C, H, W\)"),
        ([torch.ones(1, 2, 4, 4, dtype=torch.int64)], [1], 3, TypeError, "floating point"),
        ([torch.rand(1, 2, 4, 4)], [1, 1], 3, ValueError, "each of 1 branches"),
        ([torch.rand(1, 2, 4, 4)], [1], 0, ValueError, "from 1 to"),
    ],
)
def test_bad_input_is_named(branches, weights, size, error, message):
    with pytest.raises(error, match=message):
        rl.blend_resize(branches, weights, size)
