"""Triton's own launch path, up to the launch itself, for GPUs that need not be present."""

import re
import subprocess
from types import SimpleNamespace

import pytest
import torch
from references import PARAMS, in_layout

from resizelab._core.spec import MullerSpec

triton = pytest.importorskip("triton")
pytestmark = pytest.mark.skipif(
    triton.knobs.runtime.interpret, reason="TRITON_INTERPRET turns the compiler off"
)


def target(monkeypatch, architecture):
    """Compile for an architecture and launch nothing; the list that is returned collects the kernels."""
    driver = SimpleNamespace(
        get_current_device=lambda: f"sm_{architecture}",
        get_current_stream=lambda device: 0,
        get_current_target=lambda: triton.backends.compiler.GPUTarget("cuda", architecture, 32),
    )
    run, compiled = triton.JITFunction.run, []
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(
        triton.JITFunction, "run", lambda *a, warmup, **k: compiled.append(run(*a, warmup=True, **k))
    )
    return compiled


def record_keys(monkeypatch):
    """The set that collects each different kernel that Triton sets out to compile."""
    target(monkeypatch, 89)
    keys = set()
    monkeypatch.setattr(triton.JITFunction, "_do_compile", lambda f, key, *_: keys.add((f.__name__, key)))
    return keys


def muller_passes(kernels, images, size, channels_last):
    spec = MullerSpec(size)
    out, details = kernels.muller_forward(images, PARAMS, spec, True)
    for source in (None, tuple(images.shape[2:])):
        kernels.muller_backward(out, details, PARAMS, spec, source, channels_last)


def blend_passes(kernels, branches, size, channels_last):
    weights, shapes = (
        torch.ones(len(branches), device=branches[0].device),
        [side for each in branches for side in each.shape[2:]],
    )
    out = kernels.blend_forward(branches, weights, size, True, channels_last)
    for kept in (branches, []):
        kernels.blend_backward(out, kept, weights, shapes, True, channels_last)


def stack_bytes(kernel, folder):
    (folder / "kernel.cubin").write_bytes(kernel.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", folder / "kernel.cubin"]
    return int(re.search(r"STACK:(\d+)", subprocess.check_output(command, text=True))[1])


@pytest.mark.parametrize(
    ("architecture", "dtype", "channels_last"),
    [
        (80, torch.float16, False),
        (80, torch.bfloat16, True),
        (90, torch.float32, False),
        (90, torch.uint8, True),
    ],
)
def test_triton_compiles_muller(kernels, monkeypatch, tmp_path, architecture, dtype, channels_last):
    compiled = target(monkeypatch, architecture)
    muller_passes(kernels, in_layout(torch.zeros(2, 3, 9, 9, dtype=dtype), channels_last), 4, channels_last)
    assert {kernel.name for kernel in compiled} == {"_muller", "_sweep", "_gather"}
    for kernel in compiled:
        assert f".target sm_{architecture}" in kernel.asm["ptx"]
        assert not re.search(r"\b(atom|red)\.", kernel.asm["ptx"])
        assert stack_bytes(kernel, tmp_path) <= 64
    # The design's premise: tensor cores, fed by wide loads with no pass through shared memory or shuffles.
    ptx = compiled[0].asm["ptx"]
    products = ptx[ptx.index("ld.global.v4") : ptx.rindex("mma.sync")]
    assert "mma.sync" in products
    if not triton.__version__.startswith("3.5."):  # torch 2.9's, which does pass through shared memory
        assert not re.search(r"\.shared|shfl", products)


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize(
    ("dtype", "channels", "channels_last"),
    [(torch.float32, 64, False), (torch.bfloat16, 64, True), (torch.float16, 75, True)],
)
def test_triton_compiles_blend(kernels, monkeypatch, tmp_path, architecture, dtype, channels, channels_last):
    compiled = target(monkeypatch, architecture)
    branches = [in_layout(torch.zeros(2, channels, n, n, dtype=dtype), channels_last) for n in (2, 4)]
    blend_passes(kernels, branches, (3, 3), channels_last)
    assert len(compiled) == 5
    for kernel in compiled:
        assert f".target sm_{architecture}" in kernel.asm["ptx"]
        assert not re.search(r"\b(atom|red)\.", kernel.asm["ptx"])
        assert stack_bytes(kernel, tmp_path) == 0
        assert ("ld.global.v4" in kernel.asm["ptx"]) == (channels_last and channels == 64)


@pytest.mark.parametrize("channels", [3, 64])
@pytest.mark.parametrize("channels_last", [False, True])
def test_triton_compiles_nothing_new_for_another_size(kernels, monkeypatch, channels, channels_last):
    def run(count, source, size):
        # Without its first image, a batch starts at an address whose alignment depends on the size.
        layout = torch.channels_last if channels_last else torch.contiguous_format
        half, full = (
            torch.empty(count + 1, channels, *sides, memory_format=layout)[1:]
            for sides in ([(side + 1) // 2 for side in source], source)
        )
        muller_passes(kernels, full, size, channels_last)
        blend_passes(kernels, [half, full], size, channels_last)

    keys = record_keys(monkeypatch)
    monkeypatch.setattr(kernels, "_GROUP_VALUES", 1000)
    run(2, (20, 20), (9, 9))
    first = set(keys)
    assert len(first) == 8
    for shapes in [
        (1, (1, 1), (1, 1)),
        (16, (32, 48), (16, 16)),
        (3, (201, 7), (2, 33)),
        (5, (5, 1), (1, 7)),
    ]:
        run(*shapes)
    assert keys == first


def test_triton_compiles_nothing_new_past_32_bits_and_stays_within_the_grid(kernels, monkeypatch):
    keys, grids = record_keys(monkeypatch), []
    run = triton.JITFunction.run
    monkeypatch.setattr(triton.JITFunction, "run", lambda *a, **k: (grids.append(k["grid"]), run(*a, **k)))
    counts = []
    for count in (2, 100_000):
        images = torch.empty(count, 3, 512, 512, device="meta")
        out, details = kernels.muller_forward(images, PARAMS, MullerSpec(224), True)
        kernels.muller_backward(out, details, PARAMS, MullerSpec(224), None, False)
        blend_passes(kernels, [images, images], (300, 300), False)
        counts.append(len(keys))
    assert counts[0] == counts[1] > 0
    assert 65_535 < max(grids)[0] < 2**31 and all(len(grid) == 1 for grid in grids)


def test_triton_would_recompile_without_our_decorator(kernels, monkeypatch):
    from resizelab._kernels.cuda import activation

    keys = record_keys(monkeypatch)
    monkeypatch.setattr(activation, "_sweep", triton.jit(activation._sweep.fn))
    for count in (16, 17):
        activation.detail_gradients(torch.empty(count), torch.empty(2, count), PARAMS, None)
    assert len(keys) == 2
