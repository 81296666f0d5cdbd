"""Estimate what each candidate, and each cascade of them, loses and costs. It needs only stored answers.

Counting mistakes on a few hundred images is too noisy to tell a loss of one point from two. So each answer is
credited with the probability that it is right. With labels, that comes from a blend of all their logits,
fitted to the labels. Without labels, it is the original's own probability.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]

SHORTLIST = 16  # the original's likeliest classes for an image; no other counts as possibly right

_MOST_STAGES = 3
_PASSED_ON = np.linspace(0.025, 0.8, 32)  # shares of the images, which give the thresholds to try
_LEAST_STEP = 1.5  # a later stage costs at least this many times the one before
_DOUBT = 4.0  # the log-likelihood that a candidate must add for each unit of its weight in the blend
_STAGE_MACS, _STAGE_POINTS = 1.1, 0.2  # what a further stage must gain to be worth having


class Answers(NamedTuple):
    """One model's, with a row for each image."""

    classes: Integers
    gaps: Floats  # between its two top probabilities
    logits: Floats  # for the classes on the shortlist

    def of(self, images: Integers) -> "Answers":
        return Answers(self.classes[images], self.gaps[images], self.logits[images])


class Option(NamedTuple):
    """One candidate, or a cascade of several."""

    stages: tuple[int, ...]  # the candidates' numbers, the cheapest first
    thresholds: tuple[float, ...]
    loss: float  # estimated, in points
    macs: float  # on average


class _Sweep(NamedTuple):
    """One chain of candidates under many thresholds. The other arrays are (thresholds, images)."""

    chain: tuple[int, ...]
    thresholds: Floats
    losses: Floats
    changed: NDArray[np.bool_]  # the answer is not the original's
    macs: Floats


class Evidence:
    """`answers[0]` is the original's. `labels` are class numbers, or None."""

    def __init__(
        self, answers: Sequence[Answers], macs: Sequence[float], shortlist: Integers, labels: Integers | None
    ) -> None:
        self._answers, self._macs = answers, np.array(macs, float)
        self._truth = answers[0].classes if labels is None else labels
        logits = np.stack([each.logits for each in answers]).astype(float)
        chances = softmax(
            logits[0] if labels is None else _blended(logits, shortlist == labels[:, None]), axis=1
        )
        credits = np.stack([(chances * (shortlist == each.classes[:, None])).sum(1) for each in answers])
        self._losses = 100 * (credits[0] - credits)  # (candidates, images)
        self._changed = np.stack([each.classes != answers[0].classes for each in answers])

    def alone(self, candidate: int) -> Option:
        return Option((candidate,), (), float(self._losses[candidate].mean()), float(self._macs[candidate]))

    def loss_and_interval(self, option: Option) -> tuple[float, float]:
        """The 95% interval covers the luck of the images, not how well the probabilities are judged."""
        losses = np.choose(self.exits(option), self._losses[list(option.stages)])
        return float(losses.mean()), 1.96 * float(_standard_error(losses))

    def holds(self, candidate: int, points: float) -> bool:
        return bool(_cautious(self._losses[candidate], self._changed[candidate]) <= points)

    def within_loss(self, points: float, cascade: bool = True) -> list[Option]:
        """The cheapest way for each chain of candidates to lose at most that much, cheapest first."""
        found = []
        for sweep in map(self._sweep, self._chains(_MOST_STAGES if cascade else 1)):
            macs = sweep.macs.mean(1)
            allowed = (_cautious(sweep.losses, sweep.changed) <= points) & (macs < self._macs[0])
            found += self._first_harmless(sweep, allowed, macs)
        return sorted(found, key=lambda option: option.macs * _STAGE_MACS ** len(option.stages))

    def within_macs(self, most: float, cascade: bool = True) -> list[Option]:
        """The most accurate way for each chain of candidates to cost at most that on average, best first."""
        found = []
        for sweep in map(self._sweep, self._chains(_MOST_STAGES if cascade else 1)):
            allowed = sweep.macs.mean(1) + 2 * _standard_error(sweep.macs) <= most
            found += self._first_harmless(sweep, allowed, sweep.losses.mean(1))
        return sorted(found, key=lambda option: option.loss + _STAGE_POINTS * len(option.stages))

    def exits(self, option: Option) -> Integers:
        """The stage that answers each image."""
        return _exits([self._answers[stage] for stage in option.stages], np.array([option.thresholds]))[0]

    def classes(self, option: Option) -> Integers:
        """The answer for each image."""
        return np.choose(self.exits(option), [self._answers[stage].classes for stage in option.stages])

    def harmed_class(self, option: Option) -> int | None:
        """A class that loses half of its recall, or a fifth of its images beyond any doubt."""
        answers = self.classes(option)
        before, after = self._answers[0].classes == self._truth, answers == self._truth
        images, hits, lost, won = (
            np.bincount(self._truth, weights) for weights in (None, before, before & ~after, after & ~before)
        )
        net = lost - won
        is_halved = ((net >= 4) & (net >= hits / 2)) | ((net >= 3) & (net == hits))
        is_harmed = is_halved | ((net >= images / 5) & (net > 3 * np.sqrt(lost + won)))
        return int(np.argmax(is_harmed * net)) if is_harmed.any() else None

    def _chains(self, most: int) -> Iterator[tuple[int, ...]]:
        """Each candidate alone, and cascades of those that no cheaper one beats."""
        by_cost = sorted(range(len(self._answers)), key=lambda candidate: self._macs[candidate])
        yield from ((candidate,) for candidate in by_cost)
        losses = self._losses.mean(1)
        best = [
            c for rank, c in enumerate(by_cost) if c == 0 or losses[c] <= losses[by_cost[: rank + 1]].min()
        ]
        for length in range(2, most + 1):
            for chain in combinations(best, length):
                if all(self._macs[b] >= _LEAST_STEP * self._macs[a] for a, b in pairwise(chain)):
                    yield chain

    def _sweep(self, chain: tuple[int, ...]) -> _Sweep:
        stages = [self._answers[stage] for stage in chain]
        shares = _PASSED_ON[:: max(1, len(chain) - 1)]
        thresholds = np.array(list(product(*(np.quantile(stage.gaps, shares) for stage in stages[:-1]))))
        exits = _exits(stages, thresholds)
        losses, changed = (np.choose(exits, each[list(chain)]) for each in (self._losses, self._changed))
        return _Sweep(chain, thresholds, losses, changed, self._macs[list(chain)].cumsum()[exits])

    def _first_harmless(self, sweep: _Sweep, allowed: NDArray[np.bool_], rank: Floats) -> list[Option]:
        for row in sorted(np.flatnonzero(allowed), key=rank.__getitem__):
            loss, macs = float(sweep.losses[row].mean()), float(sweep.macs[row].mean())
            option = Option(sweep.chain, tuple(sweep.thresholds[row].tolist()), loss, macs)
            if self.harmed_class(option) is None:
                return [option]
        return []


