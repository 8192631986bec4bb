"""What the host and a guest say to each other. Standard library only.

Requests are pickled, since both ends run the same code. Replies are JSON lines, since the host
does not execute what a guest sends. Each request ends with a `result` reply.
"""

from dataclasses import dataclass, field
from typing import Any

from bytelab.execute.processes.user_space import UserSpace
from bytelab.host.topology import Cpu
from bytelab_analysis.model import Cell, Footprint, Sample, Trial
from bytelab_analysis.modes import Accel

# Empty ext4, with no journal to wake up during a trial.
MKFS_OPTIONS = ("-q", "-F", "-t", "ext4", "-b", "4096", "-O", "^has_journal", "-E", "nodiscard")
ORDERS = "orders.pickle"  # in a counted guest's root


@dataclass(frozen=True)
class Setup:
    """Comes first. The result describes the running kernel and the machine."""

    accel: Accel
    search_path: str
    env: dict[str, str]
    cwd: str
    topology: list[Cpu]  # each vCPU, related to the others as the host CPUs under them are
    pool: list[int]  # the vCPUs that `auto` and `free` use; the others serve named placements


@dataclass(frozen=True)
class RunTrials:
    """Cells that can take turns do. There is one result for each trial: its samples."""

    trials: list[tuple[Cell, Trial]]
    # Both by target: its environment, and the experiment and name of each cell with a footprint.
    spaces: dict[str, UserSpace]
    described: dict[str, set[tuple[str, str]]]


@dataclass(frozen=True)
class ProfileCell:
    """The result is each file of `folder` that the perf pass wrote, in base64."""

    cell: Cell
    target: str
    folder: str
    space: UserSpace


@dataclass(frozen=True)
class WatchCell:
    """Runs a cell as a counted guest would, with `env` alone. The result is a Watched."""

    cell: Cell
    env: dict[str, str]
    space: UserSpace


@dataclass(frozen=True)
class Watched:
    """The paths are those of all of the cell's pipelines, and some may exist only in the guest."""

    footprint: Footprint
    gap: str = ""  # why it may use more than was seen
    succeeded: bool = False
    used: list[str] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)  # the folders among them that it opened


Request = Setup | RunTrials | ProfileCell | WatchCell


@dataclass(frozen=True)
class CountCells:
    """A counted guest's one request. Each cell's result is a CountedCell."""

    cells: list[Cell]
    rounds: int
    tick_ns: int  # of the kernel's timer; each round starts at another point of a tick
    search_path: str
    env: dict[str, str]
    mkfs: str  # the program that formats the RAM disk; empty for a guest without one
    inspect: bool  # whether a result that describes the kernel and the machine comes first
    space: UserSpace = field(default_factory=UserSpace)


@dataclass(frozen=True)
class CountedRun:
    number: int  # under which the counter filed its parts
    samples: list[Sample]


@dataclass(frozen=True)
class CountedCell:
    rounds: list[CountedRun]
    beside_rival: int = 0  # the number of a run from which a rival took most of the time, if any


@dataclass(frozen=True)
class Reply:
    busy_s: float | None = None  # no result yet: a program starts now, with this time limit
    # No result yet: the host answers with this path's SHA-256, if its file has this mtime_ns.
    digest_of: tuple[str, int] | None = None
    result: Any = None
