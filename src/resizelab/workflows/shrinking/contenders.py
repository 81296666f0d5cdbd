"""The table of all that `shrink` weighed, with what became of each."""

from collections.abc import Sequence

from ...cost import measure_latencies
from ...runs import Contender, Metrics
from .answers import AnswerBook
from .evidence import Evidence, Option
from .limits import Budget, Limit, MaxLoss
from .search import Search


def contenders(
    search: Search,
    reported: AnswerBook,
    limit: Limit,
    winner: Option,
    slower: Sequence[Option],
    metrics: Metrics,
) -> list[Contender]:
    """The original first. `slower` were out for their time, and `metrics` are the winner's."""
    evidence = search.evidence
    latencies = measure_latencies(list(search.candidates.values()), search.designs.input_size)
    rows = []
    for number, (design, model) in enumerate(search.candidates.items()):
        alone = evidence.alone(number)
        if number in winner.stages:
            outcome = f"stage {winner.stages.index(number) + 1}" if winner.thresholds else "kept"
        elif isinstance(limit, Budget) and not search.designs.fits(design, limit):
            outcome = "over the budget"
        else:
            outcome = (
                "no faster" if alone in slower else _why_not(number, evidence, limit, search.splits.classes)
            )
        row = Contender(
            label=design.label if number else "original",
            size=design.size,
            value=100 * float(reported.hits(number).mean()),
            macs=round(alone.macs),
            latency_ms=round(latencies[number], 3),
            crop=model.resizer.spec.crop,
            choice_value=100 * float(search.book.hits(number).mean()),
            estimated_loss=alone.loss,
            chosen=winner.stages == (number,),
            outcome=outcome,
        )
        rows.append(row)
    if winner.thresholds:
        cascade = Contender(
            label="cascade",
            size=rows[winner.stages[0]].size,
            value=metrics.value,
            macs=metrics.macs,
            latency_ms=metrics.latency_ms,
            estimated_loss=winner.loss,
            chosen=True,
            outcome="kept",
        )
        rows.append(cascade)
    return rows


def _why_not(number: int, evidence: Evidence, limit: Limit, classes: Sequence[str]) -> str:
    if (harmed := evidence.harmed_class(evidence.alone(number))) is not None:
        return f"harms {classes[harmed]}"
    if not isinstance(limit, MaxLoss):
        return "loses more"
    return "costs more" if evidence.holds(number, limit.points) else "may lose too much"
