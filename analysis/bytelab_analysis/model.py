"""The run format as plain data. Standard library only: guests import it too."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

FORMAT = 1
NATIVE = "native"

Value = bool | int | float | str
Params = dict[str, Value]
Pipeline = list[list[str]]  # the words of each stage
Manifest = dict[str, Any]
Status = Literal["ok", "skipped", "failed", "timeout"]
Accel = Literal["native", "kvm", "tcg"]
Tier = Literal["quick", "default", "full"]
Timer = Literal["self", "wall", "hyperfine", "pv", "sysbench"]
Delivery = Literal["", "delivered", "discarded"]


def spell(value: Value) -> str:
    """A value as it stands in a cell's name or a command."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def cell_name(params: Mapping[str, Value]) -> str:
    """`vmsplice-read,buffer=64K`: the parameter called `name` goes without its key."""
    parts = [spell(v) if k == "name" else f"{k}={spell(v)}" for k, v in params.items()]
    return ",".join(parts) or "default"


def digest(*parts: object) -> str:
    """A short id that depends on its parts alone."""
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Experiment:
    """How to read an experiment's cells."""

    name: str
    family: str
    title: str = ""
    description: str = ""
    # A cell is compared with the one that has these parameters and is otherwise the same.
    baseline: Params = field(default_factory=dict)
    chain: bool = False  # also compare each named cell with the one before it
    x: str = ""  # the parameter to draw along the horizontal axis; bars without one
    metric: Literal["throughput", "time"] = "throughput"  # "time" is per operation, or per run
    search: int = 0  # screen every cell, then measure only this many of the best afresh
    headline: bool = False
    show: list[str] = field(default_factory=list)  # facts that deserve a column in its table
    source: str = ""  # the user's file that defined it, if any
    paired: bool = True  # false in an import, whose cells did not take turns round by round


@dataclass(frozen=True)
class Cell:
    """One thing to run. Words may hold the executor's tokens, such as @{scratch}."""

    experiment: str
    name: str
    params: Params
    command: Pipeline
    timer: Timer = "self"
    check: Pipeline = field(default_factory=list)  # untimed; it must succeed first
    prepare: Pipeline = field(default_factory=list)  # untimed; makes the inputs
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    placement: str = "auto"
    min_cpus: int = 1
    duration_ms: int = 0  # the value of @{ms}
    bytes: int = 0  # the value of @{bytes}, and what a run moves when it is timed from outside
    timeout_s: float = 60
    profile: bool = False  # gets flamegraphs in the separate pass
    counters: bool = False  # gets `perf stat` in the separate pass
    delivery: Delivery = ""  # whether the reader got the bytes or threw them away unread
    ceiling: str = ""  # "EXPERIMENT/CELL": what this cell cannot be expected to beat
    reference: bool = False  # shown for scale: not a step of its experiment's chain
    control: bool = False  # the second copy of a baseline, for the A/A comparison

    @property
    def id(self) -> str:
        return digest(self.experiment, self.name, self.control)

    @property
    def sized_by_bytes(self) -> bool:
        """Whether `bytes` decides how much the command moves, and so can be shrunk."""
        return self.timer == "pv" or any("@{bytes}" in w for words in self.command for w in words)


@dataclass(frozen=True)
class Trial:
    """One cell in one round on one target: a fresh process."""

    id: str
    cell: str  # Cell.id
    round: int
    target: str = NATIVE
    screen: bool = False  # serves to choose a search's finalists, and is never reported


@dataclass
class Plan:
    seed: int
    rounds: int
    experiments: list[Experiment]
    cells: list[Cell]
    trials: list[Trial]  # in the order of execution
    tier: Tier = "default"
    targets: list[str] = field(default_factory=lambda: [NATIVE])  # or kernel variants
    accel: str = "auto"
    cpus: list[int] = field(default_factory=list)  # from --cpus; empty when the lab chooses
    profile: bool = False
    cliffs: bool = False
    claims: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Sample:
    """One line of samples.jsonl. A sweep gives many for one trial."""

    trial: str
    experiment: str
    cell: str
    round: int
    status: Status
    bytes: int = 0
    ns: int = 0
    ops: int = 0
    params: Params = field(default_factory=dict)  # the cell's, then the sweep point's
    facts: Params = field(default_factory=dict)
    reason: str = ""
    target: str = NATIVE
    accel: Accel = "native"
    control: bool = False
    screen: bool = False
    of: int = 1  # how many samples its trial gave: fewer on disk means a torn write

    @property
    def speed(self) -> float:
        """Bytes a second, or runs a second where no bytes are counted."""
        return (self.bytes or self.ops or 1) * 1e9 / self.ns
