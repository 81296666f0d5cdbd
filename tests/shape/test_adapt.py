import copy
import io
import json

import pytest
import timm
import torch
import torchvision
from torch import nn

from resizelab import Muller, Resized, ShapeAdaptor, adapt, freeze
from resizelab.cost import count_macs
from resizelab.models.paper import build_paper_network
from resizelab.shape import restore_shapes, shape_parameters, shape_settings, shape_summary

MODES = ["search", "compress", "transfer"]
BACKBONES = {
    "vgg": lambda: build_paper_network("paper_vgg16", 5, image_size=32, width=1 / 16),
    "resnet": lambda: timm.create_model("test_resnet", num_classes=5),
    "mobilenet": lambda: torchvision.models.MobileNetV2(
        5, 0.25, [[1, 16, 1, 1], [2, 24, 2, 2], [2, 32, 2, 2]], dropout=0
    ),
    "sequential": lambda: nn.Sequential(
        *(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 4, 3, 2, 1), nn.Conv2d(4, 5, 3, padding=1)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    ),
}


def shaken(net):
    with torch.no_grad():
        for raw in shape_parameters(net):
            raw.normal_()
    return net.eval()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", BACKBONES)
def test_converts_learns_freezes_and_restores(name, mode):
    backbone, images = BACKBONES[name]().eval(), torch.rand(2, 3, 40, 32)
    before = backbone(images)
    net = shaken(adapt(backbone, (40, 32), mode))
    assert torch.equal(backbone(images), before)
    assert net.state_dict().keys() > backbone.state_dict().keys()
    assert shape_summary(net)["macs"] == count_macs(net, (40, 32))

    out = net(images)
    out.square().sum().backward()
    assert shape_parameters(net)[0].grad.abs() > 0
    assert all(raw.grad.isfinite() for raw in shape_parameters(net))

    static = freeze(net)
    assert not shape_parameters(static)
    for model in (net, static):
        restored = restore_shapes(BACKBONES[name](), json.loads(json.dumps(shape_settings(model))))
        restored.load_state_dict(model.state_dict())
        assert torch.equal(restored.eval()(images), out)
    other = torch.rand(1, 3, 23, 57)
    assert torch.equal(static(other), net(other))


@pytest.mark.parametrize("name", BACKBONES)
def test_transfer_starts_as_the_backbone(name):
    backbone, images = BACKBONES[name]().eval(), torch.rand(2, 3, 37, 45)
    net = adapt(backbone, 32, "transfer")
    assert torch.equal(net(images), backbone(images))
    assert count_macs(freeze(net), 32) == count_macs(backbone, 32)


def test_transfer_moves_both_ways_but_not_without_bound():
    net = adapt(BACKBONES["resnet"](), 64, "transfer")
    start = shape_summary(net)["macs"]
    for value, low, high in ((-0.5, 0, 0.9), (0.2, 1.1, 4), (20, 1.1, 4.3)):
        for raw in shape_parameters(net):
            raw.data.fill_(value)
        assert low < count_macs(net, 64) / start < high


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
@pytest.mark.parametrize("mode", MODES)
def test_frozen_network_traces(mode):
    net, images = shaken(adapt(BACKBONES["sequential"](), 32, mode)), torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(torch.jit.trace(freeze(net), images[:1])(images), net(images))


def test_copies_are_independent():
    net, images = adapt(BACKBONES["vgg"](), 32, budget="100%").eval(), torch.rand(1, 3, 32, 32)
    out = net(images)
    file = io.BytesIO()
    torch.save(net, file)
    file.seek(0)
    for twin in (copy.deepcopy(net), torch.load(file, weights_only=False)):
        assert torch.equal(twin(images), out)
        assert not torch.equal(shaken(twin)(images), out)
        assert torch.equal(net(images), out)


def test_functions_look_inside_wrappers():
    net = adapt(BACKBONES["vgg"](), 32)
    model, images = Resized(net, Muller(32)).eval(), torch.rand(1, 3, 50, 50)
    assert shape_summary(model) == shape_summary(net)
    assert shape_settings(model) == shape_settings(net)
    assert shape_settings(BACKBONES["vgg"]()) is None
    assert torch.equal(freeze(model)(images), model(images))


@pytest.mark.parametrize("mode", MODES)
def test_channels_last_is_kept(mode):
    net = adapt(BACKBONES["vgg"](), 32, mode).to(memory_format=torch.channels_last)
    outputs = []
    for module in net.modules():
        if isinstance(module, ShapeAdaptor):
            module.register_forward_hook(lambda _, __, out: outputs.append(out))
    net(torch.rand(2, 3, 32, 32).contiguous(memory_format=torch.channels_last))
    assert outputs
    assert all(out.is_contiguous(memory_format=torch.channels_last) for out in outputs)


