import copy

import timm
import torch
from torch import nn

from resizelab import Muller, Resized
from resizelab.cost import count_cost, count_macs, measure_latency


def small_net():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.Conv2d(8, 8, 3, padding=1, groups=4),
        nn.Dropout(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 5),
    )


def test_macs_match_a_count_by_hand():
    expected = 8 * 12 * 8 * 27 + 8 * 12 * 8 * 18 + 8 * 5
    assert count_macs(small_net(), (16, 24)) == expected
    with torch.inference_mode():
        assert count_macs(small_net(), (16, 24)) == expected


def test_memory_counts_new_maps_only():
    net = nn.Sequential(nn.Conv2d(1, 4, 1), nn.ReLU(inplace=True), nn.Sigmoid(), nn.Flatten())
    assert count_cost(net, 10).memory == 2 * 4 * 10 * 10 * 4


def test_attention_products_are_counted():
    model = timm.models.VisionTransformer(32, 8, num_classes=3, embed_dim=16, depth=1, num_heads=2)
    tokens, width = 17, 16
    expected = 16 * 192 * width + 12 * tokens * width**2 + 2 * tokens**2 * width + width * 3
    assert count_macs(model, 32) == expected


def test_muller_is_counted_from_its_taps():
    backbone, resizer = small_net(), Muller(16)
    cost = count_cost(Resized(backbone, resizer), 40)
    assert (cost.layer_macs, cost.resize_macs) == (count_macs(backbone, 16), resizer.macs(40))


def test_measuring_leaves_no_trace():
    net = small_net()
    net[4].eval()
    state, random = copy.deepcopy(net.state_dict()), torch.get_rng_state()
    count_macs(net, 16)
    assert measure_latency(net, 16, seconds=0) > 0
    torch.testing.assert_close(net.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random)
    assert [layer.training for layer in net] == [index != 4 for index in range(8)]
    assert not any(layer._forward_hooks for layer in net.modules())
