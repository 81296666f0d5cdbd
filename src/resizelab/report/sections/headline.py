"""The top of the page: the verdict, and the few figures that frame it."""

import re

from ..blocks import Headline
from ..reading import Study
from ..wording import bytes_text, counted, latency_text, macs_text, metric_called, size_text


def headline(study: Study) -> Headline:
    runs = [run for row in study.rows for run in row.runs]
    if study.verdict is not None:
        seeds = {trial.seed for row in study.rows for trial in row.trials}
        shared = {
            "Held-out images": {f"{run.images:,}" for run in runs},
            "Resize": {f"{size_text(run.work_size)} → {size_text(run.size)}" for run in runs},
            "Epochs": {str(len(run.history.epochs)) for run in runs},
        }
        figures = {"Arms": str(len({row.arm for row in study.rows})), "Seeds": str(len(seeds))}
        figures |= {name: values.pop() for name, values in shared.items() if len(values) == 1}
        return Headline("Comparison", re.split(r"(?<=\.) (?=[A-Z])", study.verdict), [], figures)

    (run,) = runs
    value = study.metric.format(run.score.value) + study.metric.unit
    verdict = f"{study.metric.name} is {value} on {counted(run.images, 'held-out image')}."
    notes = [
        "One run with nothing beside it cannot show whether its resizing helps. A comparison can.",
    ]
    if run.shrinking is not None:
        verdict, notes = run.shrinking.verdict, []
    if run.unreadable:
        notes.append(f"Left out as unreadable: {counted(run.unreadable, 'image')}, named in metrics.json.")
    figures = {metric_called(key).name: metric_called(key).format(each) for key, each in run.details.items()}
    figures |= {"MACs": macs_text(run.score.macs), "Latency": latency_text(run.score.latency_ms)}
    if run.score.bytes is not None:
        figures["Bytes an image"] = bytes_text(run.score.bytes)
    figures |= {
        "Resizer": study.rows[0].arm,
        "Resize": f"{size_text(run.work_size)} → {size_text(run.size)}",
        "Epochs": str(len(run.history.epochs)),
    }
    return Headline("Run", [verdict], notes, figures)
