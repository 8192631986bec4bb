"""Counted runs with made-up counts, for testing the analysis without QEMU."""

from bytelab.experiments.catalogue import load_file
from bytelab.install import lab
from bytelab.targets.counted.profile import CountedProfile, save_profile
from bytelab_analysis.claims.definitions import load_claim_definitions
from bytelab_analysis.perf.layout import Instruction
from bytelab_analysis.profiles import Stacks
from bytelab_analysis.rundir import load_run, write_plan
from synthetic import synthetic_run

PAGES = 1000
# Instructions for each page, by stack.
STOCK = {
    "vfs_write;pipe_write": 200,
    "vfs_write;pipe_write;alloc_pages_noprof": 500,
    "vfs_read;pipe_read": 200,
    "vfs_read;pipe_read;schedule;psi_task_switch": 30,
    "vfs_read;pipe_read;schedule;psi_task_switch;psi_group_change": 70,
}
NO_PSI = {stack: count for stack, count in STOCK.items() if "psi" not in stack}
COPY = Instruction("rep_movs_alternative", 0x4A, True, 0.9, 1.0, "rep movsb %ds:(%rsi),%es:(%rdi)")


def counted_run(path, experiments=("pipe-ladder", "gup-pin"), kernels=None):
    """`kernels` maps each name to its stacks. Huge pages halve them, and `busy-loop` spins."""
    kernels = kernels or {"stock": STOCK, "no-psi": NO_PSI}
    workloads = lab.source_root() / "workloads"
    defined = (
        d
        for file in sorted(workloads.glob("*/experiments.toml"))
        for d in load_file(file, file.parent.name)
    )
    definitions = [d for d in defined if d.experiment.name in experiments]

    def measure(cell, trial):
        instructions = PAGES * sum(kernels[trial.target].values()) + trial.round
        metrics = {
            "kernel_instructions": instructions // (2 if "huge" in cell.name else 1),
            "user_instructions": PAGES * 10,
            "bulk_bytes": PAGES * 4096 * 3,
        }
        facts = {"counted": "timed part" if cell.timer == "self" else "whole processes"}
        facts |= {"spins": True} if "busy" in cell.name else {}
        return {"bytes": PAGES * 4096, "ns": 10**8, "metrics": metrics, "facts": facts}

    plan = synthetic_run(path, definitions, measure, 3, list(kernels), "count").plan
    plan.accel, plan.margin = "count", 0.01
    plan.claims = load_claim_definitions(workloads.glob("*/claims.toml"))
    write_plan(path, plan)
    for target, stacks in kernels.items():
        weights = {tuple(f"{f}_[k]" for f in s.split(";")): n * PAGES for s, n in stacks.items()}
        for cell in plan.cells:
            if not cell.control:
                profile = CountedProfile(Stacks(weights), COPY, cell.timer == "self")
                save_profile(profile, cell, target, path / "profiles")
    return load_run(path)
