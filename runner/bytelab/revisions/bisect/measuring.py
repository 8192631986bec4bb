"""Measures for a bisection. Each measurement is an ordinary run, whose targets are commits."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from bytelab.driver import start_run
from bytelab.experiments.expand import Definition
from bytelab.privacy import scrub
from bytelab.revisions.bisect.commit_targets import LayoutUse, Maker
from bytelab.revisions.bisect.comparisons import Readings, upright
from bytelab.revisions.bisect.journal import Journal
from bytelab.revisions.bisect.slowdown_search import FindUndecided, Purpose
from bytelab.revisions.builds.builder import BuildFailed
from bytelab.revisions.git.repository import Repository
from bytelab.revisions.judge import judge, next_trials
from bytelab.revisions.luck.measuring import keep_cells, until_settled
from bytelab.revisions.luck.verdict import over_layouts, suspects_among
from bytelab.revisions.planning import RunOptions
from bytelab.run.rounds import FollowUp
from bytelab.run.sampling import more_rounds
from bytelab_analysis.decisions.questions import Question
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import Plan, digest
from bytelab_analysis.results.metrics import stored_metric
from bytelab_analysis.revisions.bisection import TriedCommit, short
from bytelab_analysis.revisions.gate import CellOutcome
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Summary
from bytelab_analysis.target_kinds import BUILD
from bytelab_analysis.wording.ratios import spell_ratio

_STEP_SHARE = 1 / 3  # a step that goes wrong costs a second search, and never a false culprit


class Runs:
    def __init__(self, maker: Maker, journal: Journal, options: RunOptions) -> None:
        self._maker, self._journal, self._options = maker, journal, options

    def obstacle(self, commit: str) -> str:
        return self._journal.obstacle(commit, self._try_to_build)

    def _try_to_build(self, commit: str) -> str:
        try:
            with self._maker.targets([commit]):
                return ""
        except BuildFailed as failure:
            print(failure, file=sys.stderr)
            return printable(scrub(str(failure).partition("\n")[0]))

    def plan(
        self, definitions: Sequence[Definition], commits: Sequence[str], share: float = 1
    ) -> Plan:
        options, maker = self._options, self._maker
        options = replace(options, budget=options.budget and options.budget * share)
        targets = dict.fromkeys(map(short, commits), maker.kind.name)
        return options.plan("bisect", definitions, targets, maker.budget_s * share)

    def run(
        self,
        purpose: str,
        plan: Plan,
        commits: Sequence[str],
        follow_up: FollowUp,
        layouts: LayoutUse = "none",
    ) -> Run:
        def measure(path: Path) -> Run:
            with self._maker.targets(commits, layouts) as targets:
                return start_run(plan, path, targets, follow_up)

        return self._journal.run(f"{purpose}-{digest(*commits)}", measure)

    def rule_out_layout(
        self,
        definitions: Sequence[Definition],
        commits: Sequence[str],
        summary: Summary,
        cells: Sequence[CellOutcome],
    ) -> list[CellOutcome]:
        """Takes the outcomes of a gate between two commits, and returns those that hold."""
        if self._maker.kind is not BUILD or not (suspects := suspects_among(cells, summary)):
            return list(cells)
        plan = self.plan(definitions, commits)
        keep_cells(plan, suspects)
        plan.margin = summary.run.plan.margin
        second = Summary(self.run("layouts", plan, commits, until_settled(suspects), "required"))
        return [over_layouts(cell, second) if cell in suspects else cell for cell in cells]


def _is_much_luck(cell: CellOutcome) -> bool:
    """Whether layout moved the ends' ratio by enough to put a commit on the wrong side."""
    if not (cell.ratio and cell.over_layouts):
        return False
    loss = -math.log(cell.over_layouts.median)
    return abs(math.log(cell.ratio.median) + loss) > loss / 3


class CellBench:
    """Measures the one cell that the search follows."""

    def __init__(
        self,
        runs: Runs,
        repository: Repository,
        definitions: Sequence[Definition],
        cell: CellOutcome,
        profile: bool,
        inverted: bool = False,
    ) -> None:
        self._runs, self._repository, self._cell = runs, repository, cell
        self._definitions, self._profile = definitions, profile
        self._inverted = inverted
        # Relinking takes time, so steps do without until luck is known to matter, or has misled.
        self._steps_need_layouts = _is_much_luck(cell)
        self.obstacle = runs.obstacle
        self.steps: list[TriedCommit] = []

    def measure(
        self, purpose: Purpose, commits: Sequence[str], undecided: FindUndecided
    ) -> Readings:
        def ask(summary: Summary) -> Iterator[Question]:
            readings = self._read(summary, commits)
            everything = list(readings.results.values())  # so that every round has every commit
            for ratios, threshold in undecided(readings):
                yield Question(everything, ratios, [threshold], readings.rule)

        plan = self._runs.plan(self._definitions, commits, _STEP_SHARE if purpose == "step" else 1)
        self._keep_one_cell(plan)
        plan.joint, plan.profile = False, self._profile and purpose == "confirm"
        self._steps_need_layouts |= purpose == "confirm"
        layouts: LayoutUse = (
            "wanted" if self._steps_need_layouts and self._cell.over_layouts else "none"
        )
        run = self._runs.run(purpose, plan, commits, partial(more_rounds, ask=ask), layouts)
        return self._read(Summary(run), commits)

    def gate(
        self, before: str, after: str, margin: float, confirm: bool
    ) -> tuple[CellOutcome, Path]:
        commits = [after, before] if self._inverted else [before, after]
        plan = self._runs.plan(self._definitions, commits, 1 if confirm else _STEP_SHARE)
        self._keep_one_cell(plan)
        plan.joint, plan.margin, plan.fail_on_regression = False, margin, True
        run = self._runs.run("confirm" if confirm else "step", plan, commits, next_trials)
        cells = judge(summary := Summary(run))
        named = [cell for cell in cells if cell.cell == self._cell.cell or cell.outcome == "failed"]
        cell = (named or cells)[0]
        if confirm:
            [cell] = self._runs.rule_out_layout(self._definitions, commits, summary, [cell])
        return replace(cell, ratio=cell.ratio and upright(cell.ratio, self._inverted)), run.path

    def _keep_one_cell(self, plan: Plan) -> None:
        keep_cells(plan, [self._cell])
        plan.cells = [replace(cell, profile=True) for cell in plan.cells]

    def _read(self, summary: Summary, commits: Sequence[str]) -> Readings:
        """A sweep that fails has no points, so its whole cell stands in for the one followed."""
        commit_of = {short(commit): commit for commit in commits}
        results = {
            commit_of[r.target]: r for r in summary.results if not r.ok and r.status != "skipped"
        }
        results |= {commit_of[r.target]: r for r in summary.results if r.name == self._cell.cell}
        first = summary.results[0]
        metric = stored_metric(self._cell.metric)  # of the counts, the one that moved at the ends
        by_luck = bool(self._cell.over_layouts and not summary.run.plan.layouts)
        return Readings(results, metric, first.rule, summary.run.path, self._inverted, by_luck)

    def record(self, step: TriedCommit) -> None:
        step = replace(step, subject=self._repository.subject(step.commit))
        self.steps.append(step)
        answer = "is skipped" if step.resembles == "skipped" else f"resembles {step.resembles}"
        gain, metric = step.against_good, stored_metric(self._cell.metric)
        ratio = f"{spell_ratio(gain, metric)} against good" if gain else ""
        told = "; ".join(filter(None, [f"{short(step.commit)} {answer}", ratio, step.note]))
        print(printable(f"step {len(self.steps)}: {told}"), file=sys.stderr)
