"""The host's side of the QEMU plugin in tools/counter: which build to load, and what it wrote."""

import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from operator import add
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
    misaligned_bytes: int


class Copies(NamedTuple):
    """The kernel's copies of one kind."""

    size: int  # 4,097 stands for any larger one too
    with_user: bool  # one end is in user memory
    aligned: bool  # both ends start at a multiple of 8
    number: int
    bytes: int


@dataclass(frozen=True, eq=False)
class Block:
    """Kernel instructions that ran one after another. Only the last can be a string instruction."""

    address: int
    last_address: int
    code: list[str]  # each instruction, in hexadecimal

    @cached_property
    def addresses(self) -> list[int]:
        return [*accumulate((len(code) // 2 for code in self.code[:-1]), initial=self.address)]


class Site(NamedTuple):
    """One block under one chain of calls. `executions` is how often the block ran."""

    calls: tuple[int, ...]  # their addresses, from the outermost
    block: Block
    counts: Counts


@dataclass
class Part:
    """What the whole guest executed during one record's timed part, or during whole processes."""

    timed_part_only: bool
    user: Counts
    # A boot writes a million `at` lines, so they stay text until something needs them.
    lines: list[str] = field(repr=False)
    chains: dict[str, tuple[int, ...]] = field(repr=False)  # of the whole boot, by id
    blocks: dict[str, Block] = field(repr=False)
    copies: list[Copies] = field(default_factory=list, repr=False)  # if the boot was asked for them

    @cached_property
    def by_block(self) -> dict[Block, Counts]:
        totals: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0, 0])
        for line in self.lines:
            _, _, block, executions, iterations, bulk, misaligned = line.split()
            total = totals[block]
            total[0] += int(executions)
            if iterations != "0":
                total[1:] = map(add, total[1:], map(int, (iterations, bulk, misaligned)))
        return {self.blocks[block]: Counts(*total) for block, total in totals.items()}

    @cached_property
    def kernel(self) -> Counts:
        own = self.by_block
        instructions = sum(len(block.code) * counts.executions for block, counts in own.items())
        return Counts(instructions, *(sum(counts[n] for counts in own.values()) for n in (1, 2, 3)))


def sites_of(parts: Sequence[Part]) -> Iterator[Site]:
    """Of parts from one boot. Most lines come back in every round, and are parsed once."""
    chains, blocks = parts[0].chains, parts[0].blocks
    for line, times in Counter(chain.from_iterable(part.lines for part in parts)).items():
        _, caller, block, numbers = line.split(" ", 3)
        yield Site(chains[caller], blocks[block], _counts(numbers, times))


@lru_cache(maxsize=1 << 12)
def _counts(numbers: str, times: int) -> Counts:
    return Counts(*[int(number) * times for number in numbers.split()])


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
    """By the agent's number for each pipeline. See counter.c for the lines."""
    runs: dict[int, list[Part]] = defaultdict(list)
    chains: dict[str, tuple[int, ...]] = {"0": ()}
    blocks: dict[str, Block] = {}
    sites: list[str] = []
    copies: list[Copies] = []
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
        elif kind == "block":
            blocks[fields[0]] = Block(int(fields[1], 16), int(fields[2], 16), fields[3:])
        elif kind == "copies":
            size, with_user, aligned, *totals = map(int, fields)
            copies.append(Copies(size, bool(with_user), bool(aligned), *totals))
        elif kind == "run":
            run = int(fields[0])
        else:
            user = Counts(*map(int, fields))
            runs[run].append(Part(kind == "record", user, sites, chains, blocks, copies))
            sites, copies = [], []
    return runs
