"""Chooses the user's files for a bundle, and keeps the private ones and their digests out."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bytelab.bundles import layout
from bytelab.bundles.files.subject import (
    CONTENT,
    Part,
    beyond_limits,
    on_this_machine,
    parts_of,
    unplanned,
)
from bytelab.bundles.files.supply import SHARED, Unmeasured, blob, unmeasured_in
from bytelab.bundles.parts import Packing
from bytelab.execute.digests import sha256
from bytelab.execute.footprints.inventory import is_machines, labs_folders, names_in
from bytelab.privacy import redact, tokens
from bytelab.privacy.files import GUESSABLE_BYTES, FileJudge
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import Cell, Need, Role
from bytelab_analysis.rundir import Run, write_json
from bytelab_analysis.wording.words import listed

FEW_NAMES = 10  # a folder that a cell runs in or writes to gains and loses so many in passing
TOO_MUCH = "leave --files out and send them in another way, or make the inputs with `prepare`"
_NAMES_SHOWN = 20
_WORD = re.compile(r"""[^\s'"`=;|&<>(){}$]+""")


class FilePacking:
    """`earlier` is the unpacked bundle that the run is from. Without `carry`, it only looks."""

    def __init__(self, run: Run, earlier: Path | None, carry: bool) -> None:
        self._parts, self._earlier, self._carry = parts_of(run), earlier, carry
        pairs = (pair for part in self._parts for pair in part.needs.items())
        needs = dict(
            sorted(pairs, key=lambda pair: (pair[1].role in CONTENT, bool(pair[1].sha256)))
        )
        self._unmeasured = unmeasured_in(earlier) or {}
        if not earlier:
            self._unmeasured = {
                path: need
                for part in self._parts
                for path, need in _unmeasured(part)
                if path not in needs or (need.role == "state" and _lacks_digest(needs[path]))
            }
        self.chosen: dict[str, tuple[str, Path]] = {}  # by path: its name in the bundle, its file
        self.private: dict[str, str] = {}  # the reason, by path
        self.withheld: set[str] = set()  # digests that the bundle must not hold
        self._lost: list[str] = []
        self._unhashed: list[str] = []
        needs |= self._unmeasured
        links = (on_this_machine(path) for path, need in needs.items() if need.role == "link")
        self._judge = FileJudge(links)
        if carry:
            _require_within_limits(needs)
        for path, need in sorted(needs.items()):
            if need.role in CONTENT:
                self._consider(path, need)

    def packing(self, folder: Path) -> Packing:
        """Writes the index of the files under `folder`, if they are carried."""
        kept = {p: n for p, n in self._unmeasured.items() if n.role != "state" or p in self.chosen}
        if self._carry and self._parts:
            spelt = {_spelt(path): replace(n, target=_spelt(n.target)) for path, n in kept.items()}
            write_json(folder / layout.FILES_INDEX, Unmeasured(spelt))
        unmeasured = [path for path in self.chosen if path in kept] if self._carry else []
        named = [path for path, need in kept.items() if need.role == "seen"] if self._carry else []
        sorts = {
            "Carried as names without content, since a cell lists their folder": named,
            "Left out, as they look private": [*self.private],
            "Left out, as they have changed or gone since they were measured": self._lost,
            "Left out, as the run has no digest of them": self._unhashed,
            "Carried as they are now, since the run has no digest of them": unmeasured,
        }
        gaps = [f"{what}: {listed(each, _NAMES_SHOWN)}." for what, each in sorts.items() if each]
        if packages := {name.split("/")[0] for part in self._parts for name in part.modules}:
            names = listed(sorted(packages), _NAMES_SHOWN)
            gaps.append(
                f"A reviewer must install these Python packages, at your versions: {names}."
            )
        for why in dict.fromkeys(part.incomplete for part in self._parts if part.incomplete):
            labels = listed([part.label for part in self._parts if part.incomplete == why], 3)
            gaps.append(f"The list of files may be incomplete for {labels}: {why}.")
        return Packing(dict(self.chosen.values()), [*self.chosen], gaps)

    def _consider(self, path: str, need: Need) -> None:
        here = on_this_machine(path)
        source = str(blob(self._earlier, need) or here)
        size = os.path.getsize(source) if os.path.isfile(source) else 0
        why = ""
        if not is_machines(path):  # a distribution's files are public, test keys and all
            is_searched = os.path.isfile(source) and (self._carry or size <= GUESSABLE_BYTES)
            why = (
                self._judge.by_name(here) or (is_searched and self._judge.by_content(source)) or ""
            )
        if why or need.private:
            self.private[path] = why or "it looked private when it was measured"
            if need.sha256 and (need.size or size) <= GUESSABLE_BYTES:
                self.withheld.add(need.sha256)
        elif not need.sha256:
            self._unhashed.append(path)
        elif not os.path.isfile(source) or (self._carry and sha256(source) != need.sha256):
            self._lost.append(path)
        else:
            self.chosen[path] = f"{layout.FILES}/{need.sha256}", Path(source)


def _require_within_limits(needs: dict[str, Need]) -> None:
    """Goes by the recorded sizes, before gigabytes are searched and hashed in vain."""
    sizes = {p: need.size for p, need in needs.items() if need.sha256 and not need.private}
    if excess := beyond_limits(needs, sum(sizes.values())):
        largest = printable(redact(max(sizes, key=sizes.__getitem__, default="none")))
        raise InputError(f"--files would add {excess}. The largest is {largest}; {TOO_MUCH}")


def _spelt(path: str) -> str:
    return tokens.literal(redact(path))


def _lacks_digest(need: Need) -> bool:
    return need.role in ("seen", "state")


def _unmeasured(part: Part) -> Iterator[tuple[str, Need]]:
    changed = [path for path, need in part.needs.items() if need.role == "state"]
    for path, need in part.needs.items():
        is_few = path == part.folder and need.size <= FEW_NAMES
        if need.role == "folder" and need.size and not is_few and not SHARED.fullmatch(path):
            names = names_in(on_this_machine(path))
            for name in names if is_near(len(names), need.size) else []:
                if redact(inner := f"{path}/{name}") == inner:
                    role: Role = "folder" if os.path.isdir(on_this_machine(inner)) else "seen"
                    yield inner, Need("made" if inner in part.made else role)
    for named in _named_unwatched(part):
        changed.append(redact(os.path.realpath(named)))
        for link in filter(Path.is_symlink, (named, *named.parents)):
            place = redact(str(link.parent.resolve() / link.name))
            yield place, Need("link", target=redact(str(link.resolve())))
    for path in changed:
        if os.path.isfile(here := on_this_machine(path)):
            size, executable = os.path.getsize(here), os.access(here, os.X_OK)
            need = replace(part.needs.get(path, Need("state")), role="state", size=size)
            digest = sha256(here) if size <= layout.MAX_BYTES else None
            yield path, replace(need, sha256=digest, executable=executable)


def is_near(names: int, measured: int) -> bool:
    return abs(names - measured) <= FEW_NAMES + measured // 10


def _named_unwatched(part: Part) -> Iterator[Path]:
    """Yields the files that a cell's words name, where no watched run could show them."""
    if not (isinstance(cell := part.owner, Cell) and part.folder):
        return
    pipelines = cell.pipelines.values() if part.incomplete else [cell.check]
    texts = [unplanned(word) for stages in pipelines for stage in stages for word in stage]
    texts += [
        unplanned(word) for word in (cell.stdin, *cell.cold, *(stage[0] for stage in cell.cleanup))
    ]
    not_own = (*labs_folders(), "/proc/", "/sys/")
    for word in dict.fromkeys(word for text in texts for word in (text, *_WORD.findall(text))):
        here = os.path.join(on_this_machine(part.folder), on_this_machine(word))
        real = os.path.realpath(here)
        if os.path.isfile(real) and not (is_machines(real) or real.startswith(not_own)):
            yield Path(here)
