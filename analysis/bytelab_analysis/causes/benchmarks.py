"""Picks one benchmark's stacks out of those of a harness, which runs many and may compile first."""

import re
from collections.abc import Callable
from functools import cache

from bytelab_analysis.profiles.stacks import Stack

# By the name of a process or thread, which the kernel cuts to 15 characters.
_TOOLCHAIN = re.compile(
    r"go|compile|link|asm|vet|cgo|cargo|rustc|rustup|build-script-.*|(opt|lto)_.*|coordinator"
    r"|g?make|cmake|ninja|meson|cc|c\+\+|gcc|g\+\+|clang(\+\+)?(-\d+)?|cc1(plus)?|lto1.*|as|collect2"
    r"|ld(\.\w+)?|(rust-)?lld|mold"
)


def outside_toolchain(stack: Stack) -> bool:
    return not _TOOLCHAIN.fullmatch(stack[0])


def under_benchmark(benchmark: str) -> Callable[[Stack], bool]:
    """Returns a test for the stacks with a frame that is named after the benchmark.

    The function behind `pkg.BenchmarkParse/large-8` is `BenchmarkParse`, and the one behind
    `BM_Copy<int>/64` is `BM_Copy`.
    """
    found = re.search(r"\bBenchmark\w+|(?<=::)test_\w+", benchmark) or re.match(r"\w+", benchmark)
    if not found:
        return lambda _: False
    pattern = re.compile(rf"(?<![^\s.:])(Benchmark|bench_)?{found[0]}(?![\w/])")
    names_it = cache(lambda frame: bool(pattern.search(frame)))
    return lambda stack: outside_toolchain(stack) and any(map(names_it, stack[1:]))
