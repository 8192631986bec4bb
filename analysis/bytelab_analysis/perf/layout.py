"""What RUN/profiles holds: for each cell and target one JSON file, and one .folded file a stage."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bytelab_analysis.files.atomic import replacing
from bytelab_analysis.model import Params, digest
from bytelab_analysis.perf.events import parse_event

FOLDER = "profiles"
KERNEL_MARK = "_[k]"  # ends the name of a kernel frame, as flamegraph tools expect


@dataclass(frozen=True)
class Instruction:
    """The address at which most of a stage's samples fell."""

    function: str
    offset: int
    kernel: bool
    share: float  # of the stage
    share_of_function: float  # of the samples in the function's own code
    text: str = ""  # disassembled, such as "rep movsb %ds:(%rsi),%es:(%rdi)"
    why_no_text: str = ""


@dataclass(frozen=True)
class Origin:
    """Where a frame in user space came from."""

    file: str  # the name of its executable or library, without the folder
    symbol: str = ""  # as the symbol table spells it, where that differs from the frame
    language: str = ""  # "go" or "rust", for a frame without a symbol whose file tells


@dataclass(frozen=True)
class Recording:
    """One stage of a pipeline, with its threads and children."""

    stage: int  # from 0
    program: str
    file: str  # its folded stacks, weighted by period
    event: str  # empty if an imported file does not say
    samples: int | None  # None if an imported file does not say
    lost: int | None = None  # while its cell ran, all stages together
    timed_part_only: bool = False  # otherwise whole processes, from exec to exit
    hottest: Instruction | None = None
    stages: int = 1  # in its pipeline
    origins: dict[str, Origin] = field(default_factory=dict)  # by frame; imports have none

    @property
    def user_only(self) -> bool:
        """perf took no samples in the kernel."""
        return parse_event(self.event).user_only


@dataclass(frozen=True)
class Count:
    event: str  # without PMU and modifiers: "instructions"
    value: float | None  # None, never 0, if it was not counted; clocks are in nanoseconds
    pmu: str = ""  # "cpu_core" or "cpu_atom" on a hybrid CPU
    user_only: bool = False
    running: float = 1.0  # below 1, the counter was multiplexed and `value` is scaled up


@dataclass(frozen=True)
class Counters:
    """The counts of all stages together, and what the counted run reported about itself."""

    counts: list[Count]
    timed_part_only: bool = False
    bytes: int = 0
    ns: int = 0
    ops: int = 0
    facts: Params = field(default_factory=dict)
    why_no_hardware: str = ""

    def value(self, event: str) -> float | None:
        """None if it was not counted.

        A hybrid CPU has a count for each kind of core, and perf scales each up to the whole time.
        So they are not added, but averaged by the share of the time in which each was counting.
        """
        counted = [
            (c.value, c.running) for c in self.counts if c.event == event and c.value is not None
        ]
        if len(counted) == 1:
            return counted[0][0]
        running = sum(share for _, share in counted)
        return sum(value * share for value, share in counted) / running if running else None

    def kinds_of_core(self, event: str) -> list[str]:
        """The PMUs of a hybrid CPU that counted an event. With several, `value` mixes them."""
        return sorted(c.pmu for c in self.counts if c.event == event and c.value and c.pmu)

    @property
    def calls(self) -> int | None:
        """System calls of all stages: by tracepoint, else as the workloads counted them."""
        if (traced := self.value("raw_syscalls:sys_enter")) is not None:
            return round(traced)
        own = [v for k, v in self.facts.items() if k.endswith("_calls") and isinstance(v, int)]
        return sum(own) if own else None


@dataclass(frozen=True)
class CellProfile:
    """A reason is empty when the thing is there, and when it was not asked for."""

    experiment: str
    cell: str
    target: str
    params: Params = field(default_factory=dict)
    recordings: list[Recording] = field(default_factory=list)
    why_no_stacks: str = ""
    counters: Counters | None = None
    why_no_counters: str = ""
    # In a counted guest: for each count but instructions, such as "locked", its total over all
    # rounds by place. That is a function, or a helper with its caller: "mutex_lock in pipe_read".
    places: dict[str, dict[str, int]] = field(default_factory=dict)


def file_stem(experiment: str, cell: str, target: str) -> str:
    """Readable, safe as a file name, and different for different cells."""
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", f"{experiment}-{cell}"[:80] + f"-{target}"[:30])
    return f"{readable.strip('-')}-{digest(experiment, cell, target)[:8]}"


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """The file appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(f"{line}\n" for line in lines)


def write_profile(folder: Path, profile: CellProfile) -> None:
    """Goes last: a cell whose JSON file exists is done."""
    stem = file_stem(profile.experiment, profile.cell, profile.target)
    write_lines(folder / f"{stem}.json", [json.dumps(asdict(profile), indent=1)])
