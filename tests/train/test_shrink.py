import json
import shutil

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from torchvision import datasets, models, transforms

import resizelab as rl
from resizelab.cli import main
from resizelab.cost import count_cost, count_macs
from resizelab.progress import Reporter
from resizelab.readers import read_classes
from resizelab.workflows.shrinking import candidates, running, search, timing
from resizelab.workflows.shrinking.distillation import TeacherOutputs
from resizelab.workflows.shrinking.evidence import Evidence, Option
from resizelab.workflows.shrinking.limits import Budget


@pytest.fixture(autouse=True)
def no_timing(monkeypatch):
    monkeypatch.setattr("resizelab.inference.scoring.measure_latency", lambda *args: 1.0)
    monkeypatch.setattr(
        "resizelab.workflows.shrinking.contenders.measure_latencies", lambda m, _: [1.0] * len(m)
    )
    monkeypatch.setattr(timing, "latencies_by_turns", lambda turns, **_: [1.0 + (turns[0]() or 0), 9.0])


@pytest.fixture
def no_export(monkeypatch):
    monkeypatch.setattr(timing.Stopwatch, "_export", lambda *args: None)


@pytest.fixture
def no_report(monkeypatch, no_export):
    monkeypatch.setattr(running, "write_report", lambda *args, **options: None)


@pytest.fixture(scope="module")
def teacher(data, tiny_fit, tmp_path_factory):
    settings = {"model": "test_resnet", "width": None, "pretrained": False, "size": 64, "work_size": 72}
    return tiny_fit(
        data, tmp_path_factory.mktemp("teacher") / "run", resizer="bilinear", epochs=8, **settings
    )


@pytest.fixture(scope="module")
def plenty(write_classes, tmp_path_factory):
    """60 images that no run has seen."""
    return write_classes(tmp_path_factory.mktemp("plenty"), 20, seed=5)


class MeanColour(torch.nn.Module):
    """Takes pixels from 0 to 1, is right at any size, and has its outputs in the order c, a, b."""

    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Conv2d(3, 3, 3, padding=1, bias=False)
        torch.nn.init.dirac_(self.mix.weight)
        self.head = torch.nn.Linear(3, 3, bias=False)
        self.head.weight.data = 20 * torch.eye(3)[[2, 0, 1]]

    def forward(self, images):
        return self.head(self.mix(images).mean((2, 3)))


OWN_STEPS = transforms.Compose([transforms.Resize(36), transforms.CenterCrop(32), transforms.ToTensor()])


def shrink_own(data, out, **settings):
    with pytest.warns(UserWarning, match="MeanColour"):
        return rl.shrink(
            MeanColour(), data, out=out, preprocess=OWN_STEPS, progress=False, **settings
        ).metrics


def test_the_command_writes_a_run_that_meets_its_budget(teacher, data, tmp_path, capsys):
    before = (teacher.folder / "model.safetensors").read_bytes()
    out = tmp_path / "small"
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, ["shrink", teacher.folder, data, "--budget", "50%", "--epochs", 3, "--out", out])))
    shown = capsys.readouterr()
    assert (stop.value.code, [path.name for path in tmp_path.iterdir()]) == (0, ["small"]), shown.err
    assert (teacher.folder / "model.safetensors").read_bytes() == before

    metrics, model = json.loads((out / "metrics.json").read_text()), rl.load(out)
    rows = metrics["shrink"]["candidates"]
    assert {"plain input", "plain input, trained"} <= {row["label"] for row in rows}
    assert all(row["outcome"] for row in rows)
    (won,) = (row for row in rows if row["chosen"])
    assert metrics["macs"] == won["macs"] <= teacher.metrics["macs"] / 2
    again = rl.evaluate(out, data)
    assert (again["value"], again["macs"], again["images"]) == (metrics["value"], metrics["macs"], 4)
    assert metrics["value"] > 60
    assert metrics["shrink"]["verdict"].startswith("An image takes")
    assert "in ONNX Runtime" in shown.out and "rests on only 5 images" in (out / "report.html").read_text()

    images = torch.rand(2, 3, 50, 61)
    session = onnxruntime.InferenceSession(out / "model.onnx")
    exported = session.run(None, {session.get_inputs()[0].name: images.numpy()})[0]
    np.testing.assert_allclose(exported, model(images).detach(), atol=5e-3)
    with pytest.raises(FileExistsError):
        rl.shrink(teacher.folder, data, "50%", out)


