"""Which sources a run was measured with, and the command that uses those same sources."""

import hashlib
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bytelab.bundles import layout
from bytelab.git import git
from bytelab.install import lab
from bytelab.install.fingerprint import source_fingerprint, tree_fingerprint
from bytelab_analysis.model import Manifest

# Whatever the user's configuration says, the patch is one that `git apply` takes.
_DIFF = "diff --no-color --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/"
_NOT_RUNS = ("--", ":!results")


@dataclass(frozen=True)
class Origin:
    revision: str | None
    dirty: bool
    fingerprint: str | None = None
    lock_sha256: str | None = None

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        """Anything but a digest counts as unknown: these end up in commands."""
        source = manifest.get("source", {})

        def digest(key: str) -> str | None:
            value = source.get(key)
            if isinstance(value, str) and re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", value):
                return value
            return None

        dirty = bool(source.get("dirty"))
        return cls(digest("revision"), dirty, digest("fingerprint"), digest("lock_sha256"))

    def __str__(self) -> str:
        revision = self.revision or "an unknown revision"
        return f"{revision} with uncommitted changes" if self.dirty else revision

    def is_this_copy(self) -> bool:
        return self.fingerprint == source_fingerprint()

    def replay_command(self, path: Path, patch: str | None = None) -> str:
        """To be typed in a clone of the lab. `patch` is a command that prints the change."""
        replay = f"replay {shlex.quote(str(path))}"
        if not self.revision:
            return f"bytelab {replay}"
        if patch:
            apply = f"git switch --detach {self.revision} && {patch} | git apply --index"
            return f"{apply} && nix run . -- {replay}"
        return f'nix run "git+file://$PWD?rev={self.revision}" -- {replay}'

    def lock(self, checkouts: list[Path]) -> bytes | None:
        """The flake.lock that the run recorded, from this copy or from a checkout's history."""
        paths = [root / "flake.lock" for root in (lab.source_root(), *checkouts)]
        candidates: list[bytes | None] = [path.read_bytes() for path in paths if path.is_file()]
        candidates += [git(root, "show", f"{self.revision}:flake.lock") for root in checkouts]
        wanted = self.lock_sha256
        return next((c for c in candidates if c and hashlib.sha256(c).hexdigest() == wanted), None)

    def measured_tree(self, checkouts: list[Path]) -> Path | None:
        """The checkout that still holds what was measured. Nix saw only its tracked files."""
        for root in checkouts:
            tracked = {root / name for name in _listed(root)}
            if self.fingerprint in (tree_fingerprint(root), tree_fingerprint(root, tracked)):
                return root
        return None

    def patch(self, checkout: Path, binary: str = "--binary") -> bytes | None:
        """The change to tracked files. With `--text`, that of binary files is not compressed."""
        words = _DIFF.split()
        return git(checkout, *words, binary, self.revision, *_NOT_RUNS) if self.revision else None


def patch_printer(path: Path) -> str:
    return f"tar -xzOf {shlex.quote(str(path))} {layout.TOP}/{layout.PATCH}"


def checkouts_near(run: Path) -> list[Path]:
    """The clones of the lab that hold this copy, the current folder and the run.

    A copy that Nix or pip installed has no history, so the last two are all that it has.
    """
    folders = [lab.source_root(), lab.checkout(), *run.resolve().parents]
    return [
        root
        for root in dict.fromkeys(folders)
        if root and (root / ".git").exists() and (root / "runner/bytelab/driver.py").is_file()
    ]


def untracked_files(checkout: Path) -> list[str]:
    return _listed(checkout, "--others", "--exclude-standard")


def _listed(checkout: Path, *options: str) -> list[str]:
    listed = git(checkout, "ls-files", "-z", *options, *_NOT_RUNS)
    return os.fsdecode(listed or b"").split("\0")[:-1]
