"""Reads RUN/profiles."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bytelab_analysis.errors import InputError
from bytelab_analysis.files.text import open_text
from bytelab_analysis.model import Params
from bytelab_analysis.perf.layout import FOLDER, KERNEL_MARK, CellProfile, Counters, Recording
from bytelab_analysis.profiles.stacks import Stacks
from bytelab_analysis.rundir import Run, read_json

COUNTED_EVENT = "kernel-instructions"
_INTERRUPTS_ON = r"finish_task_switch|_raw_spin_unlock_irq(restore)?"


@dataclass(frozen=True, kw_only=True)
class Profile(Recording):
    """One stage of one cell on one target. See Recording for the other fields."""

    experiment: str
    cell: str
    target: str
    params: Params
    role: str  # "writer", "filter" or "reader"; empty for a command of one stage
    path: Path

    @cached_property
    def stacks(self) -> Stacks:
        with open_text(self.path, errors="replace") as lines:
            try:
                return Stacks.from_folded(lines)
            except ValueError as error:
                raise InputError(f"{self.path}: damaged: {error}") from error

    @property
    def name(self) -> str:
        """Unique in its run and safe in a file name or a URL."""
        return self.path.stem

    @property
    def kernel_frames(self) -> bool:
        """Whether any have names: perf may be shown the kernel's addresses and no symbols."""
        leaves = (stack[-1] for stack in self.stacks.weights)
        return any(leaf.endswith(KERNEL_MARK) and leaf[0] != "[" for leaf in leaves)

    @property
    def by_timer(self) -> bool:
        """A timer cannot sample code that runs with interrupts off, such as the scheduler's."""
        return self.event.startswith(("cpu-clock", "task-clock"))

    @property
    def counted(self) -> bool:
        """Its weights are exact counts of the whole guest's kernel instructions, and not time."""
        return self.event == COUNTED_EVENT

    @property
    def warnings(self) -> list[str]:
        """What a reader of its flamegraph or shares should know, as sentences."""
        found = ["Shares are of the kernel's instructions, not of time."] if self.counted else []
        if self.samples is not None and self.samples < 400:
            found.append(f"Only {self.samples} samples: shares can be off by over 5 points.")
        if self.lost:
            found.append(f"perf lost {self.lost:,} samples of this recording.")
        if self.stacks.unknown_share >= 0.05:
            found.append(f"{self.stacks.unknown_share:.0%} is in functions that have no symbol.")
        if self.by_timer and (late := self.stacks.own_share(_INTERRUPTS_ON)) >= 0.1:
            found.append(
                f"{late:.0%} fell where interrupts come back on: a timer cannot see the code "
                "before that, PSI's and the scheduler's among it."
            )
        if self.user_only and not self.kernel_frames:
            found.append(
                "Time in the kernel is left out: perf could sample user space only. "
                "Root would add the kernel stacks."
            )
        return found


class Profiles:
    """Everything that a run's perf pass left, in the order of the plan.

    Where `target` is left out of a question about one cell, it is the run's first.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._planned = {(c.experiment, c.name): c for c in run.plan.cells if not c.control}
        places = {key: place for place, key in enumerate(self._planned)}
        targets = {target: place for place, target in enumerate(run.plan.targets)}
        folder = run.path / FOLDER
        self.cells = sorted(
            (read_json(path, CellProfile) for path in sorted(folder.glob("*.json"))),
            key=lambda c: (targets.get(c.target, 0), places.get((c.experiment, c.cell), 0)),
        )
        self._by_key = {(c.experiment, c.cell, c.target): c for c in self.cells}
        self.all = [profile_in(folder, c, each) for c in self.cells for each in c.recordings]

    def select(
        self, experiment: str, cell: str | None = None, target: str | None = None
    ) -> list[Profile]:
        """Of every cell and every target, unless one is named."""
        return [
            profile
            for profile in self.all
            if profile.experiment == experiment
            and cell in (None, profile.cell)
            and target in (None, profile.target)
        ]

    def stage(self, experiment: str, cell: str, stage: int, target: str = "") -> Profile | None:
        found = self.select(experiment, cell, target or self._run.plan.targets[0])
        return next((profile for profile in found if profile.stage == stage), None)

    def counters(self, experiment: str, cell: str, target: str = "") -> Counters | None:
        found = self._find(experiment, cell, target)
        return found.counters if found else None

    def why_no_stacks(self, experiment: str, cell: str, target: str = "") -> str:
        """Empty if every stage has stacks."""
        found, planned = self._find(experiment, cell, target), self._planned.get((experiment, cell))
        if found and (found.recordings or found.why_no_stacks):
            return found.why_no_stacks
        return self._why_absent("profile", bool(planned and planned.profile))

    def why_no_counters(self, experiment: str, cell: str, target: str = "") -> str:
        """Empty if there are counters; see also Counters.why_no_hardware."""
        found, planned = self._find(experiment, cell, target), self._planned.get((experiment, cell))
        if found and (found.counters or found.why_no_counters):
            return found.why_no_counters
        return self._why_absent("counters", bool(planned and planned.counters))

    def missing(self) -> dict[str, list[tuple[str, str, str]]]:
        """By reason, the (experiment, cell, target) that asked for stacks and lack any."""
        reasons: dict[str, list[tuple[str, str, str]]] = {}
        for target in self._run.plan.targets:
            for key, cell in self._planned.items():
                if cell.profile and (reason := self.why_no_stacks(*key, target)):
                    reasons.setdefault(reason, []).append((*key, target))
        return reasons

    def _find(self, experiment: str, cell: str, target: str) -> CellProfile | None:
        return self._by_key.get((experiment, cell, target or self._run.plan.targets[0]))

    def _why_absent(self, key: str, asked: bool) -> str:
        if not asked:
            return f"this run has no such cell with `{key} = true`"
        if not self._run.plan.profile:
            return "the perf pass was left out; run without --no-profile"
        if self._run.partial:
            return "the run ended before its perf pass; finish it with `bytelab resume`"
        return "the perf pass left no record of this cell, as when its guest is lost"


def profile_in(folder: Path, cell: CellProfile, recording: Recording) -> Profile:
    if Path(recording.file).name != recording.file or not recording.file.endswith(".folded"):
        raise InputError(f"{folder}: damaged: {recording.file!r} is not a .folded file in it")
    return Profile(
        **vars(recording),
        experiment=cell.experiment,
        cell=cell.cell,
        target=cell.target,
        params=cell.params,
        role=_role(recording),
        path=folder / recording.file,
    )


def _role(recording: Recording) -> str:
    if recording.stages == 1:
        return ""
    return {0: "writer", recording.stages - 1: "reader"}.get(recording.stage, "filter")
