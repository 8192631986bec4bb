"""The machine of a run, in one line."""

from bytelab_analysis.rundir import Run
from bytelab_analysis.rundir.differences import flatten


def machine_in_words(run: Run) -> str:
    facts = flatten(run.manifest)
    release, accels = facts.get("machine.kernel.release"), {sample.accel for sample in run.samples}
    guests = {"kvm": "guests under KVM", "tcg": "emulated guests", "count": "instructions counted"}
    parts = [
        facts.get("machine.cpu.model"),
        release and f"Linux {release}",
        facts.get("machine.libc"),
        *(words for accel, words in guests.items() if accel in accels),
    ]
    return ", ".join(str(part) for part in parts if part)