def test_an_own_module_keeps_its_pipeline_and_its_order_of_classes(plenty, tmp_path, no_report):
    metrics = shrink_own(datasets.ImageFolder(plenty), tmp_path / "out", max_loss=25)
    record = metrics["shrink"]
    assert (record["original"]["value"], metrics["value"], record["loss"]) == (100, 100, 0)
    assert metrics["macs"] == min(row["macs"] for row in record["candidates"])
    assert (record["choice_images"], metrics["images"]) == (30, 30)
    (prediction,) = rl.predict(tmp_path / "out", plenty / "a/0.png")
    assert prediction.classes[0][0] == "a"


def test_labels_that_the_model_only_guesses_go_unused(plenty, tmp_path, no_report, capsys):
    metrics = shrink_own(plenty, tmp_path / "out", max_loss=25, classes=list("abc"))
    assert (metrics["metric"], metrics["value"]) == ("agreement", 100)
    assert "gets 0% of the labels right" in capsys.readouterr().err


def test_too_few_images_are_named_by_number(plenty, tmp_path, no_report, capsys):
    with pytest.raises(ValueError, match=r"loss of 1 point takes 300 held-out images, and .* gives 60"):
        rl.shrink(MeanColour(), plenty, out=tmp_path / "out", preprocess=OWN_STEPS)
    assert not list(tmp_path.iterdir())
    metrics = shrink_own(plenty, tmp_path / "out", budget="50%")
    assert "Nothing is trained: that takes 200 images" in capsys.readouterr().err
    assert not any("trained" in row["label"] for row in metrics["shrink"]["candidates"])


def test_the_reported_images_play_no_part_in_the_choice(teacher, plenty, tmp_path, monkeypatch, no_report):
    looked_at, open_book = [], search.Search.open_book
    monkeypatch.setattr(search.Search, "open_book", lambda s, x: looked_at.append(x) or open_book(s, x))
    timed, time = [], timing.Stopwatch.time
    monkeypatch.setattr(timing.Stopwatch, "time", lambda *args: timed.append(len(looked_at)) or time(*args))
    trained, train = [], running.train
    monkeypatch.setattr(running, "train", lambda *args: trained.extend(args[1].dataset.train) or train(*args))
    rl.shrink(teacher.folder, plenty, "50%", tmp_path / "out", epochs=1, progress=False)
    training, choice, report = ({sample.name for sample in each} for each in (trained, *looked_at))
    assert len(training) + len(choice) + len(report) == len(training | choice | report) == 60
    assert set(timed) == {1}


def test_each_student_goes_on_from_the_larger_one_before_it(
    teacher, plenty, tmp_path, monkeypatch, no_report
):
    train, seen = running.train, []

    def watched(model, *others):
        before = model.backbone.fc.weight.clone()
        result = train(model, *others)
        seen.append((before, model.backbone.fc.weight.clone()))
        return result

    students = (candidates.Design((side, side), trained=True) for side in (48, 32))
    monkeypatch.setattr(search.Search, "next_student", lambda *_: next(students, None))
    monkeypatch.setattr(running, "train", watched)
    rl.shrink(teacher.folder, plenty, out=tmp_path / "out", max_loss=100, epochs=1, progress=False)
    (first_start, first_end), (second_start, _) = seen
    assert not torch.equal(first_start, first_end)
    assert torch.equal(first_start, rl.load(teacher.folder).backbone.fc.weight)
    assert torch.equal(second_start, first_end)


def test_weights_are_taken_over_by_a_network_that_checks_their_version():
    larger, student = (models.MNASNet(0.25, num_classes=classes) for classes in (3, 2))
    head = student.classifier[1].weight.clone()
    running._take_over(student, dict(larger.state_dict()))
    assert torch.equal(student.layers[0].weight, larger.layers[0].weight)
    assert torch.equal(student.classifier[1].weight, head)


def test_training_never_makes_it_worse(teacher, plenty, tmp_path, monkeypatch, no_report):
    build = candidates.Designs.build

    def spoil_the_students(designs, design):
        model = build(designs, design)
        if design.trained:
            torch.nn.init.zeros_(model.backbone.fc.weight)
        return model

    monkeypatch.setattr(candidates.Designs, "build", spoil_the_students)
    result = rl.shrink(teacher.folder, plenty, "90%", tmp_path / "out", epochs=1, lr=0, progress=False)
    rows = result.metrics["shrink"]["candidates"]
    students = [row for row in rows if "trained" in row["label"]]
    assert students and all(row["outcome"].startswith("harms") for row in students)
    assert result.metrics["value"] > 60


