"""Runs with each kind of resizer and wire, and what a server makes of the files that it is sent."""

import io
import json

import numpy as np
import pytest
import torch
from PIL import Image

import resizelab as rl
from resizelab.cli import main
from resizelab.inference.features import logits_and_features
from resizelab.inference.opening import open_for_use
from resizelab.inference.predictor import Predictor
from resizelab.progress import Reporter
from resizelab.readers import read_classes
from resizelab.runs import Run


def shares(run, path, **settings):
    return [[share for _, share in p.classes] for p in rl.predict(run, [path], top=3, **settings)]


@pytest.fixture(scope="module")
def sharp(data, tiny_fit, tmp_path_factory):
    """A run whose resizer changes an image a good deal, so that applying it twice shows."""
    return tiny_fit(data, tmp_path_factory.mktemp("sharp") / "run", resizer="sharpen", epochs=6).folder


def test_thumbnails_give_the_originals_predictions(sharp, data, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["thumbnail", str(data), "--resizer", str(sharp), "--out", str(tmp_path / "marked")])
    wanted = shares(sharp, data / "val")
    assert shares(sharp, tmp_path / "marked/val") == wanted
    assert "9 of 9 images are thumbnails" in capsys.readouterr().err
    assert shares(sharp, tmp_path / "marked/val", inputs="originals") != wanted

    rl.evaluate(sharp, tmp_path / "marked")
    assert "9 of 9 images are thumbnails" in capsys.readouterr().err

    Image.fromarray(rl.make_thumbnail(data / "val/a/0.png", sharp)).save(tmp_path / "unmarked.png")
    assert shares(sharp, tmp_path / "unmarked.png") == shares(sharp, data / "val/a/0.png")


def test_originals_of_the_output_size_still_meet_the_resizer(data, tiny_fit, tmp_path):
    run = tiny_fit(data, tmp_path / "run", resizer="sharpen", size=(31, 37), work_size=48).folder
    assert shares(run, data / "val") == shares(run, data / "val", inputs="originals")
    assert shares(run, data / "val") != shares(run, data / "val", inputs="thumbnails")


def test_a_cnn_resizer_trains_loads_and_serves(data, tiny_fit, sharp, tmp_path):
    result = tiny_fit(data, tmp_path / "run", resizer="cnn", resizer_options={"channels": 4})
    model, _, _ = open_for_use(result.folder)
    assert model.resizer.stem[-1].num_batches_tracked == 6
    assert rl.evaluate(result.folder, data)["value"] == result.metrics["value"]
    assert rl.evaluate(sharp, data, resizer=result.folder)["macs"] == result.metrics["macs"]
    image = torch.tensor(np.array(Image.open(data / "val/a/0.png"))).permute(2, 0, 1)
    wanted = model(image).softmax(1).sort(descending=True).values
    np.testing.assert_allclose(shares(result.folder, data / "val/a/0.png"), wanted.detach(), atol=1e-4)


def test_a_jpeg_run_counts_the_bytes_of_its_thumbnails(data, tiny_fit, tmp_path):
    result = tiny_fit(data, tmp_path / "run", jpeg_quality=40)
    with pytest.raises(SystemExit):
        main(
            ["thumbnail", str(data / "val"), "--resizer", str(result.folder), "--out", str(tmp_path / "sent")]
        )
    files = sorted(tmp_path.glob("sent/**/*.jpg"))
    assert result.metrics["bytes"] == pytest.approx(np.mean([f.stat().st_size for f in files]), abs=0.1)
    assert shares(result.folder, tmp_path / "sent") == shares(result.folder, data / "val")


