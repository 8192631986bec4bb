"""What the host and a guest say to each other. Standard library only.

Requests are pickled, since both ends run the same code. Replies are JSON lines, since the host
does not execute what a guest sends. Each request ends with a `result` reply.
"""

from dataclasses import dataclass
from typing import Any

from bytelab.host.topology import Cpu
from bytelab_analysis.model import Accel, Cell, Trial


@dataclass(frozen=True)
class Setup:
    """Comes first. The result describes the running kernel and the machine."""

    accel: Accel
    search_path: str
    env: dict[str, str]
    cwd: str
    topology: list[Cpu]  # each vCPU, related to the others as the host CPUs under them are


@dataclass(frozen=True)
class RunTrial:
    """The result is the trial's samples."""

    cell: Cell
    trial: Trial


@dataclass(frozen=True)
class ProfileCell:
    """The result is each file of `folder` that the perf pass wrote, in base64."""

    cell: Cell
    target: str
    folder: str


Request = Setup | RunTrial | ProfileCell


@dataclass(frozen=True)
class Reply:
    busy_s: float | None = None  # no result yet: a program starts now, with this time limit
    result: Any = None
