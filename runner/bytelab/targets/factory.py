"""Opens the targets of a plan, each by its kind."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bytelab.run.session import Session
from bytelab.run.target import Target
from bytelab.targets.build import open_builds
from bytelab.targets.environment import open_environments
from bytelab.targets.host import open_host
from bytelab.targets.kernel import open_kernels
from bytelab_analysis.model import Plan
from bytelab_analysis.target_kinds import BUILD, ENVIRONMENT, HOST, KERNEL, TargetKind

TargetFactory = Callable[[Plan, Session], Sequence[Target]]
# An opener gets all the targets of its kind at once, since they may share a machine. With each
# name comes what the caller built for that target, or None.
Opener = Callable[[Mapping[str, Any], Plan, Session], Sequence[Target]]

OPENERS: dict[TargetKind, Opener] = {
    HOST: open_host,
    BUILD: open_builds,
    KERNEL: open_kernels,
    ENVIRONMENT: open_environments,
}


def open_targets(
    plan: Plan, session: Session, built: Mapping[str, object] | None = None
) -> list[Target]:
    """`built` has, by target, what a gate or a bisection made: a BuiltRevision, or a Kernel."""
    targets: list[Target] = []
    for kind, open_kind in OPENERS.items():
        if wanted := {name: (built or {}).get(name) for name in plan.targets_of(kind)}:
            targets += open_kind(wanted, plan, session)
    return targets
