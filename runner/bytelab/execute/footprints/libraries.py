"""Finds the libraries that a cell asked the dynamic loader for, and did not get."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from bytelab.execute.processes.trace import Trace, is_under
from bytelab_analysis.model import Cell

# These only start the program that is meant, so a library in them alone has done nothing.
LAUNCHER = re.compile(r"(ba|da|z|k)?sh|env|nice|time|timeout|taskset|numactl|chrt|setarch|stdbuf")
_COMPLAINT = re.compile(rb"ld\.so: object '(.*?)' from \S+ cannot be (?:preloaded|loaded)")


def without_launchers(programs: set[str]) -> set[str]:
    """The programs that are meant. Launchers count only if nothing else ran."""
    return {p for p in programs if not LAUNCHER.fullmatch(os.path.basename(p))} or programs


def files_called(entries: Iterable[str], trace: Trace) -> set[str]:
    """The files that these entries of LD_PRELOAD may have led to."""
    names = set(map(os.path.basename, entries))
    return {os.path.realpath(path) for path in trace.needs if os.path.basename(path) in names}


def not_loaded(cell: Cell, trace: Trace, stderr: bytes, inherited: Mapping[str, str]) -> list[str]:
    """Lists the missing libraries. One from the user's shell counts if the loader complains."""
    names = [os.fsdecode(name) for name in _COMPLAINT.findall(stderr)]
    if not trace.unseen:
        names += _preloads(trace, set(re.split("[: ]", inherited.get("LD_PRELOAD", ""))))
        if "LD_LIBRARY_PATH" in repr((cell.command, cell.env)):
            names += _unused_folders(trace, inherited.get("LD_LIBRARY_PATH", ""))
    return list(dict.fromkeys(names))


def _preloads(trace: Trace, inherited: set[str]) -> Iterator[str]:
    for entry, programs in sorted(trace.preloaded.items()):
        if entry in inherited:
            continue
        files = files_called([entry], trace)
        loaded_by = {program for file in files for program in trace.mapped.get(file, ())}
        if not without_launchers(programs) & loaded_by:
            yield entry


def _unused_folders(trace: Trace, inherited: str) -> list[str]:
    """Of several folders on LD_LIBRARY_PATH, one that gave a library is enough."""
    folders = sorted(
        trace.searched.keys()
        - set(map(os.path.realpath, inherited.split(":") if inherited else []))
    )
    libraries = {*trace.mapped, *(p for p in trace.looked if os.path.realpath(p) in trace.mapped)}
    used = any(is_under(library, folder) for library in libraries for folder in folders)
    return [] if used else [f"any library in {folder}" for folder in folders]
