"""Finds the files that a counted guest needs: the agent's, and those that a cell's words name."""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from bytelab import lab
from bytelab.execute import tokens
from bytelab.vm.disks import python_command
from bytelab_analysis.model import Cell

# The interpreter itself: `sys.executable` may be a wrapper, which would need files of its own.
PYTHON = Path("/proc/self/exe").resolve()
MAX_BYTES = 256 << 20  # of one cell's files
_MAX_SCRIPT = 1 << 16
_NAMES = re.compile(r"""[^\s"'`|&;<>()=:,!#$]+""")
_NOT_ON_DISK = ("proc", "sys", "dev")
_ALWAYS_EMPTY = frozenset(map(Path, ("/", "/tmp", "/var/tmp", "/run")))
_UNUSED_BY_PROGRAMS = re.compile(
    r"(site|dist)-packages|tests?|idlelib|tkinter|turtledemo|lib2to3|ensurepip|pydoc_data|config-.*"
    r"|.*\.opt-\d\.pyc|_(test|xx|tkinter).*"
)
_LIST_MODULES = """import bytelab.vm.inside.counting
for module in list(sys.modules.values()):
    for name in ("__file__", "__cached__"):
        print(getattr(module, name, None) or "")"""


class TooLarge(Exception):
    """The message names the file or folder that went over MAX_BYTES."""


@functools.cache
def agent_files() -> frozenset[Path]:
    """This interpreter, the modules that the agent imports, and the programs that it runs."""
    command = python_command(str(PYTHON), _LIST_MODULES)
    listing = subprocess.run(command, capture_output=True, check=True).stdout
    modules = [Path(os.fsdecode(line)) for line in listing.splitlines() if line]
    landmarks = [Path(os.__file__), Path(os.__file__).with_name("lib-dynload")]  # of its prefix
    found = [PYTHON, *landmarks, *modules, Path("/bin/sh"), Path("/etc/ld.so.cache")]
    found += _ALWAYS_EMPTY
    found += [lab.bin_dir() / "count-stage", *lab.bin_dir().glob("bytelab-keeper?")]
    return frozenset(with_libraries(path for path in found if path.exists()))


def cell_files(cell: Cell, search_path: str) -> set[Path]:
    """Raises TooLarge."""
    values = {"home": os.path.expanduser("~").rstrip("/")}
    words = [word for pipeline in cell.pipelines.values() for stage in pipeline for word in stage]
    words += [*cell.env.values(), *cell.cold, cell.stdin]
    cwd = Path(tokens.fill(cell.cwd, values)) if cell.cwd else None
    finder = _Finder(search_path, cwd)
    for word in words:
        finder.follow(tokens.fill(word, values), folders=True)
    return with_libraries(finder.found) | ({cwd} if cwd and cwd.is_dir() else set())


def used_folders(search_path: str, files: Iterable[Path]) -> str:
    """The search path without the folders that hold none of the files."""
    used = {path.parent for path in files}
    folders = dict.fromkeys(map(os.path.abspath, search_path.split(os.pathsep)))
    return os.pathsep.join(folder for folder in folders if Path(folder) in used)


def with_libraries(paths: Iterable[Path]) -> set[Path]:
    found = set(paths)
    return found.union(*(_libraries(path) for path in found if _start(path) == b"\x7fELF"))


class _Finder:
    def __init__(self, search_path: str, cwd: Path | None) -> None:
        self._search_path, self._cwd = search_path, cwd
        self._bytes = 0
        self.found: set[Path] = set()

    def follow(self, text: str, folders: bool) -> None:
        """`text` is a word of a command, which may be a whole shell script."""
        for name in dict.fromkeys([text, *_NAMES.findall(text)]):
            if not name or "\0" in name or "@{" in name:
                continue
            if "/" not in name and (command := shutil.which(name, path=self._search_path)):
                self._add_program(Path(command).absolute(), by_name=True)
            if name.startswith("/") or self._cwd:
                self._add_path((self._cwd or Path()) / name, folders)

    def _add_path(self, path: Path, folders: bool) -> None:
        if os.path.realpath(path).split("/")[1] in _NOT_ON_DISK:
            return
        if os.path.isfile(path):
            self._add_program(path, by_name=False)
        elif os.path.isdir(path):
            self.found.add(path)
            if folders and path.resolve() not in _ALWAYS_EMPTY:
                for inner in _tree(path):
                    self._add(inner, blame=path)
        elif os.path.isdir(path.parent):
            self.found.add(path.parent)  # the cell may be about to write there

    def _add_program(self, path: Path, by_name: bool) -> None:
        if not self._add(path, blame=path):
            return
        if by_name and path.suffix == ".py":  # a workload, which the lab's interpreter runs
            self.found.update(path.parent.glob("*.py"))
            self._add_program(PYTHON, by_name=False)
        if re.fullmatch(r"python[\d.]*", path.name) and _start(path) == b"\x7fELF":
            self.found.update(_standard_library(path.resolve()))
        elif path.suffix != ".py" and _is_script(path):
            self.follow(path.read_text(errors="replace"), folders=False)
        elif _start(path).startswith(b"#!"):
            self.follow(path.read_text(errors="replace").partition("\n")[0], folders=False)

    def _add(self, path: Path, blame: Path) -> bool:
        if path in self.found or not os.access(path, os.R_OK):
            return False
        self.found.add(path)
        self._bytes += path.stat().st_size
        if self._bytes > MAX_BYTES:
            raise TooLarge(str(blame))
        return True


def _is_script(path: Path) -> bool:
    is_text = path.suffix == ".sh" or _start(path).startswith(b"#!")
    return is_text and path.stat().st_size <= _MAX_SCRIPT


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(4)


def _tree(top: Path, leave_out: re.Pattern[str] = re.compile(r"\.git")) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if not leave_out.fullmatch(name)]
        paths = (Path(folder, name) for name in folders + files if not leave_out.fullmatch(name))
        yield from (path for path in paths if path.is_file() or path.is_dir())


@functools.cache
def _standard_library(python: Path) -> frozenset[Path]:
    ask = [str(python), "-I", "-S", "-c", "import os; print(os.path.dirname(os.__file__))"]
    folder = os.fsdecode(subprocess.run(ask, capture_output=True).stdout.strip())
    return frozenset(_tree(Path(folder), _UNUSED_BY_PROGRAMS)) if folder else frozenset()


def _loader() -> list[str]:
    """The dynamic loader that this interpreter runs under. It is what `ldd` would call."""
    found = re.search(r" (/.*/ld-(linux|musl)[^/\n]*)$", Path("/proc/self/maps").read_text(), re.M)
    return [found[1] if found else "/lib64/ld-linux-x86-64.so.2"]


@functools.cache
def _libraries(path: Path) -> frozenset[Path]:
    ldd = subprocess.run([*_loader(), "--list", path], capture_output=True, env={"LC_ALL": "C"})
    names = re.findall(rb"(?:^\s*|=> )(/.*?)(?= \(0x| =>)", ldd.stdout, re.MULTILINE)
    linked = [Path(os.fsdecode(name)) for name in names]
    # glibc loads its unwinder only when a thread exits or is cancelled.
    unwinders = [lib.with_name("libgcc_s.so.1") for lib in linked if lib.name == "libc.so.6"]
    return frozenset(lib for lib in linked + unwinders if lib.exists())