def _exits(stages: Sequence[Answers], thresholds: Floats) -> Integers:
    """For each row of thresholds, as `Cascade` would decide."""
    goes_on = np.ones((len(thresholds), len(stages[0].gaps)), bool)
    exits = np.zeros(goes_on.shape, np.int64)
    for stage, threshold in zip(stages, thresholds.T, strict=False):
        goes_on &= stage.gaps < threshold[:, None]
        exits += goes_on
    return exits


def _standard_error(values: Floats) -> Floats:
    """Of the mean over images, which are the last axis."""
    return values.std(-1) / math.sqrt(values.shape[-1])


def _cautious(losses: Floats, changed: NDArray[np.bool_]) -> Floats:
    """The luckiest of many options gets chosen, so add the standard error that counting mistakes would have.

    The credits' own spread is too small for that, since the blend is fitted to the very same images. One
    change more than was seen stands for those that these images happened not to show.
    """
    return losses.mean(-1) + 100 * np.sqrt(changed.sum(-1) + 1) / losses.shape[-1]


def _blended(logits: Floats, is_label: NDArray[np.bool_]) -> Floats:
    """The mix of all models' logits, with no negative weight, under which the labels are likeliest."""
    own = np.eye(len(logits))[0]  # a weak pull towards the original's decides where labels are few
    listed = is_label.any(1)
    known, is_label = logits[:, listed], is_label[listed]

    def error(weights: Floats) -> tuple[float, Floats]:
        log_chances = log_softmax(np.tensordot(weights, known, 1), axis=1)
        slope = np.tensordot(known, np.exp(log_chances) - is_label, 2)
        penalty = np.square(weights - own).sum() + _DOUBT * weights[1:].sum()
        return penalty - log_chances[is_label].sum(), slope + 2 * (weights - own) + _DOUBT * (1 - own)

    fitted = minimize(error, own, jac=True, bounds=[(0, None)] * len(own))
    return np.tensordot(fitted.x, logits, 1)