@pytest.mark.parametrize("cause", ["cheaper", "faster"])
def test_where_nothing_holds_nothing_is_written(plenty, tmp_path, monkeypatch, no_report, cause):
    class NeedsItsSize(MeanColour):
        def forward(self, images):
            return super().forward(images).roll(int(images.shape[2] < 32 and cause == "cheaper"), 1)

    monkeypatch.setattr(timing, "latencies_by_turns", lambda turns, **_: [99.0, 1.0])
    with pytest.raises(ValueError, match=f"Nothing within a loss of 25 points is {cause}"):
        rl.shrink(NeedsItsSize(), plenty, out=tmp_path / "out", max_loss=25, preprocess=OWN_STEPS)
    assert not list(tmp_path.iterdir())


def test_an_own_model_learns_from_unlabelled_images(teacher, data, tmp_path, no_report):
    (loose := tmp_path / "loose").mkdir()
    for index, file in enumerate(sorted(data.glob("train/*/*.png"))):
        shutil.copy(file, loose / f"{index}.png")
    network = torch.nn.Sequential(rl.load(teacher.folder).backbone).requires_grad_(False)
    weights = [parameter.clone() for parameter in network.parameters()]
    steps = rl.Preprocess((64, 64), mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    with pytest.warns(UserWarning, match="backbone=network"):
        result = rl.shrink(network, loose, 0.4, tmp_path / "out", preprocess=steps, epochs=3, batch_size=4)
    assert (result.metrics["metric"], result.metrics["shrink"]["original"]["value"]) == ("agreement", 100)
    assert result.metrics["value"] > 60
    assert "only an estimate" in result.metrics["shrink"]["verdict"]
    assert all(map(torch.equal, weights, network.parameters()))


def test_several_budgets_give_a_curve_and_continue(teacher, data, tmp_path, monkeypatch, no_export):
    call = (teacher.folder, data, "60%,1.0MMAC", tmp_path / "curve")
    assert not rl.shrink(*call, epochs=2, time_limit=0, progress=False).runs
    first = rl.shrink(*call, epochs=2, progress=False)
    results = json.loads((tmp_path / "curve/results.json").read_text())
    assert [entry["arm"] for entry in results] == ["original", "plain", "shrunk", "plain", "shrunk"]
    assert results[-1]["macs"] <= 1e6
    assert "against MACs" in (tmp_path / "curve/report.html").read_text()
    monkeypatch.setattr(running, "train", None)
    assert rl.shrink(*call, epochs=2, progress=False).runs == first.runs
    with pytest.raises(FileExistsError):
        rl.shrink(*call, epochs=3, progress=False)


def test_a_call_that_died_after_saving_is_finished_by_the_next(
    teacher, data, tmp_path, monkeypatch, no_export
):
    call = (teacher.folder, data, "50%", tmp_path / "out")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(running, "write_report", None)
        rl.shrink(*call, epochs=0, progress=False)
    assert rl.shrink(*call, epochs=0, progress=False).metrics
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out/report.html").exists()


def test_changed_pixels_are_seen(teacher, write_classes, tmp_path, no_report):
    call = (teacher.folder, write_classes(tmp_path / "data", 3, seed=3), "60%,40%", tmp_path / "out")
    rl.shrink(*call, epochs=0, progress=False)
    write_classes(tmp_path / "data", 3, seed=4)
    with pytest.raises(FileExistsError):
        rl.shrink(*call, epochs=0, progress=False)


@pytest.mark.parametrize("budget", ["0.2MB", "0.5ms"])
def test_memory_and_latency_budgets_hold_for_every_image(
    teacher, plenty, tmp_path, monkeypatch, no_report, budget
):
    def clock(models, size, **_):  # the machine is three times as busy as when the original was first timed
        return [3 * count_macs(model, size) / teacher.metrics["macs"] for model in models]

    monkeypatch.setattr(candidates, "measure_latency", lambda *args: 1.0)
    monkeypatch.setattr(candidates, "measure_latencies", clock)
    metrics = rl.shrink(teacher.folder, plenty, budget, tmp_path / "out", epochs=0, progress=False).metrics
    model = rl.load(tmp_path / "out")
    assert isinstance(model, rl.Resized)
    assert count_cost(model, 72).memory <= 2e5 if budget == "0.2MB" else 0.2 < metrics["latency_ms"] <= 0.5


def test_a_transformer_gets_whole_patches_and_merged_tokens_that_train(plenty, tmp_path, no_report):
    original = rl.Resized(timm.create_model("test_vit", img_size=96, num_classes=3), rl.Muller(96, layers=0))
    merged, plain = candidates.Designs(original, (96, 96)).largest_within(Budget("50%"))
    assert (plain.size, merged.schedule is None) == ((64, 64), False)
    result = rl.shrink(original, plenty, "50%", tmp_path / "out", classes=list("abc"), epochs=1, batch_size=8)
    assert "merged tokens, trained" in [
        row["label"].replace(", MULLER", "") for row in result.metrics["shrink"]["candidates"]
    ]
    assert rl.evaluate(tmp_path / "out", plenty)["macs"] <= count_macs(original, (31, 37)) * 0.6


def test_the_originals_outputs_are_held_once(plenty):
    samples = read_classes(plenty).train
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3, 1000))
    with torch.profiler.profile(profile_memory=True) as profile:
        teacher = TeacherOutputs(rl.Resized(network, rl.Muller(1)), samples * 40, Reporter(False))
    sizes = [event.self_cpu_memory_usage for event in profile.events()]
    assert [size for size in sizes if size > teacher.rows.nbytes / 4] == [2400 * 1003 * 2]


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"budget": ["50%", "120%"]}, "already meets"),
        ({"budget": ["50%", "0.01%"]}, "out of reach"),
        ({"budget": ["50%", "half"]}, "Cannot read the budget"),
        ({"budget": "50%", "max_loss": 1}, "not both"),
        ({"max_loss": -1}, "max_loss must be"),
    ],
)
def test_a_bad_limit_leaves_nothing_behind(teacher, data, tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        rl.shrink(teacher.folder, data, out=tmp_path / "out", progress=False, **settings)
    assert not list(tmp_path.iterdir())


def test_a_network_of_one_size_is_told_so(data, tmp_path):
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 3))
    with pytest.raises(ValueError, match="fixed input size"):
        rl.shrink(network, data, "50%", tmp_path / "out", preprocess=OWN_STEPS)


