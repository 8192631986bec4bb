"""Lays a bundle's files out in a private folder, and makes a plan that uses them there."""

import contextlib
import hashlib
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from bytelab.bundles.files.moving import Mover
from bytelab.bundles.files.subject import CONTENT, Part, beyond_limits, on_this_machine, unplanned
from bytelab.bundles.files.supply import SHARED, Supply, blob
from bytelab.execute.footprints.inventory import C_LIBRARY, is_machines
from bytelab.execute.processes.resolver import which
from bytelab.execute.processes.trace import is_under
from bytelab.privacy import tokens
from bytelab.privacy.planning import Concealer
from bytelab_analysis.errors import InputError, writing
from bytelab_analysis.model import Cell, Environment, Need, Plan

_SETTINGS = re.compile(r"/pyvenv\.cfg$|\.(pth|egg-link)$")  # these hold paths, as scripts do
_LIBRARY = re.compile(r"lib.*\.so[\d.]*")
_MAX_SCRIPT = 1 << 20
_ASKS_FOR_HOME = re.compile(r"~/|\bHOME\b|\bhome\(")
_ONE_MOMENT = (1e9, 1e9)  # for every file, so that make takes none for out of date
_STAND_IN = stat.S_IRGRP  # marks a file without content; nobody else can enter its folder


