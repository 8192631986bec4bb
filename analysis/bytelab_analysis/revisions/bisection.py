"""A bisection's outcome: bisect.json (docs/gate.md).

Every stored ratio says how many times better the later commit is, so a slowdown is below 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from bytelab_analysis.results.metrics import Metric, stored_metric
from bytelab_analysis.revisions.gate import cell_label
from bytelab_analysis.rundir import Run, read_json
from bytelab_analysis.stats import Estimate
from bytelab_analysis.wording.ratios import (
    how_to_read,
    spell_ratio,
)
from bytelab_analysis.wording.words import listed

BISECT = "bisect.json"

Outcome = Literal[
    "found", "no slowdown", "no gain", "layout", "several steps", "hidden", "undecided"
]
Resemblance = Literal["good", "bad", "skipped"]


def short(commit: str) -> str:
    """How a commit is shown, and the name of its target in a run."""
    return commit[:12]


@dataclass(frozen=True)
class TriedCommit:
    commit: str
    resembles: Resemblance
    against_good: Estimate | None = None
    against_bad: Estimate | None = None
    note: str = ""  # why it was skipped, or why it is no clear case
    subject: str = ""


@dataclass(frozen=True)
class Slowdown:
    """A loss between two commits, or a failure, that fresh samples confirmed."""

    commit: str
    subject: str
    parent: str  # with suspects, the last commit before them that could be measured
    ratio: Estimate | None  # None where there is no ratio
    suspects: list[str] = field(default_factory=list)  # if skipped commits hide which it was
    files: list[str] = field(default_factory=list)
    reason: str = ""  # how it fails, or what the ratio does not show

    def in_words(self, metric: Metric, margin: float) -> str:
        figure = ""
        if self.ratio:
            figure = f"{spell_ratio(self.ratio, metric, margin)} over {self.ratio.n:,} rounds"
        ratio = "; ".join(filter(None, [figure, self.reason]))
        if self.suspects:
            ends = f"{short(self.commit)} against {short(self.parent)}"
            return f"One of {listed([*map(short, self.suspects)], 12)}. {ends}: {ratio}."
        parent = f"its parent {short(self.parent)}"
        return f"{short(self.commit)} “{self.subject}” against {parent}: {ratio}."


@dataclass(frozen=True)
class ChangedFunction:
    """The share of its program's time or instructions spent in its own code."""

    name: str
    program: str
    before: float
    after: float


@dataclass(frozen=True)
class Bisection:
    outcome: Outcome
    culprit: str | None  # only when one commit explains the slowdown
    good: str
    bad: str
    experiment: str
    cell: str
    metric: str
    margin: float
    ends: Estimate | None  # bad against good; None where there is no ratio
    parent: str | None = None  # the culprit's
    ratio: Estimate | None = None  # the culprit against its parent
    slowdowns: list[Slowdown] = field(default_factory=list)
    steps: list[TriedCommit] = field(default_factory=list)
    functions: list[ChangedFunction] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    machine: str = ""
    reproduce: str = ""
    ends_reason: str = ""  # how the bad end fails, or what the ratio does not show
    ends_over_layouts: Estimate | None = None  # over several layouts of both ends
    faster: bool = False  # a gain was sought, so each of `slowdowns` is one

    @property
    def headline(self) -> str:
        margin = f"{self.margin * 100:g}%"
        if self.culprit:
            return f"The {'gain came with' if self.faster else 'culprit is'} {self.culprit}."
        culprit, change = ("commit", "gain") if self.faster else ("culprit", "slowdown")
        return {
            "no slowdown": f"No culprit: the ends do not differ by a loss of more than {margin}.",
            "no gain": f"No commit: the ends do not differ by a gain of more than {margin}.",
            "layout": f"No {culprit}: the ends differ only by the luck of their code's layout.",
            "several steps": f"No single {culprit}: the {change} came in two or more steps.",
            "hidden": f"No {culprit} can be named: skipped commits hide it.",
        }.get(self.outcome, f"Undecided: no {culprit} could be confirmed.")

    @property
    def account(self) -> Iterator[str]:
        """The sentences that bear the headline out."""
        metric = stored_metric(self.metric)
        yield from (slowdown.in_words(metric, self.margin) for slowdown in self.slowdowns)
        if self.culprit and self.slowdowns and (files := self.slowdowns[0].files):
            yield f"{'It' if self.faster else 'The culprit'} changed {listed(files, 10)}."
        ends, cell = (
            f"{short(self.bad)} against {short(self.good)}",
            cell_label(self.experiment, self.cell),
        )
        if self.ends:
            figure = (
                f"{spell_ratio(self.ends, metric, self.margin)} in the {metric.label} of {cell}"
            )
            yield f"The ends, {ends}: {figure}. {how_to_read([metric])}"
        if self.ends_over_layouts:
            figure = str(spell_ratio(self.ends_over_layouts, metric, self.margin))
            yield f"Over several layouts of both ends: {figure}."
        if self.ends_reason:
            yield f"At the bad end, {cell}: {self.ends_reason}."
        if skipped := [short(step.commit) for step in self.steps if step.resembles == "skipped"]:
            yield f"Skipped: {listed(skipped)}."
        yield from self.notes


def load_bisection(run: Run) -> Bisection | None:
    """The bisection whose result this run is, if any. The runs of its steps have none."""
    path = run.path / BISECT
    return read_json(path, Bisection) if run.plan.kind == "bisect" and path.exists() else None
