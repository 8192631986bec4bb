"""Builds the workloads of a revision, without touching the work tree."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bytelab import first_use, lab
from bytelab.git import git
from bytelab.revision import describe
from bytelab_analysis.errors import InputError


@dataclass(frozen=True)
class Tree:
    root: Path
    revision: str

    def build(self) -> Path:
        """In the cache, where every build has a path of the same length and the same flags."""
        return first_use.build_workloads(self.root, lab.cache_dir(), "workloads")


def current_repository() -> Path:
    top = git(Path.cwd(), "rev-parse", "--show-toplevel")
    if not top:
        raise InputError("the gate compares two revisions; run it in a git clone of the lab")
    return Path(os.fsdecode(top.rstrip(b"\n")))


@contextlib.contextmanager
def open_tree(repository: Path, revision: str | None) -> Iterator[Tree]:
    """The sources of `revision`, or of the work tree as it stands."""
    if revision is None:
        yield _require_workloads(Tree(repository, describe(repository)))
        return
    found = git(repository, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if not found:
        raise InputError(f"git knows no commit '{revision}' here; fetch it, or name another")
    commit = found.decode().strip()
    with tempfile.TemporaryDirectory(prefix="bytelab-gate-") as folder:
        files = git(repository, "archive", commit, "--", ".", ":!results")
        if not files or subprocess.run(["tar", "-x"], input=files, cwd=folder).returncode:
            raise InputError(f"could not export '{revision}' to {folder}")
        yield _require_workloads(Tree(Path(folder), commit))


def _require_workloads(tree: Tree) -> Tree:
    if not ((tree.root / "Makefile").is_file() and (tree.root / "workloads").is_dir()):
        raise InputError(f"revision {tree.revision} has no Makefile and workloads/ to build")
    return tree
