"""Builds the workloads and inferno in the user's cache, for sources that cannot be written to."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256

LOG_LINES = 20


def build_workloads(source: Path, cache: Path, goal: str) -> Path:
    """The folder of programs that `make GOAL` gives. Other sources or flags get another folder."""
    files = _inputs(source)
    folder = cache / "workloads" / _fingerprint(source, files)
    done = folder / f"{goal}.done"
    if not done.exists() or out_of_date(folder, goal):  # a library may have been installed since
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                _copy(source, files, folder)
                if _make(folder, goal):
                    done.touch()
        except OSError as error:
            raise InputError(
                f"cannot build the workloads in {folder}: {error.strerror}; "
                "set XDG_CACHE_HOME to a folder that you can write to"
            ) from error
    return folder / "build/bin"


def out_of_date(folder: Path, goal: str) -> bool:
    """Whether make, if there is one, has anything to do for `goal`."""
    return (
        shutil.which("make") is not None and _run_make(folder, "--question", goal).returncode != 0
    )


def build_inferno(source: Path, cache: Path, path: str) -> None:
    """Put inferno into CACHE/bin, unless it is on `path`. Timing does not depend on it."""
    if shutil.which("inferno-flamegraph", path=path) or not shutil.which("cargo"):
        return
    script = source / "ci/setup/inferno.sh"
    (cache / "bin").mkdir(exist_ok=True)
    environment = os.environ | {"VENV": str(cache)}
    if subprocess.run(["bash", script], env=environment, stdin=subprocess.DEVNULL).returncode:
        _say("inferno could not be built, so there will be no flamegraphs")


def _inputs(source: Path) -> list[Path]:
    found = (file for top in ("tools", "workloads") for file in (source / top).rglob("*"))
    programs = (file for file in found if "__pycache__" not in file.parts)
    files = [source / "Makefile", *source.glob("Cargo.*"), *filter(Path.is_file, programs)]
    return sorted(file.relative_to(source) for file in files)


def _fingerprint(source: Path, files: list[Path]) -> str:
    """Machines that share a home folder share a build only if they can run the same programs."""
    flags = [os.environ.get(name) for name in ("CC", "CFLAGS", "LDFLAGS")]
    digest = hashlib.sha256(repr([platform.machine(), platform.libc_ver(), flags]).encode())
    for file in files:
        digest.update(os.fsencode(file) + file_sha256(source / file).encode())
    return digest.hexdigest()[:16]


def _copy(source: Path, files: list[Path], folder: Path) -> None:
    """make cannot name a path that holds a space, so it gets the sources beside its output."""
    copied = folder / "copied"
    if not copied.exists():
        for file in files:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / file, folder / file)
        copied.touch()


def _make(folder: Path, goal: str) -> bool:
    """Whether every program was built: without cargo, the Rust ones are left out."""
    compiler = (os.environ.get("CC") or "cc").split()[0]
    if missing := [tool for tool in ("make", compiler) if not shutil.which(tool)]:
        raise InputError(
            f"the workloads are built on first use, which needs {' and '.join(missing)}; "
            "on Debian or Ubuntu: apt-get install build-essential"
        )
    has_cargo = shutil.which("cargo") is not None
    if has_cargo:
        _say(f"building the workloads, once, in {folder}")
    else:
        _say("no cargo: the Rust workloads and flamegraphs will be skipped; install Rust for them")
    without_rust = [] if has_cargo else ["rust-program="]  # empties the rule for Rust programs
    jobs = len(os.sched_getaffinity(0))
    made = _run_make(folder, f"--jobs={jobs}", goal, *without_rust)
    if made.returncode:
        log = "\n".join(made.stdout.splitlines()[-LOG_LINES:])
        raise InputError(f"`make {goal}` failed in {folder}:\n{log}")
    return has_cargo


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
