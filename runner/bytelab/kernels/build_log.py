"""Reads what make prints: how far a build is, and why it failed."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from bytelab_analysis.files.text import printable

_STEP = re.compile(r"^  [A-Z][A-Z0-9_]+(?: \[M\])? +\S+$", re.MULTILINE)  # "  CC      fs/pipe.o"
_FROM_MAKE = re.compile(r"make(\[\d+\])?: ")
_FAILURE = re.compile(r"make(\[\d+\])?: \*\*\* ")
_ERROR = re.compile(r"\berror\b ?:|undefined reference|multiple definition", re.IGNORECASE)
_LEADS_TO_ERROR = re.compile(r"In file included from | +(inlined )?from |(.*: )?[Ii]n function ")
_MOST_LINES = 25


def first_error(output: str) -> list[str]:
    """What the first job to fail printed, from its first error on. Other jobs go on after it."""
    lines = output.splitlines()
    end = next((at for at, line in enumerate(lines) if _FAILURE.match(line)), None)
    if end is None:
        return lines[-_MOST_LINES:]
    start = end
    while start and not (_STEP.match(lines[start - 1]) or _FROM_MAKE.match(lines[start - 1])):
        start -= 1
    errors = (at for at in range(start, end) if _ERROR.search(lines[at]))
    first = next(errors, max(start, end - _MOST_LINES))
    while first > start and _LEADS_TO_ERROR.match(lines[first - 1]):
        first -= 1
    shown = lines[first:end]
    if len(shown) > _MOST_LINES:
        shown[_MOST_LINES:] = [f"(and {len(shown) - _MOST_LINES} more lines)"]
    return [*shown, lines[end]]


@contextmanager
def progress(log: Path) -> Iterator[Callable[[], None]]:
    """Yields a function that shows the latest step in the log, if standard error is a terminal."""
    console = Console(stderr=True, force_terminal=sys.stderr.isatty())
    started = time.monotonic()
    steps: list[str] = []
    with (
        log.open(errors="replace") as lines,
        Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as line,
    ):

        def show() -> None:
            steps.extend(_STEP.findall(lines.read()))
            minutes, seconds = divmod(int(time.monotonic() - started), 60)
            step = printable(" ".join(steps[-1].split())) if steps else ""
            news = f"{minutes}:{seconds:02}  step {len(steps)}  {step}"
            line.update(Text(news, no_wrap=True, overflow="ellipsis"), refresh=True)

        yield show
