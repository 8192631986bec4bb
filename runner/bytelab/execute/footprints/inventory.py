"""Lists what a user's cell needs that is neither the machine's nor the lab's, with its digests."""

import contextlib
import functools
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from bytelab.execute.footprints.libraries import LAUNCHER, files_called
from bytelab.execute.processes.trace import Trace
from bytelab.install import lab
from bytelab.privacy.files import GUESSABLE_BYTES, REPLAYS, FileJudge, private_by_name
from bytelab.symbols.plain_elf import section_headers
from bytelab_analysis.model import Inventory, Need, Role

MAX_NEEDS = 10_000
MAX_HASHED = 4 << 30  # of one cell's files, the smallest first
_SEARCHED_BYTES = 1024  # a file up to this size may be little but a secret
_LAB_STARTED_NS = time.time_ns()

# The distribution's files, the toolchains of version managers, and their caches.
_MACHINES = re.compile(
    r"^/(usr(?!/local(/|$))|s?bin|lib\w*|etc|nix|gnu|snap|run(?!/(media|secrets|user))|var/cache)"
    r"(/|$)|/\.(pyenv|rbenv|nvm|rustup|asdf|sdkman|nix-profile|local/share/(mise|uv/python))(/|$)"
    r"|/\.(cache/(go-build|ccache|pip)|ccache|npm|m2|gradle|cargo/(registry|git))(/|$)"
    r"|/go/pkg/mod/|/\.cargo/bin/(cargo|rustc|rustup)$"
    r"|^/usr/local/(lib/python[\d.]+|bin/python[\d.]*|lib/libpython[^/]*|go|rustup)(/|$)"
)
_INSTALLED_DATA = re.compile(r"/usr/(src|include|share(?!/(locale|zoneinfo|terminfo|perl)))/")
# What pip put into the machine's Python. Names with an underscore are its start-up hooks.
PIP_MODULE = re.compile(r"(?!/usr/lib|/nix/).*/(?:site|dist)-packages/([^_].*\.(?:py|so))")
C_LIBRARY = re.compile(
    r"ld-.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|nsl|anl|nss_\w+)(-[\d.]+)?\.so[\d.]*"
)
_RUNS_OTHERS = re.compile(
    r"(busybox|python|pypy|perl|ruby|php|lua(jit)?|node|java|julia|R|tclsh|fish|xargs)[\d.]*"
    r"|make|cargo|rustup"
)
_MODULE_FOLDER = re.compile(r"/(site-packages|dist-packages|__pycache__)(/|$)")
_ORDER: list[Role] = ["program", "library", "spare", "script", "link", "input", "state", "folder"]


def is_machines(path: str) -> bool:
    """Whether a path belongs to the system, or to the Python on which the lab runs."""
    return bool(_MACHINES.search(path)) or path.startswith(_labs_python())


def only_runs_others(program: str) -> bool:
    name = os.path.basename(program)
    return bool(LAUNCHER.fullmatch(name) or _RUNS_OTHERS.fullmatch(name))


def names_in(folder: str) -> list[str]:
    """Lists a folder without its hidden and private names."""
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    return [n for n in names if n[0] not in "._" and not private_by_name(f"{folder}/{n}")]


