"""A private clone that borrows the user's objects.

A git worktree would be listed in the user's repository, and a kill would leave it there. Their
repository knows nothing of a clone.
"""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from bytelab.git import git
from bytelab.revisions.git.calls import ask_git, listing, with_settings
from bytelab.revisions.git.checkout import Checkout
from bytelab.revisions.git.packs import Pack
from bytelab.revisions.git.repository import Repository, Revision, entry_of, is_behind_link
from bytelab_analysis.errors import InputError


class Clone:
    def __init__(
        self,
        origin: Repository,
        root: Path,
        env: Mapping[str, str],
        checkout: Checkout | None = None,
    ) -> None:
        """Creates the clone at `root`, with no files yet. `env` is that of the git processes.

        `checkout` is given for a submodule, which has settings of its own.
        """
        self.root, self._origin, self._env = root, origin, env
        self._checkout = checkout or Checkout(origin.root)
        root.mkdir(parents=True, exist_ok=True)
        hashes = ask_git(origin.root, "rev-parse", "--show-object-format")
        with_ref_files = {**env, "GIT_DEFAULT_REF_FORMAT": "files"}  # reftable has no packed-refs
        options = ("--quiet", "--template=", f"--object-format={hashes}")
        ask_git(root, "init", *options, env=with_ref_files)
        stores = origin.git_dirs
        (root / ".git/objects/info/alternates").write_bytes(
            b"".join(os.fsencode(store / "objects") + b"\n" for store in stores)
        )
        if cuts := [store / "shallow" for store in stores if (store / "shallow").exists()]:
            (root / ".git/shallow").write_bytes(b"".join(cut.read_bytes() for cut in cuts))
        self._checkout.give_to(root, env)
        self._copy_refs("refs/replace")

    def git(self, *words: str) -> str:
        env = with_settings(self._env, self._checkout.network_settings)
        return ask_git(self.root, *words, env=env)

    def copy_tags(self) -> None:
        """Copies the user's tags, as builds often take their version from `git describe`."""
        self._copy_refs("refs/replace", "refs/tags")

    def _copy_refs(self, *prefixes: str) -> None:
        (self.root / ".git/packed-refs").write_bytes(self._checkout.refs(*prefixes))

    def switch_to(self, commit: str) -> None:
        """Checks a commit out, without submodules, and touches only the files that differ."""
        try:
            self.git("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
        except InputError as error:
            if not any((self._origin.git_dirs[0] / "objects/pack").glob("*.promisor")):
                raise
            raise InputError(
                f"this is a partial clone, which lacks files of {commit}; get them with "
                f"`git archive {commit} >/dev/null`, or clone without --filter"
            ) from error
        self.git("update-ref", "--no-deref", "HEAD", commit)

    def check_out(self, revision: Revision) -> dict[str, str]:
        """Returns what it put at each uncommitted path. The work tree may have moved on since."""
        if revision.pack:
            self._add_pack(revision.pack)
        self.switch_to(revision.commit)
        self._add_submodules(self._origin.root, set(revision.changes))
        source, entries = revision.files or self._origin.root, dict.fromkeys(revision.changes, "")
        for path in revision.changes:
            if not is_behind_link(self.root, path):
                _remove(self.root / path)
        for path in revision.changes:
            for file in self._origin.files(source / path):
                if not is_behind_link(self.root, name := str(file.relative_to(source))):
                    copy = self.root / name
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    _remove(copy)
                    shutil.copy(file, copy, follow_symlinks=False)
                    entries[name] = entry_of(copy)
        return entries

    def _add_pack(self, pack: Pack) -> None:
        ask_git(self.root, "index-pack", "--stdin", stdin=pack.file.read_bytes(), env=self._env)
        if cuts := [commit for commit in pack.contents.shallow if not self._origin.has(commit)]:
            with (self.root / ".git/shallow").open("a") as shallow:
                shallow.writelines(f"{commit}\n" for commit in cuts)

    def _add_submodules(self, theirs: Path, changed: set[str]) -> None:
        """Checks submodules out without fetching. `theirs` is the user's copy of this folder."""
        for entry in listing(self.root, "ls-files", "--stage"):
            if not entry.startswith("160000 "):
                continue
            commit, path = entry.split()[1], entry.partition("\t")[2]
            if path in changed:
                continue
            if git(self.root, "cat-file", "-e", commit) is not None:
                checkout = self._checkout_of(theirs / path, commit)
                module = Clone(self._origin, self.root / path, self._env, checkout)
                module.copy_tags()
                module.switch_to(commit)
                module._add_submodules(theirs / path, set())
            elif (theirs / path / ".git").exists():
                raise MissingSubmodule(
                    f"the submodule {theirs / path} lacks the commit {commit}; fetch it there"
                )
            else:
                print(
                    f"warning: the submodule {theirs / path} is not checked out, so it is left "
                    "empty; `git submodule update --init --recursive` gets it",
                    file=sys.stderr,
                )

    def _checkout_of(self, theirs: Path, commit: str) -> Checkout:
        """Finds a submodule's settings. If it was moved or removed, only its git folder is left."""
        if (theirs / ".git").exists() and git(theirs, "cat-file", "-e", commit) is not None:
            return Checkout(theirs)
        for store in self._origin.git_dirs[1:]:
            if git(store, "--git-dir=.", "--work-tree=.", "cat-file", "-e", commit) is not None:
                return Checkout(store, is_work_tree=False)
        return self._checkout


class MissingSubmodule(InputError):
    """A revision names a commit of a submodule that the user does not have."""


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
