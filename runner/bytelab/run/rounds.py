"""The one round loop: it runs a plan's trials, and then whatever their samples call for."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from bytelab.run.manifest import require_same_programs
from bytelab.run.target import Batch
from bytelab_analysis.grouping import footprints
from bytelab_analysis.model import Cell, Plan, Sample, Trial
from bytelab_analysis.rundir import Run

RunBatch = Callable[[Batch], Iterator[list[Sample]]]  # yields each trial's samples as it ends
FollowUp = Callable[[Plan, list[Sample]], list[Trial]]  # what the samples so far call for

_MOST_OWED_NS = 10**10  # for one round; a longer gap means that the lab was suspended


class Listener:
    """Is told how a run goes, so that it can save and show that. This one does neither."""

    def planned(self, trials: Sequence[Trial]) -> None:
        """The plan has grown by these trials."""

    def begin_round(self, first: Trial) -> None:
        """A batch is about to start."""

    def measured(self, samples: list[Sample]) -> None:
        """A trial has ended."""


def run_rounds(run: Run, run_batch: RunBatch, follow_up: FollowUp, listener: Listener) -> None:
    """Adds to `run.samples` and to the plan, until `follow_up` asks for nothing more."""
    rounds = _Rounds(run, run_batch, listener)
    done = run.finished_trials
    rounds.run([trial for trial in run.plan.trials if trial.id not in done])
    while more := follow_up(run.plan, run.samples):
        run.plan.trials += more
        listener.planned(more)
        rounds.run(more)


def run_unsaved(plan: Plan, run_batch: RunBatch, follow_up: FollowUp) -> Run:
    """Carries a plan out in memory, for a caller that keeps only its conclusions."""
    run = Run(Path(), {}, plan, [])
    run_rounds(run, run_batch, follow_up, Listener())
    return run


class _Rounds:
    """Runs trials batch by batch, and keeps the account of their time.

    The budget is spent by the samples' `cost_ns`, so that a resumed run knows what is left. Time
    that belongs to no trial, such as a boot or the analysis, is shared among the next round's.
    """

    def __init__(self, run: Run, run_batch: RunBatch, listener: Listener) -> None:
        self._run, self._run_batch, self._listener = run, run_batch, listener
        self._paid_until = time.monotonic_ns()
        self._footprints = footprints(run)

    def run(self, trials: list[Trial]) -> None:
        plan = self._run.plan
        cells = {cell.id: cell for cell in plan.cells}
        for _, group in groupby(trials, lambda t: (plan.machine_of(t.target), t.round, t.screen)):
            batch = [(cells[trial.cell], trial) for trial in group]
            planned = {trial.id: cell for cell, trial in batch}
            self._listener.begin_round(batch[0][1])
            now = time.monotonic_ns()
            self._paid_until = max(self._paid_until, now - _MOST_OWED_NS)
            share = max(now - self._paid_until, 0) // len(batch)
            for samples in self._run_batch(batch):
                samples[0].cost_ns = max(samples[0].cost_ns + share, 1)
                self._paid_until += samples[0].cost_ns
                self._keep_first_footprint(samples[0], planned[samples[0].trial])
                self._run.samples.extend(samples)
                self._listener.measured(samples)

    def _keep_first_footprint(self, sample: Sample, cell: Cell) -> None:
        key = cell.experiment, cell.name, sample.target
        if sample.footprint and key in self._footprints:
            require_same_programs(self._footprints[key], sample.footprint)
            sample.footprint = None
        elif sample.footprint:
            self._footprints[key] = sample.footprint
