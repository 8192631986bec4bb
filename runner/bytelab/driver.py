"""Carries a plan out: timed trials until the samples call for no more, then cliffs and profiles.

Every step can be repeated after an interruption, and then does only what is missing.
"""

import contextlib
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bytelab.causes.differences import differences_of
from bytelab.causes.stage import add_causes
from bytelab.cliffs.stage import add_cliffs
from bytelab.execute.counters.required import require_counters_of
from bytelab.execute.executor import stage_programs
from bytelab.execute.throttling import Throttling
from bytelab.run.load import TrialWatch, combine
from bytelab.run.manifest import (
    add_footprints,
    build_manifest,
    now,
    require_same,
    require_unchanged,
)
from bytelab.run.needs import provide_for
from bytelab.run.preview import preview, time_ahead, trim_control
from bytelab.run.rounds import FollowUp, Listener, run_rounds
from bytelab.run.sampling import next_trials
from bytelab.run.session import Session, open_session
from bytelab.run.target import Counts, SharesHost, Target, run_batch
from bytelab.targets.factory import TargetFactory, open_targets
from bytelab.terminal.progress import Progress
from bytelab.trust import started
from bytelab_analysis.decisions.quality import describe_load, is_busy
from bytelab_analysis.grouping import footprints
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
from bytelab_analysis.rundir.upgrade import add_target_kinds
from bytelab_analysis.summary import Summary

_GLANCE_S = 0.1  # /proc/stat counts in hundredths of a second
_LOOKS_S = (0.1, 0.3)  # since the watch began


def start_run(
    plan: Plan,
    path: Path,
    make_targets: TargetFactory = open_targets,
    follow_up: FollowUp = next_trials,
    attach: Callable[[Path], None] | None = None,
) -> Run:
    """`attach` adds files of the caller's to the new run directory, before anything is measured."""
    require_unused(path)
    add_target_kinds(plan)
    require_counters_of(plan)
    provide_for(plan)
    with open_session(plan.cpus) as session:
        targets = make_targets(plan, session)
        glance = TrialWatch(plan)  # it looks while the manifest is made
        create_run(path, build_manifest(plan, session.executor), plan)
        if attach:
            attach(path)
        return _carry_out(load_run(path), session, targets, follow_up, glance)


def resume_run(
    path: Path, make_targets: TargetFactory = open_targets, follow_up: FollowUp = next_trials
) -> Run:
    plan = load_run(path).plan
    provide_for(plan)
    with open_session(plan.cpus) as session:
        glance = TrialWatch(plan)
        run = load_run(path)  # whoever held the machine may have been adding to it
        if not run.partial:
            return run
        require_unchanged(run.manifest, run.plan, session.executor)
        return _carry_out(run, session, make_targets(run.plan, session), follow_up, glance)


def _described(run: Run, targets: Sequence[Target]) -> dict[str, dict[str, Any]]:
    """The machine that runs first is asked last, so that one boot serves for both."""
    names = [target.name for target in targets]
    first = run.plan.machine_of(names[0])
    in_turn = sorted(targets, key=lambda target: run.plan.machine_of(target.name) == first)
    found = {target.name: target.describe(run.path) for target in in_turn}
    return {name: found[name] for name in names}


