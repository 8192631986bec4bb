"""Compares the subject of a run with what is at hand, before anything is run."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from bytelab.bundles.files.packing import is_near
from bytelab.bundles.files.subject import (
    CONTENT,
    Part,
    environment_entry,
    on_this_machine,
    unplanned,
)
from bytelab.bundles.files.supply import SHARED, Supply, library_called
from bytelab.bundles.parts import Findings
from bytelab.environments.catalogue import builtin_specs
from bytelab.environments.finding import Missing, find
from bytelab.execute.digests import sha256
from bytelab.execute.footprints.inventory import is_machines, names_in, only_runs_others
from bytelab.execute.footprints.libraries import LAUNCHER
from bytelab.execute.processes.resolver import which
from bytelab.install import flake, lab
from bytelab.install.programs import named_in
from bytelab.trust.consent import is_built_in
from bytelab_analysis.grouping import footprints
from bytelab_analysis.model import Cell, Environment, Need
from bytelab_analysis.units import format_size
from bytelab_analysis.wording.words import listed

_NOUNS = {"spare": "library", "state": "input"}
_NAMES_SHOWN = 8
_FULL_PATH = re.compile(rb"\0(/[ -~]{3,1000})(?=\0)")


def check_files(supply: Supply) -> Findings:
    return _Check(supply).findings()


class _Check:
    def __init__(self, supply: Supply) -> None:
        self._supply, self._found = supply, Findings()
        self._unchecked: dict[str, list[str]] = defaultdict(list)  # paths, by the reason
        self._carried: set[str] = set()
        self._known = {path for part in supply.parts for path in part.needs} | {*supply.unmeasured}
        needs = (pair for part in supply.parts for pair in part.needs.items())
        self._inputs = {path for path, need in needs if need.role in ("input", "state", "script")}
        self._names = Counter(map(os.path.dirname, self._known))
        seen = footprints(supply.run).values()
        self._written_to = {os.path.dirname(path) for each in seen for path in each.written}

    def findings(self) -> Findings:
        supply, found = self._supply, self._found
        for part in supply.parts:
            for path, need in part.needs.items():
                found.differences += self._need(part, path, need)
            found.differences += [
                f"the module {path} differs from the one measured"
                for path, digest in part.modules.values()
                if digest and sha256(on_this_machine(path)) not in (digest, None)
            ]
            if isinstance(part.owner, Cell):
                found.differences += self._cell(part, part.owner)
        for environment in supply.run.plan.environments:
            found.differences += self._environment(environment)
        found.foreign += [
            f"the sender's {path}, as it was when the bundle was made"
            for path, need in supply.unmeasured.items()
            if need.sha256 and path not in self._carried
        ]
        for why, paths in self._unchecked.items():
            if paths:
                found.notes.append(f"{why}: {listed([*dict.fromkeys(paths)], _NAMES_SHOWN)}")
        for why in dict.fromkeys(part.incomplete for part in supply.parts if part.incomplete):
            labels = listed([part.label for part in supply.parts if part.incomplete == why], 3)
            found.notes.append(f"Not every file of {labels} can be checked: {why}")
        lists = (found.differences, found.foreign, found.notes)
        return Findings(*([*dict.fromkeys(lines)] for lines in lists))

    def _need(self, part: Part, path: str, need: Need) -> Iterator[str]:
        supply, noun = self._supply, _NOUNS.get(need.role, need.role)
        if copy := supply.carried(part, path):
            self._carried.add(path)
            size = format_size(copy.stat().st_size)
            self._found.foreign.append(f"the sender's {noun} {path} ({size})")
            if need.role in ("program", "library") and not is_machines(path):
                why = f"{path} spells out these paths, so it may seek them outside the bundle"
                if fixed := self._spelt_out(copy.read_bytes()):
                    self._unchecked[why] += fixed
            return
        here = supply.local(part, path)
        what = f"the {noun} {path}" + ("" if here == path else f" (here {here})")
        if need.role == "folder":
            yield from self._folder(part, path, need, here, what)
        elif need.role == "link":
            target = need.target and supply.local(part, need.target)
            if not (supply.carries or is_machines(path) or is_machines(need.target or "/usr")):
                is_same = os.path.realpath(here) == os.path.realpath(target)
                if os.path.islink(here) and not is_same and (sha256(here) or "") != sha256(target):
                    yield f"{what} led to {need.target}, and leads to {os.path.realpath(here)}"
        elif need.role not in CONTENT:
            if not (supply.carries or os.path.exists(here)):
                self._unchecked["Missing here, though a cell only asked about them"].append(path)
        elif not os.path.isfile(here):
            if path not in part.optional:
                left_out = "; the bundle's README says why" if supply.carries else ""
                if need.private:
                    left_out = "; it looked private, so put your own there"
                yield f"{what} is missing{left_out}"
        else:
            yield from self._content(need, here, what)

    def _spelt_out(self, binary: bytes) -> list[str]:
        """Finds the full paths of inputs in a binary. Unlike a script's, they cannot be moved."""
        found = []
        for path in map(os.fsdecode, _FULL_PATH.findall(binary)):
            spellings = (path, *("~/" + path.split("/", n)[-1] for n in (2, 3, 4)))
            found += [each for each in spellings if each in self._inputs]
        return found

    def _content(self, need: Need, here: str, what: str) -> Iterator[str]:
        if self._supply.carries and not is_machines(here):
            self._found.foreign.append(f"your own {here}, which the bundle does not carry")
        if need.sha256 and (digest := sha256(here)) != need.sha256:
            if need.role == "spare":
                self._unchecked["This machine has another version of"].append(here)
            else:
                yield f"{what} differs from the one measured" if digest else f"{what} is unreadable"
        elif not need.sha256:
            if need.size and need.role != "state" and need.size != os.path.getsize(here):
                yield f"{what} had {need.size:,} bytes, and has {os.path.getsize(here):,}"
            why = "private, too large, or changed by the run"
            self._unchecked[f"The run has no digest to check these by ({why})"].append(here)

    def _folder(self, part: Part, path: str, need: Need, here: str, what: str) -> Iterator[str]:
        if not need.size or SHARED.fullmatch(path):
            return
        names = self._names[path] if self._supply.carries else len(names_in(here))
        in_use = self._supply.carries or path == part.folder or path in self._written_to
        if not (is_near(names, need.size) if in_use else names == need.size):
            yield f"{what}, which a cell lists, had {need.size:,} names, and has {names:,}"

    def _cell(self, part: Part, cell: Cell) -> Iterator[str]:
        """Finds what the cell starts or preloads by name, which may well be the machine's."""
        supply = self._supply
        folder = part.folder and supply.local(part, part.folder)
        if folder and not supply.carries and not os.path.isdir(folder):
            yield f"the folder {part.folder} is missing; --cwd names the one that stands for it"
        stdin = os.path.join(folder, on_this_machine(unplanned(cell.stdin)))
        is_checked = not (supply.carries or supply.cwd or part.incomplete)
        if is_checked and cell.stdin and os.path.islink(stdin) and not is_machines(stdin):
            known = {supply.local(part, path) for path in part.needs}
            if (real := os.path.realpath(stdin)) not in known and not is_machines(real):
                yield f"the input {unplanned(cell.stdin)} leads to another file, {real}"
        covered = {os.path.basename(path) for path in part.needs}
        covered.update(named_in([part.text], lab.source_root()))
        self._unchecked["This machine has another version of"] += self._other_interpreters(cell)
        if cell.prepare or cell.before_each or "PATH" in cell.env or not folder:
            return
        for name in (unplanned(words[0]) for words in cell.command):
            is_bare = "/" not in name and name not in covered
            if is_bare and not which(name, supply.search_path):
                yield f"the program {name} is missing"
        if not part.guessed:
            return
        for names in re.findall(r"LD_PRELOAD=([^\s'\"$@]+)(?![^\s'\"])", part.text):
            for name in filter(None, names.split(":")):
                here = os.path.join(folder, os.path.expanduser(name))
                if not (os.path.isfile(here) or library_called(name)):
                    yield f"the preload {name} is missing"

    def _other_interpreters(self, cell: Cell) -> Iterator[str]:
        """An interpreter is the machine's, so another one is no refusal, but it decides much."""
        programs = self._supply.run.manifest.get("programs") or {}
        for name in (words[0] for words in cell.command if not LAUNCHER.fullmatch(words[0])):
            here = only_runs_others(name) and which(name, self._supply.search_path)
            if here and is_machines(here) and programs.get(name) not in (None, sha256(here)):
                yield name

    def _environment(self, environment: Environment) -> Iterator[str]:
        name, entry = environment.name, environment_entry(self._supply.run, environment.name)
        if entry.get("missing"):  # the original did not run in it either
            return
        if is_built_in(environment) and flake.under_nix() and builtin_specs()[name].nix:
            return
        part = next((each for each in self._supply.parts if each.owner == environment), None)
        wanted = environment if is_built_in(environment) else replace(environment, source=name)
        if part and part.needs:  # those have been checked as files
            wanted = replace(wanted, preload=[], libc="")
        if self._supply.carries and unplanned(environment.python) in self._known:
            wanted = replace(wanted, python="")
        try:
            find(wanted)
        except Missing as missing:
            yield f"the environment {name} cannot be had: {missing}"
            return
        if wanted.python and environment.source and entry.get("files"):
            path, digest = [*entry["files"].items()][-1]
            python = find(wanted).python
            if "/shims/" not in python and sha256(python) != digest:
                yield f"the Python of the environment {name}, {python}, differs from {path}"
