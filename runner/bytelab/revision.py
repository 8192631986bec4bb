"""Which commit a tree of the lab's sources is. Standard library only: packaging runs it too."""

import subprocess
from pathlib import Path

STAMP = "REVISION"  # in a wheel or a source distribution, which have no .git
DIRTY = "-dirty"  # as Nix spells it


def describe(root: Path) -> str:
    """`COMMIT`, `COMMIT-dirty`, or nothing if it is not known. Runs do not count as changes."""
    if (root / STAMP).is_file():
        return (root / STAMP).read_text().strip()
    if not (root / ".git").exists():  # git would answer for a repository further up
        return ""

    def git(*words: str) -> bytes:
        command = ["git", "--no-optional-locks", "-C", str(root), *words]
        return subprocess.run(command, capture_output=True, check=True).stdout.strip()

    try:
        changed = git("status", "--porcelain", "--", ":!results")
        return git("rev-parse", "HEAD").decode() + (DIRTY if changed else "")
    except (OSError, subprocess.CalledProcessError):
        return ""
