"""The examples for users who keep their own loop."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import resizelab as rl

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def data(tmp_path):
    random = np.random.default_rng(0)
    for name, level in (("dark", 0), ("light", 128)):
        (tmp_path / "data" / name).mkdir(parents=True)
        for index in range(4):
            pixels = level + random.integers(0, 128, (50, 60 + index, 3), np.uint8)
            Image.fromarray(pixels).save(tmp_path / "data" / name / f"{index}.png")
    return tmp_path / "data"


def example(name):
    return runpy.run_path(str(EXAMPLES / name))["train"]


def test_the_plain_loop_gives_the_resizer_its_own_steps(data, tmp_path):
    example("own_loop.py")(data, tmp_path / "out", "test_resnet", False, size=32, work_size=48, epochs=1)
    first_step = 0.15 * torch.tensor([[1, 0.02], [5, 0.02]])
    torch.testing.assert_close(rl.load(tmp_path / "out").resizer.params.abs(), first_step, rtol=0.01, atol=0)


def test_a_transformers_model_learns_and_is_served_with_thumbnails(data, tmp_path, capsys):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.ViTConfig(image_size=16, patch_size=8, num_labels=5, **sizes)
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path / "tiny")
    transformers.ViTImageProcessor().save_pretrained(tmp_path / "tiny")
    out = tmp_path / "out"
    example("hugging_face.py")(data, out, str(tmp_path / "tiny"), work_size=32, epochs=4)

    losses = [float(line.split()[3].rstrip(",")) for line in capsys.readouterr().out.splitlines()]
    assert losses[-1] < losses[0]
    assert rl.load(out / "resizer.json").params.abs().max() > 0.15
    thumbnail = rl.make_thumbnail(data / "dark/0.png", out / "resizer.json")
    inputs = transformers.AutoImageProcessor.from_pretrained(out)(thumbnail, return_tensors="pt")
    np.testing.assert_allclose(inputs.pixel_values[0].permute(1, 2, 0), thumbnail / 127.5 - 1, atol=1e-5)
    served = transformers.AutoModelForImageClassification.from_pretrained(out)
    assert served.config.id2label == {0: "dark", 1: "light"}
    assert served(**inputs).logits.shape == (1, 2)
