"""Learns whose files a side's cells use where ptrace is refused, from the files that get opened."""

import contextlib
import filecmp
import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from bytelab.execute.footprints.footprint import is_binary
from bytelab.execute.footprints.openings import openings
from bytelab.execute.processes.trace import Trace
from bytelab.restrictions.refusals import of_ptrace
from bytelab.revisions.builds.provenance import Side
from bytelab_analysis.errors import InputError

_NOT_ITS_OWN = re.compile(r"\.git|node_modules|site-packages")
_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_INTERPRETED = frozenset(
    (".py", ".sh", ".bash", ".awk", ".pl", ".pm", ".rb", ".php", ".lua", ".tcl", ".R", ".jl")
) | {".js", ".cjs", ".mjs", ".node", ".wasm", ".jar", ".class", ".dll"}
_LIBRARIES = ("/usr/local/lib", "/usr/lib", "/usr/lib64", f"/usr/lib/{os.uname().machine}-*")


@contextlib.contextmanager
def files_used(trees: Sequence[Path], env: Mapping[str, str]) -> Iterator[Trace]:
    """Yields a trace that is filled after the block. The side's own tree comes first in `trees`.

    It covers the trees, and the places where a copy of the project could be installed.
    """
    own, *others = ([*_walk(tree)] for tree in trees)
    installed = _installations({os.path.basename(folder) for folder in own}, env)
    folders = {*own, *(folder for each in others for folder in each), *installed}
    trace = Trace()
    with contextlib.ExitStack() as stack:
        with _or_refusing():
            opened = stack.enter_context(openings(map(os.path.realpath, folders)))
        yield trace
        with _or_refusing():
            stack.close()
    trace.read = set(filter(os.path.isfile, opened))
    for path in trace.read:
        if _LIBRARY.search(path) and is_binary(path):
            trace.mapped[path] = set()
            trace.looked.update(glob.glob(f"{glob.escape(_LIBRARY.sub('', path))}.so*"))
        elif os.access(path, os.X_OK):
            trace.executed.add(path)


def unopened_changes(own: Side, others: Sequence[Side], commands: str) -> list[str]:
    """Lists the changed code of a side that its cells may have run from an unwatched copy.

    That is any which they did not open. But cells that ran some changed code evidently run their
    tree, and then only a file that `commands` or one of their scripts names is suspect.
    """
    tree, used = own.build.tree, own.seen.code | own.seen.read
    names = (n for n in own.build.made.files if not any(map(_NOT_ITS_OWN.fullmatch, n.split("/"))))
    code = {name for name in names if _is_code(tree / name)}

    def differs(name: str) -> bool:
        copies = (side.build.tree / name for side in others)
        return any(c.is_file() and not filecmp.cmp(c, tree / name, shallow=False) for c in copies)

    opened = {name for name in code if os.path.realpath(tree / name) in used}
    imported = {_package(tree / name) for name in opened} - {None}
    suspects = [
        n for n in sorted(code - opened) if _package(tree / n) not in imported and differs(n)
    ]
    if not any(map(differs, opened)):
        return suspects
    scripts = (tree / name for name in opened if not is_binary(tree / name))
    text = "\0".join([commands, *(script.read_text(errors="replace") for script in scripts)])
    words = set(re.findall(r"[\w-]+", text))
    return [n for n in suspects if (_package(tree / n) or tree / n).name.split(".")[0] in words]


def _is_code(path: Path) -> bool:
    runs = os.access(path, os.X_OK) or _LIBRARY.search(path.name) or path.suffix in _INTERPRETED
    return bool(runs) and path.is_file()


def _package(path: Path) -> Path | None:
    """The outermost Python package of a module. All of a package comes from one copy."""
    folders = [*takewhile(lambda folder: (folder / "__init__.py").exists(), path.parents)]
    return folders[-1] if folders else None


@contextlib.contextmanager
def _or_refusing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot check that each side runs its own code: {error.strerror}, and ptrace is "
            f"refused ({of_ptrace()}). Allow ptrace, or raise that sysctl"
        ) from error


def _walk(top: str | Path) -> Iterator[str]:
    for folder, inner, _ in os.walk(top):
        inner[:] = [name for name in inner if not _NOT_ITS_OWN.fullmatch(name)]
        yield folder


def _installations(packages: set[str], env: Mapping[str, str]) -> Iterator[str]:
    """Yields the folders that are searched for code, and in each the project's own packages."""
    lists = (value for name, value in env.items() if name.endswith(("PATH", "LIB")))
    searched = {folder for value in lists for folder in value.split(os.pathsep)}
    prefixes = {os.path.dirname(folder) for folder in env.get("PATH", "").split(os.pathsep)}
    patterns = [*_LIBRARIES]
    for prefix in map(glob.escape, {*prefixes, f"{env.get('HOME')}/.local"}):
        patterns += [f"{prefix}/lib", f"{prefix}/lib/python*/*-packages"]
    searched.update(folder for pattern in patterns for folder in glob.glob(pattern))
    for folder in filter(os.path.isabs, searched):
        with contextlib.suppress(OSError):
            names = {*packages, "__pycache__"} & set(os.listdir(folder))
            yield folder
            yield from (inner for name in names for inner in _walk(os.path.join(folder, name)))
