"""Gathers the files that a run measured, for each of a user's cells and environments.

A path here is a full one, or begins with `~` for the sender's home folder.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from bytelab.bundles import layout
from bytelab.execute.footprints.inventory import (
    PIP_MODULE,
    is_machines,
    labs_folders,
    only_runs_others,
)
from bytelab.install import lab
from bytelab.privacy import tokens, unmarked
from bytelab.privacy.home import real_home
from bytelab_analysis.errors import InputError
from bytelab_analysis.grouping import footprints
from bytelab_analysis.model import Cell, Environment, Footprint, Need, Role
from bytelab_analysis.rundir import Run
from bytelab_analysis.units import format_size

CONTENT: tuple[Role, ...] = ("program", "library", "script", "input", "spare", "state")
_UNRECORDED = "the run records only the programs that its words name, and no input or library"
_MOST_STEPS, _LONGEST_NAME = 100, 255
_MARKED = re.compile(r".*<(?:user|host)>[^/]*")


@dataclass
class Part:
    """The needs of one of a user's cells, or of one of a user's environments."""

    owner: Cell | Environment
    folder: str = ""
    needs: dict[str, Need] = field(default_factory=dict)
    incomplete: str = ""
    optional: set[str] = field(default_factory=set)  # what the run itself may make
    made: set[str] = field(default_factory=set)  # as in Inventory
    products: dict[tuple[str, str], int] = field(default_factory=dict)  # by name and target
    preloads: list[str] = field(default_factory=list)  # an environment's, in their order
    # The path and digest of each module that pip put into the machine's Python, by its name there.
    modules: dict[str, tuple[str, str | None]] = field(default_factory=dict)

    @property
    def label(self) -> str:
        if isinstance(self.owner, Environment):
            return f"the environment {self.owner.name}"
        return f"{self.owner.experiment} {self.owner.name}"

    @property
    def guessed(self) -> bool:
        return self.incomplete == _UNRECORDED

    @cached_property
    def text(self) -> str:
        """All its words and values, one a line."""
        owner = self.owner
        if isinstance(owner, Environment):
            words = [*owner.preload, owner.libc, owner.python]
        else:
            words = [w for stages in owner.pipelines.values() for stage in stages for w in stage]
            words += [owner.stdin, *owner.cold]
        words += [f"{name}={value}" for name, value in owner.env.items()]
        return "\n".join(map(unplanned, words))

    def names(self, word: str) -> bool:
        """Whether the word stands in its text, and is no part of a longer name or path."""
        return bool(re.search(rf"(?<![\w./-]){re.escape(word)}/?(?![\w./-])", self.text))


def unplanned(planned: str) -> str:
    """A plan's text with `~` for the home folder, and with no secret filled in."""
    return tokens.fill(re.sub(r"@\{(real)?home\}", "~", planned).replace("@{secret:", "${"), {})


def on_this_machine(path: str) -> str:
    return real_home() + path[1:] if path.startswith("~") else path


def environment_entry(run: Run, name: str) -> dict[str, Any]:
    """What the manifest says of an environment."""
    entries = (each.get("environment") for each in run.manifest.get("targets", {}).values())
    return next((e for e in entries if isinstance(e, dict) and e.get("name") == name), {})


def parts_of(run: Run) -> list[Part]:
    return _Gatherer(run).parts()


def checked_path(path: str) -> str:
    """A stranger's path, which is about to become part of one here."""
    top, *steps = path.split("/")
    odd = "\0" in path or len(steps) > _MOST_STEPS or any(step in ("", ".", "..") for step in steps)
    odd |= any(len(os.fsencode(step)) > _LONGEST_NAME for step in steps)
    if path != "/" and (top not in ("", "~") or odd or not path):
        raise InputError(f"the run is damaged: a footprint holds the path {path[:200]!r}")
    return path


