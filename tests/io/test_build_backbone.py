import pytest
import torch

from resizelab.models import build_backbone


@pytest.mark.parametrize("name", ["test_resnet", "test_vit.r160_in1k", "torchvision:squeezenet1_1"])
def test_networks_take_the_given_size(name):
    network = build_backbone(name, 5, image_size=(32, 48)).eval()
    assert network(torch.rand(1, 3, 32, 48)).shape == (1, 5)


@pytest.mark.parametrize(
    ("name", "suggestion"),
    [("resnet_18", "resnet18"), ("resnet18.a1", "resnet18.a1_in1k"), ("torchvision:vgg", "torchvision:vgg1")],
)
def test_unknown_names_get_near_matches(name, suggestion):
    with pytest.raises(ValueError, match=f"Did you mean .*{suggestion}"):
        build_backbone(name, 5)


@pytest.mark.parametrize("name", ["resnet200", "torchvision:resnet18"])
def test_missing_pretrained_weights_are_an_error_not_random_weights(name):
    with pytest.raises(ValueError, match="weights"):
        build_backbone(name, 5, pretrained=True)


def test_a_failed_download_names_the_model(monkeypatch):
    def offline(**_):
        raise ConnectionError("No route.")

    monkeypatch.setattr("timm.create_model", offline)
    with pytest.raises(OSError, match=r"resnet18\.a1_in1k.*network"):
        build_backbone("resnet18.a1_in1k", 5, pretrained=True)
