"""Has built what a plan uses of the lab's own programs, and nothing else."""

from collections.abc import Iterator

from bytelab.host.tools import PURPOSES
from bytelab.install import lab
from bytelab_analysis.model import Plan

_PROFILERS = ("perf", "inferno-flamegraph")


def provide_for(plan: Plan) -> None:
    if _uses_whole_lab(plan):
        lab.bin_dir()
        return
    lab.provide_named(_users_words(plan))
    # A bisection profiles unasked, and its flamegraph is not worth a minute of compiling.
    if _profiles(plan) and plan.kind != "bisect":
        lab.provide_inferno()


def tools_of(plan: Plan) -> list[str]:
    """The external tools whose versions bear on a run."""
    if not all(cell.is_users for cell in plan.cells):
        return list(PURPOSES)
    used = {cell.timer for cell in plan.cells} | set(_users_words(plan))
    return [name for name in PURPOSES if name in used or (name in _PROFILERS and _profiles(plan))]


def _uses_whole_lab(plan: Plan) -> bool:
    """A revision of the lab brings workloads of its own, and a guest is given the host's."""
    kinds = [plan.kind_of(target) for target in plan.targets]
    if plan.cliffs or not all(kind.shares_host for kind in kinds):
        return True
    return not (all(cell.is_users for cell in plan.cells) or all(kind.own_tree for kind in kinds))


def _profiles(plan: Plan) -> bool:
    return plan.profile and any(cell.profile or cell.counters for cell in plan.cells)


def _users_words(plan: Plan) -> Iterator[str]:
    for cell in plan.cells:
        if cell.is_users:
            for pipeline in cell.pipelines.values():
                yield from (word for stage in pipeline for word in stage)
