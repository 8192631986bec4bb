"""Which commit a tree of the lab's sources is. Standard library only: packaging runs it too."""

import hashlib
import os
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


def from_flake(checkout: Path | None) -> str:
    """The same for a copy that Nix built, from what its wrapper hands over.

    Nix calls a tree dirty as soon as results/ has a new run. A `checkout` that knows the commit
    shows whether anything else differed in the files that Nix took.
    """
    described = os.environ.get("BYTELAB_REVISION", "")
    commit, source = described.removesuffix(DIRTY), os.environ.get("BYTELAB_SOURCE")
    if commit == described or not checkout or not source:
        return described
    listing = git(checkout, "ls-tree", "-r", "-z", "--full-tree", commit) or b""
    entries = (entry.partition("\t") for entry in os.fsdecode(listing).split("\0")[:-1])
    committed = {name: about.split()[2] for about, _, name in entries if not _is_run(name)}
    files = {str(path.relative_to(source)): path for path in Path(source).rglob("*")}
    taken = {
        name: _blob_id(path, "sha1" if len(commit) == 40 else "sha256")
        for name, path in files.items()
        if not _is_run(name) and (path.is_symlink() or path.is_file())
    }
    return commit if committed and committed == taken else described


def _is_run(name: str) -> bool:
    return name.startswith("results/")


def _blob_id(path: Path, algorithm: str) -> str:
    content = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
    return hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content)).hexdigest()
