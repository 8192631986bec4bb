"""Asks git about a repository."""

import subprocess
from pathlib import Path


def git(repository: Path, *words: str) -> bytes | None:
    """The output, or None if git is missing or says no."""
    command = ["git", "--no-optional-locks", "-C", str(repository), *words]
    try:
        return subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
