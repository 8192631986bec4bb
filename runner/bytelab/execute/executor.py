"""Turns a planned trial into samples. Whatever the workload does, it returns at least one."""

import os
import re
import shutil
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bytelab.execute.guard import Guard
from bytelab.execute.process import Launch, Outcome, Stage, run_pipeline
from bytelab.execute.records import Record, parse_records, reported_facts
from bytelab.execute.timers import ADAPTERS, Timing
from bytelab.execute.verdicts import NoResult, require_success
from bytelab.host.placement import NoSuchPlacement, Placer
from bytelab.privacy import scrub
from bytelab_analysis.model import Accel, Cell, Params, Pipeline, Sample, Status, Trial, cell_name

_TOKEN = re.compile(r"@\{(scratch|home|ms|bytes|seed)\}")
_EMULATION_SHRINK = 64
_EMULATION_PATIENCE = 4
_MAX_TIMEOUTS = 2  # of one cell, before its remaining trials are given up


class Executor:
    def __init__(
        self,
        search_path: str,
        scratch: Path,
        cpus: Sequence[int] = (),
        accel: Accel = "native",
        guard: Guard | None = None,
    ) -> None:
        self.search_path = search_path
        self.scratch = scratch
        self.accel = accel
        self.placer = Placer.for_this_process(cpus)
        self.busy_ns = 0  # spent inside child processes, as opposed to in the runner
        self._guard = guard
        self._untimed: dict[str, Params | NoResult] = {}
        self._given_up: dict[str, NoResult] = {}
        self._timeouts: Counter[str] = Counter()

    def run(self, cell: Cell, trial: Trial) -> list[Sample]:
        try:
            records = self._measure(cell, seed=int(trial.id, 16) % (1 << 31))
        except NoResult as problem:
            self._remember(cell, problem)
            return [self.unmeasured(cell, trial, problem.status, str(problem))]
        return [self._sample(cell, trial, record, len(records)) for record in records]

    def unmeasured(self, cell: Cell, trial: Trial, status: Status, reason: str) -> Sample:
        sample = self._sample(cell, trial, Record(), 1)
        return replace(sample, status=status, reason=self.scrub(reason))

    def scrub(self, reason: str) -> str:
        """Fit for a run directory, and the same whichever scratch folder was used."""
        return scrub(reason.replace(str(self.scratch), "SCRATCH"))

    def ready(self, cell: Cell) -> Params:
        """Make the cell's inputs and pass its check, once each. Returns the facts they observed."""
        facts: Params = {}
        for purpose, pipeline in (("preparing", cell.prepare), ("the check", cell.check)):
            if pipeline:
                facts |= self._run_untimed(cell, pipeline, purpose)
        return facts

    def launch(self, cell: Cell, pipeline: Pipeline, seed: int = 0) -> Launch:
        """One of the cell's pipelines, with its tokens, programs and CPUs resolved."""
        tokens = {
            "scratch": str(self.scratch),
            "home": os.path.expanduser("~").rstrip("/"),
            "ms": str(cell.duration_ms),
            "bytes": str(self.timing(cell).bytes),
            "seed": str(seed),
        }

        def fill(text: str) -> str:
            return _TOKEN.sub(lambda match: tokens[match[1]], text)

        try:
            cpus = self.placer.place(cell.placement, len(pipeline), cell.min_cpus)
        except NoSuchPlacement as error:
            raise NoResult("skipped", str(error)) from None
        cwd = fill(cell.cwd) or None
        if cwd and not os.path.isdir(cwd):
            raise NoResult("skipped", f"its folder, {cwd}, is not on this machine; create it")
        self.find("taskset")
        stages = [
            Stage(
                Path(words[0]).name,
                [*self._program(fill(words[0]), cwd), *map(fill, words[1:])],
                on,
            )
            for words, on in zip(pipeline, cpus, strict=True)
        ]
        env = os.environ | {"PATH": self.search_path, "BYTELAB_SCRATCH": str(self.scratch)}
        env |= {name: fill(value) for name, value in cell.env.items()}
        env |= self._guard.mark if self._guard else {}
        env.pop("BYTELAB_REPORT_FD", None)
        patience = _EMULATION_PATIENCE if self.accel == "tcg" else 1
        return Launch(stages, env, cwd, cell.timeout_s * patience)

    def timing(self, cell: Cell) -> Timing:
        if self.accel == "tcg" and cell.sized_by_bytes:
            return Timing(-(-cell.bytes // _EMULATION_SHRINK), self.scratch)
        return Timing(cell.bytes, self.scratch)

    def execute(self, launch: Launch) -> Outcome:
        """Raises NoResult unless every stage did well."""
        began = time.monotonic_ns()
        try:
            outcome = run_pipeline(launch, self._guard)
        except (OSError, ValueError) as error:
            raise NoResult("failed", f"could not start {launch.stages[0].name}: {error}") from None
        finally:
            self.busy_ns += time.monotonic_ns() - began
        require_success(outcome)
        return outcome

    def find(self, name: str, cwd: str | None = None) -> str:
        """The path of a program; a missing one is a skip."""
        path = shutil.which(
            os.path.join(cwd or ".", name) if "/" in name else name, path=self.search_path
        )
        if not path:
            remedy = "build it, and make it executable" if "/" in name else "install or build it"
            raise NoResult("skipped", f"{name} was not found; {remedy} (see `bytelab doctor`)")
        return os.path.abspath(path)

    def _program(self, name: str, cwd: str | None) -> list[str]:
        """Python workloads get the lab's interpreter, since a shim would be timed too."""
        path = self.find(name, cwd)
        return [sys.executable, path] if name.endswith(".py") and "/" not in name else [path]

    def _measure(self, cell: Cell, seed: int) -> list[Record]:
        if problem := self._given_up.get(cell.id):
            raise NoResult(problem.status, str(problem))
        adapter, timing = ADAPTERS[cell.timer], self.timing(cell)
        if adapter.tool:
            self.find(adapter.tool)
        facts = self.ready(cell)
        launch = adapter.adjust(self.launch(cell, cell.command, seed), timing)
        records = adapter.read(self.execute(launch), timing)
        if cell.placement != "free":
            facts = facts | {"cpus": ",".join(str(stage.cpus[0]) for stage in launch.stages)}
        return [replace(record, facts=facts | record.facts) for record in records]

    def _run_untimed(self, cell: Cell, pipeline: Pipeline, purpose: str) -> Params:
        key = repr((pipeline, cell.env, cell.cwd, cell.min_cpus, cell.placement, cell.bytes))
        if key not in self._untimed:
            try:
                outcome = self.execute(replace(self.launch(cell, pipeline), reports=True))
                records = [record for stage in outcome.exits for record in parse_records(stage)]
                self._untimed[key] = reported_facts([r for r in records if not r.ns])
            except NoResult as problem:
                prefix = "" if problem.status == "skipped" else f"{purpose} failed: "
                self._untimed[key] = NoResult(problem.status, f"{prefix}{problem}")
        result = self._untimed[key]
        if isinstance(result, NoResult):
            raise NoResult(result.status, str(result))
        return result

    def _remember(self, cell: Cell, problem: NoResult) -> None:
        self._timeouts[cell.id] += problem.status == "timeout"
        if self._timeouts[cell.id] == _MAX_TIMEOUTS and cell.id not in self._given_up:
            reason = f"not tried again after {_MAX_TIMEOUTS} timeouts: {problem}"
            self._given_up[cell.id] = NoResult("timeout", reason)

    def _sample(self, cell: Cell, trial: Trial, record: Record, of: int) -> Sample:
        point = {k: v for k, v in record.point.items() if k not in cell.params}
        names = ([cell.name] if cell.params or not point else []) + (
            [cell_name(point)] if point else []
        )
        return Sample(
            trial=trial.id,
            experiment=cell.experiment,
            cell=",".join(names),
            round=trial.round,
            status="skipped" if record.skip else "ok",
            bytes=record.bytes,
            ns=record.ns,
            ops=record.ops,
            params=cell.params | point,
            facts={k: scrub(v) if isinstance(v, str) else v for k, v in record.facts.items()},
            reason=scrub(record.skip),
            target=trial.target,
            accel=self.accel,
            control=cell.control,
            screen=trial.screen,
            of=of,
        )
