"""Commands that miss the built tree. They run one program on both sides, and so always pass."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from bytelab.execute import tokens
from bytelab.gate.builds import Build
from bytelab.gate.planning import folder_in
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Cell
from bytelab_analysis.text import printable


def require_built_programs(cells: Iterable[Cell], build: Build, work_tree: Path) -> None:
    """Refuses what is surely a mistake, and warns of what may be an input that both sides share."""
    found = (text for cell in cells for text in _strays(cell, build.tree, work_tree))
    for warning in dict.fromkeys(found):
        print(printable(f"warning: {warning}"), file=sys.stderr)


def _strays(cell: Cell, tree: Path, work_tree: Path) -> Iterator[str]:
    if not (folder := folder_in(tree, cell)):
        return
    for words in cell.command:
        program, *arguments = (
            os.path.expanduser(tokens.fill(word, {"home": "~"})) for word in words
        )
        meant = None
        if Path(program).is_relative_to(work_tree):
            meant = tree / Path(program).relative_to(work_tree)
        elif "/" not in program:
            meant = folder / program
        if meant and meant.is_file() and os.access(meant, os.X_OK):
            raise InputError(
                f"{cell.experiment}: `{program}` would be the same program for every revision; "
                f"for the one in its tree, write ./{os.path.relpath(meant, folder)}"
            )
        if any(f"{work_tree}/" in word for word in arguments):
            yield f"{cell.experiment} names a file in {work_tree}, the same for every revision"