def _carry_out(
    run: Run, session: Session, targets: Sequence[Target], follow_up: FollowUp, glance: TrialWatch
) -> Run:
    started.remember(run)
    began = time.monotonic_ns()
    plan, manifest = run.plan, run.manifest
    with Progress(run) as progress:
        for target in targets:
            if isinstance(target, Counts):
                target.follow(progress.counted)
        described = _described(run, targets)
        require_same(manifest.setdefault("targets", described), described)
        write_json(run.path / MANIFEST, manifest)
        if not plan.counted:
            _warn_if_busy(plan, glance)
        session.executor.pinning.expect(plan, footprints(run))
        session.executor.throttling.expect(plan)

        before = stage_programs(plan, session.executor)
        _sample(run, targets, follow_up, progress, session.executor.throttling)
        after = stage_programs(plan, session.executor)
        replaced = {p.path for name, p in before.items() if after.get(name, p) != p}
        for target in targets:
            if isinstance(target, SharesHost) and not plan.kind_of(target.name).own_tree:
                replaced.update(target.executor.watcher.replaced_programs())
        for name in sorted(replaced):
            progress.say(f"warning: {name} changed during the run, so its samples mix two programs")
        if plan.cliffs:
            progress.begin_cliffs()
            add_cliffs(session.executor, run.path, plan.seed, quick=plan.tier == "quick")
        wanted = [cell for cell in plan.cells if cell.profile or cell.counters]
        for target in targets if plan.profile and wanted else []:
            progress.begin_profiles(target.name)
            for cell in target.profile(wanted, run.path):
                progress.profiled(cell)
        if plan.kind in ("gate", "measure") or (plan.kind == "bisect" and plan.profile):
            add_causes(run, targets, differences_of(Summary(run)))

    manifest["finished"] = now()
    if plan.targets == [NATIVE]:
        elapsed = time.monotonic_ns() - began
        manifest["timing"] = {"total_ns": elapsed, "in_workloads_ns": session.executor.busy_ns}
    write_json(run.path / MANIFEST, manifest)
    started.forget(run)
    return load_run(run.path)


class _Recorder(Listener):
    """Saves a run as it goes, and shows its progress."""

    def __init__(self, run: Run, log: SampleLog, progress: Progress, watch: TrialWatch) -> None:
        self._run, self._log, self._progress, self._watch = run, log, progress, watch

    def planned(self, trials: Sequence[Trial]) -> None:
        write_plan(self._run.path, self._run.plan)
        self._progress.expect_more(trials)

    def begin_round(self, first: Trial) -> None:
        self._progress.begin_round(first)

    def measured(self, samples: list[Sample]) -> None:
        self._log.append(samples)
        self._progress.measured(samples)
        self._watch.note_the_lab()


def _sample(
    run: Run,
    targets: Sequence[Target],
    follow_up: FollowUp,
    progress: Progress,
    throttling: Throttling,
) -> None:
    watch = TrialWatch(run.plan)
    named = {target.name: target for target in targets}
    on_targets = partial(run_batch, named, run.path, throttling)
    with contextlib.closing(SampleLog(run.path)) as log:
        try:
            if seen := preview(run, named):
                if trim_control(run.plan, seen):
                    write_plan(run.path, run.plan)
                progress.foresee(run.plan.trials, seen.trial_s, *time_ahead(run.plan, seen))
            run_rounds(run, on_targets, follow_up, _Recorder(run, log, progress, watch))
        finally:
            add_footprints(run)
            if load := combine(run.manifest.get("load", {}), watch.so_far()):
                run.manifest["load"] = load
            with contextlib.suppress(OSError):  # a full disk has been reported already
                write_json(run.path / MANIFEST, run.manifest)


def _warn_if_busy(plan: Plan, glance: TrialWatch) -> None:
    """The glance was taken while the lab worked, on any CPU, so it can only rule a load out.

    If it does not, the lab looks again while it is idle itself.
    """
    _wait_until(glance.began + _GLANCE_S)
    if not is_busy(glance.so_far(at_worst=True)):
        return
    watch = TrialWatch(plan)
    for seconds in _LOOKS_S:
        _wait_until(watch.began + seconds)
        if not is_busy(load := watch.so_far()):
            return
    if not is_busy(load | {"throttled": 0}):  # a quota that bites skips the trial, and says so
        return
    advice = "Figures will be worse and verdicts slower; stop what else runs, or choose --cpus."
    print(f"warning: this machine is busy: {describe_load(load)}. {advice}", file=sys.stderr)


def _wait_until(moment: float) -> None:
    time.sleep(max(moment - time.monotonic(), 0))
