"""Where this copy of the lab keeps its sources, programs and cache."""

import contextlib
import functools
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from bytelab.install import first_use, programs, revision
from bytelab.install.caller import caller_environment
from bytelab_analysis.errors import InputError

_PACKAGED = Path(__file__).resolve().parents[1] / "source"  # only an installed copy has it


def source_root() -> Path:
    """The folder that holds the Makefile, workloads/, tools/ and kernels/."""
    return _PACKAGED if _PACKAGED.is_dir() else _PACKAGED.parents[2]


def checkout() -> Path | None:
    """The git checkout of the lab that the current folder is in, if any."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / ".git").exists() and (folder / "runner/bytelab/driver.py").is_file():
            return folder
    return None


def cache_dir() -> Path:
    """The cache holds copies of private repositories, so it is kept open to its owner alone."""
    home = os.path.expanduser("~")
    usual = Path("/nonexistent" if home == "~" else home, ".cache")
    folder = Path(os.environ.get("XDG_CACHE_HOME") or usual).absolute() / "bytelab"
    with contextlib.suppress(OSError):  # whoever needs to write there says what is wrong
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if status.st_mode & 0o077 and status.st_uid == os.geteuid():
            folder.chmod(status.st_mode & 0o700)
    return folder


def programs_dir() -> Path:
    """The folder of the lab's workloads and tools. It holds only what has been asked for."""
    if given := os.environ.get("BYTELAB_BIN"):
        return Path(given).absolute()
    return _folder_in_cache() if _builds_in_cache() else source_root() / "build/bin"


def provide(*names: str) -> Path:
    """Returns `programs_dir()`, once these of the lab's programs have been built."""
    if names and not os.environ.get("BYTELAB_BIN"):
        _provide(names)
    return programs_dir()


def provide_named(texts: Iterable[str]) -> None:
    """Provides the lab's programs that a user's commands name, and the user's PATH lacks.

    A word may only happen to be a program's name, so a build that fails ends nothing.
    """
    path = caller_environment().get("PATH", os.defpath)
    names = programs.named_in(texts, source_root())
    try:
        provide(*(name for name in names if not shutil.which(name, path=path)))
    except InputError as error:
        print(f"warning: {error}", file=sys.stderr)


def provide_inferno() -> None:
    """Builds the program that draws flamegraphs. A checkout gets it from `make setup`."""
    if _builds_in_cache() and not os.environ.get("BYTELAB_BIN"):
        first_use.build_inferno(source_root(), cache_dir(), tool_path())


def bin_dir(full: bool = False) -> Path:
    """Returns `programs_dir()` with every program built. `full` asks for the slow builds too."""
    if given := os.environ.get("BYTELAB_BIN"):
        return Path(given).absolute()
    return _built("workloads-full" if full else "workloads")


def _builds_in_cache() -> bool:
    """In a checkout, building is left to make, and forgetting to is pointed out."""
    return source_root() == _PACKAGED or not os.access(source_root(), os.W_OK)


@functools.cache
def _folder_in_cache() -> Path:
    return first_use.programs_folder(source_root(), cache_dir())


@functools.cache
def _provide(names: tuple[str, ...]) -> None:
    root = source_root()
    if _builds_in_cache():
        first_use.build_programs(root, programs_dir(), names)
    elif first_use.out_of_date(root, *(f"build/bin/{name}" for name in names)):
        remedy = f"run `make workloads` in {root}"
        print(f"warning: missing or out of date: {', '.join(names)}; {remedy}", file=sys.stderr)


@functools.cache
def _built(goal: str) -> Path:
    root = source_root()
    if _builds_in_cache():
        folder = first_use.build_workloads(root, cache_dir(), goal)
        provide_inferno()
        return folder
    if first_use.out_of_date(root, goal):
        remedy = f"run `make {goal}` in {root}"
        print(f"warning: some workloads are missing or out of date; {remedy}", file=sys.stderr)
    return root / "build/bin"


def tool_path() -> str:
    """The PATH on which external tools are found."""
    folders = [Path(sys.executable).parent, os.environ.get("PATH", os.defpath), cache_dir() / "bin"]
    return os.pathsep.join(map(str, folders))


def search_path() -> str:
    """The PATH of a trial: the workloads, then the tools."""
    return f"{programs_dir()}{os.pathsep}{tool_path()}"


def user_environment(lab_path: str | None = None) -> dict[str, str]:
    """What a user's command gets: the user's own, with the lab's tools and then its workloads last.

    `lab_path` is like `search_path()`, which is the default.
    """
    environment = caller_environment()
    if _locale_was_coerced():
        environment.pop("LC_CTYPE", None)
    workloads, *tools = (lab_path or search_path()).split(os.pathsep)
    own = environment.get("PATH", os.defpath).split(os.pathsep)
    added = [folder for folder in dict.fromkeys([*tools, workloads]) if folder not in own]
    return environment | {"PATH": os.pathsep.join(own + added)}


@functools.cache
def _locale_was_coerced() -> bool:
    """In the C locale Python exports a UTF-8 LC_CTYPE, which makes grep, sort and wc slower."""
    if os.environ.get("LC_CTYPE") not in ("C.UTF-8", "C.utf8", "UTF-8"):
        return False
    at_start = Path("/proc/self/environ").read_bytes().split(b"\0")
    return b"LC_CTYPE=" + os.environb[b"LC_CTYPE"] not in at_start


def source_revision() -> tuple[str | None, bool]:
    """The commit that this copy was made from, and whether it has changes beyond it."""
    root = source_root()
    described = revision.describe(root)
    if not described and root == _PACKAGED:
        described = revision.from_flake(checkout())
    return described.removesuffix(revision.DIRTY) or None, described.endswith(revision.DIRTY)
