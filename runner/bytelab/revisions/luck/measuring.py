"""Measures suspect cells afresh, over several layouts of each build."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from bytelab.revisions.builds.builder import Builder
from bytelab.revisions.builds.relinking import open_layouts
from bytelab.run.rounds import FollowUp
from bytelab.run.sampling import more_rounds
from bytelab.run.session import Session
from bytelab.run.target import Target
from bytelab.targets.build import BuiltRevision
from bytelab.targets.factory import TargetFactory
from bytelab.targets.layouts import open_layout_targets
from bytelab_analysis.decisions.questions import Question, question_about
from bytelab_analysis.model import Plan
from bytelab_analysis.revisions.gate import CellOutcome
from bytelab_analysis.summary import Summary


@contextlib.contextmanager
def laid_out(
    builder: Builder, built: Mapping[str, BuiltRevision], only_varied: bool
) -> Iterator[TargetFactory]:
    """Yields what opens these builds as targets with several layouts.

    With `only_varied`, a cell that gets no other layout loses its trials.
    """
    with contextlib.ExitStack() as stack:
        sides = {
            name: (revision, stack.enter_context(open_layouts(builder, revision.build)))
            for name, revision in built.items()
        }

        def open_them(plan: Plan, session: Session) -> Sequence[Target]:
            targets = open_layout_targets(sides, plan, session)
            if only_varied:
                varied = set.intersection(*(target.varied for target in targets))
                plan.trials = [trial for trial in plan.trials if trial.cell in varied]
            return targets

        yield open_them


def keep_cells(plan: Plan, cells: Sequence[CellOutcome]) -> None:
    """Narrows a plan to what these cells need."""
    ids, experiments = {cell.planned for cell in cells}, {cell.experiment for cell in cells}
    plan.experiments = [each for each in plan.experiments if each.name in experiments]
    plan.cells = [cell for cell in plan.cells if cell.id in ids]
    plan.trials = [trial for trial in plan.trials if trial.cell in ids]


def until_settled(suspects: Sequence[CellOutcome]) -> FollowUp:
    """Asks for rounds until each suspect is known to be beyond the margin, or within it."""
    wanted = {(cell.experiment, cell.cell) for cell in suspects}

    def ask(summary: Summary) -> Iterator[Question]:
        for found in summary.comparisons:
            edge, ratio = 1 / (1 + found.rule.margin), found.ratio
            is_open = not (ratio.low and ratio.high) or ratio.low < edge <= ratio.high
            is_wanted = (found.candidate.experiment, found.candidate.name) in wanted
            if is_wanted and is_open and (question := question_about(found)):
                yield replace(question, thresholds=[edge], owed=0)

    return lambda plan, samples: more_rounds(plan, samples, ask)
