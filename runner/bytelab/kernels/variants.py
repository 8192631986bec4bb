"""Read kernels/variants.toml, the one definition of the kernels that the lab boots."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bytelab.install.lab import source_root
from bytelab.kernels.kconfig import parse_options
from bytelab_analysis.errors import InputError, suggest
from bytelab_analysis.files.text import read_text
from bytelab_analysis.files.tomlfile import MAX_BYTES, load_toml

# One word of a kernel command line. Quotes, spaces or a bare `--` would change what follows it.
_BOOT_OPTION = re.compile(r"\w[\w.-]*(=[\w.,:/@+-]+)?", re.ASCII)
_WORD = re.compile(r"\w[\w-]*", re.ASCII)


@dataclass(frozen=True)
class Variant:
    name: str
    description: str
    version: str
    guest_options: dict[str, str]
    """Every Kconfig option of its guest kernel."""
    own_options: dict[str, str]
    """Those that set it apart from `stock`."""
    boot: tuple[str, ...]
    """Its command line options, the one that hides CPU features included."""
    hide: tuple[str, ...]


@dataclass
class _Defaults:
    version: str
    guest_fragments: list[str]
    host_fragments: list[str]


@dataclass
class _Entry:
    description: str
    version: str | None = None
    fragments: tuple[str, ...] = ()
    boot: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()


@dataclass
class _File:
    defaults: _Defaults
    variants: dict[str, _Entry]


def load_variants(folder: Path | None = None) -> dict[str, Variant]:
    path = (folder or source_root() / "kernels") / "variants.toml"
    file = load_toml(path, _File)
    try:
        return {name: _variant(name, file, path.parent) for name in file.variants}
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def find_variant(name: str) -> Variant:
    variants = load_variants()
    if name not in variants:
        raise InputError(f"no kernel variant '{name}'; {suggest(name, variants)}")
    return variants[name]


def _variant(name: str, file: _File, folder: Path) -> Variant:
    entry = file.variants[name]
    version = entry.version or file.defaults.version
    if not re.fullmatch(r"\d+\.\d+", version):
        raise ValueError(f"{name}: write version {version!r} as a series, such as '6.12'")
    for word in (name, *entry.hide):
        if not _WORD.fullmatch(word):
            raise ValueError(f"{name}: write {word!r} with letters, digits, '-' and '_' alone")
    for option in entry.boot:
        if not _BOOT_OPTION.fullmatch(option):
            raise ValueError(f"{name}: write boot option {option!r} as one word, without quotes")
    fragments = [*file.defaults.guest_fragments, *entry.fragments]
    hiding = [f"clearcpuid={','.join(entry.hide)}"] if entry.hide else []
    return Variant(
        name=name,
        description=entry.description,
        version=version,
        guest_options=_merge(folder, fragments),
        own_options=_merge(folder, entry.fragments),
        boot=(*entry.boot, *hiding),
        hide=entry.hide,
    )


def _merge(folder: Path, fragments: Iterable[str]) -> dict[str, str]:
    options: dict[str, str] = {}
    for fragment in fragments:
        options |= parse_options(read_text(folder / "config" / f"{fragment}.config", MAX_BYTES))
    return options
