"""Runs a plan's pending trials, round by round, and appends their samples as they end."""

import time
from collections.abc import Iterator, Sequence
from itertools import groupby

from bytelab.run.manifest import require_same_programs
from bytelab.targets.host import NativeTarget, Target, run_together
from bytelab.terminal.progress import Progress
from bytelab_analysis.model import Cell, Sample, Trial
from bytelab_analysis.rundir import Run, SampleLog
from bytelab_analysis.summary import footprints

_MOST_OWED_NS = 10**10  # for one round; a longer gap means that the lab was suspended


class Rounds:
    """Keeps `run.samples` in step with the file.

    The budget is spent by the samples' `cost_ns`, so that a resumed run knows what is left. Time
    that belongs to no trial, such as a boot or the analysis, is shared among the next round's.
    """

    def __init__(
        self, run: Run, targets: Sequence[Target], log: SampleLog, progress: Progress
    ) -> None:
        self._run, self._log, self._progress = run, log, progress
        self._targets = {target.name: target for target in targets}
        self._paid_until = time.monotonic_ns()
        self._footprints = footprints(run)

    def run_pending(self) -> None:
        plan, done = self._run.plan, self._run.finished_trials
        cells = {cell.id: cell for cell in plan.cells}

        def batch_of(trial: Trial) -> tuple[object, ...]:
            is_build = plan.kind_of(trial.target) == "build"
            return is_build or trial.target, trial.round, trial.screen

        for _, batch in groupby([t for t in plan.trials if t.id not in done], batch_of):
            trials = [(cells[trial.cell], trial) for trial in batch]
            planned = {trial.id: cell for cell, trial in trials}
            self._progress.begin_round(trials[0][1])
            now = time.monotonic_ns()
            self._paid_until = max(self._paid_until, now - _MOST_OWED_NS)
            share = max(now - self._paid_until, 0) // len(trials)
            for samples in self._run_batch(trials):
                samples[0].cost_ns = max(samples[0].cost_ns + share, 1)
                self._paid_until += samples[0].cost_ns
                self._keep_first_footprint(samples[0], planned[samples[0].trial])
                self._log.append(samples)
                self._run.samples.extend(samples)
                self._progress.measured(samples)

    def _keep_first_footprint(self, sample: Sample, cell: Cell) -> None:
        key = cell.experiment, cell.name, sample.target
        if sample.footprint and key in self._footprints:
            require_same_programs(self._footprints[key], sample.footprint)
            sample.footprint = None
        elif sample.footprint:
            self._footprints[key] = sample.footprint

    def _run_batch(self, trials: list[tuple[Cell, Trial]]) -> Iterator[list[Sample]]:
        names = {trial.target for _, trial in trials}
        if len(names) == 1:
            return self._targets[names.pop()].run(trials, self._run.path)
        builds = {name: t for name, t in self._targets.items() if isinstance(t, NativeTarget)}
        return run_together(builds, trials)
