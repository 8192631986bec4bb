"""Says how to get the names that a profile lacks."""

import re
from collections.abc import Iterator, Sequence

from bytelab_analysis.causes.attribution import KERNEL, UNNAMED, Attribution, is_system_library
from bytelab_analysis.causes.model import FunctionChange
from bytelab_analysis.perf.layout import Origin

_WORTH_NAMING = 0.3  # of a side's samples
_PYTHON = re.compile(r"(lib)?python[\d.]*\w?(\.so.*)?")
_BY_LANGUAGE = {
    "go": "build it without -ldflags=-s",
    "rust": "build it with CARGO_PROFILE_RELEASE_STRIP=false",
    "": "link it without -s and do not strip it, or install its debug symbols",
}


def advice_on_names(functions: Sequence[FunctionChange], sides: Sequence[Attribution]) -> list[str]:
    """`functions` are those that a reader is shown."""
    if any(_PYTHON.fullmatch(function.program) for function in functions):
        return [
            "perf saw the Python interpreter's functions. For the script's own, use cProfile, or "
            "set PYTHONPERFSUPPORT=1 with Python 3.12 or later, built with frame pointers."
        ]
    blind = {f.program for f in functions if f.name in (UNNAMED, f.program)}
    lacking = [
        origin
        for side in reversed(sides)
        for origin, weight in side.unnamed.most_common()
        if origin.file in blind or (not functions and weight >= _WORTH_NAMING * side.total)
    ]
    return [*map(_for_symbols, lacking[:1]), *_for_callers(functions)]


def _for_symbols(origin: Origin) -> str:
    file = origin.file
    if is_system_library(file):
        return f"{file} has no symbols for its inner functions: install them (libc6-dbg on Debian)."
    if file in ("anon", "[unknown]", "") or re.fullmatch(r"perf-\d+\.map", file):
        return (
            "Code that was compiled while it ran has no names: run node with --perf-basic-prof, or "
            "java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit."
        )
    return f"{file} has no symbols: {_BY_LANGUAGE.get(origin.language, _BY_LANGUAGE[''])}."


def _for_callers(functions: Sequence[FunctionChange]) -> Iterator[str]:
    for top in functions[:1]:
        if not top.caller and (top.program == KERNEL or is_system_library(top.program)):
            yield (
                "No one caller stands out. Stacks need frame pointers: -fno-omit-frame-pointer, "
                "or for Rust -C force-frame-pointers."
            )
