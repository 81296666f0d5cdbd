"""Errors as single lines of plain text."""

import re
import sys


def print_error(problem: str | Exception) -> None:
    """Print one line on stderr. Control characters, which file names can hold, are escaped."""
    if isinstance(problem, OSError) and problem.filename and problem.strerror:
        problem = f"{problem.filename}: {problem.strerror}."
    line = re.sub(r"\s*\n\s*", " ", str(problem).strip())
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
    print(f"Error: {line}", file=sys.stderr)
