import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

import resizelab as rl
from resizelab.cli import main
from resizelab.thumbnail.batch import write_thumbnails
from resizelab.thumbnail.make import resolve_resizer
from resizelab.thumbnail.plan import Job


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rl.save(rl.Muller(16, work_size=32, params=[[1.7, 0.05], [-6, 0]]), "r.json")


@pytest.fixture
def run(capsys):
    def run(*args):
        with pytest.raises(SystemExit) as stop:
            main(["thumbnail", "--resizer", "r.json", *args])
        return stop.value.code, capsys.readouterr().err.splitlines()

    return run


def photos(*names, size=(30, 20)):
    """Write flat images, each of its own grey, and return those greys."""
    greys = [20 + 25 * index for index in range(len(names))]
    for name, grey in zip(names, greys, strict=True):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (grey,) * 3).save(name)
    return greys


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_default_format_keeps_the_exact_pixels_and_the_relative_path(run, picture):
    Path("in/cats").mkdir(parents=True)
    Image.fromarray(picture).save("in/cats/Tom.v2.JPEG")
    assert run("in", "--out", "out") == (0, [])
    assert contents("out").keys() == {"cats/Tom.v2.png"}
    with Image.open("out/cats/Tom.v2.png") as got:
        np.testing.assert_array_equal(got, rl.make_thumbnail("in/cats/Tom.v2.JPEG", "r.json"))


@pytest.mark.parametrize(("image_format", "name"), [("png", "a.png"), ("jpeg", "a.jpg"), ("webp", "a.webp")])
def test_formats_carry_no_metadata(run, picture, image_format, name):
    tags = Image.Exif()
    tags[0x013B] = "private"
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(picture).save("a.jpg", exif=tags, icc_profile=profile, comment="private", xmp=b"private")
    assert run("a.jpg", "--out", "out", "--format", image_format, "--size", "24") == (0, [])
    assert b"private" not in contents("out")[name]
    with Image.open(f"out/{name}") as got:
        assert (got.format.lower(), got.size) == (image_format, (24, 24))
        assert not got.getexif() and "icc_profile" not in got.info


def test_sources_with_one_stem_all_survive(run):
    names = ["in/a.jpg", "in/a.png", "in/a.jpg.bmp", "in/b.png", "in/B.bmp"]
    photos(*names)
    assert run("in", "--out", "out") == (0, [])
    targets = ["a.jpg.2.png", "a.png.png", "a.jpg.png", "b.png.png", "B.bmp.png"]
    assert contents("out").keys() == set(targets)
    for source, target in zip(names, targets, strict=True):
        with Image.open(f"out/{target}") as got:
            np.testing.assert_array_equal(got, rl.make_thumbnail(source, "r.json"))


def test_several_and_overlapping_sources_are_each_done_once(run):
    photos("data/train/x/a.jpg", "data/val/x/a.jpg", "data/val/.b.jpg")
    sources = ["data/train", "data/train/x", "data/val/x/../x/a.jpg", "data/val", "data/val/.b.jpg"]
    assert run(*sources, "--out", "out") == (0, [])
    assert contents("out").keys() == {"train/x/a.png", "val/x/a.png", "val/.b.png"}


def test_bad_files_are_named_and_the_rest_go_on(run):
    photos("in/a.jpg", "in/z.jpg")
    Path("in/half [red]\x1b[2J.jpg").write_bytes(Path("in/a.jpg").read_bytes()[:300])
    Path("in/link.jpg").symlink_to("nowhere")
    status, errors = run("in", "in/missing.jpg", "--out", "out")
    assert (status, len(errors)) == (1, 3)
    for name in ("half [red]\\x1b[2J.jpg", "link.jpg", "missing.jpg"):
        assert any(name in line for line in errors)
    assert contents("out").keys() == {"a.png", "z.png"}


def test_output_inside_a_source_is_not_read_again(run):
    photos("in/a.jpg")
    for _ in range(2):
        assert run("in", "--out", "in/small") == (0, [])
    assert contents("in").keys() == {"a.jpg", "small/a.png"}


@pytest.mark.parametrize(
    "args",
    [
        ["in", "--out", "in"],
        ["in", "--out", "alias"],
        ["in/a.png", "--out", "alias"],
        ["in/a.png", "in/in/a.png", "--out", "in/in"],
        ["in", "--out", "."],
    ],
)
def test_a_source_is_never_overwritten(run, args):
    photos("in/a.png", "in/in/a.png", size=(16, 16))
    Path("alias").symlink_to("in")
    before = contents("in")
    status, errors = run(*args, "--overwrite")
    assert status == 1 and "--out" in errors[0]
    assert before.items() <= contents("in").items()


def test_no_other_file_is_replaced_unasked(run):
    photos("in/a.jpg", "in/b.jpg")
    photos("out/a.png")
    photos("out/b.png", size=(16, 16))
    before = contents("out")
    status, errors = run("in", "--out", "out")
    assert status == 1 and len(errors) == 2 and all("--overwrite" in error for error in errors)
    assert contents("out") == before
    assert run("in", "--out", "out", "--overwrite") == (0, [])
    assert not before.items() & contents("out").items()
    assert run("in", "--out", "out") == (0, [])


def test_jobs_are_taken_as_they_are_needed():
    photos("a.png")
    jobs = (Job(Path("a.png"), Path(f"out/{index}.png")) for index in range(100_000))
    outcomes = write_thumbnails(jobs, resolve_resizer("r.json"), "png")
    assert next(outcomes) is None
    outcomes.close()
    assert len(list(jobs)) > 95_000


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        (["a.jpg"], 2, "--out"),
        (["a.jpg", "--out", "out", "--size", "big"], 2, "integer"),
        (["a.jpg", "--out", "out", "--format", "gif"], 2, "webp"),
        (["a.jpg", "--out", "out", "--resizer", "a.jpg"], 1, "not a resizelab resizer"),
        (["a.jpg", "--out", "r.json"], 1, "is a file"),
        (["empty", "--out", "out"], 1, "No images"),
    ],
)
def test_an_error_is_one_line(run, args, status, cause):
    photos("a.jpg")
    Path("empty").mkdir()
    got, errors = run(*args)
    assert (got, len(errors)) == (status, 1) and cause in errors[0]
    assert not Path("out").exists()


def test_a_command_that_needs_torch_says_how_to_install_it():
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from resizelab.cli import main; main(['predict', '.', 'r.json'])"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1 and 'pip install ".[train]"' in result.stderr
