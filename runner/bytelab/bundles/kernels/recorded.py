"""What a run says of its kernels. It may be somebody else's, so every part is checked."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bytelab.kernels import store
from bytelab.kernels.catalogue import Kernel, find_kernel
from bytelab.kernels.recipe import DIFF, RECIPE, Recipe, diff_sha256, read_recipe
from bytelab.kernels.variants import Variant, find_variant
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.files.text import printable
from bytelab_analysis.rundir import Run
from bytelab_analysis.target_kinds import KERNEL

FOLDER = "kernels"  # in a run, and in a bundle
_TARGET = re.compile(r"\w[\w.+@-]{0,127}", re.ASCII)


@dataclass(frozen=True)
class Recorded:
    name: str
    targets: list[str]  # one for each environment
    variant: Variant
    sha256: str  # of its image; empty if the run ended before it booted
    own_config: bool
    is_named: bool  # whether --kernel takes its name, which it does not for a gate's
    recipe: Recipe | None
    folder: Path  # the run's

    def file(self, kind: str) -> Path:
        return self.folder / f"{self.targets[0]}.{kind}"

    @property
    def diff(self) -> bytes:
        return self.file(DIFF).read_bytes() if self.file(DIFF).is_file() else b""

    @property
    def carried(self) -> str:
        """The folder of its image in a bundle."""
        return f"{FOLDER}/{self.sha256[:16]}"

    @property
    def why_no_rebuild(self) -> str:
        if not self.recipe:
            return "it has no recipe, being a ready image or older than the lab's recipes"
        if not (self.recipe.base or self.recipe.from_flake):
            return printable("; ".join(self.recipe.gaps)) or "its recipe names no source"
        if diff_sha256(self.diff) != self.recipe.diff_sha256:
            return "its diff is not the one that was built, as when a secret is taken out of it"
        return ""

    def is_image(self, path: Path) -> bool:
        return path.is_file() and file_sha256(path) == self.sha256

    def under_its_name(self) -> Kernel | None:
        """What this machine calls so, whatever its image. Nix builds what it lacks."""
        with suppress(InputError):
            return find_kernel(self.name) if self.is_named else None
        return None

    def in_cache(self) -> Path | None:
        """The folder of a build with the same image, under any name or none."""
        builds = [each.parent for each in store.images() if self.is_image(each)]
        return max(builds, key=lambda build: (build / store.CODE).is_file(), default=None)

    def as_kernel(self, folder: Path) -> Kernel:
        tag = self.name.partition("@")[2] if self.is_named else self.name
        return Kernel(self.variant, tag, folder, self.own_config)


def recorded_kernels(run: Run) -> list[Recorded]:
    targets: dict[str, list[str]] = {}
    for target in run.plan.targets_of(KERNEL):
        if not _TARGET.fullmatch(target):
            raise InputError(f"{run.name}: the plan is damaged: no kernel is called {target!r}")
        targets.setdefault(run.plan.kernel_of(target), []).append(target)
    return [_recorded(run, name, its) for name, its in targets.items()]


def _recorded(run: Run, name: str, targets: list[str]) -> Recorded:
    entries = run.manifest.get("targets", {})
    targets = sorted(targets, key=lambda target: "image_sha256" not in entries.get(target, {}))
    entry = entries.get(targets[0], {})
    sha256 = str(entry.get("image_sha256", ""))
    if not re.fullmatch("([0-9a-f]{64})?", sha256):
        raise InputError(f"{run.name}: the manifest is damaged: the digest of kernel {name}")
    is_named = not run.plan.compares_revisions
    variant = name.partition("@")[0] if is_named else str(entry.get("variant", "stock"))
    folder = run.path / FOLDER
    recipe = read_recipe(folder / f"{targets[0]}.{RECIPE}")
    own_config = bool(entry.get("own_config"))
    return Recorded(
        name, targets, find_variant(variant), sha256, own_config, is_named, recipe, folder
    )
