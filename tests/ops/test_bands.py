"""The bands against matrices written from the definitions, and the blocks that plain torch cuts from them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from references import PARAMS
from torch.utils.flop_counter import FlopCounterMode

import resizelab as rl
from resizelab._core import MullerSpec, muller_bands
from resizelab._core.spec import BASES, PADDINGS
from resizelab._kernels.cpu.tables import as_table, muller_tables
from resizelab.ops.plain import build_tables

sides = st.integers(1, 40) | st.integers(1, 700)


def area_matrix(source, target):
    """Split each pixel in `target` parts, and average `source` parts at a time."""
    matrix, parts = np.zeros((target, source)), np.arange(source * target)
    np.add.at(matrix, (parts // source, parts // target), 1)
    return matrix / source


def blur_matrix(side, padding):
    taps = np.exp(-0.5 * np.arange(-2, 3) ** 2)
    padded = np.pad(np.eye(side), ((2, 2), (0, 0)), "edge" if padding == "edge" else "constant")
    return sum(tap * padded[shift : shift + side] for shift, tap in enumerate(taps / taps.sum()))


@given(sides, st.integers(1, 90), st.integers(1, 50), st.sampled_from(BASES), st.sampled_from(PADDINGS))
def test_levels_are_products_of_their_steps_with_no_spare_tap(source, work, size, base, padding):
    ((resize, _),) = muller_bands(MullerSpec(size, layers=0, base=base), (work, work))
    want, area = resize.dense(), area_matrix(source, work)
    for band, _ in muller_bands(MullerSpec(size, work, base=base, padding=padding), (source, work)):
        np.testing.assert_allclose(band.dense(), want @ area, atol=1e-14, rtol=0)
        assert band.taps == max(np.ptp(np.flatnonzero(row)) + 1 for row in np.abs(want) @ area)
        want = want @ blur_matrix(work, padding)


@pytest.mark.parametrize(
    ("source", "size", "work_size"), [((512, 512), 224, None), ((375, 500), 224, 512), ((900, 700), 97, None)]
)
def test_plain_torch_executes_a_few_times_what_budgets_count(source, size, work_size):
    resizer = rl.Muller(size, work_size=work_size, params=PARAMS)
    images = torch.rand(1, 3, *source, requires_grad=True)
    with rl.use_backend("plain"), FlopCounterMode(display=False) as forward:
        out = resizer(images)
    with FlopCounterMode(display=False) as backward:
        out.sum().backward()
    for counter in (forward, backward):  # dense matrices take 55 times the count, from 512 to 224
        assert 1 < counter.get_total_flops() / 2 / resizer.macs(source) < 5


def test_second_derivatives_cross_the_blocks():
    images, params = torch.rand(1, 1, 40, 3, dtype=torch.float64), PARAMS.double()
    with rl.use_backend("plain"):
        assert torch.autograd.gradgradcheck(
            lambda x, p: rl.muller_resize(x, p, (19, 2)) + rl.muller_resize(x.mT, p, (2, 19)).mT,
            (images.requires_grad_(), params.requires_grad_()),
            fast_mode=True,
        )


specs = st.builds(
    MullerSpec,
    st.integers(1, 120),
    st.none() | st.integers(1, 300),
    layers=st.integers(0, 3),
    kernel_size=st.sampled_from([1, 5, 9]),
    base=st.sampled_from(BASES),
    antialias=st.booleans(),
    avg_pool=st.booleans(),
    center_crop=st.sampled_from([None, 0.875, 0.3]),
)


@given(specs, st.tuples(sides, sides), st.sampled_from(PADDINGS), st.sampled_from(["float32", "float64"]))
def test_the_compiled_area_step_is_the_product_of_the_bands(spec, source, padding, dtype):
    spec = replace(spec, padding=padding, crop=spec.work_size and 0.7)
    for pair, want_pair in zip(muller_tables(spec, source, dtype), muller_bands(spec, source), strict=True):
        for band, want in zip(pair, want_pair, strict=True):
            table, close = as_table(band, dtype), {"atol": 1e-13, "rtol": np.finfo(dtype).eps}
            assert np.array_equal(table.columns, want.columns)
            np.testing.assert_allclose(table.weights, want.weights, **close)
            np.testing.assert_allclose(table.sums, want.weights.sum(axis=1), **close)


def whole_matrices(spec, source, is_symbolic):
    """For each axis, the blocks put back among all the source's pixels: (blocks, levels, block, source)."""
    tables = build_tables(spec.key, *source, torch.float64, torch.device("cpu"), is_symbolic)
    for side, indices, weights in zip(source, tables[::2], tables[1::2], strict=True):
        matrix = weights.new_zeros(*weights.shape[:3], side)
        yield matrix.scatter(3, indices[:, None, None].expand_as(weights), weights)


@given(specs, st.tuples(sides, sides))
def test_a_pixels_gradient_has_two_terms_at_most_so_their_order_cannot_matter(spec, source):
    for matrix in whole_matrices(spec, source, False):
        assert (matrix != 0).flatten(1, 2).any(1).sum(0).max() <= 2


@given(specs, st.tuples(sides, sides))
def test_the_windows_of_a_graph_for_any_size_hold_every_tap(spec, source):
    for axis, matrix in enumerate(whole_matrices(spec, source, True)):
        want = np.stack([pair[axis].dense() for pair in muller_bands(spec, source)])
        assert np.array_equal(matrix.transpose(0, 1).flatten(1, 2)[:, : spec.size[axis]], want)
