"""Run several models on the same images, and decode each image once."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from ..data import Decoded, decode_chunks_together
from ..readers import Sample
from .predictor import Predicted, Predictor


def predict_together(predictors: Sequence[Predictor], samples: Sequence[Sample]) -> Iterator[list[Predicted]]:
    """Yield each predictor's batch, as it would give it alone. The first one's reporter shows the progress.

    The batches hold the same samples: an image that one predictor cannot use is left out for all.
    """
    for chunks in thumbnails_together(predictors, samples):
        yield [predictor.run(chunk) for predictor, chunk in zip(predictors, chunks, strict=True)]


def thumbnails_together(
    predictors: Sequence[Predictor], samples: Sequence[Sample], description: str = "Evaluating"
) -> Iterator[list[Decoded]]:
    """Yield what each predictor's network receives, a batch at a time."""
    first = predictors[0]
    readers = [(each.thumbnail, each.first.resizer.spec.size) for each in predictors]
    with ExitStack() as stack:
        for predictor in predictors:
            stack.enter_context(predictor.resizing())
        yield from decode_chunks_together(samples, readers, first.input_size, first.reporter, description)
