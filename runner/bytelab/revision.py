"""Which commit a tree of the lab's sources is. Standard library only: packaging runs it too."""

from pathlib import Path

from bytelab.git import git

STAMP = "REVISION"  # in a wheel or a source distribution, which have no .git
DIRTY = "-dirty"  # as Nix spells it


def describe(root: Path) -> str:
    """`COMMIT`, `COMMIT-dirty`, or nothing if it is not known. Runs do not count as changes."""
    if (root / STAMP).is_file():
        return (root / STAMP).read_text().strip()
    if not (root / ".git").exists():  # git would answer for a repository further up
        return ""
    commit = git(root, "rev-parse", "HEAD")
    changes = git(root, "status", "--porcelain", "--", ":!results")
    if commit is None or changes is None:
        return ""
    return commit.decode().strip() + (DIRTY if changes else "")
