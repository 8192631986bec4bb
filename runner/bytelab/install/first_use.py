"""Builds the lab's programs in the user's cache, with the Makefile, where no build is at hand."""

import contextlib
import errno
import fcntl
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bytelab.install.programs import recipes
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256

BUILD_INPUTS = ("Cargo.lock", "Cargo.toml", "Makefile", "tools", "workloads")  # all that make reads
KEEPER = "bytelab-keeper3"
_KEEPER_INPUTS = ("Makefile", "tools/keeper")
_BIN = "build/bin"
_LOG_LINES = 20


def build_workloads(source: Path, cache: Path, goal: str) -> Path:
    """Returns the folder of programs that `make GOAL` gives, without Rust's if cargo is missing."""
    files = _files(source, BUILD_INPUTS)
    folder = cache / "workloads" / _fingerprint(source, files)
    done = folder / f"{goal}.done"
    if not done.exists() or out_of_date(folder, goal):  # a library may have been installed since
        with _preparing("the workloads", source, files, folder):
            if shutil.which("cargo"):
                _say(f"building the workloads, once, in {folder}")
                _make(folder, goal)
                done.touch()
            else:
                skipped = "the Rust workloads and flamegraphs will be skipped"
                _say(f"no cargo: {skipped}; install Rust for them")
                _make(folder, goal, "rust-program=")  # empties the rule for Rust programs
    return folder / _BIN


def programs_folder(source: Path, cache: Path) -> Path:
    """Where `build_workloads` and `build_programs` put what they build."""
    return cache / "workloads" / _fingerprint(source, _files(source, BUILD_INPUTS)) / _BIN


def build_programs(source: Path, programs: Path, names: Sequence[str]) -> None:
    """Builds these programs alone in `programs_folder`, unless they are there."""
    known = recipes(source)
    lacking = [n for n in names if not all((programs / file).exists() for file in known[n].files)]
    if not shutil.which("cargo") and (rust := [n for n in lacking if known[n].kind == "rust"]):
        _say(f"no cargo: install Rust for {', '.join(rust)}")
        lacking = [name for name in lacking if name not in rust]
    if not lacking:
        return
    folder, what = programs.parents[1], ", ".join(lacking)
    with _preparing(what, source, _files(source, BUILD_INPUTS), folder):
        _say(f"building {what}, once")
        _make(folder, *(f"{_BIN}/{file}" for name in lacking for file in known[name].files))


def build_with(
    source: Path, cache: Path, names: Sequence[str], cc: str, cflags: str
) -> tuple[Path, Path]:
    """Builds what it can of these C workloads. Returns their folder, and the log of failures."""
    files = _files(source, BUILD_INPUTS)
    # The compiler's macros have its version, and what -march=native means on this machine.
    asked = f"{cc} {cflags} -dM -E -x c /dev/null"
    macros = sorted(subprocess.run(asked, shell=True, capture_output=True).stdout.splitlines())
    folder = cache / "workloads" / _fingerprint(source, files, cc, cflags, macros)
    known, log = recipes(source), folder / "make.log"
    wanted = (f"{_BIN}/{file}" for name in names for file in known[name].files)
    if goals := [goal for goal in dict.fromkeys(wanted) if not (folder / goal).exists()]:
        with _preparing(f"the workloads with {cc}", source, files, folder, cc):
            _say(f"building workloads with {cc} {cflags}, once")
            given = (f"{n}={v.replace('$', '$$')}" for n, v in (("CC", cc), ("CFLAGS", cflags)))
            log.write_text(_run_make(folder, _jobs(), "--keep-going", *given, *goals).stdout)
    return folder / _BIN, log


