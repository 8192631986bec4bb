"""Shows whatever a plan would run beyond the lab's own workloads, and asks first."""

import shlex
import sys
from collections.abc import Iterator

import click

from bytelab.experiments import catalogue
from bytelab.privacy.planning import variables_read
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Cell, Plan


def foreign_cells(plan: Plan) -> list[Cell]:
    """A program's name proves nothing: its options, environment and folder can do harm too."""
    own = {_effect(cell) for definition in catalogue.builtin() for cell, _ in definition.cells}
    return list({e: cell for cell in plan.cells if (e := _effect(cell)) not in own}.values())


def show_foreign(cells: list[Cell]) -> None:
    """Prints the cells on stderr. Nothing is shortened, and nothing can drive the terminal."""
    lines = [line for cell in cells for line in _describe(cell)]
    if lines:
        heading = "These commands are not among this bytelab's own workloads:"
        print(heading, *map(_visible, lines), sep="\n", file=sys.stderr)


def require_consent(plan: Plan, given: bool) -> None:
    cells = foreign_cells(plan)
    show_foreign(cells)
    if not cells or given:
        return
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError("nothing was run. Read the commands above; --allow-commands runs them")
    if not click.confirm("Run them, with all your rights?", default=False, err=True):
        raise InputError("nothing was run")


def _effect(cell: Cell) -> str:
    """Spells out everything that decides what a cell starts, and for how long."""
    what = cell.pipelines, sorted(cell.env.items()), cell.cwd, cell.timer, cell.stdin, cell.cold
    how_long = cell.bytes, cell.duration_ms, float(cell.timeout_s), cell.warmup
    return ascii((what, how_long))


def _describe(cell: Cell) -> Iterator[str]:
    yield f"  {cell.experiment} {cell.name}"
    if names := variables_read([cell]):
        yield f"    secrets: it is given the value of your {', '.join(names)}"
    if cell.is_users:
        yield f"    folder:  {shlex.quote(cell.cwd)}"
    for name, value in cell.env.items():
        yield f"    env:     {shlex.quote(name)}={shlex.quote(value)}"
    for field, pipeline in cell.pipelines.items():
        yield f"    {field + ':':8} {' | '.join(map(shlex.join, pipeline))}"
    if cell.stdin:
        yield f"    stdin:   {shlex.quote(cell.stdin)}"
    if cell.cold:
        yield f"    evicts:  {shlex.join(cell.cold)}"
    if cell.warmup:
        yield f"    warmup:  {cell.warmup} runs"
    yield f"    timer:   {cell.timer}; @{{bytes}} is {cell.bytes} and @{{ms}} is {cell.duration_ms}"


def _visible(text: str) -> str:
    """Control characters are escaped, not blanked: a line break starts another command."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
