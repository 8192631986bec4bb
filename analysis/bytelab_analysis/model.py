"""The run format as plain data. Standard library only: guests import it too."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, TypedDict

from bytelab_analysis.errors import InputError
from bytelab_analysis.modes import COUNTED, MODES, Accel, Mode
from bytelab_analysis.target_kinds import ENVIRONMENT, HOST, TARGET_KINDS, TargetKind

FORMAT = 3
NATIVE = "native"  # the name of the target that is the host itself
WITH = "+"  # in the name of a kernel's target with an environment: stock+jemalloc
# The fact of a run that was ended early, whose `ns` is a lower bound: how long a whole one took.
CUT_SHORT = "cut_short_of_ns"
EXIT_STATUS = "exit_status"  # the fact of a run whose failure was ignored
EARLIER_STATUS = "earlier_exit_status"  # the same, of a pipeline's stages before the last
BENCHMARK = "benchmark"  # the parameter that a scored cell gains for each benchmark that it prints
OPERATIONS_DONE = "operations"  # the fact of a score whose harness says how many its run did
# In a scored sample's metrics:
SCORE = "score"  # the figure itself, where it is neither a time nor a rate
ALLOCATIONS, ALLOCATED_BYTES = "allocs_per_op", "alloc_bytes_per_op"
BYTES_PER_SECOND = "bytes_per_second"  # printed beside a time
# The fact of a sample that has `instructions` or `cycles` from a PMU: what those counts cover.
COUNTER_SCOPE = "counters"
SCORED_TIMEOUT_S = 1800  # a suite of benchmarks often runs for minutes

Value = bool | int | float | str
Params = dict[str, Value]
Pipeline = list[list[str]]  # the words of each stage
Status = Literal["ok", "skipped", "failed", "timeout"]
RunKind = Literal["bench-all", "run", "measure", "gate", "bisect", "import"]
Tier = Literal["quick", "default", "full"]
Timer = Literal["self", "wall", "hyperfine", "pv", "sysbench", "score"]
Better = Literal["higher", "lower"]
Delivery = Literal["", "delivered", "discarded"]
State = Literal["none", "own", "shared"]  # `own` is in its tree or its scratch folder
Role = Literal[
    "program",
    "library",
    "script",
    "input",
    "spare",
    "installed",
    "state",
    "seen",
    "link",
    "folder",
    "made",
]


def spell(value: Value) -> str:
    """A value as it stands in a cell's name or a command."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def cell_name(params: Mapping[str, Value]) -> str:
    """`vmsplice-read,buffer=64K`: the parameter called `name` goes without its key."""
    parts = [spell(v) if k == "name" else f"{k}={spell(v)}" for k, v in params.items()]
    return ",".join(parts) or "default"


def why_missing_fact(counter: str) -> str:
    """Names the fact that says why a sample lacks a hardware counter's figure."""
    return f"no_{counter}"


def digest(*parts: object) -> str:
    """A short id that depends on its parts alone."""
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:12]


_cell_id = cache(digest)  # every round asks for every cell's


@dataclass(frozen=True)
class Scoring:
    """How a cell's figures are read from what it prints: in a harness's format, or by a pattern."""

    format: str = ""
    pattern: str = ""
    unit: str = ""  # of a pattern's figure
    better: Better = "higher"  # likewise
    only: list[str] = field(default_factory=list)  # the benchmarks to keep; all without any


