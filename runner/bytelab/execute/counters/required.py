"""Refuses to judge by a hardware counter that cannot be read, before anything is built or run."""

from collections.abc import Iterable

from bytelab.execute.counters.access import NAMES, counter_access
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Plan
from bytelab_analysis.modes import COUNTED, EMULATED


def require_counters(metrics: Iterable[str], accel: str = "auto") -> None:
    """A guest's PMU is the host's, passed through, so the host's must work for it too."""
    for name in sorted(set(metrics) & set(NAMES)):
        if accel == COUNTED.name and name == "instructions":
            continue
        if accel in (COUNTED.name, EMULATED.name):
            raise InputError(f"an emulated guest has no counter of {name}; use --accel kvm")
        if why := counter_access().missing.get(name):
            raise InputError(f"{name} cannot be counted: {why}; {counter_access().remedy}")


def require_counters_of(plan: Plan) -> None:
    require_counters([plan.metric or each.metric for each in plan.experiments], plan.accel)
