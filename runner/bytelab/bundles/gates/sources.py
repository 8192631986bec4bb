"""Finds a gate's two revisions again: in the reviewer's clone, or else in the bundle."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from bytelab.revisions.builds.redirects import revealed
from bytelab.revisions.git.calls import ask_git
from bytelab.revisions.git.packs import Contents, Pack
from bytelab.revisions.git.repository import (
    COMMIT_ID,
    Repository,
    Revision,
    entry_of,
    is_behind_link,
)
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import digest
from bytelab_analysis.revisions.gate import GateOutcome
from bytelab_analysis.revisions.recipe import PRIVATE, Recipe
from bytelab_analysis.rundir import read_json
from bytelab_analysis.wording.words import listed

PACK = "gate/commits.pack"
CONTENTS = "gate/commits.json"
CHANGES = "gate/changes"
_SHA1_DIGITS = 40


def carried_pack(bundle: Path | None) -> Pack | None:
    if not (bundle and (bundle / PACK).is_file()):
        return None
    contents = read_json(bundle / CONTENTS, Contents)
    if not all(map(COMMIT_ID.fullmatch, [*contents.commits, *contents.needs, *contents.shallow])):
        raise InputError(f"the bundle is damaged: {CONTENTS} holds what is no commit's id")
    return Pack(bundle.absolute() / PACK, contents)


def sha256_in(entry: str) -> str:
    """The digest of an uncommitted file. A link, a deletion and a private file have none."""
    kind, _, sha256 = entry.partition(" ")
    return sha256 if kind in ("file", "program") else ""


def carried_name(path: str, entry: str) -> str:
    """Where a bundle has an uncommitted file. The name tells its sender which one it is."""
    return f"{CHANGES}/{sha256_in(entry)[:12]}-{re.sub(r'[^A-Za-z0-9.-]', '_', path)[-100:]}"


def find_change(path: str, entry: str, bundle: Path | None, roots: Sequence[Path]) -> Path | None:
    """Finds a file with the content that was measured, in the bundle or in a work tree."""
    in_tree = revealed(path)
    files = [bundle / carried_name(path, entry)] if bundle else []
    files += [root / in_tree for root in roots if not is_behind_link(root, in_tree)]
    return next((file for file in files if sha256_in(entry_of(file)) == sha256_in(entry)), None)


class Sources:
    """Where a replay gets its revisions from. The reviewer's repository is only read."""

    def __init__(
        self, gate: GateOutcome, recipe: Recipe, bundle: Path | None, folder: Path
    ) -> None:
        self._gate, self._recipe, self._bundle, self._folder = gate, recipe, bundle, folder
        self._pack, self._no_clone = carried_pack(bundle), ""
        try:
            self._clone: Repository | None = Repository(folder)
        except InputError as error:
            self._clone, self._no_clone = None, str(error)
        absent = [commit for commit in dict.fromkeys(gate.commit_ids) if not self._has(commit)]
        contents = self._pack.contents if self._pack else Contents([], [], [])
        self.carried = [commit for commit in absent if commit in contents.commits]
        needs = [c for c in contents.needs if self.carried and not self._has(c)]
        self._missing = list(dict.fromkeys([c for c in absent if c not in self.carried] + needs))
        if self.carried == list(dict.fromkeys(gate.commit_ids)) and not (
            contents.needs or recipe.submodules or recipe.filters
        ):
            self._clone = None  # it may be any repository, whose tags and filters must not count

    def _has(self, commit: str, in_submodules: bool = False) -> bool:
        return bool(self._clone and self._clone.has(commit, in_submodules))

    @property
    def why_unbuildable(self) -> str:
        """Names the commits that are missing, and is empty if none is."""
        if not self._missing:
            return ""
        ids = " ".join(self._missing)
        if not self._clone:
            return f"{self._no_clone}; replay it in a clone that has {ids}, or name one with --cwd"
        return (
            f"the clone {self._clone.root} lacks {listed(self._missing)}; run `git fetch origin "
            f"{ids}` there, name the project's clone with --cwd, or ask for a bundle with --files"
        )

    def differences(self) -> Iterator[str]:
        if self.why_unbuildable:
            yield self.why_unbuildable
            return
        for commit, path in self._recipe.submodules.items():
            if not self._has(commit, in_submodules=True):
                yield (
                    f"the submodule {path} lacks the commit {commit}; run `git submodule update "
                    "--init --recursive`, and `git fetch` in it once the sender has pushed"
                )
        for name in set(self._recipe.filters) - set(self._clone.filters() if self._clone else []):
            yield f"the sender's files went through git's filter {name}; set it up in your clone"
        if lost := [path for path, file in self._files.items() if not file]:
            yield (
                f"head was a work tree whose uncommitted {listed(lost)} cannot be found as "
                "measured; put that in your work tree, or ask for a bundle with --files"
            )
        if private := [path for path, entry in self._recipe.changes.items() if entry == PRIVATE]:
            yield (
                f"head was a work tree whose uncommitted {listed(private)} looked private, and so "
                "cannot be checked; put your own in your work tree"
            )

    @cached_property
    def _files(self) -> dict[str, Path | None]:
        roots = [self._clone.root] if self._clone else []
        return {
            path: find_change(path, entry, self._bundle, roots)
            for path, entry in self._recipe.changes.items()
            if sha256_in(entry)
        }

    def open(self, private: Path) -> tuple[Repository, Revision, Revision]:
        """Returns the repository to build from, with base and head. It may write in `private`."""
        if self.why_unbuildable:
            raise InputError(f"nothing can be built: {self.why_unbuildable}")
        base, head = self._gate.commit_ids
        if not self._clone:
            hashes = "sha1" if len(base) == _SHA1_DIGITS else "sha256"
            ask_git(private, "init", "--quiet", "--template=", f"--object-format={hashes}", "empty")
        packs = dict.fromkeys(self.carried, self._pack)
        changes = tuple(sorted(self._lay_out(private / "changes")))
        content = digest([(path, entry_of(private / "changes" / path)) for path in changes])
        return (
            self._clone or Repository(private / "empty"),
            Revision(base, pack=packs.get(base)),
            Revision(
                head, changes, content if changes else "", private / "changes", packs.get(head)
            ),
        )

    def _lay_out(self, folder: Path) -> Iterator[str]:
        """Puts the uncommitted files into a folder, and yields the path of every change.

        For a file that is lost, the reviewer's own uncommitted one stands in, or else the commit's.
        """
        is_whole = all(self._files.values()) and PRIVATE not in self._recipe.changes.values()
        own = self._clone.work_tree().changes if self._clone and not is_whole else ()
        for planned, entry in self._recipe.changes.items():
            path, file = revealed(planned), self._files.get(planned)
            is_lost = entry == PRIVATE or (sha256_in(entry) and not file)
            if self._clone and is_lost and path in own and (self._clone.root / path).is_file():
                file, entry = self._clone.root / path, entry_of(self._clone.root / path)
            if (is_lost and not file) or is_behind_link(folder, path):
                continue
            if entry:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).unlink(missing_ok=True)
            if entry.startswith("link "):
                os.symlink(revealed(entry.removeprefix("link ")), folder / path)
            elif entry and file:
                shutil.copyfile(file, folder / path)
                (folder / path).chmod(0o755 if entry.startswith("program") else 0o644)
            yield path
