import pytest
import timm
import torch
import torch.nn.functional as F

import resizelab as rl


@pytest.fixture
def resizer():
    torch.manual_seed(0)
    module = rl.CNNResizer((9, 12))
    torch.nn.init.normal_(module.to_rgb.weight, std=0.05)
    module(torch.rand(4, 3, 20, 20))  # gives the batch norms statistics
    return module.eval()


def bilinear(images):
    return F.interpolate(images, (9, 12), mode="bilinear", antialias=True)


@pytest.mark.parametrize("blocks, count", [(1, 11_872), (2, 16_480)])
def test_it_has_the_published_number_of_kernel_weights(blocks, count):
    assert sum(p.numel() for p in rl.CNNResizer(8, blocks=blocks).parameters() if p.ndim == 4) == count


def test_it_follows_the_published_diagram(resizer):
    convs = [m for m in resizer.modules() if isinstance(m, torch.nn.Conv2d)]
    norms = [m for m in resizer.modules() if isinstance(m, torch.nn.BatchNorm2d)]
    images = torch.rand(2, 3, 21, 30)
    features = bilinear(norms[0](F.leaky_relu(convs[1](F.leaky_relu(convs[0](2 * images - 1), 0.2)), 0.2)))
    block = features + norms[2](convs[3](F.leaky_relu(norms[1](convs[2](features)), 0.2)))
    wanted = bilinear(images) + convs[5](norms[3](convs[4](block)) + features) / 2
    torch.testing.assert_close(resizer(images), wanted, atol=1e-5, rtol=0)


def test_it_takes_what_muller_takes(resizer):
    pixels = torch.randint(256, (3, 21, 30), dtype=torch.uint8)
    wanted = resizer(pixels[None] / 255)[0]
    torch.testing.assert_close(resizer(pixels), wanted, atol=1e-5, rtol=0)
    torch.testing.assert_close(resizer([pixels, pixels[:, :5]])[0], wanted, atol=1e-5, rtol=0)
    with pytest.raises(ValueError, match="RGB"):
        resizer(torch.rand(1, 1, 8, 8))


def test_it_starts_near_bilinear_and_every_layer_learns():
    resizer, images = rl.CNNResizer((9, 12)), torch.rand(2, 3, 21, 30)
    small = resizer(images)
    torch.testing.assert_close(small, bilinear(images), atol=0.03, rtol=0)
    small.square().sum().backward()
    assert all(p.grad.abs().sum() > 0 for p in resizer.parameters() if p.ndim == 4)


def test_it_saves_alone_and_in_a_model(resizer, tmp_path):
    images = torch.rand(1, 3, 21, 30)
    rl.save(resizer, tmp_path / "resizer")
    assert torch.equal(rl.load(tmp_path / "resizer")(images), resizer(images))
    model = rl.Resized(timm.create_model("test_resnet"), resizer).eval()
    rl.save(model, tmp_path / "model")
    assert torch.equal(rl.load(tmp_path / "model")(images), model(images))