def test_autocast_and_inference_mode_do_not_disturb_planning():
    net = shaken(adapt(BACKBONES["vgg"](), 32, budget="80%"))
    other = copy.deepcopy(net)
    with torch.inference_mode(), torch.autocast("cpu"):
        assert net(torch.rand(1, 3, 32, 32)).dtype == torch.bfloat16
    assert shape_summary(net) == shape_summary(other)
    net(torch.rand(1, 3, 32, 32)).sum().backward()


def test_maps_never_shrink_below_what_a_layer_accepts():
    backbone = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Conv2d(2, 2, 5), nn.Conv2d(2, 2, 5), nn.Conv2d(2, 2, 3))
    net = adapt(backbone, 16, "compress", at=["0", "1", "2"], start=-12)
    assert shape_summary(net)["sizes"] == [[7, 7], [5, 5], [3, 3]]
    assert net(torch.rand(1, 3, 16, 16)).shape == (1, 2, 1, 1)


def test_adaptors_go_where_asked():
    net = adapt(BACKBONES["resnet"](), 64, "compress", at=["input", "layer2.0"])
    assert shape_summary(net)["layers"] == ["conv1.0", "layer3.0"]


def test_enlarging_range_has_a_limit_by_default():
    net = adapt(BACKBONES["vgg"](), 32, scales=(0.5, 2))
    for raw in shape_parameters(net):
        raw.data.fill_(9)
    assert max(map(max, shape_summary(net)["sizes"])) <= 32


@pytest.mark.parametrize(
    "options", [{"scales": (0.25, 1)}, {"scales": (0.25, 0.5, 1), "power": 0}, {"power": -1}]
)
def test_other_ranges_and_means(options):
    net = adapt(BACKBONES["vgg"](), 32, **options)
    assert shape_summary(net)["sizes"][-1] == [8, 8]
    assert shape_summary(net)["macs"] == count_macs(net, 32)


def test_refusals_name_the_layer():
    fixed_head = nn.Sequential(
        nn.Conv2d(3, 4, 3, 2, 1), nn.Conv2d(4, 4, 3, 1, 1), nn.Flatten(), nn.Linear(256, 2)
    )
    with pytest.raises(ValueError, match=r"layer '3' \(Linear\)"):
        adapt(fixed_head, 16)
    assert fixed_head[0].stride == (2, 2)
    with pytest.raises(ValueError, match=r"layer 'blocks' \(Sequential\)"):
        adapt(timm.create_model("test_vit", img_size=32), 32)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"mode": "fast"}, ValueError, "search, compress, transfer"),
        ({"recipe": "theirs"}, ValueError, "'paper'"),
        ({"colour": 1}, TypeError, "no option 'colour'"),
        ({"at": ["head"]}, ValueError, "features.11"),
        ({"at": "input"}, TypeError, "at must be a list of names"),
        ({"count": "3"}, TypeError, "count must be a whole number; got '3'"),
        ({"scales": 0.5}, TypeError, "list of numbers"),
        ({"start": float("nan")}, TypeError, "start must be a finite number"),
        ({"align_corners": "no"}, TypeError, "True or False"),
        ({"residual": True, "scales": (0.25, 1)}, ValueError, "residual needs"),
        ({"rounding": "up"}, ValueError, "local"),
        ({"scales": (1, 1)}, ValueError, "not all equal"),
        ({"limit": 0.5}, ValueError, "smallest last side is 1"),
        ({"start": 0, "final_size": 8}, ValueError, "not both"),
    ],
)
def test_bad_options(arguments, error, message):
    with pytest.raises(error, match=message):
        adapt(BACKBONES["vgg"](), 32, **arguments)


def test_bad_restores():
    net = adapt(BACKBONES["vgg"](), 32)
    settings = shape_settings(net)
    with pytest.raises(ValueError, match="already has"):
        adapt(net, 32)
    with pytest.raises(ValueError, match="do not fit"):
        restore_shapes(BACKBONES["resnet"](), settings)
    with pytest.raises(ValueError, match="version 2"):
        restore_shapes(BACKBONES["vgg"](), settings | {"version": 2})
    with pytest.raises(ValueError, match="damaged"):
        restore_shapes(BACKBONES["vgg"](), {"version": 1})
