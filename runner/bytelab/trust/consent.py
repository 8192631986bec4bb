"""Shows whatever a plan would run beyond the lab's own workloads, and asks first."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

import click

from bytelab.environments.catalogue import builtin
from bytelab.experiments import catalogue
from bytelab.privacy.planning import as_cell, variables_read
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Cell, Environment, Plan


def foreign_cells(plan: Plan) -> list[Cell]:
    """A program's name proves nothing: its options, environment and folder can do harm too."""
    own = {_effect(cell) for definition in catalogue.builtin() for cell, _ in definition.cells}
    return list({e: cell for cell in plan.cells if (e := _effect(cell)) not in own}.values())


def is_built_in(environment: Environment) -> bool:
    """Its name proves nothing: the whole definition must be this installation's own."""
    own = builtin().get(environment.name)
    return bool(own and replace(environment, description=own.description) == own)


def show_foreign(cells: list[Cell]) -> None:
    lines = [line for cell in cells for line in _describe(cell)]
    _show("These commands are not among this bytelab's own workloads:", lines)


def show_all_foreign(plan: Plan, others: Sequence[str] = ()) -> bool:
    """Returns whether anything is foreign. `others` are a sender's files, kernels and builds."""
    cells = foreign_cells(plan)
    environments = [each for each in plan.environments if not is_built_in(each)]
    _show("The replay would use:", [f"  {line}" for line in others])
    lines = [line for each in environments for line in _describe_environment(each)]
    _show("These environments are not among this bytelab's own:", lines)
    show_foreign(cells)
    return bool(cells or environments or others)


def require_consent(plan: Plan, given: bool, others: Sequence[str] = ()) -> None:
    if not show_all_foreign(plan, others) or given:
        return
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError("nothing was run. Read the commands above; --allow-commands runs them")
    if not click.confirm("Run them, with all your rights?", default=False, err=True):
        raise InputError("nothing was run")


def _show(heading: str, lines: list[str]) -> None:
    """Prints on stderr. Nothing is shortened, and nothing can drive the terminal."""
    if lines:
        print(heading, *map(_visible, lines), sep="\n", file=sys.stderr)


def _describe_environment(environment: Environment) -> Iterator[str]:
    yield f"  {environment.name}"
    if names := variables_read([as_cell(environment)]):
        yield f"    secrets: it is given the value of your {', '.join(names)}"
    for name, value in environment.env.items():
        yield f"    env:     {shlex.quote(name)}={shlex.quote(value)}"
    for library in environment.preload:
        yield f"    preload: {shlex.quote(library)}"
    for field in ("libc", "cc", "cflags", "python"):
        if value := getattr(environment, field):
            yield f"    {field + ':':8} {shlex.quote(value)}"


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
