"""A gate's outcome: gate.json (docs/gate.md)."""

from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from bytelab_analysis.decisions.regressions import FAILED, NOT_JUDGED
from bytelab_analysis.modes import COUNTED
from bytelab_analysis.results.doubts import BLIND
from bytelab_analysis.revisions.patch import Patch
from bytelab_analysis.revisions.recipe import Recipe
from bytelab_analysis.rundir import Run, read_json
from bytelab_analysis.stats import Estimate
from bytelab_analysis.units import format_percent
from bytelab_analysis.wording.words import counted

GATE = "gate.json"
LAYOUTS = "layouts"  # the folder of the run that measured its slowdowns over layouts
COUNTS = "counts"  # the folder of the run that counted the cells of a timed kernel gate
_DIRTY = "-dirty"
BASE, HEAD = SIDES = ("base", "head")

Outcome = Literal[
    "failed",
    "slower",
    "doubted",
    "unconfirmed",
    "layout",
    "faster",
    "cleared",
    "not exercised",
    "not compared",
    "gone",
    "new",
    "passed",
]
NOT_COMPARED: tuple[Outcome, ...] = ("not exercised", "not compared", "gone", "new")
Decision = Literal[
    "failed", "no benchmark", "not judged", "undecided", "passed", "nothing compared"
]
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
    reason: str = ""  # why it failed or was not judged, or how far an unconfirmed one got
    metric: str = "speed"
    doubts: list[str] = field(default_factory=list)
    unsafe: bool = False  # it was not judged, and must not be taken to have passed
    over_layouts: Estimate | None = None  # the ratio over several layouts of both builds

    @property
    def label(self) -> str:
        return cell_label(self.experiment, self.cell)


