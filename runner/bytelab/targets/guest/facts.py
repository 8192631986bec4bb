"""What a guest saw from inside, and what of it a run keeps."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.matching import guest_differences, preemption, settings
from bytelab.kernels.recipe import keep_recipe
from bytelab.kernels.running import RunningKernel
from bytelab.privacy import redact
from bytelab.targets.guest.boot import GuestLost
from bytelab.targets.guest.qemu import Machine
from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.rundir import MANIFEST, read_json


@dataclass(frozen=True)
class Facts:
    running: RunningKernel
    machine: dict[str, Any]
    kallsyms: str = ""  # of a counted guest: compressed, in base64


def require_as_asked(kernel: Kernel, facts: Facts) -> None:
    if not facts.running.config:  # a kernel of the user's own need not publish it
        facts.running.config.update(kernel.options)
    if differences := guest_differences(kernel, facts.running):
        raise GuestLost("failed", f"the guest is not as asked: {'; '.join(differences)}", "")


def describe_guest(
    facts: Facts, kernel: Kernel, machine: Machine, name: str, run: Path
) -> dict[str, Any]:
    """The manifest's entry for the target `name`. Also saves its configuration and recipe."""
    if "targets" not in read_json(run / MANIFEST, dict):  # a resumed run keeps what it began with
        save_build(kernel, run / "kernels" / name)
    return {
        **facts.machine,
        "accel": machine.mode.name,
        "variant": kernel.variant.name,
        "own_config": kernel.own_config,
        "image_sha256": file_sha256(kernel.image),
        "settings": settings(facts.running) | {"preempt": preemption(facts.running)},
        # What the guest counts varies a little from boot to boot.
        "memory_mib": machine.memory_mib,
    }


def save_build(kernel: Kernel, prefix: Path) -> None:
    prefix.parent.mkdir(exist_ok=True)
    config = redact(os.fsdecode(kernel.config.read_bytes()))  # it names keys and files by path
    Path(f"{prefix}.config").write_bytes(os.fsencode(config))
    if recipe := kernel.recipe:
        keep_recipe(*recipe, prefix)


def explain_loss(lost: GuestLost, name: str, run: Path) -> str:
    """Saves the console's log in the run, and names it."""
    if not lost.console:
        return str(lost)
    (run / "kernels").mkdir(exist_ok=True)
    logs = (Path("kernels", f"{name}.console-{n}.log") for n in itertools.count(1))
    log = next(log for log in logs if not (run / log).exists())
    (run / log).write_text(lost.console)
    return f"{lost} (see {log} in the run)"
