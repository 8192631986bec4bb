"""The likely causes of a run's differences: causes.json (docs/causes.md)."""

from dataclasses import dataclass, field
from typing import Literal

from bytelab_analysis.rundir import Run, read_json, write_json

CAUSES = "causes.json"
SHOWN = 4  # of a cause's functions, and of its calls, where room is short

Part = Literal["user", "kernel", "waiting", "parallelism", "cpu"]
Work = Literal["run", "operation", "GiB"]


@dataclass(frozen=True)
class FunctionChange:
    """The time in one function's own code, or in one kind of kernel work, on each side."""

    name: str  # as it is shown
    program: str  # the name of the executable or library that holds it, or "kernel"
    before: float  # nanoseconds for each unit of work
    after: float
    symbol: str = ""  # as the candidate's symbol table spells it, where that differs from `name`
    caller: str = ""  # for system code: the user's function under which most of the change lies


@dataclass(frozen=True)
class CountChange:
    """How often something happened on each side, for each unit of work."""

    name: str
    before: float
    after: float
    at_least: bool = False  # the larger count was cut short


@dataclass(frozen=True)
class TimeSplit:
    """Where one side's time went, in nanoseconds for each unit of work."""

    elapsed: float
    user: float
    kernel: float
    waiting: float  # the elapsed time that CPU time does not cover


@dataclass(frozen=True)
class Cause:
    """What is known of one confirmed difference. `before` is always the baseline's side."""

    experiment: str
    cell: str
    target: str
    baseline_cell: str
    baseline_target: str
    ratio: float  # how many times better the cell is than its baseline
    metric: str = "speed"
    per: Work = "run"  # the unit of work
    functions: list[FunctionChange] = field(default_factory=list)  # the largest change first
    profiled: bool = False  # both sides have stacks, so no functions means that none stood out
    same_shares: bool = False  # no function's share moved, and `functions` are the hottest
    before: TimeSplit | None = None
    after: TimeSplit | None = None
    moved: list[Part] = field(default_factory=list)  # beyond noise, the largest change first
    # Where there is no `before` and `after`: the kernel's share of each side's samples.
    kernel_shares: tuple[float, float] | None = None
    calls: list[CountChange] | None = None  # None if they were not compared
    faults: CountChange | None = None  # None unless they changed
    notes: list[str] = field(default_factory=list)  # what could not be seen, and the remedy


@dataclass(frozen=True)
class _File:
    causes: list[Cause]


def load_causes(run: Run) -> list[Cause]:
    """A run with no confirmed difference has none, and so has one from an earlier release."""
    path = run.path / CAUSES
    return read_json(path, _File).causes if path.exists() else []


def write_causes(run: Run, causes: list[Cause]) -> None:
    write_json(run.path / CAUSES, _File(causes))
