"""Makes an environment ready to run in: finds its files, and builds what it needs."""

import contextlib
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bytelab.environments import versions
from bytelab.environments.catalogue import builtin_specs
from bytelab.environments.finding import Found, Missing, find
from bytelab.environments.tunables import require_tunables
from bytelab.environments.two_libcs import unloadable
from bytelab.execute.digests import sha256
from bytelab.execute.footprints.footprint import Places
from bytelab.execute.processes.resolver import which
from bytelab.execute.processes.user_space import Loader, UserSpace
from bytelab.install import first_use, flake, lab
from bytelab.install.programs import named_in, recipes
from bytelab.privacy import redact, tokens
from bytelab.symbols.interpreters import interpreter, interpreters
from bytelab_analysis.errors import InputError, writing
from bytelab_analysis.model import Cell, Environment, Plan, digest

_LOADER_LIBRARY = "bytelab-loader.so"


@dataclass(frozen=True)
class Provided:
    space: UserSpace = field(default_factory=UserSpace)
    described: dict[str, Any] = field(default_factory=dict)  # for its target's manifest entry


def provide(environment: Environment, plan: Plan) -> Provided:
    """One that cannot be had is provided too, as the reason for which its cells are skipped."""
    try:
        pinned = _from_flake(environment, plan.cells)
        found = _in_output(environment, pinned) if pinned else find(environment)
        space = _space(environment, found, pinned, _c_workloads(plan.cells))
        for_workloads = not all(cell.is_users for cell in plan.cells)
        on_labs_libc = for_workloads or any(map(_runs_on_the_labs_libc, plan.cells))
        loader = found.loader or versions.loader_of(space, on_labs_libc)
        if loader and any(each.libc for each in plan.environments):
            space = replace(space, loader=_through(loader, is_other=bool(found.loader)))
        if space.preload and flake.under_nix() and not found.loader:
            space = replace(space, unloadable=unloadable(space.preload))
        if any(each.python for each in plan.environments) and not space.python:
            space = _past_any_shim(space) if any(cell.is_users for cell in plan.cells) else space
        require_tunables(space.variables.get("GLIBC_TUNABLES", ""), loader)
        known, files = versions.of(environment, space, loader, pinned), [*found.preload]
        if any(each.python for each in plan.environments):
            known["python"] = versions.python(space, for_workloads)
        files += [found.loader, str(Path(loader).with_name("libc.so.6"))] if found.loader else []
        files.append(space.python)
    except Missing as missing:
        reason = redact(f"the environment {environment.name} is missing: {missing}")
        space, known, files = UserSpace(environment.name, missing=reason), {}, []
    shown = Places("", "").shown
    entry = {
        "name": environment.name,
        "versions": {what: redact(version) for what, version in known.items()},
        "files": {shown(path): sha256(path) for path in files if os.path.isfile(path)},
        "missing": space.missing,
    }
    return Provided(space, {"environment": entry})


def _from_flake(environment: Environment, cells: Sequence[Cell]) -> Path | None:
    """A library from Nix needs Nix's glibc, so the host's own programs get the host's."""
    if environment.source or not (flake.under_nix() and builtin_specs()[environment.name].nix):
        return None
    if environment.preload and all(map(_runs_only_the_hosts, cells)):
        return None
    return flake.build(f"environment-{environment.name}")


def _runs_only_the_hosts(cell: Cell) -> bool:
    return cell.is_users and not any(p.startswith(flake.store_dir()) for p in _interpreters(cell))


def _runs_on_the_labs_libc(cell: Cell) -> bool:
    return flake.under_nix() and versions.loader_of(UserSpace(), True) in _interpreters(cell)


def _interpreters(cell: Cell) -> set[str]:
    """A program that a set-up is still to make is taken to be of the compiler's kind."""
    path, cwd = lab.user_environment()["PATH"], tokens.at_home(cell.cwd)
    found = (which(tokens.at_home(s[0]), path, cwd) or which("cc", path) for s in cell.command)
    return {each for program in found if program for each in interpreters(program)}


def _in_output(environment: Environment, output: Path) -> Found:
    preload = [str(output / "lib" / name) for name in environment.preload]
    return Found(environment.env, preload, loader="", cc=[], cflags="", python="")


def _c_workloads(cells: Sequence[Cell]) -> list[str]:
    """Without any, one is built all the same, to show the compiler and its libc."""
    words = (w for c in cells for stages in c.pipelines.values() for stage in stages for w in stage)
    in_c = sorted(name for name, each in recipes(lab.source_root()).items() if each.kind == "c")
    return [name for name in named_in(words, lab.source_root()) if name in in_c] or in_c[:1]


