"""Screen the untouched candidates, say which student is worth training next, and rank what holds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from torch import Tensor

from ..._core import Crop
from ...nn import Cascade, Resized
from ...progress import Reporter
from ...readers import Sample, read_source
from ...train import choose_crop
from ..ladder import batch_norms, norm_inputs, refreshed
from .answers import AnswerBook
from .candidates import Design, Designs
from .evidence import Evidence, Option
from .limits import Budget, Limit, MaxLoss
from .splits import Splits

_FIRST_STUDENT = 0.4  # of the original's MACs
_STEP = 2  # from one student's MACs to the next one's
_MOST_STUDENTS = 3
_LEAST_USEFUL = 0.15  # of the MACs; without training, anything cheaper is no use even as a first stage
_IMAGES_FOR_STATISTICS = 48
_NEGLIGIBLE = 0.3  # points


class Search:
    """It looks at the training images and the choice split, and never at the images that are reported on."""

    evidence: Evidence  # on all candidates so far, from `screen` on

    def __init__(
        self, designs: Designs, splits: Splits, crop_images: int, seed: int, reporter: Reporter
    ) -> None:
        self.designs, self.splits, self.reporter = designs, splits, reporter
        self.candidates: dict[Design, Resized] = {designs.own: designs.original}
        self._crop_images, self._seed = crop_images, seed
        self._largest: dict[Budget, list[Design]] = {}
        self._students: dict[Limit, list[Design]] = {}

    def check(self, limits: Sequence[Limit]) -> None:
        """Raise, before any long work, if a budget cannot be met or is met already."""
        self._largest = {
            limit: self.designs.largest_within(limit) for limit in limits if isinstance(limit, Budget)
        }

    def screen(self) -> None:
        wanted = [*self.designs.untouched(), *(design for each in self._largest.values() for design in each)]
        self.reporter.status(f"Trying smaller inputs on {len(self.splits.choice):,} images, without training")
        self.add({design: self.designs.build(design) for design in wanted})
        if batch_norms(self.designs.original) and not self.splits.training.dataset.train:
            self._refresh_statistics()

    def _refresh_statistics(self) -> None:
        """Training would do better. New statistics matter most at small sizes, so go up while they help."""
        samples = self.book.samples[:: max(1, len(self.book.samples) // _IMAGES_FOR_STATISTICS)]

        def thumbnails(model: Resized) -> np.ndarray:
            return np.stack([self.book.predictor(model).thumbnail(read_source(s.source)) for s in samples])

        moments = norm_inputs(self.designs.original, thumbnails(self.designs.original))
        useful = (d for d in self.candidates if not d.refreshed and _LEAST_USEFUL <= self._share(d) < 1)
        for design in sorted(useful, key=self.designs.macs):
            other, model = replace(design, refreshed=True), self.candidates[design]
            if (new := refreshed(model, thumbnails(model), moments)) is None:
                return
            self.add({other: new})
            before, after = (self.evidence.alone(self._number(each)).loss for each in (design, other))
            if after > before - _NEGLIGIBLE:
                return

    def add(self, models: dict[Design, Resized]) -> None:
        new = {design: model for design, model in models.items() if design not in self.candidates}
        self.book.add(list(new.values()))
        self.candidates |= new
        self.evidence = self.book.evidence(list(map(self.designs.macs, self.candidates)))
        for design in new:
            loss = self.evidence.alone(self._number(design)).loss
            self.reporter.status(
                f"  {design.name}: {self._share(design):.0%} of the MACs, loses about {loss:.1f}"
            )

    @cached_property
    def book(self) -> AnswerBook:
        return self.open_book(self.splits.choice)

    def open_book(self, samples: Sequence[Sample]) -> AnswerBook:
        classes = self.splits.classes if self.splits.has_labels else None
        return AnswerBook(self.designs.original, samples, classes, self.designs.input_size, self.reporter)

    def ranked(self, limit: Limit) -> list[Option]:
        """What meets the limit and harms no class, best first. Where all harm one, a budget comes first."""
        evidence = self.evidence
        if isinstance(limit, MaxLoss):
            return evidence.within_loss(limit.points, self._may_cascade(limit))
        fitting = [n for n, design in enumerate(self.candidates) if n and self.designs.fits(design, limit)]
        alone = sorted(map(evidence.alone, fitting), key=lambda option: option.loss)
        if limit.kind == "macs":
            most = limit.amount(self.designs.macs(self.designs.own))
            return evidence.within_macs(most, self._may_cascade(limit)) or alone
        # A cascade's slowest image would take longer than the original, and these hold for every image.
        return [option for option in alone if evidence.harmed_class(option) is None] or alone

    def _may_cascade(self, limit: Limit) -> bool:
        """A model trained on JPEG thumbnails is for small uploads. A cascade needs larger ones."""
        return limit.cascade and self.designs.original.jpeg_quality is None

    def assemble(self, option: Option) -> Resized | Cascade:
        stages = [list(self.candidates.values())[stage] for stage in option.stages]
        return Cascade(stages, option.thresholds) if option.thresholds else stages[0]

    def weights(self, design: Design) -> dict[str, Tensor]:
        return {name: tensor.cpu() for name, tensor in self.candidates[design].backbone.state_dict().items()}

    def next_student(self, limit: Limit) -> Design | None:
        """None once further training could not win. The caller trains the student, and adds it."""
        earlier = self._students.setdefault(limit, [])
        if not self.splits.training.dataset.train or len(earlier) == _MOST_STUDENTS:
            return None
        budget = limit if isinstance(limit, Budget) else None
        base = (
            self._for_loss(limit, earlier) if isinstance(limit, MaxLoss) else self._for_budget(limit, earlier)
        )
        if base is None or any((base.size, base.schedule) == (old.size, old.schedule) for old in earlier):
            return None
        earlier.append(student := self.designs.as_student(base, self._crop(base), budget))
        if budget and not self.designs.fits(student, budget):
            self.reporter.status(f"Not training {student.name}: its resizer takes it over the budget.")
            return None
        return student

    def _for_loss(self, limit: MaxLoss, earlier: list[Design]) -> Design | None:
        """Go cheaper until the images that are passed on cost more than the latest student does."""
        whole = self.designs.macs(self.designs.own)
        best = min((option.macs for option in self.ranked(limit)), default=whole)
        if not earlier:
            cheaper = self.designs.near(best / _STEP)
            can_win = cheaper is not None and self.designs.macs(cheaper) < best
            return self.designs.near(min(_FIRST_STUDENT * whole, best)) if can_win else None
        latest = self.designs.macs(earlier[-1])
        return self.designs.near(latest / _STEP) if best < 2 * latest else None

    def _for_budget(self, budget: Budget, earlier: list[Design]) -> Design | None:
        """The largest that fits. If that loses much, a cheaper first stage leaves room for a cascade."""
        if not earlier:
            return self._largest[budget][0]
        may_cascade = self._may_cascade(budget) and budget.kind == "macs"
        if len(earlier) > 1 or not may_cascade or self.ranked(budget)[0].loss < _NEGLIGIBLE:
            return None
        return self.designs.near(self.designs.macs(earlier[0]) / _STEP)

    def _crop(self, base: Design) -> Crop | None:
        """Only labels show that a crop harms no class. The smaller the input, the more one helps."""
        if not self.splits.has_labels:
            return None
        model = self.designs.build(self.designs.as_student(base, None))
        samples = self.splits.training.dataset.train
        crop = choose_crop(model, samples, self._crop_images, self._seed, self.reporter)
        return None if crop == model.resizer.spec.crop else crop

    def _number(self, design: Design) -> int:
        return list(self.candidates).index(design)

    def _share(self, design: Design) -> float:
        return self.designs.macs(design) / self.designs.macs(self.designs.own)
