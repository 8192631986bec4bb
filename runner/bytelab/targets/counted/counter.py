"""The host's side of the QEMU plugin in tools/counter: which build to load, and what it wrote."""

import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from bytelab.install import lab
from bytelab.targets.guest.qemu import QEMU, program
from bytelab_analysis.errors import InputError

_INTERFACES = (7, 3, 2, 1)  # newest first: a QEMU may also accept versions that it has changed
_PROBE_S = 30


class Counts(NamedTuple):
    executions: int  # a repeated string instruction is executed once
    iterations: int  # of string instructions that copy or fill
    bulk_bytes: int


class Site(NamedTuple):
    """One kernel instruction under one chain of calls."""

    calls: tuple[int, ...]  # their addresses, from the outermost
    address: int
    code: str  # in hexadecimal
    counts: Counts


@dataclass
class Part:
    """What the whole guest executed during one record's timed part, or during whole processes."""

    timed_part_only: bool
    user: Counts
    # A boot writes millions of `at` lines, so they stay text until something needs them.
    lines: list[str] = field(repr=False)
    chains: dict[str, tuple[int, ...]] = field(repr=False)  # of the whole boot, by id

    @cached_property
    def kernel(self) -> Counts:
        words = "".join(self.lines).split()
        return Counts(*(sum(map(int, words[column::7])) for column in (4, 5, 6)))


def sites_of(parts: Sequence[Part]) -> Iterator[Site]:
    """Of parts from one boot. Most lines come back in every round, and are parsed once."""
    for line, times in Counter(chain.from_iterable(part.lines for part in parts)).items():
        _, caller, address, code, executions, iterations, bulk = line.split()
        counts = Counts(int(executions) * times, int(iterations) * times, int(bulk) * times)
        yield Site(parts[0].chains[caller], int(address, 16), code, counts)


def find_plugin() -> Path:
    """The build that this QEMU accepts. Given no descriptor, the plugin ends QEMU with status 0."""
    complaint = ""
    for interface in _INTERFACES:
        plugin = lab.bin_dir() / f"counter-{interface}.so"
        if not plugin.is_file():
            raise InputError(f"--accel count needs {plugin}; build the workloads with `make`")
        with plugin.open("rb") as file:
            words = ["-machine", "none", "-display", "none", "-plugin", f"/dev/fd/{file.fileno()}"]
            try:
                probe = subprocess.run(
                    [program(QEMU), *words],
                    pass_fds=[file.fileno()],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    timeout=_PROBE_S,
                )
            except subprocess.TimeoutExpired:
                complaint = "it did not load the plugin"
                break
        if probe.returncode == 0:
            return plugin
        complaint = complaint or probe.stderr.strip().rpartition("\n")[2]
    raise InputError(
        f"--accel count: this QEMU cannot count ({complaint}); "
        "install one from 7.2 to 11.1 that was built with TCG plugins"
    )


def read_parts(lines: Iterable[str]) -> dict[int, list[Part]]:
    """By the agent's number for each pipeline. See counter.c and tally.h for the lines."""
    runs: dict[int, list[Part]] = defaultdict(list)
    chains: dict[str, tuple[int, ...]] = {"0": ()}
    sites: list[str] = []
    run = 0
    for line in lines:
        if not line.endswith("\n"):
            break  # QEMU was ended while writing it
        if line.startswith("at "):
            sites.append(line)
            continue
        kind, *fields = line.split()
        if kind == "call":
            chains[fields[0]] = (*chains[fields[1]], int(fields[2], 16))
        elif kind == "run":
            run = int(fields[0])
        else:
            runs[run].append(Part(kind == "record", Counts(*map(int, fields)), sites, chains))
            sites = []
    return runs
