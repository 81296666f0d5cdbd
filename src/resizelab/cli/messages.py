"""Errors as single lines of plain text."""

import re
import sys

from .._core.text import describe, printable


def print_error(problem: str | Exception) -> None:
    """Print one line on stderr. Control characters, which file names can hold, are escaped."""
    line = re.sub(r"\s*\n\s*", " ", describe(problem).strip())
    print(f"Error: {printable(line)}", file=sys.stderr)
