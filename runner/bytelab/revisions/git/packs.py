"""Packs the commits that no remote has: their own files, and none of the history behind them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bytelab.git import run_git
from bytelab.revisions.git.calls import ask_git, offline
from bytelab_analysis.errors import InputError


@dataclass(frozen=True)
class Contents:
    """What a pack holds, by full commit ids."""

    commits: list[str]
    needs: list[str]  # the commits on a remote whose files it leaves out
    shallow: list[str]  # those of its commits that lack a parent


@dataclass(frozen=True)
class Pack:
    file: Path
    contents: Contents


class Unpushed:
    """Those of some commits that are on no remote-tracking branch."""

    def __init__(self, root: Path, commits: Sequence[str]) -> None:
        self._root = root
        walk = self._lines("rev-list", "--boundary", "--parents", *commits, "--not", "--remotes")
        parents = {commit: set(rest) for commit, *rest in map(str.split, walk)}
        own = [commit for commit in dict.fromkeys(commits) if commit in parents]
        needs = [commit[1:] for commit in parents if commit.startswith("-")]
        shallow = [c for c in own if not parents[c] or parents[c] - {*own, *needs}]
        self.contents = Contents(own, needs, shallow)
        known = self._objects(needs)
        self._names = {id_: name for id_, name in self._objects(own).items() if id_ not in known}

    @property
    def size(self) -> int:
        """In bytes, before compression."""
        return sum(map(int, self._given_ids("cat-file", "--batch-check=%(objectsize)").split()))

    def texts(self) -> Iterator[tuple[str, bytes]]:
        """Yields the path and the content of each file. A commit's own text has no path."""
        output, at = self._given_ids("cat-file", "--batch"), 0
        for name in self._names.values():
            start = output.index(b"\n", at) + 1
            _, kind, size = output[at:start].split()
            if kind != b"tree":
                yield name, output[start : start + int(size)]
            at = start + int(size) + 1

    def write(self, file: Path) -> None:
        file.write_bytes(self._given_ids("pack-objects", "--quiet", "--stdout"))

    def _objects(self, commits: Sequence[str]) -> dict[str, str]:
        """The path of every tree and file of these commits, by its id."""
        lines = self._lines("rev-list", "--objects", "--no-walk", *commits) if commits else []
        return {id_: name for id_, _, name in (line.partition(" ") for line in lines)}

    def _lines(self, *words: str) -> list[str]:
        output = ask_git(self._root, "--no-replace-objects", *words, "--", env=offline())
        return output.split("\n") if output else []

    def _given_ids(self, *words: str) -> bytes:
        ids = "".join(f"{id_}\n" for id_ in self._names).encode()
        done = run_git(self._root, "--no-replace-objects", *words, stdin=ids, env=offline())
        if done.returncode:
            raise InputError(f"`git {words[0]}` failed in {self._root}: {os.fsdecode(done.stderr)}")
        return done.stdout
