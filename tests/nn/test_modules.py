import copy
import doctest
import pickle

import pytest
import timm
import torch
from PIL import Image
from references import PARAMS
from torchvision.transforms import v2

import resizelab as rl


def test_single_images_lists_and_empty_batches():
    resizer, images = rl.Muller((6, 9), params=PARAMS), [torch.rand(3, 20, 30), torch.rand(3, 11, 7)]
    assert torch.equal(resizer(images), torch.cat([resizer(image[None]) for image in images]))
    assert torch.equal(resizer(images[1]), resizer(images)[1])
    assert resizer(torch.rand(0, 3, 8, 8)).shape == (0, 3, 6, 9)


def test_value_range_only_changes_units():
    pixels = torch.randint(256, (1, 3, 20, 20), dtype=torch.uint8)
    want = rl.Muller.preset("resnet50", size=9, work_size=None, value_range=(-1, 1))(pixels / 127.5 - 1)
    resizer = rl.Muller.preset("resnet50", size=9, work_size=None, value_range=(0, 255))
    for images in (pixels, pixels.float()):
        torch.testing.assert_close(resizer(images), (want + 1) * 127.5, atol=2e-3, rtol=0)


def test_a_preset_has_the_papers_settings():
    resizer = rl.Muller.preset("mobilenetv2_aliased")
    assert resizer.params.flatten().tolist() == pytest.approx([1.792, 0.269, -7.514, -0.077])
    spec = resizer.spec
    assert (spec.size, spec.work_size, spec.antialias, spec.padding) == (
        (224, 224),
        (512, 512),
        False,
        "zeros",
    )


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_copies_are_equal_and_independent(clone):
    resizer, images = rl.Muller(5, params=PARAMS), torch.rand(3, 12, 12)
    want, twin = resizer(images), clone(resizer)
    torch.nn.init.zeros_(resizer.params)
    assert torch.equal(twin(images), want) and not torch.equal(resizer(images), want)


