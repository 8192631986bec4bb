"""What things cost on this machine: measured on first use, and cached by its fingerprint."""

import secrets
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bytelab.execute.executor import Executor
from bytelab.experiments.catalogue import load_file
from bytelab.host.probe import describe_machine
from bytelab.host.sysfs import read_choice
from bytelab.install import lab
from bytelab.plan import build_plan, further_trials
from bytelab.run.load import LoadWatch
from bytelab.run.manifest import now
from bytelab.run.rounds import run_unsaved
from bytelab.run.target import Batch
from bytelab_analysis.cliffs.model import Cliff, CliffMap, Skipped
from bytelab_analysis.decisions.quality import describe_load, is_busy
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import NATIVE, Plan, Sample, Trial, digest
from bytelab_analysis.rundir import read_json, write_json
from bytelab_analysis.units import size_or_none

COSTS = ("copy", "fault", "file-read", "file-write", "pipe-call", "device-call")
_CACHE_FORMAT = 2
_EXPERIMENTS = ("costs/experiments.toml", "costs/calibration.toml")
_OPERATIONS = ("read", "pipe-read", "write", "pipe-write")
_ROUNDS = 7
_BUSY_ROUNDS = 2  # after which a busy machine is given up on
_WORTHWHILE = 1.2  # how much slower than the best a pipe's size must be


@dataclass(frozen=True)
class Machine:
    measured: str
    costs: dict[str, float]  # nanoseconds a byte for `copy`, and an operation for the others
    pipes: dict[int, float]  # nanoseconds a byte, by the pipe's size
    cliffs: list[Cliff]
    unprobed: list[Skipped]  # operations whose cliffs are unknown
    huge_pages: bool
    streams: dict[str, dict[int, float]] = field(default_factory=dict)  # ns a message, by its size
    file_copies: dict[str, float] = field(default_factory=dict)  # nanoseconds a byte, by the way
    busy: str = ""  # what else the machine was doing; such figures are used once, and not kept

    def __post_init__(self) -> None:
        if missing := set(COSTS) - set(self.costs):
            raise ValueError(f"the cost of {missing.pop()} is missing")

    def call_ns(self, kind: str, direction: str) -> float:
        """The least that a call costs: nobody is woken, and a socket is no dearer than a pipe."""
        names = {"file": f"file-{direction}", "device": "device-call"}
        return self.costs[names.get(kind, "pipe-call")]

    def bulk_ns_per_byte(self, via: str) -> float:
        """What a byte costs in the largest messages that were measured, or in copying a file."""
        if sizes := self.streams.get(via):
            return sizes[max(sizes)] / max(sizes)
        return self.file_copies.get(via, self.costs["copy"])

    def message_ns(self, via: str, size: int) -> float:
        """What sending one message costs beyond its bytes; 0 if that way was not measured."""
        sizes = self.streams.get(via, {})
        nearest = min(sizes, key=lambda other: max(other / size, size / other), default=0)
        return max(0, sizes[nearest] - nearest * self.bulk_ns_per_byte(via)) if nearest else 0

    @property
    def best_pipe_size(self) -> int:
        return min(self.pipes, key=self.pipes.__getitem__, default=0)

    def small_pipe_ns_per_byte(self, size: int) -> float:
        """What a byte loses in a pipe of this size; 0 unless a larger one is clearly faster."""
        if size >= self.best_pipe_size:
            return 0
        here = self.pipes[min(measured for measured in self.pipes if measured >= size)]
        best = self.pipes[self.best_pipe_size]
        return here - best if here >= _WORTHWHILE * best else 0


def cache_file() -> Path:
    """The cache is named after the CPU, the kernel, libc and the settings that move these costs."""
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
    machine = _measure(executor, refresh)
    if machine.busy or any(skip.failed for skip in machine.unprobed):
        return machine
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_json(file, machine)
    except OSError as error:
        remedy = "set XDG_CACHE_HOME to keep the measurements"
        print(f"warning: {file.parent}: {error.strerror}; {remedy}", file=sys.stderr)
    return machine


