import io

import numpy as np
import pytest
import torch
from PIL import Image

import resizelab as rl
from resizelab.images import decode
from resizelab.inference import logits_and_features
from resizelab.progress import Reporter
from resizelab.readers import Sample
from resizelab.tasks.classify import Classification
from resizelab.train import crop_search


def write_data(folder, region):
    """Blotchy images in which only `region` has the class's colour."""
    random = np.random.default_rng(0)
    for label, colour in enumerate(np.eye(3) * 60):
        (folder / str(label)).mkdir(parents=True)
        for index in range(45):
            pixels = random.uniform(0, 190, (5, 5, 3)).repeat(8, 0).repeat(8, 1)
            pixels[region] = colour + random.uniform(90, 130, 3)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{label}/{index}.png")
    return folder


def mean_colour(size=8):
    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 3))
    return rl.Resized(network, rl.Muller(size, 40))


@pytest.mark.parametrize(
    "region, crop", [(np.s_[10:30, 10:30], (0.225, 0.225, 0.775, 0.775)), (np.s_[:6], None)]
)
def test_it_crops_only_where_the_class_lies_in_the_centre(tmp_path, region, crop):
    samples = Classification.read(write_data(tmp_path, region)).train
    assert crop_search.choose_crop(mean_colour(), samples, 1000, 0, Reporter(False)) == crop


@pytest.mark.parametrize(
    "size, crop", [(26, (0.15, 0.15, 0.85, 0.85)), (40, None), (64, None), ((8, 40), None)]
)
def test_a_crop_keeps_as_many_pixels_as_the_input_has(tmp_path, size, crop):
    samples = Classification.read(write_data(tmp_path, np.s_[10:30, 10:30])).train
    assert crop_search.choose_crop(mean_colour(size), samples, 1000, 0, Reporter(False)) == crop


def test_two_crops_share_each_decoding(tmp_path, monkeypatch):
    samples = Classification.read(write_data(tmp_path, np.s_[10:30, 10:30])).train
    opened, original = [], decode._open
    monkeypatch.setattr(decode, "_open", lambda file: opened.append(file) or original(file))
    assert crop_search.choose_crop(mean_colour(), samples, 1000, 0, Reporter(False))
    assert len(opened) == 2 * len(samples)  # for the whole image and three crops


def test_the_closed_form_equals_leaving_each_image_out(tmp_path):
    samples, model = Classification.read(write_data(tmp_path, np.s_[:6])).train[::9], mean_colour()
    [([(_, features)], _)] = logits_and_features([model], samples, Reporter(False))
    x = features.double().numpy() - features.double().numpy().mean(0)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    y = np.eye(3)[[int(sample.label) for sample in samples]] - 1 / 3
    targets, wanted = torch.tensor(y + 1 / 3).float(), []
    for left_out in range(len(x)):
        a, b = np.delete(x, left_out, 0), np.delete(y, left_out, 0)
        weights = np.linalg.solve(a.T @ a + 0.3 * np.eye(3), a.T @ b)
        wanted.append(np.square(y[left_out] - x[left_out] @ weights).sum())
    errors = (crop_search._leave_one_out(features, targets) - targets).square().sum(1)
    np.testing.assert_allclose(errors, wanted, atol=1e-5)


def test_separation_is_the_least_and_the_mean_area_under_a_roc_curve():
    labels, scores = torch.arange(30) % 7 % 3, torch.rand(30, 3)
    scores[:10] = 0.5  # a tie is no separation
    wanted = [
        [(scores[labels == a, a, None] > scores[labels == b, a]).float().mean() for b in {0, 1, 2} - {a}]
        for a in range(3)
    ]
    wanted = torch.tensor([(min(areas), sum(areas) / 2) for areas in wanted])
    torch.testing.assert_close(crop_search._separation(scores, labels), wanted)


def products(classes, images, defects=0, mark=np.s_[:0], level=255, of=1, share=1):
    """A pattern for each class, amid clutter that a crop removes.

    `defects` further images show the first `of` patterns. A `share` of them has the `mark`, and the others
    have one in the centre.
    """
    random, samples = np.random.default_rng(0), []
    patterns = random.uniform(60, 190, (classes, 4, 4, 3)).repeat(3, 1).repeat(3, 2)
    for index in range(classes * images + defects):
        defect = index - classes * images
        pixels = random.uniform(40, 210, (8, 8, 3)).repeat(3, 0).repeat(3, 1)
        pixels[6:18, 6:18] = patterns[index % (classes if defect < 0 else of)] + random.normal(
            0, 20, (12, 12, 3)
        )
        if defect >= 0:
            pixels[mark if defect < share * defects else np.s_[9:15, 9:15]] = level
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "bmp")
        samples.append(Sample(str(index), file.getvalue(), "defect" if defect >= 0 else str(index % classes)))
    return samples


def choose(samples, outputs=2):
    """With a network whose features are the pixels."""
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 8, outputs))
    return crop_search.choose_crop(rl.Resized(network, rl.Muller(8, 24)), samples, 1536, 0, Reporter(False))


@pytest.mark.parametrize("classes, images", [(12, 30), (130, 12)])
def test_clutter_is_cropped_if_every_class_shows_in_the_centre(classes, images):
    assert choose(products(classes, images, 20, np.s_[9:15, 9:15])) is not None


@pytest.mark.parametrize(
    "defects",
    [
        {"mark": np.s_[:, :3], "of": 12},
        {"mark": np.s_[-3:]},
        {"mark": np.s_[:2, -2:]},
        {"mark": np.s_[0, 0], "level": 128},
        {"mark": np.s_[3:5]},
        {"mark": np.s_[:, :4], "share": 0.4, "defects": 100},
    ],
    ids=["left", "bottom", "corner", "too faint to see", "inside the widest crop", "a part of the class"],
)
def test_one_class_with_evidence_in_the_margin_keeps_the_image_whole(defects):
    assert choose(products(12, 30, **{"defects": 20} | defects)) is None


def test_the_search_sees_one_class_among_many():
    assert choose(products(130, 12, 12, np.s_[:3])) is None


def test_a_class_too_rare_to_judge_keeps_the_image_whole():
    samples = products(12, 30, 12, np.s_[9:15, 9:15])
    assert choose(samples[:-9]) is None
    assert choose(samples[:-9] + [sample._replace(source=b"damaged") for sample in samples[-9:]]) is None
    assert choose(samples[:-12], outputs=13) is None


@pytest.mark.parametrize(
    "crop, words",
    [
        ((0.15, 0.15, 0.85, 0.85), "keeps the central 70% of each side,"),
        ((0.17, 0.06, 0.83, 0.94), "keeps the central 66% of the height and 88% of the width,"),
        ((0, 0, 0.5, 0.5), "keeps 50% of each side,"),
    ],
)
def test_a_crop_is_described_by_both_sides(crop, words):
    assert words in crop_search.describe_crop(crop)


def test_fit_searches_only_for_muller_and_with_trained_weights(tmp_path, data, run, tiny_fit, monkeypatch):
    monkeypatch.setattr("resizelab.workflows.fitting.choose_crop", lambda *args: (0.1, 0.1, 0.9, 0.9))

    def crop(**settings):
        return rl.load(
            tiny_fit(data, tmp_path / "run", epochs=1, overwrite=True, **settings).folder
        ).resizer.spec.crop

    assert crop(start=run.folder) == (0.1, 0.1, 0.9, 0.9)
    assert crop(start=run.folder, resizer="muller-paper") is None
    assert crop(start=run.folder, resizer_options={"crop": 0.5}) == (0.25, 0.25, 0.75, 0.75)
    assert crop() is None