def test_inside_a_torchvision_compose_with_loader_workers():
    resizer = rl.Muller(8, params=PARAMS)
    pipeline = v2.Compose([v2.ToImage(), resizer, v2.Normalize([0.5] * 3, [0.25] * 3)])
    pixels = torch.randint(256, (20, 30, 3), dtype=torch.uint8)
    want = (resizer(pixels.permute(2, 0, 1)) - 0.5) / 0.25

    class Photos(torch.utils.data.Dataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return pipeline(Image.fromarray(pixels.numpy()))

    torch.testing.assert_close(Photos()[0], want)
    (batch,) = torch.utils.data.DataLoader(
        Photos(), 2, num_workers=1, multiprocessing_context="fork", timeout=300
    )
    torch.testing.assert_close(batch[1], want)


def test_labels_pass_through_a_compose_but_boxes_do_not():
    pipeline, image = v2.Compose([rl.Muller(4), v2.Identity()]), torch.rand(3, 9, 9)
    small, label = pipeline(image, 7)
    assert (small.shape, label) == ((3, 4, 4), 7)
    with pytest.raises(TypeError, match="Boxes or masks"):
        pipeline(image, {"boxes": torch.ones(1, 4)})


def test_resized_follows_later_changes():
    model, pixels = (
        rl.Resized(torch.nn.Identity(), rl.Muller(4), mean=0, std=1),
        torch.full((3, 8, 8), 51).byte(),
    )
    model.resizer, model.mean = rl.Muller(4, value_range=(-1, 1)), (0.5,)
    torch.testing.assert_close(model(pixels), torch.full((1, 3, 4, 4), 0.2 - 0.5))


def test_training_recovers_known_parameters():
    images, target = torch.rand(2, 3, 32, 32), torch.tensor([[-1.5, 0.2]])
    want, resizer = rl.muller_resize(images, target, 16), rl.Muller(16, layers=1)
    optimizer = torch.optim.Adam(resizer.parameters(), 0.1)
    for _ in range(200):
        optimizer.zero_grad()
        (resizer(images) - want).square().mean().backward()
        optimizer.step()
    torch.testing.assert_close(resizer.params.detach(), target, atol=0.01, rtol=0)


def test_macs_follow_the_taps():
    taps, rows_and_columns = 2 + 6 + 10, 224 * 512 + 224 * 224
    assert rl.Muller.preset("resnet50").macs(512) == 3 * (taps * rows_and_columns + 2 * 224 * 224)


@pytest.mark.parametrize("value_range", [(0, 1), (-1, 1), (0, 255)])
def test_resized_normalises_as_the_backbone_expects(value_range):
    backbone = timm.create_model("test_resnet").eval()
    pixels = torch.randint(256, (2, 3, 50, 60), dtype=torch.uint8)
    stock = v2.Compose(
        [v2.Resize((32, 32)), v2.Normalize(*map(backbone.pretrained_cfg.get, ("mean", "std")))]
    )
    model = rl.Resized(backbone, rl.Muller(32, value_range=value_range))
    torch.testing.assert_close(model(pixels), backbone(stock(pixels / 255)), atol=1e-5, rtol=0)


def test_quantize_gives_8_bit_levels_and_still_learns():
    model = rl.Resized(torch.nn.Identity(), rl.Muller(16, params=PARAMS), quantize=True)
    images = torch.randint(2, (1, 3, 20, 20)).float()
    exact, seen = model.resizer(images), model.resize(images)
    assert exact.max() > 1
    torch.testing.assert_close(seen, (exact.clamp(0, 1) * 255).round() / 255)
    got, want = (torch.autograd.grad(each.sum(), model.resizer.params) for each in (seen, exact.clamp(0, 1)))
    torch.testing.assert_close(got, want)


def test_gradients_pass_the_rounding_where_tensors_do_not_ask_for_them():
    rounded, exact = (
        rl.Resized(torch.nn.Identity(), rl.Muller(4, layers=0), quantize=each) for each in (True, False)
    )
    images = torch.rand(2, 3, 9, 9)
    for derivative in (
        lambda model: torch.func.jvp(model, (images,), (torch.ones_like(images),))[1],
        lambda model: torch.func.grad(lambda x: torch.func.vmap(model)(x).sum())(images),
        lambda model: torch.func.grad(lambda x, f: f(x).sum())(
            images, torch.export.export(model.requires_grad_(False), (images,)).module()
        ),
    ):
        torch.testing.assert_close(derivative(rounded), derivative(exact))


def test_resized_cast_to_bfloat16_takes_bytes():
    model = rl.Resized(torch.nn.Conv2d(3, 1, 1), rl.Muller(4)).bfloat16()
    assert model(torch.zeros(1, 3, 9, 9, dtype=torch.uint8)).dtype == torch.bfloat16


def test_resized_names_what_is_wrong():
    with pytest.raises(TypeError, match="backbone module and then a Muller"):
        rl.Resized(rl.Muller(4), torch.nn.Identity())
    with pytest.raises(ValueError, match="4 channels, but mean and std have 3"):
        rl.Resized(torch.nn.Identity(), rl.Muller(4))(torch.rand(1, 4, 8, 8))


@pytest.mark.parametrize("name", ["Muller", "muller_resize", "blend_resize"])
def test_docstring_examples(name):
    (example, *_) = doctest.DocTestFinder().find(getattr(rl, name), globs={"rl": rl, "torch": torch})
    assert doctest.DocTestRunner().run(example) == (0, 1)


@pytest.mark.parametrize("resizer", [rl.Muller(8, 16, params=[[2, 0.1], [-4, 0]]), rl.CNNResizer(8, 16)])
def test_a_copy_with_other_settings_keeps_the_learned_values(resizer):
    images = torch.rand(2, 3, 20, 30)
    smaller = resizer.eval().with_settings(size=6, work_size=None)
    assert smaller(images).shape == (2, 3, 6, 6)
    assert torch.equal(smaller.with_settings(size=8, work_size=16)(images), resizer(images))
    assert all(own is not other for own in resizer.parameters() for other in smaller.parameters())


def test_a_modules_thumbnail_is_the_one_made_without_torch():
    resizer = rl.Muller((8, 10), 16, params=[[9, 0.1], [-20, 0]], value_range=(-1, 1))
    pixels = torch.randint(256, (20, 30, 3), dtype=torch.uint8).numpy()
    assert abs(resizer.thumbnail(pixels).astype(int) - rl.make_thumbnail(pixels, resizer)).max() <= 1
