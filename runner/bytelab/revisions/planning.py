"""Plans a run whose targets are revisions. The gate and every step of a bisection are such runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bytelab.execute.counters.required import require_counters
from bytelab.experiments import catalogue, narrow
from bytelab.experiments.expand import Definition
from bytelab.plan import build_plan
from bytelab.privacy import tokens
from bytelab.revisions.builds.builder import Build
from bytelab.run.sampling import set_rule
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Cell, Plan, RunKind

_TREE = "@{tree}/"
_TURNS = "workloads/common/turns.h"


@dataclass(frozen=True)
class RunOptions:
    """How a gate or a bisection was asked to measure."""

    cpus: list[int]
    seed: int | None = None
    rounds: int | None = None
    margin: float | None = None
    budget: float | None = None
    metric: str = ""
    accel: str = "auto"

    def require_counters(self, definitions: Sequence[Definition]) -> None:
        """Call it before a build. The lab's own experiments, which a build brings, name none."""
        named = [definition.experiment.metric for definition in definitions]
        require_counters([self.metric] if self.metric else named, self.accel)

    def plan(
        self,
        kind: RunKind,
        definitions: Sequence[Definition],
        targets: dict[str, str],
        default_budget: float,
    ) -> Plan:
        """`targets` gives the name of each target's kind.

        The plan has no searches or A/A controls: a cell is compared with itself in other revisions.
        """
        unsearched = [replace(d, experiment=replace(d.experiment, search=0)) for d in definitions]
        plan = build_plan(unsearched, 1, self.seed, list(targets), targets, controls=False)
        plan.kind, plan.tier = kind, "quick"
        plan.cpus, plan.metric, plan.accel = self.cpus, self.metric, self.accel
        plan.joint = not plan.counted  # a spread of counts has no error rate to share
        set_rule(plan, self.rounds, self.margin, self.budget, default_budget)
        return plan


def users_experiments(only: Sequence[str], where: Sequence[str], root: Path) -> list[Definition]:
    """Loads a user's files, and moves their cells from `root` to each revision's own tree."""
    definitions = catalogue.resolve(only)
    if not definitions or not all(definition.experiment.source for definition in definitions):
        raise InputError(
            "--build needs --only FILE.toml, whose commands run what was built; the lab's own "
            "experiments would run the same programs on both sides"
        )

    def moved(cell: Cell) -> Cell:
        folder = Path(tokens.fill(cell.cwd, {})).resolve()
        inside = folder.relative_to(root) if folder.is_relative_to(root) else Path()
        return replace(cell, cwd=_TREE + tokens.literal(str(inside)))

    kept = narrow.where(definitions, where)
    return [replace(d, cells=[(moved(c), tier) for c, tier in d.cells]) for d in kept]


def folder_in(tree: Path, cell: Cell) -> Path | None:
    """The folder that a cell runs in, if that is in the tree."""
    return Path(tokens.fill(cell.cwd, {"tree": str(tree)})) if cell.cwd.startswith(_TREE) else None


def labs_experiments(
    only: Sequence[str], where: Sequence[str], builds: Sequence[Build]
) -> list[Definition]:
    """Loads the last build's experiments. Their cells take turns only if every build's can."""
    definitions = narrow.where(catalogue.resolve(only or ["*"], builds[-1].tree), where)
    definitions = narrow.within_tier(definitions, "full" if only else "quick")
    if all((build.tree / _TURNS).exists() for build in builds):
        return definitions
    return [
        replace(d, cells=[(replace(cell, turn_ms=0), tier) for cell, tier in d.cells])
        for d in definitions
    ]
