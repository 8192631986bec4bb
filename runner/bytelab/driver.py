"""Carries a plan out: timed trials, then the finalists of searches, the cliffs and the profiles.

Every step can be repeated after an interruption, and then does only what is missing.
"""

import contextlib
import time
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

from bytelab.cliffs.stage import add_cliffs
from bytelab.manifest import build_manifest, now, require_same, require_unchanged
from bytelab.plan import confirmation_trials
from bytelab.session import Session, open_session
from bytelab.targets import NativeTarget, Target
from bytelab.terminal.progress import Progress
from bytelab.trust import started
from bytelab.vm.target import open_targets
from bytelab_analysis.model import NATIVE, Plan, Sample, Trial
from bytelab_analysis.rundir import (
    MANIFEST,
    Run,
    SampleLog,
    create_run,
    load_run,
    require_unused,
    write_json,
    write_plan,
)

TargetFactory = Callable[[Plan, Session], Sequence[Target]]
FollowUp = Callable[[Plan, list[Sample]], list[Trial]]  # what the samples so far call for


def default_targets(plan: Plan, session: Session) -> Sequence[Target]:
    kernels = [name for name in plan.targets if name != NATIVE]
    host = [NativeTarget(session.executor)] if NATIVE in plan.targets else []
    return [*host, *(open_targets(kernels, plan.accel, session) if kernels else [])]


def start_run(
    plan: Plan,
    path: Path,
    make_targets: TargetFactory = default_targets,
    follow_up: FollowUp = confirmation_trials,
) -> Run:
    require_unused(path)
    with open_session(plan.cpus) as session:
        targets = make_targets(plan, session)
        create_run(path, build_manifest(plan, session.executor), plan)
        return _carry_out(load_run(path), session, targets, follow_up)


def resume_run(path: Path) -> Run:
    with open_session(load_run(path).plan.cpus) as session:
        run = load_run(path)  # whoever held the machine may have been adding to it
        if not run.partial:
            return run
        require_unchanged(run.manifest, run.plan, session.executor)
        return _carry_out(run, session, default_targets(run.plan, session), confirmation_trials)


def _carry_out(run: Run, session: Session, targets: Sequence[Target], follow_up: FollowUp) -> Run:
    started.remember(run)
    began = time.monotonic_ns()
    plan, manifest = run.plan, run.manifest
    described = {target.name: target.describe(run.path) for target in targets}
    require_same(manifest.setdefault("targets", described), described)
    write_json(run.path / MANIFEST, manifest)

    with Progress(run) as progress:
        _run_trials(run, targets, progress)
        run = load_run(run.path)
        while finalists := follow_up(run.plan, run.samples):
            run.plan.trials += finalists
            write_plan(run.path, run.plan)
            progress.begin_confirming(finalists)
            _run_trials(run, targets, progress)
            run = load_run(run.path)
        if plan.cliffs:
            progress.begin_cliffs()
            add_cliffs(session.executor, run.path, plan.seed)
        wanted = [cell for cell in plan.cells if cell.profile or cell.counters]
        for target in targets if plan.profile and wanted else []:
            progress.begin_profiles(target.name)
            for cell in target.profile(wanted, run.path):
                progress.profiled(cell)

    manifest["finished"] = now()
    if plan.targets == [NATIVE]:
        elapsed = time.monotonic_ns() - began
        manifest["timing"] = {"total_ns": elapsed, "in_workloads_ns": session.executor.busy_ns}
    write_json(run.path / MANIFEST, manifest)
    started.forget(run)
    return load_run(run.path)


def _run_trials(run: Run, targets: Sequence[Target], progress: Progress) -> None:
    cells = {cell.id: cell for cell in run.plan.cells}
    by_name = {target.name: target for target in targets}
    done = run.finished_trials
    pending = [trial for trial in run.plan.trials if trial.id not in done]
    with contextlib.closing(SampleLog(run.path)) as log:
        for (name, *_), batch in groupby(pending, lambda t: (t.target, t.round, t.screen)):
            trials = [(cells[trial.cell], trial) for trial in batch]
            progress.begin_round(trials[0][1])
            for samples in by_name[name].run(trials, run.path):
                log.append(samples)
                progress.measured(samples)