class Placement:
    """Decides where everything goes. Nothing is written before `lay_out`."""

    def __init__(self, supply: Supply, root: Path) -> None:
        self._supply, self._root = supply, root
        self._files: dict[str, tuple[Need, Path | None]] = {}  # without a file, only a size
        self._links: dict[str, str] = {}  # to a path of the sender's
        self._borrowed: dict[str, str] = {}  # to a file of this machine's
        self._folders: set[str] = set()
        self._staying: set[str] = set()
        self.rewritten: dict[str, str] = {}  # the digest of a script here, by the one measured
        self._asks_for_home = False
        for part in supply.parts:
            self._add(part)
        for path, need in supply.unmeasured.items():
            if need.role == "folder":
                self._folders.add(path)
            elif need.role == "link":
                self._links[path] = need.target
            elif path not in self._borrowed and need.role != "made":
                self._files.setdefault(path, (need, blob(supply.bundle, need)))
        self._links = {
            path: target
            for path, target in self._links.items()
            if not is_machines(path) or target in self._files
        }
        placed = {*self._files, *self._links, *self._borrowed, *self._folders}
        self._mover = Mover(str(root), placed, self._staying)
        size = sum(copy.stat().st_size for _, copy in self._files.values() if copy)
        if excess := beyond_limits(placed, size):
            raise InputError(f"the bundle's files unpack to {excess}")

    def _add(self, part: Part) -> None:
        supply = self._supply
        self._folders.update([part.folder] if part.folder else [])
        for path, need in part.needs.items():
            if copy := supply.carried(part, path):
                self._files[path] = supply.unmeasured.get(path, need), copy
            elif need.role == "link":
                self._links[path] = need.target
            elif is_machines(path):
                continue
            elif need.role == "folder":
                is_outside = not (need.size or is_under(path, part.folder or "\0"))
                if SHARED.fullmatch(path) or (is_outside and os.path.isdir(on_this_machine(path))):
                    self._staying.add(path)  # its file system may be what is measured
                else:
                    self._folders.add(path)
            elif need.role == "seen":
                if path not in supply.unmeasured:
                    self._files.setdefault(path, (need, None))
            elif need.role in CONTENT and os.path.isfile(here := supply.local(part, path)):
                self._borrowed[path] = here

    def lay_out(self) -> None:
        """Links are made last, and every folder first, so nothing is written through a link."""
        place = self._mover.place
        scripts = {path: text for path in self._files if (text := self._script(path))}
        for text in scripts.values():
            self._mover.learn_home(text)
            self._asks_for_home |= bool(_ASKS_FOR_HOME.search(text))
        links = {path: self._target(path) for path in self._links} | self._borrowed
        with _refusing_clashes(), writing(self._root):
            for folder in {*map(os.path.dirname, (*self._files, *links)), *self._folders}:
                os.makedirs(place(folder), 0o700, exist_ok=True)
            for path, (need, copy) in self._files.items():
                if copy or path not in self._borrowed:
                    self._write(path, need, copy, scripts.get(path, ""))
            for path, target in links.items():
                if target and not os.path.lexists(place(path)):
                    os.symlink(target, place(path))

    def _script(self, path: str) -> str:
        need, copy = self._files[path]
        if not copy or copy.stat().st_size > _MAX_SCRIPT:
            return ""
        is_code = need.role == "script" and not re.search("/site-packages/(?!__editable)", path)
        if is_code or need.executable or _SETTINGS.search(path):
            content = copy.read_bytes()
            is_script = need.role == "script" or _SETTINGS.search(path) or content[:2] == b"#!"
            return os.fsdecode(content) if is_script and b"\0" not in content else ""
        return ""

    def _write(self, path: str, need: Need, copy: Path | None, script: str) -> None:
        with open(self._mover.place(path), "xb") as file:
            if script and (moved := self._moved_script(path, script)) != script:
                file.write(content := os.fsencode(moved))
                self.rewritten[str(need.sha256)] = hashlib.sha256(content).hexdigest()
            elif copy:
                with copy.open("rb") as source:
                    shutil.copyfileobj(source, file)
            else:
                file.truncate(min(max(need.size, 0), 1 << 40))  # a hole takes no room
            file.flush()
            mode = (0o700 if need.executable else 0o600) | (0 if copy else _STAND_IN)
            if not copy and os.fstatvfs(file.fileno()).f_flag & os.ST_NOATIME:
                mode &= ~stat.S_IRUSR  # nothing would show that it was read
            os.fchmod(file.fileno(), mode)
            os.utime(file.fileno(), _ONE_MOMENT)

    def _moved_script(self, path: str, script: str) -> str:
        if path.endswith("/pyvenv.cfg"):  # it also says how the venv was made, which nothing reads
            return re.sub(r"(?m)^home = .*", lambda line: self._mover.text(line[0]), script)
        return self._mover.text(script)

    def _target(self, link: str) -> str:
        """A link to a program that this machine has elsewhere, as a venv's is, leads there."""
        target, name = self._links[link], os.path.basename(link)
        if target and self._mover.holds(target):
            return self._mover.place(target)
        if os.path.exists(here := on_this_machine(target)):
            return here
        if name.startswith("python"):
            return os.path.realpath(sys.executable)
        return which(name, self._supply.search_path) or ""

    def plan(self, plan: Plan) -> Plan:
        parts = {_key(part.owner): part for part in self._supply.parts}
        return replace(
            plan,
            cells=[self._cell(c, parts.get(_key(c))) if c.is_users else c for c in plan.cells],
            environments=[
                self._environment(each, parts[_key(each)]) if _key(each) in parts else each
                for each in plan.environments
            ],
        )

    def _cell(self, cell: Cell, part: Part | None) -> Cell:
        moved = _with_texts(cell, self._word)
        if not part:
            return replace(moved, cwd=self._word(cell.cwd))
        env = self._with_libraries(moved.env, part)
        programs = [
            path
            for path, need in part.needs.items()
            if need.role == "program" or (need.role == "link" and need.executable)
            if part.names(name := os.path.basename(path)) or f"/{name}" not in part.text
        ]
        if folders := self._folders_of(programs, env.get("PATH", "")):
            env["PATH"] = f"{folders}:{env.get('PATH') or _planned(self._supply.search_path)}"
        at_home = [p for p in part.needs if p.startswith("~/") and self._mover.holds(p)]
        unnamed = (p for p in at_home if not (is_under(p, part.folder or "\0") or part.names(p)))
        elsewhere = any(part.needs[p].role in ("input", "state") or "/." in p for p in unnamed)
        if at_home and (elsewhere or self._asks_for_home or _asks_for_home(cell)):
            env.setdefault("HOME", _planned(self._mover.place("~")))
        cwd = _planned(self._mover.place(part.folder)) if part.folder else cell.cwd
        return replace(moved, env=env, cwd=cwd)

    def _environment(self, environment: Environment, part: Part) -> Environment:
        preload = [self._word(name) for name in environment.preload]
        for number, path in enumerate(part.preloads[: len(preload)]):
            if self._mover.holds(path):
                preload[number] = _planned(self._mover.place(path))
        libc = unplanned(environment.libc)
        env = {name: self._word(value) for name, value in environment.env.items()}
        return replace(
            environment,
            env=self._with_libraries(env, part),
            preload=preload,
            libc=_planned(self._mover.place(libc)) if self._mover.holds(libc) else environment.libc,
            cc=self._word(environment.cc),
            python=self._word(environment.python),
        )

    def _with_libraries(self, env: dict[str, str], part: Part) -> dict[str, str]:
        """A program may seek its libraries by a full path that only its sender has.

        Another libc's folder is left out, as this machine's programs would load it too.
        """
        names = {path: os.path.basename(path) for path in part.needs}
        libcs = {os.path.dirname(p) for p, name in names.items() if C_LIBRARY.fullmatch(name)}
        preloaded = {part.needs[path].sha256 for path in part.preloads if path in part.needs}
        libraries = [
            path
            for path, need in part.needs.items()
            if need.role in ("library", "spare", "link") and _LIBRARY.fullmatch(names[path])
            if os.path.dirname(path) not in libcs and "/site-packages/" not in path
            if part.needs.get(need.target, need).sha256 not in preloaded
        ]
        own = env.get("LD_LIBRARY_PATH", "")
        folders = self._folders_of(libraries, own)
        return env | ({"LD_LIBRARY_PATH": f"{own}:{folders}".lstrip(":")} if folders else {})

    def _folders_of(self, paths: list[str], searched: str) -> str:
        placed = (self._mover.place(path) for path in paths if self._mover.holds(path))
        folders = dict.fromkeys(_planned(os.path.dirname(path)) for path in placed)
        return ":".join(f for f in folders if f not in searched.split(":"))

    def _word(self, planned: str) -> str:
        root = str(self._root)
        return self._mover.text(planned).replace(root, _planned(root))