def _measure(executor: Executor, refresh: bool) -> Machine:
    """The search for cliffs takes longest, so a busy machine gets it only with `refresh`."""
    from bytelab.cliffs.finder import find_cliffs  # slow to import, and needed only once

    executor.counters.enabled = False  # only times are wanted, and twin runs would double the wait
    plan = _cost_plan()
    stages = (stage for cell in plan.cells for each in cell.pipelines.values() for stage in each)
    lab.provide(*sorted({"cliff-probe", *(stage[0] for stage in stages)}))
    watch = LoadWatch()
    samples = _cost_samples(plan, executor, watch)
    load = watch.so_far()  # a burst during the costs would vanish in the average over the cliffs
    found = CliffMap([])
    if refresh or not is_busy(load):
        found = find_cliffs(executor, secrets.randbits(32), operations=_OPERATIONS)
        load = load if is_busy(load) else watch.so_far()

    def typical(experiment: str, key: str, **where: str) -> dict[str, float]:
        """Nanoseconds an operation, or a byte. Under load, the least CPU time is the best guess."""
        values: dict[str, list[float]] = defaultdict(list)
        for sample in samples:
            if sample.experiment == experiment and where.items() <= sample.params.items():
                name = str(sample.params[key])
                by_byte = name == "copy" or experiment in ("costs-pipes", "costs-file-copies")
                ns = sample.metrics.get("cpu_ns", sample.ns) if is_busy(load) else sample.ns
                values[name].append(min(ns, sample.ns) / (sample.bytes if by_byte else sample.ops))
        return {k: min(v) if is_busy(load) else statistics.median(v) for k, v in values.items()}

    def by_size(experiment: str, **where: str) -> dict[int, float]:
        found = typical(experiment, "size", **where).items()
        return dict(sorted((size_or_none(size) or 0, ns) for size, ns in found))

    return Machine(
        measured=now(),
        costs=typical("costs-units", "cost"),
        pipes=by_size("costs-pipes"),
        cliffs=[cliff for cliff in found.cliffs if cliff.axis == "distance"],
        unprobed=found.skipped,
        huge_pages=read_choice("/sys/kernel/mm/transparent_hugepage/enabled")
        in ("always", "madvise"),
        streams={via: by_size("costs-streams", via=via) for via in typical("costs-streams", "via")},
        file_copies=typical("costs-file-copies", "via"),
        busy=describe_load(load) if is_busy(load) else "",
    )


def _cost_plan() -> Plan:
    files = [lab.source_root() / "workloads" / name for name in _EXPERIMENTS]
    definitions = [definition for file in files for definition in load_file(file, "costs")]
    return build_plan(definitions, min(_BUSY_ROUNDS, _ROUNDS), controls=False)


def _cost_samples(plan: Plan, executor: Executor, watch: LoadWatch) -> list[Sample]:
    """A pipe size or a transport that the kernel refuses is left out, but no unit cost."""

    def one_by_one(batch: Batch) -> Iterator[list[Sample]]:
        """Costs are wanted here, and not ratios, so each cell gets its whole time and no turns."""
        return (executor.run(cell, trial) for cell, trial in batch)

    def the_rest_if_quiet(plan: Plan, samples: list[Sample]) -> list[Trial]:
        if samples[-1].round >= plan.rounds or is_busy(watch.so_far()):
            return []
        return further_trials(plan, {(c.id, NATIVE): _ROUNDS - plan.rounds for c in plan.cells})

    samples = run_unsaved(plan, one_by_one, the_rest_if_quiet).samples
    measured = [sample for sample in samples if sample.status == "ok"]
    if not any(sample.experiment == "costs-units" for sample in measured):
        reason = next(sample.reason for sample in samples if sample.experiment == "costs-units")
        raise InputError(f"this machine's costs cannot be measured: {reason}")
    return measured
