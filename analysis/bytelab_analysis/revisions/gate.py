"""A gate's outcome: gate.json (docs/gate.md)."""

from dataclasses import dataclass
from typing import Literal, get_args

from bytelab_analysis.figures import format_ratio
from bytelab_analysis.rundir import Run, read_json
from bytelab_analysis.stats import Estimate

GATE = "gate.json"
BASE, HEAD = SIDES = ("base", "head")

Outcome = Literal["slower", "unconfirmed", "cleared", "not compared", "passed"]
Decision = Literal["failed", "undecided", "passed", "nothing compared"]
UNFINISHED = "This gate was interrupted before its verdict; run it again."


def cell_label(experiment: str, cell: str) -> str:
    """An experiment's only cell needs no name."""
    return experiment if cell == "default" else f"{experiment} {cell}"


@dataclass(frozen=True)
class CellOutcome:
    experiment: str
    cell: str
    planned: str  # Cell.id, which the points of a sweep share
    outcome: Outcome
    ratio: Estimate | None = None  # how many times better head is than base
    reason: str = ""  # why it was not compared, or how far an unconfirmed one got
    metric: str = "speed"

    @property
    def label(self) -> str:
        return cell_label(self.experiment, self.cell)

    @property
    def figure(self) -> str:
        return format_ratio(self.ratio) if self.ratio else "no ratio"


@dataclass(frozen=True)
class GateOutcome:
    base: str
    head: str
    margin: float
    cells: list[CellOutcome]
    build: str = ""  # the user's command; empty where the lab's own workloads were built

    def having(self, *outcomes: Outcome) -> list[CellOutcome]:
        """In the order of Outcome, and the worst ratio first."""
        found = (cell for cell in self.cells if cell.outcome in outcomes)
        order = get_args(Outcome)
        return sorted(
            found, key=lambda c: (order.index(c.outcome), (c.ratio and c.ratio.median) or 0)
        )

    @property
    def compared(self) -> list[CellOutcome]:
        return self.having("slower", "unconfirmed", "cleared", "passed")

    def improved(self, cell: CellOutcome) -> bool:
        return bool(cell.ratio and cell.ratio.low and cell.ratio.low > 1 + self.margin)

    @property
    def decision(self) -> Decision:
        if not self.compared:
            return "nothing compared"
        if self.having("slower"):
            return "failed"
        return "undecided" if self.having("unconfirmed") else "passed"

    @property
    def headline(self) -> str:
        worse = "slower" if all(cell.metric == "speed" for cell in self.compared) else "worse"
        beyond, cells = (
            f"{worse} by more than {self.margin * 100:g}%",
            f"{len(self.compared):,} cells",
        )
        slower, unsure = len(self.having("slower")), len(self.having("unconfirmed"))
        text = {
            "failed": f"FAILED: {slower:,} of {cells} confirmed {beyond}.",
            "undecided": f"UNDECIDED: {unsure:,} of {cells} may be {beyond}; none is confirmed.",
            "passed": f"Passed: none of {cells} is {beyond}.",
            "nothing compared": "No cell ran in both builds, so the gate has checked nothing.",
        }[self.decision]
        if slower and unsure:
            text += f" {unsure:,} more could not be decided."
        if self.compared and (missed := self.having("not compared")):
            text += f" {len(missed):,} more could not be compared."
        return text

    @property
    def sides(self) -> str:
        dirty = " with uncommitted changes" * self.head.endswith("-dirty")
        return f"Head {self.head[:12]}{dirty} against base {self.base[:12]}"


def load_gate(run: Run) -> GateOutcome | None:
    """None unless the run is a gate that reached its verdict."""
    path = run.path / GATE
    return read_json(path, GateOutcome) if run.plan.kind == "gate" and path.exists() else None
