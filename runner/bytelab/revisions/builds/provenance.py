"""Decides whether each side ran its own tree, from what its cells and set-ups were seen to use."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bytelab.execute.footprints.footprint import is_binary
from bytelab.execute.processes.trace import Trace, is_under
from bytelab.git import git
from bytelab.revisions.builds.builder import Build
from bytelab.revisions.builds.relocation import Relocation
from bytelab.revisions.builds.stamps import GO_CACHE

_INSTALLED_MODULE = re.compile(r".*/(?:site|dist)-packages/(.*\.py)")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_DEPENDENCY = re.compile(r"(^|/)(\.[^/]+|node_modules|site-packages|vendor|venv|env)/")
_SAME_SCRIPT = 0.7  # the share of their words that two versions of a script have in common
_SOURCE_FOLDERS = ("src", "lib", "python")


@dataclass(frozen=True)
class Side:
    build: Build
    seen: Trace  # of all its cells and their set-ups


class Provenance:
    """Tells, for one side of a comparison, whose files its cells used."""

    def __init__(self, own: Side, others: Sequence[Side], work_tree: Path) -> None:
        self._own, self._tree, self._work_tree = own, own.build.tree, os.path.realpath(work_tree)
        self._others = [side for side in others if side.build.tree != self._tree]

    def uses_own_tree(self, trace: Trace) -> bool | None:
        if any(is_under(path, self._tree) for path in trace.code | trace.read):
            return True
        return None if trace.unseen else False

    def strays(self, trace: Trace, named: str) -> dict[str, Path | None]:
        """Finds what a cell ran in place of its own build, each with the file it should have run.

        `named` is the cell's own text. An input that it names in full is meant to be shared.
        """
        found: dict[str, Path | None] = {}
        code = trace.code
        for path in sorted(code | trace.read):
            if is_under(path, self._tree):
                continue
            if self._is_of_another_side(path, path in code):
                found[path] = None
            elif (path in code or path not in named) and self._shadows(path, path in code):
                found[path] = self._counterpart(path)
            elif path in code and (twin := self._unused_twin(path, trace)):
                found[path] = twin
        return found

    def redirection(self, strays: Mapping[str, Path | None], env: Mapping[str, str]) -> Relocation:
        """Proposes what may make a cell run its own files. Only another watched run can tell."""

        def leads_to_stray(path: str) -> bool:
            leads = any(is_under(stray, path) for stray in strays)
            return leads and self._counterpart(path).exists()

        moved = Relocation({}, {self._work_tree: str(self._tree)}, leads_to_stray)
        variables = {k: new for k, old in env.items() if (new := moved.text(old)) != old}
        for name, folder in dict.fromkeys(self._search_folders(strays, env)):
            rest = variables.get(name, env.get(name, "")).split(os.pathsep)
            variables[name] = os.pathsep.join(dict.fromkeys(filter(None, [str(folder), *rest])))
        for name in ("PWD", "OLDPWD", "_"):
            variables.pop(name, None)
        return Relocation(variables, moved.folders, leads_to_stray)

    def _search_folders(
        self, strays: Mapping[str, Path | None], env: Mapping[str, str]
    ) -> Iterator[tuple[str, Path]]:
        """Yields each variable that could lead to the tree's own file, with its first folder."""
        for stray, own in strays.items():
            if not (own and own.is_file()):
                continue
            if own.suffix == ".py" and (self._is_in_package(own) or not os.access(own, os.X_OK)):
                yield "PYTHONPATH", self._import_root(own)
            elif ".so" in own.suffixes:
                yield "LD_LIBRARY_PATH", own.parent
            elif os.access(own, os.X_OK):
                yield "PATH", own.parent
            else:  # a module that was found through a variable such as PERL5LIB
                lists = {
                    k: v.split(os.pathsep) for k, v in env.items() if k.endswith(("LIB", "PATH"))
                }
                for name, folders in lists.items():
                    for rest in (
                        stray.removeprefix(f) for f in folders if f and is_under(stray, f)
                    ):
                        if str(own).endswith(rest):
                            yield name, Path(str(own).removesuffix(rest))

    def _counterpart(self, path: str) -> Path:
        return self._tree / os.path.relpath(path, self._work_tree)

    def _is_of_another_side(self, path: str, is_code: bool) -> bool:
        """Whether a file is in another side's tree, or was put in a shared folder by that side."""
        for other in self._others:
            if is_under(path, other.build.tree):
                return True
            ours, theirs = self._own.build.made.outputs, other.build.made.outputs
            if path in ours and ours[path] != theirs.get(path, ours[path]):
                return is_code or "/.cache/" not in path
            if is_code and GO_CACHE not in path and path in other.seen.written:
                return path not in self._own.seen.written
        return False

    def _shadows(self, path: str, is_code: bool) -> bool:
        """Whether a file of the user's work tree was used in place of the side's own.

        A file that only the work tree has, such as an input or a dependency, is rightly shared.
        Other code that git ignores there is the product of an earlier build.
        """
        if not is_under(path, self._work_tree) or "/.git/" in path:
            return False
        name = os.path.relpath(path, self._work_tree)
        ours, *theirs = (side.build.tree / name for side in (self._own, *self._others))
        if is_code:
            if any(copy.exists() for copy in (ours, *theirs)):
                return True
            in_environment = any(
                (f / "pyvenv.cfg").exists() or (f / "conda-meta").exists()
                for f in Path(path).parents
            )
            is_dependency = in_environment or bool(_DEPENDENCY.search(name))
            return (
                not is_dependency
                and git(Path(self._work_tree), "check-ignore", "--", name) is not None
            )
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
        """Finds the tree's own copy of something that is installed, if no cell ran that copy."""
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
        if self._is_version_of(twin, path):
            return True
        # A project's own program may well be driven by the system's tools of the same name.
        runs_own_binary = any(map(is_binary, trace.code & self._own_code))
        if path in trace.mapped:
            by_own = any(is_under(program, self._tree) for program in trace.mapped[path])
            return is_binary(twin) and (by_own or not runs_own_binary)
        alike = os.access(twin, os.X_OK) and is_binary(twin) == is_binary(path)
        return path in trace.executed and alike and not runs_own_binary

    def _is_version_of(self, twin: Path, script: str) -> bool:
        """Whether a script of the same name is a copy of one that differs between the revisions."""
        copies = [side.build.tree / twin.relative_to(self._tree) for side in self._others]
        changed = [c for c in copies if c.is_file() and not filecmp.cmp(c, twin, shallow=False)]
        if not changed or is_binary(twin) or not os.path.isfile(script):
            return False
        words, *versions = (
            set(re.findall(rb"\w+", f.read_bytes())) for f in (Path(script), twin, *changed)
        )
        return any(len(words & each) > _SAME_SCRIPT * len(words | each) for each in versions)

    def _is_in_package(self, file: Path) -> bool:
        return (file.parent / "__init__.py").exists()

    def _is_project(self, folder: Path) -> bool:
        """Whether a Python project's modules are imported from a folder."""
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