@dataclass(frozen=True)
class Scale:
    """The terms of a score. Times are in `ns`, and rates of bytes in `B/s`."""

    unit: str
    better: Better
    step: float = 0  # what its last printed digit is worth; 0 if it was not rounded

    @property
    def is_speed(self) -> bool:
        return self.unit == "ns" if self.better == "lower" else self.unit.endswith("/s")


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
    metric: str = "throughput"  # the one of metrics.METRICS that its table shows and judges
    search: int = 0  # screen every cell, then measure only this many of the best afresh
    headline: bool = False
    show: list[str] = field(default_factory=list)  # facts that deserve a column in its table
    source: str = ""  # the user's file that defined it, if any
    paired: bool = True  # false in an import, whose cells did not take turns round by round
    also: list[str] = field(default_factory=list)  # further metrics that its table shows
    # Both by a part of a cell's name, such as "mode=safe": plain words, and what to do if it wins.
    labels: dict[str, str] = field(default_factory=dict)
    advice: dict[str, str] = field(default_factory=dict)
    kernel_gate: bool = False  # a gate on kernels runs it, unless --only names others
    # Its rows in the table of languages: for each task, the name of each language's cell.
    languages: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def is_typed(self) -> bool:
        """Whether it came from command lines or an import, and not from a TOML file."""
        return bool(self.source) and not self.source.lower().endswith(".toml")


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
    cwd: str = ""  # the folder of the user's file or command line; see `is_users`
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
    turn_ms: float = 0  # above 0, it stays alive for a round and is timed in turns this long
    settle_ms: float = 0  # how long it must first run untimed, beyond the usual warming up
    before_each: Pipeline = field(default_factory=list)  # untimed, before every run
    cleanup: Pipeline = field(default_factory=list)  # untimed, once its cell is done
    warmup: int = 0  # untimed runs before its first trial
    cold: list[str] = field(default_factory=list)  # files to evict before every run
    stdin: str = ""  # a file for the first stage; /dev/null without one
    stdout: Literal["null", "pipe"] = "null"  # where the last stage's output is thrown away
    ignore_failure: bool = False  # an exit status other than 0 is a result too
    score: Scoring | None = None  # for the timer `score`
    copies: bool = False  # a counted guest reports the sizes of the kernel's copies, as facts

    @property
    def pipelines(self) -> dict[str, Pipeline]:
        """Everything that it runs, by field, in the order of running."""
        names = ("prepare", "check", "before_each", "command", "cleanup")
        return {name: getattr(self, name) for name in names if getattr(self, name)}

    @property
    def is_users(self) -> bool:
        """Whether a user defined it. The lab's own cells run in no particular folder."""
        return bool(self.cwd)

    @property
    def id(self) -> str:
        return _cell_id(self.experiment, self.name, self.control)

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


@dataclass(frozen=True)
class Environment:
    """A user space for cells to run in. Its texts may hold tokens, such as @{home}."""

    name: str
    description: str = ""
    env: dict[str, str] = field(default_factory=dict)
    preload: list[str] = field(default_factory=list)  # each a full path, or a name to look up
    libc: str = ""  # a folder that holds a C library and its loader
    cc: str = ""  # this or `cflags` rebuilds the lab's C workloads
    cflags: str = ""
    python: str = ""
    source: str = ""  # the user's file that defined it; empty for a built-in one

    @property
    def rebuilds(self) -> bool:
        return bool(self.cc or self.cflags)


