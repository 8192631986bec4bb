"""Gives a built tree's programs other layouts, on a copy that stands in the tree's place."""

import contextlib
import os
import random
import subprocess
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from bytelab.execute.footprints.footprint import is_binary
from bytelab.execute.processes.guard import remove_tree
from bytelab.execute.processes.trace import is_under
from bytelab.execute.workspace import Workspace, guarded
from bytelab.revisions.builds.builder import Build, Builder, BuildFailed
from bytelab.revisions.builds.linking import STRATA, Order, StandIn, code_digest


class Layouts:
    """The layouts of one build's programs, of which `arrange` puts one in place."""

    def __init__(self, builder: Builder, build: Build, beside: Workspace) -> None:
        self._builder, self._build, self._beside = builder, build, beside
        self.stand_in = StandIn(beside.path / "linker")
        self.stand_in.install()
        self.kept: dict[str, list[Path]] = {}  # by the path at which they run

    def make(self, programs: Collection[str], run_cells: Callable[[], None]) -> None:
        """Keeps layouts of as many of the programs as it can.

        They are removed, so that whatever made them links them again: the build's command, or else
        `run_cells`. A build that cannot be run twice in one tree is made again from the start.
        """
        if not programs:
            return
        tree, codes = self._build.tree, set(map(code_digest, programs))
        # A build often links in one place, and copies or installs the program to another.
        files = (path for path in tree.rglob("*") if path.is_file() and not path.is_symlink())
        copies = {str(path) for path in files if is_binary(path) and code_digest(path) in codes}
        paths = sorted(copies.union(programs))
        self.stand_in.give(Order([*codes, *map(os.path.basename, paths)]))
        built = [p for p in paths if os.path.relpath(p, tree) in self._build.made.files]
        with self._removed(paths):
            if built:
                self._build_again(built, afresh=False)
            if len(built) < len(paths):
                run_cells()
                self._collect(paths)
        if any(p in programs and p not in self.kept and is_under(p, tree) for p in built):
            with _set_aside(tree, self._beside.path / "copy"):
                tree.mkdir()
                self._build_again(built, afresh=True)
        self.stand_in.give(Order())

    def _build_again(self, paths: list[str], afresh: bool) -> None:
        space = Workspace(self._build.tree, self._beside.guard)
        with contextlib.suppress(BuildFailed):
            self._builder.build_again(self._build, space, self.stand_in.variables, afresh)
        self._collect(paths)

    def _collect(self, paths: list[str]) -> None:
        for path in paths:
            found = self.stand_in.layouts_of(code_digest(path))
            found = found[: len(found) // STRATA * STRATA]
            if path not in self.kept and len(set(map(code_digest, found[:STRATA]))) > 1:
                self.kept[path] = found

    @contextlib.contextmanager
    def _removed(self, paths: list[str]) -> Iterator[None]:
        """Afterwards, whatever nothing has made again is put back."""
        hidden = {path: f"{path}.bytelab-original" for path in paths}
        for path, name in hidden.items():
            os.rename(path, name)
        yield
        for path, name in hidden.items():
            if not os.path.exists(name):  # the build began by clearing its output
                continue
            if os.path.exists(path):
                os.unlink(name)
            else:
                os.rename(name, path)

    def arrange(self, layout: int) -> None:
        """Puts in place a kept layout of this one's stratum, and has new links made in it."""
        self.stand_in.give(Order(layout=layout))
        for path, layouts in self.kept.items():
            chosen = random.Random(layout).choice(layouts[layout % STRATA :: STRATA])
            with contextlib.suppress(FileNotFoundError):
                if chosen.samefile(path):
                    continue
                was = os.stat(path)  # a make in the cell must find nothing to do
                os.utime(chosen, ns=(was.st_atime_ns, was.st_mtime_ns))
                os.unlink(path)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.link(chosen, path)

    def is_in_place(self, program: str) -> bool:
        layouts = self.kept.get(program, [])
        return os.path.exists(program) and any(each.samefile(program) for each in layouts)


@contextlib.contextmanager
def open_layouts(builder: Builder, build: Build) -> Iterator[Layouts]:
    """Builds embed their path, so the copy takes the tree's. The cached tree waits untouched."""
    folder = build.tree.with_suffix(".layouts")
    remove_tree(str(folder))
    with guarded(folder) as beside, _set_aside(build.tree, folder / "original"):
        # cp keeps the hard links and the times that make and cargo go by, and shares blocks.
        copy = ["cp", "--archive", "--reflink=auto", str(folder / "original"), str(build.tree)]
        if (done := beside.run(copy, stderr=subprocess.PIPE)).returncode:
            raise OSError(os.fsdecode(done.stderr).strip().splitlines()[-1])
        yield Layouts(builder, build, beside)


@contextlib.contextmanager
def _set_aside(tree: Path, place: Path) -> Iterator[None]:
    tree.rename(place)
    try:
        yield
    finally:
        remove_tree(str(tree))
        place.rename(tree)
