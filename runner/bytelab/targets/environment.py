"""Environments as the targets of a run: each has an executor of its own, and all share the host."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bytelab.environments.providing import Provided, provide
from bytelab.run.session import Session
from bytelab.run.target import Target
from bytelab.targets.host import HostTarget
from bytelab_analysis.model import Plan


def open_environments(names: Iterable[str], plan: Plan, session: Session) -> list[Target]:
    provided = provide_all(plan)
    return [EnvironmentTarget(name, provided[name], session) for name in names]


def provide_all(plan: Plan) -> dict[str, Provided]:
    """Returns each target's environment. Without any in the plan, that changes nothing."""
    known = {each.name: provide(each, plan) for each in plan.environments}
    named = ((target, plan.environment_of(target)) for target in plan.targets)
    return {target: known[each.name] if each else Provided() for target, each in named}


class EnvironmentTarget(HostTarget):
    def __init__(self, name: str, provided: Provided, session: Session) -> None:
        super().__init__(name, session.executor_for())
        self.executor.user_space, self._described = provided.space, provided.described

    def describe(self, run: Path) -> dict[str, Any]:
        return super().describe(run) | self._described
