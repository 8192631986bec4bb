"""From the name that a user types to a built kernel.

`stock` is a variant built from its usual source: the flake's under Nix, otherwise Debian's
package. `stock@fix` is the same variant built from the source that was tagged `fix`.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from bytelab.install import flake
from bytelab.install.flake import under_nix
from bytelab.kernels import store
from bytelab.kernels.kconfig import parse_options
from bytelab.kernels.recipe import DIFF, RECIPE, Recipe, read_recipe
from bytelab.kernels.sources import packaged_source
from bytelab.kernels.variants import Variant, find_variant, load_variants
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256

# A folder that holds NAME/bzImage and NAME/config, for where Nix cannot be called, as in a build.
_FOLDER_VARIABLE = "BYTELAB_KERNELS"
_TAG = re.compile(r"\w[\w.-]{0,39}", re.ASCII)


@dataclass(frozen=True)
class Kernel:
    variant: Variant
    tag: str
    folder: Path
    own_config: bool = False  # the user's, in place of the lab's fragments
    # Only in a replay of counts: the original's guests that are at hand (targets/counted/roots.py).
    roots: Mapping[str, Sequence[Path]] | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return f"{self.variant.name}@{self.tag}" if self.tag else self.variant.name

    @property
    def image(self) -> Path:
        return self.folder / "bzImage"

    @property
    def config(self) -> Path:
        return self.folder / "config"

    @property
    def code(self) -> Path:
        """Its vmlinux.o, gzipped. Only a kernel that was built from a tree has it."""
        return self.folder / store.CODE

    @property
    def wanted(self) -> Path:
        """The options that were asked for. It is kept with `code`."""
        return self.folder / store.WANTED

    @property
    def recipe(self) -> tuple[Recipe, bytes] | None:
        """With its diff. A ready image has none."""
        if recipe := read_recipe(self.folder / RECIPE):
            return recipe, (self.folder / DIFF).read_bytes() if recipe.diff_sha256 else b""
        if not self.tag and comes_from_flake(self.name):
            return Recipe(options=self.variant.guest_options, from_flake=True), b""
        return None

    @cached_property
    def options(self) -> dict[str, str]:
        return parse_options(self.config.read_text())

    @property
    def compiler(self) -> str:
        return self.options.get("CONFIG_CC_VERSION_TEXT", "an unknown compiler")


@dataclass(frozen=True)
class Listing:
    name: str
    version: str
    state: str
    description: str


def list_kernels() -> list[Listing]:
    """Every variant, then each build of a tagged source."""
    variants = load_variants().values()
    packaged = {version: _packaged_digest(version) for version in {v.version for v in variants}}
    plain = [
        Listing(v.name, v.version, _state(v, packaged[v.version]), v.description) for v in variants
    ]
    tags = store.source_tags().items()
    return plain + [row for tag, digest in tags for row in _tagged(tag, digest, variants)]


def parse_name(name: str) -> tuple[Variant, str]:
    variant, at, tag = name.partition("@")
    if at and not _TAG.fullmatch(tag):
        raise InputError(f"kernel '{name}': a tag is up to 40 letters, digits, '.', '-' and '_'")
    return find_variant(variant), tag


def comes_from_flake(name: str) -> bool:
    return under_nix() and "@" not in name and not _given_folder(name)


def require_x86() -> None:
    if os.uname().machine != "x86_64":
        raise InputError("--kernel needs an x86-64 host, as guests run the host's own programs")


def find_kernel(name: str) -> Kernel:
    """Nix builds what it lacks; the lab's own cache is filled by `bytelab kernel build` alone."""
    require_x86()
    variant, tag = parse_name(name)
    if given := _given_folder(name):
        return Kernel(variant, tag, given)
    if under_nix() and not tag:
        return Kernel(variant, tag, flake.build(f"kernel-{variant.name}"))
    digest = store.source_tags().get(tag) if tag else _packaged_digest(variant.version)
    if digest and (kernel := _built(variant, tag, digest)):
        return kernel
    command = f"bytelab kernel build {name}" + (" --source TARBALL|TREE" if tag else "")
    raise InputError(
        f"kernel '{name}' is not built; run `{command}`, or choose from `bytelab kernel list`"
    )


def _given_folder(name: str) -> Path | None:
    given = os.environ.get(_FOLDER_VARIABLE)
    return (
        Path(given, name).absolute() if given and Path(given, name, "bzImage").is_file() else None
    )


def _tagged(tag: str, digest: str, variants: Iterable[Variant]) -> list[Listing]:
    """One row for each build. The variants that only boot it differently go without saying."""
    builds: dict[Path, Kernel] = {}
    for variant in variants:
        if kernel := _built(variant, tag, digest):
            builds.setdefault(kernel.folder, kernel)
    return [
        Listing(k.name, _built_version(k.folder), "built", _described(k)) for k in builds.values()
    ]


def _built(variant: Variant, tag: str, digest: str) -> Kernel | None:
    """With the user's own configuration, which is part of the digest, only the variant's options
    beyond `stock` tell one build from another."""
    for options, own_config in ((variant.guest_options, False), (variant.own_options, True)):
        if (folder := store.build_dir(digest, options)).is_dir():
            return Kernel(variant, tag, folder, own_config)
    return None


def _described(kernel: Kernel) -> str:
    """A variant's own description may name a series, which a tagged source need not be of."""
    if not kernel.own_config:
        return f"Your source, with the options of {kernel.variant.name}"
    is_plain = not (kernel.variant.boot or kernel.variant.own_options)
    return "Your own configuration" + ("" if is_plain else f"; {kernel.variant.description}")


def _packaged_digest(version: str) -> str | None:
    source = packaged_source(version)
    return file_sha256(source) if source.is_file() else None


def _state(variant: Variant, digest: str | None) -> str:
    if under_nix():
        return "from Nix"
    if not digest:
        return "no source"
    return "built" if store.build_dir(digest, variant.guest_options).is_dir() else "not built"


def _built_version(folder: Path) -> str:
    header = re.search(r"^# Linux/\S+ (\S+)", (folder / "config").read_text(), re.MULTILINE)
    return header[1] if header else "unknown"
