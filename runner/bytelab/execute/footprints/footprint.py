"""Makes the footprint that a run stores from the traces of a cell and of its set-up."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bytelab.execute.digests import sha256
from bytelab.execute.footprints.inventory import Stocktaking
from bytelab.execute.footprints.libraries import without_launchers
from bytelab.execute.processes.trace import Trace, is_under
from bytelab.install import lab
from bytelab.privacy import scrubber, tokens
from bytelab_analysis.model import Footprint, Program

MAX_PATHS = 2000  # in each list
_INSTALLED = re.compile(
    r"^/(usr|lib|etc|nix)/|/(site-packages|node_modules|lib/(python|ruby|perl)[\d.]*)/"
)
_COMPILED = re.compile(r"\.(c|cc|cpp|h|hpp|rs|go|java|zig)$")
_LIBC = re.compile(r"libc(-[\d.]+)?\.so(\.6)?|ld-musl-.*")


@dataclass(frozen=True)
class Places:
    """Where a cell ran, for naming its files alike on every machine and in every revision."""

    cwd: str
    scratch: str
    tree: str = ""
    _scrub: Callable[[str], str] = field(default_factory=scrubber)

    def shown(self, path: str) -> str:
        roots = {"<scratch>": self.scratch, "<tree>": self.tree, "<lab>": str(lab.source_root())}
        for mark, root in roots.items():
            if root and is_under(path, root):
                path = mark + path.removeprefix(root)
                break
        return self.spelt(path)

    def spelt(self, path: str) -> str:
        return tokens.literal(self._scrub(path))

    def listed(self, paths: Iterable[str]) -> list[str]:
        """Lists paths for a footprint. The cell's own come first, so that a cut keeps them."""
        ordered = sorted(paths, key=lambda path: (not is_under(path, self.cwd), path))
        return [self.shown(path) for path in ordered[:MAX_PATHS]]


def code_to_hash(command: Trace, set_up: Trace, places: Places) -> set[str]:
    """Chooses the programs, libraries and scripts to hash, but no module that is installed."""
    sources = (
        {p for p in command.read | set_up.read if _COMPILED.search(p)} if set_up.changed else set()
    )
    texts = command.scripts | set_up.scripts | sources
    own = {path for path in texts if is_under(path, places.cwd) or not _INSTALLED.search(path)}
    own = {path for path in own if "/site-packages/" not in path and "/node_modules/" not in path}
    served = set_up.executed | set_up.mapped.keys() if set_up.bound else set()
    return command.executed | command.mapped.keys() | served | set(sorted(own)[:MAX_PATHS])


def footprint_of(
    command: Trace,
    set_up: Trace,
    places: Places,
    typed: Mapping[str, str],
    digest: Callable[[str], str | None] = sha256,
) -> tuple[Footprint, dict[str, str | None]]:
    """Returns a cell's footprint, and the digests by path of the programs that must not change.

    `typed` has the file that each stage's first word led to.
    """
    fixed: dict[str, str | None] = {}
    made = set_up.changed | command.changed
    programs: dict[str, Program] = {}
    stock = Stocktaking(command, set_up, places.cwd, [places.scratch, places.tree], typed.values())
    inventory = stock.inventory(places.spelt, digest)
    for name, path in _named(code_to_hash(command, set_up, places), command, places, typed):
        shown = places.shown(path)
        key = f"{name} ({shown})" if name in programs else name
        rebuilt = os.path.realpath(path) in made or shown.startswith("<scratch>")
        rebuilt |= bool(set_up.unseen) and is_under(path, places.cwd)
        programs[key] = Program(shown, sha256(path) if rebuilt else digest(path), rebuilt)
        if not rebuilt:
            fixed[path] = programs[key].sha256
        if (need := inventory.needs.get(places.spelt(path))) and need.private:
            programs[key] = Program(shown, need.sha256, rebuilt)
    return Footprint(
        programs=programs,
        libc=_libc(command),
        executed=places.listed(command.executed),
        mapped=places.listed(command.mapped),
        read=places.listed(command.read - command.mapped.keys()),
        written=places.listed(command.changed),
        servers=[places.shown(address) for address in sorted(command.daemons - set_up.bound)],
        unseen="; ".join(sorted(command.unseen)),
        inventory=inventory,
    ), fixed


def _named(
    paths: set[str], trace: Trace, places: Places, typed: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """Names each path as a person would: as typed, from the cell's folder, or as a library."""
    for word, path in typed.items():
        yield places.shown(word), path
    links = {
        os.path.realpath(link): link for link in sorted(trace.looked, reverse=True) if ".so" in link
    }
    for path in sorted(paths - set(map(os.path.realpath, typed.values()))):
        if is_under(path, places.cwd) and not is_under(path, places.scratch):
            yield places.shown(f"./{os.path.relpath(path, places.cwd)}"), path
        else:
            yield places.shown(os.path.basename(links.get(path, path))), path


def _libc(trace: Trace) -> str:
    """Names the command's C library. That of a shell which only starts it does not count."""
    meant = meant_binaries(trace)
    found = [
        libc_version(path)
        for path, programs in sorted(trace.mapped.items())
        if programs & meant and _LIBC.fullmatch(os.path.basename(path))
    ]
    return ", ".join(dict.fromkeys(found)) or ("no shared libc" if meant else "")


def meant_binaries(trace: Trace) -> set[str]:
    return without_launchers(set(filter(is_binary, trace.executed)))


def is_binary(path: str | Path) -> bool:
    return _read(path, 4) == b"\x7fELF"


def _read(path: str | Path, size: int = -1) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError:
        return b""


@functools.cache
def libc_version(path: str) -> str:
    image = _read(path)
    if glibc := re.search(rb"GNU C Library [^\n\0]* version (\d+\.\d+)", image):
        return f"glibc {glibc[1].decode()}"
    return "musl" if b"musl libc" in image else os.path.basename(path)
