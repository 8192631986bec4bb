"""Which sources a run was measured with, and the command that uses those same sources."""

import hashlib
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bytelab import lab
from bytelab.bundles import layout
from bytelab.fingerprint import source_fingerprint
from bytelab.git import git
from bytelab_analysis.model import Manifest

# Whatever the user's configuration says, the patch is one that `git apply` takes.
_DIFF = "diff --binary --no-color --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/"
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
        source = manifest.get("source")
        source = source if isinstance(source, dict) else {}

        def digest(key: str) -> str | None:
            value = source.get(key)
            valid = isinstance(value, str) and re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", value)
            return value if valid else None

        dirty = bool(source.get("dirty"))
        return cls(digest("revision"), dirty, digest("fingerprint"), digest("lock_sha256"))

    def __str__(self) -> str:
        return (self.revision or "an unknown revision") + " with uncommitted changes" * self.dirty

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

    def lock(self) -> bytes | None:
        """The flake.lock that the run recorded, from this copy or from its history."""
        path = lab.source_root() / "flake.lock"
        candidates = [path.read_bytes() if path.is_file() else None]
        candidates += [_ask_checkout("show", f"{self.revision}:flake.lock")]
        wanted = self.lock_sha256
        return next((c for c in candidates if c and hashlib.sha256(c).hexdigest() == wanted), None)

    def patch(self) -> bytes | None:
        """The change to tracked files, if the checkout still holds what was measured."""
        if not self.revision or not self.is_this_copy():
            return None
        return _ask_checkout(*_DIFF.split(), self.revision, *_NOT_RUNS)


def patch_printer(path: Path) -> str:
    return f"tar -xzOf {shlex.quote(str(path))} {layout.TOP}/{layout.PATCH}"


def untracked_files() -> list[str]:
    listed = _ask_checkout("ls-files", "-z", "--others", "--exclude-standard", *_NOT_RUNS)
    return os.fsdecode(listed or b"").split("\0")[:-1]


def _ask_checkout(*words: str) -> bytes | None:
    """An installed copy has no history, and a repository further up is somebody else's."""
    root = lab.source_root()
    return git(root, *words) if (root / ".git").exists() else None