@dataclass(frozen=True)
class GateOutcome:
    base: str
    head: str
    margin: float
    cells: list[CellOutcome]
    build: str = ""  # the user's command; empty where the lab's own workloads were built
    notes: list[str] = field(default_factory=list)  # such as what could not be checked
    base_subject: str = ""
    head_subject: str = ""
    reproduce: str = ""  # the command that runs this gate again
    # Only a gate on Linux has these:
    kernel: str = ""  # the variant that both revisions were built as
    accel: str = ""  # `kvm` or `count`
    patch: Patch | None = None  # None where it could not be known
    time_it: str = ""  # the command that times the cells to which counts are blind
    recipe: Recipe | None = None  # only a gate of builds has one, from run format 3 on

    @property
    def is_counted(self) -> bool:
        return self.accel == COUNTED.name

    @property
    def commit_ids(self) -> tuple[str, str]:
        return self.base, self.head.removesuffix(_DIRTY)

    @property
    def revisions(self) -> tuple[str, str | None]:
        """As a command names them. The work tree goes without a name."""
        return self.base[:12], None if self.head.endswith(_DIRTY) else self.head[:12]

    def having(self, *outcomes: Outcome) -> list[CellOutcome]:
        """The cells with these outcomes, in the order of Outcome and the worst ratio first."""
        found = (cell for cell in self.cells if cell.outcome in outcomes)
        order = get_args(Outcome)
        return sorted(
            found, key=lambda c: (order.index(c.outcome), (c.ratio and c.ratio.median) or 0)
        )

    @property
    def compared(self) -> list[CellOutcome]:
        return self.having(*set(get_args(Outcome)) - set(NOT_COMPARED))

    @property
    def decision(self) -> Decision:
        if not (self.compared or self.having("not exercised")):
            return "nothing compared"
        if self.having("failed", "slower"):
            return "failed"
        if not self.compared or (self.patch and not self.patch.executed):
            return "no benchmark"
        if any(cell.unsafe for cell in self.cells) or (self.kernel and not self.patch):
            return "not judged"
        return "undecided" if self.having("unconfirmed") else "passed"

    @property
    def exit_status(self) -> int:
        if self.decision in ("no benchmark", "not judged"):
            return NOT_JUDGED
        return FAILED if self.decision == "failed" else 0

    @property
    def headline(self) -> str:
        if self.decision == "nothing compared":
            return "No cell ran in both builds, so the gate has checked nothing."
        if self.decision == "no benchmark":
            return self._no_benchmark
        if self.decision == "not judged" and not any(cell.unsafe for cell in self.cells):
            return "NOT JUDGED: no cell got worse, but none is known to have executed the patch."
        idle = len(self.having("not exercised"))
        return self._verdict + (f" {idle:,} more ran no changed code." if idle else "")

    @property
    def _no_benchmark(self) -> str:
        why = self.patch and self.patch.why_unmeasured
        why = why or "its changed code ran only in passing, or in cells that cannot be compared"
        text = f"NOT JUDGED: the lab has no benchmark for this patch: {why}."
        if better := len(self.having("faster")):
            text += f" Still, {counted(better, 'cell')} got better."
        return text

    @property
    def _verdict(self) -> str:
        worse = "slower" if all(cell.metric == "speed" for cell in self.compared) else "worse"
        beyond, total = f"{worse} by more than {self.margin * 100:g}%", len(self.compared)
        unsure, missed = self.having("unconfirmed"), self.having("not compared")
        if self.decision == "passed":
            luck = ", once layout is averaged out" if self.having("layout") else ""
            text = f"Passed: none of {total:,} cells is {beyond}{luck}."
        elif self.decision == "undecided":
            text = (
                f"UNDECIDED: {len(unsure):,} of {total:,} cells may be {beyond}; none is confirmed."
            )
            text += _ruled_out(unsure)
        elif self.decision == "failed":
            counts = {
                "ran on base and failed on head": len(self.having("failed")),
                f"confirmed {beyond}": len(self.having("slower")),
            }
            text = f"FAILED: {_tally(counts, total)}."
            if undecided := len(self.having("doubted", "unconfirmed")):
                text += f" {undecided:,} more could not be decided."
        else:
            blind = sum(cell.doubts == [BLIND] for cell in self.cells)
            lost = sum(cell.unsafe for cell in missed)
            total = total + lost if self.kernel else len(self.cells)
            counts = {
                "changed in a way that counts cannot judge": blind,
                "with a doubt": len(self.having("doubted")) - blind,
                f"seemingly {beyond}, though not confirmed": sum(cell.unsafe for cell in unsure),
                "without a figure for head": lost,
            }
            return f"NOT JUDGED, and not safe to pass: {_tally(counts, total)}."
        if faster := len(self.having("faster")):
            better = "faster" if worse == "slower" else "better"
            text += f" {faster:,} {'is' if faster == 1 else 'are'} {better}."
        if gone := len(self.having("gone")):
            text += f" Head lacks {counted(gone, 'benchmark')} of base's."
        return text + (f" {len(missed):,} more could not be compared." if missed else "")

    @property
    def sides(self) -> str:
        dirty = " with uncommitted changes" if self.head.endswith(_DIRTY) else ""
        return f"Head {self.head[:12]}{dirty} against base {self.base[:12]}"

    @property
    def commits(self) -> list[str]:
        """A line for each side, in the way that the kernel's lists cite a commit."""
        dirty = " with uncommitted changes" if self.head.endswith(_DIRTY) else ""
        return [
            f"Base: {cite(self.base, self.base_subject)}",
            f"Head: {cite(self.head, self.head_subject)}{dirty}",
        ]


def cite(commit: str, subject: str) -> str:
    return f'{commit[:12]} ("{subject}")' if subject else commit[:12]


def _tally(counts: dict[str, int], total: int) -> str:
    return "; ".join(f"{n:,} of {total:,} cells {what}" for what, n in counts.items() if n)


def _ruled_out(cells: list[CellOutcome]) -> str:
    lows = [cell.ratio.low for cell in cells if cell.ratio and cell.ratio.low]
    if len(lows) < len(cells):
        return " There were too few pairs to rule out a slowdown of any size."
    size = format_percent(max(1 / min(lows) - 1, 0))
    return f" A slowdown of the typical run by more than {size} is ruled out."


def with_gain(cell: CellOutcome, margin: float) -> CellOutcome:
    """Calls a pass `faster` if it is clearly better. Run formats 1 and 2 left it a pass."""
    low = cell.ratio.low if cell.ratio and cell.outcome in ("passed", "cleared") else None
    return replace(cell, outcome="faster") if low and low > 1 + margin else cell


def load_gate(run: Run) -> GateOutcome | None:
    """The gate's outcome; None unless the run is a gate that reached its verdict."""
    path = run.path / GATE
    if run.plan.kind != "gate" or not path.exists():
        return None
    gate = read_json(path, GateOutcome)
    return replace(gate, cells=[with_gain(cell, gate.margin) for cell in gate.cells])
