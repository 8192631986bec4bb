"""Standard output and error as consoles that treat every string as text, never as markup."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console

from bytelab_analysis.document.blocks import Block
from bytelab_analysis.document.to_terminal import write_blocks, write_table

_LOG_WIDTH = 200  # wide enough that a log never wraps a row


def console(stderr: bool = False) -> Console:
    on_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if on_terminal else _LOG_WIDTH
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def show(blocks: Iterable[Block], stderr: bool = False) -> None:
    write_blocks(blocks, console(stderr))


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[int] = ()
) -> None:
    """Prints a table that only a terminal gets. Results go through `show`."""
    write_table(headers, rows, numeric, console())
