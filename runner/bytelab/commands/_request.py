"""What `run` and `bench-all` share: from chosen experiments and options to a shown run."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bytelab.commands._publish import default_run_path, with_resume_hint
from bytelab.driver import start_run
from bytelab.environments import catalogue
from bytelab.environments.providing import require_users_own, why_missing
from bytelab.experiments.expand import Definition
from bytelab.host.placement import Placer
from bytelab.install import lab
from bytelab.plan import build_plan
from bytelab.run.sampling import set_rule
from bytelab.terminal.console import print_table
from bytelab_analysis.claims.definitions import load_claim_definitions
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Plan, RunKind, Tier
from bytelab_analysis.modes import COUNTED
from bytelab_analysis.rundir import Run
from bytelab_analysis.wording.figures import command_line


@dataclass(frozen=True)
class Request:
    rounds: int | None
    cpus: list[int]
    seed: int | None
    no_profile: bool
    kernels: Sequence[str]
    accel: str
    out: Path | None
    dry_run: bool
    margin: float | None = None
    budget: float | None = None
    environments: Sequence[str] = ()
    files: Sequence[str] = ()  # the words that chose the experiments, whose files may define those

    def plan(
        self, definitions: Sequence[Definition], tier: Tier = "default", kind: RunKind = "run"
    ) -> Plan:
        Placer.for_this_process(self.cpus)  # refuses a CPU that cannot be had
        if self.accel == COUNTED.name and not self.kernels:
            raise InputError("--accel count counts in a guest; name its kernel: --kernel stock")
        environments = catalogue.resolve(self.environments, self.files)
        require_users_own(environments)
        plan = build_plan(definitions, 1, self.seed, self.kernels, environments=environments)
        plan.kind, plan.tier, plan.cpus, plan.accel = kind, tier, self.cpus, self.accel
        set_rule(plan, self.rounds, self.margin, self.budget)
        plan.profile = not self.no_profile
        if any(not experiment.source for experiment in plan.experiments):
            plan.claims = load_claim_definitions(lab.source_root().glob("workloads/*/claims.toml"))
        return plan

    def carry_out(self, plan: Plan, label: str) -> Run | None:
        """Runs the plan, or for a dry run prints it and returns None."""
        if self.dry_run:
            for environment in plan.environments:
                if why := why_missing(environment):
                    print(f"warning: {environment.name} will be skipped: {why}", file=sys.stderr)
            _print_plan(plan)
            return None
        path = self.out or default_run_path(label)
        return with_resume_hint(path, lambda: start_run(plan, path))


def _print_plan(plan: Plan) -> None:
    cells = [cell for cell in plan.cells if not cell.control]
    print_table(
        ["experiment", "cell", "command"], [(c.experiment, c.name, command_line(c)) for c in cells]
    )
    print(
        f"\n{len(cells):,} cells, {plan.rounds} rounds on {' and '.join(plan.targets)}: "
        f"{len(plan.trials):,} trials with the A/A controls. Seed {plan.seed}."
    )
    if plan.budget_s:
        print(f"Whatever is then open gets more rounds, up to {plan.budget_s:,g} s of trials.")
