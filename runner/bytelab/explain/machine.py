"""What things cost on this machine: measured on first use, and cached by its fingerprint."""

import secrets
import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from bytelab import lab
from bytelab.execute.executor import Executor
from bytelab.experiments.catalogue import load_file
from bytelab.host.probe import describe_machine
from bytelab.host.sysfs import read_choice
from bytelab.manifest import now
from bytelab.plan import build_plan
from bytelab_analysis.cliffs.model import Cliff, Skipped
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Sample, digest
from bytelab_analysis.rundir import read_json, write_json
from bytelab_analysis.units import size_or_none

COSTS = ("copy", "fault", "file-read", "file-write", "pipe-call", "device-call")
_CACHE_FORMAT = 1
_OPERATIONS = ("read", "pipe-read", "write", "pipe-write")
_ROUNDS = 7
_WORTHWHILE = 1.2  # how much slower than the best a pipe's size must be


@dataclass(frozen=True)
class Machine:
    measured: str
    costs: dict[str, float]  # nanoseconds a byte for `copy`, and an operation for the others
    pipes: dict[int, float]  # nanoseconds a byte, by the pipe's size
    cliffs: list[Cliff]
    unprobed: list[Skipped]  # operations whose cliffs are unknown
    huge_pages: bool

    def __post_init__(self) -> None:
        if missing := set(COSTS) - set(self.costs):
            raise ValueError(f"the cost of {missing.pop()} is missing")

    def call_ns(self, kind: str, direction: str) -> float:
        """A socket is taken to be no dearer than a pipe."""
        names = {"file": f"file-{direction}", "device": "device-call"}
        return self.costs[names.get(kind, "pipe-call")]

    @property
    def best_pipe_size(self) -> int:
        return min(self.pipes, key=self.pipes.__getitem__, default=0)

    def small_pipe_ns_per_byte(self, size: int) -> float:
        """Against the best size; 0 unless a larger one is clearly faster."""
        if size >= self.best_pipe_size:
            return 0
        here = self.pipes[min(measured for measured in self.pipes if measured >= size)]
        best = self.pipes[self.best_pipe_size]
        return here - best if here >= _WORTHWHILE * best else 0


def cache_file() -> Path:
    """Named after the CPU, the kernel and libc, and the settings that move these costs."""
    machine = describe_machine()
    keys = ("cpu", "kernel", "libc", "mitigations", "thp", "pipe_max_size", "seccomp")
    fingerprint = digest(_CACHE_FORMAT, [machine[key] for key in keys])
    return lab.cache_dir() / "machines" / f"{fingerprint}.json"


def load_machine(executor: Executor, refresh: bool) -> Machine:
    file = cache_file()
    if file.exists() and not refresh:
        try:
            return read_json(file, Machine)
        except InputError as error:
            print(f"warning: {error}", file=sys.stderr)
    print("Measuring this machine's costs and cliffs, once...", file=sys.stderr)
    machine = _measure(executor)
    if any(skip.failed for skip in machine.unprobed):
        return machine
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_json(file, machine)
    except OSError as error:
        remedy = "set XDG_CACHE_HOME to keep the measurements"
        print(f"warning: {file.parent}: {error.strerror}; {remedy}", file=sys.stderr)
    return machine


def _measure(executor: Executor) -> Machine:
    from bytelab.cliffs.finder import find_cliffs  # slow to import, and needed only once

    costs: dict[str, list[float]] = defaultdict(list)
    pipes: dict[int, list[float]] = defaultdict(list)
    for sample in _cost_samples(executor):
        if cost := str(sample.params.get("cost", "")):
            costs[cost].append(sample.ns / (sample.bytes if cost == "copy" else sample.ops))
        elif size := size_or_none(sample.params["size"]):
            pipes[size].append(sample.ns / sample.bytes)
    found = find_cliffs(executor, secrets.randbits(32), operations=_OPERATIONS)
    return Machine(
        measured=now(),
        costs={name: statistics.median(values) for name, values in costs.items()},
        pipes={size: statistics.median(values) for size, values in sorted(pipes.items())},
        cliffs=[cliff for cliff in found.cliffs if cliff.axis == "distance"],
        unprobed=found.skipped,
        huge_pages=read_choice("/sys/kernel/mm/transparent_hugepage/enabled")
        in ("always", "madvise"),
    )


def _cost_samples(executor: Executor) -> list[Sample]:
    """A pipe size that the kernel refuses is left out. Nothing else may be missing."""
    definitions = load_file(lab.source_root() / "workloads/costs/experiments.toml", "costs")
    plan = build_plan(definitions, _ROUNDS)
    cells = {cell.id: cell for cell in plan.cells if not cell.control}
    samples = [s for t in plan.trials if t.cell in cells for s in executor.run(cells[t.cell], t)]
    measured = [sample for sample in samples if sample.status == "ok"]
    for sample in samples:
        if not any(other.experiment == sample.experiment for other in measured):
            raise InputError(f"this machine's costs cannot be measured: {sample.reason}")
    return measured
