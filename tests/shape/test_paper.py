"""The paper's networks and adaptor against figures taken from the authors' implementation."""

import json

import numpy as np
import pytest
import torch

from resizelab.cost import count_cost
from resizelab.models.paper import build_paper_network
from resizelab.shape import ShapeAdaptor, adapt, shape_parameters, shape_summary, training_recipe

MODES = {"standard": "search", "autosc": "compress", "autotl": "transfer"}
CONFIGURATIONS = [
    (network, size, mode)
    for network in ("vgg16", "resnet50", "mobilenetv2")
    for size in (32, 224)
    for mode in ("human", "standard", "autosc")
] + [("resnet50", 224, "autotl")]


@pytest.fixture(scope="module")
def facts(shared):
    return json.loads((shared / "reference/shape_adaptor_networks.json").read_text())


@pytest.mark.parametrize("case", range(8))
def test_reference_case(shared, case):
    with np.load(shared / "reference/shape_adaptor_cases.npz") as file:
        data = {key.partition("_")[2]: file[key] for key in file if key.startswith(f"c{case}_")}
    half, full = (torch.tensor(data[key], requires_grad=True) for key in ("x_half", "x_full"))
    adaptor = ShapeAdaptor(raw=data["raw"].item(), residual=data["residual"].item())
    running_size = data["running_size"].item() if data["global_rounding"] else None
    out = adaptor(half, full, running_size=running_size, shrink=data["penalty"].item())
    (out * torch.tensor(data["w"])).sum().backward()
    got = {
        "out": out.detach(),
        "grad_raw": adaptor.raw.grad[0],
        "grad_x_half": half.grad,
        "grad_x_full": full.grad,
    }
    for key, value in got.items():
        np.testing.assert_allclose(value, data[key], atol=2e-5, rtol=1e-4, err_msg=key)


@pytest.mark.parametrize(("network", "size", "mode"), CONFIGURATIONS)
def test_network_has_the_papers_sizes_parameters_and_macs(facts, network, size, mode):
    want = facts["networks"][network]["configs"][str(size)][mode]
    model = build_paper_network(f"paper_{network}", facts["about"]["classes"][str(size)], image_size=size)
    if mode != "human":
        model = adapt(model, size, MODES[mode], recipe="paper")
        summary = shape_summary(model)
        sides = [[full, out] for _, full, out in want["adaptor_sizes_half_full_out"]]
        assert [[a[0], b[0]] for a, b in zip(summary["input_sizes"], summary["sizes"], strict=True)] == sides
        assert [raw.item() for raw in shape_parameters(model)] == pytest.approx(
            [want["init_raw"]] * want["num_adaptors"], abs=1e-6
        )
    seen = []
    model.features.register_forward_hook(lambda _, __, out: seen.append(out.shape[-1]))
    cost = count_cost(model, size)
    assert seen == [want["final_size"]]
    assert sum(parameter.numel() for parameter in model.parameters()) == want["params"]
    assert cost.layer_macs == want["macs"]
    assert mode == "human" or summary["macs"] == cost.macs


@pytest.mark.parametrize("network", ["vgg16", "resnet50", "mobilenetv2"])
def test_width_multiplies_the_channels(network):
    narrow, wide = (build_paper_network(f"paper_{network}", 10, image_size=32, width=w) for w in (0.25, 0.5))
    assert 2 < count_cost(wide, 32).macs / count_cost(narrow, 32).macs < 4.1


@pytest.mark.parametrize("network", ["vgg16", "resnet50", "mobilenetv2"])
@pytest.mark.parametrize(("name", "key"), [("small", "small_32"), ("fine-grained", "fine_grained_224")])
def test_recipes(facts, network, name, key):
    recipe, want = training_recipe(f"{name}-{network}"), facts["training"][key]
    assert (recipe.lr, recipe.batch_size, recipe.epochs) == (want["lr"], want["batch"], want["epochs"])
    assert (recipe.shape_interval, recipe.limit) == (want["shape_update_interval"], want["size_limit"])
    assert recipe.weight_decay == want["weight_decay"][network]
