"""Turns a cell's pipeline into one that can be started here: tokens, programs, CPUs, environment.

A user's cell gets what the user's shell would have given it. The lab's own cells get the lab's
programs first.
"""

import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Launch, Stage
from bytelab.execute.processes.user_space import UserSpace
from bytelab.host.placement import NoSuchPlacement, Placer
from bytelab.install import lab
from bytelab.privacy import tokens
from bytelab.privacy.home import home
from bytelab.privacy.planning import missing_variables
from bytelab.privacy.spellings import WORD_BREAK
from bytelab.symbols.interpreters import interpreters
from bytelab_analysis.model import Cell, Pipeline


@dataclass(frozen=True)
class Resolver:
    cell: Cell
    search_path: str  # the workloads' folder, then the tools
    scratch: Path
    tree: Path | None
    bytes: int
    seed: int = 0
    space: UserSpace = field(default_factory=UserSpace)

    @property
    def variables(self) -> dict[str, str]:
        """The cell's own."""
        return {name: self.fill(value) for name, value in self.cell.env.items()}

    @property
    def _workloads(self) -> str:
        return self.search_path.partition(os.pathsep)[0]

    @property
    def fill(self) -> Callable[[str], str]:
        values = {
            "scratch": str(self.scratch),
            "home": home(),
            "ms": str(self.cell.duration_ms),
            "bytes": str(self.bytes),
            "seed": str(self.seed),
        }
        return partial(tokens.fill, values=values | ({"tree": str(self.tree)} if self.tree else {}))

    def launch(self, pipeline: Pipeline, placer: Placer, strict: bool = True) -> Launch:
        """Unless `strict`, a program may be missing, since something is still to make it."""
        cell, fill = self.cell, self.fill
        if self.space.missing:
            raise NoResult("skipped", self.space.missing)
        if missing := missing_variables([cell]):
            raise NoResult("skipped", f"it needs the secret in {' and '.join(missing)}; export it")
        cwd = fill(cell.cwd) or None
        if cwd and not os.path.isdir(cwd):
            raise NoResult("skipped", f"its folder, {cwd}, is not on this machine; create it")
        if cell.is_users:
            env = lab.user_environment(self.search_path)
            if cwd and os.path.realpath(env.get("PWD", "/")) != os.path.realpath(cwd):
                env["PWD"] = cwd
        else:
            env = os.environ | {"PATH": self.search_path}
        env["BYTELAB_SCRATCH"] = str(self.scratch)
        env = self.space.variables_for(env, self.variables, self._workloads)
        for name in ("BYTELAB_REPORT_FD", "BYTELAB_TURN_FD"):
            env.pop(name, None)
        stages = []
        for words, cpus in zip(pipeline, self._cpus(pipeline, placer), strict=True):
            name, *arguments = WORD_BREAK.join(map(fill, words)).split(WORD_BREAK)
            program = self._program(name, env["PATH"], cwd, strict)
            self._require_loadable(name, program[0])
            argv, loader = program + arguments, self.space.loader
            argv = loader.command(argv, env) if loader else argv
            lead = len(argv) - len(arguments) - 1
            stages.append(Stage(os.path.basename(name), argv, cpus, lead=lead))
        return Launch(stages, env, cwd, cell.timeout_s)

    def _require_loadable(self, name: str, program: str) -> None:
        for loader in interpreters(program) if self.space.unloadable else ():
            if why := self.space.unloadable.get(loader):
                raise NoResult("skipped", f"{os.path.basename(name)} {why}")

    def _cpus(self, pipeline: Pipeline, placer: Placer) -> list[list[int]]:
        cell = self.cell
        try:
            return placer.for_cell(cell, len(pipeline), pipeline in (cell.command, cell.check))
        except NoSuchPlacement as error:
            raise NoResult("skipped", str(error)) from None

    def _program(self, name: str, path: str, cwd: str | None, strict: bool) -> list[str]:
        """The lab's Python workloads get its interpreter, since a shim would be timed too."""
        if not strict and not which(name, path, cwd):
            return [os.path.join(cwd or ".", name)]
        found = find(name, path, cwd)
        ours = not self.cell.is_users or os.path.dirname(found) == self._workloads
        if ours and name in self.space.unbuilt:
            raise NoResult("skipped", self.space.unbuilt[name])
        return (
            [self.space.python or sys.executable, found]
            if ours and name.endswith(".py") and "/" not in name
            else [found]
        )


def which(name: str, path: str, cwd: str | None = None) -> str | None:
    """Finds a program as a shell in `cwd` would."""
    base = cwd or os.getcwd()
    if "/" in name:
        return shutil.which(os.path.join(base, name).replace("/./", "/"))
    for folder in path.split(os.pathsep):
        found = os.path.join(base, folder, name)
        if os.access(found, os.X_OK) and not os.path.isdir(found):
            return found
    return None


def find(name: str, path: str, cwd: str | None = None) -> str:
    """Returns the path of a program; a missing one is a skip."""
    if found := which(name, path, cwd):
        return found
    remedy = "build it, and make it executable" if "/" in name else "install or build it"
    raise NoResult("skipped", f"{name} was not found; {remedy} (see `bytelab doctor`)")