def _space(
    environment: Environment, found: Found, pinned: Path | None, workloads: list[str]
) -> UserSpace:
    preload = [_without_separators(path) for path in found.preload]
    space = UserSpace(environment.name, "", found.variables, preload)
    if found.python:
        python = _real_python(found.python)
        space = replace(space, python=str(python), python_folder=_folder_of(python))
    if environment.rebuilds:
        programs, log = (pinned / "bin", "") if pinned else _rebuild(found, workloads)
        unbuilt = {
            name: redact(f"{name} does not build in the environment {environment.name}{log}")
            for name in workloads
            if not (programs / name).exists()
        }
        space = replace(space, rebuilt=str(programs), unbuilt=unbuilt)
    return space


def _through(loader: str, is_other: bool) -> Loader:
    """Starting through a loader takes some 0.1 ms longer, so the other sides get their own."""
    library = _without_separators(str(lab.provide(_LOADER_LIBRARY) / _LOADER_LIBRARY))
    if not os.path.exists(library):
        raise Missing(f"{_LOADER_LIBRARY} is not built; run `make workloads`")
    has_argv0 = b"argv0" in Path(loader).read_bytes()
    if not is_other:  # its whole folder would come before a program's own RUNPATH
        libc = _links(Path(loader).resolve().with_name("libc.so.6"), "libc.so.6")
        return Loader(loader, str(libc), loader, library, is_other, has_argv0)
    folders = [os.path.dirname(loader)]
    if loader.startswith(flake.store_dir()):  # Nix's loader ignores the host's library cache
        folders.append(os.path.dirname(os.path.realpath(versions.loader_of(UserSpace(), False))))
    ending = f"/{os.path.basename(loader)}"
    return Loader(loader, ":".join(folders), ending, library, is_other, has_argv0)


def _rebuild(found: Found, workloads: list[str]) -> tuple[Path, str]:
    """Returns the folder of programs, and where to read why any is not there."""
    cflags = f"{os.environ.get('CFLAGS', '-O2 -g')} {found.cflags}".strip()
    cc = shlex.join(found.cc) or os.environ.get("CC") or "cc"
    programs, log = first_use.build_with(lab.source_root(), lab.cache_dir(), workloads, cc, cflags)
    if not any((programs / name).exists() for name in workloads):
        said = (line for line in log.read_text().splitlines() if "error" in line.lower())
        raise Missing(f"none of the workloads builds: {next(said, 'make failed')}; see {log}")
    return programs, f"; see {log}"


def _past_any_shim(space: UserSpace) -> UserSpace:
    """Where another side runs its Python directly, this one must not pay for a shim."""
    usual = which("python3", lab.user_environment()["PATH"])
    if not (usual and interpreter(usual, scripts_only=True)):
        return space
    return replace(space, python_folder=_folder_of(_real_python(usual)))


def _folder_of(python: Path) -> str:
    in_venv = (python.parents[1] / "pyvenv.cfg").exists()
    return str(python.parent if in_venv else _links(python, "python", "python3"))


def _real_python(python: str) -> Path:
    """Asks the interpreter, as a version manager's shim would be timed too."""
    answer = versions.said(python, "-c", "import sys; print(sys.executable)").strip()
    if not os.path.isfile(answer):
        raise Missing(f"{python} is no Python that runs here")
    return Path(answer)


def _without_separators(library: str) -> str:
    """LD_PRELOAD has no way to quote a space or a colon."""
    if not re.search("[ :]", library):
        return library
    name = re.sub("[ :]", "_", os.path.basename(library))
    return str(_links(Path(library), name) / name)


def _links(target: Path, *names: str) -> Path:
    folder = lab.cache_dir() / "links" / digest(ascii(target), names)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            with contextlib.suppress(FileExistsError):
                (folder / name).symlink_to(target)
    return folder


def why_missing(environment: Environment) -> str:
    """Only looks. What comes from the flake can always be built."""
    try:
        if environment.source or not flake.under_nix():
            find(environment)
    except Missing as missing:
        return str(missing)
    return ""


def require_users_own(environments: Sequence[Environment]) -> None:
    """A built-in one that is missing is a skip. In a user's own, that is more likely a mistake."""
    for each in environments:
        if each.source and (why := why_missing(each)):
            raise InputError(f"{each.source}: environment '{each.name}': {why}")