@dataclass
class Plan:
    seed: int
    rounds: int  # that every cell gets; with a budget, open comparisons get more
    experiments: list[Experiment]
    cells: list[Cell]
    trials: list[Trial]  # in the order of execution; it grows as the samples call for more
    tier: Tier = "default"
    targets: list[str] = field(default_factory=lambda: [NATIVE])  # the first is the baseline
    accel: str = "auto"
    cpus: list[int] = field(default_factory=list)  # from --cpus; empty when the lab chooses
    profile: bool = False
    cliffs: bool = False
    claims: list[dict[str, Any]] = field(default_factory=list)
    kind: RunKind = "run"
    target_kinds: dict[str, str] = field(default_factory=dict)  # a TargetKind's name, by target
    margin: float = 0.05  # the smallest change that counts
    budget_s: float = 0  # for the trials; 0 when `rounds` is a fixed count
    joint: bool = False  # one decision rests on all its verdicts, so they share the error rate
    metric: str = ""  # judges every experiment, in place of the experiment's own
    headlines_only: bool = False  # the terminal gets only the experiments marked `headline`
    fail_on_regression: bool = False  # so a gross slowdown is confirmed whatever the budget
    layouts: int = 0  # above 0, each sample is the geometric mean of so many layouts of its build
    # Each is a target on the host, under its own name, or one with every kernel, as KERNEL+NAME.
    environments: list[Environment] = field(default_factory=list)

    def __post_init__(self) -> None:
        if unknown := set(self.target_kinds.values()) - TARGET_KINDS.keys():
            raise ValueError(f"no kind of target is called {min(unknown)!r}")

    @property
    def counted(self) -> bool:
        """Whether its guests count instructions in place of time."""
        return self.accel == COUNTED.name

    @property
    def compares_revisions(self) -> bool:
        """Whether its targets were built for this run alone, to learn what a revision changed."""
        return self.kind in ("gate", "bisect")

    def kind_of(self, target: str) -> TargetKind:
        if target in self.target_kinds:
            return TARGET_KINDS[self.target_kinds[target]]
        if target == NATIVE:
            return HOST
        raise InputError(f"the plan's target_kinds does not say what the target {target!r} is")

    def targets_of(self, kind: TargetKind) -> list[str]:
        return [target for target in self.targets if self.kind_of(target) is kind]

    def environment_of(self, target: str) -> Environment | None:
        name = target.rpartition(WITH)[2]
        return next((each for each in self.environments if each.name == name), None)

    def kernel_of(self, target: str) -> str:
        """The name of a kernel's target, without its environment."""
        return target.rpartition(WITH)[0] if self.environments else target

    def baselines_of(self, target: str) -> list[tuple[str, str]]:
        """The targets that one is compared with, each with the `kind` of that comparison.

        Where both kernels and environments vary, a comparison changes only one of the two.
        """
        first, environment = self.targets[0], self.environment_of(target)
        pairs = [(first, self.comparison_of(target))]
        if environment and (kernel := self.kernel_of(target)):
            pairs = [
                (self.kernel_of(first) + WITH + environment.name, self.comparison_of(target)),
                (kernel + WITH + self.environments[0].name, ENVIRONMENT.comparison),
            ]
        return [(other, kind) for other, kind in pairs if other != target]

    def comparison_of(self, target: str) -> str:
        """Names a target's comparisons with the first. If it is the host, the first's kind does."""
        return self.kind_of(target).comparison or self.kind_of(self.targets[0]).comparison

    def machine_of(self, target: str) -> str:
        """Names the machine that a target runs on. Those on one machine take turns in a round."""
        return NATIVE if self.kind_of(target).shares_host else self.kernel_of(target)


@dataclass(frozen=True)
class Program:
    path: str
    sha256: str | None
    rebuilt: bool = False  # the cell or its set-up makes it, so it may differ from time to time


@dataclass(frozen=True)
class Need:
    """A file, link or folder that was there before a user's cell and its set-up, and that they use.

    They changed a `state` after reading it, and only asked about one that is `seen`. A `spare` is
    a distribution's library, for which another version will do, and `installed` is its data.
    Only a bundle names one that they `made`, and only to count the names in its folder.
    """

    role: Role
    sha256: str | None = None  # None if it is private, too large, or was not read as it is now
    size: int = 0  # of a folder that was listed, the number of its names
    executable: bool = False  # of a link: it led to a program that was run
    target: str = ""  # where a link leads in the end
    private: bool = False


