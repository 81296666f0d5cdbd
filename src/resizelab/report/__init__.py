"""One self-contained HTML page from a run's or a comparison's files. Never imports torch."""

from .page import write_report

__all__ = ["write_report"]
