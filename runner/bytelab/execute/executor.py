"""Turns a planned trial into samples: at least one, whatever the workload does."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final

from bytelab.execute.counters.trials import Run, TrialCounters
from bytelab.execute.digests import sha256
from bytelab.execute.footprints.footprint import Places
from bytelab.execute.footprints.locality import Locality
from bytelab.execute.footprints.neighbours import Neighbours
from bytelab.execute.footprints.pinning import Pinning, on_one_cpu
from bytelab.execute.footprints.watching import Watcher, survey
from bytelab.execute.processes import suspension
from bytelab.execute.processes.failures import NoResult, require_success
from bytelab.execute.processes.guard import Guard
from bytelab.execute.processes.launch import Launch
from bytelab.execute.processes.resolver import Resolver
from bytelab.execute.set_up.preparations import Preparations
from bytelab.execute.set_up.staging import Staging
from bytelab.execute.set_up.warm_up import skipped_work, warm_up
from bytelab.execute.spawner import Spawner
from bytelab.execute.throttling import Held, Throttling
from bytelab.execute.timing.added_shell import ShellMemory
from bytelab.execute.timing.cutoff import Cutoff
from bytelab.execute.timing.records import Record
from bytelab.execute.timing.samples import notices, sample_of, with_usage
from bytelab.execute.timing.timers import ADAPTERS
from bytelab.host.placement import named_cpus
from bytelab.privacy import redact, scrub
from bytelab_analysis.model import (
    CUT_SHORT,
    Cell,
    Params,
    Pipeline,
    Plan,
    Program,
    Sample,
    Status,
    Trial,
)
from bytelab_analysis.modes import MODES, Accel

MAX_TRIES = 5  # of a trial that keeps being suspended
_MAX_TIMEOUTS = 2  # of one cell, before its remaining trials are given up


class Executor(Spawner):
    """Runs one target's trials. Its watcher relies on its staging, and that on a Spawner alone."""

    def __init__(
        self,
        search_path: str,
        scratch: Path,
        cpus: Sequence[int] = (),
        accel: Accel = "native",
        guard: Guard | None = None,
        tree: Path | None = None,
        notify: Callable[[str], None] = lambda _: None,
        beside: "Executor | None" = None,
    ) -> None:
        """`tree` is the value of @{tree}. `beside` is another executor with this scratch."""
        super().__init__(search_path, scratch, cpus, MODES[accel], guard, tree)
        self.preparations: Preparations = (
            beside.preparations if beside else Preparations(scratch, self.run_untimed, notify)
        )
        self.staging = Staging(self, self.preparations)
        self.cutoff: Final = Cutoff()  # shared with the watcher
        neighbours = beside.watcher.neighbours if beside else Neighbours()
        self.watcher: Watcher = Watcher(self.staging, self.cutoff, neighbours)
        self.pinning: Pinning = beside.pinning if beside else Pinning()
        self.throttling: Throttling = beside.throttling if beside else Throttling()
        self.counters: TrialCounters = beside.counters if beside else TrialCounters(self.mode)
        self._shell_memory = ShellMemory(self.execute)
        self._locality = Locality(notify)
        self._notify = notify
        self._warmed: dict[tuple[str, str], Params] = {}
        self._told: set[tuple[str, str]] = set()  # the cells whose footprint a sample has
        self._given_up: dict[str, NoResult] = {}
        self._timeouts: Counter[str] = Counter()

    def run(self, cell: Cell, trial: Trial) -> list[Sample]:
        """Runs a trial from start to end, and again if the lab was suspended meanwhile."""
        survey([(self.watcher, cell)])
        for _ in range(MAX_TRIES):
            began, suspensions, held = time.monotonic_ns(), suspension.count(), Held()
            result: list[Record] | NoResult
            try:
                result = self._measure(cell, trial, held)
            except NoResult as problem:
                result = problem
            if suspension.count() == suspensions:
                break
        else:
            result = NoResult("failed", f"it was suspended in each of {MAX_TRIES} tries")
        samples = self.samples(cell, trial, result, time.monotonic_ns() - began)
        return self.throttling.judged(samples, held)

    def close(self) -> None:
        """Runs the cells' clean-ups, and ends what their preparations started."""
        self.preparations.close()

    def samples(
        self, cell: Cell, trial: Trial, result: list[Record] | NoResult, cost_ns: int
    ) -> list[Sample]:
        if isinstance(result, NoResult):
            self._remember(cell, result)
            samples = [self.unmeasured(cell, trial, result.status, str(result))]
        else:
            samples = [
                sample_of(cell, trial, self.mode.name, record, len(result)) for record in result
            ]
        key = cell.experiment, cell.name
        sighting, checked = self.watcher.sighting(cell), self.watcher.checked.get(key)
        if key not in self._told and (sighting or checked):
            self._told.add(key)
            samples[0].footprint = self.watcher.footprint(sighting) if sighting else checked
        for notice in notices(samples[0]):
            self._notify(notice)
        samples[0].cost_ns = cost_ns + self.watcher.spent_ns.pop(key, 0)
        return samples

    def unmeasured(self, cell: Cell, trial: Trial, status: Status, reason: str) -> Sample:
        sample = sample_of(cell, trial, self.mode.name, Record())
        return replace(sample, status=status, reason=self.scrub(reason))

    def scrub(self, reason: str) -> str:
        """Makes a reason fit for a run directory, and the same whichever scratch was used."""
        text = redact(reason).replace(redact(str(self.scratch)), "SCRATCH")
        return scrub(os.fsencode(text).decode(errors="replace"))

    def ready(self, cell: Cell) -> Params:
        """Makes the cell's inputs and runs its check. Returns the facts that those observed."""
        return self.staging.ready(cell)

    def stands_alone(self, cell: Cell) -> bool:
        """Whether making another cell ready could undo what this one needs while it runs."""
        sighting = self.watcher.sighting(cell)
        shares_files = bool(sighting and self.watcher.neighbours.shared_files(sighting))
        return shares_files or self.staging.stands_alone(cell)

    def tell_pinning(self, cell: Cell, trial: Trial) -> None:
        """Passes on what was seen of one side of a round, before any side is staged."""
        sighting = self.watcher.sighting(cell)
        self.pinning.learn(cell, trial, bool(sighting and sighting.footprint.serial))

    def stage(self, cell: Cell, trial: Trial) -> tuple[Launch, Params]:
        """Does all that precedes a trial. Returns what to start, and the facts known so far."""
        if problem := self._given_up.get(cell.id):
            raise NoResult(problem.status, str(problem))
        adapter = ADAPTERS[cell.timer]
        if adapter.tool:
            self.find(adapter.tool)
        facts = self.ready(cell)
        seed = int(trial.id, 16) % (1 << 31)
        launch = adapter.adjust(self.staging.launch(cell, cell.command, seed), self.timing(cell))
        if (cpu := self.pinning.cpu_for(cell, trial, self.placer.for_pairs)) is not None:
            launch, facts = on_one_cpu(launch, cpu), facts | {"cpus": cpu}
        launch = self._locality.arranged(launch, self.placer, self.watcher.sighting(cell))
        self._warm_again(cell, launch)
        if cell.placement != "free":
            facts = facts | {"cpus": named_cpus([stage.cpus for stage in launch.stages])}
        return launch, facts

    def command_launch(self, cell: Cell) -> Launch:
        return self.staging.command_launch(cell)

    def launch(self, cell: Cell, pipeline: Pipeline) -> Launch:
        return self.staging.launch(cell, pipeline)

    def resolver(self, cell: Cell) -> Resolver:
        return self.staging.resolver(cell)

    def _warm_again(self, cell: Cell, launch: Launch) -> None:
        """Warms a cell up again if another has changed its files, or its set-up was made afresh."""
        if not (sighting := self.watcher.sighting(cell)):
            return
        neighbours, (_, prepared) = self.watcher.neighbours, self.staging.set_up(cell)
        runs = cell.warmup if prepared != sighting.prepared else 0
        if neighbours.was_disturbed(sighting) and not self.cutoff.limit_ns(cell):
            runs = max(cell.warmup, 1)
        sighting.prepared = prepared
        neighbours.ran(sighting)
        with contextlib.suppress(NoResult):  # a failure is left to the trial
            for _ in range(runs if sighting.succeeded or sighting.command.hindered else 0):
                self.execute(launch)

    def _measure(self, cell: Cell, trial: Trial, held: Held) -> list[Record]:
        launch, facts = self.stage(cell, trial)
        key, piped = (cell.experiment, cell.name), None
        limit_ns = self.cutoff.limit_ns(cell)
        watched = sighting.outcome if (sighting := self.watcher.sighting(cell)) else None
        if key not in self._warmed:
            self._warmed[key] = {}
            if not limit_ns and key not in self.cutoff.hung:
                piped = warm_up(cell, launch, self.execute, watched)
        limited = replace(launch, timeout_s=limit_ns / 1e9) if limit_ns else launch
        limited = self.counters.for_timing(cell, trial, limited, watched)
        with launch.setting(), self.throttling.timing(cell.experiment, held):
            outcome = self.run_to_end(replace(limited, setting=contextlib.nullcontext))
        if limit_ns and outcome.timed_out and key not in self.cutoff.hung:
            facts = facts | {CUT_SHORT: self.cutoff.whole_ns[key]}
            return [Record(bytes=self.timing(cell).bytes, ns=limit_ns, facts=facts)]
        self._timeouts[cell.id] += outcome.timed_out and key in self.cutoff.hung
        self.cutoff.note(cell, outcome.wall_ns, outcome.timed_out)
        require_success(replace(outcome, timeout_s=launch.timeout_s), launch.ignore_failure)
        records = with_usage(ADAPTERS[cell.timer].read(outcome, self.timing(cell)), cell, outcome)
        if piped:
            self._warmed[key] = skipped_work(piped, outcome, launch, self.execute)
        if self.counters.was_disturbed(cell, trial, (records, outcome)):
            return self._measure(cell, trial, held)
        records = self._shell_memory.taken_out(records, cell, trial, launch)
        run = records, outcome
        records = self.counters.added(cell, trial, run, lambda: self._run_twin(cell, launch))
        facts = facts | self._warmed[key]
        launch_ns = outcome.launch_ns if cell.is_users else 0
        return [replace(r, facts=facts | r.facts, launch_ns=launch_ns) for r in records]

    def _run_twin(self, cell: Cell, launch: Launch) -> Run:
        """Runs a trial again for its hardware counters. hyperfine's own work is left out."""
        adapter = ADAPTERS[cell.timer]
        if cell.timer == "hyperfine":
            adapter, launch = ADAPTERS["wall"], self.command_launch(cell)
        outcome = self.execute(self.counters.counted(cell, launch))
        return adapter.read(outcome, self.timing(cell)), outcome

    def _remember(self, cell: Cell, problem: NoResult) -> None:
        self._timeouts[cell.id] += problem.status == "timeout"
        if self._timeouts[cell.id] >= _MAX_TIMEOUTS and cell.id not in self._given_up:
            reason = f"not tried again after {_MAX_TIMEOUTS} timeouts: {problem}"
            self._given_up[cell.id] = NoResult("timeout", reason)


def stage_programs(plan: Plan, executor: Executor) -> dict[str, Program]:
    """Lists the programs that a plan's stages start, by the name that each command uses.

    Footprints add what those run in turn, and what a user's set-up may be about to make afresh.
    """
    places = Places("", str(executor.scratch), str(executor.tree or ""))
    found: dict[str, Program] = {}
    for cell in plan.cells:
        if cell.is_users and (cell.prepare or cell.before_each):
            continue
        for word, path in executor.staging.typed_programs(cell).items():
            program, name = Program(places.shown(path), sha256(path)), places.shown(word)
            if found.setdefault(name, program) != program:  # the same name, in another folder
                found[f"{name} ({program.path})"] = program
    return dict(sorted(found.items()))
