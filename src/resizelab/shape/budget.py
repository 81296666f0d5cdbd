"""A limit on MACs, memory or latency."""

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
_PATTERN = re.compile(r"(\d+\.?\d*|\.\d+)\s*(%|[a-z]*mac(?=s?$)|[a-z]+$)s?")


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

    def least_for(self, cost: Cost) -> str:
        """A budget in this one's unit, just large enough for `cost`."""
        value = float(f"{1.006 * self.spent(cost) / self.unit:.3g}")  # three digits, never rounded down
        return f"{value:f}".rstrip("0").rstrip(".") + self.text.lstrip("0123456789. ")


def parse_budget(text: str) -> tuple[str, float, float]:
    """The kind ("share", "macs", "memory" or "latency"), the number written, and the size of its unit."""
    match = _PATTERN.fullmatch(text.strip().lower()) if isinstance(text, str) else None
    if match is None or match[2] not in _UNITS or float(match[1]) == 0:
        raise ValueError(
            f"Cannot read the budget {text!r}. Give a number above 0 and its unit, as text: "
            "'50%' of the original's MACs, '1.2GMAC', '200MB' or '8ms'."
        )
    kind, unit = _UNITS[match[2]]
    return kind, float(match[1]), unit
