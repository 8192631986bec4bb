"""Pinned kernels as the targets of a run: timed guests or counted ones, as the plan's mode says."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence

from bytelab.kernels.catalogue import Kernel, find_kernel
from bytelab.kernels.needs import lacking
from bytelab.run.session import Session
from bytelab.run.target import Target
from bytelab.targets.environment import provide_all
from bytelab.targets.guest.side import GuestSide
from bytelab.targets.patches import Patches
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Plan
from bytelab_analysis.modes import GUEST_ACCELS, KVM


def open_kernels(
    built: Mapping[str, Kernel | None], plan: Plan, session: Session
) -> Sequence[Target]:
    """A kernel that the caller did not build is looked up by its target's name."""
    kernels: dict[str, Kernel] = {}
    for target, kernel in built.items():
        if (name := plan.kernel_of(target)) not in kernels:
            kernels[name] = kernel or find_kernel(name)
    # Emulated timings get no verdict, so where `auto` would emulate, revisions are refused.
    accel = KVM.name if plan.compares_revisions and not plan.counted else plan.accel
    for name, kernel in kernels.items():
        if missing := lacking(kernel.options, plan.counted):
            raise InputError(f"--accel {accel} cannot boot kernel {name}, which needs {missing}")
    if len({kernel.compiler for kernel in kernels.values()}) > 1:
        made = "; ".join(f"{name} by {kernel.compiler}" for name, kernel in kernels.items())
        print(f"warning: the kernels also differ in their compiler: {made}", file=sys.stderr)
    sides = _sides({target: kernels[plan.kernel_of(target)] for target in built}, plan)
    if plan.counted:
        from bytelab.targets.counted.target import counted_targets  # most runs need neither kind

        return counted_targets(sides, session)
    from bytelab.targets.guest.target import timed_targets

    return timed_targets(sides, GUEST_ACCELS[accel], session)


def _sides(kernels: Mapping[str, Kernel], plan: Plan) -> list[GuestSide]:
    provided = provide_all(plan)
    groups: dict[str, dict[str, Kernel]] = defaultdict(dict)
    for target, kernel in kernels.items():
        groups[provided[target].space.name][target] = kernel
    patches = {environment: Patches(group) for environment, group in groups.items()}
    return [
        GuestSide(target, kernel, patches[provided[target].space.name], provided[target])
        for target, kernel in kernels.items()
    ]
