"""The kernels of a run: what a bundle holds of them, and how a replay gets the same ones."""

from pathlib import Path

from bytelab.bundles.parts import Findings, Packing
from bytelab.kernels.catalogue import Kernel, find_kernel
from bytelab_analysis.rundir import Run
from bytelab_analysis.target_kinds import KERNEL


def pack_kernels(run: Run, folder: Path, earlier: Path | None) -> Packing:
    return Packing()


def check_kernels(run: Run, bundle: Path | None) -> Findings:
    return Findings()


def provide_kernels(run: Run, bundle: Path | None, private: Path) -> dict[str, Kernel]:
    plan = run.plan
    return {target: find_kernel(plan.kernel_of(target)) for target in plan.targets_of(KERNEL)}


def counts_identical(old: Run, new: Run) -> str:
    return ""
