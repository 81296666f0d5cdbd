"""Twelve ways in which the authors' implementation goes wrong, and this one must not."""

import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision

from resizelab import ShapeAdaptor, adapt, freeze
from resizelab.cost import count_macs
from resizelab.models.paper import build_paper_network
from resizelab.shape import plan_shapes, shape_parameters, shape_summary


def vgg():
    return build_paper_network("paper_vgg16", 5, image_size=32, width=1 / 16)


def sizes_in_a_pass(net, height, width):
    seen = []
    adaptors = [module for module in net.modules() if isinstance(module, ShapeAdaptor)]
    hooks = [a.register_forward_hook(lambda _, __, out: seen.append(tuple(out.shape[2:]))) for a in adaptors]
    net.eval()(torch.rand(1, 3, height, width))
    for hook in hooks:
        hook.remove()
    return seen


def sides(net):
    return [height for height, _ in sizes_in_a_pass(net, 32, 32)]


def set_raws(net, values):
    for raw, value in zip(shape_parameters(net), values, strict=True):
        raw.data.fill_(value)
    return net


def test_networks_share_no_state():
    net = adapt(vgg(), 32)
    sides(adapt(vgg(), 32, "compress", limit=3))
    assert sides(net) == [22, 15, 10, 7]


def test_sizes_follow_the_input():
    net = adapt(vgg(), 32)
    firsts = [sizes_in_a_pass(net, *size)[0] for size in ((32, 64), (128, 128), (16, 16))]
    assert firsts == [(22, 45), (90, 90), (11, 11)]


def test_limit_survives_the_state_dict():
    net, fresh = set_raws(adapt(vgg(), 32, limit=8), [2] * 4), adapt(vgg(), 32, limit=8)
    fresh.load_state_dict(net.state_dict())
    assert sides(fresh) == sides(net) == [22, 15, 10, 7]
    assert plan_shapes(fresh).shrink == pytest.approx((8 / 32) ** 0.25 / (0.5 + 0.5 / (1 + torch.e**-2)))


@pytest.mark.parametrize("mode", ["search", "transfer"])
def test_frozen_network_exports_and_compiles_whole(mode):
    net = adapt(timm.create_model("test_resnet"), 32, mode, residual=mode == "search").eval()
    images = torch.rand(2, 3, 32, 32)
    shape_parameters(net)[0].data.fill_(0.7)
    static = freeze(net)
    torch.testing.assert_close(torch.export.export(static, (images,)).module()(images), net(images))
    torch.testing.assert_close(
        torch.compile(static, fullgraph=True, backend="aot_eager")(images), net(images)
    )
    with pytest.raises(ValueError, match="freeze"):
        torch.export.export(net, (images,))


def test_limit_keeps_the_blend_valid():
    net = set_raws(adapt(vgg(), 32, limit=8), [-4, 4, 4, 4])
    plan, first = plan_shapes(net), net.features[1][0].shape_adaptor
    assert plan.shrink < 0.9
    blend = first(torch.zeros(1, 1, 16, 16), torch.ones(1, 1, 32, 32))
    assert blend.min() >= 0
    assert sides(net)[-1] <= 8


def test_final_size_is_met_or_refused():
    assert [sides(adapt(vgg(), 32, final_size=side))[-1] for side in (3, 8, 20)] == [3, 8, 20]
    assert shape_summary(adapt(timm.create_model("test_resnet"), 32))["sizes"][-1] == [8, 8]
    for side in (1, 40):
        with pytest.raises(ValueError, match="out of reach"):
            adapt(vgg(), 32, final_size=side)
    assert all(raw.isfinite() for raw in shape_parameters(adapt(vgg(), 8)))


def test_mobilenet_keeps_every_skip():
    net = adapt(build_paper_network("paper_mobilenetv2", 5, image_size=32, width=0.25), 32).eval()
    blocks, passes = [block for block in net.features if getattr(block, "use_res_connect", False)], []
    for block in blocks:
        torch.nn.init.zeros_(block.conv[-1].weight)  # only the skip is left
        block.register_forward_hook(lambda _, inputs, out: passes.append(torch.equal(inputs[0], out)))
    net(torch.rand(1, 3, 32, 32))
    assert len(passes) == len(blocks) >= 10
    assert all(passes)


def test_transfer_keeps_the_function_and_the_cost():
    backbone, images = torchvision.models.resnet18().eval(), torch.rand(1, 3, 64, 64)
    net = adapt(backbone, 64, "transfer")
    assert torch.equal(net(images), backbone(images))
    assert count_macs(net, 64) < 1.01 * count_macs(backbone, 64)


def test_compress_takes_basic_blocks_and_three_branches():
    backbone = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [2, 1, 1, 1])
    for options in ({"recipe": "paper"}, {"scales": (0.25, 0.5, 1), "power": 0}):
        net = adapt(backbone, 64, "compress", "70%", **options)
        assert count_macs(net, 64) <= 0.7 * count_macs(backbone, 64)


def test_tiny_maps_run_and_too_many_adaptors_are_refused():
    assert sizes_in_a_pass(adapt(vgg(), 32), 2, 1) == [(1, 1)] * 4
    with pytest.raises(ValueError, match="from 1 to 12"):
        adapt(vgg(), 32, count=14)


def test_compress_tracks_its_true_size_in_float32():
    net = adapt(vgg(), 32, "compress", limit=3.7)  # the last adaptor starts at 32 / 8 * 0.9497**2 = 3.61
    assert shape_summary(net)["scales"] == pytest.approx([0.949674] * 2, abs=1e-6)
    assert plan_shapes(set_raws(net, [4, 4])).shrink < 1
    assert {raw.dtype for raw in shape_parameters(adapt(vgg(), 32))} == {torch.float32}


def test_an_ordinary_loop_trains_and_every_option_acts():
    net = adapt(timm.create_model("test_resnet", num_classes=4), 32, "transfer", recipe="paper", limit=1.2)
    images, labels, losses = torch.rand(8, 3, 32, 32), torch.arange(8) % 4, []
    start, optimizer = torch.cat(shape_parameters(net)), torch.optim.Adam(net.parameters(), 0.02)
    for _ in range(10):
        optimizer.zero_grad()
        losses.append(F.cross_entropy(net(images), labels))
        losses[-1].backward()
        optimizer.step()
        assert 32 * torch.tensor(plan_shapes(net).scales).prod() <= 1.2 + 1e-5
    assert losses[-1] < losses[0] / 2
    assert not torch.equal(torch.cat(shape_parameters(net)), start)
