"""Runs git. Standard library only: packaging runs it too."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

# Git sets these for its hooks. Inherited, they would send every call to the hook's repository.
_LOCATIONS = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
)
_QUIET = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")


def without_git_locations(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in _LOCATIONS}


def run_git(
    repository: Path, *words: str, stdin: bytes = b"", env: Mapping[str, str] = os.environ
) -> subprocess.CompletedProcess[bytes]:
    """Takes no lock that it can do without, and starts no hook and no daemon."""
    command = ["git", *_QUIET, "-C", str(repository), *words]
    return subprocess.run(command, input=stdin, capture_output=True, env=without_git_locations(env))


def git(repository: Path, *words: str) -> bytes | None:
    """The output, or None if git is missing or says no."""
    try:
        done = run_git(repository, *words)
    except OSError:
        return None
    return None if done.returncode else done.stdout
