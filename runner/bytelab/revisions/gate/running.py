"""Carries a gate out, from two revisions to a run that holds its outcome."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from bytelab.driver import start_run
from bytelab.experiments.expand import Definition
from bytelab.plan import set_rounds
from bytelab.privacy import redact, scrub, tokens
from bytelab.revisions.builds.builder import Builder
from bytelab.revisions.gate.recipes import recipe_of, remember_clone
from bytelab.revisions.git.repository import Repository, Revision
from bytelab.revisions.judge import judge, next_trials
from bytelab.revisions.luck.measuring import keep_cells, laid_out, until_settled
from bytelab.revisions.luck.movers import with_mover
from bytelab.revisions.luck.verdict import not_ruled_out, over_layouts, suspects_among
from bytelab.revisions.planning import RunOptions, labs_experiments, users_experiments
from bytelab.revisions.setup import Setup
from bytelab.targets.build import BuiltRevision
from bytelab.targets.factory import open_targets
from bytelab_analysis.model import Plan
from bytelab_analysis.revisions.gate import (
    BASE,
    GATE,
    HEAD,
    LAYOUTS,
    SIDES,
    CellOutcome,
    GateOutcome,
)
from bytelab_analysis.rundir import Run, write_json
from bytelab_analysis.summary import Summary
from bytelab_analysis.target_kinds import BUILD
from bytelab_analysis.wording.premises import premise_notes

# Enough to tell 10% from a margin of 5% when runs of 20 ms differ by a tenth. Most need far less.
_BUDGET_S_PER_CELL = 120.0
_MOST_BUDGET_S = 600.0


def plan_gate(definitions: Sequence[Definition], options: RunOptions) -> Plan:
    budget = min(_BUDGET_S_PER_CELL * sum(len(d.cells) for d in definitions), _MOST_BUDGET_S)
    plan = options.plan("gate", definitions, dict.fromkeys(SIDES, BUILD.name), budget)
    plan.fail_on_regression = True
    return plan


def revisions_of(repository: Repository, base: str, head: str | None) -> tuple[Revision, Revision]:
    old = repository.revision(base)
    return old, repository.work_tree() if head is None else repository.revision(head)


def unjudged(
    plan: Plan, setup: Setup, repository: Repository, old: Revision, new: Revision
) -> GateOutcome:
    """Returns what a gate's outcome says of its revisions and options. It has no cells yet."""
    outcome = GateOutcome(
        str(old),
        str(new),
        plan.margin,
        [],
        build=tokens.literal(redact(setup.build or "")),
        base_subject=repository.subject(old.commit),
        head_subject=repository.subject(new.commit),
        kernel=setup.kernel or "",
        accel=setup.settings.accel if setup.kernel else "",
    )
    return replace(outcome, reproduce=setup.gate_command(*outcome.revisions, setup.settings.margin))


def run_gate(base: str, head: str | None, setup: Setup, path: Path) -> tuple[Run, GateOutcome]:
    """A mistake in a user's experiments or options is found before anything is built."""
    build, only, where, options = setup.build, setup.only, setup.where, setup.settings
    repository = setup.repository()
    old, new = revisions_of(repository, base, head)
    own = None if build is None else users_experiments(only, where, repository.root)
    options.require_counters(own or [])
    plan = plan_gate(own, options) if own else None
    builder = Builder(repository, build)
    with builder.open(old) as before, builder.open(new) as after:
        plan = plan or plan_gate(labs_experiments(only, where, [before, after]), options)
        root = repository.root
        built = {BASE: BuiltRevision(before, root), HEAD: BuiltRevision(after, root)}
        gate = unjudged(plan, setup, repository, old, new)
        run, outcome = judge_builds(gate, plan, builder, built, path)
        outcome = replace(outcome, recipe=recipe_of(builder, build, built))
    write_json(path / GATE, outcome)
    remember_clone(outcome, repository)
    return run, outcome


def judge_builds(
    gate: GateOutcome,
    plan: Plan,
    builder: Builder,
    built: Mapping[str, BuiltRevision],
    path: Path,
    attach: Callable[[Path], None] | None = None,
) -> tuple[Run, GateOutcome]:
    """Runs the plan on two builds, and gives `gate` its cells and notes."""
    run = start_run(plan, path, partial(open_targets, built=built), next_trials, attach)
    summary = Summary(run)
    cells = judge(summary)
    if suspects := suspects_among(cells, summary):
        checked = _rule_out_layout(suspects, run, builder, built)
        cells = [checked.get((cell.experiment, cell.cell), cell) for cell in cells]
    outcome = replace(gate, cells=cells, notes=[*gate.notes, *premise_notes(summary)])
    if outcome.having("faster"):
        outcome.notes.append("a gain is as built, and may be layout luck; `bisect --faster` tells.")
    return run, outcome


def _rule_out_layout(
    suspects: Sequence[CellOutcome],
    run: Run,
    builder: Builder,
    built: Mapping[str, BuiltRevision],
) -> dict[tuple[str, str], CellOutcome]:
    """Returns the suspects' final outcomes, by experiment and cell."""
    plan = replace(run.plan, kind="bisect", fail_on_regression=False)  # a run with no verdict
    set_rounds(plan, plan.rounds)
    keep_cells(plan, suspects)
    try:
        with laid_out(builder, built, only_varied=True) as targets:
            second = Summary(start_run(plan, run.path / LAYOUTS, targets, until_settled(suspects)))
        cells = [over_layouts(cell, second) for cell in suspects]
    except OSError as error:
        cells = [not_ruled_out(cell, scrub(str(error))) for cell in suspects]
    trees = [revision.build.tree for revision in built.values()]
    return {(c.experiment, c.cell): with_mover(c, run, trees) for c in cells}
