"""Checks from a cell's trace that its environment took effect."""

import os
from collections.abc import Iterable, Iterator, Mapping

from bytelab.execute.footprints.footprint import is_binary
from bytelab.execute.footprints.libraries import LAUNCHER
from bytelab.execute.processes.trace import Trace, is_under
from bytelab.execute.processes.user_space import UserSpace
from bytelab.install import lab
from bytelab.install.programs import recipes
from bytelab.symbols.interpreters import interpreter
from bytelab.symbols.plain_elf import dynamic_symbols


def why_unaffected(space: UserSpace, trace: Trace, own: Mapping[str, str]) -> str:
    """Returns a clause, or nothing if all is well. `own` has the cell's own variables.

    A preload and a libc must reach every program. A compiler or a Python concerns only some cells.
    """
    if replaced := space.overridden(own):
        return f"it sets {' and '.join(replaced)} itself"
    other_libc = space.loader.path if space.loader and space.loader.is_other else ""
    if not (space.preload or other_libc or space.python or space.rebuilt):
        return ""
    binaries = set(filter(is_binary, trace.executed))
    if not binaries:
        return f"that could not be checked, as {'; '.join(sorted(trace.unseen)) or 'nothing ran'}"
    meant = {p for p in binaries if not LAUNCHER.fullmatch(os.path.basename(p))} or binaries
    if space.preload or other_libc:
        return next(_unreached(space, other_libc, trace, meant), "")
    reasons = [_why_not_rebuilt(space.rebuilt, trace)] if space.rebuilt else []
    if space.python:
        used = os.path.realpath(space.python) in trace.code
        reasons.append("" if used else "it does not run that Python")
    return ", and ".join(reasons) if all(reasons) and not space.variables else ""


def _unreached(space: UserSpace, other_libc: str, trace: Trace, meant: set[str]) -> Iterator[str]:
    loader = space.loader and os.path.realpath(space.loader.path)
    for program in sorted(meant - {loader}):
        if not interpreter(program):
            yield f"{_names([program])} is linked statically, so it loads no library"
        elif other_libc:
            yield f"{_names([program])} ran on the libc that it was linked for"
    for library in space.preload:
        if lacking := meant - trace.mapped.get(os.path.realpath(library), set()):
            yield f"{_names(lacking)} did not load {os.path.basename(library)}"
        if own := [program for program in meant if _has_own_allocator(program, library)]:
            yield f"{_names(own)} has an allocator of its own, which a preload cannot replace"
    ours = os.path.realpath(os.path.join(os.path.dirname(other_libc), "libc.so.6"))
    for path, programs in sorted(trace.mapped.items()) if other_libc else ():
        if path.endswith("/libc.so.6") and path != ours and loader in programs:
            yield f"it loaded another libc, from {os.path.dirname(path)}"


def _has_own_allocator(program: str, preload: str) -> bool:
    """A program's own malloc comes before any library's, and only jemalloc has mallocx."""
    offered = dynamic_symbols(preload, ("malloc", "mallocx"))
    used = dynamic_symbols(program, ("malloc", "mallocx")) if offered.get("malloc") else {}
    return any(used.values()) or ("mallocx" in used and "mallocx" not in offered)


def _why_not_rebuilt(folder: str, trace: Trace) -> str:
    kinds = {name: recipe.kind for name, recipe in recipes(lab.source_root()).items()}
    others = [p for p in trace.code if kinds.get(os.path.basename(p)) in ("rust", "python")]
    if others:
        return f"{_names(others)} is not one of the C workloads that it rebuilds"
    if any(is_under(path, os.path.realpath(folder)) for path in trace.code):
        return ""
    return "it runs none of the lab's C workloads, and nothing else is rebuilt"


def _names(paths: Iterable[str]) -> str:
    return " and ".join(sorted(set(map(os.path.basename, paths)))[:2])
