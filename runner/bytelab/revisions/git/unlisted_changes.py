"""Finds changes that `git status` omits: to files marked assume-unchanged or skip-worktree."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from bytelab.git import git
from bytelab.revisions.git.calls import ask_git, index_entries, listing

_LINK, _SUBMODULE, _EXECUTABLE = "120000", "160000", "100755"
_FILES_A_CALL = 200


def unlisted_changes(root: Path, env: Mapping[str, str]) -> Iterator[str]:
    """A file that a sparse checkout leaves out is not deleted, so both sides of a gate have it."""
    modes_count = git(root, "config", "--type=bool", "core.filemode") != b"false\n"
    blobs: dict[str, str] = {}
    for entry in index_entries(root, "-v"):
        about, _, name = entry.partition("\t")
        tag, mode, blob, _ = about.split()
        marked = tag.islower() or tag == "S"
        if mode == _SUBMODULE:
            if (root / name / ".git").exists() and (
                (marked and _has_moved(root / name, blob, env))
                or any(unlisted_changes(root / name, env))
            ):
                yield name
        elif not marked:
            continue
        elif (path := root / name).is_symlink():
            if mode != _LINK or os.readlink(path) != ask_git(root, "cat-file", "blob", blob):
                yield name
        elif not path.is_file():
            if tag not in "Ss":
                yield name
        elif modes_count and bool(path.stat().st_mode & 0o100) != (mode == _EXECUTABLE):
            yield name
        else:
            blobs[name] = blob
    names = list(blobs)
    for start in range(0, len(names), _FILES_A_CALL):
        batch = names[start : start + _FILES_A_CALL]
        hashes = ask_git(root, "hash-object", "--", *batch, env=env).split()
        yield from (name for name, now in zip(batch, hashes, strict=True) if now != blobs[name])


def _has_moved(module: Path, commit: str, env: Mapping[str, str]) -> bool:
    changes = listing(module, "status", "--porcelain", "-uall", env=env)
    return bool(changes) or ask_git(module, "rev-parse", "HEAD") != commit
