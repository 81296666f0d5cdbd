"""A limit on MACs, memory or latency."""

import math
import re
from dataclasses import dataclass

from ..cost import Cost

# Each unit's kind, and its size in MACs, bytes or milliseconds.
_UNITS = {
    "%": ("share", 0.01),
    **{f"{prefix}mac": ("macs", 1000.0**power) for power, prefix in enumerate(("", "k", "m", "g", "t"))},
    **{f"{prefix}b": ("memory", 1000.0**power) for power, prefix in enumerate("kmg", 1)},
    **{f"{prefix}ib": ("memory", 1024.0**power) for power, prefix in enumerate("kmg", 1)},
    "ms": ("latency", 1.0),
}
_PATTERN = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(%|[a-z]*?)(?:(?<=mac)s)?", re.IGNORECASE)
_LEAST_BARE_MACS = 1e5  # a smaller number above 1 could as well be percent, GMAC or milliseconds


@dataclass(frozen=True)
class Budget:
    """Holds while `fixed + per_mac * MACs + per_byte * memory` is at most `limit`."""

    text: str
    limit: float
    unit: float  # the size of the unit in `text`, on the scale of `limit`
    per_mac: float = 0
    per_byte: float = 0
    fixed: float = 0

    def price(self, cost: Cost) -> float:
        return self.per_mac * cost.macs + self.per_byte * cost.memory

    def spent(self, cost: Cost) -> float:
        return self.fixed + self.price(cost)

    def allows(self, cost: Cost) -> bool:
        return self.spent(cost) <= self.limit


class OutOfReach(ValueError):
    """Even the smallest shape overspends. `needed` is what it costs, in the budget's own unit."""

    def __init__(
        self, budget: str, needed: float, other_way: str = ", or give the network a smaller input"
    ) -> None:
        super().__init__(budget, needed, other_way)
        self.budget, self.needed, self.other_way = budget, needed, other_way

    def __str__(self) -> str:
        least = float(f"{1.006 * self.needed:.3g}")  # three digits, never rounded down
        return (
            f"The budget {self.budget} is out of reach: the smallest shape needs "
            f"{budget_text(self.budget, least)}. Raise the budget{self.other_way}."
        )


def parse_budget(budget: str | float) -> tuple[str, float, float]:
    """The kind ("share", "macs", "memory" or "latency"), the number written, and the size of its unit."""
    number, name = _split(budget)
    kind, unit = _UNITS[name.lower()]
    return kind, number, unit


def budget_text(budget: str | float, number: float | None = None) -> str:
    """The budget with its unit written out, and with `number`, if given, in place of its own."""
    own, name = _split(budget)
    return f"{own if number is None else number:.12g}{name}"


def _split(budget: str | float) -> tuple[float, str]:
    if match := _PATTERN.fullmatch(str(budget).strip()):
        number, name = float(match[1]), match[2]
        if not name and number <= 1:
            number, name = 100 * number, "%"
        elif not name and number >= _LEAST_BARE_MACS:
            name = "MAC"
        if name.lower() in _UNITS and 0 < number < math.inf:
            return number, name
    raise ValueError(
        f"Cannot read the budget {budget!r}. Give a number above 0 and its unit, as text: "
        "'50%' of the original's MACs, '1.2GMAC', '200MB' or '8ms'."
    )
