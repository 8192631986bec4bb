"""The user's git repository, which is only ever read."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bytelab.git import git, run_git
from bytelab.install.revision import DIRTY
from bytelab.privacy import redact
from bytelab.revisions.git.calls import ask_git, index_entries, listing, offline, with_settings
from bytelab.revisions.git.checkout import Checkout
from bytelab.revisions.git.packs import Pack
from bytelab.revisions.git.unlisted_changes import unlisted_changes
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.rundir import PLAN, SAMPLES

COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class Revision:
    commit: str
    changes: tuple[str, ...] = ()  # the paths at which the work tree differs from the commit
    content: str = ""  # a digest of what is at those paths
    # A replay takes from these what the user's repository lacks:
    files: Path | None = None  # a folder that stands for the work tree
    pack: Pack | None = None

    def __str__(self) -> str:
        return self.commit + DIRTY if self.changes else self.commit


class Repository:
    def __init__(self, folder: Path) -> None:
        if not shutil.which("git"):
            raise InputError("comparing revisions needs git; install it")
        found = run_git(folder, "rev-parse", "--show-toplevel")
        if found.returncode:
            reason = os.fsdecode(found.stderr).strip().removeprefix("fatal: ")
            raise InputError(f"comparing revisions needs a git clone, and in {folder}: {reason}")
        self.root = Path(os.fsdecode(found.stdout.removesuffix(b"\n")))

    def revision(self, name: str) -> Revision:
        found = git(self.root, "rev-parse", "--verify", "--end-of-options", name)
        if found:  # peeled apart, since a name such as :/text takes no suffix
            found = git(self.root, "rev-parse", "--verify", f"{found.decode().strip()}^{{commit}}")
        if not found:
            shallow = " (this clone is shallow: `git fetch --unshallow`)" if self.is_shallow else ""
            raise InputError(
                f"git knows no commit '{name}' here; fetch it{shallow}, or name another"
            )
        return Revision(found.decode().strip())

    def work_tree(self) -> Revision:
        """Returns HEAD with what is changed, or new and not ignored, but for the lab's runs."""
        options = ("--porcelain", "--no-renames", "-uall", "--ignore-submodules=none")
        with tempfile.TemporaryDirectory() as aside:  # LFS stores every file that it is shown
            env = with_settings(os.environ, {"lfs.storage": aside})
            listed = listing(self.root, "status", *options, env=env)
            paths = {entry[3:].rstrip("/") for entry in listed}
            paths.update(unlisted_changes(self.root, env))
        runs = [p.removesuffix(SAMPLES) for p in paths if p.endswith(f"/{SAMPLES}")]
        in_a_run = tuple(folder for folder in runs if (self.root / folder / PLAN).is_file())
        changes = tuple(sorted(path for path in paths if not path.startswith(in_a_run)))
        digest = hashlib.sha256(ascii(changes).encode())
        for file in (file for path in changes for file in self.files(self.root / path)):
            digest.update(ascii((file.relative_to(self.root), entry_of(file))).encode())
        content = digest.hexdigest() if changes else ""
        return Revision(self.revision("HEAD").commit, changes, content)

    def files(self, path: Path) -> Iterator[Path]:
        """Yields the file at `path`, or the files of the submodule there that are not ignored."""
        if path.is_symlink() or path.is_file():
            yield path
        elif (path / ".git").exists():
            for name in listing(path, "ls-files", "--cached", "--others", "--exclude-standard"):
                yield from self.files(path / name)

    def has(self, commit: str, in_submodules: bool = False) -> bool:
        """Whether it has a commit, given by its full id. Nothing is fetched."""
        asked = ("--git-dir=.", "--work-tree=.", "--no-replace-objects", "cat-file", "-t", commit)
        stores = self.git_dirs if in_submodules else self.git_dirs[:1]
        return any(run_git(each, *asked, env=offline()).stdout == b"commit\n" for each in stores)

    def tracked(self, commit: str) -> set[str]:
        """The paths that a commit or the index has."""
        committed = listing(self.root, "ls-tree", "-r", "--name-only", commit)
        return {*committed, *(entry.partition("\t")[2] for entry in index_entries(self.root))}

    def filters(self) -> list[str]:
        """The names of the filters that are set up to change files as they are checked out."""
        keys = git(self.root, "config", "--name-only", "--get-regexp", r"^filter\.") or b""
        return sorted(
            {*re.findall(r"(?m)^filter\.([\w-]+)\.(?:smudge|process)$", os.fsdecode(keys))}
        )

    def submodules(self, revision: Revision) -> dict[str, str]:
        """The path of each submodule of a revision that can be checked out, by its commit."""
        rows = (row.partition("\t") for row in listing(self.root, "ls-tree", "-r", revision.commit))
        links = {about.split()[2]: path for about, _, path in rows if about.startswith("160000 ")}
        return {
            commit: path
            for commit, path in links.items()
            if path not in revision.changes and self.has(commit, in_submodules=True)
        }

    @property
    def is_shallow(self) -> bool:
        return (self.git_dirs[0] / "shallow").exists()

    @cached_property
    def git_dirs(self) -> list[Path]:
        """The repository's git folder, and then those of every submodule, present or past."""
        found = list(_checked_out_git_dirs(self.root))
        for folder, subfolders, files in os.walk(found[0] / "modules"):
            if "HEAD" in files and "objects" in subfolders:
                found.append(Path(folder))
                subfolders[:] = [name for name in subfolders if name == "modules"]
        return list(dict.fromkeys(found))

    @cached_property
    def checkout_identity(self) -> str:
        """A digest of the settings that decide which files a commit gives, in submodules too."""
        checkouts = [Checkout(self.root), *(Checkout(store, False) for store in self.git_dirs[1:])]
        return hashlib.sha256(ascii([each.identity for each in checkouts]).encode()).hexdigest()

    def subject(self, commit: str) -> str:
        words = (
            "log",
            "-1",
            "--no-show-signature",
            "--encoding=UTF-8",
            "--format=%s",
            commit,
            "--",
        )
        return redact((git(self.root, *words) or b"").decode(errors="replace").strip())

    def changed_files(self, before: str, after: str) -> list[str]:
        names = git(self.root, "diff-tree", "-z", "-r", "--name-only", before, after) or b""
        return [redact(name) for name in names.decode(errors="replace").split("\0")[:-1]]


def _checked_out_git_dirs(root: Path) -> Iterator[Path]:
    yield (root / ask_git(root, "rev-parse", "--git-common-dir")).resolve()
    for entry in index_entries(root):
        if entry.startswith("160000 "):
            module = root / entry.partition("\t")[2]
            if (module / ".git").exists():
                yield from _checked_out_git_dirs(module)


def entry_of(file: Path) -> str:
    """Says what is at a path, as `Recipe.changes` does."""
    if file.is_symlink():
        return f"link {os.readlink(file)}"
    if not file.is_file():
        return ""
    return f"{'program' if file.stat().st_mode & 0o100 else 'file'} {file_sha256(file)}"


def is_behind_link(root: Path, path: str) -> bool:
    return any((root / folder).is_symlink() for folder in Path(path).parents[:-1])