@dataclass(frozen=True)
class Inventory:
    """What another machine must have to run a user's cell, apart from its own system."""

    folder: str  # in which the cell ran; empty if the lab made it
    needs: dict[str, Need] = field(default_factory=dict)  # by path
    incomplete: str = ""  # why it may lack something
    made: list[str] = field(default_factory=list)  # by it or its set-up, in folders that it lists
    # By name, the size of each file that the set-up made for the command; of a binary, its code's.
    products: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Footprint:
    """What one untimed run of a cell was seen to do, on one target.

    The lab's own cells have one only in an environment that changes something.
    """

    programs: dict[str, Program] = field(default_factory=dict)  # with libraries and own scripts
    libc: str = ""
    executed: list[str] = field(default_factory=list)
    mapped: list[str] = field(default_factory=list)
    read: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    servers: list[str] = field(default_factory=list)  # that it talks to, and no set-up started
    unseen: str = ""  # why the lists may lack something
    exit_status: int = 0
    not_loaded: list[str] = field(default_factory=list)  # libraries that it names
    paces_itself: bool = False  # it does less work when it gets less time
    serial: bool = False  # it was seen to run only one task at a time, so one CPU is enough for it
    state: State = "none"  # where one run can leave something for the next
    shared: list[str] = field(default_factory=list)  # files that it uses and another cell changes
    # Only for the build of a revision:
    own_tree: bool | None = None  # whether it used any file of that build; None if not known
    strays: list[str] = field(default_factory=list)  # what it ran in place of that build's files
    redirected: list[str] = field(default_factory=list)  # what the lab set to prevent that
    unaffected: str = ""  # why its target's environment did not take effect in it
    inventory: Inventory | None = None
    # Of a build, without ptrace: its changed code of which a cell may have run a copy.
    unopened: list[str] = field(default_factory=list)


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
    # What was observed beside the time, by name, in the same `bytes` and `ops`. See metrics.py.
    metrics: dict[str, int | float] = field(default_factory=dict)
    turns: int = 0  # how many its process was timed in; the sample is the middle one
    cost_ns: int = 0  # in a trial's first sample: what the whole trial took, set-up included
    launch_ns: int = 0  # how long the machine took to start a user's cell, which shows its own pace
    footprint: Footprint | None = None  # in the first sample of a user's cell on each target
    # Only a score has one. Its speed is then the printed figure, and `ns` alone is no duration.
    scale: Scale | None = None
    # In a counted guest whose kernel has a known patch: how often the changed code of each changed
    # function ran. It is 0 for a function that ran only its other code. None if no patch is known.
    reached: dict[str, int] | None = None

    @property
    def mode(self) -> Mode:
        return MODES[self.accel]

    @property
    def speed(self) -> float:
        """Bytes a second, or runs a second where no bytes are counted."""
        return (self.bytes or self.ops or 1) * 1e9 / self.ns


class LabSource(TypedDict, total=False):
    """Which sources the lab itself was built from."""

    revision: str | None
    dirty: bool
    lock_sha256: str | None
    fingerprint: str | None


class Timing(TypedDict, total=False):
    total_ns: int
    in_workloads_ns: int


class Load(TypedDict, total=False):
    """What else went on while the trials ran, on the CPUs that they could use."""

    seconds: float  # how long it was watched
    cpus: int
    other_cpus: float  # how many of them other programs kept busy, on average
    steal: float  # the share of their time that the hypervisor gave to others
    throttled: float  # the share of the time in which a cgroup's quota held the lab back
    thermal_events: int


class Manifest(TypedDict, total=False):
    """The circumstances of a run (docs/formats.md). An import knows few of them."""

    format: int
    bytelab: str
    started: str
    finished: str
    seed: int
    source: LabSource
    machine: dict[str, Any]  # whatever the probe could learn, for people to read and compare
    cpus: list[int]
    tools: dict[str, str | None]
    build: dict[str, list[str]]
    programs: dict[str, str | None]  # the SHA-256 of each
    resolved: dict[str, str]  # the file that each program's name led to
    targets: dict[str, dict[str, Any]]
    timing: Timing
    load: Load
    imported: list[Any]
    exported: dict[str, str]  # the caller's variables that change what a program loads