def with_folders(paths: Iterable[str]) -> set[str]:
    """The paths, and all the folders above them."""
    split = (path.split("/") for path in paths)
    return {"/".join(steps[: n + 1]) for steps in split for n in range(len(steps))} - {""}


def beyond_limits(paths: Iterable[str], size: int) -> str:
    """The limits on unpacking hold for the files as laid out, where one may be under many names."""
    if size > layout.MAX_BYTES:
        return f"{format_size(size)}, and the limit is {format_size(layout.MAX_BYTES)}"
    if (count := len(with_folders(paths))) > layout.MAX_FILES:
        return f"{count:,} files and folders, and the limit is {layout.MAX_FILES:,}"
    return ""


class _Gatherer:
    def __init__(self, run: Run) -> None:
        self._run, self._planned = run, unplanned(repr((run.plan.cells, run.plan.environments)))
        self._labs = labs_folders()
        self._seen: dict[tuple[str, str], dict[str, Footprint]] = defaultdict(dict)
        self._written: set[str] = set()
        for (experiment, name, target), footprint in footprints(run).items():
            self._seen[experiment, name][target] = footprint
            self._written.update(map(self._path, footprint.written))
        self._environments = {e.name: self._environment(e) for e in run.plan.environments}

    def parts(self) -> list[Part]:
        plan = self._run.plan
        cell_of = {trial.id: trial.cell for trial in plan.trials}
        measured = {cell_of.get(s.trial) for s in self._run.samples if s.status == "ok"}
        parts = []
        for cell in (cell for cell in plan.cells if not cell.control):
            seen = self._seen[cell.experiment, cell.name]
            if not cell.is_users:
                self._add_loaded(seen)
            elif any(footprint.inventory for footprint in seen.values()):
                parts.append(self._cell(cell, seen))
            elif cell.id in measured or self._run.partial:
                parts.append(self._unwatched(cell))
        return parts + [p for p in self._environments.values() if getattr(p.owner, "source", "")]

    def _path(self, spelt: str) -> str:
        """Returns an empty text for a path that is the lab's, or that begins with a secret."""
        path = tokens.fill(spelt.replace("@{secret:", "${"), {})
        if path.startswith("<lab>"):
            path = str(lab.source_root()) + path.removeprefix("<lab>")
            return "" if path.startswith(self._labs) else checked_path(path)
        if marked := _MARKED.match(path):  # the plan spells out what a footprint hides
            start = unmarked(marked[0])
            pattern = re.sub("<(user|host)>", r"[\\w.-]+", re.escape(marked[0]))
            if not os.path.lexists(on_this_machine(start)):
                start = named[0] if (named := re.search(pattern, self._planned)) else marked[0]
            path = start + path[marked.end() :]
        return "" if path.startswith(("<", "$")) else checked_path(path)

    def _cell(self, cell: Cell, seen: dict[str, Footprint]) -> Part:
        """What the cell needs in only some of its environments is theirs."""
        known = {target: each.inventory for target, each in seen.items() if each.inventory}
        first = next(iter(known.values()))
        gaps = dict.fromkeys(each.incomplete for each in known.values() if each.incomplete)
        part = Part(cell, first.folder and self._path(first.folder), incomplete="; ".join(gaps))
        for target, inventory in known.items():
            space = self._space(target)
            part.made.update(map(self._path, inventory.made))
            part.products |= {(name, target): size for name, size in inventory.products.items()}
            for spelt, need in inventory.needs.items():
                if not (path := self._path(spelt)):
                    continue
                everywhere = all(spelt in each.needs for each in known.values())
                if need.role == "link":
                    need = replace(need, target=self._path(need.target))
                elif need.role == "installed" and (module := PIP_MODULE.fullmatch(path)):
                    part.modules[module[1]] = path, need.sha256
                    continue
                elif need.role == "installed":
                    steps = path.split("/")
                    if not any(part.names("/".join(steps[:n])) for n in range(3, len(steps) + 1)):
                        continue
                    need = replace(need, role="input")
                elif path in self._written and need.role in CONTENT:
                    if need.role != "state" or not everywhere:
                        part.optional.add(path)
                    need = replace(need, role="state", sha256=None)
                given = space and need.sha256 and need.sha256 in _digests(space)
                if (
                    space
                    and (given or not everywhere)
                    and need.role in ("library", "spare", "link")
                ):
                    is_spare = need.role == "library" and is_machines(path) and not given
                    space.needs.setdefault(path, replace(need, role="spare") if is_spare else need)
                else:
                    part.needs.setdefault(path, need)
                if space and need.role == "link" and (python := _python_beside(space, path)):
                    space.needs.setdefault(python, need)
        return part

    def _space(self, target: str) -> Part | None:
        environment = self._run.plan.environment_of(target)
        return self._environments[environment.name] if environment else None

    def _environment(self, environment: Environment) -> Part:
        """Its files are recorded in order: the preloads, the loader and libc, then the Python."""
        files = environment_entry(self._run, environment.name).get("files", {})
        if not isinstance(files, dict) or not all(
            isinstance(d, str | None) for d in files.values()
        ):
            raise InputError(f"the run is damaged: the files of {environment.name} are no table")
        named = [(self._path(spelt), digest) for spelt, digest in files.items()]
        libraries = named[:-1] if environment.python else named
        needs = {
            path: Need("library", digest, executable=True) for path, digest in libraries if path
        }
        preloads = [path for path, _ in libraries[: len(environment.preload)]]
        return Part(environment, needs=needs, preloads=preloads)

    def _add_loaded(self, seen: dict[str, Footprint]) -> None:
        """The libraries of a user's that one of the lab's cells loaded are its environment's."""
        for target, footprint in seen.items():
            space = self._space(target)
            for name, program in footprint.programs.items():
                path = self._path(program.path) if ".so" in name and "/" not in name else ""
                is_own = not (is_machines(path) or on_this_machine(path).startswith(self._labs))
                if space and path and is_own and "-packages/" not in path:
                    as_loaded = checked_path(f"{os.path.dirname(path)}/{name}")
                    space.needs.setdefault(as_loaded, Need("library", program.sha256, 0, True))

    def _unwatched(self, cell: Cell) -> Part:
        """A run of an earlier release hashed the programs that it could tell from the words."""
        manifest, cwd = self._run.manifest, unplanned(cell.cwd)
        folder = checked_path(os.path.normpath(cwd)) if cwd.startswith(("/", "~")) else ""
        part = Part(cell, folder, incomplete=_UNRECORDED)
        typed = {unplanned(words[0]) for words in cell.command}
        for key, digest in (manifest.get("programs") or {}).items():
            name = unplanned(key.partition(" (")[0])
            guess = os.path.join(folder if "/" in name else "/usr/bin", name)
            spelt = manifest.get("resolved", {}).get(key) or (name if name[:1] == "~" else guess)
            path = self._path(os.path.normpath(spelt)) if spelt.startswith(("/", "~", "<")) else ""
            is_own = folder and path.startswith(f"{folder}/")
            if not (path and digest and (part.names(name) or is_own)):
                continue
            if on_this_machine(path).startswith(self._labs):
                continue
            if is_machines(path) and (name not in typed or only_runs_others(name)):
                continue
            is_made = is_own and (cell.prepare or cell.before_each)
            part.needs[path] = Need("state") if is_made else Need("program", digest, 0, True)
            part.optional.update([path] if is_made else [])
        return part


def _python_beside(environment: Part, link: str) -> str:
    """Returns an environment's Python, if a cell ran it by this other name in the same folder."""
    python = unplanned(getattr(environment.owner, "python", ""))
    folder, name = os.path.split(link)
    is_twin = folder == os.path.dirname(python) and name.startswith("python")
    return checked_path(python) if is_twin and not is_machines(link) else ""


def _digests(environment: Part) -> set[str | None]:
    return {need.sha256 for need in environment.needs.values()}