def test_the_original_is_never_replaced(teacher, data):
    with pytest.raises(ValueError, match="would be replaced"):
        rl.shrink(teacher.folder, data, "50%", teacher.folder, overwrite=True)


def test_a_models_pixel_range_and_split_folders_are_kept(teacher, data, tmp_path, no_report):
    for split in ("train", "val"):
        shutil.copytree(data / "train/a" if split == "train" else data / "val/b", tmp_path / "loose" / split)
    (tmp_path / "loose/val/broken.png").touch()
    resizer = rl.Muller(64, 72, layers=1, value_range=(0, 255), params=[[-1, 0]])
    model = rl.Resized(rl.load(teacher.folder).backbone, resizer)
    metrics = rl.shrink(model, tmp_path / "loose", "50%", tmp_path / "out", epochs=1, progress=False).metrics
    stages = getattr(shrunk := rl.load(tmp_path / "out"), "stages", [shrunk])
    assert {stage.resizer.spec.value_range for stage in stages} == {(0, 255)}
    assert metrics["images"] + metrics["shrink"]["choice_images"] == 3
    assert sum("broken.png" in line for line in metrics["unreadable"]) == 1


@pytest.mark.parametrize("kind", ["is a cascade", "merges tokens"])
def test_fit_cannot_start_from_what_it_would_not_build(data, tmp_path, monkeypatch, no_report, kind):
    def ranked(self, limit):
        merged = next(number for number, design in enumerate(self.candidates) if design.schedule)
        return [Option((merged, 0), (0.1,), 0, 1) if "cascade" in kind else Option((merged,), (), 0, 1)]

    monkeypatch.setattr(search.Search, "ranked", ranked)
    original = rl.Resized(timm.create_model("test_vit", img_size=64, num_classes=3), rl.Muller(64, layers=0))
    rl.shrink(original, data, "70%", tmp_path / "small", classes=list("abc"), epochs=0, progress=False)
    with pytest.raises(ValueError, match=f"small {kind}, .* the run that it was made from"):
        rl.fit(data, "test_vit", 64, tmp_path / "next", start=tmp_path / "small")


@pytest.mark.parametrize(("jpeg_quality", "offered"), [(None, {True}), (60, {False})])
def test_a_model_for_jpeg_thumbnails_gets_no_cascade(
    plenty, tmp_path, monkeypatch, no_report, jpeg_quality, offered
):
    asked, within_loss = set(), Evidence.within_loss
    monkeypatch.setattr(Evidence, "within_loss", lambda *args: asked.add(args[2]) or within_loss(*args))
    original = rl.Resized(MeanColour(), rl.Muller(32, layers=0), jpeg_quality=jpeg_quality)
    with pytest.warns(UserWarning, match="MeanColour"):
        rl.shrink(original, plenty, out=tmp_path / "small", max_loss=25, classes=list("cab"), progress=False)
    assert asked == offered
