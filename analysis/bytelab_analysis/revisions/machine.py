"""The machine of a run, in one line."""

from bytelab_analysis.modes import MODES
from bytelab_analysis.rundir import Run
from bytelab_analysis.rundir.differences import flatten


def machine_in_words(run: Run) -> str:
    facts = flatten(run.manifest)
    release, modes = facts.get("machine.kernel.release"), {sample.mode for sample in run.samples}
    parts = [
        facts.get("machine.cpu.model"),
        release and f"Linux {release}",
        facts.get("machine.libc"),
        *(mode.description for mode in MODES.values() if mode in modes),
    ]
    return ", ".join(str(part) for part in parts if part)
