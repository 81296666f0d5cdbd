"""Take the best option that is really faster, score it on untouched images, and write it as a run."""

import dataclasses
from functools import cached_property

from msgspec.structs import replace

from ...inference import paired_interval, score, with_cost
from ...nn import Cascade, Resized
from ...runs import ONNX_NAME, Contender, Epoch, Metrics, RunConfig, RunFolder, Shrinking
from ...tasks import Classification
from ...train import save_run
from .answers import AnswerBook
from .candidates import Design, settings_of
from .contenders import contenders
from .evidence import Evidence, Option
from .limits import Budget, Limit, MaxLoss
from .search import Search
from .timing import Stopwatch, Timing
from .verdict import verdict, worst_class

_FASTER = 0.95  # of the original's time; a smaller gain is within the noise of timing


class NothingCheaperError(ValueError):
    """No model is both within the limit and faster than the original."""


class Evaluator:
    def __init__(self, search: Search) -> None:
        self._search, self._splits, self._designs = search, search.splits, search.designs
        self._stopwatch = Stopwatch(
            self._designs.original, self._designs.input_size, self._splits.classes, search.reporter
        )

    def save_winner(
        self,
        limit: Limit,
        folder: RunFolder,
        config: RunConfig,
        inputs: str,
        histories: dict[Design, list[Epoch]],
    ) -> None:
        """`inputs` is a digest of all that decided the result, and `histories` are the students'."""
        search, data = self._search, self._splits.training
        option, timing, slower = self._choose(limit)
        model = search.assemble(option)
        stages = [list(search.candidates)[stage] for stage in option.stages]
        metrics = self._score(model)
        if isinstance(limit, Budget) and limit.kind == "latency":  # the measurement that it met the budget by
            metrics = replace(metrics, latency_ms=round(self._designs.price(stages[0], "latency"), 3))
        reported = self.book.evidence(list(map(self._designs.macs, search.candidates)))
        rows = contenders(search, self.book, limit, option, slower, metrics)
        record = self._record(limit, rows, timing, option, reported, inputs)
        worst = worst_class(
            self.book.truth, self.book.hits(0), reported.classes(option), self._splits.classes
        )
        harmed = search.evidence.harmed_class(option)
        text = verdict(
            record, metrics, stages, limit, worst, None if harmed is None else self._splits.classes[harmed]
        )
        metrics = replace(metrics, shrink=replace(record, verdict=text))
        settings = settings_of(search.candidates[stages[0]], config.model.model)
        config = dataclasses.replace(config, model=settings, data=data.record(folder.path))
        files = {} if timing.onnx is None else {ONNX_NAME: timing.onnx}
        save_run(folder, model, config, data, metrics, histories.get(stages[0], []), files)

    def _choose(self, limit: Limit) -> tuple[Option, Timing, list[Option]]:
        """The winner, its time, and the better-looking options that were no faster than the original."""
        search = self._search
        slower: list[Option] = []
        for option in search.ranked(limit):
            if slower and len(option.stages) >= len(slower[-1].stages):
                continue  # stages are what costs time
            exits = search.evidence.exits(option)
            timing = self._stopwatch.time(search.assemble(option), search.book.samples, exits)
            if timing.ms < _FASTER * timing.original_ms:
                return option, timing, slower
            search.reporter.status(f"An option of {option.macs / 1e6:,.1f} MMAC turns out to be no faster.")
            slower.append(option)
        if isinstance(limit, Budget):  # it does meet what was asked for, and the verdict gives its time
            return slower[-1], timing, slower[:-1]
        raise NothingCheaperError(
            f"Nothing within {limit} is {'faster' if slower else 'cheaper'} than the original, so no model "
            "was written. Allow a larger loss, or give more images."
        )

    @cached_property
    def book(self) -> AnswerBook:
        """On the images that are reported on. Its answers are in the order of the search's candidates."""
        self._search.reporter.status(f"Scoring on {len(self._splits.report):,} images that played no part")
        return self._search.open_book(self._splits.report)

    def _score(self, model: Resized | Cascade) -> Metrics:
        """Score every candidate that is not yet in the book, and then the very model that is shipped."""
        book, classes = self.book, self._splits.classes
        book.add(list(self._search.candidates.values())[len(book.answers) :])
        samples = [
            s._replace(label=classes[truth]) for s, truth in zip(book.samples, book.truth, strict=True)
        ]
        predictor = book.predictor(model)
        metrics = with_cost(score(predictor, Classification(classes), samples), predictor)
        return replace(
            metrics,
            metric=metrics.metric if self._splits.has_labels else "agreement",
            unreadable=self._search.book.unreadable + book.unreadable,
            crop=predictor.first.resizer.spec.crop,
        )

    def _record(
        self,
        limit: Limit,
        rows: list[Contender],
        timing: Timing,
        option: Option,
        reported: Evidence,
        inputs: str,
    ) -> Shrinking:
        book, answers = self.book, reported.classes(option)
        if book.labels is None:
            loss, interval = reported.loss_and_interval(option)
        else:
            gain, interval = paired_interval(answers == book.truth, book.hits(0))
            loss = 0 - gain
        return Shrinking(
            budget=limit.text if isinstance(limit, Budget) else None,
            max_loss=limit.points if isinstance(limit, MaxLoss) else None,
            inputs=inputs,
            original=rows[0],
            candidates=rows[1:],
            choice_images=len(self._search.book.samples),
            loss=loss,
            interval=interval,
            agreement=100 * float((answers == book.answers[0].classes).mean()),
            runtime=timing.runtime,
            ms=timing.ms,
            original_ms=timing.original_ms,
            verdict="",
        )
