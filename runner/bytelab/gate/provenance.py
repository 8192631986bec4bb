"""Whether each side ran its own tree, from what its cells and set-ups were seen to use."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bytelab.execute.trace import Trace, is_under
from bytelab.gate.builds import Build
from bytelab.gate.relocation import Relocation

_INSTALLED_MODULE = re.compile(r".*/(?:site|dist)-packages/(.*\.py)")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_SOURCE_FOLDERS = ("src", "lib", "python")


@dataclass(frozen=True)
class Side:
    build: Build
    seen: Trace  # of all its cells and their set-ups


class Provenance:
    """For one side."""

    def __init__(self, own: Side, others: Sequence[Side], work_tree: Path) -> None:
        self._own, self._tree, self._work_tree = own, own.build.tree, os.path.realpath(work_tree)
        self._others = [side for side in others if side.build.tree != self._tree]

    def uses_own_tree(self, trace: Trace) -> bool | None:
        if any(is_under(path, self._tree) for path in trace.code | trace.read):
            return True
        return None if trace.unseen else False

    def strays(self, trace: Trace) -> dict[str, Path | None]:
        """What a cell ran in place of its own build, each with the file that it should have run."""
        found: dict[str, Path | None] = {}
        code = trace.code
        for path in sorted(code | trace.read):
            if is_under(path, self._tree):
                continue
            if self._is_of_another_side(path, path in code):
                found[path] = None
            elif self._shadows(path, path in code):
                found[path] = self._counterpart(path)
            elif path in code and (twin := self._unused_twin(path, trace)):
                found[path] = twin
        return found

    def redirection(self, strays: Mapping[str, Path | None], env: Mapping[str, str]) -> Relocation:
        """What may make a cell run its own files instead. Only another watched run can tell."""

        def leads_to_stray(path: str) -> bool:
            leads = any(is_under(stray, path) for stray in strays)
            return leads and self._counterpart(path).exists()

        moved = Relocation({}, {self._work_tree: str(self._tree)}, leads_to_stray)
        variables = {k: new for k, old in env.items() if (new := moved.text(old)) != old}
        for name, folder in dict.fromkeys(self._search_folders(strays)):
            rest = variables.get(name, env.get(name, "")).split(os.pathsep)
            variables[name] = os.pathsep.join(dict.fromkeys(filter(None, [str(folder), *rest])))
        for name in ("PWD", "OLDPWD", "_"):
            variables.pop(name, None)
        return Relocation(variables, moved.folders, leads_to_stray)

    def _search_folders(self, strays: Mapping[str, Path | None]) -> Iterator[tuple[str, Path]]:
        for own in filter(None, strays.values()):
            if not own.is_file():
                continue
            if (own.suffix == ".py" and not os.access(own, os.X_OK)) or self._is_in_package(own):
                yield "PYTHONPATH", self._import_root(own)
            elif ".so" in own.suffixes:
                yield "LD_LIBRARY_PATH", own.parent
            elif os.access(own, os.X_OK):
                yield "PATH", own.parent

    def _counterpart(self, path: str) -> Path:
        return self._tree / os.path.relpath(path, self._work_tree)

    def _is_of_another_side(self, path: str, is_code: bool) -> bool:
        """In its tree, or in a shared folder where its build or its cells put their own."""
        for other in self._others:
            if is_under(path, other.build.tree):
                return True
            if is_code and "/go-build/" not in path:  # Go names what it caches by the content
                built_by_both = path in self._built_outside and path in other.build.made.outputs
                if built_by_both or (
                    path in other.seen.written and path not in self._own.seen.written
                ):
                    return True
        return False

    @cached_property
    def _built_outside(self) -> set[str]:
        return set(self._own.build.made.outputs)

    def _shadows(self, path: str, is_code: bool) -> bool:
        """A file that only the work tree has, such as an input or a tool, is rightly shared."""
        if not is_under(path, self._work_tree) or "/.git/" in path:
            return False
        name = os.path.relpath(path, self._work_tree)
        ours, *theirs = (side.build.tree / name for side in (self._own, *self._others))
        if is_code:
            return any(copy.exists() for copy in (ours, *theirs))
        return ours.is_file() and any(
            copy.is_file() and not filecmp.cmp(ours, copy, shallow=False) for copy in theirs
        )

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for name in self._own.build.made.files:
            if not re.search(r"(^|/)(\.git|node_modules|site-packages)/", name):
                found[os.path.basename(name)].append(self._tree / name)
        return found

    def _unused_twin(self, path: str, trace: Trace) -> Path | None:
        """The tree's own copy of something that is installed, if no cell ran that copy."""
        names = {os.path.basename(path)}
        if path in trace.mapped:  # found through a link, by its soname
            names |= {
                os.path.basename(p)
                for p in trace.looked
                if ".so" in p and os.path.realpath(p) == path
            }
        twins = [
            t
            for name in sorted(names)
            for t in self._by_name.get(name, ())
            if self._is_twin(t, path, trace)
        ]
        used = any(os.path.realpath(twin) in self._own_code for twin in twins)
        return twins[0] if twins and not used else None

    @cached_property
    def _own_code(self) -> set[str]:
        return {path for path in self._own.seen.code if is_under(path, self._tree)}

    def _is_twin(self, twin: Path, path: str, trace: Trace) -> bool:
        if not (twin.is_file() and is_under(os.path.realpath(twin), self._tree)):
            return False
        if module := _INSTALLED_MODULE.fullmatch(path):
            root = self._import_root(twin)
            return twin == root / module[1] and (self._is_project(root) or root == self._tree)
        # A project's own program may well be driven by the system's tools of the same name.
        runs_own_binary = any(map(_is_binary, trace.code & self._own_code))
        if path in trace.mapped:
            by_own = any(is_under(program, self._tree) for program in trace.mapped[path])
            return _is_binary(twin) and (by_own or not runs_own_binary)
        alike = os.access(twin, os.X_OK) and _is_binary(twin) == _is_binary(path)
        return path in trace.executed and alike and not runs_own_binary

    def _is_in_package(self, file: Path) -> bool:
        return (file.parent / "__init__.py").exists()

    def _is_project(self, folder: Path) -> bool:
        """Whether a Python project's modules are imported from there."""
        top = folder.parent if folder.name in _SOURCE_FOLDERS else folder
        return (top == self._tree != folder) or any(
            (top / name).exists() for name in _PROJECT_FILES
        )

    def _import_root(self, module: Path) -> Path:
        folders = [folder for folder in module.parents if folder.is_relative_to(self._tree)]
        outside_packages = [f for f in folders if not (f / "__init__.py").exists()] or folders[-1:]
        first = outside_packages[0]
        in_namespace = (
            f for f in outside_packages if f.name in _SOURCE_FOLDERS and self._is_project(f)
        )
        return first if self._is_project(first) else next(in_namespace, first)


def _is_binary(path: str | Path) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(4) == b"\x7fELF"
    except OSError:
        return False