def test_jpeg_acts_in_training_only_and_passes_gradients():
    model = rl.Resized(torch.nn.Identity(), rl.Muller(16), jpeg_quality=30)
    images = torch.rand(2, 3, 40, 40, generator=torch.Generator().manual_seed(0))
    clean = (255 * model.eval().resize(images)).round().byte()
    sent = model.train().resize(images)
    for before, after in zip(clean, sent, strict=True):
        file = io.BytesIO()
        Image.fromarray(before.permute(1, 2, 0).numpy()).save(file, "jpeg", quality=30, subsampling="4:2:0")
        np.testing.assert_allclose(255 * after.detach().permute(1, 2, 0), np.array(Image.open(file)), atol=2)
    sent.square().sum().backward()
    assert model.resizer.params.grad.abs().min() > 0


def test_aliased_input_picks_pixels(data, tmp_path):
    model = rl.Resized(torch.nn.Identity(), rl.Muller(10, work_size=10))
    image = Image.open(data / "val/a/0.png")
    assert (
        Predictor(model, aliased=True).thumbnail(image) == np.array(image.resize((10, 10), Image.NEAREST))
    ).all()


def test_a_start_gives_its_weights_and_its_split(write_classes, tiny_fit, tmp_path):
    data = write_classes(tmp_path / "data", 6)
    first = tiny_fit(data, tmp_path / "first", seed=1)
    second = tiny_fit(data, tmp_path / "second", seed=2, start=first.folder, lr=0, resizer_lr=0)
    for before, after in zip(*(rl.load(run.folder).parameters() for run in (first, second)), strict=True):
        assert torch.equal(before, after)
    assert json.loads((second.folder / "config.json").read_text())["data"]["split_seed"] == 1
    (data / "a/0.png").unlink()
    changed = tiny_fit(data, tmp_path / "changed", start=first.folder)
    assert set(Run(changed.folder).trained_on) == set(Run(first.folder).trained_on)
    with pytest.raises(ValueError, match="other classes"):
        tiny_fit(write_classes(tmp_path / "fewer", 3, "ab"), tmp_path / "third", start=first.folder)


@pytest.mark.parametrize("model, size", [("test_vit", 48), ("maxvit_pico_rw_256", 64)])
def test_transformers_train_on_enlarged_images(model, size, data, tiny_fit, tmp_path):
    settings = {"model": model, "width": None, "pretrained": False, "work_size": None, "epochs": 1}
    result = tiny_fit(data, tmp_path / "run", size=size, **settings)
    resizer = rl.load(result.folder).resizer
    assert (resizer.spec.work_size, resizer.spec.size) == ((31, 37), (size, size))
    assert resizer.params.abs().min() > 0


def test_eval_prints_a_table_of_runs_and_resizers(run, sharp, data, capsys):
    arguments = ["eval", run.folder, sharp, data, "--resizer", sharp, "--resizer", "bicubic"]
    with pytest.raises(SystemExit):
        main(list(map(str, arguments)))
    header, _, _, last = (line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines())
    assert header[-1].strip() == "bicubic"
    assert float(last[2]) == pytest.approx(
        json.loads((sharp / "metrics.json").read_text())["value"], abs=0.01
    )


def test_a_runs_crop_stays_under_another_resizer_and_in_a_further_run(data, tiny_fit, tmp_path):
    first = tiny_fit(data, tmp_path / "first", resizer_options={"crop": 0.5}).folder
    assert open_for_use(first, "bicubic")[0].resizer.spec.crop == (0.25, 0.25, 0.75, 0.75)
    second = tiny_fit(data, tmp_path / "second", start=first, resizer_lr=0).folder
    assert (second / "resizer.json").read_text() == (first / "resizer.json").read_text()


def test_features_cover_a_batch_that_runs_in_parts(run, data, monkeypatch):
    model, samples = rl.load(run.folder), read_classes(data).held_out
    [([(_, whole)], _)] = logits_and_features([model], samples, Reporter(False))
    monkeypatch.setattr("resizelab.inference.predictor._CPU_PIXELS", 4 * 16 * 16)
    [([(logits, features)], _)] = logits_and_features([model], samples, Reporter(False))
    torch.testing.assert_close(features, whole)
    torch.testing.assert_close(model.backbone.head(features), logits)
