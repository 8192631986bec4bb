"""Carries out a gate on Linux: two revisions are built as one variant, and judged in guests."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from bytelab.driver import start_run
from bytelab.experiments import catalogue, narrow
from bytelab.experiments.expand import Definition
from bytelab.kernels.catalogue import Kernel
from bytelab.privacy import scrub
from bytelab.revisions.gate.running import revisions_of, unjudged
from bytelab.revisions.judge import judge, next_trials
from bytelab.revisions.kernels import GUEST_BUDGET_S, KernelBuilder, choose_accel
from bytelab.revisions.planning import RunOptions
from bytelab.revisions.setup import Setup
from bytelab.run.sampling import set_rule
from bytelab.targets.factory import open_targets
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Plan
from bytelab_analysis.modes import COUNTED, KVM
from bytelab_analysis.report.patch import patch_of
from bytelab_analysis.results.doubts import BLIND, NOT_EXERCISED
from bytelab_analysis.revisions.gate import (
    BASE,
    COUNTS,
    GATE,
    HEAD,
    SIDES,
    CellOutcome,
    GateOutcome,
)
from bytelab_analysis.rundir import Run, write_json
from bytelab_analysis.summary import Summary
from bytelab_analysis.target_kinds import KERNEL
from bytelab_analysis.wording.premises import premise_notes
from bytelab_analysis.wording.words import listed

_UNKNOWN_PATCH = (
    "the patch could not be traced. If a kernel in the cache is from another compiler or an older "
    "lab, delete the cache's kernels/builds to rebuild it."
)


def run_kernel_gate(
    base: str, head: str | None, setup: Setup, path: Path
) -> tuple[Run, GateOutcome]:
    """A mistake in the revisions, the experiments or the options is found before any build."""
    repository = setup.repository()
    old, new = revisions_of(repository, base, head)
    builder = KernelBuilder(repository, setup.kernel or "")
    definitions = narrow.where(_experiments(setup.only), setup.where)
    _plan(definitions, setup.settings)  # refuses options that do not go together
    setup = replace(setup, settings=choose_accel(setup.settings, lambda: builder.build(old)))
    if setup.settings.accel == COUNTED.name and not setup.only:  # on one CPU these only spin
        definitions = narrow.on_one_cpu(definitions)
    kernels = {BASE: builder.build(old), HEAD: builder.build(new)}

    plan = _plan(definitions, setup.settings)
    run, outcome = judge_kernels(unjudged(plan, setup, repository, old, new), plan, kernels, path)
    if blind := {cell.experiment for cell in outcome.cells if BLIND in cell.doubts}:
        timed = _timing(setup, [d for d in definitions if d.experiment.name in blind])
        outcome = replace(outcome, time_it=timed.gate_command(*outcome.revisions, None))
    write_json(path / GATE, outcome)
    return run, outcome


def judge_kernels(
    gate: GateOutcome,
    plan: Plan,
    kernels: Mapping[str, Kernel],
    path: Path,
    attach: Callable[[Path], None] | None = None,
) -> tuple[Run, GateOutcome]:
    """Runs the plan under two kernels, and gives `gate` its cells, its notes and the patch."""
    summary = _measure(plan, kernels, path, attach)
    outcome = replace(gate, cells=judge(summary), notes=[*gate.notes, *premise_notes(summary)])
    if plan.counted:
        return summary.run, _with_patch(outcome, summary)
    return summary.run, _with_coverage(outcome, plan, kernels, path / COUNTS)


def _with_patch(outcome: GateOutcome, counted: Summary) -> GateOutcome:
    if patch := patch_of(counted):
        return replace(outcome, patch=patch)
    return replace(outcome, notes=[*outcome.notes, _UNKNOWN_PATCH])


def _experiments(only: Sequence[str]) -> list[Definition]:
    if only:
        return catalogue.resolve(only)
    return [definition for definition in catalogue.builtin() if definition.experiment.kernel_gate]


def _plan(definitions: Sequence[Definition], options: RunOptions) -> Plan:
    plan = options.plan("gate", definitions, dict.fromkeys(SIDES, KERNEL.name), GUEST_BUDGET_S)
    plan.fail_on_regression = True
    if not plan.counted:  # only a profile names the functions behind a timing
        plan.profile, plan.cells = True, [replace(cell, profile=True) for cell in plan.cells]
    return plan


def _measure(
    plan: Plan,
    kernels: Mapping[str, Kernel],
    path: Path,
    attach: Callable[[Path], None] | None = None,
) -> Summary:
    return Summary(start_run(plan, path, partial(open_targets, built=kernels), next_trials, attach))


def _with_coverage(
    timed: GateOutcome, plan: Plan, kernels: Mapping[str, Kernel], path: Path
) -> GateOutcome:
    """Counts the cells of a timed gate, to learn which of them executed the patch."""
    print("Counting the same cells, to see which of them execute the patch.", file=sys.stderr)
    counting = replace(plan, accel=COUNTED.name, joint=False, metric="", profile=False)
    set_rule(counting)
    try:
        summary = _measure(counting, kernels, path)
    except (InputError, ChildProcessError) as error:  # the timings stand without it
        return replace(timed, notes=[*timed.notes, f"nothing was counted: {scrub(str(error))}"])
    timed = _with_patch(timed, summary)
    if not (patch := timed.patch):
        return timed
    # A sweep's points may differ between the two runs, so cells meet by their planned ids.
    executed = {(each.experiment, each.cell) for each in patch.executed}
    compared = [cell for cell in judge(summary) if cell.ratio or cell.doubts]
    ran = {cell.planned for cell in compared if (cell.experiment, cell.cell) in executed}
    known = {cell.planned for cell in compared}
    idle, notes = known - ran, [*timed.notes]
    if unknown := [cell.label for cell in timed.compared if cell.planned not in known]:
        notes.append(f"not counted, so not known to execute the patch: {listed(unknown)}.")
    cells = [_unexercised(cell) if cell.planned in idle else cell for cell in timed.cells]
    return replace(timed, cells=cells, notes=notes)


def _unexercised(cell: CellOutcome) -> CellOutcome:
    """A confirmed change stands, since the one counted CPU takes no contended path."""
    if cell.outcome not in ("passed", "cleared", "unconfirmed"):
        return cell
    reason = "it ran no changed code when it was counted"
    return replace(
        cell, outcome="not exercised", doubts=[NOT_EXERCISED], reason=reason, unsafe=False
    )


def _timing(setup: Setup, definitions: Sequence[Definition]) -> Setup:
    """The same gate under KVM, of these experiments alone. Their contended cells are included."""
    names = {definition.experiment.name for definition in definitions}
    files = [word for word in setup.only if catalogue.is_file(word)]
    only = [d.experiment.name for d in definitions if not d.experiment.source]
    only += [f for f in files if names & {d.experiment.name for d in catalogue.load_file(Path(f))}]
    where = []
    for condition in setup.where:
        with suppress(InputError):  # it is about an experiment that is left out
            narrow.where(definitions, [condition])
            where.append(condition)
    timed = RunOptions(setup.settings.cpus, accel=KVM.name)
    return replace(setup, only=only, where=where, settings=timed)
