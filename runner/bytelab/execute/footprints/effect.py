"""Checks from a cell's trace that its environment took effect."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from bytelab.execute.footprints.footprint import is_binary, meant_binaries
from bytelab.execute.footprints.libraries import files_called
from bytelab.execute.processes.trace import Trace, is_under
from bytelab.execute.processes.user_space import UserSpace
from bytelab.install import lab
from bytelab.install.programs import recipes
from bytelab.symbols.interpreters import interpreter
from bytelab.symbols.plain_elf import dynamic_symbols, read_part

_PYTHON = re.compile(r"(python|pypy)[\d.]*")


def why_unaffected(
    space: UserSpace, command: Trace, own: Mapping[str, str], server: Trace | None = None
) -> str:
    """Returns a clause, or nothing if all is well.

    `own` has the cell's own variables, and `server` is the trace of a set-up that starts one.
    A preload and a libc must reach every program. A compiler or a Python concerns only some cells.
    """
    if not space.changes_something:
        return ""
    if replaced := space.overridden(own):
        return f"it sets {' and '.join(replaced)} itself"
    reaches_all = space.preload or (space.loader and space.loader.is_other)
    traces, whole = [command, *([server] if server else [])], Trace()
    for trace in traces:
        whole.add(trace)
    if not (reaches_all or space.python or space.rebuilt):
        return _why_untuned(whole) if [*space.variables] == ["GLIBC_TUNABLES"] else ""
    if not meant_binaries(command):
        why = "; ".join(sorted(command.unseen)) or "nothing ran"
        return f"that could not be checked, as {why}"
    if space.python and (other := _other_python(space.python, whole)):
        return other
    if reaches_all:
        return next((reason for trace in traces for reason in _unreached(space, trace)), "")
    reasons = [_why_not_rebuilt(space.rebuilt, whole)] if space.rebuilt else []
    if space.python:
        reasons.append("" if os.path.realpath(space.python) in whole.code else "it runs no Python")
    return ", and ".join(reasons) if all(reasons) and not space.variables else ""


def _why_untuned(trace: Trace) -> str:
    """A static program reads tunables only if it holds glibc, which names their variable."""
    meant = meant_binaries(trace)
    dynamic = any(path.endswith("/libc.so.6") and by & meant for path, by in trace.mapped.items())
    images = (read_part(path, 0, os.path.getsize(path)) for path in meant)
    if not meant or dynamic or any(b"GLIBC_TUNABLES" in image for image in images):
        return ""
    return f"{_names(meant)} does not use glibc, so it reads no tunable"


def _other_python(python: str, trace: Trace) -> str:
    """A virtual environment shares its interpreter with others, and is known by its settings."""
    pythons = {path for path in trace.code if _PYTHON.fullmatch(os.path.basename(path))}
    pythons = set(filter(is_binary, pythons))
    if pythons and os.path.realpath(python) not in pythons:
        return f"it runs another Python, {min(pythons)}"
    settings = os.path.realpath(os.path.join(os.path.dirname(python), "../pyvenv.cfg"))
    if pythons and os.path.exists(settings) and settings not in trace.needs:
        return "it runs Python outside that virtual environment"
    return ""


def _unreached(space: UserSpace, trace: Trace) -> Iterator[str]:
    meant, loader = meant_binaries(trace), space.loader and os.path.realpath(space.loader.path)
    other_libc = space.loader.path if space.loader and space.loader.is_other else ""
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
    yield from _rival_preloads(space.preload, trace)
    ours = os.path.realpath(os.path.join(os.path.dirname(other_libc), "libc.so.6"))
    for path, programs in sorted(trace.mapped.items()) if other_libc else ():
        if path.endswith("/libc.so.6") and path != ours and loader in programs:
            yield f"it loaded another libc, from {os.path.dirname(path)}"


def _rival_preloads(preload: list[str], trace: Trace) -> Iterator[str]:
    """Only the first preloaded malloc is used. That of the caller's shell comes after ours."""
    ours = set(map(os.path.realpath, preload))
    inherited = _preloaded(re.split("[: ]", os.environ.get("LD_PRELOAD", "")), trace)
    if twice := ours & inherited:
        yield f"your shell preloads {_names(twice)} already, on every side"
    rivals = _preloaded(trace.preloaded, trace) - ours - inherited
    if any(map(_is_allocator, ours)) and (others := [*filter(_is_allocator, rivals)]):
        yield f"it preloads another allocator itself, {_names(others)}"


def _preloaded(entries: Iterable[str], trace: Trace) -> set[str]:
    return trace.mapped.keys() & files_called(entries, trace)


def _is_allocator(library: str) -> bool:
    return any(dynamic_symbols(library, ["malloc"]).values())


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