def build_keeper(source: Path, cache: Path) -> Path:
    """Returns a keeper of these sources: the checkout's own, or else one that is built alone.

    A keeper that exists is found without running make or writing a file, since a guest must find
    the one that its host built.
    """
    files = _files(source, _KEEPER_INPUTS)
    own = source / _BIN / KEEPER
    if own.exists() and all(own.stat().st_mtime >= (source / f).stat().st_mtime for f in files):
        return own
    name = Path("keeper", _fingerprint(source, files))
    folders = [cache / name, source / "build" / name]
    for folder in folders:
        if os.access(folder / _BIN / KEEPER, os.X_OK):
            return folder / _BIN / KEEPER
    folder = next(filter(_can_write_in, folders), folders[0])
    with _preparing("the program that runs trials", source, files, folder):
        _make(folder, "tools-keeper")
    return folder / _BIN / KEEPER


def out_of_date(folder: Path, *goals: str) -> bool:
    """Whether make, if there is one, has anything to do for these goals."""
    return (
        shutil.which("make") is not None and _run_make(folder, "--question", *goals).returncode != 0
    )


def build_inferno(source: Path, cache: Path, path: str) -> None:
    """Put inferno into CACHE/bin, unless it is on `path`. Timing does not depend on it."""
    if shutil.which("inferno-flamegraph", path=path) or not shutil.which("cargo"):
        return
    script = source / "ci/setup/inferno.sh"
    (cache / "bin").mkdir(exist_ok=True)
    _say("flamegraphs need inferno, whose first build takes a minute or so")
    environment = os.environ | {"VENV": str(cache)}
    if subprocess.run(["bash", script], env=environment, stdin=subprocess.DEVNULL).returncode:
        _say("inferno could not be built, so there will be no flamegraphs")


def _files(source: Path, tops: Iterable[str]) -> list[Path]:
    """Lists the files at or under `tops`, relative to `source`."""
    found = (path for top in tops for path in (source / top, *(source / top).rglob("*")))
    files = (path.relative_to(source) for path in found if path.is_file())
    return sorted(file for file in files if "__pycache__" not in file.parts)


def _fingerprint(source: Path, files: list[Path], *settings: object) -> str:
    """Machines that share a home folder share a build only if they can run the same programs."""
    flags = [os.environ.get(name) for name in ("CC", "CFLAGS", "LDFLAGS")] + [*settings]
    digest = hashlib.sha256(repr([platform.machine(), platform.libc_ver(), flags]).encode())
    for file in files:
        digest.update(os.fsencode(file) + file_sha256(source / file).encode())
    return digest.hexdigest()[:16]


def _can_write_in(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


@contextlib.contextmanager
def _preparing(
    what: str, source: Path, files: list[Path], folder: Path, cc: str = ""
) -> Iterator[None]:
    """Locks `folder` and copies the sources there, since make cannot name a path with a space."""
    compiler = shlex.split(cc or os.environ.get("CC") or "cc")[0]
    if missing := [tool for tool in ("make", compiler) if not shutil.which(tool)]:
        raise InputError(
            f"building {what} on first use needs {' and '.join(missing)}; "
            "on Debian or Ubuntu: apt-get install build-essential"
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if os.statvfs(folder).f_flag & os.ST_NOEXEC:
            raise OSError(errno.EACCES, "it is mounted noexec")
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (copied := folder / "copied").exists():
                for file in files:
                    (folder / file).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source / file, folder / file)
                copied.touch()
            yield
    except OSError as error:
        raise InputError(
            f"cannot build {what} in {folder}: {error.strerror}; "
            "set XDG_CACHE_HOME to a folder that you can write to, and run programs from"
        ) from error


def _make(folder: Path, goal: str, *settings: str) -> None:
    made = _run_make(folder, _jobs(), goal, *settings)
    if made.returncode:
        log = "\n".join(made.stdout.splitlines()[-_LOG_LINES:])
        raise InputError(f"`make {goal}` failed in {folder}:\n{log}")


def _jobs() -> str:
    return f"--jobs={len(os.sched_getaffinity(0))}"


def _run_make(folder: Path, *words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["make", "--silent", "BUILD=build", *words],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if not name.startswith("MAKE")},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )


def _say(message: str) -> None:
    print(f"bytelab: {message}", file=sys.stderr)
