"""Both operators under torch's compiler, exporter and function transforms."""

import pytest
import torch
from references import PARAMS, assert_all_close, in_layout, with_gradients
from torch.fx.experimental.proxy_tensor import make_fx

import resizelab as rl

tells_compile_from_export = pytest.mark.skipif(
    torch.__version__.startswith("2.9."), reason="torch 2.9 claims to be exporting whenever it compiles"
)


def both_operators(images, params, weights):
    small = rl.muller_resize(images, params, (9, 12), work_size=20, base="bicubic")
    return rl.blend_resize([small, images], weights, (10, 11)).sin()


def inputs(height, width, channels_last=False):
    return in_layout(torch.rand(2, 3, height, width), channels_last), PARAMS, torch.tensor([0.3, 0.7])


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("backend", ["auto", "plain"])
@pytest.mark.parametrize("dynamic", [None, pytest.param(True, marks=tells_compile_from_export)])
def test_full_graph_at_several_sizes(backend, dynamic):
    compiled = torch.compile(both_operators, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    with rl.use_backend(backend):
        for case in (inputs(24, 30), inputs(31, 17), inputs(40, 41, channels_last=True)):
            assert_all_close(with_gradients(compiled, *case), with_gradients(both_operators, *case), 1e-5)


def test_one_graph_with_several_settings():
    def pyramid(images, side):
        return [rl.muller_resize(images, PARAMS, side // step, sigma=step / 2) for step in (1, 2)]

    compiled, images = torch.compile(pyramid, fullgraph=True, backend="aot_eager"), torch.rand(3, 20, 20)
    for backend in ("auto", "plain"):
        for side in (8, 12, 14):
            with rl.use_backend(backend):
                assert_all_close(compiled(images, side), pyramid(images, side), 1e-5)


@tells_compile_from_export
def test_inductor_keeps_the_fused_kernels():
    case, compiled = inputs(24, 30, channels_last=True), torch.compile(both_operators, fullgraph=True)
    assert_all_close(with_gradients(compiled, *case), with_gradients(both_operators, *case), 1e-5)
    with torch.profiler.profile() as profile:
        with_gradients(compiled, *case)
    ours = {event.name for event in profile.events() if event.name.startswith("resizelab::")}
    assert ours == {f"resizelab::{name}{way}" for name in ("muller", "blend") for way in ("", "_backward")}


@pytest.mark.parametrize("dynamic", [None, pytest.param(True, marks=tells_compile_from_export)])
def test_modules_compile_whole(dynamic):
    model = rl.Resized(torch.nn.Conv2d(3, 2, 3), rl.Muller(8, params=PARAMS), quantize=True)
    compiled = torch.compile(model, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    batch = torch.randint(256, (2, 3, 20, 22), dtype=torch.uint8)
    for images in (batch, batch[0], [batch[0], torch.rand(3, 9, 30)]):
        got, want = (
            torch.autograd.grad(each(images).sum(), model.resizer.params) for each in (compiled, model)
        )
        assert_all_close(got, want, 1e-5)


@pytest.mark.parametrize("strict", [False, True])
def test_export_uses_stock_operators_only(strict):
    class Both(torch.nn.Module):
        forward = staticmethod(both_operators)

    program = torch.export.export(Both(), inputs(24, 30), strict=strict)
    assert not [node for node in program.graph.nodes if "resizelab" in str(node.target)]
    case = inputs(24, 30)
    assert_all_close([program.module()(*case)], [both_operators(*case)], 1e-5)


@pytest.mark.parametrize("strict", [False, True])
def test_export_of_two_resizers_keeps_their_bands_apart(strict):
    model = torch.nn.Sequential(rl.Muller(9, params=PARAMS), rl.Muller(9, base="nearest", params=PARAMS))
    images = torch.rand(1, 3, 9, 20)
    assert_all_close(
        [torch.export.export(model, (images,), strict=strict).module()(images)], [model(images)], 1e-5
    )


def test_function_transforms():
    images, params, weights = inputs(24, 30)
    mapped = torch.func.vmap(lambda image: both_operators(image[None], params, weights)[0])(images)
    assert_all_close([mapped], [both_operators(images, params, weights)], 1e-5)
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(images, torch.ones_like(images))
        tangent = torch.autograd.forward_ad.unpack_dual(rl.muller_resize(dual, params, 5)).tangent
    torch.testing.assert_close(tangent, torch.ones_like(tangent))  # brighter everywhere stays so


@pytest.mark.parametrize("which", range(3))
def test_forward_derivatives_of_any_one_input(which):
    case = inputs(24, 30)
    tangents = tuple(torch.full_like(each, index == which) for index, each in enumerate(case))
    with rl.use_backend("plain"):
        want = torch.autograd.functional.jvp(both_operators, case, tangents)[1]
    with torch.autograd.forward_ad.dual_level():
        duals = list(case)
        duals[which] = torch.autograd.forward_ad.make_dual(case[which], tangents[which])
        got = torch.autograd.forward_ad.unpack_dual(both_operators(*duals)).tangent
    assert_all_close([got], [want], 1e-4)


def test_a_tracer_of_real_tensors_records_the_kernels():
    graph, case = make_fx(both_operators)(*inputs(24, 30)), inputs(24, 30)
    assert_all_close([graph(*case)], [both_operators(*case)], 0)