def stand_ins_read(root: Path) -> list[str]:
    """Names the files without content that some trial read, which their access times show."""
    files = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return [
        f"a cell read {path.name}, which the bundle has only the name of"
        for path in sorted(files)
        if (seen := path.lstat()).st_mode & _STAND_IN and not path.is_symlink()
        if seen.st_mtime == _ONE_MOMENT[1] and seen.st_atime != _ONE_MOMENT[0]
    ]


@contextlib.contextmanager
def _refusing_clashes() -> Iterator[None]:
    try:
        yield
    except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise InputError(f"the run is damaged: {error.filename!r} is a file and a folder") from None


def _asks_for_home(cell: Cell) -> bool:
    return bool(_ASKS_FOR_HOME.search(repr((cell.pipelines, cell.env))))


def _planned(text: str) -> str:
    return Concealer().tokenised(tokens.literal(text))


def _key(owner: Cell | Environment) -> tuple[str, str]:
    return (owner.experiment if isinstance(owner, Cell) else "", owner.name)


def _with_texts(cell: Cell, change: Callable[[str], str]) -> Cell:
    pipelines = {
        name: [[*map(change, words)] for words in pipeline]
        for name, pipeline in cell.pipelines.items()
    }
    env = {name: change(value) for name, value in cell.env.items()}
    changed = replace(cell, **pipelines)  # type: ignore[arg-type]
    return replace(changed, env=env, stdin=change(cell.stdin), cold=[*map(change, cell.cold)])
