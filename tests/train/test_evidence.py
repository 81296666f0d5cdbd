"""The choice among candidates, on made-up answers whose true losses are known."""

import numpy as np
import pytest
import torch

import resizelab as rl
from resizelab.workflows.shrinking.evidence import Answers, Evidence

MACS = [100, 50, 25, 12]
NOISE = [0.0, 0.35, 0.7, 1.3]  # what each candidate adds to the original's view of an image


def draw(count, seed, classes=5):
    """Labels, and the logits of the original and three ever worse candidates."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=count)
    seen = 2.6 * np.eye(classes)[labels] + random.normal(size=(count, classes))
    return labels, [2 * (seen + noise * random.normal(size=seen.shape)) for noise in NOISE]


def evidence_of(labels, logits, macs=MACS):
    answers = []
    for each in logits:
        ranked = np.sort(torch.tensor(each).softmax(1).numpy())
        answers.append(Answers(each.argmax(1), ranked[:, -1] - ranked[:, -2], each))
    return Evidence(answers, macs, np.broadcast_to(np.arange(logits[0].shape[1]), logits[0].shape), labels)


class Lookup(torch.nn.Module):
    def __init__(self, logits):
        super().__init__()
        self.logits = torch.tensor(logits)

    def forward(self, rows):
        return self.logits[rows]


def as_deployed(option, logits):
    """The classes and mean MACs of the real module."""
    if not option.thresholds:
        return logits[option.stages[0]].argmax(1), MACS[option.stages[0]]
    cascade = rl.Cascade([Lookup(logits[stage]) for stage in option.stages], option.thresholds)
    outputs, stages = cascade.answer(torch.arange(len(logits[0])))
    return outputs.argmax(1).numpy(), np.cumsum([MACS[stage] for stage in option.stages])[stages].mean()


@pytest.mark.parametrize("limit", [0.5, 2])
def test_the_loss_on_fresh_images_is_within_the_limit_on_average(limit):
    labels, logits = draw(20_000, 99)
    losses, costs = [], []
    for seed in range(10):
        classes, macs = as_deployed(evidence_of(*draw(300, seed)).within_loss(limit)[0], logits)
        losses.append(100 * np.mean(logits[0].argmax(1) == labels) - 100 * np.mean(classes == labels))
        costs.append(macs)
    assert limit / 4 < np.mean(losses) <= limit
    assert np.mean(costs) < 75


def test_a_cascade_meets_its_budget_on_fresh_images_and_beats_one_size():
    labels, logits = draw(20_000, 99)
    option = evidence_of(*draw(500, 0)).within_macs(45)[0]
    classes, macs = as_deployed(option, logits)
    assert option.thresholds and macs <= 45
    assert np.mean(classes == labels) > np.mean(logits[2].argmax(1) == labels) + 0.02


def test_without_labels_the_estimate_is_the_originals_own():
    _, logits = draw(200, 0)
    chances = torch.tensor(logits[0]).softmax(1).numpy()
    wanted = 100 * np.mean(chances.max(1) - chances[np.arange(200), logits[2].argmax(1)])
    assert evidence_of(None, logits).alone(2).loss == pytest.approx(wanted)


def test_a_candidate_that_wrecks_a_rare_class_is_out():
    labels, (original, *_) = draw(1000, 0)
    labels[labels == 4], labels[:8] = 0, 4
    original[np.arange(1000), labels] += 5
    blind = original - 100 * np.eye(5)[4]
    evidence = evidence_of(labels, [original, blind], [100, 10])
    assert evidence.alone(1).loss < 1
    assert evidence.harmed_class(evidence.alone(1)) == 4
    assert (1,) not in [option.stages for option in evidence.within_loss(5)]


@pytest.mark.parametrize(("changed", "holds"), [(4, True), (60, False)])
def test_many_changed_answers_are_doubted_even_if_each_looks_free(changed, holds):
    original = np.tile([0.001, 0.0], (400, 1))  # a toss-up for every image
    student = original.copy()
    student[:changed, 1] = 1
    evidence = evidence_of(None, [original, student], [100, 10])
    assert evidence.alone(1).loss < 0.01
    assert evidence.holds(1, points=1) == holds
