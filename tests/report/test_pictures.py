"""Source, default, learned and difference."""

import re

import numpy as np
import pytest
from PIL import Image

import resizelab as rl
from resizelab.report import write_report


@pytest.fixture(autouse=True)
def _no_charts(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, file, **__: file.write(b"<svg/>"))


def names(page):
    return [alt.removeprefix("Source: ") for alt in page.pictures if alt.startswith("Source: ")]


def test_they_are_the_thumbnails_and_their_stated_difference(tmp_path, write_run, write_photo, read_page):
    run, photo = write_run(tmp_path / "run"), write_photo(tmp_path / "a.png", size=(40, 40))
    page = read_page(write_report(run, images=[photo]))
    default, learned = (
        page.pictures["Default: a.png"].astype(int),
        page.pictures["Learned: a.png"].astype(int),
    )
    gain = int(re.search(r"amplified (\d+) times", page.text)[1])

    np.testing.assert_array_equal(page.pictures["Source: a.png"], Image.open(photo))
    np.testing.assert_array_equal(learned, rl.make_thumbnail(photo, run))
    np.testing.assert_allclose(default, Image.open(photo).resize((16, 16), Image.Resampling.BILINEAR), atol=1)
    difference = page.pictures[f"Difference \N{MULTIPLICATION SIGN}{gain}: a.png"]
    np.testing.assert_array_equal(difference, np.clip(128 + gain * (learned - default), 0, 255))
    assert np.isin(difference, (0, 255)).mean() < 0.02


def test_held_out_images_come_first_and_unreadable_ones_are_passed(
    tmp_path, write_run, write_photo, read_page
):
    write_photo(tmp_path / "data/train/a/0.png")
    for index in range(9):
        write_photo(tmp_path / f"data/Val/a/{index}.png", index)
    (tmp_path / "data/Val/a/4.png").write_bytes(b"")
    page = read_page(write_report(write_run(tmp_path / "run", data="data")))
    assert names(page) == ["a/1.png", "a/5.png", "a/7.png"]
    assert "These held-out images" in page.text


def test_images_of_unsplit_data_are_not_called_held_out(tmp_path, write_run, write_photo, read_page):
    write_photo(tmp_path / "data/a/0.png")
    page = read_page(write_report(write_run(tmp_path / "run", data="data")))
    assert names(page) == ["a/0.png"]
    assert "These held-out images" not in page.text


@pytest.mark.parametrize("data", ["gone", "list.csv"])
def test_without_image_files_it_draws_a_chart(data, tmp_path, write_run, write_photo, read_page):
    (tmp_path / "list.csv").touch()
    write_photo(tmp_path / "private.png")
    assert names(read_page(write_report(write_run(tmp_path / "run", data=data)))) == ["Test chart"]


def test_an_aliased_run_shows_its_aliased_source(tmp_path, write_run, write_photo, read_page):
    run, photo = (
        write_run(tmp_path / "run", settings={"aliased": True}),
        write_photo(tmp_path / "a.png", 0, (120, 120)),
    )
    page = read_page(write_report(run, images=[photo]))
    np.testing.assert_array_equal(page.pictures["Source: a.png"], np.array(Image.open(photo))[1::3, 1::3])


def test_a_large_output_is_cut_and_not_shrunk(tmp_path, write_run, write_photo, read_page):
    run, photo = write_run(tmp_path / "run", size=300), write_photo(tmp_path / "a.png")
    page = read_page(write_report(run, images=[photo]))
    np.testing.assert_array_equal(
        page.pictures["Learned: a.png"], rl.make_thumbnail(photo, run)[22:278, 22:278]
    )
    assert "cut to the middle" in page.text


def test_a_fixed_resizer_shows_only_named_images(tmp_path, write_run, write_photo, read_page):
    photo = write_photo(tmp_path / "data/a.png")
    run = write_run(tmp_path / "run", "sharpen", data="data")
    assert not read_page(write_report(run)).pictures
    assert "Resized: a.png" in read_page(write_report(run, images=[photo])).pictures


def test_a_cnn_that_cannot_be_run_says_why(tmp_path, write_run, read_page):
    run = write_run(tmp_path / "run", "cnn")
    assert "weights were not kept" in read_page(write_report(run, resize=pytest.fail)).text
    (run / "model.safetensors").touch()
    page = read_page(write_report(run))
    assert "given torch" in page.text
    assert not page.pictures


def test_a_bad_image_is_named_and_nothing_is_written(tmp_path, write_run):
    run = write_run(tmp_path / "run")
    (tmp_path / "notes.jpg").write_text("no image")
    with pytest.raises(OSError, match=r"Cannot read .*notes\.jpg"):
        write_report(run, images=[tmp_path / "notes.jpg"])
    with pytest.raises(TypeError, match="list of files"):
        write_report(run, images="a.png")
    assert not (run / "report.html").exists()
