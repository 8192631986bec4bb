"""How a kernel was built: all that somebody else needs to build the same image."""

import hashlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

import msgspec

from bytelab.privacy import clean_json, redactor
from bytelab_analysis.rundir import read_json, write_json

# In a build's folder. A run has them as kernels/TARGET.recipe.json and kernels/TARGET.source.diff.
RECIPE, DIFF = "recipe.json", "source.diff"
# The hosts of upstream's trees. No other remote's address is recorded, or fetched from.
UPSTREAM = (
    r"https://(git\.kernel\.org|kernel\.googlesource\.com|github\.com/(torvalds|gregkh))"
    r"(/\w[\w.+-]*)+/?"
)


def _matching(pattern: str) -> msgspec.Meta:
    """A recipe may come from somebody else's bundle, and these words go into commands."""
    return msgspec.Meta(pattern=rf"\A({pattern})?\Z")


_Id = Annotated[str, _matching("[0-9a-f]{40}|[0-9a-f]{64}")]
_Word = Annotated[str, _matching(r"\w[\w.+~:-]*")]


@dataclass(frozen=True)
class Base:
    """The source that a kernel's diff applies to: a commit, or else a tarball."""

    commit: _Id = ""
    url: Annotated[str, _matching(UPSTREAM)] = ""  # where anyone can fetch the commit, if known
    tarball: str = ""  # its file's name
    sha256: _Id = ""
    package: _Word = ""  # the Debian package that holds the tarball
    package_version: _Word = ""

    @property
    def is_public(self) -> bool:
        return bool(self.url or self.package)

    def __str__(self) -> str:
        if self.commit:
            return f"commit {self.commit}" + (f" of {self.url}" if self.url else "")
        package = f" of Debian's {self.package} {self.package_version}" if self.package else ""
        return f"{self.tarball}{package} (SHA-256 {self.sha256})"


@dataclass(frozen=True)
class Recipe:
    base: Base | None = None
    commit: _Id = ""  # the one that was built, apart from any uncommitted changes
    diff_sha256: _Id = ""  # empty if the base was built as it is
    options: dict[str, str] = field(default_factory=dict)  # as asked for, before Kconfig's defaults
    tools: dict[str, str] = field(default_factory=dict)  # the first line of each one's --version
    from_flake: bool = False  # the lab's flake built it, which pins all the rest
    gaps: list[str] = field(default_factory=list)  # why a rebuild may give another image


def diff_sha256(diff: bytes) -> str:
    return hashlib.sha256(diff).hexdigest() if diff else ""


def as_files(recipe: Recipe, diff: bytes) -> dict[str, bytes]:
    """For a build's folder."""
    return {DIFF: diff, RECIPE: msgspec.json.encode(replace(recipe, diff_sha256=diff_sha256(diff)))}


def read_recipe(path: Path) -> Recipe | None:
    """An image that was built elsewhere has none, nor has a build of an earlier release."""
    return read_json(path, Recipe) if path.is_file() else None


def keep_recipe(recipe: Recipe, diff: bytes, prefix: Path) -> None:
    """Writes both for a run, as PREFIX.NAME, without secrets or the home path."""
    redact = redactor()
    lines = os.fsdecode(diff).split("\n")
    # The other lines are the base's. A public one has no secrets, though it may mention /root.
    ours = "+" if recipe.base and recipe.base.is_public else ""
    clean = (line[:1] + redact(line[1:]) if line.startswith(ours) else line for line in lines)
    shared = os.fsencode("\n".join(clean))
    options = clean_json(recipe.options, redact)
    gaps = [
        f"its {what} held a secret or the home path, which is replaced"
        for what, differs in (
            ("diff", shared != diff),
            ("configuration", options != recipe.options),
        )
        if differs
    ]
    kept = replace(
        recipe,
        base=recipe.base and replace(recipe.base, tarball=redact(recipe.base.tarball)),
        diff_sha256=diff_sha256(shared),
        options=msgspec.convert(options, dict[str, str]),
        tools={tool: redact(version) for tool, version in recipe.tools.items()},
        gaps=[*map(redact, recipe.gaps), *gaps],
    )
    if shared:
        Path(f"{prefix}.{DIFF}").write_bytes(shared)
    write_json(Path(f"{prefix}.{RECIPE}"), kept)
