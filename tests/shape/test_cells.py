import pytest
import torch
import torch.nn.functional as F

from resizelab import freeze
from resizelab.shape import PyramidPooling, ResNeXtCell, ShapeUNet, XceptionCell, shape_parameters

MODULES = {
    "resnext": lambda: ResNeXtCell(4, 6, paths=2),
    "xception": lambda: XceptionCell(4, 6),
    "pyramid": lambda: PyramidPooling(4, 6),
    "unet": lambda: ShapeUNet(4, 6, (4, 4, 8)),
}


@pytest.mark.parametrize("name", MODULES)
def test_learns_freezes_and_exports(name):
    module, x = MODULES[name](), torch.rand(2, 4, 19, 26)
    module(x).square().mean().backward()
    assert all(parameter.grad is not None for parameter in module.parameters())
    assert all((raw.grad != 0).all() for raw in shape_parameters(module))
    exported = torch.export.export(freeze(module.eval()), (x,)).module()
    torch.testing.assert_close(exported(x), module(x))
    assert module(torch.rand(1, 4, 1, 3)).shape[:3] == (1, 6, 1)


@pytest.mark.parametrize("name", ["resnext", "xception", "pyramid"])
def test_size_spans_the_branches(name):
    cell, x = MODULES[name]().eval(), torch.rand(1, 4, 16, 32)
    cell.adaptor.raw.data.fill_(-50)
    assert cell(x).shape[2:] == ((2, 4) if name == "pyramid" else (4, 8))
    cell.adaptor.raw.data[-1] = 50
    assert cell(x).shape[2:] == (16, 32)


@pytest.mark.parametrize("kind", [ResNeXtCell, XceptionCell])
def test_cell_is_the_sum_of_its_branches_and_its_input(kind):
    cell, x = kind(4, 4, (2, 1)).eval(), torch.rand(1, 4, 8, 12)
    parts = [x, *(branch(x) for branch in cell.branches)]
    want = sum(F.interpolate(part, (6, 9), mode="bilinear", align_corners=True) for part in parts).relu()
    torch.testing.assert_close(cell(x), want)


def test_decoder_follows_the_learned_sizes():
    unet, seen = ShapeUNet(1, 2, (2, 2, 2)), []
    for level in (*unet.encoder, *unet.decoder):
        level.register_forward_hook(lambda _, __, out: seen.append(tuple(out.shape[2:])))
    for raw in shape_parameters(unet):
        raw.data.zero_()
    assert unet(torch.rand(2, 1, 32, 21)).shape == (2, 2, 32, 21)
    assert seen == [(32, 21), (24, 15), (18, 11), (24, 15), (32, 21)]


def test_unet_fits_a_mask():
    unet, images = ShapeUNet(1, 1, (4, 8)), F.avg_pool2d(torch.randn(4, 1, 18, 18), 3, 1)
    optimizer = torch.optim.Adam(unet.parameters(), 0.03)
    for _ in range(40):
        optimizer.zero_grad()
        loss = F.binary_cross_entropy_with_logits(unet(images), (images > 0).float())
        loss.backward()
        optimizer.step()
    assert loss < 0.2
    assert unet.adaptors[0].raw != -2