class Stocktaking:
    """`elsewhere` has the folders that the lab itself fills, and `typed` each stage's program."""

    def __init__(
        self, command: Trace, set_up: Trace, cwd: str, elsewhere: list[str], typed: Iterable[str]
    ) -> None:
        self._command, self._set_up, self._cwd = command, set_up, cwd
        self._elsewhere = tuple(f"{folder}/" for folder in elsewhere if folder) + labs_folders()
        self._typed = set(map(os.path.realpath, typed))
        self._all = Trace()
        self._all.add(set_up)
        self._all.add(command)

    def inventory(
        self, spell: Callable[[str], str], digest: Callable[[str], str | None]
    ) -> Inventory:
        found = dict(self._found())
        judge = FileJudge(path for path, need in found.items() if need.role == "link")
        rank = {role: place for place, role in enumerate(_ORDER)}
        order = sorted(found, key=lambda p: (rank.get(found[p].role, len(rank)), found[p].size, p))
        needs, allowance = {}, MAX_HASHED
        for path in order[:MAX_NEEDS]:
            need = found[path]
            private = not is_machines(path) and bool(judge.by_name(path))
            if need.role == "link":
                need = replace(need, target=spell(need.target))
            elif need.role not in ("folder", "seen"):
                if not (private or is_machines(path)) and need.size <= _SEARCHED_BYTES:
                    private = bool(judge.by_content(path))
                if private and need.size <= GUESSABLE_BYTES:
                    need = replace(need, size=0)
                elif need.role != "state" and need.size <= allowance:
                    allowance -= need.size
                    need = replace(need, sha256=digest(path))
            if not (private and need.role in ("folder", "seen")):
                needs[spell(path)] = replace(need, private=private)
        gaps = sorted(self._command.unseen) + [f"set-up: {w}" for w in sorted(self._set_up.unseen)]
        if len(found) > MAX_NEEDS:
            gaps.append(f"it uses {len(found):,} files, and only {MAX_NEEDS:,} are recorded")
        folder = "" if f"{self._cwd}/".startswith(self._elsewhere) else spell(self._cwd)
        trace, needs = self._all, dict(sorted(needs.items()))
        made = (p for p in trace.made | trace.changed if os.path.dirname(p) in trace.listed)
        kept = [spell(path) for path in sorted(made) if not judge.by_name(path)][:MAX_NEEDS]
        return Inventory(folder, needs, "; ".join(gaps), kept, dict(self._products(spell)))

    def _products(self, spell: Callable[[str], str]) -> Iterator[tuple[str, int]]:
        """A digest would differ with random data, and with the folder in a program's debug data."""
        command = self._command
        used = (command.read | command.code) - command.changed
        for path in sorted(used & (self._set_up.made | self._set_up.changed))[:MAX_NEEDS]:
            if os.path.isfile(path) and "/__pycache__/" not in path and not private_by_name(path):
                code = section_headers(path).get(".text")
                name = spell(os.path.basename(path))
                yield (f"the code of {name}", code.size) if code else (name, os.path.getsize(path))

    def _found(self) -> Iterator[tuple[str, Need]]:
        trace, roles = self._all, self._roles()
        changed = trace.changed
        folders = trace.listed | set(map(os.path.dirname, changed | trace.made))
        listings = trace.listed - self._module_folders()
        for path in roles.keys() | trace.looked | folders:
            role = roles.get(path)
            if path in trace.made or f"{path}/".startswith(self._elsewhere):
                continue
            if "/__pycache__" in path or (not role and is_machines(path) and not _is_name(path)):
                continue
            try:
                status = os.lstat(path)
            except OSError:
                continue
            if stat.S_ISLNK(status.st_mode):
                target = os.path.realpath(path)
                if not is_machines(path) or target in roles:
                    yield path, Need("link", executable=target in trace.executed, target=target)
            elif not role and is_machines(path):
                continue
            elif stat.S_ISDIR(status.st_mode):
                listed = path in listings and not _MODULE_FOLDER.search(path)
                yield path, Need("folder", size=len(names_in(path)) if listed else 0)
            elif stat.S_ISREG(status.st_mode):
                if path in changed:
                    if not role or path not in trace.read:
                        continue
                    role = "state"
                elif self._set_up.unseen and status.st_ctime_ns > _LAB_STARTED_NS:
                    continue  # the part of the set-up that went unseen made it
                executable = bool(status.st_mode & stat.S_IXUSR)
                yield path, Need(role or "seen", None, status.st_size, executable)

    def _roles(self) -> dict[str, Role]:
        """Gives its role to each file that was read or run. Most of the machine's get none."""
        trace = self._all
        roles: dict[str, Role] = dict.fromkeys(trace.read, "input")
        roles |= dict.fromkeys(trace.scripts, "script")
        roles |= dict.fromkeys(trace.mapped, "library")
        roles |= dict.fromkeys(trace.executed, "program")
        kept = {path: role for path, role in roles.items() if not is_machines(path)}
        kept |= {path: "installed" for path in self._command.read if _INSTALLED_DATA.match(path)}
        kept |= {p: "installed" for p in roles if p not in kept and PIP_MODULE.fullmatch(p)}
        measured = self._measured()
        kept |= dict.fromkeys(measured, "program")
        asked = files_called(self._command.preloaded, trace)
        for path, programs in trace.mapped.items():
            if (
                path in kept
                or path in trace.executed
                or C_LIBRARY.fullmatch(os.path.basename(path))
            ):
                continue
            if path in asked or programs & measured:
                kept[path] = "library"
            elif not all(map(is_machines, programs)):
                kept[path] = "spare"
        return kept

    def _measured(self) -> set[str]:
        """The distribution's programs that are the subject: those typed, or all that there is."""
        command = self._command
        programs = {p for p in command.executed if is_machines(p) and not only_runs_others(p)}
        only_shells = all(LAUNCHER.fullmatch(os.path.basename(path)) for path in self._typed)
        interprets = any(_RUNS_OTHERS.fullmatch(os.path.basename(p)) for p in command.executed)
        own = command.executed | command.scripts
        if not only_shells or interprets or not all(map(is_machines, own)):
            programs &= self._typed
        return {path for path in programs if "/shims/" not in path}

    def _module_folders(self) -> set[str]:
        """Python lists the folders in which it seeks modules, whatever else they hold."""
        trace = self._all
        if not any(os.path.basename(path).startswith("python") for path in trace.executed):
            return set()
        return {self._cwd, *map(os.path.dirname, trace.scripts | trace.executed)}


def _is_name(path: str) -> bool:
    """Whether one of the machine's paths may be the link by which a library or program is known."""
    return ".so" in path or "bin/" in path


@functools.cache
def _labs_python() -> tuple[str, ...]:
    prefix = os.path.realpath(sys.base_prefix)
    return tuple(f"{prefix}/{part}" for part in ("bin/python", "lib/python3", "lib/libpython"))


def labs_folders() -> tuple[str, ...]:
    """A user's project may lie in the lab's checkout, so only the lab's own folders count."""
    own = [lab.source_root() / name for name in ("build", ".venv", "runner", "analysis")]
    own.append(lab.programs_dir())
    with contextlib.suppress(OSError):  # a guest's HOME may be one that its user cannot enter
        own += lab.cache_dir().iterdir()
    return tuple(f"{os.path.realpath(each)}/" for each in own if not each.name.startswith(REPLAYS))
