"""The ways to meet a budget. Each starts from the original's weights."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torch import nn

from .._core.spec import Size
from ..cost import count_cost, measure_latency
from ..nn import Resized
from ..shape import adapt, budget_text
from ..shape.budget import parse_budget
from ..train.crop_search import choose_crop
from ..train.data.feed import Feed
from ..train.data.samples import Sample
from ..train.settings import ModelSettings, build_resizer
from ..train.sizing import sizes_around
from ..train.start import at_size
from .original import Original

PLAIN = "plain input"
_LEAST_SIDE = 8
_SHAPE_MODE = "transfer"


@dataclass(frozen=True)
class Candidate:
    label: str
    settings: ModelSettings

    def build(self, original: Original) -> Resized:
        """The model before any shape adaptors."""
        return copy.deepcopy(_model(original, self.settings))


def plan_candidates(original: Original, budget: str, work_size: Size) -> list[Candidate]:
    """The plain one comes first. Each takes the largest input that the budget allows it."""
    kind, number, unit = parse_budget(budget)
    price = _price(kind, work_size)
    whole = price(original.model)
    limit = number * unit * (whole if kind == "share" else 1)
    if limit >= whole:
        own = budget_text(budget, float(f"{number * whole / limit:.3g}"))
        raise ValueError(f"The model takes {own} as it is, so it already meets {budget}. Lower the budget.")
    spec = original.model.resizer.spec
    shared = ModelSettings(original.name, spec.size, work_size, jpeg_quality=original.model.jpeg_quality)
    shared = replace(shared, resizer_options={"crop": spec.crop} if spec.crop else {})
    step = _patch_side(original.model.backbone)
    heights = range(-(-_LEAST_SIDE // step) * step, spec.size[0] + 1, step)

    def largest(resizer: str) -> ModelSettings | None:
        def cost(size: Size) -> float:
            return price(_model(original, replace(shared, size=size, resizer=resizer)))

        within, above = sizes_around(limit, cost, spec.size, heights)
        if within is None and resizer == "bicubic":
            least = budget_text(
                budget, float(f"{1.006 * number * (above.cost if above else whole) / limit:.3g}")
            )
            raise ValueError(
                f"The budget {budget} is out of reach: the smallest input needs {least}. Raise it."
            )
        return within and replace(shared, size=within.size, resizer=resizer)

    plain, learned = largest("bicubic"), largest("muller")
    assert plain is not None
    candidates = [Candidate(PLAIN, plain)]
    if learned is not None:
        candidates.append(Candidate("learned resizer", learned))
        absolute = f"{int(limit)}MAC" if kind == "share" else budget
        shaped = replace(learned, shape=_SHAPE_MODE, budget=absolute)
        if _takes_shapes(_model(original, shaped), work_size, absolute):
            candidates.append(Candidate("learned resizer and shapes", shaped))
    return candidates


def with_chosen_crop(
    candidates: list[Candidate], original: Original, samples: Sequence[Sample], feed: Feed
) -> list[Candidate]:
    """The plain candidate keeps the original's view. A narrower one only lowers the others' cost."""
    plain, *learned = candidates
    if learned:
        model = _model(original, learned[0].settings)
        crop = choose_crop(model, samples, feed.recipe.crop_search, feed.seed, feed.reporter)
        options = {"crop": crop} if crop else {}
        learned = [
            replace(each, settings=replace(each.settings, resizer_options=options)) for each in learned
        ]
    return [plain, *learned]


def _model(original: Original, settings: ModelSettings) -> Resized:
    """It may share the original's network."""
    model = original.model
    resizer = build_resizer(settings).to(model.device)
    return Resized(at_size(model.backbone, settings.size), resizer, **model.settings | {"quantize": True})


def _price(kind: str, work_size: Size) -> Callable[[Resized], float]:
    def price(model: Resized) -> float:
        try:
            if kind == "latency":
                return measure_latency(model, work_size)
            cost = count_cost(model, work_size)
        except (AssertionError, RuntimeError) as error:
            raise ValueError(f"The network cannot take {model.resizer.spec.size} images: {error}") from error
        return cost.memory if kind == "memory" else cost.macs

    return price


def _patch_side(network: nn.Module) -> int:
    """A transformer would drop the pixels past its last whole patch."""
    patch = getattr(getattr(network, "patch_embed", None), "patch_size", 1)
    return patch if isinstance(patch, int) else patch[0]


def _takes_shapes(model: Resized, work_size: Size, budget: str) -> bool:
    if any("attention" in type(module).__name__.lower() for module in model.modules()):
        return False
    try:
        adapt(model, work_size, _SHAPE_MODE, budget)
    except ValueError:  # a network that adapt refuses, or no room for the adaptors' own work
        return False
    return True
