"""Where this copy of the lab keeps its sources, programs and cache."""

import os
import subprocess
import sys
from pathlib import Path


def source_root() -> Path:
    """The folder that holds workloads/ and kernels/."""
    return Path(__file__).resolve().parents[2]


def checkout() -> Path | None:
    """The git checkout of the lab that the current folder is in, if any."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / ".git").exists() and (folder / "runner/bytelab/lab.py").is_file():
            return folder
    return None


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bytelab"


def bin_dir(full: bool = False) -> Path:
    """The built workloads; with `full`, the slow builds too where they can be made."""
    return Path(os.environ.get("BYTELAB_BIN") or source_root() / "build/bin")


def tool_path() -> str:
    """The PATH on which external tools are found."""
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])


def search_path() -> str:
    """The PATH of a trial: the workloads, then the tools."""
    return f"{bin_dir()}{os.pathsep}{tool_path()}"


def source_revision() -> tuple[str | None, bool]:
    """The commit that this copy was made from, and whether it has changes beyond it."""

    def git(*words: str) -> str:
        command = ["git", "-C", str(source_root()), *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        return git("rev-parse", "HEAD"), bool(git("status", "--porcelain", "--", ":!results"))
    except (OSError, subprocess.CalledProcessError):
        return None, False
