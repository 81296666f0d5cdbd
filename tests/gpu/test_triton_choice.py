from types import SimpleNamespace

import pytest
import references
import torch
from references import PARAMS, assert_all_close, with_gradients

import resizelab as rl
from resizelab.ops import backends


def cuda_tensor(dtype):
    return SimpleNamespace(is_cpu=False, is_cuda=True, dtype=dtype)


@pytest.mark.parametrize(
    ("backend", "dtype", "fused"),
    [
        ("auto", torch.float32, False),
        ("plain", torch.float32, False),
        ("triton", torch.float32, True),
        ("triton", torch.uint8, True),
        ("triton", torch.float64, False),
    ],
)
def test_triton_serves_cuda_tensors_only_when_asked(kernels, backend, dtype, fused):
    with rl.use_backend(backend):
        assert backends.is_fused(cuda_tensor(dtype)) == fused


def test_triton_finishes_a_backward_pass_after_its_block(kernels):
    with rl.use_backend("plain"):
        assert backends.kernels_for(cuda_tensor(torch.float32)) is kernels


def test_triton_cannot_be_chosen_where_it_is_missing(monkeypatch):
    monkeypatch.setattr(backends, "_HAS_TRITON", False)
    with pytest.raises(ValueError, match="Triton is not installed"), rl.use_backend("triton"):
        pass


def test_triton_is_what_these_tests_run(kernels, device):
    assert backends.is_fused(torch.zeros(1, device=device))
    assert backends.kernels_for(torch.zeros(1, device=device)) is kernels


def test_triton_inside_a_compiled_graph(device):
    def both(muller, blend):
        return lambda x, p, w: blend([muller(x, p, (4, 5)), x], w, (6, 7))

    def muller(images, params, size):
        return rl.muller_resize(images, params, size, value_range=(-1, 1))

    inputs = torch.rand(2, 2, 9, 11), PARAMS, torch.rand(2)
    compiled = torch.compile(both(muller, rl.blend_resize), backend="aot_eager", fullgraph=True)
    got = with_gradients(compiled, *(each.to(device) for each in inputs))
    want = with_gradients(both(references.muller, references.blend), *(each.double() for each in inputs))
    assert_all_close(got, want, 2e-5)
